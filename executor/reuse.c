#include "executor/reuse.h"

#include <sys/param.h>

#include "base/hash.h"
#include "executor/envelope.h"
#include "executor/subgraph_request.h"

enum {
    MAX_REREADINGS = 4, /* of answers, all in all */
    MAX_SELECTIONS = 4, /* that the entities of one group are asked by */
};

/* An entity of the group in hand. */
struct wanted {
    struct hash_entry link;
    struct str representation, key; /* which is its start */
    struct str *values;             /* by field; NULL until it has one */
    uint32_t found;
    uint64_t fields; /* the set of those */
    bool is_placed;  /* in a list, or out of the request */
};

struct search {
    struct execution *e;
    struct subgraph_request *request;
    uint8_t *copies; /* by entity: which copy of its list it goes in; NULL while that is 0 for all */

    /* Of the group in hand. */
    const struct program_target *target; /* its first */
    uint32_t field_count;
    uint32_t first, count; /* among the request's entities */
    struct wanted *wanted;
    struct hash_table table; /* by key */
    uint32_t incomplete;
    const struct program_source *source;
    bool has_errors; /* the answer in hand has */
};

static struct str key_of(const struct execution *e, const struct subgraph_request *request, uint32_t index)
{
    const struct requested_entity entity = execution_entity(e, request, index);
    return (struct str){ entity.representation.ptr, entity.key_len };
}

/* Of a checked object. Empty if it lacks the member. */
static struct str find_value(struct execution *e, const char *at, uint32_t scan)
{
    struct str name = program_bare_key(e->program, e->program->scans.items[scan].key);
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &e->scanner.decoded, &key);
        const char *start = at;
        if (!value || !(at = json_scan_value(value)))
            break;
        e->reread_bytes += (size_t)(at - start);
        if (str_equal(key, name))
            return (struct str){ value, (size_t)(at - value) };
    }
    return STR("");
}

/* Beside an error, a null may not be the subgraph's own. */
static bool is_sound(const struct search *s, struct str value)
{
    return value.len > 0 && !(s->has_errors && memmem(value.ptr, value.len, "null", strlen("null")));
}

static void take_fields(struct search *s, struct wanted *wanted, const char *object, bool has_inputs)
{
    struct execution *e = s->e;
    size_t size = s->field_count * sizeof(struct str);
    if (!wanted->values && (wanted->values = arena_alloc(e->arena, size)))
        memset(wanted->values, 0, size);
    const uint32_t *scans = e->program->indexes.items + s->source->fields.first;
    for (uint32_t i = 0; wanted->values && i < s->field_count; i++) {
        if (scans[i] == PROGRAM_NONE || wanted->values[i].len > 0 ||
            !(has_inputs || source_is_keyed(s->source, i)))
            continue;
        struct str value = find_value(e, object, scans[i]);
        if (!is_sound(s, value))
            continue;
        wanted->values[i] = value;
        wanted->fields |= i < 64 ? UINT64_C(1) << i : 0;
        wanted->found++;
    }
    s->incomplete -= wanted->found == s->field_count;
}

/* Entities with one key may differ in what they are sent with for @requires. */
static void take_from(struct search *s, struct str key, struct str representation, const char *object)
{
    uint64_t hash = hash_bytes(key, 0);
    HASH_TABLE_EACH (wanted, &s->table, hash, struct wanted, link) {
        s->e->reread_bytes++;
        if (wanted->found < s->field_count && str_equal(wanted->key, key))
            take_fields(s, wanted, object,
                        key.len + 1 == wanted->representation.len ||
                            str_equal(representation, wanted->representation));
    }
}

