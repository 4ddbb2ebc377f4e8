#include "net/server/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/memory.h"
#include "net/pem.h"

/* For TLS 1.2, only the suites that HTTP/2 allows (RFC 9113, 9.2.2). Those of TLS 1.3 are all sound. */
static const char cipher_suites[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

/* ALPN lists, in order of preference. A session's application data is the one that it offers. */
static const struct str with_http2 = STR_INIT("\2h2\10http/1.1\10http/1.0");
static const struct str without_http2 = STR_INIT("\10http/1.1\10http/1.0");

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *wanted, unsigned wanted_length, void *unused)
{
    (void)unused;
    const struct str *offered = SSL_get_app_data(ssl);
    int result = SSL_select_next_proto((unsigned char **)chosen, length, (const unsigned char *)offered->ptr,
                                       (unsigned)offered->len, wanted, wanted_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool set_policy(SSL_CTX *ssl, struct diag *diag)
{
    SSL_CTX_set_options(ssl, SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(ssl, 1);
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, NULL);
    /* Sessions resume by ticket, which takes no memory here. */
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    const struct str name = STR("router");
    return (SSL_CTX_set_cipher_list(ssl, cipher_suites) &&
            SSL_CTX_set_session_id_context(ssl, (const unsigned char *)name.ptr, (unsigned)name.len)) ||
           pem_fail(diag, "the TLS policy");
}

static bool name_to_clients(SSL_CTX *ssl, X509 *authority)
{
    return SSL_CTX_add_client_CA(ssl, authority) == 1;
}

SSL_CTX *tls_context_create(const struct tls_options *options, struct diag *diag)
{
    SSL_CTX *ssl = pem_context(TLS_server_method(), options->client_authorities, options->certificate,
                               options->certificate_chain, options->key, diag);
    if (!ssl || !set_policy(ssl, diag) ||
        !pem_use_each(ssl, options->client_authorities, name_to_clients, diag)) {
        SSL_CTX_free(ssl);
        return NULL;
    }
    if (options->client_authorities.len > 0) {
        int when_absent = options->requires_client_certificate ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
        SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | when_absent, NULL);
        SSL_CTX_set_mode(ssl, SSL_MODE_NO_AUTO_CHAIN);
    }
    return ssl;
}

void tls_context_free(SSL_CTX *context)
{
    SSL_CTX_free(context);
}

enum {
    RECORD_BYTES = 16 * 1024,
    BATCH_BYTES = 3 * RECORD_BYTES,
    /* A client can provoke alerts, and then not read them. */
    MAX_UNSENT_BYTES = 1024 * 1024,
    MAX_READS_PER_CALL = 8,
    /* About what OpenSSL holds for a session with both of its record buffers. */
    CHARGED_BYTES = 48 * 1024,
};

struct tls_session {
    SSL *ssl;
    int fd;
    struct buffer unsent;
    bool input_has_ended, has_failed;

    /* For the call under way. */
    int reads_left;
    bool is_drained, peer_closed;
};

static int read_socket(BIO *bio, char *to, int room)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (!session->is_drained && session->reads_left > 0) {
        session->reads_left--;
        ssize_t count = recv(session->fd, to, (size_t)room, 0);
        session->is_drained = count <= 0 || (count < room && !session->peer_closed);
        if (count > 0)
            return (int)count;
        /* OpenSSL is not told: it would take an end without close_notify as fatal, and send no answer. HTTP's
         * own framing shows whether a request is whole. */
        session->input_has_ended = count == 0 || errno != EAGAIN;
    }
    BIO_set_retry_read(bio);
    return -1;
}

static int queue_records(BIO *bio, const char *bytes, int count)
{
    struct buffer *unsent = &((struct tls_session *)BIO_get_data(bio))->unsent;
    memory_begin_overdraft();
    buffer_append(unsent, (struct str){ bytes, (size_t)count });
    memory_end_overdraft();
    return unsent->failed || unsent->len > MAX_UNSENT_BYTES ? -1 : count;
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *socket_method;

static void make_socket_method(void)
{
    socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "client socket");
    if (!socket_method)
        return;
    BIO_meth_set_read(socket_method, read_socket);
    BIO_meth_set_write(socket_method, queue_records);
    BIO_meth_set_ctrl(socket_method, control_socket);
}

struct tls_session *tls_start(SSL_CTX *context, int fd, bool offers_http2)
{
    struct tls_session *session = memory_alloc(sizeof *session);
    if (!session || !memory_charge(CHARGED_BYTES)) {
        memory_free(session, sizeof *session);
        return NULL;
    }
    session->fd = fd;
    session->ssl = SSL_new(context);
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    bool is_made = session->ssl && socket_method &&
                   SSL_set_app_data(session->ssl, (void *)(offers_http2 ? &with_http2 : &without_http2));
    BIO *bio = is_made ? BIO_new(socket_method) : NULL;
    if (bio) {
        BIO_set_data(bio, session);
        BIO_set_init(bio, 1);
        SSL_set_bio(session->ssl, bio, bio);
        SSL_set_accept_state(session->ssl);
        return session;
    }
    tls_free(session);
    ERR_clear_error();
    return NULL;
}

void tls_free(struct tls_session *session)
{
    if (!session)
        return;
    SSL_free(session->ssl);
    buffer_free(&session->unsent);
    memory_refund(CHARGED_BYTES);
    memory_free(session, sizeof *session);
}

