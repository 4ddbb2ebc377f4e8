/* Reads a GraphQL request's parameters from a JSON body or from a URL's query string.
 *
 * The results live in the arena of `errors`. Both return false with `errors` filled. They need no guard. */
#ifndef ROUTER_HTTP_PARAMS_H
#define ROUTER_HTTP_PARAMS_H

#include "router/pipeline/request.h"

/* Unless it is empty, `body` is followed by BUFFER_PADDING zero bytes. The results may also borrow from it.
 */
bool params_from_json(struct str body, uint32_t max_depth, struct request_params *params,
                      struct request_errors *errors);

bool params_from_query_string(struct str query_string, uint32_t max_depth, struct request_params *params,
                              struct request_errors *errors);

#endif
