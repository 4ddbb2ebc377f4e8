#include "net/client/transport.h"

#include <curl/curl.h>
#include <limits.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

/* One call as a libcurl easy handle: its options, and its answer or failure. */

struct transfer {
    CURL *easy; /* its CURLINFO_PRIVATE is the transfer */
    struct transport *transport;
    struct http_call *call;
    struct curl_slist *headers, *resolve;
    curl_socket_t opened_fd; /* the last socket that was opened for it */
    bool is_interim;         /* the head being read is a 1xx */
    bool was_kept_from_repeating;
    char error[CURL_ERROR_SIZE];
};

enum { STATUS_DIGITS = 3, MS_PER_SECOND = 1000 };

static bool read_head_line(struct transfer *transfer, struct str line)
{
    struct http_call *call = transfer->call;
    if (call->head_length > 0)
        return true; /* a trailer */
    if (call->input.len == 0) {
        if (transfer->transport->origin->options.versions == HTTP_VERSIONS_2 &&
            !str_starts_with(line, STR("HTTP/2"))) {
            http_answer_fail(call, HTTP_FAILURE_MALFORMED, "the server does not speak HTTP/2");
            return false;
        }
        str_cut(&line, ' ');
        transfer->is_interim = str_starts_with(line, STR("1"));
        return http_answer_add_status(call,
                                      (struct str){ line.ptr, line.len < STATUS_DIGITS ? 0 : STATUS_DIGITS });
    }
    if (!str_equal(line, STR("\r\n")) && !str_equal(line, STR("\n")))
        return http_answer_add_to_head(call, line);
    if (transfer->is_interim)
        call->input.len = 0;
    return transfer->is_interim || http_answer_end_head(call);
}

static size_t on_head_line(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    bool is_read = transfer->call->failure == HTTP_FAILURE_NONE &&
                   read_head_line(transfer, (struct str){ data, size * count });
    return is_read ? size * count : CURL_WRITEFUNC_ERROR;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    bool is_added = transfer->call->failure == HTTP_FAILURE_NONE &&
                    http_answer_add_to_body(transfer->call, (struct str){ data, size * count },
                                            transfer->transport->origin->options.max_answer_bytes);
    return is_added ? size * count : CURL_WRITEFUNC_ERROR;
}

/* libcurl silently sends a request again when a reused connection dies. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static int before_request(void *context, char *server_ip, char *local_ip, int server_port, int local_port)
{
    (void)server_ip, (void)local_ip, (void)server_port, (void)local_port;
    struct transfer *transfer = context;
    transfer->was_kept_from_repeating = transfer->call->was_sent && !transfer->call->request.is_repeatable;
    transfer->call->was_sent = true;
    return transfer->was_kept_from_repeating ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

/* Empties `line`. */
static bool append_line(struct curl_slist **list, struct buffer *line)
{
    struct curl_slist *longer = buffer_terminate(line) ? curl_slist_append(*list, line->data) : NULL;
    line->len = 0;
    if (longer)
        *list = longer;
    return longer != NULL;
}

static bool set_headers(struct transfer *transfer, struct buffer *line)
{
    struct http_header header;
    for (uint32_t at = 0; transport_next_header(transfer->transport, transfer->call, &at, &header);) {
        buffer_append(line, header.name);
        /* To libcurl, "name:" removes a header and "name;" is an empty one. */
        buffer_append(line, header.value.len > 0 ? STR(": ") : STR(";"));
        buffer_append(line, header.value);
        if (!append_line(&transfer->headers, line))
            return false;
    }
    buffer_append(line, STR("Expect:"));
    return append_line(&transfer->headers, line) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

/* Gives libcurl the address, so that it never looks one up: abandoning its look-up would block. */
static bool set_address(struct transfer *transfer, struct buffer *text)
{
    const struct url *hop = &transfer->transport->origin->next_hop;
    if (hop->scheme == URL_UNIX)
        return !curl_easy_setopt(transfer->easy, CURLOPT_UNIX_SOCKET_PATH, hop->host.ptr);
    if (hop->authority.ptr[0] == '[')
        return true;
    struct address_text address = address_host(&transfer->transport->address);
    buffer_format(text, "%s:%u:%s", hop->host.ptr, hop->port, address.chars);
    return append_line(&transfer->resolve, text) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_RESOLVE, transfer->resolve);
}

