/* GraphQL over HTTP: the adapters for one operation and for a batch. */
#include "router/inbound/http.h"

#include "base/json.h"
#include "router/inbound/params.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

/* The adapter for one operation, whose response is one piece of JSON or a stream of several. */
struct http_operation {
    struct request request;
    struct acceptance accepted;
    enum stream_format format;
    struct timer heartbeat;
    struct loop_task leaving; /* a send has found the client gone, or has ended the stream early */
};

/* With application/json, a client could not tell a 400 of ours from one of a proxy's. */
static int status_for(const struct payload *payload, enum response_media media)
{
    bool is_softened =
        payload->status == 0 && payload->outcome == OUTCOME_INVALID && media != MEDIA_GRAPHQL_RESPONSE;
    return is_softened ? 200 : payload_status(payload);
}

/* It follows each part at once, since only that shows a client that the part is whole. */
#define DELIMITER "\r\n--graphql"
#define PART_HEAD "\r\ncontent-type: application/json\r\n\r\n"

static const struct {
    struct str content_type, start, before, after, heartbeat, end;
} framings[] = {
    [STREAM_DEFERRED_PARTS] = {
        .content_type = STR_INIT("multipart/mixed;boundary=\"graphql\";deferSpec=20220824"),
        .start = STR_INIT(DELIMITER),
        .before = STR_INIT(PART_HEAD),
        .after = STR_INIT(DELIMITER),
        .end = STR_INIT("--\r\n"),
    },
    [STREAM_PENDING_PARTS] = {
        .content_type = STR_INIT("multipart/mixed;boundary=\"graphql\";incrementalSpec=v0.2"),
        .start = STR_INIT(DELIMITER),
        .before = STR_INIT(PART_HEAD),
        .after = STR_INIT(DELIMITER),
        .end = STR_INIT("--\r\n"),
    },
    [STREAM_EVENT_PARTS] = {
        .content_type = STR_INIT("multipart/mixed;boundary=\"graphql\";subscriptionSpec=1.0"),
        .start = STR_INIT(DELIMITER),
        .before = STR_INIT(PART_HEAD "{\"payload\":"),
        .after = STR_INIT("}" DELIMITER),
        .heartbeat = STR_INIT(PART_HEAD "{}" DELIMITER),
        .end = STR_INIT("--\r\n"),
    },
    [STREAM_SERVER_SENT_EVENTS] = {
        .content_type = STR_INIT("text/event-stream; charset=utf-8"),
        .before = STR_INIT("event: next\ndata: "),
        .after = STR_INIT("\n\n"),
        .heartbeat = STR_INIT(":\n\n"),
        /* EventSource drops an event that has no data field. */
        .end = STR_INIT("event: complete\ndata:\n\n"),
    },
};

/* A custom scalar keeps its subgraph's white space, and a line break would end an event. */
static void append_on_one_line(struct buffer *out, struct str json)
{
    size_t from = out->len;
    buffer_append(out, json);
    for (const char *unwanted = "\n\r"; *unwanted && !out->failed; unwanted++)
        for (char *at = out->data + from; (at = memchr(at, *unwanted, (size_t)(out->data + out->len - at)));)
            *at = ' ';
}

static void write_json(struct buffer *out, enum stream_format format, enum payload_kind kind, struct str json)
{
    bool fails_parts = kind == PAYLOAD_FAILURE && format != STREAM_SERVER_SENT_EVENTS;
    buffer_append(out, framings[format].before);
    if (!fails_parts) {
        append_on_one_line(out, json);
    } else if (format == STREAM_EVENT_PARTS) {
        buffer_append(out, STR("null,"));
        append_on_one_line(out, (struct str){ json.ptr + 1, json.len - 2 });
    } else {
        append_on_one_line(out, (struct str){ json.ptr, json.len - 1 });
        buffer_append(out, STR(",\"hasNext\":false}"));
    }
    buffer_append(out, framings[format].after);
}

/* `json` is an object, or empty for a payload that only opens or completes the stream. */
static void framing_write(struct buffer *out, enum stream_format format, const struct payload *payload,
                          struct str json)
{
    enum { USUAL_FRAMING_BYTES = 96 };
    buffer_reserve(out, json.len + USUAL_FRAMING_BYTES);
    /* Some proxies hold the headers back until a byte of the body comes, and a multipart body needs a part.
     */
    if (json.len == 0 && (!payload->is_last || out->len > 0))
        buffer_append(out, framings[format].heartbeat);
    if (json.len > 0)
        write_json(out, format, payload->kind, json);
    if (payload->is_last)
        buffer_append(out, framings[format].end);
}

