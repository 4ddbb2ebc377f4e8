#include "router/features/telemetry/otlp.h"

#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/codec.h"
#include "net/client/origin.h"
#include "router/config/quantity.h"
#include "router/version.h"

/* Field numbers, by message, from opentelemetry/proto. Traces and metrics have the same. */
enum { REQUEST_RESOURCE_ITEMS = 1 };
enum { RESOURCE_ITEMS_RESOURCE = 1, RESOURCE_ITEMS_SCOPE_ITEMS = 2 };
enum { RESOURCE_ATTRIBUTES = 1 };
enum { SCOPE_ITEMS_SCOPE = 1 };
enum { SCOPE_NAME = 1, SCOPE_VERSION = 2 };
enum { PAIR_KEY = 1, PAIR_VALUE = 2 };
enum { VALUE_STRING = 1, VALUE_BOOL = 2, VALUE_INT = 3, VALUE_DOUBLE = 4 };
enum { RESPONSE_PARTIAL_SUCCESS = 1 };
enum { PARTIAL_SUCCESS_REJECTED = 1, PARTIAL_SUCCESS_MESSAGE = 2 };
/* From google/rpc and google/protobuf. */
enum { STATUS_MESSAGE = 2, STATUS_DETAILS = 3 };
enum { ANY_TYPE_URL = 1, ANY_VALUE = 2 };
enum { RETRY_INFO_DELAY = 1 };
enum { DURATION_SECONDS = 1, DURATION_NANOS = 2 };

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_ABORTED = 10,
    GRPC_OUT_OF_RANGE = 11,
    GRPC_UNAVAILABLE = 14,
    GRPC_DATA_LOSS = 15,
};

/* A byte that tells whether the message is compressed, and four of its length. */
enum { GRPC_PREFIX_BYTES = 5 };
enum { MAX_RESPONSE_BYTES = 64 << 10, MAX_QUEUE_BYTES = 256 << 20, MAX_OWN_HEADERS = 4 };

#define PROTOBUF_TYPE STR("application/x-protobuf")

static double parse_real(struct str text)
{
    char digits[64] = { 0 };
    str_copy(digits, (struct str){ text.ptr, MIN(text.len, sizeof digits - 1) });
    return strtod(digits, NULL);
}

void otlp_put_attribute(struct buffer *out, unsigned field, struct str key, struct log_field value)
{
    size_t pair = protobuf_open(out, field);
    protobuf_put_string(out, PAIR_KEY, key);
    size_t any = protobuf_open(out, PAIR_VALUE);
    if (value.kind == LOG_FIELD_INTEGER || value.kind == LOG_FIELD_BOOLEAN)
        protobuf_put_integer(out, value.kind == LOG_FIELD_BOOLEAN ? VALUE_BOOL : VALUE_INT,
                             (uint64_t)value.number);
    else if (value.kind == LOG_FIELD_REAL)
        protobuf_put_double(out, VALUE_DOUBLE, parse_real(value.text));
    else
        protobuf_put_string(out, VALUE_STRING, value.text);
    protobuf_close(out, any);
    protobuf_close(out, pair);
}

void otlp_add_to_resource(struct otlp_exporter *exporter, struct str key, struct str value)
{
    otlp_put_attribute(&exporter->resource, RESOURCE_ATTRIBUTES, key, LOG_STR(NULL, value));
}

static void write_request(const struct otlp_exporter *exporter, struct str items, struct buffer *out)
{
    size_t resource_items = protobuf_open(out, REQUEST_RESOURCE_ITEMS);
    protobuf_put_bytes(out, RESOURCE_ITEMS_RESOURCE, buffer_str(&exporter->resource));
    size_t scope_items = protobuf_open(out, RESOURCE_ITEMS_SCOPE_ITEMS);
    size_t scope = protobuf_open(out, SCOPE_ITEMS_SCOPE);
    protobuf_put_string(out, SCOPE_NAME, str_from(exporter->scope));
    protobuf_put_string(out, SCOPE_VERSION, STR(ROUTER_VERSION));
    protobuf_close(out, scope);
    buffer_append(out, items);
    protobuf_close(out, scope_items);
    protobuf_close(out, resource_items);
}

