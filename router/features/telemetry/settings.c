#include "router/features/telemetry/settings.h"

#include <stdlib.h>

static const struct setting_type sampler = { SETTING_NUMBER, "share",
                                             "always_on, always_off or a number from 0 to 1",
                                             .words = "always_on=1|always_off=0", .max = 1 };

#define APOLLO "telemetry.apollo"
#define EXPORTERS "telemetry.exporters."
#define INSTRUMENTATION "telemetry.instrumentation"
#define TRACING EXPORTERS "tracing."
#define PROPAGATION TRACING "propagation."
#define ID_FORMATS "hexadecimal|open_telemetry|decimal|datadog|uuid"
/* For the rows that `telemetry_needs_restart` compares. */
#define NEEDS_RESTART " A change needs a restart."
#define ONLY_OTLP "spans are only exported by OTLP"
#define IN_SETTINGS(member) IN(struct telemetry_settings, member)

static void convert_threshold(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(struct config_slow_operations *)to = (struct config_slow_operations){ true, *(const uint64_t *)from };
}

static const struct setting_type slow_threshold = { SETTING_DURATION, .convert = convert_threshold };

static const struct setting rows[] = {
    { "telemetry.access_log", &setting_boolean, IN_SETTINGS(access_log),
      "Log a line, at level info, for each request to the GraphQL endpoint.", .default_value = "false" },
    { "telemetry.request_id", &setting_choice, IN_SETTINGS(request_id),
      "Whether the access log and the request's span have the request's id. With `auto`, the log has it, and "
      "the span has it if the client sent it or a rule or a log line used it.",
      .default_value = "auto", .choices = "auto|always|never" },
    { "telemetry.client_ip", &setting_choice, IN_SETTINGS(client_ip),
      "Whether the access log and the request's span have the client's address. With `auto`, the log has it, "
      "and the span has it if `server.trusted_proxies` is set or a rule or a limit read it.",
      .default_value = "auto", .choices = "auto|always|never" },
    { "telemetry.slow_operations.over", &slow_threshold, IN_SETTINGS(slow_operations),
      "Log each operation that takes at least this long, with its [critical "
      "path](observability.md#slow-operations)." },
    { EXPORTERS "metrics.common", &setting_resource, IN_SETTINGS(metrics_export.resource),
      "What describes the router in exported metrics." },
    { EXPORTERS "metrics.otlp", &setting_otlp, IN_SETTINGS(metrics_export),
      "The [export of metrics](tracing.md#metrics-by-otlp)." NEEDS_RESTART },
    { EXPORTERS "metrics.otlp.enabled", &setting_boolean, IN_SETTINGS(metrics_export.enabled),
      "Record metrics, and export them to an OpenTelemetry collector.", .default_value = "false",
      .change = SETTING_CHANGE_WAITS },
    { TRACING "otlp", &setting_otlp, IN_SETTINGS(tracing.exporter),
      "The [export of spans](tracing.md#the-collector). A change of any key but `sampler` needs a restart." },
    { TRACING "otlp.enabled", &setting_boolean, IN_SETTINGS(tracing.exporter.enabled),
      "Export spans to an OpenTelemetry collector.", .default_value = "false",
      .change = SETTING_CHANGE_WAITS },
    { TRACING "otlp.sampler", &sampler, IN_SETTINGS(tracing.exporter_sampler),
      "The share of all requests whose spans are exported, if that is less than `common.sampler`.",
      .default_value = "always_on" },
    { TRACING "common", &setting_resource, IN_SETTINGS(tracing.exporter.resource),
      "What describes the router in spans, and which spans it records." },
    { TRACING "common.sampler", &sampler, IN_SETTINGS(tracing.sampler),
      "The share of requests to trace: `always_on`, `always_off`, or from 0 to 1.",
      .default_value = "always_on" },
    { TRACING "common.parent_based_sampler", &setting_boolean, IN_SETTINGS(tracing.parent_based_sampler),
      "If the client sends a trace context, follow its decision to sample instead of `sampler`.",
      .default_value = "true" },
    { TRACING "common.max_attributes_per_span", &setting_count, IN_SETTINGS(tracing.limits.max_attributes),
      "The most attributes of a span; further ones are left out." NEEDS_RESTART, .default_value = "128" },
    { TRACING "common.max_events_per_span", &setting_count, IN_SETTINGS(tracing.limits.max_events),
      "The most events of a span; further ones are left out." NEEDS_RESTART, .default_value = "128" },
    { TRACING "common.max_attributes_per_event", &setting_count,
      IN_SETTINGS(tracing.limits.max_event_attributes),
      "The most attributes of a span's event; further ones are left out." NEEDS_RESTART,
      .default_value = "128" },
    { PROPAGATION "trace_context", &setting_boolean, IN_SETTINGS(tracing.switches.trace_context),
      "Whether subgraphs get a `traceparent` while no spans are exported. If unset, they get one only if the "
      "client sent one." },
    { PROPAGATION "baggage", &setting_boolean, IN_SETTINGS(tracing.has_baggage),
      "Pass on the client's [W3C Baggage](tracing.md#baggage).", .default_value = "false" },
    { PROPAGATION "zipkin", &setting_boolean, IN_SETTINGS(tracing.switches.zipkin),
      "Read B3 in either form, and send its `x-b3-*` headers.", .default_value = "false" },
    { PROPAGATION "datadog", &setting_boolean, IN_SETTINGS(tracing.switches.datadog),
      "Read and send Datadog's `x-datadog-*` headers.", .default_value = "false" },
    { PROPAGATION "aws_xray", &setting_boolean, IN_SETTINGS(tracing.switches.aws_xray),
      "Read and send X-Ray's `x-amzn-trace-id`.", .default_value = "false" },
    { PROPAGATION "jaeger", &setting_boolean, IN_SETTINGS(tracing.switches.jaeger),
      "Read and send Jaeger's `uber-trace-id`.", .default_value = "false" },
    { PROPAGATION "request.header_name", &setting_own_header_name,
      IN_SETTINGS(tracing.propagation.header_name),
      "A header in which a client may give the trace's ID, in hexadecimal. Subgraphs get it too." },
    { PROPAGATION "request.format", &setting_choice, IN_SETTINGS(tracing.propagation.header_format),
      "How the trace's ID is written in `header_name` for subgraphs.", .default_value = "hexadecimal",
      .choices = ID_FORMATS },
    { TRACING "experimental_response_trace_id.enabled", &setting_boolean,
      IN_SETTINGS(tracing.response_trace_id.enabled), "Give the trace's ID in a header of the response.",
      .default_value = "false", .dev_value = "true" },
    { TRACING "experimental_response_trace_id.header_name", &setting_own_header_name,
      IN_SETTINGS(tracing.response_trace_id.header_name), "The response header that has the trace's ID.",
      .default_value = "apollo-trace-id" },
    { TRACING "experimental_response_trace_id.format", &setting_choice,
      IN_SETTINGS(tracing.response_trace_id.format), "How the trace's ID is written in the response header.",
      .default_value = "hexadecimal", .choices = ID_FORMATS },

    { IGNORED("telemetry.apollo.*", "nothing is reported to GraphOS") },
    { IGNORED(TRACING "common.max_attributes_per_link", "spans have no links") },
    { IGNORED(TRACING "common.max_links_per_span", "spans have no links") },
    { IGNORED(TRACING "common.preview_datadog_agent_sampling", ONLY_OTLP), .off_when = "=false" },
    { IGNORED(TRACING "datadog", ONLY_OTLP), .off_when = "enabled=false" },
    { IGNORED(TRACING "jaeger", ONLY_OTLP), .off_when = "enabled=false" },
    { IGNORED(TRACING "zipkin", ONLY_OTLP), .off_when = "enabled=false" },
    { "telemetry.instrumentation.instruments", &setting_instruments,
      IN(struct telemetry_settings, instruments) },
    { "telemetry.exporters.metrics.common.views", &setting_metrics_views,
      IN(struct telemetry_settings, instruments.views),
      "[Views](metrics.md#views), each of which changes the metrics that it names. A change needs a "
      "restart." },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("telemetry", "tracing", "exporters.tracing") },
    { RETIRED(EXPORTERS "tracing", "trace_config", "common") },
    { RETIRED(TRACING "common", "attributes", "resource") },
    { RETIRED(TRACING "otlp", "timeout", "batch_processor.max_export_timeout") },
    { MOVED(EXPORTERS "metrics.otlp", "timeout", "batch_processor.max_export_timeout") },
    { RETIRED(TRACING "propagation", "awsxray", "aws_xray") },
    { MOVED(APOLLO, "experimental_apollo_metrics_reference_mode", "metrics_reference_mode") },
    { MOVED(APOLLO, "experimental_apollo_signature_normalization_algorithm",
            "signature_normalization_algorithm") },
    { MOVED(APOLLO ".errors", "experimental_otlp_error_metrics", "preview_extended_error_metrics") },
    { MOVED(APOLLO, "batch_processor", "tracing.batch_processor") },
    { MOVED(APOLLO, "experimental_subgraph_metrics", "subgraph_metrics") },
    { MOVED(APOLLO, "preview_subgraph_metrics", "subgraph_metrics") },
    { MOVED(INSTRUMENTATION ".instruments.cache", "\"apollo.router.operations.response.cache\"",
            "\"apollo.router.response.cache\"") },

    { OPTIONAL(APOLLO ".*", HAS_DEFAULT) },
    { OPTIONAL(APOLLO, "clients are named by the usual headers") },
    { OPTIONAL(EXPORTERS "logging.common", "log lines do not describe the router") },
    { OPTIONAL(EXPORTERS "logging.stdout.format.*.*", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "logging.stdout.format", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "logging.stdout.tty_format", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "logging.stdout.rate_limit", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "metrics.common.resource", "metrics lack those attributes") },
    { OPTIONAL(EXPORTERS "metrics.common.service_name", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "metrics.common.service_namespace", HAS_DEFAULT) },
    { OPTIONAL(EXPORTERS "metrics.common.views", "no view changes a metric") },
    { OPTIONAL(EXPORTERS "metrics.otlp", "no metrics are exported by OTLP") },
    { OPTIONAL(TRACING "common.max_attributes_per_event", HAS_DEFAULT) },
    { OPTIONAL(TRACING "common.max_attributes_per_span", HAS_DEFAULT) },
    { OPTIONAL(TRACING "common.max_events_per_span", HAS_DEFAULT) },
    { OPTIONAL(TRACING "otlp.grpc", "no spans are exported over gRPC") },
    { OPTIONAL(TRACING "otlp.temporality", HAS_DEFAULT) },
    { OPTIONAL(PROPAGATION "*", HAS_DEFAULT) },
    { OPTIONAL(INSTRUMENTATION ".spans", "spans have only their usual attributes") },
    { OPTIONAL(INSTRUMENTATION ".events.*.*", "that event is not logged") },
    { OPTIONAL(INSTRUMENTATION ".events", "no events are logged") },
    { OPTIONAL(INSTRUMENTATION ".instruments.*.*", "it adds nothing to the metrics") },
    { OPTIONAL(INSTRUMENTATION ".instruments", "there are only the usual metrics") },
    { OPTIONAL(INSTRUMENTATION, "no custom spans, instruments or events are recorded") },
    { 0 },
};

