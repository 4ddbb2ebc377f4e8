#include "tests/unit/executor/answers.h"

static void objects_may_be_spelt_in_any_way(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "keys in another order",
          "{ leaves { int s: string boolean } }",
          { { "a", DATA("'leaves':{'boolean':true,'string':'x','int':1}") } },
          "{'leaves':{'int':1,'s':'x','boolean':true}}" },
        { "white space and a byte order mark",
          "{ leaves { int next { int } } }",
          { { "a", "\xef\xbb\xbf\r\n { 'data' : {\t'leaves': {\n'int' : 1 , 'next':  { 'int':2 } } } }\n" } },
          "{'leaves':{'int':1,'next':{'int':2}}}" },
        { "escaped keys",
          "{ leaves { int } }",
          { { "a", "{'d\\u0061ta':{'\\u006ceaves':{'i\\u006et':1}}}" } },
          "{'leaves':{'int':1}}" },
        { "unknown keys",
          "{ leaves { int } }",
          { { "a", "{'extensions':{'data':1},'data':{'x':{'leaves':['}']},'leaves':{'in':0,'int':1,'inté':2}}"
                   "}" } },
          "{'leaves':{'int':1}}" },
        { "repeated keys",
          "{ leaves { int next { int id } } }",
          { { "a", "{'data':{'leaves':{'int':1,'int':2,'next':{'int':3,'id':'x'},'next':{'int':4}}},'data':{'"
                   "leaves':null}}" } },
          "{'leaves':{'int':2,'next':{'int':4,'id':'x'}}}" },
        { "a missing key",
          "{ leaves { int id } }",
          { { "a", DATA("'leaves':{'id':'x'}") } },
          "{'leaves':{'int':null,'id':'x'}}",
          "leaves.int: " INVALID },
        { "a repeated key in place of another",
          "{ leaves { int id } }",
          { { "a", DATA("'leaves':{'id':'x','id':'x'}") } },
          "{'leaves':{'int':null,'id':'x'}}",
          "leaves.int: " INVALID },
        { "another type's key in place of its own",
          "{ pets { ... on Cat { lives } ... on Dog { tricks } } }",
          { { "a", DATA("'pets':[{'__typename':'Dog','lives':1}]") } },
          "{'pets':[{'tricks':null}]}",
          "pets.0.tricks: " INVALID },
        { "not an object",
          "{ leaves { int } items { name } }",
          { { "a", DATA("'leaves':[{'int':1}],'items':{'name':'x'}") } },
          "{'leaves':null,'items':null}",
          "leaves: " INVALID "; items: " INVALID },
        { "empty errors",
          "{ motto verdict }",
          { { "a", "{'errors':[ ],'data':{'motto':'m'}}" },
            { "b", "{'data':{'verdict':'v'},'errors':null}" } },
          "{'motto':'m','verdict':'v'}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

static void types_are_checked(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "branches, with __typename anywhere",
          "{ pets { t: __typename ... on Cat { lives } ... on Dog { tricks } } }",
          { { "a", DATA("'pets':[{'__typename':'Cat','lives':9},{'tricks':2,'__typename':'D\\u006fg'}]") } },
          "{'pets':[{'t':'Cat','lives':9},{'t':'Dog','tricks':2}]}" },
        { "a type without selections",
          "{ pets { ... on Cat { lives } } }",
          { { "a", DATA("'pets':[{'__typename':'Dog','lives':1}]") } },
          "{'pets':[{}]}" },
        { "a branch lacks a key",
          "{ pets { ... on Cat { lives } ... on Dog { tricks } } }",
          { { "a", DATA("'pets':[{'__typename':'Dog'}]") } },
          "{'pets':[{'tricks':null}]}",
          "pets.0.tricks: " INVALID },
        { "impossible types",
          "{ pets { ... on Cat { lives } } }",
          { { "a",
              DATA("'pets':[{'__typename':'Item'},{'__typename':3},{'lives':1},{'__typename':'Ghost'}]") } },
          "{'pets':[null,null,null,null]}",
          "pets.0: " INVALID "; pets.1: " INVALID "; pets.2: " INVALID "; pets.3: " INVALID },
        { "a type that comes late",
          "{ media { views __typename ... on Book { pages } } }",
          { { "a", DATA("'media':[{'views':1,'id':'1'},{'views':2,'id':'2'},{'views':3,'id':'1'}]") },
            { "b", ENTITIES("{'__typename':'Book','pages':10},{'__typename':'Film'}"),
              "[{'__typename':'Media','id':'1'},{'__typename':'Media','id':'2'}]" } },
          "{'media':[{'views':1,'__typename':'Book','pages':10},{'views':2,'__typename':'Film'},"
          "{'views':3,'__typename':'Book','pages':10}]}" },
        { "a type that is not needed",
          "{ media { views } }",
          { { "a", DATA("'media':[{'views':1}]") } },
          "{'media':[{'views':1}]}" },
        { "a type that never comes",
          "{ media { __typename } }",
          { { "a", DATA("'media':[{'id':'1'}]") }, { "b", DOWN } },
          "{'media':[null]}",
          "media.0: DOWN" },
        { "a type from a malformed answer",
          "{ media { __typename } }",
          { { "a", DATA("'media':[{'id':'1'}]") }, { "b", "{'data':{'_entities':[{'__typename':'Book'}]}" } },
          "{'media':[null]}",
          "media.0: " MALFORMED },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

#define BLOCKS(fields) "{ blocks { ... on Block01 { " fields " a01 } ... on Block02 { " fields " a02 } } }"

static void types_keep_their_own_cells(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "another type's key after its own",
          BLOCKS(""),
          { { "a", DATA("'blocks':[{'__typename':'Block01','a01':1,'a02':2},{'a01':3,'a02':4,'__typename':'"
                        "Block02'}]") } },
          "{'blocks':[{'a01':1},{'a02':4}]}" },
        { "an error at another type's field",
          BLOCKS(""),
          { { "a",
              WITH_ERRORS("{'blocks':[{'__typename':'Block01','a01':null}]}", BOOM("'blocks',0,'a02'")) } },
          "{'blocks':[{'a01':null}]}",
          "blocks.0.a02: boom" },
        { "two names for one object",
          BLOCKS(""),
          { { "a", DATA("'blocks':[{'__typename':'Block01','a01':1,'__typename':'Block02','a02':2}]") } },
          "{'blocks':[null]}",
          "blocks.0: " INVALID },
        { "names that come last, at every depth",
          BLOCKS("inner { ... on Block03 { a03 inner { __typename } } }"),
          { { "a",
              DATA("'blocks':[{'inner_1':{'x':[{'__typename':'Block09'}],'inner':{'__typename':'Block04'},'"
                   "a03':3,"
                   "'__typename':'Block03'},'a02':2,'__typename':'Block02'},{'a01':1,'__typename':'Block01',"
                   "'inner':{'a03':4,'inner':null,'__typename':'Block03'}}]") } },
          "{'blocks':[{'inner':{'a03':3,'inner':{'__typename':'Block04'}},'a02':2},"
          "{'inner':{'a03':4,'inner':null},'a01':1}]}" },
        { "entities of several types, one of which fails",
          "{ blocks { ... on Block01 { a01 b01 } ... on Block02 { b02 } } }",
          { { "a",
              DATA("'blocks':[{'__typename':'Block02','id':'1'},{'__typename':'Block01','a01':1,'id':'1'},"
                   "{'__typename':'Block03'},{'__typename':'Block02','id':'2'},{'__typename':'Block02','id':'"
                   "1'}]") },
            { "b",
              ENTITIES_WITH_ERRORS(
                  "{'b01':5,'id':'1','__typename':'Block01'},{'b02':6,'id':'1','__typename':'Block02'},null",
                  BOOM("'_entities',2")),
              "[{'__typename':'Block01','id':'1'},{'__typename':'Block02','id':'1'},{'__typename':'Block02','"
              "id':'2'}]" } },
          "{'blocks':[{'b02':6},{'a01':1,'b01':5},{},{'b02':null},{'b02':6}]}",
          "blocks.3.b02: boom" },
        { "a repeat after keys that rise",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'8'},{'id':'9'},{'id':'10'},{'id':9},{'id':'9'},{'id':'8'}]") },
            { "b", ENTITIES("{'rating':1},{'rating':2},{'rating':3},{'rating':2}"),
              "[" ITEM(8) "," ITEM(9) "," ITEM(10) ",{'__typename':'Item','id':9}]" } },
          "{'items':[{'rating':1},{'rating':2},{'rating':3},{'rating':2},{'rating':2},{'rating':1}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

