/* Shows a client the plan and the run, in its response's `extensions`: if the config allows it, and the
 * client sends Apollo-Expose-Query-Plan. docs/explorer.md has the format. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/diag.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "net/http/coding.h"
#include "net/websocket/protocol.h"
#include "planner/explain/explain.h"
#include "router/config/recomposer.h"
#include "router/config/setting.h"
#include "router/core/fetch.h"
#include "router/inbound/http.h"
#include "router/inbound/media.h"
#include "router/inbound/reply.h"

extern struct feature explorer_feature;

struct explorer_settings {
    bool serves_explorer, exposes_plans;
};

static const struct setting rows[] = {
    { "sandbox.enabled", &setting_boolean, IN(struct explorer_settings, serves_explorer),
      "Serve the [explorer](explorer.md) to browsers. It shows plans only with the next key.",
      .default_value = "false", .dev_value = "true" },
    { "plugins.\"experimental.expose_query_plan\"", &setting_boolean,
      IN(struct explorer_settings, exposes_plans),
      "Show the plan and the run to any client that sends `Apollo-Expose-Query-Plan`.",
      .default_value = "false", .dev_value = "true" },
    { 0 },
};

static struct settings_table explorer_table = { "Serving", rows, .size = sizeof(struct explorer_settings) };

static const struct explorer_settings *explorer_settings(const struct config *config)
{
    return config_settings(config, &explorer_table);
}

enum { MAX_LISTED_ERRORS = 10 };

/* Times count from the start of the client's request. */
struct recorded_request {
    struct recorded_request *next;
    struct subgraph_request asked; /* only its numbers are read */
    uint64_t start_us, end_us;
    bool has_ended, is_critical;
    int status; /* 0 without an answer */
    size_t response_bytes;
    uint32_t error_count;
    uint32_t merged_count;
    bool is_shared;
    struct buffer errors; /* JSON objects with commas between them; may be fewer than `error_count` */
};

struct timeline {
    uint64_t origin_us;                    /* on the loop's clock */
    struct recorded_request *first, *last; /* in the order of leaving */
    uint64_t first_part_us;                /* 0 unless the response came in parts */
    uint64_t end_us;
};

struct fetch_gates {
    struct recorded_request *waited_for; /* the request whose end let the fetch start */
    struct recorded_request *ended_by;   /* its own slowest, or `waited_for` if it had nothing to send */
};

static struct recorded_request *later(struct recorded_request *a, struct recorded_request *b)
{
    return !a || (b && b->end_us >= a->end_us) ? b : a;
}

/* The critical path leads back from the request that ended last, each time to the one that it waited for. */
static bool mark_critical_path(struct timeline *timeline, const struct program *program,
                               struct arena *scratch)
{
    size_t size = (program->fetches.count + 1) * sizeof(struct fetch_gates);
    struct fetch_gates *gates = arena_alloc(scratch, size);
    if (!gates)
        return false;
    memset(gates, 0, size);
    struct recorded_request *last = NULL;
    for (struct recorded_request *request = timeline->first; request; request = request->next) {
        if (!request->has_ended)
            request->end_us = timeline->end_us;
        struct fetch_gates *own = &gates[request->asked.fetch];
        own->ended_by = later(own->ended_by, request);
        last = later(last, request);
    }
    for (uint32_t i = 0; i < program->fetches.count; i++) {
        if (!gates[i].ended_by)
            gates[i].ended_by = gates[i].waited_for;
        struct program_range dependents = program->fetches.items[i].dependents;
        for (uint32_t j = 0; j < dependents.count; j++) {
            struct fetch_gates *dependent = &gates[program->indexes.items[dependents.first + j]];
            dependent->waited_for = later(dependent->waited_for, gates[i].ended_by);
        }
    }
    for (; last; last = gates[last->asked.fetch].waited_for)
        last->is_critical = true;
    return true;
}

