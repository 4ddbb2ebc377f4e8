/* Decides who the caller is and whether such a caller is served at all, and holds it against the supergraph's
 * @authenticated, @requiresScopes and @policy. The planner does the rest: a caller's rights choose the
 * variant, and a program neither fetches nor writes what they deny. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "router/features/auth/identity.h"
#include "router/features/auth/keyring.h"
#include "router/metrics/metrics.h"
#include "schema/schema.h"

extern struct feature auth_feature;

static METRIC token_checks = { COUNTER("router_token_checks_total", "Tokens that were checked."),
                               { FAILURE_LABEL } };
static METRIC guarded_operations = { COUNTER("apollo.router.operations.authorization",
                                             "Operations with a field that not every caller may see."),
                                     { TRUTH_LABEL("authorization.filtered"),
                                       TRUTH_LABEL("authorization.needs_authenticated"),
                                       TRUTH_LABEL("authorization.needs_requires_scopes") } };
static METRIC denied_operations = { COUNTER("router_denied_operations_total",
                                            "Operations with a field that the caller may not see.") };

enum { KEY_RETRY_MS = 20 };

/* The state of a request whose token's key may be on its way. */
struct key_wait {
    struct timer timer;
    struct request *request;
    uint64_t since_ns;
    int keyring_version;
};

struct identity {
    const struct caller *caller;
    bool has_bad, has_opaque, lacks_key;
    struct credentials credentials;
};

static const struct keyring *keyring_of(const struct worker_state *worker_state)
{
    return worker_state->generation->states[auth_feature.index];
}

/* A worker's state is its cache of the tokens whose signatures were good. */
static struct cache *tokens_of(const struct worker_state *worker_state)
{
    return worker_state->states[auth_feature.index];
}

/* These are 192 bits of the signature. Hashing no more is quick, and the comparison of whole tokens, whose
 * time could betray one, is then reached only by whoever knows that much of it. */
enum { HASHED_BYTES = 32 };

struct known_token {
    struct caller caller;
    struct arena arena; /* holds this too */
    struct cache_entry *entry;
};

static void destroy_token(void *pointer)
{
    arena_free(&((struct known_token *)pointer)->arena);
}

static enum jwt_verdict add_token(struct worker_state *worker_state, const struct cache_key *key,
                                  struct cache_entry **entry)
{
    const struct generation *generation = worker_state->generation;
    struct arena arena = { 0 };
    struct known_token *token = arena_alloc(&arena, sizeof *token);
    enum jwt_verdict verdict =
        token ? keyring_verify(keyring_of(worker_state), key->text, &arena, &token->caller)
              : JWT_OUT_OF_MEMORY;
    if (verdict == JWT_VALID && !identity_grant(&token->caller, generation,
                                                auth_settings(generation->config)->jwt.scope_claim, &arena))
        verdict = JWT_OUT_OF_MEMORY;
    if (verdict != JWT_VALID) {
        arena_free(&arena);
        return verdict;
    }
    token->caller.current_version = &keyring_of(worker_state)->version;
    token->caller.version = key->form;
    token->arena = arena;
    /* Only now, when other features have taken their shares. */
    tokens_of(worker_state)->max_bytes = worker_state->cache.max_bytes / 2;
    *entry =
        cache_add(tokens_of(worker_state), key, (struct cache_value){ token, arena.size, destroy_token });
    if (!*entry)
        return JWT_OUT_OF_MEMORY;
    token->entry = *entry;
    return JWT_VALID;
}

/* If the token is valid, sets `caller`, which lasts until it is forgotten. A token is checked anew once any
 * key has changed, and its times are checked at every use. Forgeries take no room. */
static enum jwt_verdict verify(struct worker_state *worker_state, struct str text,
                               const struct caller **caller)
{
    struct str tail = text;
    if (text.len > HASHED_BYTES)
        tail = (struct str){ text.ptr + text.len - HASHED_BYTES, HASHED_BYTES };
    /* Entries of earlier versions are never found again, and so are the first to go. */
    int version = atomic_load(&keyring_of(worker_state)->version);
    const struct cache_key key = { .form = version,
                                   .text = text,
                                   .hash = hash_bytes(tail, (unsigned)version) };

    struct cache_entry *entry = cache_find(tokens_of(worker_state), &key);
    enum jwt_verdict verdict = entry ? JWT_VALID : add_token(worker_state, &key, &entry);
    if (verdict != JWT_VALID)
        return verdict;
    const struct known_token *token = cache_entry_value(entry);
    /* time() lags behind this clock, by which a subscription has already been told that its token expired. */
    verdict = jwt_check_time(&token->caller, (int64_t)(clock_read_ns(CLOCK_REALTIME) / NS_PER_SECOND));
    if (verdict == JWT_VALID)
        *caller = &token->caller;
    else
        cache_unpin(tokens_of(worker_state), entry);
    return verdict;
}

