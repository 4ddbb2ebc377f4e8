#include "router/features/cors/settings.h"

#include "base/buffer.h"
#include "base/clock.h"

/* The length of a list is bounded so that a refusal, which is written without allocating, has room for it. */
enum { MAX_LIST_BYTES = 2048, MAX_NETWORK_NAME_BYTES = 248, NETWORK_ID_BYTES = 17 };

static void check_origin(struct config_reader *reader, void *value)
{
    struct str origin = *(struct str *)value;
    size_t offset = reader->node->offset;
    if (str_equal(origin, STR("*")))
        config_fail(reader, offset, "\"*\" is not an origin. To allow them all, set cors.allow_any_origin.");
    const char *host = strstr(origin.ptr, "://");
    if (str_equal(origin, STR("null")) || (host && strchr(host, '*')))
        config_warn(reader, offset, "The origin %s matches no request. For a pattern, use match_origins.",
                    config_quote(reader->scratch, origin));
    else if (str_ends_with(origin, STR("/")) || !http_is_field_value(origin))
        config_fail(reader, offset,
                    "%s is not an origin such as https://app.example.com, without a path or a final slash.",
                    config_quote(reader->scratch, origin));
    else if (!host || strpbrk(host + 3, "/?# "))
        config_warn(reader, offset, "%s matches no request: an origin is like https://app.example.com.",
                    config_quote(reader->scratch, origin));
}

static void check_token(struct config_reader *reader, void *value)
{
    struct str token = *(struct str *)value;
    if (!http_is_token(token))
        config_fail(reader, reader->node->offset, "%s is not the name of a header or a method.",
                    config_quote(reader->scratch, token));
}

static void join_tokens(struct config_reader *reader, const void *from, void *to)
{
    struct buffer list = buffer_in(reader->scratch);
    VEC_EACH (token, *(const struct config_strings *)from)
        buffer_format(&list, "%s%s", token_index > 0 ? ", " : "", token.ptr);
    if (list.len > MAX_LIST_BYTES)
        config_fail(reader, reader->node->offset, "%.*s is longer than %d bytes.", STR_ARG(reader->path),
                    MAX_LIST_BYTES);
    *(struct str *)to = arena_copy(&reader->config->arena, buffer_need(&list));
}

static void write_seconds(struct config_reader *reader, const void *from, void *to)
{
    unsigned long long seconds = *(const uint64_t *)from / MS_PER_SECOND;
    *(struct str *)to = arena_format(&reader->config->arena, "%llu", seconds);
}

static bool is_network_id(struct str id)
{
    for (size_t i = 0; i < id.len; i++)
        if (i % 3 == 2 ? id.ptr[i] != ':' : str_hex_digit(id.ptr[i]) < 0)
            return false;
    return id.len == NETWORK_ID_BYTES;
}

static bool is_network_name(struct str name)
{
    return name.len > 0 && name.len <= MAX_NETWORK_NAME_BYTES &&
           strspn(name.ptr, "abcdefghijklmnopqrstuvwxyz0123456789_-.") == name.len;
}

static const struct setting_type origin = { SETTING_TEXT, .after = check_origin };
static const struct setting_type origins = { SETTING_LIST, .item = &origin };
static const struct setting_type patterns = { SETTING_LIST, .item = &setting_pattern };
static const struct setting_type token = { SETTING_TEXT, .after = check_token };
static const struct setting_type token_list = { SETTING_LIST, .item = &token, .convert = join_tokens };
static const struct setting_type max_age = { SETTING_DURATION, .convert = write_seconds };
static const struct setting_type network_id = { SETTING_TEXT,
                                                .expected = "six bytes such as 01:23:45:67:89:0A",
                                                .is_valid = is_network_id };
static const struct setting_type network_name = { SETTING_TEXT,
                                                  .expected = "1 to 248 of a-z, 0-9, \"_\", \"-\" and \".\"",
                                                  .is_valid = is_network_name };

#define IN_POLICY(member) IN(struct config_cors_policy, member)
#define REPLACES(key) "Replaces `cors." key "`."

static const struct setting policy_rows[] = {
    { "origins", &origins, IN_POLICY(origins), "Origins, such as `https://app.example.com`." },
    { "match_origins", &patterns, IN_POLICY(patterns), "Regular expressions, each for a whole origin." },
    { "allow_credentials", &setting_boolean, IN_POLICY(allow_credentials), REPLACES("allow_credentials") },
    { "allow_headers", &token_list, IN_POLICY(allow_headers), REPLACES("allow_headers") },
    { "expose_headers", &token_list, IN_POLICY(expose_headers), REPLACES("expose_headers") },
    { "methods", &token_list, IN_POLICY(methods), REPLACES("methods") },
    { "max_age", &max_age, IN_POLICY(max_age), REPLACES("max_age") },
    { "private_network_access.access_id", &network_id, IN_POLICY(private_network_id),
      "Sent as `Private-Network-Access-ID`." },
    { "private_network_access.access_name", &network_name, IN_POLICY(private_network_name),
      "Sent as `Private-Network-Access-Name`." },
    { 0 },
};

