/* Subscribes by a POST that is answered with server-sent events: graphql-sse's distinct connections. */
#include "base/json_scan.h"
#include "net/http/parser.h"
#include "router/features/subscriptions/members.h"
#include "router/features/subscriptions/sse_reader.h"
#include "router/features/subscriptions/upstream.h"

/* A pause takes effect between slices. */
enum { SLICE_BYTES = 2048, MAX_SILENT_INTERVALS = 3, MAX_INTERIM_HEADS = 8 };

enum sse_state {
    SSE_AWAITING_HEAD,
    SSE_STREAMING,
    SSE_READING_RESPONSE, /* the server gave a single response instead, as it does for errors */
};

struct sse_upstream {
    struct connection connection;
    enum sse_state state;
    int status;
    unsigned interim_heads;
    enum http_framing framing;
    uint64_t bytes_left;
    struct http_chunked chunked;
    struct sse_reader reader;
    struct buffer response;
};

static void await_sign_of_life(struct connection *connection)
{
    if (connection->heartbeat_ms > 0)
        loop_arm_timer(connection->stream.loop, &connection->timer,
                       (uint64_t)connection->heartbeat_ms * MAX_SILENT_INTERVALS);
    else
        loop_cancel_timer(connection->stream.loop, &connection->timer);
}

static void on_timer(struct timer *timer)
{
    struct sse_upstream *sse = CONTAINER_OF(timer, struct sse_upstream, connection.timer);
    struct connection *connection = &sse->connection;
    if (sse->state != SSE_STREAMING)
        connection_lose(connection, "the event stream did not open within %u ms", connection->timeout_ms);
    else if (connection->stream.is_paused)
        await_sign_of_life(connection);
    else
        connection_lose(connection, "the event stream has gone silent");
}

static bool read_head(struct sse_upstream *sse, struct str *input)
{
    struct answer_head head;
    do {
        if (!connection_read_head(&sse->connection, input, &head))
            return false;
    } while (head.response.status < 200 && ++sse->interim_heads <= MAX_INTERIM_HEADS);

    struct str parameters = head.response.head.content_type;
    bool is_stream = str_equal_ignoring_case(str_trim(str_cut(&parameters, ';')), STR("text/event-stream"));
    struct str coding = head.response.head.content_encoding;
    /* graphql-sse says "none", to keep proxies from compressing. */
    if (coding.len > 0 && !http_word_is(coding, STR("identity")) && !http_word_is(coding, STR("none"))) {
        connection_lose(&sse->connection, "the answer is compressed, although that was not asked for");
        return false;
    }
    sse->status = head.response.status;
    sse->state = is_stream && sse->status / 100 == 2 ? SSE_STREAMING : SSE_READING_RESPONSE;
    sse->connection.upstream.is_open = sse->state == SSE_STREAMING;
    sse->framing = head.response.head.framing;
    sse->bytes_left = head.response.head.content_length;
    return true;
}

static void refuse(struct upstream *upstream, struct str data)
{
    struct buffer repaired = { 0 };
    upstream_refuse(upstream, json_scan_whole(json_repair(data, &repaired) ? buffer_str(&repaired) : data));
    buffer_free(&repaired);
}

static void read_events(struct sse_upstream *sse, struct str content)
{
    struct upstream *upstream = &sse->connection.upstream;
    struct str data;
    while (!upstream->is_over) {
        switch (sse_read(&sse->reader, &content, &data)) {
        case SSE_NEEDS_INPUT:
            return;
        case SSE_NEXT:
            upstream_emit(upstream, data);
            break;
        case SSE_COMPLETE:
            upstream_complete(upstream);
            break;
        case SSE_ERROR:
            refuse(upstream, data);
            break;
        case SSE_TOO_LARGE:
            connection_lose_to_size(&sse->connection);
            break;
        case SSE_OUT_OF_MEMORY:
            upstream_run_out_of_memory(upstream);
            break;
        }
    }
}

