/* Finds where a query's earlier answers may hold fields that a later entity fetch asks for.
 *
 * Only fetches that the later one waits for count, so that what is sent never depends on timing. */
#include "planner/lower/fetches.h"

enum {
    MAX_SOURCE_FETCHES = 64, /* the first ones, which a word's bits stand for */
    MAX_SOURCES = 8,         /* of one group */
    MAX_STEPS = 20000,       /* after which the rest of the plan does without */
};

struct finder {
    struct builder *builder;
    struct program program; /* the builder's arrays as they were */
    int32_t steps_left;

    const struct program_target *wanted;
    bool has_requirements;
    struct program_source source;
    uint32_t first_source;
    uint32_t path[PROGRAM_MAX_SOURCE_PATH];
};

static bool texts_equal(const struct program *program, struct program_text a, struct program_text b)
{
    return str_equal(program_str(program, a), program_str(program, b));
}

/* The field's name and arguments, whatever its alias. Empty if variables are among them. */
static struct str fixed_call(const struct program *program, const struct program_scan *scan)
{
    const struct program_piece *piece = program->pieces.items + scan->call.first;
    if (scan->kind == SCAN_KEY)
        return program_str(program, scan->client_key);
    if (scan->call.count == 0)
        return program_bare_key(program, scan->key);
    return scan->call.count == 1 && piece->kind == PIECE_TEXT ? program_str(program, piece->text) : STR("");
}

static bool calls_equal(const struct program *program, const struct program_scan *a,
                        const struct program_scan *b)
{
    if (a->kind != b->kind)
        return false;
    if (fixed_call(program, a).len > 0)
        return str_equal(fixed_call(program, a), fixed_call(program, b));
    if (a->call.count != b->call.count)
        return false;
    for (uint32_t i = 0; i < a->call.count; i++) {
        const struct program_piece *x = &program->pieces.items[a->call.first + i];
        const struct program_piece *y = &program->pieces.items[b->call.first + i];
        if (x->kind != y->kind || x->index != y->index || !texts_equal(program, x->text, y->text))
            return false;
    }
    return true;
}

static bool covers(struct finder *f, const struct program_shape *held, const struct program_shape *wanted);

/* Below the field, members are read by their keys, so those must be equal too. */
static const struct program_scan *find_scan(struct finder *f, const struct program_shape *held,
                                            const struct program_scan *wanted, bool needs_key)
{
    const struct program *program = &f->program;
    f->steps_left -= (int32_t)held->scans.count;
    PROGRAM_EACH (scan, program, scans, held->scans)
        if (calls_equal(program, scan, wanted) &&
            (!needs_key || texts_equal(program, scan->key, wanted->key)))
            return wanted->shape == PROGRAM_NONE || covers(f, &program->shapes.items[scan->shape],
                                                           &program->shapes.items[wanted->shape])
                       ? scan
                       : NULL;
    return NULL;
}

static bool has_scans(struct finder *f, const struct program_shape *held, const struct program_shape *wanted)
{
    PROGRAM_EACH (scan, &f->program, scans, wanted->scans)
        if (f->steps_left < 0 || (scan->kind != SCAN_IGNORE && !find_scan(f, held, scan, true)))
            return false;
    return true;
}

static bool covers(struct finder *f, const struct program_shape *held, const struct program_shape *wanted)
{
    const struct program *program = &f->program;
    if (held->cases.count == 0 || wanted->cases.count == 0)
        return held->cases.count == wanted->cases.count && has_scans(f, held, wanted);
    PROGRAM_EACH (type, program, names, program->tables.items[held->table].types) {
        const struct program_shape *own =
            program_shape_of_type(program, wanted, program_str(program, type->text));
        f->steps_left -= (int32_t)program->tables.items[wanted->table].types.count;
        if (!own || !has_scans(f, program_shape_for(program, held, type->branch), own))
            return false;
    }
    return true;
}

static uint32_t index_of(const struct finder *f, const struct program_scan *scan)
{
    return scan ? (uint32_t)(scan - f->program.scans.items) : PROGRAM_NONE;
}

