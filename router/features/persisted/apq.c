/* Automatic persisted queries: a client sends an operation's SHA-256, and its text only when asked.
 *
 * A hash is looked for in the worker's own cache, which takes no lock, then in the process's registry, and
 * last in Redis, for which the request is suspended. */
#include <pthread.h>

#include "base/clock.h"
#include "base/codec.h"
#include "net/loop.h"
#include "router/features/persisted/settings.h"
#include "router/features/persisted/steps.h"

#define APQ_LABELS(place) { FIXED_LABEL("kind", "APQ"), FIXED_LABEL(place, "memory") }, .starts_late = true
static METRIC registrations = { CACHE_SIZE, APQ_LABELS("type") };
static METRIC hit_time = { CACHE_HIT_TIME, APQ_LABELS("storage") };
static METRIC miss_time = { CACHE_MISS_TIME, APQ_LABELS("storage") };

enum {
    DEFAULT_MAX_BYTES = 16 << 20,
    DEFAULT_SHARE_OF_BUDGET = 16,
    MAX_SHARE_OF_BUDGET = 4,
    MAX_SHARE_OF_ONE = 4, /* so that one operation cannot push out all the others */
};

/* Some clients send the text every time. */
enum { MIN_SHARING_INTERVAL_MS = 1000 };

struct registration {
    struct str text;
    atomic_uint references;
    atomic_bool is_evicted, was_used;
    struct digest_entry entry;
    struct list_link age;
    char bytes[];
};

/* For the whole process, and across reloads. When it is full, the oldest go first, but one that has been used
 * gets another round. Finding and adding take the lock; using a registration does not. */
static struct {
    pthread_mutex_t lock;
    struct hash_table by_digest;
    size_t bytes;
    int generations;
    struct list by_age; /* the oldest first */
} registry = { PTHREAD_MUTEX_INITIALIZER, .by_age.ends = { &registry.by_age.ends, &registry.by_age.ends } };

static size_t size_for(struct str text)
{
    return sizeof(struct registration) + text.len;
}

static void registration_release(struct registration *registration)
{
    if (registration && atomic_fetch_sub_explicit(&registration->references, 1, memory_order_acq_rel) == 1)
        memory_free(registration, size_for(registration->text));
}

/* Notes a use. False if the registry has dropped it, although its text stays readable. */
static bool registration_use(struct registration *registration)
{
    /* Written only once in a round, so that workers share the cache line. */
    if (!atomic_load_explicit(&registration->was_used, memory_order_relaxed))
        atomic_store_explicit(&registration->was_used, true, memory_order_relaxed);
    return !atomic_load_explicit(&registration->is_evicted, memory_order_relaxed);
}

/* Under the lock. Returns a reference, or NULL. */
static struct registration *find(const struct digest *digest)
{
    struct digest_entry *entry = digest_table_find(&registry.by_digest, digest);
    if (!entry)
        return NULL;
    struct registration *registration = CONTAINER_OF(entry, struct registration, entry);
    atomic_fetch_add_explicit(&registration->references, 1, memory_order_relaxed);
    return registration;
}

static size_t max_bytes_under(const struct config_apq *limits)
{
    size_t wanted = limits->max_bytes > 0 ? limits->max_bytes : DEFAULT_MAX_BYTES;
    size_t allowed =
        memory_budget() / (limits->max_bytes > 0 ? MAX_SHARE_OF_BUDGET : DEFAULT_SHARE_OF_BUDGET);
    return wanted < allowed ? wanted : allowed;
}

static void make_room(size_t size, size_t max_bytes, uint32_t max_count)
{
    /* Workers go on using registrations meanwhile, so the further rounds are counted. */
    size_t reprieves = registry.by_digest.count;
    while (registry.bytes + size > max_bytes || (max_count > 0 && registry.by_digest.count >= max_count)) {
        struct registration *oldest = CONTAINER_OF(list_first(&registry.by_age), struct registration, age);
        list_remove(&oldest->age);
        if (reprieves > 0 && atomic_exchange_explicit(&oldest->was_used, false, memory_order_relaxed)) {
            reprieves--;
            list_push_back(&registry.by_age, &oldest->age);
            continue;
        }
        digest_table_remove(&registry.by_digest, &oldest->entry);
        registry.bytes -= size_for(oldest->text);
        metrics_add(&registrations, 0, -1);
        atomic_store_explicit(&oldest->is_evicted, true, memory_order_relaxed);
        registration_release(oldest);
    }
}

void apq_count_generation(int change)
{
    pthread_mutex_lock(&registry.lock);
    registry.generations += change;
    if (registry.generations == 0)
        make_room(0, 0, 0);
    pthread_mutex_unlock(&registry.lock);
}

