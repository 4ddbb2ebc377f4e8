#include "router/core/request.h"

#include "base/json.h"
#include "base/memory.h"

static const char shutdown_code[] = "SUBSCRIPTION_SHUTDOWN";
static const char shutdown_message[] = "The router is shutting down. Reconnect, and subscribe again.";

/* A payload that waits at a suspended step, or behind one that does. */
struct held_payload {
    struct held_payload *next;
    struct request *request;
    struct worker_state *worker_state; /* has the chain; a subscription may move on to another meanwhile */
    step_chain step;
    struct loop_task task;
    struct payload payload;
};

static void drop_held(struct request *request)
{
    struct held_payload *held = request->held;
    request->held = held->next;
    loop_cancel_task(&held->task);
    buffer_free(&held->payload.json);
    worker_state_release(held->worker_state);
    memory_free(held, sizeof *held);
}

static void cancel_payload_step(struct request *request, const struct step *step)
{
    if (step && step->payload.cancel)
        step->payload.cancel(request);
}

static void end_steps(struct request *request, uint32_t kept)
{
    while (request->entered > kept) {
        const struct step *step = request->steps[--request->entered];
        if (step && step->request.end)
            step->request.end(request);
    }
}

static void end_turn(struct request *request)
{
    pacer_end_request(loop_pacer(request->host->loop), &request->turn, request->held_bytes);
    request->turn.client = NULL;
}

static void end(struct request *request)
{
    end_turn(request);
    if (request->held)
        cancel_payload_step(request, *request->held->step);
    while (request->held)
        drop_held(request);
    end_steps(request, 0);
    struct worker_state *worker_state = request->worker_state;
    list_remove(&request->link);
    request->adapter->on_end(request);
    worker_state_release(worker_state);
}

static void run_steps(struct request *request)
{
    for (;; request->entered++) {
        const struct step *step = request->steps[request->entered - 1];
        enum step_result result = step ? step->request.run(request) : request_complete_stream(request);
        if (result == STEP_ANSWERED)
            request_finish(request);
        if (result != STEP_CONTINUE)
            return;
    }
}

static void on_turn(struct pacer_ticket *turn)
{
    struct request *request = CONTAINER_OF(turn, struct request, turn);
    pacer_begin_request(loop_pacer(request->host->loop), turn);
    request->entered += request->entered == 0;
    run_steps(request);
}

void request_run(struct request *request, struct request_host *host, step_chain steps)
{
    request->host = host;
    request->worker_state = worker_state_retain(host->worker_state);
    request->steps = steps;
    if (request->deadline_ms == 0)
        request->deadline_ms = loop_now_ms(host->loop) + request_config(request)->request_timeout_ms;
    list_init(&request->fetches);
    list_push_back(&host->requests, &request->link);
    struct pacer *pacer = loop_pacer(host->loop);
    request->turn.start = on_turn;
    /* It must not wait on an overdraft, which is for health checks. */
    if (!request->turn.client || pacer_claim(pacer, request->turn.client) || memory_is_overdrawn())
        on_turn(&request->turn);
    else
        pacer_offer(pacer, &request->turn);
}

void request_resume(struct request *request)
{
    /* Many may resume at once, as when a key set arrives, and their planning is still their client's. */
    if (!request->program && request->turn.client)
        pacer_offer_again(loop_pacer(request->host->loop), &request->turn);
    else
        run_steps(request);
}

/* Payload steps may still need the work of the earlier steps, but the one that has answered must be still. */
void request_finish(struct request *request)
{
    if (!request->held) {
        end(request);
    } else if (!request->is_answered) {
        request->is_answered = true;
        end_turn(request);
        end_steps(request, request->entered - 1);
    }
}

void request_hand_over(struct request *request, step_chain steps)
{
    end_turn(request);
    end_steps(request, 0);
    request->steps = steps;
    request->entered = 1;
    request->caller = NULL;
    request->document = STR("");
    request->operation = NULL;
    request->program = NULL;
    memset(request->states, 0, sizeof request->states);
}

void request_rewind(struct request *request, enum phase phase)
{
    uint32_t kept = 0;
    while (request->steps[kept]->phase < phase)
        kept++;
    end_steps(request, kept);
    request->program = NULL;
    request->program_entry = NULL;
}

