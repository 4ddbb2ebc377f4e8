#include "router/features/telemetry/otlp_settings.h"

#include <sys/param.h>

#include "base/file.h"
#include "net/client/url.h"
#include "net/http/header_names.h"
#include "net/tls_context.h"
#include "router/version.h"

#define PAIRS "a mapping of names to values"
#define NEEDS_RESTART " A change needs a restart."

/* The first value that a key is given stays. */
static void add_pair(struct config_pairs *pairs, struct str key, struct str value)
{
    VEC_EACH (known, *pairs)
        if (str_equal(known.key, key))
            return;
    pairs->items[pairs->count++] = (struct config_pair){ key, value };
}

static struct config_pairs room_for_pairs(struct config_reader *reader, size_t count)
{
    return (struct config_pairs){ ARENA_ARRAY(&reader->config->arena, struct config_pair, count), 0 };
}

/* The resource */

/* An attribute without a value is left out. */
static const struct config_node *only_single_value(struct config_reader *reader,
                                                   const struct config_node *node)
{
    static const struct config_node empty = { .kind = NODE_SCALAR };
    if (node->kind == NODE_SCALAR)
        return node;
    config_warn(reader, node->offset, "%.*s is ignored: it is not a single value.", STR_ARG(reader->path));
    return &empty;
}

static const struct setting_type attribute_value = { SETTING_TEXT, .before = only_single_value };
static const struct setting_type attributes = { SETTING_BY_NAME, .expected = PAIRS, .item = &attribute_value,
                                                .max_items = CONFIG_MAX_PAIRS };

static const struct setting resource_rows[] = {
    { "service_name", &setting_string, IN(struct config_resource, service_name),
      "The resource's `service.name`. `OTEL_SERVICE_NAME` overrides it." NEEDS_RESTART },
    { "service_namespace", &setting_string, IN(struct config_resource, service_namespace),
      "The resource's `service.namespace`." NEEDS_RESTART },
    { "resource", &attributes, IN(struct config_resource, attributes),
      "More attributes of the resource. `OTEL_RESOURCE_ATTRIBUTES` overrides them." NEEDS_RESTART },
    { 0 },
};

const struct setting_type setting_resource = { SETTING_MAPPING, .rows = resource_rows };

static void add_attribute(struct config_pairs *all, struct str key, struct str value)
{
    if (value.len > 0)
        add_pair(all, key, value);
}

void resource_complete(struct config_reader *reader, struct config_resource *resource)
{
    enum { IMPLIED_ATTRIBUTES = 3 };
    struct config_pairs named = variable_pairs(reader, "OTEL_RESOURCE_ATTRIBUTES");
    struct config_pairs all =
        room_for_pairs(reader, named.count + resource->attributes.count + IMPLIED_ATTRIBUTES);
    add_attribute(&all, STR("service.name"), variable_text(reader, "OTEL_SERVICE_NAME"));
    VEC_EACH (attribute, named)
        add_attribute(&all, attribute.key, attribute.value);
    add_attribute(&all, STR("service.name"), resource->service_name);
    add_attribute(&all, STR("service.namespace"), resource->service_namespace);
    VEC_EACH (attribute, resource->attributes)
        add_attribute(&all, attribute.key, attribute.value);
    add_attribute(&all, STR("service.name"), STR("unknown_service:router"));
    add_attribute(&all, STR("service.version"), STR(ROUTER_VERSION));
    resource->attributes = all;
}

/* The exporter's block */

static struct str with_scheme(struct config_reader *reader, struct str url, const char *scheme)
{
    /* Apollo Router takes grpc:// for http://. */
    if (str_starts_with(url, STR("grpc://")))
        return arena_format(&reader->config->arena, "http%.*s", (int)url.len - 4, url.ptr + 4);
    bool has_scheme = memmem(url.ptr, url.len, "://", 3);
    return arena_format(&reader->config->arena, "%s%.*s", has_scheme ? "" : scheme, STR_ARG(url));
}

