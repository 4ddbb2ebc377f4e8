/* What happens to a GraphQL request, in order. */
#ifndef ROUTER_PIPELINE_PIPELINE_H
#define ROUTER_PIPELINE_PIPELINE_H

#include "router/pipeline/request.h"

/* Serves the request on the host's current generation. It may have ended on return. */
void pipeline_start(struct request *request, struct request_host *host);

#endif
