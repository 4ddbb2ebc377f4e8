#include "router/process/reloader.h"

#include <sys/param.h>

#include "base/clock.h"
#include "router/config/input_store.h"
#include "router/metrics/metrics.h"

enum reload_cause {
    RELOAD_CHANGE,
    RELOAD_REQUEST, /* whoever asks vouches for the files */
    RELOAD_RETRY,   /* which does not report the same failure again */
};

static METRIC reloads = { COUNTER("router_reloads_total", "Reloads of the supergraph or the config."),
                          { FAILURE_LABEL } };

/* Requests may be holding the memory for a moment; or the supergraph may never fit. */
enum { MAX_SHORTAGES = 3, SHORTAGE_RETRY_MS = 1000 };

static struct input_store *store_of(const struct reloader *reloader)
{
    return reloader->origins.overrides.store;
}

/* Logs and counts a failure at `place`. */
static void log_failure(const char *place, const char *reason)
{
    metrics_add(&reloads, 1, 1);
    log_error("Reload failed; the last good version keeps serving", LOG_TEXT("at", place),
              LOG_TEXT("reason", reason));
}

/* Returns the file at fault, with `build->diag` filled, or NULL once the workers serve `reloader->next`. */
static const struct input_file *load_and_roll_out(struct reloader *reloader, struct generation_build *build,
                                                  uint32_t *planned)
{
    struct inputs *inputs = build->inputs;
    const struct input_file *faulty = inputs_load(inputs, &build->diag);
    if (faulty)
        return faulty;
    if (!config_succeed(inputs->config, reloader->serving->config, &build->diag))
        return &inputs->config_file;
    reloader->next = generation_create(build);
    if (!reloader->next)
        return build->faulty;

    struct machine machine = machine_inspect();
    struct config config = *reloader->next->config;
    config.workers = reloader->worker_pool->capacity.workers;
    struct capacity capacity = capacity_decide(&config, &machine);
    if (capacity.memory_bytes < memory_budget() && !capacity_has_memory(capacity, &build->diag))
        return &inputs->config_file;
    if (!worker_pool_roll_out(reloader->worker_pool, reloader->next, capacity, &reloader->is_stopping,
                              planned)) {
        diag_out_of_memory(&build->diag);
        return &inputs->supergraph;
    }
    memory_set_budget(capacity.memory_bytes);
    return NULL;
}

static void report_success(const struct reloader *reloader, struct inputs inputs, uint32_t planned,
                           uint64_t start_ms)
{
    inputs.config = reloader->next->config;
    inputs.schema = reloader->next->schema;
    inputs_tell_warnings(&inputs, true);
    generation_announce(reloader->next, reloader->serving->config);
    INPUTS_EACH (input, store_of(reloader)) {
        bool has_name = inputs.supergraph.name && strcmp(input->path, inputs.supergraph.path) == 0;
        if (input_is_held_back(input))
            log_warn("A file that was refused earlier is still at its last good version",
                     LOG_TEXT("file", has_name ? inputs.supergraph.name : input->path));
    }
    metrics_add(&reloads, 0, 1);
    log_info("Reloaded", LOG_INT("warmed_up_operations", planned),
             LOG_INT("duration_ms", clock_monotonic_ms() - start_ms));
}

static bool has_news_beside_refusals(const struct input_store *store)
{
    bool has_news = false;
    bool has_refusals = false;
    INPUTS_EACH (input, store) {
        has_news |= input->is_news && input->serving && input->offered != input->serving;
        has_refusals |= input_is_held_back(input);
    }
    return has_news && has_refusals;
}

/* Loads what the store offers, puts it into service or refuses it, and logs and counts the result.
 *
 * Changes that come together apply together or not at all. Those that were refused do not stand in the way of
 * later changes to other files, which are then loaded beside the versions that are serving. */
