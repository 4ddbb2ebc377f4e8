#include "router/features/auth/keyring.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/client/poller.h"
#include "router/metrics/metrics.h"
#include "router/version.h"

static METRIC key_set_reads = { COUNTER("router_key_set_reads_total", "Readings of key sets."),
                                { FAILURE_LABEL } };

enum { MAX_WAIT_MS = 5000, DOWNLOAD_TIMEOUT_MS = 10 * 1000, FIRST_RETRY_MS = 250, MAX_RETRY_MS = 10 * 1000 };

/* Readings on demand: this many in a row, and then one in each interval. */
enum { DEMAND_BURST = 3, DEMAND_INTERVAL_MS = 5000 };

/* One file or URL, which the background reads again at intervals and on demand. Whatever goes wrong there,
 * the last good set stays. It copies its settings, since it is freed after its keyring. */
struct key_loader {
    struct arena arena;
    struct poller poller;
    struct poller_settings settings;
    const struct config_key_set *given; /* until it has started */
    uint32_t interval_ms;
    const char *name;
    struct loop_message demand;

    /* The background's. */
    uint32_t retry_ms;
    uint64_t poll_ms; /* when a reading is due without a demand */

    pthread_mutex_t lock; /* guards the rest. Only the background changes `keys`, so it reads them without. */
    pthread_cond_t has_tried_changed;
    bool has_tried, is_reading, is_demanded;
    bool was_slow;           /* the last reading took longer than a request waits */
    uint64_t began_ns;       /* of the last reading */
    uint64_t next_demand_ms; /* when a reading on demand may begin */
    struct key_set *keys;
    atomic_int *changes; /* NULL once it is retired */
};

static atomic_int loaders_without_keys;

static void log_keys(const struct key_loader *loader, const struct key_set *keys)
{
    VEC_EACH (remark, keys->remarks)
        log_warn("A key is left out", LOG_TEXT("url", loader->name), LOG_INT("index", remark.index),
                 LOG_STR("kid", remark.id), LOG_TEXT("problem", remark.problem));
    if (keys->keys.count == 0)
        log_warn("A key set has no key that can verify tokens", LOG_TEXT("url", loader->name));
    else
        log_info("A key set was loaded", LOG_TEXT("url", loader->name), LOG_INT("keys", keys->keys.count));
}

static bool take_bytes(struct poller *poller, struct buffer *bytes, struct diag *diag)
{
    struct key_loader *loader = CONTAINER_OF(poller, struct key_loader, poller);
    if (!file_decode_text(bytes, diag))
        return false;
    struct str text = buffer_str(bytes);
    struct key_set *old = loader->keys;
    if (old && str_equal(old->text, text))
        return true;
    struct key_set *keys = key_set_parse(text, diag);
    if (!keys)
        return false;
    pthread_mutex_lock(&loader->lock);
    loader->keys = keys;
    if (loader->changes) {
        atomic_fetch_add(loader->changes, 1);
        atomic_fetch_sub(&loaders_without_keys, old == NULL);
    }
    pthread_mutex_unlock(&loader->lock);
    key_set_release(old);
    log_keys(loader, keys);
    return true;
}

/* A failure that lasts is logged once. `problem` is NULL after a success. */
static void log_news(const struct key_loader *loader, const struct diag *problem)
{
    if (!problem)
        log_info("A key set can be read again", LOG_TEXT("url", loader->name));
    else if (loader->keys)
        log_warn("A key set cannot be read; its last good keys stay in use", LOG_TEXT("url", loader->name),
                 LOG_TEXT("reason", problem->message));
    else
        log_error("A key set cannot be read; its tokens are refused until it can",
                  LOG_TEXT("url", loader->name), LOG_TEXT("reason", problem->message));
}

static void destroy(struct poller *poller)
{
    struct key_loader *loader = CONTAINER_OF(poller, struct key_loader, poller);
    key_set_release(loader->keys);
    pthread_cond_destroy(&loader->has_tried_changed);
    pthread_mutex_destroy(&loader->lock);
    arena_free(&loader->arena);
    memory_free(loader, sizeof *loader);
}

static void schedule(struct key_loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    bool demand_is_first = loader->is_demanded && loader->next_demand_ms < loader->poll_ms;
    uint64_t due_ms = demand_is_first ? loader->next_demand_ms : loader->poll_ms;
    pthread_mutex_unlock(&loader->lock);
    uint64_t now_ms = loop_now_ms(loader->poller.loop);
    poller_schedule(&loader->poller, due_ms > now_ms ? due_ms - now_ms : 0);
}

