/* One call as a libcurl easy handle: its options, and its answer or failure. curl.c runs it. */
#ifndef NET_CLIENT_CURL_TRANSFER_H
#define NET_CLIENT_CURL_TRANSFER_H

#include <curl/curl.h>
#include <openssl/ssl.h>

#include "net/client/transport.h"

struct transfer {
    CURL *easy; /* its CURLINFO_PRIVATE is the transfer */
    struct transport *transport;
    struct http_call *call;
    struct curl_slist *headers, *resolve;
    curl_socket_t opened_fd; /* the last socket that was opened for it */
    bool is_interim;         /* the head being read is a 1xx */
    bool is_starting;        /* it has no connection yet */
    bool is_refused;         /* by the server, and not sent again since */
    bool was_kept_from_repeating, lacks_memory;
    const SSL *connection; /* and the HTTP/2 stream on it; 0 until that is known */
    unsigned long stream_id;
    size_t charged_bytes;
    uint64_t source_offset;
    struct list_link link;
    char error[CURL_ERROR_SIZE];
};

bool transfer_may_multiplex(const struct http_origin *origin);

/* Sets the options that follow from its origin and its call. False if libcurl refuses one. */
bool transfer_configure(struct transfer *transfer);
/* Records the failure, if `code` or the answer shows one. */
void transfer_conclude(struct transfer *transfer, CURLcode code);
/* Frees what libcurl has made for it. */
void transfer_clean_up(struct transfer *transfer);

#endif
