#include "tests/unit/executor/answers.h"

static void equal_representations_are_sent_once(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "repeats",
          "{ items { rating } }",
          { { "a", REPEATED_ITEMS },
            { "b", ENTITIES("{'rating':20},{'rating':10}"), "[" ITEM(2) "," ITEM(1) "]" } },
          "{'items':[{'rating':20},{'rating':10},null,{'rating':20},{'rating':20}]}" },
        { "repeats with children that are fetched for",
          "{ items { similar { stock } } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'1'}]") },
            { "b", ENTITIES("{'similar':[{'id':'7'},{'id':'8'}]}"), "[" ITEM(1) "]" },
            { "c", ENTITIES("{'stock':70},{'stock':80}"), "[" ITEM(7) "," ITEM(8) "]" } },
          "{'items':[{'similar':[{'stock':70},{'stock':80}]},{'similar':[{'stock':70},{'stock':80}]}]}" },
        { "across positions",
          "{ item { x: review { body } } grid { y: review { body } } }",
          { { "a", DATA("'item':{'id':'1'},'grid':[[{'id':'2'}],[],[{'id':'1'}]]") },
            { "b", ENTITIES("{'review':{'body':'one'}},{'review':{'body':'two'}}"),
              "[" ITEM(1) "," ITEM(2) "]" } },
          "{'item':{'x':{'body':'one'}},'grid':[[{'y':{'body':'two'}}],[],[{'y':{'body':'one'}}]]}" },
        { "to each subgraph that is asked about the same rows",
          "{ items { rating stock } }",
          { { "a", REPEATED_ITEMS },
            { "b", ENTITIES("{'rating':20},{'rating':10}"), "[" ITEM(2) "," ITEM(1) "]" },
            { "c", ENTITIES("{'stock':2},{'stock':1}"), "[" ITEM(2) "," ITEM(1) "]" } },
          "{'items':[{'rating':20,'stock':2},{'rating':10,'stock':1},null,{'rating':20,'stock':2},{'rating':"
          "20,'stock':2}]}" },
        { "where one position's rows differ, but another's repeat them",
          "{ items { rating stock } item { stock } }",
          { { "a", DATA("'item':{'id':'1'},'items':[{'id':'1'},{'id':'2'}]") },
            { "b", ENTITIES("{'rating':10},{'rating':20}"), "[" ITEM(1) "," ITEM(2) "]" },
            { "c", ENTITIES("{'stock':1},{'stock':2}"), "[" ITEM(1) "," ITEM(2) "]" } },
          "{'items':[{'rating':10,'stock':1},{'rating':20,'stock':2}],'item':{'stock':1}}" },
        { "a key that starts like the one before",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'11'},{'id':'12'},{'id':'12'}]") },
            { "b", ENTITIES("{'rating':1},{'rating':11},{'rating':12}"),
              "[" ITEM(1) "," ITEM(11) "," ITEM(12) "]" } },
          "{'items':[{'rating':1},{'rating':11},{'rating':12},{'rating':12}]}" },
        { "no rows, no request",
          "{ items { rating } }",
          { { "a", DATA("'items':[null]") } },
          "{'items':[null]}" },
        { "a null entity",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("null,{'rating':2}") } },
          "{'items':[{'rating':null},{'rating':2}]}" },
        { "a null entity with a non-null field",
          "{ items { stars } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("null,{'stars':2}") } },
          "{'items':[null,{'stars':2}]}",
          "items.0.stars: " INVALID },
        { "a null key",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':null},{'id':2}]") },
            { "b", ENTITIES("{'rating':2}"), "[{'__typename':'Item','id':2}]" } },
          "{'items':[{'rating':null},{'rating':2}]}",
          "items.0.rating: " INVALID },
        { "an invalid key",
          "{ item { rating } }",
          { { "a", DATA("'item':{'id':{}}") } },
          "{'item':{'rating':null}}",
          "item.rating: " INVALID },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