static bool set_url(CURL *easy, CURLoption option, const struct url *url, struct str target,
                    struct buffer *text)
{
    buffer_append(text, url->scheme == URL_HTTPS ? STR("https://") : STR("http://"));
    buffer_append(text, url->authority);
    buffer_append(text, target);
    bool is_set = buffer_terminate(text) && !curl_easy_setopt(easy, option, text->data);
    text->len = 0;
    return is_set;
}

/* The empty strings keep the environment's proxy settings out. */
static bool set_proxy(CURL *easy, const struct http_origin *origin, struct buffer *text)
{
    const struct url *proxy = &origin->next_hop;
    if (!origin->has_proxy)
        return !curl_easy_setopt(easy, CURLOPT_PROXY, "");
    struct str password = proxy->credentials;
    buffer_append(text, str_cut(&password, ':'));
    if (proxy->credentials.len > 0 &&
        (!buffer_terminate(text) || curl_easy_setopt(easy, CURLOPT_PROXYUSERNAME, text->data) ||
         curl_easy_setopt(easy, CURLOPT_PROXYPASSWORD, str_bytes(password))))
        return false;
    text->len = 0;
    return set_url(easy, CURLOPT_PROXY, proxy, STR(""), text) &&
           !curl_easy_setopt(easy, CURLOPT_PROXYPORT, (long)proxy->port) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROXY, "") &&
           !curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

static bool set_pem(CURL *easy, CURLoption option, struct str pem)
{
    struct curl_blob blob = { (void *)pem.ptr, pem.len, CURL_BLOB_NOCOPY };
    return pem.len == 0 || !curl_easy_setopt(easy, option, &blob);
}

/* libcurl would parse the authorities again for each connection, to the server or to the proxy. */
static CURLcode share_authorities(CURL *easy, void *context, void *origin_context)
{
    (void)easy;
    SSL_CTX_set1_cert_store(context, SSL_CTX_get_cert_store(origin_context));
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return CURLE_OK;
}

static bool set_tls(CURL *easy, const struct http_origin *origin)
{
    static const CURLoption paths[] = { CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO,
                                        CURLOPT_PROXY_CAPATH };
    const struct http_options *options = &origin->options;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        curl_easy_setopt(easy, paths[i], NULL);
    return !curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, share_authorities) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, origin->tls) &&
           set_pem(easy, CURLOPT_SSLCERT_BLOB, options->certificate_chain) &&
           set_pem(easy, CURLOPT_SSLKEY_BLOB, options->key) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, options->skips_verification ? 0L : 1L) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, options->skips_verification ? 0L : 2L);
}

static void set_behaviour(struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    const struct http_origin *origin = transfer->transport->origin;
    struct str body = transfer->call->request.body;
    bool may_multiplex = origin->url.scheme == URL_HTTPS && origin->options.versions != HTTP_VERSIONS_1;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
                     (long)(may_multiplex ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    /* Otherwise each of a burst of requests opens a connection before HTTP/2 is known to work. */
    curl_easy_setopt(easy, CURLOPT_PIPEWAIT, (long)may_multiplex);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)origin->options.idle_timeout_ms / MS_PER_SECOND + 1);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, str_bytes(body));
    if (origin->options.downloads)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)origin->options.max_answer_bytes);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_request);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
}

static bool configure(struct transfer *transfer)
{
    const struct http_origin *origin = transfer->transport->origin;
    struct buffer text = { 0 };
    set_behaviour(transfer);
    bool is_set = set_url(transfer->easy, CURLOPT_URL, &origin->url, origin->url.target, &text) &&
                  set_address(transfer, &text) && set_proxy(transfer->easy, origin, &text) &&
                  set_tls(transfer->easy, origin) && set_headers(transfer, &text);
    buffer_free(&text);
    return is_set;
}

static void transfer_destroy(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    curl_slist_free_all(transfer->resolve);
    memory_give_block(transfer, sizeof *transfer);
}

/* libcurl 7.88 can pick a connection that the pool has ended, and then fails on its first write. Over HTTP/2
 * the count of bytes proves nothing, since frames are queued before they are counted. */
static bool has_sent_nothing(const struct transfer *transfer, CURLcode code)
{
    long request_bytes = 1;

    curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &request_bytes);
    return code == CURLE_SEND_ERROR && request_bytes == 0 && !transfer->transport->pool.is_multiplexed;
}