/* Leaves the default empty, since it depends on the protocol. */
static void check_endpoint(struct config_reader *reader, void *value)
{
    struct str *url = value;
    *url = str_trim(*url);
    if (url->len == 0 || str_equal(*url, STR("default")))
        url->len = 0;
    else
        *url = config_checked(reader, reader->node, with_scheme(reader, *url, "http://"), url_check);
}

/* To gRPC, a list of values is the same as one with commas. */
static const struct config_node *join_values(struct config_reader *reader, const struct config_node *node)
{
    if (node->kind != NODE_LIST)
        return node;
    struct buffer joined = buffer_in(reader->scratch);
    VEC_EACH (entry, node->entries) {
        if (entry.value->kind != NODE_SCALAR)
            return entry.value;
        buffer_format(&joined, "%s%.*s", entry_index > 0 ? "," : "", STR_ARG(entry.value->text));
    }
    struct config_node one = *node;
    one.kind = NODE_SCALAR;
    one.text = buffer_need(&joined);
    return ARENA_COPY(reader->scratch, one);
}

static void check_header_value(struct config_reader *reader, void *value)
{
    setting_header_value.after(reader, value);
}

static const struct setting_type endpoint = { SETTING_TEXT, "URL", "a URL", .after = check_endpoint };
static const struct setting_type headers = { SETTING_BY_NAME, .expected = PAIRS,
                                             .item = &setting_header_value, .key = &setting_own_header_name,
                                             .max_items = CONFIG_MAX_PAIRS };
static const struct setting_type metadata_value = { SETTING_TEXT, .before = join_values,
                                                    .after = check_header_value };
static const struct setting_type metadata = { SETTING_BY_NAME, .expected = PAIRS, .item = &metadata_value,
                                              .key = &setting_own_header_name,
                                              .max_items = CONFIG_MAX_PAIRS };
static const struct setting_type pem = { SETTING_TEXT,
                                         .name = "PEM" }; /* checked once it is known to be used */

#define IN_OTLP(member) IN(struct config_otlp, member)

static const struct setting otlp_rows[] = {
    { "protocol", &setting_choice, IN_OTLP(protocol), "Whether to send OTLP over gRPC or over HTTP.",
      .default_value = "grpc", .choices = "grpc|http" },
    { "endpoint", &endpoint, IN_OTLP(endpoint),
      "The collector; if unset, `127.0.0.1:4317` for gRPC and `127.0.0.1:4318` for HTTP. Over HTTP, "
      "`/v1/traces` or `/v1/metrics` is added unless the URL has a path that does not end in `/`." },
    { "grpc.metadata", &metadata, IN_OTLP(metadata), "Metadata for a gRPC collector, such as an API key." },
    { "grpc.domain_name", &setting_string, IN_OTLP(tls.server_name),
      "The name that the collector's certificate must have. If unset, the endpoint's host." },
    { "grpc.ca", &pem, IN_OTLP(tls.authorities),
      "The certificate authorities to trust for the collector, instead of the system's." },
    { "grpc.cert", &pem, IN_OTLP(tls.certificate), "The router's client certificate for the collector." },
    { "grpc.key", &pem, IN_OTLP(tls.key),
      "The private key of the router's client certificate for the collector." },
    { "http.headers", &headers, IN_OTLP(headers), "Headers for an HTTP collector, such as an API key." },
    { "temporality", &setting_choice, IN_OTLP(is_delta),
      "For metrics: whether counters and histograms give their totals, or the change since the last export.",
      .default_value = "cumulative", .choices = "cumulative|delta" },
    { "batch_processor.scheduled_delay", &setting_duration, IN_OTLP(batching.scheduled_delay_ms),
      "How often metrics are sent, and how long spans wait for their batch to fill.", .default_value = "5s",
      .min = "1ms" },
    { "batch_processor.max_export_timeout", &setting_duration, IN_OTLP(batching.max_export_timeout_ms),
      "The time to export one batch, retries included.", .default_value = "30s", .min = "1ms" },
    { "batch_processor.max_queue_size", &setting_count, IN_OTLP(batching.max_queue_size),
      "For spans: how many may wait to be sent. More are dropped.", .default_value = "2048", .min = "1" },
    { "batch_processor.max_export_batch_size", &setting_count, IN_OTLP(batching.max_export_batch_size),
      "For spans: how many one request to the collector has.", .default_value = "512", .min = "1" },
    { "batch_processor.max_concurrent_exports", &setting_count, IN_OTLP(batching.max_concurrent_exports),
      "For spans: how many requests to the collector may be in flight.", .default_value = "1", .min = "1" },
    { 0 },
};

