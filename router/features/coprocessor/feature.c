/* Calls a service of the user's at up to eight stages of a request, by Apollo Router's protocol. */
#include <sys/param.h>

#include "net/client/origin.h"
#include "router/features/coprocessor/coprocessor.h"

enum { LOOKUP_INTERVAL_MS = 5000, MAX_CONNECTION_AGE_MS = 60 * 1000, MAX_REPLY_BYTES = 1 << 30 };

static bool has_stage(const struct generation *generation, enum stage stage)
{
    return coprocessor_settings(generation->config)->stages[stage].is_on;
}

static bool is_on(const struct generation *generation)
{
    return coprocessor_settings(generation->config)->stages_on != 0;
}

static bool sees_answers(const struct generation *generation)
{
    return has_stage(generation, STAGE_SUBGRAPH_RESPONSE);
}

static bool sees_fetches(const struct generation *generation)
{
    return has_stage(generation, STAGE_SUBGRAPH_REQUEST) || sees_answers(generation);
}

static bool sees_execution_response(const struct generation *generation)
{
    return has_stage(generation, STAGE_EXECUTION_RESPONSE);
}

static bool sees_supergraph_response(const struct generation *generation)
{
    return has_stage(generation, STAGE_SUPERGRAPH_RESPONSE);
}

static bool sees_router_response(const struct generation *generation)
{
    return has_stage(generation, STAGE_ROUTER_RESPONSE);
}

/* The request steps are all on if any stage is, since they also note how far a request has come. */
static const struct step steps[] = {
    { PHASE_IDENTIFY, is_on, .request = { .run = hook_router_request, .end = end_router_hook } },
    { PHASE_PARSE, is_on, .request = { .run = hook_supergraph_request, .end = end_request_hook } },
    { PHASE_CHECK_PLAN, is_on, .request = { .run = hook_execution_request, .end = end_request_hook } },
    { PHASE_CHECK_PLAN, is_on, .request = { .run = hook_subscription, .end = end_request_hook } },
    { PHASE_REWRITE, sees_fetches,
      .fetch = { hook_subgraph_request, NULL, cancel_fetch_hook, .state_size = sizeof(struct call *) } },
    { PHASE_BODY, sees_answers,
      .fetch = { NULL, hook_subgraph_response, cancel_fetch_hook, .state_size = sizeof(struct call *) } },
    { PHASE_PAYLOAD_HEADERS, sees_execution_response,
      .payload = { hook_execution_response, cancel_payload_hook } },
    { PHASE_PAYLOAD_HEADERS, sees_supergraph_response,
      .payload = { hook_supergraph_response, cancel_payload_hook } },
    { PHASE_PAYLOAD_HEADERS, sees_router_response, .payload = { hook_router_payload, cancel_payload_hook } },
    { PHASE_RESPOND, is_on, .response = { begin_response_hook, hook_router_response, end_response_hook } },
    { 0 },
};

/* A reply may repeat all that it was sent, with longer escapes. */
static size_t max_reply_bytes(const struct config *config, size_t sdl_bytes)
{
    const struct config_limits *limits = &config->limits;
    size_t response_bytes = limits->max_response_bytes > 0 ? limits->max_response_bytes : MAX_REPLY_BYTES;
    size_t body_bytes =
        MAX(MAX(limits->max_request_bytes, limits->max_subgraph_response_bytes), response_bytes);
    return MIN(2 * (MIN(body_bytes, MAX_REPLY_BYTES) + sdl_bytes + CONTEXT_MAX_BYTES), MAX_REPLY_BYTES);
}

static bool make_origins(struct coprocessor_origins *origins, const struct config *config, struct diag *diag)
{
    static struct http_header headers[] = {
        { STR_INIT("content-type"), STR_INIT("application/json") },
        { STR_INIT("accept"), STR_INIT("application/json") },
    };
    const struct coprocessor_settings *settings = coprocessor_settings(config);
    struct http_options options = settings->client;
    options.headers = (struct http_headers){ headers, COUNT_OF(headers) };
    options.max_answer_bytes = max_reply_bytes(config, origins->sdl.len);
    options.max_age_ms = MAX_CONNECTION_AGE_MS;
    options.lookup_interval_ms = LOOKUP_INTERVAL_MS;
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
        options.url = settings->stages[stage].url;
        unsigned first = 0;
        while (first < stage &&
               !(origins->items[first] && str_equal(settings->stages[first].url, options.url)))
            first++;
        origins->place_of[stage] = (uint8_t)first;
        struct diag cause;
        if (settings->stages[stage].is_on && first == stage &&
            !(origins->items[stage] = http_origin_create(&options, &cause)))
            return diag_fail(diag, DIAG_NO_OFFSET, "The settings of the coprocessor cannot be used. %s",
                             cause.message);
    }
    return true;
}

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    (void)previous;
    struct coprocessor_origins *origins = state;
    struct buffer sdl = buffer_in(&generation->arena);
    for (unsigned stage = 0; stage < STAGE_COUNT && sdl.len == 0; stage++)
        if (coprocessor_settings(generation->config)->stages[stage].sdl)
            json_write_string(&sdl, buffer_str(&build->inputs->supergraph.text));
    origins->sdl = buffer_str(&sdl);
    return sdl.failed ? diag_out_of_memory(&build->diag)
                      : make_origins(origins, generation->config, &build->diag);
}

static void destroy(void *state)
{
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
        http_origin_destroy(((struct coprocessor_origins *)state)->items[stage]);
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    const struct coprocessor_origins *origins = worker_state->generation->states[coprocessor_feature.index];
    struct coprocessor_clients *clients = state;
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
        if (origins->items[stage] &&
            !(clients->items[stage] = http_client_create(origins->items[stage], worker_state->host->loop)))
            return false;
    return true;
}

static void disconnect(void *state)
{
    for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
        http_client_destroy(((struct coprocessor_clients *)state)->items[stage]);
}

struct feature coprocessor_feature = {
    .settings = &coprocessor_table,
    .steps = steps,
    .generation_size = sizeof(struct coprocessor_origins),
    .create = create,
    .destroy = destroy,
    .worker_size = sizeof(struct coprocessor_clients),
    .connect = connect_worker,
    .disconnect = disconnect,
};
