/* Validates a document against the API schema, and binds its names. */
#ifndef SCHEMA_VALIDATION_VALIDATE_H
#define SCHEMA_VALIDATION_VALIDATE_H

#include "schema/validation/context.h"

/* `subject` has its schema and `document`. Returns what was learnt of the document, in `scratch`, or NULL
 * with `errors` filled. Runs under the caller's guard, and stops it after an error that ends validation. */
const struct validation *validate_document(const struct operation *subject, struct ast_document *document,
                                           const struct operation_options *options, struct arena *scratch,
                                           struct request_errors *errors);

#endif
