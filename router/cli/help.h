/* The text of --help. */
#ifndef ROUTER_CLI_HELP_H
#define ROUTER_CLI_HELP_H

struct buffer;

void help_write(struct buffer *out);

#endif