static bool is_set(const struct config_reader *reader, const char *path)
{
    return config_find(reader->root, path) != NULL;
}

static void take_sampler_variables(struct config_reader *reader, struct config_tracing *tracing)
{
    enum { ALWAYS_OFF, ALWAYS_ON, RATIO, KINDS };
    int place =
        variable_word(reader, "OTEL_TRACES_SAMPLER",
                      "always_off|always_on|traceidratio|parentbased_always_off|parentbased_always_on|"
                      "parentbased_traceidratio");
    if (place >= 0 && !is_set(reader, TRACING "common.parent_based_sampler"))
        tracing->parent_based_sampler = place >= KINDS;
    if (place < 0 || is_set(reader, TRACING "common.sampler"))
        return;
    tracing->sampler = place % KINDS != ALWAYS_OFF;
    struct str argument = variable_text(reader, "OTEL_TRACES_SAMPLER_ARG");
    if (place % KINDS != RATIO || !argument.ptr)
        return;
    char *end;
    double share = strtod(argument.ptr, &end);
    if (!*end && share >= 0 && share <= 1)
        tracing->sampler = share;
    else
        variable_ignore(reader, "OTEL_TRACES_SAMPLER_ARG", "it is not a number from 0 to 1");
}

static void take_limit_variables(struct config_reader *reader, struct config_span_limits *limits)
{
    const struct {
        const char *name, *path;
        uint32_t *limit;
    } variables[] = {
        { "OTEL_ATTRIBUTE_COUNT_LIMIT", TRACING "common.max_attributes_per_span", &limits->max_attributes },
        { "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", TRACING "common.max_attributes_per_span",
          &limits->max_attributes },
        { "OTEL_ATTRIBUTE_COUNT_LIMIT", TRACING "common.max_attributes_per_event",
          &limits->max_event_attributes },
        { "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", TRACING "common.max_attributes_per_event",
          &limits->max_event_attributes },
        { "OTEL_SPAN_EVENT_COUNT_LIMIT", TRACING "common.max_events_per_span", &limits->max_events },
        { "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", NULL, &limits->max_value_length },
        { "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", NULL, &limits->max_value_length },
    };
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        variable_number(reader, variables[i].name, variables[i].path, 0, variables[i].limit);
}

