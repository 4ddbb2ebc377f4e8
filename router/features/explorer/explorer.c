/* What a browser gets at the GraphQL endpoint: the explorer, or else a short page that says what this is. The
 * explorer's parts are at `?explorer=NAME`, so that it works under any path and behind any proxy. */
#include <stdio.h>

#include "base/digest.h"
#include "net/http/coding.h"
#include "net/websocket/protocol.h"
#include "router/config/recomposer.h"
#include "router/config/setting.h"
#include "router/features/explorer/explorer.h"
#include "router/inbound/http.h"
#include "router/inbound/media.h"
#include "router/inbound/reply.h"

struct explorer_settings {
    bool serves_homepage, serves_explorer, exposes_plans;
};

/* Whoever writes `true` may expect Apollo's page, with its link to GraphOS. */
static void warn_of_other_page(struct config_reader *reader, void *value)
{
    if (*(bool *)value && reader->node->offset != DIAG_NO_OFFSET)
        config_warn(reader, reader->node->offset,
                    "%.*s does not serve Apollo's landing page. Browsers get the router's own short page, "
                    "as they do without this key.",
                    STR_ARG(reader->path));
}

static const struct setting_type homepage_switch = { SETTING_BOOLEAN, .after = warn_of_other_page };

static const struct setting rows[] = {
    { "homepage.enabled", &homepage_switch, IN(struct explorer_settings, serves_homepage),
      "Give browsers a [short page](explorer.md#without---dev) that says what this is, unless they get the "
      "explorer.",
      .default_value = "true" },
    { IGNORED("homepage.*", "the page is always the same, and does not link to GraphOS") },
    { "sandbox.enabled", &setting_boolean, IN(struct explorer_settings, serves_explorer),
      "Serve the [explorer](explorer.md) to browsers. It shows plans only with the next key.",
      .default_value = "false", .dev_value = "true" },
    { "plugins.\"experimental.expose_query_plan\"", &setting_boolean,
      IN(struct explorer_settings, exposes_plans),
      "Show the plan and the run to any client that sends `Apollo-Expose-Query-Plan`.",
      .default_value = "false", .dev_value = "true" },
    { 0 },
};

static const struct config_move moves[] = {
    { MOVED("homepage", NULL, "enabled"), .kind = NODE_SCALAR },
    { OPTIONAL("homepage", HAS_DEFAULT) },
    { 0 },
};

static struct settings_table explorer_table = { "Serving", rows, moves,
                                                .size = sizeof(struct explorer_settings) };

static const struct explorer_settings *explorer_settings(const struct config *config)
{
    return config_settings(config, &explorer_table);
}

enum { MAX_PART_BYTES = 16 << 20, NONCE_DIGITS = 32 };

/* The script and the style sheet, as page/build.js bundles them: compressed with gzip. Both are empty in a
 * build without them. */
#ifdef EXPLORER_BUNDLE
#define CONTENT_OF(file) ".incbin \"" EXPLORER_BUNDLE "/" file "\"\n"
#else
#define CONTENT_OF(file) ""
#endif

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n" #name "_start:\n" CONTENT_OF(file) #name "_end:\n.popsection");         \
    extern const char name##_start[] __attribute__((visibility("hidden")));                                  \
    extern const char name##_end[] __attribute__((visibility("hidden")))

EMBED(embedded_script, "script.js.gz");
EMBED(embedded_style, "style.css.gz");

/* Only what carries the nonce runs or styles, and it talks to the router alone. */
#define POLICY                                                                                               \
    "default-src 'none'; script-src 'nonce-%s'; style-src 'nonce-%s'; connect-src 'self'; img-src data:; "   \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

#define HEAD(title)                                                                                          \
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"                                        \
    "<meta name=\"viewport\" content=\"width=device-width\">\n"                                              \
    "<meta name=\"color-scheme\" content=\"light dark\">\n"                                                  \
    "<title>" title "</title>\n<link rel=\"icon\" href=\"data:,\">\n"

#define PAGE                                                                                                 \
    HEAD("Explorer")                                                                                         \
    "<link rel=\"stylesheet\" nonce=\"%s\" href=\"?explorer=style\">\n"                                      \
    "<div id=\"explorer\"></div>\n<noscript>The explorer needs JavaScript.</noscript>\n"                     \
    "<script nonce=\"%s\" src=\"?explorer=script\"></script>\n"

#define PLAIN_STYLE "body { font: 1rem/1.5 system-ui; max-width: 40rem; margin: 4rem auto; padding: 0 1rem }"

#define PAGE_WITHOUT_BUNDLE                                                                                  \
    HEAD("Explorer")                                                                                         \
    "<style nonce=\"%s\">" PLAIN_STYLE "</style>\n"                                                          \
    "<h1>This router was built without the explorer</h1>\n"                                                  \
    "<p>It serves GraphQL at this URL. To add the query editor, with its plans and waterfalls, run "         \
    "this in the router's source folder, and start the new <code>build/router</code>. "                      \
    "It needs Node.js 18 or later.</p>\n<pre>make explorer</pre>\n"

