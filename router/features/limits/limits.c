/* The steps that hold requests to the router's rate, each client to its own rate and concurrency, operations
 * to a kind and a shape, and fetches to their subgraph's rate and concurrency. */
#include "base/arena.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/list.h"
#include "base/log.h"
#include "net/redis/client.h"
#include "router/config/config.h"
#include "router/config/quantity.h"
#include "router/core/fetch.h"
#include "router/features/limits/counters.h"
#include "router/features/limits/settings.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"

/* A limit on a rate or, with no interval, on what is in flight. */
struct limiter {
    struct counters *counters; /* NULL if there is no such limit; they carry over a reload */
    struct config_rate rate;
    struct str name, key; /* the second in Redis; a client's goes on from it */
};

/* Each subgraph has two more, in the order of the first two. */
enum { LIMITER_RATE, LIMITER_IN_FLIGHT, LIMITER_CLIENT_RATE, LIMITERS_OF_ROUTER };

/* A generation's. Immutable, but for the counters. */
struct limiters {
    VEC(struct limiter) all;
    struct generation *generation;
    const struct limiters *previous; /* while it is made */
};

static void add_limiter(struct limiters *limiters, struct config_rate rate, uint32_t max_clients,
                        const char *kind, struct str subgraph)
{
    struct arena *arena = &limiters->generation->arena;
    struct str namespace = limiters->generation->config->redis.namespace;
    struct str name = arena_format(arena, "%s%.*s", kind, STR_ARG(subgraph));
    struct str key = namespace.len > 0 ? arena_format(arena, "%.*s:%s", STR_ARG(namespace), name.ptr) : name;
    VEC_PUSH(arena, limiters->all, ((struct limiter){ NULL, rate, name, key }));
    if (rate.capacity == 0)
        return;
    struct counters *carried = NULL;
    VEC_EACH (old, limiters->previous->all) {
        /* Clients make room in the order of their windows, which must therefore be equally long. */
        if (str_equal(old.name, name) && (max_clients == 0 || old.rate.interval_ms == rate.interval_ms))
            carried = old.counters;
    }
    if (!(limiters->all.items[limiters->all.count - 1].counters = counters_create(max_clients, carried)))
        guard_stop(GUARD_OUT_OF_MEMORY);
}

static void add_limiters(void *context)
{
    struct limiters *limiters = context;
    const struct generation *generation = limiters->generation;
    const struct limit_settings *rates = limit_settings(generation->config);
    add_limiter(limiters, rates->global, 0, "rate:router", STR(""));
    add_limiter(limiters, (struct config_rate){ rates->client_concurrency, 0 }, rates->max_clients, "client",
                STR(""));
    add_limiter(limiters, rates->client, rates->max_clients, "rate:client", STR(""));
    VEC_EACH (subgraph, generation->schema->subgraphs) {
        const struct subgraph_limits *own =
            limit_settings_for(generation->subgraph_settings[subgraph->index]);
        add_limiter(limiters, own->rate, 0, "rate:subgraph:", subgraph->name);
        add_limiter(limiters, (struct config_rate){ own->max_fetches_in_flight, 0 }, 0,
                    "subgraph:", subgraph->name);
    }
}

/* One request's place under a rate limit.
 *
 * The process always counts for itself, and refuses without asking once its own count is full. Otherwise, if
 * there is a Redis, that decides, and the process adopts its count. So when Redis gives no answer, each
 * replica carries on from the last count that it knew.
 *
 * Workers share the windows, so these run on the real clock: a busy loop's lags, and would end them early. */

enum permit_state { PERMIT_WAITING, PERMIT_GRANTED, PERMIT_REFUSED };

/* Set the first members, and leave the rest zero. */
struct permit {
    const struct limiter *limiter;
    struct redis_client *redis; /* may be NULL, and becomes so if it has not counted the request */
    struct request *request;    /* this or the fetch is resumed, if it has had to wait */
    struct fetch *fetch;

    enum permit_state state;
    struct rate_window window;
    struct redis_call call;
};

static METRIC untracked_requests = { COUNTER(
    "router_untracked_client_requests_total",
    "Requests of clients that the rate limit had no room to tell apart.") };

