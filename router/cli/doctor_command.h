/* `router doctor`: asks each subgraph whether it is what the supergraph expects, and prints a report. */
#ifndef ROUTER_CLI_DOCTOR_COMMAND_H
#define ROUTER_CLI_DOCTOR_COMMAND_H

#include "router/cli/arguments.h"
#include "router/config/inputs.h"

/* Returns false if it found a problem, or could not look. The report is in `out` either way. */
bool doctor_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out);

#endif
