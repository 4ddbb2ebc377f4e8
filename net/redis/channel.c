#include "net/redis/channel.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/diag.h"
#include "net/loop_thread.h"
#include "net/redis/client.h"

enum { MIN_TIMEOUT_MS = 1000, RETRY_MS = 100, MAX_WAITING_BYTES = 1 << 20, MAX_BATCH = 256 };
enum { READ_COUNT = 1000, SEQUENCE_BITS = 20, ID_BYTES = 48 };

/* An item of the stream has one field, whose name is the epoch and whose value is a message. An epoch is the
 * number of the message that began it. A script that has written, if only by XTRIM, may go on although Redis
 * is full. */
static const char append_script[] = "redis.call('XTRIM', KEYS[1], 'MAXLEN', '~', 20000) "
                                    "local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1] "
                                    "local epoch = last and last[2][1] or '' "
                                    "for _, message in ipairs(ARGV) do "
                                    "if #epoch ~= 8 or message:sub(9, 9) == 'G' then "
                                    "epoch = message:sub(1, 8) end "
                                    "redis.call('XADD', KEYS[1], '*', epoch, message) end";

enum message_kind { KIND_TEXT = 'T', KIND_GAP = 'G' };
enum { HEAD_BYTES = sizeof(uint64_t) + 1 };

/* It is kept until its echo, since a failover can lose what Redis has acknowledged. */
struct message {
    struct list_link link;
    uint64_t number, given_ns;
    uint64_t sent_ms; /* 0 while it is to be sent */
    size_t len;
    char bytes[]; /* its number, its kind and its text */
};

struct redis_channel {
    atomic_uint references;
    struct arena arena;
    struct redis_server *given, *server; /* the second has a time-out that allows for a read that blocks */
    struct str namespace, key;
    redis_channel_listener *listener;
    void *context;
    struct loop *loop;
    struct loop_message start, wake, close;
    sem_t settled;

    pthread_mutex_t lock;
    struct list waiting;
    size_t waiting_bytes;
    bool owes_gap;
    uint64_t first_number, count; /* of its own messages; the first is random */

    /* The background's. */
    struct redis_client *reader, *writer;
    struct redis_call read, write;
    struct timer retry;
    bool is_connected, has_echo, is_settled, is_closing;
    bool has_anchor; /* the last item that it heard, with which the next read must start */
    uint64_t epoch, position, anchor_number;
    char anchor[ID_BYTES];
};

static void tell(struct redis_channel *channel, enum redis_channel_event_kind kind, struct str text)
{
    channel->listener(channel->context,
                      &(struct redis_channel_event){ kind, text, channel->epoch, channel->position });
}

/* Messages that wait; under the lock */

static struct message *oldest(struct redis_channel *channel)
{
    struct list_link *link = list_first(&channel->waiting);
    return link ? CONTAINER_OF(link, struct message, link) : NULL;
}

static struct message *after(struct redis_channel *channel, struct message *message)
{
    struct list_link *link = list_next(&channel->waiting, &message->link);
    return link ? CONTAINER_OF(link, struct message, link) : NULL;
}

static void drop(struct redis_channel *channel, struct message *message)
{
    list_remove(&message->link);
    channel->waiting_bytes -= sizeof *message + message->len;
    memory_free(message, sizeof *message + message->len);
}

static bool add(struct redis_channel *channel, enum message_kind kind, struct str text)
{
    size_t size = sizeof(struct message) + HEAD_BYTES + text.len;
    struct message *message = channel->waiting_bytes + size <= MAX_WAITING_BYTES ? memory_alloc(size) : NULL;
    if (!message)
        return false;
    *message = (struct message){ .number = channel->first_number + channel->count++,
                                 .given_ns = kind == KIND_GAP ? 0 : clock_now_ns(),
                                 .len = HEAD_BYTES + text.len };
    memcpy(message->bytes, &message->number, sizeof message->number);
    message->bytes[HEAD_BYTES - 1] = (char)kind;
    memcpy(message->bytes + HEAD_BYTES, str_bytes(text), text.len);
    list_push_back(&channel->waiting, &message->link);
    channel->waiting_bytes += size;
    return true;
}

