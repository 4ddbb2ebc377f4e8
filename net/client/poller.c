#include "net/client/poller.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>

#include "base/file.h"
#include "net/client/origin.h"
#include "net/loop_thread.h"

enum { MAX_REDIRECTS = 5, IDLE_TIMEOUT_MS = 120 * 1000, LOOKUP_INTERVAL_MS = 60 * 1000, MAX_OWN_HEADERS = 3 };

bool poller_is_url(const char *text)
{
    const char *mark = strstr(text, "://");
    return mark && mark > text && !memchr(text, '/', (size_t)(mark - text));
}

static bool is_loopback(const char *host)
{
    uint8_t address[4];
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           (inet_pton(AF_INET, host, address) == 1 && address[0] == IN_LOOPBACKNET);
}

/* A comma may also be part of a URL, so only one that a scheme follows parts two. */
static struct str cut_url(struct str *rest)
{
    struct str url = *rest;
    for (str_cut(rest, ','); rest->len > 0; str_cut(rest, ',')) {
        struct str next = str_trim(*rest);
        if (str_starts_with(next, STR("http://")) || str_starts_with(next, STR("https://"))) {
            url.len -= rest->len + 1;
            break;
        }
    }
    return str_trim(url);
}

bool poller_is_exposed(const char *urls)
{
    struct arena arena = { 0 };
    bool is_exposed = false;
    for (struct str rest = str_from(urls); rest.len > 0 && !is_exposed;) {
        struct str text = cut_url(&rest);
        struct url url;
        struct diag unused;
        is_exposed = str_starts_with(text, STR("http://")) &&
                     !(url_parse(text, &arena, &url, &unused) && is_loopback(url.host.ptr));
    }
    arena_free(&arena);
    return is_exposed;
}

static void write_name(struct str url, char name[POLLER_NAME_BYTES])
{
    struct str scheme = str_cut(&url, '/');
    str_cut(&url, '/');
    struct str place = str_cut(&url, '?');
    const char *at = memrchr(str_bytes(place), '@', place.len);
    struct str rest = place;
    if (at && (size_t)(at - place.ptr) < str_cut(&rest, '/').len)
        place = (struct str){ at + 1, place.len - (size_t)(at + 1 - place.ptr) };
    (void)snprintf(name, POLLER_NAME_BYTES, "%.*s//%.*s", STR_ARG(scheme), STR_ARG(place));
}

static bool read_path(struct poller *poller, struct buffer *out, struct diag *diag)
{
    if (file_is_stream(poller->path))
        return diag_fail(diag, DIAG_NO_OFFSET, "It is a pipe or a device, which cannot be read again.");
    return file_read(poller->path, (poller->is_reading ? &poller->copied : poller->settings)->max_bytes, out,
                     diag);
}

void poller_init(struct poller *poller)
{
    poller->read_files = poller->path ? read_path : NULL;
    poller->etag_url = NULL;
    poller->untried = str_from(poller->urls);
    write_name(cut_url(&poller->untried), poller->name);
}

static void on_retire(struct loop_message *message)
{
    struct poller *poller = CONTAINER_OF(message, struct poller, retire);
    poller->is_retired = true;
    if (!poller_stop(poller))
        return;
    poller->destroy(poller);
    background_let_go();
}

static void end_reading(struct poller *poller, bool has_succeeded)
{
    has_succeeded =
        has_succeeded && (!poller->bytes.data || poller->on_bytes(poller, &poller->bytes, &poller->problem));
    if (has_succeeded)
        poller->problem.message[0] = '\0';
    else if (poller->bytes.data)
        poller->etag_url = NULL; /* so that it is refused again, and not taken for unchanged */
    buffer_free(&poller->bytes);
    arena_free(&poller->arena);
    bool is_news = strcmp(poller->last_problem.message, poller->problem.message) != 0;
    poller->last_problem = poller->problem;
    poller->is_reading = false;
    poller_reschedule(poller);
    if (poller->is_retired)
        on_retire(&poller->retire);
    else
        poller->on_end(poller, has_succeeded ? NULL : &poller->last_problem, is_news);
}

static void fail_for_memory(struct poller *poller)
{
    end_reading(poller, diag_out_of_memory(&poller->problem));
}

static void *run_file_thread(void *argument)
{
    struct poller *poller = argument;
    if (!poller->read_files(poller, &poller->bytes, &poller->problem))
        buffer_free(&poller->bytes);
    else
        poller->problem.message[0] = '\0';
    memory_release_spares();
    loop_post(poller->loop, &poller->file_read);
    return NULL;
}

