/* The router's settings, with every default filled in. A row of a table gives each member's key, default,
 * bounds and meaning; see router/config/setting.h. A `struct str` in a setting is followed by a NUL; its
 * `ptr` is NULL if it is unset and has no default.
 *
 * Ownership: everything lives in the config's arena. Threads: immutable once loaded. */
#ifndef ROUTER_CONFIG_CONFIG_H
#define ROUTER_CONFIG_CONFIG_H

#include "base/diag.h"
#include "base/log.h"
#include "base/map.h"
#include "base/vec.h"
#include "executor/execution.h"
#include "net/client/options.h"
#include "net/http/coding.h"
#include "net/redis/server.h"
#include "net/remote.h"
#include "net/tls_context.h"
#include "router/metrics/metrics.h"

struct buffer;
struct input_store;
struct schema;
struct settings_table;

enum { CONFIG_MAX_TABLES = 32 };

struct config_strings {
    const struct str *items;
    uint32_t count;
};

static inline bool config_strings_contain(struct config_strings strings, struct str wanted)
{
    VEC_EACH (string, strings)
        if (str_equal(string, wanted))
            return true;
    return false;
}

/* A number for which 0 is a value like any other. */
struct config_bound {
    bool is_set;
    uint32_t value;
};

struct config_redis {
    struct redis_options server; /* its `url` is unset if there is no Redis */
    struct str namespace;        /* if it is set, each key starts with it and a colon */
    bool required_to_start;
    uint64_t ttl_ms; /* of a persisted query's registration */
    bool reset_ttl;  /* reading a registration renews it */
};

enum config_socket_access {
    CONFIG_SOCKET_UMASK,
    CONFIG_SOCKET_OWNER,
    CONFIG_SOCKET_GROUP,
    CONFIG_SOCKET_EVERYONE
};
enum config_http_client { CONFIG_HTTP_CLIENT_AUTO, CONFIG_HTTP_CLIENT_CURL };

enum config_scope { CONFIG_SCOPE_UNSET, CONFIG_SCOPE_PRIVATE, CONFIG_SCOPE_PUBLIC };

/* For how long, and with whom, the answers for a type or a field may be shared; see router/core/sharing.h. */
struct config_rule {
    struct str name;
    struct str type, field; /* its parts; `field` may be empty */
    size_t offset;
    struct config_bound ttl_ms;
    enum config_scope scope;
    struct config_strings evicts;
};

/* Which headers selectors hide. */
struct config_masking {
    bool enabled, replaces_defaults;
    struct config_strings names;
};

/* One subgraph's settings: those under `all`, then those under its name. */
struct config_subgraph {
    struct str name;                  /* unset in the settings of a subgraph that the file does not name */
    size_t offset;                    /* of the name's first mention in the file */
    void *structs[CONFIG_MAX_TABLES]; /* the features' settings, by the `index` of their tables */
    struct str url;                   /* override_subgraph_url */

    struct config_strings route_urls; /* where else it is asked; the feature that chooses fills it in */

    uint32_t timeout_ms;
    uint32_t restart_grace_ms;
    uint32_t pool_idle_timeout_ms, max_connection_age_ms;
    uint32_t ping_interval_ms, ping_timeout_ms;
    enum http_reuse connection_reuse;
    uint32_t max_connections; /* for the whole process; 0 for no limit */
    enum config_http_client http_client;
    enum http_versions http2;
    enum address_families dns_resolution_strategy;
    enum coding compression; /* of requests */
    struct str proxy;
    struct {
        uint32_t max_attempts; /* the first included, so 1 never retries */
        uint32_t backoff_ms;
    } retry;
    struct {
        uint32_t failures; /* 0 if there is no breaker */
        uint32_t open_for_ms;
    } circuit_breaker;
    struct {
        struct str certificate_authorities; /* PEM text, as are the next two */
        struct str certificate_chain, key;  /* both or neither */
        bool insecure_skip_verify;
    } tls;

    struct config_strings ignored_headers; /* in lower case */
    /* The feature that has the rules for headers fills in these three. */
    struct config_strings request_id_headers; /* that are sent nothing but the request's id */
    struct config_masking request_masking, response_masking;
    struct {
        bool enabled; /* if `caches_responses` is too */
        struct {
            const struct config_rule *items;
            uint32_t count;
        } rules; /* those of `all` come first */
    } cache;

