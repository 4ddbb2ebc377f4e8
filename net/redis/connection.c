#include "net/redis/client.h"

#include "base/clock.h"
#include "base/log.h"
#include "net/client/stream.h"

enum { FIRST_RETRY_MS = 50, LAST_RETRY_MS = 1000 };

enum phase {
    PHASE_IDLE,     /* no connection          -> GREETING at a command, or at the timer if it is down */
    PHASE_GREETING, /* commands are held back -> SERVING, IDLE */
    PHASE_SERVING,  /*                        -> IDLE */
};

struct waiter {
    struct redis_call *call; /* may be NULL */
    uint64_t deadline_ms;    /* UINT64_MAX until the next flush */
};

struct redis_client {
    size_t references;
    struct redis_server *server;
    struct loop *loop;
    struct client_stream stream;
    enum phase phase;
    uint32_t retry_ms; /* 0 unless the server is down */
    uint32_t unanswered_greetings;
    struct buffer held_back;
    struct loop_task flush;
    struct timer timer; /* the next retry, the greeting's deadline, or the oldest command's */
    uint32_t oldest, waiting;
    struct waiter waiters[REDIS_MAX_WAITING_COMMANDS];
};

static void note(const struct redis_client *client, enum redis_event event)
{
    if (client->server->options.count)
        client->server->options.count(event);
}

static struct waiter *waiter_at(struct redis_client *client, uint32_t place)
{
    return &client->waiters[(client->oldest + place) % REDIS_MAX_WAITING_COMMANDS];
}

/* Not by the loop's clock, or a worker's long turn would be held against the server. */
static uint64_t deadline_from_now_ms(const struct redis_client *client)
{
    return clock_monotonic_ms() + client->server->options.timeout_ms;
}

static void arm_timer_at(struct redis_client *client, uint64_t deadline_ms)
{
    struct loop *loop = client->loop;
    uint64_t now_ms = loop_now_ms(loop);
    loop_arm_timer(loop, &client->timer, deadline_ms > now_ms ? deadline_ms - now_ms : 0);
}

static void answer_oldest(struct redis_client *client, const struct redis_reply *reply)
{
    struct redis_call *call = waiter_at(client, 0)->call;
    client->oldest = (client->oldest + 1) % REDIS_MAX_WAITING_COMMANDS;
    client->waiting--;
    if (reply->kind == REDIS_ERROR) {
        note(client, REDIS_EVENT_REFUSED);
        log_limited(LOG_LEVEL_WARN, "Redis refused a command", LOG_STR("server", client->server->name),
                    LOG_STR("error", reply->text));
    } else {
        note(client, reply->kind == REDIS_NO_ANSWER ? REDIS_EVENT_UNANSWERED : REDIS_EVENT_ANSWERED);
    }
    if (call) {
        call->slot = NULL;
        call->done(call, reply);
    }
}

static void disconnect(struct redis_client *client)
{
    if (client->phase == PHASE_SERVING)
        note(client, REDIS_EVENT_DISCONNECTED);
    client->phase = PHASE_IDLE;
    client_stream_free(&client->stream);
    client_stream_close(&client->stream, NULL);
    loop_cancel_timer(client->loop, &client->timer);
    loop_cancel_task(&client->flush);
    buffer_free(&client->held_back);
}

static void go_down(struct redis_client *client, struct str problem)
{
    if (client->retry_ms == 0)
        log_limited(LOG_LEVEL_WARN, "Redis is not available", LOG_STR("server", client->server->name),
                    LOG_STR("error", problem));
    disconnect(client);
    client->retry_ms = client->retry_ms == 0 ? FIRST_RETRY_MS : client->retry_ms * 2;
    if (client->retry_ms > LAST_RETRY_MS)
        client->retry_ms = LAST_RETRY_MS;
    loop_arm_timer(client->loop, &client->timer, client->retry_ms);
    while (client->waiting > 0)
        answer_oldest(client, &(struct redis_reply){ .kind = REDIS_NO_ANSWER });
}

