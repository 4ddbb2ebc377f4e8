#include "router/features/telemetry/events.h"

#include "base/json_scan.h"
#include "schema/language/lexer.h"

/* Settings */

enum { MAX_EVENTS = 64 };

/* A standard event may be only its level. */
static const struct config_node *as_mapping(struct config_reader *reader, const struct config_node *node)
{
    if (node->kind != NODE_SCALAR && node->kind != NODE_NULL)
        return node;
    struct config_node *map = ARENA_COPY(reader->scratch, *node);
    map->kind = NODE_MAP;
    VEC_PUSH(reader->scratch, map->entries,
             (struct config_entry){ STR("level"), node->offset, .value = node });
    return map;
}

static void check_event(struct config_reader *reader, void *value)
{
    static const char *const standard_names[] = {
        [ON_REQUEST] = "request", [ON_RESPONSE] = "response", [ON_ERROR] = "error"
    };
    struct event *event = value;
    event->kind = event->name;
    for (size_t moment = 0; moment < COUNT_OF(standard_names); moment++) {
        if (standard_names[moment] && str_equal(event->name, str_from(standard_names[moment]))) {
            event->is_standard = true;
            event->moment = (enum moment)moment;
        }
    }
    if (!event->is_standard) {
        config_require(reader, reader->node, "message");
        config_require(reader, reader->node, "on");
        config_require(reader, reader->node, "level");
    } else if (event->attributes.count > 0 || config_find(reader->node, "on")) {
        config_fail(
            reader, reader->node->offset,
            "%.*s is a standard event, which takes no \"on\" and no \"attributes\". Give it another name.",
            STR_ARG(reader->path));
    }
}

static const struct setting_type message = { SETTING_TEXT, .expected = "a line of text",
                                             .is_valid = http_is_field_value };

#define IN_EVENT(member) IN(struct event, member)
#define EVENTS_OF(service)                                                                                   \
    static const struct setting service##_rows[] = {                                                         \
        { "level", &setting_choice, IN_EVENT(level), .choices = "off|error|warn|info|debug|trace" },         \
        { "message", &message, IN_EVENT(message) },                                                          \
        { "on", &setting_choice, IN_EVENT(moment), .choices = "request|response|event_response|error" },     \
        { "condition", &setting_##service##_condition, IN_EVENT(condition) },                                \
        { "attributes", &setting_##service##_attributes, IN_EVENT(attributes) },                             \
        { 0 },                                                                                               \
    };                                                                                                       \
    static const struct setting_type service##_event = { SETTING_MAPPING, .size = sizeof(struct event),      \
                                                         .rows = service##_rows, .before = as_mapping,       \
                                                         .after = check_event };                             \
    static const struct setting_type service##_events = { SETTING_BY_NAME,                                   \
                                                          .expected = "a mapping of names to events",        \
                                                          .item = &service##_event,                          \
                                                          .max_items = MAX_EVENTS }

EVENTS_OF(router);
EVENTS_OF(supergraph);
EVENTS_OF(subgraph);

static void complete(struct config_reader *reader, void *value)
{
    struct event_settings *events = value;
    for (size_t service = 0; service < SERVICE_COUNT; service++) {
        for (uint32_t i = 0; i < events->of[service].count; i++) {
            struct event *event = &events->of[service].items[i];
            events->has_any |= event->level != LOG_LEVEL_OFF;
            if (!event->is_standard)
                continue;
            event->kind =
                arena_format(&reader->config->arena, "%s.%s", service_words[service], event->name.ptr);
            event->message = event->message.ptr ? event->message : event->kind;
            reader->config->reads_bodies |= event->level != LOG_LEVEL_OFF && event->moment != ON_ERROR;
        }
    }
}

static const struct setting rows[] = {
    { "router", &router_events, IN(struct event_settings, of[SERVICE_ROUTER]),
      "The [events](instrumentation.md#events) to log for each HTTP request, by name." },
    { "supergraph", &supergraph_events, IN(struct event_settings, of[SERVICE_SUPERGRAPH]),
      "The events to log for each operation, by name." },
    { "subgraph", &subgraph_events, IN(struct event_settings, of[SERVICE_SUBGRAPH]),
      "The events to log for each fetch, by name." },
    { IGNORED("connector", "there are no connectors") },
    { 0 },
};

