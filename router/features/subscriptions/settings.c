#include "router/features/subscriptions/settings.h"

#include "base/list.h"
#include "net/client/url.h"

static bool is_target(struct str text)
{
    return text.len > 0 && !strstr(text.ptr, "://") && config_is_visible_ascii(text, "#");
}

static struct str without_last_slashes(struct config_reader *reader, struct str text)
{
    while (str_ends_with(text, STR("/")))
        text.len--;
    return arena_copy(&reader->config->arena, text);
}

static void check_public_url(struct config_reader *reader, void *value)
{
    struct str url = str_trim(*(struct str *)value);
    if (str_lower_char(url.ptr[0]) != 'h' || strpbrk(url.ptr, "?#"))
        config_fail_expecting(reader, reader->node, "an http:// or https:// URL without a query",
                              (struct str){ 0 });
    *(struct str *)value = without_last_slashes(reader, url);
}

static void decide_sharing(struct config_reader *reader, void *value)
{
    (void)reader;
    CONTAINER_OF(value, struct config_sharing, enabled)->is_decided = true;
}

static const struct setting_type heartbeat = { SETTING_DURATION,
                                               .expected = "enabled, disabled or a duration such as 10s",
                                               .words = "enabled=5s|disabled=0" };
static const struct setting_type target = { SETTING_TEXT, "path", "a path such as /ws",
                                            .is_valid = is_target };
static const struct setting_type public_url = { SETTING_TEXT, "URL", .check = url_check,
                                                .after = check_public_url };
static const struct setting_type sharing = { SETTING_BOOLEAN, .after = decide_sharing };

#define IN_PASSTHROUGH(member) IN(struct config_passthrough, member)

static const struct setting passthrough_rows[] = {
    { "protocol", &setting_choice, IN_PASSTHROUGH(protocol),
      "`graphql_ws` is the subprotocol `graphql-transport-ws`, and `graphql_transport_ws` the legacy "
      "`graphql-ws`.",
      .default_value = "graphql_ws", .choices = "graphql_ws|graphql_transport_ws|sse|actioncable" },
    { "path", &target, IN_PASSTHROUGH(path),
      "Replaces the path of the subgraph's URL. For `actioncable`, `/cable` if it is unset." },
    { "heartbeat_interval", &heartbeat, IN_PASSTHROUGH(heartbeat_ms),
      "How often a WebSocket is pinged, or an event stream must send something; `enabled` is 5s.",
      .default_value = "disabled", .min = "1ms", .max = "24h", .lowers_to_max = true },
    { "channel", &setting_string, IN_PASSTHROUGH(channel),
      "The ActionCable channel that executes operations.", .default_value = "GraphqlChannel" },
    { "forward_connection_init", &setting_boolean, IN_PASSTHROUGH(forwards_connection_init),
      "Pass a WebSocket client's `connection_init` payload on to the subgraph. Header rules do not filter "
      "it.",
      .default_value = "false" },
    { 0 },
};

static const struct setting_type passthrough = { SETTING_MAPPING, .rows = passthrough_rows };

#define SHARING "subscription.deduplication."
#define PASSTHROUGH "subscription.mode.passthrough."
#define CALLBACK "subscription.mode.callback."
#define IN_SETTINGS(member) IN(struct config_subscription, member)

