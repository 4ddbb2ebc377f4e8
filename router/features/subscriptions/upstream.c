#include "router/features/subscriptions/upstream.h"

#include "router/features/subscriptions/members.h"
#include "router/subgraph/subgraphs.h"

struct ending ending_with(enum ending_kind kind, const char *code, struct buffer *text)
{
    struct blob *blob = blob_from(text, 0);
    return (struct ending){ blob ? kind : ENDING_OUT_OF_MEMORY, code, blob };
}

static void end(struct upstream *upstream, struct ending ending)
{
    if (!upstream->is_over) {
        upstream->is_over = true;
        upstream->on_end(upstream, ending);
    }
    blob_release(ending.text);
}

void upstream_emit(struct upstream *upstream, struct str response)
{
    if (upstream->is_over)
        return;
    struct buffer copy = { 0 };
    buffer_append(&copy, response);
    struct blob *event = blob_from(&copy, 0);
    if (event)
        upstream->on_event(upstream, event);
    else
        upstream_run_out_of_memory(upstream);
    blob_release(event);
}

void upstream_complete(struct upstream *upstream)
{
    end(upstream, (struct ending){ .kind = ENDING_COMPLETE });
}

void upstream_refuse(struct upstream *upstream, struct str errors)
{
    struct member inner = { .key = STR("errors") };
    if (members_read(errors, &inner, 1) && inner.json.len > 0)
        errors = inner.json;
    if (!members_has_content(errors))
        errors = STR("{\"message\":\"The subgraph refused the subscription.\"}");
    bool is_list = str_starts_with(errors, STR("["));
    struct buffer response = { 0 };
    buffer_append(&response, is_list ? STR("{\"errors\":") : STR("{\"errors\":["));
    buffer_append(&response, errors);
    buffer_append(&response, is_list ? STR("}") : STR("]}"));
    end(upstream, ending_with(ENDING_REFUSED, NULL, &response));
}

void upstream_lose(struct upstream *upstream, const char *code, const char *format, ...)
{
    struct buffer reason = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&reason, format, arguments);
    va_end(arguments);
    end(upstream, ending_with(ENDING_LOST, code, &reason));
}

void upstream_run_out_of_memory(struct upstream *upstream)
{
    end(upstream, (struct ending){ .kind = ENDING_OUT_OF_MEMORY });
}

static void resume(struct upstream *upstream)
{
    client_stream_resume(&CONTAINER_OF(upstream, struct connection, upstream)->stream);
}

static void on_lost(struct client_stream *stream, const char *reason)
{
    connection_lose(CONTAINER_OF(stream, struct connection, stream), "%s", reason);
}

/* A path without a slash in front is relative to the URL's, as a link would be. */
static void write_target(const struct config_passthrough *passthrough, struct str own, struct buffer *out)
{
    struct str path = passthrough->path;
    if (!path.ptr)
        path = passthrough->protocol == CONFIG_STREAM_ACTIONCABLE ? STR("/cable") : own;
    if (!str_starts_with(path, STR("/")))
        buffer_append(out, str_folder(str_cut(&own, '?')));
    buffer_append(out, path);
}

static void write_header(struct http_header header, struct buffer *out)
{
    buffer_format(out, "%.*s: %.*s\r\n", STR_ARG(header.name), STR_ARG(header.value));
}

void connection_open(struct connection *connection, struct loop *loop, const struct subscription_spec *spec,
                     const char *method)
{
    struct http_origin *origin = spec_endpoint(spec)->origin;
    struct buffer *out = &connection->stream.output;
    buffer_format(out, "%s ", method);
    size_t target_start = out->len;
    write_target(spec->passthrough, origin->url.target, out);
    struct arena arena = { 0 };
    struct outgoing outgoing = { strcmp(method, "POST") == 0 ? spec->body : STR(""),
                                 .headers = spec_opening_headers(spec) };
    FEATURES_EACH (feature)
        if (feature->sign && !out->failed)
            out->failed = !feature->sign(
                spec->generation, spec->subgraph, str_from(method), origin->url.authority,
                (struct str){ out->data + target_start, out->len - target_start }, &outgoing, &arena);
    struct http_headers given = outgoing.headers;
    buffer_append(out, STR(" HTTP/1.1\r\n"));
    for (uint32_t i = 0; i < origin->headers.count; i++) {
        struct http_header header = origin->headers.items[i];
        /* The origin's other headers describe a POST that gets JSON. */
        bool names_origin =
            str_equal(header.name, STR("host")) || str_equal(header.name, STR("authorization"));
        if (names_origin && !http_headers_find(given, header.name))
            write_header(header, out);
    }
    for (uint32_t i = 0; i < given.count; i++) {
        if (!str_starts_with_ignoring_case(given.items[i].name, STR("sec-websocket-")))
            write_header(given.items[i], out);
    }
    arena_free(&arena);

    connection->timeout_ms = spec->generation->subgraphs->items[spec->subgraph].timeout_ms;
    connection->heartbeat_ms = spec->passthrough->heartbeat_ms;
    connection->max_message_bytes = origin->options.max_answer_bytes;
    connection->upstream.resume = resume;
    connection->stream.on_lost = on_lost;
    client_stream_open(&connection->stream, origin, loop);
    loop_arm_timer(loop, &connection->timer, connection->timeout_ms);
}

