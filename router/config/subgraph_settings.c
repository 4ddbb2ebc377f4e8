/* The core's settings for subgraphs: traffic, TLS (with the listener's), what clients see of errors, and the
 * rules by which answers are shared. */
#include "router/config/keys.h"
#include "schema/schema.h"

/* Traffic */

/* Apollo Router also has Brotli. A subgraph that reads it reads plain requests too. */
static const struct config_node *without_brotli(struct config_reader *reader, const struct config_node *node)
{
    static const struct config_node identity = { NODE_SCALAR, .text = STR_INIT("identity") };
    if (node->kind != NODE_SCALAR || !str_equal(config_expand(reader, node), STR("br")))
        return node;
    config_warn(reader, node->offset, "%.*s: br is not supported, so requests are not compressed.",
                STR_ARG(reader->path));
    return &identity;
}

static const struct setting_type compression = { SETTING_CHOICE, .before = without_brotli };

static const struct setting traffic_rows[] = {
    { "override_subgraph_url.{name}", &setting_url, IN_SUBGRAPH(url),
      "Replaces the URL in the supergraph: `http://`, `https://` or `unix:///socket`." },
    { "traffic_shaping.{all}.timeout", &setting_duration, IN_SUBGRAPH(timeout_ms),
      "The time for one fetch, with its wait for a connection and its retries.", .default_value = "30s",
      .min = "1ms" },
    { "traffic_shaping.{all}.restart_grace", &setting_duration, IN_SUBGRAPH(restart_grace_ms),
      "How long fetches wait for a subgraph that has just stopped accepting connections. 0s turns this off.",
      .default_value = "2s" },
    { "traffic_shaping.{all}.connection_reuse", &setting_choice, IN_SUBGRAPH(connection_reuse),
      "Whether connections are kept alive. `auto` keeps them unless they would tie up all workers of a "
      "prefork server.",
      .default_value = "auto", .choices = "auto|always|never" },
    { "traffic_shaping.{all}.max_connections", &setting_count, IN_SUBGRAPH(max_connections),
      "The most connections to the subgraph, over all workers; fetches queue for them. 0 is no limit.",
      .default_value = "0" },
    { "traffic_shaping.{all}.pool_idle_timeout", &setting_duration, IN_SUBGRAPH(pool_idle_timeout_ms),
      "How long an idle connection is kept.", .default_value = "15s" },
    { "traffic_shaping.{all}.max_connection_age", &setting_duration, IN_SUBGRAPH(max_connection_age_ms),
      "The age at which a connection is retired, so that new servers behind one address get traffic. 0s is "
      "no limit.",
      .default_value = "1m" },
    { "traffic_shaping.{all}.http_client", &setting_choice, IN_SUBGRAPH(http_client),
      "`curl` uses libcurl for any URL; `auto` only for proxies.", .default_value = "auto",
      .choices = "auto|curl" },
    { "traffic_shaping.{all}.experimental_http2", &setting_choice, IN_SUBGRAPH(http2),
      "`enable` uses HTTP/2 where TLS negotiates it; `http2only` also speaks it in clear text.",
      .default_value = "enable", .choices = "enable|disable|http2only" },
    { "traffic_shaping.{all}.experimental_http2_keep_alive_interval", &setting_duration,
      IN_SUBGRAPH(ping_interval_ms),
      "An HTTP/2 connection that has been silent for this long is pinged. 0s is never.",
      .default_value = "10s" },
    { "traffic_shaping.{all}.experimental_http2_keep_alive_timeout", &setting_duration,
      IN_SUBGRAPH(ping_timeout_ms),
      "An HTTP/2 connection is closed if it stays silent for this long after a ping.",
      .default_value = "20s" },
    { "traffic_shaping.{all}.dns_resolution_strategy", &setting_choice, IN_SUBGRAPH(dns_resolution_strategy),
      "Which of a host's addresses are used.", .default_value = "ipv4_then_ipv6",
      .choices = "ipv4_then_ipv6|ipv6_then_ipv4|ipv4_only|ipv6_only|ipv4_and_ipv6" },
    { "traffic_shaping.{all}.compression", &compression, IN_SUBGRAPH(compression),
      "How requests to the subgraph are compressed. Starman and Puma cannot read compressed requests.",
      .default_value = "identity", .choices = "identity|gzip|deflate|zstd" },
    { "traffic_shaping.{all}.proxy", &setting_proxy_url, IN_SUBGRAPH(proxy),
      "The proxy to go through. Proxy variables in the environment are never used." },
    { "traffic_shaping.{all}.batch_entity_fetches", &setting_boolean, IN_SUBGRAPH(batch_entity_fetches),
      "Send the entity fetches of one step of a query plan as one request. See [Entity "
      "fetches](subgraphs.md#entity-fetches).",
      .default_value = "true" },
    { "traffic_shaping.{all}.verify_entity_keys", &setting_boolean, IN_SUBGRAPH(verify_entity_keys),
      "Also ask for each entity's key, so that entities that come back in the wrong order can be matched.",
      .default_value = "true" },
    { "traffic_shaping.{all}.ignored_headers", &setting_header_names, IN_SUBGRAPH(ignored_headers),
      "Headers to the subgraph that are ignored when fetches are compared for sharing, merging or caching." },
    { "traffic_shaping.{all}.retry.max_attempts", &setting_count, IN_SUBGRAPH(retry.max_attempts),
      "Attempts for a query, the first included. A mutation is retried only if it never arrived.",
      .default_value = "1", .min = "1", .max = "100" },
    { "traffic_shaping.{all}.retry.backoff", &setting_duration, IN_SUBGRAPH(retry.backoff_ms),
      "The wait before the first retry; later ones wait longer.", .default_value = "50ms", .max = "1h" },
    { "traffic_shaping.{all}.circuit_breaker.failures", &setting_count, IN_SUBGRAPH(circuit_breaker.failures),
      "After this many failures in a row, fetches fail at once; 0 is no breaker.", .default_value = "0" },
    { "traffic_shaping.{all}.circuit_breaker.open_for", &setting_duration,
      IN_SUBGRAPH(circuit_breaker.open_for_ms),
      "How long the circuit breaker stays open before the subgraph is tried again.", .default_value = "10s",
      .min = "1ms" },
    { IGNORED("traffic_shaping.connector", "connectors are not implemented") },
    { IGNORED("traffic_shaping.deduplicate_variables", "representations are always de-duplicated") },
    { IGNORED("traffic_shaping.{all}.experimental_retry", "the present key is retry") },
    { 0 },
};

