#include "executor/retries.h"

#include "base/clock.h"
#include "base/hash.h"
#include "executor/entities.h"
#include "executor/subgraph_errors.h"
#include "executor/subgraph_request.h"

enum {
    MAX_REPEATS = 3,
    MAX_PARTS = 16,     /* so that a subgraph that fails everything is not asked a hundred times */
    MAX_OMISSIONS = 32, /* that one answer adds */
    REMEMBERED_SECONDS = 60,
};

static uint64_t fetch_hash(const struct execution *e, uint32_t index)
{
    const struct program_fetch *fetch = &e->program->fetches.items[index];
    return hash_bytes(program_str(e->program, e->program->pieces.items[fetch->body.first].text),
                      fetch->subgraph);
}

static uint64_t type_hash(const struct execution *e, uint32_t fetch, const struct entity *entity)
{
    return hash_bytes(entity_type(e, entity), e->program->fetches.items[fetch].subgraph);
}

static void remember(const struct execution *e, uint64_t hash)
{
    struct recent_faults *faults = e->options->recent_faults;
    if (!faults)
        return;
    uint64_t until = clock_now_ns() / NS_PER_SECOND + REMEMBERED_SECONDS;
    atomic_store_explicit(&faults->slots[hash % RECENT_FAULT_SLOTS], (hash & ~(uint64_t)UINT32_MAX) | until,
                          memory_order_relaxed);
    atomic_store_explicit(&faults->has_any, true, memory_order_relaxed);
}

static bool remembers_any(const struct execution *e)
{
    return e->options->recent_faults &&
           atomic_load_explicit(&e->options->recent_faults->has_any, memory_order_relaxed);
}

static bool remembers(const struct execution *e, uint64_t hash)
{
    uint64_t slot = atomic_load_explicit(&e->options->recent_faults->slots[hash % RECENT_FAULT_SLOTS],
                                         memory_order_relaxed);
    return slot >> 32 == hash >> 32 && (uint32_t)slot > clock_now_ns() / NS_PER_SECOND;
}

/* A *part* is what one entity fetch would have been by itself: the entities of one type in one list. Returns
 * how many the one has that starts at `first`. */
static uint32_t part_length(const struct execution *e, const struct entity_list *list, uint32_t first)
{
    const struct entity *entities = list->entities;
    uint32_t end = first + 1;
    while (end < list->count && (entities[end].first->target == entities[first].first->target ||
                                 str_equal(entity_type(e, &entities[end]), entity_type(e, &entities[first]))))
        end++;
    return end - first;
}

static uint32_t count_parts(const struct execution *e, const struct entity_list *list)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < list->count; i += part_length(e, list, i))
        count++;
    return count;
}

/* Queues one request for the entities of `from` that are marked as taken over, or one for each part. */
static void queue_marked(struct execution *e, const struct subgraph_request *from,
                         struct request_changes changes, bool is_apart)
{
    uint32_t all_parts = 0;
    for (uint32_t i = 0; i < from->list_count; i++)
        all_parts += from->lists[i].entities->is_taken_over ? count_parts(e, &from->lists[i]) : 0;
    uint32_t parts_in_each = is_apart ? (all_parts + MAX_PARTS - 1) / MAX_PARTS : UINT32_MAX;
    uint32_t *indexes = arena_alloc(e->arena, (from->entity_count + 1) * sizeof *indexes);
    uint32_t count = 0, parts = 0, index = 0;
    changes.is_part |= is_apart;
    for (const struct entity_list *list = from->lists; indexes && list < from->lists + from->list_count;
         list++) {
        for (uint32_t i = 0; i < list->count;) {
            for (uint32_t end = i + part_length(e, list, i); i < end; i++, index++)
                if (list->entities[i].is_taken_over)
                    indexes[count++] = index;
            if (count > 0 && ++parts == parts_in_each) {
                subgraph_request_queue(e, subgraph_request_copy(e, from, indexes, count), changes);
                count = parts = 0;
            }
        }
    }
    if (count > 0)
        subgraph_request_queue(e, subgraph_request_copy(e, from, indexes, count), changes);
}

/* Returns whether it is new. */
static bool omit(struct execution *e, struct request_changes *changes, struct omission omission)
{
    for (const struct omission *known = changes->omissions; known && execution_spend(e, 1);
         known = known->next)
        if (known->list == omission.list && known->target == omission.target &&
            known->scan == omission.scan && str_equal(known->default_name, omission.default_name))
            return false;
    struct omission *copy = arena_alloc(e->arena, sizeof *copy);
    if (!copy)
        return false;
    *copy = omission;
    copy->next = changes->omissions;
    changes->omissions = copy;
    return true;
}

