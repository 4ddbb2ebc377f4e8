/* The one walk over a document. It binds names to the schema, applies the rules that need only the node in
 * hand, and outlines each definition for those that follow spreads. */
#ifndef SCHEMA_VALIDATION_WALK_H
#define SCHEMA_VALIDATION_WALK_H

#include "schema/validation/context.h"

/* The types of the document's fragments are bound already. */
void walk_operation(struct validation *validation, struct ast_operation *operation, struct outline *outline);
void walk_fragment(struct validation *validation, struct ast_fragment *fragment);

#endif
