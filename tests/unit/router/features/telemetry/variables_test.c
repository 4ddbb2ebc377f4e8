/* What the OTEL_* variables and the config make of an exporter together. Nothing here opens a connection. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "base/buffer.h"
#include "router/features/telemetry/settings.h"
#include "tests/unit/router/config/loading.h"

#define TRACING(yaml) "telemetry: {exporters: {tracing: {" yaml "}}}"
#define GRPC(yaml) TRACING("otlp: {enabled: true, " yaml "}")
#define HTTP(yaml) GRPC("protocol: http, " yaml)
#define METRICS(yaml) "telemetry: {exporters: {metrics: {otlp: {enabled: true, " yaml "}}}}"
#define OTLP " OTEL_EXPORTER_OTLP_"
#define METHOD "opentelemetry.proto.collector.trace.v1.TraceService/Export"

/* Sets "A=1 B=2", and nothing else. */
static void set_variables(const char *assignments)
{
    static char text[512];
    assert_int_equal(clearenv(), 0);
    *str_copy(text, str_from(assignments)) = '\0';
    for (char *rest, *each = strtok_r(text, " ", &rest); each; each = strtok_r(NULL, " ", &rest))
        assert_int_equal(putenv(each), 0);
}

static void describe_exporter(struct buffer *out, const char *signal, const struct config_otlp *otlp)
{
    if (!otlp->enabled) {
        buffer_format(out, "%s off\n", signal);
        return;
    }
    buffer_format(out, "%s %s {", signal, otlp->endpoint.ptr);
    VEC_EACH (header, otlp->headers)
        buffer_format(out, "%.*s=%.*s;", STR_ARG(header.key), STR_ARG(header.value));
    const struct export_batching *batching = &otlp->batching;
    buffer_format(out, "} delay=%u timeout=%u queue=%u delta=%d\n", batching->scheduled_delay_ms,
                  batching->max_export_timeout_ms, batching->max_queue_size, otlp->is_delta);
    VEC_EACH (attribute, otlp->resource.attributes)
        buffer_format(out, "%.*s=%.*s;", STR_ARG(attribute.key), STR_ARG(attribute.value));
}

static void describe(struct buffer *out, const struct config *config)
{
    const struct config_tracing *tracing = &telemetry_settings(config)->tracing;
    describe_exporter(out, "spans", &tracing->exporter);
    describe_exporter(out, "metrics", &telemetry_settings(config)->metrics_export);
    buffer_format(out, "sampler=%g parent=%d formats=%#x baggage=%d w3c=%d attributes=%u\nwarnings=%u",
                  tracing->sampler, tracing->parent_based_sampler, tracing->propagation.formats,
                  tracing->has_baggage, tracing->exports_with_w3c, tracing->limits.max_attributes,
                  config->warnings.count);
    VEC_EACH (warning, config->warnings)
        buffer_format(out, " %s", warning.message.ptr);
    assert_true(buffer_terminate(out));
}

