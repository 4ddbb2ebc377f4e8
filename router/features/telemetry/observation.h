/* What is noted about a response and its fetches, which metrics, spans and the access log all read. */
#ifndef ROUTER_FEATURES_TELEMETRY_OBSERVATION_H
#define ROUTER_FEATURES_TELEMETRY_OBSERVATION_H

#include "base/log.h"
#include "router/core/fetch.h"
#include "router/features/telemetry/settings.h"

struct trace;

extern struct feature telemetry_feature;

enum { STATUS_UPGRADED = 101, STATUS_CLIENT_LEFT = 499, MAX_NAME_BYTES = 128, MAX_FIELDS = 12 };

enum request_method { METHOD_GET, METHOD_POST, METHOD_OPTIONS, METHOD_OTHER };
enum fetch_fault {
    FAULT_NONE,
    FAULT_GRAPHQL_ERRORS,
    FAULT_ILL_FITTING,
    FAULT_MALFORMED,
    FAULT_HTTP_STATUS,
    FAULT_NO_ANSWER,
    FAULT_TIMEOUT,
    FAULT_OUT_OF_MEMORY,
    FAULT_CANCELLED,
};

/* Metrics, logs and spans use the same words. */
static const char *const method_words[] = { "GET", "POST", "OPTIONS", "_OTHER" };
static const char *const result_words[] = { NULL, "ok", "errors", "refused", "failed", "cancelled" };
static const char *const operation_words[] = { NULL, "query", "mutation", "subscription" };
static const char *const fault_words[] = { NULL,        "graphql_errors", "invalid_data",
                                           "malformed", "http_status",    "no_answer",
                                           "timeout",   "out_of_memory",  "cancelled" };

/* What is noted about one response, for its metrics, its span and the access log. */
struct observation {
    struct trace *trace; /* may be NULL */
    uint64_t start_ns;
    size_t response_bytes;
    uint32_t fetch_count;
    struct str operation_name, trace_id_header;
    enum trace_id_format trace_id_format;
    uint16_t status;
    uint8_t operation_type; /* as its label has it */
    bool is_logged, has_ended;
    uint8_t mentions_id, mentions_address; /* each an enum config_mention */
    struct remote address;
};

/* NULL if there is nothing to note, or memory ran out. Accepts NULL. */
static inline struct observation *observation_of(const struct response *response)
{
    return response ? response->states[telemetry_feature.index] : NULL;
}

struct observed_fetch {
    uint64_t start_ns; /* 0 if it is not observed */
    uint64_t span_id;  /* set if the request has a trace */
};

static inline enum request_method method_of(const struct response *response)
{
    if (str_equal(response->method, STR("POST")))
        return METHOD_POST;
    if (str_equal(response->method, STR("GET")))
        return METHOD_GET;
    return str_equal(response->method, STR("OPTIONS")) ? METHOD_OPTIONS : METHOD_OTHER;
}

struct fields {
    struct log_field items[MAX_FIELDS];
    size_t count;
};

/* Text that is missing leaves the field out. */
static inline void fields_add(struct fields *fields, struct log_field field)
{
    if (field.kind != LOG_FIELD_TEXT || field.text.len > 0)
        fields->items[fields->count++] = field;
}

static inline struct str word(const char *text)
{
    return str_from(text ? text : "");
}

static inline struct str mentioned_id(struct response *response)
{
    enum config_mention mention = observation_of(response)->mentions_id;
    if (mention == CONFIG_MENTION_NEVER)
        return STR("");
    return mention == CONFIG_MENTION_ALWAYS || response->asker.is_id_used ? asker_id(&response->asker)
                                                                          : asker_given_id(&response->asker);
}

static inline struct str mentioned_address(const struct response *response, char room[INET6_ADDRSTRLEN])
{
    const struct observation *observation = observation_of(response);
    bool is_mentioned = observation->mentions_address == CONFIG_MENTION_IF_USED
                            ? response->asker.is_address_used
                            : observation->mentions_address == CONFIG_MENTION_ALWAYS;
    return is_mentioned ? remote_format(&observation->address, room) : STR("");
}

#endif
