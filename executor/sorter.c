#include "executor/sorter.h"

#include "base/hash.h"
#include "executor/representations.h"

enum {
    ENTITIES_FOR_ESTIMATE = 32,
    SHORT_KEY_BYTES = 2 * SIMD_PADDING,
    MAX_ESTIMATE_BYTES = 1 << 20,
};

struct hash_slot {
    uint32_t hash;
    uint32_t entity; /* from 1 */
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

static ALWAYS_INLINE bool is_short_key(struct cell key)
{
    return cell_tag(key) - 1 < SHORT_KEY_BYTES;
}

/* In a list of distinct entities, each row's key is short, and is higher than the last unless it is known to
 * be new. Takes such rows from `each` on while there is room, and returns the first other. */
NEVER_INLINE static struct occurrence *add_new_keys(struct sorter *sorter, const struct lone_key *key,
                                                    struct occurrence *each, struct lookahead *ahead,
                                                    struct cell *last)
{
    char start[2 * SIMD_PADDING] = "";
    const size_t start_len = key->opening.len + key->name.len;
    if (start_len > sizeof start)
        return each;
    str_copy(str_copy(start, key->opening), key->name);
    struct buffer *out = &sorter->e->scratch;
    char *const data = out->data, *at = data + out->len;
    const char *const end = data + out->capacity;
    const struct program_target *const target = each->target;
    const size_t key_cell = key->cell;
    const bool is_distinct = sorter->is_distinct;
    struct entity *entity = sorter->entities + sorter->count;
    struct cell previous = *last;
    for (; each && each->target == target && end - at > (ptrdiff_t)sizeof start + SHORT_KEY_BYTES + 2;
         entity++) {
        struct cell *cell = &each->row->cells[key_cell];
        struct str value = { cell_address(*cell), cell_tag(*cell) };
        if (!is_short_key(*cell) || (!is_distinct && compare_keys(value, cell_span(previous)) <= 0))
            break;
        look_ahead(ahead);
        previous = *cell;
        *entity = (struct entity){ each, each, .offset = (uint32_t)(at - data),
                                   .len = (uint32_t)(start_len + value.len + 1), .row_count = 1 };
        memcpy(at, start, sizeof start);
        at = simd_copy(at + start_len, value.ptr, value.len);
        *cell = cell_of_span(at - value.len, at);
        at = mempcpy(at, "},", 2);
        each = each->next;
        entity->first->next = NULL;
    }
    execution_spend(sorter->e, (size_t)(at - data) - out->len);
    out->len = (size_t)(at - data);
    sorter->count = (uint32_t)(entity - sorter->entities);
    sorter->previous = entity - 1;
    *last = previous;
    return each;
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
        if (sorter->count > ENTITIES_FOR_ESTIMATE && !sorter->slots && sorter->previous->row_count == 1 &&
            is_short_key(last) && next && next->target == target) {
            uint32_t before = sorter->count;
            next = add_new_keys(sorter, &key, next, &ahead, &last);
            count += sorter->count - before;
            copy = last;
        }
    }
    sorter->slots = NULL; /* whole texts hash differently */
    sorter->row_count += count;
    rows->row_count -= count;
    rows->first = each;
}

/* Several subgraphs are often asked about the same rows. If their keys differed once, they are not compared
 * again. */
void sorter_add_group(struct sorter *sorter, const struct entity *rows)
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

void sorter_add_instances(struct sorter *sorter, const struct entity *rows, const struct program_fetch *fetch)
{
    open_group(sorter, rows->row_count, 0, false);
    sort_rows(sorter, rows, fetch);
}
