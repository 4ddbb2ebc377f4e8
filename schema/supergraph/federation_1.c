#include "schema/supergraph/loader.h"

/* The exploration of one subgraph. */
struct reach {
    struct loader *loader;
    uint32_t subgraph;
    const bool *is_entity; /* by type index */
    schema_types found;    /* also the list of work */
    bool places_externals;
};

static void reach_type(struct reach *reach, const struct schema_type *type)
{
    guard_spend(1);
    if (type->is_built_in || schema_type_join(type, reach->subgraph))
        return;
    subgraphs_place_type(reach->loader, type, reach->subgraph);
    VEC_PUSH(&reach->loader->scratch, reach->found, type);
}

static const struct ast_directive *find_join_field(struct loader *loader, const struct schema_field *field)
{
    const struct ast_member *member =
        loader->drafts.items[field->parent->index]->syntax->members.items[field->index];
    guard_spend(member->directives.count);
    VEC_EACH (directive, member->directives)
        if (links_role(loader, directive) == ROLE_JOIN_FIELD)
            return directive;
    return NULL;
}

/* Such a field is in every subgraph that has its type. The composer names a graph on a value type's field
 * only to say whose @provides it has. */
static bool is_value_field(const struct reach *reach, const struct schema_field *field)
{
    if (reach->is_entity[field->parent->index])
        return false;
    const struct ast_directive *directive = find_join_field(reach->loader, field);
    if (!directive || !argument_find(directive->arguments, "graph"))
        return true;
    return argument_find(directive->arguments, "provides") && !loader_is_root(reach->loader, field->parent);
}

/* A subgraph declares whatever its field sets select. It resolves its keys; the rest is @external. */
static void place_selected(void *context, const struct ast_selection *selection)
{
    struct reach *reach = context;
    const struct schema_field *field = selection->field;
    if (selection->type)
        reach_type(reach, selection->type);
    if (!field || !field->parent)
        return;
    reach_type(reach, field->type.named);
    if (!schema_field_join(field, reach->subgraph) && !is_value_field(reach, field))
        subgraphs_place_field(reach->loader, field, reach->subgraph)->is_external = reach->places_externals;
}

static void place_value_field(struct reach *reach, const struct schema_field *field)
{
    struct loader *loader = reach->loader;
    struct join_field *join = subgraphs_place_field(loader, field, reach->subgraph);
    const struct ast_directive *directive = find_join_field(loader, field);
    const struct ast_value *provides =
        directive ? argument_optional(loader, directive->arguments, "provides", AST_STRING) : NULL;
    if (provides && !argument_find(directive->arguments, "graph"))
        join->provides_fields = field_set_bind(loader, field->type.named, provides);
}

static void explore_type(struct reach *reach, const struct schema_type *type)
{
    guard_spend(type->fields.count + type->possible_types.count);
    VEC_EACH (field, type->fields) {
        if (is_value_field(reach, field))
            place_value_field(reach, field);
        const struct join_field *join = schema_field_join(field, reach->subgraph);
        if (!join)
            continue;
        reach_type(reach, join->type.named);
        VEC_EACH (argument, field->arguments)
            reach_type(reach, argument->type.named);
        field_set_walk(join->requires_fields, place_selected, reach);
        field_set_walk(join->provides_fields, place_selected, reach);
    }
    VEC_EACH (field, type->input_fields)
        reach_type(reach, field->type.named);
    /* A subgraph that could return an entity would have declared its key. */
    VEC_EACH (object, type->possible_types)
        if (!reach->is_entity[object->index])
            reach_type(reach, object);
}

static void explore_subgraph(struct reach *reach)
{
    const schema_types *types = &reach->loader->schema->types;
    guard_spend(types->count);
    reach->found.count = 0;
    VEC_EACH (type, *types)
        if (schema_type_join(type, reach->subgraph))
            VEC_PUSH(&reach->loader->scratch, reach->found, type);

    reach->places_externals = false;
    VEC_EACH (type, reach->found) {
        const struct join_type *join = schema_type_join(type, reach->subgraph);
        VEC_EACH (key, join->keys)
            field_set_walk(key.fields, place_selected, reach);
    }
    reach->places_externals = true;
    VEC_EACH (type, reach->found)
        explore_type(reach, type);
}

void federation_1_infer(struct loader *loader)
{
    bool *is_entity = ARENA_ARRAY(&loader->scratch, bool, loader->drafts.count);
    VEC_EACH (draft, loader->drafts)
        VEC_EACH (directive, draft->syntax->directives)
            is_entity[draft_index] |=
                draft->type->kind == TYPE_OBJECT && links_role(loader, directive) == ROLE_JOIN_OWNER;

    struct reach reach = { .loader = loader, .is_entity = is_entity };
    for (; reach.subgraph < loader->schema->subgraphs.count; reach.subgraph++)
        explore_subgraph(&reach);
}