static void reload(struct reloader *reloader, bool passes_over_refused, uint64_t start_ms)
{
    struct input_store *store = store_of(reloader);
    store->passes_over_refused = passes_over_refused;
    struct inputs inputs = reloader->origins;
    struct generation_build build = { &inputs, reloader->serving, .is_stopping = &reloader->is_stopping };
    uint32_t planned = 0;
    const struct input_file *faulty = load_and_roll_out(reloader, &build, &planned);
    input_store_end_load(store, !faulty);
    bool tries_again = faulty && !passes_over_refused && has_news_beside_refusals(store);
    bool is_short = faulty && build.diag.kind == DIAG_OUT_OF_MEMORY && reloader->shortages < MAX_SHORTAGES;
    if (!faulty) {
        report_success(reloader, inputs, planned, start_ms);
    } else {
        generation_release(reloader->next);
        reloader->next = NULL;
    }
    if (faulty && !tries_again && !is_short && !atomic_load(&reloader->is_stopping) &&
        strcmp(reloader->failure.message, build.diag.message) != 0) {
        reloader->failure = build.diag;
        char place[INPUT_PLACE_BYTES];
        input_file_locate(faulty, build.diag.offset, place);
        log_failure(place, build.diag.message);
    }
    inputs_free(&inputs);
    if (tries_again)
        reload(reloader, true, start_ms);
    else
        reloader->shortages = is_short ? reloader->shortages + 1 : 0;
}

/* UINT64_MAX if there is no failure to try again. */
static uint64_t time_of_retry_ms(struct reloader *reloader)
{
    const struct config *config = reloader->serving->config;
    if (reloader->shortages > 0)
        return clock_monotonic_ms() + SHORTAGE_RETRY_MS;
    if (reloader->next || reloader->retries >= config->reload.max_retries)
        return UINT64_MAX;
    reloader->retries++;
    return clock_monotonic_ms() + MAX(config->reload.retry_delay_ms, WATCH_INTERVAL_MS);
}

static void try_reload(struct reloader *reloader, enum reload_cause cause)
{
    struct input_store *store = store_of(reloader);
    uint64_t now_ms = clock_monotonic_ms();
    if (cause != RELOAD_RETRY) {
        reloader->retries = 0;
        reloader->failure.message[0] = '\0';
    }
    bool reads_all = reloader->owes_request && cause != RELOAD_CHANGE;
    if (reads_all && !input_store_read_all(store, now_ms)) {
        reloader->failure.message[0] = '\0';
        reloader->retry_ms = now_ms + WATCH_SETTLE_MS;
        return;
    }
    store->refuses_emptied = cause != RELOAD_REQUEST;
    reload(reloader, false, now_ms);
    if (reloader->shortages == 0)
        input_store_conclude(store);
    /* A request that is still owed keeps its time. */
    if (reloader->owes_request && !reads_all)
        return;
    reloader->retry_ms = time_of_retry_ms(reloader);
    /* Where files are watched, a retry has their latest versions without reading them. */
    reloader->owes_request &= reloader->retry_ms != UINT64_MAX && !reloader->watches_files;
}

static bool watches(const struct reloader *reloader)
{
    return reloader->watches_files || reloader->serving->config->reload.watches_marked_files;
}

static bool has_news(const struct input_store *store)
{
    INPUTS_EACH (input, store)
        if (input->is_news)
            return true;
    return false;
}

/* On the poller's thread. Reasons that come together make one reload. */
static bool look(struct poller *files, struct buffer *out, struct diag *problem)
{
    (void)out, (void)problem;
    struct reloader *reloader = files->owner;
    if (watches(reloader))
        input_store_poll(store_of(reloader), clock_monotonic_ms());
    if (atomic_load(&reloader->is_stopping))
        return true;
    reloader->owes_request |= reloader->takes_request;
    if (reloader->takes_request || clock_monotonic_ms() >= reloader->retry_ms)
        try_reload(reloader, reloader->takes_request ? RELOAD_REQUEST : RELOAD_RETRY);
    if (!reloader->next && has_news(store_of(reloader)) && reloader->shortages == 0)
        try_reload(reloader, RELOAD_CHANGE);
    return true;
}

static void on_look_begin(struct poller *files)
{
    struct reloader *reloader = files->owner;
    struct diag unused;
    if (reloader->download)
        reloader->origins.supergraph.name =
            memcpy(reloader->download_name, reloader->download->name, sizeof reloader->download_name);
    if (reloader->downloaded.data && input_store_put(store_of(reloader), reloader->origins.supergraph.path,
                                                     &reloader->downloaded, &unused))
        buffer_free(&reloader->downloaded);
    reloader->takes_request = reloader->is_requested;
    reloader->is_requested = false;
}

