/* What @cost and @listSize say, whatever the supergraph calls them.
 *
 * Ownership and threads: as the schema. */
#ifndef SCHEMA_COSTS_H
#define SCHEMA_COSTS_H

#include "base/diag.h"
#include "schema/schema.h"

/* One @listSize. */
struct list_size {
    int64_t assumed_size;              /* -1 if there is none */
    VEC(struct str) slicing_arguments; /* each a name, or a path with dots into input objects */
    bool requires_one_slicing_argument;
    VEC(const struct ast_selection_set *) sized_fields; /* not bound */
    const struct list_size *next;                       /* on the same field */
};

struct schema_costs {
    struct map weights;    /* to doubles; the scope is the element, and the key empty */
    struct map list_sizes; /* likewise */
    /* The first directive that could not be read, or NULL. It matters only where costs are computed. */
    const struct diag *problem;
};

/* That of a field or an input, or else of its type. NULL if neither has one. */
static inline const double *schema_weight(const struct schema *schema, const struct schema_element *element,
                                          struct type_ref type)
{
    const double *own = map_get(&schema->costs->weights, element, STR(""));
    return own ? own : map_get(&schema->costs->weights, &type.named->element, STR(""));
}

/* NULL if the field has none. */
static inline const struct list_size *schema_list_sizes(const struct schema *schema,
                                                        const struct schema_field *field)
{
    return map_get(&schema->costs->list_sizes, &field->element, STR(""));
}

#endif