/* By the key that the object's representation would have. */
static void take_by_key(struct search *s, const char *object)
{
    struct execution *e = s->e;
    const struct program *program = e->program;
    const struct program_member *member = program->members.items + s->target->members.first;
    e->scratch.len = 0;
    buffer_append(&e->scratch, program_str(program, s->target->opening));
    PROGRAM_EACH (scan, program, indexes, s->source->keys) {
        struct str value = find_value(e, object, *scan);
        if (str_equal(value, STR("null")))
            return;
        buffer_append(&e->scratch, program_str(program, member++->key));
        buffer_append(&e->scratch, value);
    }
    take_from(s, buffer_str(&e->scratch), STR(""), object);
}

static bool goes_on(const struct search *s)
{
    return s->incomplete > 0 &&
           s->e->reread_bytes <= MAX_REREADINGS * s->e->answer_bytes * (s->field_count + 1);
}

/* Whether the object is one that the source means: on the way, one that has the path's next field, and at its
 * end one of the wanted type. */
static bool is_meant(const struct search *s, const struct program_shape *shape, const char *object,
                     uint32_t depth)
{
    const struct program *program = s->e->program;
    if (shape->cases.count == 0)
        return true;
    struct str quoted = find_value(s->e, object, shape->scans.first);
    struct str type = quoted.len >= 2 ? (struct str){ quoted.ptr + 1, quoted.len - 2 } : quoted;
    if (depth == s->source->path.count)
        return str_equal(type, program_str(program, s->target->type_name));
    const struct program_shape *own = program_shape_of_type(program, shape, type);
    return own && program->indexes.items[s->source->path.first + depth] - own->scans.first < own->scans.count;
}

/* `at` is a checked value, within at most `lists` lists. */
static void visit(struct search *s, const struct program_shape *shape, const char *at, uint32_t lists,
                  uint32_t depth)
{
    const struct program *program = s->e->program;
    if (*at == '[' && lists > 0) {
        for (bool more = json_scan_enter(&at, ']'); more && goes_on(s); more = json_scan_next(&at, ']')) {
            visit(s, shape, at, lists - 1, depth);
            at = json_scan_value(at);
        }
    } else if (*at != '{' || !is_meant(s, shape, at, depth)) {
        return;
    } else if (depth == s->source->path.count) {
        take_by_key(s, at);
    } else {
        uint32_t index = program->indexes.items[s->source->path.first + depth];
        const struct program_scan *scan = &program->scans.items[index];
        struct str value = find_value(s->e, at, index);
        if (value.len > 0)
            visit(s, &program->shapes.items[scan->shape], value.ptr, scan->list_depth, depth + 1);
    }
}

static bool has_target(const struct execution *e, struct program_range targets, const struct entity *entity)
{
    return (size_t)(entity->first->target - e->program->targets.items) - targets.first < targets.count;
}

static void search_request(struct search *s, const struct subgraph_request *request)
{
    const struct program_source *source = s->source;
    if (request->has_invalid_values)
        return;
    s->has_errors = request->errors || request->pathless_error;
    uint32_t count = request->entity_count > 0 ? request->entity_count : request->list_count;
    for (uint32_t i = 0; i < count && goes_on(s); i++) {
        const struct entity *entity = &request->lists->entities[i];
        if (!entity->answer || !has_target(s->e, source->targets, entity))
            continue;
        s->e->reread_bytes += entity->len;
        if (source->keys.count > 0)
            visit(s, entity_shape(s->e, entity), entity->answer, 0, 0);
        else
            take_from(s, key_of(s->e, request, i), representation_of(request, entity), entity->answer);
    }
}

/* An object with those of the entity's values, or with 0 all of them. Empty if the execution is spent. */
static struct str join_values(const struct search *s, const struct wanted *wanted, uint64_t fields)
{
    struct execution *e = s->e;
    const struct program_scan *scan =
        e->program->scans.items + e->program->shapes.items[s->target->shape].fields.first;
    size_t size = 1;
    for (uint32_t i = 0; i < s->field_count; i++)
        size += scan[i].key.len + wanted->values[i].len;
    char *json = execution_spend(e, size) ? arena_alloc(e->arena, size + BUFFER_PADDING) : NULL;
    if (!json)
        return STR("");
    char *at = json;
    for (uint32_t i = 0; i < s->field_count; i++)
        if (fields == 0 || field_set_has(fields, i))
            at = str_copy(str_copy(at, program_str(e->program, scan[i].key)), wanted->values[i]);
    *json = '{';
    memset(at, 0, 1 + BUFFER_PADDING);
    *at = '}';
    return (struct str){ json, (size_t)(at + 1 - json) };
}

