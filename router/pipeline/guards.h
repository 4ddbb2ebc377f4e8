/* The stages that decide whether a request may run. */
#ifndef ROUTER_PIPELINE_GUARDS_H
#define ROUTER_PIPELINE_GUARDS_H

#include "router/pipeline/request.h"

/* Sheds the request if too many are in flight. */
enum stage_result stage_admit(struct request *request);
void stage_admit_end(struct request *request);

/* Needs the operation. */
enum stage_result stage_forbid_unsafe_mutation(struct request *request);
/* Refuses a subscription that could not be delivered, or not for long. Needs the operation. */
enum stage_result stage_require_stream(struct request *request);

#endif