/* Servers close connections that are idle, which is no outage. */
static void on_lost(struct client_stream *stream, const char *reason)
{
    struct redis_client *client = CONTAINER_OF(stream, struct redis_client, stream);
    client->references++;
    if (client->phase == PHASE_SERVING && client->waiting == 0)
        disconnect(client);
    else
        go_down(client, str_from(reason));
    redis_client_release(client);
}

/* The functions that return a bool give false once the connection is gone. */
static bool take_greeting_reply(struct redis_client *client, const struct redis_reply *reply)
{
    bool is_ping = --client->unanswered_greetings == 0;
    if (reply->kind == REDIS_ERROR && !(is_ping && str_starts_with(reply->text, STR("NOPERM")))) {
        /* A server that does not know AUTH repeats its arguments. */
        bool may_echo = str_starts_with(reply->text, STR("ERR unknown command"));
        go_down(client, may_echo ? STR("the server does not know AUTH, SELECT or PING") : reply->text);
        return false;
    }
    if (!is_ping)
        return true;
    buffer_append(&client->stream.output, buffer_str(&client->held_back));
    buffer_free(&client->held_back);
    if (client->stream.output.failed) {
        go_down(client, STR("the router is out of memory"));
        return false;
    }
    client_stream_flush(&client->stream);
    if (client->retry_ms > 0)
        log_limited(LOG_LEVEL_INFO, "Redis is available again", LOG_STR("server", client->server->name));
    client->retry_ms = 0;
    client->phase = PHASE_SERVING;
    note(client, REDIS_EVENT_CONNECTED);
    return true;
}

/* Before Redis 7, the error of a command within a script follows a text of the script's own. */
static bool has_code(struct str error, struct str code)
{
    while (error.len > 0) {
        struct str word = str_cut(&error, ' ');
        if (str_starts_with(word, STR("-")))
            word = (struct str){ word.ptr + 1, word.len - 1 };
        if (str_equal(word, code))
            return true;
    }
    return false;
}

/* After a failover the old primary lives on as a replica, while its name leads to the new one. */
static bool take_reply(struct redis_client *client, const struct redis_reply *reply)
{
    answer_oldest(client, reply);
    if (reply->kind != REDIS_ERROR)
        return true;
    if (has_code(reply->text, STR("READONLY")) || has_code(reply->text, STR("MASTERDOWN"))) {
        client->stream.first_address++;
        go_down(client, STR("the server is a read-only replica"));
    } else if (has_code(reply->text, STR("NOAUTH"))) {
        go_down(client, STR("the server asks for the password again"));
    }
    return client->phase == PHASE_SERVING;
}

static void take_replies(struct redis_client *client, struct str *input)
{
    for (bool is_connected = true; is_connected && input->len > 0;) {
        struct redis_reply reply;
        enum redis_parse result = redis_parse_reply(input, &reply);
        if (result == REDIS_PARSE_INCOMPLETE)
            return;
        if (result == REDIS_PARSE_INVALID || (client->phase == PHASE_SERVING && client->waiting == 0)) {
            go_down(client, STR("the answer is not one that Redis would give, or is too large"));
            return;
        }
        is_connected =
            client->phase == PHASE_SERVING ? take_reply(client, &reply) : take_greeting_reply(client, &reply);
    }
}

static void time_oldest_command(struct redis_client *client)
{
    if (client->phase != PHASE_SERVING)
        return;
    if (client->waiting == 0)
        loop_cancel_timer(client->loop, &client->timer);
    else
        arm_timer_at(client, waiter_at(client, 0)->deadline_ms);
}

static void on_input(struct client_stream *stream, struct str *input)
{
    struct redis_client *client = CONTAINER_OF(stream, struct redis_client, stream);
    client->references++;
    take_replies(client, input);
    time_oldest_command(client);
    redis_client_release(client);
}

