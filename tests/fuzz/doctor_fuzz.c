/* Diagnoses a subgraph that serves an arbitrary schema. It must end in a verdict on that schema.
 *
 * An input is a supergraph, a ~ and the schema that each of its subgraphs serves. */
#include <assert.h>

#include "base/buffer.h"
#include "base/json.h"
#include "router/cli/doctor/doctor.h"
#include "schema/schema.h"
#include "tests/fuzz/fuzz.h"

struct examination {
    struct arena arena;
    const struct schema *schema;
    struct str sdl;
};

static void examine(void *context)
{
    struct examination *examination = context;
    struct buffer answer = buffer_in(&examination->arena);
    buffer_append(&answer, STR("{\"data\":{\"__typename\":\"Query\",\"_service\":{\"sdl\":"));
    json_write_string(&answer, examination->sdl);
    buffer_append(&answer, STR("}}}"));
    struct interview interview = { 0 };
    interview.answers[QUESTION_TYPENAME] = interview.answers[QUESTION_SDL] =
        (struct interview_answer){ .was_asked = true, .status = 200, .text = buffer_need(&answer) };

    VEC_EACH (subgraph, examination->schema->subgraphs) {
        struct findings findings = { .arena = &examination->arena };
        diagnose(examination->schema, subgraph->index, &interview, &findings);
        struct str last_pass = findings.passes.items[findings.passes.count - 1];
        assert(str_starts_with(last_pass, STR("It has what")) == (findings.problems.count == 0));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct examination examination = { .sdl = { (const char *)data, size } };
    struct diag diag;
    struct schema *schema = schema_load(str_cut(&examination.sdl, '~'), &diag);
    examination.schema = schema;
    if (schema)
        guard_run(GUARD_UNLIMITED, examine, &examination);
    arena_free(&examination.arena);
    schema_free(schema);
    return 0;
}
