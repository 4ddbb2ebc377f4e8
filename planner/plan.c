#include "planner/plan.h"

#include "planner/passes.h"

/* The budget of steps bounds the working memory too. What the text spells out comes on top, so that this
 * refuses only what fragments and types have multiplied. */
enum { LEAST_BYTES = 1 << 20, BYTES_PER_STEP = 5, BYTES_PER_SOURCE_BYTE = 512 };

struct compilation {
    const struct plan_request *request;
    struct arena scratch;
    struct attempts attempts;
    struct diag *diag;
    struct program *program;
};

static void compile(void *context)
{
    struct compilation *compilation = context;
    struct planner planner = { .arena = &compilation->scratch, .request = compilation->request };
    struct graph graph;
    do {
        if (!expand_operation(&planner, &compilation->attempts, &graph, compilation->diag))
            return;
        VEC_EACH (phase, graph.phases) {
            choose_routes(&planner, phase);
            schedule_phase(&planner, phase);
        }
    } while (pins_add(&planner, &compilation->attempts, &graph));
    compilation->program = lower_graph(&planner, &graph);
}

struct program *plan_compile(const struct plan_request *request, struct diag *diag)
{
    struct compilation compilation = { .request = request, .diag = diag };
    int64_t max_steps = request->options->max_steps;
    size_t for_text = LEAST_BYTES + BYTES_PER_SOURCE_BYTE * request->operation->source.len;
    compilation.attempts.max_bytes =
        for_text + BYTES_PER_STEP * (size_t)(max_steps < INT64_MAX / 16 ? max_steps : INT64_MAX / 16);
    switch (guard_run(max_steps, compile, &compilation)) {
    case GUARD_DONE:
    case GUARD_STOPPED:
        break;
    case GUARD_OUT_OF_MEMORY:
        if (compilation.scratch.is_full)
            diag_limit(diag, request->operation->definition->offset,
                       "The operation is too complex to plan: it takes more memory than %lld steps allow.",
                       (long long)max_steps);
        else
            diag_out_of_memory(diag);
        break;
    case GUARD_OUT_OF_STEPS:
        diag_limit(diag, request->operation->definition->offset,
                   "The operation is too complex to plan: it takes more than %lld steps.",
                   (long long)max_steps);
        break;
    }
    arena_free(&compilation.scratch);
    arena_free(&compilation.attempts.arena);
    return compilation.program;
}
