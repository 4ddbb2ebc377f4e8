#include "router/features/hive/reports.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "net/client/exporter.h"
#include "router/features/hive/settings.h"
#include "router/version.h"

/* A report is never much larger than its items, and Hive takes 15 MB. */
enum { MAX_BATCH_BYTES = 2 << 20, MAX_QUEUE_BYTES = 8 << 20, MAX_CONCURRENT_REPORTS = 8 };
enum { MAX_ATTEMPTS = 4, MAX_PAUSES_MS = 60 * 1000 };
enum { MAX_CLIENT_BYTES = 256, KEY_BYTES = 16, USUAL_ITEM_BYTES = 1000 };
/* Hive refuses a whole report for a larger count. */
enum { MAX_ERRORS_TOTAL = UINT16_MAX };

static const char *const result_names[] = {
    [EXPORT_ACCEPTED] = "reported", [EXPORT_DROPPED] = "dropped", [EXPORT_FAILED] = "failed"
};
static METRIC operation_results = { COUNTER("router_hive_usage_operations_total",
                                            "Operations for Hive's usage reports, by what became of them."),
                                    { WORD_LABEL("result", result_names) } };

struct reports {
    struct exporter exporter;
    struct digest settings;
    atomic_uint references;
    struct reports *next_released;
};

static _Atomic(struct reports *) released;

/* In the queue, it is followed by two pieces of JSON: a member of `map`, and the operation that refers to it.
 */
struct item {
    size_t record_length, operation_length;
    bool is_subscription;
};

static void write_key(struct buffer *out, const struct operation_usage *usage)
{
    char hex[DIGEST_HEX_BYTES];
    json_write_string(out, (struct str){ digest_to_hex(&usage->digest, hex).ptr, 2 * KEY_BYTES });
}

static void write_field(struct buffer *out, struct str coordinate, struct str ending)
{
    buffer_append_char(out, '"');
    buffer_append(out, coordinate);
    buffer_append(out, ending);
}

/* In place of the comma after the last member, if there is one. */
static void close_with(struct buffer *out, char closing)
{
    out->len -= str_ends_with(buffer_str(out), STR(","));
    buffer_append_char(out, closing);
}

static void write_record(struct buffer *out, const struct operation_usage *usage)
{
    write_key(out, usage);
    buffer_append(out, STR(":{\"operation\":"));
    json_write_string(out, usage->signature);
    if (usage->name.len > 0) {
        buffer_append(out, STR(",\"operationName\":"));
        json_write_string(out, usage->name);
    }
    buffer_append(out, STR(",\"fields\":["));
    VEC_EACH (coordinate, usage->coordinates) {
        if (coordinate->kind != COORDINATE_OTHER)
            write_field(out, coordinate->text, STR("\","));
        if (coordinate->kind != COORDINATE_OTHER && coordinate->is_given)
            write_field(out, coordinate->text, STR("!\","));
    }
    close_with(out, ']');
    buffer_append(out, STR("},"));
}

static void write_client_text(struct buffer *out, struct str before, struct str text)
{
    buffer_append(out, before);
    json_write_string(out, (struct str){ text.ptr, MIN(text.len, MAX_CLIENT_BYTES) });
}

/* Hive's published schema gives a subscription neither an execution nor a document. */
static void write_operation(struct buffer *out, const struct reported_operation *operation)
{
    buffer_append(out, STR("{\"operationMapKey\":"));
    write_key(out, operation->usage);
    buffer_append(out, STR(",\"timestamp\":"));
    buffer_append_decimal(out, clock_unix_ms() - operation->duration_ns / NS_PER_MS);
    if (!operation->is_subscription) {
        buffer_append(out, STR(",\"execution\":{\"ok\":"));
        buffer_append(out, operation->error_count == 0 ? STR("true") : STR("false"));
        buffer_append(out, STR(",\"duration\":"));
        buffer_append_decimal(out, operation->duration_ns);
        buffer_append(out, STR(",\"errorsTotal\":"));
        buffer_append_decimal(out, MIN(operation->error_count, MAX_ERRORS_TOTAL));
        buffer_append_char(out, '}');
    }
    if (!operation->is_subscription && operation->document_id.len > 0) {
        buffer_append(out, STR(",\"persistedDocumentHash\":"));
        json_write_string(out, operation->document_id);
    }
    if (operation->client_name.len > 0 || operation->client_version.len > 0) {
        write_client_text(out, STR(",\"metadata\":{\"client\":{\"name\":"), operation->client_name);
        write_client_text(out, STR(",\"version\":"), operation->client_version);
        buffer_append(out, STR("}}"));
    }
    buffer_append(out, STR("},"));
}

void reports_add(struct reports *reports, const struct reported_operation *operation)
{
    struct item item = { .is_subscription = operation->is_subscription };
    struct buffer bytes = { 0 };
    if (buffer_reserve(&bytes, USUAL_ITEM_BYTES))
        bytes.len = sizeof item;
    write_record(&bytes, operation->usage);
    item.record_length = bytes.len - sizeof item;
    write_operation(&bytes, operation);
    item.operation_length = bytes.len - sizeof item - item.record_length;
    if (bytes.failed) {
        metrics_add(&operation_results, EXPORT_DROPPED, 1);
    } else {
        memcpy(bytes.data, &item, sizeof item);
        exporter_add(&reports->exporter, buffer_str(&bytes));
    }
    buffer_free(&bytes);
}

struct report {
    struct str items;
    struct buffer *body;
    struct arena scratch;
};

