/* Apollo Router's `telemetry.exporters.logging`, and what it adds to the lines that are about a request.
 *
 * Threads: the format is the first config's, and is set before any worker starts. */
#ifndef ROUTER_FEATURES_TELEMETRY_LOG_FORMAT_H
#define ROUTER_FEATURES_TELEMETRY_LOG_FORMAT_H

#include "router/features/telemetry/span_attributes.h"

/* An option whose default depends on the format. */
enum log_switch { SWITCH_UNSET, SWITCH_OFF, SWITCH_ON };

struct format_settings {
    enum log_format kind;
    bool has_options; /* it is a mapping, and so has Apollo Router's defaults */
    enum log_switch timestamp, level, target, thread_id, thread_name, colors;
    enum log_switch resource, service_name, service_namespace;
    enum log_switch span_id, current_span, span_list, expands_json;
    enum { TRACE_ID_UNSET, TRACE_ID_HIDDEN, TRACE_ID_SHOWN, TRACE_ID_IN_FIRST_FORMAT } trace_id;
    struct config_strings span_attributes;
};

/* What lines about a request show. */
struct log_display {
    bool trace_id, span_id, current_span, span_list, expands_json;
    enum trace_id_format trace_id_format;
    struct config_strings span_attributes;
};

struct logging_settings {
    struct format_settings format, tty_format;
    bool is_limited;
    uint32_t capacity, interval_ms;
    struct config_resource resource;

    struct log_display display;
    uint64_t hash; /* of what the config says, to tell whether it has changed */
};

/* For `telemetry.exporters.logging`. */
extern const struct setting_type setting_logging;
/* Also fills in the core's part of the config. */
void logging_complete(struct config_reader *reader, struct logging_settings *logging);

/* Copies what it needs. False if memory ran out. */
bool log_format_start(const struct logging_settings *logging);

/* Whether lines show the attributes of spans. */
bool log_shows_spans(void);

struct line_context {
    const struct trace *trace; /* may be NULL */
    uint64_t span_id;
    struct field_list spans[SERVICE_COUNT]; /* their attributes; any may be empty */
    struct arena *arena;
};

/* Writes a line whatever the log's level is, under `rate_limit`. */
void log_event(enum log_level level, const char *message, struct field_list fields,
               const struct line_context *context);
/* The same in the context of an observed response. Without a limit, no `rate_limit` applies either. */
void log_about_response(enum log_level level, struct log_limit *limit, const char *message,
                        struct fields *fields, const struct response *response);

#endif
