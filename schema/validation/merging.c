#include "schema/validation/context.h"

#include <stdlib.h>

#include "base/buffer.h"

/* The comparisons that field merging makes between two fields, leaving their subfields aside. Each takes
 * time in step with the size of `b`, and spends steps for it. */

/* Unknown fields have no shape to compare, nor, in graphql-js, do meta-fields. */
static inline bool field_has_shape(const struct ast_selection *field)
{
    return field->field && field->field->parent;
}

enum { BYTES_PER_STEP = 32 };

static bool same_members(struct validation *validation, const ast_arguments *a, const ast_arguments *b);

static bool same_literal(struct validation *validation, const struct ast_value *a, const struct ast_value *b);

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
        if (!same_literal(validation, item, b->items.items[item_index]))
            return false;
    return true;
}

/* Texts that share an operation are told apart by which of their literals are spelled the same. */
static bool same_literal(struct validation *validation, const struct ast_value *a, const struct ast_value *b)
{
    if (!same_value(validation, a, b))
        return false;
    const struct literals *literals = validation->options->literals;
    if (a->literal != b->literal)
        validation->needs_equal_literals |=
            !a->literal || !b->literal ||
            !same_text(literals_text(literals, a->literal - 1), literals_text(literals, b->literal - 1));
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

/* Arguments, or the fields of objects, in any order. */
static bool same_members(struct validation *validation, const ast_arguments *a, const ast_arguments *b)
{
    if (a->count != b->count)
        return false;
    VEC_EACH (member, *b) {
        struct ast_argument opposite = a->items[member_index];
        const struct ast_value *match = same_text(opposite.name.text, member.name.text)
                                            ? opposite.value
                                            : find_member(validation, a, member.name.text);
        if (!match || !same_literal(validation, match, member.value))
            return false;
    }
    return true;
}

static bool fields_have_same_name(const struct ast_selection *a, const struct ast_selection *b)
{
    return (a->field && a->field == b->field) || same_text(a->name.text, b->name.text);
}

/* Both have a shape. */
static bool fields_have_same_shape(const struct ast_selection *a, const struct ast_selection *b)
{
    struct type_ref x = a->field->type, y = b->field->type;
    return x.list_depth == y.list_depth && x.non_null == y.non_null &&
           (x.named == y.named || (type_is_composite(x.named) && type_is_composite(y.named)));
}

/* They are the same in all three respects. */
static bool fields_are_alike(struct validation *validation, const struct ast_selection *a,
                             const struct ast_selection *b)
{
    if (!fields_have_same_name(a, b) || field_has_shape(a) != field_has_shape(b))
        return false;
    return (!field_has_shape(a) || fields_have_same_shape(a, b)) &&
           same_members(validation, &a->arguments, &b->arguments);
}

/* The specification compares fields pair by pair. Both of its demands are equivalences, so here each field
 * is compared with the first of its group, and the group's selection sets are then checked as one.
 * Fields that share a response key must always have the same shape, and must be the same field with the same
 * arguments unless they, or some of their ancestors, are selected on different object types. */
enum demand { DEMAND_SHAPE = 1, DEMAND_IDENTITY = 2, DEMAND_BOTH = 3 };

enum { STEPS_PER_MEMO = 12, MAX_LEVELS_NAMED = 8, MAX_PROBES = 16 };

/* The fields whose selection sets are being checked as one, and those above them. */
struct level {
    field_nodes parents;
    const struct level *outer; /* NULL at a definition's own selection set */
};

struct merging {
    struct validation *validation;
    bool may_repeat;  /* the same sets may come up again */
    struct map memos; /* from the sorted offsets of merged sets to the demands that they were checked for */
    struct map reported, partitions;
};

struct pair {
    const struct ast_selection *a, *b;
};

/* The table need not withstand collisions, since giving up only means that the check is made. */
void note_field_for_merging(struct validation *validation, const struct ast_selection *field)
{
    struct str key = ast_response_key(field);
    const uint8_t *bytes = (const uint8_t *)key.ptr;
    uint32_t sample = bytes[0] | bytes[key.len / 2] << 8 | bytes[key.len - 1 - (key.len > 1)] << 16 |
                      (uint32_t)bytes[key.len - 1] << 24;
    uint64_t hash = (sample + key.len) * 0x9e3779b97f4a7c15 >> 32;
    for (uint32_t probes = 0; probes < MAX_PROBES; probes++) {
        const struct ast_selection **first =
            &validation->fields_by_key[(hash + probes * probes) & validation->key_mask];
        if (!*first) {
            *first = field;
            return;
        }
        if (field->field && (*first)->field == field->field &&
            field->arguments.count + (*first)->arguments.count == 0 &&
            field->alias.text.len + (*first)->alias.text.len == 0)
            return;
        if (str_equal(ast_response_key(*first), key)) {
            validation->has_contested_key = !fields_are_alike(validation, *first, field);
            return;
        }
    }
    validation->has_contested_key = true;
}

static bool holds(field_groups groups, const struct ast_selection *field)
{
    VEC_EACH (group, groups)
        VEC_EACH (node, group->nodes)
            if (node == field)
                return true;
    return false;
}

/* Replaces two fields by their parents, unless they have one in common. */
static bool climb(struct validation *validation, const struct level *level, struct pair *pair)
{
    struct pair parents = { 0 };
    VEC_EACH (parent, level->parents) {
        if (!parent->selection_set)
            continue;
        field_groups groups = validation_collect(validation, NULL, parent->selection_set);
        bool holds_a = holds(groups, pair->a), holds_b = holds(groups, pair->b);
        if (holds_a && holds_b)
            return false;
        parents.a = holds_a && !parents.a ? parent : parents.a;
        parents.b = holds_b && !parents.b ? parent : parents.b;
        if (parents.a && parents.b) {
            *pair = parents;
            return true;
        }
    }
    return false;
}

/* Names the conflict from where the two fields' ancestors first share a selection set. */
static void report(struct merging *merging, const struct level *level, struct pair pair, struct str reason)
{
    struct validation *validation = merging->validation;
    struct str other = { (const char *)&pair.b->offset, sizeof pair.b->offset };
    if (!map_add(&merging->reported, validation->scratch, pair.a, other))
        return;
    struct pair chain[MAX_LEVELS_NAMED] = { pair };
    uint32_t top = 0;
    for (; top + 1 < MAX_LEVELS_NAMED && level->outer && climb(validation, level, &pair);
         level = level->outer)
        chain[++top] = pair;

    struct buffer text = buffer_in(validation->scratch);
    for (uint32_t i = 0; i <= top; i++)
        buffer_format(&text, "%s \"%.*s\" conflict because ", i == 0 ? "Fields" : "subfields",
                      EXCERPT_ARG(ast_response_key(chain[top - i].a)));
    struct request_error *error = validation_error(
        validation, chain[top].a->offset,
        "%.*s%.*s. Use different aliases on the fields to fetch both if this was intentional.",
        STR_ARG(buffer_need(&text)), STR_ARG(reason));
    for (uint32_t i = 1; i <= top; i++)
        request_error_locate(error, chain[top - i].a->offset);
    for (uint32_t i = 0; i <= top; i++)
        request_error_locate(error, chain[top - i].b->offset);
}

static bool check_identity(struct merging *merging, const struct level *level, field_nodes fields)
{
    struct validation *validation = merging->validation;
    const struct ast_selection *first = fields.items[0];
    for (uint32_t i = 1; i < fields.count; i++) {
        const struct ast_selection *other = fields.items[i];
        struct str reason = STR("they have differing arguments");
        if (!fields_have_same_name(first, other))
            reason = arena_format(validation->scratch, "\"%.*s\" and \"%.*s\" are different fields",
                                  EXCERPT_ARG(first->name.text), EXCERPT_ARG(other->name.text));
        else if (same_members(validation, &first->arguments, &other->arguments))
            continue;
        report(merging, level, (struct pair){ first, other }, reason);
        return false;
    }
    return true;
}

static bool check_shape(struct merging *merging, const struct level *level, field_nodes fields)
{
    struct validation *validation = merging->validation;
    const struct ast_selection *first = NULL;
    VEC_EACH (field, fields) {
        if (!field_has_shape(field))
            continue;
        first = first ? first : field;
        if (!fields_have_same_shape(first, field)) {
            report(merging, level, (struct pair){ first, field },
                   arena_format(validation->scratch, "they return conflicting types \"%s\" and \"%s\"",
                                validation_type_text(validation, first->field->type),
                                validation_type_text(validation, field->field->type)));
            return false;
        }
    }
    return true;
}

static const struct schema_type *object_parent(const struct ast_selection *field)
{
    return field->type && field->type->kind == TYPE_OBJECT ? field->type : NULL;
}

static bool spans_object_types(field_nodes fields)
{
    const struct schema_type *seen = NULL;
    VEC_EACH (field, fields) {
        const struct schema_type *parent = object_parent(field);
        if (parent && seen && parent != seen)
            return true;
        seen = parent ? parent : seen;
    }
    return false;
}

typedef VEC(field_nodes *) partition;

/* For each object type, the fields on it and those on any abstract type, in their order. */
static partition split_by_object_type(struct merging *merging, const struct field_group *group)
{
    struct arena *scratch = merging->validation->scratch;
    partition parts = { 0 };
    field_nodes shared = { 0 };
    VEC_EACH (field, group->nodes) {
        const struct schema_type *parent = object_parent(field);
        if (!parent) {
            guard_spend(2 * (int64_t)parts.count);
            VEC_PUSH(scratch, shared, field);
            VEC_EACH (part, parts)
                VEC_PUSH(scratch, *part, field);
            continue;
        }
        struct map_entry *entry = map_entry(&merging->partitions, scratch, group, parent->element.name);
        field_nodes *part = entry->value;
        if (!part) {
            guard_spend(STEPS_PER_MEMO + 2 * (int64_t)shared.count);
            part = entry->value = ARENA_NEW(scratch, field_nodes);
            VEC_PUSH(scratch, parts, part);
            VEC_EACH (earlier, shared)
                VEC_PUSH(scratch, *part, earlier);
        }
        VEC_PUSH(scratch, *part, field);
    }
    return parts;
}

static void check_subfields(struct merging *merging, const struct level *outer, field_nodes parents,
                            unsigned demands);

static void check_group(struct merging *merging, const struct level *level, const struct field_group *group,
                        unsigned demands)
{
    if (!(demands & DEMAND_IDENTITY) || !spans_object_types(group->nodes)) {
        if ((!(demands & DEMAND_IDENTITY) || check_identity(merging, level, group->nodes)) &&
            (!(demands & DEMAND_SHAPE) || check_shape(merging, level, group->nodes)))
            check_subfields(merging, level, group->nodes, demands);
        return;
    }

    merging->may_repeat = true;
    partition parts = split_by_object_type(merging, group);
    VEC_EACH (part, parts) {
        if (!check_identity(merging, level, *part))
            return;
        check_subfields(merging, level, *part, DEMAND_IDENTITY);
    }
    if (demands & DEMAND_SHAPE)
        check_group(merging, level, group, DEMAND_SHAPE);
}

/* A set that only spreads a fragment is as good as the fragment's. */
static uint32_t identify(const struct ast_selection_set *set)
{
    while (set->selections.count == 1 && set->selections.items[0]->fragment) {
        guard_spend(1);
        set = set->selections.items[0]->fragment->selection_set;
    }
    return set->offset;
}

/* Returns those of `demands` that these sets have not been checked for, and notes that now they are. */
static unsigned claim(struct merging *merging, field_nodes parents, unsigned demands)
{
    struct arena *scratch = merging->validation->scratch;
    guard_spend(STEPS_PER_MEMO + 4 * (int64_t)parents.count);
    uint32_t *offsets = ARENA_ARRAY(scratch, uint32_t, parents.count);
    size_t count = 0;
    VEC_EACH (parent, parents)
        if (parent->selection_set)
            offsets[count++] = identify(parent->selection_set);
    if (count > 1)
        qsort(offsets, count, sizeof *offsets, compare_uint32);

    struct str key = { (const char *)offsets, count * sizeof *offsets };
    struct map_entry *entry = map_entry(&merging->memos, scratch, NULL, key);
    if (!entry->value)
        entry->value = ARENA_NEW(scratch, unsigned);
    unsigned *checked = entry->value;
    demands &= ~*checked;
    *checked |= demands;
    return demands;
}

static bool any_has_subfields(field_nodes fields)
{
    VEC_EACH (field, fields)
        if (field->selection_set)
            return true;
    return false;
}

static void check_subfields(struct merging *merging, const struct level *outer, field_nodes parents,
                            unsigned demands)
{
    if (!any_has_subfields(parents))
        return;
    if (merging->may_repeat)
        demands = claim(merging, parents, demands);
    if (demands == 0)
        return;
    struct level level = { parents, outer };
    field_groups groups = collect_subfields(&merging->validation->collector, NULL, parents);
    VEC_EACH (group, groups) {
        if (group->nodes.count > 1)
            check_group(merging, &level, group, demands);
        else if (group->nodes.items[0]->selection_set)
            check_subfields(merging, &level, group->nodes, demands);
    }
}

static void check_definition(struct merging *merging, struct ast_selection_set *set)
{
    const struct ast_selection *holder = &(struct ast_selection){ .selection_set = set };
    check_subfields(merging, NULL, (field_nodes){ &holder, 1, 1 }, DEMAND_BOTH);
}

/* A fragment that is used is checked as part of the sets that spread it. */
void check_field_selection_merging(struct validation *validation)
{
    struct merging merging = { .validation = validation,
                               .may_repeat = validation->document->fragments.count > 0 };
    VEC_EACH (operation, validation->document->operations)
        check_definition(&merging, operation->selection_set);
    VEC_EACH (fragment, validation->document->fragments)
        if (!validation->fragments[fragment->index].is_used)
            check_definition(&merging, fragment->selection_set);
}
