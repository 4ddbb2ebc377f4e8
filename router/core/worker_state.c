#include "router/core/worker_state.h"

#include "base/memory.h"
#include "net/redis/client.h"
#include "router/metrics/metrics.h"

static const char *const cache_kinds[] = { "operation", "query planner" };
static METRIC cache_entries = { GAUGE("apollo_router_cache_size", "Entries in the workers' caches."),
                                { WORD_LABEL("kind", cache_kinds) },
                                "type=\"memory\"" };
static METRIC cache_size = { GAUGE("router_cache_bytes", "Memory in the workers' caches."),
                             { WORD_LABEL("kind", cache_kinds) } };

static void meter_cache(const struct cache_key *key, int entries, int64_t bytes)
{
    metrics_add(&cache_entries, key->parent != NULL, entries);
    metrics_add(&cache_size, key->parent != NULL, bytes);
}

struct worker_state *worker_state_create(struct generation *generation, size_t cache_bytes)
{
    struct worker_state *worker_state = memory_alloc(sizeof *worker_state);
    if (!worker_state)
        return NULL;
    generation_retain(generation);
    worker_state->references = 1;
    worker_state->generation = generation;
    cache_init(&worker_state->cache, cache_bytes);
    worker_state->cache.on_change = meter_cache;
    return worker_state;
}

bool worker_state_connect(struct worker_state *worker_state, struct request_host *host,
                          const struct worker_state *previous)
{
    const struct generation *generation = worker_state->generation;
    worker_state->host = host;
    worker_state->client =
        subgraphs_connect(generation->subgraphs, host->loop, previous ? previous->client : NULL);
    if (generation->redis)
        worker_state->redis =
            redis_client_create(generation->redis, host->loop, previous ? previous->redis : NULL);
    if (!worker_state->client || (generation->redis && !worker_state->redis))
        return false;
    FEATURES_EACH (feature) {
        if (!feature->connect)
            continue;
        void *state = worker_state->states[feature->index] = memory_alloc(feature->worker_size);
        if (!state ||
            !feature->connect(state, previous ? previous->states[feature->index] : NULL, worker_state))
            return false;
    }
    return true;
}

void worker_state_activate(struct worker_state *worker_state)
{
    worker_state_release(worker_state->host->worker_state);
    worker_state->host->worker_state = worker_state;
    admission_reset(&worker_state->host->admission);
    /* Now, so that a fault shows at once and the first command is not late. */
    redis_client_connect(worker_state->redis);
    FEATURES_EACH (feature)
        if (feature->activate)
            feature->activate(worker_state->states[feature->index]);
}

static void destroy_operation(void *operation)
{
    operation_free(operation);
}

struct cache_entry *worker_state_add_operation(struct worker_state *worker_state, const struct cache_key *key,
                                               struct operation *operation)
{
    return cache_add(&worker_state->cache, key,
                     (struct cache_value){ operation, operation->arena.size, destroy_operation });
}

static void destroy_program(void *program)
{
    program_release(program);
}

struct cache_entry *worker_state_add_program(struct worker_state *worker_state, const struct cache_key *key,
                                             struct program *program)
{
    return cache_add(&worker_state->cache, key,
                     (struct cache_value){ program, program->size, destroy_program });
}

struct program *worker_state_take_ready_program(const struct worker_state *worker_state,
                                                const struct operation *operation, struct str variant)
{
    FEATURES_EACH (feature) {
        struct program *program = feature->find_program
                                      ? feature->find_program(worker_state->generation, operation, variant)
                                      : NULL;
        if (program) {
            program_retain(program);
            return program;
        }
    }
    return NULL;
}

void worker_state_release(struct worker_state *worker_state)
{
    if (!worker_state || --worker_state->references > 0)
        return;
    FEATURES_EACH (feature) {
        void *state = worker_state->states[feature->index];
        if (state && feature->disconnect)
            feature->disconnect(state);
        memory_free(state, feature->worker_size);
    }
    subgraphs_destroy(worker_state->client);
    redis_client_release(worker_state->redis);
    cache_free(&worker_state->cache);
    generation_release(worker_state->generation);
    memory_free(worker_state, sizeof *worker_state);
    /* The next generation is made on another thread, which has no use for the spares of this one. */
    memory_release_spares();
}