static const struct config_move traffic_moves[] = {
    { RETIRED("traffic_shaping.{all}", "experimental_enable_http2", "experimental_http2"),
      .way = MOVE_DROPPED },
    { OPTIONAL("traffic_shaping.{all}.experimental_http2_keep_alive_interval", HAS_DEFAULT) },
    { OPTIONAL("traffic_shaping.{all}.experimental_http2_keep_alive_timeout", HAS_DEFAULT) },
    { 0 },
};

static void refuse_traffic_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config_subgraph *all = &reader->config->all;
    if (own->retry.max_attempts == 1 && all->retry.max_attempts > 1)
        config_refuse_restriction(reader, own, "traffic_shaping", ".retry");
    if (config_count_shared(all->ignored_headers, own->ignored_headers) < all->ignored_headers.count)
        config_refuse_restriction(reader, own, "traffic_shaping", ".ignored_headers");
    if (own->verify_entity_keys > all->verify_entity_keys)
        config_refuse_restriction(reader, own, "traffic_shaping", ".verify_entity_keys");
}

const struct settings_table traffic_table = { "Subgraph traffic", traffic_rows, traffic_moves,
                                              .refuse_restrictions = refuse_traffic_restrictions };

/* TLS */

static const struct setting tls_rows[] = {
    { "tls.supergraph.certificate", &setting_certificates, IN_CONFIG(tls.certificate),
      "The router's certificate. With one, the main listener serves only TLS.", .needs = "key" },
    { "tls.supergraph.certificate_chain", &setting_intermediates, IN_CONFIG(tls.certificate_chain),
      "Intermediate certificates to send with the router's certificate.", .needs = "certificate" },
    { "tls.supergraph.key", &setting_private_key, IN_CONFIG(tls.key), "The private key of that certificate.",
      .needs = "certificate" },
    { "tls.supergraph.client_authentication.certificate_authorities", &setting_certificates,
      IN_CONFIG(tls.client_authorities),
      "Ask clients for a certificate, and accept those that these authorities have issued." },
    { "tls.supergraph.client_authentication.required", &setting_boolean,
      IN_CONFIG(tls.requires_client_certificate),
      "Refuse a client that has no certificate. A bad one is always refused.", .default_value = "true",
      .needs = "certificate_authorities" },
    { "tls.subgraph.{all}.certificate_authorities", &setting_certificates,
      IN_SUBGRAPH(tls.certificate_authorities),
      "The certificate authorities to trust, instead of the system's." },
    { "tls.subgraph.{all}.client_authentication.certificate_chain", &setting_certificates,
      IN_SUBGRAPH(tls.certificate_chain), "The router's client certificate, then any intermediate ones.",
      .needs = "key" },
    { "tls.subgraph.{all}.client_authentication.key", &setting_private_key, IN_SUBGRAPH(tls.key),
      "The private key of that certificate.", .needs = "certificate_chain" },
    { "tls.subgraph.{all}.insecure_skip_verify", &setting_boolean, IN_SUBGRAPH(tls.insecure_skip_verify),
      "Accept any certificate, so that anyone on the path can pose as the subgraph.",
      .default_value = "false" },
    { REFUSED("tls.connector", "connectors are not implemented") },
    { 0 },
};