enum { CLIENT_DIGITS = 32 };

/* Takes a capacity and an interval. Gives the new count, or 0 if the window is full, and the time left. The
 * key expires by Redis's clock, so replicas need not agree on the time. */
static const struct str take_script = STR_INIT(
    "local n = 0 "
    "if tonumber(redis.call('GET', KEYS[1]) or 0) < tonumber(ARGV[1]) then n = redis.call('INCR', KEYS[1]) "
    "end "
    "local left = redis.call('PTTL', KEYS[1]) "
    "if left < 0 or left > tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) left = ARGV[2] end "
    "return n .. ' ' .. left");

static const struct str give_back_script =
    STR_INIT("if tonumber(redis.call('GET', KEYS[1]) or 0) > 0 then redis.call('DECR', KEYS[1]) end");

static void on_reply(struct redis_call *call, const struct redis_reply *reply)
{
    struct permit *permit = CONTAINER_OF(call, struct permit, call);
    const struct config_rate rate = permit->limiter->rate;
    struct str rest = reply->text;
    uint64_t count;
    uint64_t left_ms;
    permit->state = PERMIT_GRANTED;
    if (reply->kind == REDIS_TEXT && quantity_parse(QUANTITY_COUNT, str_cut(&rest, ' '), &count) &&
        quantity_parse(QUANTITY_COUNT, rest, &left_ms) && count <= rate.capacity &&
        left_ms <= rate.interval_ms) {
        permit->state = count > 0 ? PERMIT_GRANTED : PERMIT_REFUSED;
        permit->window.ends_ms = clock_monotonic_ms() + left_ms;
        counters_align(permit->limiter->counters, permit->window,
                       count > 0 ? (uint32_t)count : rate.capacity);
    } else {
        permit->redis = NULL;
    }
    if (permit->request)
        request_resume(permit->request);
    else
        fetch_resume(permit->fetch);
}

static bool ask_redis(struct permit *permit, struct str client)
{
    struct buffer key = { 0 };
    buffer_append(&key, permit->limiter->key);
    if (permit->window.client == CLIENT_OVERFLOW) {
        buffer_append(&key, STR(":overflow"));
    } else if (permit->window.client != CLIENT_NAMELESS) {
        /* A name may be a secret, and of any length, so Redis gets its digest. */
        char hex[DIGEST_HEX_BYTES];
        struct digest digest = digest_of(client);
        buffer_format(&key, ":%.*s", CLIENT_DIGITS, digest_to_hex(&digest, hex).ptr);
    }
    char capacity[BUFFER_DECIMAL_BYTES];
    char interval[BUFFER_DECIMAL_BYTES];
    const struct str words[] = {
        STR("EVAL"),
        take_script,
        STR("1"),
        buffer_str(&key),
        buffer_decimal(capacity, permit->limiter->rate.capacity),
        buffer_decimal(interval, permit->limiter->rate.interval_ms),
    };
    permit->call.done = on_reply;
    bool is_sent = !key.failed && redis_send(permit->redis, words, COUNT_OF(words), &permit->call);
    buffer_free(&key);
    return is_sent;
}

/* Sets the state. `client` is empty for a limit that all share, and for a client without a name. */
static void permit_ask(struct permit *permit, struct str client)
{
    const struct limiter *limiter = permit->limiter;
    bool has_room = counters_take(limiter->counters, counters_client(client), limiter->rate,
                                  clock_monotonic_ms(), &permit->window);
    if (permit->window.client == CLIENT_OVERFLOW)
        metrics_add(&untracked_requests, 0, 1);
    permit->state = has_room ? PERMIT_GRANTED : PERMIT_REFUSED;
    if (has_room && permit->redis && ask_redis(permit, client))
        permit->state = PERMIT_WAITING;
    else
        permit->redis = NULL;
}

/* For a granted permit, of no client, whose request did not run after all. */
static void permit_give_back(struct permit *permit)
{
    if (clock_monotonic_ms() >= permit->window.ends_ms)
        return;
    counters_give_back(permit->limiter->counters, permit->window);
    const struct str words[] = { STR("EVAL"), give_back_script, STR("1"), permit->limiter->key };
    if (permit->redis)
        redis_send(permit->redis, words, COUNT_OF(words), NULL);
}