static void on_file_read(struct loop_message *message)
{
    struct poller *poller = CONTAINER_OF(message, struct poller, file_read);
    pthread_join(poller->file_thread, NULL);
    end_reading(poller, poller->problem.message[0] == '\0');
}

static void disconnect(struct poller *poller)
{
    http_client_abort(&poller->call);
    http_client_destroy(poller->client);
    http_origin_destroy(poller->origin);
    poller->client = NULL;
    poller->origin = NULL;
}

static bool is_same_server(const struct url *a, const struct url *b)
{
    return a->scheme == b->scheme && a->port == b->port && str_equal_ignoring_case(a->host, b->host);
}

/* The connection is kept for as long as the server and the settings stay. Fills `url` with the location. */
static bool connect_to_location(struct poller *poller, struct url *url, struct diag *diag)
{
    if (!url_parse(str_from(poller->location), &poller->arena, url, diag))
        return false;
    const struct http_origin *last = poller->origin;
    bool stays =
        last && is_same_server(&last->url, url) && str_equal(last->url.credentials, url->credentials);
    const struct http_options options = {
        .url = stays ? last->options.url : str_from(poller->location),
        .proxy = poller->copied.proxy,
        .certificate_authorities = poller->copied.certificate_authorities,
        .skips_verification = poller->copied.skips_verification,
        .max_answer_bytes = poller->copied.max_bytes,
        .downloads = true,
        .asks_for_compression = true,
        .reuse = HTTP_REUSE_ALWAYS,
        .idle_timeout_ms = IDLE_TIMEOUT_MS,
        .lookup_interval_ms = LOOKUP_INTERVAL_MS,
    };
    if (poller->client && http_origin_has_options(poller->origin, &options))
        return true;
    struct http_origin *origin = http_origin_create(&options, diag);
    disconnect(poller);
    poller->origin = origin;
    if (!poller->origin)
        return false;
    poller->client = http_client_create(poller->origin, poller->loop);
    return poller->client || diag_out_of_memory(diag);
}

static void try_next_url(struct poller *poller);

__attribute__((format(printf, 2, 3))) static void fail_url(struct poller *poller, const char *format, ...)
{
    char name[POLLER_NAME_BYTES], reason[sizeof poller->problem.message];
    write_name(poller->url, name);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    const struct diag earlier = poller->problem;
    diag_fail(&poller->problem, DIAG_NO_OFFSET, "%s %s: %s%s", earlier.message, name, reason,
              str_ends_with(str_from(reason), STR(".")) ? "" : ".");
    try_next_url(poller);
}

static void fail_url_at_limit(struct poller *poller, const char *what, size_t limit, const char *unit,
                              const char *key)
{
    if (poller->settings_key)
        fail_url(poller, "It %s than %zu %s (%s.%s)", what, limit, unit, poller->settings_key, key);
    else
        fail_url(poller, "It %s than %zu %s", what, limit, unit);
}

/* `items` has room for the owner's headers and MAX_OWN_HEADERS. */
static struct http_headers list_headers(const struct poller *poller, struct http_header *items)
{
    uint32_t count = 0;
    if (!poller->has_left_origin) {
        for (; count < poller->headers.count; count++)
            items[count] = poller->headers.items[count];
        if (poller->copied.authorization.len > 0)
            items[count++] = (struct http_header){ STR("authorization"), poller->copied.authorization };
    }
    if (!http_headers_find((struct http_headers){ items, count }, STR("user-agent")))
        items[count++] = (struct http_header){ STR("user-agent"), poller->user_agent };
    if (poller->etag_url == poller->url.ptr && poller->redirect_count == 0)
        items[count++] = (struct http_header){ STR("if-none-match"), str_from(poller->etag) };
    return (struct http_headers){ items, count };
}

static void request(struct poller *poller, struct str location)
{
    struct buffer copy = buffer_in(&poller->arena);
    buffer_append(&copy, location);
    struct http_header *headers =
        arena_alloc(&poller->arena, (poller->headers.count + MAX_OWN_HEADERS) * sizeof *headers);
    if (!headers || !buffer_terminate(&copy)) {
        fail_for_memory(poller);
        return;
    }
    poller->location = copy.data;
    struct url url;
    struct diag diag;
    if (strncasecmp(copy.data, "http", strlen("http")) != 0) {
        fail_url(poller, "Unsupported protocol");
    } else if (connect_to_location(poller, &url, &diag)) {
        poller->call.request = (struct http_request){ .headers = list_headers(poller, headers),
                                                      .is_repeatable = true,
                                                      .target = url.target };
        http_client_send(poller->client, &poller->call);
    } else {
        fail_url(poller, "%s", diag.message);
    }
}

