/* Certificates and keys in PEM text, and what servers and clients make of them: whom they trust, what they
 * present, and TLS 1.2 or later. Nothing touches OpenSSL until one of these is called.
 *
 * Lifetime: a session keeps what it needs, so a context may be freed while its sessions go on.
 * Threads:  a context is immutable; any thread may start sessions from it. */
#ifndef NET_TLS_CONTEXT_H
#define NET_TLS_CONTEXT_H

#include "base/diag.h"

struct ssl_ctx_st;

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

/* Each borrows nothing, and returns NULL with `diag` filled. A client trusts the system's authorities if it
 * is given none, and its `key` may be empty. */
struct ssl_ctx_st *tls_context_create(const struct tls_options *options, struct diag *diag);
struct ssl_ctx_st *tls_client_context_create(struct str authorities, struct str certificate_chain,
                                             struct str key, struct diag *diag);
void tls_context_free(struct ssl_ctx_st *context); /* Accepts NULL. */

#endif
