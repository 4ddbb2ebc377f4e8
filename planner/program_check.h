/* Checks a program that did not come from the planner. The executor and the listings trust what they are
 * given, so this covers every index, and all else that keeps them within their memory and lets them end,
 * whatever subgraphs answer. It cannot tell whether the program means what the operation does.
 *
 * Threads: it shares no state, and needs no guard. */
#ifndef PLANNER_PROGRAM_CHECK_H
#define PLANNER_PROGRAM_CHECK_H

#include "base/diag.h"
#include "planner/program.h"

struct operation;

/* Of objects and lists in the response. The executor recurses that deep; the planner may go deeper. */
enum { PROGRAM_CHECK_MAX_DEPTH = 512 };

/* Both return false with `diag` filled. The second is for a program that has passed the first. */
bool program_check(const struct program *program, struct diag *diag);
bool program_check_against(const struct program *program, const struct operation *operation,
                           struct diag *diag);

#endif
