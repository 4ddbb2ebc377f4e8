#include "executor/entities.h"

#include "base/hash.h"
#include "executor/representations.h"
#include "executor/subgraph_request.h"

enum {
    FEW_ROWS = 4, /* are sooner looked through for each type than sorted */
    ENTITIES_FOR_ESTIMATE = 32,
    MAX_ESTIMATE_BYTES = 1 << 20,
};

struct hash_slot {
    uint32_t hash;
    uint32_t entity; /* from 1 */
};

/* Equal texts become one entity, within the group that is open. */
struct sorter {
    struct execution *e;
    struct entity *entities;
    uint32_t count, max_count, row_count;
    uint32_t group_first, group_rows;
    uint32_t shared_len; /* of the opening that all of the group's texts have, and that is not compared */
    bool is_distinct;    /* it is known that no two are equal */
    bool keeps_repeats;  /* below a mutation, where each occurrence may have its own effect */
    struct entity *previous;
    struct hash_slot *slots; /* NULL until they are needed */
    uint32_t slot_mask;
};

static void open_group(struct sorter *sorter, uint32_t row_count, uint32_t shared_len, bool is_distinct)
{
    sorter->shared_len = shared_len;
    sorter->group_first = sorter->count;
    sorter->group_rows = row_count;
    sorter->is_distinct = is_distinct;
    sorter->previous = NULL;
    sorter->slots = NULL;
}

/* Whether the entity has `text` after its first `before` bytes, and then `after` more. */
static ALWAYS_INLINE bool has_text(const struct sorter *sorter, const struct entity *entity, struct str text,
                                   size_t before, size_t after)
{
    return entity->len == before + text.len + after &&
           simd_starts_with(sorter->e->scratch.data + entity->offset + before, text.ptr, text.len);
}

/* The slot of the entity with this text, or the empty one where it belongs. Equal hashes are not enough: a
 * collision would give one entity another's data. */
static ALWAYS_INLINE struct hash_slot *find_slot(const struct sorter *sorter, struct str text, size_t before,
                                                 size_t after)
{
    uint32_t hash = (uint32_t)hash_bytes(text, 0);
    for (uint32_t i = hash;; i++) {
        struct hash_slot *slot = &sorter->slots[i & sorter->slot_mask];
        if (slot->entity == 0) {
            slot->hash = hash;
            return slot;
        }
        if (slot->hash == hash && has_text(sorter, &sorter->entities[slot->entity - 1], text, before, after))
            return slot;
    }
}

/* With the group's entities so far. */
static bool fill_slots(struct sorter *sorter, size_t before, size_t after)
{
    size_t count = 4;
    while (count < 2 * (size_t)sorter->group_rows)
        count *= 2;
    struct buffer *memory = &sorter->e->hash_slots;
    if (!buffer_reserve(memory, count * sizeof(struct hash_slot)))
        return false;
    sorter->slots = memset(memory->data, 0, count * sizeof(struct hash_slot));
    sorter->slot_mask = (uint32_t)(count - 1);
    for (uint32_t i = sorter->group_first; i < sorter->count; i++) {
        const struct entity *entity = &sorter->entities[i];
        struct str text = { sorter->e->scratch.data + entity->offset + before, entity->len - before - after };
        find_slot(sorter, text, before, after)->entity = i + 1;
    }
    return true;
}

/* NULL if the text is new, in which case it is noted as that of the next entity. */
static struct entity *find_entity(struct sorter *sorter, struct str text)
{
    if (sorter->is_distinct)
        return NULL;
    if (!sorter->slots) {
        if (!sorter->previous || has_text(sorter, sorter->previous, text, sorter->shared_len, 0))
            return sorter->previous;
        if (!fill_slots(sorter, sorter->shared_len, 0))
            return NULL;
    }
    struct hash_slot *slot = find_slot(sorter, text, sorter->shared_len, 0);
    if (slot->entity > 0)
        return &sorter->entities[slot->entity - 1];
    slot->entity = sorter->count + 1;
    return NULL;
}

