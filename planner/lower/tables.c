/* The program's tables, with their cells and outputs. */
#include <stdlib.h>

#include "planner/lower/builder.h"

enum { CELLS_IN_WORD = 64 };

/* What fields of one or more branches hold. */
struct value {
    VEC(uint32_t) branches;
    uint32_t index, cell; /* PROGRAM_NONE until it is used */
    bool is_common;
};

static struct program_range write_types(struct builder *builder, const struct node *node)
{
    uint32_t first = builder->names.count;
    VEC_EACH (type, node->types)
        BUILDER_PUSH(builder, names,
                     (struct program_name){ .text = builder_text(builder, type->element.name),
                                            .hidden = type->element.hidden });
    VEC_EACH (branch, node->branches)
        VEC_EACH (type, branch->types)
            builder->names.items[first + ORDERED_PLACE(node->types, index, type->index)].branch =
                branch->index;
    return BUILDER_RANGE(builder, names, first);
}

static struct value *intern_value(struct builder *builder, const struct field *field)
{
    const struct str texts[] = { field->group ? field->group->key : STR(""), field->definition->element.name,
                                 field->arguments, field->directives, field->fragment_directives };
    const uintptr_t numbers[] = { (uintptr_t)field->child, field->definition->type.named->index,
                                  field->definition->type.list_depth };
    struct buffer *identity = intern_begin(builder->planner);
    buffer_append(identity, (struct str){ (const char *)numbers, sizeof numbers });
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer_append(identity, texts[i]);
        buffer_append_char(identity, '/');
    }
    struct map_entry *entry = intern_finish(builder->planner, &field->node->value_count);
    if (!entry->value) {
        struct value *value = entry->value = ARENA_NEW(builder->arena, struct value);
        value->index = value->cell = PROGRAM_NONE;
    }
    return entry->value;
}

/* A subgraph with an @interfaceObject answers for rows of any type alike. */
static bool may_come_untyped(const struct field *field)
{
    guard_spend(field->routes.count);
    VEC_EACH (route, field->routes)
        if (route->source->hides_types || route->source->takes_untyped ||
            (route->source->kind == SOURCE_PARENT && field->branch->interface_object))
            return true;
    return false;
}

static void note_values(struct builder *builder, const field_list *fields)
{
    VEC_EACH (field, *fields) {
        if (field->kind != FIELD_PLAIN)
            continue;
        struct value *value = field->shared = intern_value(builder, field);
        if (value->branches.count == 0 ||
            value->branches.items[value->branches.count - 1] != field->branch->index)
            VEC_PUSH(builder->arena, value->branches, field->branch->index);
        value->is_common |= may_come_untyped(field);
    }
}

uint32_t tables_index(struct builder *builder, struct node *node)
{
    if (node->table != PROGRAM_NONE)
        return node->table;
    node->table = builder->table_drafts.count;
    node->first_branch = builder->table_branch_count;
    builder->table_branch_count += node->branches.count;
    struct table_draft *draft = ARENA_NEW(builder->arena, struct table_draft);
    *draft = (struct table_draft){ .node = node,
                                   .types = write_types(builder, node),
                                   .origin_cell = PROGRAM_NONE };
    BUILDER_PUSH(builder, table_drafts, draft);
    if (node->branches.count > 1)
        draft->used_cells = arena_need(builder->arena, node->branches.count, sizeof *draft->used_cells);
    return node->table;
}

uint32_t tables_value(struct builder *builder, struct field *field)
{
    struct node *node = field->node;
    if (field->value != PROGRAM_NONE)
        return field->value;
    if (node->branches.count < 2)
        return field->value = node->value_count++;
    /* A cell can be chosen only once all branches that have its value are known. */
    if (!field->shared) {
        VEC_EACH (branch, node->branches) {
            note_values(builder, &branch->client_fields);
            note_values(builder, &branch->needed_fields);
        }
    }
    if (field->shared->index == PROGRAM_NONE)
        field->shared->index = node->value_count++;
    return field->value = field->shared->index;
}