static bool asks_key(const struct execution *e, const struct entity *entity)
{
    struct program_range scans = entity_shape(e, entity)->scans;
    return scans.count > 0 && e->program->scans.items[scans.first + scans.count - 1].kind == SCAN_KEY;
}

static bool omit_key(struct execution *e, struct request_changes *changes, const struct entity_list *list,
                     const struct entity *entity)
{
    return asks_key(e, entity) &&
           omit(e, changes, (struct omission){ .list = list->index, .target = entity->first->target });
}

/* Whether an answer without keys cannot go to the wrong entity. The instances of a context are asked alike.
 */
static bool is_alone(const struct subgraph_request *request, const struct entity_list *list)
{
    return list->contexts.ptr ? request->list_count == request->entity_count : list->count == 1;
}

static void mark_all(struct subgraph_request *request)
{
    for (uint32_t i = 0; i < request->entity_count; i++)
        request->lists->entities[i].is_taken_over = true;
}

/* It gets no second try, so it asks for keys only where they are needed, and a probe has shown that they
 * come. */
void retries_queue_next_part(struct execution *e, uint32_t fetch)
{
    struct subgraph_request *rest = e->fetches[fetch].later_parts;
    uint32_t count = rest->lists->contexts.ptr ? rest->entity_count : part_length(e, rest->lists, 0);
    struct subgraph_request *part = subgraph_request_copy(e, rest, NULL, count);
    rest->changes.is_part |= count < rest->entity_count;
    rest->entity_count -= count;
    if (rest->entity_count == 0) {
        e->fetches[fetch].later_parts = NULL;
    } else if ((rest->lists->count -= count) > 0) {
        rest->lists->entities += count;
    } else {
        rest->lists++;
        rest->list_count--;
    }
    if (!part)
        return;
    struct request_changes changes = rest->changes;
    if (is_alone(part, part->lists))
        omit_key(e, &changes, part->lists, part->lists->entities);
    else
        changes.is_probe = asks_key(e, part->lists->entities);
    subgraph_request_queue(e, part, changes);
}

void retries_start(struct execution *e, uint32_t index)
{
    const struct program_fetch *fetch = &e->program->fetches.items[index];
    struct subgraph_request *all = entities_gather(e, index);
    struct request_changes changes = { 0 };
    if (all && all->entity_count > 0 && fetch->operation == OPERATION_MUTATION) {
        e->fetches[index].later_parts = all;
        retries_queue_next_part(e, index);
        return;
    }
    if (UNLIKELY(remembers_any(e)) && all && all->entity_count > 0) {
        for (const struct entity_list *list = all->lists; list < all->lists + all->list_count; list++)
            if (is_alone(all, list) && remembers(e, type_hash(e, index, list->entities)))
                omit_key(e, &changes, list, list->entities);
        if (remembers(e, fetch_hash(e, index))) {
            mark_all(all);
            queue_marked(e, all, changes, true);
            return;
        }
    }
    subgraph_request_queue(e, all, changes);
}

void retries_note_timeout(struct execution *e, const struct subgraph_request *request)
{
    if (request->changes.is_part || request->list_count > 1 ||
        (request->entity_count > 1 && count_parts(e, request->lists) > 1))
        remember(e, fetch_hash(e, request->fetch));
}

struct retry {
    struct execution *e;
    struct subgraph_request *request;
    const struct failed_answer *answer;
    struct request_changes changes;
    uint32_t omissions_left;
    uint32_t entity_count; /* that are asked for again */
};

/* Whether the checked value has `name` as a word, outside any value that it quotes in braces. */
static bool mentions(struct execution *e, const char *json, struct str name)
{
    const char *end = json ? json_scan_value(json) : NULL;
    if (!end || !execution_spend(e, (size_t)(end - json)))
        return false;
    const char *last_brace = memrchr(json, '}', (size_t)(end - json));
    for (const char *at = json; at < end;) {
        const char *word = at;
        while (is_name_character(*at))
            at++;
        if (str_equal((struct str){ word, (size_t)(at - word) }, name))
            return true;
        if (*at == '{' && last_brace && last_brace > at)
            at = last_brace;
        at += *at != '\\' ? 1 : at[1] == 'u' ? sizeof "\\u0000" - 1 : 2;
    }
    return false;
}

