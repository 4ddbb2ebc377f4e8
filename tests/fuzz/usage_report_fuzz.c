/* Reads a usage report. What is written of it must be JSON, and come out the same when it is read again. */
#include <assert.h>

#include "base/json.h"
#include "router/features/usage/report.h"
#include "tests/fuzz/fuzz.h"

struct trial {
    struct str text;
    struct arena arena;
};

/* Empty if it is not a report. */
static struct str rewritten(struct arena *arena, struct str text)
{
    struct usage_report report = { .arena = arena };
    struct buffer out = buffer_in(arena);
    struct diag diag;
    const struct json_value *json = json_parse(arena, text, 16, &diag);
    if (!json || !usage_report_merge(&report, json, STR("file"), &diag)) {
        assert(diag.offset <= text.len || diag.offset == DIAG_NO_OFFSET);
        return STR("");
    }
    usage_report_sort(&report);
    usage_report_write(&report, &out);
    assert(json_parse(arena, buffer_need(&out), 16, &diag));
    return buffer_str(&out);
}

static void try_text(void *context)
{
    struct trial *trial = context;
    struct str once = rewritten(&trial->arena, trial->text);
    struct str twice = rewritten(&trial->arena, once);
    /* Counts that were added up may be too long to read. */
    assert(twice.len == 0 || str_equal(once, twice));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct trial trial = { .text = { (const char *)data, size } };
    enum guard_result result = guard_run(GUARD_UNLIMITED, try_text, &trial);
    assert(result == GUARD_DONE);
    arena_free(&trial.arena);
    return 0;
}
