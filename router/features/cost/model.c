#include "router/features/cost/model.h"

#include "base/buffer.h"
#include "router/core/generation.h"
#include "schema/collect.h"

enum { MUTATION_COST = 10, STEPS_PER_CHARGE = 8 };

/* What is left of some sizedFields at a position, and the argument cost that sizes its leaves. It has no
 * padding, so that its bytes can be part of a key. */
struct sizing {
    const struct ast_selection_set *fields;
    size_t size;
};

typedef VEC(struct sizing) sizings;

/* A place in the response, as the walk meets it. */
struct place {
    const struct schema_type *type;
    const struct program_table *table; /* NULL within a requirement */
    field_nodes parents;               /* none at the root */
    sizings sizings;
    uint32_t subgraph; /* that resolves the parent */
};

/* A subgraph that the program asks for a field of the response. */
struct fetched_field {
    const struct program_scan *scan;
    uint32_t subgraph;
    struct cost_member *member; /* in the model, with the default weights at first */
    struct fetched_field *next; /* of the same table and response key */
};

struct compiler {
    const struct generation *generation;
    const struct schema *schema;
    const struct program *program;
    struct cost_model *model;
    struct arena scratch;
    struct collector collector;
    bool counts_answers;
    struct cost_member *members; /* by scan */
    uint32_t *visitors;          /* by shape: one more than the last subgraph that it was seen for */
    struct map fetched;          /* by table and response key */
    struct map positions;        /* by table and all else that they depend on */
    struct map argument_costs;   /* by field node and what else they depend on */
    struct map counted; /* the plain fields of a type at a position, which a requirement gets for nothing */
    uint32_t *columns;  /* by subgraph; 0 for none */
};

static uint32_t compile_position(struct compiler *compiler, const struct place *place);

static void add_member(struct compiler *compiler, const void *scope, struct str key,
                       struct cost_member *member)
{
    struct map_entry *entry = map_entry(&compiler->model->members, &compiler->model->arena, scope, key);
    if (!entry->value)
        entry->value = member;
}

static void add_answer_members(struct compiler *compiler, const void *scope,
                               const struct program_shape *shape)
{
    const struct program *program = compiler->program;
    guard_spend(4 * (int64_t)shape->scans.count);
    for (uint32_t i = shape->scans.first; i < shape->scans.first + shape->scans.count; i++)
        if (program->scans.items[i].kind != SCAN_KEY)
            add_member(compiler, scope, program_bare_key(program, program->scans.items[i].key),
                       &compiler->members[i]);
}

static void add_fetched_field(struct compiler *compiler, const struct program_table *table, uint32_t index,
                              uint32_t subgraph)
{
    const struct program_scan *scan = &compiler->program->scans.items[index];
    struct str key = program_str(compiler->program, scan->client_key);
    struct fetched_field *asked = ARENA_NEW(&compiler->scratch, struct fetched_field);
    struct map_entry *entry = map_entry(&compiler->fetched, &compiler->scratch, table, key);
    *asked = (struct fetched_field){ scan, subgraph, &compiler->members[index], entry->value };
    entry->value = asked;
    if (!compiler->counts_answers)
        add_member(compiler, table, key, asked->member);
}

/* A shape is no deeper than the operation and its requirements are. */
static void visit_shape(struct compiler *compiler, uint32_t index, uint32_t subgraph)
{
    const struct program *program = compiler->program;
    const struct program_shape *shape = &program->shapes.items[index];
    if (compiler->visitors[index] == subgraph + 1)
        return;
    compiler->visitors[index] = subgraph + 1;
    if (compiler->counts_answers)
        add_answer_members(compiler, shape, shape);
    for (uint32_t i = shape->scans.first; i < shape->scans.first + shape->scans.count; i++) {
        const struct program_scan *scan = &program->scans.items[i];
        guard_spend(4);
        compiler->members[i] = (struct cost_member){ .arguments = COST_NONE };
        if (scan->client_key.len > 0 && scan->kind != SCAN_KEY)
            add_fetched_field(compiler, &program->tables.items[shape->table], i, subgraph);
        if (scan->kind != SCAN_OBJECT)
            continue;
        const struct program_shape *inner = &program->shapes.items[scan->shape];
        compiler->members[i].object_weight = 1;
        compiler->members[i].inner =
            compiler->counts_answers ? (const void *)inner : &program->tables.items[inner->table];
        visit_shape(compiler, scan->shape, subgraph);
    }
}

