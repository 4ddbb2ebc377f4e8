/* Why each fetch is made: the fields that it is for, the key that leads to them, and what it takes from the
 * fetches that it waits for. Runs under a guard. */
#ifndef PLANNER_EXPLAIN_REASONS_H
#define PLANNER_EXPLAIN_REASONS_H

#include "planner/explain_target.h"

struct buffer;
struct schema;

struct reason_field {
    struct str name;
    bool is_for_client;         /* otherwise only a later fetch needs it */
    struct str requires_fields; /* empty without @requires */
};

/* One for each target. */
struct reason {
    struct str type, path;
    struct str key; /* empty for root fields */
    VEC(struct reason_field) fields;
};

enum input_use { INPUT_KEY, INPUT_REQUIRES, INPUT_CONTEXT };

struct fetch_input {
    uint32_t from; /* the index of a fetch */
    struct str field;
    enum input_use use;
};

struct fetch_reasons {
    VEC(struct reason) reasons;
    VEC(struct fetch_input) inputs; /* in the order of `from` */
};

/* By fetch. */
const struct fetch_reasons *explain_reasons(struct target_explainer *x, const struct schema *schema);

/* Appends `,"reasons":[...],"inputs":[...]`. */
void explain_reasons_as_json(const struct fetch_reasons *fetch, struct buffer *out);

#endif
