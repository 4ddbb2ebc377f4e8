/* One operation has a program for each *variant*: each outcome of its conditions, which are the values of
 * @skip, @include and @defer, which variables are absent, the override labels that it touches, and which of
 * its access rules the caller meets. */
#ifndef PLANNER_CONDITIONS_H
#define PLANNER_CONDITIONS_H

#include "planner/request.h"

struct override_label;

/* Appends bytes that are equal for two requests of one operation only if one program serves both. */
void plan_variant_key(const struct plan_request *request, struct buffer *out);

/* Stands in for a variable of which only its presence matters. */
#define PLAN_ANY_VALUE STR("\"\"")

/* Fills `json`, by variable, with values that lead to the variant of `key`, which they borrow from. The key
 * may be that of the same document under another schema. False if it does not fit the operation. */
bool plan_variant_values(const struct operation *operation, struct str key, struct str *json);

/* The `allows_defer` that leads to it. */
bool plan_variant_defers(const struct operation *operation, struct str key);

/* Likewise for `access`. NULL if the key has marks for another number of rules. */
const char *plan_variant_access(const struct operation *operation, struct str key);

bool conditions_label_is_on(const struct plan_request *request, const struct override_label *label);

#endif
