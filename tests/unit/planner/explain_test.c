#include "planner/explain/explain.h"

#include "base/json.h"
#include "tests/unit/executor/answers.h"

static struct str list(struct arena *arena, const char *query, bool is_plan, enum explain_format format)
{
    struct compiled compiled = test_compile(arena, str_from(query), "{\"t\":\"x\"}");
    if (!compiled.program)
        fail_msg("%s: %s", query, compiled.diag.message);
    struct buffer out = buffer_in(arena);
    if (is_plan)
        explain_plan(compiled.program, compiled.operation, format, &out);
    else
        explain_program(compiled.program, format, &out);
    compiled_free(&compiled);
    assert_true(buffer_terminate(&out));
    return buffer_str(&out);
}

static void a_plan_is_listed_as_text_and_as_json(void **state)
{
    (void)state;
    static const char query[] = "query($t: String) { echo(text: $t) all: items { rating } }";
    struct arena arena = { 0 };
    assert_true(script_text_is("text", list(&arena, query, true, EXPLAIN_TEXT),
                               "Fetch 1: a, step 1\n"
                               "  with $t = $t\n"
                               "  query ($t: String) {\n"
                               "    echo(text: $t)\n"
                               "    items {\n"
                               "      id\n"
                               "    }\n"
                               "  }\n"
                               "\n"
                               "Fetch 2: b, step 2, after 1\n"
                               "  at all[]: Item { id }\n"
                               "  query ($representations: [_Any!]!) {\n"
                               "    _entities(representations: $representations) {\n"
                               "      ... on Item {\n"
                               "        rating\n"
                               "        id\n"
                               "      }\n"
                               "    }\n"
                               "  }\n"));
    assert_true(
        script_text_is("JSON", list(&arena, "{ motto }", true, EXPLAIN_JSON),
                       "{'fetches':[{'id':1,'subgraph':'a','step':1,'after':[],'targets':[{'path':''}],"
                       "'contexts':[],'variables':{},'operation':'{\\n  motto\\n}\\n',"
                       "'reasons':[{'type':'Query','fields':[{'name':'motto'}]}],'inputs':[]}]}\n"));
    arena_free(&arena);
}

static void each_feature_shows(void **state)
{
    (void)state;
    static const struct {
        const char *query;
        bool is_plan;
        const char *part;
    } cases[] = {
        { "{ __typename }", true, "No fetches" },
        { "{ grid { rating } }", true, "at grid[][]: Item { id }\n" },
        { "{ item { rating } items { weight } }", true, "at items[]: Item { id } in _entities_1\n" },
        { "{ item { shipping stock } }", true, "after 1 and 2, only for objects that 3 leaves out\n" },
        { "{ item { noise } }", true,
          "{ id pets { ... on Cat { __typename lives } ... on Dog { __typename } " },
        { "{ pets { ... on Cat { toy { ...F } } ... on Dog { toy { ...F } } } } fragment F on Item { similar "
          "{ stock } }",
          true, "at pets[].toy.similar[] and elsewhere: Item { id }\n" },
        { "{ items { root { verdict } } }", true, "at items[].root\n" },
        { "{ shops { offers { price } } }", true, "context 0: 1 level up: { currency }\n" },
        { "{ item { rating } }", false,
          "\n  table 1 cells=2 untyped_branch=0\n    type 0 name=Item branch=0\n" },
        { "{ leaves { mood } }", false, "\"SECRET (hidden)\"" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct diag diag;
        struct str text = list(&arena, cases[i].query, cases[i].is_plan, EXPLAIN_TEXT);
        if (!strstr(text.ptr, cases[i].part))
            fail_msg("%s: no \"%s\" in\n%s", cases[i].query, cases[i].part, text.ptr);
        struct str json = list(&arena, cases[i].query, cases[i].is_plan, EXPLAIN_JSON);
        assert_non_null(json_member(json_parse(&arena, json, 20, &diag), STR("fetches")));
        arena_free(&arena);
    }
}

static void each_fetch_has_its_reasons(void **state)
{
    (void)state;
    static const struct {
        const char *query, *part;
    } cases[] = {
        { "{ all: items { rating } }", "\"reasons\":[{\"type\":\"Item\",\"path\":\"all[]\",\"key\":\"id\","
                                       "\"fields\":[{\"name\":\"rating\"}]}],"
                                       "\"inputs\":[{\"from\":1,\"field\":\"Item.id\",\"use\":\"key\"}]" },
        { "{ a: echo(text: \"a\") b: echo(text: \"b\") }",
          "\"fields\":[{\"name\":\"echo\"},{\"name\":\"echo\"}]" },
        { "{ item { shipping } }", "\"fields\":[{\"name\":\"weight\",\"only_for_fetches\":true}]" },
        { "{ item { shipping } }", "\"fields\":[{\"name\":\"shipping\",\"requires\":\"weight\"}]}],"
                                   "\"inputs\":[{\"from\":1,\"field\":\"Item.id\",\"use\":\"key\"},"
                                   "{\"from\":2,\"field\":\"Item.weight\",\"use\":\"requires\"}]" },
        { "{ shops { offers { price } } }", "{\"from\":1,\"field\":\"currency\",\"use\":\"context\"}" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct str json = list(&arena, cases[i].query, true, EXPLAIN_JSON);
        if (!strstr(json.ptr, cases[i].part))
            fail_msg("%s: no %s in\n%s", cases[i].query, cases[i].part, json.ptr);
        arena_free(&arena);
    }
}

static void a_plan_is_drawn_in_mermaid(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    assert_string_equal(list(&arena, "{ _a_b: items { shipping } }", true, EXPLAIN_MERMAID).ptr,
                        "flowchart TD\n"
                        "  fetch1[\"Fetch 1, <b>a</b><br/>Query { items }\"]\n"
                        "  fetch2[\"Fetch 2, <b>b</b><br/>Item { weight } at #95;a_b[]\"]\n"
                        "  fetch3[\"Fetch 3, <b>c</b><br/>Item { shipping } at #95;a_b[]\"]\n"
                        "  fetch1 -->|\"key Item.id\"| fetch2\n"
                        "  fetch1 -->|\"key Item.id\"| fetch3\n"
                        "  fetch2 -->|\"requires Item.weight\"| fetch3\n");
    assert_string_equal(list(&arena, "{ __typename }", true, EXPLAIN_MERMAID).ptr,
                        "flowchart TD\n  router[\"No fetches. The router answers this itself.\"]\n");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_is_listed_as_text_and_as_json),
        cmocka_unit_test(each_feature_shows),
        cmocka_unit_test(each_fetch_has_its_reasons),
        cmocka_unit_test(a_plan_is_drawn_in_mermaid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