/* What no single key shows, such as that the key is another certificate's. */
static void check_server_tls(struct config_reader *reader)
{
    const struct config_node *block = config_find(reader->root, "tls.supergraph");
    const struct tls_options *options = &reader->config->tls;
    if (config_is_empty(block) || config_has_fault(reader, "tls.supergraph"))
        return;
    if (!options->key.ptr)
        config_fail(reader, block->offset, "tls.supergraph needs \"certificate\" and \"key\".");
    if (config_find(block, "client_authentication") && !options->client_authorities.ptr)
        config_fail(reader, block->offset,
                    "tls.supergraph.client_authentication needs \"certificate_authorities\".");
    struct diag diag;
    struct ssl_ctx_st *context = tls_context_create(options, &diag);
    if (!context)
        config_fail(reader, block->offset, "tls.supergraph cannot be used. %s", diag.message);
    tls_context_free(context);
}

static void refuse_tls_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config_subgraph *all = &reader->config->all;
    if (own->tls.insecure_skip_verify < all->tls.insecure_skip_verify)
        config_refuse_restriction(reader, own, "tls.subgraph", ".insecure_skip_verify");
    if (!str_equal(own->tls.certificate_authorities, all->tls.certificate_authorities))
        config_refuse_restriction(reader, own, "tls.subgraph", ".certificate_authorities");
}

const struct settings_table tls_table = { "TLS", tls_rows, .finish = check_server_tls,
                                          .refuse_restrictions = refuse_tls_restrictions };

/* Errors */

/* An error policy as the file has it. The items of a list that is not given are NULL. */
struct error_keys {
    enum { REDACTS_NO_MESSAGE, REDACTS_EVERY_MESSAGE, REDACTS_UNLESS_CODE } redaction;
    struct config_strings allowed, denied, excluded;
};

static void read_redaction(struct config_reader *reader, const void *from, void *to)
{
    static const char *const words[] = { "false", "true", "unless_code" };
    struct str word = str_trim(*(const struct str *)from);
    unsigned *redaction = to;
    for (*redaction = 0; *redaction < COUNT_OF(words); ++*redaction)
        if (str_equal_ignoring_case(word, str_from(words[*redaction])))
            return;
    config_fail_expecting(reader, reader->node, "true or false, or unless_code", word);
}

static const struct setting_type redaction = { SETTING_TEXT, "boolean or `unless_code`",
                                               .convert = read_redaction };

static const struct setting error_key_rows[] = {
    { "redact_message", &redaction, IN(struct error_keys, redaction),
      "Hide the errors' messages. `unless_code` shows those that have a code other than "
      "`INTERNAL_SERVER_ERROR`." },
    { "allow_extensions_keys", &setting_strings, IN(struct error_keys, allowed),
      "Show clients only these members of the errors' `extensions`." },
    { "deny_extensions_keys", &setting_strings, IN(struct error_keys, denied),
      "Show clients all members of the errors' `extensions` except these. Use it instead of "
      "`allow_extensions_keys`." },
    { "exclude_global_keys", &setting_strings, IN(struct error_keys, excluded),
      "Keys from the list under `all` that this subgraph's list does not inherit." },
    { 0 },
};