static void completes_the_settings(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *variables, *expected;
    } cases[] = {
        { GRPC(""), "", "spans http://127.0.0.1:4317/" METHOD " {} delay=5000 timeout=30000 queue=2048" },
        { GRPC("endpoint: 'https://c/x?y'"), "", "spans https://c/" METHOD " " },
        { GRPC("endpoint: 'unix:///c.sock'"), "", "spans unix:///c.sock?path=/" METHOD " " },
        { METRICS(""), "",
          "metrics http://127.0.0.1:4317/opentelemetry.proto.collector.metrics.v1.MetricsService/Export " },
        { METRICS("protocol: http"), "", "metrics http://127.0.0.1:4318/v1/metrics " },
        { GRPC("grpc: {ca: '', cert: '', key: '', domain_name: ''}"), "", "warnings=0" },
        { GRPC("endpoint: 'c:4318'"), "", "usually take http on that port" },
        { GRPC("http: {headers: {a: b}}"), "", "otlp.http is ignored: the protocol is grpc" },
        { HTTP("grpc: {ca: junk, metadata: {a: b}}"), "", "/v1/traces {}" },
        { GRPC("grpc: {ca: junk}"), "", "the endpoint is not https" },

        /* Switching on and off */
        { "", OTLP "ENDPOINT=http://v", "spans off\nmetrics off" },
        { "", "OTEL_METRICS_EXPORTER=console,otlp", "spans off\nmetrics http" },
        { "", "OTEL_METRICS_EXPORTER=console,otlp",
          "warnings=1 \"console\" in OTEL_METRICS_EXPORTER is ignored" },
        { TRACING("otlp: {enabled: false}"), "OTEL_TRACES_EXPORTER=otlp", "spans off" },
        { GRPC(""), "OTEL_TRACES_EXPORTER=none", "spans off" },
        { GRPC(""), "OTEL_TRACES_EXPORTER=zipkin", "spans http" },
        { METRICS(""), "OTEL_TRACES_EXPORTER=otlp OTEL_SDK_DISABLED=TRUE", "spans off\nmetrics off" },
        { GRPC(""), "OTEL_SDK_DISABLED=1", "warnings=1 OTEL_SDK_DISABLED is ignored" },

        /* Endpoints, and whose headers go there */
        { HTTP(""), OTLP "ENDPOINT=", "spans http://127.0.0.1:4318/v1/traces " },
        { HTTP(""), OTLP "ENDPOINT=http://v/a?k=1", "spans http://v/a/v1/traces?k=1 " },
        { HTTP(""), OTLP "ENDPOINT=http://v" OTLP "TRACES_ENDPOINT=http://own", "spans http://own " },
        { HTTP(""), OTLP "METRICS_ENDPOINT=http://v", "spans http://127.0.0.1:4318/" },
        { GRPC(""), OTLP "ENDPOINT=v:1", "spans https://v:1/" METHOD },
        { GRPC(""), OTLP "ENDPOINT=https://v" OTLP "INSECURE=true", "spans https://v/" },
        { GRPC(""), OTLP "PROTOCOL=http/json", "spans http://127.0.0.1:4318/v1/traces " },
        { HTTP(""), OTLP "PROTOCOL=grpc", "/v1/traces " },
        { GRPC("endpoint: c"), OTLP "ENDPOINT=http://v" OTLP "PROTOCOL=http/protobuf" OTLP "HEADERS=k=1",
          "spans http://c/" METHOD " {}" },
        { HTTP("endpoint: c"), OTLP "ENDPOINT=https://c" OTLP "HEADERS=k=1", "spans http://c/v1/traces {}" },
        { HTTP("endpoint: c"), OTLP "ENDPOINT=http://c:80/" OTLP "HEADERS=k=1", "{k=1;}" },
        { HTTP("endpoint: c, http: {headers: {a: own}}"), OTLP "HEADERS=A=1,b=2", "{a=own;b=2;}" },
        { HTTP("http: {headers: {a: own}}"), OTLP "ENDPOINT=http://v",
          "spans http://127.0.0.1:4318/v1/traces {a=own;}" },
        { HTTP("endpoint: default"), OTLP "ENDPOINT=http://v", "spans http://127.0.0.1:4318/" },
        { HTTP(""), OTLP "HEADERS=a=1%0D%0Ab:2,te=x,c=3", "{c=3;}" },
        { HTTP(""), OTLP "HEADERS=secret",
          "warnings=1 OTEL_EXPORTER_OTLP_HEADERS is ignored: it is not a list" },

        /* The rest */
        { GRPC(""), "OTEL_BSP_EXPORT_TIMEOUT=900" OTLP "TIMEOUT=700 OTEL_BSP_MAX_QUEUE_SIZE=9",
          "timeout=700 queue=9" },
        { GRPC(""), OTLP "TRACES_TIMEOUT=0", "timeout=2147483647" },
        { GRPC("batch_processor: {scheduled_delay: 1s}"), "OTEL_BSP_SCHEDULE_DELAY=7", "delay=1000" },
        { GRPC(""), "OTEL_BSP_SCHEDULE_DELAY=5s",
          "OTEL_BSP_SCHEDULE_DELAY is ignored: \"5s\" is not a whole number" },
        { METRICS(""), "OTEL_METRIC_EXPORT_INTERVAL=7 OTEL_METRIC_EXPORT_TIMEOUT=8", "delay=7 timeout=8" },
        { METRICS(""), OTLP "METRICS_TEMPORALITY_PREFERENCE=Delta", "delta=1" },
        { METRICS("temporality: cumulative"), OTLP "METRICS_TEMPORALITY_PREFERENCE=delta", "delta=0" },
        { TRACING("otlp: {enabled: true}, common: {resource: {a: own, b: own}}"),
          "OTEL_RESOURCE_ATTRIBUTES=a=1", "a=1;b=own;" },
        { GRPC(""), "OTEL_RESOURCE_ATTRIBUTES=a=1,b", "\nservice.name=unknown_service:router;" },
        { "", "OTEL_TRACES_SAMPLER=parentbased_always_off", "sampler=0 parent=1" },
        { "", "OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=2", "sampler=1 parent=0" },
        { TRACING("common: {sampler: 0.5}"), "OTEL_TRACES_SAMPLER=always_off", "sampler=0.5" },
        { GRPC(""), "OTEL_ATTRIBUTE_COUNT_LIMIT=5 OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=6", "attributes=6" },
        { "", "OTEL_PROPAGATORS=tracecontext,b3multi,xray,baggage", "formats=0x15 baggage=1" },
        { "", "OTEL_PROPAGATORS=none", "formats=0 baggage=0 w3c=0" },
        { "", "OTEL_PROPAGATORS=ottrace", "w3c=1" },
        { TRACING("propagation: {zipkin: false, baggage: false, datadog: true}"),
          "OTEL_PROPAGATORS=b3,baggage", "formats=0x8 baggage=0" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i].variables);
        struct config *config = load_config_or_fail(cases[i].yaml);
        struct buffer actual = { 0 };
        describe(&actual, config);
        if (!strstr(actual.data, cases[i].expected))
            fail_msg("%s with %s gave:\n%s", cases[i].yaml, cases[i].variables, actual.data);
        buffer_free(&actual);
        config_free(config);
    }
}

