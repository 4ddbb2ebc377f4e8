/* Follows the paths of a subgraph's errors to the cells that they are about, and leaves notes there for the
 * writer, which alone knows the client's path to each occurrence. */
#ifndef EXECUTOR_SUBGRAPH_ERRORS_H
#define EXECUTOR_SUBGRAPH_ERRORS_H

#include "executor/state.h"

/* `errors` is the checked value of the answer's member of that name. Its data has been scanned. */
void subgraph_errors_place(struct execution *e, struct request *request, const char *errors);

#endif