static void forget(struct worker_state *worker_state, const struct caller **caller)
{
    if (*caller)
        cache_unpin(tokens_of(worker_state), ((const struct known_token *)*caller)->entry);
    *caller = NULL;
}

/* A subgraph may read any of the credentials, so each is verified. The good one of the first source names the
 * caller. Returns the fault of a bad one. */
static enum jwt_verdict verify_all(struct worker_state *worker_state, struct identity *identity)
{
    enum jwt_verdict fault = JWT_VALID;
    uint32_t best_source = UINT32_MAX;
    for (uint32_t i = 0; i < identity->credentials.count; i++) {
        struct credential *credential = &identity->credentials.items[i];
        const struct caller *caller = NULL;
        identity->has_opaque |= credential->verdict == JWT_OPAQUE;
        if (credential->verdict == JWT_OPAQUE)
            continue;
        if (credential->verdict == JWT_VALID)
            credential->verdict = verify(worker_state, credential->token, &caller);
        if (caller && credential->source < best_source) {
            forget(worker_state, &identity->caller);
            identity->caller = caller;
            best_source = credential->source;
        } else {
            forget(worker_state, &caller);
        }
        if (credential->verdict == JWT_OUT_OF_MEMORY)
            return JWT_OUT_OF_MEMORY;
        identity->has_bad |= credential->verdict != JWT_VALID;
        identity->lacks_key |= credential->verdict == JWT_NO_KEY || credential->verdict == JWT_OTHER_SIGNER;
        if (credential->verdict != JWT_VALID && (fault == JWT_VALID || fault == JWT_WRONG_PREFIX))
            fault = credential->verdict;
    }
    /* A browser sends the password of a proxy in front beside the cookie. */
    return fault == JWT_WRONG_PREFIX && identity->caller ? JWT_VALID : fault;
}

static void on_key_timer(struct timer *timer)
{
    request_resume(CONTAINER_OF(timer, struct key_wait, timer)->request);
}

static enum step_result await_keys(struct request *request, uint64_t since_ns, int keyring_version)
{
    struct key_wait *wait = request->states[auth_feature.index];
    if (!wait && !(wait = request_add_state(request, &auth_feature, sizeof *wait)))
        return request_refuse_for_memory(request);
    *wait = (struct key_wait){ { .on_expiry = on_key_timer }, request, since_ns, keyring_version };
    loop_arm_timer(request->host->loop, &wait->timer, KEY_RETRY_MS);
    return STEP_SUSPEND;
}

/* Sets the request's `caller`, and takes out of its headers any token that was not accepted. It may wait
 * while key sets are read again. */
static enum step_result authenticate(struct request *request)
{
    struct worker_state *worker_state = request->worker_state;
    const struct config *config = request_config(request);
    const struct keyring *keyring = keyring_of(worker_state);
    const struct config_external *external = &auth_settings(config)->external;
    bool admits_anonymous = external->url.ptr || !auth_refuses_anonymous(config);
    if (!keyring->settings.items)
        return admits_anonymous ? STEP_CONTINUE : identity_refuse(request, NULL);

    const struct key_wait *wait = request->states[auth_feature.index];
    bool may_wait = loop_now_ms(request->host->loop) < request->deadline_ms;
    int version = atomic_load(&keyring->version);
    if (may_wait && wait && wait->keyring_version == version && keyring_demand(keyring, wait->since_ns))
        return await_keys(request, wait->since_ns, version);
    struct identity identity; /* too large to zero for every request */
    identity.caller = NULL;
    identity.has_bad = identity.has_opaque = identity.lacks_key = false;
    bool is_bounded = credentials_find(&auth_settings(config)->jwt, request->headers, &identity.credentials);
    if (is_bounded && external->url.ptr)
        credentials_mark_opaque(&identity.credentials, request->headers, external->headers);
    enum jwt_verdict verdict = is_bounded ? verify_all(worker_state, &identity) : JWT_AMBIGUOUS;
    if (may_wait && identity.lacks_key) {
        uint64_t since_ns = wait ? wait->since_ns : clock_now_ns();
        /* The reading may have ended since the token was verified. */
        if (keyring_demand(keyring, since_ns) || atomic_load(&keyring->version) != version) {
            forget(worker_state, &identity.caller);
            return await_keys(request, since_ns, version);
        }
    }

