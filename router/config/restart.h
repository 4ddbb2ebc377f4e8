/* The settings that a running process cannot change. */
#ifndef ROUTER_CONFIG_RESTART_H
#define ROUTER_CONFIG_RESTART_H

#include "base/diag.h"
#include "router/config/config.h"

/* Gives `next` the running value of each setting that waits for a restart, with a warning if it had another.
 * Returns false, with `diag` filled, if `next` must not serve at all without one. */
bool config_succeed(struct config *next, const struct config *running, struct diag *diag);

#endif
