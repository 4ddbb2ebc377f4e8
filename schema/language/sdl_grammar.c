#include "schema/language/sdl_grammar.h"

#include "schema/language/keywords.h"
#include "schema/language/sdl.h"

typedef struct ast_member *member_rule(struct grammar *g);

static ast_members parse_members(struct grammar *g, enum token_kind opening, member_rule *rule)
{
    ast_members members = { 0 };
    if (grammar_accept(g, opening)) {
        do
            VEC_PUSH(g->arena, members, rule(g));
        while (grammar_more(g, opening == TOKEN_OPEN_PAREN ? TOKEN_CLOSE_PAREN : TOKEN_CLOSE_BRACE));
    }
    return members;
}

static struct ast_member *start_member(struct grammar *g)
{
    struct ast_member *member = ARENA_NEW(g->arena, struct ast_member);
    member->description = grammar_description(g);
    member->name = grammar_name(g);
    return member;
}

/* InputValueDefinition : Description? Name : Type DefaultValue? Directives? */
static struct ast_member *parse_input_value(struct grammar *g)
{
    struct ast_member *input = start_member(g);
    grammar_expect(g, TOKEN_COLON);
    input->type = grammar_type(g);
    input->default_value = grammar_default_value(g);
    input->directives = grammar_directives(g, CONSTANTS_ONLY);
    return input;
}

/* FieldDefinition : Description? Name ArgumentsDefinition? : Type Directives? */
static struct ast_member *parse_field_definition(struct grammar *g)
{
    struct ast_member *field = start_member(g);
    field->arguments = parse_members(g, TOKEN_OPEN_PAREN, parse_input_value);
    grammar_expect(g, TOKEN_COLON);
    field->type = grammar_type(g);
    field->directives = grammar_directives(g, CONSTANTS_ONLY);
    return field;
}

/* EnumValueDefinition : Description? EnumValue Directives? */
static struct ast_member *parse_enum_value(struct grammar *g)
{
    struct ast_member *value = start_member(g);
    struct str name = value->name.text;
    if (str_equal(name, STR("true")) || str_equal(name, STR("false")) || str_equal(name, STR("null")))
        lexer_fail(&g->lexer, value->name.offset,
                   "Name \"%.*s\" is reserved and cannot be used for an enum value.", STR_ARG(name));
    value->directives = grammar_directives(g, CONSTANTS_ONLY);
    return value;
}

/* The separator may also lead. */
static void parse_type_names(struct grammar *g, struct ast_definition *definition, enum token_kind separator)
{
    (void)grammar_accept(g, separator);
    do
        VEC_PUSH(g->arena, definition->type_names, grammar_name(g));
    while (grammar_accept(g, separator));
}

static void parse_type_definition(struct grammar *g, struct ast_definition *type)
{
    bool has_fields = type->kind == AST_OBJECT_DEFINITION || type->kind == AST_INTERFACE_DEFINITION;
    type->name = grammar_name(g);
    if (has_fields && grammar_accept_keyword(g, STR("implements")))
        parse_type_names(g, type, TOKEN_AMPERSAND);
    type->directives = grammar_directives(g, CONSTANTS_ONLY);
    if (has_fields)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_field_definition);
    else if (type->kind == AST_ENUM_DEFINITION)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_enum_value);
    else if (type->kind == AST_INPUT_OBJECT_DEFINITION)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_input_value);
    else if (type->kind == AST_UNION_DEFINITION && grammar_accept(g, TOKEN_EQUALS))
        parse_type_names(g, type, TOKEN_PIPE);
}

/* SchemaDefinition : schema Directives? { (OperationType : Name)+ } */
static void parse_schema_definition(struct grammar *g, struct ast_definition *schema)
{
    schema->directives = grammar_directives(g, CONSTANTS_ONLY);
    if (schema->is_extension && !grammar_at(g, TOKEN_OPEN_BRACE))
        return;
    grammar_expect(g, TOKEN_OPEN_BRACE);
    do {
        struct ast_root root = { 0 };
        if (!grammar_accept_operation_kind(g, &root.operation))
            grammar_unexpected(g, grammar_at(g, TOKEN_NAME) ? NULL : "Name");
        grammar_expect(g, TOKEN_COLON);
        root.type = grammar_name(g);
        VEC_PUSH(g->arena, schema->roots, root);
    } while (grammar_more(g, TOKEN_CLOSE_BRACE));
}

static uint32_t parse_location(struct grammar *g)
{
    for (enum directive_location location = 0; location < LOCATION_COUNT; location++)
        if (grammar_accept_keyword(g, keyword_of_location(location)))
            return 1U << location;
    grammar_unexpected(g, grammar_at(g, TOKEN_NAME) ? NULL : "Name");
    return 0;
}

/* DirectiveDefinition : directive @ Name ArgumentsDefinition? repeatable? on DirectiveLocations */
static void parse_directive_definition(struct grammar *g, struct ast_definition *directive)
{
    grammar_expect(g, TOKEN_AT);
    directive->name = grammar_name(g);
    directive->members = parse_members(g, TOKEN_OPEN_PAREN, parse_input_value);
    directive->is_repeatable = grammar_accept_keyword(g, STR("repeatable"));
    grammar_expect_on(g);
    (void)grammar_accept(g, TOKEN_PIPE);
    do
        directive->locations |= parse_location(g);
    while (grammar_accept(g, TOKEN_PIPE));
}

static bool accept_kind(struct grammar *g, struct ast_definition *definition)
{
    static const struct str keywords[] = {
        [AST_SCALAR_DEFINITION] = STR_INIT("scalar"),       [AST_OBJECT_DEFINITION] = STR_INIT("type"),
        [AST_INTERFACE_DEFINITION] = STR_INIT("interface"), [AST_UNION_DEFINITION] = STR_INIT("union"),
        [AST_ENUM_DEFINITION] = STR_INIT("enum"),           [AST_INPUT_OBJECT_DEFINITION] = STR_INIT("input"),
        [AST_DIRECTIVE_DEFINITION] = STR_INIT("directive"), [AST_SCHEMA_DEFINITION] = STR_INIT("schema"),
    };
    for (definition->kind = 0; definition->kind < COUNT_OF(keywords); definition->kind++) {
        bool is_allowed = !definition->is_extension || definition->kind != AST_DIRECTIVE_DEFINITION;
        if (is_allowed && grammar_accept_keyword(g, keywords[definition->kind]))
            return true;
    }
    return false;
}

struct ast_definition *sdl_grammar_definition(struct grammar *g, uint32_t offset, struct str description)
{
    struct ast_definition *definition = ARENA_NEW(g->arena, struct ast_definition);
    definition->offset = offset;
    definition->description = description;
    definition->is_extension = !description.ptr && grammar_accept_keyword(g, STR("extend"));
    if (!accept_kind(g, definition)) {
        if (description.ptr && grammar_at(g, TOKEN_NAME))
            lexer_fail(&g->lexer, offset,
                       "Unexpected description, only GraphQL definitions support descriptions.");
        grammar_unexpected(g, NULL);
    } else if (definition->kind == AST_SCHEMA_DEFINITION) {
        parse_schema_definition(g, definition);
    } else if (definition->kind == AST_DIRECTIVE_DEFINITION) {
        parse_directive_definition(g, definition);
    } else {
        parse_type_definition(g, definition);
    }
    bool adds_something = definition->directives.count || definition->type_names.count ||
                          definition->members.count || definition->roots.count;
    if (definition->is_extension && !adds_something)
        grammar_unexpected(g, NULL);
    return definition;
}
