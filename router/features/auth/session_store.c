#include "router/features/auth/session_store.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "router/metrics/metrics.h"

enum { GROUP_COUNT = 16384, MAX_CALLS = 1024 };

static const char *const verdict_words[] = { "failure", "anonymous", "authenticated" };
static METRIC calls_made = { COUNTER("router_external_authentication_calls_total",
                                     "Calls that asked who a caller is, by their verdict."),
                             { WORD_LABEL("result", verdict_words) } };

struct stored_verdict {
    struct verdict verdict;
    uint64_t asked_ms, logouts_before;
};

/* It runs on the worker that began it, and to its end: the application does the work in any case. */
struct inquiry {
    struct arena arena; /* holds it */
    struct worker_state *worker_state;
    struct http_call call;
    struct timer timer;
    struct stored_verdict result;

    /* Under the lock. */
    struct digest_entry entry;
    struct list waiters;
};

static atomic_int versions[GROUP_COUNT];

/* Replies are posted under it too, so that their receiver can withdraw them, and leave. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t logouts = 1, last_logouts[GROUP_COUNT];
static struct cache verdicts;
static struct hash_table joinable;
static uint32_t inquiry_count;

static const struct config_external *settings_of(const struct worker_state *worker_state)
{
    return &auth_settings(worker_state->generation->config)->external;
}

/* The same at every router, and of no use to whoever reads it in Redis. */
uint16_t session_group_of(struct str text)
{
    struct digest digest = digest_of(text);
    return (digest.bytes[0] << 8 | digest.bytes[1]) % GROUP_COUNT;
}

const atomic_int *session_group_version(uint16_t number)
{
    return &versions[number];
}

static void outdate(unsigned number)
{
    last_logouts[number] = ++logouts;
    versions[number]++;
}

void session_store_outdate(struct session_groups groups)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < GROUPS_PER_VERDICT; i++)
        outdate(groups.numbers[i] % GROUP_COUNT);
    pthread_mutex_unlock(&lock);
}

void session_store_outdate_all(void)
{
    pthread_mutex_lock(&lock);
    for (unsigned number = 0; number < GROUP_COUNT; number++)
        outdate(number);
    pthread_mutex_unlock(&lock);
}

/* Under the lock, as are the next four. The application may have answered before a logout that came
 * meanwhile. */
static bool is_outdated(const struct stored_verdict *stored)
{
    const uint16_t *numbers = stored->verdict.groups.numbers;
    return MAX(last_logouts[numbers[0]], last_logouts[numbers[1]]) > stored->logouts_before;
}

static void hand_over(const struct stored_verdict *stored, struct verdict_wait *wait)
{
    struct verdict *verdict = &wait->verdict;
    *verdict = stored->verdict;
    verdict->expires_ms =
        MIN(verdict->expires_ms, stored->asked_ms + settings_of(wait->worker_state)->cache_for_ms);
    for (size_t i = 0; i < GROUPS_PER_VERDICT; i++)
        verdict->versions[i] = versions[verdict->groups.numbers[i]] ^ is_outdated(stored) * INT32_MIN;
    if (verdict->claims)
        blob_retain(verdict->claims);
    wait->has_verdict = true;
}

static bool recall(const struct digest *digest, struct verdict_wait *wait)
{
    const struct cache_key key = cache_key(NULL, 0, digest_str(digest), STR(""));
    struct cache_entry *entry = cache_find(&verdicts, &key);
    const struct stored_verdict *stored = entry ? cache_entry_value(entry) : NULL;
    uint64_t now_ms = loop_now_ms(wait->worker_state->host->loop);
    if (stored && !is_outdated(stored) && now_ms < stored->verdict.expires_ms &&
        now_ms < stored->asked_ms + settings_of(wait->worker_state)->cache_for_ms)
        hand_over(stored, wait);
    cache_unpin(&verdicts, entry);
    return wait->has_verdict;
}

static void destroy_stored(void *pointer)
{
    struct stored_verdict *stored = pointer;
    blob_release(stored->verdict.claims);
    memory_free(stored, sizeof *stored);
}

static void remember(const struct inquiry *inquiry)
{
    struct stored_verdict *stored = memory_alloc(sizeof *stored);
    if (!stored)
        return;
    *stored = inquiry->result;
    struct cache_value value = { stored, sizeof *stored, destroy_stored };
    struct blob *claims = stored->verdict.claims;
    if (claims) {
        blob_retain(claims);
        value.size += sizeof *claims + claims->storage.capacity;
    }
    const struct cache_key key = cache_key(NULL, 0, digest_str(&inquiry->entry.key), STR(""));
    cache_put(&verdicts, &key, value);
}

static void conclude(struct inquiry *inquiry)
{
    const struct stored_verdict *result = &inquiry->result;
    struct worker_state *worker_state = inquiry->worker_state;
    bool has_failed = result->verdict.kind == VERDICT_FAILED;
    metrics_add(&calls_made, result->verdict.kind, 1);
    pthread_mutex_lock(&lock);
    inquiry_count--;
    digest_table_remove(&joinable, &inquiry->entry);
    bool is_current = !is_outdated(result);
    if (is_current && !has_failed && settings_of(worker_state)->cache_for_ms > 0)
        remember(inquiry);
    for (struct list_link *link; (link = list_first(&inquiry->waiters));) {
        struct verdict_wait *wait = CONTAINER_OF(link, struct verdict_wait, link);
        list_remove(link);
        /* One that may have come after the logout asks again. That call begins after it came, and so serves.
         */
        if (is_current || has_failed || wait->logouts_before <= result->logouts_before)
            hand_over(result, wait);
        loop_post(wait->worker_state->host->loop, &wait->reply);
    }
    pthread_mutex_unlock(&lock);

    loop_cancel_timer(worker_state->host->loop, &inquiry->timer);
    blob_release(result->verdict.claims);
    arena_free(&inquiry->arena);
    worker_state->host->awaited_replies--;
    worker_state_release(worker_state);
}

