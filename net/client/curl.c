/* The transport that runs libcurl's transfers: their sockets, their turns and their memory. */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "net/client/curl_transfer.h"

enum {
    /* libcurl does not survive every failed allocation, so what it will take is charged before it is called.
     * It copies a request's head a few times, and with it a body up to this size. */
    MAX_COPIED_BODY_BYTES = 64 * 1024,
    COPIES = 4,
    TRANSFER_BYTES = 48 * 1024,
    SOCKET_BYTES = 8 * 1024,
    SECURE_SOCKET_BYTES = 160 * 1024,
    /* Past this share of the budget, calls wait for earlier ones to end. */
    TRANSFERS_SHARE_OF_BUDGET = 4,
};

static atomic_size_t bytes_in_transfers;

/* libcurl owns its connections, so the pool knows them by their sockets. One that libcurl does not watch is
 * idle, and is ended by shutting it down: libcurl finds it dead, and closes it. */
struct socket {
    struct loop_watcher watcher;
    struct driver *driver;
    struct pooled pooled;
    bool is_watched;
    ino_t identity;
    struct hash_entry entry; /* its hash is the descriptor */
};

struct driver {
    struct transport base;
    CURLM *multi;
    CURLSH *tls_sessions;
    struct timer timer;
    struct loop_task task;      /* a time-out of zero */
    curl_socket_t unwatched_fd; /* the last that libcurl was done with */
    struct hash_table sockets;
    size_t socket_bytes; /* charged for each */
    struct list transfers;
    uint32_t starting_count, max_starting;
};

static struct socket *find_socket(struct driver *driver, curl_socket_t fd)
{
    HASH_TABLE_EACH (socket, &driver->sockets, (unsigned)fd, struct socket, entry)
        return socket;
    return NULL;
}

static void unwatch(struct socket *socket)
{
    if (socket->is_watched)
        loop_unwatch(socket->driver->base.loop, &socket->watcher);
    socket->is_watched = false;
}

static void forget_socket(struct driver *driver, curl_socket_t fd)
{
    struct socket *socket = find_socket(driver, fd);
    if (!socket)
        return;
    hash_table_remove(&driver->sockets, &socket->entry);
    unwatch(socket);
    pool_remove(&driver->base.pool, &socket->pooled);
    memory_refund(driver->socket_bytes);
    memory_free(socket, sizeof *socket);
}

/* 0 if the descriptor is closed. */
static ino_t identify(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

static void close_pooled(struct pooled *pooled)
{
    struct socket *socket = CONTAINER_OF(pooled, struct socket, pooled);
    const struct sockaddr nowhere = { .sa_family = AF_UNSPEC };
    struct pool *pool = &socket->driver->base.pool;
    pool_remove(pool, pooled);
    if (pool_prepare_close(pool, socket->watcher.fd))
        (void)connect(socket->watcher.fd, &nowhere, sizeof nowhere); /* resets, and keeps the descriptor */
    (void)shutdown(socket->watcher.fd, SHUT_RDWR);
}

static void note_answer(struct driver *driver, CURL *easy)
{
    struct pool *pool = &driver->base.pool;
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &fd);
    struct socket *socket = find_socket(driver, fd);
    if (!socket || socket->pooled.state == POOLED_NOT)
        return;
    bool may_keep = pool_note_answer(pool, &socket->pooled, fd);
    if (socket->is_watched)
        return;
    if (may_keep)
        pool_set_idle(pool, &socket->pooled);
    else
        close_pooled(&socket->pooled);
}

/* After a transfer that got no answer. libcurl 7.88 closes a socket that is still connecting without saying
 * so; and where it keeps an HTTP/2 connection, it does not reset the stream until the next request. */
static void clear_up_socket(struct driver *driver, curl_socket_t fd)
{
    struct socket *socket = find_socket(driver, fd);
    if (socket && socket->identity != identify(fd))
        forget_socket(driver, fd);
    else if (socket && !socket->is_watched && socket->pooled.state != POOLED_NOT)
        close_pooled(&socket->pooled);
}

static void transfer_destroy(struct transfer *transfer)
{
    transfer_clean_up(transfer);
    memory_refund(transfer->charged_bytes);
    bytes_in_transfers -= transfer->charged_bytes;
    memory_give_block(transfer, sizeof *transfer);
}

static void end_starting(struct driver *driver, struct transfer *transfer)
{
    driver->starting_count -= transfer->is_starting;
    transfer->is_starting = false;
    transport_wake(&driver->base);
}