/* A subgraph's list extends the one under `all` if it is of the same kind, and otherwise replaces it. */
static void convert_error_keys(struct config_reader *reader, const void *from, void *to)
{
    const struct error_keys *given = from;
    struct error_policy *policy = to;
    if (config_find(reader->node, "redact_message")) {
        policy->shows_message = given->redaction == REDACTS_NO_MESSAGE;
        policy->shows_coded = given->redaction == REDACTS_UNLESS_CODE;
    }
    if (given->allowed.items && given->denied.items)
        config_fail(reader, config_offset(reader->node, "deny_extensions_keys"),
                    "%.*s takes allow_extensions_keys or deny_extensions_keys, not both.",
                    STR_ARG(reader->path));
    struct config_strings inherited = { policy->extension_keys, policy->extension_key_count };
    if (policy->shows_extensions ? given->allowed.items : given->denied.items) {
        policy->shows_extensions = !policy->shows_extensions;
        inherited.count = 0;
    }

    struct config_strings own = given->allowed.items ? given->allowed : given->denied;
    guard_spend((int64_t)inherited.count * (given->excluded.count + (int64_t)sizeof(struct str)));
    struct str *keys = ARENA_ARRAY(&reader->config->arena, struct str, inherited.count + own.count);
    policy->extension_keys = keys;
    policy->extension_key_count = 0;
    VEC_EACH (key, inherited)
        if (!config_strings_contain(given->excluded, key))
            keys[policy->extension_key_count++] = key;
    VEC_EACH (key, own)
        keys[policy->extension_key_count++] = key;
}

static void convert_all_or_nothing(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    bool shows = *(const bool *)from;
    *(struct error_policy *)to = (struct error_policy){ .shows_message = shows, .shows_extensions = shows };
}

static const struct setting_type error_keys = { SETTING_MAPPING, .size = sizeof(struct error_keys),
                                                .rows = error_key_rows, .convert = convert_error_keys };
static const struct setting_type all_or_nothing = { SETTING_BOOLEAN, .convert = convert_all_or_nothing };
static const struct setting_type error_policy = { SETTING_FORMS, "boolean or mapping",
                                                  .forms = { &error_keys, &all_or_nothing } };

static const struct setting error_rows[] = {
    { "include_subgraph_errors.{all}", &error_policy, IN_SUBGRAPH(errors),
      "What clients see of a subgraph's errors. See [Subgraph errors](configuration.md#subgraph-errors).",
      .default_value = "false", .dev_value = "true" },
    { "supergraph.enable_result_coercion_errors", &setting_boolean, IN_CONFIG(reports_coercion_errors),
      "Values that break the schema are reported in `errors`; if false, in `extensions.valueCompletion`.",
      .default_value = "true" },
    { "supergraph.redact_query_validation_errors", &setting_boolean, IN_CONFIG(redacts_validation_errors),
      "Say only `invalid query` of an operation that fails validation.", .default_value = "false" },
    { 0 },
};

static bool hides_more(struct error_policy own, struct error_policy all)
{
    struct config_strings own_keys = { own.extension_keys, own.extension_key_count };
    struct config_strings all_keys = { all.extension_keys, all.extension_key_count };
    if (!own.shows_message && (all.shows_message || all.shows_coded > own.shows_coded))
        return true;
    if (all.shows_extensions)
        return !own.shows_extensions || config_count_shared(own_keys, all_keys) < own_keys.count;
    return config_count_shared(all_keys, own_keys) != (own.shows_extensions ? 0 : all_keys.count);
}

static void refuse_error_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    if (hides_more(own->errors, reader->config->all.errors))
        config_refuse_restriction(reader, own, "include_subgraph_errors", "");
}

const struct settings_table errors_table = { "Errors", error_rows,
                                             .refuse_restrictions = refuse_error_restrictions };

/* The rules of the response cache, which the planner and the merging of fetches need too */

static void convert_ttl(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    uint64_t ttl_ms = *(const uint64_t *)from;
    *(struct config_bound *)to = (struct config_bound){ true, (uint32_t)ttl_ms };
}

static void convert_scope(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(enum config_scope *)to = *(const uint64_t *)from ? CONFIG_SCOPE_PUBLIC : CONFIG_SCOPE_PRIVATE;
}

static bool is_name(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!is_name_character(text.ptr[i]))
            return false;
    return text.len > 0;
}

