#include "net/client/stream.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hash.h"
#include "net/http/parser.h"

enum {
    READ_BYTES = 16 * 1024,
    MAX_UNSENT_BYTES = 64 << 20,
    MAX_PROXY_HEAD_BYTES = 16 * 1024,
    MAX_PROXY_HEADERS = 100,
    RESERVED_SHARE_OF_DESCRIPTORS = 8,
    KEEPALIVE_IDLE_S = 30,
    KEEPALIVE_INTERVAL_S = 10,
    KEEPALIVE_PROBES = 3,
    /* Each takes a millisecond of CPU, so this keeps a thread busy with a server that is 50 ms away. */
    MAX_HANDSHAKES = 64,
};

static const char out_of_memory[] = "the router is out of memory";

/* One thread's TLS handshakes with one server. Thousands of subscribers may come at once, and each has a
 * stream of its own. */
struct handshake_line {
    const struct http_origin *origin;
    uint32_t server, under_way;
    struct list waiting;
    struct handshake_line *next;
};

static _Thread_local struct handshake_line *lines;

/* Where it is, or would be added. */
static struct handshake_line **find_line(const struct client_stream *stream)
{
    struct handshake_line **place = &lines;
    while (*place && ((*place)->origin != stream->origin || (*place)->server != stream->server))
        place = &(*place)->next;
    return place;
}

/* False if memory ran out. */
static bool join_line(struct client_stream *stream)
{
    struct handshake_line **place = find_line(stream);
    if (!*place) {
        if (!(*place = memory_alloc(sizeof **place)))
            return false;
        **place = (struct handshake_line){ .origin = stream->origin, .server = stream->server };
        list_init(&(*place)->waiting);
    }
    stream->line = *place;
    if (stream->line->under_way < MAX_HANDSHAKES)
        stream->line->under_way++;
    else
        list_push_back(&stream->line->waiting, &stream->line_link);
    return true;
}

static void leave_line(struct client_stream *stream)
{
    struct handshake_line *line = stream->line;
    if (!line)
        return;
    stream->line = NULL;
    struct list_link *next = list_first(&line->waiting);
    if (list_is_linked(&stream->line_link)) {
        list_remove(&stream->line_link);
    } else if (next) {
        list_remove(next);
        loop_defer(stream->loop, &CONTAINER_OF(next, struct client_stream, line_link)->task);
    } else if (--line->under_way == 0) {
        *find_line(stream) = line->next;
        memory_free(line, sizeof *line);
    }
}

static void shut(struct client_stream *stream)
{
    leave_line(stream);
    if (stream->state == CLIENT_STREAM_CONNECTING)
        stream->first_address += stream->dial.addresses_tried + 1;
    stream->state = CLIENT_STREAM_CLOSED;
    if (stream->was_closed)
        *stream->was_closed = true;
    stream->was_closed = NULL;
    tls_free(stream->tls);
    stream->tls = NULL;
    dial_end(&stream->dial);
    dialer_free(&stream->dialer);
    if (stream->watcher.fd >= 0)
        loop_close(stream->loop, &stream->watcher);
    loop_cancel_task(&stream->task);
}

__attribute__((format(printf, 2, 3))) static void lose(struct client_stream *stream, const char *format, ...)
{
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    shut(stream);
    stream->on_lost(stream, reason);
}

const char *client_stream_problem(struct client_stream *stream)
{
    const char *problem = stream->tls ? tls_problem(stream->tls, &stream->error) : NULL;
    stream->has_tls_failed = problem != NULL;
    if (problem)
        return problem;
    return stream->error == 0 || stream->error == ECONNRESET ? "the server closed the connection"
                                                             : strerrordesc_np(stream->error);
}

/* Only once it has been needed: a unix socket reports it after each request. */
static bool watch_writes(struct client_stream *stream)
{
    if (!stream->watches_writes)
        stream->watches_writes =
            loop_change_interest(stream->loop, &stream->watcher, LOOP_READABLE | LOOP_WRITABLE);
    return stream->watches_writes;
}

