/* Shows a client the plan and the run, in its response's `extensions`: if the config allows it, and the
 * client sends Apollo-Expose-Query-Plan. docs/explorer.md has the format. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "planner/explain/explain.h"
#include "router/core/critical_path.h"
#include "router/features/explorer/explorer.h"
#include "schema/schema.h"

enum { MAX_LISTED_ERRORS = 10 };

/* Times count from the start of the client's request. */
struct recorded_request {
    struct timed_request timed;
    struct subgraph_request asked; /* only its numbers are read */
    bool has_failed;               /* no GraphQL response came */
    int status;                    /* 0 without an answer */
    size_t response_bytes;
    uint32_t error_count, retries;
    uint32_t merged_count;
    bool is_shared;
    struct buffer errors; /* JSON objects with commas between them; may be fewer than `error_count` */
};

struct timeline {
    uint64_t origin_us; /* on the loop's clock */
    struct timed_requests requests;
    uint64_t first_part_us; /* 0 unless the response came in parts */
    uint64_t end_us;
    bool lists_subgraphs; /* in place of the plan and the run */
};

static void write_request(const struct recorded_request *request, const struct request *client,
                          struct buffer *out)
{
    const struct program *program = client->program;
    const struct subgraph_request *asked = &request->asked;
    const struct program_fetch *fetch = &program->fetches.items[asked->fetch];
    buffer_format(out, "{\"fetch\":%u,\"subgraph\":", asked->fetch + 1);
    json_write_string(out, program_str(program, fetch->subgraph_name));
    buffer_format(out, ",\"start_us\":%" PRIu64 ",\"duration_us\":%" PRIu64 ",\"critical\":%s",
                  request->timed.start_us, request->timed.end_us - request->timed.start_us,
                  request->timed.is_critical ? "true" : "false");
    if (fetch->root_target == PROGRAM_NONE)
        buffer_format(out, ",\"entities\":{\"needed\":%u,\"sent\":%u}", asked->row_count,
                      asked->entity_count);
    if (asked->reused_count > 0)
        buffer_format(out, ",\"reused_entities\":%u", asked->reused_count);
    if (request->merged_count > 0)
        buffer_format(out, ",\"merged_fetches\":%u", request->merged_count);
    if (request->retries > 0)
        buffer_format(out, ",\"retries\":%u", request->retries);
    if (asked->changes.repeats > 0)
        buffer_append(out, STR(",\"rewritten\":true"));
    if (request->has_failed)
        buffer_append(out, STR(",\"failed\":true"));
    if (request->is_shared)
        buffer_append(out, STR(",\"deduplicated\":true"));
    FEATURES_EACH (feature)
        if (feature->describe_fetch)
            feature->describe_fetch(client, asked->fetch, out);
    buffer_format(out, ",\"request_bytes\":%zu", asked->body.len);
    if (request->status != 0)
        buffer_format(out, ",\"response_bytes\":%zu,\"status\":%d", request->response_bytes, request->status);
    buffer_format(out, ",\"error_count\":%u,\"errors\":[", request->error_count);
    buffer_append(out, buffer_str(&request->errors));
    buffer_append(out, STR("]}"));
    out->failed |= request->errors.failed;
}

static void write_cache_notes(const struct request *client, struct buffer *out)
{
    for (const struct cache_note *note = client->cache_notes; note; note = note->next) {
        buffer_append(out, note == client->cache_notes ? STR(",\"cache\":[") : STR(","));
        buffer_format(out, "{\"fetch\":%u,\"subgraph\":", note->fetch + 1);
        json_write_string(out, client->worker_state->client->items[note->subgraph].endpoint->name);
        buffer_format(out, ",\"status\":\"%s\",\"hits\":%u,\"stale_hits\":%u,\"misses\":%u,\"stored\":%u",
                      cache_note_status(note), note->hits, note->stale_hits, note->misses, note->stored);
        if (note->unstored_reason) {
            buffer_append(out, STR(",\"not_stored_because\":"));
            json_write_string(out, str_from(note->unstored_reason));
        }
        buffer_append(out, note->next ? STR("}") : STR("}]"));
    }
}

