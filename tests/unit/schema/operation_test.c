#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/json.h"
#include "schema/coercion.h"
#include "tests/unit/schema/kitchen.h"

static void refusals_have_their_codes(void **state)
{
    (void)state;
    static const char two[] = "query A { ping } query B { ping }";
    static const struct {
        const char *document, *name, *code;
        uint32_t max_tokens;
        int64_t max_steps;
    } cases[] = {
        { "{ ping", NULL, CODE_PARSING_FAILED, 100, 1000 },
        { "", NULL, CODE_PARSING_FAILED, 100, 1000 },
        { "{ pong }", "Other", CODE_GRAPHQL_VALIDATION_FAILED, 100, 1000 },
        { two, NULL, CODE_GRAPHQL_VALIDATION_FAILED, 100, 1000 },
        { two, "C", CODE_UNKNOWN_OPERATION_NAME, 100, 1000 },
        { "{ ping }", "A", CODE_UNKNOWN_OPERATION_NAME, 100, 1000 },
        { "{ ping }", "", CODE_UNKNOWN_OPERATION_NAME, 100, 1000 },
        { "{ __schema { description } }", NULL, CODE_INTROSPECTION_DISABLED, 100, 1000 },
        { two, "A", CODE_OPERATION_TOO_COMPLEX, 5, 1000 },
        { two, "A", CODE_OPERATION_TOO_COMPLEX, 100, 5 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct request_errors errors = { .arena = &arena };
        struct operation_options options = { .parse = { cases[i].max_tokens, 100 },
                                             .max_steps = cases[i].max_steps };
        struct str name = cases[i].name ? str_from(cases[i].name) : (struct str){ 0 };
        assert_null(
            operation_prepare(kitchen_schema(), str_from(cases[i].document), name, &options, &errors));
        assert_int_equal(errors.count, 1);
        assert_string_equal(errors.first->code, cases[i].code);
        arena_free(&arena);
    }
}

static void names_are_bound(void **state)
{
    (void)state;
    const struct schema *schema = kitchen_schema();
    const struct schema_type *named = schema_find_type(schema, STR("Named"));
    const struct schema_type *soup = schema_find_type(schema, STR("Soup"));
    struct operation *operation = kitchen_operation(
        "{ named { __typename @skip(if: false) ... { name } ...F } } fragment F on Soup { salt }");
    struct ast_selection *const *inner =
        operation->definition->selection_set->selections.items[0]->selection_set->selections.items;

    assert_ptr_equal(inner[0]->field, schema->typename_field);
    assert_ptr_equal(inner[0]->directives.items[0]->definition, schema->skip);
    assert_null(inner[1]->type);
    assert_ptr_equal(inner[1]->selection_set->selections.items[0]->type, named);
    assert_ptr_equal(inner[2]->type, soup);
    assert_ptr_equal(inner[2]->fragment->selection_set->selections.items[0]->field,
                     schema_find_field(schema, soup, STR("salt")));
    operation_free(operation);
}

static void variables_are_described(void **state)
{
    (void)state;
    struct operation *operation = kitchen_operation(
        "query($plain: Int, $if: Boolean = true, $name: String!, $old: Boolean, $step: Int, $id: ID = 1) {"
        "  take(int: $plain, span: {from: 1, step: $step}, pick: {id: $id}) ...F"
        "} fragment F on Query { __type(name: $name) @skip(if: $if) { enumValues(includeDeprecated: $old) { "
        "name } } }");
    static const struct {
        const char *name, *default_json;
        bool decides_shape, is_condition, null_is_error;
    } expected[] = {
        { "plain", "", false, false, false }, { "if", "true", true, true, true },
        { "name", "", true, false, false },   { "old", "", true, false, false },
        { "step", "", false, false, true },   { "id", "\"1\"", false, false, true },
    };
    assert_int_equal(operation->variables.count, COUNT_OF(expected));
    VEC_EACH (variable, operation->variables) {
        assert_ptr_equal(operation_find_variable(operation, str_from(expected[variable_index].name)),
                         variable);
        assert_int_equal(variable->index, variable_index);
        assert_string_equal(str_bytes(variable->default_json), expected[variable_index].default_json);
        assert_int_equal(variable->decides_shape, expected[variable_index].decides_shape);
        assert_int_equal(variable->is_condition, expected[variable_index].is_condition);
        assert_int_equal(variable->null_is_error, expected[variable_index].null_is_error);
    }
    operation_free(operation);
}

#ifdef MEMORY_FAULT_INJECTION
/* Returns whether the request was judged. */
static bool judge(const char *document, const struct json_value *variables, bool is_valid)
{
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation_options options = kitchen_options();
    struct variable_values values;
    struct operation *operation =
        operation_prepare(kitchen_schema(), str_from(document), (struct str){ 0 }, &options, &errors);
    bool is_accepted = operation && coerce_variables(operation, variables, &arena, &values, &errors);
    assert_true(errors.out_of_memory ? !is_accepted
                                     : is_accepted == is_valid && (errors.count == 0) == is_valid);
    operation_free(operation);
    arena_free(&arena);
    return !errors.out_of_memory;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    static const struct {
        const char *document;
        bool is_valid;
    } cases[] = {
        { "query($v: [Order!], $d: Meal = {}) { take(orders: $v, meal: $d) cook { x: age ...F } self { x: "
          "ping } }"
          "fragment F on Cook { name }",
          true },
        { "query($v: [Span], $w: Int!) { take(json: [$v, $w]) }", false },
        { "{ pong cook { x: name } cook { x: age } take(int: [1]) ...F } fragment F on Query { ping ping: "
          "take }",
          false },
    };
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *variables =
        json_parse(&arena, STR("{\"v\":{\"span\":{\"from\":1.0}}}"), 9, &diag);
    kitchen_schema();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t nth = 1;; nth++) {
            memory_fail_at(nth);
            bool was_judged = judge(cases[i].document, variables, cases[i].is_valid);
            if (memory_fault_pending()) {
                assert_true(was_judged && nth > 10);
                break;
            }
        }
        memory_fail_at(0);
    }
    arena_free(&arena);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refusals_have_their_codes),
        cmocka_unit_test(names_are_bound),
        cmocka_unit_test(variables_are_described),
#ifdef MEMORY_FAULT_INJECTION
        cmocka_unit_test(any_allocation_may_fail),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