static void write_request(const struct recorded_request *request, const struct program *program,
                          struct buffer *out)
{
    const struct subgraph_request *asked = &request->asked;
    const struct program_fetch *fetch = &program->fetches.items[asked->fetch];
    buffer_format(out, "{\"fetch\":%u,\"subgraph\":", asked->fetch + 1);
    json_write_string(out, program_str(program, fetch->subgraph_name));
    buffer_format(out, ",\"start_us\":%" PRIu64 ",\"duration_us\":%" PRIu64 ",\"critical\":%s",
                  request->start_us, request->end_us - request->start_us,
                  request->is_critical ? "true" : "false");
    if (fetch->root_target == PROGRAM_NONE)
        buffer_format(out, ",\"entities\":{\"needed\":%u,\"sent\":%u}", asked->row_count,
                      asked->entity_count);
    if (asked->reused_count > 0)
        buffer_format(out, ",\"reused_entities\":%u", asked->reused_count);
    if (request->merged_count > 0)
        buffer_format(out, ",\"merged_fetches\":%u", request->merged_count);
    if (request->is_shared)
        buffer_append(out, STR(",\"deduplicated\":true"));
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

static void add_trace(struct timeline *timeline, const struct request *client, struct buffer *out)
{
    extensions_add(out, STR("queryTrace"));
    out->failed |= !mark_critical_path(timeline, client->program, client->arena);
    buffer_format(out, "{\"duration_us\":%" PRIu64, timeline->end_us);
    if (timeline->first_part_us > 0)
        buffer_format(out, ",\"first_part_us\":%" PRIu64, timeline->first_part_us);
    write_cache_notes(client, out);
    if (execution_reused_count(client->execution) > 0)
        buffer_format(out, ",\"reused_entities\":%u", execution_reused_count(client->execution));
    buffer_append(out, STR(",\"requests\":["));
    for (const struct recorded_request *request = timeline->first; request; request = request->next) {
        write_request(request, client->program, out);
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

static enum step_result start_recording(struct request *request)
{
    const struct http_header *header = http_headers_find(request->headers, STR("apollo-expose-query-plan"));
    if (header && http_word_is(header->value, STR("dry-run"))) {
        struct payload payload = { .outcome = OUTCOME_EXECUTED, .is_open = true };
        buffer_append(&payload.json, STR("{\"extensions\":{"));
        add_plan(request, &payload.json);
        return request_respond(request, &payload);
    }
    /* A subscription's events are fetched once for all of its clients. */
    if (!header || !http_word_is(header->value, STR("true")) || request->is_subscription)
        return STEP_CONTINUE;
    struct timeline *timeline = request_add_state(request, &explorer_feature, sizeof *timeline);
    if (!timeline)
        return request_refuse_for_memory(request);
    timeline->origin_us = loop_now_us(request->host->loop); /* before the operation was parsed and planned */
    return STEP_CONTINUE;
}

static enum step_result record_request(struct fetch *fetch, void *state)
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
    *recorded = (struct recorded_request){ .asked = *fetch->asked,
                                           .start_us = elapsed_us(timeline),
                                           .errors = buffer_in(request->arena) };
    *(timeline->last ? &timeline->last->next : &timeline->first) = recorded;
    timeline->last = recorded;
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

static enum step_result record_result(struct fetch *fetch, void *state)
{
    struct recorded_request *recorded = *(struct recorded_request **)state;
    if (!recorded)
        return STEP_CONTINUE;
    const struct fetch_result *result = fetch->result;
    enum answer_verdict verdict = fetch->verdict;
    recorded->end_us = elapsed_us(fetch->request->states[explorer_feature.index]);
    recorded->has_ended = true;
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

static enum step_result attach(struct request *request, struct payload *payload)
{
    struct timeline *timeline = request->states[explorer_feature.index];
    if (!timeline)
        return STEP_CONTINUE;
    if (payload->is_first && !payload->is_last)
        timeline->first_part_us = elapsed_us(timeline);
    if (payload->is_last && payload->is_open) {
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

/* Serves the explorer at the GraphQL endpoint: the page to a browser, and its parts at `?explorer=NAME`, so
 * that it works under any path and behind any proxy. */

enum { MAX_PART_BYTES = 16 << 20 };

/* The script and the style sheet, as page/build.js bundles them: compressed with gzip. Both are empty in a
 * build without them. */
#ifdef EXPLORER_BUNDLE
#define CONTENT_OF(file) ".incbin \"" EXPLORER_BUNDLE "/" file "\"\n"
#else
#define CONTENT_OF(file) ""
#endif

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n" #name "_start:\n" CONTENT_OF(file) #name "_end:\n.popsection");         \
    extern const char name##_start[] __attribute__((visibility("hidden")));                                  \
    extern const char name##_end[] __attribute__((visibility("hidden")))

EMBED(embedded_script, "script.js.gz");
EMBED(embedded_style, "style.css.gz");

/* Only what carries the nonce runs or styles, and it talks to the router alone. */
#define POLICY                                                                                               \
    "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; img-src data:; "   \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

#define HEAD                                                                                                 \
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"                                        \
    "<meta name=\"viewport\" content=\"width=device-width\">\n"                                              \
    "<meta name=\"color-scheme\" content=\"light dark\">\n"                                                  \
    "<title>Explorer</title>\n<link rel=\"icon\" href=\"data:,\">\n"

#define PAGE                                                                                                 \
    HEAD "<link rel=\"stylesheet\" nonce=\"%s\" href=\"?explorer=style\">\n"                                 \
         "<div id=\"explorer\" data-plans=\"%s\" data-introspection=\"%s\"></div>\n"                         \
         "<noscript>The explorer needs JavaScript.</noscript>\n"                                             \
         "<script nonce=\"%s\" src=\"?explorer=script\"></script>\n"

#define PAGE_WITHOUT_BUNDLE                                                                                  \
    HEAD "<style nonce=\"%s\">body { font: 1rem/1.5 system-ui; max-width: 40rem; margin: 4rem auto "         \
         "}</style>\n"                                                                                       \
         "<h1>This router was built without the explorer</h1>\n"                                             \
         "<p>It serves GraphQL at this URL. To add the query editor, with its plans and waterfalls, run "    \
         "this in the router's source folder, and start the new <code>build/router</code>. "                 \
         "It needs Node.js 18 or later.</p>\n<pre>make explorer</pre>\n"

/* Follows the element that holds a failed composition's errors, and keeps that current. */
#define COMPOSITION_SCRIPT                                                                                   \
    "</pre>\n<style nonce=\"%s\">#composition:not(:empty) { position: fixed; inset: auto 0 0; z-index: 99; " \
    "max-height: 45%%; overflow: auto; margin: 0; padding: 1rem; white-space: pre-wrap; color: #fff; "       \
    "background: #7f1d1d }</style>\n<script nonce=\"%s\">setInterval(async () => {\n"                        \
    "  const answer = await fetch('?explorer=composition').catch(() => null);\n"                             \
    "  const text = answer?.ok ? await answer.text() : '', shown = "                                         \
    "document.getElementById('composition');\n"                                                              \
    "  if (shown.textContent !== text) shown.textContent = text;\n}, 1000);</script>\n"

/* Whether a header such as Accept names the item outright. */
static bool accepts(struct http_headers headers, struct str header_name, struct str wanted)
{
    for (uint32_t i = 0; i < headers.count; i++) {
        if (!http_word_is(headers.items[i].name, header_name))
            continue;
        struct str list = headers.items[i].value;
        for (struct str item; http_list_next(&list, ',', &item);)
            if (http_word_is(str_trim(str_cut(&item, ';')), wanted))
                return media_weight(item) > 0;
    }
    return false;
}

/* Some GraphQL clients accept HTML too, as Java's does by default. */
static bool asks_for_page(const struct server_exchange *exchange)
{
    for (struct str query = exchange->query; query.len > 0;) {
        struct str parameter = str_cut(&query, '&');
        struct str name = str_cut(&parameter, '=');
        if (str_equal(name, STR("query")) || str_equal(name, STR("extensions")) ||
            str_equal(name, STR("documentId")))
            return false;
    }
    return accepts(exchange->headers, STR("accept"), STR("text/html"));
}

static void reply(struct response *response, struct str content_type, struct http_header extra,
                  struct buffer *body)
{
    struct http_header headers[] = {
        { STR("cache-control"), STR("no-store") },
        { STR("x-content-type-options"), STR("nosniff") },
        { STR("referrer-policy"), STR("no-referrer") },
        extra,
    };
    const struct http_response head = { 200, content_type, { headers, COUNT_OF(headers) - !extra.name.ptr } };
    reply_with_body(response, head, body);
}

static void add_composition(struct buffer *body, const char *nonce)
{
    struct buffer text = { 0 };
    if (!recomposer_write_failure(&text))
        return;
    buffer_append(body, STR("<pre id=\"composition\" role=\"alert\">"));
    for (const char *c = text.data; text.len > 0 && c < text.data + text.len; c++)
        buffer_append(body, *c == '<' ? STR("&lt;") : *c == '&' ? STR("&amp;") : (struct str){ c, 1 });
    buffer_format(body, COMPOSITION_SCRIPT, nonce, nonce);
    buffer_free(&text);
}

static void serve_page(struct response *response, const struct config *config)
{
    uint64_t random[2] = { 0 };
    struct buffer body = { .failed = getrandom(random, sizeof random, GRND_NONBLOCK) != sizeof random };
    char nonce[2 * sizeof random + 1];
    char policy[sizeof POLICY + 2 * sizeof nonce];
    (void)snprintf(nonce, sizeof nonce, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    (void)snprintf(policy, sizeof policy, POLICY, nonce, nonce);
    if ((uintptr_t)embedded_script_start == (uintptr_t)embedded_script_end)
        buffer_format(&body, PAGE_WITHOUT_BUNDLE, nonce);
    else
        buffer_format(&body, PAGE, nonce, explorer_settings(config)->exposes_plans ? "on" : "off",
                      config->introspection ? "on" : "off", nonce);
    add_composition(&body, nonce);
    reply(response, STR("text/html; charset=utf-8"),
          (struct http_header){ STR("content-security-policy"), str_from(policy) }, &body);
}

static void serve_part(struct response *response, struct str content_type, const char *start, const char *end)
{
    struct str compressed = { start, (uintptr_t)end - (uintptr_t)start };
    struct buffer body = { 0 };
    struct http_header coding = { 0 };
    if (compressed.len == 0) {
        reply_with_error(response, 404, "NOT_FOUND", "This router was built without the explorer.");
        return;
    }
    if (accepts(response->request_headers, STR("accept-encoding"), STR("gzip"))) {
        coding = (struct http_header){ STR("content-encoding"), STR("gzip") };
        buffer_append(&body, compressed);
    } else {
        body.failed = coding_decompress(CODING_GZIP, compressed, MAX_PART_BYTES, &body) != CODING_DONE;
    }
    reply(response, content_type, coding, &body);
}

static bool explorer_serve(struct response *response, const struct site *site)
{
    const struct server_exchange *exchange = response->exchange;
    const struct config *config = site->generation->config;
    if (!site->host->worker_state || !config_is_graphql_path(config, exchange->path) ||
        websocket_is_upgrade(exchange->headers))
        return false;
    if (!str_equal(exchange->method, STR("GET")) && !str_equal(exchange->method, STR("HEAD")))
        return false;
    struct buffer failure = { 0 };
    if (str_equal(exchange->query, STR("explorer=script")))
        serve_part(response, STR("text/javascript; charset=utf-8"), embedded_script_start,
                   embedded_script_end);
    else if (str_equal(exchange->query, STR("explorer=style")))
        serve_part(response, STR("text/css; charset=utf-8"), embedded_style_start, embedded_style_end);
    else if (str_equal(exchange->query, STR("explorer=composition")) && recomposer_write_failure(&failure))
        reply(response, STR("text/plain; charset=utf-8"), (struct http_header){ 0 }, &failure);
    else if (asks_for_page(exchange))
        serve_page(response, config);
    else
        return false;
    return true;
}

static bool exposes_plans(const struct generation *generation)
{
    return explorer_settings(generation->config)->exposes_plans;
}

static bool has_page(const struct generation *generation)
{
    return explorer_settings(generation->config)->serves_explorer;
}

static const struct step steps[] = {
    { PHASE_CHECK_PLAN, exposes_plans, .request = { start_recording, .is_skipped_on_recheck = true } },
    { PHASE_OBSERVE, exposes_plans,
      .fetch = { record_request, record_result, .state_size = sizeof(struct recorded_request *) } },
    { PHASE_PAYLOAD, exposes_plans, .payload.run = attach },
    { PHASE_SERVE, has_page, .serve = explorer_serve },
    { 0 },
};

struct feature explorer_feature = { .settings = &explorer_table, .steps = steps };
