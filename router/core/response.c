#include "router/core/response.h"

bool response_begin(struct response *response, const struct worker_state *worker_state)
{
    for (step_chain at = worker_state->generation->chains.response; *at; at++) {
        const struct response_step *step = &(*at)->response;
        if (step->send || step->end)
            response->steps[response->step_count++] = *at;
        if (step->begin && step->begin(response, worker_state) == STEP_ANSWERED)
            return false;
    }
    return true;
}

/* Its texts may be the caller's, or of a generation that a reload ends. */
static void keep_head(struct response_part *part, struct arena *arena)
{
    struct http_headers given = part->head.headers;
    struct http_headers kept = { arena_alloc(arena, (given.count + 1) * sizeof *given.items), 0 };
    for (; kept.items && kept.count < given.count; kept.count++)
        kept.items[kept.count] = (struct http_header){ arena_try_copy(arena, given.items[kept.count].name),
                                                       arena_try_copy(arena, given.items[kept.count].value) };
    part->head =
        (struct http_response){ part->head.status, arena_try_copy(arena, part->head.content_type), kept };
    if (arena->failed) {
        part->head = (struct http_response){ .status = part->head.status };
        part->bytes.failed = true;
    }
}

/* Takes the part as far as it goes. */
static void pass(struct response *response)
{
    for (; response->steps_left > 0; response->steps_left--) {
        const struct response_step *step = &response->steps[response->steps_left - 1]->response;
        if (step->send && step->send(response, &response->part) == STEP_SUSPEND) {
            if (response->flow != HTTP_FLOW_ENDED)
                response->flow = HTTP_FLOW_BLOCKED;
            return;
        }
    }
    response->flow = response->protocol->send(response, &response->part);
}

enum http_flow response_send(struct response *response, const struct http_response *head, bool is_last)
{
    response->has_last |= is_last;
    /* The steps learn what came of a mutation even if its client has gone. */
    if (response->flow == HTTP_FLOW_OPEN || head) {
        response->part = (struct response_part){ head ? *head : (struct http_response){ 0 }, response->unsent,
                                                 .is_first = head != NULL, .is_last = response->has_last };
        response->unsent = (struct buffer){ 0 };
        response->steps_left = response->step_count;
        pass(response);
        if (head && response->steps_left > 0)
            keep_head(&response->part, response->arena);
    } else if (response->flow == HTTP_FLOW_ENDED) {
        buffer_free(&response->unsent);
    }
    return response->flow;
}

void response_release(struct response *response)
{
    response->is_released = true;
    if (response->flow == HTTP_FLOW_BLOCKED && response->has_last)
        return;
    while (response->step_count > 0) {
        const struct response_step *step = &response->steps[--response->step_count]->response;
        if (step->end)
            step->end(response);
    }
    if (response->steps_left > 0)
        buffer_free(&response->part.bytes);
    if (response->unsent.data)
        buffer_free(&response->unsent);
    response->protocol->release(response);
}

/* Sends what has come meanwhile, and tells the adapter how things stand. */
static void catch_up(struct response *response)
{
    const struct buffer *unsent = &response->unsent;
    if (response->flow == HTTP_FLOW_OPEN && (unsent->len > 0 || unsent->failed || response->has_last))
        response_send(response, NULL, false);
    if (response->is_released)
        response_release(response);
    else if (response->flow == HTTP_FLOW_ENDED && !response->has_last)
        response->on_abort(response);
    else if (response->flow != HTTP_FLOW_BLOCKED)
        response->on_drained(response);
}

void response_resume(struct response *response)
{
    pass(response);
    catch_up(response);
}

void response_drained(struct response *response)
{
    response->flow = HTTP_FLOW_OPEN;
    catch_up(response);
}

void response_abort(struct response *response)
{
    response->flow = HTTP_FLOW_ENDED;
    if (response->is_released)
        response_release(response);
    else if (response->on_abort)
        response->on_abort(response);
}
