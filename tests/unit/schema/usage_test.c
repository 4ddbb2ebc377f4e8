#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "schema/usage.h"
#include "tests/unit/schema/kitchen.h"

/* The coordinates that Hive takes, and after a bar the others. */
static const struct {
    const char *document, *signature, *coordinates;
} cases[] = {
    { "{ b: ping a: cook { nick age } __typename }", "{__typename cook{age nick}ping}",
      "Cook.age Cook.nick Query.__typename Query.cook Query.ping | Cook Int Query String " },
    { "query Q { named { ...Z name ... on Cake { sugar } ...A } } fragment Z on Soup { salt ...A }"
      "fragment A on Named { __typename }",
      "fragment A on Named{__typename}fragment Z on Soup{salt...A}query Q{named{name...A...Z...on "
      "Cake{sugar}}}",
      "Cake.name Cake.sugar Named.__typename Named.name Query.named Soup.name Soup.salt | Cake Cake on Named "
      "Int "
      "Named Named on Cake Named on Soup Query Soup Soup on Named String " },
    { "{ take(order: {heat: [LOW], dish: \"secret\", span: null}, json: {secret: HIGH}, id: 7, int: null) }",
      "{take(id:\"\",int:0,json:\"\",order:{})}",
      "Heat.LOW ID Int Json Order.dish! Order.heat! Order.span Query.take Query.take.id! Query.take.int "
      "Query.take.json! Query.take.order! String | Heat Order Query Span " },
    { "query ($s: Span, $h: Heat = LOW) { take(orders: [{dish: \"secret\"}, {span: $s}], heat: $h) }",
      "query($h:Heat=null,$s:Span){take(heat:$h,orders:[{},{span:$s}])}",
      "Heat.HIGH Heat.LOW Int Order.dish! Order.span Query.take Query.take.heat! Query.take.orders! "
      "Span.from "
      "Span.step Span.to String | Heat Order Query Span " },
    { "{ ping @skip(if: true) @note(text: \"secret\") }", "{ping@note(text:\"\")@skip(if:false)}",
      "Query.ping | @note @note.text @skip @skip.if Boolean Int Query String " },
};

static void check_cases(void *arena)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct operation *operation = kitchen_operation(cases[i].document);
        struct operation_usage usage = operation_find_usage(operation, NULL, arena, arena);
        operation_free(operation);
        struct buffer list = buffer_in(arena);
        for (int is_other = 0; is_other <= 1; is_other++) {
            buffer_append(&list, is_other ? STR("| ") : STR(""));
            VEC_EACH (coordinate, usage.coordinates)
                if ((coordinate->kind == COORDINATE_OTHER) == is_other)
                    buffer_format(&list, "%.*s%s ", STR_ARG(coordinate->text),
                                  coordinate->is_given && !is_other ? "!" : "");
        }
        assert_true(buffer_terminate(&list));
        assert_string_equal(usage.signature.ptr, cases[i].signature);
        assert_string_equal(list.data, cases[i].coordinates);
    }
}

static void coordinates_and_signatures(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    assert_int_equal(guard_run(GUARD_UNLIMITED, check_cases, &arena), GUARD_DONE);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(coordinates_and_signatures) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