/* For a refused permit: the seconds until its window ends, at least 1. */
static uint32_t permit_retry_after_s(const struct permit *permit)
{
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t left_ms = permit->window.ends_ms > now_ms ? permit->window.ends_ms - now_ms : 1;
    return (uint32_t)((left_ms + MS_PER_SECOND - 1) / MS_PER_SECOND);
}

extern struct feature limits_feature;

enum edge_limit {
    LIMIT_RATE,
    LIMIT_CLIENT_CONCURRENCY,
    LIMIT_CLIENT_RATE,
    LIMIT_MUTATIONS,
    LIMIT_DEPTH,
    LIMIT_HEIGHT,
    LIMIT_ROOT_FIELDS,
    LIMIT_ALIASES,
};

static const char *const limit_names[] = { "global_rate_limit", "client_concurrency_limit",
                                           "client_rate_limit", "forbid_mutations",
                                           "max_depth",         "max_height",
                                           "max_root_fields",   "max_aliases" };
static METRIC limited_requests = { LIMITED_REQUESTS, { WORD_LABEL("limit", limit_names) } };
static METRIC warnings = {
    COUNTER("router_limit_warnings_total", "Requests that only warn_only let through."),
    { { "limit", LABEL_WORD, limit_names + LIMIT_DEPTH, .word_count = COUNT_OF(limit_names) - LIMIT_DEPTH } }
};
static METRIC rate_limited_fetches = { COUNTER("router_subgraph_rate_limited_requests_total",
                                               "Fetches that the subgraph's rate limit refused."),
                                       { SUBGRAPH_LABEL } };
static METRIC crowded_out_fetches = { COUNTER("router_subgraph_concurrency_limited_requests_total",
                                              "Fetches that the subgraph's concurrency limit refused."),
                                      { SUBGRAPH_LABEL } };

static const struct limiter *limiters_of(const struct generation *generation)
{
    return ((const struct limiters *)generation->states[limits_feature.index])->all.items;
}

static const struct limiter *subgraph_limiters(const struct generation *generation, size_t subgraph)
{
    return &limiters_of(generation)[LIMITERS_OF_ROUTER + 2 * subgraph];
}

/* Only for a request that meets one of these limits. */
struct request_rates {
    struct permit global, client;
    struct counter *in_flight;
};

static struct request_rates *rates_of(const struct request *request)
{
    return request->states[limits_feature.index];
}

static enum step_result refuse(struct request *request, enum edge_limit limit, uint32_t retry_after_s,
                               const char *message)
{
    /* Otherwise a client that is past its own limit could still use up everyone's. */
    if (limit != LIMIT_RATE && rates_of(request)->global.request)
        permit_give_back(&rates_of(request)->global);
    metrics_add(&limited_requests, limit, 1);
    request->retry_after_s = retry_after_s;
    const char *code =
        limit == LIMIT_CLIENT_CONCURRENCY ? "REQUEST_CONCURRENCY_LIMITED" : "REQUEST_RATE_LIMITED";
    return request_refuse_with(request, limit == LIMIT_RATE ? OUTCOME_OVERLOADED : OUTCOME_RATE_LIMITED, code,
                               DIAG_NO_OFFSET, message);
}

/* NULL if memory ran out. */
static struct request_rates *need_rates(struct request *request)
{
    struct request_rates *rates = rates_of(request);
    return rates ? rates : request_add_state(request, &limits_feature, sizeof *rates);
}

/* Asks only the first time. */
static enum step_result ask(struct request *request, struct permit *permit, const struct limiter *limiter,
                            struct str client, enum edge_limit limit, const char *refusal)
{
    if (!permit->request) {
        *permit = (struct permit){ limiter, request->worker_state->redis, .request = request };
        permit_ask(permit, client);
    }
    if (permit->state == PERMIT_REFUSED)
        return refuse(request, limit, permit_retry_after_s(permit), refusal);
    return permit->state == PERMIT_GRANTED ? STEP_CONTINUE : STEP_SUSPEND;
}

