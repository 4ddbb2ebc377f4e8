/* The core's steps that run a request's program: the last of the request chain, which starts fetches and
 * writes payloads, and the two of the fetch chain that every fetch passes. */
#include <sys/param.h>

#include "base/log.h"
#include "base/simd.h"
#include "router/core/fetch.h"
#include "router/metrics/metrics.h"

static METRIC reused_entities = { COUNTER("router_reused_entities_total",
                                          "Entities whose fields the same query had fetched already.") };

static METRIC deferring_operations = { COUNTER("apollo.router.operations.defer",
                                               "Operations that were answered in parts.") };

static bool has_succeeded(const struct fetch_result *result)
{
    return result->status / 100 == 2;
}

static void log_answer(const struct fetch *fetch)
{
    const struct fetch_result *result = fetch->result;
    struct str name = fetch_link(fetch)->endpoint->name;
    if (fetch->verdict == ANSWER_MALFORMED)
        log_limited(LOG_LEVEL_WARN, "A subgraph's answer is not a GraphQL response",
                    LOG_STR("subgraph", name), LOG_INT("status", result->status),
                    LOG_STR("content_type", result->content_type), LOG_INT("bytes", result->body->bytes.len));
    else if (fetch->verdict == ANSWER_ILL_FITTING)
        log_limited(LOG_LEVEL_WARN, "A subgraph's answer does not fit its schema", LOG_STR("subgraph", name),
                    LOG_INT("status", result->status), LOG_STR("content_type", result->content_type));
    else if (!has_succeeded(result))
        log_limited(LOG_LEVEL_WARN, "A subgraph answered with a status other than 2xx",
                    LOG_STR("subgraph", name), LOG_INT("status", result->status));
    else
        log_debug("A subgraph reported errors", LOG_STR("subgraph", name), LOG_INT("status", result->status));
}

/* Gives the execution the result. */
static ALWAYS_INLINE void settle(struct fetch *fetch)
{
    struct request *request = fetch->request;
    const struct fetch_result *result = fetch->result;
    fetch->is_settled = true;
    if (result->body) {
        request->held_bytes += result->body->storage.capacity;
        pacer_note_answer(loop_pacer(request->host->loop), &request->turn);
        fetch->verdict = execution_answer(request->execution, fetch->asked, result->status, result->body);
        if (fetch->verdict != ANSWER_GOOD || !has_succeeded(result))
            log_answer(fetch);
    } else if (fetch->asked->entity_count == 0 || fetch->asked->entities_left > 0) {
        execution_fail(request->execution, fetch->asked,
                       (struct fetch_failure){ .code = result->code,
                                               .reason = result->reason,
                                               .timed_out = result->timed_out && !result->is_unsent,
                                               .may_be_running = !result->is_unsent });
        if (result->retry_after_s > request->retry_after_s)
            request->retry_after_s = result->retry_after_s;
        request->out_of_memory |= result->out_of_memory;
    }
}

/* A request holds one of the router's places while it waits for a subgraph. The last sixteenth of them are
 * kept from a subgraph that holds many, so that one which hangs leaves room for the others.
 *
 * A worker counts its fetches from each subgraph by itself, and adds to the shared count only those past an
 * allowance. So "many" is an eighth of the places beyond allowances that add up to another eighth. */
enum { RESERVED_PART = 16, MANY_PART = 8 };

struct place_shares {
    uint32_t unreserved, many;
    uint32_t allowance; /* UINT32_MAX if there is no reserve */
};

extern struct feature execute_feature;

static bool divide_places(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    const struct admission *admission = &worker_state->host->admission;
    uint32_t places = worker_state->generation->config->limits.max_requests_in_flight;
    if (admission->connections > 0)
        places = MIN(places, admission->connections);
    struct place_shares *shares = state;
    shares->allowance = UINT32_MAX;
    if (admission->taken && places >= MANY_PART && worker_state->client->link_count > 1)
        *shares = (struct place_shares){ places - MAX(places / RESERVED_PART, 1), places / MANY_PART,
                                         places / MANY_PART / admission->worker_count };
    return true;
}

/* False if the fetch is to be refused. */
static bool count_fetch(const struct fetch *fetch)
{
    const struct place_shares *shares = fetch->worker_state->states[execute_feature.index];
    struct subgraph_link *link = fetch_link(fetch);
    if (link->fetches >= shares->allowance) {
        if (link->endpoint->surplus >= shares->many &&
            *fetch->request->host->admission.taken > shares->unreserved)
            return false;
        link->endpoint->surplus++;
    }
    link->fetches++;
    return true;
}

