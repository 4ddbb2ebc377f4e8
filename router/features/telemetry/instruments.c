#include "router/features/telemetry/instruments.h"

#include "router/metrics/metrics.h"

static METRIC request_duration = { HISTOGRAM("http.server.request.duration",
                                             "Time from a whole request to the end of its response."),
                                   { WORD_LABEL("http.request.method", method_words), STATUS_LABEL },
                                   .unit = "s" };
static METRIC active_requests = { UP_DOWN_COUNTER("http.server.active_requests", "Requests in flight.") };
static METRIC graphql_requests = {
    COUNTER("router_graphql_requests_total", "GraphQL requests, by what came of them."),
    { WORD_LABEL("result", result_words), WORD_LABEL("graphql.operation.type", operation_words) }
};
static METRIC fetch_duration = { HISTOGRAM("http.client.request.duration",
                                           "Time that fetches took, with their queueing and retries."),
                                 { SUBGRAPH_LABEL, STATUS_LABEL, WORD_LABEL("error.type", fault_words) },
                                 .unit = "s" };
static METRIC active_fetches = { UP_DOWN_COUNTER("http.client.active_requests", "Fetches in flight."),
                                 { SUBGRAPH_LABEL } };

void instruments_count_active(int change)
{
    metrics_add(&active_requests, 0, change);
}

void instruments_observe_duration(const struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    series_observe(series_of(&request_duration, method_of(response), observation->status, 0),
                   (double)(end_ns - observation->start_ns));
}

void instruments_count_result(const struct response *response)
{
    series_add(series_of(&graphql_requests, response->result, observation_of(response)->operation_type, 0),
               1);
}

void instruments_begin_fetch(const struct fetch *fetch)
{
    metrics_add(&active_fetches, fetch_link(fetch)->endpoint->label, 1);
}

void instruments_end_fetch(const struct fetch *fetch, uint64_t duration_ns, int status,
                           enum fetch_fault fault)
{
    unsigned subgraph = fetch_link(fetch)->endpoint->label;
    metrics_add(&active_fetches, subgraph, -1);
    series_observe(series_of(&fetch_duration, subgraph, (unsigned)status, fault), (double)duration_ns);
}