/* Long chains of rows are sorted with a look ahead, which must cope with runs of repeats and with gaps. */
static void thousands_of_rows_are_sorted(void **state)
{
    (void)state;
    enum { ROWS = 3000, RUN = 5, DISTINCT = 100, ROWS_PER_GAP = 7 };
    struct buffer items = { 0 }, entities = { 0 }, expected = { 0 };
    for (int i = 0; i < ROWS; i++) {
        int id = i / RUN % DISTINCT;
        bool is_gap = i % ROWS_PER_GAP == 1;
        buffer_format(&items, is_gap ? "%s{'id':[]}" : "%s{'id':'%d'}", i ? "," : "{'data':{'items':[", id);
        buffer_format(&expected, is_gap ? "%s{'rating':null}" : "%s{'rating':%d}",
                      i ? "," : "{'data':{'items':[", id);
        if (i < DISTINCT)
            buffer_format(&entities, "%s{'rating':%d}", i ? "," : "{'data':{'_entities':[", i);
    }
    struct buffer *texts[] = { &items, &entities, &expected };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer_append(texts[i],
                      texts[i] == &expected
                          ? STR("]},'errors':[{'message':'A value that this field depends on is missing or "
                                "invalid.','path':['items',1,'rating'],'extensions':{'code':'" INVALID
                                "'}},{'message':'Further errors were left out: limits.max_errors is "
                                "1.','extensions':{'code':'MAX_ERRORS_LIMIT'}}]}")
                          : STR("]}}"));
        assert_true(buffer_terminate(texts[i]));
    }
    const struct script script = {
        "thousands", "{ items { rating } }", { { "a", items.data }, { "b", entities.data } }, .max_errors = 1
    };
    struct script_result result = script_run(&script);
    assert_true(script_text_is(script.name, buffer_str(&result.response), expected.data));
    buffer_free(&result.response);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(texts[i]);
}

/* Keys rise, and are of each length in turn; then one comes twice, and at last some of the first come again.
 */
static void rising_keys_are_each_sent_once(void **state)
{
    (void)state;
    enum { DISTINCT = 200, TWICE = 150, AGAIN = 50 };
    struct buffer items = { 0 }, sent = { 0 }, ratings = { 0 }, stocks = { 0 }, expected = { 0 };
    for (int i = 0; i < DISTINCT + 1 + AGAIN; i++) {
        int id = i <= TWICE ? i : (i - 1) % DISTINCT;
        int width = 3 + id * id / 500;
        const char *start = i ? "," : "{'data':{'_entities':[";
        buffer_format(&items, "%s{'id':'%0*d'}", i ? "," : "{'data':{'items':[", width, id);
        buffer_format(&expected, "%s{'rating':%d,'stock':%d}", i ? "," : "{'data':{'items':[", id, -id);
        if (i == TWICE + 1 || i > DISTINCT)
            continue;
        buffer_format(&sent, "%s{'__typename':'Item','id':'%0*d'}", i ? "," : "[", width, id);
        buffer_format(&ratings, "%s{'rating':%d}", start, id);
        buffer_format(&stocks, "%s{'stock':%d}", start, -id);
    }
    struct buffer *texts[] = { &items, &sent, &ratings, &stocks, &expected };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_format(texts[i], texts[i] == &sent ? "]" : "]}}");
    const struct script script = {
        "rising",
        "{ items { rating stock } }",
        { { "a", items.data }, { "b", ratings.data, sent.data }, { "c", stocks.data, sent.data } },
    };
    struct script_result result = script_run(&script);
    assert_true(script_text_is(script.name, buffer_str(&result.response), expected.data));
    buffer_free(&result.response);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        buffer_free(texts[i]);
}

