/* The three stages that see the client's response: two for each payload, and one for its bytes. */
#include "router/features/coprocessor/coprocessor.h"

static void resume_payload(void *request)
{
    request_resume_payload(request);
}

static void resume_response(void *response)
{
    response_resume(response);
}

/* Makes `json` the whole of it, padded. False if memory ran out. */
static bool close_payload(struct payload *payload)
{
    if (payload->is_open)
        extensions_close(&payload->json);
    buffer_append(&payload->json, payload->shared);
    payload->is_open = false;
    payload->shared = STR("");
    return buffer_terminate(&payload->json);
}

static bool finds_errors(const struct payload *payload)
{
    struct buffer scratch = { 0 };
    bool has_errors = payload->json.len > 0 && response_has_errors(buffer_str(&payload->json), &scratch);
    buffer_free(&scratch);
    return has_errors;
}

/* Nothing of the payload reaches the client, and it is the last. */
static enum step_result fail_payload(struct payload *payload)
{
    buffer_free(&payload->json);
    if (payload->is_first) {
        *payload = (struct payload){ .outcome = OUTCOME_REFUSED, .status = 500, .is_first = true };
        buffer_append(&payload->json, STR(INTERNAL_ERROR_JSON("INTERNAL_SERVER_ERROR")));
    } else {
        *payload = (struct payload){ .kind = PAYLOAD_FAILURE, .has_errors = true };
        buffer_append(&payload->json, STR(INTERNAL_ERROR_JSON("INTERNAL_ERROR")));
    }
    return STEP_ANSWERED;
}

static enum step_result take_payload(struct request *request, struct call *call, struct payload *payload)
{
    struct buffer json = { 0 };
    if (call_take_context(call, request) && payload->is_first)
        call_take_headers(call, USE_IN_RESPONSE, request->arena, &payload->headers, NULL);
    if (payload->json.len > 0 && !buffer_terminate(&payload->json))
        call_fail(call, "memory ran out");
    if (payload->json.len > 0)
        call_take_response(call, buffer_str(&payload->json), &json);
    if (json.len > 0 && !buffer_terminate(&json))
        call_fail(call, "memory ran out");
    if (call->has_failed) {
        buffer_free(&json);
        return fail_payload(payload);
    }
    if (payload->is_first && call->reply.status != 0)
        payload->status = call->reply.status;
    if (json.len > 0) {
        buffer_free(&payload->json);
        payload->json = json;
        /* Of an event, it says that nothing follows. */
        if (payload->kind != PAYLOAD_EVENT)
            payload->has_errors = finds_errors(payload);
    }
    return STEP_CONTINUE;
}

static enum step_result ask_about_payload(struct request *request, struct payload *payload, enum stage stage)
{
    const struct stage_settings *settings = stage_settings(request, stage);
    /* The payload that opens a subscription has only a status and headers. */
    bool is_empty = payload_json(payload).len == 0;
    if (!settings->is_on || payload->json.failed ||
        (is_empty && !(payload->is_first && (settings->headers || settings->status_code))))
        return STEP_CONTINUE;
    if (!is_empty && !close_payload(payload))
        return STEP_CONTINUE;
    static const char nothing[2 + BUFFER_PADDING] = "{}";
    struct scope scope = { request, .json = is_empty ? str_from(nothing) : buffer_str(&payload->json),
                           .is_first = payload->is_first };
    if (payload->is_first) {
        scope.status = payload_status(payload);
        scope.headers = payload->headers;
    }
    scope.has_errors = settings->condition_reads_answer && finds_errors(payload);
    if (!call_is_wanted(stage, scope))
        return STEP_CONTINUE;
    struct call *call = hooks_of(request)->payload_call = call_begin(stage, request, resume_payload, request);
    if (!call)
        return fail_payload(payload);
    if (payload->is_first) {
        call_add_headers(call, payload->headers, STR(""));
        call_add_status(call, scope.status);
    }
    if (stage == STAGE_ROUTER_RESPONSE) {
        call_add_text_body(call, scope.json);
    } else {
        call_add_response(call, scope.json);
        if (payload->kind != PAYLOAD_RESULT) {
            call_open(call, "hasNext");
            buffer_append(&call->message, payload->is_last ? STR("false") : STR("true"));
        }
    }
    call_send(call, request->response, 0);
    return STEP_SUSPEND;
}

