#include "executor/subgraph_request.h"

enum { MAX_LIST_DIGITS = 9 };

struct subgraph_request *subgraph_request_new(struct execution *e, uint32_t fetch)
{
    struct subgraph_request *request = arena_alloc(e->arena, sizeof *request);
    if (request)
        *request = (struct subgraph_request){ .fetch = fetch,
                                              .subgraph = e->program->fetches.items[fetch].subgraph,
                                              .is_mutation = e->program->fetches.items[fetch].is_mutation };
    return request;
}

const struct entity_list *subgraph_request_list_of(const struct subgraph_request *request,
                                                   const struct entity *entity)
{
    const struct entity_list *first = request->lists;
    for (uint32_t count = request->list_count; count > 1; count -= count / 2)
        first += first[count / 2].entities <= entity ? count / 2 : 0;
    return first;
}

struct requested_entity execution_entity(const struct execution *e, const struct subgraph_request *request,
                                         uint32_t index)
{
    const struct entity *entity = &request->lists->entities[index];
    const struct program_target *target = entity->first->target;
    if (request->entity_count == 0)
        return (struct requested_entity){ .target = target, .is_left = true };
    const struct entity_list *list = subgraph_request_list_of(request, entity);
    struct str representation = representation_of(request, entity);
    const char *end = representation.ptr + target->opening.len;
    PROGRAM_EACH (member, e->program, members, target->members)
        if (member->is_key && end)
            end = json_scan_value(end + member->key.len);
    return (struct requested_entity){ representation,
                                      end ? (size_t)(end - representation.ptr) : 0,
                                      list->contexts,
                                      target,
                                      (uint32_t)(list - request->lists),
                                      !entity->is_taken_over };
}

uint32_t execution_run_end(const struct subgraph_request *request, uint32_t index)
{
    const struct entity *first = &request->lists->entities[index], *next = first + 1;
    const struct entity_list *list = subgraph_request_list_of(request, first);
    while (next < list->entities + list->count && next->first->target == first->first->target)
        next++;
    return (uint32_t)(next - request->lists->entities);
}

bool execution_next_field(struct execution *e, const struct program_shape *shape, const char *object,
                          struct answered_field *field)
{
    const char *at = field->scan ? field->json.ptr + field->json.len : object;
    for (bool more = field->scan ? json_scan_next(&at, '}') : json_scan_enter(&at, '}'); more;
         more = json_scan_next(&at, '}')) {
        struct str key;
        const char *value = json_scan_key(at, &e->scanner.decoded, &key);
        if (!value)
            break;
        const struct program_scan *scan = scanner_find(e->program, shape, key);
        at = json_scan_value(value);
        if (scan && at) {
            *field = (struct answered_field){ scan, { value, (size_t)(at - value) } };
            return true;
        }
    }
    return false;
}

void execution_omit_empty_lists(struct subgraph_request *request)
{
    request->changes.is_part = true;
    request->body = STR("");
}

/* Those that the program sends. If memory runs out, the arena has failed. */
static struct variable_values copy_values(const struct execution *e, struct arena *arena)
{
    uint32_t count = 1;
    VEC_EACH (piece, e->program->pieces)
        count = piece.kind == PIECE_VARIABLE && piece.index >= count ? piece.index + 1 : count;
    struct str *json = arena_alloc(arena, count * sizeof *json);
    if (!json)
        return (struct variable_values){ 0 };
    memset(json, 0, count * sizeof *json);
    VEC_EACH (piece, e->program->pieces)
        if (piece.kind == PIECE_VARIABLE && !json[piece.index].ptr)
            json[piece.index] = arena_try_copy(arena, e->values.json[piece.index]);
    return (struct variable_values){ json };
}

/* Gives the entity one row of its own, which has nothing but its type. */
static bool detach_entity(struct execution *e, struct entity *entity)
{
    const struct occurrence *old = entity->first;
    struct occurrence *own = arena_alloc(e->arena, sizeof *own);
    struct row *row = rows_add_alone(&e->scanner.store, old->target->table, *cell_value(&old->row->self));
    if (!own || !row)
        return false;
    *own = (struct occurrence){ row, old->target, NULL };
    *entity = (struct entity){ own, own, .offset = entity->offset, .len = entity->len, .row_count = 1 };
    return true;
}

struct execution *execution_detach(const struct execution *e, const struct subgraph_request *request,
                                   const uint32_t *indexes, uint32_t count, struct arena *arena,
                                   struct subgraph_request **detached)
{
    struct execution *own = execution_start(arena, e->program, copy_values(e, arena), e->options);
    struct subgraph_request *copy = own ? subgraph_request_copy(own, request, indexes, count) : NULL;
    if (!copy)
        return NULL;
    struct buffer representations = buffer_in(arena);
    for (struct entity *entity = copy->lists->entities; entity < copy->lists->entities + count; entity++) {
        if (!detach_entity(own, entity))
            return NULL;
        struct str text = request->entity_count > 0 ? representation_of(request, entity) : STR("");
        entity->offset = (uint32_t)representations.len;
        buffer_append(&representations, text);
    }
    for (const struct omission **link = &copy->changes.omissions; *link;) {
        struct omission *own_omission = arena_alloc(arena, sizeof **link);
        if (!own_omission)
            return NULL;
        *own_omission = **link;
        own_omission->default_name = arena_try_copy(arena, own_omission->default_name);
        *link = own_omission;
        link = &own_omission->next;
    }
    for (struct entity_list *list = copy->lists; list < copy->lists + copy->list_count; list++)
        if (list->contexts.ptr)
            list->contexts = arena_try_copy(arena, list->contexts);
    if (!buffer_terminate(&representations) || arena->failed)
        return NULL;
    copy->representations = representations.data;
    subgraph_request_open(own, copy);
    own->outstanding++;
    *detached = copy;
    return own;
}

