#include "router/core/generation.h"

#include <assert.h>

#include "base/hash.h"
#include "base/memory.h"
#include "net/redis/client.h"
#include "net/tls_context.h"
#include "router/config/config.h"
#include "router/config/setting.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"

static const char *const redis_events[] = { "ok", "error", "no_answer", "not_sent" };
static METRIC redis_commands = { COUNTER("router_redis_commands_total",
                                         "Commands for Redis, by what came of them."),
                                 { WORD_LABEL("result", redis_events) } };
static METRIC redis_connections = { GAUGE("router_redis_open_connections", "Working connections to Redis.") };

static METRIC schema_loads = { HISTOGRAM("apollo.router.schema.load.duration",
                                         "Seconds to load a supergraph.") };

_Static_assert((int)MAX_FEATURES <= (int)CONFIG_MAX_TABLES, "Raise CONFIG_MAX_TABLES.");
const struct settings_table *feature_tables[MAX_FEATURES + 1];

static bool is_kept_by_response(const struct step *step)
{
    return step->phase >= PHASE_RECORD && step->phase <= PHASE_COMPLETE &&
           (step->response.send || step->response.end);
}

__attribute__((constructor)) static void number_features(void)
{
    const struct settings_table **table = feature_tables;
    unsigned response_steps = 0;
    FEATURES_EACH (feature) {
        for (const struct step *step = feature->steps; step && step->phase != PHASE_NONE; step++)
            response_steps += is_kept_by_response(step);
        feature->index = (unsigned)(feature_at - features);
        if (feature->settings) {
            feature->settings->index = feature->index;
            *table++ = feature->settings;
        }
    }
    /* Here it fails in every test, and not only under a config that has them all on. */
    assert(response_steps <= RESPONSE_MAX_STEPS);
}

/* Which of the steps that are on a chain has. */
struct choice {
    enum phase first, last;
    bool is_recheck;
    uint32_t subgraph; /* of a fetch chain */
};

static bool is_chosen(const struct step *step, const struct generation *generation, struct choice choice)
{
    if (choice.is_recheck && step->request.is_skipped_on_recheck)
        return false;
    if (choice.first == PHASE_GUARD && step->fetch.applies_to &&
        !step->fetch.applies_to(generation, choice.subgraph))
        return false;
    return !step->is_on || step->is_on(generation);
}

static step_chain make_chain(struct generation *generation, struct choice choice)
{
    VEC(const struct step *) steps = { 0 };
    for (enum phase phase = choice.first; phase <= choice.last; phase++) {
        FEATURES_EACH (feature) {
            for (const struct step *step = feature->steps; step && step->phase != PHASE_NONE; step++)
                if (step->phase == phase && is_chosen(step, generation, choice))
                    VEC_PUSH(&generation->arena, steps, step);
        }
    }
    VEC_PUSH(&generation->arena, steps, NULL);
    return steps.items;
}

#define CHAIN(from, ...) make_chain(generation, (struct choice){ .first = from, .last = __VA_ARGS__ })

static void make_chains(void *context)
{
    struct generation *generation = context;
    generation->chains = (struct chains){
        .request = CHAIN(PHASE_ADMIT, PHASE_EXECUTE),
        .recheck = CHAIN(PHASE_ADMIT, PHASE_CHECK_PLAN, .is_recheck = true),
        .identify = CHAIN(PHASE_IDENTIFY, PHASE_IDENTIFY),
        .execute = CHAIN(PHASE_EXECUTE, PHASE_EXECUTE),
        .fetch = ARENA_ARRAY(&generation->arena, struct fetch_chain, generation->subgraphs->count),
        .payload = CHAIN(PHASE_WRITTEN, PHASE_GATHER),
        .event = CHAIN(PHASE_EXTEND, PHASE_EXTEND),
        .response = CHAIN(PHASE_RECORD, PHASE_COMPLETE),
        .serve = CHAIN(PHASE_SERVE, PHASE_SERVE),
        .add_headers = CHAIN(PHASE_ADD_HEADERS, PHASE_ADD_HEADERS),
        .socket = CHAIN(PHASE_SOCKET, PHASE_SOCKET),
    };
    for (uint32_t i = 0; i < generation->subgraphs->count; i++) {
        struct fetch_chain *chain = &generation->chains.fetch[i];
        chain->steps = CHAIN(PHASE_GUARD, PHASE_SEND, .subgraph = i);
        for (step_chain step = chain->steps; *step; step++)
            chain->state_size += fetch_step_size(*step);
    }
}

