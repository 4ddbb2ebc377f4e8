/* No rule reports failure. After an error the lexer gives only TOKEN_END, so every rule ends at once, and
 * the caller throws the tree away. */
#include "schema/language/parser.h"

#include "base/utf8.h"
#include "schema/language/lexer.h"

struct grammar {
    struct lexer lexer;
    struct arena *arena;
    uint32_t depth, deepest, max_depth;
};

enum constness { VARIABLES_ALLOWED, CONSTANTS_ONLY };

enum { MAX_QUOTED_TOKEN = 100 };

static struct str describe_token(struct grammar *g)
{
    static const char *const kinds[] = { [TOKEN_NAME] = "Name ",
                                         [TOKEN_INT] = "Int ",
                                         [TOKEN_FLOAT] = "Float ",
                                         [TOKEN_STRING] = "String ",
                                         [TOKEN_BLOCK_STRING] = "BlockString " };
    struct token token = g->lexer.token;
    if (token.kind == TOKEN_END)
        return STR("<EOF>");
    struct str text = utf8_prefix(token.text, MAX_QUOTED_TOKEN);
    return arena_format(g->arena, "%s\"%.*s%s\"", token.kind < COUNT_OF(kinds) ? kinds[token.kind] : "",
                        STR_ARG(text), text.len < token.text.len ? "..." : "");
}

/* `expected` may be NULL. */
__attribute__((cold)) static void fail_unexpected(struct grammar *g, const char *expected)
{
    struct str found = describe_token(g);
    if (expected)
        lexer_fail(&g->lexer, g->lexer.token.offset, "Expected %s, found %.*s.", expected, STR_ARG(found));
    else
        lexer_fail(&g->lexer, g->lexer.token.offset, "Unexpected %.*s.", STR_ARG(found));
}

__attribute__((cold)) static void fail_missing(struct grammar *g, enum token_kind punctuator)
{
    const char quoted[] = { '"', (char)punctuator, '"', '\0' };
    fail_unexpected(g, quoted);
}

static inline bool is_at(const struct grammar *g, enum token_kind kind)
{
    return g->lexer.token.kind == kind;
}

static inline bool is_at_keyword(const struct grammar *g, struct str keyword)
{
    return is_at(g, TOKEN_NAME) && str_equal(g->lexer.token.text, keyword);
}

static inline bool take(struct grammar *g, enum token_kind kind)
{
    if (!is_at(g, kind))
        return false;
    lexer_advance(&g->lexer);
    return true;
}

static inline bool take_keyword(struct grammar *g, struct str keyword)
{
    return is_at_keyword(g, keyword) && take(g, TOKEN_NAME);
}

static inline void expect(struct grammar *g, enum token_kind punctuator)
{
    if (!take(g, punctuator))
        fail_missing(g, punctuator);
}

/* Whether a list goes on. If not, its closing token is taken. */
static inline bool has_more(struct grammar *g, enum token_kind closing)
{
    return !take(g, closing) && !g->lexer.failed;
}

static inline struct ast_name parse_name(struct grammar *g)
{
    struct ast_name name = { g->lexer.token.text, g->lexer.token.offset };
    if (!take(g, TOKEN_NAME))
        fail_unexpected(g, "Name");
    return name;
}

/* The caller lowers `depth` again. */
static inline void descend(struct grammar *g)
{
    if (g->depth++ == g->max_depth)
        lexer_exceed(&g->lexer, "levels of nesting", g->max_depth);
    g->deepest = g->depth > g->deepest ? g->depth : g->deepest;
}

static void expect_on(struct grammar *g)
{
    if (!take_keyword(g, STR("on")))
        fail_unexpected(g, "\"on\"");
}

/* OperationType : one of query mutation subscription
 * False, with nothing taken, if the token is not "query", "mutation" or "subscription". */
static bool take_operation_kind(struct grammar *g, enum operation_kind *kind)
{
    for (enum operation_kind each = 0; each < OPERATION_KIND_COUNT; each++) {
        if (take_keyword(g, keyword_of_operation(each))) {
            *kind = each;
            return true;
        }
    }
    return false;
}

