#include "planner/plan.h"

#include "planner/passes.h"

struct compilation {
    const struct plan_request *request;
    struct arena scratch;
    struct diag *diag;
    struct program *program;
};

static void compile(void *context)
{
    struct compilation *compilation = context;
    struct planner planner = { .arena = &compilation->scratch, .request = compilation->request };
    struct attempts attempts = { 0 };
    struct graph graph;
    do {
        if (!expand_operation(&planner, &attempts, &graph, compilation->diag))
            return;
        VEC_EACH (phase, graph.phases) {
            choose_routes(&planner, phase);
            schedule_phase(&planner, phase);
        }
    } while (pins_add(&planner, &attempts, &graph));
    compilation->program = lower_graph(&planner, &graph);
}

struct program *plan_compile(const struct plan_request *request, struct diag *diag)
{
    struct compilation compilation = { .request = request, .diag = diag };
    switch (guard_run(request->options->max_steps, compile, &compilation)) {
    case GUARD_DONE:
    case GUARD_STOPPED:
        break;
    case GUARD_OUT_OF_MEMORY:
        diag_out_of_memory(diag);
        break;
    case GUARD_OUT_OF_STEPS:
        diag_limit(diag, request->operation->definition->offset,
                   "The operation is too complex to plan: it takes more than %lld steps.",
                   (long long)request->options->max_steps);
        break;
    }
    arena_free(&compilation.scratch);
    return compilation.program;
}
