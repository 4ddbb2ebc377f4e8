/* The three stages that see the client's request. */
#include "planner/explain/explain.h"
#include "router/features/coprocessor/coprocessor.h"
#include "router/inbound/params.h"

static void resume(void *request)
{
    request_resume(request);
}

enum step_result respond_for_call(struct request *request, struct call *call)
{
    struct payload payload = { .outcome = OUTCOME_REFUSED,
                               .status = call->reply.status,
                               .reason = STR("The coprocessor has stopped the request.") };
    if (call_take_headers(call, USE_IN_RESPONSE, request->arena, &payload.headers, NULL)) {
        hook_reply_break_body(call->stage, call->reply.body, &call->arena, &payload.json);
    } else {
        payload.status = 500;
        buffer_append(&payload.json, STR(INTERNAL_ERROR_JSON("INTERNAL_SERVER_ERROR")));
    }
    struct buffer scratch = buffer_in(&call->arena);
    if (buffer_terminate(&payload.json))
        payload.has_errors = response_has_errors(buffer_str(&payload.json), &scratch);
    /* It may answer in the subgraphs' place, as from a cache of its own. */
    if (payload.status == 200 && !payload.has_errors)
        payload.outcome = OUTCOME_EXECUTED;
    return request_respond(request, &payload);
}

static void write_operation(const struct request *request, struct buffer *out)
{
    const struct request_params *params = &request->params;
    buffer_append(out, STR("{\"query\":"));
    json_write_string(out, request->document);
    if (params->operation_name.ptr) {
        buffer_append(out, STR(",\"operationName\":"));
        json_write_string(out, params->operation_name);
    }
    if (params->variables) {
        buffer_append(out, STR(",\"variables\":"));
        buffer_append(out, params->variables->raw);
    }
    if (params->extensions) {
        buffer_append(out, STR(",\"extensions\":"));
        buffer_append(out, params->extensions->raw);
    }
    buffer_append_char(out, '}');
}

static void write_request(struct call *call, struct request *request)
{
    const struct stage_settings *settings = call->settings;
    call_add_headers(call, request->headers, STR(""));
    if (settings->method || call->stage == STAGE_ROUTER_REQUEST)
        call_add_text(call, "method", request->requester->method);
    if (settings->path) {
        /* A subscription that is checked again has no response, but its requester's. */
        const struct response *response = CONTAINER_OF(request->requester, struct response, requester);
        struct str query = response->exchange ? response->exchange->query : STR("");
        call_open(call, "path");
        buffer_append_char(&call->message, '"');
        json_write_escaped(&call->message, response->path);
        buffer_append(&call->message, query.len > 0 ? STR("?") : STR(""));
        json_write_escaped(&call->message, query);
        buffer_append_char(&call->message, '"');
    }
    if (call->stage == STAGE_ROUTER_REQUEST) {
        call_add_text_body(call, request->params.body);
    } else if (call_open_body(call)) {
        write_operation(request, &call->message);
        call_close_body(call);
    }
    if (settings->query_plan) {
        const struct operation *whole =
            request_whole_operation(request, &(struct request_errors){ .arena = request->arena });
        call_open(call, "queryPlan");
        call->message.failed |= !whole;
        if (whole)
            explain_plan(request->program, whole, EXPLAIN_JSON, &call->message);
    }
}

/* As the adapter would have, had the client sent it. `body` is padded. */
static enum step_result read_body(struct request *request, struct str body)
{
    struct request_errors errors = { .arena = request->arena };
    struct request_params params = { 0 };
    if (!params_from_json(body, request_config(request)->limits.json_max_depth, &params, &errors))
        return request_refuse(request, OUTCOME_MALFORMED, &errors);
    params.body = request->params.body;
    request->params = params;
    return STEP_CONTINUE;
}

/* A padded copy, whose `ptr` is NULL if the call has failed. */
static struct str keep_body(struct call *call, struct request *request, struct str body)
{
    struct buffer copy = buffer_in(request->arena);
    if (!body.ptr)
        call_fail(call, "its \"body\" must be a string");
    else if (body.len > request_config(request)->limits.max_request_bytes)
        call_fail(call, "its \"body\" is too large (limits.http_max_request_bytes)");
    else
        buffer_append(&copy, body);
    if (!buffer_terminate(&copy))
        call_fail(call, "memory ran out");
    return call->has_failed ? (struct str){ 0 } : buffer_str(&copy);
}