static void try_next_url(struct poller *poller)
{
    if (poller->untried.len == 0) {
        end_reading(poller, false);
        return;
    }
    poller->url = cut_url(&poller->untried);
    poller->redirect_count = 0;
    poller->has_left_origin = false;
    loop_arm_timer(poller->loop, &poller->timer, poller->copied.timeout_ms);
    request(poller, poller->url);
}

/* Returns why it is not followed, as the end of a sentence, or NULL. */
static const char *judge_redirect(struct poller *poller, struct str target)
{
    if (!poller->follows_redirects)
        return ", and redirects are not followed";
    if (poller->redirect_count == MAX_REDIRECTS)
        return ", after too many redirects";
    const struct url *from = &poller->origin->url;
    struct url to;
    struct diag unused;
    bool is_valid = url_parse(target, &poller->arena, &to, &unused);
    poller->has_left_origin |= !is_valid || !is_same_server(from, &to);
    if (str_starts_with(target, STR("https://")))
        return NULL;
    if (!str_starts_with(target, STR("http://")) || from->scheme != URL_HTTP)
        return ", and the redirect does not lead to https://";
    return poller->allows_http || (is_valid && is_loopback(to.host.ptr))
               ? NULL
               : ", and the redirect leads to http:// off loopback, which needs allow_http";
}

/* NULL unless the answer is a redirect. Free it with `curl_free`. */
static char *redirect_target(const struct poller *poller, const struct http_outcome *outcome)
{
    const struct http_header *header = http_headers_find(outcome->headers, STR("location"));
    if (outcome->status / 100 != 3 || !header)
        return NULL;
    struct buffer reference = { 0 };
    buffer_append(&reference, header->value);
    char *target = NULL;
    CURLU *url = curl_url();
    if (url && buffer_terminate(&reference) && !curl_url_set(url, CURLUPART_URL, poller->location, 0) &&
        !curl_url_set(url, CURLUPART_URL, reference.data, CURLU_NON_SUPPORT_SCHEME))
        (void)curl_url_get(url, CURLUPART_URL, &target, 0);
    curl_url_cleanup(url);
    buffer_free(&reference);
    return target;
}

static void take_body(struct poller *poller, const struct http_outcome *outcome)
{
    if (poller->is_plausible && poller->untried.len > 0 && !poller->is_plausible(outcome->body->bytes)) {
        fail_url(poller, "The answer is not %s", poller->subject);
        return;
    }
    write_name(poller->url, poller->name);
    const struct http_header *etag = http_headers_find(outcome->headers, STR("etag"));
    /* A tag says nothing of another place that the URL may lead to next time. */
    bool keeps_etag = etag && poller->redirect_count == 0 && etag->value.len < sizeof poller->etag;
    poller->etag_url = keeps_etag ? poller->url.ptr : NULL;
    if (keeps_etag)
        (void)snprintf(poller->etag, sizeof poller->etag, "%.*s", STR_ARG(etag->value));
    buffer_append(&poller->bytes, outcome->body->bytes);
    if (buffer_terminate(&poller->bytes)) {
        end_reading(poller, true);
    } else {
        poller->etag_url = NULL;
        fail_for_memory(poller);
    }
}

static void take_other_status(struct poller *poller, const struct http_outcome *outcome)
{
    char *target = redirect_target(poller, outcome);
    const char *remark = target ? judge_redirect(poller, str_from(target)) : "";
    if (remark) {
        poller->status = poller->status == 404 ? 404 : outcome->status;
        fail_url(poller, "The status is %d%s", outcome->status, remark);
    } else {
        poller->redirect_count++;
        request(poller, str_from(target));
    }
    curl_free(target);
}

static void on_outcome(struct http_call *call, const struct http_outcome *outcome)
{
    struct poller *poller = CONTAINER_OF(call, struct poller, call);
    if (outcome->failure == HTTP_FAILURE_OUT_OF_MEMORY)
        fail_for_memory(poller);
    else if (outcome->failure == HTTP_FAILURE_TOO_LARGE)
        fail_url_at_limit(poller, "is larger", poller->copied.max_bytes, "bytes", "max_size");
    else if (!outcome->body)
        fail_url(poller, "%.*s", STR_ARG(outcome->reason));
    else if (outcome->status == 200)
        take_body(poller, outcome);
    else if (outcome->status == 304 && poller->etag_url == poller->url.ptr)
        end_reading(poller, true);
    else
        take_other_status(poller, outcome);
}

