#include "router/process/serve.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "router/process/reloader.h"
#include "router/process/side_listeners.h"

enum { AWAITING_POLL_MS = 100 };

/* A signal, or the timer, moves the process on to the next. */
enum process_state {
    STATE_SERVING,
    STATE_LEAVING,  /* not ready, but still serving while load balancers catch up */
    STATE_DRAINING, /* running requests finish */
    STATE_ABORTING,
};

/* What the main thread looks after. It answers probes, so it never blocks for long. */
struct process {
    struct worker_pool worker_pool;
    struct generation *generation;
    struct loop *loop;
    struct loop_watcher signals;
    struct timer timer;
    enum process_state state;
    struct side_listeners side_listeners;
    struct timer readiness;
    struct reloader reloader;
};

/* The process is not ready for a while after many requests were shed. */
static void sample_readiness(struct timer *timer)
{
    struct process *process = CONTAINER_OF(timer, struct process, readiness);
    struct worker_pool *pool = &process->worker_pool;
    const struct config *config = process->generation->config;
    uint32_t refused = atomic_exchange(&pool->requests_refused, 0);
    bool was_ready = atomic_load(&pool->is_ready);
    /* What was shed while it was not ready does not count against it. */
    bool is_ready = !was_ready || refused <= config->health.allowed_refusals;
    atomic_store(&pool->is_ready, is_ready);

    uint64_t delay_ms = config->health.sampling_ms;
    if (!is_ready) {
        delay_ms = config->health.unready_ms > 0 ? config->health.unready_ms : 2 * delay_ms;
        log_warn("Not ready: too many requests were shed", LOG_INT("shed", refused),
                 LOG_INT("for_ms", delay_ms));
    } else if (!was_ready) {
        log_info("Ready again");
    }
    loop_arm_timer(process->loop, timer, delay_ms);
}

/* NULL once no feature awaits anything. */
static const char *find_awaited(void)
{
    const char *awaited = NULL;
    FEATURES_EACH (feature)
        if (!awaited && feature->awaits)
            awaited = feature->awaits();
    return awaited;
}

/* Only at the start: a reload reaches all routers at once, and would leave none that is ready. */
static void await_features(struct timer *timer)
{
    struct process *process = CONTAINER_OF(timer, struct process, readiness);
    bool is_ready = !find_awaited();
    atomic_store(&process->worker_pool.is_ready, is_ready);
    timer->on_expiry = is_ready ? sample_readiness : await_features;
    loop_arm_timer(process->loop, timer,
                   is_ready ? process->generation->config->health.sampling_ms : AWAITING_POLL_MS);
}

static void advance(struct process *process)
{
    const struct config *config = process->generation->config;
    switch (process->state) {
    case STATE_SERVING:
        loop_cancel_timer(process->loop, &process->readiness);
        atomic_store(&process->worker_pool.is_leaving, true);
        atomic_store(&process->worker_pool.is_ready, false);
        log_info("Shutting down", LOG_INT("delay_ms", config->shutdown_delay_ms));
        process->state = STATE_LEAVING;
        loop_arm_timer(process->loop, &process->timer, config->shutdown_delay_ms);
        if (config->shutdown_delay_ms == 0)
            advance(process);
        break;
    case STATE_LEAVING:
        process->state = STATE_DRAINING;
        atomic_store(&process->reloader.is_stopping, true);
        worker_pool_stop(&process->worker_pool);
        loop_arm_timer(process->loop, &process->timer, config->shutdown_timeout_ms);
        break;
    case STATE_DRAINING:
        log_warn("Cutting short the requests that are still running");
        process->state = STATE_ABORTING;
        worker_pool_abort(&process->worker_pool);
        break;
    case STATE_ABORTING:
        break;
    }
}

static void on_timer(struct timer *timer)
{
    advance(CONTAINER_OF(timer, struct process, timer));
}

/* Supervisors often repeat SIGTERM, so it ends the delay but never costs a request. Ctrl-C does both. */
static void on_signals(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    struct process *process = CONTAINER_OF(watcher, struct process, signals);
    struct signalfd_siginfo signal;
    while (read(watcher->fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGHUP && process->state < STATE_DRAINING)
            reloader_request(&process->reloader);
        else if (signal.ssi_signo == SIGINT || process->state < STATE_DRAINING)
            advance(process);
    }
}

/* Threads inherit the mask, so this comes before any of them. */
static bool watch_signals(struct process *process, struct diag *diag)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &handled, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    process->loop = loop_create();
    int fd = process->loop ? signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
    if (fd >= 0 && loop_watch(process->loop, &process->signals, fd, LOOP_READABLE))
        return true;
    return diag_fail(diag, DIAG_NO_OFFSET, "Cannot start: %s.", strerror(errno));
}

