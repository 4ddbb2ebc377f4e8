#include "net/client/curl_transfer.h"

#include "base/clock.h"

enum {
    STATUS_DIGITS = 3,
    UPLOAD_BUFFER_BYTES = 16 * 1024,
};

static bool read_head_line(struct transfer *transfer, struct str line)
{
    struct http_call *call = transfer->call;
    if (call->head_length > 0)
        return true; /* a trailer */
    if (call->input.len == 0) {
        str_cut(&line, ' ');
        transfer->is_interim = str_starts_with(line, STR("1"));
        return http_answer_add_status(call,
                                      (struct str){ line.ptr, line.len < STATUS_DIGITS ? 0 : STATUS_DIGITS });
    }
    if (!str_equal(line, STR("\r\n")) && !str_equal(line, STR("\n")))
        return http_answer_add_to_head(call, line);
    if (transfer->is_interim)
        call->input.len = 0;
    return transfer->is_interim || http_answer_end_head(call);
}

static size_t on_head_line(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    bool is_read = transfer->call->failure == HTTP_FAILURE_NONE &&
                   read_head_line(transfer, (struct str){ data, size * count });
    return is_read ? size * count : CURL_WRITEFUNC_ERROR;
}

static size_t on_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    bool is_added = transfer->call->failure == HTTP_FAILURE_NONE &&
                    http_answer_add_to_body(transfer->call, (struct str){ data, size * count },
                                            transfer->transport->origin->options.max_answer_bytes);
    return is_added ? size * count : CURL_WRITEFUNC_ERROR;
}

static size_t read_source(char *to, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct body_source *source = transfer->call->request.source;
    uint64_t left = source->length - transfer->source_offset;
    size_t length = left < size * count ? left : size * count;
    if (!source->read(source, transfer->source_offset, to, length))
        return CURL_READFUNC_ABORT;
    transfer->source_offset += length;
    return length;
}

/* For a stream that was refused, and goes again. libcurl only ever counts from the start. */
static int seek_source(void *context, curl_off_t offset, int origin)
{
    (void)origin;
    ((struct transfer *)context)->source_offset = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

static void set_body(struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    const struct http_request *request = &transfer->call->request;
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)http_request_length(request));
    if (!request->source) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, str_bytes(request->body));
        return;
    }
    curl_easy_setopt(easy, CURLOPT_POST, 1L);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, read_source);
    curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, seek_source);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
}

/* Empties `line`. */
static bool append_line(struct curl_slist **list, struct buffer *line)
{
    struct curl_slist *longer = buffer_terminate(line) ? curl_slist_append(*list, line->data) : NULL;
    line->len = 0;
    if (longer)
        *list = longer;
    return longer != NULL;
}

static bool set_headers(struct transfer *transfer, struct buffer *line)
{
    struct http_header header;
    for (uint32_t at = 0; transport_next_header(transfer->transport, transfer->call, &at, &header);) {
        buffer_append(line, header.name);
        /* To libcurl, "name:" removes a header and "name;" is an empty one. */
        buffer_append(line, header.value.len > 0 ? STR(": ") : STR(";"));
        buffer_append(line, header.value);
        if (!append_line(&transfer->headers, line))
            return false;
    }
    buffer_append(line, STR("Expect:"));
    return append_line(&transfer->headers, line) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
}

/* Gives libcurl the address, so that it never looks one up: abandoning its look-up would block. */
static bool set_address(struct transfer *transfer, struct buffer *text)
{
    const struct url *hop = &transfer->transport->origin->next_hop;
    if (hop->scheme == URL_UNIX)
        return !curl_easy_setopt(transfer->easy, CURLOPT_UNIX_SOCKET_PATH, hop->host.ptr);
    if (hop->authority.ptr[0] == '[')
        return true;
    struct address_text address = address_host(&transfer->transport->address);
    buffer_format(text, "%s:%u:%s", hop->host.ptr, hop->port, address.chars);
    return append_line(&transfer->resolve, text) &&
           !curl_easy_setopt(transfer->easy, CURLOPT_RESOLVE, transfer->resolve);
}

