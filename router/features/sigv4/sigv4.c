/* The feature: credentials that are renewed in the background, and the step that signs. */
#include "router/features/sigv4/sigv4.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/thread.h"
#include "net/client/origin.h"
#include "net/client/poller.h"
#include "router/config/setting.h"
#include "router/core/fetch.h"
#include "schema/schema.h"

/* Credentials */

static METRIC renewals = {
    COUNTER("router_aws_credential_renewals_total", "Attempts to renew AWS credentials."), { FAILURE_LABEL }
};

enum { MARGIN_S = 5 * 60, REREAD_S = 60, MAX_RETRY_S = 30, MIN_DELAY_MS = 500 };

/* The credentials for one block of settings. Generations share it for as long as that stays the same, and it
 * copies the block, since it is freed after them. */
struct signer {
    atomic_uint references;
    struct digest identity; /* of the settings */
    struct arena arena;
    struct sigv4_settings settings;
    struct poller poller; /* not started if there is nothing to renew */
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* guards the rest, which only a renewal changes, but for the key */
    struct arena credentials_arena;
    struct aws_credentials credentials;
    struct sigv4_key key;
};

enum { SETTINGS_TEXT_COUNT = 9 };

static struct str *text_at(struct sigv4_settings *settings, size_t index)
{
    struct str *texts[SETTINGS_TEXT_COUNT] = {
        &settings->region,           &settings->service,           &settings->hardcoded.key_id,
        &settings->hardcoded.secret, &settings->profile_name,      &settings->credentials_url,
        &settings->role.arn,         &settings->role.session_name, &settings->role.external_id,
    };
    return texts[index];
}

static bool obtain(struct signer *signer, const atomic_bool *is_stopping, struct diag *diag)
{
    struct arena arena = { 0 };
    struct aws_credentials credentials;
    bool is_obtained = aws_obtain_credentials(&signer->settings, is_stopping, &arena, &credentials, diag);
    if (is_obtained) {
        pthread_mutex_lock(&signer->lock);
        struct arena old = signer->credentials_arena;
        signer->credentials_arena = arena;
        arena = old;
        signer->credentials = credentials;
        signer->key = (struct sigv4_key){ 0 };
        pthread_mutex_unlock(&signer->lock);
    }
    arena_free(&arena);
    return is_obtained;
}

static bool renew(struct poller *poller, struct buffer *out, struct diag *problem)
{
    (void)out;
    struct signer *signer = poller->owner;
    return obtain(signer, &signer->is_stopping, problem);
}

/* Credentials without an expiry may be in a file that something else renews. */
static uint64_t renewal_delay_ms(const struct signer *signer, bool has_failed)
{
    int64_t left_ms = (int64_t)(signer->credentials.expiry - time(NULL)) * MS_PER_SECOND;
    int64_t delay_ms = MAX(left_ms / 2, left_ms - (int64_t)MARGIN_S * MS_PER_SECOND);
    if (signer->credentials.expiry == 0)
        delay_ms = (int64_t)REREAD_S * MS_PER_SECOND;
    else if (left_ms <= 0) /* the longer that it lasts, the less is to be gained by asking */
        delay_ms = MIN(-left_ms / 4, (int64_t)MAX_RETRY_S * MS_PER_SECOND);
    else if (has_failed)
        delay_ms = MIN(delay_ms, (int64_t)MAX_RETRY_S * MS_PER_SECOND);
    return (uint64_t)MAX(delay_ms, MIN_DELAY_MS);
}

static void free_signer(struct poller *poller)
{
    struct signer *signer = poller->owner;
    arena_free(&signer->credentials_arena);
    arena_free(&signer->arena);
    pthread_mutex_destroy(&signer->lock);
    memory_free(signer, sizeof *signer);
}

