/* Packs the scheduled parts into subgraph requests, and finds what each must wait for. */
#ifndef PLANNER_LOWER_FETCHES_H
#define PLANNER_LOWER_FETCHES_H

#include "planner/lower/selections.h"
#include "planner/passes.h"

/* A target in the making: fields that go with one representation, or a root's fields. */
struct target {
    const struct subquery *part; /* the first of those that it serves */
    struct fetch *fetch;
    branch_list branches;
    selection_list selections;
    const struct need *key;
    bool skips_null_key; /* a fallback has another key */
    VEC(const struct need *) requirements;
    need_fields inputs; /* of the key and the requirements */
    const struct target *fallback_for;
    call_list calls;
    key_fields key_fields; /* asked back, to check the answer by */
    uint32_t index;        /* in the program, once it is lowered */
};

typedef VEC(struct target *) target_list;
typedef VEC(struct fetch *) fetch_list;

struct fetch {
    uint32_t index;
    uint32_t subgraph;
    int step;
    uint32_t track;
    target_list targets;
    uint32_t prerequisite_count;
    fetch_list dependents;
    uint32_t earlier_outputs;
    const struct fetch *fallback_for;
    struct fetch *shared_fallback; /* for its targets without contexts */
    fetch_list fallbacks;          /* all that stand in for it, at any remove */
};

/* Across the phases of one operation. Start it zeroed. */
struct fetch_plan {
    fetch_list fetches;
    uint32_t last_root; /* the index of the latest phase's first fetch */
    int steps;
};

void fetches_add_phase(struct builder *builder, struct fetch_plan *plan, const struct phase *phase);

/* Gives the program's fetches their `sources`, once all else is written. */
void sources_find(struct builder *builder);

/* Lowers the views to outputs, and finds the fetches that each increment waits for. After `tables_write`. */
void increments_write(struct builder *builder, const fetch_list *fetches);

#endif
