/* Certificates and keys in PEM text, and what servers and clients make of them: whom they trust, what they
 * present, and TLS 1.2 or later. Nothing touches OpenSSL until one of these is called.
 *
 * Lifetime: a session keeps what it needs, so a context may be freed while its sessions go on.
 * Threads:  a context is immutable; any thread may start sessions from it. */
#ifndef NET_TLS_CONTEXT_H
#define NET_TLS_CONTEXT_H

#include <stdint.h>

#include "base/diag.h"

struct ssl_ctx_st;
struct ssl_st;

/* So that a bad one is reported at the start and not by each request. False with `diag` filled. */
bool pem_check_certificates(struct str text, struct diag *diag);
bool pem_check_key(struct str text, struct diag *diag);

/* A server's. The texts are PEM. */
struct tls_options {
    struct str certificate; /* the server's own, which intermediate ones may follow */
    struct str certificate_chain;
    struct str key;
    struct str client_authorities; /* if empty, clients are not asked for a certificate */
    bool requires_client_certificate;
};

/* Borrows nothing. Returns NULL with `diag` filled. */
struct ssl_ctx_st *tls_context_create(const struct tls_options *options, struct diag *diag);
void tls_context_free(struct ssl_ctx_st *context); /* Accepts NULL. */

/* A client's context for one host, with the sessions that it can resume. It must outlive its connections. */
struct tls_client;

struct tls_client_options {
    struct str host;                   /* a name or an address, which the certificate must have */
    struct str authorities;            /* if empty, the system's */
    struct str certificate_chain, key; /* may be empty */
    bool skips_verification;
};

/* Borrows nothing, and may read the system's authorities. Returns NULL with `diag` filled. */
struct tls_client *tls_client_create(const struct tls_client_options *options, struct diag *diag);
void tls_client_free(struct tls_client *client); /* Accepts NULL. */

/* OpenSSL's side of a new connection. `server` tells the host's addresses apart, since each may know only the
 * sessions that it began. NULL if memory ran out. */
struct ssl_st *tls_client_begin(struct tls_client *client, uint32_t server);
/* Makes another context trust the same authorities. */
void tls_client_lend_trust(const struct tls_client *client, struct ssl_ctx_st *other);

#endif