static void complete_propagation(struct config_reader *reader, struct config_tracing *tracing)
{
    /* In the order of the formats' bits. */
    enum { NAMES_BAGGAGE = PROPAGATE_JAEGER << 1 };
    unsigned named = variable_words(reader, "OTEL_PROPAGATORS",
                                    "tracecontext|b3|b3multi|datadog|xray|jaeger|baggage|none");
    const struct {
        const char *path;
        bool is_on;
        unsigned format, other_form;
    } switches[] = {
        { PROPAGATION "trace_context", tracing->switches.trace_context, PROPAGATE_W3C, 0 },
        { PROPAGATION "zipkin", tracing->switches.zipkin, PROPAGATE_B3_MULTI, PROPAGATE_B3_SINGLE },
        { PROPAGATION "datadog", tracing->switches.datadog, PROPAGATE_DATADOG, 0 },
        { PROPAGATION "aws_xray", tracing->switches.aws_xray, PROPAGATE_XRAY, 0 },
        { PROPAGATION "jaeger", tracing->switches.jaeger, PROPAGATE_JAEGER, 0 },
    };
    unsigned *formats = &tracing->propagation.formats;
    *formats = tracing->propagation.header_name.ptr ? PROPAGATE_OWN_HEADER : 0;
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (!is_set(reader, switches[i].path))
            *formats |= named & (switches[i].format | switches[i].other_form);
        else if (switches[i].is_on)
            *formats |= switches[i].format;
    }
    if (!is_set(reader, PROPAGATION "baggage"))
        tracing->has_baggage = named & NAMES_BAGGAGE;
    bool has_w3c_key = is_set(reader, PROPAGATION "trace_context");
    tracing->passes_on_w3c = !has_w3c_key && named == 0;
    tracing->exports_with_w3c = has_w3c_key || named == 0;
}

