#include "router/features/telemetry/propagation.h"

#include <inttypes.h>

#include "base/buffer.h"
#include "router/config/setting.h"

#define B3 "b3"
#define B3_TRACE_ID "x-b3-traceid"
#define B3_SPAN_ID "x-b3-spanid"
#define B3_SAMPLED "x-b3-sampled"
#define B3_FLAGS "x-b3-flags"
#define DATADOG_TRACE_ID "x-datadog-trace-id"
#define DATADOG_PARENT_ID "x-datadog-parent-id"
#define DATADOG_PRIORITY "x-datadog-sampling-priority"
#define DATADOG_TAGS "x-datadog-tags"
#define DATADOG_ORIGIN "x-datadog-origin"
#define DATADOG_HIGH_TAG "_dd.p.tid"
#define XRAY "x-amzn-trace-id"
#define JAEGER "uber-trace-id"

#define ID64 "%016" PRIx64

enum { MAX_DATADOG_BYTES = 512, MAX_FORMAT_NAMES = 6, JAEGER_DEBUG = 2 };

/* Reading */

/* Of 1 to 32 digits, in either case. */
static bool parse_id(struct str text, struct trace_id *id)
{
    *id = (struct trace_id){ 0 };
    for (size_t i = 0; i < text.len; i++) {
        int digit = str_hex_digit(text.ptr[i]);
        if (digit < 0 || i == 32)
            return false;
        *id = (struct trace_id){ id->high << 4 | id->low >> 60, id->low << 4 | (uint64_t)digit };
    }
    return (id->high | id->low) != 0;
}

/* Dashes may stand anywhere. */
static bool parse_dashed_id(struct str text, struct trace_id *id)
{
    char digits[32];
    size_t count = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (text.ptr[i] == '-')
            continue;
        if (count == sizeof digits)
            return false;
        digits[count++] = text.ptr[i];
    }
    return parse_id((struct str){ digits, count }, id);
}

/* These two give 0 for what is not valid. */
static uint64_t parse_hex(struct str text)
{
    struct trace_id id;
    return text.len <= 16 && parse_id(text, &id) ? id.low : 0;
}

static uint64_t parse_decimal(struct str text)
{
    uint64_t number = 0;
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < '0' || text.ptr[i] > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, text.ptr[i] - '0', &number))
            return 0;
    return number;
}

/* The value of `key` in a list such as "a=1;b=2". */
static struct str find_value(struct str list, char separator, struct str key)
{
    while (list.len > 0) {
        struct str value = str_trim(str_cut(&list, separator));
        if (str_equal(str_cut(&value, '='), key))
            return value;
    }
    return STR("");
}

static void decide(struct trace_context *context, bool is_sampled)
{
    context->is_undecided = false;
    context->flags = is_sampled ? TRACE_SAMPLED : 0;
}

/* "1", "0", or B3's "d"; anything else leaves it to the sampler. */
static void read_decision(struct str word, struct trace_context *context)
{
    context->is_debug = str_equal(word, STR("d"));
    bool is_sampled = context->is_debug || str_equal(word, STR("1")) || str_equal(word, STR("true"));
    if (is_sampled || str_equal(word, STR("0")) || str_equal(word, STR("false")))
        decide(context, is_sampled);
}

/* A decision may come without IDs, as a proxy sends it to keep health checks out of traces. */
static bool read_b3_parts(struct str trace_id, struct str span_id, struct str decision,
                          struct trace_context *context)
{
    *context = (struct trace_context){ .span_id = parse_hex(span_id), .is_undecided = true };
    read_decision(decision, context);
    if (trace_id.len > 0 || span_id.len > 0)
        return (trace_id.len == 16 || trace_id.len == 32) && parse_id(trace_id, &context->trace_id) &&
               span_id.len == 16 && context->span_id != 0;
    if (!context->is_undecided)
        context->trace_id = (struct trace_id){ trace_new_id(), trace_new_id() };
    return !context->is_undecided;
}

/* TRACE "-" SPAN ["-" DECISION ["-" PARENT]], or else a header for each. */
static bool read_b3(struct http_headers headers, struct trace_context *context)
{
    struct str rest = http_headers_value(headers, STR(B3));
    struct str trace_id = rest.len > 1 ? str_cut(&rest, '-') : STR("");
    struct str span_id = trace_id.len > 0 ? str_cut(&rest, '-') : STR("");
    bool is_debug = str_equal(http_headers_value(headers, STR(B3_FLAGS)), STR("1"));
    return read_b3_parts(trace_id, span_id, str_cut(&rest, '-'), context) ||
           read_b3_parts(http_headers_value(headers, STR(B3_TRACE_ID)),
                         http_headers_value(headers, STR(B3_SPAN_ID)),
                         is_debug ? STR("d") : http_headers_value(headers, STR(B3_SAMPLED)), context);
}