/* The fetches that had something to ask, but for which no request left. */
static void write_withheld(const struct timeline *timeline, const struct request *client, struct buffer *out)
{
    uint32_t fetch_count = client->program->fetches.count;
    bool *was_sent = arena_alloc(client->arena, fetch_count + 1);
    out->failed |= !was_sent;
    if (!was_sent || !client->execution)
        return;
    memset(was_sent, 0, fetch_count);
    for (const struct timed_request *request = timeline->requests.first; request; request = request->next)
        was_sent[request->fetch] = true;
    bool has_any = false;
    for (uint32_t i = 0; i < fetch_count; i++) {
        const struct subgraph_request *asked = execution_first_request(client->execution, i);
        if (was_sent[i] || !(asked || execution_lacked_inputs(client->execution, i)))
            continue;
        buffer_format(out, "%s{\"fetch\":%u,", has_any ? "," : ",\"withheld\":[", i + 1);
        if (asked)
            buffer_format(out, "\"entities\":%u,\"reused_entities\":%u}", asked->entity_count,
                          asked->reused_count);
        else
            buffer_append(out, STR("\"lacked_inputs\":true}"));
        has_any = true;
    }
    buffer_append(out, has_any ? STR("]") : STR(""));
}

static void add_trace(struct timeline *timeline, const struct request *client, struct buffer *out)
{
    extensions_add(out, STR("queryTrace"));
    out->failed |= !critical_path_mark(&timeline->requests, timeline->end_us, client->program, client->arena);
    buffer_format(out, "{\"duration_us\":%" PRIu64, timeline->end_us);
    if (timeline->first_part_us > 0)
        buffer_format(out, ",\"first_part_us\":%" PRIu64, timeline->first_part_us);
    write_cache_notes(client, out);
    write_withheld(timeline, client, out);
    if (execution_reused_count(client->execution) > 0)
        buffer_format(out, ",\"reused_entities\":%u", execution_reused_count(client->execution));
    buffer_append(out, STR(",\"requests\":["));
    for (const struct timed_request *request = timeline->requests.first; request; request = request->next) {
        write_request((const struct recorded_request *)request, client, out);
        buffer_append(out, request->next ? STR(",") : STR(""));
    }
    buffer_append(out, STR("]}"));
}

static uint64_t elapsed_us(const struct timeline *timeline)
{
    return clock_now_ns() / NS_PER_US - timeline->origin_us;
}

static void add_plan(struct request *request, struct buffer *out)
{
    extensions_add(out, STR("queryPlan"));
    const struct operation *whole =
        request_whole_operation(request, &(struct request_errors){ .arena = request->arena });
    out->failed |= !whole;
    if (whole)
        explain_plan(request->program, whole, EXPLAIN_JSON, out);
    /* A line break would end an event of SSE. */
    out->len -= str_ends_with(buffer_str(out), STR("\n"));
}

/* For the page's examples, which leave out what has an access rule. */
static void add_subgraphs(const struct schema *schema, struct buffer *out)
{
    extensions_add(out, STR("subgraphs"));
    buffer_append(out, STR("{\"names\":["));
    VEC_EACH (subgraph, schema->subgraphs) {
        buffer_append(out, subgraph_index > 0 ? STR(",") : STR(""));
        json_write_string(out, subgraph->name);
    }
    buffer_append(out, STR("],\"fields\":{"));
    const char *separator = "";
    VEC_EACH (type, schema->types)
        VEC_EACH (field, type->fields) {
            if (type->element.hidden || field->element.hidden || field->joins.count == 0 ||
                (field->access && field->access->required.count > 0))
                continue;
            buffer_format(out, "%s\"%.*s.%.*s\":", separator, STR_ARG(type->element.name),
                          STR_ARG(field->element.name));
            VEC_EACH (join, field->joins)
                buffer_format(out, "%c%u", join_index > 0 ? ',' : '[', join->subgraph);
            buffer_append_char(out, ']');
            separator = ",";
        }
    buffer_append(out, STR("}}"));
}

enum step_result explorer_start_trace(struct request *request)
{
    const struct http_header *header = http_headers_find(request->headers, STR("apollo-expose-query-plan"));
    if (header && http_word_is(header->value, STR("dry-run"))) {
        struct payload payload = { .outcome = OUTCOME_EXECUTED, .is_open = true };
        buffer_append(&payload.json, STR("{\"extensions\":{"));
        add_plan(request, &payload.json);
        return request_respond(request, &payload);
    }
    bool lists_subgraphs =
        header && http_word_is(header->value, STR("subgraphs")) && request_config(request)->introspection;
    /* A subscription's events are fetched once for all of its clients. */
    if (!header || !(lists_subgraphs || http_word_is(header->value, STR("true"))) || request->is_subscription)
        return STEP_CONTINUE;
    struct timeline *timeline = request_add_state(request, &explorer_feature, sizeof *timeline);
    if (!timeline)
        return request_refuse_for_memory(request);
    request->is_explored = true;
    timeline->lists_subgraphs = lists_subgraphs;
    timeline->origin_us = loop_now_us(request->host->loop); /* before the operation was parsed and planned */
    return STEP_CONTINUE;
}

