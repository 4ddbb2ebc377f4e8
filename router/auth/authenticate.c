#include "router/auth/authenticate.h"

#include "router/auth/credentials.h"
#include "router/auth/token_cache.h"
#include "router/telemetry/metrics.h"

static const char token_required[] = "This router serves only authenticated requests. Send a token.";

static enum jwt_verdict verify(struct lane *lane, struct http_headers headers, const struct caller **caller)
{
    struct str text;
    enum jwt_verdict verdict = credentials_find(&lane->generation->config->jwt, headers, &text);
    if (verdict != JWT_VALID || !text.ptr)
        return verdict;
    if (!lane->tokens)
        lane->tokens = token_cache_create(lane->generation, lane->cache.max_bytes / 2);
    return lane->tokens ? token_cache_verify(lane->tokens, text, caller) : JWT_OUT_OF_MEMORY;
}

static enum admittance identify(struct lane *lane, struct http_headers headers, const struct caller **caller,
                                const char **problem)
{
    const struct config *config = lane->generation->config;
    enum jwt_verdict verdict = lane->generation->keyring ? verify(lane, headers, caller) : JWT_VALID;
    if (*caller || verdict != JWT_VALID)
        metrics_add(METRIC_TOKEN_CHECKS, verdict != JWT_VALID, 1);
    if (verdict == JWT_VALID) {
        *problem = token_required;
        return *caller || !config->authorization.require_authentication ? ADMITTANCE_GRANTED
                                                                        : ADMITTANCE_REFUSED;
    }
    *problem = jwt_verdict_message(verdict);
    if (verdict == JWT_OUT_OF_MEMORY)
        return ADMITTANCE_OUT_OF_MEMORY;
    log_limited(LOG_LEVEL_INFO, "A token was not accepted", LOG_TEXT("reason", *problem));
    bool goes_on =
        config->jwt.on_error == CONFIG_JWT_CONTINUE && !config->authorization.require_authentication;
    return goes_on ? ADMITTANCE_GRANTED : ADMITTANCE_REFUSED;
}

static enum stage_result refuse(struct request *request, const char *problem)
{
    struct request_errors errors = { .arena = request->arena };
    request_errors_add(&errors, CODE_AUTH_ERROR, DIAG_NO_OFFSET, "%s", problem);
    struct http_header *challenge = arena_alloc(request->arena, sizeof *challenge);
    if (errors.out_of_memory || !challenge)
        return request_refuse_for_memory(request);
    /* RFC 6750, section 3. */
    challenge->name = STR("www-authenticate");
    challenge->value = problem == token_required ? STR("Bearer") : STR("Bearer error=\"invalid_token\"");
    struct payload payload = { .outcome = OUTCOME_UNAUTHENTICATED, .headers = { challenge, 1 } };
    request_errors_write(&errors, STR(""), &payload.json);
    return request_respond(request, &payload);
}

enum stage_result stage_authenticate(struct request *request)
{
    const char *problem;
    enum admittance admittance = identify(request->lane, request->headers, &request->caller, &problem);
    if (admittance == ADMITTANCE_GRANTED)
        return STAGE_CONTINUE;
    return admittance == ADMITTANCE_REFUSED ? refuse(request, problem) : request_refuse_for_memory(request);
}

void stage_authenticate_end(struct request *request)
{
    if (request->caller)
        token_cache_release(request->lane->tokens, request->caller);
    request->caller = NULL;
}

enum admittance authenticate_headers(struct lane *lane, struct http_headers headers, const char **problem)
{
    const struct caller *caller = NULL;
    enum admittance admittance = identify(lane, headers, &caller, problem);
    if (caller)
        token_cache_release(lane->tokens, caller);
    return admittance;
}
