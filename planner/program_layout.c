#include "planner/program_layout.h"

#include <assert.h>

#include "base/memory.h"

/* The members of each array's items, in their order. A new member or kind also needs its rules in
 * planner/program_check.c. */
/* clang-format off */
#define FIELDS_fetches(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, subgraph) TEXT(T, subgraph_name) NUMBER(T, step) FLAG(T, is_mutation) \
    NUMBER(T, operation) RANGE(T, body, pieces) \
    NUMBER(T, root_target) RANGE(T, lists, lists) RANGE(T, contexts, contexts) NUMBER(T, prerequisite_count) \
    RANGE(T, dependents, indexes) NUMBER(T, earlier_outputs) NUMBER(T, fallback_for) RANGE(T, sources, sources)
#define FIELDS_pieces(T, NUMBER, FLAG, TEXT, RANGE) NUMBER(T, kind) TEXT(T, text) NUMBER(T, index)
#define FIELDS_lists(T, NUMBER, FLAG, TEXT, RANGE) TEXT(T, key) RANGE(T, groups, groups)
#define FIELDS_groups(T, NUMBER, FLAG, TEXT, RANGE) RANGE(T, targets, targets)
#define FIELDS_sources(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, group) NUMBER(T, fetch) RANGE(T, targets, targets) RANGE(T, path, indexes) RANGE(T, keys, indexes) \
    RANGE(T, fields, indexes) NUMBER(T, keyed_fields) FLAG(T, may_add_lists)
#define FIELDS_targets(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, table) RANGE(T, branches, indexes) FLAG(T, takes_untyped) NUMBER(T, shape) TEXT(T, opening) \
    TEXT(T, type_name) RANGE(T, members, members) FLAG(T, shares_children) NUMBER(T, fallback_for)
#define FIELDS_contexts(T, NUMBER, FLAG, TEXT, RANGE) NUMBER(T, levels_up) NUMBER(T, projection)
#define FIELDS_projections(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, table) RANGE(T, cases, cases) NUMBER(T, untyped_branch)
#define FIELDS_members(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, kind) TEXT(T, key) TEXT(T, text) NUMBER(T, cell) NUMBER(T, projection) FLAG(T, non_null) \
    FLAG(T, is_key)
#define FIELDS_shapes(T, NUMBER, FLAG, TEXT, RANGE) \
    RANGE(T, scans, scans) RANGE(T, fields, scans) RANGE(T, lookup, indexes) RANGE(T, cases, indexes) \
    NUMBER(T, table) NUMBER(T, type) NUMBER(T, row_cells) FLAG(T, is_taken) FLAG(T, shares_rows) \
    NUMBER(T, origin_cell)
#define FIELDS_scans(T, NUMBER, FLAG, TEXT, RANGE) \
    TEXT(T, key) NUMBER(T, kind) NUMBER(T, list_depth) NUMBER(T, cell) NUMBER(T, shape) \
    RANGE(T, values, indexes) TEXT(T, client_key) RANGE(T, branches, indexes) RANGE(T, call, pieces) \
    FLAG(T, is_protected) FLAG(T, is_custom)
#define FIELDS_tables(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, cell_count) RANGE(T, types, names) RANGE(T, branches, branches) NUMBER(T, untyped_branch)
#define FIELDS_branches(T, NUMBER, FLAG, TEXT, RANGE) RANGE(T, outputs, outputs) NUMBER(T, cell_count)
#define FIELDS_outputs(T, NUMBER, FLAG, TEXT, RANGE) \
    NUMBER(T, kind) TEXT(T, key) TEXT(T, text) TEXT(T, field) NUMBER(T, cell) NUMBER(T, table) \
    NUMBER(T, first_branch) NUMBER(T, list_depth) NUMBER(T, non_null) NUMBER(T, increment) FLAG(T, is_shared)
#define FIELDS_increments(T, NUMBER, FLAG, TEXT, RANGE) \
    TEXT(T, label) NUMBER(T, table) NUMBER(T, first_branch) RANGE(T, fetches, indexes)
#define FIELDS_names(T, NUMBER, FLAG, TEXT, RANGE) \
    TEXT(T, text) NUMBER(T, branch) FLAG(T, hidden) FLAG(T, is_interface_object)