enum step_result explorer_record_request(struct fetch *fetch, void *state)
{
    struct request *request = fetch->request;
    struct timeline *timeline = request->states[explorer_feature.index];
    if (!timeline)
        return STEP_CONTINUE;
    struct recorded_request *recorded = *(struct recorded_request **)state =
        arena_alloc(request->arena, sizeof *recorded);
    if (!recorded)
        return fetch_answer(fetch, &fetch_out_of_memory);
    execution_body(request->execution, fetch->asked); /* which settles its numbers */
    *recorded = (struct recorded_request){ { .fetch = fetch->asked->fetch, .start_us = elapsed_us(timeline) },
                                           *fetch->asked,
                                           .errors = buffer_in(request->arena) };
    timed_requests_add(&timeline->requests, &recorded->timed);
    return STEP_CONTINUE;
}

static void add_error(struct recorded_request *recorded, struct str message, const struct json_value *path)
{
    if (++recorded->error_count > MAX_LISTED_ERRORS)
        return;
    struct buffer *out = &recorded->errors;
    buffer_append(out, out->len > 0 ? STR(",{\"message\":") : STR("{\"message\":"));
    json_write_string(out, message);
    if (path && path->kind == JSON_KIND_LIST) {
        buffer_append(out, STR(",\"path\":"));
        json_write_value(out, path);
    }
    buffer_append_char(out, '}');
}

static void add_reported_errors(struct recorded_request *recorded, struct str answer, bool shows_messages)
{
    struct arena scratch = { 0 };
    struct diag diag;
    const struct json_value *errors =
        json_member(json_parse(&scratch, answer, JSON_SCAN_MAX_DEPTH, &diag), STR("errors"));
    for (const struct json_value *error = errors ? errors->first : NULL; error; error = error->next) {
        const struct json_value *message = json_member(error, STR("message"));
        struct str text =
            message && message->text.len > 0 ? message->text : STR("An error without a message");
        add_error(recorded, shows_messages ? text : STR("Subgraph errors redacted"),
                  json_member(error, STR("path")));
    }
    arena_free(&scratch);
}

enum step_result explorer_record_result(struct fetch *fetch, void *state)
{
    struct recorded_request *recorded = *(struct recorded_request **)state;
    if (!recorded)
        return STEP_CONTINUE;
    const struct fetch_result *result = fetch->result;
    enum answer_verdict verdict = fetch->verdict;
    recorded->timed.end_us = elapsed_us(fetch->request->states[explorer_feature.index]);
    recorded->timed.has_ended = true;
    recorded->has_failed = !result->body || verdict == ANSWER_MALFORMED;
    recorded->retries = result->resends;
    recorded->is_shared = fetch->is_shared;
    recorded->merged_count = fetch->merged_count;
    bool shows_messages = fetch_settings(fetch)->errors.shows_message;
    if (!result->body) {
        add_error(recorded, shows_messages ? result->reason : STR("No answer came."), NULL);
        return STEP_CONTINUE;
    }
    recorded->status = result->status;
    recorded->response_bytes = result->body->bytes.len;
    if (verdict == ANSWER_MALFORMED)
        add_error(recorded, STR("The answer is not a GraphQL response."), NULL);
    if (verdict == ANSWER_ILL_FITTING)
        add_error(recorded, STR("Some of the answer's values do not fit the schema."), NULL);
    if (verdict == ANSWER_WITH_ERRORS || verdict == ANSWER_ILL_FITTING)
        add_reported_errors(recorded, result->body->bytes, shows_messages);
    if (verdict == ANSWER_WITH_ERRORS && recorded->error_count == 0)
        add_error(recorded, STR("The subgraph reported errors."), NULL);
    return STEP_CONTINUE;
}

enum step_result explorer_attach_trace(struct request *request, struct payload *payload)
{
    struct timeline *timeline = request->states[explorer_feature.index];
    if (!timeline)
        return STEP_CONTINUE;
    if (payload->is_first && !payload->is_last)
        timeline->first_part_us = elapsed_us(timeline);
    if (payload->is_last && payload->is_open && timeline->lists_subgraphs) {
        add_subgraphs(request->worker_state->generation->schema, &payload->json);
    } else if (payload->is_last && payload->is_open) {
        timeline->end_us = elapsed_us(timeline);
        /* The plan comes first, so members that are there already move behind it. */
        struct buffer *json = &payload->json, others = buffer_in(request->arena);
        size_t start = payload->extensions_start;
        if (start > 0 && start < json->len) {
            buffer_append_char(&others, ',');
            buffer_append(&others, (struct str){ json->data + start, json->len - start });
            json->len = start;
        }
        add_plan(request, json);
        add_trace(timeline, request, json);
        buffer_append(json, buffer_str(&others));
        json->failed |= others.failed;
    }
    return STEP_CONTINUE;
}