/* Returns a reference, or NULL if the text is too large or memory ran out. */
static struct registration *registry_add(const struct digest *digest, struct str text,
                                         const struct config_apq *limits)
{
    size_t max_bytes = max_bytes_under(limits);
    size_t size = size_for(text);
    struct registration *added = size <= max_bytes / MAX_SHARE_OF_ONE ? memory_alloc(size) : NULL;
    if (!added)
        return NULL;
    added->text = (struct str){ memcpy(added->bytes, str_bytes(text), text.len), text.len };
    added->entry.key = *digest;

    pthread_mutex_lock(&registry.lock);
    struct registration *registration = find(digest);
    if (!registration) {
        make_room(size, max_bytes, limits->max_count);
        registration = digest_table_add(&registry.by_digest, &added->entry) ? added : NULL;
    }
    if (registration == added) {
        atomic_store_explicit(&added->references, 2, memory_order_relaxed);
        list_push_back(&registry.by_age, &added->age);
        registry.bytes += size;
        metrics_add(&registrations, 0, 1);
    }
    pthread_mutex_unlock(&registry.lock);
    if (registration != added)
        memory_free(added, size);
    return registration;
}

/* What a worker's cache holds for a hash. */
struct known_hash {
    struct registration *first;  /* running requests may be reading its text */
    struct registration *latest; /* if the first was dropped and the text registered again; or NULL */
    uint64_t next_sharing_ms;
};

static void forget(void *pointer)
{
    struct known_hash *known = pointer;
    registration_release(known->first);
    registration_release(known->latest);
    memory_free(known, sizeof *known);
}

/* NULL unless the worker knows the hash, and the registry still has it. */
static struct known_hash *find_known(struct request *request)
{
    struct persisted_request *apq = persisted_request(request);
    if (!apq->entry) {
        struct cache_key key = cache_key(NULL, FORM_HASH, apq->hash, STR(""));
        apq->entry = cache_find(&persisted_worker(request)->cache, &key);
    }
    struct known_hash *known = apq->entry ? cache_entry_value(apq->entry) : NULL;
    return known && registration_use(known->latest ? known->latest : known->first) ? known : NULL;
}

/* Takes over the registration. Call it straight after `find_known` has failed. NULL if memory ran out. */
static struct known_hash *remember(struct request *request, struct registration *registration)
{
    struct persisted_request *apq = persisted_request(request);
    if (apq->entry) {
        struct known_hash *known = cache_entry_value(apq->entry);
        registration_release(known->latest);
        known->latest = registration;
        return known;
    }
    struct known_hash *known = memory_alloc(sizeof *known);
    if (!known) {
        registration_release(registration);
        return NULL;
    }
    known->first = registration;
    struct cache_key key = cache_key(NULL, FORM_HASH, apq->hash, STR(""));
    size_t size = sizeof *known + sizeof *registration + registration->text.len;
    apq->entry =
        cache_add(&persisted_worker(request)->cache, &key, (struct cache_value){ known, size, forget });
    return apq->entry ? known : NULL;
}

static struct known_hash *learn(struct request *request, struct str text)
{
    struct registration *registration = registry_add(&persisted_request(request)->digest, text,
                                                     &persisted_settings(request_config(request))->apq);
    return registration ? remember(request, registration) : NULL;
}

/* Empty without Redis, or if memory ran out. */
static struct str shared_key(const struct request *request)
{
    if (!persisted_worker(request)->redis)
        return STR("");
    const struct config_redis *redis = &persisted_settings(request_config(request))->apq_redis;
    struct buffer key = buffer_in(request->arena);
    buffer_append(&key, redis->namespace);
    buffer_append(&key, key.len > 0 ? STR(":apq:") : STR("apq:"));
    hex_append(&key, digest_str(&persisted_request(request)->digest));
    return key.failed ? STR("") : buffer_str(&key);
}

/* Waits for no reply. */
static bool offer_to_redis(const struct request *request)
{
    const struct config_redis *redis = &persisted_settings(request_config(request))->apq_redis;
    char digits[BUFFER_DECIMAL_BYTES];
    struct str key = shared_key(request);
    const struct str words[] = { STR("SET"), key, request->params.query, STR("PX"),
                                 buffer_decimal(digits, redis->ttl_ms) };
    return key.len > 0 && redis_send(persisted_worker(request)->redis, words, COUNT_OF(words), NULL);
}

static bool ask_redis(const struct request *request, struct redis_call *call)
{
    const struct config_redis *redis = &persisted_settings(request_config(request))->apq_redis;
    struct str key = shared_key(request);
    const struct str get[] = { STR("GET"), key };
    if (key.len == 0 || !redis_send(persisted_worker(request)->redis, get, COUNT_OF(get), call))
        return false;
    /* GETEX would do both, but only from Redis 6.2 on. */
    char digits[BUFFER_DECIMAL_BYTES];
    const struct str renew[] = { STR("PEXPIRE"), key, buffer_decimal(digits, redis->ttl_ms) };
    if (redis->reset_ttl)
        (void)redis_send(persisted_worker(request)->redis, renew, COUNT_OF(renew), NULL);
    return true;
}