static bool set_url(CURL *easy, CURLoption option, const struct url *url, struct str target,
                    struct buffer *text)
{
    buffer_append(text, url->scheme == URL_HTTPS ? STR("https://") : STR("http://"));
    buffer_append(text, url->authority);
    buffer_append(text, target);
    bool is_set = buffer_terminate(text) && !curl_easy_setopt(easy, option, text->data);
    text->len = 0;
    return is_set;
}

/* The empty strings keep the environment's proxy settings out. */
static bool set_proxy(CURL *easy, const struct http_origin *origin, struct buffer *text)
{
    const struct url *proxy = &origin->next_hop;
    if (!origin->has_proxy)
        return !curl_easy_setopt(easy, CURLOPT_PROXY, "");
    struct str password = proxy->credentials;
    buffer_append(text, str_cut(&password, ':'));
    if (proxy->credentials.len > 0 &&
        (!buffer_terminate(text) || curl_easy_setopt(easy, CURLOPT_PROXYUSERNAME, text->data) ||
         curl_easy_setopt(easy, CURLOPT_PROXYPASSWORD, str_bytes(password))))
        return false;
    text->len = 0;
    return set_url(easy, CURLOPT_PROXY, proxy, STR(""), text) &&
           !curl_easy_setopt(easy, CURLOPT_PROXYPORT, (long)proxy->port) &&
           !curl_easy_setopt(easy, CURLOPT_NOPROXY, "") &&
           !curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

static bool set_pem(CURL *easy, CURLoption option, struct str pem)
{
    struct curl_blob blob = { (void *)pem.ptr, pem.len, CURL_BLOB_NOCOPY };
    return pem.len == 0 || !curl_easy_setopt(easy, option, &blob);
}

/* libcurl would parse the authorities again for each connection, to the server or to the proxy. */
static CURLcode share_authorities(CURL *easy, void *context, void *client)
{
    (void)easy;
    tls_client_lend_trust(client, context);
    return CURLE_OK;
}

static bool set_tls(CURL *easy, const struct http_origin *origin)
{
    static const CURLoption paths[] = { CURLOPT_CAINFO, CURLOPT_CAPATH, CURLOPT_PROXY_CAINFO,
                                        CURLOPT_PROXY_CAPATH };
    const struct http_options *options = &origin->options;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        curl_easy_setopt(easy, paths[i], NULL);
    return !curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, share_authorities) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_CTX_DATA, origin->tls) &&
           set_pem(easy, CURLOPT_SSLCERT_BLOB, options->certificate_chain) &&
           set_pem(easy, CURLOPT_SSLKEY_BLOB, options->key) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, options->skips_verification ? 0L : 1L) &&
           !curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, options->skips_verification ? 0L : 2L);
}

bool transfer_may_multiplex(const struct http_origin *origin)
{
    return origin->url.scheme == URL_HTTPS && origin->options.versions != HTTP_VERSIONS_1;
}

