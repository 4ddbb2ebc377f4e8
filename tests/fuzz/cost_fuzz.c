/* Reads an operation, its variables and an answer, with a NUL after each of the first two. Whatever can be
 * planned must get a cost, of which no subgraph's share is negative or greater than the ceiling. */
#include <stdlib.h>

#include "base/json.h"
#include "router/config/config.h"
#include "router/core/generation.h"
#include "router/features/cost/model.h"
#include "schema/schema.h"
#include "tests/fuzz/fuzz.h"

static const char supergraph[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION)"
    "  @link(url: \"https://specs.apollo.dev/cost/v0.1\", import: [\"@listSize\"]) { query: Query mutation: "
    "Mutation }"
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://127.0.0.1:1/\")"
    "  B @join__graph(name: \"b\", url: \"http://127.0.0.1:1/\") }"
    "scalar Any @cost(weight: 3)"
    "input In { n: Int = 2 @cost(weight: -5) ids: [ID] and: [In] in: In any: Any }"
    "type Query @join__type(graph: A) { u: U page(in: In, n: Int = 1): Page @listSize("
    "  slicingArguments: [\"n\", \"in.n\", \"in.in.ids\"], sizedFields: [\"ts\", \"page { ts }\"]) }"
    "type Mutation @join__type(graph: A) { t(any: Any): T }"
    "type Page @join__type(graph: A) { ts: [T] page: Page }"
    "union U @join__type(graph: A) = T | Page "
    "type T @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\") @cost(weight: 2) { id: ID!"
    "  any: Any @join__field(graph: A) @join__field(graph: B, external: true)"
    "  ts(n: Int, in: In): [[T]] @join__field(graph: B, requires: \"any\")"
    "    @listSize(assumedSize: 9, slicingArguments: [\"n\"], requireOneSlicingArgument: false) }";

static const char settings[] = "{limits: {parser_max_tokens: 500, max_planning_steps: 200000, max_depth: 9},"
                               " demand_control: {enabled: true, mode: enforce, strategy: {static_estimated:"
                               "   {list_size: 4, max: 9, subgraph: {all: {max: 5}}}}}}";

static const struct generation *the_generation(void)
{
    static struct generation *generation;
    struct diag diag;
    if (generation)
        return generation;
    struct schema *schema = schema_load(str_from(supergraph), &diag);
    struct config *config = config_load(str_from(settings), feature_tables, NULL, &diag);
    struct generation_build build = { .inputs = &(struct inputs){ .schema = schema, .config = config } };
    if (!schema || !config || !(generation = generation_create(&build)))
        abort();
    return generation;
}

static void check_cost(double cost)
{
    if (!(cost >= 0 && cost <= COST_CEILING))
        abort();
}

static void weigh(const struct plan_request *plan, const struct json_value *variables, struct str answer,
                  struct arena *arena)
{
    struct diag diag;
    struct program *program = plan_compile(plan, &diag);
    struct cost_model *model;
    if (program &&
        cost_model_compile(the_generation(), plan->operation, plan->values, program, &model) == GUARD_DONE) {
        struct cost_estimate estimate;
        if (cost_estimate(model, plan->operation, variables, NULL, GUARD_UNLIMITED, arena, &estimate) !=
            GUARD_DONE)
            abort();
        for (uint32_t i = 0; i < model->columns.count; i++)
            check_cost(estimate.columns[i]);
        struct buffer padded = buffer_in(arena);
        buffer_append(&padded, answer);
        for (uint32_t i = 0; i < program->fetches.count && buffer_terminate(&padded); i++)
            check_cost(cost_of_answer(model, estimate.argument_costs, i, buffer_str(&padded)));
        cost_model_free(model);
    }
    program_release(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct generation *generation = the_generation();
    struct str rest = { (const char *)data, size };
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation *operation = operation_prepare(
        generation->schema, str_cut(&rest, '\0'), (struct str){ 0 }, &generation->operation_options, &errors);
    struct diag diag;
    const struct json_value *variables = json_parse(&arena, str_cut(&rest, '\0'), 32, &diag);
    if (variables && variables->kind != JSON_KIND_OBJECT)
        variables = NULL;
    struct plan_request plan = { .operation = operation, .options = &generation->plan_options };
    if (operation && coerce_variables(operation, variables, &arena, &plan.values, &errors))
        weigh(&plan, variables, rest, &arena);
    operation_free(operation);
    arena_free(&arena);
    return 0;
}
