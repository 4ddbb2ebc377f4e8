#include "router/features/deduplication/executions.h"

#include <pthread.h>
#include <sys/param.h>

#include "base/json.h"
#include "router/core/sharing.h"
#include "router/metrics/metrics.h"

static METRIC shared_executions = { COUNTER("router_deduplicated_operations_total",
                                            "Queries that were given the response of an equal one.") };
static METRIC shared_fetches = { COUNTER("router_subgraph_deduplicated_requests_total",
                                         "Fetches that joined an equal one."),
                                 { SUBGRAPH_LABEL } };

void count_shared_fetches(const struct subgraph_link *link, uint32_t count)
{
    metrics_add(&shared_fetches, link->endpoint->label, count);
}

/* A follower has the leader's time-outs, so it may come only this part of them later. */
enum { NEGLIGIBLE_PART = 16 };

/* What came of one of the leader's fetches. */
struct ended_fetch {
    struct ended_fetch *next;
    uint32_t subgraph, fetch, entity_count, row_count;
    enum answer_verdict verdict;
    const struct fetch_result *result;
    struct blob *answer; /* as the execution has read it, or NULL */
    step_chain answered_at;
};

/* Immutable once it is published. */
struct written {
    atomic_uint references;
    struct ended_fetch *fetches, *last;
    struct blob *json;                /* still open */
    struct blob *notes[MAX_FEATURES]; /* by feature; NULL for none */
    size_t extensions_start;
    bool has_errors;
    uint32_t retry_after_s;
};

enum role {
    ROLE_NONE,
    ROLE_LEADER,
    ROLE_FOLLOWER,
    ROLE_ALONE,
};

/* What a request has to do with one subgraph. */
struct use {
    bool is_asked;
    uint32_t fetch_count; /* that it has begun as a leader; under the lock */
    struct http_headers headers;
    uint32_t route;
};

struct sharer {
    struct request *request;
    enum role role;
    struct str key;
    struct use *uses; /* by subgraph */
    uint64_t joinable_for_ms, joined_ms;
    /* To a follower, when its leader has ended; to a leader, when its last follower has left. */
    struct loop_message message;

    /* Under the lock. */
    struct written *written; /* a follower's is NULL if its leader had nothing for it */
    struct hash_entry entry;
    uint64_t mutations_before, joinable_until_ms;
    struct list followers;
    uint32_t follower_count;
    struct sharer *leader;
    struct list_link link;
    bool may_start_over; /* a follower without a response may lead or follow again */
    /* A fetch whose answer it could not share, or PROGRAM_NONE, and the time that it waited for that. */
    uint32_t unshared_fetch;
    uint64_t waited_ms;
};

extern struct feature deduplication_feature;

/* Messages are posted under it too, so that their receiver can withdraw them, and leave. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table leaders;

static struct sharer *sharer_of(const struct request *request)
{
    return request ? request->states[deduplication_feature.index] : NULL;
}

static void release(struct written *written)
{
    if (!written || atomic_fetch_sub(&written->references, 1) > 1)
        return;
    for (struct ended_fetch *next, *each = written->fetches; each; each = next) {
        next = each->next;
        fetch_result_free(each->result);
        blob_release(each->answer);
        memory_free(each, sizeof *each);
    }
    for (size_t i = 0; i < MAX_FEATURES; i++)
        if (written->notes[i])
            blob_release(written->notes[i]);
    blob_release(written->json);
    memory_free(written, sizeof *written);
}

static bool can_be_followed(step_chain steps)
{
    bool is_noted = false;
    for (; (*steps)->phase < PHASE_SHARE; steps++) {
        if (!(*steps)->fetch.follow)
            return false;
        is_noted |= (*steps)->fetch.back == executions_end_fetch;
    }
    return is_noted;
}

/* Also shortens the time in which others may join. False if a fetch could not be shared. */
static bool add_subgraphs(struct sharer *sharer, struct buffer *key)
{
    struct request *request = sharer->request;
    const struct generation *generation = request->worker_state->generation;
    size_t size = generation->subgraphs->count * sizeof(struct use);
    if (!(sharer->uses = arena_alloc(request->arena, size)))
        return false;
    memset(sharer->uses, 0, size);
    VEC_EACH (fetch, request->program->fetches) {
        if (sharer->uses[fetch.subgraph].is_asked)
            continue;
        sharer->uses[fetch.subgraph].is_asked = true;
        step_chain steps = generation->chains.fetch[fetch.subgraph].steps;
        struct outgoing outgoing;
        if (!can_be_followed(steps) || !fetch_derive(request, fetch.subgraph, request->arena, &outgoing))
            return false;
        const struct subgraph_link *link =
            subgraphs_link(request->worker_state->client, fetch.subgraph, outgoing.route);
        if (breaker_is_open(&link->endpoint->breaker))
            return false;
        sharer->uses[fetch.subgraph].route = outgoing.route;
        buffer_append(key, (struct str){ (const char *)&outgoing.route, sizeof outgoing.route });
        sharer->joinable_for_ms = MIN(sharer->joinable_for_ms, link->timeout_ms / NEGLIGIBLE_PART);
        struct http_headers headers = sharer->uses[fetch.subgraph].headers = outgoing.headers;
        uint32_t index = 0;
        for (const struct http_header *header;
             (header =
                  sharing_next_header(generation->subgraph_settings[fetch.subgraph], headers, &index));) {
            sharing_add_to_key(key, header->name);
            sharing_add_to_key(key, header->value);
        }
        sharing_add_to_key(key, STR(""));
        for (; (*steps)->phase < PHASE_SHARE; steps++)
            if ((*steps)->fetch.distinguish)
                (*steps)->fetch.distinguish(request, fetch.subgraph, headers, key);
    }
    return true;
}

