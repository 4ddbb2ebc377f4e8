/* Reads a subgraph's answer: its envelope, its lists of entities, and then its errors. */
#ifndef EXECUTOR_ENVELOPE_H
#define EXECUTOR_ENVELOPE_H

#include "executor/state.h"

/* `body` is a blob's bytes. Unless they are malformed, they must last as long as the execution. It may make
 * further requests for the fetch. */
enum answer_verdict envelope_read(struct execution *e, struct subgraph_request *request, int http_status,
                                  struct str body);

/* The same for the JSON of one entity. False, with nothing of it kept, if it does not fit. */
bool envelope_read_entity(struct execution *e, struct subgraph_request *request, uint32_t index,
                          struct str json);

/* Records that none of the request's entities will arrive. */
void envelope_fail(struct execution *e, struct subgraph_request *request, const char *code,
                   struct str reason);
void envelope_fail_by(struct execution *e, struct subgraph_request *request, struct field_error *cause);

#endif