struct operation_options config_operation_options(const struct config *config)
{
    return (struct operation_options){
        .parse = { config->limits.parser_max_tokens, config->limits.parser_max_recursion },
        .max_steps = config->limits.max_validation_steps,
        .max_selections = config->limits.max_recursive_selections,
        .allows_introspection = config->introspection,
        .limits_introspection_depth = config->limits.introspection_max_depth,
        .is_measured = config->reads_measures,
    };
}

struct plan_options config_plan_options(const struct config *config, const struct schema *schema,
                                        struct arena *arena)
{
    bool *enabled = ARENA_ARRAY(arena, bool, schema->labels.count);
    VEC_EACH (label, schema->labels)
        enabled[label->index] = config_strings_contain(config->enabled_labels, label->name);
    bool *unbatched = ARENA_ARRAY(arena, bool, schema->subgraphs.count);
    bool *unverified = ARENA_ARRAY(arena, bool, schema->subgraphs.count);
    bool *cached = ARENA_ARRAY(arena, bool, schema->subgraphs.count);
    VEC_EACH (subgraph, schema->subgraphs) {
        const struct config_subgraph *settings = config_subgraph(config, subgraph->name);
        cached[subgraph->index] = settings->cache.enabled;
        unbatched[subgraph->index] = !settings->batch_entity_fetches;
        unverified[subgraph->index] = !settings->verify_entity_keys;
    }
    return (struct plan_options){
        .max_steps = config->limits.max_planning_steps,
        .enabled_labels = enabled,
        .unbatched_subgraphs = unbatched,
        .unverified_subgraphs = unverified,
        .cached_subgraphs = config->caches_responses ? cached : NULL,
    };
}

static struct execution_options config_execution_options(const struct config *config,
                                                         const struct schema *schema, struct arena *arena)
{
    struct error_policy *policies = ARENA_ARRAY(arena, struct error_policy, schema->subgraphs.count);
    VEC_EACH (subgraph, schema->subgraphs)
        policies[subgraph->index] = config_subgraph(config, subgraph->name)->errors;
    return (struct execution_options){
        .error_policies = policies,
        .max_response_bytes = config->limits.max_response_bytes,
        .max_errors = config->limits.max_errors,
        .hides_violations = !config->reports_coercion_errors,
        .recent_faults = ARENA_NEW(arena, struct recent_faults),
    };
}

static void derive_options(void *context)
{
    struct generation *generation = context;
    const struct schema *schema = generation->schema;
    const struct config *config = generation->config;
    struct arena *arena = &generation->arena;
    generation->operation_options = config_operation_options(config);
    generation->plan_options = config_plan_options(config, schema, arena);
    generation->execution_options = config_execution_options(config, schema, arena);
    generation->subgraph_settings =
        ARENA_ARRAY(arena, const struct config_subgraph *, schema->subgraphs.count);
    VEC_EACH (subgraph, schema->subgraphs)
        generation->subgraph_settings[subgraph->index] = config_subgraph(config, subgraph->name);
}

static void count_redis_event(enum redis_event event)
{
    if (event == REDIS_EVENT_CONNECTED || event == REDIS_EVENT_DISCONNECTED)
        metrics_add(&redis_connections, 0, event == REDIS_EVENT_CONNECTED ? 1 : -1);
    else
        metrics_add(&redis_commands, event, 1);
}

