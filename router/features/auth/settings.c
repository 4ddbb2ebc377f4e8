#include "router/features/auth/settings.h"

#include "base/codec.h"
#include "net/client/poller.h"
#include "net/http/header_names.h"
#include "router/features/auth/key_set.h"
#include "schema/schema.h"

static void lower_name(struct config_reader *reader, void *value)
{
    *(struct str *)value = header_name_in_lower_case(&reader->config->arena, *(struct str *)value);
}

static bool is_prefix(struct str text)
{
    return http_is_field_value(text) && !strpbrk(text.ptr, " \t");
}

static const struct setting_type token_header = { SETTING_TEXT, "header name", "a header's name",
                                                  .is_valid = http_is_token, .after = lower_name };
static const struct setting_type token_prefix = { SETTING_TEXT,
                                                  .expected = "one word, such as Bearer, or empty",
                                                  .is_valid = is_prefix };
static const struct setting_type cookie_name = { SETTING_TEXT, .expected = "named as a cookie can be",
                                                 .is_valid = http_is_token };

static void warn_if_empty(struct config_reader *reader, void *value)
{
    (void)value;
    if (config_is_empty(reader->node))
        config_warn(reader, reader->node->offset, "%.*s is empty, so it accepts no token.",
                    STR_ARG(reader->path));
}

/* An empty value is most likely a variable that was not set. */
static void refuse_empty(struct config_reader *reader, void *value)
{
    if (((struct str *)value)->len == 0)
        config_fail(reader, reader->node->offset, "%.*s has an empty value.", STR_ARG(reader->path));
}

static void convert_algorithms(struct config_reader *reader, const void *from, void *to)
{
    VEC_EACH (name, *(const struct config_strings *)from) {
        const struct algorithm *algorithm = algorithm_find(name);
        if (algorithm)
            *(uint32_t *)to |= algorithm->bits;
        else
            config_note_fault(reader, reader->node->offset,
                              "%s is not a signature algorithm. Those are: " ALGORITHM_NAMES ".",
                              config_quote(reader->scratch, name));
    }
}

static const struct setting_type accepted_value = { SETTING_TEXT, .after = refuse_empty };
static const struct setting_type accepted_values = { SETTING_LIST, "string or list", .item = &accepted_value,
                                                     .takes_one = true, .after = warn_if_empty };
static const struct setting_type algorithms = { SETTING_LIST,
                                                "string or list",
                                                .item = &accepted_value,
                                                .takes_one = true,
                                                .convert = convert_algorithms,
                                                .after = warn_if_empty };

/* Key sets */

static const struct setting header_rows[] = {
    { "name", &token_header, IN(struct http_header, name), .is_required = true },
    { "value", &setting_header_value, IN(struct http_header, value), .is_required = true },
    { 0 },
};

static const struct setting_type header = { SETTING_MAPPING, .size = sizeof(struct http_header),
                                            .rows = header_rows };
static const struct setting_type headers = { SETTING_LIST, .item = &header };

#define IN_KEY_SET(member) IN(struct config_key_set, member)

static const struct setting key_set_rows[] = {
    { "url", &setting_string, IN_KEY_SET(url), "Where the keys are: `https://`, `http://` or `file://`.",
      .is_required = true },
    { "allow_http", &setting_boolean, IN_KEY_SET(allow_http),
      "Allow `http://` for a host that is not loopback.", .default_value = "false" },
    { "issuers", &accepted_values, IN_KEY_SET(issuers), "The accepted values of `iss`; if unset, any." },
    { "audiences", &accepted_values, IN_KEY_SET(audiences),
      "The accepted audiences. If unset, a token that has one is refused." },
    { "audience_claim", &setting_string, IN_KEY_SET(audience_claim), "The claim that holds the audience.",
      .default_value = "aud" },
    { "allow_any_audience", &setting_boolean, IN_KEY_SET(allow_any_audience),
      "Accept tokens for any audience, in place of `audiences`.", .default_value = "false" },
    { "algorithms", &algorithms, IN_KEY_SET(algorithms),
      "The accepted signature algorithms; if unset, any." },
    { "allow_missing_exp", &setting_boolean, IN_KEY_SET(allow_missing_exp),
      "Accept tokens that never expire.", .default_value = "false" },
    { "poll_interval", &setting_duration, IN_KEY_SET(poll_interval_ms), "How often the keys are read again.",
      .default_value = "60s", .min = "1ms" },
    { "headers", &headers, IN_KEY_SET(headers), "Headers for the download, each with `name` and `value`." },
    { "certificate_authorities", &setting_certificates, IN_KEY_SET(download.certificate_authorities),
      "The certificate authorities to trust for the download, instead of the system's." },
    { "proxy", &setting_proxy_url, IN_KEY_SET(download.proxy), "The proxy to download through." },
    { 0 },
};

