/* How to talk to one server. The config lists the words for each enum in its order. */
#ifndef NET_CLIENT_OPTIONS_H
#define NET_CLIENT_OPTIONS_H

#include "net/http/headers.h"

enum http_reuse { HTTP_REUSE_AUTO, HTTP_REUSE_ALWAYS, HTTP_REUSE_NEVER };

enum http_versions {
    HTTP_VERSIONS_ANY, /* HTTP/2 where TLS negotiates it */
    HTTP_VERSIONS_1,
    HTTP_VERSIONS_2, /* also in clear text */
};

/* The second family of a "then" is used only while the first cannot be reached. */
enum address_families {
    FAMILIES_IPV4_THEN_IPV6,
    FAMILIES_IPV6_THEN_IPV4,
    FAMILIES_IPV4,
    FAMILIES_IPV6,
    FAMILIES_BOTH,
};

/* Texts that are not set are empty. */
struct http_options {
    struct str url, proxy;
    uint16_t default_port;       /* in place of the scheme's, unless it is 0 */
    struct http_headers headers; /* sent with each request that has none of the same name */
    size_t max_answer_bytes;     /* of a body, before and after decompression */
    bool asks_for_compression;   /* also where there is no TLS */

    enum http_reuse reuse;
    uint32_t idle_timeout_ms;
    uint32_t max_age_ms; /* after which a connection takes no more calls; 0 for none */
    uint32_t ping_interval_ms,
        ping_timeout_ms; /* of a silent HTTP/2 connection; the first may be 0 for none */
    /* A client keeps no more than this many open, provided that it is given no more calls at once. 0 for
     * no limit. */
    uint32_t max_connections;

    /* Sends GET, by libcurl, and words a failure the same each time, so that it can be logged once. */
    bool downloads;
    bool sends_get; /* in place of POST, by any transport */
    bool uses_curl; /* also where no proxy calls for it */
    enum http_versions versions;
    enum address_families families;
    uint32_t lookup_interval_ms;

    struct str certificate_authorities, certificate_chain, key; /* PEM */
    bool skips_verification;
    struct str server_name; /* that the certificate must have, in place of the URL's host */
    bool keeps_trailers;    /* of an HTTP/2 answer: the first few join its headers */

    /* Told, on the client's thread, of each connection that is begun (1) or ended (-1). May be NULL. */
    void (*count_connection)(unsigned tag, int change);
    unsigned tag;
};

/* See poller.h. */
struct poller_settings {
    uint32_t poll_interval_ms; /* from the end of one reading to the next; 0 never polls */
    uint32_t timeout_ms;       /* for one URL with its redirects */
    size_t max_bytes;
    struct str authorization, certificate_authorities, proxy;
    bool skips_verification;
};

#endif
