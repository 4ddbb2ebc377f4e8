#include "router/features/hive/settings.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "net/client/url.h"
#include "router/config/quantity.h"

#define FAIL(diag, ...) diag_fail(diag, DIAG_NO_OFFSET, __VA_ARGS__)
#define DOCUMENTS "plugins.\"hive.persisted_documents\""
#define REPORTS "plugins.\"hive.usage\""

enum { MAX_ENDPOINTS = 8, DEFAULT_POLL_INTERVAL_MS = 10 * 1000 };

/* Without the line break that a secret's file ends in. `ptr` is NULL if it is unset or empty. */
static struct str variable(const char *name)
{
    const char *text = getenv(name);
    struct str value = str_from(text ? text : "");
    while (str_ends_with(value, STR("\n")) || str_ends_with(value, STR("\r")))
        value.len--;
    value = str_trim(value);
    return value.len > 0 ? value : (struct str){ 0 };
}

static bool check_endpoint(struct str text, struct diag *diag)
{
    if (!str_starts_with(text, STR("https://")) && !str_starts_with(text, STR("http://")))
        return FAIL(diag, "An endpoint must be a URL that starts with https:// or http://.");
    return url_check(text, diag);
}

/* Puts `path` at the end of the endpoint's own, and in place of a last `segment` if that is there. */
static void append_url(struct buffer *out, struct str endpoint, struct str segment, struct str path)
{
    struct str base = str_cut(&endpoint, '?');
    while (str_ends_with(base, STR("/")))
        base.len--;
    bool is_host = base.len > segment.len && base.ptr[base.len - segment.len - 1] == '/';
    if (str_ends_with(base, segment) && !is_host)
        base.len -= segment.len;
    buffer_format(out, "%.*s/%.*s%s%.*s", STR_ARG(base), STR_ARG(path), endpoint.len > 0 ? "?" : "",
                  STR_ARG(endpoint));
}

/* The supergraph */

static bool serves_supergraph;

/* `items` has room for MAX_ENDPOINTS. */
static bool read_cdn_endpoints(struct str *items, uint32_t *count, struct diag *diag)
{
    for (struct str rest = variable("HIVE_CDN_ENDPOINT"); rest.len > 0;) {
        struct str endpoint = str_trim(str_cut(&rest, ','));
        struct diag problem;
        if (endpoint.len == 0)
            continue;
        if (!check_endpoint(endpoint, &problem))
            return FAIL(diag, "HIVE_CDN_ENDPOINT: %s", problem.message);
        if (*count == MAX_ENDPOINTS)
            return FAIL(diag, "HIVE_CDN_ENDPOINT takes at most %d endpoints.", MAX_ENDPOINTS);
        items[(*count)++] = endpoint;
    }
    return true;
}

void hive_list_cdn_urls(struct buffer *out, struct config_strings endpoints, struct str path)
{
    VEC_EACH (endpoint, endpoints) {
        buffer_append(out, endpoint_index > 0 ? STR(",") : STR(""));
        append_url(out, endpoint, STR("/supergraph"), path);
    }
    buffer_terminate(out);
}

bool hive_find_supergraph(const char **urls, struct http_headers *headers, struct diag *diag)
{
    static struct buffer list;
    static struct http_header key = { .name = STR_INIT(HIVE_KEY_HEADER) };
    struct str endpoints[MAX_ENDPOINTS];
    uint32_t count = 0;
    if (!read_cdn_endpoints(endpoints, &count, diag))
        return false;
    if (count == 0)
        return true;
    key.value = variable("HIVE_CDN_KEY");
    if (!key.value.ptr)
        return FAIL(diag, "HIVE_CDN_ENDPOINT needs HIVE_CDN_KEY.");
    if (!http_is_field_value(key.value))
        return FAIL(diag, "HIVE_CDN_KEY cannot hold a line break or a control character.");
    hive_list_cdn_urls(&list, (struct config_strings){ endpoints, count }, STR("supergraph"));
    *urls = list.data;
    *headers = (struct http_headers){ &key, 1 };
    serves_supergraph = true;
    return !list.failed || diag_out_of_memory(diag);
}

/* Hive's build of Apollo Router takes a number of seconds where Hive Router takes a duration. */
static struct str with_unit(struct config_reader *reader, struct str text)
{
    bool is_bare = text.len > 0 && text.ptr[text.len - 1] >= '0' && text.ptr[text.len - 1] <= '9';
    return is_bare ? arena_format(reader->scratch, "%.*ss", STR_ARG(text)) : text;
}

