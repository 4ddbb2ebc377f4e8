/* Lets queries in flight whose every fetch would be shared have one execution and one written response.
 *
 * The first is the leader, and runs as ever. Those that follow it have passed all the request steps up to
 * here, and pass the response chain by themselves. */
#ifndef ROUTER_FEATURES_DEDUPLICATION_EXECUTIONS_H
#define ROUTER_FEATURES_DEDUPLICATION_EXECUTIONS_H

#include "router/core/fetch.h"

/* For fetches that were spared, since an equal one was sent. */
void count_shared_fetches(const struct subgraph_link *link, uint32_t count);

/* Whether its request has waited for an equal fetch already, whose answer could not be shared. */
bool executions_was_refused(const struct fetch *fetch);

/* The steps. */
enum step_result executions_join(struct request *request);
void executions_leave(struct request *request);
enum step_result executions_begin_fetch(struct fetch *fetch, void *state);
enum step_result executions_count_fetch(struct fetch *fetch, void *state);
enum step_result executions_end_fetch(struct fetch *fetch, void *state);
enum step_result executions_publish(struct request *request, struct payload *payload);

#endif
