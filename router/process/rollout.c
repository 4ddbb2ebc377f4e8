/* Moves the workers to a new generation, with their most used operations. Of those it keeps what the cache
 * does: the documents, and of variables only what decides a program's shape. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "router/core/worker_state.h"
#include "router/process/worker_pool.h"
#include "schema/schema.h"

static METRIC warmup_time = { HISTOGRAM("apollo.router.query_planning.warmup.duration",
                                        "Seconds that a reload took to plan the most used operations.") };

struct warmup_operation {
    int form;
    struct str text, name; /* with the form, the key of a text that leads to it */
    struct str document;
    uint64_t uses;
    VEC(struct str) variants; /* their keys, the most used first */
};

/* The new schema may have other percent(n) labels, so their outcomes are found by trying several values of
 * `label_seed`. */
enum { MAX_VARIANTS = 16, LABEL_SAMPLES = 16 };

/* So that a change still shows within two seconds. What is left is planned when it is next used. */
enum { MAX_PLANNING_CPU_MS = 1000 };

/* One worker's part. It is the worker's during a round of visits, and the caller's between them. */
struct visit {
    struct loop_message message;
    struct rollout *rollout;
    struct worker *worker;
    struct arena arena;
    VEC(struct warmup_operation) operations; /* the most used first */
    uint32_t next;                           /* to plan */
    struct worker_state *worker_state;
    bool is_connected;
};

struct rollout {
    struct worker_pool *pool;
    uint32_t max_connections;
    void (*act)(struct visit *visit);
    sem_t done;
    uint32_t count;
    struct visit visits[];
};

static int by_falling_use(const void *a, const void *b)
{
    return compare_numbers((*(const struct cache_entry *const *)b)->uses,
                           (*(const struct cache_entry *const *)a)->uses);
}

static size_t rank(const struct cache *cache, const struct cache_entry *parent,
                   const struct cache_entry **entries)
{
    size_t count = cache_list(cache, parent, entries);
    qsort((void *)entries, count, sizeof(const struct cache_entry *), by_falling_use);
    return count;
}

static void note_operation(struct visit *visit, const struct cache *cache, const struct cache_entry *entry,
                           const struct cache_entry **room)
{
    struct arena *arena = &visit->arena;
    const struct cache_key *key = &entry->key;
    const struct operation *operation = cache_entry_value(entry);
    bool is_json = key->form == FORM_JSON_TEXT;
    struct warmup_operation noted = {
        .form = is_json ? FORM_JSON_TEXT : FORM_TEXT,
        .text = arena_copy(arena, is_json ? key->text : operation->source),
        .name = key->name.len > 0 ? arena_copy(arena, key->name) : (struct str){ 0 },
        .document = arena_copy(arena, operation->source),
        .uses = entry->uses,
    };
    size_t count = rank(cache, entry, room);
    for (size_t i = 0; i < count && i < MAX_VARIANTS; i++)
        VEC_PUSH(arena, noted.variants, arena_copy(arena, room[i]->key.text));
    VEC_PUSH(arena, visit->operations, noted);
}

static void note_operations(void *context)
{
    struct visit *visit = context;
    const struct cache *cache = &visit->worker->host.worker_state->cache;
    uint32_t max_operations = visit->worker_state->generation->config->warmed_up_queries;
    if (cache->table.count == 0 || max_operations == 0)
        return;
    const struct cache_entry **entries =
        ARENA_ARRAY(&visit->arena, const struct cache_entry *, cache->table.count);
    size_t count = rank(cache, NULL, entries);
    for (size_t i = 0; i < count && i < max_operations; i++)
        note_operation(visit, cache, entries[i], entries + count);
}

static bool plan_variant(struct worker_state *worker_state, const struct found_operation *found,
                         struct plan_request request)
{
    struct buffer variant = { 0 };
    plan_variant_key(&request, &variant);
    struct cache_key key = cache_key(found->entry, 0, buffer_str(&variant), STR(""));
    struct cache_entry *entry = variant.failed ? NULL : cache_find(&worker_state->cache, &key);
    if (!entry && !variant.failed) {
        struct diag diag;
        struct program *program = worker_state_take_ready_program(worker_state, request.operation, key.text);
        request.operation = found->whole;
        if (!program)
            program = plan_compile(&request, &diag);
        entry = program ? worker_state_add_program(worker_state, &key, program) : NULL;
        if (entry)
            entry->uses = found->entry->uses;
    }
    bool is_planned = entry != NULL;
    cache_unpin(&worker_state->cache, entry);
    buffer_free(&variant);
    return is_planned;
}

/* One failure ends it, since each could cost the whole budget of steps. */
static bool plan_variants(const struct warmup_operation *noted, struct worker_state *worker_state,
                          const struct found_operation *found, struct arena *scratch)
{
    const struct generation *generation = worker_state->generation;
    const struct operation *operation = cache_entry_value(found->entry);
    struct str *json = arena_alloc(scratch, (found->whole->variables.count + 1) * sizeof *json);
    if (!json)
        return false;
    for (uint32_t i = 0; i < operation->slot_count; i++)
        json[operation->variables.count + i] = found->literals->json[i];
    struct plan_request request = { operation, .values.json = json, .options = &generation->plan_options };
    uint32_t samples = generation->schema->labels.count > 0 ? LABEL_SAMPLES : 1;
    VEC_EACH (variant, noted->variants) {
        if (!plan_variant_values(operation, variant, json))
            return false;
        request.allows_defer = plan_variant_defers(operation, variant);
        request.access = plan_variant_access(operation, variant);
        for (uint32_t i = 0; i < samples; i++, request.label_seed++) {
            if (!plan_variant(worker_state, found, request))
                return false;
        }
    }
    return noted->variants.count > 0;
}

