#include "schema/schema.h"

#include "schema/language/printer.h"

const struct schema_type *schema_find_type(const struct schema *schema, struct str name)
{
    return map_get(&schema->names, &schema->types, name);
}

const struct schema_directive *schema_find_directive(const struct schema *schema, struct str name)
{
    return map_get(&schema->names, &schema->directives, name);
}

const struct schema_field *schema_find_field(const struct schema *schema, const struct schema_type *type,
                                             struct str name)
{
    if (type->fields.count > SCHEMA_UNMAPPED_FIELDS)
        return map_get(&schema->names, type, name);
    VEC_EACH (field, type->fields)
        if (str_equal(field->element.name, name))
            return field;
    return NULL;
}

const struct schema_input *schema_find_input_field(const struct schema *schema,
                                                   const struct schema_type *type, struct str name)
{
    return type->kind == TYPE_INPUT_OBJECT ? map_get(&schema->names, type, name) : NULL;
}

const struct schema_element *schema_find_enum_value(const struct schema *schema,
                                                    const struct schema_type *type, struct str name)
{
    return type->kind == TYPE_ENUM ? map_get(&schema->names, type, name) : NULL;
}

const struct permission *schema_find_permission(const struct schema *schema, enum permission_kind kind,
                                                struct str name)
{
    return map_get(&schema->permissions_by_name[kind], NULL, name);
}

const struct schema_input *schema_find_argument(const schema_inputs *arguments, struct str name)
{
    VEC_EACH (argument, *arguments)
        if (str_equal(argument->element.name, name))
            return argument;
    return NULL;
}

/* Returns the item of `vec` whose `member`, by which it is ordered, is `wanted`; otherwise NULL. */
#define SEARCH(vec, member, wanted)                                                                          \
    __extension__({                                                                                          \
        uint32_t low = 0, high = (vec).count;                                                                \
        while (low < high) {                                                                                 \
            uint32_t middle = low + (high - low) / 2;                                                        \
            if ((vec).items[middle]->member < (wanted))                                                      \
                low = middle + 1;                                                                            \
            else                                                                                             \
                high = middle;                                                                               \
        }                                                                                                    \
        low < (vec).count && (vec).items[low]->member == (wanted) ? (vec).items[low] : NULL;                 \
    })

bool schema_types_contain(const schema_types *types, const struct schema_type *type)
{
    return SEARCH(*types, index, type->index) != NULL;
}

const struct join_type *schema_type_join(const struct schema_type *type, uint32_t subgraph)
{
    return SEARCH(type->joins, subgraph, subgraph);
}

const struct join_field *schema_field_join(const struct schema_field *field, uint32_t subgraph)
{
    return SEARCH(field->joins, subgraph, subgraph);
}

void type_ref_print(struct buffer *out, struct type_ref type)
{
    print_type(out, (struct ast_type){ .name.text = type.named->element.name,
                                       .list_depth = type.list_depth,
                                       .non_null = type.non_null });
}