bool connection_read_head(struct connection *connection, struct str *input, struct answer_head *head)
{
    enum http_result result = http_answer_parse_head(&connection->scanner, *input, head);
    if (result == HTTP_DONE) {
        *input =
            (struct str){ input->ptr + connection->scanner.length, input->len - connection->scanner.length };
        connection->scanner = (struct http_head_scanner){ 0 };
    } else if (result != HTTP_INCOMPLETE) {
        connection_lose(connection, "the answer is not valid HTTP: %s", http_result_text(result));
    }
    return result == HTTP_DONE;
}

bool connection_takes_input(struct connection *connection)
{
    if (!connection->upstream.is_paused && !connection->upstream.is_over)
        return true;
    client_stream_pause(&connection->stream);
    return false;
}

void connection_lose_to_size(struct connection *connection)
{
    connection_lose(connection, "a message is larger than %zu bytes", connection->max_message_bytes);
}

void connection_close(struct connection *connection, size_t *lingering)
{
    loop_cancel_timer(connection->stream.loop, &connection->timer);
    client_stream_close(&connection->stream, lingering);
    client_stream_free(&connection->stream);
}

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct upstream_thread *) threads[MAX_UPSTREAM_THREADS];

static bool has_work(struct loop_thread *runner)
{
    const struct upstream_thread *thread = CONTAINER_OF(runner, struct upstream_thread, runner);
    return thread->upstream_count > 0 || thread->lingering > 0 || thread->host.awaited_replies > 0;
}

static struct upstream_thread *create(void)
{
    struct upstream_thread *thread = memory_alloc(sizeof *thread);
    if (!thread)
        return NULL;
    thread->loop = thread->host.loop = loop_create();
    thread->runner = (struct loop_thread){ .is_deep = true, .has_work = has_work };
    list_init(&thread->host.requests);
    list_init(&thread->worker_states);
    if (loop_thread_start(&thread->runner, "router-upstream", thread->loop))
        return thread;
    loop_destroy(thread->loop);
    memory_free(thread, sizeof *thread);
    return NULL;
}

struct upstream_thread *upstream_thread_find(uint32_t index)
{
    return atomic_load(&threads[index]);
}

struct upstream_thread *upstream_thread_start(uint32_t index)
{
    if (!upstream_thread_find(index)) {
        pthread_mutex_lock(&starting);
        if (!upstream_thread_find(index))
            atomic_store(&threads[index], create());
        pthread_mutex_unlock(&starting);
    }
    return upstream_thread_find(index);
}

void upstream_thread_stop_all(void)
{
    for (uint32_t i = 0; i < MAX_UPSTREAM_THREADS; i++) {
        struct upstream_thread *thread = atomic_exchange(&threads[i], NULL);
        if (!thread)
            continue;
        loop_thread_join(&thread->runner);
        loop_destroy(thread->loop);
        memory_free(thread, sizeof *thread);
    }
}

static struct worker_state *state_at(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct subscriptions_state, link)->whole : NULL;
}

struct worker_state *upstream_thread_connect(struct upstream_thread *thread, struct generation *generation)
{
    struct list *states = &thread->worker_states;
    for (struct list_link *link = list_first(states); link; link = list_next(states, link)) {
        if (state_at(link)->generation == generation)
            return worker_state_retain(state_at(link));
    }
    struct worker_state *worker_state = worker_state_create(generation, 0);
    if (!worker_state || !worker_state_connect(worker_state, &thread->host, state_at(list_first(states)))) {
        worker_state_release(worker_state);
        return NULL;
    }
    struct subscriptions_state *own = worker_state->states[subscriptions_feature.index];
    own->whole = worker_state;
    list_push_front(states, &own->link);
    return worker_state;
}
