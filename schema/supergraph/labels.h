/* The labels of progressive @override. */
#ifndef SCHEMA_SUPERGRAPH_LABELS_H
#define SCHEMA_SUPERGRAPH_LABELS_H

#include "schema/supergraph/loader.h"

/* The label that `name` names, which from now on switches `field`. */
const struct override_label *labels_use(struct loader *loader, const struct ast_value *name,
                                        const struct schema_field *field);

/* Sets `affects_field_sets`, once all field sets are in place. */
void labels_finish(struct loader *loader);

#endif
