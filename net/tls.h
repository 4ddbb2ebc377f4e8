/* TLS on one non-blocking socket, for a server or a client, and one thread. Records that the socket will not
 * take wait in the session, so reading never has to wait for writing. Its memory is charged to the budget. */
#ifndef NET_TLS_H
#define NET_TLS_H

#include <sys/types.h>
#include <sys/uio.h>

#include "net/tls_context.h"

struct tls_session;

enum tls_progress {
    TLS_WAITING, /* for input, or for room if `tls_unsent` says so */
    TLS_ESTABLISHED,
    TLS_PLAIN_HTTP, /* the client speaks HTTP in clear text */
    TLS_FAILED,     /* the other side has been sent an alert */
};

/* A server's and a client's. Each borrows `fd`, and returns NULL if memory ran out. The second takes over
 * what `tls_client_begin` gave, and offers `protocols`, which is ALPN's list or empty. */
struct tls_session *tls_start(struct ssl_ctx_st *context, int fd, bool offers_http2);
struct tls_session *tls_connect(struct ssl_st *ssl, int fd, struct str protocols, bool is_mostly_idle);
void tls_free(struct tls_session *session); /* Accepts NULL. */

/* These two do a bounded amount of work, and set `may_read` if another call could get further without a new
 * report from the loop. `peer_closed` is whether the loop has reported the end of the input. */
enum tls_progress tls_shake_hands(struct tls_session *session, bool peer_closed, bool *may_read);
/* Returns how many bytes came, or -1 if no more will. */
ssize_t tls_receive(struct tls_session *session, struct iovec room, bool peer_closed, bool *may_read);

bool tls_chose_http2(const struct tls_session *session);

/* After a failure: OpenSSL's reason; or NULL if the socket ended, with an errno value or 0 in `error`. */
const char *tls_problem(const struct tls_session *session, int *error);
/* Why the other side's certificate was refused, or NULL. */
const char *tls_certificate_problem(const struct tls_session *session);

/* Sends what is waiting, and then the parts until the socket is full. Returns how many of their bytes it
 * took, or -1 if the connection is broken. */
ssize_t tls_send(struct tls_session *session, const struct iovec *parts, size_t count);
size_t tls_unsent(const struct tls_session *session);

/* Queues a close_notify, once, unless the session has failed. */
void tls_end_output(struct tls_session *session);

#endif
