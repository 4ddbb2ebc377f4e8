/* Reads the entries of a request's entities, and refreshes those that are stale. */
#include "router/features/cache/lookup.h"
#include "base/clock.h"

enum { MAX_REFRESH_MS = 60 * 1000, MIN_JOINED_ENTITIES = 16, MAX_JOINED_RUNS = 64 };

enum entry_state { ENTRY_FRESH, ENTRY_STALE, ENTRY_MISSING };

static const char *const results[] = { "hit", "stale", "miss" };
static METRIC lookups = { COUNTER("router_response_cache_lookups_total",
                                  "Entities and roots that were looked for in the response cache."),
                          { SUBGRAPH_LABEL, TYPE_LABEL, WORD_LABEL("result", results) } };

static void count(struct lookup *lookup, const struct entity_plan *plan, enum entry_state state,
                  uint32_t amount)
{
    struct cache_note *note = &lookup->note;
    *(state == ENTRY_FRESH   ? &note->hits
      : state == ENTRY_STALE ? &note->stale_hits
                             : &note->misses) += amount;
    if (metrics_are_on)
        series_add(series_of(&lookups, lookup_subgraph_label(lookup),
                             plan ? plan->fields->facts.type_label : 0, state),
                   amount);
}

static void note_vary(struct lookup *lookup, const struct entity_plan *plan)
{
    for (uint32_t i = 0; i < plan->field_count; i++)
        buffer_append(&lookup->vary, plan->fields[i].audience.vary);
}

void lookup_count_misses(struct lookup *lookup, const struct subgraph_request *asked, const uint32_t *indexes,
                         uint32_t entity_count)
{
    for (uint32_t i = 0; i < entity_count; i++)
        count(lookup, metrics_are_on ? lookup_entity(lookup, asked, indexes[i]).plan : NULL, ENTRY_MISSING,
              1);
}

/* What the store has of one entity. */
struct reading {
    uint32_t index;
    enum entry_state state;
    size_t start, len; /* of its JSON */
    const struct entity_plan *plan;
    struct freshness freshness;
    uint64_t lacking; /* the hash of the first entry that is not fresh */
};

static bool may_be_served(const struct freshness *freshness, uint64_t stale_ms, uint64_t now_ms)
{
    return now_ms < freshness->until_ms ||
           (now_ms - freshness->until_ms < stale_ms && !freshness_has(freshness, CACHE_MUST_REVALIDATE) &&
            !freshness_has(freshness, CACHE_PROXY_REVALIDATE));
}

static void take_labels(struct lookup *lookup, struct buffer *out, size_t start)
{
    struct str json = { out->data + start, out->len - start };
    buffer_append(&lookup->labels, str_cut(&json, '\0'));
    memmove(out->data + start, str_bytes(json), json.len);
    out->len = start + json.len;
}

/* Joins the entity's fields into an object. The entries of one that was not found are empty. */
static void read_entity(struct lookup *lookup, const struct keyed_entity *entity, uint64_t stale_ms,
                        struct buffer *out, struct reading *reading)
{
    const struct entity_plan *plan = reading->plan = entity->plan;
    uint64_t now_ms = lookup_now_ms(lookup);
    uint32_t read_count = 0, empty_count = 0;
    reading->start = out->len;
    reading->state = plan && plan->has_keys && lookup->may_read ? ENTRY_FRESH : ENTRY_MISSING;
    reading->freshness = FRESHNESS_UNLIMITED;
    for (uint32_t i = 0; reading->state != ENTRY_MISSING && i < plan->field_count; i++) {
        if (field_set_has(entity->reused_fields, i))
            continue;
        const struct planned_field *field = &plan->fields[i];
        const struct entry_key key = lookup_key(lookup, entity, field);
        if (!plan->is_whole)
            buffer_append(out, program_str(lookup->program, field->selection.only->key));
        size_t start = out->len;
        struct freshness freshness;
        if (!store_read(&key, &freshness, out) || !may_be_served(&freshness, stale_ms, now_ms)) {
            reading->state = ENTRY_MISSING;
            reading->lacking = key.hash;
            break;
        }
        if (freshness.until_ms <= now_ms && reading->state == ENTRY_FRESH) {
            reading->state = ENTRY_STALE;
            reading->lacking = key.hash;
        }
        if (lookup_keeps_labels(lookup) && !out->failed)
            take_labels(lookup, out, start);
        read_count++;
        empty_count += out->len == start;
        freshness_merge(&reading->freshness, &freshness);
    }
    if (out->failed || (empty_count > 0 && empty_count < read_count))
        reading->state = ENTRY_MISSING;
    if (reading->state == ENTRY_MISSING || empty_count > 0) {
        out->len = reading->start;
        buffer_append(out, reading->state == ENTRY_MISSING ? STR("") : STR("null"));
    } else if (!plan->is_whole) {
        out->data[reading->start] = '{';
        buffer_append_char(out, '}');
    }
    reading->len = out->len - reading->start;
}

