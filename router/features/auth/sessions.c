/* Identifies a caller whose credentials only the application, or an OAuth server, can read: a session's
 * cookie, or an opaque token. Each worker keeps what it has made of the process's verdicts (session_store.h).
 */
#include <arpa/inet.h>

#include "base/codec.h"
#include "base/json.h"
#include "net/client/origin.h"
#include "net/redis/channel.h"
#include "router/core/fetch.h"
#include "router/features/auth/identity.h"
#include "router/features/auth/jwt.h"
#include "router/features/auth/session_store.h"

extern struct feature sessions_feature;

enum { IDLE_TIMEOUT_MS = 15000, LOOKUP_INTERVAL_MS = 5000, UNCACHED_RECHECK_MS = 1000 };

struct sessions_generation {
    struct http_origin *origin;
    struct redis_channel *logouts; /* NULL without Redis */
};

struct sessions_worker {
    struct http_client *client;
    struct cache sessions; /* by their credentials */
};

struct session {
    struct caller caller; /* without claims if it is anonymous */
    struct verdict verdict;
    const atomic_int *credentials_version;
    size_t references;  /* of the cache, and of requests */
    struct arena arena; /* holds it */
};

/* Of a request that has such credentials. */
struct session_use {
    struct session *session;
    struct request_wait {
        struct verdict_wait wait;
        struct request *request;
    } * waiting;
};

static const struct config_external *settings_of(const struct request *request)
{
    return &auth_settings(request_config(request))->external;
}

static void release_session(void *pointer)
{
    struct session *session = pointer;
    if (!session || --session->references > 0)
        return;
    blob_release(session->verdict.claims);
    arena_free(&session->arena);
}

/* With one reference. NULL if memory ran out. */
static struct session *make_session(const struct request *request, const struct verdict *verdict)
{
    struct arena arena = { 0 };
    struct session *session = arena_start_small(&arena, sizeof *session);
    if (!session)
        return NULL;
    uint64_t now_ms = loop_now_ms(request->host->loop);
    *session = (struct session){
        .caller = { .valid_until_s = CALLER_NEVER_EXPIRES,
                    .recheck_ms =
                        verdict->expires_ms > now_ms ? verdict->expires_ms : now_ms + UNCACHED_RECHECK_MS,
                    .current_version = session_group_version(verdict->groups.numbers[GROUP_OF_SUBJECT]),
                    .version = verdict->versions[GROUP_OF_SUBJECT] },
        .verdict = *verdict,
        .credentials_version = session_group_version(verdict->groups.numbers[GROUP_OF_CREDENTIALS]),
        .references = 1,
        .arena = arena,
    };
    if (!verdict->claims)
        return session;
    blob_retain(verdict->claims);
    session->caller.claims =
        json_parse(&session->arena, verdict->claims->bytes, VERDICT_MAX_DEPTH, &(struct diag){ 0 });
    if (session->caller.claims && identity_grant(&session->caller, request->worker_state->generation,
                                                 settings_of(request)->scope_claim, &session->arena))
        return session;
    release_session(session);
    return NULL;
}

/* With a reference, or NULL. */
static struct session *find_session(const struct request *request, struct cache *sessions,
                                    const struct cache_key *key)
{
    struct cache_entry *entry = cache_find(sessions, key);
    if (!entry)
        return NULL;
    struct session *session = cache_entry_value(entry);
    bool is_current =
        loop_now_ms(request->host->loop) < session->verdict.expires_ms &&
        !caller_is_outdated(&session->caller) &&
        atomic_load(session->credentials_version) == session->verdict.versions[GROUP_OF_CREDENTIALS];
    session->references += is_current;
    cache_unpin(sessions, entry);
    return is_current ? session : NULL;
}

static void keep_session(const struct request *request, struct cache *sessions, const struct cache_key *key,
                         struct session *session)
{
    if (session->verdict.expires_ms <= loop_now_ms(request->host->loop))
        return;
    /* Only now, when other features have taken their shares. */
    sessions->max_bytes = request->worker_state->cache.max_bytes / 2;
    const struct blob *claims = session->verdict.claims;
    struct cache_value value = { session, session->arena.size + (claims ? claims->storage.capacity : 0),
                                 release_session };
    session->references++;
    cache_put(sessions, key, value);
}

