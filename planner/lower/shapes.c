/* Makes the shapes that scan the answers to selections. */
#include <stdlib.h>

#include "planner/arguments.h"
#include "planner/lower/selections.h"

bool shapes_reads_typename(const struct source *source)
{
    return type_is_abstract(source->local_type) && !source->hides_types;
}

/* At most a third full, so that the first slot is nearly always the right one. */
static struct program_range add_lookup(struct builder *builder, uint32_t count)
{
    struct program_range lookup = { builder->indexes.count, 2 };
    while (lookup.count < 3 * count)
        lookup.count *= 2;
    guard_spend(lookup.count / 4);
    while (builder->indexes.capacity - builder->indexes.count < lookup.count)
        builder->indexes.items =
            arena_grow(builder->arena, builder->indexes.items, &builder->indexes.capacity, sizeof(uint32_t));
    memset(builder->indexes.items + lookup.first, 0xff, lookup.count * sizeof(uint32_t));
    builder->indexes.count += lookup.count;
    return lookup;
}

static inline void enter(struct builder *builder, struct program_range lookup, struct program_text key,
                         uint32_t index)
{
    uint32_t *slots = builder->indexes.items + lookup.first;
    uint32_t at = program_key_hash((struct str){ builder->text.data + key.offset, key.len });
    for (; slots[at & (lookup.count - 1)] != PROGRAM_NONE; at++)
        guard_spend(1);
    slots[at & (lookup.count - 1)] = index;
}

static void enter_names(struct builder *builder, struct program_range lookup, struct program_range names)
{
    for (uint32_t i = names.first; i < names.first + names.count; i++)
        enter(builder, lookup, builder->names.items[i].text, i);
}

static struct program_range enum_values(struct builder *builder, const struct schema_type *type)
{
    struct map_entry *entry = map_entry(&builder->planner->interned, builder->arena, type, STR(""));
    if (!entry->value) {
        uint32_t first = builder->names.count;
        VEC_EACH (value, type->enum_values)
            BUILDER_PUSH(
                builder, names,
                (struct program_name){ .text = builder_text(builder, value->name), .hidden = value->hidden });
        struct program_range *lookup = entry->value = ARENA_NEW(builder->arena, struct program_range);
        *lookup = add_lookup(builder, type->enum_values.count);
        enter_names(builder, *lookup, BUILDER_RANGE(builder, names, first));
    }
    return *(struct program_range *)entry->value;
}

/* The table's types, and the @interfaceObjects that the subgraph may name in their place. */
static struct program_range type_values(struct builder *builder, const struct source *source)
{
    struct program_range types = tables_draft(builder, source->node)->types;
    uint32_t first = builder->names.count;
    for (uint32_t i = 0; source->node->hides_types && i < source->node->branches.count; i++) {
        const struct branch *branch = source->node->branches.items[i];
        const struct schema_type *type = source_interface_object(source, branch->type);
        if (type && selections_case(source, branch) == i)
            BUILDER_PUSH(builder, names,
                         (struct program_name){ .text = builder_text(builder, type->element.name),
                                                .branch = i,
                                                .is_interface_object = true });
    }
    struct program_range lookup = add_lookup(builder, types.count + builder->names.count - first);
    enter_names(builder, lookup, types);
    enter_names(builder, lookup, BUILDER_RANGE(builder, names, first));
    return lookup;
}

static enum program_scan_kind scan_kind(const struct schema_type *type)
{
    static const enum program_scan_kind for_scalar[] = {
        [SCALAR_CUSTOM] = SCAN_CUSTOM, [SCALAR_INT] = SCAN_INT,         [SCALAR_FLOAT] = SCAN_FLOAT,
        [SCALAR_STRING] = SCAN_STRING, [SCALAR_BOOLEAN] = SCAN_BOOLEAN, [SCALAR_ID] = SCAN_ID,
    };
    if (type_is_composite(type))
        return SCAN_OBJECT;
    return type->kind == TYPE_ENUM ? SCAN_ENUM : for_scalar[type->scalar];
}

/* For a zeroed one. In place, since copying a struct that has just been filled member by member stalls the
 * processor. */
static void start_scan(struct builder *builder, struct program_scan *scan, enum program_scan_kind kind,
                       struct str key)
{
    scan->kind = kind;
    scan->key = builder_member_key(builder, key);
    scan->cell = scan->shape = PROGRAM_NONE;
}

