/* What the router makes of an HTTP service: its limits, the words of its refusals, and its routes. */
#include "router/inbound/http.h"

#include <stdio.h>

#include "net/server/websocket.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

static METRIC refusals = { COUNTER("router_http_refusals_total",
                                   "Requests and connections that the HTTP server itself turned away."),
                           { STATUS_LABEL } };

/* The format must yield nothing that JSON would have to escape. */
__attribute__((format(printf, 3, 4))) static void describe(char body[HTTP_MAX_REFUSAL_BYTES],
                                                           const char *code, const char *format, ...)
{
    char message[HTTP_MAX_REFUSAL_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)snprintf(body, HTTP_MAX_REFUSAL_BYTES, ERROR_RESPONSE("%s", "%s"), message, code);
    log_limited(LOG_LEVEL_DEBUG, "A request was refused", LOG_TEXT("reason", message));
}

static void describe_fault(const struct http_head_limits *limits, enum http_result fault,
                           char body[HTTP_MAX_REFUSAL_BYTES])
{
    const char *code = "INVALID_HTTP_REQUEST";
    if (fault == HTTP_TOO_MANY_HEADERS)
        describe(body, code, "The request has more than %u headers (limits.http1_max_request_headers).",
                 limits->max_headers);
    else if (fault == HTTP_HEAD_TOO_LARGE || fault == HTTP_START_LINE_TOO_LONG)
        describe(body, code,
                 "The request's URL and headers are larger than %zu bytes "
                 "(limits.http1_max_request_buf_size).",
                 limits->max_bytes);
    else
        describe(body, code, "The request is not valid HTTP: %s.", http_result_text(fault));
}

static void describe_lack_of_memory(enum http_refusal_kind kind, char body[HTTP_MAX_REFUSAL_BYTES])
{
    log_limited(LOG_LEVEL_WARN, "A request was shed: the memory budget is spent",
                LOG_INT("budget_bytes", memory_budget()));
    if (kind == HTTP_REFUSAL_NEVER_FITS)
        describe(body, "MEMORY_LIMIT_EXCEEDED",
                 "This request needs more memory than the router can ever give it (limits.max_memory). "
                 "Ask for less.");
    else
        describe(body, "MEMORY_LIMIT_EXCEEDED",
                 "The router is out of memory for this request (limits.max_memory). %s",
                 kind == HTTP_REFUSAL_OUT_OF_MEMORY ? "Try again later."
                                                    : "The mutation may have been carried out.");
}

static void describe_refusal(const struct http_service *service, struct http_refusal refusal,
                             char body[HTTP_MAX_REFUSAL_BYTES])
{
    const struct http_server_limits *limits = &service->limits;
    metrics_add(&refusals, (unsigned)http_refusal_status(refusal), 1);
    switch (refusal.kind) {
    case HTTP_REFUSAL_MALFORMED:
        describe_fault(&limits->head, refusal.fault, body);
        break;
    case HTTP_REFUSAL_TLS_EXPECTED:
        describe(body, "INVALID_HTTP_REQUEST",
                 "This port expects TLS (tls.supergraph). Use an https:// URL.");
        break;
    case HTTP_REFUSAL_HEADER_LIST_TOO_LARGE:
        describe(body, "INVALID_HTTP_REQUEST",
                 "The request's URL and headers are larger than %zu bytes "
                 "(limits.http2_max_headers_list_bytes).",
                 limits->max_header_list_bytes);
        break;
    case HTTP_REFUSAL_BODY_TOO_LARGE:
        describe(body, "INVALID_GRAPHQL_REQUEST",
                 "The request's body is larger than %zu bytes (limits.http_max_request_bytes).",
                 limits->max_body_bytes);
        break;
    case HTTP_REFUSAL_HEAD_TIMEOUT:
        describe(body, "REQUEST_TIMEOUT",
                 "The request's headers did not arrive within %u ms (server.http.header_read_timeout).",
                 limits->head_timeout_ms);
        break;
    case HTTP_REFUSAL_BODY_TIMEOUT:
        describe(body, "REQUEST_TIMEOUT",
                 "The request's body did not arrive within %u ms (server.http.body_read_timeout).",
                 limits->body_timeout_ms);
        break;
    case HTTP_REFUSAL_TOO_MANY_CONNECTIONS:
        describe(body, "CONNECTION_LIMIT_EXCEEDED",
                 "The router has too many connections (limits.max_connections). Try again later.");
        break;
    case HTTP_REFUSAL_OUT_OF_MEMORY:
    case HTTP_REFUSAL_OUT_OF_MEMORY_AFTER_EFFECTS:
    case HTTP_REFUSAL_NEVER_FITS:
        describe_lack_of_memory(refusal.kind, body);
        break;
    }
}

void service_configure(struct http_service *service, const struct config *config)
{
    service->limits = (struct http_server_limits){
        .head = { config->limits.max_request_head_bytes, config->limits.max_request_headers },
        .max_body_bytes = config->limits.max_request_bytes,
        .head_timeout_ms = config->http.header_read_timeout_ms,
        .body_timeout_ms = config->http.body_read_timeout_ms,
        .idle_timeout_ms = config->http.idle_timeout_ms,
        .write_timeout_ms = config->http.write_timeout_ms,
        .handshake_timeout_ms = config->http.tls_handshake_timeout_ms,
        .max_streams = config->http.serves_http2 ? config->limits.http2_max_streams : 0,
        .max_header_list_bytes = config->limits.http2_max_header_bytes,
        .streams_forms = config->takes_uploads,
    };
}

