/* Reads a client's form: the operations and the map into memory, and the files into the spool. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/log.h"
#include "router/features/uploads/upload.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "router/metrics/metrics.h"

#define CODE_FILE_TOO_LARGE "FILE_UPLOADS_LIMITS_MAX_FILE_SIZE_EXCEEDED"
#define CODE_NO_STORAGE "FILE_UPLOADS_STORAGE_UNAVAILABLE"

enum {
    MIN_MAP_BYTES = 10 * 1024,
    MAP_BYTES_PER_FILE = 256,
    WRITE_BYTES = 160 * 1024, /* with the read that passes it, it fits a block of 256 KiB */
    WRITE_INTERVAL_MS = 1000, /* so that slow clients, who may be many, keep little in memory */
    MS_PER_BYTE = 10,         /* slower is no progress, or a trickle could hold its place for ever */
};

#define UNITS(count) (METRICS_UNIT * (count))

static const struct metrics_bounds size_bounds = { 7,
                                                   { UNITS(1000), UNITS(10000), UNITS(100000), UNITS(1000000),
                                                     UNITS(10000000), UNITS(100000000), UNITS(1000000000) } };
static const struct metrics_bounds count_bounds = {
    6, { UNITS(1), UNITS(2), UNITS(5), UNITS(10), UNITS(30), UNITS(100) }
};

static METRIC uploads = { COUNTER("apollo.router.operations.file_uploads",
                                  "Multipart requests that were stored whole, or that failed as such."),
                          { FAILURE_LABEL, TRUTH_LABEL("file_uploads.limits.max_file_size.exceeded"),
                            TRUTH_LABEL("file_uploads.limits.max_files.exceeded") } };
static METRIC file_sizes = { HISTOGRAM("apollo.router.operations.file_uploads.file_size",
                                       "Bytes of each stored file."),
                             .bounds = &size_bounds };
static METRIC file_counts = { HISTOGRAM("apollo.router.operations.file_uploads.files",
                                        "Files of each stored request."),
                              .bounds = &count_bounds };

bool upload_fail(struct upload *upload, int status, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(upload->failure.message, sizeof upload->failure.message, format, arguments);
    va_end(arguments);
    upload->failure.status = status;
    upload->failure.code = code;
    return false;
}

bool upload_fail_for_memory(struct upload *upload)
{
    return upload_fail(upload, 503, "MEMORY_LIMIT_EXCEEDED",
                       "The router is out of memory for this request (limits.max_memory). Try again later.");
}

static bool fail_as_malformed(struct upload *upload, const char *fault)
{
    return upload_fail(upload, 400, CODE_CANNOT_STREAM, "The multipart request is malformed: %s.", fault);
}

static bool begin_file(struct upload *upload, struct multipart_head head)
{
    if (++upload->part_count > upload->limits.max_files)
        return upload_fail(upload, 0, CODE_TOO_MANY_FILES,
                           "The request has more than %u files (" MULTIPART_KEY "limits.max_files).",
                           upload->limits.max_files);
    uint32_t index = 0;
    while (index < upload->file_count && !str_equal(upload->files[index].name, head.name))
        index++;
    struct upload_file *file = upload->file = index < upload->file_count ? &upload->files[index] : NULL;
    if (!file)
        return true;
    if (file->head.ptr)
        return upload_fail(upload, 400, CODE_CANNOT_STREAM, "The request has two parts named \"%.*s\".",
                           EXCERPT_ARG(head.name));
    char digits[BUFFER_DECIMAL_BYTES];
    struct buffer text = buffer_in(upload->response->arena);
    head.name = buffer_decimal(digits, index);
    multipart_write_head(&text, head);
    file->head = buffer_str(&text);
    file->offset = upload->spool->size + upload->spool->pending.len;
    return !text.failed || upload_fail_for_memory(upload);
}

static bool begin_part(struct upload *upload, struct multipart_head head)
{
    if (upload->state == UPLOAD_OPERATIONS)
        return str_equal(head.name, STR("operations")) ||
               upload_fail(upload, 400, CODE_CANNOT_STREAM, "The first part must be named \"operations\".");
    if (upload->state == UPLOAD_MAP)
        return str_equal(head.name, STR("map")) ||
               upload_fail(upload, 0, CODE_CANNOT_STREAM, "The second part must be named \"map\".");
    return begin_file(upload, head);
}

