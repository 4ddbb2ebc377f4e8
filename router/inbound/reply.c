#include "router/inbound/reply.h"

#include "net/http/coding.h"

static enum http_flow send_part(struct response *response, struct response_part *part)
{
    /* A coprocessor may choose a status that has no body. */
    if (part->head.status == 204 || part->head.status == 304) {
        part->bytes.len = 0;
        part->is_last = true;
    }
    response->exchange->had_effects = response->had_effects;
    response->exchange->is_endless = response->is_endless;
    return server_exchange_send(response->exchange, part->is_first ? &part->head : NULL, &part->bytes,
                                part->is_last);
}

static void release(struct response *response)
{
    server_exchange_release(response->exchange);
}

static void on_drained(struct server_exchange *exchange)
{
    response_drained(exchange->context);
}

static void on_abort(struct server_exchange *exchange)
{
    response_abort(exchange->context);
}

struct response *reply_open(struct server_exchange *exchange)
{
    static const struct response_protocol over_http = { send_part, release };
    struct response *response = arena_alloc(&exchange->arena, sizeof *response);
    if (!response) {
        reply_shed(exchange);
        return NULL;
    }
    *response = (struct response){ &over_http,
                                   &exchange->arena,
                                   exchange,
                                   exchange->method,
                                   exchange->path,
                                   .request_headers = exchange->headers,
                                   .requester = { &exchange->headers, &exchange->peer, exchange->method,
                                                  .arena = &exchange->arena } };
    exchange->context = response;
    exchange->on_drained = on_drained;
    exchange->on_abort = on_abort;
    return response;
}

void reply_shed(struct server_exchange *exchange)
{
    server_exchange_send(exchange, &(struct http_response){ .status = 503 },
                         &(struct buffer){ .failed = true }, true);
    server_exchange_release(exchange);
}

void reply_with_body(struct response *response, struct http_response head, struct buffer *body)
{
    response->unsent = *body;
    *body = (struct buffer){ 0 };
    response_send(response, &head, true);
    response_release(response);
}

void reply_for_memory(struct response *response)
{
    response->refusal_code = "MEMORY_LIMIT_EXCEEDED";
    reply_with_body(response, (struct http_response){ .status = 503 }, &(struct buffer){ .failed = true });
}

void reply_with_errors(struct response *response, int status, enum response_media media,
                       const struct request_errors *errors)
{
    struct buffer body = { .failed = errors->out_of_memory };
    response->refusal_code = body.failed ? "MEMORY_LIMIT_EXCEEDED" : errors->first->code;
    if (!body.failed)
        request_errors_write(errors, STR(""), &body);
    reply_with_body(response,
                    (struct http_response){ .status = status, .content_type = media_content_type(media) },
                    &body);
}

void reply_with_error(struct response *response, int status, const char *code, const char *format, ...)
{
    struct request_errors errors = { .arena = response->arena };
    va_list arguments;
    va_start(arguments, format);
    request_errors_vadd(&errors, code, DIAG_NO_OFFSET, format, arguments);
    va_end(arguments);
    reply_with_errors(response, status, media_negotiate(response->request_headers), &errors);
}

bool reply_require_method(struct response *response, struct str allowed)
{
    for (struct str rest = allowed, method; http_list_next(&rest, ',', &method);)
        if (str_equal(response->method, method))
            return true;
    struct buffer body = { 0 };
    response->refusal_code = "METHOD_NOT_ALLOWED";
    error_response_write(&body, response->refusal_code, "", "The method must be one of: %.*s.",
                         STR_ARG(allowed));
    struct http_header allow = { STR("allow"), allowed };
    struct str type = media_content_type(media_negotiate(response->request_headers));
    reply_with_body(response, (struct http_response){ 405, type, { &allow, 1 } }, &body);
    return false;
}

bool reply_decode_body(struct response *response, size_t max_bytes)
{
    struct server_exchange *exchange = response->exchange;
    enum coding coding;
    if (!coding_parse(exchange->content_encoding, &coding)) {
        reply_with_error(response, 415, "INVALID_CONTENT_ENCODING_HEADER",
                         "The Content-Encoding must be one of: gzip, deflate, br, zstd, identity.");
        return false;
    }
    if (coding == CODING_IDENTITY)
        return true;

    /* Not grown in the arena, which would keep each outgrown copy until the request ends. */
    struct buffer body = { 0 };
    enum coding_result result = coding_decompress(coding, exchange->body, max_bytes, &body);
    struct buffer copy = buffer_in(&exchange->arena);
    buffer_append(&copy, result == CODING_DONE ? buffer_str(&body) : STR(""));
    bool is_kept = result == CODING_DONE && buffer_terminate(&copy);
    exchange->body = buffer_str(&copy);
    buffer_free(&body);
    if (result == CODING_TOO_LARGE)
        reply_with_error(
            response, 413, "INVALID_GRAPHQL_REQUEST",
            "The request's body decompresses to more than %zu bytes (limits.http_max_request_bytes).",
            max_bytes);
    else if (result == CODING_CORRUPT)
        reply_with_error(response, 400, "INVALID_GRAPHQL_REQUEST",
                         "The request's body is not valid %.*s data.", STR_ARG(coding_name(coding)));
    else if (!is_kept)
        reply_for_memory(response);
    return is_kept;
}