static void warn_of_unused_endpoint(struct config_reader *reader)
{
    static const char *const names[] = { "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
                                         "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT" };
    if (is_set(reader, TRACING "otlp.enabled") || is_set(reader, EXPORTERS "metrics.otlp.enabled") ||
        variable_text(reader, "OTEL_TRACES_EXPORTER").ptr ||
        variable_text(reader, "OTEL_METRICS_EXPORTER").ptr || variable_is_true(reader, "OTEL_SDK_DISABLED"))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (variable_text(reader, names[i]).ptr)
            variable_ignore(
                reader, names[i],
                "no exporter is on. Set otlp.enabled in the config, or set OTEL_TRACES_EXPORTER or "
                "OTEL_METRICS_EXPORTER to otlp");
}

static void finish(struct config_reader *reader)
{
    struct telemetry_settings *settings = telemetry_settings(reader->config);
    struct config_tracing *tracing = &settings->tracing;
    instruments_compile(reader, &settings->instruments);
    warn_of_unused_endpoint(reader);
    otlp_complete(reader, &tracing->exporter, OTLP_TRACES);
    otlp_complete(reader, &settings->metrics_export, OTLP_METRICS);
    if (reader->config->metrics.enabled && !settings->metrics_export.enabled)
        resource_complete(reader, &settings->metrics_export.resource);
    take_sampler_variables(reader, tracing);
    complete_propagation(reader, tracing);
    tracing->limits.max_value_length = UINT32_MAX;
    if (!tracing->exporter.enabled)
        return;
    take_limit_variables(reader, &tracing->limits);
    if (tracing->exporter_sampler < tracing->sampler)
        tracing->sampler = tracing->exporter_sampler;
}

