#include "router/features/telemetry/span_export.h"

#include <endian.h>
#include <sys/param.h>

#include "router/metrics/metrics.h"

/* Field numbers, by message, from opentelemetry/proto. In spans and events, the count of dropped attributes
 * follows the attributes. */
enum {
    SPAN_TRACE_ID = 1,
    SPAN_SPAN_ID = 2,
    SPAN_TRACE_STATE = 3,
    SPAN_PARENT_SPAN_ID = 4,
    SPAN_NAME = 5,
    SPAN_KIND = 6,
    SPAN_START_TIME = 7,
    SPAN_END_TIME = 8,
    SPAN_ATTRIBUTES = 9,
    SPAN_EVENTS = 11,
    SPAN_DROPPED_EVENTS = 12,
    SPAN_STATUS = 15,
};
enum { EVENT_TIME = 1, EVENT_NAME = 2, EVENT_ATTRIBUTES = 3 };
enum { STATUS_MESSAGE = 2, STATUS_CODE = 3 };

enum { STATUS_CODE_OK = 1, STATUS_CODE_ERROR = 2, USUAL_SPAN_BYTES = 900 };

static const char *const result_names[] = {
    [EXPORT_ACCEPTED] = "exported", [EXPORT_DROPPED] = "dropped", [EXPORT_FAILED] = "failed"
};
static METRIC span_results = { COUNTER("router_spans_total", "Sampled spans, by what became of them."),
                               { WORD_LABEL("result", result_names) } };

static void count_spans(struct exporter *exporter, enum export_result result, uint32_t count)
{
    (void)exporter;
    metrics_add(&span_results, result, count);
}

struct otlp_exporter span_exporter = {
    .base = { .refusal_message = "The collector refused spans", .count = count_spans }, .scope = "router"
};
bool exporter_is_on;
static struct config_span_limits limits;

static void put_span_id(struct buffer *out, unsigned field, uint64_t id)
{
    uint64_t bytes = htobe64(id);
    protobuf_put_bytes(out, field, (struct str){ (const char *)&bytes, sizeof bytes });
}

static struct str first_characters(struct str text, size_t count)
{
    size_t length = 0;
    for (size_t begun = 0; length < text.len; length++)
        if ((text.ptr[length] & 0xc0) != 0x80 && begun++ == count)
            break;
    return (struct str){ text.ptr, length };
}

static void put_attributes(struct buffer *out, unsigned field, const struct log_field *attributes,
                           size_t count, size_t max_count)
{
    for (size_t i = 0; i < MIN(count, max_count); i++) {
        struct log_field value = attributes[i];
        if (value.kind == LOG_FIELD_TEXT && value.text.len > limits.max_value_length)
            value.text = first_characters(value.text, limits.max_value_length);
        otlp_put_attribute(out, field, str_from(value.key), value);
    }
    if (count > max_count)
        protobuf_put_integer(out, field + 1, count - max_count);
}

static void put_events(struct buffer *out, const struct span_event *event, uint64_t epoch_offset_ns)
{
    size_t count = 0;
    for (; event; event = event->next) {
        if (++count > limits.max_events)
            continue;
        size_t message = protobuf_open(out, SPAN_EVENTS);
        protobuf_put_fixed64(out, EVENT_TIME, event->time_ns + epoch_offset_ns);
        protobuf_put_string(out, EVENT_NAME, event->name);
        put_attributes(out, EVENT_ATTRIBUTES, event->attributes, event->attribute_count,
                       limits.max_event_attributes);
        protobuf_close(out, message);
    }
    if (count > limits.max_events)
        protobuf_put_integer(out, SPAN_DROPPED_EVENTS, count - limits.max_events);
}

static void write_span(struct buffer *out, const struct span *span, uint64_t epoch_offset_ns)
{
    const struct trace_context *context = &span->context;
    const uint64_t trace_id[] = { htobe64(context->trace_id.high), htobe64(context->trace_id.low) };
    size_t message = protobuf_open(out, OTLP_ITEM);
    protobuf_put_bytes(out, SPAN_TRACE_ID, (struct str){ (const char *)trace_id, sizeof trace_id });
    put_span_id(out, SPAN_SPAN_ID, context->span_id);
    if (context->state.len > 0)
        protobuf_put_string(out, SPAN_TRACE_STATE, context->state);
    if (span->parent_id != 0)
        put_span_id(out, SPAN_PARENT_SPAN_ID, span->parent_id);
    protobuf_put_string(out, SPAN_NAME, span->name);
    protobuf_put_integer(out, SPAN_KIND, span->kind);
    protobuf_put_fixed64(out, SPAN_START_TIME, span->start_ns + epoch_offset_ns);
    protobuf_put_fixed64(out, SPAN_END_TIME, span->end_ns + epoch_offset_ns);
    put_attributes(out, SPAN_ATTRIBUTES, span->attributes, span->attribute_count, limits.max_attributes);
    put_events(out, span->events, epoch_offset_ns);
    if (span->has_failed || span->is_ok) {
        size_t status = protobuf_open(out, SPAN_STATUS);
        if (span->has_failed && span->status_message.len > 0)
            protobuf_put_string(out, STATUS_MESSAGE, span->status_message);
        protobuf_put_integer(out, STATUS_CODE, span->has_failed ? STATUS_CODE_ERROR : STATUS_CODE_OK);
        protobuf_close(out, status);
    }
    protobuf_close(out, message);
}

bool span_export_start(const struct config_tracing *config, struct diag *diag)
{
    if (!config->exporter.enabled)
        return true;
    limits = config->limits;
    exporter_is_on = otlp_start(&span_exporter, &config->exporter, "spans", diag);
    return exporter_is_on;
}

void span_export(const struct span *span, uint64_t epoch_offset_ns)
{
    struct buffer encoded = { 0 };
    buffer_reserve(&encoded, USUAL_SPAN_BYTES);
    write_span(&encoded, span, epoch_offset_ns);
    if (encoded.failed)
        metrics_add(&span_results, EXPORT_DROPPED, 1);
    else
        exporter_add(&span_exporter.base, buffer_str(&encoded));
    buffer_free(&encoded);
}
