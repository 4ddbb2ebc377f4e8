/* The explorer's two halves: the pages that a browser gets (explorer.c), and the plan and the run that a
 * response can carry (trace.c). */
#ifndef ROUTER_FEATURES_EXPLORER_EXPLORER_H
#define ROUTER_FEATURES_EXPLORER_EXPLORER_H

#include "router/core/fetch.h"

struct recorded_request;

extern struct feature explorer_feature;

/* The steps of trace.c. The state of the fetch step is a `struct recorded_request *`. */
enum step_result explorer_start_trace(struct request *request);
enum step_result explorer_record_request(struct fetch *fetch, void *state);
enum step_result explorer_record_result(struct fetch *fetch, void *state);
enum step_result explorer_attach_trace(struct request *request, struct payload *payload);

#endif
