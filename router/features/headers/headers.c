/* The steps that pass headers from the client to subgraphs, and from their answers to the client's response.
 */
#include "router/features/headers/headers.h"
#include "router/core/fetch.h"

extern struct feature headers_feature;

/* The state is the number of answers that the request had when the fetch began. */
static enum step_result send_headers(struct fetch *fetch, void *state)
{
    const struct request *request = fetch->request;
    struct response_headers *gathered = request->states[headers_feature.index];
    *(uint32_t *)state = gathered ? gathered->answer_count : 0;
    const struct answer_headers answer = { .settings = header_settings(fetch_settings(fetch)),
                                           .request = request };
    struct header_rules rules = answer.settings->request;
    if (rules.count == 0)
        return STEP_CONTINUE;
    struct http_headers *headers = &fetch->outgoing.headers;
    if ((request->subgraph_headers || request_headers_build(rules, request, fetch->arena, headers)) &&
        (!gathered || response_headers_update_cookies(gathered, &answer, fetch->arena, headers)))
        return STEP_CONTINUE;
    return fetch_answer(fetch, &fetch_out_of_memory);
}

/* NULL if memory ran out. */
static struct response_headers *need_gathered(struct request *request)
{
    struct response_headers *gathered = request->states[headers_feature.index];
    if (!gathered && (gathered = request_add_state(request, &headers_feature, sizeof *gathered)))
        gathered->is_for_get = request->must_be_safe;
    return gathered;
}

static enum step_result take_headers(struct fetch *fetch, void *state)
{
    struct request *request = fetch->request;
    struct response_headers *gathered = need_gathered(request);
    const struct answer_headers answer = {
        .headers = fetch->result->body ? &fetch->result->headers : NULL,
        .settings = header_settings(fetch_settings(fetch)),
        .request = request,
        .is_mutation = fetch->asked->is_mutation,
        .answers_before = *(uint32_t *)state,
    };
    request->out_of_memory |= !gathered || !response_headers_add(gathered, &answer, request->arena);
    return STEP_CONTINUE;
}

/* Puts what was gathered before the payload's own headers. False if memory ran out. */
static bool finish(struct request *request, struct payload *payload)
{
    struct response_headers *gathered = need_gathered(request);
    if (!gathered)
        return false;
    gathered->is_private |= request->is_private;
    if (request->varies_by_client)
        gathered->varies_on = &request_config(request)->client_name_headers;
    /* What later parts will hold is not known when the headers leave. */
    bool is_cacheable = !payload->has_errors && !request->has_mutated && payload->is_last;
    const struct http_headers own = payload->headers;
    if (!response_headers_finish(gathered, is_cacheable, request->arena, &payload->headers))
        return false;
    VEC_EACH (header, own)
        http_headers_append(&payload->headers, request->arena, header.name, header.value);
    return true;
}

static enum step_result add_to_payload(struct request *request, struct payload *payload)
{
    bool is_executed = payload->is_first && payload->outcome == OUTCOME_EXECUTED &&
                       (payload->kind == PAYLOAD_RESULT || payload->kind == PAYLOAD_PART);
    if (is_executed && (request->states[headers_feature.index] || request->must_be_safe))
        payload->json.failed |= !finish(request, payload);
    return STEP_CONTINUE;
}

static enum step_result add_to_batch(struct request *request, struct payload *payload)
{
    struct response *response = request->response;
    if (!response->is_batch)
        return STEP_CONTINUE;
    struct response_headers *batch = response->states[headers_feature.index];
    struct response_headers *member = need_gathered(request);
    if (!member || !(batch || (batch = response_add_state(response, &headers_feature, sizeof *batch)))) {
        payload->json.failed = true;
        return STEP_CONTINUE;
    }
    member->is_private |= request->is_private;
    payload->json.failed |= !response_headers_merge(batch, member, payload->headers, response->arena);
    return STEP_CONTINUE;
}

static enum step_result finish_batch(struct response *response, struct response_part *part)
{
    struct response_headers *batch = response->states[headers_feature.index];
    if (batch)
        part->bytes.failed |= !response_headers_finish(batch, response->result == RESULT_OK, response->arena,
                                                       &part->head.headers);
    return STEP_CONTINUE;
}

/* An answer that passes nothing still keeps the response out of caches, so all subgraphs count if any has
 * rules. */
static bool has_rules(const struct generation *generation)
{
    for (uint32_t i = 0; i < generation->subgraphs->count; i++) {
        const struct config_subgraph *settings = generation->subgraph_settings[i];
        if (header_settings(settings)->request.count > 0 || header_settings(settings)->response.count > 0)
            return true;
    }
    return false;
}

static bool takes_batches(const struct generation *generation)
{
    return generation->config->batching.enabled;
}

static const struct step steps[] = {
    { PHASE_HEADERS, has_rules, .fetch = { send_headers, take_headers, .state_size = sizeof(uint32_t) } },
    { PHASE_PAYLOAD_HEADERS, .payload.run = add_to_payload },
    { PHASE_PAYLOAD_HEADERS, takes_batches, .payload.run = add_to_batch },
    { PHASE_RESPOND, takes_batches, .response.send = finish_batch },
    { 0 },
};

struct feature headers_feature = { .settings = &headers_table, .steps = steps };
