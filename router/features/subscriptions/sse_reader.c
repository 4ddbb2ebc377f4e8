#include "router/features/subscriptions/sse_reader.h"

#include "base/utf8.h"

/* Of a line that is not data. A longer one is cut, and then matches nothing that matters. */
enum { MAX_OTHER_LINE_BYTES = 32 };

/* Unlike a browser, it takes a `complete` that has no data. */
static enum sse_result classify(struct str type)
{
    if (str_equal(type, STR("complete")))
        return SSE_COMPLETE;
    if (str_equal(type, STR("error")))
        return SSE_ERROR;
    bool is_next = type.len == 0 || str_equal(type, STR("next")) || str_equal(type, STR("message"));
    return is_next ? SSE_NEXT : SSE_NEEDS_INPUT;
}

static enum sse_result end_event(struct sse_reader *reader, struct str *data)
{
    enum sse_result type = reader->has_type ? reader->type : SSE_NEXT;
    reader->data.len -= reader->line_start > 0; /* the last line feed */
    bool has_room = buffer_terminate(&reader->data);
    *data = buffer_str(&reader->data);
    reader->data.len = reader->line_start = 0;
    reader->has_type = false;
    if (!has_room)
        return SSE_OUT_OF_MEMORY;
    return type == SSE_NEXT && data->len == 0 ? SSE_NEEDS_INPUT : type;
}

/* For a line that is not empty. False if the event is too large. */
static bool read_line(struct sse_reader *reader, bool is_whole)
{
    char *start = reader->data.data + reader->line_start;
    struct str line = { start, reader->data.len - reader->line_start };
    struct str value = reader->is_past_first_line ? line : utf8_skip_mark(line);
    struct str name = str_cut(&value, ':');
    value = str_skip_prefix(value, STR(" "));
    bool is_data = str_equal(name, STR("data"));
    if (is_data && (is_whole || value.len > 0) && reader->line_start + value.len > reader->max_data_bytes)
        return false;
    if (is_whole && is_data) {
        memmove(start, str_bytes(value), value.len);
        start[value.len] = '\n';
        reader->line_start += value.len + 1;
    } else if (is_whole && str_equal(name, STR("event"))) {
        reader->type = classify(value);
        reader->has_type = true;
    }
    if (is_whole || (!is_data && line.len > MAX_OTHER_LINE_BYTES))
        reader->data.len = reader->line_start + (is_whole ? 0 : MAX_OTHER_LINE_BYTES);
    return true;
}

enum sse_result sse_read(struct sse_reader *reader, struct str *input, struct str *data)
{
    enum sse_result result = SSE_NEEDS_INPUT;
    while (input->len > 0 && result == SSE_NEEDS_INPUT) {
        struct str part = { input->ptr, 0 };
        while (part.len < input->len && part.ptr[part.len] != '\n' && part.ptr[part.len] != '\r')
            part.len++;
        bool has_end = part.len < input->len;
        bool completes_pair = reader->follows_return && part.len == 0 && part.ptr[0] == '\n';
        reader->follows_return = has_end && part.ptr[part.len] == '\r';
        *input = (struct str){ input->ptr + part.len + has_end, input->len - part.len - has_end };

        buffer_append(&reader->data, part);
        if (reader->data.failed)
            return SSE_OUT_OF_MEMORY;
        if (reader->data.len > reader->line_start)
            result = read_line(reader, has_end) ? SSE_NEEDS_INPUT : SSE_TOO_LARGE;
        else if (!completes_pair)
            result = end_event(reader, data);
        reader->is_past_first_line |= has_end;
    }
    if (result == SSE_NEEDS_INPUT && reader->data.len == 0)
        buffer_free(&reader->data);
    return result;
}