void request_abandon(struct request *request)
{
    request->is_abandoned = true;
    if (!request->has_mutated && !request->is_awaited)
        end(request);
    else
        request_drained(request);
}

void request_drained(struct request *request)
{
    bool was_behind = request->is_behind;
    request->is_behind = false;
    if (was_behind && !request->held)
        request_resume(request);
}

void request_interrupt(struct request *request, const char *code, const char *message)
{
    struct payload payload = { .kind = PAYLOAD_FAILURE, .has_errors = true };
    error_response_write(&payload.json, code, "", "%s", message);
    request_respond(request, &payload);
    request_finish(request);
}

void request_host_end_subscriptions(struct request_host *host, const char *code, const char *message)
{
    /* The end of one request may end others, so no place in the list can be kept. */
    struct list unseen;
    list_move(&unseen, &host->requests);
    for (struct list_link *link; (link = list_first(&unseen));) {
        list_remove(link);
        list_push_back(&host->requests, link);
        struct request *request = CONTAINER_OF(link, struct request, link);
        if (request->is_subscription)
            request_interrupt(request, code, message);
    }
}

void request_host_stop(struct request_host *host)
{
    host->is_stopping = true;
    request_host_end_subscriptions(host, shutdown_code, shutdown_message);
}

void request_host_cancel_all(struct request_host *host)
{
    for (struct list_link *link; (link = list_first(&host->requests));)
        end(CONTAINER_OF(link, struct request, link));
}

struct str client_header(struct http_headers headers, const struct config_client_headers *names)
{
    for (uint32_t i = 0; i < names->count; i++) {
        const struct http_header *header = http_headers_find(headers, names->items[i]);
        if (header)
            return header->value;
    }
    return (struct str){ 0 };
}

struct str request_client_name(const struct request *request)
{
    return client_header(request->headers, &request_config(request)->client_name_headers);
}

struct str request_client_version(const struct request *request)
{
    return client_header(request->headers, &request_config(request)->client_version_headers);
}

enum step_result request_decode_query(struct request *request)
{
    if (request->document.ptr)
        return STEP_CONTINUE;
    request->document = request->params.query;
    if (!request->params.query_is_json)
        return STEP_CONTINUE;
    struct diag diag;
    const struct json_value *string = json_parse(request->arena, request->params.query, 1, &diag);
    if (string) {
        request->document = string->text;
        return STEP_CONTINUE;
    }
    struct request_errors errors = { .arena = request->arena,
                                     .out_of_memory = diag.kind == DIAG_OUT_OF_MEMORY };
    request_errors_add(&errors, CODE_INVALID_REQUEST, DIAG_NO_OFFSET,
                       "Cannot read the request's query at byte %zu: %s", diag.offset, diag.message);
    return request_refuse(request, OUTCOME_MALFORMED, &errors);
}

/* Leaves `step` at the one that has suspended, or at the chain's end. */
static enum step_result run_payload_steps(struct request *request, struct payload *payload, step_chain *step)
{
    enum step_result result = STEP_CONTINUE;
    for (; **step; ++*step) {
        if (result == STEP_CONTINUE && (result = (**step)->payload.run(request, payload)) == STEP_SUSPEND)
            break;
    }
    payload->is_last |= result == STEP_ANSWERED;
    return result;
}

static void deliver(struct request *request, struct payload *payload)
{
    if (payload->is_open)
        extensions_close(&payload->json);
    struct response *response = request->response;
    request->held_bytes += payload->json.capacity;
    if (response) {
        if (payload->json.failed && response->exchange)
            response->exchange->held_bytes = request->held_bytes - payload->json.capacity;
        response->had_effects |= request->has_mutated;
        if (payload->is_last)
            response_note_result(response, payload->outcome != OUTCOME_EXECUTED ? RESULT_REFUSED
                                           : payload->has_errors                ? RESULT_ERRORS
                                                                                : RESULT_OK);
    }
    request->is_behind = !request->adapter->send(request, payload);
}

void request_resume_payload(struct request *request)
{
    for (struct held_payload *held; (held = request->held);) {
        if (run_payload_steps(request, &held->payload, &held->step) == STEP_SUSPEND)
            return;
        bool is_last = held->payload.is_last;
        deliver(request, &held->payload);
        if (is_last) {
            end(request);
            return;
        }
        drop_held(request);
    }
    if (!request->is_behind)
        request_resume(request);
}

