/* The two stages that see a request to a subgraph, and its answer. */
#include "base/codec.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "net/client/origin.h"
#include "router/features/coprocessor/coprocessor.h"

static void resume_fetch(void *fetch)
{
    fetch_resume(fetch);
}

static void resume_request(void *request)
{
    request_resume(request);
}

static void write_fetch(struct call *call, const struct fetch *fetch)
{
    char hex[2 * sizeof fetch->id];
    if (call->settings->service_name)
        call_add_text(call, "serviceName", fetch_link(fetch)->endpoint->name);
    if (call->settings->subgraph_request_id)
        call_add_text(call, "subgraphRequestId",
                      hex_encode((struct str){ (const char *)&fetch->id, sizeof fetch->id }, hex));
}

static void write_outgoing(struct call *call, const struct fetch *fetch, struct str body)
{
    write_fetch(call, fetch);
    call_add_headers(call, fetch->outgoing.headers, STR(""));
    call_add_text(call, "method", STR("POST"));
    if (call->settings->uri)
        call_add_text(call, "uri", fetch_link(fetch)->endpoint->origin->options.url);
    if (call_open_body(call)) {
        buffer_append(&call->message, body);
        call_close_body(call);
    }
}

/* A subscription is opened on another thread, which knows only the config's URLs. */
static void take_uri(struct call *call, struct worker_state *worker_state, uint32_t subgraph,
                     struct outgoing *outgoing)
{
    const struct generation *generation = worker_state->generation;
    struct str url = hook_reply_text(call->reply.uri, &call->arena);
    struct diag diag;
    if (call->has_failed || call->reply.uri.len == 0 ||
        (url.ptr && subgraphs_find_route(generation->subgraphs, subgraph, url, &outgoing->route)))
        return;
    if (outgoing->is_subscription)
        call_fail(call, "a subscription's \"uri\" must be the subgraph's own, or among its routes");
    else if (!url.ptr || !url_check(url, &diag))
        call_fail(call, "its \"uri\" is not an http://, https:// or unix:// URL");
    else if (!subgraphs_redirect(worker_state->client, generation->schema->subgraphs.items[subgraph], url,
                                 generation->config, &outgoing->route, &diag))
        call_fail(call, diag.message);
    outgoing->is_rewritten = true;
}

static void take_body(struct call *call, struct arena *arena, struct outgoing *outgoing)
{
    if (!call_changes_body(call))
        return;
    struct diag diag;
    const struct json_value *query =
        json_member(json_parse(&call->arena, call->reply.body, JSON_SCAN_MAX_DEPTH, &diag), STR("query"));
    if (!query || query->kind != JSON_KIND_STRING) {
        call_fail(call, "its \"body\" is not a GraphQL request");
        return;
    }
    struct buffer body = buffer_in(arena);
    json_write_compact(&body, call->reply.body);
    if (!buffer_terminate(&body))
        call_fail(call, "memory ran out");
    outgoing->body = buffer_str(&body);
    outgoing->is_rewritten = true;
}

/* False if the request is not to be sent. */
static bool take_outgoing(struct call *call, struct request *request, uint32_t subgraph,
                          struct outgoing *outgoing)
{
    if (!call_take_context(call, request) || call->reply.is_break)
        return false;
    call_take_headers(call, USE_TO_SUBGRAPH, request->arena, &outgoing->headers, NULL);
    take_body(call, request->arena, outgoing);
    take_uri(call, request->worker_state, subgraph, outgoing);
    return !call->has_failed;
}

static enum step_result fail_fetch(struct fetch *fetch, bool is_unsent)
{
    return fetch_answer(fetch, &(struct fetch_result){ .code = "SUBREQUEST_HTTP_ERROR",
                                                       .reason = STR("the coprocessor failed"),
                                                       .is_unsent = is_unsent });
}

/* Takes over `body`, which is the result's unless it is empty. */
static enum step_result answer_with(struct fetch *fetch, struct fetch_result result, struct buffer *body)
{
    bool has_body = body->len > 0 || body->failed;
    struct blob *blob = has_body ? blob_from(body, 0) : NULL;
    result.body = has_body ? blob : result.body;
    fetch_answer(fetch, result.body ? &result : &fetch_out_of_memory);
    blob_release(blob);
    return STEP_ANSWERED;
}