/* Spares the copying that doubling would take. Numbered keys grow longer, hence the slack. */
static void reserve_for_all(const struct sorter *sorter, size_t text_len)
{
    size_t estimate = sorter->max_count * (text_len + 4);
    buffer_reserve(&sorter->e->scratch, estimate < MAX_ESTIMATE_BYTES ? estimate : MAX_ESTIMATE_BYTES);
}

/* The entity of the text that `scratch` holds from `start` on. */
static struct entity *file_text(struct sorter *sorter, size_t start)
{
    struct buffer *scratch = &sorter->e->scratch;
    struct str text = { scratch->data + start, scratch->len - start };
    struct entity *entity =
        find_entity(sorter, (struct str){ text.ptr + sorter->shared_len, text.len - sorter->shared_len });
    if (entity) {
        scratch->len = start;
    } else {
        buffer_append_char(scratch, ',');
        entity = &sorter->entities[sorter->count++];
        *entity = (struct entity){ .offset = (uint32_t)start, .len = (uint32_t)text.len };
        if (UNLIKELY(sorter->count == ENTITIES_FOR_ESTIMATE))
            reserve_for_all(sorter, text.len);
    }
    return sorter->previous = entity;
}

/* Adds a part of a chain, from `first` to `last`. */
static void add_occurrences(struct entity *entity, struct occurrence *first, struct occurrence *last,
                            uint32_t count)
{
    last->next = NULL;
    *(entity->last ? &entity->last->next : &entity->first) = first;
    entity->last = last;
    entity->row_count += count;
}

static void leave_out(struct execution *e, struct occurrence *occurrence)
{
    struct target_state *state = target_state(e, occurrence->target);
    occurrence->next = state->left_out;
    state->left_out = occurrence;
    e->has_losses = true;
    if (e->lacks_entity)
        rows_set_absent(e->program, &e->program->shapes.items[occurrence->target->shape], occurrence->row,
                        CELL_NOT_FOUND);
    e->lacks_entity = false;
}

/* The cell of a representation's first member, mostly its only one. PROGRAM_NONE if that is no leaf. */
static uint32_t key_cell(const struct program *program, const struct program_target *target)
{
    if (target->members.count == 0 || program->members.items[target->members.first].kind != MEMBER_LEAF)
        return PROGRAM_NONE;
    return program->members.items[target->members.first].cell;
}

static ALWAYS_INLINE void prefetch_key_text(const struct row *row, uint32_t key)
{
    if (key == PROGRAM_NONE)
        return;
    uintptr_t text = cell_number(row->cells[key]); /* 0 if it is absent */
    simd_prefetch_line((const void *)text);
    simd_prefetch_line((const void *)(text + SIMD_PADDING - 1));
}

/* The last of the occurrences from `first` on that plainly have its representation, which need then be
 * written only once. Adds the number of repeats to `count`. */
static inline struct occurrence *skip_repeats(struct execution *e, struct occurrence *first, uint32_t *count)
{
    const struct program_member *members = e->program->members.items + first->target->members.first;
    const struct program_member *end = members + first->target->members.count;
    struct occurrence *last = first;
    for (struct occurrence *next; (next = last->next) && next->target == first->target;
         last = next, ++*count) {
        for (const struct program_member *member = members; member < end; member++) {
            if (member->kind != MEMBER_LEAF)
                return last;
            struct cell a = first->row->cells[member->cell];
            struct cell *b = &next->row->cells[member->cell];
            if (!cell_is_plain(a) || cell_tag(a) != cell_tag(*b))
                return last;
            if (a.bits != b->bits && !(execution_spend(e, cell_tag(a)) &&
                                       simd_starts_with(cell_address(a), cell_address(*b), cell_tag(a))))
                return last;
            *b = a; /* so that later passes need not read another copy */
        }
    }
    return last;
}

