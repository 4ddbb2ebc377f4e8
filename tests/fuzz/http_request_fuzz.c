/* A client's bytes must parse alike however they are split. They then go through the real server over a
 * socket, and what it hands over through the readers of media types and parameters. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "net/loop.h"
#include "net/server/http2.h"
#include "net/server/server.h"
#include "router/inbound/media.h"
#include "router/inbound/params.h"
#include "router/inbound/reply.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/net/http_listing.h"

enum { MAX_INPUT_BYTES = 16 * 1024, MAX_JSON_DEPTH = 16, NEVER_MS = 1000 * 1000 * 1000 };

/* A query that is left as JSON must be just what a parse of the whole body finds, or be wrong along with it.
 */
static void check_shortcut(struct server_exchange *exchange, const struct request_params *params)
{
    struct diag diag;
    struct str body = exchange->body;
    if (str_starts_with(body, STR("\xef\xbb\xbf")))
        body = (struct str){ body.ptr + 3, body.len - 3 };
    const struct json_value *whole = json_parse(&exchange->arena, body, MAX_JSON_DEPTH, &diag);
    const struct json_value *query = json_parse(&exchange->arena, params->query, 1, &diag);
    if (!whole != !query || (whole && !str_equal(json_member(whole, STR("query"))->raw, params->query)))
        abort();
}

static void on_request(struct http_service *service, struct server_exchange *exchange)
{
    (void)service;
    struct request_params params = { 0 };
    struct request_errors errors = { .arena = &exchange->arena };
    bool is_read = media_is_json(exchange->content_type) && !media_is_safelisted(exchange->content_type)
                       ? params_from_json(exchange->body, MAX_JSON_DEPTH, &params, &errors)
                       : params_from_query_string(exchange->query, MAX_JSON_DEPTH, &params, &errors);
    if (is_read != (errors.count == 0) ||
        (is_read && !params.query.ptr && !params.document_id.ptr && !params.extensions))
        abort();
    if (params.query_is_json)
        check_shortcut(exchange, &params);
    struct response *response = reply_open(exchange);
    if (response && is_read)
        reply_with_error(response, 200, "READ", "The request was read.");
    else if (response)
        reply_with_errors(response, 200, media_negotiate(exchange->headers), &errors);
}

static void describe_refusal(const struct http_service *service, struct http_refusal refusal,
                             char body[HTTP_MAX_REFUSAL_BYTES])
{
    (void)service;
    (void)refusal;
    body[0] = '\0';
}

/* The client half-closes, so a server that keeps the connection for ever has lost track of it. Only HTTP/2
 * may wait, for a window. */
static void serve_bytes(struct loop *loop, struct str bytes)
{
    struct http_service service = {
        .loop = loop,
        .limits = { { LISTING_MAX_HEAD_BYTES, LISTING_MAX_HEADERS },
                    1024,
                    NEVER_MS,
                    NEVER_MS,
                    NEVER_MS,
                    NEVER_MS,
                    .max_streams = 4,
                    .max_header_list_bytes = 1024 },
        .on_request = on_request,
        .describe_refusal = describe_refusal,
    };
    list_init(&service.connections);
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) != 0)
        abort();
    server_serve(&service, fds[0], NULL);

    size_t piece = 1 + bytes.len / (1 + bytes.len % 5);
    size_t sent = 0;
    for (size_t turns = 0; !list_is_empty(&service.connections); turns++) {
        if (turns > bytes.len + 16 && !str_starts_with(bytes, STR(HTTP2_PREFACE_HEAD)))
            abort();
        if (turns > bytes.len + 16)
            server_abort(&service);
        size_t count = piece < bytes.len - sent ? piece : bytes.len - sent;
        (void)send(fds[1], bytes.ptr + sent, count, MSG_NOSIGNAL);
        sent += count;
        if (sent == bytes.len)
            shutdown(fds[1], SHUT_WR);
        loop_run_once(loop, 0);
        char responses[4096];
        (void)recv(fds[1], responses, sizeof responses, 0);
    }
    close(fds[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct loop *loop;
    if (!loop)
        loop = loop_create();
    struct str bytes = { size ? (const char *)data : "", size < MAX_INPUT_BYTES ? size : MAX_INPUT_BYTES };
    http_check_splits(LIST_REQUEST, bytes);
    serve_bytes(loop, bytes);
    return 0;
}
