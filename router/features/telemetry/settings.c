#include "router/features/telemetry/settings.h"

#include <stdlib.h>

#include "net/client/url.h"
#include "router/version.h"

#define TRACES_PATH "v1/traces"

/* What makes the address of a collector into that of its traces. */
static const char *missing_path(struct str url)
{
    if (strchr(url.ptr, '?'))
        return "";
    if (str_starts_with(url, STR("unix:")))
        return "?path=/" TRACES_PATH;
    if (str_ends_with(url, STR("/")))
        return TRACES_PATH;
    return strchr(strstr(url.ptr, "://") + 3, '/') ? "" : "/" TRACES_PATH;
}

static void complete_endpoint(struct config_reader *reader, void *value)
{
    struct str url = str_trim(*(struct str *)value);
    if (url.len == 0 || str_equal(url, STR("default")))
        url = STR("http://127.0.0.1:4318");
    /* Apollo Router takes grpc:// for http://. */
    if (str_starts_with(url, STR("grpc://")))
        url = (struct str){ url.ptr + strlen("grpc://"), url.len - strlen("grpc://") };
    bool has_scheme = memmem(str_bytes(url), url.len, "://", 3);
    url = arena_format(reader->scratch, "%s%.*s", has_scheme ? "" : "http://", STR_ARG(url));
    url = arena_format(&reader->config->arena, "%s%s", url.ptr, missing_path(url));
    *(struct str *)value = config_checked(reader, reader->node, url, url_check);
}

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

static void convert_propagation(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(enum config_propagation *)to = *(const bool *)from ? CONFIG_PROPAGATE_ALWAYS : CONFIG_PROPAGATE_NEVER;
}

#define PAIRS "a mapping of names to values"

static const struct setting_type otlp_endpoint = { SETTING_TEXT, "URL", "a URL", .after = complete_endpoint };
static const struct setting_type otlp_headers = { SETTING_BY_NAME, .expected = PAIRS,
                                                  .item = &setting_header_value,
                                                  .key = &setting_own_header_name,
                                                  .max_items = CONFIG_MAX_PAIRS };
static const struct setting_type attribute_value = { SETTING_TEXT, .before = only_single_value };
static const struct setting_type attributes = { SETTING_BY_NAME, .expected = PAIRS, .item = &attribute_value,
                                                .max_items = CONFIG_MAX_PAIRS };
static const struct setting_type sampler = { SETTING_NUMBER, "share",
                                             "always_on, always_off or a number from 0 to 1",
                                             .words = "always_on=1|always_off=0", .max = 1 };
static const struct setting_type propagation = { SETTING_BOOLEAN, .convert = convert_propagation };

#define APOLLO "telemetry.apollo"
#define EXPORTERS "telemetry.exporters."
#define TRACING EXPORTERS "tracing."
#define BATCHING TRACING "otlp.batch_processor."
/* For the rows that `telemetry_needs_restart` compares. */
#define NEEDS_RESTART " A change needs a restart."
#define FIXED_SPANS "spans have a few fixed attributes"
#define ONLY_OTLP "spans are only exported by OTLP over HTTP"
#define ONLY_W3C "only W3C Trace Context is read, and header rules can pass on other headers"
#define IN_SETTINGS(member) IN(struct telemetry_settings, member)