static void on_shared_text(struct redis_call *call, const struct redis_reply *reply)
{
    struct persisted_request *apq = CONTAINER_OF(call, struct persisted_request, call);
    struct request *request = apq->request;
    if (reply->kind == REDIS_TEXT && reply->text.len <= request_config(request)->limits.max_request_bytes) {
        struct digest actual = digest_of(reply->text);
        char hex[DIGEST_HEX_BYTES];
        if (digest_equal(&actual, &apq->digest))
            apq->shared_text = arena_try_copy(request->arena, reply->text);
        else
            log_limited(LOG_LEVEL_WARN,
                        "Redis holds a persisted query that does not match its hash; it is ignored",
                        LOG_STR("hash", digest_to_hex(&apq->digest, hex)));
    }
    request_resume(request);
}

static enum step_result find_shared_text(struct request *request)
{
    struct persisted_request *apq = persisted_request(request);
    if (!apq->request) {
        apq->request = request;
        apq->call.done = on_shared_text;
        if (ask_redis(request, &apq->call))
            return STEP_SUSPEND;
    }
    if (!apq->shared_text.ptr)
        return persisted_ask_registry(request, apq->hash, PERSISTED_NOT_FOUND);
    learn(request, apq->shared_text);
    return persisted_serve(request, apq->shared_text, PERSISTED_RESULT_APQ_HIT);
}

static void time_lookup(bool is_found, uint64_t start_ns)
{
    if (metrics_are_on)
        series_observe(series_of(is_found ? &hit_time : &miss_time, 0, 0, 0),
                       (double)(clock_now_ns() - start_ns));
}

static enum step_result find_text(struct request *request)
{
    struct persisted_request *apq = persisted_request(request);
    uint64_t start_ns = metrics_are_on ? clock_now_ns() : 0;
    const struct known_hash *known = find_known(request);
    if (known) {
        time_lookup(true, start_ns);
        return persisted_serve(request, known->first->text, PERSISTED_RESULT_APQ_HIT);
    }
    if (!digest_from_hex(apq->hash, &apq->digest))
        return persisted_ask_registry(request, apq->hash, PERSISTED_NOT_FOUND);
    pthread_mutex_lock(&registry.lock);
    struct registration *registration = find(&apq->digest);
    pthread_mutex_unlock(&registry.lock);
    time_lookup(registration != NULL, start_ns);
    if (!registration)
        return find_shared_text(request);
    registration_use(registration);
    known = remember(request, registration);
    return known ? persisted_serve(request, known->first->text, PERSISTED_RESULT_APQ_HIT)
                 : request_refuse_for_memory(request);
}

static enum step_result check_text(struct request *request)
{
    struct persisted_request *apq = persisted_request(request);
    enum step_result result = request_decode_query(request);
    if (result != STEP_CONTINUE)
        return result;
    struct digest actual = digest_of(request->document);
    if (!digest_from_hex(apq->hash, &apq->digest) || !digest_equal(&actual, &apq->digest))
        return persisted_refuse(request, PERSISTED_HASH_MISMATCH, apq->hash);
    /* In the form in which later requests will look for it. */
    request->params.query = request->document;
    request->params.query_is_json = false;
    apq->brings_text = true;
    return STEP_CONTINUE;
}

enum step_result apq_resolve(struct request *request, struct str hash, bool has_text)
{
    persisted_request(request)->is_automatic = true;
    persisted_request(request)->hash = hash;
    return has_text ? check_text(request) : find_text(request);
}

/* After parsing, so that only valid operations are kept. If there is no room for one, the client is asked for
 * the text again next time. */
enum step_result apq_register(struct request *request)
{
    struct persisted_request *apq = persisted_request(request);
    if (!apq || !apq->is_automatic)
        return STEP_CONTINUE;
    if (apq->brings_text) {
        metrics_add(&persisted_requests, PERSISTED_RESULT_APQ_REGISTERED, 1);
        struct known_hash *known = find_known(request);
        if (!known)
            known = learn(request, request->params.query);
        uint64_t now_ms = loop_now_ms(request->host->loop);
        if (known && now_ms >= known->next_sharing_ms && offer_to_redis(request))
            known->next_sharing_ms = now_ms + MIN_SHARING_INTERVAL_MS;
    } else if (request->operation->definition->kind == OPERATION_SUBSCRIPTION) {
        /* It is checked again after each reload, when the registry may have dropped it. */
        request->params.query = arena_try_copy(request->arena, request->params.query);
        apq->query_is_borrowed = false;
        if (!request->params.query.ptr)
            return request_refuse_for_memory(request);
    }
    return STEP_CONTINUE;
}
