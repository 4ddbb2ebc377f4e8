#include "planner/lower/selections.h"

#include <stdlib.h>

#include "planner/arguments.h"

bool shapes_reads_typename(const struct source *source)
{
    return type_is_abstract(source->local_type) && !source->hides_types;
}

static int by_name(const void *left, const void *right)
{
    return str_compare((*(const struct schema_element *const *)left)->name,
                       (*(const struct schema_element *const *)right)->name);
}

static struct program_range enum_values(struct builder *builder, const struct schema_type *type)
{
    struct map_entry *entry = map_entry(&builder->planner->interned, builder->arena, type, STR(""));
    if (entry->value)
        return *(struct program_range *)entry->value;

    uint32_t count = type->enum_values.count;
    const struct schema_element **sorted = ARENA_ARRAY(builder->arena, const struct schema_element *, count);
    VEC_EACH (value, type->enum_values)
        sorted[value_index] = value;
    guard_spend(15 * (int64_t)count);
    qsort(sorted, count, sizeof(void *), by_name);

    struct program_range *range = entry->value = ARENA_NEW(builder->arena, struct program_range);
    *range = (struct program_range){ builder->names.count, count };
    for (uint32_t i = 0; i < count; i++)
        BUILDER_PUSH(builder, names,
                     (struct program_name){ builder_text(builder, sorted[i]->name), 0, sorted[i]->hidden });
    return *range;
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

/* Scrambled, so that no two sets of members are likely to weigh the same. */
static uint32_t weight_of(uint32_t scan)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15U;
    uint64_t mixed = (scan + 1) * multiplier;
    mixed = (mixed ^ mixed >> 29) * multiplier;
    return (uint32_t)((mixed ^ mixed >> 32) * multiplier >> 32) | 1;
}

static struct program_scan scan_for_key(struct builder *builder, enum program_scan_kind kind, struct str key)
{
    return (struct program_scan){
        .kind = kind,
        .key = builder_join(builder, STR("\""), key, STR("\":")),
        .cell = PROGRAM_NONE,
        .shape = PROGRAM_NONE,
        .weight = kind == SCAN_IGNORE || kind == SCAN_KEY ? 0 : weight_of(builder->scans.count),
    };
}

static void add_scan(struct builder *builder, const struct call *call)
{
    const struct field *field = call->selection->field;
    struct type_ref type = field->definition->type;
    struct program_scan scan = scan_for_key(builder, scan_kind(type.named), call->key);
    scan.cell = call->cell;
    scan.list_depth = type.list_depth;
    if (field->group && str_equal(field->group->key, call->key))
        scan.client_key = (struct program_text){ scan.key.offset + 1, (uint32_t)call->key.len };
    else if (field->group)
        scan.client_key = builder_text(builder, field->group->key);
    else
        scan.is_protected =
            field->definition->element.hidden ||
            conditions_access(builder->planner->request, field->definition, ACCESS_GRANTED) == ACCESS_DENIED;
    if (scan.kind == SCAN_OBJECT)
        scan.shape = call->selection->child->shape;
    if (scan.kind == SCAN_ENUM)
        scan.values = enum_values(builder, type.named);
    if (!call->is_direct) {
        scan.branches = (struct program_range){ builder->indexes.count, call->branches.count };
        VEC_EACH (branch, call->branches)
            BUILDER_PUSH(builder, indexes, branch->index);
    }
    BUILDER_PUSH(builder, scans, scan);
}

static struct program_range add_lookup(struct builder *builder, struct program_range scans)
{
    struct program_range lookup = { builder->indexes.count, 2 };
    while (lookup.count < 2 * scans.count)
        lookup.count *= 2;
    for (uint32_t i = 0; i < lookup.count; i++)
        BUILDER_PUSH(builder, indexes, PROGRAM_NONE);

    uint32_t *buckets = builder->indexes.items + lookup.first;
    const char *text = buffer_need(&builder->text).ptr;
    for (uint32_t i = 0; i < scans.count; i++) {
        struct program_text key = builder->scans.items[scans.first + i].key;
        uint32_t at = program_key_hash((struct str){ text + key.offset + 1, key.len - sizeof "\":" });
        for (; buckets[at & (lookup.count - 1)] != PROGRAM_NONE; at++)
            guard_spend(1);
        buckets[at & (lookup.count - 1)] = i;
    }
    return lookup;
}