/* "file://keys.json" and "file://./keys.json" are no URLs, but can only mean a relative path. */
static struct str path_of_file_url(struct arena *arena, struct str url)
{
    size_t start =
        str_starts_with(url, STR("file://localhost/")) ? strlen("file://localhost") : strlen("file://");
    struct str rest = { url.ptr + start, url.len - start };
    char *path = arena_need(arena, url.len, 1);
    size_t length = 0;
    while (rest.len > 0) {
        /* A NUL would cut the path short. */
        if (str_starts_with(rest, STR("%00"))) {
            path[length++] = '%';
            str_cut(&rest, '%');
        }
        path[length++] = percent_take(&rest);
    }
    return (struct str){ path, length };
}

static void check_url(struct config_reader *reader, size_t offset, struct config_key_set *set)
{
    if (str_starts_with(set->url, STR("file://")))
        set->path = path_of_file_url(&reader->config->arena, set->url);
    if (!set->allow_http && poller_is_exposed(set->url.ptr))
        config_note_fault(
            reader, offset,
            "%.*s.url is plain http://, so whoever is on the way could put in keys of their own. Use "
            "https:// or a loopback host, or set allow_http: true beside it.",
            STR_ARG(reader->path));
    if (set->path.len == 0 && !str_starts_with(set->url, STR("https://")) &&
        !str_starts_with(set->url, STR("http://")))
        config_note_fault(
            reader, offset,
            "%.*s.url must start with https://, http:// or file://, as in file:///etc/router/jwks.json.",
            STR_ARG(reader->path));
}

static void check_audiences(struct config_reader *reader, const struct config_node *map, bool allows_any)
{
    bool has_audiences = config_find(map, "audiences");
    if (config_find(map, "audience_claim"))
        config_require(reader, map, "audiences");
    if (has_audiences && allows_any)
        config_note_fault(reader, map->offset,
                          "%.*s takes \"audiences\" or \"allow_any_audience\", not both.",
                          STR_ARG(reader->path));
    if (!has_audiences && !allows_any)
        config_warn(reader, map->offset,
                    "%.*s has no audiences, so each token that has an audience (aud) is refused. List "
                    "this graph's under audiences, or set allow_any_audience: true.",
                    STR_ARG(reader->path));
}

static void finish_key_set(struct config_reader *reader, void *value)
{
    struct config_key_set *set = value;
    if (set->url.ptr)
        check_url(reader, config_offset(reader->node, "url"), set);
    VEC_EACH (entry, reader->node->entries)
        if (entry.value->kind == NODE_NULL &&
            (str_equal(entry.key, STR("issuers")) || str_equal(entry.key, STR("algorithms"))))
            config_warn(reader, entry.offset, "%.*s.%.*s has no value, so any is accepted.",
                        STR_ARG(reader->path), STR_ARG(entry.key));
    check_audiences(reader, reader->node, set->allow_any_audience);
    if (!config_find(reader->node, "algorithms"))
        set->algorithms = UINT32_MAX;
    /* An empty list accepts no token. */
    if ((set->issuers.items && set->issuers.count == 0) ||
        (set->audiences.items && set->audiences.count == 0))
        set->algorithms = 0;
    if (!set->download.proxy.ptr)
        set->download.proxy = STR("");
}

static const struct setting_type key_set = { SETTING_MAPPING, .size = sizeof(struct config_key_set),
                                             .rows = key_set_rows, .after = finish_key_set };
static const struct setting_type key_sets = { SETTING_LIST, .item = &key_set, .max_items = MAX_KEY_SETS,
                                              .after = warn_if_empty };

/* Token sources and policies */

#define IN_SOURCE(member) IN(struct config_token_source, member)

static const struct setting header_source_rows[] = {
    { "type", &setting_choice, IN_SOURCE(is_cookie), "What carries the token.", .choices = "header|cookie",
      .is_required = true },
    { "name", &token_header, IN_SOURCE(name),
      "The name of the header or the cookie. It is required for a cookie.",
      .default_value = "authorization" },
    { "value_prefix", &token_prefix, IN_SOURCE(value_prefix), "The word before the token in a header.",
      .default_value = "Bearer" },
    { 0 },
};

static const struct setting cookie_source_rows[] = {
    { "type", &setting_choice, IN_SOURCE(is_cookie), .choices = "header|cookie", .is_required = true },
    { "name", &cookie_name, IN_SOURCE(name), .is_required = true },
    { 0 },
};

