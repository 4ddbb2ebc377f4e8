/* The steps of persisted operations. They read only a request's parameters and headers, so they hold for
 * every transport. */
#include "base/json.h"
#include "router/core/context.h"
#include "router/features/persisted/precompile.h"
#include "router/features/persisted/settings.h"
#include "router/features/persisted/steps.h"

enum { SHARE_OF_CACHE = 4 };

static const char *const results[] = { "apq_hit",     "apq_miss",   "apq_registered", "listed_id",
                                       "listed_text", "unknown_id", "unknown_text",   "refused" };
METRIC persisted_requests = { COUNTER("router_persisted_requests_total",
                                      "Requests by ID or hash, and texts that were held against manifests."),
                              { WORD_LABEL("result", results) } };
static METRIC unlisted_requests = { APOLLO_PERSISTED_QUERIES,
                                    { FIXED_LABEL("persisted_queries.safelist.rejected.unknown", "true") } };

static const struct {
    enum outcome outcome;
    enum persisted_result result;
    const char *code, *message;
} refusals[] = {
    [PERSISTED_MALFORMED] = { OUTCOME_MALFORMED, PERSISTED_RESULT_REFUSED, CODE_INVALID_REQUEST,
                              "The extension \"persistedQuery\" must be an object with a string "
                              "\"sha256Hash\", and its \"version\" must be 1." },
    [PERSISTED_NOT_FOUND] = { OUTCOME_NEEDS_QUERY, PERSISTED_RESULT_APQ_MISS, "PERSISTED_QUERY_NOT_FOUND",
                              "PersistedQueryNotFound" },
    [PERSISTED_NOT_SUPPORTED] = { OUTCOME_NEEDS_QUERY, PERSISTED_RESULT_REFUSED,
                                  "PERSISTED_QUERY_NOT_SUPPORTED", "PersistedQueryNotSupported" },
    [PERSISTED_HASH_MISMATCH] = { OUTCOME_MALFORMED, PERSISTED_RESULT_REFUSED,
                                  "PERSISTED_QUERY_HASH_MISMATCH",
                                  "The \"sha256Hash\" is not the SHA-256 of the query." },
    [PERSISTED_NOT_IN_LIST] = { OUTCOME_INVALID, PERSISTED_RESULT_UNKNOWN_ID, "PERSISTED_QUERY_NOT_IN_LIST",
                                "The persisted query list has no operation with the ID" },
    [PERSISTED_ID_AND_BODY] = { OUTCOME_MALFORMED, PERSISTED_RESULT_REFUSED, "CANNOT_SEND_PQ_ID_AND_BODY",
                                "Send either a persisted query's ID or a query, not both." },
    [PERSISTED_ID_REQUIRED] = { OUTCOME_INVALID, PERSISTED_RESULT_REFUSED, "PERSISTED_QUERY_ID_REQUIRED",
                                "Operations are only accepted by their persisted query ID, not as text." },
    [PERSISTED_NOT_IN_SAFELIST] = { OUTCOME_INVALID, PERSISTED_RESULT_REFUSED, "QUERY_NOT_IN_SAFELIST",
                                    "The operation is not in the persisted query safelist." },
    [PERSISTED_NOT_IN_REGISTRY] = { OUTCOME_INVALID, PERSISTED_RESULT_UNKNOWN_ID,
                                    "PERSISTED_DOCUMENT_NOT_FOUND",
                                    "A persisted document is named by APP~VERSION~HASH, or by HASH with the "
                                    "client's name and version. There is none with the ID" },
    [PERSISTED_DOCUMENT_REQUIRED] = { OUTCOME_INVALID, PERSISTED_RESULT_REFUSED,
                                      "PERSISTED_DOCUMENT_REQUIRED",
                                      "Operations are only accepted by their persisted document ID, not as "
                                      "text." },
    [PERSISTED_REGISTRY_UNAVAILABLE] = { OUTCOME_OVERLOADED, PERSISTED_RESULT_REFUSED,
                                         "FAILED_TO_FETCH_FROM_CDN",
                                         "The persisted document cannot be downloaded. Try again later." },
};

enum step_result persisted_refuse(struct request *request, enum persisted_refusal refusal, struct str id)
{
    /* The same URL may succeed in a moment, so a cache in front must not keep this answer. */
    static struct http_header uncached = { STR_INIT("cache-control"),
                                           STR_INIT("private, no-cache, must-revalidate") };
    metrics_add(&persisted_requests, refusals[refusal].result, 1);
    metrics_add(&unlisted_requests, 0, refusal == PERSISTED_NOT_IN_SAFELIST);
    struct payload payload = { .outcome = refusals[refusal].outcome, .headers = { &uncached, 1 } };
    const char *code = refusals[refusal].code;
    if (refusal == PERSISTED_NOT_IN_LIST || refusal == PERSISTED_NOT_IN_REGISTRY)
        error_response_write(&payload.json, code, "", "%s \"%.*s\".", refusals[refusal].message,
                             EXCERPT_ARG(id));
    else
        error_response_write(&payload.json, code, "", "%s", refusals[refusal].message);
    return request_respond(request, &payload);
}