static void on_renewal_end(struct poller *poller, const struct diag *problem, bool is_news)
{
    struct signer *signer = poller->owner;
    pthread_mutex_lock(&signer->lock);
    bool is_in_use = !signer->is_stopping; /* otherwise the metrics may be gone */
    if (is_in_use)
        metrics_add(&renewals, problem != NULL, 1);
    pthread_mutex_unlock(&signer->lock);
    if (is_in_use && is_news && problem)
        log_error("AWS credentials cannot be renewed; the last ones stay in use",
                  LOG_TEXT("reason", problem->message));
    else if (is_in_use && is_news)
        log_info("AWS credentials can be renewed again");
    poller_schedule(poller, renewal_delay_ms(signer, problem));
}

static void release(struct signer *signer)
{
    if (!signer || atomic_fetch_sub(&signer->references, 1) > 1)
        return;
    pthread_mutex_lock(&signer->lock);
    signer->is_stopping = true;
    pthread_mutex_unlock(&signer->lock);
    poller_retire(&signer->poller);
}

/* Blocks for the first credentials. */
static bool start(struct signer *signer, const atomic_bool *is_stopping, struct diag *diag)
{
    static const struct poller_settings only_when_scheduled = { 0 };
    signer->poller = (struct poller){ .read_files = renew,
                                      .settings = &only_when_scheduled,
                                      .subject = "the credentials",
                                      .owner = signer,
                                      .on_end = on_renewal_end,
                                      .destroy = free_signer };
    for (size_t i = 0; i < SETTINGS_TEXT_COUNT; i++) {
        struct str *text = text_at(&signer->settings, i);
        *text = text->ptr ? arena_try_copy(&signer->arena, *text) : *text;
    }
    if (signer->arena.failed)
        return diag_out_of_memory(diag);
    if (!obtain(signer, is_stopping, diag))
        return false;
    if (signer->settings.hardcoded.key_id.ptr && !signer->settings.role.arn.ptr)
        return true;
    return poller_start_in_background(&signer->poller, renewal_delay_ms(signer, false)) ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot start the thread that renews them: %s.", strerror(errno));
}

/* The feature's part of a generation. */
struct signers {
    struct signer **items; /* by subgraph index; NULL for a subgraph whose requests are not signed */
    uint32_t count;        /* 0 if that is all of them */
};

static struct signer *share(const struct signers *signers, const struct digest *identity)
{
    for (uint32_t i = 0; signers && i < signers->count; i++) {
        if (signers->items[i] && digest_equal(&signers->items[i]->identity, identity)) {
            atomic_fetch_add(&signers->items[i]->references, 1);
            return signers->items[i];
        }
    }
    return NULL;
}

static bool add_signer(struct signers *signers, const struct signers *previous, uint32_t subgraph,
                       struct sigv4_settings settings, struct generation_build *build)
{
    struct digester digester;
    digester_start(&digester);
    for (size_t i = 0; i < SETTINGS_TEXT_COUNT; i++)
        digester_add(&digester, *text_at(&settings, i));
    struct digest identity = digester_finish(&digester);
    struct signer **place = &signers->items[subgraph];
    if ((*place = share(signers, &identity)) || (*place = share(previous, &identity)))
        return true;
    if (!(*place = memory_alloc(sizeof **place)))
        return diag_out_of_memory(&build->diag);
    **place = (struct signer){ 1, identity, .settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER };
    return start(*place, build->is_stopping, &build->diag);
}

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    struct signers *signers = state;
    uint32_t count = generation->schema->subgraphs.count;
    VEC_EACH (subgraph, generation->schema->subgraphs) {
        const struct sigv4_settings *settings =
            config_settings_for(config_subgraph(generation->config, subgraph->name), &sigv4_table);
        if (!settings->region.ptr)
            continue;
        if (!signers->items &&
            !(signers->items = (struct signer **)memory_alloc(count * sizeof(struct signer *))))
            return diag_out_of_memory(&build->diag);
        signers->count = count;
        if (add_signer(signers, previous, subgraph->index, *settings, build))
            continue;
        const struct diag cause = build->diag;
        diag_fail(&build->diag, DIAG_NO_OFFSET, "There are no AWS credentials for the subgraph \"%.*s\". %s",
                  STR_ARG(subgraph->name), cause.message);
        build->diag.kind = cause.kind;
        build->faulty = build->previous ? &build->inputs->config_file : NULL;
        return false;
    }
    return true;
}