static const struct setting_type header_source = { SETTING_MAPPING, .rows = header_source_rows };
static const struct setting_type cookie_source = { SETTING_MAPPING, .rows = cookie_source_rows,
                                                   .when = "type=cookie" };
static const struct setting_type token_source = { SETTING_FORMS, .size = sizeof(struct config_token_source),
                                                  .forms = { &cookie_source, &header_source } };
static const struct setting_type token_sources = { SETTING_LIST, .item = &token_source };

static const struct setting policy_rows[] = {
    { "claim", &setting_string, IN(struct config_policy, claim), "The claim that grants the policy.",
      .is_required = true },
    { "any_of", &accepted_values, IN(struct config_policy, any_of),
      "The values of the claim that grant the policy.", .is_required = true },
    { 0 },
};

static const struct setting_type policy = { SETTING_MAPPING, .size = sizeof(struct config_policy),
                                            .rows = policy_rows };
static const struct setting_type policies = { SETTING_BY_NAME,
                                              .expected = "a mapping from the names of policies",
                                              .item = &policy };

/* Sessions and opaque tokens */

#define IN_INTROSPECTION(member) IN(struct config_introspection, member)

static const struct setting introspection_rows[] = {
    { "client_id", &accepted_value, IN_INTROSPECTION(client_id), "The router's name at the OAuth server.",
      .needs = "client_secret" },
    { "client_secret", &accepted_value, IN_INTROSPECTION(client_secret),
      "The router's password at the OAuth server, which is sent by HTTP Basic.", .needs = "client_id" },
    { "audiences", &accepted_values, IN_INTROSPECTION(audiences),
      "The accepted values of `aud`; if unset, any." },
    { 0 },
};

static const struct setting_type introspection = { SETTING_MAPPING,
                                                   .size = sizeof(struct config_introspection),
                                                   .rows = introspection_rows };
static const struct setting_type credential_headers = { SETTING_LIST, .item = &setting_own_header_name };

#define IN_EXTERNAL(member) IN(struct config_external, member)

static const struct setting external_rows[] = {
    { "url", &setting_url, IN_EXTERNAL(url), "Where the router asks who a caller is.", .is_required = true },
    { "headers", &credential_headers, IN_EXTERNAL(headers),
      "The client's headers to send to the endpoint. If unset, `cookie` and `authorization`, or with "
      "`introspection` only `authorization`." },
    { "fixed_headers", &headers, IN_EXTERNAL(fixed_headers),
      "Further headers for the call, such as `host`, each with `name` and `value`." },
    { "cache_for", &setting_duration, IN_EXTERNAL(cache_for_ms), "How long the endpoint's answer is cached.",
      .default_value = "30s" },
    { "cache_size", &setting_size, IN_EXTERNAL(cache_bytes),
      "The most memory for the endpoint's cached answers.", .default_value = "16mb", .min = "1kb" },
    { "timeout", &setting_duration, IN_EXTERNAL(timeout_ms), "The time for one call.", .default_value = "1s",
      .min = "1ms", .max = "30s" },
    { "scope_claim", &setting_string, IN_EXTERNAL(scope_claim),
      "The claim that holds the caller's scopes, as words or as a list.", .default_value = "scope" },
    { "certificate_authorities", &setting_certificates, IN_EXTERNAL(certificate_authorities),
      "The certificate authorities to trust for the URL, instead of the system's." },
    { "introspection", &introspection, IN_EXTERNAL(introspection),
      "Treat `url` as an OAuth token introspection endpoint (RFC 7662)." },
    { 0 },
};

/* RFC 6749, section 2.3.1. */
static struct str basic_authorization(struct arena *arena, const struct config_introspection *client)
{
    struct buffer pair = buffer_in(arena);
    percent_append(&pair, client->client_id);
    buffer_append_char(&pair, ':');
    percent_append(&pair, client->client_secret);
    return arena_format(arena, "Basic %s",
                        base64_encode(buffer_need(&pair), arena_need(arena, BASE64_ROOM(pair.len), 1)).ptr);
}

static struct digest digest_question(const struct config_external *external)
{
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, external->url);
    digester_add(&digester, external->certificate_authorities);
    digester_add_number(&digester, external->introspects + (external->introspection.audiences.items != NULL));
    digester_add_number(&digester, external->fixed_headers.count);
    VEC_EACH (fixed, external->fixed_headers) {
        digester_add(&digester, fixed.name);
        digester_add(&digester, fixed.value);
    }
    VEC_EACH (audience, external->introspection.audiences)
        digester_add(&digester, audience);
    return digester_finish(&digester);
}

