/* Which servers libcurl believes. Threads: any. */
#ifndef NET_CLIENT_CURL_TRUST_H
#define NET_CLIENT_CURL_TRUST_H

#include <curl/curl.h>

#include "base/str.h"

/* Makes `easy` trust only the PEM text `authorities`, which it borrows, also for a proxy. If that is empty,
 * it trusts the system's, which SSL_CERT_FILE and SSL_CERT_DIR can name. False if libcurl refuses. */
bool libcurl_trust(CURL *easy, struct str authorities);

#endif