/* Reads the entities that are left, and gives the execution those that are there. Returns a reading for each,
 * and their number; or NULL if memory ran out. */
static struct reading *serve(struct lookup *lookup, struct subgraph_request *asked, uint64_t stale_ms,
                             struct buffer *json, uint32_t *reading_count)
{
    struct reading *readings = arena_alloc(lookup->arena, asked_count(asked) * sizeof *readings);
    struct reading *end = readings;
    for (uint32_t i = 0; readings && i < asked_count(asked); i++) {
        const struct keyed_entity entity = lookup_entity(lookup, asked, i);
        if (!entity.requested.is_left)
            continue;
        *end = (struct reading){ .index = i };
        read_entity(lookup, &entity, stale_ms, json, end++);
    }
    if (!readings || !buffer_terminate(json))
        return NULL;
    const struct entity_plan *last = NULL;
    for (struct reading *reading = readings; reading < end; reading++) {
        if (reading->state == ENTRY_MISSING)
            continue;
        if (!execution_restore_entity(lookup->execution, asked, reading->index,
                                      (struct str){ json->data + reading->start, reading->len })) {
            *reading = (struct reading){ reading->index, ENTRY_MISSING, .plan = reading->plan };
            continue;
        }
        count(lookup, reading->plan, reading->state, 1);
        freshness_merge(&lookup->freshness, &reading->freshness);
        if (reading->plan != last)
            note_vary(lookup, reading->plan);
        last = reading->plan;
    }
    *reading_count = (uint32_t)(end - readings);
    return readings;
}

uint32_t lookup_read_stale(struct lookup *lookup, struct subgraph_request *asked)
{
    uint64_t stale_ms = cache_settings_for(lookup_settings(lookup))->stale_if_error_ms;
    uint32_t reading_count = 0, served = 0;
    struct buffer json = buffer_in(lookup->arena);
    const struct reading *readings =
        stale_ms > 0 ? serve(lookup, asked, stale_ms, &json, &reading_count) : NULL;
    for (uint32_t i = 0; readings && i < reading_count; i++)
        served += readings[i].state != ENTRY_MISSING;
    return served;
}

bool lookup_is_worth_sharing(const struct lookup *lookup, const struct entity_plan *plan)
{
    if (!plan || !plan->has_keys || !lookup->may_write)
        return false;
    for (uint32_t i = 0; i < plan->field_count; i++) {
        uint64_t hash = plan->fields[i].facts.name_hash;
        if (lookup_worker(lookup)->unstored[hash % UNSTORED_SLOTS] == hash)
            return false;
    }
    return true;
}

/* Under the flights' lock. */
static void claim(struct lookup *lookup, const struct subgraph_request *asked, uint32_t index,
                  struct flight *flight)
{
    const struct keyed_entity entity = lookup_entity(lookup, asked, index);
    struct claim *claims =
        entity.plan ? arena_alloc(lookup->arena, entity.plan->field_count * sizeof *claims) : NULL;
    for (uint32_t i = 0; claims && i < entity.plan->field_count; i++)
        if (!field_set_has(entity.reused_fields, i))
            flight_claim(flight, &claims[i], lookup_key(lookup, &entity, &entity.plan->fields[i]).hash);
}

/* A fetch that has waited in vain must not wait for the next one that has, and so on: hence the horizon. */
static void sort_misses(struct lookup *lookup, const struct subgraph_request *asked,
                        const struct reading *readings, uint32_t reading_count, struct flight_waiter *waiter,
                        uint64_t *horizon, struct findings *findings)
{
    flights_lock();
    flight_begin(findings->flight);
    *horizon = *horizon > 0 ? *horizon : findings->flight->number;
    for (const struct reading *reading = readings; reading < readings + reading_count; reading++) {
        if (reading->state == ENTRY_FRESH)
            continue;
        bool is_shared = !lookup->asks_redis && lookup_is_worth_sharing(lookup, reading->plan);
        struct flight *other = reading->lacking != 0 ? flights_find(reading->lacking) : NULL;
        if (reading->state == ENTRY_STALE) {
            if (!other && lookup->may_write)
                findings->to_refresh[findings->refresh_count++] = reading->index;
        } else if (other && is_shared && other->number < *horizon) {
            if (!findings->waits)
                flight_await(other, waiter);
            findings->waits = true;
        } else {
            findings->to_send[findings->send_count++] = reading->index;
            if (is_shared && !other)
                claim(lookup, asked, reading->index, findings->flight);
        }
    }
    flights_unlock();
}

/* Looking up each field of a long list costs more than a fetch does. So one that is served whole twice, with
 * no write between, is also kept *joined*: as one entry under the request's body, with each entity's JSON
 * after its length. */