ssize_t client_stream_send(struct client_stream *stream, struct iovec *parts, size_t count)
{
    if (stream->tls) {
        ssize_t taken = tls_send(stream->tls, parts, count);
        return tls_unsent(stream->tls) == 0 || watch_writes(stream) ? taken : -1;
    }
    ssize_t sent = socket_send(stream->watcher.fd, parts, count);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;
    if ((size_t)sent == total || ((sent >= 0 || errno == EAGAIN) && watch_writes(stream)))
        return sent < 0 ? 0 : sent;
    stream->error = errno;
    return -1;
}

ssize_t client_stream_receive(struct client_stream *stream, char *to, size_t room)
{
    if (stream->tls) {
        ssize_t count =
            tls_receive(stream->tls, (struct iovec){ to, room }, stream->peer_closed, &stream->may_read);
        if (count < 0)
            (void)client_stream_problem(stream); /* for `error` */
        else if (tls_unsent(stream->tls) > 0)    /* also what the server has just asked for */
            (void)client_stream_send(stream, NULL, 0);
        return count;
    }
    ssize_t count = socket_receive(stream->watcher.fd, to, room);
    stream->may_read = count > 0 && ((size_t)count == room || stream->peer_closed);
    if (count > 0 || (count < 0 && errno == EAGAIN))
        return count < 0 ? 0 : count;
    stream->error = count < 0 ? errno : stream->error;
    return -1;
}

/* A failure is left for reading to find, since the server's last words may still be there. */
void client_stream_write(struct client_stream *stream)
{
    struct buffer *output = &stream->output;
    if (output->len == 0 && !stream->tls)
        return;
    ssize_t sent = client_stream_send(stream, &(struct iovec){ output->data, output->len }, 1);
    if (sent < 0) /* nothing may follow the bytes that are dropped */
        (void)shutdown(stream->watcher.fd, SHUT_RDWR);
    if (sent < 0 || (size_t)sent == output->len)
        buffer_free(output);
    else
        buffer_drop_front(output, (size_t)sent);
}

/* False if the stream is closed by then, and perhaps freed. */
static bool offer(struct client_stream *stream, struct str fresh)
{
    struct buffer kept = stream->input;
    stream->input = (struct buffer){ 0 };
    bool had_some = kept.len > 0, was_closed = false;
    if (had_some)
        buffer_append(&kept, fresh);
    struct str input = had_some ? buffer_str(&kept) : fresh;
    stream->was_closed = &was_closed;
    if (!kept.failed)
        stream->on_input(stream, &input);
    if (was_closed) {
        buffer_free(&kept);
        return false;
    }
    stream->was_closed = NULL;
    if (!had_some)
        buffer_append(&kept, input);
    else if (input.len < kept.len)
        buffer_drop_front(&kept, kept.len - input.len);
    stream->input = kept;
    stream->has_unoffered_input = stream->is_paused && kept.len > 0;
    if (kept.failed)
        lose(stream, "%s", out_of_memory);
    else if (kept.len == 0)
        buffer_free(&stream->input);
    return !kept.failed;
}

/* Unless it is shared, one read a turn, so that a flood on one stream starves no other. */
void client_stream_read(struct client_stream *stream)
{
    while (!stream->is_paused) {
        char bytes[READ_BYTES];
        bool is_offering_again = stream->has_unoffered_input;
        ssize_t count = is_offering_again ? 0 : client_stream_receive(stream, bytes, sizeof bytes);
        if (count < 0) {
            lose(stream, "%s", client_stream_problem(stream));
            return;
        }
        if (((count > 0 || is_offering_again) && !offer(stream, (struct str){ bytes, (size_t)count })) ||
            !stream->may_read)
            return;
        if (!stream->is_shared) {
            loop_defer(stream->loop, &stream->task);
            return;
        }
    }
}

static void move_bytes(struct client_stream *stream)
{
    if (stream->output.failed || stream->output.len > MAX_UNSENT_BYTES) {
        lose(stream, "%s", stream->output.failed ? out_of_memory : "the server does not read");
        return;
    }
    client_stream_write(stream);
    if (stream->may_read || stream->has_unoffered_input)
        client_stream_read(stream);
}