static void write_body(struct exporter *base, struct str items, uint32_t count, struct buffer *body)
{
    (void)count;
    const struct otlp_exporter *exporter = CONTAINER_OF(base, struct otlp_exporter, base);
    struct buffer message = { 0 };
    write_request(exporter, items, &message);
    bool is_compressed = exporter->compression != CODING_IDENTITY;
    if (is_compressed && !message.failed) {
        struct buffer plain = message;
        message = (struct buffer){ 0 };
        if (!coding_compress(exporter->compression, buffer_str(&plain), &message))
            message.failed = true;
        buffer_free(&plain);
    }
    if (exporter->protocol == OTLP_HTTP || message.failed) {
        *body = message;
        return;
    }
    uint32_t length = htobe32((uint32_t)message.len);
    buffer_append_char(body, (char)is_compressed);
    buffer_append(body, (struct str){ (const char *)&length, sizeof length });
    buffer_append(body, buffer_str(&message));
    buffer_free(&message);
}

static void note_message(struct otlp_exporter *exporter, struct str text, bool is_escaped,
                         struct export_verdict *verdict)
{
    size_t length = 0;
    while (text.len > 0 && length < sizeof exporter->message)
        exporter->message[length++] = is_escaped ? percent_take(&text) : (text.len--, *text.ptr++);
    if (length > 0)
        verdict->details[1] = LOG_STR("reason", ((struct str){ exporter->message, length }));
}

static void read_response(struct otlp_exporter *exporter, struct str response, struct export_verdict *verdict)
{
    struct str partial_success = protobuf_find(response, RESPONSE_PARTIAL_SUCCESS).bytes;
    verdict->rejected_count = protobuf_find(partial_success, PARTIAL_SUCCESS_REJECTED).number;
    verdict->details[0] = LOG_INT("rejected", verdict->rejected_count);
    note_message(exporter, protobuf_find(partial_success, PARTIAL_SUCCESS_MESSAGE).bytes, false, verdict);
}

/* A server may compress its message as the request's was. */
static void read_grpc_response(struct otlp_exporter *exporter, struct str body,
                               struct export_verdict *verdict)
{
    if (body.len <= GRPC_PREFIX_BYTES)
        return;
    struct str message = { body.ptr + GRPC_PREFIX_BYTES, body.len - GRPC_PREFIX_BYTES };
    struct buffer plain = { 0 };
    if (!body.ptr[0])
        read_response(exporter, message, verdict);
    else if (coding_decompress(CODING_GZIP, message, MAX_RESPONSE_BYTES, &plain) == CODING_DONE)
        read_response(exporter, buffer_str(&plain), verdict);
    buffer_free(&plain);
}

/* False unless the status has a RetryInfo among its details. */
static bool read_retry_info(struct http_headers trailers, uint64_t *delay_ms)
{
    struct arena arena = { 0 };
    struct str status = base64_decode(&arena, http_headers_value(trailers, STR("grpc-status-details-bin")));
    bool is_found = false;
    for (struct protobuf_field any; !is_found && protobuf_next(&status, STATUS_DETAILS, &any);) {
        is_found = str_ends_with(protobuf_find(any.bytes, ANY_TYPE_URL).bytes, STR("/google.rpc.RetryInfo"));
        if (!is_found)
            continue;
        struct str delay = protobuf_find(protobuf_find(any.bytes, ANY_VALUE).bytes, RETRY_INFO_DELAY).bytes;
        *delay_ms = MIN(protobuf_find(delay, DURATION_SECONDS).number, UINT32_MAX) * 1000 +
                    protobuf_find(delay, DURATION_NANOS).number / 1000000;
    }
    arena_free(&arena);
    return is_found;
}

static bool is_retryable(uint64_t code, bool has_retry_info)
{
    return code == GRPC_CANCELLED || code == GRPC_DEADLINE_EXCEEDED || code == GRPC_ABORTED ||
           code == GRPC_OUT_OF_RANGE || code == GRPC_UNAVAILABLE || code == GRPC_DATA_LOSS ||
           (code == GRPC_RESOURCE_EXHAUSTED && has_retry_info);
}

