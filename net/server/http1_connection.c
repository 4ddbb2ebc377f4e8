#include "net/server/http1_connection.h"

#include <stdio.h>

#include "base/codec.h"

enum { MAX_ADDED_BYTES = 4096, USUAL_HEAD_BYTES = 192, PROBE_INTERVAL_MS = 750 };

static const struct str phrases[] = {
    [200] = STR_INIT("OK"),
    [202] = STR_INIT("Accepted"),
    [204] = STR_INIT("No Content"),
    [400] = STR_INIT("Bad Request"),
    [401] = STR_INIT("Unauthorized"),
    [403] = STR_INIT("Forbidden"),
    [404] = STR_INIT("Not Found"),
    [405] = STR_INIT("Method Not Allowed"),
    [406] = STR_INIT("Not Acceptable"),
    [408] = STR_INIT("Request Timeout"),
    [413] = STR_INIT("Content Too Large"),
    [414] = STR_INIT("URI Too Long"),
    [415] = STR_INIT("Unsupported Media Type"),
    [417] = STR_INIT("Expectation Failed"),
    [426] = STR_INIT("Upgrade Required"),
    [429] = STR_INIT("Too Many Requests"),
    [431] = STR_INIT("Request Header Fields Too Large"),
    [500] = STR_INIT("Internal Server Error"),
    [501] = STR_INIT("Not Implemented"),
    [502] = STR_INIT("Bad Gateway"),
    [503] = STR_INIT("Service Unavailable"),
    [504] = STR_INIT("Gateway Timeout"),
    [505] = STR_INIT("HTTP Version Not Supported"),
};

struct str http_reason_phrase(int status)
{
    return (size_t)status < COUNT_OF(phrases) ? phrases[status] : STR("");
}

static void free_exchange(struct http1_exchange *exchange)
{
    buffer_free(&exchange->body);
    arena_free(&exchange->exchange.arena);
}

void http1_free_input(struct http1_connection *connection)
{
    buffer_free(&connection->input);
    connection->consumed = 0;
}

static void free_output(struct http1_connection *connection)
{
    struct http1_output *output = &connection->output;
    buffer_free(&output->before);
    buffer_free(&output->payload);
    output->after.len = 0;
    output->sent = 0;
}

static void let_go(struct http1_connection *connection)
{
    if (connection->state == HTTP1_BODY)
        free_exchange(connection->exchange);
    else if (connection->exchange)
        connection->exchange->connection = NULL;
    connection->exchange = NULL;
    http1_free_input(connection);
    free_output(connection);
}

void http1_close(struct http1_connection *connection)
{
    bool is_complete = !connection->exchange;
    let_go(connection);
    pacer_cancel(&connection->next_request);
    channel_close(&connection->channel, is_complete);
}

static void linger(struct http1_connection *connection)
{
    let_go(connection);
    connection->state = HTTP1_LINGERING;
    channel_linger(&connection->channel);
}

void http1_write_refusal(struct channel *channel, struct http_refusal refusal,
                         const struct server_exchange *exchange, size_t sent)
{
    struct http_service *service = channel->service;
    if (service->is_shedding)
        refusal.kind = HTTP_REFUSAL_TOO_MANY_CONNECTIONS;
    char body[HTTP_MAX_REFUSAL_BYTES];
    http_service_refuse(service, refusal, exchange, body);
    int status = http_refusal_status(refusal);
    char message[HTTP_MAX_REFUSAL_BYTES + MAX_ADDED_BYTES + 256];
    size_t length =
        (size_t)snprintf(message, sizeof message,
                         "HTTP/1.1 %d %.*s\r\ncontent-type: " HTTP_REFUSAL_CONTENT_TYPE "\r\ndate: %s\r\n",
                         status, STR_ARG(http_reason_phrase(status)), channel_date(channel).ptr);

    /* Those that do not fit are left out. */
    struct http_header added[HTTP_MAX_ADDED_HEADERS];
    uint32_t count = exchange ? http_service_headers(service, exchange, added) : 0;
    for (size_t i = 0, end = length + MAX_ADDED_BYTES; i < count; i++)
        if (added[i].name.len + added[i].value.len + sizeof ": \r\n" <= end - length)
            length += (size_t)snprintf(message + length, end - length, "%.*s: %.*s\r\n",
                                       STR_ARG(added[i].name), STR_ARG(added[i].value));
    length += (size_t)snprintf(message + length, sizeof message - length,
                               "content-length: %zu\r\nconnection: close\r\n\r\n%s", strlen(body), body);
    (void)channel_send_text(channel, (struct str){ message + sent, length - sent });
}

