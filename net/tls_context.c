#include "net/tls_context.h"

#include <curl/curl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>

static BIO *open_text(struct str text)
{
    return text.len <= INT_MAX ? BIO_new_mem_buf(str_bytes(text), (int)text.len) : NULL;
}

/* Without one, OpenSSL would ask the terminal. */
static char no_passphrase[] = "";

static STACK_OF(X509) *read_certificates(struct str text, struct diag *diag)
{
    BIO *input = open_text(text);
    STACK_OF(X509) *all = sk_X509_new_null();
    X509 *next = NULL;
    int count = 0;
    while (input && all && (next = PEM_read_bio_X509(input, NULL, NULL, no_passphrase)) &&
           sk_X509_push(all, next) > 0)
        count++;
    X509_free(next);
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    BIO_free(input);
    if (count > 0 && reached_end)
        return all;

    sk_X509_pop_free(all, X509_free);
    if (reached_end)
        diag_fail(diag, DIAG_NO_OFFSET, "The text holds no PEM certificate.");
    else
        diag_fail(diag, DIAG_NO_OFFSET, "Certificate %d of the PEM text is damaged.", count + 1);
    return NULL;
}

static EVP_PKEY *read_key(struct str text, struct diag *diag)
{
    BIO *input = open_text(text);
    EVP_PKEY *key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, no_passphrase) : NULL;
    ERR_clear_error();
    BIO_free(input);
    if (!key)
        diag_fail(diag, DIAG_NO_OFFSET, "The text holds no PEM private key that opens without a passphrase.");
    return key;
}

bool pem_check_certificates(struct str text, struct diag *diag)
{
    STACK_OF(X509) *certificates = read_certificates(text, diag);
    bool is_valid = certificates != NULL;
    sk_X509_pop_free(certificates, X509_free);
    return is_valid;
}

bool pem_check_key(struct str text, struct diag *diag)
{
    EVP_PKEY *key = read_key(text, diag);
    bool is_valid = key != NULL;
    EVP_PKEY_free(key);
    return is_valid;
}

/* Reports that OpenSSL has refused `what`, with its reason. */
static bool pem_fail(struct diag *diag, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return diag_fail(diag, DIAG_NO_OFFSET, "OpenSSL refuses %s: %s.", what,
                     reason ? reason : "no reason given");
}

static bool pem_use_each(SSL_CTX *ssl, struct str text, bool (*use)(SSL_CTX *, X509 *), struct diag *diag)
{
    if (text.len == 0)
        return true;
    STACK_OF(X509) *certificates = read_certificates(text, diag);
    bool is_used = certificates != NULL;
    for (int i = 0; is_used && i < sk_X509_num(certificates); i++)
        is_used = use(ssl, sk_X509_value(certificates, i)) || pem_fail(diag, "a certificate");
    sk_X509_pop_free(certificates, X509_free);
    return is_used;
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

static bool trust(SSL_CTX *ssl, X509 *authority)
{
    return X509_STORE_add_cert(SSL_CTX_get_cert_store(ssl), authority) == 1;
}

static bool identify(SSL_CTX *ssl, struct str certificate, struct str chain, struct str key_text,
                     struct diag *diag)
{
    if (!pem_use_each(ssl, certificate, add_to_chain, diag) || !pem_use_each(ssl, chain, add_to_chain, diag))
        return false;
    X509 *own = SSL_CTX_get0_certificate(ssl);
    EVP_PKEY *key = read_key(key_text, diag);
    bool is_used = key != NULL;
    if (is_used && (!own || X509_check_private_key(own, key) != 1))
        is_used =
            diag_fail(diag, DIAG_NO_OFFSET, "The key does not belong to the chain's first certificate.");
    ERR_clear_error();
    is_used = is_used && (SSL_CTX_use_PrivateKey(ssl, key) == 1 || pem_fail(diag, "the key"));
    EVP_PKEY_free(key);
    return is_used;
}

static SSL_CTX *create(const SSL_METHOD *method, struct str authorities, struct str certificate,
                       struct str chain, struct str key, struct diag *diag)
{
    SSL_CTX *ssl = SSL_CTX_new(method);
    /* The system's configuration may ask for more than TLS 1.2. */
    if (!ssl || (SSL_CTX_get_min_proto_version(ssl) <= TLS1_2_VERSION &&
                 !SSL_CTX_set_min_proto_version(ssl, TLS1_2_VERSION))) {
        pem_fail(diag, "to start");
    } else if (((key.len == 0 && method == TLS_client_method()) ||
                identify(ssl, certificate, chain, key, diag)) &&
               pem_use_each(ssl, authorities, trust, diag)) {
        /* An intermediate authority can be trusted without all else that its root has signed. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl), X509_V_FLAG_PARTIAL_CHAIN);
        SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
        SSL_CTX_set_read_ahead(ssl, 1);
        return ssl;
    }
    SSL_CTX_free(ssl);
    return NULL;
}

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

SSL_CTX *tls_client_context_create(struct str authorities, struct str certificate_chain, struct str key,
                                   struct diag *diag)
{
    SSL_CTX *ssl = create(TLS_client_method(), authorities, certificate_chain, STR(""), key, diag);
    if (ssl && authorities.len == 0) {
        /* OpenSSL's own defaults would add the system's folder to a file that is meant to replace it. */
        const char *file = from_environment("SSL_CERT_FILE"), *folder = from_environment("SSL_CERT_DIR");
        (void)SSL_CTX_load_verify_file(ssl, file ? file : curl_version_info(CURLVERSION_NOW)->cainfo);
        if (folder)
            (void)SSL_CTX_load_verify_dir(ssl, folder);
        ERR_clear_error();
    }
    return ssl;
}

/* For TLS 1.2, only the suites that HTTP/2 allows (RFC 9113, 9.2.2). Those of TLS 1.3 are all sound. */
static const char cipher_suites[] = "ECDHE+AESGCM:ECDHE+CHACHA20";

/* A session's application data is the list that it offers. */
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
    SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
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
    SSL_CTX *ssl = create(TLS_server_method(), options->client_authorities, options->certificate,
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
