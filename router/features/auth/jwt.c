#include "router/features/auth/jwt.h"

#include <math.h>
#include <stdlib.h>

#include "base/codec.h"
#include "base/json.h"

enum { MAX_DEPTH = 32, MAX_NUMBER_BYTES = 40 };

/* Some thirty million years, which leaves room to count in milliseconds. */
#define MAX_TIME_S 1e15

const char *jwt_verdict_message(enum jwt_verdict verdict)
{
    static const char *const messages[] = {
        [JWT_VALID] = "The token is valid.",
        [JWT_OUT_OF_MEMORY] = "The router is out of memory.",
        [JWT_AMBIGUOUS] =
            "The token's header is sent more than once, or its cookie too often or in disguise.",
        [JWT_WRONG_PREFIX] = "The header that carries the token lacks its prefix, such as \"Bearer\".",
        [JWT_TOO_LARGE] = "The token is larger than 32 KiB.",
        [JWT_MALFORMED] = "The token is not a signed JSON Web Token.",
        [JWT_UNKNOWN_ALGORITHM] = "The token's algorithm (alg) is not accepted.",
        [JWT_CRITICAL_EXTENSION] = "The token depends on an extension (crit) that is not supported.",
        [JWT_NO_KEY] = "No trusted key has the token's key ID (kid) and algorithm (alg).",
        [JWT_BAD_SIGNATURE] = "The token's signature is wrong.",
        [JWT_OTHER_SIGNER] = "The token's signature is wrong, or its key is not trusted.",
        [JWT_WRONG_ISSUER] = "The token's issuer (iss) is not accepted.",
        [JWT_UNEXPECTED_AUDIENCE] = "The token has an audience (aud), but its key set lists no audiences.",
        [JWT_WRONG_AUDIENCE] = "The token's audience (aud) is not accepted.",
        [JWT_NO_EXPIRY] = "The token has no expiry (exp).",
        [JWT_BAD_CLAIMS] = "The token's claims are not a JSON object with numbers for exp and nbf.",
        [JWT_NOT_YET_VALID] = "The token is not valid yet (nbf).",
        [JWT_EXPIRED] = "The token has expired (exp).",
    };
    return messages[verdict];
}

static const struct json_value *decode_object(struct arena *arena, struct str encoded)
{
    struct diag diag;
    struct str json = base64url_decode(arena, encoded);
    const struct json_value *value = json.ptr ? json_parse(arena, json, MAX_DEPTH, &diag) : NULL;
    return value && value->kind == JSON_KIND_OBJECT ? value : NULL;
}

enum jwt_verdict jwt_parse(struct str text, struct arena *scratch, struct jwt *token)
{
    if (text.len > JWT_MAX_BYTES)
        return JWT_TOO_LARGE;
    struct str rest = text;
    struct str encoded_header = str_cut(&rest, '.');
    *token = (struct jwt){ .payload = str_cut(&rest, '.') };
    token->signed_part = (struct str){ text.ptr, encoded_header.len + 1 + token->payload.len };
    if (token->signed_part.len >= text.len)
        return JWT_MALFORMED;

    const struct json_value *header = decode_object(scratch, encoded_header);
    token->signature = base64url_decode(scratch, rest);
    if (!header || !token->signature.ptr)
        return scratch->failed ? JWT_OUT_OF_MEMORY : JWT_MALFORMED;
    const struct json_value *algorithm = json_member(header, STR("alg"));
    if (!algorithm || algorithm->kind != JSON_KIND_STRING ||
        !(token->algorithm = algorithm_find(algorithm->text)))
        return JWT_UNKNOWN_ALGORITHM;
    if (json_member(header, STR("crit")))
        return JWT_CRITICAL_EXTENSION;

    const struct json_value *key_id = json_member(header, STR("kid"));
    if (key_id && key_id->kind == JSON_KIND_STRING)
        token->key_id = key_id->text;
    else if (key_id && key_id->kind != JSON_KIND_NULL)
        return JWT_MALFORMED;
    return JWT_VALID;
}

