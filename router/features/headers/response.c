#include "base/buffer.h"
#include "base/log.h"
#include "base/map.h"
#include "net/http/cache_control.h"
#include "router/features/headers/cookies.h"
#include "router/features/headers/headers.h"

/* Merges the Cache-Control headers of several answers into one that allows nothing that any of them forbids
 * (RFC 9111, section 5.2.2). A zeroed one has merged nothing. */

/* For shared caches, max-age stands in for a missing s-maxage. */
static void spell_out_shared_age(struct cache_control *control)
{
    if (!control->is_present[CACHE_S_MAXAGE])
        cache_control_restrict(control, CACHE_S_MAXAGE,
                               control->is_present[CACHE_MAX_AGE] ? control->seconds[CACHE_MAX_AGE] : 0);
}

/* Takes the Cache-Control lines among one answer's headers. An answer that says nothing of how it may be
 * cached counts as no-store. */
static void cache_control_merge(struct cache_control *merged, struct http_headers answer)
{
    struct cache_control next = cache_control_parse(answer);
    if (!next.is_known)
        cache_control_restrict(&next, CACHE_NO_STORE, 0);
    if (!merged->is_known) {
        *merged = next;
        return;
    }
    if (merged->is_present[CACHE_S_MAXAGE] || next.is_present[CACHE_S_MAXAGE]) {
        spell_out_shared_age(merged);
        spell_out_shared_age(&next);
    }
    for (enum cache_directive i = 0; i < CACHE_DIRECTIVE_COUNT; i++) {
        if (cache_directives[i].is_permission && !(merged->is_present[i] && next.is_present[i]))
            merged->is_present[i] = false;
        else if (next.is_present[i])
            cache_control_restrict(merged, i, next.seconds[i]);
    }
}

static void cache_control_write(const struct cache_control *merged, struct buffer *out)
{
    size_t start = out->len;
    for (enum cache_directive i = 0; i < CACHE_DIRECTIVE_COUNT && !merged->is_present[CACHE_NO_STORE]; i++) {
        if (!merged->is_present[i] || (i == CACHE_PUBLIC && merged->is_present[CACHE_PRIVATE]))
            continue;
        buffer_append(out, out->len > start ? STR(", ") : STR(""));
        buffer_append(out, cache_directives[i].name);
        if (cache_directives[i].has_seconds) {
            buffer_append_char(out, '=');
            buffer_append_decimal(out, merged->seconds[i]);
        }
    }
    if (out->len == start)
        buffer_append(out, cache_directives[CACHE_NO_STORE].name);
}

/* Subgraphs are not trusted, and one request may fetch from them many times. */
enum { MAX_HEADERS = 256, MAX_BYTES = 64 * 1024 };

struct response_merge {
    VEC(struct http_header) headers; /* all but the next two; Vary has an entry for each name in it */
    cookie_jar jar;
    struct cache_control cache_control;
    bool has_cache_control;
    bool has_credentials; /* a subgraph was sent the client's Authorization or Cookie */
    size_t bytes;
    struct map traced; /* the client's headers that have been considered for Vary, scoped by request rules */
};

struct rule_run {
    struct response_headers *response;
    struct arena *arena;
    const struct answer_headers *answer;
    const struct response_headers *member;
    struct http_headers *headers;
};

static size_t size_of(struct http_header header)
{
    return header.name.len + header.value.len;
}

static bool is_vary(struct str name)
{
    return str_equal(name, STR("vary"));
}

static bool take_room(struct response_headers *response, struct http_header header)
{
    struct response_merge *merge = response->merge;
    if (merge->headers.count + merge->jar.count < MAX_HEADERS &&
        size_of(header) <= MAX_BYTES - merge->bytes) {
        merge->bytes += size_of(header);
        return true;
    }
    log_limited(LOG_LEVEL_WARN, "A subgraph's header was dropped, because the response has too many",
                LOG_STR("header", header.name));
    response->forbids_caching = response->is_private = true;
    return false;
}

static void keep(struct rule_run *run, struct http_header header)
{
    struct response_merge *merge = run->response->merge;
    VEC_EACH (kept, merge->headers) {
        if (str_equal(kept.name, header.name) &&
            (is_vary(header.name) ? str_equal_ignoring_case : str_equal)(kept.value, header.value))
            return;
    }
    if (take_room(run->response, header))
        VEC_PUSH(run->arena, merge->headers,
                 (struct http_header){ header.name, arena_copy(run->arena, header.value) });
}

/* Frameworks issue the session that they were sent again, so a fetch that was sent an outdated one must not
 * undo a change. Outside its scope, as behind a proxy that rewrites paths, a new cookie is never sent. */
