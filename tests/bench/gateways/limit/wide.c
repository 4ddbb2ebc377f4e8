/* It knows that all sensors differ, so it does not look for equal representations. */
#include "tests/bench/gateways/limit/gateway.h"

enum { REGISTRY, METERING, UPKEEP };
enum { MAX_SENSORS = 10000 };

struct sensor {
    struct str id, name, active, labels, unit, mean, readings, remark, visits, faults;
};

struct state {
    size_t count;
    struct sensor sensors[MAX_SENSORS];
};

static void start(struct job *job)
{
    char *out = gateway_begin(job, 0);
    out = PUT(out, ROOT_FETCH("Wide__registry__1", "sensors(tag:$tag){active id labels name}"));
    gateway_fetch(job, REGISTRY, STR("registry"), out);
}

static const char *scan_strings(const char *at)
{
    const char *closing = *at == '[' ? simd_skip_string_list(at) : NULL;
    if (closing)
        return closing + 1;
    FOR_EACH_ITEM (at)
        at = scan_string(at);
    return at;
}

static const char *scan_numbers(const char *at)
{
    const char *closing = *at == '[' ? simd_skip_number_list(at, true) : NULL;
    if (closing)
        return closing + 1;
    FOR_EACH_ITEM (at)
        at = scan_number(at);
    return at;
}

static const char *read_sensor(const char *at, int number, struct sensor *sensor)
{
    if (number == REGISTRY) {
        at = READ(at, "{\"active\":", scan_boolean, &sensor->active);
        at = READ_STRING(at, ",\"id\":", &sensor->id);
        at = READ(at, ",\"labels\":", scan_strings, &sensor->labels);
        at = READ_STRING(at, ",\"name\":", &sensor->name);
    } else if (number == METERING) {
        at = READ(at, "{\"mean\":", scan_number, &sensor->mean);
        at = READ(at, ",\"readings\":", scan_numbers, &sensor->readings);
        at = READ_STRING(at, ",\"unit\":", &sensor->unit);
    } else {
        at = READ(at, "{\"faults\":", scan_numbers, &sensor->faults);
        at = READ_STRING(at, ",\"remark\":", &sensor->remark);
        at = READ(at, ",\"visits\":", scan_number, &sensor->visits);
    }
    return EXPECT(number == REGISTRY ? at : EXPECT_KEY(at, ",\"id\":", sensor->id), "}");
}

static const char *read_data(struct job *job, int number, const char *at)
{
    struct state *state = job->state;
    size_t count = 0;
    at = number == REGISTRY ? EXPECT(at, "{\"sensors\":") : EXPECT(at, "{\"_entities\":");
    FOR_EACH_ITEM (at)
        at = read_sensor(at, number, &state->sensors[next_index(&count, MAX_SENSORS)]);
    if (number == REGISTRY)
        state->count = count;
    return EXPECT(checked(count == state->count ? at : NULL), "}");
}

static void fetch_sensors(struct job *job, int number, struct str subgraph, struct str opening)
{
    const struct state *state = job->state;
    char *out = put(gateway_begin(job, 0), opening);
    for (size_t i = 0; i < state->count; i++)
        out = PUT(PUT_VALUE(out, "{\"__typename\":\"Sensor\",\"id\":", state->sensors[i].id), "},");
    gateway_fetch_entities(job, number, subgraph, out);
}

static void respond(struct job *job)
{
    const struct state *state = job->state;
    char *out = PUT(gateway_begin(job, 0), "{\"data\":{\"sensors\":[");
    for (const struct sensor *sensor = state->sensors; sensor < state->sensors + state->count; sensor++) {
        out = PUT_VALUE(out, "{\"id\":", sensor->id);
        out = PUT_VALUE(out, ",\"name\":", sensor->name);
        out = PUT_VALUE(out, ",\"active\":", sensor->active);
        out = PUT_VALUE(out, ",\"labels\":", sensor->labels);
        out = PUT_VALUE(out, ",\"unit\":", sensor->unit);
        out = PUT_VALUE(out, ",\"mean\":", sensor->mean);
        out = PUT_VALUE(out, ",\"readings\":", sensor->readings);
        out = PUT_VALUE(out, ",\"remark\":", sensor->remark);
        out = PUT_VALUE(out, ",\"visits\":", sensor->visits);
        out = PUT_VALUE(out, ",\"faults\":", sensor->faults);
        out = PUT(out, "},");
    }
    gateway_respond(job, PUT(close_list(out), "}}"));
}

static void proceed(struct job *job, int number)
{
    if (number != REGISTRY) {
        respond(job);
        return;
    }
    fetch_sensors(
        job, METERING, STR("metering"),
        STR(ENTITY_FETCH("Wide__metering__2", "...on Sensor{mean readings unit(tag:$tag) id}", "")));
    fetch_sensors(
        job, UPKEEP, STR("upkeep"),
        STR(ENTITY_FETCH("Wide__upkeep__3", "...on Sensor{faults remark(tag:$tag) visits id}", "")));
}

const struct workload wide_workload = { "wide", sizeof(struct state), start, read_data, .proceed = proceed };