static void finish_external(struct config_reader *reader, void *value)
{
    static struct str usual[] = { STR_INIT("authorization"), STR_INIT("cookie") };
    struct config_external *external = value;
    struct arena *arena = &reader->config->arena;
    external->introspects = config_find_entry(reader->node, STR("introspection"));
    if (!config_find(reader->node, "headers"))
        external->headers = (struct config_strings){ usual, external->introspects ? 1 : 2 };
    size_t offset = config_offset(reader->node, "headers");
    if (external->headers.count == 0)
        config_fail(reader, offset, "%.*s.headers is empty, so nobody would be asked about.",
                    STR_ARG(reader->path));
    if (external->introspects && config_strings_contain(external->headers, STR("cookie")))
        config_fail(reader, offset,
                    "%.*s.headers cannot have cookie with introspection, which asks about one token.",
                    STR_ARG(reader->path));
    VEC_EACH (fixed, external->fixed_headers) {
        if ((header_is_reserved(fixed.name) && !str_equal(fixed.name, STR("host"))) ||
            (!external->introspects && config_strings_contain(external->headers, fixed.name)))
            config_fail(reader, config_offset(reader->node, "fixed_headers"),
                        "%.*s.fixed_headers cannot set the header %.*s.", STR_ARG(reader->path),
                        STR_ARG(fixed.name));
    }
    if (external->introspection.client_id.ptr &&
        !http_headers_append(&external->fixed_headers, arena, STR("authorization"),
                             basic_authorization(arena, &external->introspection)))
        guard_stop(GUARD_OUT_OF_MEMORY);
    external->question = digest_question(external);
}

static const struct setting_type external_block = { SETTING_MAPPING, .size = sizeof(struct config_external),
                                                    .rows = external_rows, .after = finish_external };

#define IN_SETTINGS(member) IN(struct auth_settings, member)

static const struct setting rows[] = {
    { "authentication.router.jwt.jwks", &key_sets, IN_SETTINGS(jwt.key_sets),
      "The key sets that verify tokens. See [Authentication](authentication.md#key-sets)." },
    { "authentication.router.jwt.header_name", &token_header, IN_SETTINGS(jwt.header_name),
      "The header that carries the token.", .default_value = "authorization" },
    { "authentication.router.jwt.header_value_prefix", &token_prefix, IN_SETTINGS(jwt.header_value_prefix),
      "The word before the token, in any letter case. It may be empty.", .default_value = "Bearer" },
    { "authentication.router.jwt.ignore_other_prefixes", &setting_boolean,
      IN_SETTINGS(jwt.ignore_other_prefixes),
      "Treat a header with another prefix, such as `Basic`, as absent rather than as a bad token.",
      .default_value = "false" },
    { "authentication.router.jwt.sources", &token_sources, IN_SETTINGS(jwt.sources),
      "More headers and cookies to look for tokens in. Every token that is found must be valid." },
    { "authentication.router.jwt.on_error", &setting_choice, IN_SETTINGS(jwt.on_error),
      "Whether a bad token gets 401, or its request goes on as anonymous.", .default_value = "Error",
      .choices = "Error|Continue" },
    { "authentication.router.jwt.forward_unverified_tokens", &setting_boolean,
      IN_SETTINGS(jwt.forwards_unverified),
      "With `on_error: Continue`, header rules may pass on a bad token, for subgraphs that verify it.",
      .default_value = "false" },
    { "authentication.router.jwt.scope_claim", &setting_string, IN_SETTINGS(jwt.scope_claim),
      "The claim that holds the caller's scopes, as words or as a list.", .default_value = "scope" },
    { "authentication.router.external", &external_block, IN_SETTINGS(external),
      "An endpoint that identifies callers by their cookie or opaque token. See [Sessions](sessions.md)." },
    { "authorization.require_authentication", &setting_boolean,
      IN_SETTINGS(authorization.require_authentication),
      "Answer 401 to a request without a valid token or session.", .default_value = "false" },
    { "authorization.directives.enabled", &setting_boolean, IN_SETTINGS(authorization.applies_directives),
      "Apply `@authenticated`, `@requiresScopes` and `@policy`. See [Authorization](authorization.md).",
      .default_value = "true" },
    { "authorization.directives.dry_run", &setting_boolean, IN_SETTINGS(authorization.dry_run),
      "Serve every field to everyone, and only report what would be denied.", .default_value = "false" },
    { "authorization.directives.reject_unauthorized", &setting_boolean,
      IN_SETTINGS(authorization.reject_unauthorized), "Run nothing of an operation that has a denied field.",
      .default_value = "false" },
    { "authorization.directives.errors.log", &setting_boolean, IN_SETTINGS(authorization.logs_denials),
      "Log operations that have denied fields.", .default_value = "true" },
    { "authorization.directives.errors.response", &setting_choice, IN_SETTINGS(authorization.denials),
      "Where the response lists denied fields.", .default_value = "errors",
      .choices = "errors|extensions|disabled" },
    { "authorization.policies", &policies, IN_SETTINGS(authorization.policies),
      "For each name in a `@policy`, the `claim` that grants it, and its values (`any_of`)." },
    { REFUSED("authentication.connector", "connectors are not implemented") },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("authentication", "jwt", "router.jwt") },
    { RETIRED("authorization", "preview_directives", "directives") },
    { MOVED("authentication.router.jwt.jwks.*", "issuer", "issuers"), .way = MOVE_APPENDED },
    { 0 },
};

