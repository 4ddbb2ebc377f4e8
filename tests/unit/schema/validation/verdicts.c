#include "tests/unit/schema/validation/verdicts.h"

#include "base/buffer.h"

static bool points_to(const struct request_errors *errors, size_t offset)
{
    for (const struct request_error *error = errors->first; error; error = error->next)
        for (uint32_t i = 0; i < error->offset_count; i++)
            if (error->offsets[i] == offset)
                return true;
    return false;
}

static bool check_verdict(const struct verdict *expected, const struct operation_options *options)
{
    struct arena arena = { 0 };
    struct buffer source = buffer_in(&arena), marked = buffer_in(&arena), messages = buffer_in(&arena);
    for (const char *at = expected->document; *at; at++)
        if (*at != '^')
            buffer_append_char(&source, *at);
    assert_true(buffer_terminate(&source));

    struct request_errors errors = { .arena = &arena };
    struct str name = strstr(source.data, "query A") ? STR("A") : (struct str){ 0 };
    struct operation *operation =
        operation_prepare(kitchen_schema(), buffer_str(&source), name, options, &errors);
    for (size_t i = 0; i <= source.len; i++)
        buffer_format(&marked, "%s%.1s", points_to(&errors, i) ? "^" : "", source.data + i);
    for (const struct request_error *error = errors.first; error; error = error->next)
        buffer_format(&messages, "%s%s", error->message.ptr, error->next ? "\n" : "");
    assert_true(buffer_terminate(&marked) && buffer_terminate(&messages));

    const char *wanted = expected->messages ? expected->messages : "";
    bool agrees = (operation != NULL) == (expected->messages == NULL) && strcmp(messages.data, wanted) == 0 &&
                  strcmp(marked.data, expected->document) == 0;
    if (!agrees)
        print_error("expected %s\n%s\n     got %s\n%s\n\n", expected->document, wanted, marked.data,
                    messages.data);
    operation_free(operation);
    arena_free(&arena);
    return agrees;
}

static void check_table(const struct verdict *table, bool allows_introspection)
{
    struct operation_options options = kitchen_options();
    options.allows_introspection = allows_introspection;
    unsigned failures = 0;
    for (const struct verdict *row = table; row->document; row++)
        failures += !check_verdict(row, &options);
    assert_int_equal(failures, 0);
}

void check_verdicts(void **state)
{
    check_table(*state, true);
}

void check_verdicts_without_introspection(void **state)
{
    check_table(*state, false);
}
