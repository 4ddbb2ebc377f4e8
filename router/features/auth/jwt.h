/* Finds, reads and verifies a signed JSON Web Token in compact form (RFC 7515, RFC 7519). Of its header only
 * `alg`, `kid` and `crit` are read: a token never brings or points to its own key.
 *
 * Threads: any. Needs no guard. */
#ifndef ROUTER_FEATURES_AUTH_JWT_H
#define ROUTER_FEATURES_AUTH_JWT_H

#include "router/core/caller.h"
#include "router/features/auth/key_set.h"
#include "router/features/auth/settings.h"

enum {
    JWT_MAX_BYTES = 32 * 1024,
    JWT_MAX_KEYS_TRIED = 16, /* of each set, which only tokens or keys without `kid` come near */
    JWT_LEEWAY_S = 60,
};

/* Where several key sets refuse a token, the later name says more. */
enum jwt_verdict {
    JWT_VALID,
    JWT_OPAQUE, /* it is no JWT, and is left to `authentication.router.external` */
    JWT_OUT_OF_MEMORY,
    JWT_AMBIGUOUS,
    JWT_WRONG_PREFIX,
    JWT_TOO_LARGE,
    JWT_MALFORMED,
    JWT_UNKNOWN_ALGORITHM,
    JWT_CRITICAL_EXTENSION,
    JWT_NO_KEY,
    JWT_BAD_SIGNATURE,
    JWT_OTHER_SIGNER, /* the same, but the right key may be one that has not been read yet */
    JWT_WRONG_ISSUER,
    JWT_UNEXPECTED_AUDIENCE,
    JWT_WRONG_AUDIENCE,
    JWT_NO_EXPIRY,
    JWT_BAD_CLAIMS,
    JWT_NOT_YET_VALID,
    JWT_EXPIRED,
};

/* A sentence for the client, which gives away no value of the config. */
const char *jwt_verdict_message(enum jwt_verdict verdict);

struct jwt {
    const struct algorithm *algorithm;
    struct str key_id; /* empty if there is none */
    struct str signed_part, payload, signature;
};

/* The token borrows from `text` and `scratch`. */
enum jwt_verdict jwt_parse(struct str text, struct arena *scratch, struct jwt *token);

/* Checks all but the time, and fills `caller`, whose claims live in `arena`. They are parsed only once the
 * signature has proved good. */
enum jwt_verdict jwt_verify(const struct jwt *token, const struct key_set *keys,
                            const struct config_key_set *settings, struct arena *arena,
                            struct caller *caller);

/* Sets the caller's times from those of `exp` and `nbf` that it has. False if one is not a number. */
bool jwt_read_times(struct caller *caller);
/* Whether the claim, which may be NULL, is or lists one of those. */
bool jwt_has_audience(const struct json_value *claim, struct config_strings accepted);

static inline enum jwt_verdict jwt_check_time(const struct caller *caller, int64_t now_s)
{
    if (now_s >= caller->valid_until_s)
        return JWT_EXPIRED;
    return now_s < caller->valid_from_s ? JWT_NOT_YET_VALID : JWT_VALID;
}

enum { MAX_CREDENTIALS = 8 };

/* Something that stands where a token belongs, and that a subgraph could therefore take for one. */
struct credential {
    enum jwt_verdict verdict; /* JWT_VALID if it is a token, which has not been looked at */
    uint32_t source;          /* 0 for `header_name`, and then each of `sources` */
    uint32_t header;          /* its index */
    struct str token;
    struct str cookie; /* its part of a Cookie header; empty if it is a whole header */
};

struct credentials {
    uint32_t count;
    struct credential items[MAX_CREDENTIALS]; /* in the request's order */
};

/* Finds those among a request's headers and cookies. False if there are too many. */
bool credentials_find(const struct config_jwt *settings, struct http_headers headers,
                      struct credentials *found);

/* Makes JWT_OPAQUE those that do not look like a JWT, and stand in a header with one of these names. */
void credentials_mark_opaque(struct credentials *credentials, struct http_headers headers,
                             struct config_strings names);

/* Replaces `headers` by a copy without the bad credentials. False if memory ran out. */
bool credentials_drop_bad(const struct credentials *credentials, bool drops_opaque,
                          struct http_headers *headers, struct arena *arena);

/* In any letter case, and quickly for the usual spellings. `word` is not empty. */
static inline bool credentials_is_same_word(struct str text, struct str word)
{
    return text.len == word.len && str_lower_char(text.ptr[0]) == str_lower_char(word.ptr[0]) &&
           (memcmp(text.ptr + 1, word.ptr + 1, word.len - 1) == 0 || str_equal_ignoring_case(text, word));
}

/* Whether a header's value starts with that word. All start with an empty one. */
bool credentials_have_prefix(struct str value, struct str prefix);

#endif