/* Scans those fields into the entity's rows. It still waits for its answer. */
static bool give_fields(const struct search *s, uint32_t index, uint64_t fields)
{
    struct execution *e = s->e;
    e->scanner.is_partial = true;
    bool fits =
        envelope_read_entity(e, s->request, s->first + index, join_values(s, &s->wanted[index], fields));
    e->scanner.is_partial = false;
    s->request->lists->entities[s->first + index].answer = NULL;
    return fits;
}

/* Puts the entities that have the least set of fields into that copy of their list. The last copy takes all
 * that are left, and leaves out what they all have. So the text depends only on which sets there are. False
 * if none was left. */
static bool fill_copy(struct search *s, uint32_t copy, bool is_last)
{
    struct execution *e = s->e;
    struct subgraph_request *request = s->request;
    uint64_t fields = UINT64_MAX;
    bool has_any = false;
    for (const struct wanted *each = s->wanted; each < s->wanted + s->count; each++) {
        if (!each->is_placed)
            fields = is_last ? fields & each->fields : MIN(fields, each->fields);
        has_any |= !each->is_placed;
    }
    if (has_any && copy > 0 && !s->copies && (s->copies = arena_alloc(e->arena, request->entity_count)))
        memset(s->copies, 0, request->entity_count);
    if (!has_any || execution_is_spent(e))
        return false;
    bool is_narrowed = fields != 0;
    for (uint32_t i = 0; i < s->count; i++) {
        if (s->wanted[i].is_placed || !(is_last || s->wanted[i].fields == fields))
            continue;
        s->wanted[i].is_placed = true;
        is_narrowed = is_narrowed && give_fields(s, i, fields);
        if (copy > 0)
            s->copies[s->first + i] = (uint8_t)copy;
    }
    struct reused_fields *reused = is_narrowed ? arena_alloc(e->arena, sizeof *reused) : NULL;
    if (reused) {
        uint32_t list = subgraph_request_list_of(request, &request->lists->entities[s->first])->index;
        *reused = (struct reused_fields){ list + copy * fetch_of(e, request)->lists.count, s->target, fields,
                                          e->fetches[request->fetch].reused };
        e->fetches[request->fetch].reused = reused;
    }
    request->changes.is_narrowed |= is_narrowed || copy > 0;
    return true;
}

static void give_values(struct search *s, bool may_add_lists)
{
    bool has_partial = false;
    for (uint32_t i = 0; i < s->count; i++) {
        struct wanted *wanted = &s->wanted[i];
        if (wanted->found == s->field_count) {
            wanted->is_placed =
                execution_restore_entity(s->e, s->request, s->first + i, join_values(s, wanted, 0));
            wanted->fields = 0;
            s->request->reused_count += wanted->is_placed;
        }
        has_partial |= wanted->fields != 0;
    }
    uint32_t copy_count = may_add_lists && !s->request->changes.is_part ? MAX_SELECTIONS : 1;
    for (uint32_t copy = 0; has_partial && copy < copy_count; copy++)
        has_partial = fill_copy(s, copy, copy + 1 == copy_count);
}

