/* `router compile`: compiles the operations of manifests, and saves their programs for `--programs`. */
#ifndef ROUTER_CLI_COMPILE_COMMAND_H
#define ROUTER_CLI_COMPILE_COMMAND_H

#include "router/cli/arguments.h"
#include "router/config/inputs.h"

/* On failure it reports to standard error, and leaves any earlier output file as it was. */
bool compile_command(const struct arguments *arguments, struct inputs *inputs, struct buffer *out);

#endif