/* Scripts wait for these lines, and find the address in the message, as they do with Apollo Router. */
static void announce(const char *what, const struct listener *listener, bool has_tls, struct str path)
{
    if (!log_is_enabled(LOG_LEVEL_INFO))
        return;
    char message[512];
    if (listener->is_unix)
        (void)snprintf(message, sizeof message, "%s endpoint exposed at unix://%s", what, listener->name);
    else
        (void)snprintf(message, sizeof message, "%s endpoint exposed at %s://%s%.*s", what,
                       has_tls ? "https" : "http", listener->name, STR_ARG(path));
    log_write(LOG_LEVEL_INFO, NULL, message, NULL, 0);
}

static void announce_listeners(const struct process *process)
{
    const struct config *config = process->generation->config;
    const struct listener *main = &process->worker_pool.listener;
    announce("GraphQL", main, config->tls.key.ptr != NULL, config->path.ptr ? config->path : STR("/graphql"));
    const struct listener *side = side_listeners_find(&process->side_listeners, NULL);
    if (side)
        announce("Health check", side, false, config->health.path);
    FEATURES_EACH (feature) {
        const struct feature_address address =
            feature->address ? feature->address(config) : (struct feature_address){ 0 };
        side = side_listeners_find(&process->side_listeners, feature);
        if (address.listen.ptr)
            announce(address.title, side ? side : main, !side && config->tls.key.ptr, address.path);
    }
}

static void on_generation(struct reloader *reloader, struct generation *generation)
{
    struct process *process = CONTAINER_OF(reloader, struct process, reloader);
    side_listeners_configure(&process->side_listeners, generation);
    uint32_t sampling_ms = generation->config->health.sampling_ms;
    if (sampling_ms != process->generation->config->health.sampling_ms &&
        atomic_load(&process->worker_pool.is_ready))
        loop_arm_timer(process->loop, &process->readiness, sampling_ms);
    generation_release(process->generation);
    process->generation = generation;
}

static bool start(struct process *process, const struct inputs *inputs, struct diag *diag)
{
    const struct config *config = process->generation->config;
    struct machine machine = machine_inspect();
    struct capacity capacity = capacity_decide(config, &machine);
    if (!capacity_has_memory(capacity, diag))
        return false;
    memory_start(capacity.memory_bytes, capacity.workers);
    struct side_listeners *sides = &process->side_listeners;
    sides->host.loop = process->loop;
    sides->is_ready = &process->worker_pool.is_ready;
    if (!side_listeners_start(sides, process->generation, diag))
        return false;
    process->worker_pool = (struct worker_pool){ capacity, sides->main_features, .main_loop = process->loop };
    if (!worker_pool_start(&process->worker_pool, process->generation, diag))
        return false;
    await_features(&process->readiness);
    const char *awaited = find_awaited();
    if (awaited && log_is_enabled(LOG_LEVEL_WARN))
        log_write(LOG_LEVEL_WARN, NULL, awaited, NULL, 0);
    reloader_start(&process->reloader, process->generation, inputs);

    log_info("Started", LOG_INT("workers", capacity.workers), LOG_INT("memory_bytes", capacity.memory_bytes),
             LOG_INT("cache_bytes", capacity.cache_bytes),
             LOG_INT("max_connections", capacity.max_connections),
             LOG_BOOL("hot_reload", process->reloader.watches_files));
    announce_listeners(process);
    return true;
}

static bool start_features(const struct config *config, struct diag *diag)
{
    FEATURES_EACH (feature)
        if (feature->start && !feature->start(config, diag))
            return false;
    return true;
}

static bool run(struct process *process, struct inputs *inputs)
{
    struct generation_build build = { .inputs = inputs };
    if (watch_signals(process, &build.diag) && start_features(inputs->config, &build.diag) &&
        (process->generation = generation_create(&build))) {
        build.faulty = NULL;
        buffer_free(&inputs->supergraph.text);
        generation_announce(process->generation, NULL);
        if (start(process, inputs, &build.diag)) {
            loop_run(process->loop);
            return true;
        }
    }
    log_queue_flush();
    if (build.faulty)
        inputs_report(build.faulty, &build.diag);
    else
        (void)fprintf(stderr, "router: %s\n", build.diag.message);
    return false;
}

void serve_hold_reloads(void)
{
    sigset_t reloading;
    sigemptyset(&reloading);
    sigaddset(&reloading, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &reloading, NULL);
}

bool serve(struct inputs *inputs, bool watches_files)
{
    struct process process = {
        .signals = { on_signals, -1 },
        .timer.on_expiry = on_timer,
        .reloader = { watches_files, &process.worker_pool, .on_generation = on_generation },
    };
    loop_thread_prepare_process();
    bool served = run(&process, inputs);

    reloader_stop(&process.reloader);
    side_listeners_close(&process.side_listeners);
    worker_pool_free(&process.worker_pool);
    if (process.signals.fd >= 0)
        loop_close(process.loop, &process.signals);
    loop_destroy(process.loop);
    generation_release(process.generation);
    FEATURES_EACH (feature)
        if (feature->stop)
            feature->stop();
    memory_release_spares();
    return served;
}
