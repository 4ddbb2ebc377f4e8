#include "net/redis/connection.h"

#include "base/clock.h"
#include "base/diag.h"
#include "base/log.h"

enum { FIRST_RETRY_MS = 50, LAST_RETRY_MS = 1000 };

void redis_command_free(struct redis_command *command)
{
    buffer_free(&command->text);
    memory_give_block(command, sizeof *command);
}

static void note(const struct redis_connection *connection, enum redis_event event)
{
    if (connection->server->options.count)
        connection->server->options.count(event);
}

static struct redis_command *command_of(struct list_link *link)
{
    return CONTAINER_OF(link, struct redis_command, link);
}

static struct redis_command *take_oldest(struct redis_connection *connection)
{
    struct list_link *link = list_first(&connection->commands);
    list_remove(link);
    connection->waiting--;
    return command_of(link);
}

/* A callback may close the connection, so whoever makes one holds a reference meanwhile. */
static void release(struct redis_connection *connection)
{
    if (--connection->references > 0)
        return;
    http_origin_destroy(connection->own_origin);
    redis_server_release(connection->server);
    memory_free(connection, sizeof *connection);
}

/* Not by the loop's clock, or a worker's long turn would be held against the server. */
static uint64_t deadline_from_now_ms(const struct redis_connection *connection)
{
    return clock_monotonic_ms() + connection->server->options.timeout_ms;
}

static void arm_timer_at(struct redis_connection *connection, uint64_t deadline_ms)
{
    struct loop *loop = connection->loop;
    uint64_t now_ms = loop_now_ms(loop);
    loop_arm_timer(loop, &connection->timer, deadline_ms > now_ms ? deadline_ms - now_ms : 0);
}

static void disconnect(struct redis_connection *connection)
{
    if (connection->phase == REDIS_PHASE_SERVING)
        note(connection, REDIS_EVENT_DISCONNECTED);
    connection->phase = REDIS_PHASE_IDLE;
    client_stream_free(&connection->stream);
    client_stream_close(&connection->stream, NULL);
    loop_cancel_timer(connection->loop, &connection->timer);
    loop_cancel_task(&connection->flush);
    buffer_free(&connection->held_back);
}

static void go_down(struct redis_connection *connection, struct str problem)
{
    if (connection->retry_ms == 0)
        log_limited(LOG_LEVEL_WARN, "Redis is not available", LOG_TEXT("server", connection->authority),
                    LOG_STR("error", problem));
    disconnect(connection);
    connection->retry_ms = connection->retry_ms == 0 ? FIRST_RETRY_MS : connection->retry_ms * 2;
    if (connection->retry_ms > LAST_RETRY_MS)
        connection->retry_ms = LAST_RETRY_MS;
    loop_arm_timer(connection->loop, &connection->timer, connection->retry_ms);
    connection->on_down(connection);
    while (connection->waiting > 0)
        connection->on_reply(connection, take_oldest(connection),
                             &(struct redis_reply){ .kind = REDIS_NO_ANSWER });
}

/* Servers close connections that are idle, which is no outage. */
static void on_lost(struct client_stream *stream, const char *reason)
{
    struct redis_connection *connection = CONTAINER_OF(stream, struct redis_connection, stream);
    connection->references++;
    if (connection->phase == REDIS_PHASE_SERVING && connection->waiting == 0)
        disconnect(connection);
    else
        go_down(connection, str_from(reason));
    release(connection);
}

