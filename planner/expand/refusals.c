/* Says why a field cannot be fetched. */
#include "planner/expand/expander.h"

enum { MAX_NAMES_LISTED = 6 };

static bool is_only_key(const struct join_type *type, struct str field_name)
{
    VEC_EACH (key, type->keys)
        if (key.fields->selections.count != 1 ||
            !str_equal(key.fields->selections.items[0]->name.text, field_name))
            return false;
    return type->keys.count > 0;
}

static bool strands_an_implementation(const struct schema *schema, const struct schema_field *interface_field,
                                      uint32_t subgraph)
{
    const struct join_type *interface = schema_type_join(interface_field->parent, subgraph);
    if (!interface)
        return false;
    struct str name = interface_field->element.name;
    guard_spend(4 * (int64_t)interface->possible_types.count);
    VEC_EACH (type, interface->possible_types) {
        const struct schema_field *field = schema_find_field(schema, type, name);
        const struct join_field *join = field ? schema_field_join(field, subgraph) : NULL;
        const struct join_type *local = join && join->is_external ? schema_type_join(type, subgraph) : NULL;
        if (local && is_only_key(local, name))
            return true;
    }
    return false;
}

static bool is_external_key_somewhere(const struct schema_field *field)
{
    VEC_EACH (join, field->joins)
        if (join->is_external && join->is_in_key)
            return true;
    return false;
}

/* Composition accepts an interface whose key is @external on some implementation in every subgraph. No
 * subgraph can then answer that field for the interface, nor hand the object on. */
static bool is_stranded_interface_key(const struct expander *expander, const struct field *field)
{
    if (!expander->met_external_key || !is_external_key_somewhere(field->definition))
        return false;
    VEC_EACH (selection, field->group->nodes) {
        const struct schema_field *definition = selection->field;
        bool everywhere = definition->parent->kind == TYPE_INTERFACE && definition->joins.count > 0;
        VEC_EACH (join, definition->joins)
            everywhere =
                everywhere && strands_an_implementation(expander->schema, definition, join->subgraph);
        if (everywhere)
            return true;
    }
    return false;
}

static void describe_missing_key(const struct expander *expander, const struct field *field,
                                 struct buffer *out)
{
    uint32_t listed = 0;
    buffer_append(out, STR("no resolvable key leads from where the object is found"));
    VEC_EACH (source, field->node->sources)
        if (source->step < NEVER && !expander->request->hides_subgraphs && listed++ < MAX_NAMES_LISTED)
            buffer_format(out, "%s\"%.*s\"", listed > 1 ? ", " : " (",
                          STR_ARG(expander->schema->subgraphs.items[source->subgraph]->name));
    buffer_format(out, "%s%s to a subgraph that resolves it", listed > MAX_NAMES_LISTED ? " and others" : "",
                  listed > 0 ? ")" : "");
}

static void describe_reason(const struct expander *expander, const struct field *field, struct buffer *out)
{
    VEC_EACH (route, field->routes) {
        if (route->source->step < NEVER) {
            if (expander->request->hides_subgraphs)
                buffer_append(out, STR("its subgraph"));
            else
                buffer_format(out, "subgraph \"%.*s\"",
                              STR_ARG(expander->schema->subgraphs.items[route->source->subgraph]->name));
            buffer_format(out, " needs fields for it (%s) that cannot be fetched first",
                          route->requirement ? "@requires" : "@fromContext");
            return;
        }
    }
    bool takes_context = false;
    if (field->kind == FIELD_PLAIN)
        VEC_EACH (join, field->definition->joins)
            takes_context |= join->context_arguments.count > 0;
    if (takes_context && field->routes.count == 0)
        buffer_append(out, STR("it takes a @context that nothing above it sets"));
    else if (field->node->depth == 0)
        buffer_append(out, STR("no subgraph resolves it"));
    else
        describe_missing_key(expander, field, out);
}

bool refusal_check(struct expander *expander, const struct field *field)
{
    bool is_field = field->kind == FIELD_PLAIN;
    bool is_stranded = is_field && is_stranded_interface_key(expander, field);
    if (field->step < NEVER && !is_stranded)
        return true;

    expander->refused = field;
    struct buffer reason = buffer_in(expander->arena);
    if (is_stranded)
        buffer_append(&reason, STR("in every subgraph it is the @external key of one of the interface's "
                                   "implementations; select it under each type instead"));
    else
        describe_reason(expander, field, &reason);

    const struct ast_selection *place =
        is_field ? field->group->nodes.items[0] : field->node->selections.items[0];
    const struct schema_type *type = is_field && !is_stranded ? field->branch->type : field->node->type;
    struct str name = is_field ? field->definition->element.name : STR("__typename");
    struct str text = buffer_need(&reason);
    return diag_fail(expander->diag, place->offset, "Cannot plan field \"%.*s.%.*s\": %.*s.",
                     STR_ARG(type->element.name), STR_ARG(name), STR_ARG(text));
}