static void visit_list(struct compiler *compiler, const struct program_list *list, uint32_t subgraph)
{
    const struct program *program = compiler->program;
    for (uint32_t group = 0; group < list->groups.count; group++) {
        struct program_range targets = program->groups.items[list->groups.first + group].targets;
        for (uint32_t i = 0; i < targets.count; i++) {
            uint32_t shape = program->targets.items[targets.first + i].shape;
            visit_shape(compiler, shape, subgraph);
            if (compiler->counts_answers)
                add_answer_members(compiler, list, &program->shapes.items[shape]);
        }
    }
}

/* Also fills the model's `members`, for answers or else for the response. */
static void find_fetched_fields(struct compiler *compiler)
{
    const struct program *program = compiler->program;
    compiler->members = ARENA_ARRAY(&compiler->model->arena, struct cost_member, program->scans.count);
    compiler->visitors = ARENA_ARRAY(&compiler->scratch, uint32_t, program->shapes.count);
    /* Backwards, which leaves the earliest fetch first in each chain. */
    for (uint32_t index = program->fetches.count; index-- > 0;) {
        const struct program_fetch *fetch = &program->fetches.items[index];
        if (fetch->root_target != PROGRAM_NONE)
            visit_shape(compiler, program->targets.items[fetch->root_target].shape, fetch->subgraph);
        for (uint32_t i = 0; i < fetch->lists.count; i++)
            visit_list(compiler, &program->lists.items[fetch->lists.first + i], fetch->subgraph);
    }
}

static bool matters(const struct schema *schema, const struct argument_cost *cost, struct str name)
{
    if (cost->list_size) {
        VEC_EACH (path, cost->list_size->slicing_arguments)
            if (str_equal(str_cut(&path, '.'), name))
                return true;
        return false;
    }
    const struct schema_input *definition = schema_find_argument(&cost->field->arguments, name);
    return definition && (definition->type.named->kind == TYPE_INPUT_OBJECT ||
                          schema_weight(schema, &definition->element, definition->type));
}

static uint32_t *remember(struct compiler *compiler, struct map_entry *entry, uint32_t index)
{
    uint32_t *kept = entry->value = ARENA_NEW(&compiler->scratch, uint32_t);
    *kept = index;
    return kept;
}

/* One argument cost serves every position that a fragment is spread at, so a request evaluates it once.
 * COST_NONE if the arguments weigh nothing. */
static uint32_t argument_cost_for(struct compiler *compiler, const struct ast_selection *node,
                                  const struct schema_field *field, const struct list_size *list_size)
{
    if (!list_size && node->arguments.count == 0)
        return COST_NONE;
    const void *identity[] = { field, list_size };
    struct str key = { (const char *)identity, sizeof identity };
    const uint32_t *known = map_get(&compiler->argument_costs, node, key);
    if (known)
        return *known;
    struct cost_model *model = compiler->model;
    struct argument_cost cost = { .field = field, .list_size = list_size };
    guard_spend((int64_t)node->arguments.count * (1 + field->arguments.count / 4));
    VEC_EACH (argument, node->arguments) {
        if (!matters(compiler->schema, &cost, argument.name.text))
            continue;
        VEC_PUSH(&model->arena, cost.arguments, ast_copy_argument(&model->arena, argument));
        cost.has_variables |= ast_has_variable(argument.value);
    }
    uint32_t index = COST_NONE;
    if (list_size || cost.arguments.count > 0) {
        index = model->argument_costs.count;
        VEC_PUSH(&model->arena, model->argument_costs, cost);
        model->has_variables |= cost.has_variables;
    }
    key = arena_copy(&compiler->scratch, key);
    return *remember(compiler, map_entry(&compiler->argument_costs, &compiler->scratch, node, key), index);
}

/* A field without a @listSize of its own has that of an interface, however it is selected. */
static const struct list_size *list_sizes_of(const struct compiler *compiler,
                                             const struct schema_field *field)
{
    const struct list_size *found = schema_list_sizes(compiler->schema, field);
    if (found || map_count(&compiler->schema->costs.list_sizes) == 0)
        return found;
    guard_spend(field->parent->interfaces.count);
    VEC_EACH (interface, field->parent->interfaces) {
        const struct schema_field *inherited =
            schema_find_field(compiler->schema, interface, field->element.name);
        if (inherited && (found = schema_list_sizes(compiler->schema, inherited)))
            break;
    }
    return found;
}