const struct setting_type setting_otlp = { SETTING_MAPPING, .rows = otlp_rows };

/* Completing it */

static const struct signal {
    const char *block, *word, *exporter_variable, *http_path, *grpc_path;
} signals[] = {
    [OTLP_TRACES] = { "telemetry.exporters.tracing.otlp", "TRACES", "OTEL_TRACES_EXPORTER", "v1/traces",
                      "opentelemetry.proto.collector.trace.v1.TraceService/Export" },
    [OTLP_METRICS] = { "telemetry.exporters.metrics.otlp", "METRICS", "OTEL_METRICS_EXPORTER", "v1/metrics",
                       "opentelemetry.proto.collector.metrics.v1.MetricsService/Export" },
};

#define ANY_SIGNAL "OTEL_EXPORTER_OTLP_"

struct completion {
    struct config_reader *reader;
    struct config_otlp *otlp;
    const struct signal *signal;
};

static const char *path_of(struct completion c, const char *key)
{
    return arena_format(c.reader->scratch, "%s.%s", c.signal->block, key).ptr;
}

static bool has_key(struct completion c, const char *key)
{
    return !config_is_empty(config_find(c.reader->root, path_of(c, key)));
}

static size_t offset_of(struct completion c, const char *key)
{
    return config_offset(c.reader->root, path_of(c, key));
}

/* The router serves all the same. To export without what is at fault could send data where it is not meant to
 * go. */
static void switch_off(struct completion c, size_t offset, struct str cause)
{
    if (c.otlp->enabled)
        config_warn(c.reader, offset, "%s is off, so nothing is exported. %s", c.signal->block, cause.ptr);
    c.otlp->enabled = false;
}

/* The signal's own variable if that is set, and else the one for all signals. */
static const char *variable(struct completion c, const char *suffix)
{
    const char *own = arena_format(c.reader->scratch, ANY_SIGNAL "%s_%s", c.signal->word, suffix).ptr;
    return variable_text(c.reader, own).ptr ? own
                                            : arena_format(c.reader->scratch, ANY_SIGNAL "%s", suffix).ptr;
}

/* An endpoint alone switches nothing on: it may have been set for another program. */
static bool is_enabled(struct completion c)
{
    enum { NAMES_OTLP = 1, NAMES_NONE = 2 };
    unsigned named = variable_words(c.reader, c.signal->exporter_variable, "otlp|none");
    if (variable_is_true(c.reader, "OTEL_SDK_DISABLED") || named == NAMES_NONE)
        return false;
    return has_key(c, "enabled") ? c.otlp->enabled : named & NAMES_OTLP;
}

static bool is_same_server(struct arena *arena, struct str a, struct str b)
{
    struct url first, second;
    struct diag diag;
    return a.len > 0 && url_parse(a, arena, &first, &diag) && url_parse(b, arena, &second, &diag) &&
           first.scheme == second.scheme && first.port == second.port && str_equal(first.host, second.host);
}

/* What makes the address of a collector into that of a signal's path. */
static struct str add_path(struct config_reader *reader, struct str url, const char *path)
{
    bool is_unix = str_starts_with(url, STR("unix:"));
    if (is_unix && strchr(url.ptr, '?'))
        return url;
    struct str query = url;
    struct str base = str_cut(&query, '?');
    const char *joint = is_unix ? "?path=/" : str_ends_with(base, STR("/")) ? "" : "/";
    return arena_format(&reader->config->arena, "%.*s%s%s%s%.*s", STR_ARG(base), joint, path,
                        query.len > 0 ? "?" : "", STR_ARG(query));
}