static void lists_of_entities_are_counted(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "too few",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("{'rating':1}") } },
          "{'items':[{'rating':null},{'rating':null}]}",
          "items.0.rating: " MALFORMED "; items.1.rating: " MALFORMED },
        { "too many leave no rows",
          "{ item { similar { stock } } }",
          { { "a", ONE_ITEM }, { "b", ENTITIES("{'similar':[{'id':'5'}]},{}") } },
          "{'item':{'similar':null}}",
          "item.similar: " MALFORMED },
        { "no list",
          "{ item { rating } }",
          { { "a", ONE_ITEM }, { "b", DATA("'_entities':{'rating':1}") } },
          "{'item':{'rating':null}}",
          "item.rating: " MALFORMED },
        { "not an entity",
          "{ items { rating } }",
          { { "a", TWO_ITEMS }, { "b", ENTITIES("'gone',{'rating':2}") } },
          "{'items':[{'rating':null},{'rating':2}]}",
          "items.0.rating: " MALFORMED },
        { "one of two lists is wrong",
          "{ item { rating } items { weight } }",
          { { "a", DATA("'item':{'id':'1'},'items':[{'id':'2'}]") },
            { "b", DATA("'_entities_1':[{'weight':1},{'weight':2}],'_entities':[{'rating':5}]") } },
          "{'item':{'rating':5},'items':[{'weight':null}]}",
          "items.0.weight: " MALFORMED },
        { "one of two lists is empty",
          "{ item { rating } items { weight } }",
          { { "a", DATA("'item':null,'items':[{'id':'2'}]") },
            { "b", DATA("'_entities_1':[{'weight':1}]"), ":[]," } },
          "{'item':null,'items':[{'weight':1}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void requirements_go_into_representations(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "a value and a real null",
          "{ items { shipping } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES("{'weight':1.0},{'weight':null}") },
            { "c", ENTITIES("{'shipping':5},{'shipping':0}"),
              "'id':'1','weight':1},{'__typename':'Item','id':'2','weight':null}]" } },
          "{'items':[{'shipping':5},{'shipping':0}]}" },
        { "a hidden enum value",
          "{ item { mood emoji } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES("{'mood':'SECRET'}") },
            { "c", ENTITIES("{'emoji':'?'}"), "'mood':'SECRET'" } },
          "{'item':{'mood':null,'emoji':'?'}}",
          "item.mood: " INVALID },
        { "a list of a union with a hidden type",
          "{ item { noise } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES("{'pets':[{'__typename':'Ghost','age':3},null,{'__typename':'Dog'},{'__typename':"
                            "'Cat','lives':9}]}") },
            { "c", ENTITIES("{'noise':1}"),
              "'pets':[{'__typename':'Ghost','age':3},null,{'__typename':'Dog'},{'__typename':'Cat','lives':"
              "9}]" } },
          "{'item':{'noise':1}}" },
        { "a null that an error caused is not sent",
          "{ items { weight shipping } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("{'weight':null},{'weight':2}", BOOM("'_entities',0,'weight'")) },
            { "c", ENTITIES("{'shipping':4}"), "[{'__typename':'Item','id':'2','weight':2}]" } },
          "{'items':[{'weight':null,'shipping':null},{'weight':2,'shipping':4}]}",
          "items.0.weight: boom; items.0.shipping: boom" },
        { "a hidden requirement's error is redacted",
          "{ item { margin } }",
          { { "a", ONE_ITEM }, { "b", ENTITIES_WITH_ERRORS("{'cost':null}", BOOM("'_entities',0,'cost'")) } },
          "{'item':{'margin':null}}",
          "item.margin: " REDACTED },
        { "what a missing entity would have had is null",
          "{ item { shipping } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES("null") },
            { "c", ENTITIES("{'shipping':0}"), "'weight':null" } },
          "{'item':{'shipping':0}}" },
        { "a null beside an error without a path is not sent",
          "{ items { shipping } }",
          { { "a", TWO_ITEMS },
            { "b", ENTITIES_WITH_ERRORS("{'weight':null},{'weight':2}", "{'message':'m'}") },
            { "c", ENTITIES("{'shipping':4}"), "[{'__typename':'Item','id':'2','weight':2}]" } },
          "{'items':[{'shipping':null},{'shipping':4}]}",
          "items.0.shipping: m" },
        { "a requirement's error keeps its message",
          "{ item { shipping } }",
          { { "a", ONE_ITEM },
            { "b", ENTITIES_WITH_ERRORS("{'weight':null}", BOOM("'_entities',0,'weight'")) } },
          "{'item':{'shipping':null}}",
          "item.shipping: boom" },
        { "fields that need only the key come by a fallback",
          "{ item { shipping stock } }",
          { { "a", ONE_ITEM },
            { "b", DOWN },
            { "c", DATA("'_entities':[],'_entities_1':[{'stock':3}]"), "[" ITEM(1) "]" } },
          "{'item':{'shipping':null,'stock':3}}",
          "item.shipping: DOWN" },
        { "a fallback that finds no entity",
          "{ item { shipping stock } }",
          { { "a", ONE_ITEM }, { "b", DOWN }, { "c", DATA("'_entities':[],'_entities_1':[null]") } },
          "{'item':{'shipping':null,'stock':null}}",
          "item.shipping: DOWN" },
        { "rows that appear after their fetch",
          "{ pair { right sum } }",
          { { "a", DOWN }, { "b", DATA("'pair':{'right':1}") } },
          "{'pair':{'right':1,'sum':null}}",
          "pair.sum: DOWN" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void fetches_are_split(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "answered in part",
          "{ items { rating } }",
          { { "a", REPEATED_ITEMS },
            { "b", ENTITIES("{'rating':20}"), "[" ITEM(2) "]" },
            { "b", DOWN, "[" ITEM(1) "]" } },
          "{'items':[{'rating':20},{'rating':null},null,{'rating':20},{'rating':20}]}",
          "items.1.rating: DOWN",
          .max_entities = 1 },
        { "across lists",
          "{ item { rating } items { weight } }",
          { { "a", DATA("'item':{'id':'1'},'items':[{'id':'2'},{'id':'3'}]") },
            { "b", DATA("'_entities':[{'rating':1}],'_entities_1':[{'weight':2}]"), "[" ITEM(2) "]" },
            { "b",
              WITH_ERRORS("{'_entities':[],'_entities_1':[{'weight':null}]}",
                          BOOM("'_entities_1',0,'weight'")),
              "[" ITEM(3) "]" } },
          "{'item':{'rating':1},'items':[{'weight':2},{'weight':null}]}",
          "items.1.weight: boom",
          .max_entities = 2 },
        { "dependents wait for every part",
          "{ items { shipping } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'}]") },
            { "b", ENTITIES("null,{'weight':2}") },
            { "b", ENTITIES("{'weight':3}") },
            { "c", ENTITIES("{'shipping':0},{'shipping':4}") },
            { "c", ENTITIES("{'shipping':6}") } },
          "{'items':[{'shipping':0},{'shipping':4},{'shipping':6}]}",
          .max_entities = 2 },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void contexts_make_instances(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "one for each distinct value",
          "{ shops { offers { price } } }",
          { { "a",
              DATA(
                  "'shops':[{'currency':'EUR','offers':[{'id':'1'}]},{'currency':null,'offers':[{'id':'1'}]},"
                  "{'currency':'EUR','offers':[{'id':'2'},{'id':'1'}]}]") },
            { "c",
              WITH_ERRORS("{'_entities1':[{'price':null}],'_entities0':[{'price':10},{'price':20}]}",
                          BOOM("'_entities1',0,'price'")),
              "{'__typename':'Offer','id':'2'}]," } },
          "{'shops':[{'offers':[{'price':10}]},{'offers':[{'price':null}]},{'offers':[{'price':20},{'price':"
          "10}]}]}",
          "shops.1.offers.0.price: boom" },
        { "each request numbers its own",
          "{ shops { offers { price } } }",
          { { "a", DATA("'shops':[{'currency':'EUR','offers':[{'id':'1'}]},{'currency':'JPY','offers':[{'id':"
                        "'1'}]}]") },
            { "c", DATA("'_entities0':[{'price':1}]"), "_0':'EUR'" },
            { "c", DATA("'_entities0':[{'price':160}]"), "_0':'JPY'" } },
          "{'shops':[{'offers':[{'price':1}]},{'offers':[{'price':160}]}]}",
          .max_entities = 1 },
        { "a value that failed",
          "{ shops { offers { price } } }",
          { { "a", DATA("'shops':[{'currency':5,'offers':[{'id':'1'}]}]") } },
          "{'shops':[{'offers':[{'price':null}]}]}",
          "shops.0.offers.0.price: " INVALID },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_representations_are_sent_once),
        cmocka_unit_test(thousands_of_rows_are_sorted),
        cmocka_unit_test(rising_keys_are_each_sent_once),
        cmocka_unit_test(lists_of_entities_are_counted),
        cmocka_unit_test(requirements_go_into_representations),
        cmocka_unit_test(fetches_are_split),
        cmocka_unit_test(contexts_make_instances),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