static void remove_transfer(struct driver *driver, struct transfer *transfer, bool was_answered)
{
    end_starting(driver, transfer);
    list_remove(&transfer->link);
    driver->unwatched_fd = CURL_SOCKET_BAD;
    curl_multi_remove_handle(driver->multi, transfer->easy);
    if (!was_answered) {
        clear_up_socket(driver, transfer->opened_fd);
        clear_up_socket(driver, driver->unwatched_fd);
    }
    transfer_destroy(transfer);
}

static void act(struct driver *driver, curl_socket_t fd, int events)
{
    int count;
    curl_multi_socket_action(driver->multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(driver->multi, &count));) {
        char *private = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        struct transfer *transfer = (void *)private;
        if (message->data.result == CURLE_OK)
            note_answer(driver, transfer->easy);
        transfer_conclude(transfer, message->data.result);
        transport_settle(driver->base.loop, transfer->call);
        remove_transfer(driver, transfer, message->data.result == CURLE_OK);
    }
}

static void on_ready(struct loop_watcher *watcher, unsigned events)
{
    act(CONTAINER_OF(watcher, struct socket, watcher)->driver, watcher->fd,
        (events & LOOP_READABLE ? CURL_CSELECT_IN : 0) | (events & LOOP_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(struct timer *timer)
{
    act(CONTAINER_OF(timer, struct driver, timer), CURL_SOCKET_TIMEOUT, 0);
}

static void on_task(struct loop_task *task)
{
    act(CONTAINER_OF(task, struct driver, task), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct driver *driver = context;
    loop_cancel_timer(driver->base.loop, &driver->timer);
    if (timeout_ms == 0)
        loop_defer(driver->base.loop, &driver->task);
    else if (timeout_ms > 0)
        loop_arm_timer(driver->base.loop, &driver->timer, (uint64_t)timeout_ms);
    return 0;
}

/* A socket that cannot be watched costs its transfer's time-out; reporting it would end all transfers. */
static int set_interest(CURL *easy, curl_socket_t fd, int what, void *context, void *socket_context)
{
    (void)easy, (void)socket_context;
    struct driver *driver = context;
    struct socket *socket = find_socket(driver, fd);
    if (!socket)
        return 0;
    if (what == CURL_POLL_REMOVE) {
        unwatch(socket);
        driver->unwatched_fd = fd;
        pool_set_idle(&driver->base.pool, &socket->pooled);
        return 0;
    }
    unsigned interest = LOOP_LEVEL_TRIGGERED | (what & CURL_POLL_IN ? LOOP_READABLE : 0) |
                        (what & CURL_POLL_OUT ? LOOP_WRITABLE : 0);
    pool_set_busy(&driver->base.pool, &socket->pooled);
    if (socket->is_watched)
        (void)loop_change_interest(driver->base.loop, &socket->watcher, interest);
    else
        socket->is_watched = loop_watch(driver->base.loop, &socket->watcher, fd, interest);
    return 0;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct transfer *transfer = context;
    struct driver *driver = CONTAINER_OF(transfer->transport, struct driver, base);
    if (transfer->is_refused) /* it takes its turn with the calls that wait */
        return CURL_SOCKET_BAD;
    struct socket *opened = memory_alloc(sizeof *opened);
    transfer->lacks_memory = !opened || !memory_charge(driver->socket_bytes);
    int fd = transfer->lacks_memory
                 ? -1
                 : socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0) {
        memory_refund(transfer->lacks_memory ? 0 : driver->socket_bytes);
        memory_free(opened, sizeof *opened);
        return CURL_SOCKET_BAD;
    }
    *opened = (struct socket){ .watcher = { on_ready, fd }, .driver = driver, .identity = identify(fd) };
    transfer->opened_fd = fd;
    forget_socket(driver, fd);
    opened->entry.hash = (unsigned)fd;
    (void)hash_table_add(&driver->sockets, &opened->entry); /* which has buckets */
    pool_add(&driver->base.pool, &opened->pooled);
    return fd;
}

static int close_socket(void *context, curl_socket_t fd)
{
    struct driver *driver = context;
    const struct socket *socket = find_socket(driver, fd);
    if (socket && socket->pooled.state != POOLED_NOT)
        pool_prepare_close(&driver->base.pool, fd);
    forget_socket(driver, fd);
    return close(fd);
}

/* NULL in clear text. */
static const SSL *connection_of(CURL *easy)
{
    struct curl_tlssessioninfo *session = NULL;
    return !curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &session) && session ? session->internals : NULL;
}

static bool chose_http2(const SSL *connection)
{
    const unsigned char *name = NULL;
    unsigned length = 0;
    if (connection)
        SSL_get0_alpn_selected(connection, &name, &length);
    return str_equal((struct str){ (const char *)name, length }, STR("h2"));
}

static void note_refusal(struct transfer *transfer)
{
    transfer->is_refused = true;
    transfer->call->was_sent = false;
}

static void note_goaway(struct driver *driver, const SSL *connection, unsigned long last_id)
{
    for (struct list_link *link = list_first(&driver->transfers); link;
         link = list_next(&driver->transfers, link)) {
        struct transfer *transfer = CONTAINER_OF(link, struct transfer, link);
        if (transfer->connection == connection && transfer->stream_id > last_id &&
            transfer->call->input.len == 0)
            note_refusal(transfer);
    }
}

/* libcurl tells of a refused stream only in its trace. Version 7.88 even forgets one that is above a GOAWAY's
 * last id if the connection ends soon after, but has traced both numbers. Only the start of a line counts,
 * since the rest may be the server's words. Where nothing matches, the call fails as one that may have run.
 */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int on_trace(CURL *easy, curl_infotype type, char *text, size_t length, void *context)
{
    struct transfer *transfer = context;
    struct str line = { text, type == CURLINFO_TEXT && length > 0 && text[length - 1] == '\n' ? length : 0 };
    const struct str opening = STR("Using Stream ID: "), last = STR("last_stream=");
    if (str_starts_with(line, STR("REFUSED_STREAM, retrying"))) {
        note_refusal(transfer);
    } else if (str_starts_with(line, opening)) {
        transfer->stream_id = strtoul(text + opening.len, NULL, 10);
    } else if (str_starts_with(line, STR("recveived GOAWAY")) ||
               str_starts_with(line, STR("received GOAWAY"))) {
        const char *number = memmem(text, length, last.ptr, last.len);
        if (number)
            note_goaway(CONTAINER_OF(transfer->transport, struct driver, base), connection_of(easy),
                        strtoul(number + last.len, NULL, 10));
    }
    return 0;
}

/* The transfer has its connection, and has sent nothing on it. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int before_request(void *context, char *server_ip, char *local_ip, int server_port, int local_port)
{
    (void)server_ip, (void)local_ip, (void)server_port, (void)local_port;
    struct transfer *transfer = context;
    struct http_call *call = transfer->call;
    struct driver *driver = CONTAINER_OF(transfer->transport, struct driver, base);
    end_starting(driver, transfer);
    transfer->connection = connection_of(transfer->easy);
    transfer->stream_id = 0;
    if (transfer_may_multiplex(driver->base.origin) && chose_http2(transfer->connection)) {
        pool_set_multiplexed(&driver->base.pool);
        driver->max_starting = driver->base.pool.reuse == HTTP_REUSE_NEVER ? TRANSPORT_MAX_HANDSHAKES : 1;
    } else if (driver->base.origin->options.versions == HTTP_VERSIONS_2) {
        http_answer_fail(call, HTTP_FAILURE_TLS, "the server does not speak HTTP/2");
        return CURL_PREREQFUNC_ABORT;
    } else if (driver->max_starting == 1) {
        driver->max_starting = TRANSPORT_MAX_HANDSHAKES;
    }
    /* Whatever other reason libcurl may have to send it again. */
    transfer->was_kept_from_repeating = call->was_sent && !call->request.is_repeatable;
    transfer->is_refused = false;
    call->was_sent = true;
    return transfer->was_kept_from_repeating ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static bool add_transfer(struct driver *driver, struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    struct pool *pool = &driver->base.pool;
    /* libcurl may pick any idle connection, so one stale one rules out all for what cannot be repeated. */
    const struct http_call *call = transfer->call;
    bool needs_new = call->needs_new_connection ||
                     (!call->request.is_repeatable && !pool->is_multiplexed && pool_close_one_stale(pool));
    bool never_reuses = pool->reuse == HTTP_REUSE_NEVER;
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)(needs_new || never_reuses));
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)never_reuses);
    curl_easy_setopt(easy, CURLOPT_SHARE, driver->tls_sessions);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, driver);
    curl_easy_setopt(easy, CURLOPT_DEBUGFUNCTION, on_trace);
    curl_easy_setopt(easy, CURLOPT_DEBUGDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_VERBOSE, (long)transfer_may_multiplex(driver->base.origin));
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    return curl_multi_add_handle(driver->multi, easy) == CURLM_OK;
}

