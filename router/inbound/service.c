#include "router/inbound/service.h"

#include <stdio.h>

#include "router/config/config.h"
#include "router/metrics/metrics.h"
#include "schema/request_errors.h"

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

static void describe_lack_of_memory(bool had_effects, char body[HTTP_MAX_REFUSAL_BYTES])
{
    log_limited(LOG_LEVEL_WARN, "A request was shed: the memory budget is spent",
                LOG_INT("budget_bytes", memory_budget()));
    describe(body, "MEMORY_LIMIT_EXCEEDED",
             "The router is out of memory for this request (limits.max_memory). %s",
             had_effects ? "The mutation may have been carried out." : "Try again later.");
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
        describe_lack_of_memory(refusal.kind == HTTP_REFUSAL_OUT_OF_MEMORY_AFTER_EFFECTS, body);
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
    };
}

void service_init(struct http_service *service, struct loop *loop, const struct config *config)
{
    service->loop = loop;
    service->describe_refusal = describe_refusal;
    service_configure(service, config);
    list_init(&service->connections);
}