static enum step_result limit_rate(struct request *request)
{
    struct request_rates *rates = need_rates(request);
    if (!rates)
        return request_refuse_for_memory(request);
    return ask(request, &rates->global, &limiters_of(request->worker_state->generation)[LIMITER_RATE],
               STR(""), LIMIT_RATE,
               "The router is getting too many requests (traffic_shaping.router.global_rate_limit). "
               "Try again later.");
}

/* A repeated header names no client: the router might count one value, and a subgraph believe the other. */
static struct str client_name(const struct request *request, const struct config_client_key *key,
                              struct remote *address)
{
    if (key->is_address) {
        *address = requester_address(request->requester, request_config(request));
        return remote_network(address);
    }
    if (key->claim.len > 0)
        return caller_claim_text(request->caller, key->claim);
    const struct http_header *header = http_headers_find(request->headers, key->header);
    if (!header)
        return STR("");
    uint32_t next = (uint32_t)(header - request->headers.items) + 1;
    const struct http_headers rest = { request->headers.items + next, request->headers.count - next };
    return http_headers_find(rest, key->header) ? STR("") : header->value;
}

static enum step_result limit_by(struct request *request, bool is_address)
{
    struct remote address;
    const struct limiter *limiters = limiters_of(request->worker_state->generation);
    const struct limit_settings *config = limit_settings(request_config(request));
    struct request_rates *rates = need_rates(request);
    if (!rates)
        return request_refuse_for_memory(request);
    if (limiters[LIMITER_IN_FLIGHT].counters && config->concurrency_key.is_address == is_address &&
        !rates->in_flight) {
        uint64_t client = counters_client(client_name(request, &config->concurrency_key, &address));
        rates->in_flight =
            counters_enter(limiters[LIMITER_IN_FLIGHT].counters, client, config->client_concurrency);
        if (!rates->in_flight)
            return refuse(request, LIMIT_CLIENT_CONCURRENCY, 1,
                          "This client has too many requests in flight "
                          "(traffic_shaping.router.client_concurrency_limit). Try again later.");
    }
    if (!limiters[LIMITER_CLIENT_RATE].counters || config->client_key.is_address != is_address)
        return STEP_CONTINUE;
    return ask(request, &rates->client, &limiters[LIMITER_CLIENT_RATE],
               client_name(request, &config->client_key, &address), LIMIT_CLIENT_RATE,
               "This client has sent too many requests (traffic_shaping.router.client_rate_limit). "
               "Try again later.");
}

/* It comes before the caller is identified, which may take a call or a signature. A WebSocket's greeting
 * counts only where that is so. */
static enum step_result limit_address(struct request *request)
{
    return request->response || request_config(request)->tokens.are_verified ? limit_by(request, true)
                                                                             : STEP_CONTINUE;
}

static enum step_result limit_client(struct request *request)
{
    return limit_by(request, false);
}

/* For each of those steps, so it may run again. */
static void end_rates(struct request *request)
{
    struct request_rates *rates = rates_of(request);
    if (!rates)
        return;
    redis_cancel(&rates->global.call);
    redis_cancel(&rates->client.call);
    if (rates->in_flight)
        counters_leave(limiters_of(request->worker_state->generation)[LIMITER_IN_FLIGHT].counters,
                       rates->in_flight);
    rates->in_flight = NULL;
}

struct check {
    struct config_bound bound;
    uint32_t measured;
    enum edge_limit limit;
    const char *code, *what;
};