static void flush(struct http_operation *http, const struct http_response *head, bool is_last)
{
    if (response_send(http->request.response, head, is_last) == HTTP_FLOW_ENDED && !is_last)
        loop_defer(http->request.host->loop, &http->leaving);
}

static void send_framed(struct http_operation *http, const struct http_response *head,
                        const struct payload *payload)
{
    struct buffer *unsent = &http->request.response->unsent;
    size_t whole_bytes = unsent->len;
    bool was_whole = !unsent->failed;
    if (!payload->json.failed)
        framing_write(unsent, http->format, payload, payload_json(payload));
    bool ends_early = was_whole && (payload->json.failed || unsent->failed);
    if (ends_early) {
        unsent->len = whole_bytes;
        unsent->failed = false;
        /* The overdraft lets the client learn why its stream ends. */
        memory_begin_overdraft();
        framing_write(unsent, http->format, &(struct payload){ .kind = PAYLOAD_FAILURE, .is_last = true },
                      STR(STREAM_OUT_OF_MEMORY_JSON));
        memory_end_overdraft();
        loop_defer(http->request.host->loop, &http->leaving);
    }
    flush(http, head, payload->is_last || ends_early);
}

static void on_end(struct request *request)
{
    struct http_operation *http = CONTAINER_OF(request, struct http_operation, request);
    if (http->format != STREAM_NONE) {
        loop_cancel_timer(request->host->loop, &http->heartbeat);
        loop_cancel_task(&http->leaving);
    }
    response_release(request->response);
}

static void on_drained(struct response *response)
{
    request_drained(response->context);
}

static void on_abort(struct response *response)
{
    request_abandon(response->context);
}

static void on_leaving(struct loop_task *task)
{
    request_abandon(&CONTAINER_OF(task, struct http_operation, leaving)->request);
}

static void await_heartbeat(struct http_operation *http)
{
    struct request_host *host = http->request.host;
    loop_arm_timer(host->loop, &http->heartbeat,
                   host->worker_state->generation->config->streams.heartbeat_ms);
}

static void on_heartbeat(struct timer *timer)
{
    struct http_operation *http = CONTAINER_OF(timer, struct http_operation, heartbeat);
    if (http->request.response->flow == HTTP_FLOW_OPEN) {
        memory_begin_overdraft();
        buffer_append(&http->request.response->unsent, framings[http->format].heartbeat);
        flush(http, NULL, false);
        memory_end_overdraft();
    }
    await_heartbeat(http);
}

static void begin_stream(struct http_operation *http, const struct payload *first)
{
    struct response *response = http->request.response;
    http->heartbeat.on_expiry = on_heartbeat;
    http->leaving.run = on_leaving;
    response->is_endless = first->kind == PAYLOAD_EVENT && !first->is_last;
    buffer_append(&response->unsent, framings[http->format].start);

    /* Without it, nginx collects a stream before it passes it on. */
    struct http_response head = { first->status != 0 ? first->status : 200,
                                  framings[http->format].content_type, first->headers };
    response->unsent.failed |=
        !http_headers_append(&head.headers, response->arena, STR("x-accel-buffering"), STR("no"));
    /* What later payloads would allow a cache is not known yet. */
    http_headers_remove(&head.headers, STR("cache-control"));
    response->unsent.failed |=
        !http_headers_append(&head.headers, response->arena, STR("cache-control"), STR("no-cache, no-store"));
    send_framed(http, &head, first);
    if (response->is_endless)
        await_heartbeat(http);
}

/* STREAM_NONE if the response that starts with `first` is to be plain JSON. */
static enum stream_format stream_format_for(struct acceptance accepted, const struct payload *first)
{
    if (first->json.failed && first->is_last)
        return STREAM_NONE;
    if (first->kind == PAYLOAD_PART)
        return accepted.for_parts;
    if (first->kind != PAYLOAD_RESULT)
        return accepted.for_events;
    /* graphql-sse asks for request errors within the stream, as EventSource can read no other response. */
    bool is_reported = first->outcome == OUTCOME_INVALID && accepted.for_result == STREAM_SERVER_SENT_EVENTS;
    return first->outcome == OUTCOME_EXECUTED || is_reported ? accepted.for_result : STREAM_NONE;
}