/* Sorts by the values of the contexts of `by_contexts`, or, if that is NULL, by representation. */
static void sort_rows(struct sorter *sorter, const struct entity *rows,
                      const struct program_fetch *by_contexts)
{
    struct execution *e = sorter->e;
    sorter->row_count += rows->row_count;
    for (struct occurrence *occurrence = rows->first, *next; occurrence; occurrence = next) {
        size_t start = e->scratch.len;
        struct field_error *cause;
        bool is_whole = by_contexts ? representation_write_contexts(e, by_contexts, occurrence->row, &cause)
                                    : representation_write(e, occurrence->target, occurrence->row, &cause);
        if (execution_is_spent(e))
            return;
        if (!is_whole) {
            next = occurrence->next;
            e->scratch.len = start;
            leave_out(e, occurrence);
            sorter->row_count--;
            continue;
        }
        uint32_t count = 1;
        struct occurrence *last =
            by_contexts || sorter->is_distinct ? occurrence : skip_repeats(e, occurrence, &count);
        next = last->next;
        add_occurrences(file_text(sorter, start), occurrence, last, count);
    }
}

/* The text of a representation that has one leaf, up to that. */
struct lone_key {
    struct str opening, name;
    uint32_t cell;
};

/* By length, and then by bytes. Both are padded. */
static ALWAYS_INLINE int compare_keys(struct str a, struct str b)
{
    if (a.len != b.len)
        return a.len > b.len ? 1 : -1;
    size_t same = simd_common_length(a.ptr, b.ptr, a.len);
    return same >= a.len ? 0 : a.ptr[same] - b.ptr[same];
}

/* Keys often come in their order, and for as long as they do, none needs hashing. NULL if memory ran out. */
static ALWAYS_INLINE struct entity *entity_of_key(struct sorter *sorter, const struct lone_key *key,
                                                  struct str value, struct cell previous)
{
    size_t before = key->opening.len + key->name.len;
    if (sorter->previous && !sorter->is_distinct) {
        /* With the answer's text: reading the copy would wait for the stores that have just made it. */
        int order = compare_keys(value, cell_span(previous));
        if (order == 0)
            return sorter->previous;
        if (order < 0 && !sorter->slots && !fill_slots(sorter, before, 1))
            return NULL;
    }
    struct hash_slot *slot = sorter->slots ? find_slot(sorter, value, before, 1) : NULL;
    if (slot && slot->entity > 0)
        return &sorter->entities[slot->entity - 1];
    struct buffer *out = &sorter->e->scratch;
    size_t len = before + value.len + 1;
    if (UNLIKELY(sorter->count == ENTITIES_FOR_ESTIMATE))
        reserve_for_all(sorter, len);
    if (UNLIKELY(!buffer_reserve(out, len + 1)))
        return NULL;
    char *at = simd_copy(out->data + out->len, key->opening.ptr, key->opening.len);
    at = simd_copy(simd_copy(at, key->name.ptr, key->name.len), value.ptr, value.len);
    at[0] = '}';
    at[1] = ',';
    struct entity *entity = &sorter->entities[sorter->count++];
    *entity = (struct entity){ .offset = (uint32_t)out->len, .len = (uint32_t)len };
    out->len += len + 1;
    if (slot)
        slot->entity = sorter->count;
    return entity;
}

/* False unless the target has a lone key, of the same name as those before it. */
static bool find_lone_key(const struct program *program, const struct program_target *target,
                          struct lone_key *key)
{
    if (target->members.count != 1 || key_cell(program, target) == PROGRAM_NONE)
        return false;
    struct str name = program_str(program, program->members.items[target->members.first].key);
    bool is_same = !key->name.ptr || str_equal(name, key->name);
    *key = (struct lone_key){ program_str(program, target->opening), name, key_cell(program, target) };
    return is_same;
}

