/* Lowers nodes to tables, slots to cells, and the client's selections to outputs. */
#ifndef PLANNER_TABLES_H
#define PLANNER_TABLES_H

#include "planner/builder.h"

/* Both give the index, and assign it on first use. The root must be asked for first. */
uint32_t tables_index(struct builder *builder, struct node *node);
uint32_t tables_cell(struct builder *builder, struct slot *slot);

/* The position of `type` among the table's types. */
uint32_t tables_type_index(const struct node *node, const struct schema_type *type);

/* Writes the tables and their outputs, once no further cell will be asked for. */
void tables_write(struct builder *builder);

#endif
