/* The steps that pass headers from the client to subgraphs, and from their answers to the client's response.
 */
#include "router/features/headers/headers.h"
#include "router/core/fetch.h"

extern struct feature headers_feature;

static bool reads_cookies(struct header_rules rules)
{
    VEC_EACH (rule, rules)
        if (rule.source && rule.source->kind == SELECT_COOKIE)
            return true;
    return false;
}

static bool build(struct fetch *fetch, struct header_rules rules, struct response_headers *gathered)
{
    struct scope scope = { fetch->request, fetch->arena, .fetch = fetch };
    if (!gathered || !reads_cookies(rules))
        return request_headers_build(rules, &scope, &fetch->outgoing.headers);
    struct request updated = *fetch->request;
    scope.request = &updated;
    return response_headers_update_client(gathered, fetch->arena, &updated.headers) &&
           request_headers_build(rules, &scope, &fetch->outgoing.headers);
}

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
    if ((request->subgraph_headers || build(fetch, rules, gathered)) &&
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
        .fetch = fetch,
        .is_mutation = fetch->asked->is_mutation,
        .answers_before = *(uint32_t *)state,
    };
    request->out_of_memory |= !gathered || !response_headers_add(gathered, &answer, request->arena);
    return STEP_CONTINUE;
}

static void follow(struct fetch *fetch)
{
    take_headers(fetch, &(uint32_t){ 0 });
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
    if (request->varies_by_version)
        gathered->also_varies_on = &request_config(request)->client_version_headers;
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

struct response_state {
    struct response_headers batch;
    struct http_headers own; /* what the rules for every response insert; a value's `ptr` may be NULL */
};

/* NULL if memory ran out. */
static struct response_state *need_state(struct response *response)
{
    struct response_state *state = response->states[headers_feature.index];
    return state ? state : response_add_state(response, &headers_feature, sizeof *state);
}

/* Copies, since the response may outlive both the request and the rules. False if memory ran out. */
static bool insert_own(struct response *response, struct request *request)
{
    struct response_state *state = need_state(response);
    if (!state)
        return false;
    struct arena *arena = response->arena;
    state->own = (struct http_headers){ 0 };
    VEC_EACH (rule, header_settings(&request_config(request)->all)->response) {
        if (!rule.is_for_every_response)
            continue;
        struct str value = header_rule_value(&rule, &(struct scope){ request, .arena = arena });
        http_headers_append(&state->own, arena, arena_try_copy(arena, rule.name),
                            value.ptr ? arena_try_copy(arena, value) : value);
        request->is_private |= header_rule_is_personal(&rule);
    }
    return !arena->failed;
}

/* For a request that is refused before it runs. */
static enum step_result insert_at_start(struct response *response, const struct worker_state *worker_state)
{
    if (response->exchange)
        insert_own(response, &(struct request){ .requester = &response->requester,
                                                .headers = response->request_headers,
                                                .worker_state = (struct worker_state *)worker_state });
    return STEP_CONTINUE;
}

static enum step_result insert_at_payload(struct request *request, struct payload *payload)
{
    if (payload->is_first && request->response->exchange)
        payload->json.failed |= !insert_own(request->response, request);
    return STEP_CONTINUE;
}

static enum step_result send_own(struct response *response, struct response_part *part)
{
    const struct response_state *state = response->states[headers_feature.index];
    if (!state || !part->is_first || part->bytes.failed)
        return STEP_CONTINUE;
    const struct http_headers given = part->head.headers;
    struct http_headers *out = &part->head.headers;
    *out = (struct http_headers){
        arena_alloc(response->arena, (given.count + state->own.count + 1) * sizeof *out->items), 0
    };
    if (!out->items) {
        part->bytes.failed = true;
        return STEP_CONTINUE;
    }
    VEC_EACH (header, given)
        if (!http_headers_find(state->own, header.name))
            out->items[out->count++] = header;
    VEC_EACH (header, state->own)
        if (header.value.ptr)
            out->items[out->count++] = header;
    return STEP_CONTINUE;
}

static enum step_result add_to_batch(struct request *request, struct payload *payload)
{
    struct response *response = request->response;
    if (!response->is_batch)
        return STEP_CONTINUE;
    struct response_state *state = need_state(response);
    struct response_headers *member = need_gathered(request);
    if (!member || !state) {
        payload->json.failed = true;
        return STEP_CONTINUE;
    }
    member->is_private |= request->is_private;
    payload->json.failed |= !response_headers_merge(&state->batch, member, payload->headers, response->arena);
    return STEP_CONTINUE;
}

static enum step_result finish_batch(struct response *response, struct response_part *part)
{
    struct response_state *state = response->states[headers_feature.index];
    if (state && state->batch.answer_count > 0)
        part->bytes.failed |= !response_headers_finish(&state->batch, response->result == RESULT_OK,
                                                       response->arena, &part->head.headers);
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

static bool inserts_in_every_response(const struct generation *generation)
{
    VEC_EACH (rule, header_settings(&generation->config->all)->response)
        if (rule.is_for_every_response)
            return true;
    return false;
}

static bool takes_batches(const struct generation *generation)
{
    return generation->config->batching.enabled;
}

static const struct step steps[] = {
    { PHASE_HEADERS, has_rules,
      .fetch = { send_headers, take_headers, .state_size = sizeof(uint32_t), .follow = follow } },
    { PHASE_PAYLOAD_HEADERS, inserts_in_every_response, .payload.run = insert_at_payload },
    { PHASE_PAYLOAD_HEADERS, .payload.run = add_to_payload },
    { PHASE_GATHER, takes_batches, .payload.run = add_to_batch },
    { PHASE_COMPLETE, inserts_in_every_response, .response = { .begin = insert_at_start, .send = send_own } },
    { PHASE_COMPLETE, takes_batches, .response.send = finish_batch },
    { 0 },
};

struct feature headers_feature = { .settings = &headers_table, .steps = steps };