/* Around the lengths at which a span no longer fits its cell. A malformed answer must take it back too. */
static void values_of_any_length_arrive_whole(void **state)
{
    (void)state;
    static const int lengths[] = { 30, 31, 255, 256, 32765, 32766, 32767, 32768, 70000 };
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        struct buffer digits = { 0 }, answer = { 0 }, expected = { 0 };
        for (int j = 0; j < lengths[i]; j++)
            buffer_append_char(&digits, (char)('1' + j % 9));
        assert_true(buffer_terminate(&digits));
        const char *d = digits.data;
        buffer_format(&answer, DATA("'leaves':{'float':0.%s,'id':%s,'ids':['%s'],'string':'%s'}"), d, d, d,
                      d);
        buffer_format(&expected, DATA("'leaves':{'float':0.%s,'id':'%s','ids':['%s'],'string':'%s'}"), d, d,
                      d, d);
        struct script script = { "long", "{ leaves { float id ids string } }", { { "a", answer.data } } };
        struct script_result result = script_run(&script);
        assert_true(script_text_is("long", buffer_str(&result.response), expected.data));
        buffer_free(&result.response);

        answer.len = 0;
        buffer_format(&answer, DATA("'motto':'%s'") " and more", d);
        scripts_check(
            &(struct script){
                "undone", "{ motto }", { { "a", answer.data } }, "{'motto':null}", "motto: " MALFORMED },
            1);
        buffer_free(&digits);
        buffer_free(&answer);
        buffer_free(&expected);
    }
}

