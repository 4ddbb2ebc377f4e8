/* What is noted about a response and its fetches, which metrics, spans and the access log all read. */
#ifndef ROUTER_FEATURES_TELEMETRY_OBSERVATION_H
#define ROUTER_FEATURES_TELEMETRY_OBSERVATION_H

#include <sys/param.h>

#include "base/log.h"
#include "router/core/context.h"
#include "router/core/error_codes.h"
#include "router/core/fetch.h"
#include "router/features/telemetry/settings.h"

struct span_notes;
struct trace;

extern struct feature telemetry_feature;

enum { STATUS_UPGRADED = 101, STATUS_CLIENT_LEFT = 499, MAX_NAME_BYTES = 128, MAX_FIELDS = 24 };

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

/* Of `telemetry.instrumentation`. */
enum service { SERVICE_ROUTER, SERVICE_SUPERGRAPH, SERVICE_SUBGRAPH, SERVICE_COUNT };

/* ON_RESPONSE comes once, also after a failure or a cancellation, and ON_ERROR may come just before it. The
 * supergraph's comes with the first payload, and ON_EVENT_RESPONSE with each that has JSON. */
enum moment { ON_REQUEST, ON_RESPONSE, ON_EVENT_RESPONSE, ON_ERROR };

/* Metrics, logs and spans use the same words. */
static const char *const service_words[] = { "router", "supergraph", "subgraph" };
static const char *const method_words[] = { "GET", "POST", "OPTIONS", "_OTHER" };
static const char *const result_words[] = { NULL, "ok", "errors", "refused", "failed", "cancelled" };
static const char *const operation_words[] = { NULL, "query", "mutation", "subscription" };
static const char *const fault_words[] = { NULL,        "graphql_errors", "invalid_data",
                                           "malformed", "http_status",    "no_answer",
                                           "timeout",   "out_of_memory",  "cancelled" };

/* The time during which at least one of some fetches was in flight. */
struct wait {
    uint32_t fetches; /* that are now */
    uint64_t since_ns, past_ns;
};

static inline uint64_t wait_ns(const struct wait *wait, uint64_t now_ns)
{
    return wait->past_ns + (wait->fetches > 0 && now_ns > wait->since_ns ? now_ns - wait->since_ns : 0);
}

/* A fetch that another request made has no start of its own, so its time may have been counted. */
static inline void begin_wait(struct wait *wait, uint64_t start_ns)
{
    if (wait->fetches++ == 0)
        wait->since_ns = MAX(wait->since_ns, start_ns);
}

static inline void end_wait(struct wait *wait, uint64_t end_ns)
{
    wait->past_ns = wait_ns(wait, end_ns);
    wait->since_ns = MAX(wait->since_ns, end_ns);
    wait->fetches--;
}

struct subgraph_wait {
    struct subgraph_wait *next;
    struct wait wait;
    size_t name_len;
    char name[];
};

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
    bool is_logged, is_instrumented, has_ended;
    uint8_t mentions_id, mentions_address; /* each an enum config_mention */
    struct remote address;
    struct error_codes errors;     /* finished as it is reported */
    struct span_notes *span_notes; /* may be NULL */
    uint64_t last_event_after_ns;
    struct wait wait;
    struct subgraph_wait *subgraph_waits; /* if it is logged */

    bool has_details; /* without this, it has no operation's name, and none of the rest */
    struct str client_name, client_version;
    struct str reason; /* of a refusal, unless that could quote the request */
};

/* NULL if there is nothing to note, or memory ran out. Accepts NULL. */
static inline struct observation *observation_of(const struct response *response)
{
    return response ? response->states[telemetry_feature.index] : NULL;
}

struct observed_fetch {
    uint64_t start_ns;                   /* 0 if it is not observed */
    uint64_t span_id;                    /* set if the request has a trace */
    struct subgraph_wait *subgraph_wait; /* may be NULL */
    struct series_cell *in_flight;       /* NULL while metrics are off */
    uint16_t label;                      /* of its subgraph */
    bool is_instrumented;
    struct span_notes *span_notes; /* may be NULL */
    struct str body;               /* if a selector reads it */
};