static enum step_result answer_for_call(struct fetch *fetch, struct call *call)
{
    struct fetch_result result = { .status = call->reply.status, .content_type = STR("application/json") };
    if (!call_take_headers(call, USE_IN_RESPONSE, &call->arena, &result.headers, NULL))
        return fail_fetch(fetch, true);
    struct buffer body = { 0 };
    hook_reply_break_body(call->stage, call->reply.body, &call->arena, &body);
    return answer_with(fetch, result, &body);
}

static uint64_t deadline_of(struct fetch *fetch)
{
    return subgraph_start_clock(fetch_link(fetch), &fetch->outgoing,
                                loop_now_ms(fetch->worker_state->host->loop));
}

/* What it makes of an answer may be for this client alone, and it would not see one from the cache. */
static enum step_result send_on(struct fetch *fetch)
{
    const struct stage_settings *back = stage_settings(fetch->request, STAGE_SUBGRAPH_RESPONSE);
    if (back->is_on && body_parts_any(back->body))
        fetch->outgoing.is_rewritten |=
            back->condition_reads_answer ||
            call_is_wanted(STAGE_SUBGRAPH_RESPONSE, (struct scope){ fetch->request, .fetch = fetch });
    return STEP_CONTINUE;
}

enum step_result hook_subgraph_request(struct fetch *fetch, void *state)
{
    struct request *request = fetch->request;
    struct call **call = state;
    if (*call) {
        bool goes_on = take_outgoing(*call, request, fetch->subgraph, &fetch->outgoing);
        enum step_result result = goes_on ? send_on(fetch) : answer_for_call(fetch, *call);
        call_end(call);
        return result;
    }
    if (!hooks_need(request))
        return fetch_answer(fetch, &fetch_out_of_memory);
    fetch->id = random_number();
    if (!call_is_wanted(STAGE_SUBGRAPH_REQUEST, (struct scope){ request, .fetch = fetch }))
        return send_on(fetch);
    bool has_body = body_parts_any(stage_settings(request, STAGE_SUBGRAPH_REQUEST)->body);
    struct str body = has_body ? execution_body(request->execution, fetch->asked) : STR("");
    if (has_body && body.len == 0) /* the execution knows why */
        return fetch_answer(fetch, &(struct fetch_result){ .code = "", .is_unsent = true });
    if (!(*call = call_begin(STAGE_SUBGRAPH_REQUEST, request, resume_fetch, fetch)))
        return fetch_answer(fetch, &fetch_out_of_memory);
    write_outgoing(*call, fetch, body);
    call_send(*call, request->response, deadline_of(fetch));
    return STEP_SUSPEND;
}

/* The object that is all of the padded text; empty if there is none. */
static struct str object_in(struct str text)
{
    struct str json = json_scan_whole(text);
    return str_starts_with(json, STR("{")) ? json : STR("");
}

/* The answer, or what stands for one that is no JSON object. Padded. */
static struct str response_of(const struct fetch_result *result)
{
    static const char malformed[2 * BUFFER_PADDING + 128] =
        ERROR_RESPONSE("SUBREQUEST_MALFORMED_RESPONSE", "The subgraph's answer is not a GraphQL response.");
    struct str object = object_in(utf8_skip_mark(result->body->bytes));
    return object.len > 0 ? object : str_from(malformed);
}

/* The executor would repair a broken character, and use data that the coprocessor has not seen. So that is
 * done first, and what still cannot be shown is dropped. */
static void repair_answer(struct fetch *fetch)
{
    struct str text = utf8_skip_mark(fetch->result->body->bytes);
    if (text.len == 0 || *json_scan_space(text.ptr) != '{' || object_in(text).len > 0)
        return;
    struct buffer repaired = { 0 };
    if (!json_repair(text, &repaired) || object_in(buffer_str(&repaired)).len == 0) {
        repaired.len = 0;
        buffer_append_char(&repaired, '{');
    }
    answer_with(fetch, *fetch->result, &repaired);
    buffer_free(&repaired);
}

static void take_answer(struct fetch *fetch, struct call *call)
{
    struct fetch_result result = *fetch->result;
    struct buffer body = { 0 };
    result.status = call->reply.status != 0 ? call->reply.status : result.status;
    if (call_take_context(call, fetch->request) &&
        call_take_headers(call, USE_IN_RESPONSE, &call->arena, &result.headers, NULL) &&
        (!call_changes_body(call) || call_take_response(call, response_of(&result), &body))) {
        fetch->outgoing.is_rewritten |= body.len > 0;
        answer_with(fetch, result, &body);
    } else {
        fail_fetch(fetch, false);
    }
    buffer_free(&body);
}