static bool is_outdated(const struct cookie *cookie, const struct cookie *held, uint32_t answers_before)
{
    if (held->set_at == cookie->set_at || (cookie->mutated_at > 0 && held->mutated_at == 0))
        return false;
    if (cookie->is_reissued && held->set_at > answers_before)
        return true;
    bool is_unsent = !held->is_in_scope && held->was_sent;
    return cookie->mutated_at == 0 && held->mutated_at > (is_unsent ? 0 : answers_before);
}

static void keep_cookie(struct rule_run *run, struct cookie cookie, bool is_mutation, uint32_t answers_before)
{
    struct response_merge *merge = run->response->merge;
    cookie_jar *jar = &merge->jar;
    cookie.set_at = run->response->answer_count;
    cookie.mutated_at = is_mutation ? cookie.set_at : 0;
    VEC_EACH (held, *jar) {
        if (!cookie_is_same(&cookie, &held))
            continue;
        if (is_outdated(&cookie, &held, answers_before))
            return;
        if (!is_mutation)
            cookie.mutated_at = held.mutated_at;
        struct cookie *place = &jar->items[held_index];
        if (str_equal(cookie.line.value, held.line.value)) {
            *place = cookie;
            return;
        }
        merge->bytes -= size_of(held.line);
        memmove(place, place + 1, (--jar->count - held_index) * sizeof *place);
        break;
    }
    if (take_room(run->response, cookie.line))
        VEC_PUSH(run->arena, *jar, cookie);
}

static void drop_replaced(struct response_merge *merge, struct http_headers passed)
{
    uint32_t count = 0;
    VEC_EACH (kept, merge->headers) {
        if (is_vary(kept.name) || !http_headers_find(passed, kept.name))
            merge->headers.items[count++] = kept;
        else
            merge->bytes -= size_of(kept);
    }
    merge->headers.count = count;
}

static void begin_merging(struct rule_run *run, struct http_headers passed)
{
    if (!run->response->merge)
        run->response->merge = ARENA_NEW(run->arena, struct response_merge);
    cache_control_merge(&run->response->merge->cache_control, passed);
    drop_replaced(run->response->merge, passed);
}

static void vary_on(struct rule_run *run, struct str name)
{
    keep(run, (struct http_header){ STR("vary"), name });
}

static void merge_line(struct rule_run *run, struct http_header header)
{
    if (str_equal(header.name, STR("cache-control"))) {
        run->response->merge->has_cache_control = true;
    } else if (is_vary(header.name)) {
        for (struct str item; http_list_next(&header.value, ',', &item);)
            vary_on(run, item);
    } else {
        keep(run, header);
    }
}

static bool has_rule(struct header_rules rules, enum header_action action, struct str name, struct str rename)
{
    VEC_EACH (rule, rules)
        if (rule.action == action && str_equal(rule.name, name) && str_equal(rule.rename, rename))
            return true;
    return false;
}

static bool is_sent(const struct rule_run *run, struct str name)
{
    struct header_rules rules = run->answer->settings->request;
    return header_rules_trace(rules, (struct http_headers){ 0 }, name, run->arena).count > 0;
}

static void vary_if_sent(struct rule_run *run, struct str name)
{
    struct response_merge *merge = run->response->merge;
    const void *scope = run->answer->settings->request.items;
    if (map_get(&merge->traced, scope, name))
        return;
    map_entry(&merge->traced, run->arena, scope, arena_copy(run->arena, name))->value = merge;
    name = header_name_in_lower_case(run->arena, name);
    bool names_one_request = str_equal(name, STR("traceparent")) || str_equal(name, STR("tracestate")) ||
                             str_equal(name, STR("x-request-id"));
    if (!names_one_request && is_sent(run, name))
        vary_on(run, name);
}

static void vary_on_each(struct rule_run *run, struct config_client_headers names)
{
    VEC_EACH (name, names)
        vary_on(run, name);
}

static void vary_on_inserted(struct rule_run *run, const struct header_rule *rule,
                             const struct config *config)
{
    enum context_key key =
        rule->dependence.on_client_name ? context_key_named(rule->source->name) : CONTEXT_OTHER;
    if (key != CONTEXT_OTHER)
        vary_on_each(run, key == CONTEXT_CLIENT_NAME ? config->client_name_headers
                                                     : config->client_version_headers);
    VEC_EACH (name, rule->dependence.headers) {
        vary_on(run, name);
        run->response->merge->has_credentials |=
            http_headers_find(run->answer->request->headers, name) != NULL;
    }
    if (!rule->claim.ptr)
        return;
    VEC_EACH (name, config->tokens.carriers)
        vary_on(run, name);
}

/* A subgraph answers a POST, so it seldom says what it varies on, and it knows neither the client's names for
 * headers nor their sources. Headers that this client left out count too: another may send them. Those that
 * a pattern would pass cannot be listed. A Vary from the config stands for all but the credentials. */
