/* One operation has a program for each *variant*: each outcome of its conditions, which are the values of
 * @skip, @include and @defer, which variables are absent, the override labels that it touches, and which of
 * its access rules the caller meets. */
#ifndef PLANNER_VARIANTS_H
#define PLANNER_VARIANTS_H

#include "base/buffer.h"
#include "schema/coercion.h"

/* What the config decides. Programs last only as long as it stays the same. */
struct plan_options {
    int64_t max_steps;
    const bool *enabled_labels;       /* by label index; NULL for none */
    bool rounds_percent_labels;       /* percent(n) is on from 50 up, whatever the seed is */
    const bool *unbatched_subgraphs;  /* by subgraph index: give each entity fetch its own request; or NULL */
    const bool *unverified_subgraphs; /* the same: take its entities by position, and ask for no key back */
    /* The same: ask the entities within its answers for their keys, and those in any mutation's result. NULL
     * without a response cache. */
    const bool *cached_subgraphs;
};

enum { PLAN_DEFAULT_MAX_STEPS = 10 * 1000 * 1000 };

/* How the caller fares with one rule. NOTED is for a dry run: the field is served, and listed as denied. */
enum access_mark { ACCESS_GRANTED = '+', ACCESS_NOTED = '?', ACCESS_DENIED = '-' };

struct plan_request {
    const struct operation *operation;
    struct variable_values values;
    uint64_t label_seed; /* random for each request; decides percent(n) labels */
    const struct plan_options *options;
    const char *access;   /* a mark for each of the operation's `access_rules`; NULL grants all */
    bool allows_defer;    /* the client takes a response in parts */
    bool hides_subgraphs; /* a refusal names none */
};

struct override_label;

/* Appends bytes that are equal for two requests of one operation only if one program serves both. */
void plan_variant_key(const struct plan_request *request, struct buffer *out);

/* Stands in for a variable of which only its presence matters. */
#define PLAN_ANY_VALUE STR("\"\"")

/* Fills `json`, by variable, with one combination of conditions, and returns how many there are. Each bit of
 * `combination` is the value of one of the first four, which further ones follow. */
unsigned plan_variant_combine(const struct operation *operation, unsigned combination, bool omits_optional,
                              struct str *json);

/* Fills `json`, by variable, with values that lead to the variant of `key`, which they borrow from. The key
 * may be that of the same document under another schema. False if it does not fit the operation. */
bool plan_variant_values(const struct operation *operation, struct str key, struct str *json);

/* The `allows_defer` that leads to it. */
bool plan_variant_defers(const struct operation *operation, struct str key);

/* Likewise for `access`. NULL if the key has marks for another number of rules. */
const char *plan_variant_access(const struct operation *operation, struct str key);

bool conditions_label_is_on(const struct plan_request *request, const struct override_label *label);

/* The stricter of `mark` and how the caller fares with the field's rules. Only under a guard. */
enum access_mark conditions_access(const struct plan_request *request, const struct schema_field *field,
                                   enum access_mark mark);

#endif
