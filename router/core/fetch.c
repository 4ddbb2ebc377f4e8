#include "router/core/fetch.h"

#include "base/memory.h"

_Atomic uint64_t fetch_ended_mutations, fetch_uncached_mutations;

/* On the way out, `step` is the one that runs; on the way back, it is the one before. */

static void *state_of(struct fetch *fetch)
{
    return (char *)fetch->states + fetch->state_offset;
}

static void advance(struct fetch *fetch)
{
    fetch->state_offset += fetch_step_size(*fetch->step++);
}

static const struct fetch_step *retreat(struct fetch *fetch)
{
    fetch->state_offset -= fetch_step_size(*--fetch->step);
    return &(*fetch->step)->fetch;
}

static void destroy(struct fetch *fetch)
{
    if (fetch->copy)
        fetch_result_free(fetch->copy);
    memory_give_block(fetch, fetch->size);
}

enum step_result fetch_answer(struct fetch *fetch, const struct fetch_result *result)
{
    fetch->result = fetch_result_copy(result);
    fetch_result_free(fetch->copy);
    fetch->copy = fetch->result;
    return STEP_ANSWERED;
}

static void go_back(struct fetch *fetch)
{
    while (fetch->step != fetch->first) {
        const struct fetch_step *step = retreat(fetch);
        if (step->back && step->back(fetch, state_of(fetch)) == STEP_SUSPEND) {
            if (fetch->result != fetch->copy)
                fetch_answer(fetch, fetch->result);
            advance(fetch);
            return;
        }
    }
    list_remove(&fetch->link);
    fetch->done(fetch);
    destroy(fetch);
}

static void on_task(struct loop_task *task)
{
    go_back(CONTAINER_OF(task, struct fetch, task));
}

/* The last step never continues. */
void fetch_start(struct fetch *fetch)
{
    for (;; advance(fetch)) {
        const struct fetch_step *step = &(*fetch->step)->fetch;
        enum step_result result = step->out ? step->out(fetch, state_of(fetch)) : STEP_CONTINUE;
        if (result == STEP_ANSWERED) {
            fetch->answered_at = fetch->step;
            loop_defer(fetch->worker_state->host->loop, &fetch->task);
        }
        if (result != STEP_CONTINUE)
            return;
    }
}

void fetch_resume(struct fetch *fetch)
{
    if (fetch->result)
        go_back(fetch);
    else
        fetch_start(fetch);
}

void fetch_resume_with(struct fetch *fetch, const struct fetch_result *result)
{
    fetch->result = result;
    go_back(fetch);
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch->result)
        advance(fetch);
    while (fetch->step != fetch->first) {
        const struct fetch_step *step = retreat(fetch);
        if (step->cancel)
            step->cancel(fetch, state_of(fetch));
    }
    list_remove(&fetch->link);
    loop_cancel_task(&fetch->task);
    destroy(fetch);
}

static struct fetch *allocate(size_t size)
{
    return memory_take_block(&size);
}

struct fetch *fetch_create(struct worker_state *worker_state, uint32_t subgraph, enum phase first)
{
    const struct fetch_chain *chain = &worker_state->generation->chains.fetch[subgraph];
    size_t size = sizeof(struct fetch) + chain->state_size;
    struct fetch *fetch = allocate(size);
    if (!fetch)
        return NULL;
    memset(fetch, 0, size);
    fetch->worker_state = worker_state;
    fetch->subgraph = subgraph;
    fetch->size = size;
    fetch->task.run = on_task;
    for (fetch->step = chain->steps; (*fetch->step)->phase < first;)
        advance(fetch);
    fetch->first = fetch->step;
    return fetch;
}

bool fetch_fork(struct fetch *fetch, const uint32_t *indexes, uint32_t count)
{
    struct fetch *part = allocate(fetch->size);
    struct subgraph_request *asked =
        part ? execution_fork(fetch->request->execution, fetch->asked, indexes, count) : NULL;
    if (!asked) {
        memory_give_block(part, fetch->size);
        return false;
    }
    memcpy(part, fetch, fetch->size);
    part->asked = asked;
    list_insert_after(&fetch->link, &part->link);
    for (size_t i = 0, offset = 0; part->first + i < part->step; offset += fetch_step_size(part->first[i++]))
        if (part->first[i]->fetch.fork)
            part->first[i]->fetch.fork((char *)part->states + offset);
    advance(part);
    fetch_start(part);
    return true;
}

void fetch_follow_idly(struct fetch *fetch)
{
    (void)fetch;
}

bool fetch_derive(struct request *request, uint32_t subgraph, struct arena *arena, struct outgoing *outgoing)
{
    struct fetch *fetch = fetch_create(request->worker_state, subgraph, PHASE_HEADERS);
    if (!fetch)
        return false;
    fetch->request = request;
    fetch->arena = arena;
    fetch->outgoing.is_subscription =
        request->is_subscription && subgraph == request->program->fetches.items[0].subgraph;
    bool has_headers = true;
    for (; has_headers && (*fetch->step)->phase == PHASE_HEADERS; advance(fetch))
        has_headers = (*fetch->step)->fetch.out(fetch, state_of(fetch)) == STEP_CONTINUE;
    *outgoing = fetch->outgoing;
    destroy(fetch);
    return has_headers;
}
