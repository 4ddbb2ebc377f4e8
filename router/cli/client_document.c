#include "router/cli/commands.h"
#include "schema/language/parser.h"

/* Besides these, urql keeps every directive whose name starts with an underscore. */
static const char *const client_directives[] = {
    /* Apollo Client */
    "client",
    "connection",
    "export",
    "nonreactive",
    "unmask",
    /* Relay */
    "alias",
    "appendEdge",
    "appendNode",
    "argumentDefinitions",
    "arguments",
    "assignable",
    "catch",
    "dangerously_unaliased_fixme",
    "deleteEdge",
    "deleteRecord",
    "inline",
    "no_inline",
    "preloadable",
    "prependEdge",
    "prependNode",
    "raw_response_type",
    "refetchable",
    "relay",
    "relay_test_operation",
    "required",
    "throwOnFieldError",
    "updatable",
    "waterfall",
    /* urql */
    "optional",
    "populate",
};

enum { MAX_VALUE_DEPTH = 1000 };

/* Of a variable or a fragment. One that is unused stays, for validation to report. */
enum use { USE_NONE, USE_LOCAL, USE_SENT };

struct stripping {
    const struct schema *schema;
    struct arena *arena;
    struct ast_document *document;
    struct map fragments; /* by name */
    struct map uses;      /* by name; scopes: NULL for variables, the document for fragments */
    VEC(struct ast_selection) spreads[USE_SENT + 1]; /* the first of each fragment, by use */
    struct map bindings;                 /* values of Relay's fragment arguments; scopes: fragments */
    const struct ast_fragment *fragment; /* that is being walked, or NULL */
    uint32_t depth; /* within a value, which fragment arguments can nest deeper than the parser would */
};

static bool is_for_client(const struct schema *schema, const struct ast_directive *directive)
{
    struct str name = directive->name.text;
    const struct schema_directive *own = schema_find_directive(schema, name);
    if (own && !own->element.hidden && (own->locations & EXECUTABLE_LOCATIONS))
        return false;
    for (size_t i = 0; i < COUNT_OF(client_directives); i++)
        if (str_equal(name, str_from(client_directives[i])))
            return true;
    return str_starts_with(name, STR("_"));
}

static const struct ast_directive *find(const struct schema *schema, ast_directives directives,
                                        const char *name)
{
    VEC_EACH (directive, directives)
        if (str_equal(directive->name.text, str_from(name)) && is_for_client(schema, directive))
            return directive;
    return NULL;
}

/* `__id` is the key of Relay's store. */
static bool is_local(const struct schema *schema, const struct ast_selection *selection)
{
    return find(schema, selection->directives, "client") ||
           (selection->kind == AST_FIELD && str_equal(selection->name.text, STR("__id")));
}

bool client_document_is_local(const struct schema *schema, const struct ast_operation *operation)
{
    bool all_are_local = true;
    VEC_EACH (selection, operation->selection_set->selections)
        all_are_local &= is_local(schema, selection);
    return all_are_local || find(schema, operation->directives, "updatable");
}

static enum use *use_of(struct stripping *s, const void *scope, struct str name)
{
    struct map_entry *entry = map_entry(&s->uses, s->arena, scope, name);
    if (!entry->value)
        entry->value = ARENA_NEW(s->arena, enum use);
    return entry->value;
}

/* Returns whether that is more use than it had. */
static bool note_use(struct stripping *s, const void *scope, struct str name, enum use use)
{
    enum use *known = use_of(s, scope, name);
    if (*known >= use)
        return false;
    *known = use;
    return true;
}

static void walk_arguments(struct stripping *s, ast_arguments arguments, enum use use);

/* A bound value is not replaced again, since its variables are those of the spread. */
static void walk_value(struct stripping *s, struct ast_value *value, enum use use)
{
    guard_spend(1);
    const struct ast_fragment *fragment = s->fragment;
    const struct ast_value *bound =
        value->kind == AST_VARIABLE ? map_get(&s->bindings, fragment, value->text) : NULL;
    if (bound) {
        *value = *bound;
        s->fragment = NULL;
    }
    if (++s->depth > MAX_VALUE_DEPTH)
        guard_stop(GUARD_OUT_OF_STEPS);
    if (value->kind == AST_VARIABLE)
        (void)note_use(s, NULL, value->text, use);
    VEC_EACH (item, value->items)
        walk_value(s, item, use);
    walk_arguments(s, value->fields, use);
    s->depth--;
    s->fragment = fragment;
}

static void walk_arguments(struct stripping *s, ast_arguments arguments, enum use use)
{
    VEC_EACH (argument, arguments)
        walk_value(s, argument.value, use);
}

static void walk_directives(struct stripping *s, ast_directives *directives, enum use use)
{
    ast_directives kept = { 0 };
    VEC_EACH (directive, *directives) {
        bool is_kept = !is_for_client(s->schema, directive);
        walk_arguments(s, directive->arguments, is_kept ? use : USE_LOCAL);
        if (is_kept)
            VEC_PUSH(s->arena, kept, directive);
    }
    *directives = kept;
}

/* Clients ask for the type's name in every selection, so none is left empty. */
static void add_typename(struct stripping *s, struct ast_selection_set *set)
{
    struct ast_selection *field = ARENA_NEW(s->arena, struct ast_selection);
    *field = (struct ast_selection){ .offset = set->offset, .name = { STR("__typename"), set->offset } };
    VEC_PUSH(s->arena, set->selections, field);
}