static size_t transfer_bytes(const struct http_request *request)
{
    size_t copied = request->body.len < MAX_COPIED_BODY_BYTES ? request->body.len : 0;
    for (uint32_t i = 0; i < request->headers.count; i++)
        copied += request->headers.items[i].name.len + request->headers.items[i].value.len;
    return TRANSFER_BYTES + COPIES * copied;
}

static void start_transfer(struct driver *driver, struct http_call *call)
{
    size_t size = sizeof(struct transfer), charged_bytes = transfer_bytes(&call->request);
    struct transfer *transfer = call->carrier = memory_take_block(&size);
    if (transfer && memory_charge(charged_bytes)) {
        bytes_in_transfers += charged_bytes;
        *transfer = (struct transfer){ curl_easy_init(),
                                       &driver->base,
                                       call,
                                       .opened_fd = CURL_SOCKET_BAD,
                                       .is_starting = true,
                                       .charged_bytes = charged_bytes };
        if (transfer->easy && transfer_configure(transfer) && add_transfer(driver, transfer)) {
            list_push_back(&driver->transfers, &transfer->link);
            driver->starting_count++;
            act(driver, CURL_SOCKET_TIMEOUT, 0);
            return;
        }
        transfer_destroy(transfer);
    } else {
        memory_give_block(transfer, size);
    }
    http_answer_fail_out_of_memory(call);
    transport_settle(driver->base.loop, call);
}