static void shake_hands(struct client_stream *stream)
{
    bool has_place = stream->is_shared || stream->line || join_line(stream);
    if (list_is_linked(&stream->line_link))
        return;
    if (has_place && !stream->tls)
        stream->tls = tls_connect(tls_client_begin(stream->origin->tls, stream->server), stream->watcher.fd,
                                  stream->protocols, !stream->is_shared);
    if (!stream->tls) {
        stream->error = ENOMEM;
        lose(stream, "%s", out_of_memory);
        return;
    }
    enum tls_progress progress = tls_shake_hands(stream->tls, stream->peer_closed, &stream->may_read);
    if (progress == TLS_ESTABLISHED) {
        stream->state = CLIENT_STREAM_OPEN;
        leave_line(stream);
    }
    if (progress != TLS_ESTABLISHED && progress != TLS_WAITING)
        lose(stream, "TLS failed: %s%s", client_stream_problem(stream),
             tls_certificate_problem(stream->tls) ? ", so the certificate is not accepted" : "");
    else if (stream->may_read)
        loop_defer(stream->loop, &stream->task);
}

static void reach_server(struct client_stream *stream)
{
    stream->state = stream->origin->url.scheme == URL_HTTPS ? CLIENT_STREAM_SECURING : CLIENT_STREAM_OPEN;
    loop_defer(stream->loop, &stream->task);
}

/* The server speaks only when it is spoken to, so nothing follows the proxy's head. */
static void read_proxy_answer(struct client_stream *stream)
{
    char bytes[MAX_PROXY_HEAD_BYTES];
    ssize_t count = client_stream_receive(stream, bytes, sizeof bytes);
    buffer_append(&stream->input, (struct str){ bytes, count < 0 ? 0 : (size_t)count });
    struct str input = buffer_str(&stream->input);
    struct http_head_scanner scanner = { 0 };
    enum http_result result =
        http_scan_head(&scanner, input, (struct http_head_limits){ MAX_PROXY_HEAD_BYTES, MAX_PROXY_HEADERS });
    if (result == HTTP_INCOMPLETE && count >= 0 && !stream->input.failed) {
        if (stream->may_read)
            loop_defer(stream->loop, &stream->task);
        return;
    }
    struct str status = result == HTTP_DONE && str_starts_with(input, STR("HTTP/1.")) ? input : STR("");
    str_cut(&status, ' ');
    if (!str_starts_with(status, STR("2"))) {
        lose(stream, "the proxy refused a tunnel");
        return;
    }
    buffer_free(&stream->input);
    reach_server(stream);
}

static void ask_for_tunnel(struct client_stream *stream)
{
    const struct url *url = &stream->origin->url;
    bool is_ipv6 = url->authority.ptr[0] == '[';
    struct buffer head = { 0 };
    for (int i = 0; i < 2; i++)
        buffer_format(&head, "%s %s%s%s:%u%s\r\n", i == 0 ? "CONNECT" : "host:", is_ipv6 ? "[" : "",
                      url->host.ptr, is_ipv6 ? "]" : "", url->port, i == 0 ? " HTTP/1.1" : "");
    if (stream->origin->proxy_authorization.len > 0)
        buffer_format(&head, "proxy-authorization: %s\r\n", stream->origin->proxy_authorization.ptr);
    buffer_append(&head, STR("\r\n"));
    /* A new socket has room for it. */
    bool is_sent = !head.failed &&
                   client_stream_send(stream, &(struct iovec){ head.data, head.len }, 1) == (ssize_t)head.len;
    buffer_free(&head);
    stream->state = CLIENT_STREAM_TUNNELLING;
    if (!is_sent)
        lose(stream, "the proxy cannot be asked for a tunnel");
}

