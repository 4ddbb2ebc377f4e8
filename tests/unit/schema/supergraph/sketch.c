#include "tests/unit/schema/supergraph/sketch.h"

#include "schema/language/printer.h"

static void list_set(const char *label, const struct ast_selection_set *set, struct buffer *out)
{
    if (!set)
        return;
    buffer_format(out, " %s(", label);
    print_field_set(out, set);
    buffer_append_char(out, ')');
}

static void list_types(const char *label, schema_types types, struct buffer *out)
{
    VEC_EACH (type, types)
        buffer_format(out, " %s%s", label, type->element.name.ptr);
}

static void list_subgraph(const struct schema *schema, uint32_t subgraph, struct buffer *out)
{
    buffer_format(out, "%s%s", out->len > 0 ? "; " : "", schema->subgraphs.items[subgraph]->name.ptr);
}

static void list_type(const struct schema *schema, const struct schema_type *type, struct buffer *out)
{
    VEC_EACH (join, type->joins) {
        list_subgraph(schema, join->subgraph, out);
        if (join->is_interface_object)
            buffer_append(out, STR(" object"));
        VEC_EACH (key, join->keys)
            list_set(key.resolvable ? "key" : "stub", key.fields, out);
        if (type_is_abstract(type))
            list_types("", join->possible_types, out);
    }
    list_types("via:", type->interface_objects, out);
    VEC_EACH (context, type->contexts)
        buffer_format(out, " $%s", context.ptr);
}

static void list_field(const struct schema *schema, const struct schema_field *field, struct buffer *out)
{
    VEC_EACH (join, field->joins) {
        list_subgraph(schema, join->subgraph, out);
        if (!type_ref_equal(join->type, field->type)) {
            buffer_append_char(out, ' ');
            type_ref_print(out, join->type);
        }
        buffer_format(out, "%s%s", join->is_external ? " external" : "", join->is_in_key ? " in-key" : "");
        list_set("requires", join->requires_fields, out);
        list_set("provides", join->provides_fields, out);
        if (join->label)
            buffer_format(out, " %s %s", join->when_label_is_on ? "if" : "unless", join->label->name.ptr);
        VEC_EACH (argument, join->context_arguments) {
            buffer_format(out, " %s: %s $%s", argument.name.ptr, argument.type.ptr, argument.context.ptr);
            list_set("selects", argument.selection, out);
        }
    }
}

void sketch_list(const struct schema *schema, struct str coordinate, struct buffer *out)
{
    const struct schema_type *type = schema_find_type(schema, str_cut(&coordinate, '.'));
    const struct schema_field *field = type ? schema_find_field(schema, type, coordinate) : NULL;
    if (field)
        list_field(schema, field, out);
    else if (type && coordinate.len == 0)
        list_type(schema, type, out);
    else
        buffer_append(out, STR("unknown"));
}
