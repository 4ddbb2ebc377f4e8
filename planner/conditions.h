/* The conditions that choose between an operation's programs. `plan_variant_key` is defined here too. */
#ifndef PLANNER_CONDITIONS_H
#define PLANNER_CONDITIONS_H

#include "planner/plan.h"

struct override_label;

bool conditions_label_is_on(const struct plan_request *request, const struct override_label *label);

#endif