static void write_parts(void *context)
{
    struct report *report = context;
    struct map records = { 0 };
    struct buffer lists[] = { buffer_in(&report->scratch), buffer_in(&report->scratch) };
    buffer_append(report->body, STR("\"map\":{"));
    for (const char *at = report->items.ptr; at < report->items.ptr + report->items.len;) {
        struct item item;
        memcpy(&item, at, sizeof item);
        const char *record = at + sizeof item, *operation = record + item.record_length;
        if (map_add(&records, &report->scratch, NULL, (struct str){ record + 1, 2 * KEY_BYTES }))
            buffer_append(report->body, (struct str){ record, item.record_length });
        buffer_append(&lists[item.is_subscription], (struct str){ operation, item.operation_length });
        at = operation + item.operation_length;
    }
    close_with(report->body, '}');
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (buffer_need(&lists[i]).len == 0)
            continue;
        buffer_append(report->body, i == 0 ? STR(",\"operations\":[") : STR(",\"subscriptionOperations\":["));
        buffer_append(report->body, buffer_str(&lists[i]));
        close_with(report->body, ']');
    }
}

static void write_report(struct exporter *exporter, struct str items, uint32_t count, struct buffer *body)
{
    (void)exporter;
    struct report report = { items, .body = body };
    buffer_format(body, "{\"size\":%u,", count);
    body->failed |= guard_run(GUARD_UNLIMITED, write_parts, &report) != GUARD_DONE;
    buffer_append_char(body, '}');
    arena_free(&report.scratch);
}

static void judge(struct exporter *exporter, const struct http_outcome *outcome,
                  struct export_verdict *verdict)
{
    (void)exporter;
    verdict->may_retry |= outcome->status == 408 || outcome->status >= 500;
}

static void count_result(struct exporter *exporter, enum export_result result, uint32_t items)
{
    (void)exporter;
    metrics_add(&operation_results, result, items);
    if (result == EXPORT_DROPPED)
        log_limited(LOG_LEVEL_WARN,
                    "Operations are left out of Hive's usage reports: there is no room for them");
}

static struct digest digest_settings(const struct config_reports *own, const struct poller_settings *download)
{
    const struct str texts[] = { own->url, own->token, download->proxy, download->certificate_authorities };
    const uint32_t numbers[] = { own->buffer_size, own->flush_interval_ms, own->timeout_ms,
                                 own->skips_verification };
    struct digester digester;
    digester_start(&digester);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        digester_add(&digester, texts[i]);
    digester_add(&digester, (struct str){ (const char *)numbers, sizeof numbers });
    return digester_finish(&digester);
}

static bool start(struct exporter *exporter, const struct config *config, struct diag *diag)
{
    const struct config_reports *own = &hive_settings(config)->reports;
    *exporter = (struct exporter){
        .batching = { .scheduled_delay_ms = own->flush_interval_ms,
                      .max_export_timeout_ms = MAX_ATTEMPTS * own->timeout_ms + MAX_PAUSES_MS,
                      .max_queue_size = UINT32_MAX,
                      .max_export_batch_size = own->buffer_size,
                      .max_concurrent_exports = MAX_CONCURRENT_REPORTS },
        .max_batch_bytes = MAX_BATCH_BYTES,
        .max_queue_bytes = MAX_QUEUE_BYTES,
        .max_attempts = MAX_ATTEMPTS,
        .attempt_timeout_ms = own->timeout_ms,
        .refusal_message = "Hive refused a usage report",
        .silence_message = "Hive gave no answer to a usage report",
        .write_body = write_report,
        .judge = judge,
        .count = count_result,
    };
    struct buffer bearer = { 0 };
    buffer_format(&bearer, "Bearer %.*s", STR_ARG(own->token));
    struct http_header headers[] = { { STR("authorization"), buffer_str(&bearer) },
                                     { STR("content-type"), STR("application/json") },
                                     { STR("user-agent"), STR("router/" ROUTER_VERSION) },
                                     { STR("x-usage-api-version"), STR("2") } };
    const struct http_options options = { .url = own->url,
                                          .proxy = config->download.proxy,
                                          .headers = { headers, COUNT_OF(headers) },
                                          .certificate_authorities = config->download.certificate_authorities,
                                          .skips_verification = own->skips_verification };
    bool has_started = bearer.failed ? diag_out_of_memory(diag) : exporter_start(exporter, options, diag);
    buffer_free(&bearer);
    return has_started;
}

struct reports *reports_open(const struct config *config, struct reports *previous, struct diag *diag)
{
    const struct digest settings = digest_settings(&hive_settings(config)->reports, &config->download);
    if (previous && digest_equal(&previous->settings, &settings)) {
        previous->references++;
        return previous;
    }
    reports_join();
    struct reports *reports = memory_alloc(sizeof *reports);
    if (!reports) {
        diag_out_of_memory(diag);
        return NULL;
    }
    reports->settings = settings;
    reports->references = 1;
    if (start(&reports->exporter, config, diag))
        return reports;
    reports_release(reports);
    return NULL;
}

void reports_release(struct reports *reports)
{
    if (!reports || --reports->references > 0)
        return;
    exporter_stop(&reports->exporter);
    reports->next_released = released;
    while (!atomic_compare_exchange_weak(&released, &reports->next_released, reports))
        continue;
}

void reports_join(void)
{
    for (struct reports *reports = atomic_exchange(&released, NULL), *next; reports; reports = next) {
        next = reports->next_released;
        exporter_join(&reports->exporter);
        memory_free(reports, sizeof *reports);
    }
}