static void tell_of_tokens(struct config *config)
{
    const struct config_jwt *jwt = &auth_settings(config)->jwt;
    const struct config_external *external = &auth_settings(config)->external;
    VEC(struct str) carriers = { 0 };
    VEC_PUSH(&config->arena, carriers, jwt->header_name);
    VEC_EACH (source, jwt->sources)
        VEC_PUSH(&config->arena, carriers, source.is_cookie ? STR("cookie") : source.name);
    VEC_EACH (name, external->headers)
        VEC_PUSH(&config->arena, carriers, name);
    config->tokens.are_verified = jwt->key_sets.items || external->url.ptr;
    config->tokens.header_name = jwt->header_name;
    config->tokens.carriers = (struct config_strings){ carriers.items, carriers.count };
}

static void finish(struct config_reader *reader)
{
    tell_of_tokens(reader->config);
    if (auth_settings(reader->config)->jwt.key_sets.items || config_has_fault(reader, "authentication"))
        return;
    const struct config_node *jwt = config_find(reader->root, "authentication.router.jwt");
    if (jwt)
        config_fail(reader, jwt->offset,
                    "authentication.router.jwt needs \"jwks\", with at least one key set.");
    if (!config_find(reader->root, "coprocessor.router.request") &&
        auth_settings(reader->config)->authorization.require_authentication &&
        !reader->config->tokens.are_verified)
        config_warn(
            reader, config_offset(reader->root, "authorization"),
            "Every request will be refused: authorization.require_authentication is on, and there is no "
            "authentication.router.jwt or authentication.router.external.");
}

static void check_policies(struct config_reader *reader, const struct schema *schema,
                           const struct config_authorization *settings)
{
    VEC(struct str) named = { 0 };
    VEC_EACH (permission, schema->permissions) {
        if (permission->kind != PERMISSION_POLICY)
            continue;
        VEC_PUSH(reader->scratch, named, permission->name);
        bool is_granted = false;
        VEC_EACH (granted, settings->policies)
            is_granted |= str_equal(granted.name, permission->name);
        if (settings->applies_directives && !is_granted && !reader->config->hooks.may_authorize)
            config_warn(reader, DIAG_NO_OFFSET, "Nobody has the policy %s: authorization.policies lacks it.",
                        config_quote(reader->scratch, permission->name));
    }
    VEC_EACH (granted, settings->policies)
        config_check_name(reader, "policy", granted.name, DIAG_NO_OFFSET,
                          (struct config_strings){ named.items, named.count });
}

static void cross_check(struct config_reader *reader, const struct schema *schema)
{
    const struct config_authorization *settings = &auth_settings(reader->config)->authorization;
    check_policies(reader, schema, settings);
    if (schema->access_rule_count == 0)
        return;
    if (!settings->applies_directives || settings->dry_run)
        config_warn(
            reader, DIAG_NO_OFFSET,
            "The supergraph's protected fields are served to everyone, because authorization.directives.%s.",
            settings->applies_directives ? "dry_run is on" : "enabled is off");
    else if (!reader->config->hooks.may_authorize && auth_settings(reader->config)->jwt.key_sets.count == 0 &&
             !auth_settings(reader->config)->external.url.ptr)
        config_warn(reader, DIAG_NO_OFFSET,
                    "Nobody can see the supergraph's protected fields: there is no authentication.router.jwt "
                    "or authentication.router.external.");
}

struct settings_table auth_table = {
    "Authentication and authorization",  rows, moves, .finish = finish, .cross_check = cross_check,
    .size = sizeof(struct auth_settings)
};