static void send_all_again(struct redis_channel *channel)
{
    for (struct message *message = oldest(channel); message; message = after(channel, message))
        message->sent_ms = 0;
}

void redis_channel_send(struct redis_channel *channel, struct str text)
{
    pthread_mutex_lock(&channel->lock);
    if (text.len > REDIS_CHANNEL_MAX_MESSAGE_BYTES || !add(channel, KIND_TEXT, text))
        channel->owes_gap = true;
    pthread_mutex_unlock(&channel->lock);
    loop_post_once(channel->loop, &channel->wake);
}

void redis_channel_send_gap(struct redis_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    channel->owes_gap = true;
    pthread_mutex_unlock(&channel->lock);
    loop_post_once(channel->loop, &channel->wake);
}

uint64_t redis_channel_unechoed_since_ns(struct redis_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    const struct message *message = oldest(channel);
    uint64_t since_ns = channel->owes_gap ? 0 : message ? message->given_ns : UINT64_MAX;
    pthread_mutex_unlock(&channel->lock);
    return since_ns;
}

/* Writing */

static void destroy(struct redis_channel *channel)
{
    while (oldest(channel))
        drop(channel, oldest(channel));
    redis_server_release(channel->given);
    redis_server_release(channel->server);
    arena_free(&channel->arena);
    memory_free(channel, sizeof *channel);
}

static void finish_closing(struct redis_channel *channel)
{
    tell(channel, REDIS_CHANNEL_CLOSED, STR(""));
    loop_withdraw(channel->loop, &channel->wake);
    redis_client_release(channel->reader);
    redis_client_release(channel->writer);
    destroy(channel);
    background_let_go();
}

static void settle(struct redis_channel *channel)
{
    if (!channel->is_settled)
        sem_post(&channel->settled);
    channel->is_settled = true;
}

/* It is connected again only once it has heard itself, so a Redis that refuses writes keeps it cut off. */
static void cut_off(struct redis_channel *channel)
{
    if (channel->is_closing) {
        finish_closing(channel);
        return;
    }
    redis_cancel(&channel->read);
    redis_cancel(&channel->write);
    loop_arm_timer(channel->loop, &channel->retry, RETRY_MS);
    if (channel->is_connected)
        tell(channel, REDIS_CHANNEL_CUT_OFF, STR(""));
    channel->is_connected = channel->has_echo = false;
    settle(channel);
}

/* The channel may be gone on return, if it is closing. */
static void write_batch(struct redis_channel *channel)
{
    if (channel->write.slot || timer_is_armed(&channel->retry))
        return;
    struct str words[4 + MAX_BATCH] = { STR("EVAL"), str_from(append_script), STR("1"), channel->key };
    size_t count = 4;
    pthread_mutex_lock(&channel->lock);
    if (channel->owes_gap) { /* which stands for all that waits */
        while (oldest(channel))
            drop(channel, oldest(channel));
        channel->owes_gap = !add(channel, KIND_GAP, STR(""));
    }
    for (struct message *message = oldest(channel); message && count < COUNT_OF(words);
         message = after(channel, message)) {
        if (message->sent_ms == 0) {
            message->sent_ms = loop_now_ms(channel->loop);
            words[count++] = (struct str){ message->bytes, message->len };
        }
    }
    pthread_mutex_unlock(&channel->lock);
    if (count > 4 ? !channel->writer || !redis_send(channel->writer, words, count, &channel->write)
                  : channel->is_closing)
        cut_off(channel);
}

static void on_written(struct redis_call *call, const struct redis_reply *reply)
{
    (reply->kind == REDIS_NIL ? write_batch : cut_off)(CONTAINER_OF(call, struct redis_channel, write));
}

static void on_wake(struct loop_message *message)
{
    write_batch(CONTAINER_OF(message, struct redis_channel, wake));
}

/* Reading */

struct item {
    struct str id, text;
    uint64_t position, epoch, number;
    char kind;
};

