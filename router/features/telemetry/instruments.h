/* The standard metrics of requests and fetches, with their default labels. */
#ifndef ROUTER_FEATURES_TELEMETRY_INSTRUMENTS_H
#define ROUTER_FEATURES_TELEMETRY_INSTRUMENTS_H

#include "router/features/telemetry/observation.h"

/* The feature's state in a generation. It stays zero while metrics are off. */
struct generation_metrics {
    uint64_t series; /* that counts the generation */
    bool is_counted;
    VEC(struct labelled_field {
        struct str coordinate;
        uint32_t label; /* of its progressive @override, by index */
    })
    labelled_fields;
};

/* False if memory ran out. The second is the feature's `destroy`. */
bool instruments_begin_generation(struct generation *generation, const struct inputs *inputs);
void instruments_end_generation(void *state);

/* A request step, for a generation that has labelled fields. */
enum step_result instruments_count_overrides(struct request *request);

void instruments_count_active(int change);
/* Only for an endless response, whose times end there. */
void instruments_observe_head(const struct response *response, uint64_t now_ns);
/* Once its errors are finished. */
void instruments_end_response(const struct response *response, uint64_t end_ns);

void instruments_begin_fetch(const struct fetch *fetch, struct observed_fetch *observed);
/* `status` is 0 if there was no answer. */
void instruments_end_fetch(const struct fetch *fetch, const struct observed_fetch *observed, uint64_t end_ns,
                           int status, enum fetch_fault fault);

#endif
