/* Evaluates a model: first the costs of arguments, and then the formula. */
#include <stdlib.h>

#include "base/json.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "router/features/cost/model.h"

/* A size that the arguments and the directive leave open. */
#define NO_SIZE (-1.0)

/* An input as the client gave it. With neither, it is absent. */
struct input {
    const struct ast_value *literal;
    const struct json_value *json;
};

struct evaluation {
    const struct cost_model *model;
    const struct operation *operation;
    const struct json_value *variables;
    const struct literals *literals;
    const struct json_value **given; /* by variable index */
    struct arena *arena;
    struct cost_estimate *estimate;
};

static struct input resolve(const struct evaluation *evaluation, const struct ast_value *value)
{
    if (!value || value->kind != AST_VARIABLE)
        return (struct input){ .literal = value };
    if (variable_is_literal(value->text)) {
        struct str text = literals_text(evaluation->literals, (uint32_t)strtoul(value->text.ptr, NULL, 10));
        struct parse_limits any = { UINT32_MAX, UINT32_MAX }; /* it has passed the real ones */
        return (struct input){ .literal = parse_constant(evaluation->arena, text, &any) };
    }
    const struct operation_variable *variable = operation_find_variable(evaluation->operation, value->text);
    const struct json_value **given = &evaluation->given[variable->index];
    if (*given && !(*given = json_unfold(evaluation->arena, *given)))
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (*given)
        return (struct input){ .json = *given };
    return (struct input){ .literal = variable->default_value };
}

static bool is_kind(struct input input, enum ast_value_kind literal, enum json_kind json)
{
    return input.literal ? input.literal->kind == literal : input.json && input.json->kind == json;
}

static bool is_absent(struct input input)
{
    return !input.literal && !input.json;
}

static double weigh(const struct evaluation *evaluation, struct input input,
                    const struct schema_input *definition);

/* Those of a list's items, which have its `definition`, or of an object's fields. */
static double weigh_parts(const struct evaluation *evaluation, struct input input,
                          const struct schema_input *definition)
{
    const struct schema *schema = evaluation->operation->schema;
    const struct schema_type *type = definition->type.named;
    double sum = 0;
    if (input.literal) {
        VEC_EACH (item, input.literal->items)
            sum += weigh(evaluation, resolve(evaluation, item), definition);
        VEC_EACH (field, input.literal->fields)
            sum += weigh(evaluation, resolve(evaluation, field.value),
                         schema_find_input_field(schema, type, field.name.text));
        return sum;
    }
    for (const struct json_value *part = input.json->first; part; part = part->next)
        sum += weigh(evaluation, (struct input){ .json = part },
                     input.json->kind == JSON_KIND_LIST ? definition
                                                        : schema_find_input_field(schema, type, part->key));
    return sum;
}

/* The parsers have bounded the depth, and with it this recursion. */
static double weigh(const struct evaluation *evaluation, struct input input,
                    const struct schema_input *definition)
{
    guard_spend(2);
    if (!definition || is_absent(input) || is_kind(input, AST_NULL, JSON_KIND_NULL))
        return 0;
    const struct schema_type *type = definition->type.named;
    const double *weight =
        schema_weight(evaluation->operation->schema, &definition->element, definition->type);
    if (type->kind == TYPE_INPUT_OBJECT && is_kind(input, AST_OBJECT, JSON_KIND_OBJECT))
        return (weight ? *weight : 1) + weigh_parts(evaluation, input, definition);
    double own = weight ? *weight : 0;
    bool has_items = (weight || type->kind == TYPE_INPUT_OBJECT) && is_kind(input, AST_LIST, JSON_KIND_LIST);
    return has_items ? own + weigh_parts(evaluation, input, definition) : own;
}

static double number_of(struct str digits)
{
    char text[64];
    /* Coercion lets through long spellings of an Int, such as 10.000…; none is taken for less than it is. */
    if (digits.len >= sizeof text)
        return INT32_MAX;
    *(char *)mempcpy(text, digits.ptr, digits.len) = '\0';
    return strtod(text, NULL);
}

