#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/json.h"
#include "schema/coercion.h"
#include "tests/unit/schema/kitchen.h"

/* In these tables ' stands for ", and in a template ~ for the edge of a hole. */

#define ABSENT NULL

static const struct variable_case {
    const char *type, *given;
    const char *result; /* the JSON, or ! and the end of the message */
} variable_cases[] = {
    { "Int", ABSENT, "" },
    { "Int", "null", "null" },
    { "Int = 3", ABSENT, "3" },
    { "Int = 3", "null", "null" },
    { "Int! = 3", ABSENT, "3" },
    { "Int!", ABSENT, "!Variable '$v' of required type 'Int!' was not provided." },
    { "Int! = 3", "null", "!Variable '$v' of non-null type 'Int!' must not be null." },
    { "Int", "-2147483648", "-2147483648" },
    { "Int", "2147483647", "2147483647" },
    { "Int", "1.0", "1" },
    { "Int", "-0", "0" },
    { "Int", "-0.0e99999999999999999999", "0" },
    { "Int", "-1.50E+2", "-150" },
    { "Int", "1200e-2", "12" },
    { "Int", "0.0012e4", "12" },
    { "Int", "2147483648", "!Int cannot represent non 32-bit signed integer value: 2147483648" },
    { "Int", "-2147483649", "!Int cannot represent non 32-bit signed integer value: -2147483649" },
    { "Int", "18446744073709551617", "!non 32-bit signed integer value: 18446744073709551617" },
    { "Int", "1e99999999999999999999", "!value: 1e99999999999999999999" },
    { "Int", "1.5", "!Variable '$v' got invalid value 1.5; Int cannot represent non-integer value: 1.5" },
    { "Int", "'1'", "!Int cannot represent non-integer value: '1'" },
    { "Int", "[1]", "!Int cannot represent non-integer value: [1]" },
    { "Float", "0.30000000000000004", "0.30000000000000004" },
    { "Float", "1.7976931348623158e308", "1.7976931348623158e308" },
    { "Float", "1.7976931348623159e308", "!non numeric value: 1.7976931348623159e308" },
    { "Float", "-1e309", "!Float cannot represent non numeric value: -1e309" },
    { "Float", "'1'", "!Float cannot represent non numeric value: '1'" },
    { "String", "'a\\n\\u00e9'", "'a\\n\\u00e9'" },
    { "String", "1", "!String cannot represent a non string value: 1" },
    { "Boolean", "false", "false" },
    { "Boolean", "0", "!Boolean cannot represent a non boolean value: 0" },
    { "ID", "'007'", "'007'" },
    { "ID", "-123456789012345678901234567890", "'-123456789012345678901234567890'" },
    { "ID", "1.0e2", "'100'" },
    { "ID", "1.5", "!ID cannot represent a non-string and non-integer value: 1.5" },
    { "ID", "1e999999999", "!non-integer value: 1e999999999" },
    { "Heat", "'LOW'", "'LOW'" },
    { "Heat", "'\\u004cOW'", "'LOW'" },
    { "Heat = HIGH", ABSENT, "'HIGH'" },
    { "Heat", "'low'", "!Value 'low' does not exist in 'Heat' enum. Did you mean the enum value 'LOW'?" },
    { "Heat", "'SECRET'", "!Value 'SECRET' does not exist in 'Heat' enum." },
    { "Heat", "1", "!Enum 'Heat' cannot represent non-string value: 1." },
    { "Json", "{ 'a b' : [ 12345678901234567890123.0 , null ] }",
      "{'a b':[12345678901234567890123.0,null]}" },
    { "[Int]", "[ 1, null, 2.0 ]", "[1,null,2]" },
    { "[[Int]]", "1", "[[1]]" },
    { "[[Int]]", "[1, [2], null]", "[[1],[2],null]" },
    { "[Json]", "[[1], 2]", "[[1],2]" },
    { "[Int!]", "[1, null]", "!null at 'v[1]'; Expected non-nullable type 'Int!' not to be null." },
    { "Span", "{'from': 1}", "{'from':1\t,'to':9\t,'step':1}" },
    { "Span", "{'to': null, '\\u0066rom': 1}", "{'to':null,'from':1\t,'step':1}" },
    { "Span", "{}", "!Field 'from' of required type 'Int!' was not provided." },
    { "Span", "{'form': 1}", "!Field 'form' is not defined by type 'Span'. Did you mean 'from'?" },
    { "Span", "[]", "!Expected type 'Span' to be an object." },
    { "Order", "{'more': {'heat': 'LOW'}}", "{'more':[{'heat':['LOW']}]}" },
    { "Order", "{'more': [{}, {'dish': 1}]}",
      "!1 at 'v.more[1].dish'; String cannot represent a non string value: 1" },
    { "Order", "{'secret': 1}", "!Field 'secret' is not defined by type 'Order'." },
    { "Meal", "{}", "{\t'order':{\t'span':{\t'from':0\t,'to':9\t,'step':1}\t,'heat':['LOW']}}" },
    { "[Wide]", "[{'needed': 1}, {'usual': 8, 'needed': 2}]",
      "[{'needed':1\t,'usual':'7'},{'usual':'8','needed':2}]" },
    { "Wide", "{'a': 1}", "!Field 'needed' of required type 'Int!' was not provided." },
    { "Pick", "{'id': 1}", "{'id':'1'}" },
    { "Pick", "{}", "!Exactly one key must be specified for OneOf type 'Pick'." },
    { "Pick", "{'id': 1, 'name': null}", "!Exactly one key must be specified for OneOf type 'Pick'." },
    { "Pick", "{'id': null}", "!at 'v.id'; Field 'id' must be non-null." },
};