void service_init(struct http_service *service, struct loop *loop, const struct config *config)
{
    service->loop = loop;
    service->describe_refusal = describe_refusal;
    service_configure(service, config);
    list_init(&service->connections);
}

static bool asks_readiness(struct str query)
{
    while (query.len > 0) {
        struct str parameter = str_cut(&query, '&');
        if (str_equal_ignoring_case(str_cut(&parameter, '='), STR("ready")))
            return true;
    }
    return false;
}

static void serve_health(struct response *response, bool is_ready)
{
    if (!reply_require_method(response, STR("GET, HEAD")))
        return;
    bool is_down = !is_ready && asks_readiness(response->exchange->query);
    struct buffer body = { 0 };
    memory_begin_overdraft();
    buffer_append(&body, is_down ? STR("{\"status\":\"DOWN\"}") : STR("{\"status\":\"UP\"}"));
    memory_end_overdraft();
    struct http_response head = { .status = is_down ? 503 : 200,
                                  .content_type = media_content_type(MEDIA_JSON) };
    reply_with_body(response, head, &body);
}

static void refuse_upgrade(struct response *response, int status, const char *code, const char *message)
{
    struct buffer body = { 0 };
    response->refusal_code = code;
    error_response_write(&body, code, "", "%s", message);
    struct http_header version = { STR("sec-websocket-version"), STR("13") };
    reply_with_body(response,
                    (struct http_response){ status, media_content_type(MEDIA_JSON), { &version, 1 } }, &body);
}

static enum http_flow drop_part(struct response *response, struct response_part *part)
{
    (void)response;
    buffer_free(&part->bytes);
    return HTTP_FLOW_ENDED;
}

static void switch_protocols(struct response *response)
{
    if (server_websocket_is_possible(response->exchange))
        websocket_open(response->exchange, response->context);
    else
        server_exchange_release(response->exchange);
}

/* The steps see status 101, which the server itself sends once they have ended. */
static void grant_upgrade(struct response *response, struct request_host *host)
{
    static const struct response_protocol upgrade = { drop_part, switch_protocols };
    response->protocol = &upgrade;
    response->context = host;
    reply_with_body(response, (struct http_response){ .status = 101 }, &(struct buffer){ 0 });
}

static void serve_upgrade(struct response *response, struct request_host *host)
{
    const struct server_exchange *exchange = response->exchange;
    struct str key = http_headers_value(exchange->headers, STR("sec-websocket-key"));
    if (!host->worker_state->generation->config->streams.serves_websocket)
        refuse_upgrade(response, 400, "WEBSOCKET_NOT_ENABLED",
                       "This router accepts no WebSockets (server.streams.websocket.enabled).");
    else if (!str_equal(http_headers_value(exchange->headers, STR("sec-websocket-version")), STR("13")))
        refuse_upgrade(response, 426, "INVALID_HTTP_REQUEST", "The Sec-WebSocket-Version must be 13.");
    else if (!websocket_is_key(key))
        refuse_upgrade(response, 400, "INVALID_HTTP_REQUEST",
                       "The Sec-WebSocket-Key must be 16 bytes in base64.");
    else if (host->is_stopping)
        refuse_upgrade(response, 503, "CONNECTION_CLOSING", "The router is shutting down. Reconnect.");
    else if (!server_websocket_is_possible(exchange))
        refuse_upgrade(response, 400, "INVALID_HTTP_REQUEST",
                       "A WebSocket needs an HTTP/1.1 connection that is not being closed.");
    else
        grant_upgrade(response, host);
}

static void serve_endpoint(struct response *response, struct request_host *host)
{
    bool is_get = !str_equal(response->method, STR("POST"));
    if (is_get && !reply_require_method(response, STR("GET, POST")))
        return;
    if (is_get && websocket_is_upgrade(response->request_headers))
        serve_upgrade(response, host);
    else
        http_serve_graphql(response, host, is_get);
}

static bool is_cable_upgrade(const struct config *config, const struct server_exchange *exchange)
{
    return path_equal(exchange->path, config->streams.cable_path) &&
           str_equal(exchange->method, STR("GET")) && websocket_is_upgrade(exchange->headers);
}

void http_serve(struct server_exchange *exchange, const struct site *site)
{
    struct response *response = reply_open(exchange);
    if (!response)
        return;
    for (step_chain step = site->generation->chains.serve; *step; step++)
        if ((*step)->serve(response, site))
            return;

    const struct config *config = site->generation->config;
    if (site->host->worker_state &&
        (config_is_graphql_path(config, exchange->path) || is_cable_upgrade(config, exchange))) {
        if (response_begin(response, site->host->worker_state))
            serve_endpoint(response, site->host);
    } else if (site->has_health && config->health.enabled &&
               path_equal(exchange->path, config->health.path)) {
        serve_health(response, site->is_ready);
    } else {
        reply_with_error(response, 404, "NOT_FOUND", "Nothing is served at this path.");
    }
}