/* Anybody may see it, so it tells nothing of the request, the graph or the version. */
#define HOMEPAGE                                                                                             \
    HEAD("GraphQL endpoint")                                                                                 \
    "<style>" PLAIN_STYLE "</style>\n<h1>This is a GraphQL endpoint</h1>\n"                                  \
    "<p>A router answers here for several services, as one graph. To query it, send a POST request to this " \
    "URL with <code>Content-Type: application/json</code> and a body such as:</p>\n"                         \
    "<pre>{\"query\": \"{ __typename }\"}</pre>\n"                                                           \
    "<p>On your own machine, start the router with <code>--dev</code> to get a query editor here.</p>\n"

#define HOMEPAGE_POLICY                                                                                      \
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "    \
    "frame-ancestors 'none'"

/* Follows the element that holds a failed composition's errors, and keeps that current. */
#define COMPOSITION_SCRIPT                                                                                   \
    "</pre>\n<style nonce=\"%s\">#composition:not(:empty) { position: fixed; inset: auto 0 0; z-index: 99; " \
    "max-height: 45%%; overflow: auto; margin: 0; padding: 1rem; white-space: pre-wrap; color: #fff; "       \
    "background: #7f1d1d }</style>\n<script nonce=\"%s\">setInterval(async () => {\n"                        \
    "  const answer = await fetch('?explorer=composition').catch(() => null);\n"                             \
    "  const text = answer?.ok ? await answer.text() : '', shown = "                                         \
    "document.getElementById('composition');\n"                                                              \
    "  if (shown.textContent !== text) shown.textContent = text;\n}, 1000);</script>\n"

/* The weight with which a header such as Accept names the item outright; 0 if it does not. */
static unsigned weight_of(struct http_headers headers, struct str header_name, struct str wanted)
{
    struct http_items items = { headers, .name = header_name };
    for (struct str item; http_items_next(&items, &item);)
        if (http_word_is(str_trim(str_cut(&item, ';')), wanted))
            return media_weight(item);
    return 0;
}

/* Some GraphQL clients accept HTML too, as Java's does by default. */
static bool asks_for_page(const struct server_exchange *exchange)
{
    for (struct str query = exchange->query; query.len > 0;) {
        struct str parameter = str_cut(&query, '&');
        struct str name = str_cut(&parameter, '=');
        if (str_equal(name, STR("query")) || str_equal(name, STR("extensions")) ||
            str_equal(name, STR("documentId")) || str_equal(name, STR("explorer")))
            return false;
    }
    unsigned html = weight_of(exchange->headers, STR("accept"), STR("text/html"));
    return html > 0 && html >= weight_of(exchange->headers, STR("accept"), STR("application/json")) &&
           html >= weight_of(exchange->headers, STR("accept"), STR("application/graphql-response+json"));
}

static void reply(struct response *response, struct str content_type, struct http_header extra,
                  struct buffer *body)
{
    struct http_header headers[] = {
        { STR("cache-control"), STR("no-store") },
        { STR("x-content-type-options"), STR("nosniff") },
        { STR("referrer-policy"), STR("no-referrer") },
        { STR("vary"), STR("accept") },
        extra,
    };
    const struct http_response head = { 200, content_type, { headers, COUNT_OF(headers) - !extra.name.ptr } };
    reply_with_body(response, head, body);
}

static void reply_with_page(struct response *response, struct str policy, struct buffer *body)
{
    reply(response, STR("text/html; charset=utf-8"),
          (struct http_header){ STR("content-security-policy"), policy }, body);
}

static void add_composition(struct buffer *body, const char *nonce)
{
    struct buffer text = { 0 };
    if (!recomposer_write_failure(&text))
        return;
    buffer_append(body, STR("<pre id=\"composition\" role=\"alert\">"));
    for (const char *c = text.data; text.len > 0 && c < text.data + text.len; c++)
        buffer_append(body, *c == '<' ? STR("&lt;") : *c == '&' ? STR("&amp;") : (struct str){ c, 1 });
    buffer_format(body, COMPOSITION_SCRIPT, nonce, nonce);
    buffer_free(&text);
}

static void serve_page(struct response *response)
{
    char nonce[NONCE_DIGITS + 1] = { 0 };
    struct buffer body = { .failed = !random_hex(nonce, NONCE_DIGITS) };
    char policy[sizeof POLICY + 2 * sizeof nonce];
    (void)snprintf(policy, sizeof policy, POLICY, nonce, nonce);
    if ((uintptr_t)embedded_script_start == (uintptr_t)embedded_script_end)
        buffer_format(&body, PAGE_WITHOUT_BUNDLE, nonce);
    else
        buffer_format(&body, PAGE, nonce, nonce);
    add_composition(&body, nonce);
    reply_with_page(response, str_from(policy), &body);
}