/* libcurl opens a connection for each transfer that finds none with room, even where one more would take them
 * all. So it gets the next only when the last has its connection, which for a kept one is at once. */
static void serve(struct loop_task *task)
{
    struct driver *driver = CONTAINER_OF(task, struct driver, base.serve);
    for (struct http_call *call; (call = transport_first_waiting(&driver->base)) &&
                                 driver->starting_count < driver->max_starting &&
                                 (list_is_empty(&driver->transfers) ||
                                  bytes_in_transfers < memory_budget() / TRANSFERS_SHARE_OF_BUDGET);) {
        transport_dequeue(&driver->base, call);
        start_transfer(driver, call);
    }
}

static void abort_call(struct transport *transport, struct http_call *call)
{
    remove_transfer(CONTAINER_OF(transport, struct driver, base), call->carrier, false);
}

static void free_driver(struct transport *transport)
{
    struct driver *driver = CONTAINER_OF(transport, struct driver, base);
    curl_multi_cleanup(driver->multi);
    curl_share_cleanup(driver->tls_sessions);
    hash_table_free(&driver->sockets);
    loop_cancel_timer(transport->loop, &driver->timer);
    loop_cancel_task(&driver->task);
}

static bool is_library_ready;

static void init_library(void)
{
    is_library_ready = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static bool init_driver(struct transport *transport)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_library);
    if (!is_library_ready)
        return false;

    struct driver *driver = CONTAINER_OF(transport, struct driver, base);
    list_init(&driver->transfers);
    driver->timer.on_expiry = on_timer;
    driver->task.run = on_task;
    driver->multi = curl_multi_init();
    driver->tls_sessions = curl_share_init();
    if (!driver->multi || !hash_table_reserve(&driver->sockets, 1) ||
        curl_share_setopt(driver->tls_sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION)) {
        free_driver(transport);
        return false;
    }
    curl_multi_setopt(driver->multi, CURLMOPT_SOCKETFUNCTION, set_interest);
    curl_multi_setopt(driver->multi, CURLMOPT_SOCKETDATA, driver);
    curl_multi_setopt(driver->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(driver->multi, CURLMOPT_TIMERDATA, driver);
    /* The pool decides what is kept. */
    curl_multi_setopt(driver->multi, CURLMOPT_MAXCONNECTS, (long)INT_MAX);
    bool is_secure =
        transport->origin->url.scheme == URL_HTTPS || transport->origin->next_hop.scheme == URL_HTTPS;
    if (is_secure)
        pool_set_costly(&transport->pool);
    transport->serve.run = serve;
    driver->socket_bytes = is_secure ? SECURE_SOCKET_BYTES : SOCKET_BYTES;
    driver->max_starting = transfer_may_multiplex(transport->origin) ? 1
                           : is_secure                               ? TRANSPORT_MAX_HANDSHAKES
                                                                     : UINT32_MAX;
    return true;
}

const struct transport_methods libcurl_methods = {
    sizeof(struct driver), init_driver, free_driver, transport_enqueue, abort_call, close_pooled,
};