/* False if the argument is absent or null. A default counts as given, since the subgraph will use it. */
static bool find_slice(const struct argument_cost *cost, const struct evaluation *evaluation, struct str path,
                       double *size)
{
    struct str name = str_cut(&path, '.');
    const struct schema_input *definition = schema_find_argument(&cost->field->arguments, name);
    struct input input = resolve(evaluation, ast_find(&cost->arguments, name));
    for (;;) {
        if (!definition)
            return false;
        if (is_absent(input))
            input.literal = definition->default_value;
        if (path.len == 0)
            break;
        if (definition->type.named->kind != TYPE_INPUT_OBJECT ||
            !is_kind(input, AST_OBJECT, JSON_KIND_OBJECT))
            return false;
        name = str_cut(&path, '.');
        definition = schema_find_input_field(evaluation->operation->schema, definition->type.named, name);
        input = input.literal ? resolve(evaluation, ast_find(&input.literal->fields, name))
                              : (struct input){ .json = json_member(input.json, name) };
    }
    if (is_absent(input) || is_kind(input, AST_NULL, JSON_KIND_NULL))
        return false;
    if (is_kind(input, AST_LIST, JSON_KIND_LIST))
        *size = input.literal ? input.literal->items.count : input.json->count;
    else if (definition->type.list_depth > 0)
        *size = 1;
    else if (is_kind(input, AST_INT, JSON_KIND_NUMBER))
        *size = number_of(input.literal ? input.literal->text : input.json->raw);
    else
        return false;
    return true;
}

static double evaluate_size(const struct argument_cost *cost, struct evaluation *evaluation)
{
    const struct list_size *directive = cost->list_size;
    double largest = NO_SIZE;
    uint32_t count = 0;
    bool has_negative = false;
    VEC_EACH (path, directive->slicing_arguments) {
        double size;
        if (!find_slice(cost, evaluation, path, &size))
            continue;
        count++;
        has_negative |= size < 0;
        largest = size > largest ? size : largest;
    }
    if (directive->requires_one_slicing_argument && count != 1 && !evaluation->estimate->unsliced)
        evaluation->estimate->unsliced = cost->field;
    /* A negative size says nothing, and may well mean "all". */
    double assumed = (double)directive->assumed_size;
    return (count == 0 || has_negative) && assumed > largest ? assumed : largest;
}

static double evaluate_argument_cost(const struct argument_cost *cost, struct evaluation *evaluation)
{
    if (cost->list_size)
        return evaluate_size(cost, evaluation);
    double sum = 0;
    VEC_EACH (argument, cost->arguments)
        sum += weigh(evaluation, resolve(evaluation, argument.value),
                     schema_find_argument(&cost->field->arguments, argument.name.text));
    return sum;
}

static double largest_of(cost_indexes indexes, const double *argument_costs)
{
    double largest = NO_SIZE;
    VEC_EACH (index, indexes)
        largest = argument_costs[index] > largest ? argument_costs[index] : largest;
    return largest;
}

static double size_of(const struct cost_charge *charge, const double *argument_costs)
{
    double size = largest_of(charge->sizes_from_above, argument_costs);
    if (size < 0)
        size = largest_of(charge->sizes, argument_costs);
    return size < 0 ? charge->default_size : cost_bounded(size);
}

/* `costs` has those of the earlier positions. */
static double cost_of_type(cost_charges charges, uint32_t column, const double *argument_costs,
                           const double *costs)
{
    double sum = 0;
    guard_spend(charges.count);
    for (const struct cost_charge *charge = charges.items; charge < charges.items + charges.count; charge++) {
        bool is_own = column == 0 || charge->column == column;
        double each = (is_own ? charge->weight : 0) + (charge->below != COST_NONE ? costs[charge->below] : 0);
        double arguments = is_own && charge->arguments != COST_NONE ? argument_costs[charge->arguments] : 0;
        sum += cost_bounded(arguments + size_of(charge, argument_costs) * each);
    }
    return cost_bounded(sum);
}

static const double *add_up(const struct cost_model *model, const double *argument_costs, struct arena *arena,
                            struct arena *scratch)
{
    double *columns = ARENA_ARRAY(arena, double, model->columns.count);
    double *costs = ARENA_ARRAY(scratch, double, model->positions.count);
    VEC_EACH (column, model->columns) {
        VEC_EACH (position, model->positions) {
            double dearest = 0;
            VEC_EACH (charges, position.types) {
                double cost = cost_of_type(charges, column_index, argument_costs, costs);
                dearest = cost > dearest ? cost : dearest;
            }
            costs[position_index] = dearest;
        }
        columns[column_index] =
            cost_bounded(column.base + (model->root != COST_NONE ? costs[model->root] : 0));
    }
    return columns;
}

void cost_fold_constants(struct cost_model *model, const struct operation *operation, struct arena *scratch)
{
    struct evaluation evaluation = { .operation = operation, .estimate = &model->constant };
    double *argument_costs = ARENA_ARRAY(&model->arena, double, model->argument_costs.count);
    VEC_EACH (cost, model->argument_costs)
        if (!cost.has_variables)
            argument_costs[cost_index] = evaluate_argument_cost(&cost, &evaluation);
    model->constant.argument_costs = argument_costs;
    if (!model->has_variables)
        model->constant.columns = add_up(model, argument_costs, &model->arena, scratch);
}