static void end_response(struct sse_upstream *sse)
{
    struct upstream *upstream = &sse->connection.upstream;
    struct member members[] = { { .key = STR("data") }, { .key = STR("errors") } };
    struct buffer repaired = { 0 };
    bool is_json = buffer_terminate(&sse->response) &&
                   members_read_repaired(buffer_str(&sse->response), &repaired, members, COUNT_OF(members));
    if (sse->response.failed) {
        upstream_run_out_of_memory(upstream);
    } else if (is_json && members_has_value(members[0].json)) {
        upstream_emit(upstream, buffer_str(&sse->response));
        upstream_complete(upstream);
    } else if (is_json && members_has_content(members[1].json)) {
        upstream_refuse(upstream, members[1].json);
    } else {
        connection_lose(&sse->connection, "the answer, of status %d, is no event stream", sse->status);
    }
    buffer_free(&repaired);
}

/* Returns whether the body goes on. */
static bool read_slice(struct sse_upstream *sse, struct str *input)
{
    char decoded[SLICE_BYTES];
    size_t count = input->len < SLICE_BYTES ? input->len : SLICE_BYTES;
    if (sse->framing == HTTP_FRAMING_LENGTH && count > sse->bytes_left)
        count = sse->bytes_left;
    struct str content = str_take(input, count);
    bool goes_on = sse->framing != HTTP_FRAMING_LENGTH || (sse->bytes_left -= content.len) > 0;
    if (sse->framing == HTTP_FRAMING_CHUNKED) {
        size_t length = 0;
        goes_on = http_chunked_decode(&sse->chunked, &content, decoded, &length) == HTTP_INCOMPLETE;
        content = (struct str){ decoded, length };
    }
    if (sse->state == SSE_STREAMING)
        read_events(sse, content);
    else if (sse->response.len + content.len > sse->connection.max_message_bytes)
        connection_lose_to_size(&sse->connection);
    else
        buffer_append(&sse->response, content);
    return goes_on;
}

static void on_input(struct client_stream *stream, struct str *input)
{
    struct sse_upstream *sse = CONTAINER_OF(stream, struct sse_upstream, connection.stream);
    struct connection *connection = &sse->connection;
    if (!connection_takes_input(connection) || (sse->state == SSE_AWAITING_HEAD && !read_head(sse, input)))
        return;
    if (sse->state == SSE_STREAMING)
        await_sign_of_life(connection);
    while (read_slice(sse, input)) {
        if (!connection_takes_input(connection) || input->len == 0)
            return;
    }
    if (sse->state == SSE_STREAMING)
        connection_lose(connection, "the event stream ended without a \"complete\" event");
    else
        end_response(sse);
}

static void on_lost(struct client_stream *stream, const char *reason)
{
    struct sse_upstream *sse = CONTAINER_OF(stream, struct sse_upstream, connection.stream);
    if (sse->state == SSE_READING_RESPONSE)
        end_response(sse);
    else
        connection_lose(&sse->connection, "%s", reason);
}

static void destroy(struct upstream *upstream)
{
    struct sse_upstream *sse = CONTAINER_OF(upstream, struct sse_upstream, connection.upstream);
    connection_close(&sse->connection, NULL);
    buffer_free(&sse->reader.data);
    buffer_free(&sse->response);
    memory_free(sse, sizeof *sse);
}

struct upstream *sse_upstream_start(struct upstream_thread *thread, const struct subscription_spec *spec)
{
    struct sse_upstream *sse = memory_alloc(sizeof *sse);
    if (!sse)
        return NULL;
    struct connection *connection = &sse->connection;
    *connection = (struct connection){ .upstream.destroy = destroy,
                                       .stream.on_input = on_input,
                                       .timer.on_expiry = on_timer,
                                       .code = "SUBREQUEST_HTTP_ERROR" };
    connection_open(connection, thread->loop, spec, "POST");
    connection->stream.on_lost = on_lost;
    sse->reader.max_data_bytes = connection->max_message_bytes;
    struct buffer *out = &connection->stream.output;
    buffer_format(
        out, "accept: text/event-stream\r\ncontent-type: application/json\r\ncontent-length: %zu\r\n\r\n",
        spec->body.len);
    buffer_append(out, spec->body);
    if (!out->failed)
        return &connection->upstream;
    destroy(&connection->upstream);
    return NULL;
}