/* Where the path or the query begins. */
static size_t server_length(struct str url)
{
    size_t start = (size_t)(strstr(url.ptr, "://") + 3 - url.ptr);
    return start + strcspn(url.ptr + start, str_starts_with(url, STR("unix:")) ? "?" : "/?");
}

/* False if the variables are about another collector than the config is. Neither's keys may then reach the
 * other's. */
static bool take_endpoint_variable(struct completion c)
{
    struct config_reader *reader = c.reader;
    struct config_otlp *otlp = c.otlp;
    const char *name = variable(c, "ENDPOINT");
    struct str url = variable_text(reader, name);
    if (!url.ptr)
        return true;
    url =
        with_scheme(reader, url, variable_is_true(reader, variable(c, "INSECURE")) ? "http://" : "https://");
    if (is_same_server(reader->scratch, otlp->endpoint, url))
        return true;
    if (has_key(c, "endpoint") || has_key(c, "http.headers") || has_key(c, "grpc.metadata") ||
        otlp->tls.key.len > 0) {
        config_warn(reader, offset_of(c, "endpoint"),
                    "%s and the other " ANY_SIGNAL "* variables do not apply to %s, which has %s. To use "
                    "them, write \"endpoint: ${env.%s}\" there.",
                    name, c.signal->block,
                    has_key(c, "endpoint") ? "another endpoint" : "credentials for the default endpoint",
                    name);
        return false;
    }
    struct diag problem;
    if (url_check(url, &problem))
        otlp->endpoint = url;
    else
        switch_off(c, DIAG_NO_OFFSET, arena_format(reader->scratch, "%s: %s", name, problem.message));
    return true;
}

static void complete_endpoint(struct completion c)
{
    struct config_reader *reader = c.reader;
    bool is_grpc = c.otlp->protocol == OTLP_GRPC;
    bool is_from_variable = c.otlp->endpoint.len > 0 && !has_key(c, "endpoint");
    struct str url = c.otlp->endpoint.len > 0 ? c.otlp->endpoint
                     : is_grpc                ? STR("http://127.0.0.1:4317")
                                              : STR("http://127.0.0.1:4318");
    struct str server = arena_copy(reader->scratch, (struct str){ url.ptr, server_length(url) });
    if (str_ends_with(server, is_grpc ? STR(":4318") : STR(":4317")))
        config_warn(reader, offset_of(c, "protocol"),
                    "%s.protocol is %s, but collectors usually take %s on that port.", c.signal->block,
                    is_grpc ? "grpc" : "http", is_grpc ? "http" : "grpc");
    /* A signal's own variable is the whole URL, and the one for all signals is never. */
    bool lacks_path = is_from_variable
                          ? strcmp(variable(c, "ENDPOINT"), ANY_SIGNAL "ENDPOINT") == 0
                          : server.len == url.len || (str_ends_with(url, STR("/")) && !strchr(url.ptr, '?'));
    c.otlp->endpoint = is_grpc      ? add_path(reader, server, c.signal->grpc_path)
                       : lacks_path ? add_path(reader, url, c.signal->http_path)
                                    : url;
}

static void take_protocol_variable(struct completion c)
{
    const char *name = variable(c, "PROTOCOL");
    int place = variable_word(c.reader, name, "grpc|http/protobuf|http|http/json");
    if (place >= 0)
        c.otlp->protocol = place == 0 ? OTLP_GRPC : OTLP_HTTP;
    if (place == 3)
        config_warn(c.reader, DIAG_NO_OFFSET,
                    "%s is http/json, in place of which the router sends http/protobuf.", name);
}