/* Gives the charge its sizes, and returns those that go on to its fields. */
static sizings apply_sizes(struct compiler *compiler, const struct ast_selection *node,
                           const struct schema_field *field, sizings from_above, struct cost_charge *charge)
{
    struct arena *arena = &compiler->model->arena;
    bool is_list = field->type.list_depth > 0;
    sizings below = { 0 };
    VEC_EACH (sizing, from_above) {
        guard_spend(sizing.fields->selections.count);
        VEC_EACH (sized, sizing.fields->selections) {
            if (sized->kind != AST_FIELD || !str_equal(sized->name.text, field->element.name))
                continue;
            if (sized->selection_set)
                VEC_PUSH(&compiler->scratch, below, (struct sizing){ sized->selection_set, sizing.size });
            if (is_list && sized->selection_set)
                VEC_PUSH(arena, charge->sizes, (uint32_t)sizing.size);
            else if (is_list)
                VEC_PUSH(arena, charge->sizes_from_above, (uint32_t)sizing.size);
        }
    }
    for (const struct list_size *own = list_sizes_of(compiler, field); own; own = own->next) {
        uint32_t cost = argument_cost_for(compiler, node, field, own);
        guard_spend(2 + own->sized_fields.count);
        if (is_list)
            VEC_PUSH(arena, charge->sizes, cost);
        VEC_EACH (fields, own->sized_fields)
            VEC_PUSH(&compiler->scratch, below, (struct sizing){ fields, cost });
    }
    return below;
}

static double default_list_size(const struct compiler *compiler, uint32_t subgraph)
{
    const struct generation *generation = compiler->generation;
    struct config_bound own = cost_settings_for(generation->subgraph_settings[subgraph])->list_size;
    return own.is_set ? own.value : cost_settings(generation->config)->bounds.list_size.value;
}

/* `inside` has all but its type and its sizings. */
static struct cost_charge make_charge(struct compiler *compiler, const struct schema_field *field,
                                      sizings from_above, struct place inside)
{
    guard_spend(STEPS_PER_CHARGE);
    const struct ast_selection *node = inside.parents.items[0];
    const double *weight = schema_weight(compiler->schema, &field->element, field->type);
    bool is_composite = type_is_composite(field->type.named);
    uint32_t column = compiler->columns[inside.subgraph];
    struct cost_charge charge = {
        .weight = weight ? *weight : is_composite,
        .default_size = field->type.list_depth > 0 ? default_list_size(compiler, inside.subgraph) : 1,
        .arguments = argument_cost_for(compiler, node, field, NULL),
        .column = column > 0 ? column : COST_NONE,
    };
    inside.type = field->type.named;
    inside.sizings = apply_sizes(compiler, node, field, from_above, &charge);
    charge.below = is_composite ? compile_position(compiler, &inside) : COST_NONE;
    return charge;
}

static void add_charge(struct compiler *compiler, cost_charges *charges, struct cost_charge charge)
{
    if (charge.weight != 0 || charge.arguments != COST_NONE || charge.below != COST_NONE)
        VEC_PUSH(&compiler->model->arena, *charges, charge);
}

static void weigh_members(const struct compiler *compiler, const struct fetched_field *fetched,
                          uint32_t branch, const struct schema_field *field, uint32_t arguments)
{
    const double *weight = schema_weight(compiler->schema, &field->element, field->type);
    for (; fetched && (weight || arguments != COST_NONE); fetched = fetched->next) {
        if (!program_has_branch(compiler->program, fetched->scan->branches, branch))
            continue;
        fetched->member->arguments = arguments;
        if (weight && *weight >= fetched->member->other_weight)
            fetched->member->object_weight = fetched->member->other_weight = *weight;
    }
}