    bool batch_entity_fetches, verify_entity_keys;
    size_t max_answer_bytes; /* 0 follows `limits.max_subgraph_response_bytes` */
    struct error_policy errors;
};

/* Something in the file that has no effect, or has moved. */
struct config_warning {
    size_t offset;
    struct str message;
    bool is_move;
    struct str ignored_part; /* the path of an optional part, if this is about a fault in it */
};

struct config_limits {
    size_t max_request_bytes;
    size_t max_request_head_bytes;
    uint32_t max_request_headers;
    uint32_t http2_max_streams;
    size_t http2_max_header_bytes;
    uint32_t parser_max_tokens;
    uint32_t parser_max_recursion;
    uint32_t max_recursive_selections; /* 0 for no limit */
    uint32_t json_max_depth;
    bool introspection_max_depth;
    int64_t max_validation_steps;
    int64_t max_planning_steps;
    size_t max_subgraph_response_bytes;
    size_t max_response_bytes;
    uint32_t max_errors;
    uint32_t max_connections;        /* of clients, for the whole process; 0 follows the descriptor limit */
    uint32_t max_requests_in_flight; /* for the whole process; 0 for no limit */
    size_t memory_bytes;             /* 0 follows the cgroup's limit, or else the machine's memory */
};

enum config_metrics_place { CONFIG_METRICS_ON_OWN, CONFIG_METRICS_ON_MAIN, CONFIG_METRICS_ON_HEALTH };

struct config_metrics {
    bool enabled;
    struct str listen, path;
    enum config_metrics_place place; /* the listener that has that address */
    struct metrics_bounds buckets;
    uint32_t cardinality_limit;
};

/* The first that a request has counts. */
struct config_client_headers {
    struct str items[2];
    uint32_t count;
};

struct config {
    struct arena arena;
    struct settings_tables {
        const struct settings_table *const *items;
        uint32_t count;
    } tables;
    void *structs[CONFIG_MAX_TABLES]; /* the features' settings, by the `index` of their tables */

    struct str listen; /* HOST:PORT, [IPV6]:PORT or the path of a unix socket */
    enum config_socket_access socket_access;
    struct str path; /* a pattern; if unset, / and /graphql serve */
    struct {
        const struct remote_range *items;
        uint32_t count;
    } trusted_proxies;
    bool introspection, defer_support;
    bool redacts_validation_errors, reports_coercion_errors;
    uint32_t workers;             /* 0 follows the CPUs */
    size_t cache_bytes;           /* of operations and programs; 0 follows the memory budget */
    uint32_t warmed_up_queries;   /* for each worker */
    uint32_t request_timeout_ms;  /* of a whole request */
    uint32_t shutdown_delay_ms;   /* new requests are served this long after SIGTERM */
    uint32_t shutdown_timeout_ms; /* running ones then get this long to finish */
    struct {
        uint32_t header_read_timeout_ms, body_read_timeout_ms, idle_timeout_ms, write_timeout_ms;
        uint32_t tls_handshake_timeout_ms;
        bool serves_http2;
    } http;
    struct {
        uint32_t heartbeat_ms;
        bool serves_websocket;
        uint32_t init_timeout_ms, max_operations; /* of a WebSocket */
        struct str cable_path, cable_token_parameter;
        struct config_strings cable_channels;
    } streams;
    struct tls_options tls; /* without a key, clients are served in clear text */
    struct {
        bool enabled;
        struct str listen; /* if unset, there is no second listener */
        struct str path;
        uint32_t allowed_refusals, sampling_ms;
        uint32_t unready_ms; /* 0 for twice `sampling_ms` */
    } health;
    struct poller_settings download;
    struct {
        uint32_t max_retries, retry_delay_ms;
        bool watches_marked_files; /* even without --hot-reload; a feature sets it */
    } reload;
    struct {
        bool enabled;
        uint32_t max_size;
    } batching;
    struct config_redis redis;
    bool caches_responses, takes_uploads;
    /* What its selectors need. */
    bool reads_actual_cost, reads_measures, reads_bodies;
    VEC(const struct selector *) kept_selectors; /* see `selectors_keep` */
    struct config_client_headers client_name_headers, client_version_headers;
    /* How callers present tokens. The feature that verifies them fills this in. */
    struct {
        bool are_verified;
        struct str header_name;         /* the first place that is looked in */
        struct config_strings carriers; /* the names of all headers that may hold one */
    } tokens;
    /* Persisted documents in a registry. The feature that downloads them fills this in. */
    struct {
        bool are_served;
        bool are_required; /* no operation is taken as text */
    } documents;
    /* What a coprocessor may do. The feature that calls it fills this in. */
    struct {
        bool sees_unread_requests; /* and may supply their claims */
        bool may_authorize, may_redirect;
    } hooks;
    struct {
        bool enabled;
        enum log_format format; /* the telemetry feature fills in this and the style */
        struct log_style style;
    } log;
    struct config_metrics metrics;
    struct config_limits limits;
    struct config_strings enabled_labels;