/* Description : StringValue
 * This, a default value, arguments and directives may be absent from the source. */
static struct str parse_description(struct grammar *g)
{
    struct str text = g->lexer.token.text;
    return take(g, TOKEN_STRING) || take(g, TOKEN_BLOCK_STRING) ? text : (struct str){ 0 };
}

/* Type : Name !? | [ Type ] !? */
static struct ast_type parse_type_syntax(struct grammar *g)
{
    struct ast_type type = { .offset = g->lexer.token.offset };
    while (is_at(g, TOKEN_OPEN_BRACKET)) {
        if (type.list_depth == AST_MAX_LIST_DEPTH)
            lexer_exceed(&g->lexer, "levels of lists in one type", AST_MAX_LIST_DEPTH);
        type.list_depth += take(g, TOKEN_OPEN_BRACKET);
    }
    type.name = parse_name(g);
    for (uint32_t level = type.list_depth;; level--) {
        type.non_null |= (uint32_t)take(g, TOKEN_BANG) << level;
        if (level == 0)
            return type;
        expect(g, TOKEN_CLOSE_BRACKET);
    }
}

static struct ast_value *parse_value(struct grammar *g, enum constness constness);

/* Argument : Name : Value */
static struct ast_argument parse_argument(struct grammar *g, enum constness constness)
{
    struct ast_name name = parse_name(g);
    expect(g, TOKEN_COLON);
    return (struct ast_argument){ name, parse_value(g, constness) };
}

/* ListValue : [ Value* ]    ObjectValue : { ObjectField* } */
static void parse_collection(struct grammar *g, struct ast_value *value, enum constness constness)
{
    descend(g);
    if (take(g, TOKEN_OPEN_BRACKET)) {
        value->kind = AST_LIST;
        while (has_more(g, TOKEN_CLOSE_BRACKET))
            VEC_PUSH(g->arena, value->items, parse_value(g, constness));
    } else if (take(g, TOKEN_OPEN_BRACE)) {
        value->kind = AST_OBJECT;
        while (has_more(g, TOKEN_CLOSE_BRACE))
            VEC_PUSH(g->arena, value->fields, parse_argument(g, constness));
    }
    g->depth--;
}

/* Variable : $ Name */
static void parse_variable_use(struct grammar *g, struct ast_value *value, enum constness constness)
{
    lexer_advance(&g->lexer);
    value->kind = AST_VARIABLE;
    if (constness == VARIABLES_ALLOWED)
        value->text = parse_name(g).text;
    else if (is_at(g, TOKEN_NAME))
        lexer_fail(&g->lexer, value->offset, "Unexpected variable \"$%.*s\" in constant value.",
                   STR_ARG(g->lexer.token.text));
    else
        lexer_fail(&g->lexer, value->offset, "Unexpected \"$\".");
}

static enum ast_value_kind kind_of_word(struct str word)
{
    if (str_equal(word, STR("true")) || str_equal(word, STR("false")))
        return AST_BOOLEAN;
    return str_equal(word, STR("null")) ? AST_NULL : AST_ENUM;
}

static struct ast_value *parse_value(struct grammar *g, enum constness constness)
{
    const struct token token = g->lexer.token;
    struct ast_value *value = ARENA_NEW(g->arena, struct ast_value);
    value->offset = token.offset;
    value->text = token.text;
    switch (token.kind) {
    case TOKEN_OPEN_BRACKET:
    case TOKEN_OPEN_BRACE:
        parse_collection(g, value, constness);
        return value;
    case TOKEN_DOLLAR:
        parse_variable_use(g, value, constness);
        return value;
    case TOKEN_INT:
        value->kind = AST_INT;
        break;
    case TOKEN_FLOAT:
        value->kind = AST_FLOAT;
        break;
    case TOKEN_STRING:
    case TOKEN_BLOCK_STRING:
        value->kind = AST_STRING;
        value->is_block_string = token.kind == TOKEN_BLOCK_STRING;
        break;
    case TOKEN_NAME:
        value->kind = kind_of_word(token.text);
        break;
    default:
        fail_unexpected(g, NULL);
    }
    lexer_advance(&g->lexer);
    return value;
}