static bool read_switch(struct config_reader *reader, const char *name, bool otherwise)
{
    static const char *const words[] = { "false", "true", "0", "1", "off", "on", "no", "yes" };
    struct str value = variable(name);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (str_equal_ignoring_case(value, str_from(words[i])))
            return i % 2;
    if (value.ptr)
        config_warn(reader, DIAG_NO_OFFSET, "%s must be true or false, and counts as false.", name);
    return otherwise && !value.ptr;
}

static void finish_supergraph(struct config_reader *reader, const void *context)
{
    (void)context;
    struct poller_settings *download = &reader->config->download;
    struct str interval = variable("HIVE_CDN_POLL_INTERVAL");
    uint64_t interval_ms = DEFAULT_POLL_INTERVAL_MS;
    if (interval.ptr && !(quantity_parse(QUANTITY_MILLISECONDS, with_unit(reader, interval), &interval_ms) &&
                          interval_ms <= INT32_MAX))
        config_fail(reader, DIAG_NO_OFFSET,
                    "HIVE_CDN_POLL_INTERVAL must be a number of seconds, or a duration such as 500ms or 1m.");
    if (interval.ptr || !config_find(reader->root, "supergraph.download.poll_interval"))
        download->poll_interval_ms = (uint32_t)interval_ms;
    download->skips_verification = read_switch(reader, "HIVE_CDN_ACCEPT_INVALID_CERTS", false);
    if (variable("HIVE_CDN_SCHEMA_FILE_PATH").ptr)
        config_warn(reader, DIAG_NO_OFFSET,
                    "HIVE_CDN_SCHEMA_FILE_PATH is not supported and is ignored: no file is written.");
}

/* The keys under `plugins` */

static const struct config_node *add_unit(struct config_reader *reader, const struct config_node *node)
{
    if (node->kind != NODE_SCALAR)
        return node;
    struct str text = str_trim(config_expand(reader, node));
    struct config_node *copy = ARENA_COPY(reader->scratch, *node);
    copy->text = with_unit(reader, text);
    return copy->text.len > text.len ? copy : node;
}

static const struct setting_type seconds = { SETTING_DURATION, "seconds or duration",
                                             "a number of seconds, or a duration such as 500ms",
                                             .before = add_unit };
static const struct setting_type url = { SETTING_TEXT, "URL", .check = check_endpoint };
static const struct setting_type url_list = { SETTING_LIST, .item = &url, .max_items = MAX_ENDPOINTS,
                                              .takes_one = true };
static const struct setting_type rate = { SETTING_NUMBER, .expected = "a number from 0 to 1", .max = 1 };

static const struct setting expression_rows[] = {
    { IGNORED("expression", "VRL is not run, so no operation is excluded; list their names instead") },
    { 0 },
};
static const struct setting_type expression = { SETTING_MAPPING, .rows = expression_rows };
static const struct setting_type exclusion = { SETTING_FORMS, "list of strings",
                                               .forms = { &expression, &setting_strings } };

#define IN_DOCUMENTS(member) IN(struct hive_settings, documents.member)
#define IN_REPORTS(member) IN(struct hive_settings, reports.member)
#define NO_CONNECT_TIMEOUT "request_timeout bounds connecting too"