void http1_refuse(struct http1_connection *connection, struct http_refusal refusal)
{
    bool has_head = connection->exchange && refusal.kind != HTTP_REFUSAL_MALFORMED;
    http1_write_refusal(&connection->channel, refusal, has_head ? &connection->exchange->exchange : NULL,
                        connection->output.sent);
    linger(connection);
}

void http1_probe(struct http1_connection *connection)
{
    const struct str start = STR("HTTP/1.1 ");
    size_t *sent = &connection->output.sent;
    if (channel_send_text(&connection->channel, (struct str){ start.ptr + *sent, 1 }) > 0)
        ++*sent;
    /* It may yet close the other half. */
    if (*sent < start.len)
        channel_arm(&connection->channel, PROBE_INTERVAL_MS);
}

bool http1_send_continue(struct http1_connection *connection)
{
    const struct str go_ahead = STR("HTTP/1.1 100 Continue\r\n\r\n");
    /* If none of it fits, the client sends its body after a wait. Only a part of it would do harm. */
    ssize_t written = channel_send_text(&connection->channel, go_ahead);
    return written <= 0 || (size_t)written == go_ahead.len;
}

/* Appends bytes as they came. False if no more will. */
static bool receive(struct http1_connection *connection, struct buffer *to)
{
    bool sends_continue = connection->exchange->expects_continue && !connection->channel.peer_closed;
    connection->exchange->expects_continue = false;
    if (connection->input.len > 0) {
        buffer_append(to, http1_unread(connection));
        http1_free_input(connection);
        return true;
    }
    if (sends_continue && !http1_send_continue(connection))
        return false;
    if (!connection->channel.may_read || !buffer_reserve(to, CHANNEL_BODY_READ_BYTES / 2))
        return true;
    ssize_t count = channel_receive(&connection->channel, to->data + to->len, to->capacity - to->len);
    to->len += count > 0 ? (size_t)count : 0;
    return count >= 0;
}

static enum http_body_progress read_body(struct server_exchange *base, struct buffer *to)
{
    struct http1_exchange *exchange = CONTAINER_OF(base, struct http1_exchange, exchange);
    struct http1_connection *connection = exchange->connection;
    size_t start = to->len;
    if (!connection || !receive(connection, to))
        return HTTP_BODY_BROKEN;

    struct str rest = { str_bytes(buffer_str(to)) + start, to->len - start };
    enum http_result result;
    to->len = start;
    if (exchange->framing == HTTP_FRAMING_LENGTH) {
        size_t taken = rest.len < exchange->content_length ? rest.len : exchange->content_length;
        to->len += taken;
        rest = (struct str){ rest.ptr + taken, rest.len - taken };
        exchange->content_length -= taken;
        result = exchange->content_length == 0 ? HTTP_DONE : HTTP_INCOMPLETE;
    } else {
        result = http_chunked_decode(&exchange->chunked, &rest, to->data, &to->len);
    }
    if (result == HTTP_INCOMPLETE && connection->channel.may_read)
        channel_wake(&connection->channel);
    if (result != HTTP_DONE)
        return result == HTTP_INCOMPLETE ? HTTP_BODY_GOES_ON : HTTP_BODY_BROKEN;