/* False if the request is not such a list. */
static bool key_joined(struct lookup *lookup, struct subgraph_request *asked, struct entry_key *key)
{
    if (asked->entities_left < MIN_JOINED_ENTITIES || asked->entities_left < asked->entity_count ||
        asked->changes.omissions || !lookup->may_read || lookup_keeps_labels(lookup))
        return false;
    struct digester digester;
    digester_start(&digester);
    for (uint32_t i = 0, runs = 0; i < asked->entity_count; i = execution_run_end(asked, i)) {
        const struct entity_plan *plan = lookup_entity(lookup, asked, i).plan;
        if (!plan || !plan->has_keys || ++runs > MAX_JOINED_RUNS)
            return false;
        digester_add_number(&digester, i);
        for (const struct planned_field *field = plan->fields; field < plan->fields + plan->field_count;
             field++)
            digester_add(&digester, (struct str){ (const char *)&field->name, sizeof field->name });
    }
    const struct digest digest = digester_finish(&digester);
    memcpy(&key->name, digest.bytes, sizeof key->name);
    key->entity = execution_body(lookup->execution, asked);
    key->hash = hash_bytes(key->entity, hash_bytes(digest_str(&digest), 0));
    return key->entity.len > 0;
}

static void serve_joined(struct lookup *lookup, struct subgraph_request *asked, const struct entry_key *key)
{
    struct buffer json = buffer_in(lookup->arena);
    struct freshness freshness;
    if (!store_read(key, &freshness, &json) || freshness.until_ms <= lookup_now_ms(lookup) ||
        !buffer_terminate(&json))
        return;
    freshness_merge(&lookup->freshness, &freshness);
    const char *at = json.data;
    for (uint32_t i = 0; i < asked->entity_count;) {
        const struct entity_plan *plan = lookup_entity(lookup, asked, i).plan;
        uint32_t served = 0;
        for (uint32_t end = execution_run_end(asked, i), len; i < end; i++, at += len) {
            memcpy(&len, at, sizeof len);
            at += sizeof len;
            served += plan && execution_restore_entity(lookup->execution, asked, i, (struct str){ at, len });
        }
        count(lookup, plan, ENTRY_FRESH, served);
        if (plan)
            note_vary(lookup, plan);
    }
}

static void keep_joined(struct lookup *lookup, const struct entry_key *key, uint64_t version,
                        const char *json, const struct reading *readings, uint32_t reading_count)
{
    uint64_t *mark = &lookup_worker(lookup)->served_lists[key->hash % SERVED_LIST_SLOTS];
    bool was_served = *mark == (key->hash ^ version);
    *mark = key->hash ^ version;
    if (!was_served || !lookup->may_write)
        return;
    struct buffer joined = { 0 };
    struct freshness freshness = FRESHNESS_UNLIMITED;
    for (const struct reading *reading = readings; reading < readings + reading_count; reading++) {
        uint32_t len = (uint32_t)reading->len;
        buffer_append(&joined, (struct str){ (const char *)&len, sizeof len });
        buffer_append(&joined, (struct str){ json + reading->start, len });
        freshness_merge(&freshness, &reading->freshness);
    }
    if (!joined.failed)
        store_write_joined(key, buffer_str(&joined), freshness, version);
    buffer_free(&joined);
}

bool lookup_read(struct lookup *lookup, struct subgraph_request *asked, struct flight_waiter *waiter,
                 uint64_t *horizon, struct findings *findings)
{
    *findings = (struct findings){ 0 };
    struct entry_key key;
    uint64_t version = store_version();
    bool is_long = key_joined(lookup, asked, &key);
    if (is_long)
        serve_joined(lookup, asked, &key);
    if (is_long && asked->entities_left == 0)
        return true;

    uint64_t stale_ms = cache_settings_for(lookup_settings(lookup))->stale_while_revalidate_ms;
    uint32_t reading_count = 0, fresh_count = 0;
    struct buffer json = buffer_in(lookup->arena);
    const struct reading *readings = serve(lookup, asked, stale_ms, &json, &reading_count);
    if (!readings)
        return false;
    for (uint32_t i = 0; i < reading_count; i++)
        fresh_count += readings[i].state == ENTRY_FRESH;
    if (is_long && fresh_count == asked->entity_count)
        keep_joined(lookup, &key, version, json.data, readings, reading_count);
    if (fresh_count == reading_count)
        return true;
    findings->to_send = arena_alloc(lookup->arena, reading_count * sizeof(uint32_t));
    findings->to_refresh = arena_alloc(lookup->arena, reading_count * sizeof(uint32_t));
    findings->flight = arena_alloc(lookup->arena, sizeof(struct flight));
    if (!findings->to_send || !findings->to_refresh || !findings->flight)
        return false;
    sort_misses(lookup, asked, readings, reading_count, waiter, horizon, findings);
    return true;
}