/* -1 and 2 are a user's 0 and 1. False for any other. */
static bool read_priority(struct str priority, bool *is_sampled)
{
    *is_sampled = str_equal(priority, STR("1")) || str_equal(priority, STR("2"));
    return *is_sampled || str_equal(priority, STR("0")) || str_equal(priority, STR("-1"));
}

/* The IDs are decimal and of 64 bits. A tag may have the trace's upper half. */
static bool read_datadog(struct http_headers headers, struct trace_context *context)
{
    struct str high = find_value(http_headers_value(headers, STR(DATADOG_TAGS)), ',', STR(DATADOG_HIGH_TAG));
    context->trace_id =
        (struct trace_id){ high.len == 16 ? parse_hex(high) : 0,
                           parse_decimal(http_headers_value(headers, STR(DATADOG_TRACE_ID))) };
    context->span_id = parse_decimal(http_headers_value(headers, STR(DATADOG_PARENT_ID)));
    bool is_sampled;
    if (read_priority(http_headers_value(headers, STR(DATADOG_PRIORITY)), &is_sampled))
        decide(context, is_sampled);
    return context->trace_id.low != 0;
}

/* "Root=1-" 8HEX "-" 24HEX ";Parent=" 16HEX ";Sampled=" DECISION. A load balancer sends the root alone. */
static bool read_xray(struct http_headers headers, struct trace_context *context)
{
    struct str text = http_headers_value(headers, STR(XRAY));
    struct str root = find_value(text, ';', STR("Root"));
    context->span_id = parse_hex(find_value(text, ';', STR("Parent")));
    read_decision(find_value(text, ';', STR("Sampled")), context);
    return str_equal(str_cut(&root, '-'), STR("1")) && root.len == 33 && root.ptr[8] == '-' &&
           parse_dashed_id(root, &context->trace_id);
}

/* Some clients escape the colon. */
static struct str cut_jaeger_part(struct str *rest)
{
    struct str part = { rest->ptr, 0 };
    while (part.len < rest->len && str_hex_digit(rest->ptr[part.len]) >= 0)
        part.len++;
    struct str after = { str_bytes(*rest) + part.len, rest->len - part.len };
    size_t length = str_starts_with(after, STR(":"))                                           ? 1
                    : str_starts_with(after, STR("%3A")) || str_starts_with(after, STR("%3a")) ? 3
                                                                                               : 0;
    *rest = (struct str){ after.ptr + length, after.len - length };
    return part;
}

/* TRACE ":" SPAN ":" PARENT ":" FLAGS */
static bool read_jaeger(struct http_headers headers, struct trace_context *context)
{
    struct str rest = http_headers_value(headers, STR(JAEGER));
    struct str trace_id = cut_jaeger_part(&rest);
    context->span_id = parse_hex(cut_jaeger_part(&rest));
    cut_jaeger_part(&rest);
    struct str flags = cut_jaeger_part(&rest);
    decide(context, parse_hex(flags) & TRACE_SAMPLED);
    context->is_debug = context->flags && parse_hex(flags) & JAEGER_DEBUG;
    return parse_id(trace_id, &context->trace_id) && context->span_id != 0 && flags.len > 0 && rest.len == 0;
}

/* Writing */

struct writer {
    const struct trace_context *context;
    unsigned formats;
    struct http_headers given, headers; /* the second has room for all */
    struct arena *arena;
    bool failed;
};

static void put(struct writer *w, struct str name, struct str value)
{
    w->headers.items[w->headers.count++] = (struct http_header){ name, value };
}

static void put_buffer(struct writer *w, struct str name, const struct buffer *value)
{
    w->failed |= value->failed;
    if (value->len > 0)
        put(w, name, buffer_str(value));
}

__attribute__((format(printf, 3, 4))) static void put_format(struct writer *w, struct str name,
                                                             const char *format, ...)
{
    struct buffer value = buffer_in(w->arena);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&value, format, arguments);
    va_end(arguments);
    put_buffer(w, name, &value);
}

static int sampled_bit(const struct trace_context *context)
{
    return context->flags & TRACE_SAMPLED;
}