static void evaluate(void *context)
{
    struct evaluation *evaluation = context;
    const struct cost_model *model = evaluation->model;
    const struct operation *operation = evaluation->operation;
    evaluation->given = ARENA_ARRAY(evaluation->arena, const struct json_value *, operation->variables.count);
    for (const struct json_value *member = evaluation->variables ? evaluation->variables->first : NULL;
         member; member = member->next) {
        const struct operation_variable *variable = operation_find_variable(operation, member->key);
        if (variable)
            evaluation->given[variable->index] = member;
    }
    double *argument_costs = ARENA_ARRAY(evaluation->arena, double, model->argument_costs.count);
    VEC_EACH (cost, model->argument_costs)
        argument_costs[cost_index] = cost.has_variables ? evaluate_argument_cost(&cost, evaluation)
                                                        : model->constant.argument_costs[cost_index];
    evaluation->estimate->argument_costs = argument_costs;
    evaluation->estimate->columns = add_up(model, argument_costs, evaluation->arena, evaluation->arena);
}

enum guard_result cost_estimate(const struct cost_model *model, const struct operation *operation,
                                const struct json_value *variables, const struct literals *literals,
                                int64_t max_steps, struct arena *arena, struct cost_estimate *estimate)
{
    *estimate = model->constant;
    if (!model->has_variables)
        return GUARD_DONE;
    struct evaluation evaluation = { model, operation, variables, literals, .arena = arena, estimate };
    return guard_run(max_steps, evaluate, &evaluation);
}

/* Counts the cost of what came back, in one scan of the text. */

/* Bounds the recursion. Past it, the rest of the text is not counted. */
enum { MAX_DEPTH = 2048 };

struct count {
    const struct cost_model *model;
    const double *argument_costs;
    const struct program_fetch *entity_fetch; /* NULL for any other text */
    struct buffer decoded;
    double cost;
};

/* These return what follows the value, or NULL. */
static const char *count_value(struct count *count, const char *at, const struct cost_member *member,
                               uint32_t depth);

/* With contexts there is one list, so the number in a key makes no difference. */
static const void *find_list(const struct count *count, struct str key)
{
    const struct program_range lists = count->entity_fetch->lists;
    uint32_t index = 0;
    for (size_t i = strlen(PROGRAM_LIST_KEY "_"); i < key.len; i++)
        index = index * 10 + (uint32_t)(key.ptr[i] - '0');
    return lists.count > 0 && str_starts_with(key, STR(PROGRAM_LIST_KEY))
               ? &count->model->program->lists.items[lists.first + index % lists.count]
               : NULL;
}

static const char *count_members(struct count *count, const char *at, const void *scope, uint32_t depth)
{
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &count->decoded, &key);
        if (!at)
            return NULL;
        struct cost_member entities = { .object_weight = 1, .arguments = COST_NONE };
        const struct cost_member *member = &entities;
        if (scope == count->entity_fetch)
            entities.inner = find_list(count, key);
        else
            member = map_get(&count->model->members, scope, key);
        if (member && member->arguments != COST_NONE)
            count->cost += count->argument_costs[member->arguments];
        at = member ? count_value(count, at, member, depth) : json_scan_value(at);
    }
    return at;
}

static const char *count_value(struct count *count, const char *at, const struct cost_member *member,
                               uint32_t depth)
{
    if (depth == MAX_DEPTH)
        return NULL;
    if (*at == '[') {
        for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'))
            at = count_value(count, at, member, depth + 1);
        return at;
    }
    bool is_object = *at == '{' && member->inner;
    count->cost += is_object ? member->object_weight : member->other_weight;
    return is_object ? count_members(count, at, member->inner, depth + 1) : json_scan_value(at);
}

static double count_data(struct count *count, struct str json, const void *scope)
{
    const char *at = json_scan_space(utf8_skip_mark(json).ptr);
    for (bool more = *at == '{' && json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        at = json_scan_key(at, &count->decoded, &key);
        if (at)
            at = *at == '{' && str_equal(key, STR("data")) ? count_members(count, at, scope, 0)
                                                           : json_scan_value(at);
    }
    buffer_free(&count->decoded);
    return cost_bounded(count->cost);
}

double cost_of_answer(const struct cost_model *model, const double *argument_costs, uint32_t fetch,
                      struct str json)
{
    const struct program *program = model->program;
    const struct program_fetch *asked = &program->fetches.items[fetch];
    if (asked->root_target == PROGRAM_NONE)
        return count_data(&(struct count){ model, argument_costs, .entity_fetch = asked }, json, asked);
    return count_data(&(struct count){ .model = model, .argument_costs = argument_costs }, json,
                      &program->shapes.items[program->targets.items[asked->root_target].shape]);
}

double cost_of_response(const struct cost_model *model, const double *argument_costs, struct str json)
{
    return count_data(&(struct count){ .model = model, .argument_costs = argument_costs }, json,
                      &model->program->tables.items[PROGRAM_ROOT_TABLE]);
}