/* Servers word it in many ways: "is not defined by type", "Unknown field", "doesn't exist on type". */
static bool says_unknown(struct execution *e, const struct reported_error *error)
{
    static const struct str words[] = { STR_INIT("defined"), STR_INIT("Unknown"), STR_INIT("unknown"),
                                        STR_INIT("exist") };
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (mentions(e, error->message, words[i]))
            return true;
    return false;
}

static void ask_again(struct retry *r, struct entity *entity)
{
    r->entity_count += !entity->is_taken_over;
    entity->is_taken_over = true;
}

static void ask_again_for_missing(struct retry *r, bool also_nulls)
{
    for (uint32_t i = 0; i < r->request->list_count; i++) {
        const struct entity_list *list = &r->request->lists[i];
        for (uint32_t j = 0; j < list->count; j++)
            if (!list->arrived || (also_nulls && !list->entities[j].answer))
                ask_again(r, &list->entities[j]);
    }
}

/* Python's servers give `"data": null` even where nothing ran. */
static bool was_refused_unrun(const struct retry *r, const struct reported_error *error)
{
    bool lacks_data = !r->answer->has_data_entry;
    bool is_about_variable = mentions(r->e, error->message, STR("Variable"));
    return r->answer->status < 500 ? lacks_data || is_about_variable
                                   : r->answer->status == 500 && lacks_data && is_about_variable;
}

/* The other defaults stay, since graphql-perl would not fill them in. */
static void omit_refused_defaults(struct retry *r, const struct reported_error *error)
{
    struct execution *e = r->e;
    if (!says_unknown(e, error))
        return;
    if (fetch_of(e, r->request)->operation == OPERATION_MUTATION && !was_refused_unrun(r, error))
        return;
    PROGRAM_EACH (piece, e->program, pieces, fetch_of(e, r->request)->body) {
        struct str rest = piece->kind == PIECE_VARIABLE ? e->values.json[piece->index]
                                                        : program_str(e->program, piece->text);
        execution_spend(e, rest.len);
        for (struct str name; r->omissions_left > 0 && (name = next_filled_default(&rest)).len > 0;) {
            if ((mentions(e, error->message, name) || mentions(e, error->path, name)) &&
                omit(e, &r->changes, (struct omission){ .default_name = name })) {
                r->omissions_left--;
                ask_again_for_missing(r, false);
            }
        }
    }
}

/* graphql-ruby's errors about nulls have no path, nor has any about a field that the subgraph lacks. */
static bool names_key(struct execution *e, const struct entity *entity, const struct reported_error *error)
{
    const struct program_shape *shape = entity_shape(e, entity);
    if (!mentions(e, error->message, entity_type(e, entity)) ||
        !(mentions(e, error->message, STR("field")) || mentions(e, error->message, STR("Field"))))
        return false;
    PROGRAM_EACH (scan, e->program, scans, shape->scans)
        if (scan->kind == SCAN_KEY && mentions(e, error->message, program_str(e->program, scan->client_key)))
            return true;
    return false;
}

/* `failed` is the entity whose key the error is at, or NULL if it has no place. Returns whether it is about a
 * key that has cost an entity. */
static bool omit_failed_keys(struct retry *r, const struct reported_error *error, const struct entity *failed)
{
    struct execution *e = r->e;
    const struct subgraph_request *request = r->request;
    bool is_about_key = false;
    for (const struct entity_list *list = request->lists; list < request->lists + request->list_count;
         list++) {
        execution_spend(e, list->count);
        for (uint32_t i = 0, length; i < list->count; i += length) {
            struct entity *first = &list->entities[i];
            length = part_length(e, list, i);
            if (failed ? failed < first || failed >= first + length : !names_key(e, first, error))
                continue;
            is_about_key = true;
            uint32_t arrived = 0;
            for (uint32_t j = 0; j < length; j++)
                arrived += list->arrived && first[j].answer;
            if (arrived == 0)
                remember(e, type_hash(e, request->fetch, first));
            if (!request_has_effects(e, request) && arrived < length && omit_key(e, &r->changes, list, first))
                ask_again_for_missing(r, true);
        }
    }
    return is_about_key;
}