enum step_result persisted_serve(struct request *request, struct str text, enum persisted_result result)
{
    metrics_add(&persisted_requests, result, 1);
    request->params.query = text;
    request->params.query_is_json = false;
    persisted_request(request)->query_is_borrowed = true;
    return STEP_CONTINUE;
}

enum step_result persisted_ask_registry(struct request *request, struct str id,
                                        enum persisted_refusal refusal)
{
    if (!request_config(request)->documents.are_served)
        return persisted_refuse(request, refusal, id);
    bool can_send_text = refusal == PERSISTED_NOT_FOUND;
    enum document_search search = DOCUMENT_UNKNOWN;
    struct str text = { 0 };
    FEATURES_EACH (feature)
        if (feature->find_document)
            search = feature->find_document(request, id, can_send_text, &text);
    if (search == DOCUMENT_AWAITED)
        return STEP_SUSPEND;
    if (search == DOCUMENT_FOUND) {
        persisted_request(request)->listed_id = id;
        persisted_request(request)->is_automatic = false;
        return persisted_serve(request, text, PERSISTED_RESULT_LISTED_ID);
    }
    if (can_send_text)
        return persisted_refuse(request, refusal, id);
    if (search == DOCUMENT_UNKNOWN)
        return persisted_refuse(request, PERSISTED_NOT_IN_REGISTRY, id);
    request->retry_after_s = 1;
    return persisted_refuse(request, PERSISTED_REGISTRY_UNAVAILABLE, id);
}

/* The cache holds a pointer to one of these. */
static bool verdicts[] = { false, true };

struct trial {
    const struct request *request;
    struct arena scratch;
    bool is_known;
};

static void judge(void *context)
{
    struct trial *trial = context;
    const struct generation *generation = trial->request->worker_state->generation;
    struct str text = trial->request->document;
    const struct operation_list *list = persisted_generation(trial->request)->list;
    struct parse_limits limits = generation->operation_options.parse;
    struct digest signature;
    trial->is_known =
        operation_list_find_body(list, text) ||
        (signature_of(text, limits.max_tokens, &trial->scratch, &signature) &&
         operation_list_has_signature(list, &signature)) ||
        (generation->config->introspection && signature_is_introspection(text, limits, &trial->scratch));
}

#define LOG_UNKNOWN(request)                                                                                 \
    log_limited(LOG_LEVEL_WARN, "A client sent an unknown operation",                                        \
                LOG_STR("operation_name", (request)->params.operation_name),                                 \
                LOG_STR("client_name", request_client_name(request)),                                        \
                LOG_STR("operation_body", (request)->document))

/* Repeats have a limit of their own, so that one busy operation does not hide the others. */
static enum step_result meet_unknown(struct request *request, bool is_repeat)
{
    const struct config_persisted *config = &persisted_settings(request_config(request))->persisted;
    if (config->logs_unknown) {
        enum step_result result = request_decode_query(request);
        if (result != STEP_CONTINUE)
            return result;
        if (is_repeat)
            LOG_UNKNOWN(request);
        else
            LOG_UNKNOWN(request);
    }
    const struct json_value *exemption =
        context_find_entry(request, STR("apollo_persisted_queries::safelist::skip_enforcement"));
    if (config->has_safelist && !(exemption && str_equal(exemption->raw, STR("true"))))
        return persisted_refuse(
            request, config->requires_id ? PERSISTED_ID_REQUIRED : PERSISTED_NOT_IN_SAFELIST, STR(""));
    metrics_add(&persisted_requests, PERSISTED_RESULT_UNKNOWN_TEXT, 1);
    return STEP_CONTINUE;
}

static enum step_result reach_verdict(struct request *request, const struct cache_key *key, bool *is_known)
{
    enum step_result result = request_decode_query(request);
    if (result != STEP_CONTINUE)
        return result;
    struct trial trial = { .request = request };
    enum guard_result ending =
        guard_run(request->worker_state->generation->operation_options.max_steps, judge, &trial);
    arena_free(&trial.scratch);
    if (ending == GUARD_OUT_OF_MEMORY)
        return request_refuse_for_memory(request);
    *is_known = trial.is_known;
    struct cache *cache = &persisted_worker(request)->cache;
    cache_unpin(cache, cache_add(cache, key, (struct cache_value){ &verdicts[*is_known], 0, NULL }));
    return STEP_CONTINUE;
}

