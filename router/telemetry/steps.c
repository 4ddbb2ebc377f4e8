#include "router/telemetry/steps.h"

/* Returns the time. */
static uint64_t observe_since(uint64_t series, uint64_t start_ns)
{
    uint64_t now_ns = clock_now_ns();
    if (metrics_are_on)
        series_observe(series, now_ns - start_ns);
    return now_ns;
}

static void end_inner_step(const struct observation *observation, enum metric metric, struct span span)
{
    span.end_ns = observe_since(series_of(metric, 0, 0, 0), span.start_ns);
    if (!observation_recording(observation))
        return;
    span.context.span_id = trace_new_id();
    span.kind = SPAN_INTERNAL;
    trace_record(observation->trace, span);
}

void step_end_parsing(const struct observation *observation, uint64_t start_ns, bool is_valid)
{
    end_inner_step(
        observation, METRIC_PARSING_DURATION,
        (struct span){ .name = STR("parse_query"), .start_ns = start_ns, .has_failed = !is_valid });
}

static void end_planning(const struct observation *observation, uint64_t start_ns, bool was_cached,
                         bool has_plan)
{
    end_inner_step(observation, was_cached ? METRIC_CACHE_HIT_TIME : METRIC_PLANNING_DURATION,
                   (struct span){ .name = STR("query_planning"),
                                  .start_ns = start_ns,
                                  .has_failed = !has_plan,
                                  .attributes = &LOG_BOOL("router.cache_hit", was_cached),
                                  .attribute_count = 1 });
}

void step_end_plan_lookup(const struct observation *observation, uint64_t start_ns, bool was_found)
{
    if (was_found && observation_recording(observation))
        end_planning(observation, start_ns, true, true);
    else
        observe_since(series_of(was_found ? METRIC_CACHE_HIT_TIME : METRIC_CACHE_MISS_TIME, 0, 0, 0),
                      start_ns);
}

void step_end_planning(const struct observation *observation, uint64_t start_ns, bool has_plan)
{
    end_planning(observation, start_ns, false, has_plan);
}

struct fetch_step *step_start_fetch(struct observation *observation, uint16_t label, struct arena *arena,
                                    struct http_headers *headers)
{
    struct fetch_step *step = arena_alloc(arena, sizeof *step);
    if (!step)
        return NULL;
    *step = (struct fetch_step){ .trace = observation_recording(observation), .label = label };
    if (observation) {
        observation->fetch_count++;
        if (observation->trace && !trace_pass_on(observation->trace, arena, headers, &step->span_id))
            return NULL;
    }
    step->start_ns = clock_now_ns();
    metrics_add(METRIC_ACTIVE_FETCHES, label, 1);
    return step;
}

__attribute__((noinline)) static void record_fetch(const struct fetch_step *step, struct str subgraph,
                                                   int status, enum fetch_fault fault)
{
    struct log_field attributes[3] = { LOG_STR("subgraph.name", subgraph) };
    size_t count = 1;
    if (status != 0)
        attributes[count++] = LOG_INT("http.response.status_code", status);
    if (fault != FAULT_NONE)
        attributes[count++] = LOG_TEXT("error.type", label_fault.words[fault]);
    trace_record(step->trace, (struct span){ .context.span_id = step->span_id,
                                             .name = STR("subgraph"),
                                             .kind = SPAN_CLIENT,
                                             .start_ns = step->start_ns,
                                             .end_ns = clock_now_ns(),
                                             .has_failed = fault != FAULT_NONE && fault != FAULT_CANCELLED,
                                             .attributes = attributes,
                                             .attribute_count = count });
}

void step_end_fetch(const struct fetch_step *step, struct str subgraph, int status, enum fetch_fault fault)
{
    if (metrics_are_on) {
        series_add(series_of(METRIC_ACTIVE_FETCHES, step->label, 0, 0), -1);
        series_observe(series_of(METRIC_FETCH_DURATION, step->label, (unsigned)status, fault),
                       clock_now_ns() - step->start_ns);
    }
    if (step->trace)
        record_fetch(step, subgraph, status, fault);
}
