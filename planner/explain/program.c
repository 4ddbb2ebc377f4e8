/* The listing of a program's parts. They are numbered from 0, as they refer to each other. */
#include "planner/explain/explain.h"

#include "base/buffer.h"
#include "base/json.h"
#include "planner/program.h"

/* Writes records with fields and lists of records: as nested JSON, or as one indented line each. */
struct lister {
    const struct program *program;
    struct buffer *out;
    bool is_json;
    bool needs_comma;
    int depth;
};

typedef void record_writer(struct lister *l, uint32_t index);

static void open_field(struct lister *l, const char *name)
{
    if (l->is_json)
        buffer_format(l->out, "%s\"%s\":", l->needs_comma ? "," : "", name);
    else
        buffer_format(l->out, " %s=", name);
    l->needs_comma = true;
}

static void number(struct lister *l, const char *name, uint32_t value)
{
    if (value == PROGRAM_NONE)
        return;
    open_field(l, name);
    buffer_append_decimal(l->out, value);
}

static void nonzero(struct lister *l, const char *name, uint32_t value)
{
    number(l, name, value > 0 ? value : PROGRAM_NONE);
}

static void flag(struct lister *l, const char *name, bool is_set)
{
    if (!is_set)
        return;
    open_field(l, name);
    buffer_append(l->out, STR("true"));
}

static void word(struct lister *l, const char *name, struct str value)
{
    if (value.len == 0)
        return;
    open_field(l, name);
    (l->is_json ? json_write_string : buffer_append)(l->out, value);
}

static void text(struct lister *l, const char *name, struct program_text value)
{
    word(l, name, program_str(l->program, value));
}

static void indexes(struct lister *l, const char *name, struct program_range range)
{
    if (range.count == 0)
        return;
    open_field(l, name);
    for (uint32_t i = 0; i < range.count; i++)
        buffer_format(l->out, "%c%u", i == 0 ? '[' : ',', l->program->indexes.items[range.first + i]);
    buffer_append_char(l->out, ']');
}

/* Lists come after a record's fields. `label` names one record, and `name` the list. */
static void records(struct lister *l, const char *name, const char *label, struct program_range range,
                    record_writer *write)
{
    if (l->is_json) {
        open_field(l, name);
        buffer_append_char(l->out, '[');
    }
    for (uint32_t i = 0; i < range.count; i++) {
        if (l->is_json)
            buffer_append(l->out, i > 0 ? STR(",{") : STR("{"));
        else
            buffer_format(l->out, "\n%*s%s %u", 2 * l->depth, "", label, i);
        l->needs_comma = false;
        l->depth++;
        write(l, range.first + i);
        l->depth--;
        if (l->is_json)
            buffer_append_char(l->out, '}');
    }
    if (l->is_json)
        buffer_append_char(l->out, ']');
    l->needs_comma = true;
}

static void write_type(struct lister *l, uint32_t index)
{
    const struct program_name *name = &l->program->names.items[index];
    text(l, "name", name->text);
    flag(l, "hidden", name->hidden);
    number(l, "branch", name->branch);
}

/* The slots of a lookup that are not empty. */
static void write_values(struct lister *l, struct program_range lookup)
{
    open_field(l, "values");
    bool is_first = true;
    PROGRAM_EACH (slot, l->program, indexes, lookup) {
        if (*slot == PROGRAM_NONE)
            continue;
        const struct program_name *name = &l->program->names.items[*slot];
        buffer_format(l->out, "%c\"%.*s%s\"", is_first ? '[' : ',',
                      STR_ARG(program_str(l->program, name->text)), name->hidden ? " (hidden)" : "");
        is_first = false;
    }
    buffer_append(l->out, is_first ? STR("[]") : STR("]"));
}

