#include "router/features/telemetry/access_log.h"

#include "base/clock.h"
#include "router/features/telemetry/spans.h"

/* The path is the endpoint's, and the query string, which may hold variables, is no part of it. */
void access_log_write(struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    struct fields fields = { .count = 0 };
    fields_add(&fields, LOG_STR("method", word(method_words[method_of(response)])));
    fields_add(&fields, LOG_STR("path", response->path));
    fields_add(&fields, LOG_INT("status", observation->status));
    fields_add(&fields, LOG_STR("result", word(result_words[response->result])));
    fields_add(&fields, LOG_STR("operation_type", word(operation_words[observation->operation_type])));
    fields_add(&fields, LOG_STR("operation_name", observation->operation_name));
    fields_add(&fields, LOG_INT("duration_us", (end_ns - observation->start_ns) / NS_PER_US));
    fields_add(&fields, LOG_INT("response_bytes", observation->response_bytes));
    fields_add(&fields, LOG_INT("fetches", observation->fetch_count));
    char address[INET6_ADDRSTRLEN];
    fields_add(&fields, LOG_STR("request_id", mentioned_id(response)));
    fields_add(&fields, LOG_STR("client_ip", mentioned_address(response, address)));
    char id[TRACE_ID_TEXT_BYTES];
    if (observation->trace)
        fields_add(&fields, LOG_STR("trace_id", trace_id_format(observation->trace->context.trace_id,
                                                                TRACE_ID_HEXADECIMAL, id)));
    log_write(LOG_LEVEL_INFO, NULL, "Request", fields.items, fields.count);
}