const struct setting_type setting_events = { SETTING_MAPPING, .rows = rows, .after = complete };

/* The attributes of standard events */

/* A line has no room for more. */
enum { MAX_SHOWN_BYTES = 2048 };

/* A header that the config reads tokens from need not be among the masked. */
static bool is_secret(struct str name, const struct config_masking *masking, const struct scope *scope)
{
    VEC_EACH (carrier, request_config(scope->request)->tokens.carriers)
        if (masking->enabled && str_equal_ignoring_case(carrier, name))
            return true;
    return header_is_sensitive(masking, name);
}

/* Whether `text` has the token of `value`, which is what follows a prefix such as "Bearer ". */
static bool has_token_of(struct str text, struct str value)
{
    enum { MIN_TOKEN_BYTES = 6 };
    const char *space = memrchr(str_bytes(value), ' ', value.len);
    size_t start = space ? (size_t)(space + 1 - value.ptr) : 0;
    return value.len - start >= MIN_TOKEN_BYTES &&
           memmem(str_bytes(text), text.len, value.ptr + start, value.len - start);
}

/* A header rule may send a secret on under another name, or take one out of a cookie. */
static bool repeats_secret(struct str value, const struct config_masking *masking, const struct scope *scope)
{
    VEC_EACH (given, scope->request->headers)
        if (is_secret(given.name, masking, scope) &&
            (has_token_of(value, given.value) || has_token_of(given.value, value)))
            return true;
    return false;
}

static struct str write_headers(struct http_headers headers, const struct config_masking *masking,
                                const struct scope *scope)
{
    struct buffer out = buffer_in(scope->arena);
    buffer_append_char(&out, '{');
    for (uint32_t i = 0; i < headers.count && out.len < MAX_SHOWN_BYTES; i++) {
        struct http_header header = headers.items[i];
        bool is_masked =
            is_secret(header.name, masking, scope) ||
            (scope->fetch && !scope->notes->has_response && repeats_secret(header.value, masking, scope));
        buffer_append(&out, i > 0 ? STR(",") : STR(""));
        size_t name_start = out.len;
        json_write_string(&out, header.name);
        for (size_t at = name_start; at < out.len; at++)
            out.data[at] = str_lower_char(out.data[at]);
        buffer_append_char(&out, ':');
        json_write_string(&out, is_masked ? MASKED_VALUE : header.value);
    }
    buffer_append_char(&out, '}');
    return buffer_str(&out);
}

struct hiding {
    struct str document;
    struct buffer *out;
};

/* Writes the document as the content of a JSON string, without its comments, and with "" and 0 for literals.
 */
static void hide_literals(void *context)
{
    const struct hiding *hiding = context;
    struct lexer lexer;
    struct diag diag;
    lexer_start(&lexer, hiding->out->arena, hiding->document, UINT32_MAX, &diag);
    while (lexer.token.kind != TOKEN_END && hiding->out->len < MAX_SHOWN_BYTES) {
        enum token_kind kind = lexer.token.kind;
        const char *start = lexer.start + lexer.token.offset, *end = lexer.next;
        buffer_append(hiding->out, kind == TOKEN_STRING || kind == TOKEN_BLOCK_STRING ? STR("\\\"\\\"")
                                   : kind == TOKEN_INT || kind == TOKEN_FLOAT
                                       ? STR("0")
                                       : (struct str){ start, (size_t)(end - start) });
        lexer_advance(&lexer);
        if (lexer.token.kind != TOKEN_END && lexer.start + lexer.token.offset > end)
            buffer_append_char(hiding->out, ' ');
    }
}