/* A response stage sees only what comes of requests that have passed its request stage. */
static enum step_result hook_payload(struct request *request, struct payload *payload, enum stage stage)
{
    struct request_hooks *hooks = hooks_of(request);
    if (!hooks || hooks->next_stage <= STAGE_ROUTER_RESPONSE - stage)
        return STEP_CONTINUE;
    if (!hooks->payload_call)
        return ask_about_payload(request, payload, stage);
    enum step_result result = take_payload(request, hooks->payload_call, payload);
    call_end(&hooks->payload_call);
    return result;
}

enum step_result hook_execution_response(struct request *request, struct payload *payload)
{
    return hook_payload(request, payload, STAGE_EXECUTION_RESPONSE);
}

enum step_result hook_supergraph_response(struct request *request, struct payload *payload)
{
    return hook_payload(request, payload, STAGE_SUPERGRAPH_RESPONSE);
}

/* False if memory ran out. */
static bool note_errors(struct request *request, struct payload *payload)
{
#define ERROR_KEY(name) "\"apollo::telemetry::" name "contains_graphql_error\":"
    struct request_hooks *hooks = hooks_of(request);
    bool had_errors = hooks->has_errors;
    if (payload_json(payload).len == 0)
        return true;
    hooks->has_errors = close_payload(payload) && finds_errors(payload);
    if (hooks->has_errors == had_errors)
        return true;
    struct context_update update = { .returned =
                                         had_errors
                                             ? STR("{" ERROR_KEY("chunk_") "false}")
                                             : STR("{" ERROR_KEY("") "true," ERROR_KEY("chunk_") "true}"),
                                     .deletes = true };
    struct arena scratch = { 0 };
    struct diag diag;
    bool is_noted = hooks_update(request, &update, &scratch, &diag);
    arena_free(&scratch);
    return is_noted;
}

/* A WebSocket's frames are no body, so there the stage is shown each payload. Over HTTP it may run when the
 * request has ended, and this leaves it what it needs. */
enum step_result hook_router_payload(struct request *request, struct payload *payload)
{
    struct request_hooks *hooks = hooks_of(request);
    struct hooked_response *hooked = request->response->states[coprocessor_feature.index];
    if (hooks && !hooks->payload_call)
        payload->json.failed |=
            !note_errors(request, payload) || (payload->is_first && !hooks_keep_context(request));
    if (!request->response->exchange)
        return hook_payload(request, payload, STAGE_ROUTER_RESPONSE);
    if (!hooked || !hooked->worker_state)
        return STEP_CONTINUE;
    /* In a batch, one member that has passed is enough for the whole to be seen. */
    if (hooks && (!hooked->hooks || hooks->next_stage > STAGE_ROUTER_REQUEST))
        hooked->hooks = hooks;
    hooked->request_headers = request->headers;
    struct worker_state *earlier = hooked->worker_state;
    hooked->worker_state = worker_state_retain(request->worker_state);
    worker_state_release(earlier);
    return STEP_CONTINUE;
}

void cancel_payload_hook(struct request *request)
{
    if (request->context)
        call_end(&hooks_of(request)->payload_call);
}

enum step_result begin_response_hook(struct response *response, const struct worker_state *worker_state)
{
    struct hooked_response *hooked = response_add_state(response, &coprocessor_feature, sizeof *hooked);
    if (!hooked || !response->exchange ||
        !coprocessor_settings(worker_state->generation->config)->stages[STAGE_ROUTER_RESPONSE].is_on)
        return STEP_CONTINUE;
    hooked->worker_state = worker_state_retain((struct worker_state *)worker_state);
    hooked->request_headers = response->request_headers;
    return STEP_CONTINUE;
}

