#include "net/tls_context.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/memory.h"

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
    /* Parses its extensions now, so that the threads that share it only read. */
    X509_check_purpose(authority, -1, 0);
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
        SSL_CTX_set_options(ssl, SSL_OP_NO_COMPRESSION);
        SSL_CTX_set_read_ahead(ssl, 1);
        return ssl;
    }
    SSL_CTX_free(ssl);
    return NULL;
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
    SSL_CTX_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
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

enum { SHARED_STORES = 8, SESSIONS_PER_HOST = 16, MAX_HOST_BYTES = 255 };

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void add_path(struct digester *digester, const char *path)
{
    struct stat status = { 0 };
    if (path && stat(path, &status) == 0)
        digester_add(digester, str_from(path));
    digester_add_number(digester, status.st_ino);
    digester_add(digester, (struct str){ (const char *)&status.st_ctim, sizeof status.st_ctim });
}

/* OpenSSL's own defaults would add the system's folder to a file that is meant to replace it. */
static void trust_system(SSL_CTX *ssl, const char *file, const char *folder)
{
    if (file && SSL_CTX_load_verify_file(ssl, file) != 1)
        log_warn("The system's certificate authorities cannot be read", LOG_TEXT("file", file));
    if (folder)
        (void)SSL_CTX_load_verify_dir(ssl, folder);
    ERR_clear_error();
}

/* A system's authorities take tens of milliseconds to parse, and most hosts have the same ones. */
static bool share_authorities(SSL_CTX *ssl, struct str authorities, struct diag *diag)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        struct digest key;
        X509_STORE *store;
    } shared[SHARED_STORES];
    static unsigned parsed_count;

    const char *file = from_environment("SSL_CERT_FILE"), *folder = from_environment("SSL_CERT_DIR");
    file = file ? file : curl_version_info(CURLVERSION_NOW)->cainfo;
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, authorities);
    add_path(&digester, authorities.len > 0 ? NULL : file);
    add_path(&digester, authorities.len > 0 ? NULL : folder);
    const struct digest key = digester_finish(&digester);

    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < SHARED_STORES && !digest_equal(&shared[at].key, &key))
        at++;
    bool is_trusted = at < SHARED_STORES || pem_use_each(ssl, authorities, trust, diag);
    if (at < SHARED_STORES) {
        SSL_CTX_set1_cert_store(ssl, shared[at].store);
    } else if (is_trusted) {
        if (authorities.len == 0)
            trust_system(ssl, file, folder);
        at = parsed_count++ % SHARED_STORES;
        X509_STORE_free(shared[at].store);
        shared[at].key = key;
        shared[at].store = SSL_CTX_get_cert_store(ssl);
        X509_STORE_up_ref(shared[at].store);
    }
    pthread_mutex_unlock(&lock);
    return is_trusted;
}

struct tls_client {
    SSL_CTX *context;
    bool is_address;
    char host[MAX_HOST_BYTES + 1]; /* without a trailing dot, or the zone of an address */
    pthread_mutex_t lock;          /* for the sessions */
    SSL_SESSION *sessions[SESSIONS_PER_HOST];
};

static bool has_alternative_names(const X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool has_any = false;
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        int type = sk_GENERAL_NAME_value(names, i)->type;
        has_any |= type == GEN_DNS || type == GEN_IPADD;
    }
    GENERAL_NAMES_free(names);
    return has_any;
}

/* Letter for letter, with or without a trailing dot. */
static bool has_name(X509 *certificate, const char *wildcard, const char *rest, unsigned flags)
{
    char name[MAX_HOST_BYTES + 3];
    size_t length = (size_t)snprintf(name, sizeof name, "%s%s.", wildcard, rest);
    flags |= X509_CHECK_FLAG_NO_WILDCARDS;
    return X509_check_host(certificate, name, length - 1, flags, NULL) == 1 ||
           X509_check_host(certificate, name, length, flags, NULL) == 1;
}

/* By libcurl's rules, so that a certificate fits whichever client is used. The common name counts only where
 * there is no alternative name or address, and a wildcard stands for any first label of three or more. */