static void write_output(struct lister *l, uint32_t index)
{
    static const char *const kinds[] = {
        [OUTPUT_LEAF] = "leaf",         [OUTPUT_OBJECT] = "object", [OUTPUT_TYPENAME] = "typename",
        [OUTPUT_CONSTANT] = "constant", [OUTPUT_NULL] = "null",     [OUTPUT_ERROR] = "error",
        [OUTPUT_DEFERRED] = "deferred", [OUTPUT_DENIED] = "denied",
    };
    const struct program_output *output = &l->program->outputs.items[index];
    if (output->kind != OUTPUT_DEFERRED)
        word(l, "key", program_bare_key(l->program, output->key));
    word(l, "kind", str_from(kinds[output->kind]));
    if (output->kind == OUTPUT_LEAF || output->kind == OUTPUT_OBJECT)
        number(l, "cell", output->cell);
    if (output->kind == OUTPUT_OBJECT)
        number(l, "table", output->table);
    nonzero(l, "increment", output->increment);
    nonzero(l, "list_depth", output->list_depth);
    nonzero(l, "non_null", output->non_null);
    text(l, "text", output->text);
}

static void write_branch(struct lister *l, uint32_t index)
{
    records(l, "outputs", "output", l->program->branches.items[index].outputs, write_output);
}

static void write_table(struct lister *l, uint32_t index)
{
    const struct program_table *table = &l->program->tables.items[index];
    number(l, "cells", table->cell_count);
    number(l, "untyped_branch", table->untyped_branch);
    records(l, "types", "type", table->types, write_type);
    records(l, "branches", "branch", table->branches, write_branch);
}

static void write_piece(struct lister *l, uint32_t index)
{
    static const char *const kinds[] = {
        [PIECE_TEXT] = "text",
        [PIECE_DEFAULTS] = "defaults",
        [PIECE_VARIABLE] = "variable",
        [PIECE_REPRESENTATIONS] = "representations",
        [PIECE_EACH_INSTANCE] = "each_instance",
        [PIECE_INSTANCE] = "instance",
        [PIECE_CONTEXT] = "context",
    };
    const struct program_piece *piece = &l->program->pieces.items[index];
    word(l, "kind", str_from(kinds[piece->kind]));
    if (piece->kind != PIECE_TEXT && piece->kind != PIECE_DEFAULTS && piece->kind != PIECE_INSTANCE)
        number(l, "index", piece->index);
    text(l, "text", piece->text);
}

static void write_scan(struct lister *l, uint32_t index)
{
    static const char *const kinds[] = {
        [SCAN_STRING] = "string",   [SCAN_INT] = "int",       [SCAN_FLOAT] = "float",
        [SCAN_BOOLEAN] = "boolean", [SCAN_ID] = "id",         [SCAN_ENUM] = "enum",
        [SCAN_CUSTOM] = "custom",   [SCAN_OBJECT] = "object", [SCAN_TYPENAME] = "typename",
        [SCAN_IGNORE] = "ignore",   [SCAN_KEY] = "key",
    };
    const struct program_scan *scan = &l->program->scans.items[index];
    word(l, "key", program_bare_key(l->program, scan->key));
    word(l, "kind", str_from(kinds[scan->kind]));
    number(l, "cell", scan->cell);
    number(l, "shape", scan->shape);
    flag(l, "is_protected", scan->is_protected);
    nonzero(l, "list_depth", scan->list_depth);
    text(l, "client_key", scan->client_key);
    indexes(l, "branches", scan->branches);
    if (scan->kind == SCAN_ENUM)
        write_values(l, scan->values);
    if (scan->call.count > 0)
        records(l, "call", "piece", scan->call, write_piece);
}

static void write_shape(struct lister *l, uint32_t index)
{
    const struct program_shape *shape = &l->program->shapes.items[index];
    number(l, "table", shape->table);
    number(l, "type", shape->type);
    number(l, "row_cells", shape->row_cells);
    indexes(l, "cases", shape->cases);
    number(l, "origin_cell", shape->origin_cell);
    flag(l, "shares_rows", shape->shares_rows);
    records(l, "scans", "scan", shape->scans, write_scan);
}