static const struct literal_case {
    const char *variable, *given, *argument;
    const char *result; /* the template; empty if it is absent, and ! if it is invalid */
} literal_cases[] = {
    { NULL, ABSENT, "int: -0", "0" },
    { NULL, ABSENT, "float: 1.5e3", "1.5e3" },
    { NULL, ABSENT, "id: 123456789012345678901234567890", "'123456789012345678901234567890'" },
    { NULL, ABSENT, "string: '\\u0001\\u{e9}\\n\\''", "'\\u0001\xc3\xa9\\n\\''" },
    { NULL, ABSENT, "string: '''\n  a\n   b\n'''", "'a\\n b'" },
    { NULL, ABSENT, "json: {a: [B, true, null, 1.0], b: {}}", "{'a':['B',true,null,1.0],'b':{}}" },
    { NULL, ABSENT, "grid: 1", "[[1]]" },
    { NULL, ABSENT, "grid: [1, [2, 3], null]", "[[1],[2,3],null]" },
    { NULL, ABSENT, "orders: {span: {step: 2, from: 1}}", "[{'span':{'step':2,'from':1\t,'to':9}}]" },
    { "Int", "1", "int: $v", "~0~" },
    { "Int", "null", "int: $v", "~0~" },
    { "Int", ABSENT, "int: $v", "" },
    { "Int", ABSENT, "ints: [1, $v]", "[1,null]" },
    { "Int", ABSENT, "json: {a: $v, b: [$v]}", "{'b':[null]}" },
    { "Int", "1", "json: {a: $v}", "{'a':~0~}" },
    { "String", ABSENT, "order: {dish: $v, heat: LOW}", "{'heat':['LOW']}" },
    { "Int", ABSENT, "span: {step: $v, from: 1}", "{'from':1\t,'to':9\t,'step':1}" },
    { "Int", "null", "span: {to: $v, from: 1}", "{'to':~0~,'from':1\t,'step':1}" },
    { "Int", "null", "span: {step: $v, from: 1}", "!" },
    { "Int = 1", "null", "grid: [[$v]]", "!" },
    { "ID = 1", "null", "pick: {id: $v}", "!" },
};

struct request {
    struct arena arena;
    struct operation *operation;
    struct variable_values values;
    struct request_errors errors;
    const struct json_value *given;
};

__attribute__((format(printf, 2, 3))) static struct str spell(struct request *request, const char *format,
                                                              ...)
{
    struct buffer text = buffer_in(&request->arena);
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    assert_true(buffer_terminate(&text));
    for (char *at = text.data; *at; at++)
        *at = (char)(*at == '\'' ? '"' : *at == '~' ? COERCION_HOLE : *at);
    return buffer_str(&text);
}

/* `given` is the value of $v. */
static bool submit(struct request *request, struct str document, const char *given)
{
    struct diag diag;
    request->operation = kitchen_operation(document.ptr);
    request->errors.arena = &request->arena;
    if (given) {
        request->given =
            json_parse(&request->arena, spell(request, "{'v': %s, 'other': 1}", given), 99, &diag);
        assert_non_null(request->given);
    }
    return coerce_variables(request->operation, request->given, &request->arena, &request->values,
                            &request->errors);
}

static void finish(struct request *request)
{
    operation_free(request->operation);
    arena_free(&request->arena);
}

static void variables_are_coerced(void **state)
{
    (void)state;
    for (const struct variable_case *row = variable_cases; row < variable_cases + COUNT_OF(variable_cases);
         row++) {
        struct request request = { 0 };
        bool is_valid =
            submit(&request, spell(&request, "query($v: %s) { take(json: [$v]) }", row->type), row->given);
        struct str got = is_valid ? request.values.json[0] : request.errors.first->message;
        bool agrees = row->result[0] == '!'
                          ? !is_valid && str_ends_with(got, spell(&request, "%s", row->result + 1))
                          : is_valid && str_equal(got, spell(&request, "%s", row->result));
        if (!agrees)
            fail_msg("%s given %s: expected %s, got %.*s", row->type, row->given ? row->given : "nothing",
                     row->result, STR_ARG(got));
        if (!is_valid) {
            assert_string_equal(request.errors.first->code, CODE_INVALID_VARIABLE);
            assert_int_equal(request.errors.first->offsets[0], strlen("query("));
        }
        finish(&request);
    }
}

