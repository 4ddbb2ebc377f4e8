#include "tests/unit/executor/answers.h"

static void fetches_start_when_they_can(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "no fetch", "{ __typename }", { { 0 } }, "{'__typename':'Query'}" },
        { "nothing selected", "{ motto @skip(if: true) }", { { 0 } }, "{}" },
        { "no barrier between steps",
          "{ verdict item { stock } }",
          { { "a", ONE_ITEM }, { "c", ENTITIES("{'stock':1}") }, { "b", DATA("'verdict':'v'") } },
          "{'verdict':'v','item':{'stock':1}}" },
        { "variables",
          "query($t: String) { echo(text: $t) }",
          { { "a", DATA("'echo':'e'"), ":'\\'hi\\''" } },
          "{'echo':'e'}",
          .variables = "{\"t\":\"\\\"hi\\\"\"}" },
        { "a null variable for a non-null argument",
          "query($n: Int = 2) { echo(size: $n) }",
          { { 0 } },
          "{'echo':null}",
          "echo: BAD_USER_INPUT",
          .variables = "{\"n\":null}" },
        { "a nested Query fills every row",
          "{ items { root { verdict } } }",
          { { "a", DATA("'items':[{'root':{'__typename':'Query'}},{'root':null},{'root':{'__typename':'Query'"
                        "}}]") },
            { "b", WITH_ERRORS("{'verdict':null}", BOOM("'verdict'")) } },
          "{'items':[{'root':{'verdict':null}},{'root':null},{'root':{'verdict':null}}]}",
          "items.0.root.verdict: boom; items.2.root.verdict: boom" },
        { "a nested Query without rows",
          "{ items { root { verdict } } }",
          { { "a", DATA("'items':[]") } },
          "{'items':[]}" },
        { "abandoned",
          "{ item { name rating shipping } }",
          { { "", ABANDON }, { "a", DATA("'item':{'name':'x','id':'1'}") } },
          "{'item':{'name':'x','rating':null,'shipping':null}}",
          "item.rating: LATE; item.shipping: LATE" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void mutations_stop_once_data_is_null(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "in order",
          "mutation { first second again: first }",
          { { "a", DATA("'first':1") }, { "b", DATA("'second':2") }, { "a", DATA("'first':3") } },
          "{'first':1,'second':2,'again':3}" },
        { "a nullable field fails",
          "mutation { optional second }",
          { { "a", DOWN }, { "b", DATA("'second':2") } },
          "{'optional':null,'second':2}",
          "optional: DOWN" },
        { "a non-null field fails",
          "mutation { first second again: first }",
          { { "a", DOWN } },
          "null",
          "first: DOWN" },
        { "the second is null",
          "mutation { first second again: first }",
          { { "a", DATA("'first':1") }, { "b", DATA("'second':null") } },
          "null",
          "second: " INVALID },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static enum execution_outcome outcome_of(const struct script *script)
{
    struct script_result result = script_run(script);
    assert_int_equal(result.response.len == 0, result.outcome == EXECUTION_TOO_LARGE);
    buffer_free(&result.response);
    return result.outcome;
}

static void the_size_limit_is_exact(void **state)
{
    (void)state;
    struct script script = { "size", "{ motto }", { { "a", DATA("'motto':'keep going'") } } };
    size_t size = strlen(script.steps[0].answer);
    for (script.max_response_bytes = 1; script.max_response_bytes <= size; script.max_response_bytes++)
        assert_int_equal(outcome_of(&script),
                         script.max_response_bytes < size ? EXECUTION_TOO_LARGE : EXECUTION_CLEAN);
}

static void append_repeated(struct buffer *out, const char *before, const char *item, const char *after)
{
    enum { REPEATS = 20000 };
    buffer_append(out, str_from(before));
    for (int i = 0; i < REPEATS; i++)
        buffer_format(out, "%s%s", i > 0 ? "," : "", item);
    buffer_append(out, str_from(after));
    assert_true(buffer_terminate(out));
}

/* Each case would take 400 million steps, from answers of a few hundred kilobytes. */
static void repeated_entities_cannot_multiply_work(void **state)
{
    (void)state;
    static const struct {
        const char *query, *before, *item, *after;
    } cases[] = {
        { "{ items { reviews { body } } }", "{'data':{'_entities':[{'reviews':[", "{'body':'x'}", "]}]}}" },
        { "{ items { reviews { body } stars } }", "{'data':{'_entities':[{'stars':null,'reviews':[",
          "{'body':'x'}", "]}]}}" },
        { "{ items { noise } }", "{'data':{'_entities':[{'pets':[", "{'__typename':'Dog'}", "]}]}}" },
        { "{ items { rating } }", "{'data':{'_entities':[null]},'errors':[", BOOM("'_entities',0,'rating'"),
          "]}" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer items = { 0 };
        struct buffer entity = { 0 };
        /* In two spellings, so that each has a row of its own. */
        append_repeated(&items, "{'data':{'items':[", "{'id':'1'},{'id': '1'}", "]}}");
        append_repeated(&entity, cases[i].before, cases[i].item, cases[i].after);
        struct script script = { cases[i].query,
                                 cases[i].query,
                                 { { "a", items.data }, { "b", entity.data } },
                                 .max_errors = 100,
                                 .max_response_bytes = 1 << 20 };
        assert_int_equal(outcome_of(&script), EXECUTION_TOO_LARGE);
        buffer_free(&items);
        buffer_free(&entity);
    }
}

static void many_entities_keep_their_own_data(void **state)
{
    (void)state;
    enum { ROWS = 3000, DISTINCT = 1000 };
    struct buffer items = { 0 };
    struct buffer entities = { 0 };
    struct buffer expected = { 0 };
    for (int i = 0; i < ROWS; i++) {
        buffer_format(&items, "%s{'id':'%d'}", i > 0 ? "," : "{'data':{'items':[", i % DISTINCT);
        buffer_format(&expected, "%s{'rating':%d}", i > 0 ? "," : "{'data':{'items':[", i % DISTINCT);
        if (i < DISTINCT)
            buffer_format(&entities, "%s{'rating':%d}", i > 0 ? "," : "{'data':{'_entities':[", i);
    }
    struct buffer *texts[] = { &items, &entities, &expected };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_format(texts[i], "]}}");
    struct script_result result = script_run(
        &(struct script){ "many", "{ items { rating } }", { { "a", items.data }, { "b", entities.data } } });
    assert_true(script_text_is("many", buffer_str(&result.response), expected.data));
    buffer_free(&result.response);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fetches_start_when_they_can),
        cmocka_unit_test(mutations_stop_once_data_is_null),
        cmocka_unit_test(the_size_limit_is_exact),
        cmocka_unit_test(repeated_entities_cannot_multiply_work),
        cmocka_unit_test(many_entities_keep_their_own_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
