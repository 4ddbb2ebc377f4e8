/* Any bytes either give an error with a place, or a document that survives printing and parsing again. */
#include <stdlib.h>

#include "base/buffer.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"
#include "tests/fuzz/fuzz.h"

struct job {
    struct arena arena;
    struct str source;
};

/* `ptr` is NULL if the source is refused, or has nothing executable. */
static struct str reprint(struct arena *arena, struct str source)
{
    struct diag diag;
    const struct ast_document *document =
        parse_document(arena, source, (struct parse_limits){ UINT32_MAX, 50 }, &diag);
    struct buffer out = buffer_in(arena);
    if (document)
        print_document(&out, document, 0);
    else if (diag.offset > source.len || diag.message[0] == '\0')
        abort();
    return buffer_need(&out);
}

static void check(void *context)
{
    struct job *job = context;
    struct str printed = reprint(&job->arena, job->source);
    if (printed.ptr && !str_equal(printed, reprint(&job->arena, printed)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct job job = { .source = { (const char *)data, size } };
    if (guard_run(GUARD_UNLIMITED, check, &job) != GUARD_DONE)
        abort();
    arena_free(&job.arena);
    return 0;
}
