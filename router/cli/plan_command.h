/* `router plan`: lists what an operation compiles to. */
#ifndef ROUTER_CLI_PLAN_COMMAND_H
#define ROUTER_CLI_PLAN_COMMAND_H

#include "router/cli/arguments.h"
#include "router/config/inputs.h"

/* Appends the listing, or reports to standard error and returns false. */
bool plan_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out);

#endif
