/* Fails each allocation of a request in turn, from its first byte to its response, subgraph client included.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/server/listener.h"
#include "net/server/server.h"
#include "router/config/config.h"
#include "router/core/feature.h"
#include "router/core/request.h"
#include "router/features/cache/store.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"
#include "schema/schema.h"

#ifdef MEMORY_FAULT_INJECTION

#define SUPERGRAPH                                                                                           \
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"                                              \
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION) { query: Query mutation: "         \
    "Mutation }"                                                                                             \
    "directive @link(url: String, as: String, for: link__Purpose, import: [link__Import]) repeatable on "    \
    "SCHEMA "                                                                                                \
    "directive @join__graph(name: String!, url: String!) on ENUM_VALUE "                                     \
    "directive @join__type(graph: join__Graph!, key: join__FieldSet) repeatable on OBJECT "                  \
    "directive @join__field(graph: join__Graph) repeatable on FIELD_DEFINITION "                             \
    "scalar link__Import scalar join__FieldSet enum link__Purpose { SECURITY EXECUTION }"                    \
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://%s/a\")"                                   \
    "  B @join__graph(name: \"b\", url: \"http://%s/b\") }"                                                  \
    "type Query @join__type(graph: A) { item(tag: [String]): Item }"                                         \
    "type Mutation @join__type(graph: A) { item: Item }"                                                     \
    "type Item @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\") {"                      \
    "  id: ID! name: String @join__field(graph: B) }"

#define CONFIG                                                                                               \
    "batching: {enabled: true}\npersisted_queries: {enabled: true, log_unknown: true}\n"                     \
    "headers: {all: {request: [{propagate: {named: host, rename: x-host}}],"                                 \
    "                response: [{propagate: {named: date, rename: x-date}}]}}\n"                             \
    "limits: {max_depth: 5}\n"                                                                               \
    "traffic_shaping: {router: {client_concurrency_limit: {capacity: 1, header: host}}, all: "               \
    "{concurrency_limit: 1}}\n"                                                                              \
    "demand_control: {enabled: true, mode: enforce, strategy: {static_estimated: {list_size: 1, max: 99}}}"

#define CACHING_CONFIG                                                                                       \
    CONFIG "\nresponse_cache: {enabled: true, subgraph: {all: {rules: {Query: {ttl: 1h}, Item: {ttl: "       \
           "1h}}}}}"

#define POST "POST / HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s"
#define HASH                                                                                                 \
    "\"extensions\":{\"persistedQuery\":{\"sha256Hash\":\""                                                  \
    "80a41b6fd9ca715215b1e6accfd7c9494ad3de85e279773f01ecef3dc2b1099b\"}}"
#define ANSWER "{\"data\":{\"item\":{\"name\":\"n\"}}}"

static const struct row {
    const char *format, *body, *expected;
    bool is_mutation;
} rows[] = {
    { POST, "{\"query\":\"query($t: [String]) { item(tag: $t) { name } }\",\"variables\":{\"t\":\"\\n\"}}",
      ANSWER, false },
    { POST, "{\"query\":\"mutation { item { name } }\"}", ANSWER, true },
    { "GET /?query={item{name}} HTTP/1.0\r\nApollo-Require-Preflight: %zu\r\n\r\n%s", "", ANSWER, false },
    { "POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\nContent-Type: application/json\r\n"
      "Transfer-Encoding: chunked\r\n\r\n%zx\r\n%s\r\n0\r\n\r\n",
      "{\"query\":\"{ item { name } }\"}", ANSWER, false },
    { "POST / HTTP/1.0\r\nContent-Type: application/json\r\nAccept: multipart/mixed;deferSpec=20220824\r\n"
      "Content-Length: %zu\r\n\r\n%s",
      "{\"query\":\"{ item { ... @defer { name } } }\"}", "{\"name\":\"n\"},\"path\":[\"item\"]", false },
    { POST, "{\"query\":\"{item{name}}\"," HASH "}", ANSWER, false },
    { POST, "{" HASH "}", ANSWER, false },
    { POST, "[{\"query\":\"{ __typename }\"},{\"query\":\"mutation { item { name } }\"}]",
      "\"Query\"}}," ANSWER "]", true },
    { POST, "{\"query\":\"{ nope }\"}", "GRAPHQL_VALIDATION_FAILED", false },
    { POST, "{\"query\":1}", "INVALID_GRAPHQL_REQUEST", false },
    { "GET /?query={item{name}} HTTP/1.0\r\nIgnored: %zu\r\n\r\n%s", "", "CSRF_ERROR", false },
};

/* Both subgraphs, on a thread of their own, since faults are injected by thread. */
static struct {
    pthread_t thread;
    struct listener listener;
    struct http_service service;
    struct loop_message stop;
    atomic_uint mutations;
} subgraphs;

static void answer(struct http_service *service, struct server_exchange *exchange)
{
    (void)service;
    subgraphs.mutations += strstr(exchange->body.ptr, "mutation") != NULL;
    struct buffer body = { 0 };
    buffer_append(&body, str_equal(exchange->path, STR("/a"))
                             ? STR("{\"data\":{\"item\":{\"id\":\"1\"}}}")
                             : STR("{\"data\":{\"_entities\":[{\"name\":\"n\"}]}}"));
    reply_with_body(reply_open(exchange),
                    (struct http_response){ .status = 200, .content_type = media_content_type(MEDIA_JSON) },
                    &body);
}

static void accept_router(struct listener *listener, int fd)
{
    (void)listener;
    server_serve(&subgraphs.service, fd, NULL);
}

static void stop_subgraphs(struct loop_message *message)
{
    (void)message;
    loop_stop(subgraphs.service.loop);
}