static bool add_content(struct upload *upload, struct str content)
{
    struct buffer *to;
    if (upload->state == UPLOAD_OPERATIONS) {
        to = &upload->operations;
        if (to->len + content.len > upload->max_operations_bytes)
            return upload_fail(
                upload, 413, CODE_CANNOT_STREAM,
                "The part \"operations\" is larger than %zu bytes (limits.http_max_request_bytes).",
                upload->max_operations_bytes);
    } else if (upload->state == UPLOAD_MAP) {
        size_t max_bytes = MAX(MIN_MAP_BYTES, (size_t)upload->limits.max_files * MAP_BYTES_PER_FILE);
        to = &upload->map;
        if (to->len + content.len > max_bytes)
            return upload_fail(upload, 0, CODE_CANNOT_STREAM, "The part \"map\" is larger than %zu bytes.",
                               max_bytes);
    } else {
        to = &upload->spool->pending;
        upload->file->length += content.len;
        if (upload->file->length > upload->limits.max_file_bytes)
            return upload_fail(upload, 0, CODE_FILE_TOO_LARGE,
                               "The file in the part \"%.*s\" is larger than %" PRIu64
                               " bytes (" MULTIPART_KEY "limits.max_file_size).",
                               EXCERPT_ARG(upload->file->name), upload->limits.max_file_bytes);
    }
    buffer_append(to, content);
    return !to->failed || upload_fail_for_memory(upload);
}

/* Goes as far as the input allows, or to the end of the map. False if the upload has failed. */
static bool parse_input(struct upload *upload)
{
    struct multipart *reader = &upload->reader;
    struct str rest = { str_bytes(buffer_str(&upload->input)), upload->input.len };
    size_t kept_bytes = 0;
    bool is_good = true;
    for (enum multipart_event event; is_good && upload->state != UPLOAD_PAUSED &&
                                     (event = multipart_next(reader, &rest)) != MULTIPART_NEEDS_INPUT;) {
        if (event == MULTIPART_FAULT) {
            is_good = fail_as_malformed(upload, reader->fault);
        } else if (event == MULTIPART_HEAD) {
            is_good = begin_part(upload, reader->head);
        } else if (event == MULTIPART_PART_END && upload->state != UPLOAD_FILES) {
            upload->state = upload->state == UPLOAD_OPERATIONS ? UPLOAD_MAP : UPLOAD_PAUSED;
        } else if (event == MULTIPART_CONTENT && (upload->file || upload->state != UPLOAD_FILES)) {
            is_good = add_content(upload, reader->content);
            kept_bytes += reader->content.len;
        }
    }
    upload->overhead_bytes += upload->input.len - rest.len - kept_bytes;
    buffer_drop_front(&upload->input, upload->input.len - rest.len);
    buffer_shrink(&upload->input);
    if (is_good && upload->overhead_bytes > upload->limits.max_overhead_bytes)
        return upload_fail(upload, 413, CODE_CANNOT_STREAM,
                           "The request has more than %" PRIu64 " bytes besides its operations, its map and "
                           "the files that this names (" MULTIPART_KEY "limits.max_overhead_size).",
                           upload->limits.max_overhead_bytes);
    return is_good;
}

static bool has_whole_body(const struct upload *upload)
{
    return !upload->response->exchange->has_unread_body;
}

static bool read_input(struct upload *upload)
{
    size_t before = upload->input.len;
    enum http_body_progress progress = has_whole_body(upload)
                                           ? HTTP_BODY_ENDED
                                           : server_exchange_read(upload->response->exchange, &upload->input);
    upload->fresh_bytes += upload->input.len - before;
    if (upload->input.failed)
        return upload_fail_for_memory(upload);
    if (progress == HTTP_BODY_BROKEN)
        return fail_as_malformed(upload, "its body is cut short, or is not valid HTTP");
    if (!parse_input(upload))
        return false;
    if (progress == HTTP_BODY_GOES_ON || upload->state == UPLOAD_PAUSED)
        return true;
    if (upload->reader.state != MULTIPART_IN_EPILOGUE)
        return fail_as_malformed(upload, "it ends before its last boundary");
    if (upload->state != UPLOAD_FILES)
        return begin_part(upload, (struct multipart_head){ 0 });
    for (uint32_t i = 0; i < upload->file_count; i++)
        if (!upload->files[i].head.ptr)
            return upload_fail(upload, 0, "FILE_UPLOADS_FILE_MISSING",
                               "The map names the part \"%.*s\", which the request lacks.",
                               EXCERPT_ARG(upload->files[i].name));
    return true;
}