static bool send_payload(struct request *request, struct payload *payload)
{
    struct http_operation *http = CONTAINER_OF(request, struct http_operation, request);
    struct response *response = request->response;
    if (payload->is_first)
        http->format = stream_format_for(http->accepted, payload);
    if (http->format == STREAM_NONE) {
        struct http_response head = { status_for(payload, http->accepted.media),
                                      media_content_type(http->accepted.media), payload->headers };
        struct http_header allow = { STR("allow"), STR("POST") };
        if (payload->outcome == OUTCOME_UNSAFE_MUTATION)
            head.headers = (struct http_headers){ &allow, 1 };
        response->unsent = payload->json;
        payload->json = (struct buffer){ 0 };
        return response_send(response, &head, payload->is_last) != HTTP_FLOW_BLOCKED;
    }
    if (payload->is_first)
        begin_stream(http, payload);
    else if (response->flow != HTTP_FLOW_ENDED && !response->has_last)
        send_framed(http, NULL, payload);
    buffer_free(&payload->json);
    return response->flow != HTTP_FLOW_BLOCKED;
}

static void start(struct response *response, struct request_host *host, bool is_get,
                  struct acceptance accepted)
{
    static const struct request_adapter adapter = { send_payload, on_end };
    struct server_exchange *exchange = response->exchange;
    uint32_t max_depth = host->worker_state->generation->config->limits.json_max_depth;
    struct request_params params = { 0 };
    struct http_operation *http = arena_alloc(response->arena, sizeof *http);
    struct request_errors errors = { .arena = response->arena, .out_of_memory = !http };
    bool is_read = http && (is_get ? params_from_query_string(exchange->query, max_depth, &params, &errors)
                                   : params_from_json(exchange->body, max_depth, &params, &errors));
    if (!is_read && (is_get || errors.out_of_memory ||
                     !host->worker_state->generation->config->hooks.sees_unread_requests)) {
        reply_with_errors(response, 400, accepted.media, &errors);
        return;
    }
    if (!is_read)
        params = (struct request_params){ .body = exchange->body, .is_unread = true };

    *http = (struct http_operation){
        .request = { .adapter = &adapter,
                     .arena = response->arena,
                     .response = response,
                     .requester = &response->requester,
                     .turn.client = exchange->client,
                     .params = params,
                     .headers = exchange->headers,
                     .must_be_safe = is_get,
                     .can_subscribe = accepted.for_events != STREAM_NONE,
                     .can_defer = accepted.for_parts != STREAM_NONE,
                     .wants_pending = accepted.for_parts == STREAM_PENDING_PARTS },
        .accepted = accepted,
    };
    response->context = &http->request;
    response->on_drained = on_drained;
    response->on_abort = on_abort;
    request_run(&http->request, host, host_chains(host)->request);
}

static METRIC batches = { COUNTER("router_batches_total", "Batches that were accepted from clients.") };
#define BATCH_MODE                                                                                           \
    {                                                                                                        \
        FIXED_LABEL("mode", "batch_http_link")                                                               \
    }
static METRIC apollo_batches = { COUNTER("apollo.router.operations.batching",
                                         "Batches that were accepted from clients."),
                                 BATCH_MODE, .source = "router_batches_total" };
static const struct metrics_bounds size_bounds = { 6, { 1e9, 2e9, 5e9, 10e9, 20e9, 50e9 } };
static METRIC batch_sizes = { HISTOGRAM("apollo.router.operations.batching.size", "Requests in each batch."),
                              BATCH_MODE, .bounds = &size_bounds };
static METRIC batch_members = { COUNTER("router_batch_members_total", "Requests in those batches.") };

struct member {
    struct request request;
    struct batch *batch;
    bool is_running;
    int status; /* that the batch has if all members do; 0 if it speaks only for itself */
    struct buffer json;
    const char *stand_in; /* for a response that was lost; NULL otherwise */
};

/* A POST whose body is a JSON list of requests gets a list of responses in the same order. Each member is a
 * request of its own, and they run side by side. Their headers are for a step to merge. */