/* Each worker has programs of its own, so the key spells out what chooses one. */
static bool write_key(struct sharer *sharer)
{
    struct request *request = sharer->request;
    const struct generation *generation = request->worker_state->generation;
    const struct operation *operation = request->operation;
    struct buffer key = buffer_in(request->arena);
    buffer_reserve(&key, request->document.len + 256);
    sharing_add_to_key(&key, (struct str){ (const char *)&generation, sizeof(void *) });
    sharing_add_to_key(&key, request->program_entry->key.text);
    sharing_add_to_key(&key, request->document);
    sharing_add_to_key(&key, operation->definition->name.text);
    for (uint32_t i = 0; i < operation->variables.count; i++)
        sharing_add_to_key(&key, request->values.json[i]);
    sharing_add_to_key(&key, request->caller ? request->caller->claims->raw : STR(""));
    bool is_shareable = add_subgraphs(sharer, &key);
    sharer->key = buffer_str(&key);
    sharer->entry.hash = hash_bytes(sharer->key, 0);
    return is_shareable && !key.failed;
}

/* Under the lock. A mutation at any subgraph outdates a leader, since subgraphs often share a database. */
static struct sharer *find_leader(const struct sharer *sharer)
{
    HASH_TABLE_EACH (leader, &leaders, sharer->entry.hash, struct sharer, entry) {
        if (!str_equal(leader->key, sharer->key))
            continue;
        if (leader->mutations_before == fetch_ended_mutations &&
            loop_now_ms(sharer->request->host->loop) <= leader->joinable_until_ms)
            return leader;
        hash_table_remove(&leaders, &leader->entry);
        break;
    }
    return NULL;
}

/* NULL if memory ran out. */
static struct blob *copy_to_blob(struct str bytes)
{
    struct buffer copy = { 0 };
    buffer_append(&copy, bytes);
    return blob_from(&copy, 0);
}

/* False if memory ran out. */
static bool write_notes(struct request *request, struct written *written)
{
    FEATURES_EACH (feature) {
        if (!feature->write_notes || !request->states[feature->index])
            continue;
        struct buffer notes = { 0 };
        feature->write_notes(request, &notes);
        if (!(written->notes[feature->index] = blob_from(&notes, 0)))
            return false;
    }
    return true;
}

/* Ends the leadership. Without `json`, the followers get nothing, which `unshared` may be the cause of. */
static void dismiss(struct sharer *leader, const struct buffer *json, const struct fetch *unshared)
{
    struct written *written = leader->written;
    struct request *request = leader->request;
    pthread_mutex_lock(&lock);
    hash_table_remove(&leaders, &leader->entry);
    bool has_followers = leader->follower_count > 0;
    if (leaders.count == 0)
        hash_table_free(&leaders);
    pthread_mutex_unlock(&lock);
    if (has_followers && json && write_notes(request, written))
        written->json = copy_to_blob(buffer_str(json));
    pthread_mutex_lock(&lock);
    for (struct list_link *link; (link = list_first(&leader->followers));) {
        struct sharer *follower = CONTAINER_OF(link, struct sharer, link);
        list_remove(link);
        follower->leader = NULL;
        follower->may_start_over = !unshared;
        if (unshared && unshared->outgoing.began_ms > 0) {
            uint64_t now_ms = loop_now_ms(request->host->loop);
            follower->unshared_fetch = unshared->asked->fetch;
            follower->waited_ms = now_ms - MIN(now_ms, MAX(follower->joined_ms, unshared->outgoing.began_ms));
        }
        follower->written = written->json ? written : NULL;
        written->references += written->json != NULL;
        loop_post(follower->request->host->loop, &follower->message);
    }
    request->is_awaited = false;
    pthread_mutex_unlock(&lock);
    loop_withdraw(request->host->loop, &leader->message);
    leader->role = ROLE_ALONE;
    leader->written = NULL;
    release(written);
}