/* The result moves with the next push. */
static struct program_scan *push_scan(struct builder *builder, enum program_scan_kind kind, struct str key)
{
    BUILDER_PUSH(builder, scans, (struct program_scan){ 0 });
    struct program_scan *scan = &builder->scans.items[builder->scans.count - 1];
    start_scan(builder, scan, kind, key);
    return scan;
}

static struct program_text bare(struct program_text key)
{
    return (struct program_text){ key.offset + 2, key.len - (uint32_t)(sizeof ",\"\":" - 1) };
}

/* Puts each variable's value in place of its name. */
static void append_with_values(const struct planner *planner, struct str text, struct buffer *out)
{
    for (buffer_append(out, str_cut(&text, '$')); text.len > 0; buffer_append(out, str_cut(&text, '$'))) {
        struct str name = { text.ptr, 0 };
        while (name.len < text.len && is_name_character(text.ptr[name.len]))
            name.len++;
        const struct subgraph_variable *variable = arguments_find_variable(planner, name);
        if (variable)
            buffer_append(out, variable->template);
        else
            pieces_append_hole(out, CONTEXT_HOLE,
                               (uint32_t)strtoul(name.ptr + strlen(CONTEXT_VARIABLE), NULL, 10));
        size_t length = name.len + !variable; /* a context's name ends with INSTANCE_MARK */
        text = (struct str){ text.ptr + length, text.len - length };
    }
}

static struct program_range add_call(struct builder *builder, const struct call *call)
{
    const struct field *field = call->selection->field;
    if (call->arguments.len + field->directives.len + field->fragment_directives.len == 0 &&
        (call->key.ptr == call->name.ptr || str_equal(call->key, call->name)))
        return (struct program_range){ 0 };
    struct buffer *text = intern_begin(builder->planner);
    buffer_append(text, call->name);
    if (call->arguments.len > 0) {
        buffer_append_char(text, '(');
        append_with_values(builder->planner, call->arguments, text);
        buffer_append_char(text, ')');
    }
    if (field->directives.len > 0)
        append_with_values(builder->planner, field->directives, text);
    if (field->fragment_directives.len > 0) {
        buffer_append(text, STR(" ..."));
        append_with_values(builder->planner, field->fragment_directives, text);
    }
    return pieces_add(builder, buffer_need(text));
}

static void add_scan(struct builder *builder, const struct call *call)
{
    struct field *field = call->selection->field;
    struct type_ref type = field->definition->type;
    struct program_scan *scan = push_scan(builder, scan_kind(type.named), call->key);
    scan->cell = tables_cell(builder, field);
    scan->list_depth = type.list_depth;
    scan->call = add_call(builder, call);
    if (field->group && str_equal(field->group->key, call->key))
        scan->client_key = bare(field->key = scan->key);
    else if (field->group)
        scan->client_key = bare(field->key = builder_member_key(builder, field->group->key));
    else
        scan->is_protected =
            field->definition->element.hidden ||
            conditions_access(builder->planner->request, field->definition, ACCESS_GRANTED) == ACCESS_DENIED;
    if (scan->kind == SCAN_OBJECT)
        scan->shape = call->selection->child->shape;
    if (scan->kind == SCAN_ENUM)
        scan->values = enum_values(builder, type.named);
    if (!call->is_direct || !tables_is_common(field))
        scan->branches = tables_branches(builder, call->branches.items, call->branches.count);
}

/* Of the scans from `first` on. */
static uint32_t add_shape(struct builder *builder, uint32_t table, uint32_t type, uint32_t first)
{
    enum { FEW_SCANS = 8 };
    struct program_shape shape = { .scans = BUILDER_RANGE(builder, scans, first),
                                   .table = table,
                                   .type = type,
                                   .origin_cell = PROGRAM_NONE };
    if (shape.scans.count > FEW_SCANS)
        shape.lookup = add_lookup(builder, shape.scans.count);
    for (uint32_t i = builder->scans.count; i-- > first;) {
        if (shape.lookup.count > 0)
            enter(builder, shape.lookup, bare(builder->scans.items[i].key), i - first);
        if (scan_has_cell(&builder->scans.items[i]))
            shape.fields = (struct program_range){ i, shape.fields.count + 1 };
    }
    BUILDER_PUSH(builder, shapes, shape);
    return builder->shapes.count - 1;
}

static void push_scans(struct builder *builder, const struct program_scan *scans, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        BUILDER_PUSH(builder, scans, scans[i]);
}

