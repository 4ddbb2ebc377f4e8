/* A step on a response's bytes that suspends at every part, between the real adapters and a client's socket.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/server/server.h"
#include "net/websocket/protocol.h"
#include "router/inbound/http.h"
#include "tests/unit/router/host.h"

#define POST(headers)                                                                                        \
    "POST /graphql HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n" headers                        \
    "content-length: 15\r\n\r\n{\"query\":\"{n}\"}"

enum { EVENT_COUNT = 3, SETTLING_TURNS = 8 };

static struct request_host host;
static struct http_service service;

static struct {
    int client;
    struct response *waiting; /* at the gate */
    bool is_open;
    int events, open_responses;
} run;

static enum step_result count_response(struct response *response, const struct worker_state *worker_state)
{
    (void)response;
    (void)worker_state;
    run.open_responses++;
    return STEP_CONTINUE;
}

static enum step_result wait_at_gate(struct response *response, struct response_part *part)
{
    (void)part;
    bool passes = run.is_open;
    run.is_open = false;
    run.waiting = passes ? NULL : response;
    return passes ? STEP_CONTINUE : STEP_SUSPEND;
}

static void leave_gate(struct response *response)
{
    run.open_responses--;
    if (run.waiting == response)
        run.waiting = NULL;
}

/* Events for a client that takes them, as fast as it may; otherwise a result whose header does not last. */
static enum step_result answer(struct request *request)
{
    if (!request->can_subscribe) {
        char value[] = "kept";
        struct payload payload = { .headers = { &(struct http_header){ STR("x-own"), str_from(value) }, 1 } };
        buffer_append(&payload.json, STR("{\"data\":null}"));
        request_respond(request, &payload);
        memset(value, '-', strlen(value));
        return STEP_ANSWERED;
    }
    while (!request_is_held_back(request)) {
        char json[] = "{\"n\":0}";
        json[5] = (char)('0' + ++run.events);
        request_send_event(request, str_from(json));
        if (run.events == EVENT_COUNT)
            return request_complete_stream(request);
    }
    return STEP_SUSPEND;
}

static struct feature gate_feature = { .steps = (const struct step[]){
                                           { PHASE_DISPATCH, .request.run = answer },
                                           { PHASE_ENCODE,
                                             .response = { count_response, wait_at_gate, leave_gate } },
                                           { 0 },
                                       } };

extern struct feature prepare_feature, execute_feature;
struct feature *const features[] = { &prepare_feature, &execute_feature, &gate_feature, NULL };

/* Nothing here waits for another thread, so a few turns do all that there is to do. */
static void settle(void)
{
    for (int i = 0; i < SETTLING_TURNS; i++)
        loop_run_once(host.loop, 0);
}

static void say(struct str bytes)
{
    assert_int_equal(send(run.client, bytes.ptr, bytes.len, 0), bytes.len);
    settle();
}

static void say_message(struct str json)
{
    struct buffer frame = { 0 };
    websocket_write_parts(&frame, WEBSOCKET_CLIENT, WEBSOCKET_OP_TEXT, &json, 1);
    say(buffer_str(&frame));
    buffer_free(&frame);
}

static void expect(const char *text)
{
    char heard[1024];
    ssize_t length = recv(run.client, heard, sizeof heard, 0);
    if (length < 0 || !memmem(heard, (size_t)length, text, strlen(text)))
        fail_msg("Expected %s in: %.*s", text, length < 0 ? 0 : (int)length, heard);
}

/* Nothing has reached the client, until the step lets one part through. */
static void expect_past_gate(const char *text)
{
    assert_int_equal(recv(run.client, &(char){ 0 }, 1, 0), -1);
    assert_non_null(run.waiting);
    run.is_open = true;
    response_resume(run.waiting);
    settle();
    expect(text);
}

static void expect_events(const char *end)
{
    static const char *const events[EVENT_COUNT] = { "{\"n\":1}", "{\"n\":2}", "{\"n\":3}" };
    for (int i = 0; i < EVENT_COUNT; i++) {
        assert_int_equal(run.events, i + 1);
        expect_past_gate(events[i]);
    }
    expect_past_gate(end);
    assert_int_equal(run.open_responses, 0);
}

static void subscribe_over_socket(void)
{
    say(STR("GET /graphql HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n"
            "sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            "sec-websocket-protocol: graphql-transport-ws\r\n\r\n"));
    expect_past_gate("HTTP/1.1 101");
    say_message(STR("{\"type\":\"connection_init\"}"));
    expect("connection_ack");
    say_message(STR("{\"type\":\"subscribe\",\"id\":\"1\",\"payload\":{\"query\":\"{n}\"}}"));
}

static void a_whole_response_outlasts_its_request(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        say(STR(POST("")));
        assert_true(list_is_empty(&host.requests));
        expect_past_gate("x-own: kept\r\ncontent-length: 13\r\n\r\n{\"data\":null}");
    }
}

static void a_stream_is_held_back(void **state)
{
    (void)state;
    say(STR(POST("accept: text/event-stream\r\n")));
    expect_events("event: complete");
}

static void an_operation_on_a_socket_is_held_back(void **state)
{
    (void)state;
    subscribe_over_socket();
    expect_events("\"complete\"");
}

static void a_stop_ends_the_suspended_step(void **state)
{
    (void)state;
    subscribe_over_socket();
    say_message(STR("{\"type\":\"complete\",\"id\":\"1\"}"));
    assert_int_equal(run.open_responses, 0);
    assert_int_equal(recv(run.client, &(char){ 0 }, 1, 0), -1);
}

/* The clients of these three leave at the gate. */

static void a_client_leaves_its_whole_response(void **state)
{
    (void)state;
    say(STR(POST("")));
    assert_non_null(run.waiting);
}

static void a_client_leaves_its_stream(void **state)
{
    (void)state;
    say(STR(POST("accept: text/event-stream\r\n")));
    assert_non_null(run.waiting);
}

static void a_client_leaves_a_last_part_on_its_socket(void **state)
{
    (void)state;
    run.events = EVENT_COUNT - 1;
    subscribe_over_socket();
    assert_true(run.waiting && list_is_empty(&host.requests));
}

static int connect_client(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    memset(&run, 0, sizeof run);
    run.client = ends[0];
    server_serve(&service, ends[1], NULL);
    return 0;
}

static int leave(void **state)
{
    (void)state;
    close(run.client);
    settle();
    return run.open_responses != 0 || !list_is_empty(&host.requests) || !list_is_empty(&service.connections);
}

static void on_request(struct http_service *own, struct server_exchange *exchange)
{
    (void)own;
    http_serve(exchange, &(struct site){ &host, .generation = host.worker_state->generation });
}

static int set_up(void **state)
{
    (void)state;
    host_start(&host, loop_create(), ONE_FIELD_SUPERGRAPH, "");
    service_init(&service, host.loop, host.worker_state->generation->config);
    service.on_request = on_request;
    return 0;
}

#define WITH_CLIENT(test) cmocka_unit_test_setup_teardown(test, connect_client, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CLIENT(a_whole_response_outlasts_its_request),     WITH_CLIENT(a_stream_is_held_back),
        WITH_CLIENT(an_operation_on_a_socket_is_held_back),     WITH_CLIENT(a_stop_ends_the_suspended_step),
        WITH_CLIENT(a_client_leaves_its_whole_response),        WITH_CLIENT(a_client_leaves_its_stream),
        WITH_CLIENT(a_client_leaves_a_last_part_on_its_socket),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