static void stop_reading(struct upload *upload)
{
    loop_cancel_timer(upload->host->loop, &upload->timer);
    buffer_free(&upload->input);
    buffer_free(&upload->operations);
    buffer_free(&upload->map);
}

static void conclude(struct upload *upload, enum upload_state state)
{
    upload->state = state;
    stop_reading(upload);
    const char *code = upload->failure.code ? upload->failure.code : "";
    series_add(series_of(&uploads, state == UPLOAD_FAILED, strcmp(code, CODE_FILE_TOO_LARGE) == 0,
                         strcmp(code, CODE_TOO_MANY_FILES) == 0),
               1);
    for (struct list_link *link; (link = list_first(&upload->waiters));) {
        list_remove(link);
        loop_defer(upload->host->loop, &CONTAINER_OF(link, struct upload_waiter, link)->task);
    }
}

/* For a recorded failure. The upload may be gone on return. */
static void give_up(struct upload *upload)
{
    const struct upload_failure *failure = &upload->failure;
    bool has_request = upload->state == UPLOAD_FILES;
    spool_abandon(upload->spool);
    upload->spool = NULL;
    conclude(upload, UPLOAD_FAILED);
    if (has_request)
        return;
    bool wants_status = media_negotiate(upload->response->request_headers) == MEDIA_GRAPHQL_RESPONSE;
    int status = failure->status != 0 ? failure->status : wants_status ? 400 : 200;
    reply_with_error(upload->response, status, failure->code, "%s", failure->message);
}

static void serve_operations(struct upload *upload)
{
    struct server_exchange *exchange = upload->response->exchange;
    const struct config *config = upload->host->worker_state->generation->config;
    struct buffer json = buffer_in(upload->response->arena);
    if (!config->takes_uploads) /* no step would take the placeholders out again */
        upload_fail(upload, 503, CODE_CANNOT_STREAM, "File uploads have just been switched off.");
    if (!config->takes_uploads || !placeholders_insert(upload, config->limits.json_max_depth, &json)) {
        give_up(upload);
        return;
    }
    loop_cancel_timer(upload->host->loop, &upload->timer);
    buffer_free(&upload->operations);
    buffer_free(&upload->map);
    exchange->body = buffer_str(&json);
    exchange->content_type = STR("application/json");
    upload->response->on_abort = NULL;
    http_serve_graphql(upload->response, upload->host, false);
}

static void await_progress(struct upload *upload)
{
    upload->fresh_bytes = 0;
    loop_arm_timer(upload->host->loop, &upload->timer, upload->body_timeout_ms);
}

static bool write_pending(struct upload *upload)
{
    struct spool *spool = upload->spool;
    uint64_t quota_bytes = upload->limits.quota_bytes;
    if (spool->size + spool->pending.len > quota_bytes)
        return upload_fail(upload, 413, CODE_FILE_TOO_LARGE,
                           "The files are larger than %" PRIu64
                           " bytes together (preview_file_uploads.spool.max_size).",
                           quota_bytes);
    if (spool_write(spool, quota_bytes))
        return true;
    log_limited(LOG_LEVEL_WARN, "An upload was refused: the spool is full", LOG_INT("limit", quota_bytes));
    return upload_fail(
        upload, 503, CODE_NO_STORAGE,
        "The router has no room for more uploads (preview_file_uploads.spool.max_size). Try again later.");
}

static void store_files(struct upload *upload)
{
    size_t pending_bytes = upload->spool->pending.len;
    if (upload->fresh_bytes > upload->body_timeout_ms / MS_PER_BYTE)
        await_progress(upload);
    uint64_t now_ms = loop_now_ms(upload->host->loop);
    bool is_due = has_whole_body(upload) || now_ms >= upload->written_ms + WRITE_INTERVAL_MS;
    if (pending_bytes >= (is_due ? 1 : WRITE_BYTES)) {
        upload->written_ms = now_ms;
        if (!write_pending(upload))
            give_up(upload);
    } else if (has_whole_body(upload)) {
        for (uint32_t i = 0; i < upload->file_count; i++)
            series_observe(series_of(&file_sizes, 0, 0, 0), (double)upload->files[i].length * METRICS_UNIT);
        series_observe(series_of(&file_counts, 0, 0, 0), (double)upload->file_count * METRICS_UNIT);
        conclude(upload, UPLOAD_STORED);
    }
}