static const struct setting rows[] = {
    { DOCUMENTS ".enabled", &setting_boolean, IN_DOCUMENTS(enabled),
      "Serve [persisted documents](hive.md#persisted-documents) from Hive's CDN, if the config has this "
      "plugin.",
      .default_value = "true" },
    { DOCUMENTS ".endpoint", &url_list, IN_DOCUMENTS(endpoints),
      "The CDN's endpoint, or several to try in order. If unset, `HIVE_CDN_ENDPOINT`." },
    { DOCUMENTS ".key", &setting_header_value, IN_DOCUMENTS(key),
      "The CDN's key. If unset, `HIVE_CDN_KEY`." },
    { DOCUMENTS ".allow_arbitrary_documents", &setting_boolean, IN_DOCUMENTS(allows_arbitrary),
      "Also take operations as text.", .default_value = "false" },
    { DOCUMENTS ".cache_size", &setting_count, IN_DOCUMENTS(cache_size),
      "The most documents that are kept in memory.", .default_value = "10000" },
    { DOCUMENTS ".retry_count", &setting_count, IN_DOCUMENTS(retry_count),
      "How often a download that failed is tried again.", .default_value = "3", .max = "100",
      .lowers_to_max = true },
    { DOCUMENTS ".request_timeout", &seconds, IN_DOCUMENTS(timeout_ms),
      "The time for one download from one endpoint.", .default_value = "15s", .min = "1ms" },
    { DOCUMENTS ".accept_invalid_certs", &setting_boolean, IN_DOCUMENTS(skips_verification),
      "Do not verify the CDN's certificate.", .default_value = "false" },
    { IGNORED(DOCUMENTS ".connect_timeout", NO_CONNECT_TIMEOUT) },

    { REPORTS ".enabled", &setting_boolean, IN_REPORTS(enabled),
      "Send [usage reports](hive.md#usage-reports), if the config has this plugin or "
      "`HIVE_USAGE_REPORTING_ENABLED` is true.",
      .default_value = "true" },
    { REPORTS ".registry_token", &setting_header_value, IN_REPORTS(token),
      "The access token. If unset, `HIVE_ACCESS_TOKEN` or `HIVE_TOKEN`." },
    { REPORTS ".target", &setting_string, IN_REPORTS(target),
      "The target's UUID, or `organization/project/target`. If unset, `HIVE_TARGET` or `HIVE_TARGET_ID`." },
    { REPORTS ".registry_usage_endpoint", &url, IN_REPORTS(endpoint),
      "Where reports go. If unset, `HIVE_ENDPOINT`, or else Hive Cloud." },
    { REPORTS ".sample_rate", &rate, IN_REPORTS(sample_rate), "The share of operations that are reported.",
      .default_value = "1" },
    { REPORTS ".exclude", &exclusion, IN_REPORTS(excluded),
      "The names of operations that are not reported." },
    { REPORTS ".client_name_header", &setting_header_name, IN_REPORTS(client_name_header),
      "The header with the client's name, if not the router's usual ones." },
    { REPORTS ".client_version_header", &setting_header_name, IN_REPORTS(client_version_header),
      "The same for the client's version." },
    { REPORTS ".buffer_size", &setting_count, IN_REPORTS(buffer_size), "The most operations in one report.",
      .default_value = "1000", .min = "1" },
    { REPORTS ".flush_interval", &seconds, IN_REPORTS(flush_interval_ms),
      "How often a report that is not full is sent.", .default_value = "5s", .min = "1ms" },
    { REPORTS ".request_timeout", &seconds, IN_REPORTS(timeout_ms),
      "The time for one attempt to send a report.", .default_value = "15s", .min = "1ms", .max = "1h",
      .lowers_to_max = true },
    { REPORTS ".accept_invalid_certs", &setting_boolean, IN_REPORTS(skips_verification),
      "Do not verify the endpoint's certificate.", .default_value = "false" },
    { IGNORED(REPORTS ".connect_timeout", NO_CONNECT_TIMEOUT) },
    { 0 },
};

/* A plugin is on even if its key has no value. */
static bool has_plugin(const struct config_reader *reader, struct str name)
{
    return config_find_entry(config_find(reader->root, "plugins"), name) != NULL;
}

/* Unless the file has given it a value. */
static void take_variable(struct config_reader *reader, struct str *setting, const char *name)
{
    struct str value = variable(name);
    if (setting->len > 0 || !value.ptr)
        return;
    if (!http_is_field_value(value))
        config_fail(reader, DIAG_NO_OFFSET, "%s cannot hold a line break or a control character.", name);
    *setting = arena_copy(&reader->config->arena, value);
}

static void finish_documents(struct config_reader *reader, const void *context)
{
    (void)context;
    struct config *config = reader->config;
    struct config_documents *own = &hive_settings(config)->documents;
    own->enabled &= has_plugin(reader, STR("hive.persisted_documents"));
    if (!own->enabled)
        return;
    if (own->endpoints.count == 0) {
        struct str *items = ARENA_ARRAY(&config->arena, struct str, MAX_ENDPOINTS);
        struct diag problem;
        own->endpoints.items = items;
        if (!read_cdn_endpoints(items, &own->endpoints.count, &problem))
            config_fail(reader, DIAG_NO_OFFSET, "%s", problem.message);
    }
    take_variable(reader, &own->key, "HIVE_CDN_KEY");
    if (own->endpoints.count == 0 || own->key.len == 0)
        config_fail(reader, DIAG_NO_OFFSET, "The plugin hive.persisted_documents needs %s.",
                    own->endpoints.count == 0 ? "endpoint, or HIVE_CDN_ENDPOINT" : "key, or HIVE_CDN_KEY");
    struct digester digester;
    digester_start(&digester);
    VEC_EACH (endpoint, own->endpoints)
        digester_add(&digester, endpoint);
    own->scope = digester_finish(&digester);
    config->documents.are_served = true;
    config->documents.are_required = !own->allows_arbitrary;
}