static void note_dependence(struct rule_run *run)
{
    static const struct str credentials[] = { STR_INIT("authorization"), STR_INIT("cookie") };
    const struct answer_headers *answer = run->answer;
    for (size_t i = 0; i < COUNT_OF(credentials); i++)
        run->response->merge->has_credentials |=
            http_headers_find(answer->request->headers, credentials[i]) && is_sent(run, credentials[i]);
    VEC_EACH (rule, answer->settings->request)
        run->response->is_private |= rule.dependence.on_caller || (rule.claim.ptr && answer->request->caller);
    bool is_listed = has_rule(answer->settings->response, HEADER_INSERT, STR("vary"), STR(""));
    VEC_EACH (rule, answer->settings->request) {
        if (is_listed && !rule.claim.ptr && rule.dependence.headers.count == 0)
            continue;
        if (rule.action == HEADER_PROPAGATE && rule.pattern)
            run->response->is_private = true;
        else if (rule.action == HEADER_PROPAGATE)
            vary_if_sent(run, rule.name);
        else if (rule.action == HEADER_INSERT && answer->request->worker_state)
            vary_on_inserted(run, &rule, request_config(answer->request));
    }
    for (size_t i = 0; i < COUNT_OF(credentials); i++)
        vary_if_sent(run, credentials[i]);
    if (answer->request->worker_state)
        VEC_EACH (name, request_config(answer->request)->tokens.carriers)
            vary_if_sent(run, name);
    if (is_listed)
        return;
    VEC_EACH (header, answer->request->headers)
        vary_if_sent(run, header.name);
    struct http_items names = { answer->headers ? *answer->headers : (struct http_headers){ 0 },
                                .name = STR("vary") };
    for (struct str name; http_items_next(&names, &name);) {
        if (str_equal(name, STR("*")))
            vary_on(run, name);
        else
            vary_if_sent(run, name);
    }
}

static struct str endpoint_of(const struct request *request)
{
    return request->worker_state && request_config(request)->path.ptr ? request_config(request)->path
                                                                      : STR("/graphql");
}

static void add_answer(void *context)
{
    struct rule_run *run = context;
    const struct answer_headers *answer = run->answer;
    struct header_rules rules = answer->settings->response;
    struct http_headers passed =
        header_rules_apply(rules, answer->headers ? *answer->headers : (struct http_headers){ 0 },
                           &(struct scope){ answer->request, run->arena, .fetch = answer->fetch });
    VEC_EACH (rule, rules)
        run->response->is_private |= header_rule_is_personal(&rule);
    begin_merging(run, passed);
    VEC_EACH (header, passed) {
        if (str_equal(header.name, STR("set-cookie")) ||
            has_rule(rules, HEADER_PROPAGATE, STR("set-cookie"), header.name)) {
            header.value = arena_copy(run->arena, header.value);
            keep_cookie(run, cookie_parse(header, answer->request->headers, endpoint_of(answer->request)),
                        answer->is_mutation, answer->answers_before);
        } else {
            merge_line(run, header);
        }
    }
    if (run->response->is_for_get || (run->response->merge->has_cache_control && !answer->is_mutation))
        note_dependence(run);
}

bool response_headers_add(struct response_headers *response, const struct answer_headers *answer,
                          struct arena *arena)
{
    bool passes_nothing = answer->settings->response.count == 0;
    response->answer_count++;
    response->forbids_caching |= passes_nothing || !answer->headers;
    if (passes_nothing && !(response->is_for_get && answer->settings->request.count > 0))
        return true;
    struct rule_run run = { .response = response, .arena = arena, .answer = answer };
    return guard_run(GUARD_UNLIMITED, add_answer, &run) == GUARD_DONE;
}

static void update_carriers(const struct rule_run *run, struct str name)
{
    struct http_headers carriers =
        header_rules_trace(run->answer->settings->request, run->answer->request->headers, name, run->arena);
    VEC_EACH (carrier, carriers)
        cookie_jar_update(&run->response->merge->jar, carrier.name, run->arena, run->headers);
}

/* Cookies are what the client sends as Cookie, and what a subgraph gets from it as Cookie. */
static void update_cookies(void *context)
{
    const struct rule_run *run = context;
    update_carriers(run, STR("cookie"));
    VEC_EACH (rule, run->answer->settings->request)
        if (str_equal(rule.rename, STR("cookie")) && !str_equal(rule.name, STR("cookie")))
            update_carriers(run, rule.name);
}

bool response_headers_update_cookies(struct response_headers *response, const struct answer_headers *answer,
                                     struct arena *arena, struct http_headers *headers)
{
    struct rule_run run = { response, arena, answer, .headers = headers };
    return !response->merge || response->merge->jar.count == 0 ||
           guard_run(GUARD_UNLIMITED, update_cookies, &run) == GUARD_DONE;
}