static void *run_subgraphs(void *context)
{
    loop_run(subgraphs.service.loop);
    listener_close(&subgraphs.listener);
    server_abort(&subgraphs.service);
    memory_release_spares();
    return context;
}

static struct generation *start_subgraphs(const char *yaml)
{
    struct diag diag;
    struct config *config = config_load(str_from(yaml), feature_tables, NULL, &diag);
    assert_non_null(config);
    service_init(&subgraphs.service, loop_create(), config);
    subgraphs.service.on_request = answer;
    subgraphs.listener.on_accept = accept_router;
    subgraphs.stop.deliver = stop_subgraphs;
    assert_true(listener_open(&subgraphs.listener, STR("127.0.0.1:0"), &diag));
    assert_true(listener_start(&subgraphs.listener, subgraphs.service.loop));
    assert_int_equal(pthread_create(&subgraphs.thread, NULL, run_subgraphs, NULL), 0);

    char sdl[2048];
    (void)snprintf(sdl, sizeof sdl, SUPERGRAPH, subgraphs.listener.name, subgraphs.listener.name);
    struct schema *schema = schema_load(str_from(sdl), &diag);
    if (!schema)
        fail_msg("%s", diag.message);
    return generation_create(
        &(struct generation_build){ .inputs = &(struct inputs){ .schema = schema, .config = config } });
}

struct gateway {
    struct http_service service;
    struct request_host host;
};

static void serve(struct http_service *service, struct server_exchange *exchange)
{
    struct request_host *host = &CONTAINER_OF(service, struct gateway, service)->host;
    http_serve(exchange, &(struct site){ host, .generation = host->worker_state->generation });
}

/* Fails the `nth` allocation, or none for 0. Returns whether there was one. */
static bool exchange_with(struct gateway *gateway, const struct row *row, size_t nth, char response[2048])
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    assert_true(dprintf(fds[1], row->format, strlen(row->body), row->body) > 0);
#pragma GCC diagnostic pop
    shutdown(fds[1], SHUT_WR);

    memory_fail_at(nth);
    server_serve(&gateway->service, fds[0], NULL);
    while (!list_is_empty(&gateway->service.connections))
        loop_run_once(gateway->service.loop, -1);
    bool has_failed = nth > 0 && !memory_fault_pending();
    memory_fail_at(0);

    ssize_t length = read(fds[1], response, 2047);
    assert_true(length > 0);
    response[length] = '\0';
    close(fds[1]);
    return has_failed;
}

/* Returns whether the request had an `nth` allocation. */
static bool check_fault(struct gateway *gateway, const struct row *row, size_t nth)
{
    char response[2048];
    unsigned mutations_before = subgraphs.mutations;
    bool has_failed = exchange_with(gateway, row, nth, response);
    bool invites_retry = str_starts_with(str_from(response), STR("HTTP/1.1 503"));
    bool is_refused = has_failed && strstr(response, "MEMORY_LIMIT_EXCEEDED") &&
                      (invites_retry || row->body[0] == '[' || strstr(response, "multipart/mixed") ||
                       (row->is_mutation && strstr(response, "HTTP/1.1 500")));
    /* A client can tell that a stream was cut, since its end is missing. */
    bool is_cut = has_failed && strstr(response, "multipart/mixed") && !strstr(response, "--graphql--");
    if (!is_refused && !is_cut && !strstr(response, row->expected))
        fail_msg("allocation %zu of row %zu: %s", nth, (size_t)(row - rows), response);
    if (row->is_mutation && invites_retry)
        assert_int_equal(subgraphs.mutations, mutations_before);

    /* Nothing half-made may have stayed in the cache. */
    exchange_with(gateway, row, 0, response);
    if (!strstr(response, row->expected))
        fail_msg("after allocation %zu of row %zu: %s", nth, (size_t)(row - rows), response);
    return has_failed;
}

static void check_row(struct generation *generation, struct loop *loop, const struct row *row)
{
    size_t nth = 1;
    for (bool has_more = true; has_more; nth++) {
        atomic_uint in_flight = 0;
        struct gateway gateway = { .host = { .loop = loop,
                                             .worker_state = worker_state_create(generation, 1 << 20),
                                             .admission = { .taken = &in_flight, .worker_count = 1 } } };
        assert_true(worker_state_connect(gateway.host.worker_state, &gateway.host, NULL));
        list_init(&gateway.host.requests);
        service_init(&gateway.service, loop, generation->config);
        gateway.service.on_request = serve;

        store_resize(1 << 20);
        has_more = check_fault(&gateway, row, nth);
        store_resize(0);
        assert_true(list_is_empty(&gateway.host.requests));
        assert_int_equal(in_flight, gateway.host.admission.kept);
        worker_state_release(gateway.host.worker_state);
    }
    assert_true(nth > 5);
}

static void check_rows(const char *yaml, size_t count)
{
    memset(&subgraphs, 0, sizeof subgraphs);
    struct generation *generation = start_subgraphs(yaml);
    struct loop *loop = loop_create();
    for (size_t i = 0; i < count; i++)
        check_row(generation, loop, &rows[i]);

    loop_post(subgraphs.service.loop, &subgraphs.stop);
    pthread_join(subgraphs.thread, NULL);
    loop_destroy(subgraphs.service.loop);
    loop_destroy(loop);
    generation_release(generation);
    assert_int_equal(memory_in_use(), 0);
}

static void each_failure_is_refused_and_leaks_nothing(void **state)
{
    (void)state;
    log_set_level(LOG_LEVEL_OFF);
    check_rows(CONFIG, COUNT_OF(rows));
    check_rows(CACHING_CONFIG, 2);
}

#else

static void each_failure_is_refused_and_leaks_nothing(void **state)
{
    (void)state;
    skip();
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_failure_is_refused_and_leaks_nothing) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