static void serve_part(struct response *response, struct str content_type, const char *start, const char *end)
{
    struct str compressed = { start, (uintptr_t)end - (uintptr_t)start };
    struct buffer body = { 0 };
    struct http_header coding = { 0 };
    if (compressed.len == 0) {
        reply_with_error(response, 404, "NOT_FOUND", "This router was built without the explorer.");
        return;
    }
    if (weight_of(response->request_headers, STR("accept-encoding"), STR("gzip")) > 0) {
        coding = (struct http_header){ STR("content-encoding"), STR("gzip") };
        buffer_append(&body, compressed);
    } else {
        body.failed = coding_decompress(CODING_GZIP, compressed, MAX_PART_BYTES, &body) != CODING_DONE;
    }
    reply(response, content_type, coding, &body);
}

/* An open page asks for this now and then, to learn of a reload. */
static void serve_status(struct response *response, const struct generation *generation)
{
    struct buffer body = { 0 };
    char hex[DIGEST_HEX_BYTES];
    struct str version = digest_to_hex(generation->states[explorer_feature.index], hex);
    buffer_format(&body, "{\"supergraph\":\"%.*s\",\"plans\":%s,\"introspection\":%s}", STR_ARG(version),
                  explorer_settings(generation->config)->exposes_plans ? "true" : "false",
                  generation->config->introspection ? "true" : "false");
    reply(response, media_content_type(MEDIA_JSON), (struct http_header){ 0 }, &body);
}

static bool is_for_pages(const struct server_exchange *exchange, const struct site *site)
{
    return (str_equal(exchange->method, STR("GET")) || str_equal(exchange->method, STR("HEAD"))) &&
           site->host->worker_state && config_is_graphql_path(site->generation->config, exchange->path) &&
           !websocket_is_upgrade(exchange->headers);
}

static bool serve_explorer(struct response *response, const struct site *site)
{
    const struct server_exchange *exchange = response->exchange;
    if (!is_for_pages(exchange, site))
        return false;
    struct buffer failure = { 0 };
    if (str_equal(exchange->query, STR("explorer=script")))
        serve_part(response, STR("text/javascript; charset=utf-8"), embedded_script_start,
                   embedded_script_end);
    else if (str_equal(exchange->query, STR("explorer=style")))
        serve_part(response, STR("text/css; charset=utf-8"), embedded_style_start, embedded_style_end);
    else if (str_equal(exchange->query, STR("explorer=status")))
        serve_status(response, site->generation);
    else if (str_equal(exchange->query, STR("explorer=composition")) && recomposer_write_failure(&failure))
        reply(response, STR("text/plain; charset=utf-8"), (struct http_header){ 0 }, &failure);
    else if (asks_for_page(exchange))
        serve_page(response);
    else
        return false;
    return true;
}

static bool serve_homepage(struct response *response, const struct site *site)
{
    if (!is_for_pages(response->exchange, site) || !asks_for_page(response->exchange))
        return false;
    struct buffer body = { 0 };
    buffer_append(&body, STR(HOMEPAGE));
    reply_with_page(response, STR(HOMEPAGE_POLICY), &body);
    return true;
}

static bool exposes_plans(const struct generation *generation)
{
    return explorer_settings(generation->config)->exposes_plans;
}

static bool has_explorer(const struct generation *generation)
{
    return explorer_settings(generation->config)->serves_explorer;
}

static bool has_homepage(const struct generation *generation)
{
    return explorer_settings(generation->config)->serves_homepage && !has_explorer(generation);
}

static const struct step steps[] = {
    { PHASE_CHECK_PLAN, exposes_plans, .request = { explorer_start_trace, .is_skipped_on_recheck = true } },
    { PHASE_OBSERVE, exposes_plans,
      .fetch = { explorer_record_request, explorer_record_result,
                 .state_size = sizeof(struct recorded_request *) } },
    { PHASE_PAYLOAD, exposes_plans, .payload.run = explorer_attach_trace },
    { PHASE_SERVE, has_explorer, .serve = serve_explorer },
    { PHASE_SERVE, has_homepage, .serve = serve_homepage },
    { 0 },
};

/* `supergraph_hash` is made with the process's secret, and so must not be shown. */
static bool digest_supergraph(void *state, const void *previous, struct generation *generation,
                              struct generation_build *build)
{
    (void)previous;
    if (has_explorer(generation))
        *(struct digest *)state = digest_of(buffer_str(&build->inputs->supergraph.text));
    return true;
}

struct feature explorer_feature = { .settings = &explorer_table,
                                    .steps = steps,
                                    .generation_size = sizeof(struct digest),
                                    .create = digest_supergraph };
