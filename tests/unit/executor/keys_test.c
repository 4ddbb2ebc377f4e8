#include "tests/unit/executor/answers.h"

#define THREE_ITEMS DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'}]")
#define RATINGS(a, b) "{'items':[{'rating':" #a "},{'rating':" #b "}]}"

static void answers_go_to_the_entity_with_their_key(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "in another order",
          "{ items { rating } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES("{'rating':20,'id':'2'},{'id':'1','rating':10}"), "{rating id}" } },
          RATINGS(10, 20) },
        { "with repeats and children, after one that is in place",
          "{ items { similar { stock } } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'},{'id':'2'}]") },
            { "b", ENTITIES("{'similar':[{'id':'7'}],'id':'1'},{'similar':[],'id':'3'},{'similar':[{'id':'8'}"
                            "],'id':'2'}") },
            { "c", ENTITIES("{'stock':7},{'stock':8}"), "[" ITEM(7) "," ITEM(8) "]" } },
          "{'items':[{'similar':[{'stock':7}]},{'similar':[{'stock':8}]},{'similar':[]},{'similar':[{'stock':"
          "8}]}]}" },
        { "one is left out",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':20,'id':'2'}") } },
          RATINGS(null, 20),
          "items.0.rating: " MALFORMED },
        { "one that is not found comes last",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':20,'id':'2'},null") } },
          RATINGS(null, 20) },
        { "another's key",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':90,'id':'9'},{'rating':20,'id':'2'}") } },
          RATINGS(null, 20),
          "items.0.rating: " MALFORMED },
        { "a key that only starts alike",
          "{ item { rating } }",
          { { "a", DATA("'item':{'id':1}") }, { "b", ENTITIES("{'rating':90,'id':12}") } },
          "{'item':{'rating':null}}",
          "item.rating: " MALFORMED },
        { "one key twice",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':20,'id':'2'},{'rating':20,'id':'2'}") } },
          RATINGS(null, 20),
          "items.0.rating: " MALFORMED },
        { "no key among others that are out of place",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", ENTITIES("{'rating':20,'id':'2'},{'rating':10,'id':'1'},{'rating':5}") } },
          "{'items':[{'rating':10},{'rating':20},{'rating':null}]}",
          "items.2.rating: " MALFORMED },
        { "errors follow their entity",
          "{ items { rating } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("{'rating':null,'id':'2'},{'rating':10,'id':'1'}",
                                        BOOM("'_entities',0,'rating'")) } },
          RATINGS(10, null),
          "items.1.rating: boom" },
        { "with a broken character after them",
          "{ items { review { body } } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES("{'review':null,'id':'2'},{'review':{'body':'\xe9'},'id':'1'}") } },
          "{'items':[{'review':{'body':'\xef\xbf\xbd'}},{'review':null}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void keys_may_be_respelled_or_missing(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "a number, and an escape",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':10,'id':1},{'rating':20,'id':'\\u0032' }") } },
          RATINGS(10, 20) },
        { "case and padding, in another order",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'Ea '},{'id':'007'}]") },
            { "b", ENTITIES("{'rating':20,'id':7.0},{'rating':10,'id':'eA'}") } },
          RATINGS(10, 20) },
        { "a fraction's padding",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'0.50'},{'id':'02.5'}]") },
            { "b", ENTITIES("{'rating':20,'id':2.5},{'rating':10,'id':0.5}") } },
          RATINGS(10, 20) },
        { "beyond ASCII, in the answer or in what was sent",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'ș'},{'id':'ß'}]") },
            { "b", ENTITIES("{'rating':10,'id':'Ș'},{'rating':20,'id':'SS'}") } },
          RATINGS(10, 20) },
        { "in another case beyond ASCII, and in another order",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'Émile'},{'id':'Юля'}]") },
            { "b", ENTITIES("{'rating':20,'id':'юля'},{'rating':10,'id':'émile'}") } },
          RATINGS(10, 20) },
        { "beyond ASCII and not respelled, in another order",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'ș'},{'id':'ß'}]") },
            { "b", ENTITIES("{'rating':20,'id':'ß'},{'rating':10,'id':'ș'}") } },
          RATINGS(10, 20) },
        { "keys that differ only in case",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'a'},{'id':'A'}]") },
            { "b", ENTITIES("{'rating':20,'id':'A'},{'rating':10,'id':'a'}") } },
          RATINGS(10, 20) },
        { "null, with an error that nobody needs",
          "{ items { rating } }",
          { { "a", TWO_ITEMS },
            { "b",
              ENTITIES_WITH_ERRORS("{'rating':10,'id':null},{'rating':20}", BOOM("'_entities',0,'id'")) } },
          RATINGS(10, 20) },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void what_only_the_router_wanted_is_left_out(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "a key that nulls its entity",
          "{ items { rating } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("null,{'rating':20,'id':'2'}", BOOM("'_entities',0,'id'")) },
            { "b", ENTITIES("{'rating':10}"),
              "{ rating } } } ','variables':{'representations':[" ITEM(1) "]" } },
          RATINGS(10, 20) },
        { "the same in graphql-ruby's words",
          "{ items { rating } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("null,null",
                                        "{'message':'Cannot return null for non-nullable field Item.id'}") },
            { "b", ENTITIES("{'rating':10},{'rating':20}"), "{ rating }" } },
          RATINGS(10, 20) },
        { "a requirement that nulls its entity",
          "{ item { rating shipping } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES_WITH_ERRORS("null", BOOM("'_entities',0,'weight'")) },
            { "b", ENTITIES("{'rating':10}"), "{ rating id }" } },
          "{'item':{'rating':10,'shipping':null}}",
          "item.shipping: boom" },
        { "requirements that null all of the data",
          "{ items { rating shipping } }",
          { { "a", TWO_ITEMS },
            { "b", WITH_ERRORS("null", BOOM("'_entities',0,'weight'") "," BOOM("'_entities',1,'weight'")) },
            { "b", ENTITIES("{'rating':10},{'rating':20}"), "[" ITEM(1) "," ITEM(2) "]" } },
          "{'items':[{'rating':10,'shipping':null},{'rating':20,'shipping':null}]}",
          "items.0.shipping: boom; items.1.shipping: boom" },
        { "a key that nulls its object",
          "{ item { name rating } }",
          { { "a", WITH_ERRORS("{'item':null}", BOOM("'item','id'")) },
            { "a", DATA("'item':{'name':'n'}"), "{ item { name } }" } },
          "{'item':{'name':'n','rating':null}}",
          "item.rating: boom" },
        { "but not in a list, whose other items need it",
          "{ items { name rating } }",
          { { "a", WITH_ERRORS("{'items':[null]}", BOOM("'items',0,'id'")) } },
          "{'items':[null]}",
          "items.0: boom" },
        { "only once",
          "{ item { name rating } }",
          { { "a", WITH_ERRORS("{'item':null}", BOOM("'item','id'")) },
            { "a", WITH_ERRORS("{'item':null}", BOOM("'item','id'")) } },
          "{'item':null}",
          "item: boom" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void a_default_is_left_out_only_if_it_is_unknown(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "unknown",
          "{ count(filter: {}) }",
          { { "a", "{'errors':[{'message':'In field limit: Unknown field.'}]}", "'limit':5", 400 },
            { "a", DATA("'count':1"), "{'filter':{'text':'},'}}" } },
          "{'count':1}" },
        { "only mentioned",
          "{ count(filter: {}) }",
          { { "a", "{'errors':[{'message':'Rate limit exceeded'}]}" } },
          "{'count':null}",
          "count: Rate limit exceeded" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

/* The cache's background refresh detaches a request, and may go on after the client has left. */
static void a_detached_request_keeps_its_own_omissions(void **state)
{
    (void)state;
    const struct error_policy policies[TEST_SUBGRAPH_COUNT] = { 0 };
    const struct execution_options options = { .error_policies = policies };
    struct arena client = { 0 }, background = { 0 };
    struct compiled compiled = test_compile(&client, STR("{ count(filter: {}) }"), NULL);
    struct execution *execution = execution_start(&client, compiled.program, compiled.values, &options);
    struct splitter splitter = { 0 };
    struct subgraph_request *request = test_next_request(execution, &splitter);
    (void)execution_body(execution, request);
    struct buffer refusal = { 0 };
    buffer_append(&refusal, STR("{\"errors\":[{\"message\":\"In field limit: Unknown field.\"}]}"));
    struct blob *answer = blob_from(&refusal, 0);
    (void)execution_answer(execution, request, 400, answer);
    blob_release(answer);

    request = test_next_request(execution, &splitter);
    assert_non_null(request->changes.omissions);
    const struct omission *clients_omissions = request->changes.omissions;
    struct execution *detached = execution_detach(execution, request, NULL, 1, &background, &request);
    assert_ptr_not_equal(request->changes.omissions, clients_omissions);
    execution_end(execution);
    arena_free(&client);

    assert_true(str_ends_with(execution_body(detached, request), STR("{\"filter\":{\"text\":\"},\"}}}")));
    execution_end(detached);
    arena_free(&background);
    compiled_free(&compiled);
}

static void a_deep_key_counts_as_work_at_each_level(void **state)
{
    (void)state;
    enum { DEPTH = 400, PADDING = 100000 };
    struct buffer answer = { 0 };
    buffer_append(&answer, STR("{'data':{'_entities':[{'rating':1,'id':"));
    for (int i = 0; i < DEPTH; i++)
        buffer_append_char(&answer, '[');
    buffer_format(&answer, "'%*s'", PADDING, "");
    for (int i = 0; i < DEPTH; i++)
        buffer_append_char(&answer, ']');
    buffer_append(&answer, STR("}]}}"));
    assert_true(buffer_terminate(&answer));
    struct script_result result = script_run(&(struct script){ "deep",
                                                               "{ item { rating } }",
                                                               { { "a", ONE_ITEM }, { "b", answer.data } },
                                                               .max_response_bytes = 1 << 20 });
    assert_int_equal(result.outcome, EXECUTION_TOO_LARGE);
    buffer_free(&result.response);
    buffer_free(&answer);
}

static void combined_fetches_do_not_fail_together(void **state)
{
    (void)state;
    static const char query[] = "{ item { rating } items { weight } }";
    static const char roots[] = DATA("'item':{'id':'1'},'items':[{'id':'2'}]");
    static const struct script scripts[] = {
        { "an exception",
          query,
          { { "a", roots },
            { "b", WITH_ERRORS("null", BOOM("'_entities_1'")), NULL, 400 },
            { "b", ENTITIES("{'rating':1}"), "query ($representations: [_Any!]!) { _entities(" },
            { "b", WITH_ERRORS("null", BOOM("'_entities_1'")),
              "query ($representations_1: [_Any!]!) { _entities_1:", 400 } },
          "{'item':{'rating':1},'items':[{'weight':null}]}",
          "items.0.weight: boom" },
        { "an error page",
          query,
          { { "a", roots },
            { "b", "<html>", NULL, 500 },
            { "b", "<html>", NULL, 500 },
            { "b", DATA("'_entities_1':[{'weight':2}]") } },
          "{'item':{'rating':null},'items':[{'weight':2}]}",
          "item.rating: SUBREQUEST_HTTP_ERROR" },
        { "a subgraph that is down is left alone",
          query,
          { { "a", roots }, { "b", "<html>", NULL, 503 } },
          "{'item':{'rating':null},'items':[{'weight':null}]}",
          "item.rating: SUBREQUEST_HTTP_ERROR; items.0.weight: SUBREQUEST_HTTP_ERROR" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void keys_are_tried_out_below_a_mutation(void **state)
{
    (void)state;
    static const char query[] = "mutation { made { rating } }";
    static const char made[] = DATA("'made':[{'id':'1'},{'id':'2'},{'id':'3'}]");
    static const char ratings[] = "{'made':[{'rating':10},{'rating':20},{'rating':30}]}";
    static const struct script scripts[] = {
        { "one fails, and the others are still matched",
          query,
          { { "a", made },
            { "b", ENTITIES_WITH_ERRORS("{'id':'1'},null,{'id':'3'}", BOOM("'_entities',1,'id'")),
              "on Item { id }" },
            { "b", ENTITIES("{'rating':20}"),
              "{ rating } } } ','variables':{'representations':[" ITEM(2) "]" },
            { "b", ENTITIES("{'rating':30,'id':'3'},{'rating':10,'id':'1'}"), "{rating id}" } },
          ratings },
        { "a probe that teaches nothing",
          query,
          { { "a", made },
            { "b", "{'id':'1'}", .entities = "0", .is_refused = true },
            { "b", "<html>", "on Item { id }", 500 },
            { "b", ENTITIES("{'rating':10},{'rating':20},{'rating':30}"), "{rating id}" } },
          ratings },
        { "a probe without an answer",
          query,
          { { "a", made }, { "b", DOWN } },
          "{'made':[{'rating':null},{'rating':null},{'rating':null}]}",
          "made.0.rating: DOWN; made.1.rating: DOWN; made.2.rating: DOWN" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void an_error_at_an_object_taints_its_nulls(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "at an entity",
          "{ items { shipping } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("{'weight':null},{'weight':null}", BOOM("'_entities',0")) },
            { "c", ENTITIES("{'shipping':2}"), "[{'__typename':'Item','id':'2','weight':null}]" } },
          "{'items':[{'shipping':null},{'shipping':2}]}",
          "items.0.shipping: boom" },
        { "at a list",
          "{ item { noise } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES_WITH_ERRORS("{'pets':[{'__typename':'Cat','lives':null}]}",
                                        BOOM("'_entities',0,'pets'")) } },
          "{'item':{'noise':null}}",
          "item.noise: boom" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void a_repeated_key_stands_in_for_no_other(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "the middle one, three times",
          "{ leaves { float id int } }",
          { { "a", DATA("'leaves':{'id':'1','id':'1','id':'1'}") } },
          "{'leaves':{'float':null,'id':'1','int':null}}",
          "leaves.float: " INVALID "; leaves.int: " INVALID },
        { "the outer two for the inner two",
          "{ leaves { float id int string } }",
          { { "a", DATA("'leaves':{'float':1,'string':'s','float':1,'string':'s'}") } },
          "{'leaves':{'float':1,'id':null,'int':null,'string':'s'}}",
          "leaves.id: " INVALID "; leaves.int: " INVALID },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_go_to_the_entity_with_their_key),
        cmocka_unit_test(keys_may_be_respelled_or_missing),
        cmocka_unit_test(what_only_the_router_wanted_is_left_out),
        cmocka_unit_test(a_default_is_left_out_only_if_it_is_unknown),
        cmocka_unit_test(a_detached_request_keeps_its_own_omissions),
        cmocka_unit_test(a_deep_key_counts_as_work_at_each_level),
        cmocka_unit_test(combined_fetches_do_not_fail_together),
        cmocka_unit_test(keys_are_tried_out_below_a_mutation),
        cmocka_unit_test(an_error_at_an_object_taints_its_nulls),
        cmocka_unit_test(a_repeated_key_stands_in_for_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
