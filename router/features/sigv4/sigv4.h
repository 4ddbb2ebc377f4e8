/* Signs requests to subgraphs with AWS Signature Version 4.
 *
 * Ownership: what these functions make lives in the arena that they are given. Messages repeat no secret.
 * Threads:   any. */
#ifndef ROUTER_FEATURES_SIGV4_SIGV4_H
#define ROUTER_FEATURES_SIGV4_SIGV4_H

#include <time.h>

#include "base/digest.h"
#include "router/core/generation.h"

/* Each text is followed by a NUL, or unset. */
struct aws_credentials {
    struct str key_id, secret, token;
    time_t expiry; /* 0 for never */
};

struct aws_role {
    struct str arn, session_name, external_id, duration_s;
};

/* One subgraph's. Its `region` is unset if its requests are not signed. */
struct sigv4_settings {
    struct str region, service;
    struct aws_credentials hardcoded; /* if they are unset, the default chain is tried */
    struct str profile_name, credentials_url;
    struct aws_role role;
};

extern struct settings_table sigv4_table;

struct sigv4_request {
    struct str method, host, target, body;
    struct str region, service;
    time_t time;
    const struct digest *body_digest; /* in place of `body`, or NULL */
};

/* What a secret gives for one day, region and service. Zeroed, it is for none. */
struct sigv4_key {
    time_t day;
    struct digest bytes;
};

/* Makes `key`, which was zeroed or made for the same secret, region and service, fit the request's day. False
 * if memory ran out. */
bool sigv4_derive_key(struct sigv4_key *key, struct str secret, const struct sigv4_request *request);

/* Replaces `headers` with a list that has a signature in place of any other authorization. It does not read
 * the credentials' secret. False if memory ran out. */
bool sigv4_sign(const struct sigv4_request *request, const struct aws_credentials *credentials,
                const struct sigv4_key *key, struct http_headers *headers, struct arena *arena);

/* Reads the environment and files, and asks STS, as the settings say. Blocks, but not for long once
 * `is_stopping`, which may be NULL, is set. Returns false with `diag` filled. */
bool aws_obtain_credentials(const struct sigv4_settings *settings, const atomic_bool *is_stopping,
                            struct arena *arena, struct aws_credentials *credentials, struct diag *diag);

extern struct feature sigv4_feature;

/* What the feature's step does, for whoever has no fetch chain: compresses the body as the subgraph's
 * endpoint would, and signs that. It does nothing for a subgraph without settings. False if memory ran out.
 */
bool sigv4_sign_outgoing(const struct generation *generation, uint32_t subgraph,
                         const struct endpoint *endpoint, struct outgoing *outgoing, struct arena *arena);

#endif
