#include "router/core/critical_path.h"

struct fetch_gates {
    struct timed_request *waited_for; /* the request whose end let the fetch start */
    struct timed_request *ended_by;   /* its own slowest, or `waited_for` if it had nothing to send */
};

static struct timed_request *later(struct timed_request *a, struct timed_request *b)
{
    return !a || (b && b->end_us >= a->end_us) ? b : a;
}

bool critical_path_mark(const struct timed_requests *requests, uint64_t end_us, const struct program *program,
                        struct arena *scratch)
{
    size_t size = (program->fetches.count + 1) * sizeof(struct fetch_gates);
    struct fetch_gates *gates = arena_alloc(scratch, size);
    if (!gates)
        return false;
    memset(gates, 0, size);
    struct timed_request *last = NULL;
    for (struct timed_request *request = requests->first; request; request = request->next) {
        if (!request->has_ended)
            request->end_us = end_us;
        struct fetch_gates *own = &gates[request->fetch];
        own->ended_by = later(own->ended_by, request);
        last = later(last, request);
    }
    for (uint32_t i = 0; i < program->fetches.count; i++) {
        if (!gates[i].ended_by)
            gates[i].ended_by = gates[i].waited_for;
        struct program_range dependents = program->fetches.items[i].dependents;
        for (uint32_t j = 0; j < dependents.count; j++) {
            struct fetch_gates *dependent = &gates[program->indexes.items[dependents.first + j]];
            dependent->waited_for = later(dependent->waited_for, gates[i].ended_by);
        }
    }
    for (; last; last = gates[last->fetch].waited_for)
        last->is_critical = true;
    return true;
}