static const struct setting_type cors_policy = { SETTING_MAPPING, .size = sizeof(struct config_cors_policy),
                                                 .rows = policy_rows };
static const struct setting_type cors_policies = { SETTING_LIST, .expected = "a list of policies",
                                                   .item = &cors_policy };

#define IN_SETTINGS(member) IN(struct cors_settings, member)

static const struct setting rows[] = {
    { "cors.policies", &cors_policies, IN_SETTINGS(cors.policies),
      "The origins whose pages may call the router. See [Browsers](browsers.md)." },
    { "cors.allow_any_origin", &setting_boolean, IN_SETTINGS(cors.allow_any_origin),
      "Let every site's pages call the router, without credentials.", .default_value = "false" },
    { "cors.allow_credentials", &setting_boolean, IN_SETTINGS(cors.general.allow_credentials),
      "Let pages send cookies, and read the responses to such requests.", .default_value = "false" },
    { "cors.allow_headers", &token_list, IN_SETTINGS(cors.general.allow_headers),
      "The headers that pages may send. If it is empty, whichever they ask for.", .default_value = "[]" },
    { "cors.expose_headers", &token_list, IN_SETTINGS(cors.general.expose_headers),
      "The response headers that pages may read, besides those that browsers always show.",
      .default_value = "[]" },
    { "cors.methods", &token_list, IN_SETTINGS(cors.general.methods), "The methods that pages may use.",
      .default_value = "[GET, POST, OPTIONS]" },
    { "cors.max_age", &max_age, IN_SETTINGS(cors.general.max_age),
      "How long a browser may keep the answer to a preflight." },
    { "csrf.unsafe_disabled", &setting_boolean, IN_SETTINGS(csrf.unsafe_disabled),
      "Accept requests that a browser sends to another origin without a preflight.",
      .default_value = "false" },
    { "csrf.required_headers", &setting_header_names, IN_SETTINGS(csrf.required_headers),
      "A request without a JSON content type must have one of these headers.",
      .default_value = "[x-apollo-operation-name, apollo-require-preflight]" },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("", "server.cors", "cors") },
    { MOVED("cors", "origins", "policies"), .way = MOVE_APPENDED_AS_MAPPING },
    { MOVED("cors", "match_origins", "policies"), .way = MOVE_APPENDED_AS_MAPPING },
    { 0 },
};

static bool has_wildcard(struct str list)
{
    for (struct str item; http_list_next(&list, ',', &item);)
        if (str_equal(item, STR("*")))
            return true;
    return false;
}

static void check_credentials(struct config_reader *reader, const struct config_node *node,
                              const struct config_cors_policy *policy)
{
    if (!policy->allow_credentials)
        return;
    if (cors_settings(reader->config)->cors.allow_any_origin)
        config_note_fault(
            reader, node->offset,
            "allow_credentials cannot go with cors.allow_any_origin: every site could act as the user.");
    else if (has_wildcard(policy->allow_headers) || has_wildcard(policy->expose_headers) ||
             has_wildcard(policy->methods))
        config_note_fault(
            reader, node->offset,
            "allow_credentials cannot go with \"*\" among headers or methods: browsers refuse that.");
}

/* A policy takes from the general keys what it does not say. An empty list of headers says nothing. */
static void complete(struct config_cors_policy *policy, const struct config_node *node,
                     const struct config_cors_policy *general)
{
    if (!config_find(node, "allow_credentials"))
        policy->allow_credentials = general->allow_credentials;
    if (policy->allow_headers.len == 0)
        policy->allow_headers = general->allow_headers;
    if (policy->expose_headers.len == 0)
        policy->expose_headers = general->expose_headers;
    if (!config_find(node, "methods"))
        policy->methods = general->methods;
    if (!config_find(node, "max_age"))
        policy->max_age = general->max_age;
    policy->allows_private_network = config_find(node, "private_network_access");
}

static void finish(struct config_reader *reader)
{
    struct config_cors *cors = &cors_settings(reader->config)->cors;
    const struct config_node *policies = config_find(reader->root, "cors.policies");
    check_credentials(reader, config_find(reader->root, "cors"), &cors->general);
    cors->is_on = cors->allow_any_origin;
    if (!policies || policies->kind != NODE_LIST)
        return;
    VEC_EACH (entry, policies->entries) {
        struct config_cors_policy *policy = &cors->policies.items[entry_index];
        complete(policy, entry.value, &cors->general);
        check_credentials(reader, entry.value, policy);
        cors->is_on |= policy->origins.count > 0 || policy->patterns.count > 0;
    }
}

struct settings_table cors_table = { "CORS and CSRF", rows, moves, .finish = finish,
                                     .size = sizeof(struct cors_settings) };