/* Returns the subgraph, or COST_NONE if none is asked for the field, as when the caller may not see it. */
static uint32_t add_fetched(struct compiler *compiler, const struct place *place, uint32_t branch,
                            const struct field_group *group, const struct schema_field *field,
                            cost_charges *charges)
{
    const struct program *program = compiler->program;
    const struct fetched_field *fetched = map_get(&compiler->fetched, place->table, group->key);
    const struct fetched_field *asked = fetched;
    while (asked && !program_has_branch(program, asked->scan->branches, branch))
        asked = asked->next;
    /* An @interfaceObject is asked without regard to the type. */
    if (!asked && !(asked = fetched))
        return COST_NONE;
    struct place inside = { .parents = group->nodes, .subgraph = asked->subgraph };
    if (asked->scan->kind == SCAN_OBJECT)
        inside.table = &program->tables.items[program->shapes.items[asked->scan->shape].table];
    struct cost_charge charge = make_charge(compiler, field, place->sizings, inside);
    weigh_members(compiler, fetched, branch, field, charge.arguments);
    add_charge(compiler, charges, charge);
    return asked->subgraph;
}

/* For what is fetched for a requirement: the parent's subgraph if it resolves the field, or else the first.
 */
static uint32_t likely_subgraph(const struct schema_field *field, uint32_t parents)
{
    const struct join_field *same = schema_field_join(field, parents);
    if (same && !same->is_external)
        return parents;
    VEC_EACH (join, field->joins)
        if (!join->is_external)
            return join->subgraph;
    return parents;
}

static void add_required(struct compiler *compiler, const struct field_group *group,
                         const struct schema_field *field, uint32_t parents_subgraph, cost_charges *charges)
{
    const struct place inside = { .parents = group->nodes,
                                  .subgraph = likely_subgraph(field, parents_subgraph) };
    add_charge(compiler, charges, make_charge(compiler, field, (sizings){ 0 }, inside));
}

static const struct schema_field *field_of(const struct compiler *compiler, const struct schema_type *type,
                                           const struct field_group *group)
{
    return schema_find_field(compiler->schema, type, group->nodes.items[0]->name.text);
}

/* True the first time. Only a leaf without arguments is sure to be fetched once, however many need it. */
static bool count_once(struct compiler *compiler, const void *scope, const struct schema_field *field)
{
    return field->arguments.count > 0 || type_is_composite(field->type.named) ||
           map_add(&compiler->counted, &compiler->scratch, scope, field->element.name);
}

/* `requirers` hold what @requires adds to the `groups` that the client selects. */
static void add_requirements(struct compiler *compiler, const struct place *place,
                             const struct schema_type *type, field_groups groups, field_nodes requirers,
                             cost_charges *charges)
{
    VEC_EACH (group, groups) {
        const struct schema_field *field = field_of(compiler, type, group);
        if (field)
            count_once(compiler, groups.items, field);
    }
    field_groups required = collect_subfields(&compiler->collector, type, requirers);
    VEC_EACH (group, required) {
        const struct schema_field *field = field_of(compiler, type, group);
        if (field && count_once(compiler, groups.items, field))
            add_required(compiler, group, field, place->subgraph, charges);
    }
}

static cost_charges compile_type(struct compiler *compiler, const struct place *place,
                                 const struct schema_type *type, uint32_t branch)
{
    field_groups groups = place->parents.count > 0
                              ? collect_subfields(&compiler->collector, type, place->parents)
                              : collect_root_fields(&compiler->collector);
    cost_charges charges = { 0 };
    field_nodes requirers = { 0 };
    VEC_EACH (group, groups) {
        const struct schema_field *field = field_of(compiler, type, group);
        if (!field)
            continue;
        if (!place->table) {
            add_required(compiler, group, field, place->subgraph, &charges);
            continue;
        }
        uint32_t subgraph = add_fetched(compiler, place, branch, group, field, &charges);
        const struct join_field *join = subgraph != COST_NONE ? schema_field_join(field, subgraph) : NULL;
        if (join && join->requires_fields) {
            struct ast_selection *holder = ARENA_NEW(&compiler->scratch, struct ast_selection);
            holder->selection_set = (struct ast_selection_set *)join->requires_fields;
            VEC_PUSH(&compiler->scratch, requirers, holder);
        }
    }
    if (requirers.count > 0)
        add_requirements(compiler, place, type, groups, requirers, &charges);
    return charges;
}

