/* The serving process: listeners, workers and signals. */
#ifndef ROUTER_SERVE_H
#define ROUTER_SERVE_H

struct inputs;

/* Serves until SIGINT or SIGTERM, lets running requests finish, and returns the exit status. It reports its
 * own failures. `inputs` stays the caller's. Call it once, before any other thread exists. */
int serve(const struct inputs *inputs);

#endif