static void on_reply(struct loop_message *message)
{
    request_resume(CONTAINER_OF(message, struct request_wait, wait.reply)->request);
}

/* Continues once `use` has its session. */
static enum step_result await_session(struct request *request, struct session_use *use,
                                      const struct cache_key *key, struct str credentials)
{
    struct sessions_worker *own = request->worker_state->states[sessions_feature.index];
    if (!use->waiting) {
        if (!(use->waiting = arena_alloc(request->arena, sizeof *use->waiting)))
            return request_refuse_for_memory(request);
        *use->waiting =
            (struct request_wait){ { request->worker_state, .reply.deliver = on_reply }, request };
    }
    if (!session_store_ask(&use->waiting->wait, credentials, own->client))
        return STEP_SUSPEND;
    const struct verdict *verdict = &use->waiting->wait.verdict;
    if (verdict->kind == VERDICT_FAILED) {
        request->retry_after_s = 1;
        return request_refuse_with(request, OUTCOME_OVERLOADED, "AUTH_UNAVAILABLE", DIAG_NO_OFFSET,
                                   "The router cannot find out who you are. Try again later.");
    }
    if (!(use->session = make_session(request, verdict)))
        return request_refuse_for_memory(request);
    keep_session(request, &own->sessions, key, use->session);
    return STEP_CONTINUE;
}

static enum step_result admit(struct request *request)
{
    return request->caller || !auth_refuses_anonymous(request_config(request))
               ? STEP_CONTINUE
               : identity_refuse(request, NULL);
}

/* Nearly every request has one of the headers, which then is the key as it stands. Without a text if it has
 * none. */
static struct cache_key key_of(const struct request *request)
{
    const struct config_external *settings = settings_of(request);
    struct cache_key key = { 0 };
    uint32_t count = 0;
    VEC_EACH (name, settings->headers) {
        VEC_EACH (header, request->headers) {
            if (header.name.len == name.len && credentials_is_same_word(header.name, name) && count++ == 0)
                key = (struct cache_key){ .form = (int)name_index + 1, .text = header.value };
        }
    }
    if (count > 1)
        key = (struct cache_key){ .text = verdict_credentials(settings, request->headers, request->arena) };
    key.hash = hash_bytes(key.text, 0);
    return key;
}

static enum step_result identify(struct request *request)
{
    if (request->caller || request->has_bad_token)
        return admit(request);
    struct sessions_worker *own = request->worker_state->states[sessions_feature.index];
    const struct cache_key key = key_of(request);
    struct session *session = key.text.len > 0 ? find_session(request, &own->sessions, &key) : NULL;
    struct str credentials =
        session || key.text.len == 0
            ? key.text
            : verdict_credentials(settings_of(request), request->headers, request->arena);
    if (credentials.len == 0)
        return request->arena->failed ? request_refuse_for_memory(request) : admit(request);
    struct session_use *use = request->states[sessions_feature.index];
    if (!use && !(use = request_add_state(request, &sessions_feature, sizeof *use))) {
        release_session(session);
        return request_refuse_for_memory(request);
    }
    use->session = session;
    enum step_result result = session ? STEP_CONTINUE : await_session(request, use, &key, credentials);
    if (result != STEP_CONTINUE)
        return result;
    request->caller = use->session->caller.claims ? &use->session->caller : NULL;
    return admit(request);
}

static void identify_end(struct request *request)
{
    struct session_use *use = request->states[sessions_feature.index];
    if (!use)
        return;
    if (use->waiting)
        session_store_leave(&use->waiting->wait);
    if (use->session)
        request->caller = NULL;
    release_session(use->session);
}

/* A caller whom a JWT has named may have a session too. */
static struct session_groups groups_of(struct request *request)
{
    const struct session_use *use = request->states[sessions_feature.index];
    if (use)
        return use->session->verdict.groups;
    struct str subject = caller_claim_text(request->caller, STR("sub"));
    uint16_t group =
        session_group_of(verdict_credentials(settings_of(request), request->headers, request->arena));
    return (struct session_groups){ { group, subject.len > 0 ? session_group_of(subject) : group } };
}