/* False if no row of the table can have the type. */
static bool find_branch(const struct program *program, const struct program_table *table,
                        const struct schema_type *type, uint32_t *branch)
{
    *branch = PROGRAM_NONE;
    if (!table || table->types.count == 0)
        return true;
    for (uint32_t low = 0, high = table->types.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const struct program_name *name = &program->names.items[table->types.first + middle];
        int order = str_compare(type->element.name, program_str(program, name->text));
        if (order == 0) {
            *branch = name->branch;
            return true;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static struct str identify(struct compiler *compiler, const struct place *place)
{
    struct buffer key = buffer_in(&compiler->scratch);
    const size_t head[] = { place->type->index, place->subgraph, place->parents.count };
    buffer_append(&key, (struct str){ (const char *)head, sizeof head });
    buffer_append(&key,
                  (struct str){ (const char *)place->parents.items, place->parents.count * sizeof(void *) });
    buffer_append(&key, (struct str){ (const char *)place->sizings.items,
                                      place->sizings.count * sizeof(struct sizing) });
    guard_spend(STEPS_PER_CHARGE + place->parents.count);
    return buffer_need(&key);
}

/* COST_NONE if nothing there has a cost. Validation has bounded the depth, and with it this recursion. */
static uint32_t compile_position(struct compiler *compiler, const struct place *place)
{
    struct cost_model *model = compiler->model;
    struct map_entry *entry =
        map_entry(&compiler->positions, &compiler->scratch, place->table, identify(compiler, place));
    if (entry->value)
        return *(const uint32_t *)entry->value;

    struct cost_position position = { 0 };
    guard_spend(place->type->possible_types.count);
    VEC_EACH (type, place->type->possible_types) {
        uint32_t branch;
        if (!find_branch(compiler->program, place->table, type, &branch))
            continue;
        cost_charges charges = compile_type(compiler, place, type, branch);
        if (charges.count > 0)
            VEC_PUSH(&model->arena, position.types, charges);
    }
    if (position.types.count == 0)
        return *remember(compiler, entry, COST_NONE);
    VEC_PUSH(&model->arena, model->positions, position);
    return *remember(compiler, entry, model->positions.count - 1);
}

static void add_columns(struct compiler *compiler)
{
    struct cost_model *model = compiler->model;
    compiler->columns = ARENA_ARRAY(&compiler->scratch, uint32_t, compiler->schema->subgraphs.count);
    VEC_PUSH(&model->arena, model->columns, (struct cost_column){ .subgraph = COST_NONE });
    VEC_EACH (fetch, compiler->program->fetches) {
        uint32_t *column = &compiler->columns[fetch.subgraph];
        if (*column == 0 &&
            cost_settings_for(compiler->generation->subgraph_settings[fetch.subgraph])->max.is_set) {
            *column = model->columns.count;
            VEC_PUSH(&model->arena, model->columns, (struct cost_column){ .subgraph = fetch.subgraph });
        }
        if (fetch.is_mutation)
            model->columns.items[0].base += MUTATION_COST;
        if (fetch.is_mutation && *column > 0)
            model->columns.items[*column].base += MUTATION_COST;
    }
}

static void compile(void *context)
{
    struct compiler *compiler = context;
    struct cost_model *model = compiler->model;
    const struct operation *operation = compiler->collector.operation;
    compiler->counts_answers =
        cost_settings(compiler->generation->config)->actual_cost_mode == CONFIG_COST_BY_SUBGRAPH;
    find_fetched_fields(compiler);
    add_columns(compiler);
    const struct place root = { .type = compiler->schema->roots[operation->definition->kind],
                                .table = &compiler->program->tables.items[PROGRAM_ROOT_TABLE] };
    model->root = compile_position(compiler, &root);
    cost_fold_constants(model, operation, &compiler->scratch);
}

enum guard_result cost_model_compile(const struct generation *generation, const struct operation *operation,
                                     struct variable_values values, const struct program *program,
                                     struct cost_model **model)
{
    struct arena arena = { 0 };
    *model = arena_alloc(&arena, sizeof **model);
    if (!*model)
        return GUARD_OUT_OF_MEMORY;
    **model = (struct cost_model){ .arena = arena, .program = (struct program *)program };
    program_retain((*model)->program);

    struct compiler compiler = { generation, generation->schema, program, .model = *model };
    compiler.collector = (struct collector){ &compiler.scratch, operation, .values = values };
    enum guard_result result = guard_run(generation->config->limits.max_planning_steps, compile, &compiler);
    arena_free(&compiler.scratch);
    if (result != GUARD_DONE)
        cost_model_free(*model);
    return result;
}

void cost_model_free(void *pointer)
{
    struct cost_model *model = pointer;
    program_release(model->program);
    arena_free(&model->arena);
}
