/* When one answer of a subgraph may serve several callers: if they send it the same headers, or if the
 * config's rules call all that is asked public. For the features that share, merge or cache fetches.
 *
 * Threads: any. Nothing here needs a guard. */
#ifndef ROUTER_CORE_SHARING_H
#define ROUTER_CORE_SHARING_H

#include "base/digest.h"
#include "router/config/config.h"
#include "schema/schema.h"

/* Whether a header to the subgraph holds nothing but the request's id. */
bool sharing_is_request_id(const struct config_subgraph *settings, struct str name);

/* The next of a fetch's headers that may make its answer differ, or NULL: any but trace context, the
 * request's id and the subgraph's `ignored_headers`. `index` starts at 0. */
const struct http_header *sharing_next_header(const struct config_subgraph *settings,
                                              struct http_headers headers, uint32_t *index);

/* These two look at those headers only. */
uint64_t sharing_hash_headers(const struct config_subgraph *settings, struct http_headers headers,
                              uint64_t seed);
bool sharing_headers_equal(const struct config_subgraph *settings, struct http_headers a,
                           struct http_headers b);

/* An answer's headers as they may reach a caller whose own were equal to those sent: without those that did
 * not count, which a subgraph may echo. Empty, and the arena has failed, if memory ran out. */
struct http_headers sharing_answer_headers(const struct config_subgraph *settings, struct http_headers answer,
                                           struct arena *arena);

/* Appends a part with its length, so that different parts never give equal keys. */
static inline void sharing_add_to_key(struct buffer *key, struct str part)
{
    buffer_append(key, (struct str){ (const char *)&part.len, sizeof part.len });
    buffer_append(key, part);
}

/* Some of what a program asks of a subgraph, in the schema's terms. */
struct asked_selection {
    const struct schema *schema;
    const struct program *program;
    const struct schema_type *type; /* what the subgraph takes the objects to be */
    const struct program_shape *shape;
    const struct program_scan *only; /* one of the shape's fields, or NULL for all */
};

/* All that is asked of a target's entities, or of its root. */
struct asked_selection selection_of_target(const struct schema *schema, const struct program *program,
                                           const struct program_target *target);

/* The field of `type` that a scan with a cell asks for, or NULL. */
const struct schema_field *selection_field(const struct asked_selection *selection,
                                           const struct program_scan *scan);

/* What is asked below a field of a composite type. */
struct asked_selection selection_below(const struct asked_selection *selection,
                                       const struct program_scan *scan, const struct schema_field *field);

/* What is asked of the objects of an abstract type that the subgraph calls `type_name`. False if it may not
 * name that type here. */
bool selection_narrow(struct asked_selection *selection, struct str type_name);

/* Is told of each type that objects may have, with `field` NULL, and then of each field that is asked of it.
 * Returns whether to go on below that. */
typedef bool selection_visitor(void *context, const struct schema_type *type,
                               const struct schema_field *field);

/* False if it gave up, since abstract types have multiplied the selection too far. */
bool selection_walk(struct asked_selection selection, selection_visitor *visit, void *context);

/* The config's last rule with the name "Type", or "Type.field" if `field` is set; or NULL. */
const struct config_rule *sharing_find_rule(const struct config_subgraph *settings,
                                            const struct schema_type *type, const struct schema_field *field);

/* What the strictest rules within a selection say. A rule covers all that is below its field. */
struct sharing_policy {
    bool has_ttl; /* rules give each outermost field a lifetime */
    bool is_public;
    bool is_private; /* if neither is set, some outermost field has no rule */
    uint64_t ttl_ms; /* the least, or UINT64_MAX */
};

struct sharing_policy sharing_policy_of(const struct config_subgraph *settings,
                                        struct asked_selection selection);

#endif