    if (identity.caller || verdict != JWT_VALID)
        metrics_add(&token_checks, verdict != JWT_VALID, 1);
    if (verdict == JWT_OUT_OF_MEMORY) {
        forget(worker_state, &identity.caller);
        return request_refuse_for_memory(request);
    }
    const char *problem = verdict == JWT_VALID ? NULL : jwt_verdict_message(verdict);
    if (verdict != JWT_VALID)
        log_limited(LOG_LEVEL_INFO, "A token was not accepted", LOG_TEXT("reason", problem));
    bool is_tolerated =
        verdict == JWT_VALID || (is_bounded && auth_settings(config)->jwt.on_error == CONFIG_JWT_CONTINUE);
    if (!is_tolerated || (!identity.caller && !admits_anonymous)) {
        forget(worker_state, &identity.caller);
        return identity_refuse(request, problem);
    }
    request->caller = identity.caller;
    request->has_bad_token =
        identity.has_bad && !identity.caller && auth_settings(config)->jwt.forwards_unverified;
    /* Beside a good JWT, nobody is asked about an opaque token. */
    bool drops_opaque = identity.has_opaque && identity.caller;
    if ((!identity.has_bad && !drops_opaque) || request->has_bad_token ||
        credentials_drop_bad(&identity.credentials, drops_opaque, &request->headers, request->arena))
        return STEP_CONTINUE;
    return request_refuse_for_memory(request);
}

static void authenticate_end(struct request *request)
{
    struct key_wait *wait = request->states[auth_feature.index];
    if (wait)
        loop_cancel_timer(request->host->loop, &wait->timer);
    forget(request->worker_state, &request->caller);
}

static enum step_result require_caller(struct request *request)
{
    return request->caller ? STEP_CONTINUE : identity_refuse(request, NULL);
}

static bool grant_to_vouched(struct caller *caller, const struct generation *generation, struct arena *arena)
{
    return identity_grant(caller, generation, auth_settings(generation->config)->jwt.scope_claim, arena);
}

/* Says how the caller fares with each of the operation's rules. */
static enum step_result mark_access(struct request *request)
{
    if (request->operation->access_rules.count == 0)
        return STEP_CONTINUE;
    const struct config_authorization *settings = &auth_settings(request_config(request))->authorization;
    const access_rules *rules = &request->operation->access_rules;
    const uint8_t *permissions = request->permissions ? request->permissions
                                 : request->caller    ? request->caller->permissions
                                                      : NULL;
    char *marks = arena_alloc(request->arena, rules->count);
    char unmet = settings->dry_run ? ACCESS_NOTED : ACCESS_DENIED;
    for (uint32_t i = 0; marks && i < rules->count; i++) {
        bool is_met = !settings->applies_directives ||
                      (permissions && access_rule_is_met(rules->items[i], permissions));
        marks[i] = (char)(is_met ? ACCESS_GRANTED : unmet);
    }
    request->access = marks;
    return marks ? STEP_CONTINUE : request_refuse_for_memory(request);
}

static enum step_result reject(struct request *request)
{
    struct payload payload = { .outcome = OUTCOME_EXECUTED, .is_open = true, .has_errors = true };
    buffer_append(&payload.json, STR("{\"data\":null,\"errors\":"));
    execution_write_denials(request->program, &request->worker_state->generation->execution_options,
                            &payload.json);
    extensions_open(&payload.json);
    return request_respond(request, &payload);
}

static void count_guarded(const struct request *request)
{
    bool needs[PERMISSION_KIND_COUNT] = { false };
    VEC_EACH (rule, request->operation->access_rules)
        VEC_EACH (alternative, rule->alternatives)
            VEC_EACH (index, alternative)
                needs[request->operation->schema->permissions.items[index]->kind] = true;
    series_add(series_of(&guarded_operations, request->program->denials.count > 0,
                         needs[PERMISSION_AUTHENTICATED], needs[PERMISSION_SCOPE]),
               1);
}

/* Logs what the program denies, and answers for an operation that must not run at all. */
static enum step_result authorize(struct request *request)
{
    const struct program *program = request->program;
    const struct config_authorization *settings = &auth_settings(request_config(request))->authorization;
    request->is_private |= settings->require_authentication || request->operation->access_rules.count > 0;
    if (request->operation->access_rules.count > 0 && metrics_are_on)
        count_guarded(request);
    if (program->denials.count == 0)
        return STEP_CONTINUE;
    const struct ast_operation *definition = request->operation->definition;
    metrics_add(&denied_operations, 0, 1);
    if (settings->logs_denials)
        log_limited(LOG_LEVEL_INFO, "An operation selects fields that its caller may not see",
                    LOG_STR("operation_name", definition->name.text),
                    LOG_STR("first_path", program_str(program, program->denials.items[0])),
                    LOG_INT("paths", program->denials.count),
                    LOG_BOOL("authenticated", request->caller != NULL),
                    LOG_BOOL("dry_run", settings->dry_run));
    bool has_no_stream = definition->kind == OPERATION_SUBSCRIPTION && program->fetches.count == 0;
    return !settings->dry_run && (settings->reject_unauthorized || has_no_stream) ? reject(request)
                                                                                  : STEP_CONTINUE;
}