/* Pushes the scan of each of the wanted key's fields. False unless they are all among these, as leaves. */
static bool push_keys(struct finder *f, struct program_range scans)
{
    const struct program *program = &f->program;
    PROGRAM_EACH (member, program, members, f->wanted->members) {
        if (!member->is_key)
            break;
        const struct program_scan *found = NULL;
        PROGRAM_EACH (scan, program, scans, scans)
            if (scan->shape == PROGRAM_NONE &&
                str_equal(fixed_call(program, scan), program_bare_key(program, member->key)))
                found = scan;
        if (!found)
            return false;
        BUILDER_PUSH(f->builder, indexes, index_of(f, found));
    }
    return true;
}

/* The bits of `program_source.keyed_fields`. */
static uint32_t find_keyed_fields(const struct finder *f, uint32_t subgraph)
{
    const struct program *program = &f->program;
    const struct schema *schema = f->builder->planner->schema;
    const struct schema_type *type = schema_find_type(schema, program_str(program, f->wanted->type_name));
    const struct program_range fields = program->shapes.items[f->wanted->shape].fields;
    uint32_t keyed = 0;
    for (uint32_t i = 0; i < fields.count && i < PROGRAM_KEYED_FIELDS; i++) {
        const struct program_scan *scan = &program->scans.items[fields.first + i];
        struct str name = scan->call.count > 0
                              ? program_str(program, program->pieces.items[scan->call.first].text)
                              : program_bare_key(program, scan->key);
        const struct schema_field *field = schema_find_field(schema, type, str_cut(&name, '('));
        const struct join_field *join = field ? schema_field_join(field, subgraph) : NULL;
        keyed |= (uint32_t)(join && !join->requires_fields) << i;
    }
    return keyed;
}

/* The shape is of objects of the wanted type. A field with @requires is the same only for the same values, so
 * it needs a representation to compare. */
static void consider(struct finder *f, const struct program_shape *shape, uint32_t depth)
{
    struct builder *builder = f->builder;
    const struct program *program = &f->program;
    struct program_source source = f->source;
    uint32_t start = builder->indexes.count;
    bool has_representation = depth == 0 && program->targets.items[source.targets.first].opening.len > 0;
    if (f->has_requirements)
        source.keyed_fields = find_keyed_fields(f, program->fetches.items[source.fetch].subgraph);
    /* The key that an entity is asked back tells no more than its representation. */
    bool has_keys =
        has_representation ? !f->has_requirements && push_keys(f, shape->fields) : push_keys(f, shape->scans);
    if (!has_keys)
        builder->indexes.count = start;
    source.keys = BUILDER_RANGE(builder, indexes, start);

    bool has_any = false;
    source.fields.first = builder->indexes.count;
    const struct program_range fields = program->shapes.items[f->wanted->shape].fields;
    for (; (has_keys || has_representation) && source.fields.count < fields.count; source.fields.count++) {
        uint32_t i = source.fields.count;
        const struct program_scan *scan =
            has_keys && f->has_requirements && !source_is_keyed(&source, i)
                ? NULL
                : find_scan(f, shape, &program->scans.items[fields.first + i], false);
        BUILDER_PUSH(builder, indexes, index_of(f, scan));
        has_any |= scan != NULL;
    }
    if (!has_any) {
        builder->indexes.count = start;
        return;
    }
    source.path = (struct program_range){ builder->indexes.count, depth };
    for (uint32_t i = 0; i < depth; i++)
        BUILDER_PUSH(builder, indexes, f->path[i]);
    BUILDER_PUSH(builder, sources, source);
}

static bool is_full(const struct finder *f)
{
    return f->steps_left < 0 || f->builder->sources.count - f->first_source == MAX_SOURCES;
}

static void search(struct finder *f, const struct program_shape *shape, uint32_t depth);

static void search_below(struct finder *f, const struct program_shape *shape, uint32_t depth)
{
    const struct program *program = &f->program;
    f->steps_left -= 1 + (int32_t)shape->fields.count;
    PROGRAM_EACH (scan, program, scans, shape->fields) {
        if (scan->kind != SCAN_OBJECT || depth == PROGRAM_MAX_SOURCE_PATH || is_full(f))
            continue;
        f->path[depth] = index_of(f, scan);
        search(f, &program->shapes.items[scan->shape], depth + 1);
    }
}