/* DefaultValue : = Value[Const] */
static struct ast_value *parse_default_value(struct grammar *g)
{
    return take(g, TOKEN_EQUALS) ? parse_value(g, CONSTANTS_ONLY) : NULL;
}

/* Arguments : ( Argument+ ) */
static ast_arguments parse_arguments(struct grammar *g, enum constness constness)
{
    ast_arguments arguments = { 0 };
    if (take(g, TOKEN_OPEN_PAREN)) {
        VEC_RESERVE(g->arena, arguments, 1);
        do
            VEC_PUSH(g->arena, arguments, parse_argument(g, constness));
        while (has_more(g, TOKEN_CLOSE_PAREN));
    }
    return arguments;
}

/* Directive : @ Name Arguments? */
static ast_directives parse_directives(struct grammar *g, enum constness constness)
{
    ast_directives directives = { 0 };
    if (is_at(g, TOKEN_AT))
        VEC_RESERVE(g->arena, directives, 1);
    while (is_at(g, TOKEN_AT)) {
        struct ast_directive *directive = ARENA_NEW(g->arena, struct ast_directive);
        directive->offset = g->lexer.token.offset;
        lexer_advance(&g->lexer);
        directive->name = parse_name(g);
        directive->arguments = parse_arguments(g, constness);
        VEC_PUSH(g->arena, directives, directive);
    }
    return directives;
}

typedef struct ast_member *member_rule(struct grammar *g);

static ast_members parse_members(struct grammar *g, enum token_kind opening, member_rule *rule)
{
    ast_members members = { 0 };
    if (take(g, opening)) {
        do
            VEC_PUSH(g->arena, members, rule(g));
        while (has_more(g, opening == TOKEN_OPEN_PAREN ? TOKEN_CLOSE_PAREN : TOKEN_CLOSE_BRACE));
    }
    return members;
}

static struct ast_member *start_member(struct grammar *g)
{
    struct ast_member *member = ARENA_NEW(g->arena, struct ast_member);
    member->description = parse_description(g);
    member->name = parse_name(g);
    return member;
}

/* InputValueDefinition : Description? Name : Type DefaultValue? Directives? */
static struct ast_member *parse_input_value(struct grammar *g)
{
    struct ast_member *input = start_member(g);
    expect(g, TOKEN_COLON);
    input->type = parse_type_syntax(g);
    input->default_value = parse_default_value(g);
    input->directives = parse_directives(g, CONSTANTS_ONLY);
    return input;
}

/* FieldDefinition : Description? Name ArgumentsDefinition? : Type Directives? */
static struct ast_member *parse_field_definition(struct grammar *g)
{
    struct ast_member *field = start_member(g);
    field->arguments = parse_members(g, TOKEN_OPEN_PAREN, parse_input_value);
    expect(g, TOKEN_COLON);
    field->type = parse_type_syntax(g);
    field->directives = parse_directives(g, CONSTANTS_ONLY);
    return field;
}

/* EnumValueDefinition : Description? EnumValue Directives? */
static struct ast_member *parse_enum_value(struct grammar *g)
{
    struct ast_member *value = start_member(g);
    struct str name = value->name.text;
    if (kind_of_word(name) != AST_ENUM)
        lexer_fail(&g->lexer, value->name.offset,
                   "Name \"%.*s\" is reserved and cannot be used for an enum value.", STR_ARG(name));
    value->directives = parse_directives(g, CONSTANTS_ONLY);
    return value;
}

/* The separator may also lead. */
static void parse_type_names(struct grammar *g, struct ast_definition *definition, enum token_kind separator)
{
    (void)take(g, separator);
    do
        VEC_PUSH(g->arena, definition->type_names, parse_name(g));
    while (take(g, separator));
}