static void destroy(void *state)
{
    struct signers *signers = state;
    VEC_EACH (signer, *signers)
        release(signer);
    if (signers->items)
        memory_free((void *)signers->items, signers->count * sizeof(struct signer *));
}

/* Signing */

static METRIC signatures = { COUNTER("apollo.router.operations.authentication.aws.sigv4",
                                     "Requests to subgraphs that were signed."),
                             { TEXT_LABEL("subgraph.service.name", &metrics_schema_names),
                               TRUTH_LABEL("authentication.aws.sigv4.failed") } };

static struct signer *signer_of(const struct generation *generation, uint32_t subgraph)
{
    const struct signers *signers = generation->states[sigv4_feature.index];
    return signers && subgraph < signers->count ? signers->items[subgraph] : NULL;
}

/* Credentials that seem to have expired sign too: the clock may be wrong, and otherwise AWS says so. */
static bool sign(const struct generation *generation, uint32_t subgraph, struct str method,
                 struct str authority, struct str target, struct outgoing *outgoing, struct arena *arena)
{
    struct signer *signer = signer_of(generation, subgraph);
    if (!signer)
        return true;
    const struct sigv4_request request = { method,
                                           authority,
                                           target,
                                           outgoing->body,
                                           signer->settings.region,
                                           signer->settings.service,
                                           time(NULL),
                                           outgoing->source ? &outgoing->source->digest : NULL };
    pthread_mutex_lock(&signer->lock);
    const struct aws_credentials credentials = { arena_try_copy(arena, signer->credentials.key_id),
                                                 .token = arena_try_copy(arena, signer->credentials.token) };
    bool has_key = sigv4_derive_key(&signer->key, signer->credentials.secret, &request);
    const struct sigv4_key copy = signer->key;
    time_t expiry = signer->credentials.expiry;
    pthread_mutex_unlock(&signer->lock);
    bool is_signed =
        has_key && !arena->failed && sigv4_sign(&request, &credentials, &copy, &outgoing->headers, arena);
    bool has_failed = !is_signed || (expiry != 0 && expiry <= request.time);
    series_add(series_of(&signatures, generation->subgraphs->items[subgraph].endpoint->label, has_failed, 0),
               1);
    return is_signed;
}

bool sigv4_sign_outgoing(const struct generation *generation, uint32_t subgraph,
                         const struct endpoint *endpoint, struct outgoing *outgoing, struct arena *arena)
{
    if (endpoint->compression != CODING_IDENTITY && !outgoing->source && signer_of(generation, subgraph)) {
        struct buffer compressed = buffer_in(arena);
        if (!coding_compress(endpoint->compression, outgoing->body, &compressed))
            return false;
        outgoing->body = buffer_str(&compressed);
        outgoing->coding = endpoint->compression;
    }
    return sign(generation, subgraph, STR("POST"), endpoint->origin->url.authority,
                endpoint->origin->url.target, outgoing, arena);
}

/* A source may have gigabytes, so the thread pool hashes it. */
struct hashing {
    struct thread_job job;
    struct loop_message done;
    struct request_host *host;
    struct body_source *source;
    uint64_t since_ms;
    bool has_failed;
    _Atomic(struct fetch *) fetch; /* NULL once that is cancelled */
};

static void hash_source(struct thread_job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    struct body_source *body = hashing->source;
    struct digester digester;
    char bytes[32 * 1024];
    digester_start(&digester);
    for (uint64_t at = 0; at < body->length && hashing->fetch && !hashing->has_failed; at += sizeof bytes) {
        size_t count = MIN(sizeof bytes, body->length - at);
        hashing->has_failed = !body->read(body, at, bytes, count);
        digester_add_raw(&digester, (struct str){ bytes, count });
    }
    body->digest = digester_finish(&digester);
    loop_post(hashing->host->loop, &hashing->done);
}

