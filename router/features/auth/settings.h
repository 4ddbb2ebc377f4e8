/* The settings of authentication and authorization. */
#ifndef ROUTER_FEATURES_AUTH_SETTINGS_H
#define ROUTER_FEATURES_AUTH_SETTINGS_H

#include "base/digest.h"
#include "net/http/headers.h"
#include "router/config/setting.h"

enum { MAX_KEY_SETS = 64 };

struct config_key_set {
    struct str url;
    struct str path;               /* if the URL is a file's */
    struct config_strings issuers; /* empty if any will do */
    struct config_strings audiences;
    struct str audience_claim;
    uint32_t algorithms; /* their bits */
    bool allow_missing_exp, allow_any_audience, allow_http;
    uint32_t poll_interval_ms;
    struct http_headers headers;
    struct poller_settings download; /* its authorities and its proxy */
};

struct config_token_source {
    bool is_cookie;
    struct str name, value_prefix;
};

/* Granted to a caller whose claim is, or is a list with, one of these values. */
struct config_policy {
    struct str name, claim;
    struct config_strings any_of;
};

enum config_jwt_on_error { CONFIG_JWT_ERROR, CONFIG_JWT_CONTINUE };

struct config_jwt {
    struct config_key_sets {
        const struct config_key_set *items; /* NULL if tokens are not read at all */
        uint32_t count;
    } key_sets;
    struct str header_name; /* in lower case */
    struct str header_value_prefix;
    struct config_token_sources {
        const struct config_token_source *items;
        uint32_t count;
    } sources; /* looked at after that header */
    bool ignore_other_prefixes, forwards_unverified;
    enum config_jwt_on_error on_error;
    struct str scope_claim;
};

struct config_introspection {
    struct str client_id, client_secret;
    struct config_strings audiences; /* `items` is NULL if any will do */
};

struct config_external {
    struct str url;                /* unset if nobody is asked */
    struct config_strings headers; /* in lower case */
    struct http_headers fixed_headers;
    uint32_t cache_for_ms, timeout_ms;
    size_t cache_bytes;
    struct str scope_claim, certificate_authorities;
    bool introspects;
    struct config_introspection introspection;
    struct digest question; /* of all that a verdict depends on, but for the credentials */
};

enum config_denials { CONFIG_DENIALS_IN_ERRORS, CONFIG_DENIALS_IN_EXTENSIONS, CONFIG_DENIALS_DISABLED };

struct config_authorization {
    bool require_authentication;
    bool applies_directives, dry_run, reject_unauthorized, logs_denials;
    enum config_denials denials;
    struct config_policies {
        const struct config_policy *items;
        uint32_t count;
    } policies;
};

struct auth_settings {
    struct config_jwt jwt;
    struct config_external external;
    struct config_authorization authorization;
};

extern struct settings_table auth_table;

static inline struct auth_settings *auth_settings(const struct config *config)
{
    return config->structs[auth_table.index];
}

/* Whether a request without a caller is refused at once, rather than after a coprocessor has had its say. */
static inline bool auth_refuses_anonymous(const struct config *config)
{
    return auth_settings(config)->authorization.require_authentication && !config->hooks.sees_unread_requests;
}

#endif