static const struct setting rows[] = {
    { "telemetry.access_log", &setting_boolean, IN_SETTINGS(access_log),
      "Log a line, at level info, for each request to the GraphQL endpoint.", .default_value = "false" },
    { "telemetry.request_id", &setting_choice, IN_SETTINGS(request_id),
      "Whether that line and the request's span have its id. `auto`: if the client or a rule has given it "
      "one.",
      .default_value = "auto", .choices = "auto|always|never" },
    { "telemetry.client_ip", &setting_choice, IN_SETTINGS(client_ip),
      "Likewise the client's address. `auto`: with `server.trusted_proxies`, or if a rule or a limit has "
      "read it.",
      .default_value = "auto", .choices = "auto|always|never" },
    { TRACING "otlp.enabled", &setting_boolean, IN_SETTINGS(tracing.exporter.enabled),
      "Export spans to an OpenTelemetry collector.", .default_value = "false",
      .change = SETTING_CHANGE_WAITS },
    { TRACING "otlp.protocol", &setting_choice, IN_SETTINGS(tracing.exporter.protocol),
      "Must be set to `http`. Under `grpc` the router warns, and exports nothing." NEEDS_RESTART,
      .default_value = "grpc", .choices = "grpc|http" },
    { TRACING "otlp.endpoint", &otlp_endpoint, IN_SETTINGS(tracing.exporter.endpoint),
      "The collector. `/v1/traces` is added unless the URL has a path that does not end in "
      "`/`." NEEDS_RESTART,
      .default_value = "http://127.0.0.1:4318" },
    { TRACING "otlp.http.headers", &otlp_headers, IN_SETTINGS(tracing.exporter.headers),
      "Headers for the collector, such as an API key." NEEDS_RESTART },
    { TRACING "otlp.sampler", &sampler, IN_SETTINGS(tracing.exporter_sampler),
      "The share of all requests whose spans are exported, if that is less than `common.sampler`.",
      .default_value = "always_on" },
    { BATCHING "scheduled_delay", &setting_duration,
      IN_SETTINGS(tracing.exporter.batching.scheduled_delay_ms),
      "How often spans are sent if no batch fills." NEEDS_RESTART, .default_value = "5s", .min = "1ms" },
    { BATCHING "max_queue_size", &setting_count, IN_SETTINGS(tracing.exporter.batching.max_queue_size),
      "Spans that may wait to be sent; more are dropped." NEEDS_RESTART, .default_value = "2048",
      .min = "1" },
    { BATCHING "max_export_batch_size", &setting_count,
      IN_SETTINGS(tracing.exporter.batching.max_export_batch_size),
      "Spans in one request to the collector." NEEDS_RESTART, .default_value = "512", .min = "1" },
    { BATCHING "max_export_timeout", &setting_duration,
      IN_SETTINGS(tracing.exporter.batching.max_export_timeout_ms),
      "How long a batch is tried for." NEEDS_RESTART, .default_value = "30s", .min = "1ms" },
    { BATCHING "max_concurrent_exports", &setting_count,
      IN_SETTINGS(tracing.exporter.batching.max_concurrent_exports),
      "Batches on their way at once." NEEDS_RESTART, .default_value = "1", .min = "1" },
    { TRACING "common.sampler", &sampler, IN_SETTINGS(tracing.sampler),
      "The share of requests to trace: `always_on`, `always_off`, or from 0 to 1.",
      .default_value = "always_on" },
    { TRACING "common.parent_based_sampler", &setting_boolean, IN_SETTINGS(tracing.parent_based_sampler),
      "A client's `traceparent` decides in place of the sampler.", .default_value = "true" },
    { TRACING "common.service_name", &setting_string, IN_SETTINGS(tracing.exporter.service_name),
      "The spans' `service.name`. `OTEL_SERVICE_NAME` overrides it." NEEDS_RESTART },
    { TRACING "common.service_namespace", &setting_string, IN_SETTINGS(tracing.exporter.service_namespace),
      "The spans' `service.namespace`." NEEDS_RESTART },
    { TRACING "common.resource", &attributes, IN_SETTINGS(tracing.exporter.resource),
      "More attributes of the spans' resource." NEEDS_RESTART },
    { TRACING "propagation.trace_context", &propagation, IN_SETTINGS(tracing.propagation),
      "Whether subgraphs get a `traceparent` while no spans are exported. If unset, only one "
      "that the client sent." },
    { TRACING "experimental_response_trace_id.enabled", &setting_boolean,
      IN_SETTINGS(tracing.response_trace_id.enabled), "Give the trace's ID in a header of the response.",
      .default_value = "false", .dev_value = "true" },
    { TRACING "experimental_response_trace_id.header_name", &setting_own_header_name,
      IN_SETTINGS(tracing.response_trace_id.header_name), "That header's name.",
      .default_value = "apollo-trace-id" },
    { TRACING "experimental_response_trace_id.format", &setting_choice,
      IN_SETTINGS(tracing.response_trace_id.format), "How the ID is written.", .default_value = "hexadecimal",
      .choices = "hexadecimal|open_telemetry|decimal|datadog|uuid" },

    { IGNORED("telemetry.apollo.*", "nothing is reported to GraphOS") },
    { IGNORED(TRACING "common.max_attributes_per_event", FIXED_SPANS) },
    { IGNORED(TRACING "common.max_attributes_per_link", FIXED_SPANS) },
    { IGNORED(TRACING "common.max_attributes_per_span", FIXED_SPANS) },
    { IGNORED(TRACING "common.max_events_per_span", FIXED_SPANS) },
    { IGNORED(TRACING "common.max_links_per_span", FIXED_SPANS) },
    { IGNORED(TRACING "common.preview_datadog_agent_sampling", ONLY_OTLP), .off_when = "=false" },
    { IGNORED(TRACING "datadog", ONLY_OTLP), .off_when = "enabled=false" },
    { IGNORED(TRACING "otlp.grpc", ONLY_OTLP) },
    { IGNORED(TRACING "otlp.temporality", "spans have none") },
    { IGNORED(TRACING "propagation.aws_xray", ONLY_W3C), .off_when = "=false" },
    { IGNORED(TRACING "propagation.baggage", ONLY_W3C), .off_when = "=false" },
    { IGNORED(TRACING "propagation.datadog", ONLY_W3C), .off_when = "=false" },
    { IGNORED(TRACING "propagation.jaeger", ONLY_W3C), .off_when = "=false" },
    { IGNORED(TRACING "propagation.request", ONLY_W3C) },
    { IGNORED(TRACING "propagation.zipkin", ONLY_W3C), .off_when = "=false" },
    { IGNORED(TRACING "zipkin", ONLY_OTLP), .off_when = "enabled=false" },
    { IGNORED("telemetry.instrumentation", "custom spans, instruments and events are not recorded") },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("telemetry", "tracing", "exporters.tracing") },
    { RETIRED(EXPORTERS "tracing", "trace_config", "common") },
    { RETIRED(TRACING "common", "attributes", "resource") },
    { RETIRED(TRACING "otlp", "timeout", "batch_processor.max_export_timeout") },
    { RETIRED(TRACING "propagation", "awsxray", "aws_xray") },
    { RETIRED(APOLLO, "experimental_apollo_metrics_reference_mode", "metrics_reference_mode") },
    { RETIRED(APOLLO, "experimental_apollo_signature_normalization_algorithm",
              "signature_normalization_algorithm") },
    { RETIRED(APOLLO ".errors", "experimental_otlp_error_metrics", "preview_extended_error_metrics") },
    { GONE(EXPORTERS "tracing", "jaeger") },
    { MOVED(APOLLO, "batch_processor", "tracing.batch_processor") },
    { MOVED(APOLLO, "experimental_subgraph_metrics", "subgraph_metrics") },
    { MOVED(APOLLO, "preview_subgraph_metrics", "subgraph_metrics") },
    { MOVED("telemetry.instrumentation.instruments.cache", "\"apollo.router.operations.response.cache\"",
            "\"apollo.router.response.cache\"") },
    { 0 },
};