/* The config has named no variable and no literal, so it shows none. */
static struct str write_request_body(struct str document, struct str name, const struct json_value *variables,
                                     struct arena *arena)
{
    if (document.len == 0)
        return document;
    struct buffer out = buffer_in(arena);
    buffer_append(&out, STR("{\"query\":\""));
    guard_run(GUARD_UNLIMITED, hide_literals, &(struct hiding){ document, &out });
    buffer_append_char(&out, '"');
    if (name.len > 0) {
        buffer_append(&out, STR(",\"operationName\":"));
        json_write_string(&out, name);
    }
    for (const struct json_value *each = variables ? variables->first : NULL; each; each = each->next) {
        buffer_append(&out, each == variables->first ? STR(",\"variables\":{") : STR(","));
        json_write_string(&out, each->key);
        buffer_append_char(&out, ':');
        json_write_string(&out, MASKED_VALUE);
        if (!each->next || out.len > MAX_SHOWN_BYTES) {
            buffer_append_char(&out, '}');
            break;
        }
    }
    buffer_append_char(&out, '}');
    return buffer_str(&out);
}

static struct str request_body(enum service service, const struct scope *scope)
{
    const struct request *request = scope->request;
    if (service != SERVICE_SUBGRAPH)
        return write_request_body(request->document, request->params.operation_name,
                                  request->params.variables, scope->arena);
    struct diag diag;
    struct str text = scope->notes->fetch_body;
    const struct json_value *body =
        text.len > 0 ? json_parse(scope->arena, text, JSON_SCAN_MAX_DEPTH, &diag) : NULL;
    return write_request_body(value_of_json(json_member(body, STR("query"))).text,
                              value_of_json(json_member(body, STR("operationName"))).text,
                              json_member(body, STR("variables")), scope->arena);
}

static void add_standard_fields(struct fields *fields, enum service service, enum moment moment,
                                const struct scope *scope)
{
    const struct fetch *fetch = scope->fetch;
    const struct config_subgraph *settings =
        fetch ? fetch_settings(fetch) : &request_config(scope->request)->all;
    const struct response *response = fetch ? NULL : scope->notes->response;
    struct buffer version = buffer_in(scope->arena);
    if (response && response->exchange)
        buffer_format(&version, "HTTP/%s", response->exchange->protocol->version);
    if (fetch)
        fields_add(fields, LOG_STR("subgraph.name", fetch_link(fetch)->endpoint->name));
    if (moment == ON_ERROR) {
        fields_add(fields, LOG_STR("error", scope->notes->error));
    } else if (moment == ON_REQUEST) {
        struct http_headers headers = fetch ? fetch->outgoing.headers : scope->request->headers;
        fields_add(fields, LOG_STR("http.request.method", response ? response->method : STR("POST")));
        fields_add(fields, LOG_STR("http.request.uri", response ? response->path : STR("")));
        fields_add(fields, LOG_STR("http.request.version", buffer_str(&version)));
        fields_add(fields, LOG_STR("http.request.headers",
                                   write_headers(headers, &settings->request_masking, scope)));
        fields_add(fields, LOG_STR("http.request.body", request_body(service, scope)));
    } else {
        fields_add(fields, LOG_INT("http.response.status", scope->status));
        fields_add(fields, LOG_STR("http.response.version", buffer_str(&version)));
        fields_add(fields, LOG_STR("http.response.headers",
                                   write_headers(scope->headers, &settings->response_masking, scope)));
        fields_add(fields, LOG_STR("http.response.body", scope->json));
    }
}

bool event_is_due(const struct event *event, enum moment moment, const struct scope *scope)
{
    bool lacks_response =
        moment == ON_RESPONSE && (scope->status == 0 || scope->status == STATUS_CLIENT_LEFT);
    return event->moment == moment && event->level != LOG_LEVEL_OFF && !lacks_response &&
           condition_holds(event->condition, scope);
}

struct field_list event_fields(const struct event *event, enum service service, const struct scope *scope,
                               struct log_field *room)
{
    room[0] = LOG_STR("kind", event->kind);
    if (!event->is_standard)
        return (struct field_list){ room, 1 + attributes_evaluate(event->attributes, scope, room + 1) };
    struct fields fields = { .count = 0 };
    add_standard_fields(&fields, service, event->moment, scope);
    memcpy(room + 1, fields.items, fields.count * sizeof *room);
    return (struct field_list){ room, 1 + fields.count };
}