static void search(struct finder *f, const struct program_shape *shape, uint32_t depth)
{
    const struct program *program = &f->program;
    const struct program_shape *own =
        program_shape_of_type(program, shape, program_str(program, f->wanted->type_name));
    f->steps_left -= (int32_t)program->tables.items[shape->table].types.count;
    if (own)
        consider(f, own, depth);
    if (shape->cases.count == 0)
        search_below(f, shape, depth);
    for (uint32_t i = 0; i < shape->cases.count && !is_full(f); i++)
        search_below(f, program_shape_for(program, shape, i), depth);
}

static void search_targets(struct finder *f, struct program_range targets)
{
    const struct program *program = &f->program;
    const struct program_target *target = &program->targets.items[targets.first];
    const struct program_shape *shape = &program->shapes.items[target->shape];
    f->source.targets = targets;
    if (shape->cases.count > 0 || is_full(f))
        return;
    if (texts_equal(program, target->type_name, f->wanted->type_name))
        consider(f, shape, 0);
    search_below(f, shape, 0);
}

static void search_fetch(struct finder *f, uint32_t index)
{
    const struct program *program = &f->program;
    const struct program_fetch *fetch = &program->fetches.items[index];
    f->source.fetch = index;
    if (fetch->root_target != PROGRAM_NONE)
        search_targets(f, (struct program_range){ fetch->root_target, 1 });
    PROGRAM_EACH (list, program, lists, fetch->lists)
        PROGRAM_EACH (group, program, groups, list->groups)
            search_targets(f, group->targets);
}

static void find_for_group(struct finder *f, const struct program_group *group, uint64_t earlier)
{
    const struct program *program = &f->program;
    f->wanted = &program->targets.items[group->targets.first];
    const struct program_shape *shape = &program->shapes.items[f->wanted->shape];
    if (shape->cases.count > 0 || f->steps_left < 0)
        return;
    f->has_requirements = false;
    PROGRAM_EACH (member, program, members, f->wanted->members)
        f->has_requirements |= !member->is_key;
    f->source.group = (uint32_t)(group - program->groups.items);
    f->first_source = f->builder->sources.count;
    for (; earlier != 0; earlier &= earlier - 1)
        search_fetch(f, (uint32_t)__builtin_ctzll(earlier));
}

/* The response cache may have to send each list by itself, since tags for entities go by position. */
static bool takes_more_lists(const struct plan_options *options, uint32_t subgraph)
{
    return !(options->unbatched_subgraphs && options->unbatched_subgraphs[subgraph]) &&
           !(options->cached_subgraphs && options->cached_subgraphs[subgraph]);
}

void sources_find(struct builder *builder)
{
    if (builder->fetches.count < 2 || builder->fetches.items->operation != OPERATION_QUERY)
        return;
    struct finder f = { builder, .program.text = buffer_need(&builder->text), .steps_left = MAX_STEPS };
#define BORROW(type, name)                                                                                   \
    f.program.name.items = builder->name.items;                                                              \
    f.program.name.count = builder->name.count;
    PROGRAM_ARRAYS(BORROW)
    uint64_t *before = ARENA_ARRAY(builder->arena, uint64_t, builder->fetches.count);
    for (uint32_t i = 0; i < builder->fetches.count; i++) {
        struct program_fetch *fetch = &builder->fetches.items[i];
        bool is_plain = fetch->contexts.count == 0 && fetch->fallback_for == PROGRAM_NONE;
        PROGRAM_EACH (dependent, &f.program, indexes, fetch->dependents)
            before[*dependent] |= before[i] | (is_plain && i < MAX_SOURCE_FETCHES ? UINT64_C(1) << i : 0);
        uint64_t earlier = 0;
        for (uint64_t rest = is_plain ? before[i] : 0; rest != 0; rest &= rest - 1)
            if (builder->fetches.items[__builtin_ctzll(rest)].subgraph == fetch->subgraph)
                earlier |= rest & -rest;
        if (earlier == 0)
            continue;
        uint32_t first = builder->sources.count;
        f.source.may_add_lists = takes_more_lists(builder->planner->request->options, fetch->subgraph);
        PROGRAM_EACH (list, &f.program, lists, fetch->lists)
            PROGRAM_EACH (group, &f.program, groups, list->groups)
                find_for_group(&f, group, earlier);
        fetch->sources = BUILDER_RANGE(builder, sources, first);
    }
}