static void take_header_variable(struct completion c)
{
    const char *name = variable(c, "HEADERS");
    struct config_pairs named = variable_pairs(c.reader, name);
    struct config_pairs all = room_for_pairs(c.reader, c.otlp->headers.count + named.count);
    VEC_EACH (header, c.otlp->headers)
        add_pair(&all, header.key, header.value);
    VEC_EACH (header, named) {
        if (http_is_token(header.key) && !header_is_reserved(header.key) && http_is_field_value(header.value))
            add_pair(&all, header_name_in_lower_case(&c.reader->config->arena, header.key),
                     str_trim(header.value));
        else
            config_warn(c.reader, DIAG_NO_OFFSET,
                        "Item %u of %s is left out: the router cannot send it as a header.", header_index + 1,
                        name);
    }
    c.otlp->headers = all;
}

typedef bool pem_check(struct str text, struct diag *diag);

static struct str read_pem_variable(struct completion c, const char *suffix, pem_check *check)
{
    enum { MAX_PEM_BYTES = 4 << 20 };
    const char *name = variable(c, suffix);
    struct str path = variable_text(c.reader, name);
    struct buffer text = buffer_in(&c.reader->config->arena);
    struct diag problem;
    if (path.ptr &&
        !(file_read_text(path.ptr, MAX_PEM_BYTES, &text, &problem) && check(buffer_str(&text), &problem)))
        switch_off(c, DIAG_NO_OFFSET,
                   arena_format(c.reader->scratch, "%s names the file %s: %s", name,
                                config_quote(c.reader->scratch, path), problem.message));
    return buffer_str(&text);
}

static void check_pem_key(struct completion c, const char *key, struct str text,
                          const struct setting_type *type)
{
    struct diag problem;
    if (text.len > 0 && !type->check(text, &problem))
        switch_off(c, offset_of(c, key),
                   arena_format(c.reader->scratch, "%s: %s", path_of(c, key), problem.message));
}

static void complete_tls(struct completion c, bool has_variables)
{
    struct otlp_tls *tls = &c.otlp->tls;
    if (strncasecmp(c.otlp->endpoint.ptr, "https:", strlen("https:")) != 0) {
        if (tls->authorities.len > 0 || tls->certificate.len > 0 || tls->key.len > 0)
            config_warn(c.reader, offset_of(c, "grpc"),
                        "The certificates of %s.grpc are ignored: the endpoint is not https://.",
                        c.signal->block);
        *tls = (struct otlp_tls){ 0 };
        return;
    }
    check_pem_key(c, "grpc.ca", tls->authorities, &setting_certificates);
    check_pem_key(c, "grpc.cert", tls->certificate, &setting_certificates);
    check_pem_key(c, "grpc.key", tls->key, &setting_private_key);
    if (has_variables && tls->authorities.len == 0)
        tls->authorities = read_pem_variable(c, "CERTIFICATE", pem_check_certificates);
    bool has_own_identity = tls->certificate.len > 0 || tls->key.len > 0;
    if (has_variables && !has_own_identity) {
        tls->certificate = read_pem_variable(c, "CLIENT_CERTIFICATE", pem_check_certificates);
        tls->key = read_pem_variable(c, "CLIENT_KEY", pem_check_key);
    }
    if ((tls->certificate.len > 0) != (tls->key.len > 0))
        switch_off(
            c, offset_of(c, "grpc"),
            arena_format(c.reader->scratch, "Set both %s and %s, or neither.",
                         has_own_identity ? path_of(c, "grpc.cert") : variable(c, "CLIENT_CERTIFICATE"),
                         has_own_identity ? "key" : variable(c, "CLIENT_KEY")));
}

/* Each time-out bounds a whole export, and 0 stands for none. */
static void take_timeout_variables(struct completion c, const char *processor_variable, bool has_variables)
{
    const char *path = path_of(c, "batch_processor.max_export_timeout");
    const char *names[] = { processor_variable, variable(c, "TIMEOUT") };
    uint32_t least_ms = UINT32_MAX;
    for (size_t i = 0; i < (has_variables ? 2 : 1); i++) {
        uint32_t ms = UINT32_MAX;
        variable_number(c.reader, names[i], path, 0, &ms);
        least_ms = MIN(least_ms, ms > 0 ? ms : INT32_MAX);
    }
    if (least_ms < UINT32_MAX)
        c.otlp->batching.max_export_timeout_ms = least_ms;
}