static void write_b3(struct writer *w)
{
    const struct trace_context *c = w->context;
    if (w->formats & PROPAGATE_B3_SINGLE)
        put_format(w, STR(B3), ID64 ID64 "-" ID64 "-%c", c->trace_id.high, c->trace_id.low, c->span_id,
                   c->is_debug ? 'd' : '0' + sampled_bit(c));
    if (!(w->formats & PROPAGATE_B3_MULTI))
        return;
    put_format(w, STR(B3_TRACE_ID), ID64 ID64, c->trace_id.high, c->trace_id.low);
    put_format(w, STR(B3_SPAN_ID), ID64, c->span_id);
    put(w, c->is_debug ? STR(B3_FLAGS) : STR(B3_SAMPLED), sampled_bit(c) ? STR("1") : STR("0"));
}

static struct str given_value(struct http_headers given, struct str name)
{
    struct str value = http_headers_value(given, name);
    return value.len <= MAX_DATADOG_BYTES ? value : STR("");
}

/* If the client named the same trace, its priority, its tags and its origin go on. */
static void write_datadog(struct writer *w)
{
    const struct trace_context *c = w->context;
    bool is_given = parse_decimal(http_headers_value(w->given, STR(DATADOG_TRACE_ID))) == c->trace_id.low;
    struct http_headers given = is_given ? w->given : (struct http_headers){ 0 };
    put_format(w, STR(DATADOG_TRACE_ID), "%" PRIu64, c->trace_id.low);
    put_format(w, STR(DATADOG_PARENT_ID), "%" PRIu64, c->span_id);
    struct str priority = http_headers_value(given, STR(DATADOG_PRIORITY));
    bool was_sampled;
    if (!read_priority(priority, &was_sampled) || was_sampled != sampled_bit(c))
        priority = sampled_bit(c) ? STR("1") : STR("0");
    put(w, STR(DATADOG_PRIORITY), priority);

    struct buffer tags = buffer_in(w->arena);
    if (c->trace_id.high != 0)
        buffer_format(&tags, DATADOG_HIGH_TAG "=" ID64, c->trace_id.high);
    for (struct str rest = given_value(given, STR(DATADOG_TAGS)); rest.len > 0;) {
        struct str tag = str_trim(str_cut(&rest, ','));
        if (tag.len > 0 && !str_starts_with(tag, STR(DATADOG_HIGH_TAG "=")))
            buffer_format(&tags, "%s%.*s", tags.len > 0 ? "," : "", STR_ARG(tag));
    }
    put_buffer(w, STR(DATADOG_TAGS), &tags);
    struct str origin = given_value(given, STR(DATADOG_ORIGIN));
    if (origin.len > 0)
        put(w, STR(DATADOG_ORIGIN), origin);
}

static void write_xray(struct writer *w)
{
    const struct trace_context *c = w->context;
    put_format(w, STR(XRAY), "Root=1-%08x-%08x" ID64 ";Parent=" ID64 ";Sampled=%d",
               (unsigned)(c->trace_id.high >> 32), (unsigned)c->trace_id.high, c->trace_id.low, c->span_id,
               sampled_bit(c));
}

static void write_jaeger(struct writer *w)
{
    const struct trace_context *c = w->context;
    put_format(w, STR(JAEGER), ID64 ID64 ":" ID64 ":0:%d", c->trace_id.high, c->trace_id.low, c->span_id,
               sampled_bit(c) | (c->is_debug ? JAEGER_DEBUG : 0));
}

static void write_own_header(struct writer *w, const struct propagation *propagation)
{
    char text[TRACE_ID_TEXT_BYTES];
    put_format(w, propagation->header_name, "%.*s",
               STR_ARG(trace_id_format(w->context->trace_id, propagation->header_format, text)));
}

/* In the order in which they are read, after W3C's. X-Ray is last, as load balancers add it to any request.
 */
static const struct format {
    unsigned bits;
    bool (*read)(struct http_headers headers, struct trace_context *context);
    void (*write)(struct writer *writer);
    const char *names[MAX_FORMAT_NAMES + 1];
} formats[] = {
    { PROPAGATE_B3_SINGLE | PROPAGATE_B3_MULTI,
      read_b3,
      write_b3,
      { B3, B3_TRACE_ID, B3_SPAN_ID, B3_SAMPLED, B3_FLAGS, "x-b3-parentspanid" } },
    { PROPAGATE_DATADOG,
      read_datadog,
      write_datadog,
      { DATADOG_TRACE_ID, DATADOG_PARENT_ID, DATADOG_PRIORITY, DATADOG_TAGS, DATADOG_ORIGIN } },
    { PROPAGATE_JAEGER, read_jaeger, write_jaeger, { JAEGER } },
    { PROPAGATE_XRAY, read_xray, write_xray, { XRAY } },
};

#define EACH_FORMAT(format, wanted)                                                                          \
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)              \
        if (format->bits & (wanted))

