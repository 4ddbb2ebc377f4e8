/* A server's certificate, key and TLS policy. Nothing touches OpenSSL until one is made.
 *
 * Lifetime: a session keeps what it needs, so a context may be freed while its sessions go on.
 * Threads:  immutable; any thread may start sessions from it. */
#ifndef NET_SERVER_TLS_CONTEXT_H
#define NET_SERVER_TLS_CONTEXT_H

#include "base/diag.h"

struct ssl_st;
struct tls_context;

/* The texts are PEM. */
struct tls_options {
    struct str certificate; /* the server's own, which intermediate ones may follow */
    struct str certificate_chain;
    struct str key;
    struct str client_authorities; /* if empty, clients are not asked for a certificate */
    bool requires_client_certificate;
};

/* Borrows nothing. Returns NULL with `diag` filled. */
struct tls_context *tls_context_create(const struct tls_options *options, struct diag *diag);
void tls_context_free(struct tls_context *context); /* Accepts NULL. */

/* For net/server/tls.c. NULL if memory ran out. */
struct ssl_st *tls_context_start(const struct tls_context *context, bool offers_http2);

#endif
