/* One call to the coprocessor: its message, its way there and back, and the parts of its reply. */
#include <sys/param.h>

#include "base/clock.h"
#include "router/features/coprocessor/coprocessor.h"
#include "router/metrics/metrics.h"

static const char *const truths[] = { "false", "true" };
static METRIC calls = { COUNTER("apollo.router.operations.coprocessor", "Calls to the coprocessor."),
                        { WORD_LABEL("coprocessor.stage", stage_names),
                          WORD_LABEL("coprocessor.succeeded", truths) } };
static METRIC duration = { HISTOGRAM("apollo.router.operations.coprocessor.duration",
                                     "Seconds that calls to the coprocessor took."),
                           { WORD_LABEL("coprocessor.stage", stage_names) } };

bool call_is_wanted(enum stage stage, struct scope scope)
{
    const struct stage_settings *settings = stage_settings(scope.request, stage);
    if (!settings->is_on)
        return false;
    struct arena scratch = { 0 };
    scope.arena = &scratch;
    bool is_wanted = condition_holds(settings->condition, &scope) || scratch.failed;
    arena_free(&scratch);
    return is_wanted;
}

/* The message */

void call_open(struct call *call, const char *key)
{
    buffer_append(&call->message, STR(",\""));
    buffer_append(&call->message, str_from(key));
    buffer_append(&call->message, STR("\":"));
}

void call_add_text(struct call *call, const char *key, struct str text)
{
    call_open(call, key);
    json_write_string(&call->message, text);
}

static struct sent_member written_since(const struct call *call, size_t start)
{
    return (struct sent_member){ start, call->message.len - start };
}

static struct str sent(const struct call *call, struct sent_member member)
{
    return (struct str){ call->message.data + member.start, member.len };
}

struct call *call_begin(enum stage stage, const struct request *request, void (*resume)(void *owner),
                        void *owner)
{
    struct arena arena = { 0 };
    struct call *call = arena_alloc(&arena, sizeof *call);
    if (!call)
        return NULL;
    *call = (struct call){ arena,  worker_state_retain(request->worker_state),
                           stage,  stage_settings(request, stage),
                           resume, .owner = owner };
    struct buffer *out = &call->message;
    buffer_append(out, STR("{\"version\":1"));
    call_add_text(call, "stage", str_from(stage_names[stage]));
    if (stage < STAGE_SUBGRAPH_RESPONSE)
        call_add_text(call, "control", STR("continue"));
    call_add_text(call, "id", hooks_of(request)->id);
    if (call->settings->context.kind != KEYS_NONE) {
        buffer_append(out, STR(",\"context\":{\"entries\":"));
        size_t start = out->len;
        hooks_write_context(request, call->settings->context, &call->arena, out);
        call->entries = written_since(call, start);
        buffer_append_char(out, '}');
    }
    if (call->settings->sdl) {
        const struct coprocessor_origins *origins =
            request->worker_state->generation->states[coprocessor_feature.index];
        call_open(call, "sdl");
        buffer_append(out, origins->sdl);
    }
    return call;
}

/* Writes the lines that have the name of the one at `first`. */
static void write_lines(struct http_headers headers, uint32_t first, struct buffer *out)
{
    struct str name = headers.items[first].name;
    size_t start = out->len;
    json_write_string(out, name);
    for (size_t i = start; i < out->len; i++)
        out->data[i] = str_lower_char(out->data[i]);
    buffer_append(out, STR(":["));
    for (uint32_t i = first; i < headers.count; i++) {
        if (str_equal_ignoring_case(headers.items[i].name, name)) {
            buffer_append(out, i > first ? STR(",") : STR(""));
            json_write_string(out, headers.items[i].value);
        }
    }
    buffer_append_char(out, ']');
}

void call_add_headers(struct call *call, struct http_headers headers, struct str content_type)
{
    if (!call->settings->headers)
        return;
    if (content_type.len > 0 && !http_headers_find(headers, STR("content-type")))
        http_headers_append(&headers, &call->arena, STR("content-type"), content_type);
    call_open(call, "headers");
    struct buffer *out = &call->message;
    size_t start = out->len;
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < headers.count; i++) {
        if (http_headers_find(headers, headers.items[i].name) == &headers.items[i]) {
            buffer_append(out, i > 0 ? STR(",") : STR(""));
            write_lines(headers, i, out);
        }
    }
    buffer_append_char(out, '}');
    call->headers = written_since(call, start);
}

void call_add_status(struct call *call, int status)
{
    if (call->settings->status_code) {
        call_open(call, "statusCode");
        buffer_append_decimal(&call->message, (uint64_t)status);
    }
}

bool call_open_body(struct call *call)
{
    if (!body_parts_any(call->settings->body))
        return false;
    call_open(call, "body");
    call->body.start = call->message.len;
    return true;
}

void call_close_body(struct call *call)
{
    call->body = written_since(call, call->body.start);
}

void call_add_text_body(struct call *call, struct str text)
{
    if (call_open_body(call)) {
        json_write_string(&call->message, text);
        call_close_body(call);
    }
}

void call_add_response(struct call *call, struct str response)
{
    if (call_open_body(call)) {
        struct buffer scratch = buffer_in(&call->arena);
        response_write_parts(response, call->settings->body, &scratch, &call->message);
        call_close_body(call);
    }
}

/* Its way */

static struct loop *loop_of(const struct call *call)
{
    return call->worker_state->host->loop;
}