static void on_look_end(struct poller *files, const struct diag *problem, bool is_news)
{
    struct reloader *reloader = files->owner;
    if (problem && is_news)
        log_error("Cannot start the thread that reloads");
    reloader->is_requested |= problem && reloader->takes_request;
    struct poller *download = reloader->download;
    if (reloader->next && download) {
        uint32_t interval_ms = download->settings->poll_interval_ms;
        download->settings = &reloader->next->config->download;
        if (download->settings->poll_interval_ms != interval_ms)
            poller_reschedule(download);
    }
    if (reloader->next) {
        reloader->serving = reloader->next;
        reloader->next = NULL;
        reloader->on_generation(reloader, reloader->serving);
    }
    memory_release_spares();
    if (atomic_load(&reloader->is_stopping))
        return;
    if (download && reloader->takes_request)
        poller_schedule(download, 0);
    if (reloader->is_requested && !problem)
        poller_schedule(files, 0);
    else if (problem || watches(reloader) || reloader->downloaded.data || reloader->retry_ms != UINT64_MAX)
        poller_schedule(files, WATCH_INTERVAL_MS);
}

/* Even where no file is watched, so that SIGHUP knows of the writes under way. */
static void follow_writes(struct timer *timer)
{
    struct reloader *reloader = CONTAINER_OF(timer, struct reloader, follow_writes);
    if (!reloader->files.is_reading)
        input_store_follow_writes(store_of(reloader));
    loop_arm_timer(reloader->files.loop, timer, WATCH_REREAD_MS);
}

static bool on_download(struct poller *download, struct buffer *bytes, struct diag *problem)
{
    (void)problem;
    struct reloader *reloader = download->owner;
    buffer_free(&reloader->downloaded);
    reloader->downloaded = *bytes;
    *bytes = (struct buffer){ 0 };
    poller_schedule(&reloader->files, 0);
    return true;
}

static void on_download_end(struct poller *download, const struct diag *problem, bool is_news)
{
    if (is_news && problem)
        log_failure(download->name, problem->message);
    else if (is_news && download->read_files)
        log_info("The subgraphs compose again");
    else if (is_news)
        log_info("The supergraph can be downloaded again", LOG_TEXT("url", download->name));
}

void reloader_start(struct reloader *reloader, struct generation *generation, const struct inputs *inputs)
{
    static const struct poller_settings only_on_request = { 0 };
    reloader->origins =
        (struct inputs){ .supergraph = { .path = inputs->supergraph.path, .name = inputs->supergraph.name },
                         .config_file.path = inputs->config_file.path,
                         .tables = inputs->tables,
                         .overrides = inputs->overrides };
    reloader->serving = generation;
    reloader->retry_ms = UINT64_MAX;
    store_of(reloader)->watches_only_marked = !reloader->watches_files;
    input_store_end_load(store_of(reloader), true);
    input_store_conclude(store_of(reloader));
    reloader->files = (struct poller){ .read_files = look,
                                       .settings = &only_on_request,
                                       .subject = "the files",
                                       .owner = reloader,
                                       .on_begin = on_look_begin,
                                       .on_end = on_look_end };
    poller_start(&reloader->files, reloader->worker_pool->main_loop);
    on_look_end(&reloader->files, NULL, false);
    reloader->follow_writes.on_expiry = follow_writes;
    follow_writes(&reloader->follow_writes);

    struct poller *download = reloader->download = inputs->download;
    if (download) {
        download->owner = reloader;
        download->on_bytes = on_download;
        download->on_end = on_download_end;
        poller_start(download, reloader->files.loop);
    }
}

void reloader_request(struct reloader *reloader)
{
    reloader->is_requested = true;
    poller_schedule(&reloader->files, 0);
}

void reloader_stop(struct reloader *reloader)
{
    atomic_store(&reloader->is_stopping, true);
    while ((reloader->download && !poller_stop(reloader->download)) || !poller_stop(&reloader->files))
        loop_run_once(reloader->files.loop, -1);
    buffer_free(&reloader->downloaded);
}
