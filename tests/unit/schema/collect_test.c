#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "schema/collect.h"
#include "tests/unit/schema/kitchen.h"

/* Every variable is true. A group is listed as its key, its number of fields if that is not one, and the
 * directives around it. */
static const struct {
    const char *type; /* on which the first root field's subfields are collected; NULL for the root itself */
    const char *document, *groups;
} cases[] = {
    { NULL, "{ b: ping a: ping ... { b: ping c: ping } }", "b*2 a c" },
    { NULL, "{ ...F ...F ...G } fragment F on Query { ping } fragment G on Query { ...F take }",
      "ping take" },
    { NULL,
      "{ a: ping @skip(if: true) b: ping @skip(if: false) @include(if: false) c: ping @include(if: true) }",
      "c" },
    { NULL, "query($v: Boolean!) { a: ping @skip(if: $v) ... @include(if: $v) { b: ping } }", "b" },
    { NULL, "{ ...F @skip(if: true) take ...F } fragment F on Query { ping }", "take ping" },
    { NULL, "{ ping @skip(if: true) }", "" },
    { NULL, "{ ... @trace @skip(if: false) { a: ping ...F @trace } c: ping } fragment F on Query { b: ping }",
      "a@trace b@trace@trace c" },
    { NULL,
      "{ a: ping b: ping c: ping d: ping e: ping f: ping g: ping h: ping i: ping j: ping k: ping l: ping a: "
      "ping "
      "m: ping m: ping n: ping a: ping o: ping n: ping }",
      "a*3 b c d e f g h i j k l m*2 n*2 o" },
    { "Soup",
      "{ dish { ... on Cake { sugar } ... on Named { name ... on Soup { salt } } ... on Dish { __typename } "
      "} }",
      "name salt __typename" },
    { "Named", "{ named { name ... on Named { n: name } ... on Soup { salt } } }", "name n" },
    { "Cook", "{ cook { age ...F } cook { ...F age } } fragment F on Cook { name }", "age*2 name" },
};

struct listing {
    const char *type;
    struct collector collector;
    struct buffer text;
};

static void list_groups(void *context)
{
    struct listing *listing = context;
    field_groups groups = collect_root_fields(&listing->collector);
    if (listing->type)
        groups = collect_subfields(&listing->collector,
                                   schema_find_type(kitchen_schema(), str_from(listing->type)),
                                   groups.items[0]->nodes);
    listing->text = buffer_in(listing->collector.arena);
    VEC_EACH (group, groups) {
        buffer_format(&listing->text, "%s%.*s", group_index ? " " : "", STR_ARG(group->key));
        if (group->nodes.count != 1)
            buffer_format(&listing->text, "*%u", group->nodes.count);
        for (const struct fragment_directive *around = group->enclosing; around; around = around->outer)
            buffer_format(&listing->text, "@%.*s", STR_ARG(around->directive->name.text));
    }
    assert_true(buffer_terminate(&listing->text));
}

static void fields_are_grouped_in_response_order(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct operation *operation = kitchen_operation(cases[i].document);
        struct listing listing = { cases[i].type,
                                   { .arena = &arena, .operation = operation, .values = { &STR("true") } },
                                   { 0 } };
        /* The second round shows that a collector keeps nothing from the first. */
        for (int round = 0; round < 2; round++) {
            assert_int_equal(guard_run(10000, list_groups, &listing), GUARD_DONE);
            assert_string_equal(listing.text.data, cases[i].groups);
        }
        operation_free(operation);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(fields_are_grouped_in_response_order) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