static void greet(struct redis_client *client)
{
    client->phase = PHASE_GREETING;
    client->unanswered_greetings = client->server->greeting_count;
    buffer_append(&client->stream.output, client->server->greeting);
    client_stream_open(&client->stream, client->server->origin, client->loop);
    arm_timer_at(client, deadline_from_now_ms(client));
}

static void on_flush(struct loop_task *task)
{
    struct redis_client *client = CONTAINER_OF(task, struct redis_client, flush);
    uint64_t deadline_ms = deadline_from_now_ms(client);
    for (uint32_t i = client->waiting; i-- > 0 && waiter_at(client, i)->deadline_ms == UINT64_MAX;)
        waiter_at(client, i)->deadline_ms = deadline_ms;
    if (client->phase == PHASE_IDLE)
        greet(client);
    else if (client->phase == PHASE_SERVING)
        client_stream_write(&client->stream);
    time_oldest_command(client);
}

static void on_expiry(struct timer *timer)
{
    struct redis_client *client = CONTAINER_OF(timer, struct redis_client, timer);
    if (client->phase == PHASE_IDLE) {
        greet(client);
        return;
    }
    client->references++;
    /* A busy loop may not have come to an answer that is there. */
    if (client->phase == PHASE_SERVING)
        client_stream_read(&client->stream);
    time_oldest_command(client);
    if (client->phase == PHASE_GREETING ||
        (client->waiting > 0 && waiter_at(client, 0)->deadline_ms <= loop_now_ms(client->loop)))
        go_down(client, STR("no answer within the time-out"));
    redis_client_release(client);
}

struct redis_client *redis_client_create(struct redis_server *server, struct loop *loop,
                                         struct redis_client *previous)
{
    if (previous && previous->server == server) {
        previous->references++;
        return previous;
    }
    struct redis_client *client = memory_alloc(sizeof *client);
    if (!client)
        return NULL;
    client->references = 1;
    client->server = redis_server_retain(server);
    client->loop = loop;
    client->stream = (struct client_stream){ .on_input = on_input, .on_lost = on_lost, .is_shared = true };
    client->flush.run = on_flush;
    client->timer.on_expiry = on_expiry;
    return client;
}

void redis_client_connect(struct redis_client *client)
{
    if (client && client->retry_ms == 0)
        loop_defer(client->loop, &client->flush);
}

void redis_client_release(struct redis_client *client)
{
    if (!client || --client->references > 0)
        return;
    disconnect(client);
    redis_server_release(client->server);
    memory_free(client, sizeof *client);
}

bool redis_send(struct redis_client *client, const struct str *words, size_t count, struct redis_call *call)
{
    struct buffer *output = client->phase == PHASE_SERVING ? &client->stream.output : &client->held_back;
    size_t size = redis_command_size(words, count);
    if (client->retry_ms > 0 || client->waiting == REDIS_MAX_WAITING_COMMANDS ||
        output->len + size > REDIS_MAX_UNSENT_BYTES || !buffer_reserve(output, size)) {
        output->failed = false;
        note(client, REDIS_EVENT_NOT_SENT);
        return false;
    }
    redis_write_command(words, count, output);

    struct waiter *waiter = waiter_at(client, client->waiting++);
    *waiter = (struct waiter){ call, UINT64_MAX };
    if (call)
        call->slot = &waiter->call;
    loop_defer(client->loop, &client->flush);
    return true;
}

bool redis_probe(struct redis_server *server)
{
    struct loop *loop = loop_create();
    struct redis_client *client = loop ? redis_client_create(server, loop, NULL) : NULL;
    bool answers = false;
    if (client) {
        redis_client_connect(client);
        while (client->phase != PHASE_SERVING && client->retry_ms == 0)
            loop_run_once(loop, -1);
        answers = client->phase == PHASE_SERVING;
    }
    redis_client_release(client);
    loop_destroy(loop);
    return answers;
}
