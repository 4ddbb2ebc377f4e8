#include "schema/language/parser.h"

#include "schema/language/grammar.h"
#include "schema/language/sdl_grammar.h"

static struct ast_selection_set *parse_selection_set(struct grammar *g);

/* Field : Alias? Name Arguments? Directives? SelectionSet? */
static void parse_field(struct grammar *g, struct ast_selection *field)
{
    field->kind = AST_FIELD;
    field->name = grammar_name(g);
    if (grammar_accept(g, TOKEN_COLON)) {
        field->alias = field->name;
        field->name = grammar_name(g);
    }
    if (grammar_at(g, TOKEN_OPEN_PAREN))
        field->arguments = grammar_arguments(g, VARIABLES_ALLOWED);
    if (grammar_at(g, TOKEN_AT))
        field->directives = grammar_directives(g, VARIABLES_ALLOWED);
    if (grammar_at(g, TOKEN_OPEN_BRACE))
        field->selection_set = parse_selection_set(g);
}

/* FragmentSpread : ... FragmentName Directives?
 * InlineFragment : ... TypeCondition? Directives? SelectionSet */
static void parse_fragment_use(struct grammar *g, struct ast_selection *fragment)
{
    bool has_condition = grammar_accept_keyword(g, STR("on"));
    fragment->kind = !has_condition && grammar_at(g, TOKEN_NAME) ? AST_FRAGMENT_SPREAD : AST_INLINE_FRAGMENT;
    if (has_condition || fragment->kind == AST_FRAGMENT_SPREAD)
        fragment->name = grammar_name(g);
    fragment->directives = grammar_directives(g, VARIABLES_ALLOWED);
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
        if (grammar_accept(g, TOKEN_SPREAD))
            parse_fragment_use(g, selection);
        else
            parse_field(g, selection);
        VEC_PUSH(g->arena, set->selections, selection);
    } while (grammar_more(g, closing));
    return set;
}

/* SelectionSet : { Selection+ } */
static struct ast_selection_set *parse_selection_set(struct grammar *g)
{
    uint32_t offset = g->lexer.token.offset;
    grammar_descend(g);
    grammar_expect(g, TOKEN_OPEN_BRACE);
    struct ast_selection_set *set = parse_selections(g, offset, TOKEN_CLOSE_BRACE);
    g->depth--;
    return set;
}

/* VariableDefinition : Description? Variable : Type DefaultValue? Directives[Const]? */
static struct ast_variable *parse_variable_definition(struct grammar *g)
{
    struct ast_variable *variable = ARENA_NEW(g->arena, struct ast_variable);
    (void)grammar_description(g);
    variable->offset = g->lexer.token.offset;
    grammar_expect(g, TOKEN_DOLLAR);
    variable->name = grammar_name(g);
    grammar_expect(g, TOKEN_COLON);
    variable->type = grammar_type(g);
    variable->default_value = grammar_default_value(g);
    variable->directives = grammar_directives(g, CONSTANTS_ONLY);
    return variable;
}

/* OperationDefinition : OperationType Name? VariablesDefinition? Directives? SelectionSet | SelectionSet */
static struct ast_operation *parse_operation(struct grammar *g, uint32_t offset, enum operation_kind kind)
{
    struct ast_operation *operation = ARENA_NEW(g->arena, struct ast_operation);
    operation->kind = kind;
    operation->offset = offset;
    if (grammar_at(g, TOKEN_NAME))
        operation->name = grammar_name(g);
    if (grammar_accept(g, TOKEN_OPEN_PAREN)) {
        do
            VEC_PUSH(g->arena, operation->variables, parse_variable_definition(g));
        while (grammar_more(g, TOKEN_CLOSE_PAREN));
    }
    operation->directives = grammar_directives(g, VARIABLES_ALLOWED);
    operation->selection_set = parse_selection_set(g);
    return operation;
}

/* FragmentDefinition : fragment FragmentName TypeCondition Directives? SelectionSet */
static struct ast_fragment *parse_fragment(struct grammar *g, uint32_t offset, uint32_t index)
{
    struct ast_fragment *fragment = ARENA_NEW(g->arena, struct ast_fragment);
    fragment->offset = offset;
    fragment->index = index;
    if (grammar_at_keyword(g, STR("on")))
        grammar_unexpected(g, NULL);
    fragment->name = grammar_name(g);
    grammar_expect_on(g);
    fragment->type_condition = grammar_name(g);
    fragment->directives = grammar_directives(g, VARIABLES_ALLOWED);
    fragment->selection_set = parse_selection_set(g);
    return fragment;
}

static void parse_definition(struct grammar *g, struct ast_document *document)
{
    uint32_t offset = g->lexer.token.offset;
    struct str description = grammar_description(g);
    if (description.ptr && grammar_at(g, TOKEN_OPEN_BRACE))
        lexer_fail(&g->lexer, offset,
                   "Unexpected description, descriptions are not supported on shorthand queries.");

    enum operation_kind kind = OPERATION_QUERY;
    if (grammar_at(g, TOKEN_OPEN_BRACE) || grammar_accept_operation_kind(g, &kind))
        VEC_PUSH(g->arena, document->operations, parse_operation(g, offset, kind));
    else if (grammar_accept_keyword(g, STR("fragment")))
        VEC_PUSH(g->arena, document->fragments, parse_fragment(g, offset, document->fragments.count));
    else
        VEC_PUSH(g->arena, document->definitions, sdl_grammar_definition(g, offset, description));
}

static void start(struct grammar *g, struct arena *arena, struct str source, struct parse_limits limits,
                  struct diag *diag)
{
    *g = (struct grammar){ .arena = arena, .max_depth = limits.max_depth };
    lexer_start(&g->lexer, arena, source, limits.max_tokens, diag);
}

/* Whether the whole source was read without an error. */
static bool finish(struct grammar *g)
{
    if (!grammar_at(g, TOKEN_END))
        grammar_unexpected(g, "<EOF>");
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
    while (!grammar_at(&g, TOKEN_END));
    return finish(&g) ? document : NULL;
}

struct ast_selection_set *parse_field_set(struct arena *arena, struct str source, struct parse_limits limits,
                                          struct diag *diag)
{
    struct grammar g;
    start(&g, arena, source, limits, diag);
    struct ast_selection_set *set =
        grammar_at(&g, TOKEN_OPEN_BRACE) ? parse_selection_set(&g) : parse_selections(&g, 0, TOKEN_END);
    return finish(&g) ? set : NULL;
}

bool parse_type(struct arena *arena, struct str source, struct ast_type *type, struct diag *diag)
{
    struct grammar g;
    start(&g, arena, source, (struct parse_limits){ .max_tokens = UINT32_MAX }, diag);
    *type = grammar_type(&g);
    return finish(&g);
}