static bool fits_host(const struct tls_client *client, X509 *certificate)
{
    unsigned flags = has_alternative_names(certificate) ? X509_CHECK_FLAG_NEVER_CHECK_SUBJECT : 0;
    if (client->is_address && flags)
        return X509_check_ip_asc(certificate, client->host, 0) == 1;
    const char *domain = client->is_address ? NULL : strchr(client->host, '.');
    return has_name(certificate, "", client->host, flags) ||
           (domain && strchr(domain + 1, '.') && has_name(certificate, "*", domain, flags));
}

static int verify(X509_STORE_CTX *check, void *context)
{
    const struct tls_client *client = context;
    if (X509_verify_cert(check) != 1)
        return 0;
    if (fits_host(client, X509_STORE_CTX_get0_cert(check)))
        return 1;
    X509_STORE_CTX_set_error(check, client->is_address ? X509_V_ERR_IP_ADDRESS_MISMATCH
                                                       : X509_V_ERR_HOSTNAME_MISMATCH);
    return 0;
}

/* Sessions are copied in and out, since OpenSSL spoils one that has been used, or whose connection broke. */
static int keep_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls_client *client = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    SSL_SESSION **place = SSL_get_app_data(ssl);
    pthread_mutex_lock(&client->lock);
    SSL_SESSION_free(*place);
    *place = SSL_SESSION_dup(session);
    pthread_mutex_unlock(&client->lock);
    return 0;
}

static void set_host(struct tls_client *client, struct str host)
{
    host = str_cut(&host, '%');
    host.len -= str_ends_with(host, STR("."));
    memcpy(client->host, host.ptr, host.len);
    struct in6_addr address;
    client->is_address =
        inet_pton(AF_INET, client->host, &address) == 1 || inet_pton(AF_INET6, client->host, &address) == 1;
}

struct tls_client *tls_client_create(const struct tls_client_options *options, struct diag *diag)
{
    if (options->host.len > MAX_HOST_BYTES) {
        diag_fail(diag, DIAG_NO_OFFSET, "The URL's host name is longer than %d bytes.", MAX_HOST_BYTES);
        return NULL;
    }
    struct tls_client *client = memory_alloc(sizeof *client);
    if (!client) {
        diag_out_of_memory(diag);
        return NULL;
    }
    pthread_mutex_init(&client->lock, NULL);
    set_host(client, options->host);
    SSL_CTX *ssl = client->context =
        create(TLS_client_method(), STR(""), options->certificate_chain, STR(""), options->key, diag);
    if (!ssl || !share_authorities(ssl, options->authorities, diag) ||
        !(SSL_CTX_set_app_data(ssl, client) || diag_out_of_memory(diag))) {
        tls_client_free(client);
        return NULL;
    }
    SSL_CTX_set_verify(ssl, options->skips_verification ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(ssl, verify, client);
    SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(ssl, keep_session);
    /* Some servers ask for a certificate only once they have seen the request's path. */
    SSL_CTX_set_post_handshake_auth(ssl, 1);
    return client;
}

void tls_client_free(struct tls_client *client)
{
    if (!client)
        return;
    for (size_t i = 0; i < SESSIONS_PER_HOST; i++)
        SSL_SESSION_free(client->sessions[i]);
    SSL_CTX_free(client->context);
    pthread_mutex_destroy(&client->lock);
    memory_free(client, sizeof *client);
}

SSL *tls_client_begin(struct tls_client *client, uint32_t server)
{
    SSL_SESSION **place = &client->sessions[server % SESSIONS_PER_HOST];
    SSL *ssl = SSL_new(client->context);
    if (!ssl || !SSL_set_app_data(ssl, place) ||
        (!client->is_address && !SSL_set_tlsext_host_name(ssl, client->host))) {
        SSL_free(ssl);
        return NULL;
    }
    pthread_mutex_lock(&client->lock);
    SSL_SESSION *session = *place ? SSL_SESSION_dup(*place) : NULL;
    pthread_mutex_unlock(&client->lock);
    (void)SSL_set_session(ssl, session);
    SSL_SESSION_free(session);
    return ssl;
}

void tls_client_lend_trust(const struct tls_client *client, SSL_CTX *other)
{
    SSL_CTX_set1_cert_store(other, SSL_CTX_get_cert_store(client->context));
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(other), X509_V_FLAG_PARTIAL_CHAIN);
}