struct subgraph_request *subgraph_request_copy(struct execution *e, const struct subgraph_request *from,
                                               const uint32_t *indexes, uint32_t count)
{
    struct subgraph_request *request = subgraph_request_new(e, from->fetch);
    struct entity *entities = arena_alloc(e->arena, count * sizeof *entities);
    struct entity_list *lists =
        arena_alloc(e->arena, (count < from->list_count ? count : from->list_count) * sizeof *lists);
    if (!request || !entities || !lists)
        return NULL;
    request->lists = lists;
    request->representations = from->representations;
    request->changes = from->changes;
    request->entity_count = request->entities_left = from->entity_count > 0 ? count : 0;
    const struct entity_list *source = NULL;
    for (uint32_t i = 0; i < count; i++) {
        const struct entity *entity = &from->lists->entities[indexes ? indexes[i] : i];
        if (!source || entity >= source->entities + source->count) {
            source = subgraph_request_list_of(from, entity);
            lists[request->list_count++] = (struct entity_list){ .entities = &entities[i],
                                                                 .index = source->index,
                                                                 .contexts = source->contexts,
                                                                 .has_gaps = true };
        }
        lists[request->list_count - 1].count++;
        entities[i] = *entity;
        entities[i].cause = NULL;
        entities[i].answer = NULL;
        entities[i].is_answered = entities[i].is_taken_over = false;
        request->row_count += from->entity_count > 0 ? entity->row_count : 0;
    }
    return request;
}

void subgraph_request_open(struct execution *e, struct subgraph_request *request)
{
    struct fetch_state *state = &e->fetches[request->fetch];
    state->open_requests++;
    *(state->last_request ? &state->last_request->next_of_fetch : &state->first_request) = request;
    state->last_request = request;
}

void subgraph_request_queue(struct execution *e, struct subgraph_request *request,
                            struct request_changes changes)
{
    if (!request)
        return;
    request->changes = changes;
    subgraph_request_open(e, request);
    *(e->unsent ? &e->last_unsent->next_unsent : &e->unsent) = request;
    e->last_unsent = request;
}

void subgraph_request_close_gaps(struct subgraph_request *request)
{
    if (LIKELY(request->entities_left == request->entity_count))
        return;
    struct entity *next = request->lists->entities;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < request->list_count; i++) {
        struct entity_list list = request->lists[i];
        struct entity *first = next;
        for (uint32_t j = 0; j < list.count; j++)
            if (!list.entities[j].is_taken_over)
                *next++ = list.entities[j];
        list.entities = first;
        list.count = (uint32_t)(next - first);
        list.has_gaps = true;
        if (list.count > 0)
            request->lists[kept++] = list;
    }
    request->list_count = kept;
    request->entity_count = request->entities_left;
}

/* A request's lists are in the order of their indexes. */
struct entity_list *subgraph_request_list_at(const struct subgraph_request *request, uint32_t index)
{
    struct entity_list *first = request->lists;
    for (uint32_t count = request->list_count; count > 1; count -= count / 2)
        first += first[count / 2].index <= index ? count / 2 : 0;
    return request->list_count > 0 && first->index == index ? first : NULL;
}

/* PROGRAM_NONE unless it is a number as the planner writes one. */
static uint32_t read_number(struct str digits)
{
    if (digits.len == 0 || digits.len > MAX_LIST_DIGITS || (digits.len > 1 && digits.ptr[0] == '0'))
        return PROGRAM_NONE;
    uint32_t number = 0;
    for (size_t i = 0; i < digits.len; i++) {
        if (!json_is_digit(digits.ptr[i]))
            return PROGRAM_NONE;
        number = number * 10 + (uint32_t)(digits.ptr[i] - '0');
    }
    return number;
}

struct entity_list *subgraph_request_list(const struct execution *e, const struct subgraph_request *request,
                                          struct str key)
{
    const struct str stem = STR(PROGRAM_LIST_KEY);
    if (!str_starts_with(key, stem))
        return NULL;
    struct str rest = { key.ptr + stem.len, key.len - stem.len };
    if (fetch_of(e, request)->contexts.count > 0)
        return read_number(rest) < request->list_count ? &request->lists[read_number(rest)] : NULL;
    if (rest.len == 0)
        return subgraph_request_list_at(request, 0);
    uint32_t index = rest.ptr[0] == '_' ? read_number((struct str){ rest.ptr + 1, rest.len - 1 }) : 0;
    return index > 0 ? subgraph_request_list_at(request, index) : NULL;
}