/* For a fetch that has its result. */
static inline enum fetch_fault fault_of(const struct fetch *fetch)
{
    static const enum fetch_fault by_verdict[] = {
        [ANSWER_GOOD] = FAULT_NONE,
        [ANSWER_WITH_ERRORS] = FAULT_GRAPHQL_ERRORS,
        [ANSWER_ILL_FITTING] = FAULT_ILL_FITTING,
        [ANSWER_MALFORMED] = FAULT_MALFORMED,
    };
    const struct fetch_result *result = fetch->result;
    if (result->body)
        return fetch->verdict == ANSWER_GOOD && result->status / 100 != 2 ? FAULT_HTTP_STATUS
                                                                          : by_verdict[fetch->verdict];
    if (result->out_of_memory)
        return FAULT_OUT_OF_MEMORY;
    return result->timed_out ? FAULT_TIMEOUT : FAULT_NO_ANSWER;
}

/* For a fetch that has an answer. A shared execution's fetches have only their results. */
static inline struct str answer_of(const struct fetch *fetch)
{
    return fetch->asked->answer.len > 0 ? fetch->asked->answer : fetch->result->body->bytes;
}

/* Those within a subscription's events are not looked for. */
static inline bool payload_may_have_errors(const struct payload *payload)
{
    return payload->has_errors || payload->outcome != OUTCOME_EXECUTED || payload->kind == PAYLOAD_FAILURE ||
           payload->json.failed;
}

static inline struct str cut_name(struct str name)
{
    return (struct str){ name.ptr, name.len < MAX_NAME_BYTES ? name.len : MAX_NAME_BYTES };
}

/* What a request without a valid operation says that it is called; empty unless that is a GraphQL name. */
struct str claimed_operation_name(const struct request *request);

void observation_note_requester(struct observation *observation, const struct response *response,
                                const struct config *config);
/* Looks for the operation's name in a request that was refused before its parameters were read. */
void observation_note_unread(struct observation *observation, const struct response *response);
void observation_note_operation(struct observation *observation, const struct request *request);
void observation_note_payload(struct observation *observation, const struct request *request,
                              struct payload *payload);
/* NULL if memory ran out. */
struct subgraph_wait *observation_wait_for(struct observation *observation, const struct fetch *fetch);

/* For a fetch that has its `start_ns`. */
static inline void observation_begin_fetch(struct observation *observation, const struct fetch *fetch,
                                           struct observed_fetch *observed)
{
    observation->fetch_count++;
    begin_wait(&observation->wait, observed->start_ns);
    observed->subgraph_wait = observation->is_logged ? observation_wait_for(observation, fetch) : NULL;
    if (observed->subgraph_wait)
        begin_wait(&observed->subgraph_wait->wait, observed->start_ns);
}

static inline void observation_end_fetch(struct observation *observation, const struct fetch *fetch,
                                         const struct observed_fetch *observed, uint64_t end_ns,
                                         enum fetch_fault fault)
{
    end_wait(&observation->wait, end_ns);
    if (observed->subgraph_wait)
        end_wait(&observed->subgraph_wait->wait, end_ns);
    if ((fault == FAULT_GRAPHQL_ERRORS || fault == FAULT_ILL_FITTING) && !observation->has_ended)
        error_codes_add_answer(&observation->errors, answer_of(fetch));
}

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

/* For a log line, and the next two for a span. */
static inline struct str logged_id(struct response *response)
{
    return observation_of(response)->mentions_id == CONFIG_MENTION_NEVER ? STR("")
                                                                         : requester_id(&response->requester);
}

static inline struct str mentioned_id(struct response *response)
{
    enum config_mention mention = observation_of(response)->mentions_id;
    if (mention == CONFIG_MENTION_NEVER)
        return STR("");
    return mention == CONFIG_MENTION_ALWAYS || response->requester.is_id_used
               ? requester_id(&response->requester)
               : requester_given_id(&response->requester);
}

static inline struct str mentioned_address(const struct response *response, char room[INET6_ADDRSTRLEN])
{
    const struct observation *observation = observation_of(response);
    bool is_mentioned = observation->mentions_address == CONFIG_MENTION_IF_USED
                            ? response->requester.is_address_used
                            : observation->mentions_address == CONFIG_MENTION_ALWAYS;
    return is_mentioned ? remote_format(&observation->address, room) : STR("");
}

#endif