/* False if the connection is broken. */
static bool flush(struct tls_session *session)
{
    struct buffer *unsent = &session->unsent;
    if (unsent->len == 0 || unsent->failed)
        return !unsent->failed;
    ssize_t count = send(session->fd, unsent->data, unsent->len, MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN;
    buffer_drop_front(unsent, (size_t)count);
    if (unsent->len == 0)
        buffer_free(unsent);
    return true;
}

static void begin_reading(struct tls_session *session, bool peer_closed)
{
    /* SSL_get_error looks at the thread's queue, which libcurl shares. */
    if (ERR_peek_error())
        ERR_clear_error();
    session->reads_left = MAX_READS_PER_CALL;
    session->is_drained = session->input_has_ended;
    session->peer_closed = peer_closed;
}

static void note_failure(struct tls_session *session)
{
    session->has_failed = session->input_has_ended = true;
    ERR_clear_error();
}

static enum tls_progress fail_handshake(struct tls_session *session)
{
    unsigned long error = ERR_peek_error();
    long verdict = SSL_get_verify_result(session->ssl);
    const char *reason =
        verdict != X509_V_OK ? X509_verify_cert_error_string(verdict) : ERR_reason_error_string(error);
    log_limited(LOG_LEVEL_INFO, "A client's TLS handshake failed", LOG_TEXT("reason", reason ? reason : ""));
    note_failure(session);
    return ERR_GET_LIB(error) == ERR_LIB_SSL && ERR_GET_REASON(error) == SSL_R_HTTP_REQUEST ? TLS_PLAIN_HTTP
                                                                                            : TLS_FAILED;
}

enum tls_progress tls_shake_hands(struct tls_session *session, bool peer_closed, bool *may_read)
{
    begin_reading(session, peer_closed);
    int result = SSL_do_handshake(session->ssl);
    enum tls_progress progress = TLS_ESTABLISHED;
    if (result != 1 && SSL_get_error(session->ssl, result) != SSL_ERROR_WANT_READ)
        progress = fail_handshake(session);
    else if (result != 1)
        progress = session->input_has_ended ? TLS_FAILED : TLS_WAITING;
    *may_read = progress != TLS_WAITING || !session->is_drained;
    return flush(session) ? progress : TLS_FAILED;
}

bool tls_chose_http2(const struct tls_session *session)
{
    const unsigned char *name;
    unsigned length;
    SSL_get0_alpn_selected(session->ssl, &name, &length);
    return str_equal((struct str){ (const char *)name, length }, STR("h2"));
}

/* Returns 0 if there is nothing more for now. */
static size_t read_record(struct tls_session *session, char *to, size_t room)
{
    size_t count;
    if (session->has_failed || (session->is_drained && !SSL_has_pending(session->ssl)))
        return 0;
    if (SSL_read_ex(session->ssl, to, room, &count))
        return count;
    int error = SSL_get_error(session->ssl, 0);
    if (error == SSL_ERROR_ZERO_RETURN)
        session->input_has_ended = true;
    else if (error != SSL_ERROR_WANT_READ)
        note_failure(session);
    return 0;
}

ssize_t tls_receive(struct tls_session *session, struct iovec room, bool peer_closed, bool *may_read)
{
    begin_reading(session, peer_closed);
    size_t total = 0;
    for (size_t count = 1; count > 0 && total < room.iov_len; total += count)
        count = read_record(session, (char *)room.iov_base + total, room.iov_len - total);
    *may_read = total == room.iov_len || !session->is_drained || session->input_has_ended;
    return total == 0 && session->input_has_ended ? -1 : (ssize_t)total;
}

/* Parts share records, so that a small response is one record and not two. Returns the length. */
static size_t gather(const struct iovec *parts, size_t count, size_t skip, char record[RECORD_BYTES])
{
    size_t length = 0;
    for (size_t i = 0; i < count && length < RECORD_BYTES; i++) {
        size_t skipped = skip < parts[i].iov_len ? skip : parts[i].iov_len;
        size_t taken = parts[i].iov_len - skipped;
        taken = taken < RECORD_BYTES - length ? taken : RECORD_BYTES - length;
        if (taken > 0)
            memcpy(record + length, (const char *)parts[i].iov_base + skipped, taken);
        skip -= skipped;
        length += taken;
    }
    return length;
}

ssize_t tls_send(struct tls_session *session, const struct iovec *parts, size_t count)
{
    size_t taken = 0;
    for (bool has_more = true; !session->has_failed && flush(session);) {
        if (!has_more || session->unsent.len > 0)
            return (ssize_t)taken;
        while (has_more && session->unsent.len < BATCH_BYTES) {
            char record[RECORD_BYTES];
            size_t length = gather(parts, count, taken, record);
            if (length > 0 && SSL_write(session->ssl, record, (int)length) <= 0) {
                note_failure(session);
                return -1;
            }
            taken += length;
            has_more = length == RECORD_BYTES;
        }
    }
    return -1;
}

size_t tls_unsent(const struct tls_session *session)
{
    return session->unsent.len;
}

void tls_end_output(struct tls_session *session)
{
    if (session->has_failed || !SSL_is_init_finished(session->ssl) ||
        SSL_get_shutdown(session->ssl) & SSL_SENT_SHUTDOWN)
        return;
    if (SSL_shutdown(session->ssl) < 0)
        note_failure(session);
}