static unsigned read_standard(unsigned wanted, struct http_headers headers, struct arena *arena,
                              struct trace_context *context)
{
    if (wanted & PROPAGATE_W3C && trace_context_read(headers, arena, context))
        return PROPAGATE_W3C;
    EACH_FORMAT(format, wanted)
    {
        *context = (struct trace_context){ .is_undecided = true };
        if (format->read(headers, context))
            return format->bits & wanted;
    }
    return 0;
}

unsigned propagation_read(const struct propagation *propagation, struct http_headers headers,
                          struct arena *arena, struct trace_context *context)
{
    unsigned format = read_standard(propagation->formats, headers, arena, context);
    struct trace_id id;
    if (!(propagation->formats & PROPAGATE_OWN_HEADER) ||
        !parse_dashed_id(http_headers_value(headers, propagation->header_name), &id) ||
        (format && id.high == context->trace_id.high && id.low == context->trace_id.low))
        return format;
    *context = (struct trace_context){ .trace_id = id, .is_undecided = true };
    return PROPAGATE_OWN_HEADER;
}

uint32_t propagation_names(const struct propagation *propagation, struct str names[PROPAGATION_MAX_NAMES])
{
    uint32_t count = 0;
    EACH_FORMAT(format, propagation->formats)
    for (const char *const *name = format->names; *name; name++)
        names[count++] = str_from(*name);
    if (propagation->formats & PROPAGATE_OWN_HEADER)
        names[count++] = propagation->header_name;
    return count;
}

unsigned propagation_formats_in(const struct propagation *propagation, struct http_headers headers)
{
    unsigned found = http_headers_find(headers, TRACEPARENT) ? PROPAGATE_W3C : 0;
    EACH_FORMAT(format, propagation->formats)
    for (const char *const *name = format->names; *name; name++)
        found |= http_headers_find(headers, str_from(*name)) ? format->bits : 0;
    if (propagation->formats & PROPAGATE_OWN_HEADER && http_headers_find(headers, propagation->header_name))
        found |= PROPAGATE_OWN_HEADER;
    return found;
}

bool propagation_write(const struct propagation *propagation, const struct trace_context *context,
                       struct http_headers given, struct arena *arena, struct http_headers *headers)
{
    if (propagation->formats & PROPAGATE_W3C && !trace_context_write(context, arena, headers))
        return false;
    if (!(propagation->formats & ~(unsigned)PROPAGATE_W3C))
        return true;
    struct str names[PROPAGATION_MAX_NAMES];
    uint32_t name_count = propagation_names(propagation, names);
    struct writer w = { context, propagation->formats, given, .arena = arena };
    if (!(w.headers.items = arena_alloc(arena, (headers->count + name_count) * sizeof *w.headers.items)))
        return false;
    VEC_EACH (header, *headers) {
        uint32_t i = 0;
        while (i < name_count && !str_equal_ignoring_case(header.name, names[i]))
            i++;
        if (i == name_count)
            put(&w, header.name, header.value);
    }
    EACH_FORMAT(format, propagation->formats)
    format->write(&w);
    if (propagation->formats & PROPAGATE_OWN_HEADER)
        write_own_header(&w, propagation);
    if (!w.failed)
        *headers = w.headers;
    return !w.failed;
}

/* Baggage */

/* key "=" value *(";" key ["=" value]), with optional spaces around each part. */
static bool is_baggage_member(struct str member)
{
    for (bool is_first = true; member.len > 0; is_first = false) {
        struct str value = str_cut(&member, ';');
        size_t length = value.len;
        struct str key = str_cut(&value, '=');
        if (!http_is_token(str_trim(key)) || (is_first && key.len == length) ||
            !config_is_visible_ascii(str_trim(value), "\"\\"))
            return false;
    }
    return true;
}

struct str baggage_read(struct http_headers headers, struct arena *arena)
{
    struct buffer kept = buffer_in(arena);
    uint32_t count = 0;
    VEC_EACH (header, headers) {
        while (header.value.len > 0 && count < BAGGAGE_MAX_MEMBERS && http_word_is(header.name, BAGGAGE)) {
            struct str member = str_trim(str_cut(&header.value, ','));
            struct str comma = kept.len > 0 ? STR(",") : STR("");
            if (member.len == 0 || kept.len + comma.len + member.len > BAGGAGE_MAX_BYTES ||
                !is_baggage_member(member))
                continue;
            buffer_append(&kept, comma);
            buffer_append(&kept, member);
            count++;
        }
    }
    return kept.failed ? STR("") : buffer_str(&kept);
}