/* Tries the keys with that ID, or all if it is NULL. */
static enum jwt_verdict try_keys(const struct jwt *token, const struct key_set *keys, uint32_t algorithms,
                                 const struct str *id)
{
    uint32_t tried = 0;
    VEC_EACH (key, keys->keys) {
        if (!(key->algorithms & algorithms) || (id && !str_equal(key->id, *id)))
            continue;
        if (algorithm_verify(token->algorithm, key, token->signed_part, token->signature))
            return JWT_VALID;
        if (++tried == JWT_MAX_KEYS_TRIED)
            break;
    }
    if (tried == 0)
        return JWT_NO_KEY;
    return id && id->len > 0 ? JWT_BAD_SIGNATURE : JWT_OTHER_SIGNER;
}

static enum jwt_verdict check_signature(const struct jwt *token, const struct key_set *keys,
                                        uint32_t algorithms)
{
    if (token->key_id.len == 0)
        return try_keys(token, keys, algorithms, NULL);
    enum jwt_verdict verdict = try_keys(token, keys, algorithms, &token->key_id);
    return verdict == JWT_NO_KEY ? try_keys(token, keys, algorithms, &STR("")) : verdict;
}

static bool is_among(const struct json_value *claim, struct config_strings accepted)
{
    return claim && claim->kind == JSON_KIND_STRING && config_strings_contain(accepted, claim->text);
}

bool jwt_has_audience(const struct json_value *claim, struct config_strings accepted)
{
    if (!claim || claim->kind != JSON_KIND_LIST)
        return is_among(claim, accepted);
    for (const struct json_value *item = claim->first; item; item = item->next)
        if (is_among(item, accepted))
            return true;
    return false;
}

/* Leaves `time_s` alone if the claim is absent. */
static bool read_time(const struct json_value *claim, int64_t leeway_s, int64_t *time_s)
{
    if (!claim)
        return true;
    if (claim->kind != JSON_KIND_NUMBER || claim->raw.len >= MAX_NUMBER_BYTES)
        return false;
    char digits[MAX_NUMBER_BYTES] = { 0 };
    memcpy(digits, claim->raw.ptr, claim->raw.len);
    *time_s = (int64_t)fmax(-MAX_TIME_S, fmin(strtod(digits, NULL), MAX_TIME_S)) + leeway_s;
    return true;
}

bool jwt_read_times(struct caller *caller)
{
    return read_time(json_member(caller->claims, STR("exp")), JWT_LEEWAY_S, &caller->valid_until_s) &&
           read_time(json_member(caller->claims, STR("nbf")), -JWT_LEEWAY_S, &caller->valid_from_s);
}

static enum jwt_verdict check_claims(const struct config_key_set *settings, struct caller *caller)
{
    const struct json_value *claims = caller->claims;
    if (settings->issuers.count > 0 && !is_among(json_member(claims, STR("iss")), settings->issuers))
        return JWT_WRONG_ISSUER;
    if (settings->audiences.count > 0 &&
        !jwt_has_audience(caller_find_claim(caller, settings->audience_claim), settings->audiences))
        return JWT_WRONG_AUDIENCE;
    /* RFC 7519, section 4.1.3. */
    if (settings->audiences.count == 0 && !settings->allow_any_audience && json_member(claims, STR("aud")))
        return JWT_UNEXPECTED_AUDIENCE;
    if (!json_member(claims, STR("exp")) && !settings->allow_missing_exp)
        return JWT_NO_EXPIRY;
    return jwt_read_times(caller) ? JWT_VALID : JWT_BAD_CLAIMS;
}

enum jwt_verdict jwt_verify(const struct jwt *token, const struct key_set *keys,
                            const struct config_key_set *settings, struct arena *arena, struct caller *caller)
{
    uint32_t algorithms = settings->algorithms & token->algorithm->bits;
    if (algorithms == 0)
        return JWT_UNKNOWN_ALGORITHM;
    enum jwt_verdict verdict = check_signature(token, keys, algorithms);
    if (verdict != JWT_VALID)
        return verdict;
    *caller = (struct caller){ .claims = decode_object(arena, token->payload),
                               .valid_from_s = INT64_MIN,
                               .valid_until_s = CALLER_NEVER_EXPIRES };
    if (!caller->claims)
        return arena->failed ? JWT_OUT_OF_MEMORY : JWT_BAD_CLAIMS;
    return check_claims(settings, caller);
}
