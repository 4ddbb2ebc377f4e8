/* Hive's registry: the steps that find a request's persisted document, and that report its operation. The
 * supergraph is an input like any other, of which only the URLs come from here (settings.h). */
#include <sys/param.h>

#include "base/clock.h"
#include "router/core/error_codes.h"
#include "router/core/request.h"
#include "router/features/hive/documents.h"
#include "router/features/hive/reports.h"
#include "router/features/hive/settings.h"

extern struct feature hive_feature;

/* For a client that would send the text if it were asked to. */
enum { SHORT_WAIT_MS = 1000 };

struct search {
    struct request *request;
    struct document_wait wait;
    struct timer timer; /* armed while it waits */
    struct str id;      /* with all three parts */
    char room[MAX_ID_BYTES];
};

struct hive_request {
    struct search *search; /* NULL unless the CDN may have its document */
    uint64_t start_ns;
    bool is_reported;
    uint64_t error_count;
};

static struct hive_request *state_of(const struct request *request)
{
    return request->states[hive_feature.index];
}

static enum step_result begin(struct request *request)
{
    struct hive_request *own = request_add_state(request, &hive_feature, sizeof *own);
    if (!own)
        return request_refuse_for_memory(request);
    own->start_ns = clock_now_ns();
    return STEP_CONTINUE;
}

static void end(struct request *request)
{
    struct search *search = state_of(request) ? state_of(request)->search : NULL;
    if (!search)
        return;
    if (timer_is_armed(&search->timer))
        documents_give_up(&search->wait);
    loop_cancel_timer(request->host->loop, &search->timer);
    blob_release(search->wait.text);
}

/* Persisted documents */

static void on_reply(struct loop_message *message)
{
    struct search *search = CONTAINER_OF(message, struct search, wait.reply);
    loop_cancel_timer(search->wait.loop, &search->timer);
    request_resume(search->request);
}

static void on_timeout(struct timer *timer)
{
    struct search *search = CONTAINER_OF(timer, struct search, timer);
    documents_give_up(&search->wait);
    request_resume(search->request);
}

/* A bare hash takes the client's name and version. Empty if the result is not valid. */
static struct str complete_id(struct request *request, struct str id, char room[MAX_ID_BYTES])
{
    if (id.len > 0 && !memchr(id.ptr, '~', id.len)) {
        if (str_starts_with(id, STR("sha256:")))
            str_cut(&id, ':');
        struct str app = request_client_name(request), version = request_client_version(request);
        if (app.len > MAX_APP_BYTES || version.len > MAX_APP_BYTES || id.len > MAX_HASH_BYTES)
            return STR("");
        char *last =
            str_copy(str_copy(str_copy(str_copy(str_copy(room, app), STR("~")), version), STR("~")), id);
        id = (struct str){ room, (size_t)(last - room) };
    }
    return document_id_is_valid(id) ? id : STR("");
}

static enum document_search find_document(struct request *request, struct str id, bool can_send_text,
                                          struct str *text)
{
    struct search *search = state_of(request)->search;
    if (!search) {
        if (!(search = arena_alloc(request->arena, sizeof *search)))
            return DOCUMENT_UNAVAILABLE;
        const struct config *config = request_config(request);
        struct loop *loop = request->host->loop;
        struct remote address = requester_address(request->requester, config);
        *search = (struct search){
            request,
            { config,
              loop,
              { .deliver = on_reply },
              .network = (uint8_t)hash_bytes(remote_network(&address), 0) },
            .timer.on_expiry = on_timeout,
        };
        search->id = complete_id(request, id, search->room);
        if (search->id.len == 0)
            return DOCUMENT_UNKNOWN;
        state_of(request)->search = search;
        if (!documents_ask(&search->wait, search->id)) {
            uint64_t left_ms = MAX(request->deadline_ms, loop_now_ms(loop)) - loop_now_ms(loop);
            loop_arm_timer(loop, &search->timer, can_send_text ? MIN(left_ms, SHORT_WAIT_MS) : left_ms);
        }
    }
    if (timer_is_armed(&search->timer))
        return DOCUMENT_AWAITED;
    if (search->wait.text) {
        *text = search->wait.text->bytes;
        request->varies_by_client = request->varies_by_version = search->id.ptr == search->room;
    }
    return search->wait.result;
}

/* Usage reports */

static bool sends_reports(const struct generation *generation)
{
    return hive_settings(generation->config)->reports.enabled;
}

static enum step_result sample(struct request *request)
{
    const struct config_reports *settings = &hive_settings(request_config(request))->reports;
    state_of(request)->is_reported =
        (settings->sample_rate >= 1 || (double)(random_number() >> 11) * 0x1p-53 < settings->sample_rate) &&
        !config_strings_contain(settings->excluded, request->operation->definition->name.text);
    /* Now, while a new operation still has its syntax tree. The request keeps the result. */
    if (state_of(request)->is_reported)
        request_usage(request);
    return STEP_CONTINUE;
}

static enum step_result count_errors(struct request *request, struct payload *payload)
{
    struct hive_request *own = state_of(request);
    if (own && own->is_reported &&
        (payload->has_errors || payload->outcome != OUTCOME_EXECUTED || payload->json.failed))
        own->error_count += MAX(payload_count_errors(payload, NULL), 1);
    return STEP_CONTINUE;
}

/* A subscription's steps end as soon as it is open. */
static void report(struct request *request)
{
    const struct hive_request *own = state_of(request);
    const struct operation_usage *usage = own->is_reported ? request_usage(request) : NULL;
    if (!usage || usage->is_introspection)
        return;
    const struct config_reports *settings = &hive_settings(request_config(request))->reports;
    struct str name_header = settings->client_name_header, version_header = settings->client_version_header;
    const struct reported_operation operation = {
        .usage = usage,
        .is_subscription = request->is_subscription,
        .duration_ns = clock_now_ns() - own->start_ns,
        .error_count = own->error_count,
        .client_name = name_header.ptr ? http_headers_value(request->headers, name_header)
                                       : request_client_name(request),
        .client_version = version_header.ptr ? http_headers_value(request->headers, version_header)
                                             : request_client_version(request),
        .document_id = own->search && own->search->wait.text ? own->search->id : STR(""),
    };
    reports_add(*(struct reports **)request->worker_state->generation->states[hive_feature.index],
                &operation);
}

static bool is_on(const struct generation *generation)
{
    return sends_reports(generation) || hive_settings(generation->config)->documents.enabled;
}

static const struct step steps[] = {
    { PHASE_ADMIT, is_on, .request = { .run = begin, .end = end } },
    { PHASE_DISPATCH, sends_reports, .request = { .run = sample, .end = report } },
    { PHASE_WRITTEN, sends_reports, .payload.run = count_errors },
    { 0 },
};

static bool create(void *state, const void *previous, struct generation *generation,
                   struct generation_build *build)
{
    struct reports **reports = state, *const *before = previous;
    return !sends_reports(generation) ||
           (*reports = reports_open(generation->config, before ? *before : NULL, &build->diag));
}

static void destroy(void *state)
{
    reports_release(*(struct reports **)state);
}

static void stop(void)
{
    documents_stop();
    reports_join();
}

struct feature hive_feature = {
    .settings = &hive_table,
    .steps = steps,
    .stop = stop,
    .generation_size = sizeof(struct reports *),
    .create = create,
    .destroy = destroy,
    .find_document = find_document,
};