static enum step_result limit_operation(struct request *request)
{
    const struct limit_settings *limits = limit_settings(request_config(request));
    if (limits->forbid_mutations && request->operation->definition->kind == OPERATION_MUTATION) {
        metrics_add(&limited_requests, LIMIT_MUTATIONS, 1);
        /* This outcome has status 400 under either media type, as Apollo Router gives. */
        return request_refuse_with(request, OUTCOME_MALFORMED, "MUTATION_FORBIDDEN", DIAG_NO_OFFSET,
                                   "Mutations are forbidden (forbid_mutations).");
    }
    const struct operation_measures *measures = &request->operation->measures;
    const struct check checks[] = {
        { limits->max_depth, measures->depth, LIMIT_DEPTH, "MAX_DEPTH_LIMIT", "depth" },
        { limits->max_height, measures->height, LIMIT_HEIGHT, "MAX_HEIGHT_LIMIT", "height" },
        { limits->max_root_fields, measures->root_fields, LIMIT_ROOT_FIELDS, "MAX_ROOT_FIELDS_LIMIT",
          "number of root fields" },
        { limits->max_aliases, measures->aliases, LIMIT_ALIASES, "MAX_ALIASES_LIMIT", "number of aliases" },
    };
    struct request_errors errors = { .arena = request->arena };
    for (const struct check *check = checks; check < checks + COUNT_OF(checks); check++) {
        if (!check->bound.is_set || check->measured <= check->bound.value)
            continue;
        if (limits->warn_only) {
            metrics_add(&warnings, check->limit - LIMIT_DEPTH, 1);
            log_limited(LOG_LEVEL_WARN, "An operation exceeds a limit, but runs because of limits.warn_only",
                        LOG_TEXT("limit", limit_names[check->limit]), LOG_INT("max", check->bound.value),
                        LOG_INT("measured", check->measured),
                        LOG_STR("operation_name", request->operation->definition->name.text));
            continue;
        }
        metrics_add(&limited_requests, check->limit, 1);
        request_errors_add(&errors, check->code, DIAG_NO_OFFSET,
                           "The operation's %s is %s%u, which exceeds the limit of %u (limits.%s).",
                           check->what, check->measured == UINT32_MAX ? "at least " : "", check->measured,
                           check->bound.value, limit_names[check->limit]);
    }
    return errors.count > 0 || errors.out_of_memory ? request_refuse(request, OUTCOME_INVALID, &errors)
                                                    : STEP_CONTINUE;
}

static const struct limiter *limiter_for(const struct fetch *fetch, int which)
{
    return &subgraph_limiters(fetch->worker_state->generation, fetch->subgraph)[which];
}

static enum step_result refuse_fetch(struct fetch *fetch, const struct metric *metric, const char *code,
                                     struct str reason, uint32_t retry_after_s)
{
    metrics_add(metric, fetch_link(fetch)->endpoint->label, 1);
    return fetch_answer(
        fetch, &(struct fetch_result){
                   .code = code, .reason = reason, .is_unsent = true, .retry_after_s = retry_after_s });
}

static enum step_result enter_subgraph(struct fetch *fetch, void *state)
{
    const struct limiter *limiter = limiter_for(fetch, LIMITER_IN_FLIGHT);
    struct counter **entry = state;
    *entry = counters_enter(limiter->counters, CLIENT_NAMELESS, limiter->rate.capacity);
    return *entry ? STEP_CONTINUE
                  : refuse_fetch(fetch, &crowded_out_fetches, "REQUEST_CONCURRENCY_LIMITED",
                                 STR("it has too many requests in flight"), 1);
}

static void leave_subgraph(struct fetch *fetch, void *state)
{
    counters_leave(limiter_for(fetch, LIMITER_IN_FLIGHT)->counters, *(struct counter **)state);
}

static enum step_result return_from_subgraph(struct fetch *fetch, void *state)
{
    leave_subgraph(fetch, state);
    return STEP_CONTINUE;
}

struct fetch_permit {
    struct permit permit;
    struct timer deadline;
};

static void on_fetch_deadline(struct timer *timer)
{
    fetch_resume(CONTAINER_OF(timer, struct fetch_permit, deadline)->permit.fetch);
}

static void stop_asking(struct fetch *fetch, void *state)
{
    struct fetch_permit *own = state;
    redis_cancel(&own->permit.call);
    loop_cancel_timer(fetch->worker_state->host->loop, &own->deadline);
}