    struct config_subgraph all;
    VEC(struct config_subgraph *) named_subgraphs;
    struct map subgraphs_by_name;
    VEC(struct config_warning) warnings;
};

/* Whether two paths differ in no more than a final slash, which clients of Rails and Express often add. */
bool path_equal(struct str a, struct str b);

/* A pattern starts with a slash. A final one makes no difference here either. */
bool path_pattern_is_valid(struct str pattern);
bool path_pattern_matches(struct str pattern, struct str path);

static inline bool config_is_graphql_path(const struct config *config, struct str path)
{
    if (!config->path.ptr)
        return path_equal(path, STR("/graphql")) || str_equal(path, STR("/"));
    if (str_equal(path, config->path))
        return true;
    /* A wildcard leaves these two their paths. */
    const struct config_metrics *metrics = &config->metrics;
    return path_pattern_matches(config->path, path) &&
           !(config->health.enabled && path_equal(path, config->health.path)) &&
           !(metrics->enabled && metrics->place == CONFIG_METRICS_ON_MAIN && path_equal(path, metrics->path));
}

/* Never NULL: a subgraph that the file does not name gets `all`. */
static inline const struct config_subgraph *config_subgraph(const struct config *config, struct str name)
{
    const struct config_subgraph *named = map_get(&config->subgraphs_by_name, NULL, name);
    return named ? named : &config->all;
}

#define CONFIG_LISTEN_FORMS "HOST:PORT, [IPV6]:PORT or the path of a unix socket"

/* Checks the form only. */
bool config_is_listen_address(struct str text);

/* Two addresses with port 0 ask for two ports. */
bool config_is_same_listener(struct str a, struct str b);

/* What the command line says, which beats the file. Zeroed, it changes nothing. */
struct config_overrides {
    const char *listen;
    const char *default_listen; /* for a file that sets none */
    uint32_t workers;
    bool dev;
    struct input_store *store;  /* where `${file...}` is read; if NULL, straight from the file */
    struct buffer *more_faults; /* if set, it gets a `struct diag` for each fault after the first */
};

/* `features` are the tables besides the core's, and end with NULL. Empty text gives the defaults, and
 * `overrides` may be NULL. Reads the variables and files that the text refers to, so it blocks. Copies what
 * it needs. Returns NULL with `diag` filled. Needs no guard. */
struct config *config_load(struct str yaml, const struct settings_table *const *features,
                           const struct config_overrides *overrides, struct diag *diag);

void config_free(struct config *config); /* Accepts NULL. */

/* Adds a warning to the config for each subgraph and override label that it names and the supergraph lacks,
 * since the two files may be rolled out apart. But if the block of such a subgraph restricts what `all`
 * allows, it fails, as `config_run` does. */
bool config_cross_check(struct config *config, const struct schema *schema, struct diag *diag,
                        struct buffer *more_faults);

/* Gives `next` the running value of each setting that waits for a restart, with a warning if it had another.
 * Returns false, with `diag` filled, if `next` must not serve at all without one, or if it has a fault in an
 * optional part that `running` had not. */
bool config_succeed(struct config *next, const struct config *running, struct diag *diag);

/* The keys as a JSON Schema (draft 7) for editors, or else as the page docs/settings.md. */
void config_describe(const struct settings_table *const *features, bool as_json_schema, struct buffer *out);

#endif