/* Reads once, since the server calls again while there is more. The upload may be gone on return. */
static void advance(struct upload *upload)
{
    if (upload->state == UPLOAD_PAUSED || upload->state > UPLOAD_FILES ||
        (upload->spool && upload->spool->is_writing))
        return;
    if (!read_input(upload))
        give_up(upload);
    else if (upload->state == UPLOAD_PAUSED)
        serve_operations(upload);
    else if (upload->state == UPLOAD_FILES)
        store_files(upload);
}

static void on_readable(struct server_exchange *exchange)
{
    advance(upload_of(exchange->context));
}

static void on_written(void *context)
{
    struct upload *upload = context;
    if (upload->spool->error == 0) {
        advance(upload);
        return;
    }
    log_limited(LOG_LEVEL_ERROR, "An upload cannot be written",
                LOG_TEXT("directory", upload->spool->directory),
                LOG_TEXT("reason", strerrordesc_np(upload->spool->error)));
    upload_fail(upload, 503, CODE_NO_STORAGE, "The router cannot store the files. Try again later.");
    give_up(upload);
}

static void on_timeout(struct timer *timer)
{
    struct upload *upload = CONTAINER_OF(timer, struct upload, timer);
    if (upload->state == UPLOAD_FILES && upload->spool->is_writing)
        upload_fail(upload, 503, CODE_NO_STORAGE,
                    "The router's disk is too slow for the files. Try again later.");
    else if (upload->state == UPLOAD_FILES)
        upload_fail(upload, 408, "REQUEST_TIMEOUT",
                    "The upload made no progress for %u ms (server.http.body_read_timeout).",
                    upload->body_timeout_ms);
    else if (upload->limits.operations_timeout_ms > 0)
        upload_fail(upload, 504, "GATEWAY_TIMEOUT",
                    "The operations and the map did not arrive within %u ms (" MULTIPART_KEY
                    "limits.operation_body_timeout).",
                    upload->limits.operations_timeout_ms);
    else
        upload_fail(upload, 408, "REQUEST_TIMEOUT",
                    "The operations and the map did not arrive within %u ms (server.http.body_read_timeout).",
                    upload->body_timeout_ms);
    give_up(upload);
}

static bool check_head(struct upload *upload, const struct server_exchange *exchange)
{
    if (exchange->content_encoding.len > 0 && !http_word_is(exchange->content_encoding, STR("identity")))
        return upload_fail(upload, 415, "INVALID_CONTENT_ENCODING_HEADER",
                           "A multipart request must have no Content-Encoding.");
    if (!multipart_start(&upload->reader, exchange->content_type))
        return fail_as_malformed(upload, "its Content-Type needs one boundary of 1 to 70 characters");
    return (random_hex(upload->marker, UPLOAD_TOKEN_LENGTH) &&
            random_hex(upload->boundary, UPLOAD_TOKEN_LENGTH)) ||
           upload_fail(upload, 503, CODE_CANNOT_STREAM, "The system gives the router no random numbers.");
}

void upload_start(struct upload *upload)
{
    struct server_exchange *exchange = upload->response->exchange;
    uint32_t timeout_ms = upload->limits.operations_timeout_ms;
    list_init(&upload->waiters);
    upload->response->on_abort = response_release;
    exchange->on_readable = on_readable;
    upload->timer.on_expiry = on_timeout;
    loop_arm_timer(upload->host->loop, &upload->timer, timeout_ms > 0 ? timeout_ms : upload->body_timeout_ms);
    if (check_head(upload, exchange))
        advance(upload);
    else
        give_up(upload);
}

void upload_receive_files(struct upload *upload, struct str directory)
{
    upload->state = UPLOAD_FILES;
    upload->spool = spool_create(upload->host, directory);
    if (!upload->spool) {
        upload_fail_for_memory(upload);
        give_up(upload);
        return;
    }
    upload->spool->on_written = on_written;
    upload->spool->context = upload;
    upload->written_ms = loop_now_ms(upload->host->loop);
    await_progress(upload);
    advance(upload);
}

void upload_end(struct upload *upload)
{
    stop_reading(upload);
    spool_abandon(upload->spool);
}