/* Refreshing */

/* It holds no reference to its worker state, which cancels it, so that it delays no reload or shutdown. */
struct refresh {
    struct arena arena;
    struct list_link link;
    struct lookup lookup;
    struct subgraph_request *asked;
    struct fetch *fetch;
    struct flight flight;
    uint64_t asked_ns;
};

static void end_refresh(struct refresh *refresh, bool is_abandoned)
{
    if (refresh->flight.parts > 0)
        flight_land(&refresh->flight, is_abandoned);
    list_remove(&refresh->link);
    execution_end(refresh->lookup.execution);
    program_release((struct program *)refresh->lookup.program);
    arena_free(&refresh->arena);
    memory_free(refresh, sizeof *refresh);
}

static void on_refreshed(struct fetch *fetch)
{
    struct refresh *refresh = fetch->context;
    const struct fetch_result *result = fetch->result;
    if (result->body) {
        enum answer_verdict verdict =
            execution_answer(refresh->lookup.execution, refresh->asked, result->status, result->body);
        invalidation_obey(fetch->worker_state->generation, refresh->asked->answer);
        lookup_write(&refresh->lookup, refresh->asked, result, verdict, refresh->asked_ns);
    }
    end_refresh(refresh, false);
}

/* Gives the refresh copies of all that it needs of the client's request. */
static bool detach(struct refresh *refresh, struct lookup *from, const struct subgraph_request *asked,
                   const uint32_t *indexes, uint32_t entity_count)
{
    struct lookup *lookup = &refresh->lookup;
    lookup_owner(from);
    *lookup = (struct lookup){ from->worker_state,
                               from->subgraph,
                               &refresh->arena,
                               .program = from->program,
                               .serves = true,
                               .may_write = true,
                               .route = from->route,
                               .salt = arena_try_copy(&refresh->arena, from->salt),
                               .owner_state = from->owner_state,
                               .owner = from->owner };
    lookup_init(lookup);
    program_retain((struct program *)lookup->program);
    lookup->execution =
        execution_detach(from->execution, asked, indexes, entity_count, lookup->arena, &refresh->asked);
    struct http_header *headers = arena_alloc(lookup->arena, message_headers_size(from->headers) + 1);
    if (!lookup->execution || !headers || !lookup->salt.ptr)
        return false;
    lookup->headers =
        message_copy_headers(from->headers, headers, &(char *){ (char *)(headers + from->headers.count) });
    return true;
}

/* False if another refresh has come first. */
static bool claim_all(struct refresh *refresh)
{
    struct lookup *lookup = &refresh->lookup;
    const struct keyed_entity first = lookup_entity(lookup, refresh->asked, 0);
    bool is_wanted = false;
    flights_lock();
    flight_begin(&refresh->flight);
    for (uint32_t i = 0; first.plan && i < first.plan->field_count; i++)
        is_wanted |= !flights_find(lookup_key(lookup, &first, &first.plan->fields[i]).hash);
    for (uint32_t i = 0; is_wanted && i < asked_count(refresh->asked); i++)
        claim(lookup, refresh->asked, i, &refresh->flight);
    flights_unlock();
    return is_wanted;
}

void lookup_refresh(struct lookup *lookup, const struct subgraph_request *asked, const uint32_t *indexes,
                    uint32_t entity_count)
{
    struct refresh *refresh = memory_alloc(sizeof *refresh);
    if (!refresh)
        return;
    bool is_wanted = detach(refresh, lookup, asked, indexes, entity_count) && claim_all(refresh);
    struct str body = is_wanted ? execution_body(refresh->lookup.execution, refresh->asked) : STR("");
    struct fetch *fetch = refresh->fetch =
        body.len > 0 ? fetch_create(lookup->worker_state, lookup->subgraph, PHASE_LIMIT) : NULL;
    if (!fetch) {
        end_refresh(refresh, true);
        return;
    }
    list_push_back(&lookup_worker(lookup)->refreshes, &refresh->link);
    refresh->asked_ns = clock_now_ns();
    fetch->outgoing = (struct outgoing){ .body = body,
                                         .headers = refresh->lookup.headers,
                                         .deadline_ms = lookup_now_ms(lookup) + MAX_REFRESH_MS,
                                         .route = lookup->route };
    fetch->done = on_refreshed;
    fetch->context = refresh;
    fetch_start(fetch);
}

void refreshes_cancel(struct cache_worker *worker)
{
    for (struct list_link *link; (link = list_first(&worker->refreshes));) {
        struct refresh *refresh = CONTAINER_OF(link, struct refresh, link);
        fetch_cancel(refresh->fetch);
        end_refresh(refresh, true);
    }
}
