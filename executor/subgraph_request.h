/* Makes subgraph requests, moves entities between them, writes their bodies, and finds the parts of their
 * answers. What makes a request returns NULL if memory ran out. */
#ifndef EXECUTOR_SUBGRAPH_REQUEST_H
#define EXECUTOR_SUBGRAPH_REQUEST_H

#include "executor/state.h"

/* One without entities. */
struct subgraph_request *subgraph_request_new(struct execution *e, uint32_t fetch);

/* One like `from`, with copies of its entities at these rising indexes, or of the first ones if that is NULL.
 * A root's `data` has the index 0. */
struct subgraph_request *subgraph_request_copy(struct execution *e, const struct subgraph_request *from,
                                               const uint32_t *indexes, uint32_t count);

/* Makes its fetch wait for it. */
void subgraph_request_open(struct execution *e, struct subgraph_request *request);

/* The same, and has `execution_next_request` hand it out. Accepts NULL. */
void subgraph_request_queue(struct execution *e, struct subgraph_request *request,
                            struct request_changes changes);

/* Forgets the entities that have left, so that the others lie as they do in the body. */
void subgraph_request_close_gaps(struct subgraph_request *request);

/* The one for the fetch's list of that index, or NULL. */
struct entity_list *subgraph_request_list_at(const struct subgraph_request *request, uint32_t index);
const struct entity_list *subgraph_request_list_of(const struct subgraph_request *request,
                                                   const struct entity *entity);

/* The list that comes back under this key of `data`, or NULL. */
struct entity_list *subgraph_request_list(const struct execution *e, const struct subgraph_request *request,
                                          struct str key);

/* Takes out of the request's finished body what its `changes` say. False if the execution is spent. */
bool subgraph_request_rewrite(struct execution *e, struct subgraph_request *request);

/* The name of the next input field in `rest`, which is coerced JSON, whose default the router has filled in;
 * or an empty text. Moves `rest` on. */
struct str next_filled_default(struct str *rest);

#endif
