#include "net/client/curl_trust.h"

#include <stdlib.h>

static const char *from_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool use_file(CURL *easy, const char *path)
{
    return !curl_easy_setopt(easy, CURLOPT_CAINFO, path) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, path);
}

static bool use_directory(CURL *easy, const char *path)
{
    return !curl_easy_setopt(easy, CURLOPT_CAPATH, path) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY_CAPATH, path);
}

static bool is_default(CURL *easy, CURLINFO setting, const char *path)
{
    char *built_in = NULL;
    return !path || (!curl_easy_getinfo(easy, setting, &built_in) && built_in && strcmp(path, built_in) == 0);
}

/* libcurl leaves OpenSSL's variables to its caller. With a directory it reads the file anew for each
 * connection, so the default one is dropped beside the default file, which has the same authorities. */
static bool trust_system(CURL *easy)
{
    const char *file = from_environment("SSL_CERT_FILE");
    const char *directory = from_environment("SSL_CERT_DIR");
    if (is_default(easy, CURLINFO_CAINFO, file) && is_default(easy, CURLINFO_CAPATH, directory))
        directory = NULL;
    return use_directory(easy, directory) && (!file || use_file(easy, file));
}

bool libcurl_trust(CURL *easy, struct str authorities)
{
    if (curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2))
        return false;
    if (authorities.len == 0)
        return trust_system(easy);
    struct curl_blob blob = { (void *)authorities.ptr, authorities.len, CURL_BLOB_NOCOPY };
    return use_file(easy, NULL) && use_directory(easy, NULL) &&
           !curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob) &&
           !curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO_BLOB, &blob);
}