static void on_begin(struct poller *poller)
{
    struct key_loader *loader = CONTAINER_OF(poller, struct key_loader, poller);
    pthread_mutex_lock(&loader->lock);
    uint64_t now_ms = clock_monotonic_ms();
    if (loader->is_demanded && loader->next_demand_ms <= now_ms) {
        uint64_t saved_ms = (uint64_t)(DEMAND_BURST - 1) * DEMAND_INTERVAL_MS;
        if (loader->next_demand_ms + saved_ms < now_ms)
            loader->next_demand_ms = now_ms - saved_ms;
        loader->next_demand_ms += DEMAND_INTERVAL_MS;
    }
    loader->is_reading = true;
    loader->is_demanded = false;
    loader->began_ns = clock_now_ns();
    pthread_mutex_unlock(&loader->lock);
}

static void on_end(struct poller *poller, const struct diag *problem, bool is_news)
{
    struct key_loader *loader = CONTAINER_OF(poller, struct key_loader, poller);
    if (is_news)
        log_news(loader, problem);
    pthread_mutex_lock(&loader->lock);
    if (loader->changes) /* once it is retired, the metrics may be gone */
        metrics_add(&key_set_reads, problem != NULL, 1);
    loader->has_tried = true;
    loader->is_reading = false;
    loader->was_slow = (clock_now_ns() - loader->began_ns) / NS_PER_MS >= MAX_WAIT_MS;
    pthread_cond_signal(&loader->has_tried_changed);
    pthread_mutex_unlock(&loader->lock);

    /* Without keys nobody gets in, so it then tries again soon. */
    loader->poll_ms = loop_now_ms(loader->poller.loop) +
                      (loader->keys ? loader->interval_ms : MIN(loader->interval_ms, loader->retry_ms));
    loader->retry_ms = MIN(2 * loader->retry_ms, MAX_RETRY_MS);
    schedule(loader);
}

static void on_demand(struct loop_message *message)
{
    schedule(CONTAINER_OF(message, struct key_loader, demand));
}

static void copy_settings(void *context)
{
    struct key_loader *loader = context;
    const struct config_key_set *given = loader->given;
    struct arena *arena = &loader->arena;
    struct http_header *headers = ARENA_ARRAY(arena, struct http_header, given->headers.count);
    VEC_EACH (header, given->headers)
        headers[header_index] =
            (struct http_header){ arena_copy(arena, header.name), arena_copy(arena, header.value) };
    loader->settings = (struct poller_settings){
        .timeout_ms = DOWNLOAD_TIMEOUT_MS,
        .max_bytes = KEY_SET_MAX_BYTES,
        .certificate_authorities = arena_copy(arena, given->download.certificate_authorities),
        .proxy = arena_copy(arena, given->download.proxy),
    };
    loader->poller = (struct poller){
        .urls = arena_copy(arena, given->url).ptr,
        .path = given->path.ptr ? arena_copy(arena, given->path).ptr : NULL,
        .settings = &loader->settings,
        .subject = "the key set",
        .user_agent = STR("router/" ROUTER_VERSION),
        .headers = { headers, given->headers.count },
        .follows_redirects = true,
        .allows_http = given->allow_http,
        .on_begin = on_begin,
        .on_bytes = take_bytes,
        .on_end = on_end,
        .destroy = destroy,
    };
    poller_init(&loader->poller);
    loader->name = given->path.ptr ? loader->poller.urls : loader->poller.name;
}

static bool read_file_first(struct key_loader *loader, struct diag *diag)
{
    struct buffer bytes = { 0 };
    struct diag cause;
    bool is_read =
        poller_read_now(&loader->poller, &bytes, &cause) && take_bytes(&loader->poller, &bytes, &cause);
    buffer_free(&bytes);
    if (!loader->keys) {
        diag_fail(diag, DIAG_NO_OFFSET, "Cannot use the key set %s (authentication.router.jwt.jwks): %s",
                  loader->name, cause.message);
        diag->kind = cause.kind;
        return false;
    }
    metrics_add(&key_set_reads, !is_read, 1);
    if (!is_read) {
        loader->poller.last_problem = cause;
        log_news(loader, &cause);
    }
    return true;
}

/* Blocks to read a file. */
static bool start(struct key_loader *loader, struct diag *diag)
{
    if (guard_run(GUARD_UNLIMITED, copy_settings, loader) != GUARD_DONE)
        return diag_out_of_memory(diag);
    if (loader->poller.path && !read_file_first(loader, diag))
        return false;
    uint32_t delay_ms = loader->poller.path ? loader->interval_ms : 0;
    loader->poll_ms = clock_monotonic_ms() + delay_ms;
    return poller_start_in_background(&loader->poller, delay_ms) ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that refreshes keys: %s.",
                     strerror(errno));
}

/* A reference to the current keys, or NULL if it has never had any. Nobody holds the lock for long. */
static struct key_set *key_loader_keys(struct key_loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    struct key_set *keys = key_set_retain(loader->keys);
    pthread_mutex_unlock(&loader->lock);
    return keys;
}