static void split_rule_name(struct config_reader *reader, void *value)
{
    struct config_rule *rule = value;
    rule->offset = reader->node->offset;
    rule->field = rule->name;
    rule->type = str_cut(&rule->field, '.');
    if (!is_name(rule->type) || (rule->type.len < rule->name.len && !is_name(rule->field)))
        config_fail(reader, rule->offset, "A rule is named Type or Type.field, and %s is neither.",
                    config_quote(reader->scratch, rule->name));
}

static const struct setting_type rule_ttl = { SETTING_DURATION, .convert = convert_ttl };
static const struct setting_type rule_scope = { SETTING_CHOICE, .convert = convert_scope };
static const struct setting_type type_names = { SETTING_LIST, "string or list", .item = &setting_string,
                                                .takes_one = true };

static const struct setting rule_rows[] = {
    { "ttl", &rule_ttl, IN(struct config_rule, ttl_ms),
      "How long answers for the type or field are cached. With `0s` they are not cached.", .max = "1000h" },
    { "scope", &rule_scope, IN(struct config_rule, scope),
      "With `public`, one caller's answer is served to every caller, and the subgraph's own login check does "
      "not run. If unset, `private`.",
      .choices = "private|public" },
    { "evicts", &type_names, IN(struct config_rule, evicts),
      "For a mutation field: the types whose entries it evicts, besides those that it returns." },
    { 0 },
};

static const struct setting_type cache_rule = { SETTING_MAPPING, .size = sizeof(struct config_rule),
                                                .rows = rule_rows, .after = split_rule_name };
static const struct setting_type cache_rules = { SETTING_BY_NAME,
                                                 .expected = "a mapping from Type or Type.field",
                                                 .item = &cache_rule, .extends = true };

static const struct setting cache_rule_rows[] = {
    { "response_cache.enabled", &setting_boolean, IN_CONFIG(caches_responses),
      "Cache the answers of subgraphs. See [Caching](caching.md).", .default_value = "false" },
    { "response_cache.subgraph.{all}.enabled", &setting_boolean, IN_SUBGRAPH(cache.enabled),
      "Cache this subgraph's answers, if `response_cache.enabled` is true.", .default_value = "true" },
    { "response_cache.subgraph.{all}.rules", &cache_rules, IN_SUBGRAPH(cache.rules),
      "Lifetimes and scopes, by `Type` or `Type.field`. What no rule covers follows `Cache-Control`." },
    { 0 },
};

static void check_rule(struct config_reader *reader, const struct schema *schema,
                       const struct config_rule *rule, struct config_strings types)
{
    VEC_EACH (evicted, rule->evicts)
        config_check_name(reader, "type", evicted, rule->offset, types);
    if (!config_check_name(reader, "type", rule->type, rule->offset, types) || rule->field.len == 0)
        return;
    VEC(struct str) fields = { 0 };
    VEC_EACH (field, schema_find_type(schema, rule->type)->fields)
        VEC_PUSH(
            reader->scratch, fields,
            arena_format(reader->scratch, "%.*s.%.*s", STR_ARG(rule->type), STR_ARG(field->element.name)));
    config_check_name(reader, "field", rule->name, rule->offset,
                      (struct config_strings){ fields.items, fields.count });
}

static void check_rules(struct config_reader *reader, const struct schema *schema)
{
    VEC(struct str) names = { 0 };
    VEC_EACH (type, schema->types)
        VEC_PUSH(reader->scratch, names, type->element.name);
    const struct config_strings types = { names.items, names.count };
    const struct config_subgraph *all = &reader->config->all;
    VEC_EACH (rule, all->cache.rules)
        check_rule(reader, schema, &rule, types);
    VEC_EACH (named, reader->config->named_subgraphs)
        for (uint32_t i = all->cache.rules.count; i < named->cache.rules.count; i++)
            check_rule(reader, schema, &named->cache.rules.items[i], types);
}

static void refuse_cache_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config_subgraph *all = &reader->config->all;
    if (reader->config->caches_responses && own->cache.enabled < all->cache.enabled)
        config_refuse_restriction(reader, own, "response_cache.subgraph", ".enabled");
    if (all->cache.rules.count > 0 && own->cache.rules.count > all->cache.rules.count)
        config_refuse_restriction(reader, own, "response_cache.subgraph", ".rules");
}

const struct settings_table cache_rules_table = { "Response cache", cache_rule_rows,
                                                  .cross_check = check_rules,
                                                  .refuse_restrictions = refuse_cache_restrictions };