static const struct setting rows[] = {
    { "subscription.enabled", &setting_boolean, IN_SETTINGS(enabled), "Whether subscriptions are served.",
      .default_value = "true" },
    { "subscription.max_opened_subscriptions", &setting_count, IN_SETTINGS(max_opened),
      "The most subscriptions of clients at once, over all workers.", .default_value = "2147483647" },
    { "subscription.queue_capacity", &setting_count, IN_SETTINGS(queue_capacity),
      "How many events may wait for a client that is behind, before it is cut off.", .default_value = "128",
      .min = "1", .max = "1000000", .lowers_to_max = true },
    { "subscription.max_lifetime", &setting_duration, IN_SETTINGS(max_lifetime_ms),
      "How long a client's subscription may last. If it is unset, there is no limit.", .min = "1ms" },
    { SHARING "{all}.enabled", &sharing, IN(struct subgraph_subscriptions, sharing.enabled),
      "Equal subscriptions share one subscription to the subgraph. If unset, `ignore_auth_context` or "
      "`ignored_headers` turns this on." },
    { SHARING "{all}.ignore_auth_context", &setting_boolean,
      IN(struct subgraph_subscriptions, sharing.ignores_claims),
      "Let callers share a subscription even if their verified claims differ.", .default_value = "false" },
    { SHARING "{all}.ignored_headers", &setting_strings,
      IN(struct subgraph_subscriptions, sharing.ignored_headers),
      "Headers to the subgraph that may differ between subscriptions that share." },
    { PASSTHROUGH "all", &passthrough, IN_SETTINGS(passthrough) },
    { PASSTHROUGH "subgraphs.{name}", &passthrough, IN(struct subgraph_subscriptions, passthrough),
      "One subgraph's settings. As in Apollo Router, they do not inherit from `all`." },
    { CALLBACK "public_url", &public_url, IN_SETTINGS(callback.public_url),
      "The URL at which subgraphs reach `path`. It must lead to this router process, not to a load "
      "balancer." },
    { CALLBACK "listen", &setting_listen_address, IN_SETTINGS(callback.listen),
      "A listener for callbacks. If it is unset, the main one takes them.", .needs = "public_url",
      .change = SETTING_CHANGE_REFUSES },
    { CALLBACK "path", &setting_http_path, IN_SETTINGS(callback.path),
      "Callbacks arrive at this path, followed by `/` and an ID.", .default_value = "/callback",
      .needs = "public_url" },
    { CALLBACK "heartbeat_interval", &heartbeat, IN_SETTINGS(callback.heartbeat_ms),
      "How often a subgraph must send a `check`; `enabled` is 5s. Three missed ones end the subscription.",
      .default_value = "enabled", .min = "1ms", .max = "24h", .lowers_to_max = true, .needs = "public_url" },
    { CALLBACK "subgraphs", &setting_strings, IN_SETTINGS(callback.subgraphs),
      "The subgraphs that use callbacks; all, if it is empty. A `passthrough` block takes precedence.",
      .needs = "public_url" },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("subscription.mode", "preview_callback", "callback") },
    { MOVED("subscription.deduplication", "enabled", "all.enabled") },
    { MOVED("subscription.deduplication", "ignored_headers", "all.ignored_headers") },
    { MOVED("subscription", "enable_deduplication", "deduplication.all.enabled") },
    { OPTIONAL("subscription.deduplication.{all}.ignore_auth_context", HAS_DEFAULT) },
    { 0 },
};

static void finish(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct config_subscription *subscription = subscription_settings(config);
    const struct config_node *all = config_find(reader->root, PASSTHROUGH "all");
    const struct config_node *named = config_find(reader->root, PASSTHROUGH "subgraphs");

    subscription->callback.path = without_last_slashes(reader, subscription->callback.path);
    subscription->passes_all_through = all != NULL;
    if (all && subscription->callback.public_url.ptr)
        config_warn(reader, all->offset,
                    "subscription.mode.passthrough.all comes before subscription.mode.callback, so no "
                    "subgraph uses callbacks. Name the others under passthrough.subgraphs.");

    if (!named)
        return;
    struct str *names = ARENA_ARRAY(&config->arena, struct str, named->entries.count);
    VEC_EACH (entry, named->entries)
        names[entry_index] = arena_copy(&config->arena, entry.key);
    subscription->passed_through = (struct config_strings){ names, named->entries.count };
}

const struct config_passthrough *config_passthrough(const struct config *config, struct str subgraph)
{
    const struct config_subscription *subscription = subscription_settings(config);
    if (config_strings_contain(subscription->passed_through, subgraph))
        return &subscription_settings_for(config_subgraph(config, subgraph))->passthrough;
    struct config_strings called_back = subscription->callback.subgraphs;
    bool calls_back = subscription->callback.public_url.ptr && !subscription->passes_all_through &&
                      (called_back.count == 0 || config_strings_contain(called_back, subgraph));
    return calls_back ? NULL : &subscription->passthrough;
}

bool config_shares(const struct config_sharing *settings)
{
    return settings->is_decided ? settings->enabled
                                : settings->ignores_claims || settings->ignored_headers.count > 0;
}

static void cross_check(struct config_reader *reader, const struct schema *schema)
{
    (void)schema;
    VEC_EACH (name, subscription_settings(reader->config)->callback.subgraphs)
        config_check_name(reader, "subgraph", name, DIAG_NO_OFFSET, reader->subgraphs);
}

static bool shares_less(const struct config_sharing *own, const struct config_sharing *all)
{
    return config_shares(all) &&
           (!config_shares(own) || (all->ignores_claims && !own->ignores_claims) ||
            config_count_shared(all->ignored_headers, own->ignored_headers) < all->ignored_headers.count);
}

static void refuse_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config_subscription *subscription = subscription_settings(reader->config);
    if (shares_less(&subscription_settings_for(own)->sharing,
                    &subscription_settings_for(&reader->config->all)->sharing))
        config_refuse_restriction(reader, own, "subscription.deduplication", "");
    if (subscription->passthrough.forwards_connection_init &&
        !subscription_settings_for(own)->passthrough.forwards_connection_init &&
        config_strings_contain(subscription->passed_through, own->name))
        config_refuse_restriction(reader, own, "subscription.mode.passthrough", "");
}

struct settings_table subscriptions_table = { "Subscriptions",
                                              rows,
                                              moves,
                                              .finish = finish,
                                              .cross_check = cross_check,
                                              .refuse_restrictions = refuse_restrictions,
                                              .size = sizeof(struct config_subscription),
                                              .subgraph_size = sizeof(struct subgraph_subscriptions) };