static void complete_batching(struct completion c, bool has_variables)
{
    struct config_reader *reader = c.reader;
    struct export_batching *batching = &c.otlp->batching;
    bool is_traces = c.signal == &signals[OTLP_TRACES];
    take_timeout_variables(c, is_traces ? "OTEL_BSP_EXPORT_TIMEOUT" : "OTEL_METRIC_EXPORT_TIMEOUT",
                           has_variables);
    variable_number(reader, is_traces ? "OTEL_BSP_SCHEDULE_DELAY" : "OTEL_METRIC_EXPORT_INTERVAL",
                    path_of(c, "batch_processor.scheduled_delay"), 1, &batching->scheduled_delay_ms);
    if (is_traces) {
        variable_number(reader, "OTEL_BSP_MAX_QUEUE_SIZE", path_of(c, "batch_processor.max_queue_size"), 1,
                        &batching->max_queue_size);
        variable_number(reader, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
                        path_of(c, "batch_processor.max_export_batch_size"), 1,
                        &batching->max_export_batch_size);
        return;
    }
    /* One reading of the metrics goes whole, and before the next. */
    batching->max_queue_size = batching->max_export_batch_size = UINT32_MAX;
    batching->max_concurrent_exports = 1;
    /* The router's counters are all synchronous, so `lowmemory` is `delta`. */
    if (has_variables && !has_key(c, "temporality"))
        c.otlp->is_delta = variable_word(reader, ANY_SIGNAL "METRICS_TEMPORALITY_PREFERENCE",
                                         "cumulative|delta|lowmemory") > 0;
}

void otlp_complete(struct config_reader *reader, struct config_otlp *otlp, enum otlp_signal signal)
{
    const struct completion c = { reader, otlp, &signals[signal] };
    if (config_has_fault(reader, c.signal->block) || config_is_left_out(reader, c.signal->block) ||
        !(otlp->enabled = is_enabled(c)))
        return;
    resource_complete(reader, &otlp->resource);
    bool has_variables = take_endpoint_variable(c);
    if (has_variables && !has_key(c, "protocol"))
        take_protocol_variable(c);
    complete_endpoint(c);

    bool is_grpc = otlp->protocol == OTLP_GRPC;
    otlp->enabled &= !(is_grpc && config_is_left_out(reader, path_of(c, "grpc")));
    const char *other = is_grpc ? "http" : "grpc";
    if (has_key(c, other))
        config_warn(reader, offset_of(c, other), "%s is ignored: the protocol is %s.", path_of(c, other),
                    is_grpc ? "grpc" : "http");
    if (is_grpc)
        otlp->headers = otlp->metadata;
    else
        otlp->tls = (struct otlp_tls){ 0 };
    complete_tls(c, has_variables);
    complete_batching(c, has_variables);
    if (!has_variables)
        return;
    take_header_variable(c);
    if (variable_word(reader, variable(c, "COMPRESSION"), "none|gzip") == 1)
        otlp->compression = CODING_GZIP;
}

static bool pairs_equal(struct config_pairs a, struct config_pairs b)
{
    for (uint32_t i = 0; i < a.count && i < b.count; i++)
        if (!str_equal(a.items[i].key, b.items[i].key) || !str_equal(a.items[i].value, b.items[i].value))
            return false;
    return a.count == b.count;
}

bool otlp_settings_equal(const struct config_otlp *a, const struct config_otlp *b)
{
    if (!a->enabled || !b->enabled)
        return a->enabled == b->enabled;
    return a->protocol == b->protocol && str_equal(a->endpoint, b->endpoint) &&
           pairs_equal(a->headers, b->headers) && str_equal(a->tls.server_name, b->tls.server_name) &&
           str_equal(a->tls.authorities, b->tls.authorities) &&
           str_equal(a->tls.certificate, b->tls.certificate) && str_equal(a->tls.key, b->tls.key) &&
           a->is_delta == b->is_delta && memcmp(&a->batching, &b->batching, sizeof a->batching) == 0 &&
           pairs_equal(a->resource.attributes, b->resource.attributes);
}