struct batch {
    struct response *response;
    struct request_host *host;
    enum response_media media;
    uint32_t count, started, answered;
    uint32_t holds; /* one for each running member, and one while they are started or stopped */
    size_t room;    /* for further responses */
    struct member members[];
};

static const char too_large[] = ERROR_RESPONSE(
    "RESPONSE_TOO_LARGE",
    "The operation ran, but the batch's responses together would pass limits.max_response_bytes.");
static const char no_memory[] = ERROR_RESPONSE(
    "MEMORY_LIMIT_EXCEEDED", "The router is out of memory for this request (limits.max_memory).");
static const char no_memory_after_effects[] = ERROR_RESPONSE(
    "MEMORY_LIMIT_EXCEEDED", "The router is out of memory, and the mutation may have been carried out.");

/* Members answer for themselves, unless the client as a whole has been turned away. */
static int status_of(const struct batch *batch)
{
    int shared = batch->members[0].status;
    for (uint32_t i = 1; i < batch->count; i++) {
        if (batch->members[i].status != shared)
            return 200;
    }
    return shared == 0 || (shared == 503 && batch->response->had_effects) ? 200 : shared;
}

static void respond(struct batch *batch)
{
    struct buffer body = { 0 };
    for (uint32_t i = 0; i < batch->count; i++) {
        struct member *member = &batch->members[i];
        buffer_append_char(&body, i == 0 ? '[' : ',');
        buffer_append(&body, member->stand_in ? str_from(member->stand_in) : buffer_str(&member->json));
        buffer_free(&member->json);
    }
    buffer_append_char(&body, ']');
    reply_with_body(batch->response,
                    (struct http_response){ .status = status_of(batch),
                                            .content_type = media_content_type(batch->media) },
                    &body);
}

static void let_go(struct batch *batch)
{
    if (--batch->holds > 0)
        return;
    if (batch->answered == batch->count) {
        respond(batch);
        return;
    }
    for (uint32_t i = 0; i < batch->started; i++)
        buffer_free(&batch->members[i].json);
    response_release(batch->response);
}

static bool keep_payload(struct request *request, struct payload *payload)
{
    struct member *member = CONTAINER_OF(request, struct member, request);
    struct batch *batch = member->batch;
    batch->answered++;
    bool is_turned_away = payload->outcome == OUTCOME_UNAUTHENTICATED ||
                          payload->outcome == OUTCOME_RATE_LIMITED || payload->outcome == OUTCOME_OVERLOADED;
    member->status = is_turned_away ? payload_status(payload) : payload->status;
    if (payload->json.failed)
        member->stand_in = request->has_mutated ? no_memory_after_effects : no_memory;
    else if (payload->outcome == OUTCOME_EXECUTED && payload->json.len > batch->room)
        member->stand_in = too_large;

    if (member->stand_in) {
        response_note_result(batch->response, RESULT_ERRORS);
        buffer_free(&payload->json);
    } else {
        batch->room -= payload->json.len < batch->room ? payload->json.len : batch->room;
        member->json = payload->json;
        payload->json = (struct buffer){ 0 };
    }
    return true;
}

static void end_member(struct request *request)
{
    struct member *member = CONTAINER_OF(request, struct member, request);
    member->is_running = false;
    let_go(member->batch);
}

static void start_member(struct batch *batch, const struct json_value *object)
{
    static const struct request_adapter adapter = { keep_payload, end_member };
    struct response *response = batch->response;
    struct member *member = &batch->members[batch->started++];
    *member = (struct member){
        .request = { .adapter = &adapter,
                     .arena = response->arena,
                     .response = response,
                     .requester = &response->requester,
                     .turn.client = response->exchange->client,
                     .headers = response->request_headers },
        .batch = batch,
    };
    struct request_errors errors = { .arena = response->arena };
    if (params_from_value(object, &member->request.params, &errors)) {
        member->is_running = true;
        batch->holds++;
        request_run(&member->request, batch->host, host_chains(batch->host)->request);
    } else {
        request_refuse(&member->request, OUTCOME_MALFORMED, &errors);
    }
}

static void abort_batch(struct response *response)
{
    struct batch *batch = response->context;
    batch->holds++;
    for (uint32_t i = 0; i < batch->started; i++) {
        if (batch->members[i].is_running)
            request_abandon(&batch->members[i].request);
    }
    let_go(batch);
}

