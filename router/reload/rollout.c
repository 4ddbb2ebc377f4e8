#include "router/reload/rollout.h"

#include <semaphore.h>

#include "base/clock.h"
#include "router/reload/warmup.h"

/* So that a change still shows within two seconds. What is left is planned when it is next used. */
enum { MAX_PLANNING_CPU_MS = 1000 };

/* One worker's part. It is the worker's during a round of visits, and the caller's between them. */
struct visit {
    struct loop_message message;
    struct tour *tour;
    struct worker *worker;
    struct warmup warmup;
    struct lane *lane;
    bool is_connected;
};

struct tour {
    struct rollout *rollout;
    void (*act)(struct visit *visit);
    sem_t done;
    uint32_t count;
    struct visit visits[];
};

static void on_visit(struct loop_message *message)
{
    struct visit *visit = CONTAINER_OF(message, struct visit, message);
    visit->tour->act(visit);
    sem_post(&visit->tour->done);
}

/* Runs `act` on each worker's thread, and waits for all. The crew is held. */
static void visit_all(struct tour *tour, void (*act)(struct visit *visit))
{
    tour->act = act;
    for (uint32_t i = 0; i < tour->count; i++)
        loop_post(tour->visits[i].worker->loop, &tour->visits[i].message);
    for (uint32_t left = tour->count; left > 0;)
        left -= sem_wait(&tour->done) == 0;
}

static void survey(struct visit *visit)
{
    warmup_survey(&visit->warmup, &visit->worker->host.lane->cache,
                  visit->lane->generation->config->warmed_up_queries);
}

static void connect_lane(struct visit *visit)
{
    visit->is_connected = lane_connect(visit->lane, visit->worker->loop, visit->worker->host.lane);
}

static void switch_lane(struct visit *visit)
{
    const struct rollout *rollout = visit->tour->rollout;
    /* Only the first worker, which accepts, reads this. */
    if (visit == &visit->tour->visits[0])
        rollout->crew->commons.capacity.max_connections = rollout->capacity.max_connections;
    worker_switch(visit->worker, visit->lane);
    visit->lane = NULL;
}

static void drop_lane(struct visit *visit)
{
    lane_release(visit->lane);
    visit->lane = NULL;
}

/* The workers take turns, so that each has its most used operations if the time runs out. */
static void warm_lanes(struct tour *tour)
{
    struct rollout *rollout = tour->rollout;
    uint64_t deadline_ms = clock_thread_cpu_ms() + MAX_PLANNING_CPU_MS;
    for (uint32_t turn = 0, ended = 0; ended < tour->count; turn++) {
        if (clock_thread_cpu_ms() > deadline_ms || atomic_load(rollout->is_stopping))
            return;
        struct visit *visit = &tour->visits[turn % tour->count];
        enum warmup_result result = warmup_step(&visit->warmup, visit->lane);
        rollout->planned += result == WARMUP_PLANNED;
        ended = result == WARMUP_ENDED ? ended + 1 : 0;
    }
}

static bool make_lanes(struct tour *tour)
{
    const struct rollout *rollout = tour->rollout;
    for (uint32_t i = 0; i < tour->count; i++) {
        tour->visits[i] = (struct visit){
            .message.deliver = on_visit,
            .tour = tour,
            .worker = &rollout->crew->workers[i],
            .lane = lane_create(rollout->generation, rollout->capacity.cache_bytes / tour->count),
        };
        if (!tour->visits[i].lane)
            return false;
    }
    return true;
}

static bool travel(struct tour *tour)
{
    struct crew *crew = tour->rollout->crew;
    if (!make_lanes(tour) || !crew_hold(crew))
        return false;
    visit_all(tour, survey);
    crew_let_go(crew);

    warm_lanes(tour);

    if (!crew_hold(crew))
        return false;
    visit_all(tour, connect_lane);
    bool all_are_connected = true;
    for (uint32_t i = 0; i < tour->count; i++)
        all_are_connected &= tour->visits[i].is_connected;
    visit_all(tour, all_are_connected ? switch_lane : drop_lane);
    crew_let_go(crew);
    return all_are_connected;
}

bool rollout_run(struct rollout *rollout)
{
    size_t size = sizeof(struct tour) + rollout->capacity.workers * sizeof(struct visit);
    struct tour *tour = memory_alloc(size);
    if (!tour)
        return false;
    tour->rollout = rollout;
    tour->count = rollout->capacity.workers;
    sem_init(&tour->done, 0, 0);
    bool has_switched = travel(tour);
    for (uint32_t i = 0; i < tour->count; i++) {
        warmup_free(&tour->visits[i].warmup);
        lane_release(tour->visits[i].lane);
    }
    sem_destroy(&tour->done);
    memory_free(tour, size);
    return has_switched;
}
