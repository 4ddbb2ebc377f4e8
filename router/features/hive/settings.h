/* The settings for Hive's registry: its keys under `plugins`, and the variables that its routers read. No
 * message repeats a key, a token or an endpoint's credentials. */
#ifndef ROUTER_FEATURES_HIVE_SETTINGS_H
#define ROUTER_FEATURES_HIVE_SETTINGS_H

#include "base/digest.h"
#include "router/config/setting.h"

#define HIVE_KEY_HEADER "x-hive-cdn-key"

struct config_documents {
    bool enabled, allows_arbitrary, skips_verification;
    struct config_strings endpoints;
    struct str key;
    uint32_t cache_size, retry_count, timeout_ms;
    struct digest scope; /* of the endpoints, for which an ID means one text */
};

struct config_reports {
    bool enabled, skips_verification;
    struct str token, endpoint, target;
    struct str url; /* the endpoint with the target */
    double sample_rate;
    struct config_strings excluded; /* names of operations */
    struct str client_name_header, client_version_header;
    uint32_t buffer_size, flush_interval_ms, timeout_ms;
};

struct hive_settings {
    struct config_documents documents;
    struct config_reports reports;
};

extern struct settings_table hive_table;

static inline struct hive_settings *hive_settings(const struct config *config)
{
    return config->structs[hive_table.index];
}

/* Whether it has from one to `max_length` letters, digits and `marks`, and nothing else. */
bool hive_is_name(struct str text, size_t max_length, const char *marks);

/* Makes `out` a C string with the URL of `path` at each endpoint, as a poller takes them. */
void hive_list_cdn_urls(struct buffer *out, struct config_strings endpoints, struct str path);

/* Before any config is loaded. If HIVE_CDN_ENDPOINT is set, gives the supergraph's URLs, with commas between
 * them, and the headers to send there. Both last as long as the process. False with `diag` filled. */
bool hive_find_supergraph(const char **urls, struct http_headers *headers, struct diag *diag);

#endif