/* These differ for each request, and would keep all fetches apart. */
static void ignore_trace_headers(struct config_reader *reader, struct config_subgraph *subgraph)
{
    struct config_strings given = subgraph->ignored_headers;
    struct str *names = ARENA_ARRAY(&reader->config->arena, struct str, given.count + PROPAGATION_MAX_NAMES);
    VEC_EACH (name, given)
        names[name_index] = name;
    const struct propagation *propagation = &telemetry_settings(reader->config)->tracing.propagation;
    subgraph->ignored_headers =
        (struct config_strings){ names, given.count + propagation_names(propagation, names + given.count) };
}

bool telemetry_withholds_baggage(const struct config *config, const struct config_subgraph *subgraph)
{
    bool has_public_rule = false;
    VEC_EACH (rule, subgraph->cache.rules)
        has_public_rule |= rule.scope == CONFIG_SCOPE_PUBLIC;
    return has_public_rule || (config->caches_responses && subgraph->cache.enabled) ||
           config_strings_contain(subgraph->ignored_headers, BAGGAGE);
}

static void finish_subgraph(struct config_reader *reader, struct config_subgraph *subgraph)
{
    const struct config *config = reader->config;
    ignore_trace_headers(reader, subgraph);
    bool is_told = subgraph != &config->all && telemetry_withholds_baggage(config, &config->all);
    if (telemetry_settings(config)->tracing.has_baggage && telemetry_withholds_baggage(config, subgraph) &&
        !is_told && !config_strings_contain(subgraph->ignored_headers, BAGGAGE))
        config_warn(reader, config_offset(reader->root, PROPAGATION "baggage"),
                    "Queries to %s get no baggage, since response_cache shares their answers among callers. "
                    "A header rule can pass it on, and it then counts as any other header.",
                    subgraph == &config->all ? "subgraphs" : config_quote(reader->scratch, subgraph->name));
}

struct settings_table telemetry_table = { "Telemetry",
                                          rows,
                                          moves,
                                          .finish = finish,
                                          .finish_subgraph = finish_subgraph,
                                          .size = sizeof(struct telemetry_settings) };
