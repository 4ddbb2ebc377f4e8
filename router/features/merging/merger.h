/* Makes one request of several entity fetches, and of its answer the one that each would have had alone.
 *
 * Fetches whose bodies differ only in the operation's name and in their representations have one *form*, and
 * share its lists. Several forms go side by side under aliases, which costs a subgraph far more.
 *
 * Ownership: all lives in the merger's arena. Threads: one at a time. Nothing here needs a guard. */
#ifndef ROUTER_FEATURES_MERGING_MERGER_H
#define ROUTER_FEATURES_MERGING_MERGER_H

#include "base/arena.h"
#include "planner/program.h"
#include "router/subgraph/message.h"

struct config_subgraph;

struct merged_fetch {
    /* Set by the caller. */
    struct str body;
    struct program *program;
    const struct program_target **targets; /* of each entity, in the body's order */
    uint32_t entity_count;
    struct http_headers headers;
    bool has_sent_headers; /* otherwise it is told of no error, which might be about another caller */
    bool is_public;

    struct form *form;
    struct merged_entity **entities;
    uint32_t *counts; /* of those, by list */
};

/* Set the first three members, and leave the rest zero. */
struct merger {
    struct arena arena;
    struct merged_fetch *fetches; /* the first one's headers are sent */
    uint32_t count;

    bool has_tags; /* the answer had cache tags, which go by position in its only list */
    struct form *forms;
    const struct fetch_result *result;
    const struct json_value *extensions;
};

struct form_summary {
    uint64_t hash;
    bool is_exclusive; /* it has directives that would apply to the other forms too */
};

/* False if memory ran out. */
bool merger_summarise(struct str body, struct arena *arena, struct form_summary *summary);

/* Empty if memory ran out. */
struct str merger_write_body(struct merger *merger);

/* False if nothing of it can be used, as after an error that names no entity. It must outlast the merger. */
bool merger_read_result(struct merger *merger, const struct fetch_result *result);

/* After that: one fetch's result, for `fetch_result_free`. NULL if it must ask for itself. */
const struct fetch_result *merger_share(struct merger *merger, uint32_t index,
                                        const struct config_subgraph *settings);

#endif
