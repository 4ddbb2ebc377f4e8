/* The stages that lead from a request's text to its program. A warm request finds both the operation and the
 * program in its lane's cache, where they stay pinned until it ends. */
#ifndef ROUTER_PIPELINE_COMPILE_H
#define ROUTER_PIPELINE_COMPILE_H

#include "router/pipeline/request.h"

/* Sets `document`, or refuses the request. */
enum stage_result request_decode_query(struct request *request);

enum stage_result stage_find_operation(struct request *request);
void stage_find_operation_end(struct request *request);

enum stage_result stage_coerce_variables(struct request *request);

enum stage_result stage_find_program(struct request *request);
void stage_find_program_end(struct request *request);

#endif
