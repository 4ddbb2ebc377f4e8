/* File uploads: the settings, and the steps. See upload.h. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/log.h"
#include "router/config/setting.h"
#include "router/features/uploads/upload.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"

struct upload_settings {
    bool enabled, takes_multipart;
    struct upload_limits limits;
    struct str directory;
};

#define IN_SETTINGS(member) IN(struct upload_settings, member)

static const struct setting rows[] = {
    { "preview_file_uploads.enabled", &setting_boolean, IN_SETTINGS(enabled),
      "Take files by the GraphQL multipart request specification.", .default_value = "false" },
    { MULTIPART_KEY "enabled", &setting_boolean, IN_SETTINGS(takes_multipart),
      "The only protocol, so `false` turns uploads off too.", .default_value = "true" },
    { MULTIPART_KEY "mode", &setting_choice,
      .description = "Has no effect: files are always written to disk first.", .choices = "stream" },
    { MULTIPART_KEY "limits.max_files", &setting_count, IN_SETTINGS(limits.max_files),
      "The most files in one request.", .default_value = "5", .max = "4096", .lowers_to_max = true },
    { MULTIPART_KEY "limits.max_file_size", &setting_size, IN_SETTINGS(limits.max_file_bytes),
      "The largest file.", .default_value = "1mb" },
    { MULTIPART_KEY "limits.max_overhead_size", &setting_size, IN_SETTINGS(limits.max_overhead_bytes),
      "The size of the rest of the form: boundaries, the parts' headers, and parts that `map` does not name.",
      .default_value = "2mb" },
    { MULTIPART_KEY "limits.operation_body_timeout", &setting_duration,
      IN_SETTINGS(limits.operations_timeout_ms),
      "The time for the operations and the map to arrive, in place of `server.http.body_read_timeout`." },
    { "preview_file_uploads.spool.directory", &setting_string, IN_SETTINGS(directory),
      "Where files wait for their subgraph. By default `$TMPDIR`, or else `/tmp`." },
    { "preview_file_uploads.spool.max_size", &setting_size, IN_SETTINGS(limits.quota_bytes),
      "The disk space that all uploads together may take in `spool.directory`.", .default_value = "4gb" },
    { 0 },
};

static const struct config_move moves[] = {
    { OPTIONAL("preview_file_uploads", "file uploads are refused") },
    { 0 },
};

static void finish(struct config_reader *reader);

static struct settings_table table = { "File uploads", rows, moves, .size = sizeof(struct upload_settings),
                                       .finish = finish };

static void finish(struct config_reader *reader)
{
    struct upload_settings *settings = config_settings(reader->config, &table);
    const char *temporary = getenv("TMPDIR");
    reader->config->takes_uploads = settings->enabled && settings->takes_multipart;
    if (settings->directory.len == 0)
        settings->directory = str_from(temporary && *temporary ? temporary : "/tmp");
}

static const struct upload_settings *settings_of(const struct config *config)
{
    return config_settings(config, &table);
}

/* The response begins first, so a forged request is refused before a byte of its body is read. */
static bool serve_form(struct response *response, const struct site *site)
{
    const struct config *config = site->generation->config;
    if (!response->exchange->has_unread_body || !site->host->worker_state ||
        !config_is_graphql_path(config, response->path))
        return false;
    if (!response_begin(response, site->host->worker_state))
        return true;
    struct upload *upload = response_add_state(response, &uploads_feature, sizeof *upload);
    if (!upload) {
        reply_for_memory(response);
        return true;
    }
    upload->response = response;
    upload->host = site->host;
    upload->limits = settings_of(config)->limits;
    upload->max_operations_bytes = config->limits.max_request_bytes;
    upload->body_timeout_ms = config->http.body_read_timeout_ms;
    upload_start(upload);
    return true;
}

static void end_response(struct response *response)
{
    if (upload_of(response))
        upload_end(upload_of(response));
}

struct waiting_request {
    struct upload_waiter waiter;
    struct request *request;
    uint64_t since_ms;
};

static void on_concluded(struct loop_task *task)
{
    struct waiting_request *waiting = CONTAINER_OF(task, struct waiting_request, waiter.task);
    struct request *request = waiting->request;
    request->deadline_ms += loop_now_ms(request->host->loop) - waiting->since_ms;
    pacer_begin_request(loop_pacer(request->host->loop), &request->turn);
    request_resume(request);
}

