/* A step of the build: compiles typical operations as the router does, while gcc counts the branches that are
 * taken. The Makefile then has the usual paths laid out in a straight line. Compiling runs much code, each
 * part only a few times, so its time goes mostly to fetching instructions.
 *
 *     train SUPERGRAPH OPERATIONS */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "planner/plan.h"

/* From <gcov.h>, which the linter does not have. */
void __gcov_reset(void); /* NOLINT(bugprone-reserved-identifier) */

enum { MAX_FILE_BYTES = 1 << 20, ROUNDS = 10 };

static const char separator[] = "# ---\n";

static _Noreturn void fail(const char *what, const char *why)
{
    (void)fprintf(stderr, "train: %s\n%s\n", why, what);
    exit(EXIT_FAILURE);
}

static struct buffer read_or_fail(const char *path)
{
    struct buffer text = { 0 };
    struct diag diag;
    if (!file_read_text(path, MAX_FILE_BYTES, &text, &diag))
        fail(path, diag.message);
    return text;
}

static void compile(const struct schema *schema, struct str document)
{
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct buffer skeleton = buffer_in(&arena);
    struct buffer variant = buffer_in(&arena);
    struct literals literals;
    struct operation_options options = { .parse = { .max_tokens = 10000, .max_depth = 100 },
                                         .max_steps = OPERATION_DEFAULT_MAX_STEPS,
                                         .max_selections = 10000 };
    options.literals = literals_find(&literals, document, &options, &skeleton) ? &literals : NULL;
    struct operation *whole = operation_prepare(schema, document, (struct str){ 0 }, &options, &errors);
    if (!whole || (options.literals && !literals_bind(&literals, whole, &options, &arena)))
        fail(document.ptr, "An operation is invalid.");

    struct operation *summary = operation_summarize(whole, options.literals);
    struct plan_request request = { whole, .options = &(struct plan_options){ .max_steps =
                                                                                  PLAN_DEFAULT_MAX_STEPS } };
    if (!summary || !operation_lift(whole, summary, options.literals) ||
        !coerce_variables(whole, NULL, &arena, &request.values, &errors))
        fail(document.ptr, "An operation lacks a variable's default.");
    plan_variant_key(&request, &variant);
    struct diag diag;
    struct program *program = plan_compile(&request, &diag);
    if (!program)
        fail(document.ptr, diag.message);
    program_release(program);
    operation_free(whole);
    operation_free(summary);
    arena_free(&arena);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        fail("train SUPERGRAPH OPERATIONS", "Usage:");
    struct buffer supergraph = read_or_fail(argv[1]);
    struct buffer operations = read_or_fail(argv[2]);
    struct diag diag;
    struct schema *schema = schema_load(buffer_str(&supergraph), &diag);
    if (!schema)
        fail(argv[1], diag.message);
    __gcov_reset(); /* or loading would count as rare, and be optimized for size */

    for (const char *next = strstr(operations.data, separator); next;) {
        const char *start = next + strlen(separator);
        next = strstr(start, separator);
        for (int round = 0; round < ROUNDS; round++)
            compile(schema, (struct str){ start, next ? (size_t)(next - start) : strlen(start) });
    }
    return EXIT_SUCCESS;
}
