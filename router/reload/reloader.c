#include "router/reload/reloader.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "router/config/download.h"
#include "router/reload/watch.h"

#define NEVER UINT64_MAX

enum { RETRY_MS = 1000, MAX_WAIT_MS = 3600 * 1000 };

static struct sources *sources_of(const struct reloader *reloader)
{
    return reloader->reload.origins.overrides.sources;
}

static void on_announcement(struct loop_message *message)
{
    struct reloader *reloader = CONTAINER_OF(message, struct reloader, announcement);
    reloader->on_generation(reloader, atomic_exchange(&reloader->news, NULL));
}

static void announce(struct reloader *reloader)
{
    generation_retain(reloader->reload.serving);
    struct generation *unread = atomic_exchange(&reloader->news, reloader->reload.serving);
    if (unread)
        generation_release(unread);
    else
        loop_post(reloader->reload.crew->commons.main_loop, &reloader->announcement);
}

static void schedule_download(struct reloader *reloader)
{
    uint32_t interval_ms = reloader->reload.serving->config->download.poll_interval_ms;
    reloader->next_download_ms =
        reloader->download && interval_ms > 0 ? clock_monotonic_ms() + interval_ms : NEVER;
}

static void schedule_looks(struct reloader *reloader)
{
    sources_of(reloader)->watches_only_lists = !reloader->watches_files;
    bool watches = reloader->watches_files || reloader->reload.serving->config->persisted.hot_reloads;
    reloader->next_look_ms = watches ? clock_monotonic_ms() + WATCH_INTERVAL_MS : NEVER;
}

static void take_download(struct reloader *reloader, enum download_state state)
{
    struct download *download = reloader->download;
    struct diag *reported = &reloader->download_problem;
    if (state == DOWNLOAD_FAILED) {
        if (strcmp(reported->message, download->problem.message) != 0)
            reload_report_failure(download->name, download->problem.message);
        *reported = download->problem;
    } else {
        if (reported->message[0] != '\0')
            log_info("The supergraph can be downloaded again", LOG_TEXT("url", download->name));
        reported->message[0] = '\0';
        /* The source has been there since the start, so this allocates nothing. */
        (void)sources_put(sources_of(reloader), reloader->reload.origins.supergraph.path, download->version);
    }
    schedule_download(reloader);
}

static int time_to_wait_ms(const struct reloader *reloader)
{
    const uint64_t times_ms[] = { reloader->next_look_ms, reloader->next_download_ms, reloader->next_try_ms };
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t wake_ms = now_ms + MAX_WAIT_MS;
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        if (times_ms[i] < wake_ms)
            wake_ms = times_ms[i];
    }
    return wake_ms > now_ms ? (int)(wake_ms - now_ms) : 0;
}

/* A download makes its progress meanwhile, so that a slow server holds up nothing else. */
static void wait_for_reason(struct reloader *reloader)
{
    int wait_ms = time_to_wait_ms(reloader);
    enum download_state state =
        reloader->download ? download_wait(reloader->download, reloader->doorbell, wait_ms) : DOWNLOAD_IDLE;
    if (state == DOWNLOAD_IDLE)
        (void)poll(&(struct pollfd){ .fd = reloader->doorbell, .events = POLLIN }, 1, wait_ms);
    else if (state != DOWNLOAD_RUNNING)
        take_download(reloader, state);
    eventfd_t rings;
    (void)eventfd_read(reloader->doorbell, &rings);
}

static bool has_news(const struct sources *sources)
{
    SOURCES_EACH (source, sources)
        if (source->is_news)
            return true;
    return false;
}

static void run_reload(struct reloader *reloader)
{
    struct reload *reload = &reloader->reload;
    uint32_t interval_ms = reload->serving->config->download.poll_interval_ms;
    bool has_read = !reloader->owes_request || watch_read_all(sources_of(reloader));
    if (has_read && reload_run(reload, reloader->owes_request))
        announce(reloader);
    schedule_looks(reloader);
    if (reload->serving->config->download.poll_interval_ms != interval_ms)
        schedule_download(reloader);

    bool must_repeat = !has_read || reload->shortages > 0;
    reloader->owes_request &= must_repeat;
    reloader->next_try_ms = must_repeat ? clock_monotonic_ms() + RETRY_MS : NEVER;
}

static void act(struct reloader *reloader)
{
    uint64_t now_ms = clock_monotonic_ms();
    bool is_requested = atomic_exchange(&reloader->is_requested, false);
    reloader->owes_request |= is_requested;
    if (now_ms >= reloader->next_look_ms) {
        watch_poll(sources_of(reloader), now_ms);
        reloader->next_look_ms = now_ms + WATCH_INTERVAL_MS;
    }
    bool is_due =
        reloader->next_try_ms == NEVER ? has_news(sources_of(reloader)) : now_ms >= reloader->next_try_ms;
    if (is_requested || is_due)
        run_reload(reloader);
    if (reloader->download && (is_requested || now_ms >= reloader->next_download_ms)) {
        download_start(reloader->download, &reloader->reload.serving->config->download);
        reloader->next_download_ms = NEVER;
    }
}

static void *run(void *context)
{
    struct reloader *reloader = context;
    for (wait_for_reason(reloader); !atomic_load(&reloader->is_stopping); wait_for_reason(reloader)) {
        act(reloader);
        memory_release_spares();
    }
    memory_release_spares();
    return NULL;
}

bool reloader_start(struct reloader *reloader, struct crew *crew, struct generation *generation,
                    const struct inputs *inputs, struct diag *diag)
{
    generation_retain(generation);
    reloader->reload = (struct reload){
        .origins = { .supergraph = { .path = inputs->supergraph.path, .name = inputs->supergraph.name },
                     .config_file.path = inputs->config_file.path,
                     .programs_path = inputs->programs_path,
                     .overrides = inputs->overrides },
        .crew = crew,
        .is_stopping = &reloader->is_stopping,
        .serving = generation,
    };
    sources_end_load(sources_of(reloader), true);
    sources_conclude(sources_of(reloader));
    reloader->download = inputs->download;
    reloader->announcement.deliver = on_announcement;
    schedule_looks(reloader);
    reloader->next_try_ms = NEVER;
    schedule_download(reloader);

    reloader->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    reloader->has_thread =
        reloader->doorbell >= 0 && thread_start_deep(&reloader->thread, "router-reload", run, reloader);
    char words[128];
    return reloader->has_thread ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that reloads: %s.",
                     strerror_r(errno, words, sizeof words));
}

void reloader_request(struct reloader *reloader)
{
    atomic_store(&reloader->is_requested, true);
    (void)eventfd_write(reloader->doorbell, 1);
}

void reloader_stop(struct reloader *reloader)
{
    atomic_store(&reloader->is_stopping, true);
    (void)eventfd_write(reloader->doorbell, 1);
}

void reloader_free(struct reloader *reloader)
{
    if (!reloader->reload.serving)
        return;
    if (reloader->has_thread) {
        reloader_stop(reloader);
        pthread_join(reloader->thread, NULL);
    }
    if (reloader->doorbell >= 0)
        close(reloader->doorbell);
    generation_release(atomic_load(&reloader->news));
    generation_release(reloader->reload.serving);
}