/* Runs ahead along a chain of rows that have left the cache: first for the cell of each key, and then for its
 * text. */
struct lookahead {
    const struct occurrence *far, *near;
    const struct program_target *target;
    uint32_t cell;
};

static ALWAYS_INLINE void look_far(struct lookahead *ahead)
{
    if (!ahead->far)
        return;
    simd_prefetch_line((const char *)ahead->far->row + offsetof(struct row, cells) +
                       ahead->cell * sizeof(struct cell));
    ahead->far = ahead->far->next;
}

static ALWAYS_INLINE void look_ahead(struct lookahead *ahead)
{
    if (!ahead->near)
        return;
    look_far(ahead);
    if (ahead->near->target == ahead->target)
        prefetch_key_text(ahead->near->row, ahead->cell);
    ahead->near = ahead->near->next;
}

static bool is_cached(const struct execution *e, const struct program_target *target)
{
    return e->scanner.store.tables[target->table].count <= CACHED_ROWS;
}

static ALWAYS_INLINE struct lookahead start_lookahead(const struct execution *e,
                                                      const struct occurrence *first)
{
    if (LIKELY(is_cached(e, first->target)) || key_cell(e->program, first->target) == PROGRAM_NONE)
        return (struct lookahead){ 0 };
    struct lookahead ahead = { first, first, first->target, key_cell(e->program, first->target) };
    for (int i = 0; i < 2 * ROWS_AHEAD; i++)
        look_far(&ahead);
    for (int i = 0; i < 2 * ROWS_AHEAD; i++)
        look_ahead(&ahead);
    return ahead;
}

/* Most representations have one leaf. Rows can then be told apart by its bytes in the answer, and only a new
 * entity's text is written. Takes such rows from the front of `rows`. */
static void sort_by_key(struct sorter *sorter, struct entity *rows)
{
    struct execution *e = sorter->e;
    const struct program_target *target = NULL;
    struct lone_key key = { 0 };
    struct cell last = { 0 }, copy = { 0 };
    struct lookahead ahead = start_lookahead(e, rows->first);
    uint32_t count = 0;
    struct occurrence *each = rows->first;
    for (struct occurrence *next; each; each = next, count++) {
        if (UNLIKELY(each->target != target) && !find_lone_key(e->program, target = each->target, &key))
            break;
        look_ahead(&ahead);
        struct cell *cell = &each->row->cells[key.cell];
        if (UNLIKELY(!cell_is_plain(*cell) && !cell_is_short_id(*cell)))
            break;
        if (cell->bits != last.bits || sorter->is_distinct) {
            struct str value = cell_span(*cell);
            if (UNLIKELY(!execution_spend(e, value.len) ||
                         !(sorter->previous = entity_of_key(sorter, &key, value, last))))
                break;
            last = *cell;
            /* Later passes then find the keys side by side, and equal ones at one address. */
            const char *end = e->scratch.data + sorter->previous->offset + sorter->previous->len - 1;
            copy = cell_is_plain(last) ? cell_of_span(end - value.len, end) : last;
        }
        *cell = copy;
        next = each->next;
        add_occurrences(sorter->previous, each, each, 1);
    }
    sorter->slots = NULL; /* whole texts hash differently */
    sorter->row_count += count;
    rows->row_count -= count;
    rows->first = each;
}

/* Several subgraphs are often asked about the same rows. If their keys differed once, they are not compared
 * again. */
static void sort_group(struct sorter *sorter, const struct entity *rows)
{
    if (!rows->first)
        return;
    const struct program_target *target = rows->first->target;
    struct row_table *table = &sorter->e->scanner.store.tables[target->table];
    uint32_t key = rows->last->target == target ? key_cell(sorter->e->program, target) : PROGRAM_NONE;
    open_group(sorter, rows->row_count, target->opening.len,
               sorter->keeps_repeats ||
                   (table->distinct_count == table->count && table->distinct_cell == key));
    struct entity rest = *rows;
    sort_by_key(sorter, &rest);
    sort_rows(sorter, &rest, NULL);
    if (key != PROGRAM_NONE && target->members.count == 1 &&
        sorter->count - sorter->group_first == table->count) {
        table->distinct_count = table->count;
        table->distinct_cell = key;
    }
}

