/* The program's text, and its tables with their cells and outputs. */
#include "planner/lower/builder.h"

struct program_text builder_join(struct builder *builder, struct str prefix, struct str text,
                                 struct str suffix)
{
    struct buffer *pool = &builder->text;
    size_t length = prefix.len + text.len + suffix.len;
    guard_spend(2 + (int64_t)length / 16);
    if (pool->len + length > INT32_MAX)
        guard_stop(GUARD_OUT_OF_STEPS);
    struct program_text added = { (uint32_t)pool->len, (uint32_t)length };
    buffer_append(pool, prefix);
    buffer_append(pool, text);
    buffer_append(pool, suffix);
    return added;
}

uint32_t tables_index(struct builder *builder, struct node *node)
{
    if (node->table == PROGRAM_NONE) {
        node->table = builder->table_nodes.count;
        node->first_branch = builder->table_branch_count;
        builder->table_branch_count += node->branches.count;
        BUILDER_PUSH(builder, table_nodes, node);
    }
    return node->table;
}

/* Fields of different branches that hold the same value share a cell, so an answer can be
 * scanned before the row's type is known. */
static struct map_entry *intern_cell(struct builder *builder, const struct field *field)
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
    return intern_finish(builder->planner, &field->node->cell_count);
}

uint32_t tables_cell(struct builder *builder, struct field *field)
{
    struct node *node = field->node;
    if (field->cell == PROGRAM_NONE && node->branches.count > 1) {
        struct map_entry *entry = intern_cell(builder, field);
        if (entry->value)
            field->cell = ((const struct field *)entry->value)->cell;
        else
            entry->value = field;
    }
    if (field->cell == PROGRAM_NONE)
        field->cell = node->cell_count++;
    return field->cell;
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
            .key = builder_member_key(builder, field->group->key),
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

/* Types are in index order, which is the order of their names. */
static struct program_range write_types(struct builder *builder, const struct node *node)
{
    uint32_t first = builder->names.count;
    VEC_EACH (type, node->types)
        BUILDER_PUSH(
            builder, names,
            (struct program_name){ builder_text(builder, type->element.name), 0, type->element.hidden });
    VEC_EACH (branch, node->branches)
        VEC_EACH (type, branch->types)
            builder->names.items[first + ORDERED_PLACE(node->types, index, type->index)].branch =
                branch->index;
    return BUILDER_RANGE(builder, names, first);
}

void tables_write(struct builder *builder)
{
    VEC_EACH (node, builder->table_nodes) {
        uint32_t first = builder->branches.count;
        VEC_EACH (branch, node->branches)
            BUILDER_PUSH(builder, branches, (struct program_branch){ write_outputs(builder, branch) });
        struct program_table table = {
            .cell_count = node->cell_count,
            .types = write_types(builder, node),
            .branches = BUILDER_RANGE(builder, branches, first),
            .untyped_branch = node->needs_types || node->branches.count == 0 ? PROGRAM_NONE : 0,
        };
        BUILDER_PUSH(builder, tables, table);
    }
}
