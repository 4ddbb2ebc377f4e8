#include "tests/unit/executor/answers.h"

#define THREE_ITEMS DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'}]")
#define RATINGS(a, b, c) "{'items':[{'rating':" #a "},{'rating':" #b "},{'rating':" #c "}]}"
#define TWO_SHOPS                                                                                            \
    DATA("'shops':[{'currency':'EUR','offers':[{'id':'1'}]},{'currency':'USD','offers':[{'id':'2'},{'id':'"  \
         "3'}]}]")

static void entities_are_answered_one_by_one(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "the rest is sent, and keys and errors count within it",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", "{'rating':20}", "Item " ITEM(2) " -", .entities = "1" },
            { "b",
              ENTITIES_WITH_ERRORS("{'rating':null,'id':'3'},{'rating':10,'id':'1'}",
                                   BOOM("'_entities',0,'rating'")),
              "[" ITEM(1) "," ITEM(3) "]" } },
          RATINGS(10, 20, null),
          "items.2.rating: boom" },
        { "all of them, for each row, and later fetches go on",
          "{ items { shipping } }",
          { { "a", REPEATED_ITEMS },
            { "b", "{'weight':5}", .entities = "10" },
            { "c", ENTITIES("{'shipping':2},{'shipping':1}"), "'id':'1','weight':5}]" } },
          "{'items':[{'shipping':2},{'shipping':1},null,{'shipping':2},{'shipping':2}]}" },
        { "one that was not found, while the rest fails",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", "null", .entities = "0" },
            { "b", "{'id':3,'rating':30}", .entities = "2" },
            { "b", DOWN, "[" ITEM(2) "]" } },
          RATINGS(null, null, 30),
          "items.1.rating: DOWN" },
        { "what does not fit leaves no trace",
          "{ item { rating similar { stock } } }",
          { { "a", ONE_ITEM },
            { "b", "{'rating':'x','similar':[{'id':'7'}]}", .entities = "0", .is_refused = true },
            { "b", "{'similar':[{'id':'7'}]}", .entities = "0", .is_refused = true },
            { "b", "{'rating':1,'similar':[{'id':'7'}]}]", .entities = "0", .is_refused = true },
            { "b", "[]", .entities = "0", .is_refused = true },
            { "b", ENTITIES("{'rating':2,'similar':[]}"), "[" ITEM(1) "]" } },
          "{'item':{'rating':2,'similar':[]}}" },
        { "a malformed answer for the rest undoes nothing of it",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", "{'rating':10}", .entities = "0" },
            { "b", "{'data':{'_entities':[{'rating':20}," } },
          RATINGS(10, null, null),
          "items.1.rating: " MALFORMED "; items.2.rating: " MALFORMED },
        { "it is not asked for again with the rest, and may answer what is",
          "{ items { rating shipping } }",
          { { "a", TWO_ITEMS },
            { "b", "{'rating':10,'weight':1}", .entities = "0" },
            { "b", ENTITIES_WITH_ERRORS("null", BOOM("'_entities',0,'weight'")) },
            { "b", "{'rating':20}", "Item " ITEM(2) " -", .entities = "0" },
            { "c", ENTITIES("{'shipping':2}"), "'id':'1','weight':1}]" } },
          "{'items':[{'rating':10,'shipping':2},{'rating':20,'shipping':null}]}",
          "items.1.shipping: boom" },
        { "in a fallback",
          "{ items { stock shipping } }",
          { { "a", TWO_ITEMS },
            { "b", DOWN },
            { "c", "null", "Item " ITEM(1) " -", .entities = "0" },
            { "c", "{'stock':2}", .entities = "1" } },
          "{'items':[{'stock':null,'shipping':null},{'stock':2,'shipping':null}]}",
          "items.0.shipping: DOWN; items.1.shipping: DOWN" },
        { "an instance of a context that is emptied is not sent",
          "{ shops { offers { price } } }",
          { { "a", TWO_SHOPS },
            { "c", "{'price':1}", "Offer {'__typename':'Offer','id':'1'} 'EUR'", .entities = "0" },
            { "c", "{'price':3}", "Offer {'__typename':'Offer','id':'3'} 'USD'", .entities = "2" },
            { "c", DATA("'_entities0':[{'price':2}]"), "'context0_0':'USD'" } },
          "{'shops':[{'offers':[{'price':1}]},{'offers':[{'price':2},{'price':3}]}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void entities_are_forked(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "ones that are not neighbours",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", FORK, .entities = "02" },
            { "b", DOWN, "[" ITEM(2) "]" },
            { "b", ENTITIES("{'rating':30,'id':'3'},{'rating':10,'id':'1'}"), "[" ITEM(1) "," ITEM(3) "]" } },
          RATINGS(10, null, 30),
          "items.1.rating: DOWN" },
        { "all of them, and again, and a fork asks again",
          "{ items { rating } }",
          { { "a", THREE_ITEMS },
            { "b", FORK, .entities = "012" },
            { "b", FORK, .entities = "12" },
            { "b", "{'rating':10}", .entities = "0" },
            { "b", ENTITIES_WITH_ERRORS("{'rating':20,'id':'2'},null", BOOM("'_entities',1,'id'")) },
            { "b", ENTITIES("{'rating':30}"),
              "{ rating } } } ','variables':{'representations':[" ITEM(3) "]" } },
          RATINGS(10, 20, 30) },
        { "across the instances of a context",
          "{ shops { offers { price } } }",
          { { "a", TWO_SHOPS },
            { "c", FORK, .entities = "02" },
            { "c", DATA("'_entities0':[{'price':2}]"), "'context0_0':'USD'" },
            { "c",
              WITH_ERRORS("{'_entities0':[{'price':1}],'_entities1':[{'price':null}]}",
                          BOOM("'_entities1',0,'price'")),
              "'context0_1':'USD'" } },
          "{'shops':[{'offers':[{'price':1}]},{'offers':[{'price':2},{'price':null}]}]}",
          "shops.1.offers.1.price: boom" },
        { "another fetch starts and ends before the bodies are made",
          "{ items { rating stock } }",
          { { "a", TWO_ITEMS },
            { "b", FORK, .entities = "0" },
            { "c", ENTITIES("{'stock':2,'id':2},{'stock':1,'id':1}") },
            { "b", ENTITIES("{'rating':20}"), "[" ITEM(2) "]" },
            { "b", ENTITIES("{'rating':10}"), "[" ITEM(1) "]" } },
          "{'items':[{'rating':10,'stock':1},{'rating':20,'stock':2}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void extensions_stay_open(void **state)
{
    (void)state;
    static const char *const expected[] = { "{'data':{}}", "{'data':{},'extensions':{'a':{}}}",
                                            "{'data':{},'extensions':{'a':{},'b':{}}}" };
    for (size_t count = 0; count < COUNT_OF(expected); count++) {
        struct buffer out = { 0 };
        buffer_append(&out, STR("{\"data\":{}"));
        extensions_open(&out);
        for (size_t i = 0; i < count; i++) {
            extensions_add(&out, i == 0 ? STR("a") : STR("b"));
            buffer_append(&out, STR("{}"));
        }
        extensions_close(&out);
        assert_true(script_text_is("extensions", buffer_str(&out), expected[count]));
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entities_are_answered_one_by_one),
        cmocka_unit_test(entities_are_forked),
        cmocka_unit_test(extensions_stay_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
