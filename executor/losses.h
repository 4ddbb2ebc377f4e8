/* Gives each cell that never arrived the error that is to blame, if there is one. */
#ifndef EXECUTOR_LOSSES_H
#define EXECUTOR_LOSSES_H

#include "executor/state.h"

/* For when no more answers will come. */
void losses_explain(struct execution *e);

/* The same for one fetch that has ended, with its rescues, after those that it waited for. */
void losses_explain_fetch(struct execution *e, uint32_t index);

#endif