static void a_fault_switches_the_exporter_off(void **state)
{
    (void)state;
    static const struct {
        const char *yaml, *variables, *expected;
    } cases[] = {
        { GRPC(""), OTLP "ENDPOINT=ftp://v", "OTEL_EXPORTER_OTLP_ENDPOINT: The URL must start with" },
        { GRPC("endpoint: 'https://c'"), OTLP "CERTIFICATE=/nowhere/ca.pem",
          "OTEL_EXPORTER_OTLP_CERTIFICATE names the file" },
        { GRPC("endpoint: 'https://c'"), OTLP "CLIENT_KEY=/dev/null",
          "OTEL_EXPORTER_OTLP_CLIENT_KEY names the file" },
        { GRPC("endpoint: 'https://c', grpc: {ca: ca.pem}"), "", "grpc.ca: This is not PEM text" },
        { GRPC("grpc: {metadata: {a: [[b]]}}"), "", "must be a string" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_variables(cases[i].variables);
        struct config *config = load_config_or_fail(cases[i].yaml);
        assert_false(telemetry_settings(config)->tracing.exporter.enabled);
        bool is_named = false;
        VEC_EACH (warning, config->warnings)
            is_named |= strstr(warning.message.ptr, cases[i].expected) != NULL;
        assert_true(is_named);
        config_free(config);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completes_the_settings),
        cmocka_unit_test(a_fault_switches_the_exporter_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
