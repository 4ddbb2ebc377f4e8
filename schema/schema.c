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

/* Most names of one length differ in their first letters, which spares a call. */
static bool is_named(const struct schema_element *element, struct str name)
{
    return element->name.len == name.len && element->name.ptr[0] == name.ptr[0] &&
           str_equal(element->name, name);
}

const struct schema_field *schema_find_field(const struct schema *schema, const struct schema_type *type,
                                             struct str name)
{
    if (type->fields.count > SCHEMA_UNMAPPED_FIELDS)
        return map_get(&schema->names, type, name);
    VEC_EACH (field, type->fields)
        if (is_named(&field->element, name))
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
        if (is_named(&argument->element, name))
            return argument;
    return NULL;
}

/* Returns the item of `vec` whose `member` is `wanted`; otherwise NULL. */
#define SEARCH(vec, member, wanted)                                                                          \
    __extension__({                                                                                          \
        uint32_t at = ORDERED_PLACE(vec, member, wanted);                                                    \
        at < (vec).count && (vec).items[at]->member == (wanted) ? (vec).items[at] : NULL;                    \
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

bool access_rule_is_met(const struct access_rule *rule, const uint8_t *permissions)
{
    VEC_EACH (alternative, rule->alternatives) {
        uint32_t held = 0;
        while (held < alternative.count && access_has(permissions, alternative.items[held]))
            held++;
        if (held == alternative.count)
            return true;
    }
    return false;
}

uint32_t access_rules_place(const access_rules *rules, const struct access_rule *rule)
{
    return ORDERED_PLACE(*rules, index, rule->index);
}

void access_rules_merge(struct arena *arena, access_rules *into, const access_rules *rules)
{
    guard_spend(rules->count);
    VEC_EACH (rule, *rules) {
        uint32_t place = access_rules_place(into, rule);
        if (place < into->count && into->items[place] == rule)
            continue;
        guard_spend((into->count - place) / 8);
        VEC_PUSH(arena, *into, rule);
        for (uint32_t i = into->count - 1; i > place; i--)
            into->items[i] = into->items[i - 1];
        into->items[place] = rule;
    }
}