static void parse_type_definition(struct grammar *g, struct ast_definition *type)
{
    bool has_fields = type->kind == AST_OBJECT_DEFINITION || type->kind == AST_INTERFACE_DEFINITION;
    type->name = parse_name(g);
    if (has_fields && take_keyword(g, STR("implements")))
        parse_type_names(g, type, TOKEN_AMPERSAND);
    type->directives = parse_directives(g, CONSTANTS_ONLY);
    if (has_fields)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_field_definition);
    else if (type->kind == AST_ENUM_DEFINITION)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_enum_value);
    else if (type->kind == AST_INPUT_OBJECT_DEFINITION)
        type->members = parse_members(g, TOKEN_OPEN_BRACE, parse_input_value);
    else if (type->kind == AST_UNION_DEFINITION && take(g, TOKEN_EQUALS))
        parse_type_names(g, type, TOKEN_PIPE);
}

/* SchemaDefinition : schema Directives? { (OperationType : Name)+ } */
static void parse_schema_definition(struct grammar *g, struct ast_definition *schema)
{
    schema->directives = parse_directives(g, CONSTANTS_ONLY);
    if (schema->is_extension && !is_at(g, TOKEN_OPEN_BRACE))
        return;
    expect(g, TOKEN_OPEN_BRACE);
    do {
        struct ast_root root = { 0 };
        if (!take_operation_kind(g, &root.operation))
            fail_unexpected(g, is_at(g, TOKEN_NAME) ? NULL : "Name");
        expect(g, TOKEN_COLON);
        root.type = parse_name(g);
        VEC_PUSH(g->arena, schema->roots, root);
    } while (has_more(g, TOKEN_CLOSE_BRACE));
}

static uint32_t parse_location(struct grammar *g)
{
    for (enum directive_location location = 0; location < LOCATION_COUNT; location++)
        if (take_keyword(g, keyword_of_location(location)))
            return 1U << location;
    fail_unexpected(g, is_at(g, TOKEN_NAME) ? NULL : "Name");
    return 0;
}

/* DirectiveDefinition : directive @ Name ArgumentsDefinition? repeatable? on DirectiveLocations */
static void parse_directive_definition(struct grammar *g, struct ast_definition *directive)
{
    expect(g, TOKEN_AT);
    directive->name = parse_name(g);
    directive->members = parse_members(g, TOKEN_OPEN_PAREN, parse_input_value);
    directive->is_repeatable = take_keyword(g, STR("repeatable"));
    expect_on(g);
    (void)take(g, TOKEN_PIPE);
    do
        directive->locations |= parse_location(g);
    while (take(g, TOKEN_PIPE));
}

static bool take_kind(struct grammar *g, struct ast_definition *definition)
{
    static const struct str keywords[] = {
        [AST_SCALAR_DEFINITION] = STR_INIT("scalar"),       [AST_OBJECT_DEFINITION] = STR_INIT("type"),
        [AST_INTERFACE_DEFINITION] = STR_INIT("interface"), [AST_UNION_DEFINITION] = STR_INIT("union"),
        [AST_ENUM_DEFINITION] = STR_INIT("enum"),           [AST_INPUT_OBJECT_DEFINITION] = STR_INIT("input"),
        [AST_DIRECTIVE_DEFINITION] = STR_INIT("directive"), [AST_SCHEMA_DEFINITION] = STR_INIT("schema"),
    };
    for (definition->kind = 0; definition->kind < COUNT_OF(keywords); definition->kind++) {
        bool is_allowed = !definition->is_extension || definition->kind != AST_DIRECTIVE_DEFINITION;
        if (is_allowed && take_keyword(g, keywords[definition->kind]))
            return true;
    }
    return false;
}