static void on_hashed(struct loop_message *message)
{
    struct hashing *hashing = CONTAINER_OF(message, struct hashing, done);
    if (hashing->fetch)
        fetch_resume(hashing->fetch);
    hashing->host->awaited_replies--;
    body_source_release(hashing->source);
    memory_free(hashing, sizeof *hashing);
}

static enum step_result await_digest(struct fetch *fetch, void *state)
{
    static const struct fetch_result unread = { .code = "SUBREQUEST_HTTP_ERROR",
                                                .reason =
                                                    STR_INIT("its files could not be read to be signed"),
                                                .is_unsent = true };
    struct hashing **own = state;
    struct hashing *hashing = *own;
    struct request_host *host = fetch->worker_state->host;
    if (!fetch->outgoing.source)
        return STEP_CONTINUE;
    if (hashing) {
        *own = NULL;
        fetch->outgoing.deadline_ms += loop_now_ms(host->loop) - hashing->since_ms;
        return hashing->has_failed ? fetch_answer(fetch, &unread) : STEP_CONTINUE;
    }
    if (!(hashing = *own = memory_alloc(sizeof *hashing)))
        return fetch_answer(fetch, &fetch_out_of_memory);
    *hashing = (struct hashing){ .job.run = hash_source,
                                 .done.deliver = on_hashed,
                                 .host = host,
                                 .source = fetch->outgoing.source,
                                 .since_ms = loop_now_ms(host->loop),
                                 .fetch = fetch };
    body_source_retain(hashing->source);
    host->awaited_replies++;
    if (!thread_pool_run(&hashing->job)) {
        hashing->has_failed = true;
        loop_post(host->loop, &hashing->done);
    }
    return STEP_SUSPEND;
}

static void stop_hashing(struct fetch *fetch, void *state)
{
    (void)fetch;
    struct hashing *hashing = *(struct hashing **)state;
    if (hashing)
        hashing->fetch = NULL;
}

static bool takes_uploads(const struct generation *generation)
{
    return generation->config->takes_uploads;
}

/* Retries send the same bytes, within the minutes for which a signature holds. */
struct signing {
    struct arena arena;
    struct outgoing given; /* which is all that the steps above are to see */
};

static void put_back(struct fetch *fetch, void *state)
{
    struct signing *signing = state;
    fetch->outgoing = signing->given;
    arena_free(&signing->arena);
}

static enum step_result sign_fetch(struct fetch *fetch, void *state)
{
    struct signing *signing = state;
    signing->given = fetch->outgoing;
    if (sigv4_sign_outgoing(fetch->worker_state->generation, fetch->subgraph, fetch_link(fetch)->endpoint,
                            &fetch->outgoing, &signing->arena))
        return STEP_CONTINUE;
    put_back(fetch, state);
    return fetch_answer(fetch, &fetch_out_of_memory);
}

static enum step_result end_signing(struct fetch *fetch, void *state)
{
    put_back(fetch, state);
    return STEP_CONTINUE;
}

static bool applies_to(const struct generation *generation, uint32_t subgraph)
{
    return signer_of(generation, subgraph);
}

static const struct step steps[] = {
    { PHASE_SIGN, takes_uploads,
      .fetch = { await_digest, NULL, stop_hashing, sizeof(struct hashing *), .applies_to = applies_to } },
    { PHASE_SIGN,
      .fetch = { sign_fetch, end_signing, put_back, sizeof(struct signing), .applies_to = applies_to } },
    { 0 },
};

struct feature sigv4_feature = {
    .settings = &sigv4_table,
    .steps = steps,
    .generation_size = sizeof(struct signers),
    .create = create,
    .destroy = destroy,
    .sign = sign,
};
