/* The serving process: listeners, workers and signals. */
#ifndef ROUTER_SERVE_H
#define ROUTER_SERVE_H

struct inputs;

/* Serves until SIGINT or SIGTERM, lets running requests finish, and returns the exit status. It reports its
 * own failures. It takes the schema and the config out of `inputs`, and leaves the rest to the caller. Call
 * it once, before any other thread exists. */
int serve(struct inputs *inputs);

#endif