static void two_fetches_fill_one_object(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "a, then b",
          "{ pairs { right left } }",
          { { "a", DATA("'pairs':[{'left':1},{'left':2}]") },
            { "b", DATA("'pairs':[{'right':3},{'right':4}]") } },
          "{'pairs':[{'right':3,'left':1},{'right':4,'left':2}]}" },
        { "a null wins, first or last",
          "{ pairs { left right } }",
          { { "b", DATA("'pairs':[null,{'right':4}]") }, { "a", DATA("'pairs':[{'left':1},null]") } },
          "{'pairs':[null,null]}" },
        { "lists of different lengths",
          "{ pairs { left right } }",
          { { "a", DATA("'pairs':[{'left':1}]") }, { "b", DATA("'pairs':[{'right':3},{'right':4}]") } },
          "{'pairs':null}",
          "pairs: " INVALID },
        { "a failure, then an answer",
          "{ pair { left inner { left right } } }",
          { { "a", DOWN }, { "b", DATA("'pair':{'inner':{'right':2}}") } },
          "{'pair':{'left':null,'inner':{'left':null,'right':2}}}",
          "pair.left: DOWN; pair.inner.left: DOWN" },
        { "an answer, then a failure",
          "{ pairs { left right } }",
          { { "b", DATA("'pairs':[{'right':2}]") }, { "a", DOWN } },
          "{'pairs':[{'left':null,'right':2}]}",
          "pairs.0.left: DOWN" },
        { "a malformed answer is undone",
          "{ pairs { left right } }",
          { { "a", DATA("'pairs':[{'left':1},{'left':2}]") },
            { "b", "{'data':{'pairs':[{'right':3},null,{}]}" } },
          "{'pairs':[{'left':1,'right':null},{'left':2,'right':null}]}",
          "pairs.0.right: " MALFORMED "; pairs.1.right: " MALFORMED },
        { "a malformed answer leaves no rows to fetch for",
          "{ items { rating } }",
          { { "a", TWO_ITEMS " and more" } },
          "{'items':null}",
          "items: " MALFORMED },
        { "an error's null wins",
          "{ pair { left right } }",
          { { "a", WITH_ERRORS("{'pair':null}", BOOM("'pair'")) }, { "b", DATA("'pair':{'right':2}") } },
          "{'pair':null}",
          "pair: boom" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

#define TWIN "{'int':1,'next':{'int':null}}"

static void equal_objects_keep_what_differs_between_their_places(void **state)
{
    (void)state;
    static const struct script scripts[] = {
        { "nothing",
          "{ items { name similar { stock } } }",
          { { "a", DATA("'items':[{'id':'1','name':'x'},{'id':'1','name':'x'},{'id':'2','name':'x'}]") },
            { "b", ENTITIES("{'similar':[{'id':'7'},{'id':'7'}]},{'similar':[{'id':'7'},{'id':'8'}]}") },
            { "c", ENTITIES("{'stock':70},{'stock':80}"), "[" ITEM(7) "," ITEM(8) "]" } },
          "{'items':[{'name':'x','similar':[{'stock':70},{'stock':70}]},{'name':'x','similar':[{'stock':70},"
          "{'stock':70}]},{'name':'x','similar':[{'stock':70},{'stock':80}]}]}" },
        { "an error after the data",
          "{ samples { int next { int } } }",
          { { "a",
              WITH_ERRORS("{'samples':[" TWIN "," TWIN "," TWIN "]}", BOOM("'samples',1,'next','int'")) } },
          "{'samples':[" TWIN "," TWIN "," TWIN "]}",
          "samples.1.next.int: boom" },
        { "an error before the data",
          "{ samples { int next { int } } }",
          { { "a",
              "{'errors':[" BOOM("'samples',0,'next','int'") "],'data':{'samples':[" TWIN "," TWIN "]}}" } },
          "{'samples':[" TWIN "," TWIN "]}",
          "samples.0.next.int: boom" },
        { "a repeated key, after the twin",
          "{ samples { next { int } } }",
          { { "a", DATA("'samples':[{'next':{'int':1}},{'next':{'int':1},'next':{'int':2}}]") } },
          "{'samples':[{'next':{'int':1}},{'next':{'int':2}}]}" },
        { "a repeated key, before the twin",
          "{ samples { next { int } } }",
          { { "a", DATA("'samples':[{'next':{'int':1},'next':{'int':2}},{'next':{'int':1}}]") } },
          "{'samples':[{'next':{'int':2}},{'next':{'int':1}}]}" },
        { "what another subgraph has at the same place",
          "{ pairs { left right } }",
          { { "a", DATA("'pairs':[{'left':1},{'left':1}]") },
            { "b", DATA("'pairs':[{'right':2},{'right':3}]") } },
          "{'pairs':[{'left':1,'right':2},{'left':1,'right':3}]}" },
        { "the paths of invalid values",
          "{ samples { int } }",
          { { "a", DATA("'samples':[{'int':'x'},{'int':'x'},{'int':'x'}]") } },
          "{'samples':[{'int':null},{'int':null},{'int':null}]}",
          "samples.0.int: " INVALID "; samples.1.int: " INVALID "; samples.2.int: " INVALID },
        { "the paths of a later fetch's errors",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'1'},{'id':'1'}]") },
            { "b", ENTITIES_WITH_ERRORS("{'rating':5}", BOOM("'_entities',0,'rating'")) } },
          "{'items':[{'rating':5},{'rating':5},{'rating':5}]}",
          "items.0.rating: boom; items.1.rating: boom; items.2.rating: boom" },
        { "an error that names no place, and so is about all of them",
          "{ items { rating } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'1'}]") },
            { "b", ENTITIES_WITH_ERRORS("{'rating':5}", "{'message':'boom'}") } },
          "{'items':[{'rating':5},{'rating':5}]}",
          "items: boom" },
        { "a null that takes back the first",
          "{ items { review { body } stars } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'}]") },
            { "b", ENTITIES("{'review':{'body':'x'},'stars':null},{'review':{'body':'x'},'stars':2},"
                            "{'review':{'body':'x'},'stars':3}") } },
          "{'items':[null,{'review':{'body':'x'},'stars':2},{'review':{'body':'x'},'stars':3}]}",
          "items.0.stars: " INVALID },
        { "entities that are read again by their keys",
          "{ items { similar { stock } } }",
          { { "a", DATA("'items':[{'id':'1'},{'id':'2'},{'id':'3'}]") },
            { "b", ENTITIES("{'similar':[{'id':'7'}],'id':'1'},{'similar':[{'id':'7'}],'id':'3'},"
                            "{'similar':[{'id':'7'}],'id':'2'}") },
            { "c", ENTITIES("{'stock':70}"), "[" ITEM(7) "]" } },
          "{'items':[{'similar':[{'stock':70}]},{'similar':[{'stock':70}]},{'similar':[{'stock':70}]}]}" },
        { "the effects of a mutation",
          "mutation { made { rating } }",
          { { "a", DATA("'made':[{'id':'1'},{'id':'1'}]") },
            { "b", ENTITIES("{'id':'1'}") },
            { "b", ENTITIES("{'rating':1,'id':'1'},{'rating':2,'id':'1'}"), "[" ITEM(1) "," ITEM(1) "]" } },
          "{'made':[{'rating':1},{'rating':2}]}" },
    };
    scripts_check(scripts, COUNT_OF(scripts));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_may_be_spelt_in_any_way),
        cmocka_unit_test(types_are_checked),
        cmocka_unit_test(types_keep_their_own_cells),
        cmocka_unit_test(values_of_any_length_arrive_whole),
        cmocka_unit_test(two_fetches_fill_one_object),
        cmocka_unit_test(equal_objects_keep_what_differs_between_their_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
