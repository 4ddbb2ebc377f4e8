/* The stages of persisted operations. They read only a request's parameters and headers, so they hold for
 * every transport. */
#ifndef ROUTER_PERSISTED_STAGE_H
#define ROUTER_PERSISTED_STAGE_H

#include "router/pipeline/request.h"

/* Puts the text that an ID or a hash stands for into the parameters, and applies the safelist. */
enum stage_result stage_resolve_persisted(struct request *request);
void stage_resolve_persisted_end(struct request *request);

/* Registers an operation that came with its hash. Needs the operation, so that only valid ones are kept. */
enum stage_result stage_register_persisted(struct request *request);

#endif
