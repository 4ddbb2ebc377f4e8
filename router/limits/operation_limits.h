/* The stage that refuses an operation for its kind or its shape. */
#ifndef ROUTER_LIMITS_OPERATION_LIMITS_H
#define ROUTER_LIMITS_OPERATION_LIMITS_H

#include "router/pipeline/request.h"

enum stage_result stage_limit_operation(struct request *request);

#endif