    base->has_unread_body = false;
    buffer_append(&connection->input, rest); /* the next request */
    if (connection->input.failed)
        connection->ending = HTTP1_CLOSE_UNASKED;
    return HTTP_BODY_ENDED;
}

static void append_header(struct buffer *out, struct str name, struct str value)
{
    buffer_append(out, STR("\r\n"));
    buffer_append(out, name);
    buffer_append(out, STR(": "));
    buffer_append(out, value);
}

static void append_head(struct http1_connection *connection, const struct http_response *response,
                        bool is_streamed)
{
    struct buffer *out = &connection->output.before;
    bool is_http_1_0 = connection->exchange->is_http_1_0;
    connection->is_streaming = is_streamed;
    connection->is_endless = connection->exchange->exchange.is_endless;
    if (connection->is_endless)
        channel_expect_acknowledgements(&connection->channel);
    if (connection->exchange->exchange.has_unread_body)
        connection->ending = HTTP1_CLOSE_UNASKED;
    /* HTTP/1.0 has no chunks: only a close can end a stream. */
    if (connection->ending == HTTP1_KEEP_ALIVE &&
        (channel_is_stopping(&connection->channel) || connection->channel.service->sends_clients_away ||
         (is_streamed && is_http_1_0)))
        connection->ending = HTTP1_CLOSE_UNASKED;

    buffer_reserve(out, USUAL_HEAD_BYTES);
    buffer_append(out, STR("HTTP/1.1 "));
    buffer_append_decimal(out, (uint64_t)response->status);
    buffer_append_char(out, ' ');
    buffer_append(out, http_reason_phrase(response->status));
    if (response->content_type.len > 0) {
        buffer_append(out, STR("\r\ncontent-type: "));
        buffer_append(out, response->content_type);
    }
    buffer_append(out, STR("\r\ndate: "));
    buffer_append(out, channel_date(&connection->channel));
    for (uint32_t i = 0; i < response->headers.count; i++)
        append_header(out, response->headers.items[i].name, response->headers.items[i].value);
    struct http_header added[HTTP_MAX_ADDED_HEADERS];
    uint32_t added_count =
        http_service_headers(connection->channel.service, &connection->exchange->exchange, added);
    for (uint32_t i = 0; i < added_count; i++)
        append_header(out, added[i].name, added[i].value);

    if (!is_streamed && response->status != 204) {
        buffer_append(out, STR("\r\ncontent-length: "));
        buffer_append_decimal(out, connection->output.payload.len);
    } else if (is_streamed && !is_http_1_0) {
        buffer_append(out, STR("\r\ntransfer-encoding: chunked"));
    }
    if (connection->ending != HTTP1_KEEP_ALIVE)
        buffer_append(out, STR("\r\nconnection: close"));
    else if (is_http_1_0)
        buffer_append(out, STR("\r\nconnection: keep-alive"));
    buffer_append(out, STR("\r\n\r\n"));
}

static void frame_chunk(struct http1_output *output, bool is_last)
{
    if (output->payload.len == 0) {
        output->after = is_last ? STR("0\r\n\r\n") : STR("");
        return;
    }
    for (int shift = (63 - __builtin_clzll(output->payload.len)) & ~3; shift >= 0; shift -= 4)
        buffer_append_char(&output->before, HEX_DIGITS[output->payload.len >> shift & 15]);
    buffer_append(&output->before, STR("\r\n"));
    output->after = is_last ? STR("\r\n0\r\n\r\n") : STR("\r\n");
}

/* Returns how many bytes are left, or -1 if the connection is broken. */
static ssize_t write_output(struct http1_output *output, struct channel *channel)
{
    const struct str parts[] = { buffer_str(&output->before), buffer_str(&output->payload), output->after };
    struct iovec vectors[COUNT_OF(parts)];
    size_t count = 0;
    size_t skip = output->sent;
    size_t left = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t skipped = skip < parts[i].len ? skip : parts[i].len;
        skip -= skipped;
        left += parts[i].len - skipped;
        if (skipped < parts[i].len)
            vectors[count++] = (struct iovec){ (char *)parts[i].ptr + skipped, parts[i].len - skipped };
    }

    ssize_t written = channel_send(channel, vectors, count);
    if (written < 0)
        return -1;
    output->sent += (size_t)written;
    return (ssize_t)(left + channel_unsent(channel)) - written;
}