/* The operation has been parsed, so only its variables and extensions can change. True if the first have. */
static bool take_variables(struct call *call, struct request *request)
{
    struct request_params params = { 0 };
    struct str body = keep_body(call, request, call->reply.body);
    struct diag diag;
    const struct json_value *object =
        body.ptr ? json_parse(request->arena, body, request_config(request)->limits.json_max_depth, &diag)
                 : NULL;
    const struct json_value **places[] = { &params.variables, &params.extensions };
    bool is_sound = object && object->kind == JSON_KIND_OBJECT;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const struct json_value *member = json_member(object, i == 0 ? STR("variables") : STR("extensions"));
        *places[i] = member && member->kind == JSON_KIND_OBJECT ? member : NULL;
        is_sound &= !member || *places[i] || member->kind == JSON_KIND_NULL;
    }
    if (!is_sound)
        return call_fail(call, "its \"body\" is not a GraphQL request");
    bool has_changed = hook_reply_changes(
        params.variables ? params.variables->raw : STR("{}"),
        request->params.variables ? request->params.variables->raw : STR("{}"), &call->arena);
    if (has_changed)
        request->params.variables = params.variables;
    request->params.extensions = params.extensions;
    return has_changed;
}

static enum step_result pass(struct request *request, enum stage stage)
{
    hooks_of(request)->next_stage = stage + 1;
    return request->params.is_unread ? read_body(request, request->params.body) : STEP_CONTINUE;
}

static enum step_result obey(struct request *request, struct call *call, bool *has_new_variables)
{
    struct str body = { 0 };
    if (call_take_context(call, request) && !call->reply.is_break &&
        call_take_headers(call, USE_AS_CLIENTS, request->arena, &request->headers, NULL) &&
        call_changes_body(call)) {
        if (call->stage == STAGE_ROUTER_REQUEST)
            body = keep_body(call, request, hook_reply_text(call->reply.body, &call->arena));
        else
            *has_new_variables = take_variables(call, request);
    }
    if (call->has_failed || call->reply.is_break)
        return respond_for_call(request, call);
    /* A GET has its parameters in its URL. */
    if (!body.ptr || (body.len == 0 && request->must_be_safe))
        return pass(request, call->stage);
    hooks_of(request)->next_stage = STAGE_SUPERGRAPH_REQUEST;
    return read_body(request, body);
}

static enum step_result hook(struct request *request, enum stage stage)
{
    struct request_hooks *hooks = hooks_need(request);
    if (!hooks)
        return request_refuse_for_memory(request);
    if (hooks->next_stage > stage)
        return STEP_CONTINUE;
    if (!hooks->request_call) {
        if (!call_is_wanted(stage, (struct scope){ .request = request }))
            return pass(request, stage);
        if (!(hooks->request_call = call_begin(stage, request, resume, request)))
            return request_refuse_for_memory(request);
        write_request(hooks->request_call, request);
        call_send(hooks->request_call, request->response, request->deadline_ms);
    }
    if (!hooks->request_call->is_done)
        return STEP_SUSPEND;
    bool has_new_variables = false;
    enum step_result result = obey(request, hooks->request_call, &has_new_variables);
    call_end(&hooks->request_call);
    /* They may choose another program, and must pass every check that the first did. */
    if (result == STEP_CONTINUE && has_new_variables && stage == STAGE_EXECUTION_REQUEST)
        request_rewind(request, PHASE_CHECK_OPERATION);
    return result;
}

/* A WebSocket's greeting is no request; each of its operations is. */
enum step_result hook_router_request(struct request *request)
{
    return request->steps == request->worker_state->generation->chains.identify
               ? STEP_CONTINUE
               : hook(request, STAGE_ROUTER_REQUEST);
}

enum step_result hook_supergraph_request(struct request *request)
{
    return hook(request, STAGE_SUPERGRAPH_REQUEST);
}

enum step_result hook_execution_request(struct request *request)
{
    return hook(request, STAGE_EXECUTION_REQUEST);
}

void end_request_hook(struct request *request)
{
    if (request->context)
        call_end(&hooks_of(request)->request_call);
}

void end_router_hook(struct request *request)
{
    struct request_hooks *hooks = hooks_of(request);
    end_request_hook(request);
    if (hooks && hooks->has_displaced)
        request->caller = hooks->displaced;
}