/* The text of each key lies in an answer, and is read next. */
static void take_list(struct execution *e, const struct program_target *target, struct row_list list,
                      bool takes_all, struct entity *taken)
{
    struct occurrence *first = arena_alloc(e->arena, list.count * sizeof *first);
    struct occurrence *next = first;
    uint32_t key = is_cached(e, target) ? key_cell(e->program, target) : PROGRAM_NONE;
    for (uint32_t i = 0; first && i < list.count; i++) {
        if (!takes_all && i + 4 * ROWS_AHEAD < list.count)
            simd_prefetch_line(&list.rows[i + 4 * ROWS_AHEAD]->self);
        struct row *row = list.rows[i];
        if (!takes_all && !(cell_is(row->self, CELL_TYPE) && target->branches.count == 0) &&
            !target_takes(e->program, target, row))
            continue;
        prefetch_key_text(row, key);
        *next = (struct occurrence){ row, target, next + 1 };
        next++;
    }
    if (next != first)
        add_occurrences(taken, first, next - 1, (uint32_t)(next - first));
}

/* Rows are left out by pushing them, so turning the chain round restores their order. */
static struct occurrence *reverse(struct occurrence *chain)
{
    struct occurrence *reversed = NULL;
    while (chain) {
        struct occurrence *next = chain->next;
        chain->next = reversed;
        reversed = chain;
        chain = next;
    }
    return reversed;
}

static void take_rows(struct execution *e, const struct program_target *target, struct entity *taken)
{
    struct row_store *store = &e->scanner.store;
    const struct row_table *table = &store->tables[target->table];
    target_state(e, target)->rows_seen = table->count;
    if (target->fallback_for == PROGRAM_NONE) {
        bool is_one_branch = target->branches.count == 1 && !target->takes_untyped && table->count > FEW_ROWS;
        take_list(e, target,
                  is_one_branch ? rows_of_branch(store, target->table,
                                                 e->program->indexes.items[target->branches.first])
                                : (struct row_list){ table->rows, table->count },
                  is_one_branch, taken);
        return;
    }
    struct occurrence *in_order = reverse(e->targets[target->fallback_for].left_out);
    for (const struct occurrence *left_out = in_order; left_out; left_out = left_out->next) {
        rows_set_absent(e->program, &e->program->shapes.items[target->shape], left_out->row,
                        (struct cell){ 0 });
        take_list(e, target, (struct row_list){ &left_out->row, 1 }, false, taken);
    }
    reverse(in_order);
}

static struct entity take_group(struct execution *e, const struct program_group *group)
{
    struct entity taken = { 0 };
    for (uint32_t i = 0; i < group->targets.count; i++)
        take_rows(e, &e->program->targets.items[group->targets.first + i], &taken);
    return taken;
}

/* Leaves what `scratch` holds where it is for good, and goes on behind it. */
static const char *keep_scratch(struct execution *e)
{
    struct buffer *scratch = &e->scratch;
    if (scratch->len == 0)
        return "";
    const char *kept = scratch->data;
    scratch->data += scratch->len;
    scratch->capacity -= scratch->len;
    scratch->len = 0;
    return kept;
}

static void close_list(struct subgraph_request *request, const struct sorter *sorter, struct entity_list list)
{
    list.entities = sorter->entities + request->entity_count;
    list.count = sorter->count - request->entity_count;
    if (list.count > 0)
        request->lists[request->list_count++] = list;
    request->entity_count = request->entities_left = sorter->count;
}