static void copy_settings(void *context)
{
    struct poller *poller = context;
    struct poller_settings *settings = &poller->copied;
    *settings = *poller->settings;
    struct str *texts[] = { &settings->authorization, &settings->certificate_authorities, &settings->proxy };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_copy(&poller->arena, *texts[i]);
}

static void begin_reading(struct poller *poller)
{
    poller->is_reading = true;
    poller->status = 0;
    if (poller->on_begin)
        poller->on_begin(poller);
    if (!poller->read_files)
        poller->untried = str_from(poller->urls);
    diag_fail(&poller->problem, DIAG_NO_OFFSET, "Cannot %s %s.", poller->read_files ? "read" : "download",
              poller->subject);
    if (guard_run(GUARD_UNLIMITED, copy_settings, poller) != GUARD_DONE)
        fail_for_memory(poller);
    else if (!poller->read_files)
        try_next_url(poller);
    else if (!thread_start(&poller->file_thread, "router-files", true, run_file_thread, poller))
        end_reading(poller, false);
}

static void on_timer(struct timer *timer)
{
    struct poller *poller = CONTAINER_OF(timer, struct poller, timer);
    if (!poller->is_reading) {
        begin_reading(poller);
        return;
    }
    http_client_abort(&poller->call);
    fail_url_at_limit(poller, "took more", poller->copied.timeout_ms, "ms", "timeout");
}

void poller_schedule(struct poller *poller, uint64_t delay_ms)
{
    if (!poller->is_reading)
        loop_arm_timer(poller->loop, &poller->timer, delay_ms);
}

void poller_reschedule(struct poller *poller)
{
    uint32_t interval_ms =
        poller->fixed_interval_ms ? poller->fixed_interval_ms : poller->settings->poll_interval_ms;
    if (interval_ms > 0)
        poller_schedule(poller, interval_ms);
    else if (!poller->is_reading)
        loop_cancel_timer(poller->loop, &poller->timer);
}

static void attach(struct poller *poller, struct loop *loop)
{
    poller->loop = loop;
    poller->timer.on_expiry = on_timer;
    poller->call.done = on_outcome;
    poller->file_read.deliver = on_file_read;
}

void poller_start(struct poller *poller, struct loop *loop)
{
    attach(poller, loop);
    poller_reschedule(poller);
}

static void on_start(struct loop_message *message)
{
    struct poller *poller = CONTAINER_OF(message, struct poller, start);
    poller_schedule(poller, poller->first_delay_ms);
}

bool poller_start_in_background(struct poller *poller, uint64_t delay_ms)
{
    struct loop *loop = background_hold();
    if (!loop)
        return false;
    attach(poller, loop);
    poller->first_delay_ms = delay_ms;
    poller->start.deliver = on_start;
    poller->retire.deliver = on_retire;
    loop_post(loop, &poller->start);
    return true;
}

void poller_retire(struct poller *poller)
{
    if (poller->loop)
        loop_post(poller->loop, &poller->retire);
    else
        poller->destroy(poller);
}

bool poller_stop(struct poller *poller)
{
    if (poller->is_reading && poller->read_files)
        return false;
    if (poller->loop)
        loop_cancel_timer(poller->loop, &poller->timer);
    disconnect(poller);
    arena_free(&poller->arena);
    poller->is_reading = false;
    return true;
}

static bool hand_over(struct poller *poller, struct buffer *bytes, struct diag *problem)
{
    (void)problem;
    *(struct buffer *)poller->owner = *bytes;
    *bytes = (struct buffer){ 0 };
    return true;
}

static void stop_loop(struct poller *poller, const struct diag *problem, bool is_news)
{
    (void)problem, (void)is_news;
    loop_stop(poller->loop);
}

bool poller_read_now(struct poller *poller, struct buffer *out, struct diag *diag)
{
    if (poller->read_files)
        return poller->read_files(poller, out, diag);
    struct loop *loop = loop_create();
    char words[128];
    if (!loop)
        return diag_fail(diag, DIAG_NO_OFFSET, "Cannot download %s: %s.", poller->subject,
                         strerror_r(errno, words, sizeof words));
    poller->owner = out;
    poller->on_bytes = hand_over;
    poller->on_end = stop_loop;
    poller_start(poller, loop);
    poller_schedule(poller, 0);
    loop_run(loop);
    poller_stop(poller);
    loop_destroy(loop);
    poller->loop = NULL;
    *diag = poller->last_problem;
    return diag->message[0] == '\0';
}