/* A host that vanishes says nothing, and some protocols have no ping. */
static void keep_alive(int fd)
{
    socket_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    socket_set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

/* One client can ask for any number of streams, and they last. A new descriptor is the lowest that is free,
 * so keeping streams from the highest leaves those to connections that come and go. */
static bool is_reserved(int fd)
{
    struct rlimit limit;
    return fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd >= limit.rlim_cur - limit.rlim_cur / RESERVED_SHARE_OF_DESCRIPTORS;
}

/* False with `error` set. */
static bool open_socket(struct client_stream *stream, const struct address *address, bool watches_writes)
{
    int fd = stream->watcher.fd = address_connect(address);
    stream->server = (uint32_t)hash_bytes((struct str){ (const char *)&address->any, address->length }, 0);
    stream->watches_writes = watches_writes;
    stream->may_read = stream->peer_closed = false;
    bool is_watched = fd >= 0 && loop_watch(stream->loop, &stream->watcher, fd,
                                            LOOP_READABLE | (watches_writes ? LOOP_WRITABLE : 0));
    stream->error = is_watched ? 0 : errno;
    return is_watched;
}

static void fail_to_connect(struct client_stream *stream, int error)
{
    if (stream->watcher.fd >= 0)
        loop_close(stream->loop, &stream->watcher);
    stream->error = error;
    if (stream->dial.peer && error == EAGAIN)
        dial_after_pause(&stream->dial);
    else if (!stream->dial.peer || !dial_fail_over(&stream->dial, true))
        lose(stream, "cannot connect: %s", strerrordesc_np(error));
}

static void connect_to_peer(struct dial *dial)
{
    struct client_stream *stream = CONTAINER_OF(dial, struct client_stream, dial);
    if (!open_socket(stream, &dial->peer->address, true))
        fail_to_connect(stream, stream->error);
    else if (!stream->is_shared && is_reserved(stream->watcher.fd))
        lose(stream, "the router is short of file descriptors");
}

static void give_up(struct dial *dial, const char *reason)
{
    lose(CONTAINER_OF(dial, struct client_stream, dial), "%s", reason ? reason : out_of_memory);
}

static void time_out(struct dial *dial)
{
    fail_to_connect(CONTAINER_OF(dial, struct client_stream, dial), ETIMEDOUT);
}

static void finish_connecting(struct client_stream *stream)
{
    int error = socket_error(stream->watcher.fd);
    if (error) {
        fail_to_connect(stream, error);
        return;
    }
    stream->first_address += stream->dial.addresses_tried;
    dial_end(&stream->dial);
    dialer_free(&stream->dialer);
    if (stream->origin->next_hop.scheme != URL_UNIX)
        keep_alive(stream->watcher.fd);
    if (stream->origin->has_proxy)
        ask_for_tunnel(stream);
    else
        reach_server(stream);
}

static void start(struct client_stream *stream)
{
    const struct http_origin *origin = stream->origin;
    if (origin->has_proxy && origin->next_hop.scheme == URL_HTTPS) {
        lose(stream, "a connection cannot be held open through an https:// proxy");
        return;
    }
    stream->state = CLIENT_STREAM_CONNECTING;
    stream->dialer = (struct dialer){ origin->resolver, stream->loop, connect_to_peer,
                                      give_up,          time_out,     .first = stream->first_address };
    dialer_init(&stream->dialer);
    dial_start(&stream->dial, &stream->dialer, !stream->is_shared);
}

static void advance(struct loop_watcher *watcher, unsigned events)
{
    struct client_stream *stream = CONTAINER_OF(watcher, struct client_stream, watcher);
    stream->may_read |= (events & LOOP_READABLE) != 0;
    stream->peer_closed |= (events & LOOP_PEER_CLOSED) != 0;
    switch (stream->state) {
    case CLIENT_STREAM_CLOSED:
        break;
    case CLIENT_STREAM_STARTING:
        start(stream);
        break;
    case CLIENT_STREAM_CONNECTING:
        if (events & LOOP_WRITABLE)
            finish_connecting(stream);
        break;
    case CLIENT_STREAM_TUNNELLING:
        read_proxy_answer(stream);
        break;
    case CLIENT_STREAM_SECURING:
        shake_hands(stream);
        break;
    case CLIENT_STREAM_OPEN:
        (stream->on_ready ? stream->on_ready : move_bytes)(stream);
        break;
    }
}

static void on_task(struct loop_task *task)
{
    advance(&CONTAINER_OF(task, struct client_stream, task)->watcher, 0);
}

static void prepare(struct client_stream *stream, const struct http_origin *origin, struct loop *loop)
{
    stream->origin = origin;
    stream->loop = loop;
    stream->dial = (struct dial){ 0 };
    stream->watcher = (struct loop_watcher){ advance, -1 };
    stream->task.run = on_task;
}

void client_stream_open(struct client_stream *stream, const struct http_origin *origin, struct loop *loop)
{
    prepare(stream, origin, loop);
    stream->state = CLIENT_STREAM_STARTING;
    if (!stream->is_shared) /* streams start at different addresses */
        stream->first_address = (uint16_t)hash_bytes(STR(""), (uintptr_t)stream ^ loop_now_us(loop));
    loop_defer(loop, &stream->task);
}

bool client_stream_connect(struct client_stream *stream, const struct http_origin *origin, struct loop *loop,
                           const struct address *address)
{
    bool is_secure = origin->url.scheme == URL_HTTPS;
    prepare(stream, origin, loop);
    stream->state = is_secure ? CLIENT_STREAM_CONNECTING : CLIENT_STREAM_OPEN;
    return open_socket(stream, address, is_secure);
}

void client_stream_flush(struct client_stream *stream)
{
    if (stream->state == CLIENT_STREAM_OPEN)
        loop_defer(stream->loop, &stream->task);
}

void client_stream_pause(struct client_stream *stream)
{
    stream->is_paused = true;
}

void client_stream_resume(struct client_stream *stream)
{
    stream->is_paused = false;
    client_stream_flush(stream);
}

enum { LINGER_MS = 500, DROPPED_BYTES = 32 * 1024 };

/* Keeps a socket until the server has closed it too, for a moment at most, and drops what it still sends.
 * Closed at once, it would answer those bytes with a reset, which servers log as an error. */
struct lingerer {
    struct loop *loop;
    struct loop_watcher watcher;
    struct timer timer;
    size_t *count;
};

static void stop_lingering(struct timer *timer)
{
    struct lingerer *linger = CONTAINER_OF(timer, struct lingerer, timer);
    loop_cancel_timer(linger->loop, timer);
    loop_close(linger->loop, &linger->watcher);
    --*linger->count;
    memory_free(linger, sizeof *linger);
}

static void drop_input(struct loop_watcher *watcher, unsigned events)
{
    (void)events;
    char dropped[DROPPED_BYTES];
    ssize_t count = recv(watcher->fd, dropped, sizeof dropped, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN))
        stop_lingering(&CONTAINER_OF(watcher, struct lingerer, watcher)->timer);
}

