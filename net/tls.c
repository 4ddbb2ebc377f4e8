#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "base/buffer.h"
#include "net/socket.h"

enum {
    RECORD_BYTES = 16 * 1024,
    BATCH_BYTES = 3 * RECORD_BYTES,
    /* A client can provoke alerts, and then not read them. */
    MAX_UNSENT_BYTES = 1024 * 1024,
    MAX_READS_PER_CALL = 8,
    /* About what OpenSSL holds for a session, which for a client includes the server's certificates; and for
     * its record buffers or its handshake. */
    SERVER_BYTES = 15 * 1024,
    CLIENT_BYTES = 32 * 1024,
    BUFFER_BYTES = 33 * 1024,
};

/* ALPN lists, in order of preference. */
static const struct str with_http2 = STR_INIT("\2h2\10http/1.1\10http/1.0");
static const struct str without_http2 = STR_INIT("\10http/1.1\10http/1.0");

struct tls_session {
    SSL *ssl;
    int fd;
    struct buffer unsent;
    size_t charged_bytes;
    bool releases_buffers, holds_buffers;
    bool input_has_ended, has_failed;
    int error;           /* an errno value, if the socket has failed */
    const char *problem; /* if TLS has */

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
        ssize_t count = socket_receive(session->fd, to, (size_t)room);
        session->is_drained = count <= 0 || (count < room && !session->peer_closed);
        if (count > 0)
            return (int)count;
        /* OpenSSL is not told: it would take an end without close_notify as fatal, and send no answer. HTTP's
         * own framing shows whether a request is whole. */
        session->input_has_ended = count == 0 || errno != EAGAIN;
        if (count < 0 && errno != EAGAIN)
            session->error = errno;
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

/* Takes over `ssl`, which may be NULL. */
static struct tls_session *create(SSL *ssl, int fd, size_t charged_bytes)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    struct tls_session *session = memory_alloc(sizeof *session);
    BIO *bio = session && ssl && socket_method ? BIO_new(socket_method) : NULL;
    if (!bio || !memory_charge(charged_bytes)) {
        BIO_free(bio);
        SSL_free(ssl);
        memory_free(session, sizeof *session);
        return NULL;
    }
    *session = (struct tls_session){ ssl, fd, .charged_bytes = charged_bytes, .releases_buffers = true };
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    return session;
}

/* False if the budget has no room for them. */
static bool charge_buffers(struct tls_session *session, bool holds_buffers)
{
    if (holds_buffers == session->holds_buffers)
        return true;
    if (!holds_buffers) {
        memory_refund(BUFFER_BYTES);
    } else if (!memory_charge(BUFFER_BYTES)) {
        session->has_failed = session->input_has_ended = true;
        session->error = ENOMEM;
        return false;
    }
    session->holds_buffers = holds_buffers;
    return true;
}

struct tls_session *tls_start(SSL_CTX *context, int fd, bool offers_http2)
{
    struct tls_session *session = create(SSL_new(context), fd, SERVER_BYTES);
    if (session && SSL_set_app_data(session->ssl, (void *)(offers_http2 ? &with_http2 : &without_http2))) {
        SSL_set_accept_state(session->ssl);
        return session;
    }
    tls_free(session);
    return NULL;
}

struct tls_session *tls_connect(SSL *ssl, int fd, struct str protocols, bool is_mostly_idle)
{
    struct tls_session *session = create(ssl, fd, CLIENT_BYTES);
    if (session &&
        SSL_set_alpn_protos(ssl, (const unsigned char *)protocols.ptr, (unsigned)protocols.len) == 0) {
        session->releases_buffers = is_mostly_idle;
        SSL_set_mode(ssl, is_mostly_idle ? SSL_MODE_RELEASE_BUFFERS : 0);
        SSL_set_connect_state(ssl);
        return session;
    }
    tls_free(session);
    return NULL;
}

void tls_free(struct tls_session *session)
{
    if (!session)
        return;
    SSL_free(session->ssl);
    buffer_free(&session->unsent);
    memory_refund(session->charged_bytes + (session->holds_buffers ? BUFFER_BYTES : 0));
    memory_free(session, sizeof *session);
}

/* False if the connection is broken. */
static bool flush(struct tls_session *session)
{
    struct buffer *unsent = &session->unsent;
    if (unsent->len == 0 || unsent->failed)
        return !unsent->failed;
    ssize_t count = socket_send(session->fd, &(struct iovec){ unsent->data, unsent->len }, 1);
    if (count < 0 && errno != EAGAIN)
        session->error = errno;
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

static enum tls_progress note_failure(struct tls_session *session)
{
    unsigned long error = ERR_peek_error();
    int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
    session->problem =
        tls_certificate_problem(session) ? tls_certificate_problem(session) : ERR_reason_error_string(error);
    session->has_failed = session->input_has_ended = true;
    ERR_clear_error();
    return reason == SSL_R_HTTP_REQUEST ? TLS_PLAIN_HTTP : TLS_FAILED;
}

const char *tls_certificate_problem(const struct tls_session *session)
{
    long result = SSL_get_verify_result(session->ssl);
    if (result == X509_V_OK || SSL_get_verify_mode(session->ssl) == SSL_VERIFY_NONE)
        return NULL;
    if (result == X509_V_ERR_HOSTNAME_MISMATCH)
        return "hostname mismatch (no subject name fits the URL)";
    if (result == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return "IP address mismatch (no subject name fits the URL)";
    return X509_verify_cert_error_string(result);
}

const char *tls_problem(const struct tls_session *session, int *error)
{
    *error = session->unsent.failed ? ENOMEM : session->error;
    return session->problem;
}

enum tls_progress tls_shake_hands(struct tls_session *session, bool peer_closed, bool *may_read)
{
    *may_read = false;
    /* OpenSSL would take its buffers to wait for a client that has yet to speak. */
    if (!session->holds_buffers && SSL_is_server(session->ssl) &&
        recv(session->fd, &(char){ 0 }, 1, MSG_PEEK) < 0 && errno == EAGAIN)
        return TLS_WAITING;
    if (!charge_buffers(session, true))
        return TLS_FAILED;
    begin_reading(session, peer_closed);
    int result = SSL_do_handshake(session->ssl);
    enum tls_progress progress = TLS_ESTABLISHED;
    if (result != 1 && SSL_get_error(session->ssl, result) != SSL_ERROR_WANT_READ)
        progress = note_failure(session);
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
    if (session->releases_buffers) {
        memory_begin_overdraft();
        (void)charge_buffers(session, SSL_has_pending(session->ssl));
        memory_end_overdraft();
    }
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