/* The entities of a group lie side by side. False if it has none. */
static bool open_group(struct search *s, const struct program_source *source)
{
    struct execution *e = s->e;
    const struct subgraph_request *request = s->request;
    const struct program_range targets = e->program->groups.items[source->group].targets;
    const struct entity *entities = request->lists->entities;
    uint32_t first = 0;
    uint32_t count = 0;
    while (first < request->entity_count && !has_target(e, targets, &entities[first]))
        first++;
    while (first + count < request->entity_count && has_target(e, targets, &entities[first + count]))
        count++;
    uint32_t bucket_count = 1;
    while (bucket_count <= count)
        bucket_count *= 2;
    size_t size = count * sizeof(struct wanted) + bucket_count * sizeof(void *);
    struct wanted *wanted = count > 0 ? arena_alloc(e->arena, size) : NULL;
    if (!wanted)
        return false;
    s->target = &e->program->targets.items[targets.first];
    s->field_count = source->fields.count;
    s->first = first;
    s->count = s->incomplete = count;
    s->wanted = memset(wanted, 0, size);
    s->table = (struct hash_table){ (void *)(wanted + count), .bucket_count = bucket_count };
    for (uint32_t i = 0; i < count; i++) {
        wanted[i].representation = representation_of(request, &entities[first + i]);
        wanted[i].key = key_of(e, request, first + i);
        wanted[i].link.hash = hash_bytes(wanted[i].key, 0);
        hash_table_add_in(&s->table, e->arena, &wanted[i].link); /* which has room */
    }
    return true;
}

/* Lays the entities that are left side by side again, with the copies of the lists after those. */
static void add_lists(const struct search *s)
{
    struct subgraph_request *request = s->request;
    struct entity *next = arena_alloc(s->e->arena, request->entities_left * sizeof *next);
    struct entity_list *lists =
        arena_alloc(s->e->arena, sizeof *lists * MAX_SELECTIONS * request->list_count);
    if (!next || !lists)
        return;
    uint32_t count = 0;
    for (uint32_t copy = 0; copy < MAX_SELECTIONS; copy++) {
        const uint8_t *own_copy = s->copies;
        for (const struct entity_list *old = request->lists; old < request->lists + request->list_count;
             old++) {
            struct entity *first = next;
            for (uint32_t i = 0; i < old->count; i++)
                if (*own_copy++ == copy && !old->entities[i].is_taken_over)
                    *next++ = old->entities[i];
            if (next > first)
                lists[count++] =
                    (struct entity_list){ first, (uint32_t)(next - first),
                                          old->index + copy * fetch_of(s->e, request)->lists.count,
                                          .has_gaps = true };
        }
    }
    request->lists = lists;
    request->list_count = count;
    request->entity_count = request->entities_left;
}

bool reuse_entities(struct execution *e, struct subgraph_request *request)
{
    if (request->changes.repeats > 0 || request->entity_count == 0)
        return false;
    struct search s = { e, .request = request };
    struct program_range sources = fetch_of(e, request)->sources;
    const struct program_source *end = e->program->sources.items + sources.first + sources.count;
    for (const struct program_source *first = end - sources.count, *next = first; first < end; first = next) {
        while (next < end && next->group == first->group)
            next++;
        if (!open_group(&s, first))
            continue;
        for (s.source = first; s.source < next; s.source++)
            for (const struct subgraph_request *earlier = e->fetches[s.source->fetch].first_request; earlier;
                 earlier = earlier->next_of_fetch)
                search_request(&s, earlier);
        give_values(&s, first->may_add_lists);
    }
    if (s.copies)
        add_lists(&s);
    e->reused_count += request->reused_count;
    return request->entities_left == 0;
}

const struct reused_fields *reuse_find_fields(const struct execution *e,
                                              const struct subgraph_request *request, uint32_t list,
                                              struct str type)
{
    const struct reused_fields *each = e->fetches[request->fetch].reused;
    while (each && (each->list != list || !str_equal(program_str(e->program, each->target->type_name), type)))
        each = each->next;
    return each;
}

uint64_t execution_reused_fields(const struct execution *e, const struct subgraph_request *request,
                                 uint32_t index)
{
    const struct entity *entity = &request->lists->entities[index];
    const struct reused_fields *reused = reuse_find_fields(
        e, request, subgraph_request_list_of(request, entity)->index, entity_type(e, entity));
    return reused ? reused->fields : 0;
}