/* [MILLISECONDS-SEQUENCE, [EPOCH, MESSAGE]]. One of another form counts as a gap. */
static bool next_item(struct redis_reply *items, struct item *item)
{
    struct redis_reply pair = redis_next_item(items);
    struct str id = redis_next_item(&pair).text, rest = id;
    struct redis_reply field = redis_next_item(&pair);
    struct str epoch = redis_next_item(&field).text, message = redis_next_item(&field).text;
    int64_t ms, sequence;
    if (!redis_parse_integer(str_cut(&rest, '-'), &ms) || !redis_parse_integer(rest, &sequence))
        return false;
    *item = (struct item){ id, .position = ((uint64_t)ms << SEQUENCE_BITS) + (uint64_t)sequence,
                           .kind = KIND_GAP };
    if (epoch.len == sizeof item->epoch && message.len >= HEAD_BYTES) {
        memcpy(&item->epoch, epoch.ptr, sizeof item->epoch);
        memcpy(&item->number, message.ptr, sizeof item->number);
        item->kind = message.ptr[HEAD_BYTES - 1];
        item->text = (struct str){ message.ptr + HEAD_BYTES, message.len - HEAD_BYTES };
    }
    return true;
}

static void hear(struct redis_channel *channel, const struct item *item)
{
    /* Redis has gone back in time, so others may never have heard what this router has. */
    if (!channel->has_anchor && item->position <= channel->position)
        redis_channel_send_gap(channel);
    bool is_gap = !channel->has_anchor || item->epoch != channel->epoch || item->kind == KIND_GAP;
    channel->has_anchor = true;
    channel->epoch = item->epoch;
    channel->position = item->position;
    channel->anchor_number = item->number;
    (void)snprintf(channel->anchor, sizeof channel->anchor, "%.*s", STR_ARG(item->id));
    pthread_mutex_lock(&channel->lock);
    bool is_own = item->number - channel->first_number < channel->count;
    pthread_mutex_unlock(&channel->lock);
    if (is_gap)
        tell(channel, REDIS_CHANNEL_GAP, STR(""));
    if (item->kind != KIND_GAP)
        tell(channel, is_own ? REDIS_CHANNEL_ECHO : REDIS_CHANNEL_MESSAGE, item->text);
    pthread_mutex_lock(&channel->lock);
    if (oldest(channel) && oldest(channel)->number == item->number) {
        drop(channel, oldest(channel));
        channel->has_echo = true;
    }
    pthread_mutex_unlock(&channel->lock);
}

static void on_items(struct redis_call *call, const struct redis_reply *reply);

static void read_items(struct redis_channel *channel)
{
    const struct str words[] = {
        STR("XRANGE"), channel->key, channel->has_anchor ? str_from(channel->anchor) : STR("-"),
        STR("+"),      STR("COUNT"), STR("1000"),
    };
    channel->read.done = on_items;
    if (!channel->reader || !redis_send(channel->reader, words, COUNT_OF(words), &channel->read))
        cut_off(channel);
}

static void on_news(struct redis_call *call, const struct redis_reply *reply)
{
    bool has_failed = reply->kind == REDIS_NO_ANSWER || reply->kind == REDIS_ERROR;
    (has_failed ? cut_off : read_items)(CONTAINER_OF(call, struct redis_channel, read));
}

/* XREAD only ends the wait. It cannot show that the stream is still the one that was read before. */
static void await_news(struct redis_channel *channel)
{
    const struct str words[] = {
        STR("XREAD"), STR("COUNT"),
        STR("1"),     STR("BLOCK"),
        STR("250"),   STR("STREAMS"),
        channel->key, channel->has_anchor ? str_from(channel->anchor) : STR("0"),
    };
    channel->read.done = on_news;
    if (!redis_send(channel->reader, words, COUNT_OF(words), &channel->read))
        cut_off(channel);
}

static void on_items(struct redis_call *call, const struct redis_reply *reply)
{
    struct redis_channel *channel = CONTAINER_OF(call, struct redis_channel, read);
    struct redis_reply items = *reply;
    struct item item;
    if (reply->kind == REDIS_ARRAY && channel->has_anchor &&
        !(next_item(&items, &item) && item.position == channel->position &&
          item.number == channel->anchor_number)) {
        channel->has_anchor = false;
        items.kind = REDIS_NO_ANSWER;
    }
    if (items.kind != REDIS_ARRAY) {
        cut_off(channel);
        return;
    }
    while (next_item(&items, &item))
        hear(channel, &item);
    if (reply->integer == READ_COUNT) {
        read_items(channel);
        return;
    }
    if (channel->has_echo && !channel->is_connected) {
        channel->is_connected = true;
        tell(channel, REDIS_CHANNEL_CONNECTED, STR(""));
        settle(channel);
    }
    pthread_mutex_lock(&channel->lock);
    const struct message *message = oldest(channel);
    if (message && message->sent_ms > 0 &&
        message->sent_ms + channel->server->options.timeout_ms < loop_now_ms(channel->loop)) {
        send_all_again(channel);
        loop_post_once(channel->loop, &channel->wake);
    }
    pthread_mutex_unlock(&channel->lock);
    await_news(channel);
}