/* Takes over `fd`, which is not watched. */
static void linger_start(struct loop *loop, int fd, size_t *count)
{
    struct lingerer *linger = memory_alloc(sizeof *linger);
    if (linger)
        *linger = (struct lingerer){ loop, { drop_input, fd }, { .on_expiry = stop_lingering }, count };
    if (!linger || !loop_watch(loop, &linger->watcher, fd, LOOP_READABLE | LOOP_LEVEL_TRIGGERED)) {
        close(fd);
        memory_free(linger, sizeof *linger);
        return;
    }
    ++*count;
    loop_arm_timer(loop, &linger->timer, LINGER_MS);
}

void client_stream_close(struct client_stream *stream, size_t *lingering)
{
    if (stream->state == CLIENT_STREAM_OPEN && !stream->output.failed) {
        client_stream_write(stream);
        if (stream->tls) {
            tls_end_output(stream->tls);
            (void)tls_send(stream->tls, NULL, 0);
        }
        if (lingering) {
            loop_unwatch(stream->loop, &stream->watcher);
            linger_start(stream->loop, stream->watcher.fd, lingering);
            stream->watcher.fd = -1;
        }
    }
    if (stream->state != CLIENT_STREAM_CLOSED)
        shut(stream);
}

void client_stream_free(struct client_stream *stream)
{
    buffer_free(&stream->input);
    buffer_free(&stream->output);
}