/* The first value that a key is given stays. */
static void add_attribute(struct config_pairs *resource, struct str key, struct str value)
{
    VEC_EACH (known, *resource)
        if (str_equal(known.key, key))
            return;
    if (value.len > 0)
        resource->items[resource->count++] = (struct config_pair){ key, value };
}

static void complete_resource(struct config_exporter *exporter, struct arena *arena)
{
    enum { IMPLIED_ATTRIBUTES = 3 };
    struct config_pairs given = exporter->resource;
    struct config_pairs *resource = &exporter->resource;
    *resource =
        (struct config_pairs){ ARENA_ARRAY(arena, struct config_pair, given.count + IMPLIED_ATTRIBUTES), 0 };
    const char *from_environment = getenv("OTEL_SERVICE_NAME");
    if (from_environment)
        add_attribute(resource, STR("service.name"), arena_copy(arena, str_from(from_environment)));
    add_attribute(resource, STR("service.name"), exporter->service_name);
    add_attribute(resource, STR("service.namespace"), exporter->service_namespace);
    VEC_EACH (attribute, given)
        add_attribute(resource, attribute.key, attribute.value);
    add_attribute(resource, STR("service.name"), STR("unknown_service:router"));
    add_attribute(resource, STR("service.version"), STR(ROUTER_VERSION));
}

static void finish(struct config_reader *reader)
{
    struct config_tracing *tracing = &telemetry_settings(reader->config)->tracing;
    struct config_exporter *exporter = &tracing->exporter;
    if (exporter->enabled && exporter->protocol == CONFIG_OTLP_GRPC) {
        config_warn(reader, config_offset(reader->root, TRACING "otlp.protocol"),
                    "No spans are exported: OTLP over gRPC, the default protocol, is not supported. Set "
                    "telemetry.exporters.tracing.otlp.protocol to http, and endpoint to the collector's HTTP "
                    "port, usually 4318.");
        exporter->enabled = false;
    }
    if (!exporter->enabled)
        return;
    complete_resource(exporter, &reader->config->arena);
    if (tracing->exporter_sampler < tracing->sampler)
        tracing->sampler = tracing->exporter_sampler;
}

struct settings_table telemetry_table = { "Telemetry", rows, moves, .finish = finish,
                                          .size = sizeof(struct telemetry_settings) };