/* Adds the shapes below them, but not the scans themselves. */
static struct program_scan *key_scans(struct builder *builder, uint32_t table, const key_fields *fields)
{
    struct program_scan *scans =
        fields->count > 0 ? ARENA_ARRAY(builder->arena, struct program_scan, fields->count) : NULL;
    VEC_EACH (field, *fields) {
        struct program_scan *scan = &scans[field_index];
        start_scan(builder, scan, SCAN_KEY, field->key);
        scan->client_key =
            field->key.ptr == field->name.ptr ? bare(scan->key) : builder_text(builder, field->name);
        scan->is_custom = field->type.named && scan_kind(field->type.named) == SCAN_CUSTOM;
        if (field->field)
            scan->cell = tables_cell(builder, field->field);
        if (field->children.count == 0)
            continue;
        const struct program_scan *below = key_scans(builder, table, &field->children);
        uint32_t first = builder->scans.count;
        push_scans(builder, below, field->children.count);
        scan->shape = add_shape(builder, table, PROGRAM_NONE, first);
    }
    return scans;
}

static uint32_t name_of(struct builder *builder, struct node *node, const struct schema_type *type)
{
    return tables_draft(builder, node)->types.first + ORDERED_PLACE(node->types, index, type->index);
}

/* `calls` are those of the whole shape's `fields`. */
static struct program_range add_cases(struct builder *builder, const struct source *source, uint32_t whole,
                                      const call_list *calls)
{
    struct node *node = source->node;
    struct program_shape shape = builder->shapes.items[whole];
    VEC(uint32_t) *scans = arena_need(builder->arena, node->branches.count, sizeof *scans);
    VEC_EACH (call, *calls) {
        guard_spend(4 * (int64_t)call->branches.count);
        VEC_EACH (branch, call->branches) {
            __typeof__(scans) own = &scans[selections_case(source, branch)];
            if (own->count == 0 || own->items[own->count - 1] != call_index)
                VEC_PUSH(builder->arena, *own, call_index);
        }
    }

    uint32_t *cases = ARENA_ARRAY(builder->arena, uint32_t, node->branches.count);
    VEC_EACH (branch, node->branches) {
        uint32_t first = builder->scans.count;
        uint32_t served_by = selections_case(source, branch);
        if (served_by != branch->index) {
            cases[branch->index] = cases[served_by];
            continue;
        }
        guard_spend(10 + shape.scans.count - calls->count);
        BUILDER_PUSH(builder, scans, builder->scans.items[shape.scans.first]);
        VEC_EACH (index, scans[branch->index])
            BUILDER_PUSH(builder, scans, builder->scans.items[shape.fields.first + index]);
        for (uint32_t i = 1 + calls->count; i < shape.scans.count; i++)
            BUILDER_PUSH(builder, scans, builder->scans.items[shape.scans.first + i]);
        bool has_one_size = node->types.count > 0 && !source_interface_object(source, branch->type);
        cases[branch->index] = add_shape(
            builder, shape.table, has_one_size ? name_of(builder, node, branch->type) : PROGRAM_NONE, first);
    }
    uint32_t first = builder->indexes.count;
    for (uint32_t i = 0; i < node->branches.count; i++)
        BUILDER_PUSH(builder, indexes, cases[i]);
    return BUILDER_RANGE(builder, indexes, first);
}

uint32_t shapes_add(struct builder *builder, const struct source *source, const call_list *calls,
                    const key_fields *key)
{
    uint32_t table = tables_index(builder, source->node);
    const struct program_scan *keys = key_scans(builder, table, key);
    uint32_t first = builder->scans.count;
    bool reads_typename = shapes_reads_typename(source);
    call_list in_order = reads_typename ? (call_list){ 0 } : *calls;
    if (reads_typename || calls->count == 0)
        push_scan(builder, reads_typename ? SCAN_TYPENAME : SCAN_IGNORE, STR("__typename"));
    for (int is_direct = 1; reads_typename && is_direct >= 0; is_direct--)
        VEC_EACH (call, *calls)
            if (call->is_direct == is_direct)
                VEC_PUSH(builder->arena, in_order, call);
    if (reads_typename)
        builder->scans.items[first].values = type_values(builder, source);
    VEC_EACH (call, in_order)
        add_scan(builder, call);
    push_scans(builder, keys, key->count);

    bool makes_typed_rows = source->kind != SOURCE_ENTITIES && !type_is_abstract(source->local_type);
    uint32_t shape = add_shape(
        builder, table, makes_typed_rows ? name_of(builder, source->node, source->local_type) : PROGRAM_NONE,
        first);
    if (reads_typename) {
        struct program_range cases = add_cases(builder, source, shape, &in_order);
        builder->shapes.items[shape].cases = cases;
    }
    return shape;
}
