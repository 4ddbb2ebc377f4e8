#include "net/client/pem.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/diag.h"

static BIO *open_text(struct str text)
{
    return text.len <= INT_MAX ? BIO_new_mem_buf(str_bytes(text), (int)text.len) : NULL;
}

/* Without one, OpenSSL would ask the terminal. */
static char no_passphrase[] = "";

/* Returns the first certificate, if all are sound. */
static X509 *read_certificates(struct str text, struct diag *diag)
{
    BIO *input = open_text(text);
    X509 *first = input ? PEM_read_bio_X509(input, NULL, NULL, no_passphrase) : NULL;
    unsigned count = first ? 1 : 0;
    for (X509 *next; first && (next = PEM_read_bio_X509(input, NULL, NULL, no_passphrase)); count++)
        X509_free(next);
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    ERR_clear_error();
    BIO_free(input);
    if (first && reached_end)
        return first;

    X509_free(first);
    if (reached_end)
        diag_fail(diag, DIAG_NO_OFFSET, "The text holds no PEM certificate.");
    else
        diag_fail(diag, DIAG_NO_OFFSET, "Certificate %u of the PEM text is damaged.", count + 1);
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
    X509 *certificate = read_certificates(text, diag);
    bool is_valid = certificate != NULL;
    X509_free(certificate);
    return is_valid;
}

bool pem_check_key(struct str text, struct diag *diag)
{
    EVP_PKEY *key = read_key(text, diag);
    bool is_valid = key != NULL;
    EVP_PKEY_free(key);
    return is_valid;
}

bool pem_check_identity(struct str certificate_chain, struct str key, struct diag *diag)
{
    X509 *certificate = read_certificates(certificate_chain, diag);
    EVP_PKEY *private_key = certificate ? read_key(key, diag) : NULL;
    bool is_valid = private_key != NULL;
    if (is_valid && X509_check_private_key(certificate, private_key) != 1)
        is_valid =
            diag_fail(diag, DIAG_NO_OFFSET, "The key does not belong to the chain's first certificate.");
    ERR_clear_error();
    EVP_PKEY_free(private_key);
    X509_free(certificate);
    return is_valid;
}
