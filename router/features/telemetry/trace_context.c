#include "router/features/telemetry/tracing.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/codec.h"
#include "base/hash.h"
#include "base/vec.h"

enum { TRACEPARENT_BYTES = 55, MAX_MEMBERS = 32, MAX_PART_BYTES = 256, INVALID_VERSION = 0xff };

/* Takes `count` lower-case digits off `rest`, which is long enough. */
static bool take_hex(const char **rest, unsigned count, uint64_t *number)
{
    *number = 0;
    for (; count > 0; count--) {
        char c = *(*rest)++;
        if (str_hex_digit(c) < 0 || str_lower_char(c) != c)
            return false;
        *number = *number << 4 | (uint64_t)str_hex_digit(c);
    }
    return true;
}

/* version "-" trace-id "-" parent-id "-" trace-flags; a later version may go on after another "-". */
static bool parse_traceparent(struct str text, struct trace_context *context)
{
    *context = (struct trace_context){ 0 };
    const char *rest = text.ptr;
    struct trace_id *id = &context->trace_id;
    uint64_t version;
    uint64_t flags;
    if (text.len < TRACEPARENT_BYTES || !take_hex(&rest, 2, &version) || *rest++ != '-' ||
        !take_hex(&rest, 16, &id->high) || !take_hex(&rest, 16, &id->low) || *rest++ != '-' ||
        !take_hex(&rest, 16, &context->span_id) || *rest++ != '-' || !take_hex(&rest, 2, &flags))
        return false;
    context->flags = (uint8_t)(version == 0 ? flags : flags & TRACE_SAMPLED);
    return version != INVALID_VERSION && (id->high | id->low) != 0 && context->span_id != 0 &&
           (text.len == TRACEPARENT_BYTES || (version > 0 && *rest == '-'));
}

static bool is_state_key(struct str key)
{
    for (size_t i = 0; i < key.len; i++) {
        char c = key.ptr[i];
        bool is_mark = c == '_' || c == '-' || c == '*' || c == '/' || c == '@';
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && !(is_mark && i > 0))
            return false;
    }
    return key.len > 0 && key.len <= MAX_PART_BYTES;
}

static bool is_state_member(struct str member)
{
    struct str value = member;
    struct str key = str_cut(&value, '=');
    for (size_t i = 0; i < value.len; i++)
        if ((uint8_t)value.ptr[i] < ' ' || (uint8_t)value.ptr[i] > '~' || value.ptr[i] == '=')
            return false;
    return is_state_key(key) && value.len > 0 && value.len <= MAX_PART_BYTES;
}

static struct str read_state(struct http_headers headers, struct arena *arena)
{
    struct buffer kept = buffer_in(arena);
    uint32_t count = 0;
    bool is_full = false;
    VEC_EACH (header, headers) {
        /* Quotes mean nothing in this list. */
        while (header.value.len > 0 && http_word_is(header.name, TRACESTATE)) {
            struct str member = str_trim(str_cut(&header.value, ','));
            if (member.len == 0)
                continue;
            if (++count > MAX_MEMBERS || !is_state_member(member))
                return STR("");
            is_full |= kept.len + 1 + member.len > TRACE_MAX_STATE_BYTES;
            buffer_append(&kept, kept.len > 0 && !is_full ? STR(",") : STR(""));
            buffer_append(&kept, is_full ? STR("") : member);
        }
    }
    return kept.failed ? STR("") : buffer_str(&kept);
}

bool trace_context_read(struct http_headers headers, struct arena *arena, struct trace_context *context)
{
    const struct http_header *parent = http_headers_find(headers, TRACEPARENT);
    if (!parent)
        return false;
    uint32_t seen = (uint32_t)(parent - headers.items) + 1;
    if (http_headers_find((struct http_headers){ headers.items + seen, headers.count - seen }, TRACEPARENT) ||
        !parse_traceparent(parent->value, context))
        return false;
    context->state = read_state(headers, arena);
    return true;
}

/* Writes the last `digits` of the number, and returns their end. */
static char *put_hex(char *text, uint64_t number, unsigned digits)
{
    for (unsigned i = digits; i-- > 0; number >>= 4)
        text[i] = HEX_DIGITS[number & 15];
    return text + digits;
}

static char *put_dashed_hex(char *text, uint64_t number, unsigned digits)
{
    *text = '-';
    return put_hex(text + 1, number, digits);
}

static struct str format_traceparent(const struct trace_context *context, char text[TRACEPARENT_BYTES])
{
    char *end = put_dashed_hex(put_hex(text, 0, 2), context->trace_id.high, 16);
    end = put_dashed_hex(put_hex(end, context->trace_id.low, 16), context->span_id, 16);
    put_dashed_hex(end, context->flags, 2);
    return (struct str){ text, TRACEPARENT_BYTES };
}

bool trace_context_write(const struct trace_context *context, struct arena *arena,
                         struct http_headers *headers)
{
    struct http_header *items = arena_alloc(arena, (headers->count + 2) * sizeof *items);
    char *text = arena_alloc(arena, TRACEPARENT_BYTES);
    if (!items || !text)
        return false;
    uint32_t count = 0;
    for (uint32_t i = 0; i < headers->count; i++) {
        struct str name = headers->items[i].name;
        if (!str_equal_ignoring_case(name, TRACEPARENT) && !str_equal_ignoring_case(name, TRACESTATE))
            items[count++] = headers->items[i];
    }
    items[count++] = (struct http_header){ TRACEPARENT, format_traceparent(context, text) };
    if (context->state.len > 0)
        items[count++] = (struct http_header){ TRACESTATE, context->state };
    *headers = (struct http_headers){ items, count };
    return true;
}

/* IDs are published, so they come from the kernel and give away nothing of the key of base/hash.h. */
uint64_t trace_new_id(void)
{
    uint64_t id = random_number();
    return id != 0 ? id : 1;
}

static struct str format_decimal(struct trace_id id, char text[TRACE_ID_TEXT_BYTES])
{
    size_t start = TRACE_ID_TEXT_BYTES;
    __uint128_t number = (__uint128_t)id.high << 64 | id.low;
    do
        text[--start] = (char)('0' + number % 10);
    while ((number /= 10) > 0);
    return (struct str){ text + start, TRACE_ID_TEXT_BYTES - start };
}

static struct str format_uuid(struct trace_id id, char text[TRACE_ID_TEXT_BYTES])
{
    char *end = put_dashed_hex(put_hex(text, id.high >> 32, 8), id.high >> 16, 4);
    end = put_dashed_hex(put_dashed_hex(end, id.high, 4), id.low >> 48, 4);
    return (struct str){ text, (size_t)(put_dashed_hex(end, id.low, 12) - text) };
}

struct str trace_id_format(struct trace_id id, enum trace_id_format format, char text[TRACE_ID_TEXT_BYTES])
{
    switch (format) {
    case TRACE_ID_HEXADECIMAL:
    case TRACE_ID_OPEN_TELEMETRY:
        break;
    case TRACE_ID_DECIMAL:
        return format_decimal(id, text);
    case TRACE_ID_DATADOG:
        return format_decimal((struct trace_id){ 0, id.low }, text);
    case TRACE_ID_UUID:
        return format_uuid(id, text);
    }
    return (struct str){ text, (size_t)(put_hex(put_hex(text, id.high, 16), id.low, 16) - text) };
}