static void judge_grpc(struct otlp_exporter *exporter, const struct http_outcome *outcome,
                       struct export_verdict *verdict)
{
    uint64_t code;
    /* Such as a proxy's. gRPC retries the same HTTP statuses as OTLP does over HTTP. */
    if (!quantity_parse(QUANTITY_COUNT, http_headers_value(outcome->headers, STR("grpc-status")), &code)) {
        verdict->is_accepted = false;
        verdict->details[1] = LOG_TEXT("reason", "the answer has no grpc-status");
        return;
    }
    verdict->is_accepted = code == GRPC_OK;
    verdict->may_retry = is_retryable(code, read_retry_info(outcome->headers, &verdict->delay_ms));
    verdict->details[0] = LOG_INT("grpc_status", code);
    if (verdict->is_accepted)
        read_grpc_response(exporter, outcome->body->bytes, verdict);
    else
        note_message(exporter, http_headers_value(outcome->headers, STR("grpc-message")), true, verdict);
}

void otlp_judge(struct exporter *base, const struct http_outcome *outcome, struct export_verdict *verdict)
{
    struct otlp_exporter *exporter = CONTAINER_OF(base, struct otlp_exporter, base);
    struct str body = str_starts_with(outcome->content_type, PROTOBUF_TYPE) ? outcome->body->bytes : STR("");
    if (exporter->protocol == OTLP_GRPC)
        judge_grpc(exporter, outcome, verdict);
    else if (verdict->is_accepted)
        read_response(exporter, body, verdict);
    else
        note_message(exporter, protobuf_find(body, STATUS_MESSAGE).bytes, false, verdict);
}

static struct http_headers list_headers(const struct config_otlp *config, struct http_header *items)
{
    uint32_t count = 0;
    VEC_EACH (header, config->headers)
        items[count++] = (struct http_header){ header.key, header.value };
    if (!http_headers_find((struct http_headers){ items, count }, STR("user-agent")))
        items[count++] = (struct http_header){ STR("user-agent"), STR("router/" ROUTER_VERSION) };
    bool is_grpc = config->protocol == OTLP_GRPC;
    items[count++] =
        (struct http_header){ STR("content-type"), is_grpc ? STR("application/grpc") : PROTOBUF_TYPE };
    if (is_grpc)
        items[count++] = (struct http_header){ STR("te"), STR("trailers") };
    if (is_grpc && config->compression != CODING_IDENTITY)
        items[count++] = (struct http_header){ STR("grpc-encoding"), coding_name(config->compression) };
    return (struct http_headers){ items, count };
}

bool otlp_start(struct otlp_exporter *exporter, const struct config_otlp *config, const char *signal,
                struct diag *diag)
{
    VEC_EACH (attribute, config->resource.attributes)
        otlp_add_to_resource(exporter, attribute.key, attribute.value);
    if (exporter->resource.failed)
        return diag_out_of_memory(diag);
    bool is_grpc = config->protocol == OTLP_GRPC;
    exporter->protocol = config->protocol;
    exporter->compression = config->compression;
    struct exporter *base = &exporter->base;
    base->batching = config->batching;
    base->max_batch_bytes = OTLP_MAX_BATCH_BYTES;
    base->max_queue_bytes = MAX_QUEUE_BYTES;
    base->coding = is_grpc ? CODING_IDENTITY : config->compression;
    base->silence_message = "The collector gave no answer";
    base->write_body = write_body;
    base->judge = otlp_judge;

    struct http_header headers[OTLP_MAX_HEADERS + MAX_OWN_HEADERS];
    const struct http_options options = {
        .url = config->endpoint,
        .headers = list_headers(config, headers),
        .versions = is_grpc ? HTTP_VERSIONS_2 : HTTP_VERSIONS_ANY,
        .certificate_authorities = config->tls.authorities,
        .certificate_chain = config->tls.certificate,
        .key = config->tls.key,
        .server_name = config->tls.server_name,
        .keeps_trailers = is_grpc,
    };
    if (!exporter_start(base, options, diag))
        return false;
    const struct url *url = &base->origin->url; /* whose path, query and credentials may be secret */
    log_info("Exporting by OTLP", LOG_TEXT("signal", signal), LOG_TEXT("protocol", is_grpc ? "grpc" : "http"),
             LOG_STR("collector", url->scheme == URL_UNIX ? url->host : url->authority));
    return true;
}

void otlp_join(struct otlp_exporter *exporter)
{
    exporter_join(&exporter->base);
    buffer_free(&exporter->resource);
}
