/* The input is a key set, an Authorization or Cookie value, a token's header and its claims, a line each. The
 * last two are signed here with a known secret, since no fuzzer would get past the signature by itself. */
#include <openssl/hmac.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "router/config/config.h"
#include "router/features/auth/jwt.h"
#include "router/features/auth/settings.h"
#include "tests/fuzz/fuzz.h"

#define TIMES_11(text) text text text text text text text text text text text

static const struct str accepted[] = { STR_INIT("shop") };

static enum jwt_verdict verify(struct str text, const struct key_set *keys, bool is_strict)
{
    const struct config_strings names = { accepted, is_strict };
    const struct config_key_set settings = { .issuers = names,
                                             .audiences = names,
                                             .algorithms = UINT32_MAX,
                                             .allow_missing_exp = !is_strict,
                                             .audience_claim = STR("aud"),
                                             .allow_any_audience = !is_strict };
    struct arena arena = { 0 };
    struct jwt token;
    struct caller caller;
    enum jwt_verdict verdict = jwt_parse(text, &arena, &token);
    if (verdict == JWT_VALID)
        verdict = jwt_verify(&token, keys, &settings, &arena, &caller);
    if (verdict == JWT_VALID) {
        (void)caller_claim_text(&caller, STR("a.b.c"));
        bool expires = caller_time_left_ms(&caller) != UINT64_MAX;
        if (caller.claims->kind != JSON_KIND_OBJECT ||
            (is_strict && (!expires || !str_equal(caller_claim_text(&caller, STR("iss")), accepted[0]))))
            abort();
    }
    arena_free(&arena);
    return verdict;
}

static void verify_as_sent(struct str key_set, struct str value)
{
    struct diag diag;
    struct key_set *keys = key_set_parse(key_set, &diag);
    const struct config_token_source cookie = { .is_cookie = true, .name = STR("session") };
    const struct config_jwt settings = { .header_name = STR("authorization"),
                                         .header_value_prefix = STR("Bearer"),
                                         .sources = { &cookie, 1 } };
    struct http_header headers[] = { { STR("Authorization"), value }, { STR("Cookie"), value } };
    struct http_headers sent = { headers, COUNT_OF(headers) };
    struct credentials found;
    struct arena arena = { 0 };
    if (credentials_find(&settings, sent, &found)) {
        uint32_t good = 0;
        for (struct credential *each = found.items; each < found.items + found.count; each++) {
            if (keys && each->verdict == JWT_VALID)
                each->verdict = verify(each->token, keys, false);
            good += each->verdict == JWT_VALID;
        }
        if (!credentials_drop_bad(&found, false, &sent, &arena) ||
            !credentials_find(&settings, sent, &found) || found.count != good)
            abort();
    }
    arena_free(&arena);
    key_set_release(keys);
}

static void append_encoded(struct buffer *out, struct str bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (size_t bit = 0; bit < 8 * bytes.len; bit += 6) {
        size_t at = bit / 8;
        unsigned window =
            (unsigned)(uint8_t)bytes.ptr[at] << 8 | (at + 1 < bytes.len ? (uint8_t)bytes.ptr[at + 1] : 0);
        buffer_append_char(out, digits[window >> (10 - bit % 8) & 63]);
    }
}

static void verify_once_signed(struct str header, struct str claims)
{
    struct buffer token = { 0 };
    append_encoded(&token, header);
    buffer_append_char(&token, '.');
    append_encoded(&token, claims);
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    HMAC(EVP_sha256(), TIMES_11("key"), 33, (const unsigned char *)token.data, token.len, mac, &length);
    buffer_append_char(&token, '.');
    append_encoded(&token, (struct str){ (const char *)mac, length });

    struct diag diag;
    struct key_set *right = key_set_parse(
        STR("{\"keys\":[{\"kty\":\"oct\",\"kid\":\"k\",\"k\":\"" TIMES_11("a2V5") "\"}]}"), &diag);
    struct key_set *wrong = key_set_parse(
        STR("{\"keys\":[{\"kty\":\"oct\",\"kid\":\"k\",\"k\":\"" TIMES_11("a2V6") "\"}]}"), &diag);
    bool passes_lenient = verify(buffer_str(&token), right, false) == JWT_VALID;
    if ((verify(buffer_str(&token), right, true) == JWT_VALID && !passes_lenient) ||
        verify(buffer_str(&token), wrong, false) == JWT_VALID)
        abort();
    key_set_release(right);
    key_set_release(wrong);
    buffer_free(&token);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str rest = { (const char *)data, size };
    struct str key_set = str_cut(&rest, '\n');
    verify_as_sent(key_set, str_cut(&rest, '\n'));
    struct str header = str_cut(&rest, '\n');
    verify_once_signed(header, rest);
    return 0;
}
