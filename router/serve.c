#include "router/serve.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log_queue.h"
#include "router/config/inputs.h"
#include "router/process/crew.h"
#include "router/process/health_listener.h"
#include "router/telemetry/telemetry.h"

enum { MIN_FREE_MEMORY_BYTES = 512 * 1024 };

/* A signal, or the timer, moves the process on by one phase. */
enum phase {
    PHASE_SERVING,
    PHASE_LEAVING,  /* not ready, but still serving while load balancers catch up */
    PHASE_DRAINING, /* running requests finish */
    PHASE_ABORTING,
};

/* What the main thread looks after. It serves no GraphQL, so it may block, as loading a generation does. */
struct process {
    struct crew crew;
    struct generation *generation;
    struct loop *loop;
    struct loop_watcher signals;
    struct timer timer;
    enum phase phase;
    struct health_listener health, metrics;
};

static void start_draining(struct process *process)
{
    process->phase = PHASE_DRAINING;
    crew_stop(&process->crew);
    loop_arm_timer(process->loop, &process->timer, process->generation->config->shutdown_timeout_ms);
}

static void start_leaving(struct process *process)
{
    uint32_t delay_ms = process->generation->config->shutdown_delay_ms;
    atomic_store(&process->crew.commons.is_ready, false);
    log_info("Shutting down", LOG_INT("delay_ms", delay_ms));
    process->phase = PHASE_LEAVING;
    if (delay_ms > 0)
        loop_arm_timer(process->loop, &process->timer, delay_ms);
    else
        start_draining(process);
}

static void advance_phase(struct process *process)
{
    switch (process->phase) {
    case PHASE_SERVING:
        start_leaving(process);
        break;
    case PHASE_LEAVING:
        start_draining(process);
        break;
    case PHASE_DRAINING:
        log_warn("Cutting short the requests that are still running");
        process->phase = PHASE_ABORTING;
        crew_abort(&process->crew);
        break;
    case PHASE_ABORTING:
        break;
    }
}

static void on_timer(struct timer *timer)
{
    advance_phase(CONTAINER_OF(timer, struct process, timer));
}

static void on_signals(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    struct process *process = CONTAINER_OF(watcher, struct process, signals);
    struct signalfd_siginfo signal;
    while (read(watcher->fd, &signal, sizeof signal) == sizeof signal) {
        /* Supervisors often repeat SIGTERM, which must not cost a request. A person repeats Ctrl-C to hurry.
         */
        if (process->phase == PHASE_SERVING || signal.ssi_signo == SIGINT)
            advance_phase(process);
    }
}

/* Threads inherit the mask, so this comes before any of them. */
static bool watch_signals(struct process *process, struct diag *diag)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stopping, NULL);
    (void)signal(SIGPIPE, SIG_IGN);

    process->loop = loop_create();
    int fd = process->loop ? signalfd(-1, &stopping, SFD_NONBLOCK | SFD_CLOEXEC) : -1;
    if (fd >= 0 && loop_watch(process->loop, &process->signals, fd, LOOP_READABLE))
        return true;
    char words[128];
    return diag_fail(diag, DIAG_NO_OFFSET, "Cannot start: %s.", strerror_r(errno, words, sizeof words));
}

static bool set_memory_budget(size_t bytes, struct diag *diag)
{
    memory_release_spares();
    size_t needed = memory_in_use() + MIN_FREE_MEMORY_BYTES;
    if (bytes < needed)
        return diag_fail(
            diag, DIAG_NO_OFFSET,
            "The memory budget (limits.max_memory) is %zu bytes, but this supergraph needs at least %zu.",
            bytes, needed);
    memory_set_budget(bytes);
    return true;
}

/* Scripts wait for these lines, and find the address in the message, as they do with Apollo Router. */
static void announce(const char *what, const struct listener *listener, struct str path)
{
    if (!log_is_enabled(LOG_LEVEL_INFO))
        return;
    char message[512];
    if (listener->is_unix)
        (void)snprintf(message, sizeof message, "%s endpoint exposed at unix://%s", what, listener->name);
    else
        (void)snprintf(message, sizeof message, "%s endpoint exposed at http://%s%.*s", what, listener->name,
                       STR_ARG(path));
    log_write(LOG_LEVEL_INFO, NULL, message, NULL, 0);
}

static bool start(struct process *process, struct diag *diag)
{
    const struct config *config = process->generation->config;
    struct machine machine = machine_inspect();
    struct capacity capacity = capacity_decide(config, &machine);
    if (!set_memory_budget(capacity.memory_bytes, diag) ||
        !health_listener_start(&process->health, process->loop, config, &process->crew.commons.is_ready,
                               diag) ||
        !health_listener_start(&process->metrics, process->loop, config, &process->crew.commons.is_ready,
                               diag) ||
        !crew_start(&process->crew, process->generation, capacity, process->loop, diag))
        return false;

    log_info("Started", LOG_INT("workers", capacity.workers), LOG_INT("memory_bytes", capacity.memory_bytes),
             LOG_INT("cache_bytes", capacity.cache_bytes),
             LOG_INT("max_connections", capacity.max_connections));
    announce("GraphQL", &process->crew.listener, config->path.ptr ? config->path : STR("/graphql"));
    if (process->health.config)
        announce("Health check", &process->health.listener, config->health.path);
    const struct listener *const listeners[] = { [CONFIG_METRICS_ON_OWN] = &process->metrics.listener,
                                                 [CONFIG_METRICS_ON_MAIN] = &process->crew.listener,
                                                 [CONFIG_METRICS_ON_HEALTH] = &process->health.listener };
    if (config->metrics.enabled)
        announce("Prometheus", listeners[config->metrics.place], config->metrics.path);
    return true;
}

static bool take_generation(struct process *process, struct inputs *inputs)
{
    struct diag diag;
    process->generation = generation_create(inputs->schema, inputs->config, NULL, &diag);
    inputs->schema = NULL;
    inputs->config = NULL;
    if (!process->generation)
        inputs_report(&inputs->supergraph, &diag);
    return process->generation != NULL;
}

static bool run(struct process *process, struct inputs *inputs)
{
    struct diag diag;
    if (watch_signals(process, &diag) && telemetry_start(inputs->config, &diag)) {
        if (!take_generation(process, inputs))
            return false;
        if (start(process, &diag)) {
            loop_run(process->loop);
            return true;
        }
    }
    log_queue_flush();
    (void)fprintf(stderr, "router: %s\n", diag.message);
    return false;
}

int serve(struct inputs *inputs)
{
    struct process process = { .signals = { on_signals, -1 },
                               .timer.on_expiry = on_timer,
                               .health.role = CONFIG_METRICS_ON_HEALTH,
                               .metrics.role = CONFIG_METRICS_ON_OWN };
    trimmer_prepare_process();
    bool served = run(&process, inputs);

    crew_free(&process.crew);
    health_listener_close(&process.health);
    health_listener_close(&process.metrics);
    if (process.signals.fd >= 0)
        loop_close(process.loop, &process.signals);
    loop_destroy(process.loop);
    generation_release(process.generation);
    telemetry_stop();
    memory_release_spares();
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