static void on_message(struct loop_message *message)
{
    struct sharer *sharer = CONTAINER_OF(message, struct sharer, message);
    if (sharer->role == ROLE_FOLLOWER)
        request_resume(sharer->request);
    else if (sharer->request->is_abandoned)
        request_abandon(sharer->request);
}

static enum step_result lead_or_follow(struct sharer *sharer)
{
    struct request *request = sharer->request;
    pthread_mutex_lock(&lock);
    struct sharer *leader = sharer->leader = find_leader(sharer);
    if (leader) {
        sharer->role = ROLE_FOLLOWER;
        list_push_back(&leader->followers, &sharer->link);
        leader->follower_count++;
        leader->request->is_awaited = true;
        sharer->joined_ms = loop_now_ms(request->host->loop);
        struct subgraphs *subgraphs = request->worker_state->client;
        for (uint32_t i = 0; metrics_are_on && i < subgraphs->count; i++)
            count_shared_fetches(subgraphs_link(subgraphs, i, leader->uses[i].route),
                                 leader->uses[i].fetch_count);
    } else if ((sharer->written = memory_alloc(sizeof *sharer->written))) {
        sharer->role = ROLE_LEADER;
        sharer->written->references = 1;
        sharer->mutations_before = fetch_ended_mutations;
        sharer->joinable_until_ms = loop_now_ms(request->host->loop) + sharer->joinable_for_ms;
        list_init(&sharer->followers);
        (void)hash_table_add(&leaders, &sharer->entry);
    }
    pthread_mutex_unlock(&lock);
    return leader ? STEP_SUSPEND : STEP_CONTINUE;
}

/* The steps that its own fetches would have passed are shown the leader's. */
static void follow_fetches(struct request *request, const struct ended_fetch *ended)
{
    for (; ended; ended = ended->next) {
        const struct use *use = &sharer_of(request)->uses[ended->subgraph];
        struct subgraph_request asked = { .fetch = ended->fetch,
                                          .subgraph = ended->subgraph,
                                          .entity_count = ended->entity_count,
                                          .row_count = ended->row_count,
                                          .answer =
                                              ended->answer ? ended->answer->bytes : (struct str){ 0 } };
        struct fetch fetch = { .request = request,
                               .asked = &asked,
                               .arena = request->arena,
                               .worker_state = request->worker_state,
                               .subgraph = ended->subgraph,
                               .outgoing = { .headers = use->headers, .route = use->route },
                               .result = ended->result,
                               .verdict = ended->verdict,
                               .is_shared = true };
        for (step_chain at = request->worker_state->generation->chains.fetch[ended->subgraph].steps;
             *at && at != ended->answered_at; at++)
            if ((*at)->fetch.follow)
                (*at)->fetch.follow(&fetch);
    }
}

static enum step_result respond(struct request *request, const struct written *written)
{
    struct payload payload = { .outcome = OUTCOME_EXECUTED,
                               .extensions_start = written->extensions_start,
                               .has_errors = written->has_errors };
    metrics_add(&shared_executions, 0, 1);
    follow_fetches(request, written->fetches);
    for (size_t i = 0; i < MAX_FEATURES; i++)
        if (written->notes[i])
            request->out_of_memory |= !features[i]->read_notes(request, written->notes[i]->bytes);
    request->retry_after_s = written->retry_after_s;
    buffer_reserve(&payload.json, written->json->bytes.len + sizeof "}}");
    buffer_append(&payload.json, written->json->bytes);
    payload.json.failed |= request->out_of_memory;
    payload.is_open = !payload.json.failed;
    return request_respond(request, &payload);
}

enum step_result executions_join(struct request *request)
{
    struct sharer *sharer = sharer_of(request);
    if (sharer && sharer->written)
        return respond(request, sharer->written);
    if (sharer) {
        sharer->role = ROLE_ALONE;
        return sharer->may_start_over ? lead_or_follow(sharer) : STEP_CONTINUE;
    }
    const struct program *program = request->program;
    if (!request->response || request->operation->definition->kind != OPERATION_QUERY ||
        program->fetches.count == 0 || program->increments.count > 0)
        return STEP_CONTINUE;
    if (!(sharer = request_add_state(request, &deduplication_feature, sizeof *sharer)))
        return request_refuse_for_memory(request);
    sharer->request = request;
    sharer->unshared_fetch = PROGRAM_NONE;
    sharer->message.deliver = on_message;
    sharer->joinable_for_ms = request_config(request)->request_timeout_ms / NEGLIGIBLE_PART;
    return write_key(sharer) ? lead_or_follow(sharer) : STEP_CONTINUE;
}