#define STRUCT_ARRAYS(X) \
    X(fetches) X(pieces) X(lists) X(groups) X(targets) X(contexts) X(projections) X(members) X(shapes) \
    X(scans) X(tables) X(branches) X(outputs) X(increments) X(names) X(sources)

#define ITEM_OF(name) __typeof__(((struct program *)0)->name.items[0])

#define ROW_NUMBER(T, name) { #name, offsetof(T, name), PROGRAM_FIELD_NUMBER, 0 },
#define ROW_FLAG(T, name) { #name, offsetof(T, name), PROGRAM_FIELD_FLAG, 0 },
#define ROW_TEXT(T, name) { #name, offsetof(T, name), PROGRAM_FIELD_TEXT, 0 },
#define ROW_RANGE(T, name, of) { #name, offsetof(T, name), PROGRAM_FIELD_RANGE, PROGRAM_ARRAY_##of },
#define DESCRIBE(name) \
    static const struct program_field name##_fields[] = { \
        FIELDS_##name(ITEM_OF(name), ROW_NUMBER, ROW_FLAG, ROW_TEXT, ROW_RANGE) };
STRUCT_ARRAYS(DESCRIBE)

/* The size shows a member that has changed its width. One that was added may hide in padding, but then an
 * initialiser with a value for each described member is too short. */
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#define MEMBER_NUMBER(T, name) uint32_t name;
#define MEMBER_FLAG(T, name) bool name;
#define MEMBER_PAIR(T, name, ...) uint32_t name[2];
#define MEMBER_TEXT(T, name) MEMBER_PAIR(T, name, )
#define ONE(...) 1,
#define PAIR(...) { 1, 1 },
#define ASSERT_COMPLETE(name) \
    struct described_##name { FIELDS_##name(, MEMBER_NUMBER, MEMBER_FLAG, MEMBER_TEXT, MEMBER_PAIR) }; \
    static_assert(sizeof(struct described_##name) == sizeof(ITEM_OF(name)), "FIELDS_" #name " is outdated"); \
    __attribute__((unused)) static ITEM_OF(name) name##_sample = { FIELDS_##name(, ONE, ONE, PAIR, PAIR) };
STRUCT_ARRAYS(ASSERT_COMPLETE)

/* Arrays whose items are a single value. */
static const struct program_field cases_fields[] = { { "members", 0, PROGRAM_FIELD_RANGE, PROGRAM_ARRAY_members } };
static const struct program_field denials_fields[] = { { "path", 0, PROGRAM_FIELD_TEXT, 0 } };
static const struct program_field indexes_fields[] = { { "index", 0, PROGRAM_FIELD_NUMBER, 0 } };

#define LAYOUT(type, name) { #name, sizeof(type), name##_fields, COUNT_OF(name##_fields) },
const struct program_layout program_layouts[PROGRAM_ARRAY_COUNT] = { PROGRAM_ARRAYS(LAYOUT) };
/* clang-format on */

struct program_items program_items(const struct program *program, enum program_array array)
{
#define ITEMS(type, name) { (const char *)program->name.items, program->name.count },
    const struct program_items all[] = { PROGRAM_ARRAYS(ITEMS) };
    return all[array];
}

struct program *program_allocate(const uint32_t counts[PROGRAM_ARRAY_COUNT], struct str text)
{
    size_t size = sizeof(struct program) + text.len + PROGRAM_TEXT_PADDING;
    for (size_t i = 0; i < PROGRAM_ARRAY_COUNT; i++)
        size += counts[i] * program_layouts[i].item_size;
    struct program *program = memory_alloc_unzeroed(size);
    if (!program)
        return NULL;
    atomic_init(&program->references, 1);
    program->size = size;

    char *next = (char *)(program + 1);
#define PLACE(type, name)                                                                                    \
    static_assert(_Alignof(type) == _Alignof(uint32_t), "the arrays follow each other without gaps");        \
    program->name.items = (const type *)(void *)next;                                                        \
    program->name.count = counts[PROGRAM_ARRAY_##name];                                                      \
    next += program->name.count * sizeof(type);
    PROGRAM_ARRAYS(PLACE)
    program->text = (struct str){ memcpy(next, str_bytes(text), text.len), text.len };
    memset(next + text.len, 0, PROGRAM_TEXT_PADDING);
    return program;
}
