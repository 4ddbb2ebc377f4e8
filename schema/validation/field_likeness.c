#include "schema/validation/field_likeness.h"

enum { BYTES_PER_STEP = 32 };

static bool same_members(struct validation *validation, const ast_arguments *a, const ast_arguments *b);

static bool same_text(struct str a, struct str b)
{
    guard_spend(1 + (int64_t)(b.len / BYTES_PER_STEP));
    return str_equal(a, b);
}

static bool same_value(struct validation *validation, const struct ast_value *a, const struct ast_value *b)
{
    guard_spend(1);
    if (a->kind != b->kind)
        return false;
    if (a->kind == AST_OBJECT)
        return same_members(validation, &a->fields, &b->fields);
    if (a->kind != AST_LIST)
        return a->is_block_string == b->is_block_string && same_text(a->text, b->text);
    if (a->items.count != b->items.count)
        return false;
    VEC_EACH (item, a->items)
        if (!same_value(validation, item, b->items.items[item_index]))
            return false;
    return true;
}

/* Indexes `members` when first asked about them. */
static const struct ast_value *find_member(struct validation *validation, const ast_arguments *members,
                                           struct str name)
{
    struct map *map = &validation->arguments_by_name;
    struct map_entry *is_indexed = map_entry(map, validation->scratch, members, STR(""));
    if (!is_indexed->value) {
        is_indexed->value = map;
        VEC_EACH (member, *members)
            map_entry(map, validation->scratch, members, member.name.text)->value = member.value;
    }
    guard_spend(4 + (int64_t)(name.len / BYTES_PER_STEP));
    return map_get(map, members, name);
}

static bool same_members(struct validation *validation, const ast_arguments *a, const ast_arguments *b)
{
    if (a->count != b->count)
        return false;
    VEC_EACH (member, *b) {
        struct ast_argument opposite = a->items[member_index];
        const struct ast_value *match = same_text(opposite.name.text, member.name.text)
                                            ? opposite.value
                                            : find_member(validation, a, member.name.text);
        if (!match || !same_value(validation, match, member.value))
            return false;
    }
    return true;
}

bool fields_have_same_name(const struct ast_selection *a, const struct ast_selection *b)
{
    return (a->field && a->field == b->field) || same_text(a->name.text, b->name.text);
}

bool fields_have_same_arguments(struct validation *validation, const struct ast_selection *a,
                                const struct ast_selection *b)
{
    return same_members(validation, &a->arguments, &b->arguments);
}

bool fields_have_same_shape(const struct ast_selection *a, const struct ast_selection *b)
{
    struct type_ref x = a->field->type, y = b->field->type;
    return x.list_depth == y.list_depth && x.non_null == y.non_null &&
           (x.named == y.named || (type_is_composite(x.named) && type_is_composite(y.named)));
}

bool fields_are_alike(struct validation *validation, const struct ast_selection *a,
                      const struct ast_selection *b)
{
    if (!fields_have_same_name(a, b) || field_has_shape(a) != field_has_shape(b))
        return false;
    return (!field_has_shape(a) || fields_have_same_shape(a, b)) &&
           fields_have_same_arguments(validation, a, b);
}