bool hive_is_name(struct str text, size_t max_length, const char *marks)
{
    for (size_t i = 0; i < text.len && i < max_length; i++) {
        char c = str_lower_char(text.ptr[i]);
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && (c == '\0' || !strchr(marks, c)))
            return false;
    }
    return text.len > 0 && text.len <= max_length;
}

static bool is_target(struct str text)
{
    bool is_uuid = text.len == strlen("a0f4c605-6541-4350-8cfe-b31f21a4bf80");
    for (size_t i = 0; i < text.len && is_uuid; i++)
        is_uuid =
            i == 8 || i == 13 || i == 18 || i == 23 ? text.ptr[i] == '-' : str_hex_digit(text.ptr[i]) >= 0;
    struct str organization = str_cut(&text, '/'), project = str_cut(&text, '/');
    return is_uuid || (hive_is_name(organization, SIZE_MAX, "_-") && hive_is_name(project, SIZE_MAX, "_-") &&
                       hive_is_name(text, SIZE_MAX, "_-"));
}

/* Hive's older tokens belong to one target, and the others to an organization, a project or a user. */
static void check_target(struct config_reader *reader, const struct config_reports *own)
{
    bool needs_target = str_starts_with(own->token, STR("hvo1/")) ||
                        str_starts_with(own->token, STR("hvp1/")) ||
                        str_starts_with(own->token, STR("hvu1/"));
    if (needs_target && !is_target(own->target))
        config_fail(reader, DIAG_NO_OFFSET,
                    "This Hive token needs a target: a UUID, or organization/project/target. Give it as the "
                    "target of the plugin hive.usage, or as HIVE_TARGET.");
    if (!needs_target && own->target.len > 0)
        config_fail(
            reader, DIAG_NO_OFFSET,
            "A Hive token that does not start with hvo1/, hvp1/ or hvu1/ has a target of its own. Remove "
            "the target of the plugin hive.usage, HIVE_TARGET and HIVE_TARGET_ID.");
}

static void finish_reports(struct config_reader *reader, const void *context)
{
    (void)context;
    struct config_reports *own = &hive_settings(reader->config)->reports;
    own->enabled &=
        read_switch(reader, "HIVE_USAGE_REPORTING_ENABLED", has_plugin(reader, STR("hive.usage")));
    if (!own->enabled)
        return;
    take_variable(reader, &own->token, "HIVE_ACCESS_TOKEN");
    take_variable(reader, &own->token, "HIVE_TOKEN");
    take_variable(reader, &own->target, "HIVE_TARGET");
    take_variable(reader, &own->target, "HIVE_TARGET_ID");
    take_variable(reader, &own->endpoint, "HIVE_ENDPOINT");
    if (own->token.len == 0)
        config_fail(reader, DIAG_NO_OFFSET,
                    "Usage reports for Hive need a token: registry_token in the plugin hive.usage, "
                    "HIVE_ACCESS_TOKEN or HIVE_TOKEN.");
    check_target(reader, own);
    struct diag problem;
    own->url = own->endpoint.len > 0 ? own->endpoint : STR("https://app.graphql-hive.com/usage");
    if (!check_endpoint(own->url, &problem))
        config_fail(reader, DIAG_NO_OFFSET, "HIVE_ENDPOINT: %s", problem.message);
    if (own->target.len > 0) {
        struct buffer whole = buffer_in(&reader->config->arena);
        append_url(&whole, own->url, STR(""), own->target);
        own->url = buffer_need(&whole);
    }
}

static void finish(struct config_reader *reader)
{
    if (serves_supergraph)
        config_try(reader, finish_supergraph, NULL);
    if (!config_has_fault(reader, "plugins")) {
        config_try(reader, finish_documents, NULL);
        config_try(reader, finish_reports, NULL);
    }
    if (str_equal_ignoring_case(variable("HIVE_TRACING_ENABLED"), STR("true")))
        config_warn(reader, DIAG_NO_OFFSET,
                    "HIVE_TRACING_ENABLED is not supported and is ignored: export spans by OTLP instead.");
}

struct settings_table hive_table = { "Hive", rows, .finish = finish, .size = sizeof(struct hive_settings) };