/* May free the connection. */
static void end_response(struct http1_connection *connection)
{
    struct http_service *service = connection->channel.service;
    connection->is_streaming = false;
    bool has_input = connection->channel.may_read || connection->input.len > 0;
    /* A TLS client has more to send in any case: its close_notify. */
    if (connection->ending == HTTP1_CLOSE_AS_ASKED && !has_input && !connection->channel.tls) {
        http1_close(connection);
    } else if (connection->ending != HTTP1_KEEP_ALIVE || channel_is_stopping(&connection->channel)) {
        linger(connection);
    } else {
        http1_enter(connection, HTTP1_IDLE, service->limits.idle_timeout_ms);
        /* Deferred, so that pipelined requests neither nest on the stack nor starve other clients. */
        if (has_input)
            channel_wake(&connection->channel);
    }
}

enum http_flow http1_flush(struct http1_connection *connection)
{
    size_t sent_before = connection->output.sent;
    ssize_t left = write_output(&connection->output, &connection->channel);
    if (left < 0 || (left > 0 && !channel_watch_writes(&connection->channel))) {
        http1_close(connection);
        return HTTP_FLOW_ENDED;
    }
    if (left > 0) {
        if (connection->state != HTTP1_WRITING || connection->output.sent > sent_before)
            http1_enter(connection, HTTP1_WRITING,
                        connection->is_endless ? channel_stream_timeout_ms(&connection->channel)
                                               : connection->channel.service->limits.write_timeout_ms);
        return connection->exchange ? HTTP_FLOW_BLOCKED : HTTP_FLOW_ENDED;
    }

    free_output(connection);
    if (!connection->exchange) {
        end_response(connection);
        return HTTP_FLOW_ENDED;
    }
    connection->state = HTTP1_HANDLING;
    loop_cancel_timer(connection->channel.service->loop, &connection->channel.timer);
    return HTTP_FLOW_OPEN;
}

static enum http_flow send_payload(struct server_exchange *base, const struct http_response *response,
                                   struct buffer *payload, bool is_last)
{
    struct http1_exchange *exchange = CONTAINER_OF(base, struct http1_exchange, exchange);
    struct http1_connection *connection = exchange->connection;
    if (!connection) {
        buffer_free(payload);
        return HTTP_FLOW_ENDED;
    }

    struct http1_output *output = &connection->output;
    bool is_streamed = !response || !is_last;
    output->payload = *payload;
    *payload = (struct buffer){ 0 };
    if (response) {
        memory_begin_overdraft();
        append_head(connection, response, is_streamed);
        memory_end_overdraft();
    }
    if (exchange->is_head)
        output->payload.len = 0;
    else if (is_streamed && !exchange->is_http_1_0)
        frame_chunk(output, is_last);
    if (output->before.failed || output->payload.failed) {
        if (response)
            http1_refuse(connection, server_exchange_refusal(base));
        else
            http1_close(connection);
        return HTTP_FLOW_ENDED;
    }

    if (is_last) {
        connection->exchange = NULL;
        exchange->connection = NULL;
        if (loop_gather_send(connection->channel.service->loop, &connection->channel.task,
                             output->payload.len)) {
            connection->state = HTTP1_ANSWERED;
            return HTTP_FLOW_ENDED;
        }
    }
    return http1_flush(connection);
}

static void release_exchange(struct server_exchange *base)
{
    struct http1_exchange *exchange = CONTAINER_OF(base, struct http1_exchange, exchange);
    if (exchange->connection)
        http1_close(exchange->connection);
    free_exchange(exchange);
}

const struct server_protocol http1_protocol = { send_payload, release_exchange, read_body, "1.1" };