static enum step_result limit_fetch_rate(struct fetch *fetch, void *state)
{
    struct fetch_permit *own = state;
    if (!own->permit.fetch) {
        own->permit =
            (struct permit){ limiter_for(fetch, LIMITER_RATE), fetch->worker_state->redis, .fetch = fetch };
        own->deadline.on_expiry = on_fetch_deadline;
        permit_ask(&own->permit, STR(""));
        struct loop *loop = fetch->worker_state->host->loop;
        if (own->permit.state == PERMIT_WAITING && fetch->outgoing.deadline_ms > loop_now_ms(loop)) {
            loop_arm_timer(loop, &own->deadline, fetch->outgoing.deadline_ms - loop_now_ms(loop));
            return STEP_SUSPEND;
        }
    }
    stop_asking(fetch, own);
    if (own->permit.state == PERMIT_GRANTED)
        return STEP_CONTINUE;
    if (own->permit.state == PERMIT_REFUSED)
        return refuse_fetch(fetch, &rate_limited_fetches, "REQUEST_RATE_LIMITED",
                            STR("its rate limit has been reached"), permit_retry_after_s(&own->permit));
    const struct str reason = STR("the request timed out while Redis was asked about the rate limit");
    subgraph_log_failure(fetch_link(fetch), reason);
    return fetch_answer(
        fetch, &(struct fetch_result){
                   .code = "GATEWAY_TIMEOUT", .reason = reason, .timed_out = true, .is_unsent = true });
}

static bool has_global_rate(const struct generation *generation)
{
    return limiters_of(generation)[LIMITER_RATE].counters;
}

static bool has_client_limit(const struct generation *generation)
{
    return limiters_of(generation)[LIMITER_CLIENT_RATE].counters ||
           limiters_of(generation)[LIMITER_IN_FLIGHT].counters;
}

static bool has_address_limit(const struct generation *generation)
{
    const struct limit_settings *settings = limit_settings(generation->config);
    return settings->client_key.is_address || settings->concurrency_key.is_address;
}

static bool has_operation_limit(const struct generation *generation)
{
    return limit_settings(generation->config)->forbid_mutations || generation->operation_options.is_measured;
}

static bool has_concurrency(const struct generation *generation, uint32_t subgraph)
{
    return subgraph_limiters(generation, subgraph)[LIMITER_IN_FLIGHT].counters;
}

static bool has_rate(const struct generation *generation, uint32_t subgraph)
{
    return subgraph_limiters(generation, subgraph)[LIMITER_RATE].counters;
}

static const struct step steps[] = {
    { PHASE_ADMIT, has_global_rate, .request = { limit_rate, end_rates, .is_skipped_on_recheck = true } },
    { PHASE_IDENTIFY, has_address_limit,
      .request = { limit_address, end_rates, .is_skipped_on_recheck = true } },
    { PHASE_THROTTLE, has_client_limit,
      .request = { limit_client, end_rates, .is_skipped_on_recheck = true } },
    { PHASE_CHECK_OPERATION, has_operation_limit, .request.run = limit_operation },
    { PHASE_LIMIT, .fetch = { enter_subgraph, return_from_subgraph, leave_subgraph, sizeof(struct counter *),
                              .applies_to = has_concurrency } },
    { PHASE_LIMIT,
      .fetch = { limit_fetch_rate, NULL, stop_asking, sizeof(struct fetch_permit), .applies_to = has_rate } },
    { 0 },
};

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    const struct limit_settings *limits = limit_settings(generation->config);
    generation->operation_options.is_measured |= limits->max_depth.is_set || limits->max_height.is_set ||
                                                 limits->max_aliases.is_set || limits->max_root_fields.is_set;
    static const struct limiters none;
    *(struct limiters *)state =
        (struct limiters){ .generation = generation, .previous = previous ? previous : &none };
    return guard_run(GUARD_UNLIMITED, add_limiters, state) == GUARD_DONE || diag_out_of_memory(&build->diag);
}

static void destroy(void *state)
{
    VEC_EACH (limiter, ((struct limiters *)state)->all)
        counters_release(limiter.counters);
}

struct feature limits_feature = {
    .settings = &limits_table,
    .steps = steps,
    .generation_size = sizeof(struct limiters),
    .create = create,
    .destroy = destroy,
};