static void literals_become_templates(void **state)
{
    (void)state;
    for (const struct literal_case *row = literal_cases; row < literal_cases + COUNT_OF(literal_cases);
         row++) {
        struct request request = { 0 };
        struct str document =
            row->variable ? spell(&request, "query($v: %s) { take(%s) }", row->variable, row->argument)
                          : spell(&request, "{ take(%s) }", row->argument);
        assert_true(submit(&request, document, row->given));
        const struct ast_selection *field = request.operation->definition->selection_set->selections.items[0];
        struct ast_argument argument = field->arguments.items[0];
        struct buffer out = buffer_in(&request.arena);
        enum literal_outcome outcome =
            coerce_literal(request.operation, request.values, argument.value,
                           schema_find_argument(&field->field->arguments, argument.name.text)->type, &out);
        struct str got = outcome == LITERAL_INVALID ? STR("!") : buffer_str(&out);
        if (!str_equal(got, spell(&request, "%s", row->result)) ||
            (outcome == LITERAL_ABSENT) != (got.len == 0))
            fail_msg("%s: expected %s, got %.*s", document.ptr, row->result, STR_ARG(got));
        finish(&request);
    }
}

static void a_condition_may_not_be_null(void **state)
{
    (void)state;
    struct request request = { 0 };
    assert_false(submit(&request, STR("query($v: Boolean = true) { ping @skip(if: $v) }"), "null"));
    assert_string_equal(
        request.errors.first->message.ptr,
        "Variable \"$v\" of type \"Boolean\" must not be null, because @skip or @include takes it.");
    finish(&request);
}

static void a_canonical_value_is_borrowed(void **state)
{
    (void)state;
    struct request request = { 0 };
    assert_true(submit(&request, STR("query($v: String!) { take(string: $v) }"), "'text'"));
    assert_ptr_equal(request.values.json[0].ptr, request.given->first->raw.ptr);
    finish(&request);
}

static void many_variables_give_few_errors(void **state)
{
    (void)state;
    struct request request = { 0 };
    struct buffer definitions = buffer_in(&request.arena), uses = buffer_in(&request.arena);
    for (int i = 0; i < 200; i++) {
        buffer_format(&definitions, "$v%d: Int! ", i);
        buffer_format(&uses, "$v%d ", i);
    }
    assert_false(submit(
        &request,
        spell(&request, "query($v: ID! %s) { take(id: $v, ints: [%s]) }", definitions.data, uses.data), "1"));
    assert_int_equal(request.errors.count, 50);
    assert_non_null(strstr(request.errors.first->message.ptr, "$v0"));
    finish(&request);
}

static void coercion_cannot_swell_a_request_without_bound(void **state)
{
    (void)state;
    static const struct {
        const char *type, *item;
        int count;
    } cases[] = { { "Meal", "{}", 600 * 1000 }, { "ID", "1e308", 100 * 1000 } };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request request = { 0 };
        struct buffer items = buffer_in(&request.arena);
        for (int n = 0; n < cases[i].count; n++) {
            buffer_append_char(&items, n == 0 ? '[' : ',');
            buffer_append(&items, str_from(cases[i].item));
        }
        buffer_append_char(&items, ']');
        assert_true(buffer_terminate(&items));
        assert_false(submit(&request, spell(&request, "query($v: [%s]) { take(json: [$v]) }", cases[i].type),
                            items.data));
        assert_string_equal(request.errors.first->code, CODE_OPERATION_TOO_COMPLEX);
        finish(&request);
    }
}

static void a_large_variable_that_needs_no_change_takes_no_memory(void **state)
{
    (void)state;
    struct buffer body = { 0 };
    buffer_append(&body, STR("{\"variables\":{\"v\":[{}"));
    for (int i = 0; i < 20000; i++)
        buffer_format(
            &body, ",{\"heat\":[\"LOW\"],\"dish\":\"é\\n\",\"span\":{\"from\":%d,\"to\":null,\"step\":-2}}",
            i);
    buffer_append(&body, STR("]}}"));
    assert_true(buffer_terminate(&body));

    struct arena arena = { 0 };
    struct diag diag;
    struct variable_values values;
    struct operation *operation = kitchen_operation("query($v: [Order!]) { take(orders: $v) }");
    const struct json_value *given = json_parse_request(&arena, buffer_str(&body), 8, &diag)->first;
    assert_true(
        coerce_variables(operation, given, &arena, &values, &(struct request_errors){ .arena = &arena }));
    assert_true(str_equal(values.json[0], given->first->raw));
    assert_true(arena.size < body.len / 100);
    operation_free(operation);
    arena_free(&arena);
    buffer_free(&body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_variable_that_needs_no_change_takes_no_memory),
        cmocka_unit_test(variables_are_coerced),
        cmocka_unit_test(literals_become_templates),
        cmocka_unit_test(a_condition_may_not_be_null),
        cmocka_unit_test(a_canonical_value_is_borrowed),
        cmocka_unit_test(many_variables_give_few_errors),
        cmocka_unit_test(coercion_cannot_swell_a_request_without_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