static void omit_failed_input(struct retry *r, const struct reported_error *error,
                              const struct error_place *place)
{
    struct execution *e = r->e;
    struct entity *entity = place->entity;
    const struct omission omission = { place->list->index, entity->first->target, place->scan, { 0 }, NULL };
    if (entity->failed_input || r->omissions_left == 0 ||
        fetch_of(e, r->request)->operation == OPERATION_MUTATION)
        return;
    r->omissions_left -= omit(e, &r->changes, omission);
    if (r->changes.omissions == r->request->changes.omissions)
        return;
    struct failed_input input = { place->rest, subgraph_errors_keep(e, r->request, error, place) };
    if (!input.error || !(entity->failed_input = arena_alloc(e->arena, sizeof input)))
        return;
    *entity->failed_input = input;
    for (const struct occurrence *each = entity->first; each; each = each->next)
        rows_sweep(&e->scanner.store, each->row, &r->answer->savepoint);
    if (!place->list->arrived && !entity->is_taken_over) /* else the rest are marked already */
        ask_again_for_missing(r, false);
    ask_again(r, entity);
}

static void consider_errors(struct retry *r)
{
    struct execution *e = r->e;
    bool has_data = false;
    for (uint32_t i = 0; i < r->request->list_count; i++)
        has_data |= r->request->lists[i].arrived;
    struct reported_error error;
    for (struct error_reader reader = subgraph_errors_open(r->answer->errors);
         subgraph_errors_next(e, &reader, &error);) {
        struct error_place place = subgraph_errors_trace(e, r->request, &error);
        if (!place.entity && !has_data)
            omit_refused_defaults(r, &error);
        if (place.entity && place.has_cost_more && !place.is_key)
            omit_failed_input(r, &error, &place);
        else if (r->request->entity_count > 0 &&
                 (!place.entity || (place.is_key && !place.entity->is_taken_over)))
            r->request->blames_key |= omit_failed_keys(r, &error, place.entity) && !place.entity;
    }
}

/* The others say that the subgraph is down or busy, and then more requests would only make it worse. */
static bool may_blame_one_part(const struct failed_answer *answer)
{
    return answer->status == 500 || (answer->errors && answer->status < 500 && answer->status != 429);
}

void retries_reopen(struct execution *e, struct subgraph_request *request, const char *errors)
{
    struct retry r = { e, request, NULL, request->changes, MAX_OMISSIONS, 0 };
    struct reported_error error;
    for (struct error_reader reader = subgraph_errors_open(errors); subgraph_errors_next(e, &reader, &error);)
        if (!subgraph_errors_trace(e, request, &error).entity)
            omit_refused_defaults(&r, &error);
    if (r.entity_count > 0)
        queue_marked(e, request, r.changes, false);
}

void retries_follow_probe(struct execution *e, struct subgraph_request *probe,
                          const struct failed_answer *answer)
{
    struct request_changes with_keys = { .is_part = probe->changes.is_part };
    struct retry r = { e, probe, answer, with_keys, MAX_OMISSIONS, 0 };
    if (answer->errors)
        consider_errors(&r);
    queue_marked(e, probe, r.changes, false);
    for (uint32_t i = 0; i < probe->entity_count; i++)
        probe->lists->entities[i].is_taken_over ^= true;
    queue_marked(e, probe, with_keys, false);
    mark_all(probe);
}

bool retries_consider(struct execution *e, struct subgraph_request *request,
                      const struct failed_answer *answer)
{
    const struct program_fetch *fetch = fetch_of(e, request);
    bool opens_stream = fetch->operation == OPERATION_SUBSCRIPTION && request->fetch == 0;
    if (opens_stream || request->changes.repeats == MAX_REPEATS)
        return false;
    struct retry r = { e, request, answer, request->changes, MAX_OMISSIONS, 0 };
    r.changes.repeats++;
    if (answer->errors)
        consider_errors(&r);

    uint32_t failed_parts = 0;
    uint32_t entity_count = 0;
    for (uint32_t i = 0; i < request->list_count; i++) {
        /* A list that was added has only more of a part. */
        if (!request->lists[i].arrived && request->lists[i].index < fetch->lists.count)
            failed_parts += count_parts(e, &request->lists[i]);
        entity_count += request->lists[i].count;
    }
    if (r.entity_count > 0) {
        queue_marked(e, request, r.changes, false);
    } else if (failed_parts > 1 && !request->changes.is_part && fetch->operation != OPERATION_MUTATION &&
               may_blame_one_part(answer)) {
        ask_again_for_missing(&r, false);
        queue_marked(e, request, r.changes, true);
    }
    request->blames_key &= r.entity_count > 0;
    return r.entity_count == entity_count;
}
