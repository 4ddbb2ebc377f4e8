#include "planner/explain_target.h"

#include "base/buffer.h"

/* The first field found that leads to a table. */
struct table_place {
    const struct program_scan *scan;
    uint32_t parent;
    bool has_others;
};

struct target_explainer explain_targets_of(struct arena *arena, const struct program *program)
{
    struct table_place *places = ARENA_ARRAY(arena, struct table_place, program->tables.count);
    VEC_EACH (shape, program->shapes) {
        for (uint32_t i = 0; i < shape.scans.count; i++) {
            const struct program_scan *scan = &program->scans.items[shape.scans.first + i];
            if (scan->kind != SCAN_OBJECT)
                continue;
            struct table_place *place = &places[program->shapes.items[scan->shape].table];
            if (!place->scan)
                *place = (struct table_place){ scan, shape.table, false };
            place->has_others |= place->parent != shape.table || place->scan->cell != scan->cell;
        }
    }
    return (struct target_explainer){ arena, program, places,
                                      ARENA_ARRAY(arena, uint32_t, program->projections.count), 0 };
}

/* What stands between the first and the last quote. */
static struct str unquote(struct str text, size_t skipped)
{
    const char *first = (const char *)memchr(text.ptr + skipped, '"', text.len - skipped) + 1;
    const char *last = memrchr(text.ptr, '"', text.len);
    return (struct str){ first, (size_t)(last - first) };
}

/* Returns whether other paths lead to the table too. */
static bool append_path(const struct target_explainer *x, uint32_t table, struct buffer *out)
{
    const struct table_place *place = &x->places[table];
    if (!place->scan)
        return false;
    bool has_others = append_path(x, place->parent, out);
    if (out->len > 0)
        buffer_append_char(out, '.');
    struct str key = program_str(x->program, place->scan->client_key);
    buffer_append(out, key.len > 0 ? key : unquote(program_str(x->program, place->scan->key), 0));
    for (uint32_t i = 0; i < place->scan->list_depth; i++)
        buffer_append(out, STR("[]"));
    return has_others || place->has_others;
}

static bool are_alike(const struct program *program, struct program_range a, struct program_range b)
{
    for (uint32_t i = 0; i < a.count && a.count == b.count; i++) {
        const struct program_member *left = &program->members.items[a.first + i];
        const struct program_member *right = &program->members.items[b.first + i];
        if (left->kind != right->kind ||
            (left->kind == MEMBER_OBJECT && left->projection != right->projection) ||
            !str_equal(program_str(program, left->key), program_str(program, right->key)))
            return false;
    }
    return a.count == b.count;
}

static void append_projection(struct target_explainer *x, uint32_t index, struct buffer *out);

static void append_members(struct target_explainer *x, struct program_range members, struct buffer *out)
{
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < members.count; i++) {
        const struct program_member *member = &x->program->members.items[members.first + i];
        buffer_format(out, " %.*s", STR_ARG(unquote(program_str(x->program, member->key), 0)));
        if (member->kind == MEMBER_OBJECT) {
            buffer_append_char(out, ' ');
            append_projection(x, member->projection, out);
        }
    }
    buffer_append(out, STR(" }"));
}

static void append_case(struct target_explainer *x, const struct program_projection *projection,
                        uint32_t branch, struct buffer *out)
{
    const struct program *program = x->program;
    struct program_range types = program->tables.items[projection->table].types;
    const char *separator = " on ";
    buffer_append(out, STR(" ..."));
    for (uint32_t i = 0; i < types.count; i++) {
        const struct program_name *name = &program->names.items[types.first + i];
        if (name->branch == branch) {
            buffer_format(out, "%s%.*s", separator, STR_ARG(program_str(program, name->text)));
            separator = " | ";
        }
    }
    buffer_append_char(out, ' ');
    append_members(x, program->cases.items[projection->cases.first + branch], out);
}

/* A projection that several cases share is written out once. */
static void append_projection(struct target_explainer *x, uint32_t index, struct buffer *out)
{
    const struct program_projection *projection = &x->program->projections.items[index];
    if (x->projection_marks[index] == x->mark || projection->cases.count == 0) {
        buffer_append(out, STR("{ ... }"));
        return;
    }
    x->projection_marks[index] = x->mark;
    const struct program_range *cases = x->program->cases.items + projection->cases.first;
    uint32_t alike = 1;
    while (alike < projection->cases.count && are_alike(x->program, cases[0], cases[alike]))
        alike++;
    if (alike == projection->cases.count) {
        append_members(x, cases[0], out);
        return;
    }
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < projection->cases.count; i++)
        if (cases[i].count > 0)
            append_case(x, projection, i, out);
    buffer_append(out, STR(" }"));
}

static void list_taken_types(const struct target_explainer *x, const struct program_target *target,
                             struct explained_target *explained)
{
    const struct program *program = x->program;
    struct program_range types = program->tables.items[target->table].types;
    for (uint32_t i = 0; i < types.count; i++) {
        const struct program_name *name = &program->names.items[types.first + i];
        for (uint32_t j = 0; j < target->branches.count; j++)
            if (program->indexes.items[target->branches.first + j] == name->branch)
                VEC_PUSH(x->arena, explained->takes, program_str(program, name->text));
    }
    if (explained->takes.count == types.count ||
        (explained->takes.count == 1 && str_equal(explained->takes.items[0], explained->type)))
        explained->takes.count = 0;
}

struct explained_target explain_target(struct target_explainer *x, const struct program_target *target)
{
    struct buffer path = buffer_in(x->arena);
    struct explained_target explained = { .has_other_paths = append_path(x, target->table, &path) };
    explained.path = buffer_need(&path);
    if (target->opening.len > 0) {
        explained.type = unquote(program_str(x->program, target->opening), STR("{\"__typename\":").len);
        struct buffer fields = buffer_in(x->arena);
        x->mark++;
        append_members(x, target->members, &fields);
        explained.fields = buffer_need(&fields);
    }
    list_taken_types(x, target, &explained);
    return explained;
}

struct str explain_context(struct target_explainer *x, const struct program_context *context)
{
    struct buffer text = buffer_in(x->arena);
    buffer_format(&text, "%u level%s up: ", context->levels_up, context->levels_up == 1 ? "" : "s");
    x->mark++;
    append_projection(x, context->projection, &text);
    return buffer_need(&text);
}