/* Applies `safelist`, `require_id` and `log_unknown` to a request with a query. A worker remembers its
 * verdict on each text, for as long as the generation lasts. */
static enum step_result check_text(struct request *request)
{
    const struct config_persisted *config = &persisted_settings(request_config(request))->persisted;
    if (!config->has_safelist && !config->logs_unknown)
        return STEP_CONTINUE;
    if (config->requires_id)
        return meet_unknown(request, false);

    const struct request_params *params = &request->params;
    struct cache *cache = &persisted_worker(request)->cache;
    struct cache_key key =
        cache_key(NULL, params->query_is_json ? FORM_JSON_VERDICT : FORM_VERDICT, params->query, STR(""));
    struct cache_entry *entry = cache_find(cache, &key);
    bool is_repeat = entry != NULL;
    bool is_known = is_repeat && *(const bool *)cache_entry_value(entry);
    cache_unpin(cache, entry);
    enum step_result result = is_repeat ? STEP_CONTINUE : reach_verdict(request, &key, &is_known);
    if (result != STEP_CONTINUE)
        return result;
    if (!is_known)
        return meet_unknown(request, is_repeat);
    metrics_add(&persisted_requests, PERSISTED_RESULT_LISTED_TEXT, 1);
    return STEP_CONTINUE;
}

/* Some clients send an empty query beside an ID. */
static bool params_have_text(const struct request_params *params)
{
    return params->query.len > (params->query_is_json ? strlen("\"\"") : 0);
}

static const struct listed_document *find_listed(const struct request *request, struct str id)
{
    struct str client =
        value_of_json(context_find_entry(request, STR("apollo_persisted_queries::client_name"))).text;
    return operation_list_find_id(
        persisted_generation(request)->list, id,
        client.ptr ? client : context_get(request, CONTEXT_CLIENT_NAME, request->arena).text);
}

static enum step_result serve_listed(struct request *request, const struct listed_document *document,
                                     struct str id)
{
    persisted_request(request)->listed_id = id;
    if (map_count(&persisted_generation(request)->list->clients) > 0)
        request->varies_by_client = true;
    return persisted_serve(request, document->body, PERSISTED_RESULT_LISTED_ID);
}

static enum step_result resolve_extension(struct request *request, const struct json_value *extension)
{
    const struct json_value *member = json_member(extension, STR("sha256Hash"));
    const struct json_value *version = json_member(extension, STR("version"));
    if (!member || member->kind != JSON_KIND_STRING || (version && !str_equal(version->raw, STR("1"))))
        return persisted_refuse(request, PERSISTED_MALFORMED, STR(""));
    struct str hash = member->text;
    const struct generation *generation = request->worker_state->generation;
    const struct listed_document *listed = find_listed(request, hash);
    bool has_text = params_have_text(&request->params);
    if (listed && !has_text)
        return serve_listed(request, listed, hash);
    bool takes_hashes = persisted_settings(generation->config)->apq.enabled;
    if (generation->config->documents.are_served && !has_text &&
        !(takes_hashes && digest_from_hex(hash, &(struct digest){ 0 })))
        return persisted_ask_registry(request, hash, PERSISTED_NOT_IN_LIST);
    if (!takes_hashes) {
        if (!persisted_generation(request)->list)
            return persisted_refuse(request, PERSISTED_NOT_SUPPORTED, hash);
        return persisted_refuse(request, has_text ? PERSISTED_ID_AND_BODY : PERSISTED_NOT_IN_LIST, hash);
    }
    /* A listed ID need not be a hash, and there is nothing to register. */
    if (listed) {
        enum step_result result = request_decode_query(request);
        if (result != STEP_CONTINUE)
            return result;
        if (str_equal(request->document, listed->body))
            return check_text(request);
    }
    enum step_result result = apq_resolve(request, hash, has_text);
    return result == STEP_CONTINUE && persisted_request(request)->is_automatic ? check_text(request) : result;
}

/* GraphQL over HTTP writes "sha256:" before an ID that is a hash, and manifests do not. */
static enum step_result resolve_document_id(struct request *request, struct str id)
{
    const struct str prefix = STR("sha256:");
    const struct listed_document *listed = find_listed(request, id);
    if (!listed && str_starts_with(id, prefix))
        listed = find_listed(request, str_skip_prefix(id, prefix));
    return listed ? serve_listed(request, listed, id)
                  : persisted_ask_registry(request, id, PERSISTED_NOT_IN_LIST);
}

