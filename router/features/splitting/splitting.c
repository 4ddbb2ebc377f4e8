/* Sends a long list of entities in several requests at once. */
#include "router/config/setting.h"
#include "router/core/fetch.h"

static const struct setting rows[] = {
    { "traffic_shaping.{all}.max_entities_per_request", &setting_count, .size = sizeof(uint32_t),
      "Longer lists of entities are split into concurrent requests; 0 never splits.", .default_value = "0" },
    { 0 },
};

static struct settings_table table = { "Subgraph traffic", rows, .subgraph_size = sizeof(uint32_t) };

static uint32_t maximum_of(const struct config_subgraph *subgraph)
{
    return *(const uint32_t *)config_settings_for(subgraph, &table);
}

/* The fetch itself goes on as the last part. */
static enum step_result split(struct fetch *fetch, void *state)
{
    (void)state;
    const struct subgraph_request *asked = fetch->asked;
    uint32_t max = fetch->max_entities = maximum_of(fetch_settings(fetch));
    if (asked->entities_left <= max || fetch->outgoing.body.len > 0)
        return STEP_CONTINUE;
    uint32_t *indexes = arena_alloc(fetch->arena, max * sizeof *indexes);
    for (uint32_t next = 0; indexes && asked->entities_left > max;) {
        for (uint32_t count = 0; count < max; next++)
            if (execution_entity(fetch->request->execution, asked, next).is_left)
                indexes[count++] = next;
        if (!fetch_fork(fetch, indexes, max))
            break;
    }
    return asked->entities_left <= max ? STEP_CONTINUE : fetch_answer(fetch, &fetch_out_of_memory);
}

static bool has_maximum(const struct generation *generation, uint32_t subgraph)
{
    return maximum_of(generation->subgraph_settings[subgraph]) > 0;
}

static const struct step steps[] = {
    { PHASE_SPLIT, .fetch = { split, .applies_to = has_maximum, .follow = fetch_follow_idly } },
    { 0 },
};

struct feature splitting_feature = { .settings = &table, .steps = steps };