static bool key_loader_demand(struct key_loader *loader, uint64_t since_ns)
{
    pthread_mutex_lock(&loader->lock);
    bool is_coming = loader->is_reading;
    if (!is_coming && loader->began_ns < since_ns) {
        if (!loader->is_demanded)
            loop_post_once(loader->poller.loop, &loader->demand);
        loader->is_demanded = true;
        /* Waiting out the interval, or a server that hangs, would let forged tokens fill the router. */
        is_coming = loader->next_demand_ms <= clock_monotonic_ms();
    }
    is_coming &= !loader->was_slow;
    pthread_mutex_unlock(&loader->lock);
    return is_coming;
}

bool keyrings_have_keys(void)
{
    return atomic_load(&loaders_without_keys) == 0;
}

static struct key_set *keys_from(const struct keyring *keyring, struct str url)
{
    for (uint32_t i = 0; keyring && i < keyring->settings.count; i++)
        if (str_equal(keyring->settings.items[i].url, url))
            return key_loader_keys(keyring->loaders[i]);
    return NULL;
}

static bool add_loader(struct keyring *keyring, uint32_t index, const struct keyring *previous,
                       struct diag *diag)
{
    const struct config_key_set *settings = &keyring->settings.items[index];
    struct key_loader *loader = keyring->loaders[index] = memory_alloc(sizeof *loader);
    if (!loader)
        return diag_out_of_memory(diag);
    *loader = (struct key_loader){
        .given = settings,
        .interval_ms = settings->poll_interval_ms,
        .poller.destroy = destroy,
        .demand.deliver = on_demand,
        .retry_ms = FIRST_RETRY_MS,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_tried_changed = PTHREAD_COND_INITIALIZER,
        .keys = keys_from(previous, settings->url), /* these serve until the first reading */
        .changes = &keyring->version,
    };
    atomic_fetch_add(&loaders_without_keys, loader->keys == NULL);
    return start(loader, diag);
}

bool keyring_start(struct keyring *keyring, struct config_key_sets settings, const struct keyring *previous,
                   struct diag *diag)
{
    keyring->settings = settings;
    for (uint32_t i = 0; i < settings.count; i++)
        if (!add_loader(keyring, i, previous, diag))
            return false;
    for (uint32_t i = 0; i < settings.count; i++) {
        struct key_loader *loader = keyring->loaders[i];
        pthread_mutex_lock(&loader->lock);
        while (!loader->keys && !loader->has_tried)
            pthread_cond_wait(&loader->has_tried_changed, &loader->lock);
        pthread_mutex_unlock(&loader->lock);
    }
    return true;
}

void keyring_stop(void *state)
{
    struct keyring *keyring = state;
    for (uint32_t i = 0; i < keyring->settings.count && keyring->loaders[i]; i++) {
        struct key_loader *loader = keyring->loaders[i];
        pthread_mutex_lock(&loader->lock);
        loader->changes = NULL;
        atomic_fetch_sub(&loaders_without_keys, loader->keys == NULL);
        pthread_mutex_unlock(&loader->lock);
        poller_retire(&loader->poller);
    }
}

static enum jwt_verdict try_each_set(const struct keyring *keyring, const struct jwt *token,
                                     struct arena *arena, struct caller *caller)
{
    enum jwt_verdict closest = JWT_UNKNOWN_ALGORITHM;
    bool some_lack_key = false;
    for (uint32_t i = 0; i < keyring->settings.count; i++) {
        struct key_set *keys = key_loader_keys(keyring->loaders[i]);
        enum jwt_verdict verdict =
            keys ? jwt_verify(token, keys, &keyring->settings.items[i], arena, caller) : JWT_NO_KEY;
        key_set_release(keys);
        if (verdict == JWT_VALID || verdict == JWT_OUT_OF_MEMORY)
            return verdict;
        if (verdict > closest)
            closest = verdict;
        some_lack_key |= verdict == JWT_NO_KEY;
    }
    /* Two providers may use the same key ID. */
    return closest == JWT_BAD_SIGNATURE && some_lack_key ? JWT_OTHER_SIGNER : closest;
}

bool keyring_demand(const struct keyring *keyring, uint64_t since_ns)
{
    if ((clock_now_ns() - since_ns) / NS_PER_MS >= MAX_WAIT_MS)
        return false;
    bool is_coming = false;
    for (uint32_t i = 0; i < keyring->settings.count; i++)
        is_coming |= key_loader_demand(keyring->loaders[i], since_ns);
    return is_coming;
}

enum jwt_verdict keyring_verify(const struct keyring *keyring, struct str text, struct arena *arena,
                                struct caller *caller)
{
    struct arena scratch = { 0 };
    struct jwt token;
    enum jwt_verdict verdict = jwt_parse(text, &scratch, &token);
    if (verdict == JWT_VALID)
        verdict = try_each_set(keyring, &token, arena, caller);
    arena_free(&scratch);
    return verdict;
}