/* Puts the text that an ID or a hash stands for into the parameters, and applies the safelist. */
static enum step_result resolve(struct request *request)
{
    const struct request_params *params = &request->params;
    const struct json_value *extension =
        params->extensions ? json_member(params->extensions, STR("persistedQuery")) : NULL;
    bool has_hash = extension && extension->kind != JSON_KIND_NULL;
    if (request_config(request)->documents.are_required && params_have_text(params))
        return persisted_refuse(request, PERSISTED_DOCUMENT_REQUIRED, STR(""));
    if (!has_hash && (!params->document_id.ptr || params_have_text(params)))
        return check_text(request);
    if (!persisted_request(request) &&
        !request_add_state(request, &persisted_feature, sizeof(struct persisted_request)))
        return request_refuse_for_memory(request);
    return has_hash ? resolve_extension(request, extension)
                    : resolve_document_id(request, params->document_id);
}

static void resolve_end(struct request *request)
{
    struct persisted_request *own = persisted_request(request);
    if (!own)
        return;
    redis_cancel(&own->call);
    cache_unpin(&persisted_worker(request)->cache, own->entry);
    /* A subscription outlives this step, and passes through it again after a reload. */
    if (own->query_is_borrowed)
        request->params.query = (struct str){ 0 };
}

static void write_context(const struct request *request, int key, struct buffer *json)
{
    if (key == CONTEXT_PERSISTED_QUERY_ID && persisted_request(request) &&
        persisted_request(request)->listed_id.ptr)
        json_write_string(json, persisted_request(request)->listed_id);
}

static const struct step steps[] = {
    { PHASE_RESOLVE, .request = { .run = resolve, .end = resolve_end } },
    { PHASE_PARSE, .request = { apq_register, .is_skipped_on_recheck = true } },
    { 0 },
};

static bool goes_on(void *context, uint32_t done, uint32_t count)
{
    (void)done;
    (void)count;
    const struct generation_build *build = context;
    return !build->is_stopping || !atomic_load(build->is_stopping);
}

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    struct persisted_generation *own = state;
    apq_count_generation(1);
    const struct persisted_generation old =
        previous ? *(const struct persisted_generation *)previous : (struct persisted_generation){ 0 };
    const struct precompilation job = { .previous = old.list, .on_progress = goes_on, .context = build };
    const struct input_file *faulty = persisted_load(build->inputs, job, &own->list, &build->diag);
    if (faulty) {
        build->faulty = faulty;
        return false;
    }
    const struct config *config = generation->config;
    bool is_shared = persisted_settings(config)->apq_redis.server.url.ptr == config->redis.server.url.ptr;
    return generation_open_redis(&own->redis, &persisted_settings(config)->apq_redis,
                                 is_shared ? generation->redis : old.redis, build);
}

static void destroy(void *state)
{
    struct persisted_generation *own = state;
    operation_list_free(own->list);
    apq_count_generation(-1);
    redis_server_release(own->redis);
}

static const struct persisted_generation *state_of(const struct generation *generation)
{
    return generation->states[persisted_feature.index];
}

static void announce(const struct generation *generation, const struct config *previous)
{
    (void)previous;
    persisted_log(state_of(generation)->list);
}

static struct program *find_program(const struct generation *generation, const struct operation *operation,
                                    struct str variant)
{
    return operation_list_find_program(state_of(generation)->list, operation->source,
                                       operation->definition->name.text, variant);
}

static bool has_programs(const struct generation *generation, struct str document)
{
    return operation_list_find_body(state_of(generation)->list, document) != NULL;
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    struct persisted_worker *own = state;
    const struct persisted_worker *old = previous;
    cache_init(&own->cache, worker_state->cache.max_bytes / SHARE_OF_CACHE);
    own->cache.max_new_count = MAX_NEW_OPERATIONS;
    struct redis_server *server = state_of(worker_state->generation)->redis;
    if (!server)
        return true;
    struct redis_client *alike = old ? old->redis : NULL;
    own->redis = redis_client_create(server, worker_state->host->loop,
                                     server == worker_state->generation->redis ? worker_state->redis : alike);
    return own->redis != NULL;
}

static void activate(void *state)
{
    redis_client_connect(((struct persisted_worker *)state)->redis);
}

static void disconnect(void *state)
{
    struct persisted_worker *own = state;
    redis_client_release(own->redis);
    cache_free(&own->cache);
}

struct feature persisted_feature = {
    .settings = &persisted_table,
    .steps = steps,
    .write_context = write_context,
    .generation_size = sizeof(struct persisted_generation),
    .create = create,
    .destroy = destroy,
    .announce = announce,
    .find_program = find_program,
    .has_programs = has_programs,
    .worker_size = sizeof(struct persisted_worker),
    .connect = connect_worker,
    .activate = activate,
    .disconnect = disconnect,
};
