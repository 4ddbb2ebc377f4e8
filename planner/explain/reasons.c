#include "planner/explain/reasons.h"

#include "base/buffer.h"
#include "schema/language/printer.h"
#include "schema/schema.h"

struct reasoner {
    struct arena *arena;
    const struct program *program;
    const struct schema *schema;
    struct table_place *places; /* by table */
    uint32_t *projection_marks; /* by projection: the `mark` when it was last visited */
    uint32_t mark;
    struct fetch_reasons *fetches;
    struct map known_inputs;

    /* Each holds the number of the last fetch that was found to fill the cell, or to scan the shape. */
    uint32_t **cell_fillers; /* by branch, counted over all tables, and cell */
    uint32_t *shape_scanners;
    uint32_t filler;
};

/* The first field found that leads to a table. */
struct table_place {
    const struct program_scan *scan;
    uint32_t parent;
    bool has_others;
};

static struct table_place *find_places(struct arena *arena, const struct program *program)
{
    struct table_place *places = ARENA_ARRAY(arena, struct table_place, program->tables.count);
    VEC_EACH (shape, program->shapes) {
        PROGRAM_EACH (scan, program, scans, shape.scans) {
            if (scan->kind != SCAN_OBJECT)
                continue;
            struct table_place *place = &places[program->shapes.items[scan->shape].table];
            if (!place->scan)
                *place = (struct table_place){ scan, shape.table, false };
            place->has_others |= place->parent != shape.table || place->scan->cell != scan->cell ||
                                 !str_equal(program_str(program, place->scan->client_key),
                                            program_str(program, scan->client_key));
        }
    }
    return places;
}

