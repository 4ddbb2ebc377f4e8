#include "router/features/telemetry/access_log.h"

#include "base/clock.h"
#include "base/json_scan.h"
#include "router/features/telemetry/log_format.h"

enum { MAX_LISTED_SUBGRAPHS = 32 };

/* The path is the endpoint's, and the query string, which may hold variables, is no part of it. */
void access_log_write(struct response *response, uint64_t end_ns)
{
    const struct observation *observation = observation_of(response);
    struct fields fields;
    fields.count = 0;
    fields_add(&fields, LOG_STR("method", word(method_words[method_of(response)])));
    fields_add(&fields, LOG_STR("path", response->path));
    fields_add(&fields, LOG_INT("status", observation->status));
    fields_add(&fields, LOG_STR("result", word(result_words[response->result])));
    fields_add(&fields, LOG_STR("operation_type", word(operation_words[observation->operation_type])));
    fields_add(&fields, LOG_STR("operation_name", observation->operation_name));
    fields_add(&fields, LOG_INT("duration_us", (end_ns - observation->start_ns) / NS_PER_US));
    fields_add(&fields, LOG_INT("response_bytes", observation->response_bytes));
    fields_add(&fields, LOG_INT("fetches", observation->fetch_count));
    fields_add(&fields, LOG_STR("request_id", logged_id(response)));
    char address[INET6_ADDRSTRLEN];
    if (observation->mentions_address != CONFIG_MENTION_NEVER)
        fields_add(&fields, LOG_STR("client_ip", remote_format(&observation->address, address)));
    fields_add(&fields, LOG_STR("client_name", observation->client_name));
    fields_add(&fields, LOG_STR("client_version", observation->client_version));

    struct log_field codes[MAX_ERROR_CODES];
    size_t count = 0;
    VEC_EACH (error, observation->errors)
        if (error.code.len > 0)
            codes[count++] = LOG_STR(NULL, error.code);
    if (observation->errors.sent > 0)
        fields_add(&fields, LOG_INT("errors", observation->errors.sent));
    if (count > 0)
        fields_add(&fields, LOG_LIST("error_codes", codes, count));
    fields_add(&fields, LOG_STR("reason", observation->reason));

    struct log_field times[MAX_LISTED_SUBGRAPHS];
    count = 0;
    for (const struct subgraph_wait *each = observation->subgraph_waits; each && count < COUNT_OF(times);
         each = each->next)
        times[count++] = LOG_INT(each->name, wait_ns(&each->wait, end_ns) / NS_PER_US);
    if (count > 0)
        fields_add(&fields, LOG_OBJECT("subgraph_us", times, count));
    log_about_response(LOG_LEVEL_INFO, NULL, "Request", &fields, response);
}

void access_log_write_refusal(const struct config *config, const struct server_exchange *exchange, int status,
                              struct str json)
{
    const struct telemetry_settings *settings = telemetry_settings(config);
    if (!settings->access_log || !log_is_enabled(LOG_LEVEL_INFO))
        return;
    struct arena arena = { 0 };
    struct observation observation = { .status = (uint16_t)status,
                                       .response_bytes = json.len,
                                       .errors.arena = &arena };
    struct response response = { .arena = &arena,
                                 .method = exchange->method,
                                 .path = exchange->path,
                                 .request_headers = exchange->headers,
                                 .result = RESULT_REFUSED,
                                 .requester = { &exchange->headers, &exchange->peer, exchange->method,
                                                .arena = &arena } };
    response.states[telemetry_feature.index] = &observation;
    observation_note_requester(&observation, &response, config);
    struct diag diag;
    const struct json_value *errors =
        json_member(json_parse(&arena, json, JSON_SCAN_MAX_DEPTH, &diag), STR("errors"));
    if (errors) {
        observation.reason = value_of_json(json_member(errors->first, STR("message"))).text;
        error_codes_add(
            &observation.errors,
            value_of_json(json_member(json_member(errors->first, STR("extensions")), STR("code"))).text);
    }
    error_codes_finish(&observation.errors);
    access_log_write(&response, 0);
    arena_free(&arena);
}
