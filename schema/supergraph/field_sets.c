#include "schema/supergraph/loader.h"

/* Where selections stand. `through` is the field that leads there, or NULL. */
struct scope {
    const struct schema_type *type;
    const struct schema_field *through;
    uint32_t offset; /* of the field set's string */
};

static bool bind_set(struct loader *loader, struct ast_selection_set *set, struct scope scope);

static bool bind_fragment(struct loader *loader, struct ast_selection *fragment, struct scope scope)
{
    struct str condition = fragment->name.text;
    if (condition.len > 0) {
        fragment->type = schema_find_type(loader->schema, condition);
        if (!fragment->type || !type_is_composite(fragment->type) || fragment->type->is_built_in)
            return diag_fail(loader->diag, 0,
                             "\"%.*s\" is not one of the graph's objects, interfaces or unions.",
                             STR_ARG(condition));
        scope = (struct scope){ fragment->type, NULL, scope.offset };
    }
    return bind_set(loader, fragment->selection_set, scope);
}

/* A subgraph writes its field sets for its own types, which may be narrower than the supergraph's. */
static const struct schema_type *narrower_type_with(struct loader *loader, struct scope scope,
                                                    struct str name)
{
    if (!scope.through)
        return NULL;
    VEC_EACH (join, scope.through->joins) {
        guard_spend(2);
        if (schema_find_field(loader->schema, join->type.named, name))
            return join->type.named;
    }
    return NULL;
}

static void wrap_in_fragment(struct loader *loader, struct ast_selection *selection,
                             const struct schema_type *type)
{
    struct ast_selection *field = ARENA_NEW(loader->arena, struct ast_selection);
    *field = *selection;
    *selection =
        (struct ast_selection){ .kind = AST_INLINE_FRAGMENT,
                                .name.text = type->element.name,
                                .selection_set = ARENA_NEW(loader->arena, struct ast_selection_set) };
    VEC_PUSH(loader->arena, selection->selection_set->selections, field);
}

static bool bind_field(struct loader *loader, struct ast_selection *selection, struct scope scope)
{
    struct str name = selection->name.text;
    const struct schema_field *field = str_equal(name, STR("__typename"))
                                           ? loader->schema->typename_field
                                           : schema_find_field(loader->schema, scope.type, name);
    if (!field) {
        const struct schema_type *narrower = narrower_type_with(loader, scope, name);
        if (!narrower)
            return diag_fail(loader->diag, 0, "Type \"%s\" has no field \"%.*s\".",
                             scope.type->element.name.ptr, STR_ARG(name));
        wrap_in_fragment(loader, selection, narrower);
        return bind_fragment(loader, selection, scope);
    }
    selection->type = scope.type;
    selection->field = field;
    if (selection->arguments.count > 0)
        map_add(&loader->schema->fixed_arguments, loader->arena, NULL, name);
    if (!type_rules_check_arguments(loader, selection->arguments, &field->arguments, selection->offset)) {
        if (loader->diag->kind != DIAG_INVALID)
            return false;
        loader_warn(loader, scope.offset, "A subgraph may refuse this field set's arguments for \"%.*s\": %s",
                    STR_ARG(name), loader->diag->message);
    }
    if (selection->selection_set && !type_is_composite(field->type.named))
        return diag_fail(loader->diag, 0, "Field \"%.*s\" cannot have a selection of subfields.",
                         STR_ARG(name));
    return !selection->selection_set || bind_set(loader, selection->selection_set,
                                                 (struct scope){ field->type.named, field, scope.offset });
}

static bool check_response_key(struct loader *loader, const struct ast_selection_set *set,
                               struct ast_selection *field)
{
    struct map_entry *entry = map_entry(&loader->field_sets, &loader->scratch, set, ast_response_key(field));
    const struct ast_selection *earlier = entry->value;
    if (earlier && earlier->kind == AST_FIELD && !str_equal(earlier->name.text, field->name.text))
        return diag_fail(loader->diag, 0, "\"%.*s\" names two different fields.", STR_ARG(entry->key));
    entry->value = field;
    return true;
}

static bool bind_set(struct loader *loader, struct ast_selection_set *set, struct scope scope)
{
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FRAGMENT_SPREAD || selection->directives.count > 0)
            return diag_fail(loader->diag, 0, "It cannot have named fragments or directives.");
        bool is_bound = selection->kind == AST_FIELD ? check_response_key(loader, set, selection) &&
                                                           bind_field(loader, selection, scope)
                                                     : bind_fragment(loader, selection, scope);
        if (!is_bound)
            return false;
    }
    return true;
}

struct ast_selection_set *field_set_parse(struct loader *loader, const struct ast_value *string)
{
    struct ast_selection_set *set =
        parse_field_set(loader->arena, loader_keep(loader, string->text), LOADER_PARSE_LIMITS, loader->diag);
    if (!set)
        loader_fail_within(loader, string, "field set");
    return set;
}

static void find_flaw(void *context, const struct ast_selection *selection)
{
    const char **flaw = context;
    if (selection->field && type_is_composite(selection->field->type.named) && !selection->selection_set)
        *flaw = "selects an object without any of its fields";
    VEC_EACH (argument, selection->arguments)
        if (ast_has_variable(argument.value))
            *flaw = "has a variable";
}

const struct ast_selection_set *field_set_bind(struct loader *loader, const struct schema_type *type,
                                               const struct ast_value *string)
{
    guard_spend(1 + (int64_t)string->text.len / 16);
    struct map_entry *entry = map_entry(&loader->field_sets, &loader->scratch, type, string->text);
    if (entry->value)
        return entry->value;
    if (!type_is_composite(type))
        loader_fail(loader, string->offset,
                    "A field set cannot select from \"%s\", which has no fields to select.",
                    type->element.name.ptr);
    struct ast_selection_set *set = field_set_parse(loader, string);
    if (!bind_set(loader, set, (struct scope){ type, NULL, string->offset }))
        loader_fail_within(loader, string, "field set");
    const char *flaw = NULL;
    field_set_walk(set, find_flaw, &flaw);
    if (flaw)
        loader_warn(loader, string->offset, "This field set %s, so nothing that needs it can be fetched.",
                    flaw);
    return entry->value = flaw ? NULL : set;
}

void field_set_walk(const struct ast_selection_set *set, field_set_visitor *visit, void *context)
{
    if (!set)
        return;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        visit(context, selection);
        field_set_walk(selection->selection_set, visit, context);
    }
}
