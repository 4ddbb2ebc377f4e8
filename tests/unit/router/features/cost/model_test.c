/* The estimated and the actual cost of operations, by the rules of the manual. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/json.h"
#include "router/config/config.h"
#include "router/core/generation.h"
#include "router/features/cost/model.h"
#include "schema/schema.h"

static const char supergraph[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION)"
    "  @link(url: \"https://specs.apollo.dev/cost/v0.1\", import: [\"@cost\", \"@listSize\"])"
    "  { query: Query mutation: Mutation }"
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://127.0.0.1:1/\")"
    "  B @join__graph(name: \"b\", url: \"http://127.0.0.1:1/\") }"
    "input Filter { word: String @cost(weight: 2) and: [Filter] first: Int }"
    "type Query @join__type(graph: A) { book(filter: Filter): Book all: [Book] item: Item"
    "  books(first: Int, ids: [ID]): [Book] @listSize(slicingArguments: [\"first\", \"ids\"])"
    "  few(first: Int): [Book]"
    "    @listSize(assumedSize: 7, slicingArguments: [\"first\"], requireOneSlicingArgument: false)"
    "  page(filter: Filter = { first: 20 }): Page"
    "    @listSize(slicingArguments: [\"filter.first\"], sizedFields: [\"books\"]) }"
    "type Mutation @join__type(graph: A) { add: Book }"
    "type Page @join__type(graph: A) { books: [Book] }"
    "union Item @join__type(graph: A) = Book | Page "
    "type Book @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\") { id: ID!"
    "  sales: Int @join__field(graph: A) @cost(weight: 5)"
    "  mass: Int @join__field(graph: A) @join__field(graph: B, external: true) @cost(weight: 3)"
    "  postage: Int @join__field(graph: B, requires: \"mass\") @cost(weight: 2)"
    "  sequels(first: Int): [Book] @join__field(graph: A) @listSize(slicingArguments: [\"first\"]) }";

#define SETTINGS(mode)                                                                                       \
    "demand_control: {enabled: true, mode: enforce, strategy: {static_estimated: {list_size: 4, max: 9, "    \
    "actual_cost_mode: " mode ", subgraph: {subgraphs: {b: {max: 5}}}}}}"

static struct generation *by_subgraph, *by_response;

struct costing {
    struct arena arena;
    struct operation *operation;
    struct cost_model *model;
    struct cost_estimate estimate;
};

static struct generation *generation_with(const char *settings)
{
    struct diag diag;
    struct inputs inputs = { .schema = schema_load(str_from(supergraph), &diag) };
    if (!inputs.schema || !(inputs.config = config_load(str_from(settings), feature_tables, NULL, &diag)))
        fail_msg("%s", diag.message);
    struct generation *generation = generation_create(&(struct generation_build){ .inputs = &inputs });
    assert_non_null(generation);
    return generation;
}

static int set_up(void **state)
{
    (void)state;
    by_subgraph = generation_with(SETTINGS("by_subgraph"));
    by_response = generation_with(SETTINGS("by_response_shape"));
    return 0;
}

/* `variables` is JSON or NULL. */
static struct costing estimate(const struct generation *generation, const char *query, const char *variables)
{
    struct costing costing = { 0 };
    struct diag diag;
    struct request_errors errors = { .arena = &costing.arena };
    const struct json_value *given =
        variables ? json_parse(&costing.arena, str_from(variables), 8, &diag) : NULL;
    costing.operation = operation_prepare(generation->schema, str_from(query), (struct str){ 0 },
                                          &generation->operation_options, &errors);
    struct plan_request plan = { .operation = costing.operation, .options = &generation->plan_options };
    assert_non_null(costing.operation);
    assert_true(coerce_variables(costing.operation, given, &costing.arena, &plan.values, &errors));
    struct program *program = plan_compile(&plan, &diag);
    assert_non_null(program);
    assert_int_equal(cost_model_compile(generation, costing.operation, plan.values, program, &costing.model),
                     GUARD_DONE);
    program_release(program);
    assert_int_equal(cost_estimate(costing.model, costing.operation, given, NULL, GUARD_UNLIMITED,
                                   &costing.arena, &costing.estimate),
                     GUARD_DONE);
    return costing;
}

static void costing_free(struct costing *costing)
{
    cost_model_free(costing->model);
    operation_free(costing->operation);
    arena_free(&costing->arena);
}