/* What the router turns away at once must stay cheap. */
static bool is_shown(const struct hooked_response *hooked, const struct response_part *part)
{
    if (part->bytes.failed || (!part->is_first && part->bytes.len == 0))
        return false;
    if (hooked->hooks)
        return hooked->hooks->next_stage > STAGE_ROUTER_REQUEST;
    int status = part->head.status;
    return status / 100 == 2 || (status / 100 == 4 && status != 401 && status != 429);
}

/* Once the head has left, all that can be done is to cut the client off. */
static void fail_part(struct response_part *part)
{
    buffer_free(&part->bytes);
    part->is_last = true;
    part->bytes.failed = !part->is_first;
    if (part->is_first) {
        part->head = (struct http_response){ .status = 500, .content_type = STR(HTTP_REFUSAL_CONTENT_TYPE) };
        buffer_append(&part->bytes, STR(INTERNAL_ERROR_JSON("INTERNAL_SERVER_ERROR")));
    }
}

static void take_part(struct request *stand_in, struct call *call, struct response_part *part)
{
    if (call_take_context(call, stand_in) && part->is_first) {
        call_take_headers(call, USE_IN_RESPONSE, stand_in->arena, &part->head.headers,
                          &part->head.content_type);
        part->head.status = call->reply.status != 0 ? call->reply.status : part->head.status;
    }
    if (call_changes_body(call)) {
        struct str text = hook_reply_text(call->reply.body, &call->arena);
        part->bytes.len = 0;
        buffer_append(&part->bytes, text);
        if (!text.ptr)
            call_fail(call, "its \"body\" must be a string");
    }
    if (call->has_failed)
        fail_part(part);
}

static enum step_result ask_about_part(struct response *response, struct request *stand_in,
                                       struct response_part *part)
{
    struct hooked_response *hooked = response->states[coprocessor_feature.index];
    struct scope scope = { stand_in,
                           .status = part->head.status,
                           .headers = part->head.headers,
                           .json = buffer_str(&part->bytes),
                           .has_errors = !hooked->hooks || hooked->hooks->has_errors,
                           .is_first = part->is_first };
    if (!call_is_wanted(STAGE_ROUTER_RESPONSE, scope))
        return STEP_CONTINUE;
    if (!hooks_need(stand_in) ||
        !(hooked->call = call_begin(STAGE_ROUTER_RESPONSE, stand_in, resume_response, response))) {
        fail_part(part);
        return STEP_CONTINUE;
    }
    hooked->hooks = hooks_of(stand_in);
    if (part->is_first) {
        call_add_headers(hooked->call, part->head.headers, part->head.content_type);
        call_add_status(hooked->call, part->head.status);
    }
    call_add_text_body(hooked->call, scope.json);
    call_send(hooked->call, response, 0);
    return STEP_SUSPEND;
}

enum step_result hook_router_response(struct response *response, struct response_part *part)
{
    struct hooked_response *hooked = response->states[coprocessor_feature.index];
    part->bytes.failed |= !hooked;
    if (!hooked || !hooked->worker_state)
        return STEP_CONTINUE;
    struct request stand_in = { .arena = response->arena,
                                .requester = &response->requester,
                                .headers = hooked->request_headers,
                                .worker_state = hooked->worker_state,
                                .context = hooked->hooks ? &hooked->hooks->context : NULL };
    if (!hooked->call)
        return is_shown(hooked, part) ? ask_about_part(response, &stand_in, part) : STEP_CONTINUE;
    take_part(&stand_in, hooked->call, part);
    call_end(&hooked->call);
    return STEP_CONTINUE;
}

void end_response_hook(struct response *response)
{
    struct hooked_response *hooked = response->states[coprocessor_feature.index];
    if (!hooked)
        return;
    call_end(&hooked->call);
    arena_free(&hooked->context_arena);
    worker_state_release(hooked->worker_state);
}