/* The first cell that is free in all of the value's branches. */
static uint32_t place_value(struct builder *builder, struct table_draft *draft, const struct value *value)
{
    uint32_t count = value->is_common ? draft->node->branches.count : value->branches.count;
    uint64_t used = UINT64_MAX;
    uint32_t word = UINT32_MAX;
    while (used == UINT64_MAX) {
        guard_spend(count);
        used = 0;
        word++;
        for (uint32_t i = 0; i < count; i++) {
            __typeof__(draft->used_cells) cells =
                &draft->used_cells[value->is_common ? i : value->branches.items[i]];
            if (cells->count == word)
                VEC_PUSH(builder->arena, *cells, 0);
            used |= cells->items[word];
        }
    }
    uint32_t bit = (uint32_t)__builtin_ctzll(~used);
    for (uint32_t i = 0; i < count; i++)
        draft->used_cells[value->is_common ? i : value->branches.items[i]].items[word] |= (uint64_t)1 << bit;
    return word * CELLS_IN_WORD + bit;
}

uint32_t tables_cell(struct builder *builder, struct field *field)
{
    uint32_t index = tables_value(builder, field);
    struct value *value = field->shared;
    if (value && value->cell == PROGRAM_NONE)
        value->cell = place_value(builder, tables_draft(builder, field->node), value);
    return value ? value->cell : index;
}

bool tables_is_common(const struct field *field)
{
    return !field->shared || field->shared->is_common ||
           field->shared->branches.count == field->node->branches.count;
}

uint32_t tables_origin_cell(struct builder *builder, struct node *node)
{
    struct table_draft *draft = tables_draft(builder, node);
    if (draft->origin_cell == PROGRAM_NONE)
        draft->origin_cell = draft->used_cells
                                 ? place_value(builder, draft, &(struct value){ .is_common = true })
                                 : node->value_count++;
    return draft->origin_cell;
}

struct program_range tables_branches(struct builder *builder, const struct branch *const *branches,
                                     uint32_t count)
{
    uint32_t first = builder->indexes.count;
    guard_spend(4 * (int64_t)count);
    for (uint32_t i = 0; i < count; i++)
        BUILDER_PUSH(builder, indexes, branches[i]->index);
    if (count > 1)
        qsort(builder->indexes.items + first, count, sizeof(uint32_t), compare_uint32);
    return BUILDER_RANGE(builder, indexes, first);
}

static void describe_source(struct builder *builder, struct field *field, struct program_output *output)
{
    switch (field->kind) {
    case FIELD_CLIENT_TYPENAME:
        output->kind = type_is_abstract(field->node->type) ? OUTPUT_TYPENAME : OUTPUT_CONSTANT;
        if (output->kind == OUTPUT_CONSTANT)
            output->text = builder_join(builder, STR("\""), field->node->type->element.name, STR("\""));
        return;
    case FIELD_CONSTANT:
    case FIELD_ERROR:
        output->kind = field->kind == FIELD_CONSTANT ? OUTPUT_CONSTANT : OUTPUT_ERROR;
        output->text = builder_text(builder, field->text);
        return;
    case FIELD_DENIED:
        output->kind = OUTPUT_DENIED;
        return;
    case FIELD_PLAIN:
    case FIELD_TYPENAME:
    case FIELD_PRESENCE:
        break;
    }
    if (field->branch->is_excluded) {
        output->kind = OUTPUT_NULL;
        return;
    }
    output->kind = field->child ? OUTPUT_OBJECT : OUTPUT_LEAF;
    output->cell = tables_cell(builder, field);
    if (field->child) {
        output->table = tables_index(builder, field->child);
        output->first_branch = field->child->first_branch;
    }
}

/* A dry run plans what lies below a denied field, but should list what a real run would. */
static bool is_below_denial(const struct field *field)
{
    guard_spend(field->node->depth);
    while (field->node->edges.count == 1)
        if ((field = field_above(field->node))->is_denied)
            return true;
    return false;
}