static void estimates_follow_weights_sizes_and_arguments(void **state)
{
    (void)state;
    static const struct {
        double cost;
        const char *query, *variables;
    } cases[] = {
        { 0, "{ __typename }", NULL },
        { 6, "{ book { id sales } }", NULL },
        { 6, "{ book { sales } book { sales } }", NULL },
        { 1, "{ book { id sales @skip(if: true) } }", NULL },
        { 24, "{ all { sales } }", NULL },
        { 18, "{ books(first: 3) { sales } }", NULL },
        { 18, "query($n: Int) { books(first: $n) { sales } }", "{\"n\":3}" },
        { 2, "query($n: Int = 2) { books(first: $n) { id } }", NULL },
        { 3, "{ books(ids: [1, 2, 3]) { id } }", NULL },
        { 7, "{ few { id } }", NULL },
        { 7, "{ few(first: -1) { id } }", NULL },
        { 21, "{ page { books { id } } }", NULL },
        { 5, "query($f: Filter) { page(filter: $f) { books { id } } }", "{\"f\":{\"first\":3}}" },
        { 7, "{ book(filter: { word: \"a\", and: [{ word: \"b\" }] }) { id } }", NULL },
        { 6, "{ item { ... on Book { sales } ... on Page { books { id } } } }", NULL },
        { 6, "{ book { postage } }", NULL },
        { 6, "{ book { mass postage } }", NULL },
        { 11, "mutation { add { id } }", NULL },
        { COST_CEILING, "query($n: Int) { books(first: $n) { sequels(first: $n) { id } } }",
          "{\"n\":2000000000}" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct costing costing = estimate(by_subgraph, cases[i].query, cases[i].variables);
        if (costing.estimate.columns[0] != cases[i].cost || costing.estimate.unsliced)
            fail_msg("%s costs %g", cases[i].query, costing.estimate.columns[0]);
        costing_free(&costing);
    }
}

static void a_field_needs_exactly_one_slicing_argument(void **state)
{
    (void)state;
    static const char *const queries[] = {
        "{ books { id } }",
        "{ books(first: 1, ids: [1]) { id } }",
        "query($n: Int) { books(first: $n) { id } }",
        "query($n: Int) { books { id } few(first: $n) { id } }",
    };
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        struct costing costing = estimate(by_subgraph, queries[i], NULL);
        assert_non_null(costing.estimate.unsliced);
        assert_true(str_equal(costing.estimate.unsliced->element.name, STR("books")));
        costing_free(&costing);
    }
}

static void a_subgraph_with_a_maximum_has_its_own_share(void **state)
{
    (void)state;
    struct costing costing = estimate(by_subgraph, "{ all { postage } }", NULL);
    assert_int_equal(costing.model->columns.count, 2);
    assert_float_equal(costing.estimate.columns[0], 4 * (1 + 3 + 2), 0);
    assert_float_equal(costing.estimate.columns[1], 4 * 2, 0);
    costing_free(&costing);
}

static struct str padded(struct costing *costing, const char *json)
{
    struct buffer text = buffer_in(&costing->arena);
    buffer_append(&text, str_from(json));
    assert_true(buffer_terminate(&text));
    return buffer_str(&text);
}

static void the_actual_cost_counts_what_came_back(void **state)
{
    (void)state;
    static const struct {
        double cost;
        const char *json;
    } cases[] = {
        { 12, "{\"data\":{\"all\":[{\"sales\":1},{\"sales\":2}]}}" },
        { 6, "{\"errors\":[{}], \"data\": {\"other\":{},\"all\":[{\"s\\u0061les\":1}]}}" },
        { 0, "{\"data\":{\"all\":[]}}" },
        { 0, "{\"data\":null}" },
        { 6, "{\"data\":{\"all\":[{\"sales\":1}" },
        { 0, "<html>" },
    };
    struct costing answers = estimate(by_subgraph, "{ all { sales } }", NULL);
    struct costing responses = estimate(by_response, "{ all { sales } }", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct str json = padded(&answers, cases[i].json);
        assert_float_equal(cost_of_answer(answers.model, answers.estimate.argument_costs, 0, json),
                           cases[i].cost, 0);
        assert_float_equal(cost_of_response(responses.model, responses.estimate.argument_costs, json),
                           cases[i].cost, 0);
    }
    costing_free(&answers);
    costing_free(&responses);
}

static void each_entity_of_an_answer_costs_one(void **state)
{
    (void)state;
    struct costing costing = estimate(by_subgraph, "{ all { postage } }", NULL);
    struct str json = padded(&costing, "{\"data\":{\"_entities\":[{\"postage\":1},{\"postage\":2}]}}");
    assert_float_equal(cost_of_answer(costing.model, costing.estimate.argument_costs, 1, json), 2 * (1 + 2),
                       0);
    costing_free(&costing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(estimates_follow_weights_sizes_and_arguments),
        cmocka_unit_test(a_field_needs_exactly_one_slicing_argument),
        cmocka_unit_test(a_subgraph_with_a_maximum_has_its_own_share),
        cmocka_unit_test(the_actual_cost_counts_what_came_back),
        cmocka_unit_test(each_entity_of_an_answer_costs_one),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
