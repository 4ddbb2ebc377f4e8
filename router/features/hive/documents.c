#include "router/features/hive/documents.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/cache.h"
#include "base/file.h"
#include "net/client/poller.h"
#include "net/loop_thread.h"
#include "router/features/hive/settings.h"
#include "router/metrics/metrics.h"
#include "router/version.h"
#include "schema/operation.h"

enum { MAX_DOCUMENTS_BYTES = 64 << 20, SHARE_OF_BUDGET = 16, MAX_DOWNLOADS_BYTES = 1 << 20 };
enum { MAX_RUNNING = 16, MAX_QUEUED = 1024, MAX_QUEUED_BY_NETWORK = 256, MAX_MISSES_PER_SECOND = 100 };
enum { REMEMBER_UNKNOWN_MS = 5000, REMEMBER_FAILURE_MS = 1000 };
enum { FIRST_BACKOFF_MS = 100, MAX_BACKOFF_DOUBLINGS = 4 };

static const char *const result_words[] = {
    [DOCUMENT_UNKNOWN] = "unknown", [DOCUMENT_FOUND] = "found", [DOCUMENT_UNAVAILABLE] = "failed"
};
static METRIC downloads_made = { COUNTER("router_hive_document_downloads_total",
                                         "Persisted documents that Hive's CDN was asked for, by result."),
                                 { WORD_LABEL("result", result_words) } };

/* Its entry is pinned for as long as it is awaited. After that, it remembers a miss. */
struct download {
    struct cache_entry *entry;
    enum document_search result;
    uint64_t expires_ms;
    struct list waiters;
    struct list_link in_queue;
    uint8_t network;
};

/* Runs one download after another, and keeps its connection between them. */
struct downloader {
    struct poller poller;
    struct download *download; /* NULL while it is idle */
    struct arena arena;        /* of that download, since the config may go before it ends */
    struct poller_settings settings;
    struct http_header key;
    uint32_t retries, max_retries;
    struct blob *text;
};

/* Replies are posted under it too, so that their receiver can withdraw them, and leave. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct loop *loop; /* NULL until the first is asked for */
    struct cache documents, downloads;
    uint32_t max_documents;
    struct list queue;
    uint32_t queued;
    uint16_t queued_by_network[UINT8_MAX + 1];
    struct loop_message wake, stop;

    /* The background's, which needs no lock for them. */
    struct downloader downloaders[MAX_RUNNING];
    struct timer second;
    uint32_t misses; /* since that was armed */
} store;

bool document_id_is_valid(struct str id)
{
    struct str app = str_cut(&id, '~'), version = str_cut(&id, '~');
    return hive_is_name(app, MAX_APP_BYTES, "_-") && hive_is_name(version, MAX_APP_BYTES, "._-") &&
           hive_is_name(id, MAX_HASH_BYTES, "_") && !str_equal(version, STR(".")) &&
           !memmem(version.ptr, version.len, "..", strlen(".."));
}

/* Under the lock, as are the next five. */
static struct document_wait *first_waiter(const struct download *download)
{
    struct list_link *link = list_first(&download->waiters);
    return link ? CONTAINER_OF(link, struct document_wait, link) : NULL;
}

static void release_text(void *text)
{
    blob_release(text);
}

/* Each counts as at least its share of the cache, which so bounds their number too. */
static void keep(const struct cache_key *key, struct blob *text)
{
    if (store.max_documents == 0)
        return;
    size_t share = store.documents.max_bytes / store.max_documents;
    size_t entry_size = sizeof(struct cache_entry) + key->text.len + key->name.len;
    size_t size = MAX(entry_size + sizeof *text + text->storage.capacity, share) - entry_size;
    blob_retain(text);
    cache_unpin(&store.documents,
                cache_add(&store.documents, key, (struct cache_value){ text, size, release_text }));
}

static void conclude(struct download *download, enum document_search result, struct blob *text,
                     uint64_t remember_ms)
{
    if (text)
        keep(&download->entry->key, text);
    for (struct document_wait *wait; (wait = first_waiter(download));) {
        list_remove(&wait->link);
        wait->result = result;
        if ((wait->text = text))
            blob_retain(text);
        loop_post(wait->loop, &wait->reply);
    }
    download->result = result;
    download->expires_ms = remember_ms > 0 ? loop_now_ms(store.loop) + remember_ms : 0;
    cache_unpin(&store.downloads, download->entry);
}

/* The oldest that somebody still waits for, or NULL. */
static struct download *dequeue(void)
{
    for (struct list_link *link; (link = list_first(&store.queue));) {
        struct download *download = CONTAINER_OF(link, struct download, in_queue);
        list_remove(link);
        store.queued--;
        store.queued_by_network[download->network]--;
        if (first_waiter(download))
            return download;
        conclude(download, DOCUMENT_UNAVAILABLE, NULL, 0);
    }
    return NULL;
}

