#include "net/server/tls_context.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/memory.h"
#include "net/pem.h"

struct tls_context {
    SSL_CTX *ssl;
};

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

static bool fail(struct diag *diag, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return diag_fail(diag, DIAG_NO_OFFSET, "OpenSSL refuses %s: %s.", what,
                     reason ? reason : "no reason given");
}

static bool set_policy(SSL_CTX *ssl, struct diag *diag)
{
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(ssl, 1);
    SSL_CTX_set_alpn_select_cb(ssl, choose_protocol, NULL);
    /* Sessions resume by ticket, which takes no memory here. */
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
    const struct str name = STR("router");
    /* The system's configuration may ask for more than TLS 1.2. */
    return ((SSL_CTX_get_min_proto_version(ssl) > TLS1_2_VERSION ||
             SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION)) &&
            SSL_CTX_set_cipher_list(ssl, cipher_suites) &&
            SSL_CTX_set_session_id_context(ssl, (const unsigned char *)name.ptr, (unsigned)name.len)) ||
           fail(diag, "the TLS policy");
}

/* A chain file often starts with the server's own certificate, which must not be sent twice. */
static bool add_to_chain(SSL_CTX *ssl, X509 *certificate)
{
    X509 *own = SSL_CTX_get0_certificate(ssl);
    if (!own)
        return SSL_CTX_use_certificate(ssl, certificate) == 1;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(ssl, &chain);
    bool is_known = X509_cmp(own, certificate) == 0;
    for (int i = 0; i < sk_X509_num(chain); i++)
        is_known |= X509_cmp(sk_X509_value(chain, i), certificate) == 0;
    return is_known || SSL_CTX_add1_chain_cert(ssl, certificate) == 1;
}

static bool trust_for_clients(SSL_CTX *ssl, X509 *authority)
{
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(ssl), authority) == 1 &&
           SSL_CTX_add_client_CA(ssl, authority) == 1;
}

static bool use_each(SSL_CTX *ssl, struct str text, bool (*use)(SSL_CTX *, X509 *), struct diag *diag)
{
    if (text.len == 0)
        return true;
    STACK_OF(X509) *certificates = pem_read_certificates(text, diag);
    bool is_used = certificates != NULL;
    for (int i = 0; is_used && i < sk_X509_num(certificates); i++)
        is_used = use(ssl, sk_X509_value(certificates, i)) || fail(diag, "a certificate");
    sk_X509_pop_free(certificates, X509_free);
    return is_used;
}

static bool use_key(SSL_CTX *ssl, struct str text, struct diag *diag)
{
    EVP_PKEY *key = pem_read_key(text, diag);
    bool is_used = key && (SSL_CTX_use_PrivateKey(ssl, key) == 1 || fail(diag, "the key"));
    EVP_PKEY_free(key);
    return is_used;
}

static bool configure(SSL_CTX *ssl, const struct tls_options *options, struct diag *diag)
{
    if (options->client_authorities.len > 0) {
        int when_absent = options->requires_client_certificate ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
        SSL_CTX_set_verify(ssl, SSL_VERIFY_PEER | when_absent, NULL);
        /* An intermediate authority can be trusted without all else that its root has signed. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
        SSL_CTX_set_mode(ssl, SSL_MODE_NO_AUTO_CHAIN);
    }
    return set_policy(ssl, diag) && pem_check_identity(options->certificate, options->key, diag) &&
           use_each(ssl, options->certificate, add_to_chain, diag) &&
           use_each(ssl, options->certificate_chain, add_to_chain, diag) &&
           use_key(ssl, options->key, diag) &&
           use_each(ssl, options->client_authorities, trust_for_clients, diag);
}

struct tls_context *tls_context_create(const struct tls_options *options, struct diag *diag)
{
    struct tls_context *context = memory_alloc(sizeof *context);
    if (!context) {
        diag_out_of_memory(diag);
        return NULL;
    }
    context->ssl = SSL_CTX_new(TLS_server_method());
    if (context->ssl ? configure(context->ssl, options, diag) : fail(diag, "to start"))
        return context;
    tls_context_free(context);
    return NULL;
}

void tls_context_free(struct tls_context *context)
{
    if (!context)
        return;
    SSL_CTX_free(context->ssl);
    memory_free(context, sizeof *context);
}

SSL *tls_context_start(const struct tls_context *context, bool offers_http2)
{
    SSL *ssl = SSL_new(context->ssl);
    if (!ssl || !SSL_set_app_data(ssl, (void *)(offers_http2 ? &with_http2 : &without_http2))) {
        SSL_free(ssl);
        return NULL;
    }
    SSL_set_accept_state(ssl);
    return ssl;
}