static void walk_set(struct stripping *s, struct ast_selection_set *set, enum use outer_use)
{
    struct ast_selection_set kept = { .offset = set->offset };
    VEC_EACH (selection, set->selections) {
        const struct ast_fragment *target = selection->kind == AST_FRAGMENT_SPREAD
                                                ? map_get(&s->fragments, NULL, selection->name.text)
                                                : NULL;
        bool is_of_client =
            is_local(s->schema, selection) || (target && find(s->schema, target->directives, "client"));
        enum use use = is_of_client ? USE_LOCAL : outer_use;
        if (target && note_use(s, s->document, selection->name.text, use))
            VEC_PUSH(s->arena, s->spreads[use], *selection);
        if (selection->kind == AST_FIELD && !selection->selection_set &&
            find(s->schema, selection->directives, "populate")) {
            selection->selection_set = ARENA_NEW(s->arena, struct ast_selection_set);
            selection->selection_set->offset = selection->offset;
        }
        walk_arguments(s, selection->arguments, use);
        walk_directives(s, &selection->directives, use);
        if (selection->selection_set)
            walk_set(s, selection->selection_set, use);
        if (use == outer_use)
            VEC_PUSH(s->arena, kept.selections, selection);
    }
    if (kept.selections.count == 0)
        add_typename(s, &kept);
    *set = kept;
}

/* Relay gives the operation a variable for an argument that a module provides. */
static const struct ast_value *provide(struct stripping *s, const struct ast_argument *definition)
{
    const struct ast_value *type = ast_find(&definition->value->fields, STR("type"));
    struct ast_variable *variable = ARENA_NEW(s->arena, struct ast_variable);
    uint32_t offset = definition->name.offset;
    struct diag unused;
    if (!type || type->kind != AST_STRING || !parse_type(s->arena, type->text, &variable->type, &unused))
        return NULL;
    variable->offset = variable->type.offset = variable->type.name.offset = offset;
    variable->name =
        (struct ast_name){ arena_format(s->arena, "%.*s_%u", STR_ARG(definition->name.text), offset),
                           offset };
    if (note_use(s, NULL, variable->name.text, USE_LOCAL))
        VEC_PUSH(s->arena, s->document->operations.items[0]->variables, variable);
    struct ast_value *value = ARENA_NEW(s->arena, struct ast_value);
    *value = (struct ast_value){ .kind = AST_VARIABLE, .offset = offset, .text = variable->name.text };
    return value;
}

/* A fragment is checked once, so with the arguments of its first spread. */
static void bind_arguments(struct stripping *s, const struct ast_fragment *fragment,
                           const struct ast_selection *spread)
{
    const struct ast_directive *definitions = find(s->schema, fragment->directives, "argumentDefinitions");
    const struct ast_directive *given = find(s->schema, spread->directives, "arguments");
    if (!definitions)
        return;
    VEC_EACH (definition, definitions->arguments) {
        const struct ast_value *value = given ? ast_find(&given->arguments, definition.name.text) : NULL;
        if (!value)
            value = ast_find(&definition.value->fields, STR("defaultValue"));
        if (!value && ast_find(&definition.value->fields, STR("provider")))
            value = provide(s, &definition);
        struct ast_value *bound = ARENA_NEW(s->arena, struct ast_value);
        *bound = value
                     ? *value
                     : (struct ast_value){ .kind = AST_NULL, .offset = spread->offset, .text = STR("null") };
        map_entry(&s->bindings, s->arena, fragment, definition.name.text)->value = bound;
    }
}

void client_document_strip(const struct schema *schema, struct ast_document *document, struct arena *arena)
{
    struct stripping s = { .schema = schema, .arena = arena, .document = document };
    VEC_EACH (fragment, document->fragments)
        map_entry(&s.fragments, arena, NULL, fragment->name.text)->value = fragment;

    struct ast_operation *operation = document->operations.items[0];
    VEC_EACH (variable, operation->variables)
        walk_directives(&s, &variable->directives, USE_SENT);
    walk_directives(&s, &operation->directives, USE_SENT);
    walk_set(&s, operation->selection_set, USE_SENT);
    for (enum use use = USE_SENT; use > USE_NONE; use--) {
        VEC_EACH (spread, s.spreads[use]) {
            struct ast_fragment *fragment = map_get(&s.fragments, NULL, spread.name.text);
            if (*use_of(&s, document, spread.name.text) != use)
                continue;
            s.fragment = fragment;
            bind_arguments(&s, fragment, &spread);
            walk_set(&s, fragment->selection_set, use);
            walk_directives(&s, &fragment->directives, use);
        }
    }

    uint32_t kept = 0;
    VEC_EACH (variable, operation->variables)
        if (*use_of(&s, NULL, variable->name.text) != USE_LOCAL)
            operation->variables.items[kept++] = variable;
    operation->variables.count = kept;
    kept = 0;
    VEC_EACH (fragment, document->fragments) {
        fragment->index = kept;
        if (*use_of(&s, document, fragment->name.text) != USE_LOCAL)
            document->fragments.items[kept++] = fragment;
    }
    document->fragments.count = kept;
}
