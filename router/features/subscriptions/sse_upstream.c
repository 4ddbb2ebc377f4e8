/* Subscribes by a POST that is answered with server-sent events: graphql-sse's distinct connections. */
#include "base/json_scan.h"
#include "base/utf8.h"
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

static void add_to_word(char word[SSE_WORD_BYTES], uint8_t *length, struct str bytes)
{
    for (size_t i = 0; i < bytes.len && *length < SSE_WORD_BYTES; i++)
        word[(*length)++] = bytes.ptr[i];
}

static void begin_value(struct sse_reader *reader)
{
    struct str name = { reader->name, reader->name_bytes };
    if (!reader->is_past_first_line)
        name = utf8_skip_mark(name);
    reader->field = SSE_IN_OTHER;
    if (str_equal(name, STR("data"))) {
        reader->field = SSE_IN_DATA;
        if (reader->has_data)
            buffer_append_char(&reader->data, '\n');
        reader->has_data = true;
    } else if (str_equal(name, STR("event"))) {
        reader->field = SSE_IN_TYPE;
        reader->type_bytes = 0;
    }
}

/* `part` holds no line end. */
static void read_part(struct sse_reader *reader, struct str part)
{
    if (reader->field == SSE_IN_NAME) {
        size_t length = part.len;
        struct str name = str_cut(&part, ':');
        add_to_word(reader->name, &reader->name_bytes, name);
        if (name.len == length)
            return;
        begin_value(reader);
        reader->follows_colon = true;
    }
    if (part.len == 0)
        return;
    if (reader->follows_colon && part.ptr[0] == ' ')
        part = (struct str){ part.ptr + 1, part.len - 1 };
    reader->follows_colon = false;
    if (reader->field == SSE_IN_DATA)
        buffer_append(&reader->data, part);
    else if (reader->field == SSE_IN_TYPE)
        add_to_word(reader->type, &reader->type_bytes, part);
}

static void forget_event(struct sse_reader *reader)
{
    buffer_free(&reader->data);
    reader->has_data = reader->was_handed_out = false;
    reader->type_bytes = 0;
}

/* Unlike a browser, it takes a `complete` that has no data. */
static enum sse_result classify(const struct sse_reader *reader)
{
    struct str type = { reader->type, reader->type_bytes };
    if (str_equal(type, STR("complete")))
        return SSE_COMPLETE;
    if (str_equal(type, STR("error")))
        return SSE_ERROR;
    bool is_next = type.len == 0 || str_equal(type, STR("next")) || str_equal(type, STR("message"));
    return is_next && reader->data.len > 0 ? SSE_NEXT : SSE_NEEDS_INPUT;
}

/* Returns whether the line was blank. */
static bool end_line(struct sse_reader *reader)
{
    bool is_blank = reader->field == SSE_IN_NAME && reader->name_bytes == 0;
    if (reader->field == SSE_IN_NAME)
        begin_value(reader);
    reader->field = SSE_IN_NAME;
    reader->name_bytes = 0;
    reader->is_past_first_line = true;
    return is_blank;
}

enum sse_result sse_read(struct sse_reader *reader, struct str *input, struct str *data)
{
    if (reader->was_handed_out)
        forget_event(reader);
    while (input->len > 0) {
        struct str part = { input->ptr, 0 };
        while (part.len < input->len && part.ptr[part.len] != '\n' && part.ptr[part.len] != '\r')
            part.len++;
        bool has_end = part.len < input->len;
        bool completes_pair = reader->follows_return && part.len == 0 && part.ptr[0] == '\n';
        reader->follows_return = has_end && part.ptr[part.len] == '\r';
        *input = (struct str){ input->ptr + part.len + has_end, input->len - part.len - has_end };

        read_part(reader, part);
        bool ends_event = has_end && !completes_pair && end_line(reader);
        if (reader->data.len > reader->max_data_bytes)
            return SSE_TOO_LARGE;
        enum sse_result result = ends_event ? classify(reader) : SSE_NEEDS_INPUT;
        if (reader->data.failed || (result != SSE_NEEDS_INPUT && !buffer_terminate(&reader->data)))
            return SSE_OUT_OF_MEMORY;
        if (result != SSE_NEEDS_INPUT) {
            reader->was_handed_out = true;
            *data = buffer_str(&reader->data);
            return result;
        }
        if (ends_event)
            forget_event(reader);
    }
    return SSE_NEEDS_INPUT;
}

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
    sse->framing = head.response.head.framing;
    sse->bytes_left = head.response.head.content_length;
    return true;
}

static void refuse(struct upstream *upstream, struct str data)
{
    struct buffer repaired = { 0 };
    upstream_refuse(upstream,
                    members_whole_value(json_repair(data, &repaired) ? buffer_str(&repaired) : data));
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
    struct str content = { input->ptr, input->len < SLICE_BYTES ? input->len : SLICE_BYTES };
    if (sse->framing == HTTP_FRAMING_LENGTH && content.len > sse->bytes_left)
        content.len = sse->bytes_left;
    *input = (struct str){ input->ptr + content.len, input->len - content.len };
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