static void forget_caller(struct fetch *fetch, void *state)
{
    (void)state;
    struct request *request = fetch->request;
    if (!request->has_mutated ||
        (!request->caller && !request->states[sessions_feature.index] && !request->has_bad_token))
        return;
    struct session_groups groups = groups_of(request);
    session_store_outdate(groups);
    const struct sessions_generation *own = fetch->worker_state->generation->states[sessions_feature.index];
    uint16_t numbers[] = { htons(groups.numbers[0]), htons(groups.numbers[1]) };
    char hex[2 * sizeof numbers];
    if (own->logouts)
        redis_channel_send(own->logouts, hex_encode((struct str){ (char *)numbers, sizeof numbers }, hex));
}

/* An answer that was lost may have been that of a logout. */
static enum step_result watch_for_logout(struct fetch *fetch, void *state)
{
    const struct fetch_result *result = fetch->result;
    if (fetch->request->has_mutated &&
        (result->body ? http_headers_find(result->headers, STR("set-cookie")) != NULL : !result->is_unsent))
        forget_caller(fetch, state);
    return STEP_CONTINUE;
}

static void hear_logout(void *context, const struct redis_channel_event *event)
{
    (void)context;
    uint16_t numbers[GROUPS_PER_VERDICT];
    if (event->kind == REDIS_CHANNEL_GAP)
        session_store_outdate_all();
    else if (event->kind == REDIS_CHANNEL_MESSAGE && event->text.len == 2 * sizeof numbers &&
             hex_decode(event->text, numbers))
        session_store_outdate((struct session_groups){ { ntohs(numbers[0]), ntohs(numbers[1]) } });
}

static bool is_on(const struct generation *generation)
{
    return auth_settings(generation->config)->external.url.ptr;
}

static const struct step steps[] = {
    { PHASE_IDENTIFY, is_on, .request = { .run = identify, .end = identify_end } },
    { PHASE_OBSERVE, is_on,
      .fetch = { .back = watch_for_logout, .cancel = forget_caller, .follow = fetch_follow_idly } },
    { 0 },
};

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    if (!is_on(generation))
        return true;
    struct sessions_generation *own = state;
    const struct sessions_generation *before = previous;
    const struct config_external *settings = &auth_settings(generation->config)->external;
    static struct http_header usual[] = {
        { STR_INIT("accept"), STR_INIT("application/json") },
        { STR_INIT("content-type"), STR_INIT("application/x-www-form-urlencoded") },
    };
    const struct http_options options = { .url = settings->url,
                                          .headers = { usual, settings->introspects ? 2 : 1 },
                                          .max_answer_bytes = VERDICT_MAX_BYTES,
                                          .idle_timeout_ms = IDLE_TIMEOUT_MS,
                                          .sends_get = !settings->introspects,
                                          .lookup_interval_ms = LOOKUP_INTERVAL_MS,
                                          .certificate_authorities = settings->certificate_authorities };
    if (!(own->origin = http_origin_create(&options, &build->diag)))
        return false;
    if (!generation->redis)
        return true;
    struct str namespace = generation->config->redis.namespace;
    own->logouts = redis_channel_reuse(before ? before->logouts : NULL, generation->redis, namespace);
    if (!own->logouts)
        own->logouts = redis_channel_open(generation->redis, namespace, "sessions:logouts", hear_logout, NULL,
                                          &build->diag);
    return own->logouts != NULL;
}

static void destroy(void *state)
{
    struct sessions_generation *own = state;
    redis_channel_release(own->logouts);
    http_origin_destroy(own->origin);
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    struct sessions_worker *own = state;
    const struct sessions_generation *shared = worker_state->generation->states[sessions_feature.index];
    cache_init(&own->sessions, 0);
    return !shared->origin || (own->client = http_client_create(shared->origin, worker_state->host->loop));
}

static void disconnect(void *state)
{
    struct sessions_worker *own = state;
    cache_free(&own->sessions);
    http_client_destroy(own->client);
}

struct feature sessions_feature = {
    .steps = steps,
    .stop = session_store_free,
    .generation_size = sizeof(struct sessions_generation),
    .create = create,
    .destroy = destroy,
    .worker_size = sizeof(struct sessions_worker),
    .connect = connect_worker,
    .disconnect = disconnect,
};