/* Returns whether other paths lead to the table too. */
static bool append_path(const struct reasoner *r, uint32_t table, struct buffer *out)
{
    const struct table_place *place = &r->places[table];
    if (!place->scan)
        return false;
    bool has_others = append_path(r, place->parent, out);
    if (out->len > 0)
        buffer_append_char(out, '.');
    struct str key = program_str(r->program, place->scan->client_key);
    buffer_append(out, key.len > 0 ? key : program_bare_key(r->program, place->scan->key));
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

static void append_projection(struct reasoner *r, uint32_t index, struct buffer *out);

static void append_members(struct reasoner *r, struct program_range members, struct buffer *out)
{
    buffer_append_char(out, '{');
    PROGRAM_EACH (member, r->program, members, members) {
        buffer_format(out, " %.*s", STR_ARG(program_bare_key(r->program, member->key)));
        if (member->kind == MEMBER_OBJECT) {
            buffer_append_char(out, ' ');
            append_projection(r, member->projection, out);
        }
    }
    buffer_append(out, STR(" }"));
}

static void append_case(struct reasoner *r, const struct program_projection *projection, uint32_t branch,
                        struct buffer *out)
{
    const struct program *program = r->program;
    const char *separator = " on ";
    buffer_append(out, STR(" ..."));
    PROGRAM_EACH (name, program, names, program->tables.items[projection->table].types) {
        if (name->branch == branch) {
            buffer_format(out, "%s%.*s", separator, STR_ARG(program_str(program, name->text)));
            separator = " | ";
        }
    }
    buffer_append_char(out, ' ');
    append_members(r, program->cases.items[projection->cases.first + branch], out);
}

/* A projection that several cases share is written out once. */
static void append_projection(struct reasoner *r, uint32_t index, struct buffer *out)
{
    const struct program_projection *projection = &r->program->projections.items[index];
    if (r->projection_marks[index] == r->mark || projection->cases.count == 0) {
        buffer_append(out, STR("{ ... }"));
        return;
    }
    r->projection_marks[index] = r->mark;
    const struct program_range *cases = r->program->cases.items + projection->cases.first;
    uint32_t alike = 1;
    while (alike < projection->cases.count && are_alike(r->program, cases[0], cases[alike]))
        alike++;
    if (alike == projection->cases.count) {
        append_members(r, cases[0], out);
        return;
    }
    buffer_append_char(out, '{');
    for (uint32_t i = 0; i < projection->cases.count; i++)
        if (cases[i].count > 0)
            append_case(r, projection, i, out);
    buffer_append(out, STR(" }"));
}

static void list_taken_types(const struct reasoner *r, const struct program_target *target,
                             struct reason *reason)
{
    const struct program *program = r->program;
    struct program_range types = program->tables.items[target->table].types;
    PROGRAM_EACH (name, program, names, types)
        for (uint32_t j = 0; j < target->branches.count; j++)
            if (program->indexes.items[target->branches.first + j] == name->branch)
                VEC_PUSH(r->arena, reason->takes, program_str(program, name->text));
    if (reason->takes.count == types.count ||
        (reason->takes.count == 1 && str_equal(reason->takes.items[0], reason->type)))
        reason->takes.count = 0;
}

/* As in `2 levels up: { owner { id } }`. */
static struct str explain_context(struct reasoner *r, const struct program_context *context)
{
    struct buffer text = buffer_in(r->arena);
    buffer_format(&text, "%u level%s up: ", context->levels_up, context->levels_up == 1 ? "" : "s");
    r->mark++;
    append_projection(r, context->projection, &text);
    return buffer_need(&text);
}

/* The planner's aliases are a field's name, an underscore and a number. */
static const struct schema_field *find_field(const struct reasoner *r, const struct schema_type *type,
                                             struct str key)
{
    const struct schema_field *field = schema_find_field(r->schema, type, key);
    const char *underscore = memrchr(key.ptr, '_', key.len);
    if (field || !underscore)
        return field;
    return schema_find_field(r->schema, type, (struct str){ key.ptr, (size_t)(underscore - key.ptr) });
}

static bool sends(const struct program *program, const struct program_target *target, struct str name)
{
    for (uint32_t i = 0; i < target->members.count; i++)
        if (str_equal(program_bare_key(program, program->members.items[target->members.first + i].key), name))
            return true;
    return str_equal(name, STR("__typename"));
}

static const struct ast_selection_set *find_key(const struct reasoner *r, const struct program_target *target,
                                                const struct join_type *join)
{
    for (uint32_t i = 0; join && i < join->keys.count; i++) {
        struct join_key key = join->keys.items[i];
        bool is_sent = key.resolvable;
        VEC_EACH (selection, key.fields->selections)
            is_sent &= selection->kind != AST_FIELD || sends(r->program, target, selection->name.text);
        if (is_sent)
            return key.fields;
    }
    return NULL;
}

static struct str field_set_text(struct arena *arena, const struct ast_selection_set *set)
{
    struct buffer text = buffer_in(arena);
    if (set)
        print_field_set(&text, set);
    return buffer_need(&text);
}

static void add_fields(const struct reasoner *r, const struct program_target *target,
                       const struct schema_type *type, uint32_t subgraph, struct reason *reason)
{
    PROGRAM_EACH (scan, r->program, scans, r->program->shapes.items[target->shape].scans) {
        if (scan->kind == SCAN_IGNORE || scan->kind == SCAN_KEY)
            continue;
        struct str key = program_bare_key(r->program, scan->key);
        const struct schema_field *field = type ? find_field(r, type, key) : NULL;
        const struct join_field *join = field ? schema_field_join(field, subgraph) : NULL;
        VEC_PUSH(r->arena, reason->fields,
                 (struct reason_field){ field ? field->element.name : key,
                                        scan->client_key.len > 0 || scan->kind == SCAN_TYPENAME,
                                        field_set_text(r->arena, join ? join->requires_fields : NULL) });
    }
}

static void add_reason(struct reasoner *r, uint32_t fetch, struct str list,
                       const struct program_target *target)
{
    const struct program *program = r->program;
    uint32_t subgraph = program->fetches.items[fetch].subgraph;
    struct buffer path = buffer_in(r->arena);
    struct reason reason = { .target = target,
                             .list = list,
                             .has_other_paths = append_path(r, target->table, &path) };
    reason.path = buffer_need(&path);
    if (list.len > 0) {
        struct buffer members = buffer_in(r->arena);
        r->mark++;
        append_members(r, target->members, &members);
        reason.representation = buffer_need(&members);
        reason.type = program_str(program, target->type_name);
    }
    list_taken_types(r, target, &reason);
    struct program_range types = program->tables.items[target->table].types;
    if (list.len == 0 && types.count > 0)
        reason.type = program_str(program, program->names.items[types.first].text);

    const struct schema_type *type = schema_find_type(r->schema, reason.type);
    reason.key_fields = type && list.len > 0 ? find_key(r, target, schema_type_join(type, subgraph)) : NULL;
    reason.key = field_set_text(r->arena, reason.key_fields);
    add_fields(r, target, type, subgraph, &reason);
    VEC_PUSH(r->arena, r->fetches[fetch].reasons, reason);
}

static void add_reasons(struct reasoner *r, uint32_t index)
{
    const struct program *program = r->program;
    const struct program_fetch *fetch = &program->fetches.items[index];
    if (fetch->root_target != PROGRAM_NONE)
        add_reason(r, index, STR(""), &program->targets.items[fetch->root_target]);
    PROGRAM_EACH (list, program, lists, fetch->lists)
        PROGRAM_EACH (group, program, groups, list->groups)
            PROGRAM_EACH (target, program, targets, group->targets)
                add_reason(r, index, program_str(program, list->key), target);
    PROGRAM_EACH (context, program, contexts, fetch->contexts)
        VEC_PUSH(r->arena, r->fetches[index].contexts, explain_context(r, context));
    PROGRAM_EACH (dependent, program, indexes, fetch->dependents)
        VEC_PUSH(r->arena, r->fetches[*dependent].after, index);
}

static void mark_filled_cells(struct reasoner *r, uint32_t index)
{
    if (r->shape_scanners[index] == r->filler)
        return;
    r->shape_scanners[index] = r->filler;
    const struct program_shape *shape = &r->program->shapes.items[index];
    struct program_range all = r->program->tables.items[shape->table].branches;
    PROGRAM_EACH (scan, r->program, scans, shape->fields) {
        PROGRAM_EACH (branch, r->program, indexes, scan->branches)
            r->cell_fillers[all.first + *branch][scan->cell] = r->filler;
        for (uint32_t i = 0; scan->branches.count == 0 && i < all.count; i++)
            r->cell_fillers[all.first + i][scan->cell] = r->filler;
        if (scan->kind == SCAN_OBJECT)
            mark_filled_cells(r, scan->shape);
    }
}

static bool member_is_filled(struct reasoner *r, uint32_t branch, const struct program_member *member);

/* The first member that holds something from the fetch at hand, or NULL. */
static const struct program_member *find_filled_member(struct reasoner *r, uint32_t index)
{
    if (r->projection_marks[index] == r->mark)
        return NULL;
    r->projection_marks[index] = r->mark;
    const struct program_projection *projection = &r->program->projections.items[index];
    struct program_range all = r->program->tables.items[projection->table].branches;
    for (uint32_t i = 0; i < all.count; i++)
        PROGRAM_EACH (member, r->program, members, r->program->cases.items[projection->cases.first + i])
            if (member_is_filled(r, all.first + i, member))
                return member;
    return NULL;
}

static bool member_is_filled(struct reasoner *r, uint32_t branch, const struct program_member *member)
{
    return member->kind != MEMBER_TYPENAME &&
           (r->cell_fillers[branch][member->cell] == r->filler ||
            (member->kind == MEMBER_OBJECT && find_filled_member(r, member->projection)));
}

static void add_input(struct reasoner *r, uint32_t fetch, struct str field, const char *use)
{
    struct str identity = arena_format(r->arena, "%u %s %.*s", r->filler, use, STR_ARG(field));
    struct map_entry *known = map_entry(&r->known_inputs, r->arena, &r->fetches[fetch], identity);
    if (!known->value)
        VEC_PUSH(r->arena, r->fetches[fetch].inputs, (struct fetch_input){ r->filler - 1, field, use });
    known->value = r;
}

static const char *use_of(const struct ast_selection_set *key, struct str name)
{
    for (uint32_t i = 0; key && i < key->selections.count; i++)
        if (str_equal(key->selections.items[i]->name.text, name))
            return "key";
    return "requires";
}

static void add_inputs(struct reasoner *r, uint32_t fetch)
{
    const struct program *program = r->program;
    VEC_EACH (reason, r->fetches[fetch].reasons) {
        struct program_range taken = reason.target->branches;
        uint32_t branch = program->tables.items[reason.target->table].branches.first +
                          (taken.count > 0 ? program->indexes.items[taken.first] : 0);
        PROGRAM_EACH (member, program, members, reason.target->members) {
            r->mark++;
            if (!member_is_filled(r, branch, member))
                continue;
            struct str name = program_bare_key(program, member->key);
            add_input(r, fetch, arena_format(r->arena, "%.*s.%.*s", STR_ARG(reason.type), STR_ARG(name)),
                      use_of(reason.key_fields, name));
        }
    }
    PROGRAM_EACH (context, program, contexts, program->fetches.items[fetch].contexts) {
        r->mark++;
        const struct program_member *member = find_filled_member(r, context->projection);
        if (member)
            add_input(r, fetch, program_bare_key(program, member->key), "context");
    }
}

const struct fetch_reasons *explain_reasons(struct arena *arena, const struct program *program,
                                            const struct schema *schema, bool wants_inputs)
{
    struct reasoner r = {
        .arena = arena,
        .program = program,
        .schema = schema,
        .places = find_places(arena, program),
        .projection_marks = ARENA_ARRAY(arena, uint32_t, program->projections.count),
        .fetches = ARENA_ARRAY(arena, struct fetch_reasons, program->fetches.count),
        .cell_fillers = ARENA_ARRAY(arena, uint32_t *, program->branches.count),
        .shape_scanners = ARENA_ARRAY(arena, uint32_t, program->shapes.count),
    };
    for (uint32_t i = 0; i < program->fetches.count; i++)
        add_reasons(&r, i);
    if (!wants_inputs)
        return r.fetches;
    VEC_EACH (branch, program->branches)
        r.cell_fillers[branch_index] = ARENA_ARRAY(arena, uint32_t, branch.cell_count);
    VEC_EACH (fetch, program->fetches) {
        r.filler = fetch_index + 1;
        VEC_EACH (reason, r.fetches[fetch_index].reasons)
            mark_filled_cells(&r, reason.target->shape);
        for (uint32_t i = 0; i < fetch.dependents.count; i++)
            add_inputs(&r, program->indexes.items[fetch.dependents.first + i]);
    }
    return r.fetches;
}