enum step_result hook_subgraph_response(struct fetch *fetch, void *state)
{
    struct call **call = state;
    if (*call) {
        take_answer(fetch, *call);
        call_end(call);
        return STEP_CONTINUE;
    }
    const struct stage_settings *settings = stage_settings(fetch->request, STAGE_SUBGRAPH_RESPONSE);
    bool reads_body = settings->condition_reads_answer || body_parts_any(settings->body);
    if (reads_body && fetch->result->body)
        repair_answer(fetch);
    const struct fetch_result *result = fetch->result;
    if (!result->body)
        return STEP_CONTINUE;
    struct scope scope = { fetch->request, .fetch = fetch, .status = result->status,
                           .headers = result->headers };
    if (reads_body)
        scope.json = response_of(result);
    struct buffer scratch = { 0 };
    scope.has_errors = settings->condition_reads_answer && response_has_errors(scope.json, &scratch);
    buffer_free(&scratch);
    if (!call_is_wanted(STAGE_SUBGRAPH_RESPONSE, scope))
        return STEP_CONTINUE;
    if (!(*call = call_begin(STAGE_SUBGRAPH_RESPONSE, fetch->request, resume_fetch, fetch))) {
        fetch_answer(fetch, &fetch_out_of_memory);
        return STEP_CONTINUE;
    }
    write_fetch(*call, fetch);
    call_add_headers(*call, result->headers, result->content_type);
    call_add_status(*call, result->status);
    call_add_response(*call, scope.json);
    call_send(*call, fetch->request->response, deadline_of(fetch));
    return STEP_SUSPEND;
}

void cancel_fetch_hook(struct fetch *fetch, void *state)
{
    (void)fetch;
    call_end(state);
}

/* The request that opens a subscription passes no fetch chain. False if memory ran out. */
static bool ask_about_opening(struct request *request, struct request_hooks *hooks, uint32_t subgraph)
{
    struct fetch fetch = {
        .request = request, .worker_state = request->worker_state, .subgraph = subgraph, .id = random_number()
    };
    if (!fetch_derive(request, subgraph, request->arena, &fetch.outgoing))
        return false;
    hooks->opening = fetch.outgoing;
    if (!call_is_wanted(STAGE_SUBGRAPH_REQUEST, (struct scope){ request, .fetch = &fetch }))
        return true;
    struct call *call = hooks->request_call =
        call_begin(STAGE_SUBGRAPH_REQUEST, request, resume_request, request);
    if (!call)
        return false;
    struct execution *execution = execution_start(&call->arena, request->program, request->values,
                                                  &request->worker_state->generation->execution_options);
    struct subgraph_request *root = execution ? execution_next_request(execution) : NULL;
    struct str body = root ? execution_body(execution, root) : STR("");
    write_outgoing(call, &fetch, body);
    call->message.failed |= body.len == 0;
    execution_end(execution);
    call_send(call, request->response, request->deadline_ms);
    return true;
}

/* The last step before a subscription opens, and the request lets go of its caller and its operation. */
enum step_result hook_subscription(struct request *request)
{
    if (!request->is_subscription || request->program->fetches.count == 0)
        return STEP_CONTINUE;
    struct request_hooks *hooks = hooks_of(request);
    uint32_t subgraph = request->program->fetches.items[0].subgraph;
    if (!hooks->request_call && stage_settings(request, STAGE_SUBGRAPH_REQUEST)->is_on &&
        !ask_about_opening(request, hooks, subgraph))
        return request_refuse_for_memory(request);
    if (hooks->request_call) {
        if (!hooks->request_call->is_done)
            return STEP_SUSPEND;
        bool goes_on = take_outgoing(hooks->request_call, request, subgraph, &hooks->opening);
        enum step_result result = goes_on ? STEP_CONTINUE : respond_for_call(request, hooks->request_call);
        call_end(&hooks->request_call);
        if (!goes_on)
            return result;
        request->opening = &hooks->opening;
    }
    if (!hooks_keep_context(request) || !hooks_note_for_events(request))
        return request_refuse_for_memory(request);
    struct hooked_response *hooked =
        request->response ? request->response->states[coprocessor_feature.index] : NULL;
    if (hooked)
        hooks->own_arena = &hooked->context_arena;
    return !hooked && request->response ? request_refuse_for_memory(request) : STEP_CONTINUE;
}