static void set_behaviour(struct transfer *transfer)
{
    CURL *easy = transfer->easy;
    const struct http_origin *origin = transfer->transport->origin;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->error);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
                     (long)(transfer_may_multiplex(origin) ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    /* libcurl silently sends a request again when a reused connection dies, and words that as it does a
     * refused stream. This option, which means nothing else to HTTP, leaves it only the second. */
    curl_easy_setopt(easy, CURLOPT_RTSP_REQUEST, (long)CURL_RTSPREQ_RECEIVE);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)origin->options.idle_timeout_ms / MS_PER_SECOND + 1);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    set_body(transfer);
    if (origin->options.downloads || origin->options.sends_get)
        curl_easy_setopt(easy, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(easy, CURLOPT_MAXFILESIZE_LARGE, (curl_off_t)origin->options.max_answer_bytes);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

bool transfer_configure(struct transfer *transfer)
{
    const struct http_origin *origin = transfer->transport->origin;
    struct str target = transfer->call->request.target;
    struct buffer text = { 0 };
    set_behaviour(transfer);
    bool is_set = set_url(transfer->easy, CURLOPT_URL, &origin->url,
                          target.len > 0 ? target : origin->url.target, &text) &&
                  set_address(transfer, &text) && set_proxy(transfer->easy, origin, &text) &&
                  set_tls(transfer->easy, origin) && set_headers(transfer, &text);
    buffer_free(&text);
    return is_set;
}

void transfer_clean_up(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    curl_slist_free_all(transfer->resolve);
}

/* libcurl 7.88 can pick a connection that the pool has ended, and then fails on its first write. Over HTTP/2
 * the count of bytes proves nothing, since frames are queued before they are counted. */
static bool has_sent_nothing(const struct transfer *transfer, CURLcode code)
{
    long request_bytes = 1;

    curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &request_bytes);
    return code == CURLE_SEND_ERROR && request_bytes == 0 && !transfer->transport->pool.is_multiplexed;
}

static enum http_failure classify(const struct transfer *transfer, CURLcode code)
{
    if (transfer->call->input.len == 0 && transport_is_certificate_alert(transfer->error)) {
        transfer->call->was_sent = false;
        return HTTP_FAILURE_TLS;
    }
    /* Only a failure of OpenSSL's own has a code, and not one of the socket under it. */
    if (code == CURLE_PEER_FAILED_VERIFICATION ||
        (code == CURLE_SSL_CONNECT_ERROR && strstr(transfer->error, "error:")))
        return HTTP_FAILURE_TLS;
    if (!transfer->call->was_sent)
        return HTTP_FAILURE_UNREACHABLE;
    if (transfer->opened_fd == CURL_SOCKET_BAD && has_sent_nothing(transfer, code)) {
        transfer->call->was_sent = false;
        return HTTP_FAILURE_STALE;
    }
    if (code == CURLE_WEIRD_SERVER_REPLY || code == CURLE_UNSUPPORTED_PROTOCOL)
        return HTTP_FAILURE_MALFORMED;
    transfer->call->is_cut_short = transfer->call->input.len > 0;
    return transfer->opened_fd == CURL_SOCKET_BAD && !transfer->call->is_cut_short ? HTTP_FAILURE_STALE
                                                                                   : HTTP_FAILURE_BROKEN;
}

void transfer_conclude(struct transfer *transfer, CURLcode code)
{
    struct http_call *call = transfer->call;
    if (call->failure != HTTP_FAILURE_NONE || (code == CURLE_OK && call->head_length > 0))
        return;
    long error = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &error);
    if (transfer->is_refused)
        transport_refuse(call, transfer->opened_fd == CURL_SOCKET_BAD);
    else if (code == CURLE_OK || transfer->was_kept_from_repeating)
        transport_fail_midway(call, false, "the server closed the connection");
    else if (code == CURLE_OUT_OF_MEMORY || transfer->lacks_memory)
        http_answer_fail_out_of_memory(call);
    else if (code == CURLE_FILESIZE_EXCEEDED)
        http_answer_fail_too_large(call, transfer->transport->origin->options.max_answer_bytes);
    else if (transfer->transport->origin->options.downloads && code != CURLE_PEER_FAILED_VERIFICATION)
        http_answer_fail(call, classify(transfer, code), "%s", curl_easy_strerror(code));
    else if (code == CURLE_COULDNT_CONNECT && error != 0)
        transport_fail_to_connect(transfer->transport, call, (int)error);
    else
        http_answer_fail(call, classify(transfer, code), "%s",
                         transfer->error[0] ? transfer->error : curl_easy_strerror(code));
}
