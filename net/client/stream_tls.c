#include "net/client/stream_tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/diag.h"
#include "net/pem.h"

/* What OpenSSL keeps for an idle session, with the server's certificates. */
enum { SESSION_BYTES = 32 * 1024 };

static bool trust(SSL_CTX *context, struct str authorities)
{
    if (authorities.len == 0)
        return SSL_CTX_set_default_verify_paths(context);
    struct diag unused;
    STACK_OF(X509) *certificates = pem_read_certificates(authorities, &unused);
    bool is_done = certificates != NULL;
    for (int i = 0; is_done && i < sk_X509_num(certificates); i++)
        is_done = X509_STORE_add_cert(SSL_CTX_get_cert_store(context), sk_X509_value(certificates, i));
    sk_X509_pop_free(certificates, X509_free);
    return is_done;
}

static bool present(SSL_CTX *context, const struct http_options *options)
{
    if (options->key.len == 0)
        return true;
    struct diag unused;
    STACK_OF(X509) *chain = pem_read_certificates(options->certificate_chain, &unused);
    X509 *own = sk_X509_shift(chain);
    EVP_PKEY *key = pem_read_key(options->key, &unused);
    bool is_done = own && key && SSL_CTX_use_cert_and_key(context, own, key, chain, 1);
    EVP_PKEY_free(key);
    X509_free(own);
    sk_X509_pop_free(chain, X509_free);
    return is_done;
}

static SSL_CTX *make_context(const struct http_options *options)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context)
        return NULL;
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_verify(context, options->skips_verification ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
    if ((SSL_CTX_get_min_proto_version(context) > TLS1_2_VERSION ||
         SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION)) &&
        trust(context, options->certificate_authorities) && present(context, options))
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static SSL_CTX *context_of(struct http_origin *origin)
{
    SSL_CTX *known = atomic_load(&origin->stream_tls);
    if (known)
        return known;
    SSL_CTX *made = make_context(&origin->options);
    if (atomic_compare_exchange_strong(&origin->stream_tls, &known, made))
        return made;
    SSL_CTX_free(made);
    return known;
}

static bool expect_host(SSL *ssl, const char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host))
        return true;
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

SSL *stream_tls_start(struct http_origin *origin, int fd)
{
    if (!memory_charge(SESSION_BYTES))
        return NULL;
    SSL_CTX *context = context_of(origin);
    SSL *ssl = context ? SSL_new(context) : NULL;
    bool is_ready = ssl && SSL_set_fd(ssl, fd) && expect_host(ssl, origin->url.host.ptr);
    ERR_clear_error();
    if (is_ready) {
        SSL_set_connect_state(ssl);
        return ssl;
    }
    SSL_free(ssl);
    memory_refund(SESSION_BYTES);
    return NULL;
}

void stream_tls_free(SSL *ssl)
{
    if (!ssl)
        return;
    SSL_free(ssl);
    memory_refund(SESSION_BYTES);
}

const char *stream_tls_failure(SSL *ssl, int result)
{
    int error = SSL_get_error(ssl, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return NULL;
    const char *reason = error == SSL_ERROR_SSL ? ERR_reason_error_string(ERR_peek_error()) : NULL;
    if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED)
        reason = X509_verify_cert_error_string(SSL_get_verify_result(ssl));
    ERR_clear_error();
    return reason ? reason : "the server closed the connection";
}