static void gather_root(struct execution *e, const struct program_fetch *fetch,
                        struct subgraph_request *request)
{
    struct entity *data = arena_alloc(e->arena, sizeof *data + sizeof(struct entity_list));
    if (!data)
        return;
    *data = (struct entity){ 0 };
    take_rows(e, &e->program->targets.items[fetch->root_target], data);
    request->lists = (struct entity_list *)(void *)(data + 1);
    *request->lists = (struct entity_list){ .entities = data, .count = 1 };
    request->list_count = data->row_count > 0;
}

static struct sorter start_sorter(struct execution *e, const struct program_fetch *fetch, size_t row_count)
{
    return (struct sorter){ .e = e,
                            .max_count = (uint32_t)row_count,
                            .keeps_repeats = fetch->operation == OPERATION_MUTATION,
                            .entities = arena_alloc(e->arena, row_count * sizeof(struct entity)) };
}

static void gather_instances(struct execution *e, const struct program_fetch *fetch,
                             struct subgraph_request *request)
{
    const struct program_list *list = &e->program->lists.items[fetch->lists.first];
    struct entity taken = take_group(e, &e->program->groups.items[list->groups.first]);
    struct sorter instances = start_sorter(e, fetch, taken.row_count);
    struct sorter sorter = start_sorter(e, fetch, taken.row_count);
    request->lists = arena_alloc(e->arena, taken.row_count * sizeof(struct entity_list));
    if (execution_is_spent(e))
        return;
    open_group(&instances, taken.row_count, 0, false);
    sort_rows(&instances, &taken, fetch);
    const char *contexts = keep_scratch(e);
    for (const struct entity *each = instances.entities; each < instances.entities + instances.count;
         each++) {
        sort_group(&sorter, each);
        close_list(request, &sorter,
                   (struct entity_list){ .contexts = { contexts + each->offset, each->len } });
    }
    request->row_count = sorter.row_count;
}

static void gather_lists(struct execution *e, const struct program_fetch *fetch,
                         struct subgraph_request *request)
{
    const struct program_list *lists = e->program->lists.items + fetch->lists.first;
    size_t group_count = 0;
    for (uint32_t i = 0; i < fetch->lists.count; i++)
        group_count += lists[i].groups.count;
    struct entity *taken = arena_alloc(e->arena, group_count * sizeof *taken);
    request->lists = arena_alloc(e->arena, fetch->lists.count * sizeof(struct entity_list));
    if (!taken || !request->lists)
        return;

    size_t row_count = 0;
    struct entity *group = taken;
    for (uint32_t i = 0; i < fetch->lists.count; i++) {
        for (uint32_t j = 0; j < lists[i].groups.count; j++, group++) {
            *group = take_group(e, &e->program->groups.items[lists[i].groups.first + j]);
            row_count += group->row_count;
        }
    }
    struct sorter sorter = start_sorter(e, fetch, row_count);
    group = taken;
    for (uint32_t i = 0; i < fetch->lists.count && sorter.entities; i++) {
        for (uint32_t j = 0; j < lists[i].groups.count; j++)
            sort_group(&sorter, group++);
        close_list(request, &sorter, (struct entity_list){ .index = i });
    }
    request->row_count = sorter.row_count;
}

struct subgraph_request *entities_gather(struct execution *e, uint32_t index)
{
    const struct program_fetch *fetch = &e->program->fetches.items[index];
    struct subgraph_request *request = subgraph_request_new(e, index);
    if (!request)
        return NULL;
    e->scratch.len = 0;
    e->lacks_entity = false;
    if (fetch->root_target != PROGRAM_NONE)
        gather_root(e, fetch, request);
    else if (fetch->contexts.count > 0)
        gather_instances(e, fetch, request);
    else
        gather_lists(e, fetch, request);
    request->representations = keep_scratch(e);
    return request->list_count == 0 || execution_is_spent(e) ? NULL : request;
}