static void uncount_fetch(struct fetch *fetch, void *state)
{
    (void)state;
    const struct place_shares *shares = fetch->worker_state->states[execute_feature.index];
    struct subgraph_link *link = fetch_link(fetch);
    if (--link->fetches >= shares->allowance)
        link->endpoint->surplus--;
}

static enum step_result shed(struct fetch *fetch)
{
    static const struct fetch_result crowded_out = {
        .code = "REQUEST_CONCURRENCY_LIMITED",
        .reason = STR_INIT("too many of the router's requests are waiting for it"),
        .is_unsent = true,
        .retry_after_s = 1,
    };
    subgraph_count_shed(fetch_link(fetch));
    subgraph_log_failure(fetch_link(fetch), crowded_out.reason);
    return fetch_answer(fetch, &crowded_out);
}

static enum step_result take_result(struct fetch *fetch, void *state)
{
    uncount_fetch(fetch, state);
    if (!fetch->is_settled)
        settle(fetch);
    return STEP_CONTINUE;
}

static enum step_result build_body(struct fetch *fetch, void *state)
{
    (void)state;
    struct request *request = fetch->request;
    struct str body = execution_body(request->execution, fetch->asked);
    if (body.len == 0) /* the execution knows why */
        return fetch_answer(fetch, &(struct fetch_result){ .code = "", .is_unsent = true });
    if (fetch->outgoing.body.len == 0)
        fetch->outgoing.body = body;
    if (!count_fetch(fetch))
        return shed(fetch);
    request->has_mutated |= fetch->asked->is_mutation;
    /* A field below a mutation field may have effects too. */
    fetch->outgoing.is_mutation = request->has_mutated;
    return STEP_CONTINUE;
}

/* In this order, so that an execution which may be joined afterwards has not read the cache before. */
static void count_mutation(const struct fetch *fetch)
{
    if (!fetch->worker_state->generation->config->caches_responses)
        fetch_uncached_mutations++;
    fetch_ended_mutations++;
}

static void on_call_done(void *context, const struct fetch_result *result)
{
    struct fetch *fetch = context;
    if (fetch->outgoing.is_mutation)
        count_mutation(fetch);
    fetch_resume_with(fetch, result);
}

static enum step_result start_call(struct fetch *fetch, void *state)
{
    struct subgraph_call *call = state;
    call->done = on_call_done;
    call->context = fetch;
    subgraph_call_start(call, fetch_link(fetch), &fetch->outgoing);
    return STEP_SUSPEND;
}

static void cancel_call(struct fetch *fetch, void *call)
{
    subgraph_call_cancel(call);
    if (fetch->outgoing.is_mutation)
        count_mutation(fetch);
}

static void on_fetch_done(struct fetch *fetch)
{
    if (!fetch->is_settled) /* it was answered at or above PHASE_BODY */
        settle(fetch);
    request_resume(fetch->request);
}

/* No fetch outlasts the request's deadline, so partial data is on time. False if memory ran out. */
static bool start_fetches(struct request *request)
{
    if (loop_now_ms(request->host->loop) >= request->deadline_ms)
        execution_abandon(request->execution, "GATEWAY_TIMEOUT", STR("The request timed out."));
    for (struct subgraph_request *asked; (asked = execution_next_request(request->execution));) {
        struct fetch *fetch = fetch_create(request->worker_state, asked->subgraph, PHASE_GUARD);
        if (!fetch)
            return false;
        fetch->request = request;
        fetch->asked = asked;
        fetch->arena = request->arena;
        fetch->done = on_fetch_done;
        fetch->outgoing.deadline_ms = request->deadline_ms;
        if (request->subgraph_headers)
            fetch->outgoing.headers = request->subgraph_headers[asked->subgraph];
        if (request->subgraph_routes)
            fetch->outgoing.route = request->subgraph_routes[asked->subgraph];
        list_push_back(&request->fetches, &fetch->link);
        fetch_start(fetch);
    }
    return true;
}

static void write_too_large(const struct request *request, struct buffer *out)
{
    size_t limit = request_config(request)->limits.max_response_bytes;
    log_limited(LOG_LEVEL_WARN, "A response was too large to send", LOG_INT("limit", limit));
    buffer_format(
        out,
        "{%s," ERROR_MEMBER("RESPONSE_TOO_LARGE",
                            "The response would be larger than %zu bytes (limits.max_response_bytes)."),
        request->is_streaming ? "\"hasNext\":false" : "\"data\":null", limit);
    extensions_open(out);
}