static void finish(struct call *call)
{
    call->is_done = true;
    loop_cancel_timer(loop_of(call), &call->timer);
    if (metrics_are_on)
        series_observe(series_of(&duration, call->stage, 0, 0), (double)(clock_now_ns() - call->start_ns));
    call->resume(call->owner);
}

static void on_outcome(struct http_call *http, const struct http_outcome *outcome)
{
    struct call *call = CONTAINER_OF(http, struct call, http);
    if (!outcome->body) {
        call->has_failed = !diag_fail(&call->diag, DIAG_NO_OFFSET, "%.*s", STR_ARG(outcome->reason));
    } else {
        /* As in Apollo Router, the reply decides, whatever its status. */
        blob_retain(call->answer = outcome->body);
        call->has_failed =
            !hook_reply_read(call->stage, call->answer->bytes, &call->arena, &call->reply, &call->diag);
        if (call->has_failed && outcome->status / 100 != 2)
            diag_fail(&call->diag, DIAG_NO_OFFSET, "it answered with status %d", outcome->status);
    }
    finish(call);
}

static void on_timeout(struct timer *timer)
{
    struct call *call = CONTAINER_OF(timer, struct call, timer);
    http_client_abort(&call->http);
    call_fail(call, "it did not answer in time (coprocessor.timeout)");
    finish(call);
}

void call_send(struct call *call, const struct response *response, uint64_t deadline_ms)
{
    const struct generation *generation = call->worker_state->generation;
    buffer_append_char(&call->message, '}');
    call->http = (struct http_call){ .done = on_outcome };
    FEATURES_EACH (feature)
        if (feature->pass_trace && response)
            feature->pass_trace(response, generation->config, &call->arena, &call->http.request.headers);
    call->start_ns = metrics_are_on ? clock_now_ns() : 0;
    call->timer.on_expiry = on_timeout;
    if (!buffer_terminate(&call->message) || call->arena.failed) {
        call_fail(call, "memory ran out");
        loop_arm_timer(loop_of(call), &call->timer, 0);
        return;
    }
    uint64_t now_ms = loop_now_ms(loop_of(call));
    uint64_t timeout_ms = coprocessor_settings(generation->config)->timeout_ms;
    loop_arm_timer(loop_of(call), &call->timer,
                   deadline_ms == 0 ? timeout_ms : MIN(timeout_ms, MAX(deadline_ms, now_ms) - now_ms));
    const struct coprocessor_origins *origins = generation->states[coprocessor_feature.index];
    const struct coprocessor_clients *clients = call->worker_state->states[coprocessor_feature.index];
    call->http.request.body = buffer_str(&call->message);
    http_client_send(clients->items[origins->place_of[call->stage]], &call->http);
}

void call_end(struct call **place)
{
    struct call *call = *place;
    if (!call)
        return;
    *place = NULL;
    if (call->is_done)
        series_add(series_of(&calls, call->stage, !call->has_failed, 0), 1);
    if (call->has_failed)
        log_limited(LOG_LEVEL_ERROR, "A call to the coprocessor failed",
                    LOG_TEXT("stage", stage_names[call->stage]), LOG_TEXT("reason", call->diag.message));
    http_client_abort(&call->http);
    loop_cancel_timer(loop_of(call), &call->timer);
    blob_release(call->answer);
    buffer_free(&call->message);
    worker_state_release(call->worker_state);
    arena_free(&call->arena);
}

/* Its reply */

bool call_fail(struct call *call, const char *reason)
{
    if (!call->has_failed)
        diag_fail(&call->diag, DIAG_NO_OFFSET, "%s", reason);
    call->has_failed = true;
    return false;
}

static bool note(struct call *call, bool has_succeeded)
{
    call->has_failed = !has_succeeded;
    return has_succeeded;
}

bool call_take_context(struct call *call, struct request *request)
{
    if (call->has_failed)
        return false;
    struct context_update update = { .sent = sent(call, call->entries),
                                     .returned = call->reply.entries,
                                     .has_former_names = call->settings->context.kind == KEYS_FORMER,
                                     .deletes = call->stage >= STAGE_SUBGRAPH_RESPONSE };
    return note(call, hooks_update(request, &update, &call->arena, &call->diag));
}

bool call_take_headers(struct call *call, enum header_use use, struct arena *arena,
                       struct http_headers *headers, struct str *content_type)
{
    if (call->has_failed)
        return false;
    /* Those of a break take the place of none. */
    bool is_own = call->reply.is_break && call->stage < STAGE_SUBGRAPH_RESPONSE;
    return !hook_reply_changes(call->reply.headers, is_own ? STR("") : sent(call, call->headers),
                               &call->arena) ||
           note(call,
                hook_reply_headers(call->reply.headers, use, arena, headers, content_type, &call->diag));
}

bool call_changes_body(struct call *call)
{
    return !call->has_failed && hook_reply_changes(call->reply.body, sent(call, call->body), &call->arena);
}

bool call_take_response(struct call *call, struct str original, struct buffer *out)
{
    if (!call_changes_body(call))
        return !call->has_failed;
    struct body_parts parts = call->settings->body;
    struct str returned = call->stage == STAGE_ROUTER_RESPONSE
                              ? hook_reply_text(call->reply.body, &call->arena)
                              : call->reply.body;
    bool validates = coprocessor_settings(call->worker_state->generation->config)->validates_responses;
    return note(call,
                hook_reply_response(returned, original,
                                    body_parts_any(parts) ? parts : (struct body_parts){ true, true, true },
                                    validates, &call->arena, out, &call->diag));
}