/* "@" stands for every index of a list, as in Apollo Router. */
static void write_path(const struct field *field, struct buffer *out)
{
    const struct field *above = field_above(field->node);
    if (above) {
        write_path(above, out);
        for (uint32_t level = 0; level < above->definition->type.list_depth; level++)
            buffer_append(out, STR(",\"@\""));
    }
    guard_spend(8 + (int64_t)field->group->key.len + field->definition->type.list_depth);
    buffer_append(out, above ? STR(",\"") : STR("[\""));
    buffer_append(out, field->group->key);
    buffer_append_char(out, '"');
}

static void add_denial(struct builder *builder, const struct field *field)
{
    struct buffer path = buffer_in(builder->arena);
    write_path(field, &path);
    if (map_add(&builder->planner->interned, builder->arena, &builder->denials, buffer_need(&path)))
        BUILDER_PUSH(builder, denials, builder_join(builder, STR(""), buffer_str(&path), STR("]")));
}

static struct program_range write_outputs(struct builder *builder, const struct branch *branch)
{
    /* A message must not name a type that the row may not have. */
    const struct node *node = branch->node;
    const struct schema_type *owner =
        branch->types.count == 1 && !node->hides_types ? branch->type : node->type;
    uint32_t first = builder->outputs.count;
    VEC_EACH (field, branch->client_fields) {
        struct program_output output = {
            .key = field->key.len > 0 ? field->key : builder_member_key(builder, field->group->key),
            .field = builder_join(builder, owner->element.name, STR("."), field->definition->element.name),
            .cell = PROGRAM_NONE,
            .table = PROGRAM_NONE,
            .list_depth = field->definition->type.list_depth,
            .non_null = field->definition->type.non_null,
        };
        describe_source(builder, field, &output);
        field->output = builder->outputs.count;
        BUILDER_PUSH(builder, outputs, output);
        if (field->is_denied && !is_below_denial(field))
            add_denial(builder, field);
    }
    return BUILDER_RANGE(builder, outputs, first);
}

static uint32_t count_cells(const struct table_draft *draft, uint32_t branch)
{
    if (!draft->used_cells)
        return draft->node->value_count;
    for (uint32_t word = draft->used_cells[branch].count; word-- > 0;)
        if (draft->used_cells[branch].items[word] != 0)
            return (word + 1) * CELLS_IN_WORD -
                   (uint32_t)__builtin_clzll(draft->used_cells[branch].items[word]);
    return 0;
}

static void write_table(struct builder *builder, const struct table_draft *draft)
{
    const struct node *node = draft->node;
    struct program_table table = {
        .cell_count = node->branches.count == 0 ? node->value_count : 0,
        .types = draft->types,
        .branches = { builder->branches.count, node->branches.count },
        .untyped_branch = node->needs_types || node->branches.count == 0 ? PROGRAM_NONE : 0,
    };
    VEC_EACH (branch, node->branches)
        BUILDER_PUSH(builder, branches, (struct program_branch){ .outputs = write_outputs(builder, branch) });
    for (uint32_t i = 0; i < node->branches.count; i++) {
        uint32_t count = builder->branches.items[table.branches.first + i].cell_count = count_cells(draft, i);
        table.cell_count = count > table.cell_count ? count : table.cell_count;
    }
    BUILDER_PUSH(builder, tables, table);
}

/* A row's place matters if another answer is joined to it there, if a context is read above it, if its fields
 * have effects, or if a later part of the response names it. */
static bool can_share_rows(const struct builder *builder, const struct node *node)
{
    return node->subqueries < 2 && !builder->has_contexts && !planner_keeps_order(builder->planner) &&
           !builder->planner->initial;
}

void tables_write(struct builder *builder)
{
    VEC_EACH (draft, builder->table_drafts)
        write_table(builder, draft);
    for (uint32_t i = 0; i < builder->shapes.count; i++) {
        struct program_shape *shape = &builder->shapes.items[i];
        const struct program_table *table = &builder->tables.items[shape->table];
        const struct table_draft *draft = builder->table_drafts.items[shape->table];
        shape->is_taken = draft->is_taken;
        shape->shares_rows = can_share_rows(builder, draft->node);
        shape->row_cells =
            shape->type == PROGRAM_NONE
                ? table->cell_count
                : builder->branches.items[table->branches.first + builder->names.items[shape->type].branch]
                      .cell_count;
    }
}