/* Returns the status with which to refuse the whole batch, or 0. */
static int check_list(const struct json_value *list, uint32_t max_size, struct request_errors *errors)
{
    if (list->count > max_size) {
        request_errors_add(errors, "BATCH_LIMIT_EXCEEDED", DIAG_NO_OFFSET,
                           "The batch has %u requests, and the limit is %u (batching.maximum_size).",
                           list->count, max_size);
        return 422;
    }
    bool has_only_objects = list->count > 0;
    for (const struct json_value *item = list->first; item; item = item->next)
        has_only_objects &= item->kind == JSON_KIND_OBJECT;
    if (has_only_objects)
        return 0;
    request_errors_add(errors, CODE_INVALID_REQUEST, DIAG_NO_OFFSET,
                       "A batch must be a list of one or more JSON objects.");
    return 400;
}

static void serve_batch(struct response *response, struct request_host *host, enum response_media media)
{
    struct server_exchange *exchange = response->exchange;
    if (media == MEDIA_UNACCEPTABLE) {
        reply_with_error(response, 406, "INVALID_ACCEPT_HEADER",
                         "A batch is not streamed, so the Accept header must allow application/json or "
                         "application/graphql-response+json.");
        return;
    }
    const struct config *config = host->worker_state->generation->config;
    struct request_errors errors = { .arena = response->arena };
    const struct json_value *list =
        params_parse_batch(exchange->body, config->limits.json_max_depth, &errors);
    int status = list ? check_list(list, config->batching.max_size, &errors) : 400;
    struct batch *batch =
        status == 0 ? arena_alloc(response->arena, sizeof *batch + list->count * sizeof(struct member))
                    : NULL;
    if (!batch) {
        errors.out_of_memory |= status == 0;
        reply_with_errors(response, status, media, &errors);
        return;
    }
    *batch = (struct batch){
        .response = response,
        .host = host,
        .media = media,
        .count = list->count,
        .holds = 1,
        .room = config->limits.max_response_bytes,
    };
    metrics_add(&batches, 0, 1);
    metrics_add(&batch_members, 0, list->count);
    series_observe(series_of(&batch_sizes, 0, 0, 0), (double)list->count * METRICS_UNIT);
    response->is_batch = true;
    response->context = batch;
    response->on_abort = abort_batch;
    for (const struct json_value *item = list->first; item; item = item->next)
        start_member(batch, item);
    let_go(batch);
}

/* False if it has refused the request. */
static bool check_body(struct response *response, const struct config *config)
{
    const struct server_exchange *exchange = response->exchange;
    if (!media_is_json(exchange->content_type)) {
        reply_with_error(response, 415, "INVALID_CONTENT_TYPE_HEADER",
                         "The Content-Type must be application/json.");
        return false;
    }
    if (exchange->content_encoding.len > 0 && !reply_decode_body(response, config->limits.max_request_bytes))
        return false;
    if (media_reads_as_utf8(exchange->content_type, exchange->body))
        return true;
    reply_with_error(response, 415, "INVALID_CONTENT_TYPE_HEADER",
                     "The body cannot be read in the Content-Type's charset. Send it in UTF-8, with "
                     "\"charset=utf-8\" or no charset.");
    return false;
}

void http_serve_graphql(struct response *response, struct request_host *host, bool is_get)
{
    const struct server_exchange *exchange = response->exchange;
    const struct config *config = host->worker_state->generation->config;
    if (is_get && exchange->query.len > config->limits.max_request_bytes) {
        reply_with_error(response, 414, CODE_INVALID_REQUEST,
                         "The URL's query string is too long (limits.http_max_request_bytes).");
        return;
    }
    if (!is_get && !check_body(response, config))
        return;

    struct acceptance accepted = media_accept(exchange->headers);
    if (accepted.media == MEDIA_UNACCEPTABLE && accepted.for_result == STREAM_NONE)
        reply_with_error(
            response, 406, "INVALID_ACCEPT_HEADER",
            "The Accept header must allow application/json or application/graphql-response+json, or else "
            "text/event-stream or multipart/mixed with deferSpec=20220824, incrementalSpec=v0.2 or "
            "subscriptionSpec=1.0.");
    else if (config->batching.enabled && !is_get && params_are_batch(exchange->body))
        serve_batch(response, host, accepted.media);
    else
        start(response, host, is_get, accepted);
}
