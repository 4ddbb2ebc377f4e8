/* Hostile documents. Cost is counted in steps, so these do not depend on the machine. */
#include "base/buffer.h"
#include "tests/unit/schema/validation/verdicts.h"

enum { MANY = 20000, STEPS_PER_BYTE = 8 };

/* Each text is repeated `count` times, with the round's number for # and the next one's for %. */
struct piece {
    unsigned count;
    const char *text;
};

/* Two fields that differ under one key, which makes field merging run. */
#define CONTESTED "c1: cook { x: name } c2: cook { x: age } "

static const struct {
    const char *name;
    const char *code; /* of the last error; NULL if it is valid */
    struct piece pieces[8];
} cases[] = {
    { "aliases", NULL, { { 1, "{" CONTESTED }, { MANY, "a#: ping " }, { 1, "}" } } },
    { "one key", NULL, { { 1, "{" CONTESTED }, { MANY, "cook { boss { name } } " }, { 1, "}" } } },
    { "one key on several types",
      NULL,
      { { 1, "{" CONTESTED "named {" },
        { MANY, "cook { age } ... on Soup { cook { name } } ... on Cake { cook { nick } } " },
        { 1, "} }" } } },
    { "conflicting fields",
      CODE_GRAPHQL_VALIDATION_FAILED,
      { { 1, "{" }, { MANY, "take(int: #) " }, { 1, "}" } } },
    { "object fields in another order",
      NULL,
      { { 1, "{ take(json: {z: 1 " },
        { MANY, "a#: 1 " },
        { 1, "}) take(json: {" },
        { MANY, "a#: 1 " },
        { 1, "z: 1}) }" } } },
    { "fragments side by side",
      NULL,
      { { 1, "{" CONTESTED },
        { MANY, "...F# " },
        { 1, "}" },
        { MANY, "fragment F# on Query { cook { name } } " } } },
    { "fragments that double",
      NULL,
      { { 1, "{" CONTESTED "...F0 }" },
        { 50, "fragment F# on Query { ...F% ...F% } " },
        { 1, "fragment F50 on Query { ping }" } } },
    { "fragments that double under aliases",
      NULL,
      { { 1, "query($v: Int) {" CONTESTED "...F0 }" },
        { 50, "fragment F# on Query { a: self { ping ...F% } b: self { ping ...F% } } " },
        { 1, "fragment F50 on Query { take(int: $v) }" } } },
    { "abstract and concrete parents at every level",
      NULL,
      { { 1, "{" CONTESTED "named {" },
        { 50, "... on Soup { cook { age } } ... on Cake { cook { age } } cook { best { " },
        { 1, "name" },
        { 50, "} }" },
        { 1, "} }" } } },
    { "introspection that doubles",
      NULL,
      { { 1, "{ __type(name: \"Cook\") { ...F0 } }" },
        { 50, "fragment F# on __Type { a: ofType { ...F% } b: ofType { ...F% } } " },
        { 1, "fragment F50 on __Type { name }" } } },
    { "operations that share a wide fragment",
      NULL,
      { { 1, "query A { ping }" },
        { MANY, "query Q#($v: Int) { ...F } " },
        { 1, "fragment F on Query {" CONTESTED },
        { MANY, "a#: take(int: $v) " },
        { 1, "}" } } },
    { "variables",
      NULL,
      { { 1, "query(" },
        { MANY, "$v#: Order = {} " },
        { 1, ") { take(orders: [" },
        { MANY, "$v# " },
        { 1, "]) }" } } },
    { "repeatable directives", NULL, { { 1, "{ ping " }, { MANY, "@note(text: \"\") " }, { 1, "}" } } },
    { "repeated directives",
      CODE_GRAPHQL_VALIDATION_FAILED,
      { { 1, "{ ping " }, { MANY, "@trace " }, { 1, "}" } } },
    { "unknown arguments",
      CODE_GRAPHQL_VALIDATION_FAILED,
      { { 1, "{ take(" }, { MANY, "a#: 1 " }, { 1, ") }" } } },
    { "a chain at the limit",
      NULL,
      { { 1, "{ ...F0 }" },
        { 498, "fragment F# on Query { ...F% } " },
        { 1, "fragment F498 on Query { ping }" } } },
    { "a chain past the limit",
      CODE_OPERATION_TOO_COMPLEX,
      { { 1, "{ ...F0 }" },
        { 499, "fragment F# on Query { ...F% } " },
        { 1, "fragment F499 on Query { ping }" } } },
    { "a long chain defined from its end",
      CODE_OPERATION_TOO_COMPLEX,
      { { 1, "fragment F0 on Query { ping }" },
        { MANY, "fragment F% on Query { ...F# } " },
        { 1, "{ ...F20000 }" } } },
    { "depth from fields and fragments",
      CODE_OPERATION_TOO_COMPLEX,
      { { 1, "{ ...F0 }" },
        { 200, "fragment F# on Query { self { self { ...F% } } } " },
        { 1, "fragment F200 on Query { ping }" } } },
    { "a long cycle",
      CODE_OPERATION_TOO_COMPLEX,
      { { 1, "{ ...F0 }" },
        { MANY, "fragment F# on Query { ...F% } " },
        { 1, "fragment F20000 on Query { ...F0 }" } } },
    { "a long name in every error",
      CODE_GRAPHQL_VALIDATION_FAILED,
      { { 1, "query Q" }, { MANY, "long" }, { 1, "{ take(ints: [" }, { MANY, "$v# " }, { 1, "]) }" } } },
};

static void build(struct buffer *out, const struct piece *pieces)
{
    for (const struct piece *piece = pieces; piece->text; piece++) {
        for (unsigned round = 0; round < piece->count; round++) {
            for (const char *at = piece->text; *at; at++) {
                if (*at == '#' || *at == '%')
                    buffer_append_decimal(out, round + (*at == '%'));
                else
                    buffer_append_char(out, *at);
            }
        }
    }
    assert_true(buffer_terminate(out));
}

static void cost_grows_in_step_with_the_document(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = { 0 };
        struct buffer source = buffer_in(&arena);
        build(&source, cases[i].pieces);
        struct operation_options options = kitchen_options();
        options.parse.max_tokens = UINT32_MAX;
        options.max_steps = STEPS_PER_BYTE * (int64_t)source.len;
        struct request_errors errors = { .arena = &arena };
        struct str name = str_starts_with(buffer_str(&source), STR("query A")) ? STR("A") : (struct str){ 0 };
        struct operation *operation =
            operation_prepare(kitchen_schema(), buffer_str(&source), name, &options, &errors);

        const char *message = errors.last ? errors.last->message.ptr : "valid";
        bool agrees =
            cases[i].code ? errors.last && strcmp(errors.last->code, cases[i].code) == 0 : operation != NULL;
        if (!agrees || strstr(message, "too complex to validate"))
            fail_msg("%s: %s", cases[i].name, message);
        assert_in_range(errors.count, 0, 101);
        for (const struct request_error *error = errors.first; error; error = error->next)
            assert_in_range(error->message.len, 1, 500);
        operation_free(operation);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(cost_grows_in_step_with_the_document) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