static enum http_failure classify(const struct transfer *transfer, CURLcode code)
{
    if (!transfer->call->was_sent)
        return HTTP_FAILURE_UNREACHABLE;
    if (transfer->opened_fd == CURL_SOCKET_BAD && has_sent_nothing(transfer, code)) {
        transfer->call->was_sent = false;
        return HTTP_FAILURE_STALE;
    }
    if (code == CURLE_WEIRD_SERVER_REPLY || code == CURLE_UNSUPPORTED_PROTOCOL)
        return HTTP_FAILURE_MALFORMED;
    /* libcurl repeats a request on a stale HTTP/1.1 connection by itself, but not on an HTTP/2 one. */
    long new_connections = 1;
    curl_easy_getinfo(transfer->easy, CURLINFO_NUM_CONNECTS, &new_connections);
    return new_connections == 0 && transfer->call->input.len == 0 ? HTTP_FAILURE_STALE : HTTP_FAILURE_BROKEN;
}

/* Records the failure, if `code` or the answer shows one. */
static void transfer_conclude(struct transfer *transfer, CURLcode code)
{
    struct http_call *call = transfer->call;
    if (call->failure != HTTP_FAILURE_NONE || (code == CURLE_OK && call->head_length > 0))
        return;
    long error = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &error);
    if (code == CURLE_OK || transfer->was_kept_from_repeating)
        transport_fail_midway(call, false, "the server closed the connection");
    else if (code == CURLE_OUT_OF_MEMORY)
        http_answer_fail_out_of_memory(call);
    else if (code == CURLE_FILESIZE_EXCEEDED)
        http_answer_fail_too_large(call, transfer->transport->origin->options.max_answer_bytes);
    else if (transfer->transport->origin->options.downloads && code != CURLE_PEER_FAILED_VERIFICATION)
        http_answer_fail(call, classify(transfer, code), "%s", curl_easy_strerror(code));
    else if (code == CURLE_COULDNT_CONNECT && error != 0)
        transport_fail_to_connect(transfer->transport, call, (int)error);
    else
        http_answer_fail(call, classify(transfer, code), "%s",
                         transfer->error[0] ? transfer->error : curl_easy_strerror(code));
}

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
    long version = 0;
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(easy, CURLINFO_HTTP_VERSION, &version);
    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &fd);
    if (version >= CURL_HTTP_VERSION_2_0)
        pool_set_multiplexed(pool);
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

static void remove_transfer(struct driver *driver, struct transfer *transfer, bool was_answered)
{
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
    struct socket *opened = memory_alloc(sizeof *opened);
    int fd = opened ? socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol) : -1;
    if (fd < 0) {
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

static bool add_transfer(struct driver *driver, struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    struct pool *pool = &driver->base.pool;
    /* libcurl may pick any idle connection, so one stale one rules out all for what cannot be repeated. */
    const struct http_call *call = transfer->call;
    bool needs_new =
        call->needs_new_connection || (!call->request.is_repeatable && pool_close_one_stale(pool));
    bool never_reuses = pool->reuse == HTTP_REUSE_NEVER;
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)(needs_new || never_reuses));
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, (long)never_reuses);
    curl_easy_setopt(easy, CURLOPT_SHARE, driver->tls_sessions);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, driver);
    return curl_multi_add_handle(driver->multi, easy) == CURLM_OK;
}

static void send_call(struct transport *transport, struct http_call *call)
{
    size_t size = sizeof(struct transfer);
    struct transfer *transfer = call->carrier = memory_take_block(&size);
    if (transfer) {
        *transfer = (struct transfer){
            .easy = curl_easy_init(), .transport = transport, .call = call, .opened_fd = CURL_SOCKET_BAD
        };
        if (transfer->easy && configure(transfer) &&
            add_transfer(CONTAINER_OF(transport, struct driver, base), transfer))
            return;
        transfer_destroy(transfer);
    }
    http_answer_fail_out_of_memory(call);
    transport_settle(transport->loop, call);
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
    if (transport->origin->url.scheme == URL_HTTPS || transport->origin->next_hop.scheme == URL_HTTPS)
        pool_set_costly(&transport->pool);
    return true;
}

const struct transport_methods libcurl_methods = {
    sizeof(struct driver), init_driver, free_driver, send_call, abort_call, close_pooled,
};