/* Writes the response, or its next part. Returns whether that is the last. */
static bool write_payload(struct request *request, struct payload *payload)
{
    enum execution_outcome outcome = execution_write(request->execution, &payload->json);
    if (outcome == EXECUTION_TOO_LARGE)
        write_too_large(request, &payload->json);
    else if (outcome != EXECUTION_OUT_OF_MEMORY)
        payload->extensions_start = execution_extensions_start(request->execution);
    payload->json.failed |= outcome == EXECUTION_OUT_OF_MEMORY;
    bool is_last = !execution_has_next(request->execution);
    payload->kind = request->is_streaming || !is_last ? PAYLOAD_PART : PAYLOAD_RESULT;
    payload->is_open = !payload->json.failed;
    payload->has_errors = outcome != EXECUTION_CLEAN;
    return is_last || payload->json.failed;
}

static void log_time_out(const struct request *request)
{
    log_limited(
        LOG_LEVEL_ERROR, "A request timed out",
        LOG_INT("timeout_ms", request_config(request)->request_timeout_ms),
        LOG_STR("operation_name", request->operation ? request->operation->definition->name.text : STR("")));
}

/* Whether the data that an execution wrote is null, or has only nulls. Response keys hold no colon. */
static bool has_no_data(struct str json)
{
    str_cut(&json, ':');
    if (str_starts_with(json, STR("null")))
        return true;
    do
        str_cut(&json, ':');
    while (str_starts_with(json, STR("null,")));
    return str_starts_with(json, STR("null}"));
}

/* If neither a subgraph nor the cache gave anything, a time-out is the whole request's failure. */
static enum step_result respond_after_time_out(struct request *request, struct payload *payload)
{
    log_time_out(request);
    if (request->held_bytes == 0 && !request->event && payload->kind == PAYLOAD_RESULT &&
        !payload->json.failed && has_no_data(buffer_str(&payload->json))) {
        buffer_free(&payload->json);
        *payload = (struct payload){ .outcome = OUTCOME_REFUSED, .status = 504 };
        error_response_write(&payload->json, "GATEWAY_TIMEOUT", "", "The request timed out.%s",
                             request->has_mutated ? " The mutation may have been applied." : "");
    }
    return request_respond(request, payload);
}

/* An adapter may have started the execution itself, to answer its first request. */
static enum step_result execute(struct request *request)
{
    if (!request->execution) {
        request_drop_whole_operation(request);
        request->execution = execution_start(request->arena, request->program, request->values,
                                             &request->worker_state->generation->execution_options);
        if (request->execution && request->wants_pending)
            execution_announce_increments(request->execution);
        if (request->execution && (request->is_traced || request->is_explored))
            execution_count_rows(request->execution);
    }
    for (;;) {
        if (!request->execution || request->out_of_memory || !start_fetches(request))
            return request_refuse_for_memory(request);
        if (!execution_can_write(request->execution) || request_is_held_back(request))
            return STEP_SUSPEND;
        struct payload payload = { .outcome = OUTCOME_EXECUTED };
        if (write_payload(request, &payload)) {
            if (payload.has_errors && loop_now_ms(request->host->loop) >= request->deadline_ms)
                return respond_after_time_out(request, &payload);
            return request_respond(request, &payload);
        }
        metrics_add(&deferring_operations, 0, !request->is_streaming);
        request_send(request, &payload);
    }
}

static void end_execution(struct request *request)
{
    for (struct list_link *link; (link = list_first(&request->fetches));)
        fetch_cancel(CONTAINER_OF(link, struct fetch, link));
    if (metrics_are_on && execution_reused_count(request->execution) > 0)
        metrics_add(&reused_entities, 0, execution_reused_count(request->execution));
    execution_end(request->execution);
}

static const struct step steps[] = {
    { PHASE_EXECUTE, .request = { .run = execute, .end = end_execution } },
    { PHASE_BODY, .fetch = { .out = build_body,
                             .back = take_result,
                             .cancel = uncount_fetch,
                             .follow = fetch_follow_idly } },
    { PHASE_SEND,
      .fetch = { start_call, .cancel = cancel_call, .state_size = sizeof(struct subgraph_call) } },
    { 0 },
};

struct feature execute_feature = { .steps = steps,
                                   .worker_size = sizeof(struct place_shares),
                                   .connect = divide_places };