static void update_client(void *context)
{
    const struct rule_run *run = context;
    cookie_jar_update(&run->response->merge->jar, STR("cookie"), run->arena, run->headers);
}

bool response_headers_update_client(struct response_headers *response, struct arena *arena,
                                    struct http_headers *headers)
{
    struct rule_run run = { response, arena, .headers = headers };
    return !response->merge || response->merge->jar.count == 0 ||
           guard_run(GUARD_UNLIMITED, update_client, &run) == GUARD_DONE;
}

static const struct cookie *find_cookie(const struct response_merge *merge, struct http_header line)
{
    for (uint32_t i = 0; merge && i < merge->jar.count; i++)
        if (merge->jar.items[i].line.value.ptr == line.value.ptr)
            return &merge->jar.items[i];
    return NULL;
}

/* All members were sent the client's own cookies, so each ran beside the others. */
static void add_member(void *context)
{
    struct rule_run *run = context;
    begin_merging(run, *run->headers);
    VEC_EACH (header, *run->headers) {
        header.name = arena_copy(run->arena, header.name);
        const struct cookie *found = find_cookie(run->member->merge, header);
        if (found) {
            struct cookie cookie = *found;
            cookie.line = header;
            keep_cookie(run, cookie, cookie.mutated_at > 0, 0);
        } else {
            merge_line(run, header);
        }
    }
}

bool response_headers_merge(struct response_headers *response, const struct response_headers *member,
                            struct http_headers passed, struct arena *arena)
{
    response->answer_count++;
    response->forbids_caching |= passed.count == 0;
    response->is_private |= member->is_private;
    struct rule_run run = { .response = response, .arena = arena, .member = member, .headers = &passed };
    return passed.count == 0 || guard_run(GUARD_UNLIMITED, add_member, &run) == GUARD_DONE;
}

/* A CDN or nginx obeys these in place of Cache-Control. */
static bool overrides_cache_control(struct str name)
{
    return str_ends_with(name, STR("cdn-cache-control")) || str_equal(name, STR("surrogate-control")) ||
           str_equal(name, STR("x-accel-expires"));
}

/* Empty if the response needs none. */
static struct str cache_control_of(const struct response_headers *response, struct arena *arena)
{
    const struct response_merge *merge = response->merge;
    if (!merge->has_cache_control)
        return response->is_for_get && (response->is_private || merge->has_credentials) ? STR("private")
                                                                                        : STR("");
    if (response->forbids_caching)
        return STR("no-store");
    struct buffer value = buffer_in(arena);
    struct cache_control control = merge->cache_control;
    control.is_present[CACHE_PRIVATE] |= response->is_private;
    control.is_present[CACHE_S_MAXAGE] &= !response->is_private;
    cache_control_write(&control, &value);
    return buffer_need(&value);
}

static void list_headers(void *context)
{
    struct rule_run *run = context;
    struct response_headers *response = run->response;
    if (!response->merge)
        response->merge = ARENA_NEW(run->arena, struct response_merge);
    if (response->varies_on)
        vary_on_each(run, *response->varies_on);
    if (response->also_varies_on)
        vary_on_each(run, *response->also_varies_on);
    const struct response_merge *merge = response->merge;
    struct http_headers *out = run->headers;
    out->items = ARENA_ARRAY(run->arena, struct http_header, merge->headers.count + merge->jar.count + 1);
    response->is_private |= response->is_for_get && merge->jar.count > 0;
    VEC_EACH (cookie, merge->jar)
        out->items[out->count++] = cookie.line;

    struct buffer vary = buffer_in(run->arena);
    VEC_EACH (header, merge->headers) {
        if (is_vary(header.name)) {
            buffer_append(&vary, vary.len > 0 ? STR(", ") : STR(""));
            buffer_append(&vary, header.value);
        } else if (!overrides_cache_control(header.name) ||
                   !(response->is_private || response->forbids_caching)) {
            out->items[out->count++] = header;
        }
    }
    if (buffer_need(&vary).len > 0)
        out->items[out->count++] = (struct http_header){ STR("vary"), buffer_str(&vary) };
    struct str cache_control = cache_control_of(response, run->arena);
    if (cache_control.len > 0)
        out->items[out->count++] = (struct http_header){ STR("cache-control"), cache_control };
}

bool response_headers_finish(struct response_headers *response, bool is_cacheable, struct arena *arena,
                             struct http_headers *out)
{
    *out = (struct http_headers){ 0 };
    response->forbids_caching |= !is_cacheable;
    if (!response->merge && !(response->is_for_get && (response->is_private || response->varies_on)))
        return true;
    struct rule_run run = { .response = response, .arena = arena, .headers = out };
    return guard_run(GUARD_UNLIMITED, list_headers, &run) == GUARD_DONE;
}
