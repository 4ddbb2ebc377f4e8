/* Which other sites' pages may call the GraphQL endpoint: CORS, and the checks of what no preflight guards. A
 * browser sends its cookies with a WebSocket, a GET or a form, whatever CORS says. */
#include "net/http/header_names.h"
#include "net/websocket/protocol.h"
#include "router/features/cors/settings.h"
#include "router/inbound/reply.h"

enum origin_trust {
    ORIGIN_REFUSED,
    ORIGIN_ANONYMOUS, /* CORS allows it, but not with credentials */
    ORIGIN_TRUSTED,   /* CORS allows those too, or it is that of the Host, or there is no Origin */
};

/* Longer than a scheme, a host name and a port can be. */
enum { MAX_ORIGIN_BYTES = 512 };

static bool lists(const struct config_cors_policy *policy, struct str origin)
{
    VEC_EACH (listed, policy->origins)
        if (str_equal_ignoring_case(listed, origin))
            return true;
    VEC_EACH (pattern, policy->patterns)
        if (header_pattern_matches_whole(pattern, origin))
            return true;
    return false;
}

/* NULL if the origin is not allowed. */
static const struct config_cors_policy *find_policy(const struct config_cors *cors, struct str origin)
{
    /* Any site can have the origin "null", by way of a sandboxed frame. */
    if (origin.len > 0 && origin.len <= MAX_ORIGIN_BYTES && !str_equal_ignoring_case(origin, STR("null"))) {
        for (uint32_t i = 0; i < cors->policies.count; i++)
            if (lists(&cors->policies.items[i], origin))
                return &cors->policies.items[i];
    }
    return cors->allow_any_origin ? &cors->general : NULL;
}

static bool is_preflight(const struct server_exchange *exchange)
{
    return str_equal(exchange->method, STR("OPTIONS"));
}

static void add(struct http_headers *headers, struct str name, struct str value)
{
    if (value.len > 0)
        headers->items[headers->count++] = (struct http_header){ name, value };
}

static void add_permissions(struct http_headers *headers, const struct config_cors_policy *policy,
                            const struct server_exchange *exchange)
{
    add(headers, STR("access-control-allow-methods"), policy->methods);
    add(headers, STR("access-control-allow-headers"),
        policy->allow_headers.len > 0
            ? policy->allow_headers
            : http_headers_value(exchange->headers, STR("access-control-request-headers")));
    add(headers, STR("access-control-max-age"), policy->max_age);
    if (policy->allows_private_network) {
        add(headers, STR("access-control-allow-private-network"), STR("true"));
        add(headers, STR("private-network-access-id"), policy->private_network_id);
        add(headers, STR("private-network-access-name"), policy->private_network_name);
    }
}

static void add_headers(const struct config *config, const struct server_exchange *exchange,
                        struct http_headers *headers)
{
    if (!config_is_graphql_path(config, exchange->path))
        return;
    /* Also without an Origin, or a cache would give that response to a page. */
    add(headers, STR("vary"),
        is_preflight(exchange) ? STR("origin, access-control-request-headers") : STR("origin"));
    struct str origin = http_headers_value(exchange->headers, STR("origin"));
    const struct config_cors_policy *policy =
        origin.len > 0 ? find_policy(&cors_settings(config)->cors, origin) : NULL;
    if (!policy)
        return;

    add(headers, STR("access-control-allow-origin"),
        cors_settings(config)->cors.allow_any_origin ? STR("*") : origin);
    if (policy->allow_credentials)
        add(headers, STR("access-control-allow-credentials"), STR("true"));
    if (is_preflight(exchange))
        add_permissions(headers, policy, exchange);
    else
        add(headers, STR("access-control-expose-headers"), policy->expose_headers);
}

/* Either scheme counts, since TLS may have ended at a proxy. */
static bool is_of_host(struct str origin, struct str host)
{
    bool is_secure = str_starts_with(origin, STR("https://"));
    struct str scheme = is_secure ? STR("https://") : STR("http://");
    struct str usual_port = is_secure ? STR(":443") : STR(":80");
    host.len -= str_ends_with(host, usual_port) ? usual_port.len : 0;
    return str_starts_with(origin, scheme) &&
           str_equal_ignoring_case((struct str){ origin.ptr + scheme.len, origin.len - scheme.len }, host);
}

static enum origin_trust origin_judge(const struct config *config, struct http_headers headers)
{
    const struct http_header *host = http_headers_find(headers, STR("host"));
    enum origin_trust trust = ORIGIN_TRUSTED;
    for (uint32_t i = 0; i < headers.count; i++) {
        struct str origin = headers.items[i].value;
        if (!http_word_is(headers.items[i].name, STR("origin")) || (host && is_of_host(origin, host->value)))
            continue;
        const struct config_cors_policy *policy = find_policy(&cors_settings(config)->cors, origin);
        if (!policy)
            return ORIGIN_REFUSED;
        if (!policy->allow_credentials)
            trust = ORIGIN_ANONYMOUS;
    }
    return trust;
}