/* Under a guard too. */
static void prepare_downloader(void *context)
{
    struct downloader *downloader = context;
    struct arena *arena = &downloader->arena;
    const struct config *config = first_waiter(downloader->download)->config;
    const struct config_documents *own = &hive_settings(config)->documents;
    struct str id = downloader->download->entry->key.text;
    struct str app = str_cut(&id, '~'), version = str_cut(&id, '~');
    struct buffer urls = buffer_in(arena);
    hive_list_cdn_urls(
        &urls, own->endpoints,
        arena_format(arena, "apps/%.*s/%.*s/%.*s", STR_ARG(app), STR_ARG(version), STR_ARG(id)));
    downloader->poller.urls = buffer_need(&urls).ptr;
    downloader->key = (struct http_header){ STR(HIVE_KEY_HEADER), arena_copy(arena, own->key) };
    downloader->settings = (struct poller_settings){
        .timeout_ms = own->timeout_ms,
        .max_bytes = config->limits.max_request_bytes,
        .certificate_authorities = arena_copy(arena, config->download.certificate_authorities),
        .proxy = arena_copy(arena, config->download.proxy),
        .skips_verification = own->skips_verification,
    };
    downloader->retries = 0;
    downloader->max_retries = own->retry_count;
}

static void end_download(struct downloader *downloader, enum document_search result, uint64_t remember_ms)
{
    conclude(downloader->download, result, downloader->text, remember_ms);
    blob_release(downloader->text);
    arena_free(&downloader->arena);
    downloader->text = NULL;
    downloader->download = NULL;
}

