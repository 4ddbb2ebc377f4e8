#include "net/client/origin.h"

#include "base/buffer.h"
#include "base/codec.h"
#include "base/diag.h"
#include "net/client/dialer.h"
#include "net/tls_context.h"

enum { MAX_IMPLIED_HEADERS = 3 };

static struct str basic_authorization(struct arena *arena, struct str credentials)
{
    char *room = arena_need(arena, BASE64_ROOM(credentials.len), 1);
    return arena_format(arena, "Basic %s", base64_encode(credentials, room).ptr);
}

static void add_header(struct http_origin *origin, struct str name, struct str value)
{
    origin->headers.items[origin->headers.count++] =
        (struct http_header){ arena_copy(&origin->arena, name), arena_copy(&origin->arena, value) };
}

static void list_headers(struct http_origin *origin)
{
    struct http_headers given = origin->options.headers;
    origin->options.headers = (struct http_headers){ 0 };
    origin->headers.items =
        ARENA_ARRAY(&origin->arena, struct http_header, given.count + MAX_IMPLIED_HEADERS);
    add_header(origin, STR("host"), origin->url.authority);
    for (uint32_t i = 0; i < given.count; i++)
        add_header(origin, given.items[i].name, given.items[i].value);
    if (origin->url.credentials.len > 0)
        add_header(origin, STR("authorization"),
                   basic_authorization(&origin->arena, origin->url.credentials));
    /* Compression costs both ends more than it saves on a local network; TLS hints at a longer way. */
    if (origin->options.asks_for_compression || origin->url.scheme == URL_HTTPS)
        add_header(origin, STR("accept-encoding"), STR("zstd, gzip, deflate"));
}

static void copy_and_render(void *context)
{
    struct http_origin *origin = context;
    struct http_options *options = &origin->options;
    struct str *texts[] = {
        &options->url, &options->proxy,      &options->certificate_authorities, &options->certificate_chain,
        &options->key, &options->server_name
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_copy(&origin->arena, *texts[i]);

    if (origin->has_proxy && origin->next_hop.credentials.len > 0)
        origin->proxy_authorization = basic_authorization(&origin->arena, origin->next_hop.credentials);
    list_headers(origin);
    origin->request_line = arena_format(&origin->arena, "%s %s HTTP/1.1\r\n",
                                        options->sends_get ? "GET" : "POST", origin->url.target.ptr);
    struct buffer head = buffer_in(&origin->arena);
    buffer_append(&head, origin->request_line);
    for (uint32_t i = 0; i < origin->headers.count; i++)
        buffer_format(&head, "%s: %s\r\n", origin->headers.items[i].name.ptr,
                      origin->headers.items[i].value.ptr);
    origin->plain_head = buffer_need(&head);
}

static bool parse_urls(struct http_origin *origin, struct diag *diag)
{
    struct url *url = &origin->url;
    if (!url_parse(origin->options.url, &origin->arena, url, diag))
        return false;
    bool lacks_port = str_equal(url->authority, url->host) || str_ends_with(url->authority, STR("]"));
    if (lacks_port && origin->options.default_port > 0)
        url->port = origin->options.default_port;
    origin->next_hop = origin->url;
    /* A proxy cannot reach this machine's sockets, so one that is set for all servers passes them by. */
    origin->has_proxy = origin->options.proxy.len > 0 && origin->url.scheme != URL_UNIX;
    return !origin->has_proxy || (url_check_proxy(origin->options.proxy, diag) &&
                                  url_parse(origin->options.proxy, &origin->arena, &origin->next_hop, diag));
}

static bool choose_transport(struct http_origin *origin, struct diag *diag)
{
    const struct http_options *options = &origin->options;
    bool is_secure = origin->url.scheme == URL_HTTPS;
    bool needs_curl = options->uses_curl || options->downloads || origin->has_proxy;
    origin->transport = needs_curl                                          ? HTTP_TRANSPORT_CURL
                        : is_secure || options->versions == HTTP_VERSIONS_2 ? HTTP_TRANSPORT_NEGOTIATED
                                                                            : HTTP_TRANSPORT_1;
    return !needs_curl || is_secure || options->versions != HTTP_VERSIONS_2 ||
           diag_fail(diag, DIAG_NO_OFFSET,
                     "HTTP/2 without TLS works neither through a proxy nor with libcurl.");
}

static bool prepare_tls(struct http_origin *origin, struct diag *diag)
{
    const struct http_options *options = &origin->options;
    if (origin->url.scheme != URL_HTTPS && origin->next_hop.scheme != URL_HTTPS && options->key.len == 0)
        return true;
    struct str host = options->server_name.len > 0 ? options->server_name : origin->url.host;
    const struct tls_client_options tls = { host, options->certificate_authorities,
                                            options->certificate_chain, options->key,
                                            options->skips_verification };
    origin->tls = tls_client_create(&tls, diag);
    return origin->tls != NULL;
}

static bool prepare(struct http_origin *origin, struct diag *diag)
{
    if (!parse_urls(origin, diag) || !choose_transport(origin, diag) || !prepare_tls(origin, diag))
        return false;
    if (guard_run(GUARD_UNLIMITED, copy_and_render, origin) != GUARD_DONE)
        return diag_out_of_memory(diag);
    origin->resolver = resolver_create(&origin->next_hop, &origin->options);
    return origin->resolver || diag_out_of_memory(diag);
}

struct http_origin *http_origin_create(const struct http_options *options, struct diag *diag)
{
    struct http_origin *origin = memory_alloc(sizeof *origin);
    if (!origin) {
        diag_out_of_memory(diag);
        return NULL;
    }
    origin->options = *options;
    if (prepare(origin, diag))
        return origin;
    http_origin_destroy(origin);
    return NULL;
}

void http_origin_destroy(struct http_origin *origin)
{
    if (!origin)
        return;
    resolver_destroy(origin->resolver);
    tls_client_free(origin->tls);
    arena_free(&origin->arena);
    memory_free(origin, sizeof *origin);
}

bool http_origin_has_options(const struct http_origin *origin, const struct http_options *options)
{
    const struct http_options *own = &origin->options;
    return str_equal(own->url, options->url) && str_equal(own->proxy, options->proxy) &&
           own->default_port == options->default_port && own->max_answer_bytes == options->max_answer_bytes &&
           own->asks_for_compression == options->asks_for_compression && own->reuse == options->reuse &&
           own->idle_timeout_ms == options->idle_timeout_ms && own->max_age_ms == options->max_age_ms &&
           own->ping_interval_ms == options->ping_interval_ms &&
           own->ping_timeout_ms == options->ping_timeout_ms &&
           own->max_connections == options->max_connections && own->uses_curl == options->uses_curl &&
           own->versions == options->versions && own->families == options->families &&
           own->lookup_interval_ms == options->lookup_interval_ms &&
           str_equal(own->certificate_authorities, options->certificate_authorities) &&
           str_equal(own->certificate_chain, options->certificate_chain) &&
           str_equal(own->key, options->key) && own->skips_verification == options->skips_verification &&
           str_equal(own->server_name, options->server_name) &&
           own->keeps_trailers == options->keeps_trailers;
}
