/* The stages that hold requests to the router's rate, and each client to its own rate and concurrency. */
#ifndef ROUTER_LIMITS_RATES_H
#define ROUTER_LIMITS_RATES_H

#include "router/pipeline/request.h"

enum stage_result stage_limit_rate(struct request *request);
void stage_limit_rate_end(struct request *request);

/* It needs the request's caller. */
enum stage_result stage_limit_client(struct request *request);
void stage_limit_client_end(struct request *request);

#endif