static void start_downloads(struct loop_message *message)
{
    (void)message;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MAX_RUNNING && store.misses < MAX_MISSES_PER_SECOND; i++) {
        struct downloader *downloader = &store.downloaders[i];
        while (!downloader->download && (downloader->download = dequeue())) {
            if (guard_run(GUARD_UNLIMITED, prepare_downloader, downloader) != GUARD_DONE) {
                end_download(downloader, DOCUMENT_UNAVAILABLE, 0);
                continue;
            }
            poller_init(&downloader->poller);
            poller_start(&downloader->poller, store.loop);
            poller_schedule(&downloader->poller, 0);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void on_second(struct timer *timer)
{
    (void)timer;
    store.misses = 0;
    start_downloads(NULL);
}

/* What is taken here is kept for good, so it must at least look like a document. */
static bool take_text(struct poller *poller, struct buffer *bytes, struct diag *problem)
{
    if (!file_decode_text(bytes, problem))
        return false;
    if (!text_may_be_graphql(buffer_str(bytes)))
        return diag_fail(problem, DIAG_NO_OFFSET, "%s: The answer is not a GraphQL document.", poller->name);
    struct downloader *downloader = CONTAINER_OF(poller, struct downloader, poller);
    return (downloader->text = blob_from(bytes, 0)) || diag_out_of_memory(problem);
}

static bool may_pass(int status)
{
    return status == 0 || status == 408 || status == 429 || status >= 500;
}

static void on_download_end(struct poller *poller, const struct diag *problem, bool is_news)
{
    (void)is_news;
    struct downloader *downloader = CONTAINER_OF(poller, struct downloader, poller);
    if (problem && store.misses++ == 0)
        loop_arm_timer(store.loop, &store.second, 1000);
    enum document_search result = !problem                ? DOCUMENT_FOUND
                                  : poller->status == 404 ? DOCUMENT_UNKNOWN
                                                          : DOCUMENT_UNAVAILABLE;
    metrics_add(&downloads_made, result, 1);
    if (result == DOCUMENT_UNAVAILABLE)
        log_limited(LOG_LEVEL_WARN, "Hive's CDN gave no persisted document",
                    LOG_TEXT("reason", problem->message));
    pthread_mutex_lock(&lock);
    if (problem && may_pass(poller->status) && downloader->retries < downloader->max_retries &&
        first_waiter(downloader->download)) {
        poller_schedule(poller, FIRST_BACKOFF_MS << MIN(downloader->retries, MAX_BACKOFF_DOUBLINGS));
        downloader->retries++;
    } else {
        end_download(downloader, result,
                     !problem                     ? 0
                     : result == DOCUMENT_UNKNOWN ? REMEMBER_UNKNOWN_MS
                                                  : REMEMBER_FAILURE_MS);
    }
    pthread_mutex_unlock(&lock);
    start_downloads(NULL);
}

static void stop_downloads(struct loop_message *message)
{
    (void)message;
    for (size_t i = 0; i < MAX_RUNNING; i++) {
        poller_stop(&store.downloaders[i].poller);
        if (store.downloaders[i].download)
            end_download(&store.downloaders[i], DOCUMENT_UNAVAILABLE, 0);
    }
    dequeue(); /* which drops them all, as nobody waits */
    cache_free(&store.documents);
    cache_free(&store.downloads);
    loop_cancel_timer(store.loop, &store.second);
    background_let_go();
}

/* Under the lock, as is the rest. */
static bool start_store(void)
{
    if (!(store.loop = background_hold()))
        return false;
    cache_init(&store.documents, MIN(MAX_DOCUMENTS_BYTES, memory_budget() / SHARE_OF_BUDGET));
    cache_init(&store.downloads, MAX_DOWNLOADS_BYTES);
    list_init(&store.queue);
    store.wake.deliver = start_downloads;
    store.stop.deliver = stop_downloads;
    store.second.on_expiry = on_second;
    for (struct downloader *downloader = store.downloaders; downloader < store.downloaders + MAX_RUNNING;
         downloader++)
        downloader->poller = (struct poller){ .settings = &downloader->settings,
                                              .subject = "the document",
                                              .user_agent = STR("router/" ROUTER_VERSION),
                                              .headers = { &downloader->key, 1 },
                                              .follows_redirects = true,
                                              .allows_http = true,
                                              .is_plausible = text_may_be_graphql,
                                              .on_bytes = take_text,
                                              .on_end = on_download_end };
    return true;
}

static void free_download(void *download)
{
    memory_free(download, sizeof(struct download));
}

/* With its entry pinned. NULL if memory ran out. */
static struct download *need_download(const struct cache_key *key)
{
    struct cache_entry *entry = cache_find(&store.downloads, key);
    if (entry)
        return cache_entry_value(entry);
    struct download *download = memory_alloc(sizeof *download);
    if (!download || !(entry = cache_add(&store.downloads, key,
                                         (struct cache_value){ download, sizeof *download, free_download })))
        return NULL;
    download->entry = entry;
    list_init(&download->waiters);
    return download;
}

static bool enqueue(struct download *download, uint8_t network)
{
    if (store.queued == MAX_QUEUED || store.queued_by_network[network] == MAX_QUEUED_BY_NETWORK) {
        log_limited(LOG_LEVEL_WARN, "Too many persisted documents wait to be downloaded from Hive's CDN");
        return false;
    }
    store.queued++;
    store.queued_by_network[network]++;
    download->network = network;
    download->result = DOCUMENT_AWAITED;
    cache_pin(&store.downloads, download->entry);
    list_push_back(&store.queue, &download->in_queue);
    loop_post_once(store.loop, &store.wake);
    return true;
}

static enum document_search search(struct document_wait *wait, const struct cache_key *key)
{
    struct cache_entry *entry = cache_find(&store.documents, key);
    if (entry) {
        blob_retain(wait->text = cache_entry_value(entry));
        cache_unpin(&store.documents, entry);
        return DOCUMENT_FOUND;
    }
    struct download *download = need_download(key);
    if (!download)
        return DOCUMENT_UNAVAILABLE;
    bool is_current = download->result == DOCUMENT_AWAITED || loop_now_ms(wait->loop) < download->expires_ms;
    enum document_search result =
        is_current || enqueue(download, wait->network) ? download->result : DOCUMENT_UNAVAILABLE;
    if (result == DOCUMENT_AWAITED)
        list_push_back(&download->waiters, &wait->link);
    cache_unpin(&store.downloads, download->entry);
    return result;
}

bool documents_ask(struct document_wait *wait, struct str id)
{
    const struct config_documents *own = &hive_settings(wait->config)->documents;
    const struct cache_key key = cache_key(NULL, 0, id, digest_str(&own->scope));
    pthread_mutex_lock(&lock);
    store.max_documents = own->cache_size;
    wait->result = store.loop || start_store() ? search(wait, &key) : DOCUMENT_UNAVAILABLE;
    bool has_result = wait->result != DOCUMENT_AWAITED;
    pthread_mutex_unlock(&lock);
    return has_result;
}

void documents_give_up(struct document_wait *wait)
{
    pthread_mutex_lock(&lock);
    list_remove(&wait->link);
    if (wait->result == DOCUMENT_AWAITED)
        wait->result = DOCUMENT_UNAVAILABLE;
    pthread_mutex_unlock(&lock);
    loop_withdraw(wait->loop, &wait->reply);
}

void documents_stop(void)
{
    if (store.loop)
        loop_post(store.loop, &store.stop);
}
