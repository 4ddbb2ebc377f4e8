/* Apollo Router's `telemetry.instrumentation.instruments`, and its views of metrics. */
#ifndef ROUTER_FEATURES_TELEMETRY_INSTRUMENT_SETTINGS_H
#define ROUTER_FEATURES_TELEMETRY_INSTRUMENT_SETTINGS_H

#include "router/conditions/attributes.h"
#include "router/metrics/metrics.h"

/* The first three are those of enum service. */
enum instrumented_part { OF_ROUTER, OF_SUPERGRAPH, OF_SUBGRAPH, OF_FIELDS, OF_CACHE, PART_COUNT };

enum instrument_value { VALUE_UNIT, VALUE_DURATION, VALUE_SELECTED, VALUE_FETCH_BYTES, VALUE_IN_FLIGHT };

/* A custom one, or a standard one with other labels than its declared metric has. */
struct instrument {
    struct metric model;
    enum instrument_value value;
    bool is_per_event;
    double unit_ns;                    /* of a duration */
    struct selector selector;          /* of a selected value */
    const struct condition *condition; /* may be NULL */
    struct attributes attributes;      /* none is switched off */
    struct metric *metric;             /* set as its generation is created; NULL while metrics are off */
};

struct instrument_switch {
    struct metric *declared;
    bool is_shown;
};

struct config_instruments {
    enum requirement_level level;
    VEC(struct instrument *) of[PART_COUNT];
    bool has_any;
    VEC(struct instrument_switch) switches; /* one for each standard instrument */
    struct {
        struct metrics_view *items;
        uint32_t count;
    } views;
};

/* For the table's rows. The first fills `level` of a whole struct, and the second its `views`. */
extern const struct setting_type setting_instruments, setting_metrics_views;

/* For its `finish`: fills the rest. */
void instruments_compile(struct config_reader *reader, struct config_instruments *instruments);

bool instruments_have_equal_views(const struct config_instruments *a, const struct config_instruments *b);

#endif