/* The @interfaceObjects that the subgraph may give as a __typename here. They are in the order of their
 * names. */
static struct program_range interface_object_names(struct builder *builder, const struct source *source)
{
    uint32_t first = builder->names.count;
    for (const struct schema_type *last = NULL, *next; source->node->hides_types; last = next) {
        next = NULL;
        VEC_EACH (branch, source->node->branches) {
            const struct schema_type *type = source_interface_object(source, branch->type);
            if (type && (!last || type->index > last->index) && (!next || type->index < next->index))
                next = type;
        }
        if (!next)
            break;
        BUILDER_PUSH(builder, names,
                     (struct program_name){ builder_text(builder, next->element.name), 0, false });
    }
    return BUILDER_RANGE(builder, names, first);
}

static uint32_t add_shape(struct builder *builder, uint32_t table, uint32_t type, uint32_t first_scan)
{
    struct program_shape shape = { .table = table,
                                   .type = type,
                                   .scans = BUILDER_RANGE(builder, scans, first_scan),
                                   .origin_cell = PROGRAM_NONE };
    for (uint32_t i = first_scan; i < builder->scans.count; i++)
        shape.weight += builder->scans.items[i].weight;
    shape.lookup = add_lookup(builder, shape.scans);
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
        *scan = scan_for_key(builder, SCAN_KEY, field->key);
        scan->client_key = builder_text(builder, field->name);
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

uint32_t shapes_add(struct builder *builder, const struct source *source, const call_list *calls,
                    const key_fields *key)
{
    uint32_t table = tables_index(builder, source->node);
    const struct program_scan *keys = key_scans(builder, table, key);
    uint32_t first = builder->scans.count;
    bool reads_typename = shapes_reads_typename(source);
    if (reads_typename || calls->count == 0)
        BUILDER_PUSH(builder, scans,
                     scan_for_key(builder, reads_typename ? SCAN_TYPENAME : SCAN_IGNORE, STR("__typename")));
    if (reads_typename)
        builder->scans.items[first].values = interface_object_names(builder, source);
    VEC_EACH (call, *calls)
        if (call->is_direct)
            add_scan(builder, call);
    VEC_EACH (call, *calls)
        if (!call->is_direct)
            add_scan(builder, call);
    push_scans(builder, keys, key->count);

    bool makes_typed_rows = source->kind != SOURCE_ENTITIES && !type_is_abstract(source->local_type);
    uint32_t shape =
        add_shape(builder, table,
                  makes_typed_rows ? ORDERED_PLACE(source->node->types, index, source->local_type->index)
                                   : PROGRAM_NONE,
                  first);
    if (source->kind == SOURCE_PARENT && key->count > 0) {
        struct node *node = source->node;
        node->origin_cell = node->origin_cell == PROGRAM_NONE ? node->cell_count++ : node->origin_cell;
        builder->shapes.items[shape].origin_cell = node->origin_cell;
    }
    return shape;
}

/* Below this, a fragment's definition is no shorter to parse than the repeats. */
enum { MIN_FIELDS_IN_FRAGMENT = 5 };

/* A field is asked of the interface itself if every implementation there is asked for it, and it means the
 * same on the interface. */
static bool can_call_interface(const struct builder *builder, const struct source *source,
                               const struct call *call)
{
    if (source->kind != SOURCE_PARENT || source->local_type->kind != TYPE_INTERFACE)
        return false;
    /* It would run before the fields under type conditions. */
    if (planner_keeps_order(builder->planner) && source->node->branches.count > 1)
        return false;
    const struct join_type *local = schema_type_join(source->local_type, source->subgraph);
    if (!local || call->type_count != local->possible_types.count)
        return false;
    const struct schema_field *field =
        schema_find_field(builder->planner->schema, source->local_type, call->name);
    const struct join_field *join = field ? schema_field_join(field, source->subgraph) : NULL;
    return join && type_ref_equal(join->type, call->selection->route->join->type) &&
           arguments_fit(call->arguments, field);
}

/* Some servers ignore a fragment on an abstract type, and a subgraph may call its root types by other names.
 */
static bool deserves_fragment(const struct schema *schema, const struct schema_type *type,
                              const call_list *calls)
{
    for (int kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (type == schema->roots[kind])
            return false;
    VEC_EACH (call, *calls)
        if (call->selection->child)
            return true;
    return calls->count >= MIN_FIELDS_IN_FRAGMENT;
}

/* `entry` is that of the set's text, in the scope of its type. */
static struct printed_set *printed_set_at(struct builder *builder, struct map_entry *entry, bool is_object,
                                          const call_list *calls)
{
    if (!entry->value) {
        struct printed_set *set = entry->value = ARENA_NEW(builder->arena, struct printed_set);
        set->id = ++builder->selection_count;
        set->type = entry->scope;
        set->text = entry->key;
        set->deserves_fragment = is_object && deserves_fragment(builder->planner->schema, set->type, calls);
    }
    return entry->value;
}

static void append_reference(struct buffer *out, const struct printed_set *set)
{
    buffer_append_char(out, SELECTION_MARK);
    intern_append_address(out, set);
    /* The address may end in a byte that reads as a brace. */
    buffer_append_char(out, SELECTION_MARK);
}

static void print_call(const struct call *call, struct buffer *out)
{
    const struct field *field = call->selection->field;
    guard_spend(4 +
                (int64_t)(call->arguments.len + field->directives.len + field->fragment_directives.len) / 16);
    if (out->len > 0 && out->data[out->len - 1] != '{')
        buffer_append_char(out, ' ');
    if (field->fragment_directives.len > 0)
        buffer_format(out, "...%.*s{", STR_ARG(field->fragment_directives));
    if (call->key.ptr != call->name.ptr && !str_equal(call->key, call->name)) {
        buffer_append(out, call->key);
        buffer_append_char(out, ':');
    }
    buffer_append(out, call->name);
    if (call->arguments.len > 0) {
        buffer_append_char(out, '(');
        buffer_append(out, call->arguments);
        buffer_append_char(out, ')');
    }
    buffer_append(out, field->directives);
    if (call->selection->child)
        append_reference(out, call->selection->child->printed);
    if (field->fragment_directives.len > 0)
        buffer_append_char(out, '}');
}

/* The subgraph cannot tell apart the branches that have one interface object, so the first is asked for them
 * all. */
static uint32_t case_index(const struct source *source, const struct branch *branch)
{
    const struct schema_type *interface_object = source_interface_object(source, branch->type);
    if (interface_object)
        VEC_EACH (first, source->node->branches)
            if (source_interface_object(source, first->type) == interface_object)
                return first->index;
    return branch->index;
}

static call_list *calls_by_case(struct builder *builder, const struct source *source, const call_list *calls)
{
    guard_spend(source->node->branches.count);
    call_list *cases = ARENA_ARRAY(builder->arena, call_list, source->node->branches.count);
    VEC_EACH (call, *calls) {
        if (call->is_direct)
            continue;
        VEC_EACH (branch, call->branches) {
            call_list *own = &cases[case_index(source, branch)];
            if (own->count == 0 || own->items[own->count - 1] != call)
                VEC_PUSH(builder->arena, *own, call);
        }
    }
    return cases;
}

/* Only object types serve as conditions. Each case is a set of its own, so that it can become a
 * fragment where the abstract set around it cannot. */
static void print_cases(struct builder *builder, const struct source *source, const call_list *calls,
                        struct buffer *out)
{
    const struct node *node = source->node;
    call_list *by_branch = calls_by_case(builder, source, calls);
    VEC_EACH (branch, node->branches) {
        call_list *own = &by_branch[branch->index];
        if (own->count == 0)
            continue;
        calls_restore_order(builder, own, branch);
        struct buffer text = buffer_in(builder->arena);
        buffer_append_char(&text, '{');
        VEC_EACH (call, *own)
            print_call(call, &text);
        buffer_append_char(&text, '}');
        const struct schema_type *interface_object = source_interface_object(source, branch->type);
        VEC_EACH (member, branch->types) {
            const struct schema_type *type = interface_object ? interface_object : member;
            guard_spend(10 + (int64_t)text.len / 8);
            struct map_entry *entry =
                map_entry(&builder->planner->interned, builder->arena, type, buffer_need(&text));
            buffer_append(out, STR(" ...on "));
            buffer_append(out, type->element.name);
            append_reference(out, printed_set_at(builder, entry, true, own));
        }
    }
}

void selections_print(struct builder *builder, const struct source *source, const call_list *calls,
                      struct buffer *out)
{
    bool is_abstract = shapes_reads_typename(source);
    if (is_abstract || calls->count == 0)
        buffer_append(out, STR("__typename"));
    VEC_EACH (call, *calls)
        if (call->is_direct)
            print_call(call, out);
    if (is_abstract)
        print_cases(builder, source, calls, out);
}

static void print_nested(struct builder *builder, struct subquery *subquery)
{
    const struct source *source = subquery->source;
    call_list calls =
        selections_gather(builder, source, subquery->selections.items, subquery->selections.count);
    calls_assign_keys(builder, &calls);
    key_fields key = key_fields_of_items(builder, source);
    key_fields_assign_keys(builder, &key, &calls, &(key_fields){ 0 });
    if (calls.count > 0)
        calls_restore_order(builder, &calls, calls.items[0]->branches.items[0]);
    subquery->shape = shapes_add(builder, source, &calls, &key);

    struct buffer *text = intern_begin(builder->planner);
    buffer_append_char(text, '{');
    selections_print(builder, source, &calls, text);
    key_fields_print(&key, text);
    buffer_append_char(text, '}');
    struct map_entry *entry = intern_finish(builder->planner, source->local_type);
    subquery->printed = printed_set_at(builder, entry, !shapes_reads_typename(source), &calls);
}

call_list selections_gather(struct builder *builder, const struct source *source,
                            struct selection *const *selections, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (selections[i]->child && !selections[i]->child->printed)
            print_nested(builder, selections[i]->child);
    call_list calls = calls_gather(builder, selections, count);
    VEC_EACH (call, calls)
        call->is_direct = !shapes_reads_typename(source) || can_call_interface(builder, source, call);
    return calls;
}

/* Moves `text` past its next nested set, which it returns, and sets `before` to the text up to there.
 */
static struct printed_set *next_set(struct str *text, struct str *before)
{
    size_t length = text->len;
    *before = str_cut(text, SELECTION_MARK);
    if (before->len == length)
        return NULL;
    struct printed_set *set;
    memcpy(&set, text->ptr, sizeof(void *));
    *text = (struct str){ text->ptr + sizeof(void *) + 1, text->len - sizeof(void *) - 1 };
    return set;
}

static void count_uses(struct str text, uint32_t mark)
{
    struct str before;
    for (struct printed_set *set; (set = next_set(&text, &before));) {
        guard_spend(2);
        if (set->mark != mark) {
            set->mark = mark;
            set->uses = set->fragment = 0;
        }
        if (set->uses++ == 0 || !set->deserves_fragment)
            count_uses(set->text, mark);
    }
}

typedef VEC(struct printed_set *) fragment_list;

static void write_out(struct builder *builder, struct str text, fragment_list *fragments, struct buffer *out)
{
    guard_spend(2 + (int64_t)text.len / 8);
    for (;;) {
        struct str before;
        struct printed_set *set = next_set(&text, &before);
        buffer_append(out, before);
        if (!set)
            return;
        if (set->uses == 1 || !set->deserves_fragment) {
            write_out(builder, set->text, fragments, out);
            continue;
        }
        if (set->fragment == 0) {
            VEC_PUSH(builder->arena, *fragments, set);
            set->fragment = fragments->count;
        }
        buffer_format(out, "{...f%u}", set->fragment);
    }
}

void selections_expand(struct builder *builder, struct str text, struct buffer *out)
{
    fragment_list fragments = { 0 };
    count_uses(text, ++builder->planner->mark);
    write_out(builder, text, &fragments, out);
    VEC_EACH (fragment, fragments) {
        buffer_format(out, " fragment f%u on %.*s", fragment->fragment,
                      STR_ARG(fragment->type->element.name));
        write_out(builder, fragment->text, &fragments, out);
    }
}
