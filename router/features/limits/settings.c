#include "router/features/limits/settings.h"

static const struct setting rate_rows[] = {
    { "capacity", &setting_count, IN(struct config_rate, capacity), "The most requests in one `interval`.",
      .min = "1", .needs = "interval" },
    { "interval", &setting_duration, IN(struct config_rate, interval_ms),
      "The length of the window in which requests are counted.", .min = "1ms", .needs = "capacity" },
    { 0 },
};

static const struct setting_type rate = { SETTING_MAPPING, .rows = rate_rows };
static const struct setting_type client_header = { SETTING_TEXT, "header name", "the name of a header",
                                                   .is_valid = http_is_token };

static const struct setting client_key_rows[] = {
    { "header", &client_header, IN(struct config_client_key, header),
      "The header that names the client. Requests without it count as one client.", .needs = "capacity" },
    { "claim", &setting_string, IN(struct config_client_key, claim),
      "The claim that names the client, in place of a header.", .needs = "capacity" },
    { "client_ip", &setting_boolean, IN(struct config_client_key, is_address),
      "Tell clients apart by [their address](clients.md#the-address), instead of a header or a claim.",
      .needs = "capacity" },
    { 0 },
};

static const struct setting_type client_key = { SETTING_MAPPING, .rows = client_key_rows };

#define ROUTER "traffic_shaping.router."
#define IN_SETTINGS(member) IN(struct limit_settings, member)

static const struct setting rows[] = {
    { "limits.router.max_depth", &setting_bound, IN_SETTINGS(max_depth),
      "The deepest nesting of fields in an operation." },
    { "limits.router.max_height", &setting_bound, IN_SETTINGS(max_height),
      "The most fields in an operation, not counting aliased duplicates." },
    { "limits.router.max_aliases", &setting_bound, IN_SETTINGS(max_aliases),
      "The most aliased fields in an operation." },
    { "limits.router.max_root_fields", &setting_bound, IN_SETTINGS(max_root_fields),
      "The most root fields in an operation, counting each alias." },
    { "limits.router.warn_only", &setting_boolean, IN_SETTINGS(warn_only),
      "Log an operation that exceeds `max_depth`, `max_height`, `max_aliases` or `max_root_fields`, but run "
      "it.",
      .default_value = "false" },
    { "forbid_mutations", &setting_boolean, IN_SETTINGS(forbid_mutations), "Refuse every mutation.",
      .default_value = "false" },
    { ROUTER "global_rate_limit", &rate, IN_SETTINGS(global), "Limits all requests. Past it, they get 503." },
    { ROUTER "client_rate_limit", &rate, IN_SETTINGS(client), "Limits the requests of one client." },
    { ROUTER "client_rate_limit", &client_key, IN_SETTINGS(client_key) },
    { ROUTER "client_concurrency_limit.capacity", &setting_count, IN_SETTINGS(client_concurrency),
      "The most requests of one client in flight.", .min = "1" },
    { ROUTER "client_concurrency_limit", &client_key, IN_SETTINGS(concurrency_key) },
    { ROUTER "max_tracked_clients", &setting_count, IN_SETTINGS(max_clients),
      "How many clients `client_rate_limit` and `client_concurrency_limit` each track. Further clients share "
      "one allowance.",
      .default_value = "100000", .min = "1", .max = "100000000" },
    { "traffic_shaping.{all}.global_rate_limit", &rate, IN(struct subgraph_limits, rate),
      "Limits the fetches from the subgraph. Past it, they fail." },
    { "traffic_shaping.{all}.concurrency_limit", &setting_count,
      IN(struct subgraph_limits, max_fetches_in_flight),
      "The most fetches in flight or queued, over all workers, past which they fail. 0 is no limit.",
      .default_value = "0" },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("", "preview_operation_limits", "limits.router") },
    { MOVED("limits", "max_aliases", "router.max_aliases") },
    { MOVED("limits", "max_depth", "router.max_depth") },
    { MOVED("limits", "max_height", "router.max_height") },
    { MOVED("limits", "max_root_fields", "router.max_root_fields") },
    { MOVED("limits", "warn_only", "router.warn_only") },
    { 0 },
};

static void check_client_key(struct config_reader *reader, const char *path,
                             const struct config_client_key *key)
{
    const struct config_node *block = config_find(reader->root, path);
    if (!config_find(block, "capacity") || config_has_fault(reader, path))
        return;
    if ((key->header.ptr != NULL) + (key->claim.len > 0) + key->is_address != 1)
        config_note_fault(reader, block->offset,
                          "%s takes either \"header\" or \"claim\", or else \"client_ip: true\".", path);
    if (key->claim.len > 0 && !config_has_fault(reader, "authentication") &&
        !config_find(reader->root, "coprocessor.router.request") &&
        config_is_empty(config_find(reader->root, "authentication.router.jwt.jwks")) &&
        !config_find(reader->root, "authentication.router.external"))
        config_note_fault(reader, block->offset,
                          "%s.claim needs authentication.router.jwt or authentication.router.external, or no "
                          "request has claims.",
                          path);
}

static void finish(struct config_reader *reader)
{
    const struct limit_settings *rates = limit_settings(reader->config);
    check_client_key(reader, ROUTER "client_rate_limit", &rates->client_key);
    check_client_key(reader, ROUTER "client_concurrency_limit", &rates->concurrency_key);
}

static void refuse_restrictions(struct config_reader *reader, const struct config_subgraph *unknown)
{
    const struct subgraph_limits *own = limit_settings_for(unknown);
    const struct subgraph_limits *all = limit_settings_for(&reader->config->all);
    if (config_is_lower(own->rate.capacity, all->rate.capacity) ||
        (uint64_t)own->rate.capacity * all->rate.interval_ms <
            (uint64_t)all->rate.capacity * own->rate.interval_ms)
        config_refuse_restriction(reader, unknown, "traffic_shaping", ".global_rate_limit");
    if (config_is_lower(own->max_fetches_in_flight, all->max_fetches_in_flight))
        config_refuse_restriction(reader, unknown, "traffic_shaping", ".concurrency_limit");
}

struct settings_table limits_table = { "Operation limits and rate limits",
                                       rows,
                                       moves,
                                       .finish = finish,
                                       .refuse_restrictions = refuse_restrictions,
                                       .size = sizeof(struct limit_settings),
                                       .subgraph_size = sizeof(struct subgraph_limits) };
