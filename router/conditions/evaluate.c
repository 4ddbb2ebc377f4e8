/* Finds the values of selectors, and whether conditions hold. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/digest.h"
#include "base/json_scan.h"
#include "router/conditions/conditions.h"

enum { MAX_NUMBER_BYTES = 64 };

bool header_is_sensitive(const struct config_masking *masking, struct str name)
{
    static const char *const defaults[] = {
        "authorization", "proxy-authorization", "proxy-authenticate", "www-authenticate",
        "cookie",        "set-cookie",          "x-api-key",          "api-key",
        "x-auth-token",  "x-session-id",        "x-session-token",    "x-csrf-token",
        "x-xsrf-token",
    };
    if (masking && !masking->enabled)
        return false;
    for (uint32_t i = 0; masking && i < masking->names.count; i++)
        if (str_equal_ignoring_case(name, masking->names.items[i]))
            return true;
    for (size_t i = 0; !(masking && masking->replaces_defaults) && i < COUNT_OF(defaults); i++)
        if (str_equal_ignoring_case(name, str_from(defaults[i])))
            return true;
    return false;
}

static struct value select_header(const struct selector *selector, const struct scope *scope,
                                  struct http_headers headers)
{
    const struct http_header *header = http_headers_find(headers, selector->name);
    if (!header)
        return (struct value){ 0 };
    const struct config_subgraph *settings = scope->fetch && selector->kind != SELECT_REQUEST_HEADER
                                                 ? fetch_settings(scope->fetch)
                                                 : &request_config(scope->request)->all;
    const struct config_masking *masking =
        selector->kind == SELECT_RESPONSE_HEADER ? &settings->response_masking : &settings->request_masking;
    bool is_masked = selector->redact == REDACT_IF_SENSITIVE ? header_is_sensitive(masking, selector->name)
                                                             : selector->redact == REDACT_ALWAYS;
    return value_of_text(is_masked ? MASKED_VALUE
                                   : (struct str){ str_bytes(header->value), header->value.len });
}

/* The first "name=value" in the headers called `header`. An empty value is what signing out leaves. */
static struct str find_pair(struct http_headers headers, struct str header, char separator, struct str name)
{
    VEC_EACH (line, headers) {
        for (struct str rest = http_word_is(line.name, header) ? line.value : STR(""); rest.len > 0;) {
            struct str pair = str_cut(&rest, separator);
            if (!str_equal(str_trim(str_cut(&pair, '=')), name))
                continue;
            struct str value = str_trim(str_cut(&pair, ';'));
            if (value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"')
                value = (struct str){ value.ptr + 1, value.len - 2 };
            return value.len > 0 ? value : (struct str){ 0 };
        }
    }
    return (struct str){ 0 };
}

static struct str without_escapes(struct str text, struct arena *arena)
{
    struct buffer out = buffer_in(arena);
    while (text.len > 0)
        buffer_append_char(&out, percent_take(&text));
    return buffer_str(&out);
}

struct matches {
    const struct path_filter *filter; /* may be NULL */
    const struct json_value *first;   /* that is not null */
    uint64_t count;
    struct buffer *texts; /* if set, it gets the items of a list of strings */
};

static void follow(const struct json_value *value, struct config_strings path, struct matches *matches);
static bool compares(enum condition_kind kind, struct value left, struct value right);

static bool passes(const struct path_filter *filter, const struct json_value *item)
{
    struct matches found = { 0 };
    follow(item, filter->path, &found);
    if (!filter->wanted.text.ptr)
        return found.count > 0;
    struct value value = value_of_json(found.first);
    bool is_equal = (value.kind == JSON_KIND_STRING) == (filter->wanted.kind == JSON_KIND_STRING) &&
                    compares(WHEN_EQ, value, filter->wanted);
    return is_equal != filter->is_negated;
}

static void follow(const struct json_value *value, struct config_strings path, struct matches *matches)
{
    if (value && path.count == 0) {
        matches->count++;
        if (!matches->first && value->kind != JSON_KIND_NULL)
            matches->first = value;
        if (matches->texts && value->kind != JSON_KIND_NULL) {
            buffer_append_char(matches->texts, matches->texts->len == 0 ? '[' : ',');
            json_write_string(matches->texts, value_of_json(value).text);
        }
        return;
    }
    char digits[BUFFER_DECIMAL_BYTES];
    uint32_t index = 0;
    for (const struct json_value *part = value ? value->first : NULL; part; part = part->next, index++) {
        struct str step = path.items[0];
        if (matches->filter && matches->filter->steps_after == path.count - 1 &&
            !passes(matches->filter, part))
            continue;
        if (str_equal(step, STR("*")) ||
            str_equal(step, value->kind == JSON_KIND_LIST ? buffer_decimal(digits, index) : part->key))
            follow(part, (struct config_strings){ path.items + 1, path.count - 1 }, matches);
    }
}

static const struct json_value *member_of(struct str json, struct str key, struct arena *arena)
{
    struct diag diag;
    return json.len > 0 ? json_member(json_parse(arena, json, JSON_SCAN_MAX_DEPTH, &diag), key) : NULL;
}

static struct value of_count(uint64_t count, struct arena *arena)
{
    char digits[BUFFER_DECIMAL_BYTES];
    return (struct value){ arena_try_copy(arena, buffer_decimal(digits, count)), JSON_KIND_NUMBER };
}

static struct value of_seconds(uint64_t ns, struct arena *arena)
{
    struct buffer text = buffer_in(arena);
    buffer_format(&text, "%" PRIu64 ".%09" PRIu64, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
    return (struct value){ buffer_str(&text), JSON_KIND_NUMBER };
}

static struct value select_in_json(const struct selector *selector, const struct scope *scope)
{
    const struct json_value *root =
        member_of(scope->json, selector->kind == SELECT_DATA ? STR("data") : STR("errors"), scope->arena);
    struct buffer texts = buffer_in(scope->arena);
    struct matches matches = { .filter = selector->filter };
    if (selector->kind != SELECT_ERROR_FIELDS) {
        follow(root, selector->path, &matches);
        return selector->kind == SELECT_ERROR_COUNT ? of_count(matches.count, scope->arena)
                                                    : value_of_json(matches.first);
    }
    matches.texts = &texts;
    for (const struct json_value *error = root ? root->first : NULL; error; error = error->next)
        follow(error, selector->path, &matches);
    if (texts.len > 0)
        buffer_append_char(&texts, ']');
    return (struct value){ buffer_str(&texts), JSON_KIND_LIST };
}

/* An open subscription has its claims only in its context. */
static struct value select_claim(const struct request *request, struct str name)
{
    const struct caller kept = { .claims =
                                     context_find_entry(request, context_key_name(CONTEXT_CLAIMS, false)) };
    return value_of_json(caller_find_claim(kept.claims ? &kept : request->caller, name));
}

static struct value of_boolean(bool holds)
{
    return (struct value){ holds ? STR("true") : STR("false"), JSON_KIND_BOOLEAN };
}

static struct value of_text_if_any(struct str text)
{
    return value_of_text(text.len > 0 ? text : (struct str){ 0 });
}

static struct value of_address(struct remote address, struct arena *arena)
{
    char room[INET6_ADDRSTRLEN];
    struct str text = remote_format(&address, room);
    return value_of_text(text.ptr ? arena_try_copy(arena, text) : text);
}

static struct value hash_of(struct value name, struct arena *arena)
{
    if (!name.text.ptr)
        return name;
    char room[DIGEST_HEX_BYTES];
    const struct digest digest = digest_of(name.text);
    return value_of_text(arena_try_copy(arena, digest_to_hex(&digest, room)));
}

/* Its name or its kind. */
static struct value select_of_operation(const struct scope *scope, enum context_key key)
{
    struct value value = context_get(scope->request, key, scope->arena);
    if (value.text.ptr || scope->request->operation || !scope->notes)
        return value;
    return of_text_if_any(key == CONTEXT_OPERATION_NAME ? scope->notes->operation_name
                                                        : scope->notes->operation_kind);
}

static struct value select_measure(const struct selector *selector, const struct scope *scope)
{
    if (!scope->request->operation)
        return (struct value){ 0 };
    const struct operation_measures *of = &scope->request->operation->measures;
    const uint32_t measures[] = { of->depth, of->height, of->aliases, of->root_fields };
    return of_count(measures[selector->variant], scope->arena);
}

/* A long double holds every 64-bit id exactly. */
static bool read_number(struct str text, long double *number)
{
    char copy[MAX_NUMBER_BYTES] = "";
    if (text.len == 0 || text.len >= sizeof copy)
        return false;
    memcpy(copy, text.ptr, text.len);
    char *end;
    *number = strtold(copy, &end);
    return strspn(copy, "0123456789+-.eE") == text.len && end == copy + text.len;
}

static struct value select_cost_delta(const struct scope *scope)
{
    long double estimated, actual;
    struct buffer text = buffer_in(scope->arena);
    if (read_number(context_get(scope->request, CONTEXT_ESTIMATED_COST, scope->arena).text, &estimated) &&
        read_number(context_get(scope->request, CONTEXT_ACTUAL_COST, scope->arena).text, &actual))
        buffer_format(&text, "%.15Lg", estimated - actual);
    return (struct value){ buffer_str(&text), JSON_KIND_NUMBER };
}

/* Of "host:port" or "[::1]:port". */
static struct value select_of_host(enum http_fact fact, const struct scope *scope)
{
    struct str host = requester_host(scope->request->requester, request_config(scope->request));
    size_t end = host.len;
    while (end > 0 && json_is_digit(host.ptr[end - 1]))
        end--;
    bool has_port = end > 0 && host.ptr[end - 1] == ':';
    if (fact == HTTP_FACT_SERVER)
        return of_text_if_any((struct str){ host.ptr, has_port ? end - 1 : host.len });
    long double port;
    bool is_port = has_port && read_number((struct str){ host.ptr + end, host.len - end }, &port);
    return is_port && port <= UINT16_MAX ? of_count((uint64_t)port, scope->arena) : (struct value){ 0 };
}

static struct value select_of_http(enum http_fact fact, const struct scope *scope)
{
    const struct response *response = scope->notes->response;
    const struct server_exchange *exchange = response->exchange;
    const struct remote *peer = response->requester.peer;
    struct str route = request_config(scope->request)->path;
    switch (fact) {
    case HTTP_FACT_PATH:
        return value_of_text(response->path);
    case HTTP_FACT_ROUTE:
        return value_of_text(route.ptr ? route : response->path);
    case HTTP_FACT_QUERY:
        return of_text_if_any(exchange ? exchange->query : STR(""));
    case HTTP_FACT_BODY_BYTES:
        return exchange ? of_count(exchange->body.len, scope->arena) : (struct value){ 0 };
    case HTTP_FACT_VERSION:
        return of_text_if_any(exchange ? str_from(exchange->protocol->version) : STR(""));
    case HTTP_FACT_TRANSPORT:
        return value_of_text(peer->kind == REMOTE_UNIX ? STR("unix") : STR("tcp"));
    case HTTP_FACT_NETWORK:
        return of_text_if_any(peer->kind != REMOTE_IP           ? STR("")
                              : IN6_IS_ADDR_V4MAPPED(&peer->ip) ? STR("ipv4")
                                                                : STR("ipv6"));
    case HTTP_FACT_PEER:
        return of_address(*peer, scope->arena);
    case HTTP_FACT_SERVER:
    case HTTP_FACT_PORT:
        break;
    }
    return select_of_host(fact, scope);
}

static struct value select_in_fetch_body(const struct selector *selector, const struct scope *scope)
{
    struct str body = scope->notes->fetch_body;
    if (selector->kind == SELECT_FETCH_BYTES)
        return body.len > 0 ? of_count(body.len, scope->arena) : (struct value){ 0 };
    if (selector->kind == SELECT_FETCH_QUERY)
        return value_of_json(member_of(body, STR("query"), scope->arena));
    if (selector->kind == SELECT_FETCH_VARIABLE)
        return value_of_json(json_member(member_of(body, STR("variables"), scope->arena), selector->name));
    struct value name = value_of_json(member_of(body, STR("operationName"), scope->arena));
    return selector->kind == SELECT_FETCH_NAME ? name : hash_of(name, scope->arena);
}

static struct value of_status(int status, struct arena *arena)
{
    return status != 0 ? of_count((uint64_t)status, arena) : (struct value){ 0 };
}

static struct value select_reason(const struct scope *scope)
{
    struct str phrase = http_reason_phrase(scope->status);
    return phrase.len > 0 || scope->status == 0
               ? of_text_if_any(phrase)
               : value_of_text(of_count((uint64_t)scope->status, scope->arena).text);
}

static struct value select_of_fetch(const struct selector *selector, const struct scope *scope)
{
    const struct fetch *fetch = scope->fetch;
    if (!fetch)
        return (struct value){ 0 };
    if (selector->kind == SELECT_SUBGRAPH)
        return value_of_text(fetch_link(fetch)->endpoint->name);
    if (selector->kind == SELECT_FETCH_HEADER)
        return select_header(selector, scope, fetch->outgoing.headers);
    if (fetch->outgoing.is_subscription)
        return value_of_text(STR("subscription"));
    return value_of_text(fetch->asked && fetch->asked->is_mutation ? STR("mutation") : STR("query"));
}

static struct value select_of_notes(const struct selector *selector, const struct scope *scope)
{
    const struct scope_notes *notes = scope->notes;
    const struct fetch_result *result = scope->fetch ? scope->fetch->result : NULL;
    switch (selector->kind) {
    case SELECT_TRACE_ID:
        return of_text_if_any(
            notes->write_trace_id ? notes->write_trace_id(notes, selector->variant, scope->arena) : STR(""));
    case SELECT_HTTP:
        return notes->response ? select_of_http(selector->variant, scope) : (struct value){ 0 };
    case SELECT_ERROR:
        return of_text_if_any(notes->error);
    case SELECT_RESPONSE_BYTES:
        return of_count(notes->response_bytes, scope->arena);
    case SELECT_RESENDS:
        return result && result->resends > 0 ? of_count(result->resends, scope->arena) : (struct value){ 0 };
    case SELECT_DURATION:
        return selector->variant == 0
                   ? of_seconds(notes->duration_ns, scope->arena)
                   : of_count(notes->duration_ns / (selector->variant == 1 ? NS_PER_MS : 1), scope->arena);
    case SELECT_FAULT:
        return of_text_if_any(notes->fault);
    case SELECT_FIELD:
        return notes->field[selector->variant];
    case SELECT_OVERHEAD:
        return of_seconds(notes->overhead_ns, scope->arena);
    case SELECT_ACTIVE_FETCHES:
        return selector->variant == 0 ? of_count(notes->active_fetches, scope->arena)
                                      : of_boolean(notes->active_fetches > 0);
    default:
        return select_in_fetch_body(selector, scope);
    }
}

static struct value find(const struct selector *selector, const struct scope *scope)
{
    const struct request *request = scope->request;
    const struct scope_notes *notes = scope->notes;
    if (notes && !notes->has_response && selector->kind >= SELECT_RESPONSE_HEADER)
        return (struct value){ 0 };
    if (notes && notes->kept && selector->kept > 0)
        return notes->kept[selector->kept - 1];
    switch (selector->kind) {
    case SELECT_CONSTANT:
        break;
    case SELECT_CONTEXT:
        return context_find(request, selector->name, scope->arena);
    case SELECT_CONTEXT_ID:
        return value_of_text(requester_new_id(request->requester));
    case SELECT_CLAIM:
        return select_claim(request, selector->name);
    case SELECT_REQUEST_ID:
        return value_of_text(requester_id(request->requester));
    case SELECT_SCHEME:
        return value_of_text(request->requester
                                 ? requester_scheme(request->requester, request_config(request))
                                 : (struct str){ 0 });
    case SELECT_HOST:
        return value_of_text(request->requester ? requester_host(request->requester, request_config(request))
                                                : (struct str){ 0 });
    case SELECT_OPERATION_NAME:
        return select_of_operation(scope, CONTEXT_OPERATION_NAME);
    case SELECT_OPERATION_KIND:
        return select_of_operation(scope, CONTEXT_OPERATION_KIND);
    case SELECT_CLIENT_IP:
        return request->requester
                   ? of_address(requester_address(request->requester, request_config(request)), scope->arena)
                   : (struct value){ 0 };
    case SELECT_STATUS:
        return of_status(scope->status, scope->arena);
    case SELECT_FETCH_STATUS:
        return of_status(scope->status == 0 && notes ? notes->failure_status : scope->status, scope->arena);
    case SELECT_OPERATION_NAME_HASH:
        return hash_of(select_of_operation(scope, CONTEXT_OPERATION_NAME), scope->arena);
    case SELECT_METHOD:
        return value_of_text(request->requester ? request->requester->method : (struct str){ 0 });
    case SELECT_REQUEST_HEADER:
        return select_header(selector, scope, request->headers);
    case SELECT_COOKIE:
        return value_of_text(find_pair(request->headers, STR("cookie"), ';', selector->name));
    case SELECT_BAGGAGE:
        return value_of_text(
            without_escapes(find_pair(request->headers, STR("baggage"), ',', selector->name), scope->arena));
    case SELECT_QUERY:
        return value_of_text(request->operation ? request->document : (struct str){ 0 });
    case SELECT_VARIABLE:
        return value_of_json(
            json_unfold(scope->arena, json_member(request->params.variables, selector->name)));
    case SELECT_SUBGRAPH:
    case SELECT_FETCH_HEADER:
    case SELECT_FETCH_KIND:
        return select_of_fetch(selector, scope);
    case SELECT_RESPONSE_HEADER:
        return select_header(selector, scope, scope->headers);
    case SELECT_DATA:
    case SELECT_ERRORS:
    case SELECT_ERROR_COUNT:
    case SELECT_ERROR_FIELDS:
        return select_in_json(selector, scope);
    case SELECT_HAS_ERRORS:
    case SELECT_HAS_NO_ERRORS:
        return of_boolean(scope->has_errors == (selector->kind == SELECT_HAS_ERRORS));
    case SELECT_IS_FIRST:
        return of_boolean(scope->is_first);
    case SELECT_MEASURE:
        return select_measure(selector, scope);
    case SELECT_COST_DELTA:
        return select_cost_delta(scope);
    case SELECT_REASON:
        return select_reason(scope);
    case SELECT_ERROR_TYPE:
        return scope->status >= 400 ? select_reason(scope) : (struct value){ 0 };
    case SELECT_BODY:
        return of_text_if_any(scope->json);
    default:
        return notes ? select_of_notes(selector, scope) : (struct value){ 0 };
    }
    return (struct value){ 0 };
}

struct value selector_evaluate(const struct selector *selector, const struct scope *scope)
{
    struct value value = find(selector, scope);
    return value.text.ptr ? value : value_of_text(selector->fallback);
}

const struct value *selectors_keep(const struct config *config, const struct scope *scope,
                                   struct arena *arena)
{
    uint32_t count = config->kept_selectors.count;
    struct value *kept = count > 0 ? arena_alloc(arena, count * sizeof *kept) : NULL;
    for (uint32_t i = 0; kept && i < count; i++) {
        kept[i] = find(config->kept_selectors.items[i], scope);
        if (kept[i].text.ptr)
            kept[i].text = arena_try_copy(arena, kept[i].text);
    }
    return kept;
}

/* Quotes in the config change nothing, so its values are numbers where they look like one. */
static bool compares(enum condition_kind kind, struct value left, struct value right)
{
    if (!left.text.ptr || !right.text.ptr)
        return false;
    int order = str_compare(left.text, right.text);
    if (kind == WHEN_EQ && left.kind != JSON_KIND_NUMBER && right.kind != JSON_KIND_NUMBER)
        return order == 0;
    long double a, b;
    bool is_number = read_number(left.text, &a);
    if (is_number != read_number(right.text, &b))
        return false;
    if (is_number)
        order = (a > b) - (a < b);
    return kind == WHEN_EQ ? order == 0 : kind == WHEN_GT ? order > 0 : order < 0;
}

bool condition_holds(const struct condition *condition, const struct scope *scope)
{
    switch (condition ? condition->kind : WHEN_TRUE) {
    case WHEN_TRUE:
        return true;
    case WHEN_FALSE:
        return false;
    case WHEN_EXISTS:
        return selector_evaluate(condition->selectors, scope).text.ptr;
    case WHEN_EQ:
    case WHEN_GT:
    case WHEN_LT:
        return compares(condition->kind, selector_evaluate(&condition->selectors[0], scope),
                        selector_evaluate(&condition->selectors[1], scope));
    case WHEN_NOT:
        return !condition_holds(condition->parts, scope);
    case WHEN_ALL:
    case WHEN_ANY:
        break;
    }
    bool decisive = condition->kind == WHEN_ANY;
    for (uint32_t i = 0; i < condition->count; i++)
        if (condition_holds(&condition->parts[i], scope) == decisive)
            return decisive;
    return !decisive;
}