/* Opening and closing */

static void on_retry(struct timer *timer)
{
    struct redis_channel *channel = CONTAINER_OF(timer, struct redis_channel, retry);
    if (!channel->reader)
        channel->reader = redis_client_create(channel->server, channel->loop, NULL);
    if (!channel->writer)
        channel->writer = redis_client_create(channel->server, channel->loop, NULL);
    pthread_mutex_lock(&channel->lock);
    send_all_again(channel);
    if (!oldest(channel) && !add(channel, KIND_TEXT, STR("")))
        channel->owes_gap = true;
    pthread_mutex_unlock(&channel->lock);
    read_items(channel);
    write_batch(channel);
}

static void on_start(struct loop_message *message)
{
    on_retry(&CONTAINER_OF(message, struct redis_channel, start)->retry);
}

static void on_close(struct loop_message *message)
{
    struct redis_channel *channel = CONTAINER_OF(message, struct redis_channel, close);
    channel->is_closing = true;
    redis_cancel(&channel->read);
    pthread_mutex_lock(&channel->lock);
    if (timer_is_armed(&channel->retry))
        send_all_again(channel);
    pthread_mutex_unlock(&channel->lock);
    loop_cancel_timer(channel->loop, &channel->retry);
    write_batch(channel);
}

static void name_key(void *context)
{
    struct redis_channel *channel = context;
    channel->namespace = arena_copy(&channel->arena, channel->namespace);
    channel->key = arena_format(&channel->arena, "%s%s%s", channel->namespace.ptr,
                                channel->namespace.len > 0 ? ":" : "", channel->key.ptr);
}

struct redis_channel *redis_channel_open(struct redis_server *server, struct str namespace, const char *name,
                                         redis_channel_listener *listener, void *context, struct diag *diag)
{
    struct redis_channel *channel = memory_alloc(sizeof *channel);
    if (!channel) {
        diag_out_of_memory(diag);
        return NULL;
    }
    struct redis_options options = server->options;
    options.timeout_ms = MAX(options.timeout_ms, MIN_TIMEOUT_MS);
    *channel = (struct redis_channel){ .references = 1,
                                       .given = redis_server_retain(server),
                                       .server = redis_server_create(&options, NULL, diag),
                                       .namespace = namespace,
                                       .key = str_from(name),
                                       .listener = listener,
                                       .context = context,
                                       .start.deliver = on_start,
                                       .wake.deliver = on_wake,
                                       .close.deliver = on_close,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .write.done = on_written,
                                       .retry.on_expiry = on_retry };
    list_init(&channel->waiting);
    sem_init(&channel->settled, 0, 0);
    if (channel->server && guard_run(GUARD_UNLIMITED, name_key, channel) != GUARD_DONE)
        diag_out_of_memory(diag);
    else if (channel->server && (getentropy(&channel->first_number, sizeof channel->first_number) != 0 ||
                                 !(channel->loop = background_hold())))
        diag_fail(diag, DIAG_NO_OFFSET, "Cannot start listening to Redis: %s.", strerror(errno));
    if (!channel->loop) {
        destroy(channel);
        return NULL;
    }
    loop_post(channel->loop, &channel->start);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    (void)sem_timedwait(&channel->settled, &deadline);
    return channel;
}

struct redis_channel *redis_channel_reuse(struct redis_channel *channel, const struct redis_server *server,
                                          struct str namespace)
{
    if (!channel || channel->given != server || !str_equal(channel->namespace, namespace))
        return NULL;
    channel->references++;
    return channel;
}

void redis_channel_release(struct redis_channel *channel)
{
    if (channel && --channel->references == 0)
        loop_post(channel->loop, &channel->close);
}