void executions_leave(struct request *request)
{
    struct sharer *sharer = sharer_of(request);
    if (sharer && sharer->role == ROLE_LEADER)
        dismiss(sharer, NULL, NULL);
    if (!sharer || sharer->role != ROLE_FOLLOWER)
        return;
    pthread_mutex_lock(&lock);
    struct sharer *leader = sharer->leader;
    list_remove(&sharer->link);
    if (leader && --leader->follower_count == 0) {
        leader->request->is_awaited = false;
        loop_post_once(leader->request->host->loop, &leader->message);
    }
    pthread_mutex_unlock(&lock);
    loop_withdraw(request->host->loop, &sharer->message);
    release(sharer->written);
}

bool executions_was_refused(const struct fetch *fetch)
{
    const struct sharer *sharer = sharer_of(fetch->request);
    return sharer && sharer->role == ROLE_ALONE && sharer->unshared_fetch == fetch->asked->fetch;
}

enum step_result executions_begin_fetch(struct fetch *fetch, void *state)
{
    (void)state;
    struct sharer *sharer = sharer_of(fetch->request);
    /* To ask again gives it no second time-out. */
    if (executions_was_refused(fetch))
        fetch->outgoing.began_ms = loop_now_ms(fetch->request->host->loop) - sharer->waited_ms;
    return STEP_CONTINUE;
}

enum step_result executions_count_fetch(struct fetch *fetch, void *state)
{
    (void)state;
    struct sharer *sharer = sharer_of(fetch->request);
    if (!sharer || sharer->role != ROLE_LEADER || !metrics_are_on)
        return STEP_CONTINUE;
    pthread_mutex_lock(&lock);
    sharer->uses[fetch->subgraph].fetch_count++;
    count_shared_fetches(fetch_link(fetch), sharer->follower_count);
    pthread_mutex_unlock(&lock);
    return STEP_CONTINUE;
}

/* It is the result's body, unless that had to be repaired. NULL if there is none, or memory ran out. */
static struct blob *keep_answer(const struct fetch *fetch)
{
    struct str answer = fetch->asked->answer;
    struct blob *body = fetch->result->body;
    if (answer.len == 0 || !body || answer.ptr != body->bytes.ptr)
        return answer.len > 0 ? copy_to_blob(answer) : NULL;
    blob_retain(body);
    return body;
}

/* A cookie may start a session, so the followers then ask for themselves. */
enum step_result executions_end_fetch(struct fetch *fetch, void *state)
{
    (void)state;
    struct sharer *leader = sharer_of(fetch->request);
    if (!leader || leader->role != ROLE_LEADER)
        return STEP_CONTINUE;
    struct fetch_result result = *fetch->result;
    result.headers = sharing_answer_headers(fetch_settings(fetch), result.headers, fetch->arena);
    struct ended_fetch *ended =
        fetch->arena->failed || http_headers_find(fetch->result->headers, STR("set-cookie"))
            ? NULL
            : memory_alloc(sizeof *ended);
    if (ended) {
        *ended = (struct ended_fetch){ NULL,
                                       fetch->subgraph,
                                       fetch->asked->fetch,
                                       fetch->asked->entity_count,
                                       fetch->asked->row_count,
                                       fetch->verdict,
                                       fetch_result_copy(&result),
                                       keep_answer(fetch),
                                       fetch->answered_at };
        struct written *written = leader->written;
        *(written->last ? &written->last->next : &written->fetches) = ended;
        written->last = ended;
    }
    if (!ended || ended->result->out_of_memory || (fetch->asked->answer.len > 0 && !ended->answer))
        dismiss(leader, NULL, fetch);
    return STEP_CONTINUE;
}

enum step_result executions_publish(struct request *request, struct payload *payload)
{
    struct sharer *leader = sharer_of(request);
    if (!leader || leader->role != ROLE_LEADER)
        return STEP_CONTINUE;
    leader->written->extensions_start = payload->extensions_start;
    leader->written->has_errors = payload->has_errors;
    leader->written->retry_after_s = request->retry_after_s;
    bool is_whole = payload->kind == PAYLOAD_RESULT && payload->is_open && request->execution;
    dismiss(leader, is_whole ? &payload->json : NULL, NULL);
    return STEP_CONTINUE;
}