/* Many clients send a JWT without the prefix that a header would have. */
static struct str present_token(const struct config *config, struct http_headers headers, struct str token,
                                struct buffer *value)
{
    const struct config_jwt *jwt = &auth_settings(config)->jwt;
    if (jwt->key_sets.count > 0 && jwt->header_value_prefix.len > 0 && str_starts_with(token, STR("eyJ")))
        buffer_format(value, "%.*s ", STR_ARG(jwt->header_value_prefix));
    buffer_append(value, token);
    /* A proxy in front may have checked the upgrade's header, and never sees connection_init. So only a token
     * that reaches no subgraph unverified may take its place. */
    bool is_verified = jwt->key_sets.count > 0 && !jwt->forwards_unverified &&
                       credentials_have_prefix(buffer_str(value), jwt->header_value_prefix) &&
                       !config_strings_contain(auth_settings(config)->external.headers, jwt->header_name);
    if (http_headers_value(headers, jwt->header_name).len > 0 && !is_verified)
        value->len = 0;
    return jwt->header_name;
}

static bool identifies(const struct generation *generation)
{
    const struct auth_settings *settings = auth_settings(generation->config);
    return settings->jwt.key_sets.items ||
           (settings->authorization.require_authentication && !settings->external.url.ptr);
}

static bool requires_caller_late(const struct generation *generation)
{
    return auth_settings(generation->config)->authorization.require_authentication &&
           !auth_refuses_anonymous(generation->config);
}

static bool has_rules(const struct generation *generation)
{
    return generation->schema->access_rule_count > 0 ||
           auth_settings(generation->config)->authorization.require_authentication;
}

static const struct step steps[] = {
    { PHASE_IDENTIFY, identifies, .request = { .run = authenticate, .end = authenticate_end } },
    { PHASE_THROTTLE, requires_caller_late, .request.run = require_caller },
    { PHASE_VARIABLES, has_rules, .request.run = mark_access },
    { PHASE_CHECK_PLAN, has_rules, .request.run = authorize },
    { PHASE_SOCKET, .socket.present_token = present_token },
    { 0 },
};

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    const struct config_authorization *settings = &auth_settings(generation->config)->authorization;
    const enum denial_report reports[] = {
        [CONFIG_DENIALS_IN_ERRORS] = settings->dry_run ? DENIALS_IN_ERRORS : DENIALS_IN_PLACE,
        [CONFIG_DENIALS_IN_EXTENSIONS] = DENIALS_IN_EXTENSIONS,
        [CONFIG_DENIALS_DISABLED] = DENIALS_NOWHERE,
    };
    generation->execution_options.denials = reports[settings->denials];
    return keyring_start(state, auth_settings(generation->config)->jwt.key_sets, previous, &build->diag);
}

static bool check_key_files(const struct inputs *inputs, struct diag *diag)
{
    VEC_EACH (key_set, auth_settings(inputs->config)->jwt.key_sets) {
        struct keyring keyring = { 0 };
        bool is_usable =
            !key_set.path.ptr || keyring_start(&keyring, (struct config_key_sets){ &key_set, 1 }, NULL, diag);
        keyring_stop(&keyring);
        if (!is_usable)
            return false;
    }
    return true;
}

static const char *awaits(void)
{
    return keyrings_have_keys() ? NULL : "Not ready until each key set has been read";
}

static bool connect_worker(void *state, const void *previous, struct worker_state *worker_state)
{
    (void)previous;
    (void)worker_state;
    cache_init(state, 0);
    return true;
}

static void disconnect(void *state)
{
    cache_free(state);
}

struct feature auth_feature = {
    .settings = &auth_table,
    .steps = steps,
    .awaits = awaits,
    .grant = grant_to_vouched,
    .generation_size = sizeof(struct keyring),
    .create = create,
    .destroy = keyring_stop,
    .check = check_key_files,
    .worker_size = sizeof(struct cache),
    .connect = connect_worker,
    .disconnect = disconnect,
};