bool generation_open_redis(struct redis_server **server, const struct config_redis *config,
                           struct redis_server *previous, struct generation_build *build)
{
    if (!config->server.url.ptr)
        return true;
    struct redis_options options = config->server;
    options.count = count_redis_event;
    *server = redis_server_create(&options, previous, &build->diag);
    if (!*server || build->previous || !config->required_to_start || redis_probe(*server))
        return *server != NULL;
    build->faulty = NULL;
    return diag_fail(&build->diag, DIAG_NO_OFFSET,
                     "Redis at %.*s is not available, and required_to_start is set.",
                     STR_ARG((*server)->name));
}

static bool create_states(struct generation *generation, struct generation_build *build)
{
    FEATURES_EACH (feature) {
        void **state = &generation->states[feature->index];
        if (feature->generation_size > 0 && !(*state = memory_alloc(feature->generation_size)))
            return diag_out_of_memory(&build->diag);
        const void *previous = build->previous ? build->previous->states[feature->index] : NULL;
        if (feature->create ? !feature->create(*state, previous, generation, build)
                            : feature->check && !feature->check(build->inputs, &build->diag))
            return false;
    }
    return true;
}

static bool fill(struct generation *generation, struct generation_build *build)
{
    const struct config *config = generation->config;
    const struct generation *previous = build->previous;
    struct diag *diag = &build->diag;
    if (guard_run(GUARD_UNLIMITED, derive_options, generation) != GUARD_DONE)
        return diag_out_of_memory(diag);
    generation->subgraphs =
        subgraphs_create(generation->schema, config, previous ? previous->subgraphs : NULL, diag);
    if (!generation->subgraphs ||
        (config->tls.key.ptr && !(generation->tls = tls_context_create(&config->tls, diag))))
        return false;
    return generation_open_redis(&generation->redis, &config->redis, previous ? previous->redis : NULL,
                                 build) &&
           create_states(generation, build) &&
           (guard_run(GUARD_UNLIMITED, make_chains, generation) == GUARD_DONE || diag_out_of_memory(diag));
}

struct generation *generation_create(struct generation_build *build)
{
    struct inputs *inputs = build->inputs;
    build->faulty = &inputs->supergraph;
    struct generation *generation = memory_alloc(sizeof *generation);
    if (!generation) {
        diag_out_of_memory(&build->diag);
        return NULL;
    }
    atomic_init(&generation->references, 1);
    series_observe(series_of(&schema_loads, 0, 0, 0), (double)inputs->schema_load_ns);
    generation->schema = inputs->schema;
    generation->config = inputs->config;
    generation->supergraph_hash = hash_bytes(buffer_str(&inputs->supergraph.text), 0);
    if (fill(generation, build)) {
        inputs->schema = NULL;
        inputs->config = NULL;
        return generation;
    }
    /* They stay with the inputs, since the faulty file's path may lie in the config. */
    generation->schema = NULL;
    generation->config = NULL;
    generation_release(generation);
    return NULL;
}

bool generation_check(const struct inputs *inputs, struct diag *diag)
{
    struct subgraphs *subgraphs = subgraphs_create(inputs->schema, inputs->config, NULL, diag);
    if (!subgraphs)
        return false;
    subgraphs_destroy(subgraphs);
    FEATURES_EACH (feature)
        if (feature->check && !feature->check(inputs, diag))
            return false;
    return true;
}

void generation_announce(const struct generation *generation, const struct config *previous)
{
    FEATURES_EACH (feature)
        if (feature->announce)
            feature->announce(generation, previous);
}

void generation_retain(struct generation *generation)
{
    atomic_fetch_add_explicit(&generation->references, 1, memory_order_relaxed);
}

void generation_release(struct generation *generation)
{
    if (!generation || atomic_fetch_sub_explicit(&generation->references, 1, memory_order_acq_rel) > 1)
        return;
    FEATURES_EACH (feature) {
        void *state = generation->states[feature->index];
        if (state && feature->destroy)
            feature->destroy(state);
        memory_free(state, feature->generation_size);
    }
    tls_context_free(generation->tls);
    redis_server_release(generation->redis);
    subgraphs_destroy(generation->subgraphs);
    arena_free(&generation->arena);
    config_free(generation->config);
    schema_free(generation->schema);
    memory_free(generation, sizeof *generation);
}