/* Parses the definition or extension that starts at `offset`, and whose description has been read. */
static struct ast_definition *parse_type_system_definition(struct grammar *g, uint32_t offset,
                                                           struct str description)
{
    struct ast_definition *definition = ARENA_NEW(g->arena, struct ast_definition);
    definition->offset = offset;
    definition->description = description;
    definition->is_extension = !description.ptr && take_keyword(g, STR("extend"));
    if (!take_kind(g, definition)) {
        if (description.ptr && is_at(g, TOKEN_NAME))
            lexer_fail(&g->lexer, offset,
                       "Unexpected description, only GraphQL definitions support descriptions.");
        fail_unexpected(g, NULL);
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
        fail_unexpected(g, NULL);
    return definition;
}

static struct ast_selection_set *parse_selection_set(struct grammar *g);

/* Field : Alias? Name Arguments? Directives? SelectionSet? */
static void parse_field(struct grammar *g, struct ast_selection *field)
{
    field->kind = AST_FIELD;
    field->name = parse_name(g);
    if (take(g, TOKEN_COLON)) {
        field->alias = field->name;
        field->name = parse_name(g);
    }
    if (is_at(g, TOKEN_OPEN_PAREN))
        field->arguments = parse_arguments(g, VARIABLES_ALLOWED);
    if (is_at(g, TOKEN_AT))
        field->directives = parse_directives(g, VARIABLES_ALLOWED);
    if (is_at(g, TOKEN_OPEN_BRACE))
        field->selection_set = parse_selection_set(g);
}

/* FragmentSpread : ... FragmentName Directives?
 * InlineFragment : ... TypeCondition? Directives? SelectionSet */
static void parse_fragment_use(struct grammar *g, struct ast_selection *fragment)
{
    bool has_condition = take_keyword(g, STR("on"));
    fragment->kind = !has_condition && is_at(g, TOKEN_NAME) ? AST_FRAGMENT_SPREAD : AST_INLINE_FRAGMENT;
    if (has_condition || fragment->kind == AST_FRAGMENT_SPREAD)
        fragment->name = parse_name(g);
    fragment->directives = parse_directives(g, VARIABLES_ALLOWED);
    if (fragment->kind == AST_INLINE_FRAGMENT)
        fragment->selection_set = parse_selection_set(g);
}

/* Selection+, and the token that closes them. */
static struct ast_selection_set *parse_selections(struct grammar *g, uint32_t offset, enum token_kind closing)
{
    struct ast_selection_set *set = ARENA_NEW(g->arena, struct ast_selection_set);
    set->offset = offset;
    do {
        struct ast_selection *selection = ARENA_NEW(g->arena, struct ast_selection);
        selection->offset = g->lexer.token.offset;
        if (take(g, TOKEN_SPREAD))
            parse_fragment_use(g, selection);
        else
            parse_field(g, selection);
        VEC_PUSH(g->arena, set->selections, selection);
    } while (has_more(g, closing));
    return set;
}

/* SelectionSet : { Selection+ } */
static struct ast_selection_set *parse_selection_set(struct grammar *g)
{
    uint32_t offset = g->lexer.token.offset;
    descend(g);
    expect(g, TOKEN_OPEN_BRACE);
    struct ast_selection_set *set = parse_selections(g, offset, TOKEN_CLOSE_BRACE);
    g->depth--;
    return set;
}

/* VariableDefinition : Description? Variable : Type DefaultValue? Directives[Const]? */
static struct ast_variable *parse_variable_definition(struct grammar *g)
{
    struct ast_variable *variable = ARENA_NEW(g->arena, struct ast_variable);
    (void)parse_description(g);
    variable->offset = g->lexer.token.offset;
    expect(g, TOKEN_DOLLAR);
    variable->name = parse_name(g);
    expect(g, TOKEN_COLON);
    variable->type = parse_type_syntax(g);
    variable->default_value = parse_default_value(g);
    variable->directives = parse_directives(g, CONSTANTS_ONLY);
    return variable;
}

/* OperationDefinition : OperationType Name? VariablesDefinition? Directives? SelectionSet | SelectionSet */
static struct ast_operation *parse_operation(struct grammar *g, uint32_t offset, enum operation_kind kind)
{
    struct ast_operation *operation = ARENA_NEW(g->arena, struct ast_operation);
    operation->kind = kind;
    operation->offset = offset;
    if (is_at(g, TOKEN_NAME))
        operation->name = parse_name(g);
    if (take(g, TOKEN_OPEN_PAREN)) {
        do
            VEC_PUSH(g->arena, operation->variables, parse_variable_definition(g));
        while (has_more(g, TOKEN_CLOSE_PAREN));
    }
    operation->directives = parse_directives(g, VARIABLES_ALLOWED);
    operation->selection_set = parse_selection_set(g);
    return operation;
}

/* FragmentDefinition : fragment FragmentName TypeCondition Directives? SelectionSet */
static struct ast_fragment *parse_fragment(struct grammar *g, uint32_t offset, uint32_t index)
{
    struct ast_fragment *fragment = ARENA_NEW(g->arena, struct ast_fragment);
    fragment->offset = offset;
    fragment->index = index;
    if (is_at_keyword(g, STR("on")))
        fail_unexpected(g, NULL);
    fragment->name = parse_name(g);
    expect_on(g);
    fragment->type_condition = parse_name(g);
    fragment->directives = parse_directives(g, VARIABLES_ALLOWED);
    fragment->selection_set = parse_selection_set(g);
    return fragment;
}

static void parse_definition(struct grammar *g, struct ast_document *document)
{
    uint32_t offset = g->lexer.token.offset;
    struct str description = parse_description(g);
    if (description.ptr && is_at(g, TOKEN_OPEN_BRACE))
        lexer_fail(&g->lexer, offset,
                   "Unexpected description, descriptions are not supported on shorthand queries.");

    enum operation_kind kind = OPERATION_QUERY;
    if (is_at(g, TOKEN_OPEN_BRACE) || take_operation_kind(g, &kind))
        VEC_PUSH(g->arena, document->operations, parse_operation(g, offset, kind));
    else if (take_keyword(g, STR("fragment")))
        VEC_PUSH(g->arena, document->fragments, parse_fragment(g, offset, document->fragments.count));
    else
        VEC_PUSH(g->arena, document->definitions, parse_type_system_definition(g, offset, description));
}

static void start(struct grammar *g, struct arena *arena, struct str source, struct parse_limits limits,
                  struct diag *diag)
{
    g->arena = arena;
    g->depth = g->deepest = 0;
    g->max_depth = limits.max_depth;
    lexer_start(&g->lexer, arena, source, limits.max_tokens, diag);
}

/* Whether the whole source was read without an error. */
static bool finish(struct grammar *g)
{
    if (!is_at(g, TOKEN_END))
        fail_unexpected(g, "<EOF>");
    return !g->lexer.failed;
}

struct ast_document *parse_document(struct arena *arena, struct str source, struct parse_limits limits,
                                    struct diag *diag)
{
    struct grammar g;
    start(&g, arena, source, limits, diag);
    struct ast_document *document = ARENA_NEW(arena, struct ast_document);
    do
        parse_definition(&g, document);
    while (!is_at(&g, TOKEN_END));
    document->token_count = g.lexer.token_count;
    document->depth = g.deepest;
    return finish(&g) ? document : NULL;
}

struct ast_selection_set *parse_field_set(struct arena *arena, struct str source, struct parse_limits limits,
                                          struct diag *diag)
{
    struct grammar g;
    start(&g, arena, source, limits, diag);
    struct ast_selection_set *set =
        is_at(&g, TOKEN_OPEN_BRACE) ? parse_selection_set(&g) : parse_selections(&g, 0, TOKEN_END);
    return finish(&g) ? set : NULL;
}

struct ast_value *parse_constant(struct arena *arena, struct str source, struct parse_limits *room)
{
    struct grammar g;
    struct diag diag;
    start(&g, arena, source, (struct parse_limits){ UINT32_MAX, room->max_depth }, &diag);
    g.lexer.max_tokens = room->max_tokens + (room->max_tokens < UINT32_MAX);
    struct ast_value *value = parse_value(&g, CONSTANTS_ONLY);
    room->max_tokens -= g.lexer.token_count - 1;
    return finish(&g) ? value : NULL;
}

bool parse_type(struct arena *arena, struct str source, struct ast_type *type, struct diag *diag)
{
    struct grammar g;
    start(&g, arena, source, (struct parse_limits){ .max_tokens = UINT32_MAX }, diag);
    *type = parse_type_syntax(&g);
    return finish(&g);
}
