#include "router/pipeline/request.h"

#include "net/loop.h"
#include "router/telemetry/observation.h"

static void end(struct request *request)
{
    for (uint32_t i = request->stage + 1; i-- > 0;) {
        if (request->stages[i].end)
            request->stages[i].end(request);
    }
    struct lane *lane = request->lane;
    list_remove(&request->link);
    request->adapter->on_end(request);
    lane_release(lane);
}

void request_run(struct request *request, struct request_host *host, const struct stage *stages)
{
    request->host = host;
    request->lane = lane_retain(host->lane);
    request->stages = stages;
    request->deadline_ms = loop_now_ms(host->loop) + request_config(request)->request_timeout_ms;
    list_push_back(&host->requests, &request->link);
    request_resume(request);
}

void request_resume(struct request *request)
{
    enum stage_result result;
    while ((result = request->stages[request->stage].run(request)) == STAGE_CONTINUE)
        request->stage++;
    if (result == STAGE_RESPONDED)
        end(request);
}

void request_abandon(struct request *request)
{
    if (!request->has_mutated)
        end(request);
}

void request_host_cancel_all(struct request_host *host)
{
    for (struct list_link *link; (link = list_first(&host->requests));)
        end(CONTAINER_OF(link, struct request, link));
}

static enum request_result result_of(const struct payload *payload)
{
    if (payload->outcome != OUTCOME_EXECUTED)
        return RESULT_REFUSED;
    return payload->has_errors ? RESULT_ERRORS : RESULT_OK;
}

enum stage_result request_respond(struct request *request, struct payload *payload)
{
    payload->is_last = true;
    if (request->observation)
        observation_note_result(request->observation, result_of(payload));
    request->adapter->send(request, payload);
    return STAGE_RESPONDED;
}

enum stage_result request_refuse(struct request *request, enum outcome outcome,
                                 const struct request_errors *errors)
{
    if (errors->out_of_memory)
        return request_refuse_for_memory(request);
    struct payload payload = { .outcome = outcome };
    request_errors_write(errors, request->document, &payload.json);
    return request_respond(request, &payload);
}

enum stage_result request_refuse_with(struct request *request, enum outcome outcome, const char *code,
                                      size_t offset, const char *message)
{
    struct request_errors errors = { .arena = request->arena };
    request_errors_add(&errors, code, offset, "%s", message);
    return request_refuse(request, outcome, &errors);
}

enum stage_result request_refuse_for_memory(struct request *request)
{
    return request_respond(request, &(struct payload){ .outcome = OUTCOME_OVERLOADED, .json.failed = true });
}