/* The request's clock stops meanwhile, and no memory is kept for it to grow by. */
static enum step_result begin_waiting(struct request *request, struct upload *upload)
{
    struct waiting_request *waiting = request_add_state(request, &uploads_feature, sizeof *waiting);
    if (!waiting)
        return request_refuse_for_memory(request);
    *waiting =
        (struct waiting_request){ { .task.run = on_concluded }, request, loop_now_ms(request->host->loop) };
    list_push_back(&upload->waiters, &waiting->waiter.link);
    pacer_end_request(loop_pacer(request->host->loop), &request->turn, 0);
    if (upload->state == UPLOAD_PAUSED)
        upload_receive_files(upload, settings_of(request_config(request))->directory);
    return STEP_SUSPEND;
}

static enum step_result refuse(struct request *request, const struct upload_failure *failure)
{
    bool is_overload = failure->status == 503;
    struct payload payload = { .outcome = is_overload ? OUTCOME_OVERLOADED : OUTCOME_INVALID,
                               .status = failure->status,
                               .reason = str_from(failure->message) };
    error_response_write(&payload.json, failure->code, "", "%s", failure->message);
    request->retry_after_s = is_overload ? 1 : 0;
    return request_respond(request, &payload);
}

static enum step_result await_files(struct request *request)
{
    struct upload *upload = upload_of(request->response);
    if (!upload)
        return STEP_CONTINUE;
    request->has_files = true;
    if (request->is_subscription)
        return request_refuse_with(request, OUTCOME_INVALID, CODE_CANNOT_STREAM, DIAG_NO_OFFSET,
                                   "A subscription cannot be sent as a multipart request.");
    if (upload->state == UPLOAD_FAILED)
        return refuse(request, &upload->failure);
    /* Nothing is stored for a caller who may see none of the fields. But a stream needs the whole body. */
    bool needs_none = request->program->fetches.count == 0 && !request->can_defer;
    return upload->state == UPLOAD_STORED || needs_none ? STEP_CONTINUE : begin_waiting(request, upload);
}

static void stop_waiting(struct request *request)
{
    struct waiting_request *waiting = request->states[uploads_feature.index];
    if (!waiting)
        return;
    list_remove(&waiting->waiter.link);
    loop_cancel_task(&waiting->waiter.task);
}

struct forwarding {
    struct http_headers headers; /* which the steps above are to see again */
    uint64_t since_ms, deadline_ms;
};

static void end_forwarding(struct fetch *fetch, void *state)
{
    const struct forwarding *forwarding = state;
    struct body_source *source = fetch->outgoing.source;
    if (!source)
        return;
    /* Later fetches have the time that they would have had with small files. */
    uint64_t deadline_ms = forwarding->deadline_ms + body_source_progress_ms(source, forwarding->since_ms);
    if (deadline_ms > fetch->request->deadline_ms)
        fetch->request->deadline_ms = deadline_ms;
    fetch->outgoing.headers = forwarding->headers;
    fetch->outgoing.source = NULL;
    body_source_release(source);
}

static enum step_result attach_files(struct fetch *fetch, void *state)
{
    if (!fetch->request || !fetch->request->has_files)
        return STEP_CONTINUE;
    *(struct forwarding *)state =
        (struct forwarding){ fetch->outgoing.headers, loop_now_ms(fetch->request->host->loop),
                             fetch->outgoing.deadline_ms };
    if (upload_forward(upload_of(fetch->request->response), &fetch->outgoing, fetch->arena))
        return STEP_CONTINUE;
    end_forwarding(fetch, state);
    return fetch_answer(fetch, &fetch_out_of_memory);
}

static enum step_result detach_files(struct fetch *fetch, void *state)
{
    end_forwarding(fetch, state);
    return STEP_CONTINUE;
}

static bool is_on(const struct generation *generation)
{
    return generation->config->takes_uploads;
}

/* The router starts all the same, since only uploads need the directory. */
static void announce(const struct generation *generation, const struct config *previous)
{
    (void)previous;
    const char *directory = settings_of(generation->config)->directory.ptr;
    if (!is_on(generation))
        return;
    int fd = spool_open_file(directory);
    if (fd >= 0)
        close(fd);
    else
        log_error("Uploads will fail: no file can be made in preview_file_uploads.spool.directory",
                  LOG_TEXT("directory", directory), LOG_TEXT("reason", strerrordesc_np(errno)));
}

static const struct step steps[] = {
    { PHASE_SERVE, is_on, .serve = serve_form },
    { PHASE_DISPATCH, is_on, .request = { .run = await_files, .end = stop_waiting } },
    { PHASE_SHARE, is_on,
      .fetch = { attach_files, detach_files, end_forwarding, .state_size = sizeof(struct forwarding) } },
    { PHASE_RESPOND, is_on, .response.end = end_response },
    { 0 },
};

struct feature uploads_feature = { .settings = &table, .steps = steps, .announce = announce };