static bool plan_operation(const struct warmup_operation *noted, struct worker_state *worker_state,
                           struct arena *scratch)
{
    struct request_errors errors = { .arena = scratch };
    struct cache_key key = cache_key(NULL, noted->form, noted->text, noted->name);
    struct found_operation found;
    bool is_found = (worker_state_find_text(worker_state, &key, &found) ||
                     worker_state_add_text(worker_state, &key, noted->document, &errors, &found)) &&
                    worker_state_whole_operation(worker_state, &found, &errors);
    /* Old use fades with each reload. */
    if (is_found)
        found.entry->uses = (noted->uses + 1) / 2;
    bool is_planned = is_found && plan_variants(noted, worker_state, &found, scratch);
    worker_state_drop_operation(worker_state, &found);
    return is_planned;
}

static void on_visit(struct loop_message *message)
{
    struct visit *visit = CONTAINER_OF(message, struct visit, message);
    visit->rollout->act(visit);
    sem_post(&visit->rollout->done);
}

/* Runs `act` on each worker's thread, and waits for all. Only under the pool's `hold`. */
static void visit_all(struct rollout *rollout, void (*act)(struct visit *visit))
{
    rollout->act = act;
    for (uint32_t i = 0; i < rollout->count; i++)
        loop_post(rollout->visits[i].worker->host.loop, &rollout->visits[i].message);
    for (uint32_t left = rollout->count; left > 0;)
        left -= sem_wait(&rollout->done) == 0;
}

/* Copies what it needs of the cache. If memory runs out, it notes fewer. */
static void note_used_operations(struct visit *visit)
{
    (void)guard_run(GUARD_UNLIMITED, note_operations, visit);
}

static void connect_worker_state(struct visit *visit)
{
    visit->is_connected =
        worker_state_connect(visit->worker_state, &visit->worker->host, visit->worker->host.worker_state);
}

static void switch_worker_state(struct visit *visit)
{
    /* Only the first worker, which accepts, reads this. */
    if (visit == &visit->rollout->visits[0])
        visit->rollout->pool->capacity.max_connections = visit->rollout->max_connections;
    worker_switch(visit->worker, visit->worker_state);
    visit->worker_state = NULL;
}

static void drop_worker_state(struct visit *visit)
{
    worker_state_release(visit->worker_state);
    visit->worker_state = NULL;
}

/* The workers take turns, so that each has its most used operations if the time runs out. */
static void warm_worker_states(struct rollout *rollout, const atomic_bool *is_stopping, uint32_t *planned)
{
    uint64_t deadline_ms = clock_thread_cpu_ms() + MAX_PLANNING_CPU_MS;
    for (uint32_t turn = 0, ended = 0; ended < rollout->count; turn++) {
        if (clock_thread_cpu_ms() > deadline_ms || atomic_load(is_stopping))
            return;
        struct visit *visit = &rollout->visits[turn % rollout->count];
        const struct cache *cache = &visit->worker_state->cache;
        if (visit->next == visit->operations.count || cache->bytes > cache->max_bytes / 2) {
            ended++;
            continue;
        }
        ended = 0;
        struct arena scratch = { 0 };
        *planned += plan_operation(&visit->operations.items[visit->next++], visit->worker_state, &scratch);
        arena_free(&scratch);
    }
}

static bool run_rollout(struct rollout *rollout, const atomic_bool *is_stopping, uint32_t *planned)
{
    pthread_mutex_lock(&rollout->pool->hold);
    if (!rollout->pool->is_stopped)
        visit_all(rollout, note_used_operations);
    pthread_mutex_unlock(&rollout->pool->hold);

    uint64_t start_ns = clock_now_ns();
    warm_worker_states(rollout, is_stopping, planned);
    series_observe(series_of(&warmup_time, 0, 0, 0), (double)(clock_now_ns() - start_ns));

    pthread_mutex_lock(&rollout->pool->hold);
    bool all_are_connected = !rollout->pool->is_stopped;
    if (all_are_connected) {
        visit_all(rollout, connect_worker_state);
        for (uint32_t i = 0; i < rollout->count; i++)
            all_are_connected &= rollout->visits[i].is_connected;
        visit_all(rollout, all_are_connected ? switch_worker_state : drop_worker_state);
    }
    pthread_mutex_unlock(&rollout->pool->hold);
    return all_are_connected;
}

bool worker_pool_roll_out(struct worker_pool *pool, struct generation *generation, struct capacity capacity,
                          const atomic_bool *is_stopping, uint32_t *planned)
{
    size_t size = sizeof(struct rollout) + capacity.workers * sizeof(struct visit);
    struct rollout *rollout = memory_alloc(size);
    if (!rollout)
        return false;
    *rollout = (struct rollout){ pool, capacity.max_connections, .count = capacity.workers };
    sem_init(&rollout->done, 0, 0);
    bool has_all = true;
    for (uint32_t i = 0; i < rollout->count && has_all; i++) {
        rollout->visits[i] = (struct visit){ { .deliver = on_visit }, rollout, .worker = &pool->workers[i] };
        has_all = (rollout->visits[i].worker_state =
                       worker_state_create(generation, capacity.cache_bytes / rollout->count));
    }
    bool has_switched = has_all && run_rollout(rollout, is_stopping, planned);
    for (uint32_t i = 0; i < rollout->count; i++) {
        arena_free(&rollout->visits[i].arena);
        worker_state_release(rollout->visits[i].worker_state);
    }
    sem_destroy(&rollout->done);
    memory_free(rollout, size);
    return has_switched;
}