/* The functions that return a bool give false once the connection is gone. */
static bool take_greeting_reply(struct redis_connection *connection, const struct redis_reply *reply)
{
    bool is_ping = --connection->unanswered_greetings == 0;
    bool is_harmless =
        is_ping ? str_starts_with(reply->text, STR("NOPERM")) : connection->greeting->needs_only_ping;
    if (reply->kind == REDIS_ERROR && !is_harmless) {
        /* A server that does not know AUTH repeats its arguments. */
        bool may_echo = str_starts_with(reply->text, STR("ERR unknown command"));
        go_down(connection, may_echo ? STR("the server does not know AUTH, SELECT or PING") : reply->text);
        return false;
    }
    if (!is_ping)
        return true;
    buffer_append(&connection->stream.output, buffer_str(&connection->held_back));
    buffer_free(&connection->held_back);
    if (connection->stream.output.failed) {
        go_down(connection, STR("the router is out of memory"));
        return false;
    }
    client_stream_flush(&connection->stream);
    if (connection->retry_ms > 0)
        log_limited(LOG_LEVEL_INFO, "Redis is available again", LOG_TEXT("server", connection->authority));
    connection->retry_ms = 0;
    connection->phase = REDIS_PHASE_SERVING;
    note(connection, REDIS_EVENT_CONNECTED);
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
static bool take_reply(struct redis_connection *connection, const struct redis_reply *reply)
{
    connection->on_reply(connection, take_oldest(connection), reply);
    if (reply->kind != REDIS_ERROR || connection->phase != REDIS_PHASE_SERVING)
        return connection->phase == REDIS_PHASE_SERVING;
    if (has_code(reply->text, STR("READONLY")) || has_code(reply->text, STR("MASTERDOWN"))) {
        connection->stream.first_address++;
        go_down(connection, STR("the server is a read-only replica"));
    } else if (has_code(reply->text, STR("NOAUTH"))) {
        go_down(connection, STR("the server asks for the password again"));
    }
    return connection->phase == REDIS_PHASE_SERVING;
}

static void take_replies(struct redis_connection *connection, struct str *input)
{
    for (bool is_connected = true; is_connected && input->len > 0;) {
        struct redis_reply reply;
        enum redis_parse result = redis_parse_reply(input, &reply);
        if (result == REDIS_PARSE_INCOMPLETE)
            return;
        if (result == REDIS_PARSE_INVALID ||
            (connection->phase == REDIS_PHASE_SERVING && connection->waiting == 0)) {
            go_down(connection, STR("the answer is not one that Redis would give, or is too large"));
            return;
        }
        is_connected = connection->phase == REDIS_PHASE_SERVING ? take_reply(connection, &reply)
                                                                : take_greeting_reply(connection, &reply);
    }
}

static void time_oldest_command(struct redis_connection *connection)
{
    if (connection->phase != REDIS_PHASE_SERVING)
        return;
    if (connection->waiting == 0)
        loop_cancel_timer(connection->loop, &connection->timer);
    else
        arm_timer_at(connection, command_of(list_first(&connection->commands))->deadline_ms);
}

static void on_input(struct client_stream *stream, struct str *input)
{
    struct redis_connection *connection = CONTAINER_OF(stream, struct redis_connection, stream);
    connection->references++;
    take_replies(connection, input);
    time_oldest_command(connection);
    release(connection);
}

static void greet(struct redis_connection *connection)
{
    struct diag problem;
    if (!connection->origin)
        connection->origin = connection->own_origin =
            redis_server_reach(connection->server, str_from(connection->authority), &problem);
    if (!connection->origin) {
        on_lost(&connection->stream, problem.message);
        return;
    }
    connection->phase = REDIS_PHASE_GREETING;
    connection->unanswered_greetings = connection->greeting->count;
    buffer_append(&connection->stream.output, connection->greeting->commands);
    client_stream_open(&connection->stream, connection->origin, connection->loop);
    arm_timer_at(connection, deadline_from_now_ms(connection));
}

static void on_flush(struct loop_task *task)
{
    struct redis_connection *connection = CONTAINER_OF(task, struct redis_connection, flush);
    uint64_t deadline_ms = deadline_from_now_ms(connection);
    for (struct list_link *link = list_last(&connection->commands);
         link && link != &connection->commands.ends && command_of(link)->deadline_ms == UINT64_MAX;
         link = link->previous)
        command_of(link)->deadline_ms = deadline_ms;
    connection->references++;
    if (connection->phase == REDIS_PHASE_IDLE)
        greet(connection);
    else if (connection->phase == REDIS_PHASE_SERVING)
        client_stream_write(&connection->stream);
    time_oldest_command(connection);
    release(connection);
}

static void on_expiry(struct timer *timer)
{
    struct redis_connection *connection = CONTAINER_OF(timer, struct redis_connection, timer);
    if (connection->phase == REDIS_PHASE_IDLE) {
        greet(connection);
        return;
    }
    connection->references++;
    /* A busy loop may not have come to an answer that is there. */
    if (connection->phase == REDIS_PHASE_SERVING)
        client_stream_read(&connection->stream);
    time_oldest_command(connection);
    if (connection->phase == REDIS_PHASE_GREETING ||
        (connection->waiting > 0 &&
         command_of(list_first(&connection->commands))->deadline_ms <= loop_now_ms(connection->loop)))
        go_down(connection, STR("no answer within the time-out"));
    release(connection);
}

struct redis_connection *redis_connection_create(struct redis_server *server, struct loop *loop)
{
    struct redis_connection *connection = memory_alloc(sizeof *connection);
    if (!connection)
        return NULL;
    connection->references = 1;
    connection->server = redis_server_retain(server);
    connection->loop = loop;
    connection->stream =
        (struct client_stream){ .on_input = on_input, .on_lost = on_lost, .is_shared = true };
    connection->flush.run = on_flush;
    connection->timer.on_expiry = on_expiry;
    list_init(&connection->commands);
    return connection;
}

void redis_connection_close(struct redis_connection *connection)
{
    if (!connection)
        return;
    disconnect(connection);
    while (connection->waiting > 0)
        redis_command_free(take_oldest(connection));
    release(connection);
}

void redis_connection_open(struct redis_connection *connection)
{
    if (connection->retry_ms == 0)
        loop_defer(connection->loop, &connection->flush);
}

bool redis_connection_send(struct redis_connection *connection, struct redis_command *command)
{
    struct buffer *output =
        connection->phase == REDIS_PHASE_SERVING ? &connection->stream.output : &connection->held_back;
    if (connection->retry_ms > 0 || connection->waiting == REDIS_MAX_WAITING_COMMANDS ||
        output->len + command->text.len > REDIS_MAX_UNSENT_BYTES ||
        !buffer_reserve(output, command->text.len)) {
        output->failed = false;
        return false;
    }
    buffer_append(output, buffer_str(&command->text));
    command->deadline_ms = UINT64_MAX;
    list_push_back(&connection->commands, &command->link);
    connection->waiting++;
    loop_defer(connection->loop, &connection->flush);
    return true;
}