/* Those that a browser adds by itself, unlike a bearer token. */
static bool has_credentials(struct http_headers headers)
{
    struct str value = http_headers_value(headers, STR("authorization"));
    struct str scheme = str_cut(&value, ' ');
    return http_headers_find(headers, STR("cookie")) || http_word_is(scheme, STR("basic")) ||
           http_word_is(scheme, STR("digest")) || http_word_is(scheme, STR("negotiate")) ||
           http_word_is(scheme, STR("ntlm"));
}

/* Whether a request may be served with the credentials that it has. */
static bool origin_admits(const struct config *config, struct http_headers headers)
{
    enum origin_trust trust = origin_judge(config, headers);
    return trust == ORIGIN_TRUSTED || (trust == ORIGIN_ANONYMOUS && !has_credentials(headers));
}

/* The same for a GET, which any page can send without an Origin: the browser must say where it is from. */
static bool origin_admits_get(const struct config *config, struct http_headers headers)
{
    /* A link or an image may be a stranger's, on any page. */
    const struct http_header *destination = http_headers_find(headers, STR("sec-fetch-dest"));
    if (destination && !str_equal(destination->value, STR("empty")))
        return false;
    const struct http_header *site = http_headers_find(headers, STR("sec-fetch-site"));
    const struct http_header *origin = http_headers_find(headers, STR("origin"));
    bool is_same_origin = site && str_equal(site->value, STR("same-origin"));
    if (!origin)
        return is_same_origin;
    /* The browser can tell the Host's two schemes apart. */
    return origin_admits(config, headers) &&
           (!site || is_same_origin || find_policy(&cors_settings(config)->cors, origin->value));
}

static enum step_result refuse_as_forgeable(struct response *response, const struct config *config)
{
    struct buffer ways = buffer_in(response->arena);
    VEC_EACH (name, cors_settings(config)->csrf.required_headers)
        buffer_format(&ways, ", or with a header \"%.*s\"", STR_ARG(name));
    reply_with_error(response, 400, "CSRF_ERROR",
                     "This request was blocked as a possible cross-site request forgery (CSRF). Send it with "
                     "\"Content-Type: application/json\"%.*s.",
                     STR_ARG(buffer_str(&ways)));
    return STEP_ANSWERED;
}

static enum step_result prevent_forgery(struct response *response, const struct config *config, bool is_get)
{
    const struct server_exchange *exchange = response->exchange;
    if (cors_settings(config)->csrf.unsafe_disabled || media_is_json(exchange->content_type))
        return STEP_CONTINUE;
    /* A browser would then have asked for permission before it let another site send this request. */
    bool needs_preflight = !media_is_safelisted(exchange->content_type);
    VEC_EACH (name, cors_settings(config)->csrf.required_headers)
        needs_preflight |= http_headers_find(exchange->headers, name) != NULL;
    if (!needs_preflight && !(is_get && origin_admits_get(config, exchange->headers)))
        return refuse_as_forgeable(response, config);
    if (!exchange->content_type.ptr || exchange->has_unread_body)
        return STEP_CONTINUE;
    /* Even a GET has no use for another type, and some browsers have let a few through without a preflight.
     */
    reply_with_error(response, 415, "INVALID_CONTENT_TYPE_HEADER",
                     "The Content-Type must be application/json.");
    return STEP_ANSWERED;
}

static enum step_result judge_upgrade(struct response *response, const struct config *config)
{
    enum origin_trust trust = origin_judge(config, response->exchange->headers);
    if (trust == ORIGIN_ANONYMOUS) {
        /* As a browser would not have sent them with a fetch. */
        http_headers_remove(&response->exchange->headers, STR("cookie"));
        http_headers_remove(&response->exchange->headers, STR("authorization"));
        response->request_headers = response->exchange->headers;
    }
    if (trust != ORIGIN_REFUSED || !config->streams.serves_websocket)
        return STEP_CONTINUE;
    reply_with_error(response, 403, "ORIGIN_NOT_ALLOWED",
                     "A page of this origin may not open a WebSocket. The origin must be the router's own, "
                     "or one that the cors settings allow.");
    return STEP_ANSWERED;
}

static enum step_result guard(struct response *response, const struct worker_state *worker_state)
{
    const struct config *config = worker_state->generation->config;
    const struct server_exchange *exchange = response->exchange;
    if (!exchange)
        return STEP_CONTINUE;
    if (str_equal(exchange->method, STR("POST")))
        return prevent_forgery(response, config, false);
    if (str_equal(exchange->method, STR("GET")))
        return websocket_is_upgrade(exchange->headers) ? judge_upgrade(response, config)
                                                       : prevent_forgery(response, config, true);
    if (!cors_settings(config)->cors.is_on || !is_preflight(exchange))
        return STEP_CONTINUE;
    reply_with_body(response, (struct http_response){ .status = 200, .content_type = STR("text/plain") },
                    &(struct buffer){ 0 });
    return STEP_ANSWERED;
}

static bool allows_some_origin(const struct generation *generation)
{
    return cors_settings(generation->config)->cors.is_on;
}

static const struct step steps[] = {
    { PHASE_RESPOND, .response.begin = guard },
    { PHASE_ADD_HEADERS, allows_some_origin, .add_headers = add_headers },
    { PHASE_SOCKET, .socket.admits = origin_admits },
    { 0 },
};

struct feature cors_feature = { .settings = &cors_table, .steps = steps };