static void write_member(struct lister *l, uint32_t index)
{
    static const char *const kinds[] = {
        [MEMBER_LEAF] = "leaf",
        [MEMBER_OBJECT] = "object",
        [MEMBER_TYPENAME] = "typename",
    };
    const struct program_member *member = &l->program->members.items[index];
    word(l, "key", program_bare_key(l->program, member->key));
    word(l, "kind", str_from(kinds[member->kind]));
    if (member->kind == MEMBER_TYPENAME)
        text(l, "if_untyped", member->text);
    else
        number(l, "cell", member->cell);
    if (member->kind == MEMBER_OBJECT)
        number(l, "projection", member->projection);
    flag(l, "non_null", member->non_null);
}

static void write_case(struct lister *l, uint32_t index)
{
    records(l, "members", "member", l->program->cases.items[index], write_member);
}

static void write_projection(struct lister *l, uint32_t index)
{
    const struct program_projection *projection = &l->program->projections.items[index];
    number(l, "table", projection->table);
    number(l, "untyped_branch", projection->untyped_branch);
    records(l, "cases", "case", projection->cases, write_case);
}

static void write_target(struct lister *l, uint32_t index)
{
    const struct program_target *target = &l->program->targets.items[index];
    number(l, "table", target->table);
    number(l, "shape", target->shape);
    indexes(l, "branches", target->branches);
    flag(l, "takes_untyped", target->takes_untyped);
    flag(l, "shares_children", target->shares_children);
    number(l, "fallback_for", target->fallback_for);
    text(l, "opening", target->opening);
    records(l, "members", "member", target->members, write_member);
}

static void write_group(struct lister *l, uint32_t index)
{
    number(l, "first_target", l->program->groups.items[index].targets.first);
    number(l, "target_count", l->program->groups.items[index].targets.count);
}

static void write_list(struct lister *l, uint32_t index)
{
    text(l, "key", l->program->lists.items[index].key);
    records(l, "groups", "group", l->program->lists.items[index].groups, write_group);
}

static void write_context(struct lister *l, uint32_t index)
{
    number(l, "levels_up", l->program->contexts.items[index].levels_up);
    number(l, "projection", l->program->contexts.items[index].projection);
}

static void write_fetch(struct lister *l, uint32_t index)
{
    const struct program_fetch *fetch = &l->program->fetches.items[index];
    text(l, "subgraph", fetch->subgraph_name);
    number(l, "step", fetch->step);
    flag(l, "is_mutation", fetch->is_mutation);
    nonzero(l, "earlier_outputs", fetch->earlier_outputs);
    number(l, "root_target", fetch->root_target);
    number(l, "fallback_for", fetch->fallback_for);
    indexes(l, "dependents", fetch->dependents);
    records(l, "lists", "list", fetch->lists, write_list);
    records(l, "contexts", "context", fetch->contexts, write_context);
    records(l, "body", "piece", fetch->body, write_piece);
}

static void write_increment(struct lister *l, uint32_t index)
{
    const struct program_increment *increment = &l->program->increments.items[index];
    uint32_t branch_count = l->program->tables.items[increment->table].branches.count;
    text(l, "label", increment->label);
    number(l, "table", increment->table);
    indexes(l, "fetches", increment->fetches);
    records(l, "branches", "branch", (struct program_range){ increment->first_branch, branch_count },
            write_branch);
}

static struct program_range all(uint32_t count)
{
    return (struct program_range){ 0, count };
}

void explain_program(const struct program *program, enum explain_format format, struct buffer *out)
{
    struct lister l = { .program = program, .out = out, .is_json = format == EXPLAIN_JSON };
    buffer_append(out, l.is_json ? STR("{") : STR("program"));
    l.depth = 1;
    records(&l, "fetches", "fetch", all(program->fetches.count), write_fetch);
    records(&l, "targets", "target", all(program->targets.count), write_target);
    records(&l, "projections", "projection", all(program->projections.count), write_projection);
    records(&l, "shapes", "shape", all(program->shapes.count), write_shape);
    records(&l, "tables", "table", all(program->tables.count), write_table);
    if (program->increments.count > 0)
        records(&l, "increments", "increment", all(program->increments.count), write_increment);
    buffer_append(out, l.is_json ? STR("}\n") : STR("\n"));
}