static void report(struct str reason, int status)
{
    log_limited(LOG_LEVEL_WARN, "A request was refused: authentication.router.external gave no verdict",
                LOG_STR("reason", reason), LOG_INT("status", status));
}

static void take_answer(struct inquiry *inquiry, const struct http_outcome *outcome)
{
    struct verdict *verdict = &inquiry->result.verdict;
    struct answer_reading reading =
        verdict_read(settings_of(inquiry->worker_state), outcome->status, outcome->body->bytes,
                     (int64_t)clock_unix_ms(), &inquiry->arena);
    if (reading.kind == VERDICT_FAILED)
        report(str_from(reading.problem), outcome->status);
    if (reading.kind == VERDICT_CLAIMS) {
        /* The answer's own buffer may be many times as large. */
        struct buffer claims = { 0 };
        buffer_append(&claims, outcome->body->bytes);
        if (!(verdict->claims = blob_from(&claims, 0)))
            return;
    }
    verdict->kind = reading.kind;
    verdict->expires_ms = loop_now_ms(inquiry->worker_state->host->loop) + reading.lasts_ms;
    if (reading.subject.len > 0)
        verdict->groups.numbers[GROUP_OF_SUBJECT] = session_group_of(reading.subject);
}

static void on_outcome(struct http_call *call, const struct http_outcome *outcome)
{
    struct inquiry *inquiry = CONTAINER_OF(call, struct inquiry, call);
    if (outcome->body)
        take_answer(inquiry, outcome);
    else
        report(outcome->reason, 0);
    conclude(inquiry);
}

static void on_timeout(struct timer *timer)
{
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, timer);
    http_client_abort(&inquiry->call);
    report(STR("no answer came within the timeout"), 0);
    conclude(inquiry);
}

/* Under the lock. It is yet to be sent. NULL if there is no room for it. */
static struct inquiry *begin_inquiry(struct worker_state *worker_state, const struct digest *key,
                                     struct str credentials, uint16_t group)
{
    struct arena arena = { 0 };
    struct inquiry *inquiry = inquiry_count < MAX_CALLS ? arena_alloc(&arena, sizeof *inquiry) : NULL;
    if (!inquiry)
        return NULL;
    *inquiry = (struct inquiry){
        .arena = arena,
        .worker_state = worker_state,
        .call.done = on_outcome,
        .timer.on_expiry = on_timeout,
        .result = { { .groups = { { group, group } } }, loop_now_ms(worker_state->host->loop), logouts },
        .entry.key = *key,
    };
    struct str copy = arena_try_copy(&inquiry->arena, credentials);
    if (copy.ptr)
        inquiry->call.request = verdict_question(settings_of(worker_state), copy, &inquiry->arena);
    if (inquiry->arena.failed || !digest_table_add(&joinable, &inquiry->entry)) {
        arena_free(&inquiry->arena);
        return NULL;
    }
    list_init(&inquiry->waiters);
    inquiry_count++;
    worker_state_retain(worker_state)->host->awaited_replies++;
    return inquiry;
}

/* Under the lock. */
static struct inquiry *find_inquiry(const struct digest *key)
{
    struct digest_entry *entry = digest_table_find(&joinable, key);
    struct inquiry *inquiry = entry ? CONTAINER_OF(entry, struct inquiry, entry) : NULL;
    if (!inquiry || last_logouts[inquiry->result.verdict.groups.numbers[GROUP_OF_CREDENTIALS]] <=
                        inquiry->result.logouts_before)
        return inquiry;
    digest_table_remove(&joinable, entry);
    return NULL;
}

bool session_store_ask(struct verdict_wait *wait, struct str credentials, struct http_client *client)
{
    if (wait->has_verdict)
        return true;
    const struct config_external *settings = settings_of(wait->worker_state);
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, digest_str(&settings->question));
    digester_add(&digester, credentials);
    const struct digest key = digester_finish(&digester);
    uint16_t group = session_group_of(credentials);

    pthread_mutex_lock(&lock);
    if (verdicts.max_bytes == 0)
        cache_init(&verdicts, 0);
    verdicts.max_bytes = settings->cache_bytes;
    if (wait->logouts_before == 0)
        wait->logouts_before = logouts;
    struct inquiry *inquiry = NULL, *begun = NULL;
    bool is_known = recall(&key, wait);
    if (!is_known && !(inquiry = find_inquiry(&key)))
        inquiry = begun = begin_inquiry(wait->worker_state, &key, credentials, group);
    if (inquiry)
        list_push_back(&inquiry->waiters, &wait->link);
    pthread_mutex_unlock(&lock);

    if (begun) {
        loop_arm_timer(wait->worker_state->host->loop, &begun->timer, settings->timeout_ms);
        http_client_send(client, &begun->call);
    } else if (!is_known && !inquiry) {
        report(STR("there is no room for another call"), 0);
    }
    return !inquiry;
}

void session_store_leave(struct verdict_wait *wait)
{
    pthread_mutex_lock(&lock);
    list_remove(&wait->link);
    pthread_mutex_unlock(&lock);
    loop_withdraw(wait->worker_state->host->loop, &wait->reply);
    blob_release(wait->verdict.claims);
}

void session_store_free(void)
{
    if (verdicts.max_bytes > 0)
        cache_free(&verdicts);
}