static void on_held_task(struct loop_task *task)
{
    request_resume_payload(CONTAINER_OF(task, struct held_payload, task)->request);
}

/* Without the memory to hold a payload, the response fails at the one before, or else at once. */
static void hold(struct request *request, struct payload *payload, step_chain step)
{
    struct held_payload *last = request->held;
    while (last && last->next)
        last = last->next;
    struct held_payload *held = memory_alloc(sizeof *held);
    if (held) {
        *held = (struct held_payload){ .request = request,
                                       .worker_state = worker_state_retain(request->worker_state),
                                       .step = step,
                                       .task.run = on_held_task,
                                       .payload = *payload };
        buffer_append(&held->payload.json, payload->shared);
        held->payload.shared = STR("");
        *(last ? &last->next : &request->held) = held;
        if (!last && !*step)
            loop_defer(request->host->loop, &held->task);
    } else if (last) {
        buffer_free(&payload->json);
        last->payload.json.failed = last->payload.is_last = true;
    } else {
        cancel_payload_step(request, *step);
        payload->json.failed = true;
        deliver(request, payload);
    }
}

void request_send(struct request *request, struct payload *payload)
{
    static const struct step *const no_steps[] = { NULL };
    step_chain step = request->response && request->worker_state
                          ? request->worker_state->generation->chains.payload
                          : no_steps;
    if (request->event)
        step = request->worker_state->generation->chains.event;
    bool was_last = payload->is_last;
    payload->is_first = !request->is_streaming;
    request->is_streaming = true;
    /* One that a step has made the last is held too, since the request must not end under its sender. */
    if (request->held || run_payload_steps(request, payload, &step) == STEP_SUSPEND ||
        payload->is_last != was_last)
        hold(request, payload, step);
    else
        deliver(request, payload);
}

void request_open_stream(struct request *request)
{
    request_send(request, &(struct payload){ .kind = PAYLOAD_EVENT });
}

void request_send_event(struct request *request, struct str json)
{
    request_send(request, &(struct payload){ .kind = PAYLOAD_EVENT, .shared = json });
}

/* Without the memory for it, the response goes as it is. */
static void add_retry_after(struct request *request, struct payload *payload)
{
    char *digits = arena_alloc(request->arena, BUFFER_DECIMAL_BYTES);
    if (digits)
        http_headers_append(&payload->headers, request->arena, STR("retry-after"),
                            buffer_decimal(digits, request->retry_after_s));
}

enum step_result request_respond(struct request *request, struct payload *payload)
{
    payload->is_last = true;
    if (request->is_streaming && payload->kind == PAYLOAD_RESULT)
        payload->kind = PAYLOAD_FAILURE;
    if (request->retry_after_s > 0)
        add_retry_after(request, payload);
    request_send(request, payload);
    return STEP_ANSWERED;
}

enum step_result request_complete_stream(struct request *request)
{
    return request_respond(request, &(struct payload){ .kind = PAYLOAD_EVENT });
}

enum step_result request_refuse(struct request *request, enum outcome outcome,
                                const struct request_errors *errors)
{
    if (errors->out_of_memory)
        return request_refuse_for_memory(request);
    if (request->response && !request->worker_state)
        request->response->refusal_code = errors->first->code;
    struct payload payload = { .outcome = outcome, .reason = errors->first->message };
    request_errors_write(errors, request->document, &payload.json);
    return request_respond(request, &payload);
}

enum step_result request_refuse_with(struct request *request, enum outcome outcome, const char *code,
                                     size_t offset, const char *message)
{
    struct request_errors errors = { .arena = request->arena };
    request_errors_add(&errors, code, offset, "%s", message);
    return request_refuse(request, outcome, &errors);
}

enum step_result request_refuse_for_memory(struct request *request)
{
    return request_respond(request, &(struct payload){ .outcome = OUTCOME_OVERLOADED, .json.failed = true });
}

enum step_result request_refuse_for_shutdown(struct request *request)
{
    return request_refuse_with(request, OUTCOME_OVERLOADED, shutdown_code, DIAG_NO_OFFSET, shutdown_message);
}
