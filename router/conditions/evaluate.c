/* Finds the values of selectors, and whether conditions hold. */
#include <stdlib.h>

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
    return value_of_text(is_masked ? STR("***MASKED***")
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

/* The first value that the path leads to. */
static const struct json_value *follow(const struct json_value *value, struct config_strings path)
{
    if (!value || path.count == 0)
        return value;
    struct str step = path.items[0];
    char digits[BUFFER_DECIMAL_BYTES];
    uint32_t index = 0;
    for (const struct json_value *part = value->first; part; part = part->next, index++) {
        if (!str_equal(step, STR("*")) &&
            !str_equal(step, value->kind == JSON_KIND_LIST ? buffer_decimal(digits, index) : part->key))
            continue;
        const struct json_value *found =
            follow(part, (struct config_strings){ path.items + 1, path.count - 1 });
        if (found && found->kind != JSON_KIND_NULL)
            return found;
    }
    return NULL;
}

static struct value select_in_json(const struct selector *selector, const struct scope *scope,
                                   struct str member)
{
    struct diag diag;
    const struct json_value *whole =
        scope->json.len > 0 ? json_parse(scope->arena, scope->json, JSON_SCAN_MAX_DEPTH, &diag) : NULL;
    return value_of_json(follow(json_member(whole, member), selector->path));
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

static struct value select_made(const struct selector *selector, const struct scope *scope)
{
    const struct request *request = scope->request;
    char room[DIGEST_HEX_BYTES];
    struct value value = value_of_text((struct str){ 0 });
    if (selector->kind == SELECT_CLIENT_IP && request->asker) {
        const struct remote address = asker_address(request->asker, request_config(request));
        value.text = remote_format(&address, room);
    } else if (selector->kind == SELECT_STATUS && scope->status != 0) {
        value = (struct value){ buffer_decimal(room, (uint64_t)scope->status), JSON_KIND_NUMBER };
    } else if (selector->kind == SELECT_OPERATION_NAME_HASH) {
        struct str name = context_get(request, CONTEXT_OPERATION_NAME, scope->arena).text;
        const struct digest digest = digest_of((struct str){ str_bytes(name), name.len });
        value.text = name.ptr ? digest_to_hex(&digest, room) : name;
    }
    return (struct value){ value.text.ptr ? arena_try_copy(scope->arena, value.text) : value.text,
                           value.kind };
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

static struct value find(const struct selector *selector, const struct scope *scope)
{
    const struct request *request = scope->request;
    switch (selector->kind) {
    case SELECT_CONSTANT:
        break;
    case SELECT_CONTEXT:
        return context_find(request, selector->name, scope->arena);
    case SELECT_CONTEXT_ID:
        return value_of_text(asker_new_id(request->asker));
    case SELECT_CLAIM:
        return select_claim(request, selector->name);
    case SELECT_REQUEST_ID:
        return value_of_text(asker_id(request->asker));
    case SELECT_SCHEME:
        return value_of_text(request->asker ? asker_scheme(request->asker, request_config(request))
                                            : (struct str){ 0 });
    case SELECT_HOST:
        return value_of_text(request->asker ? asker_host(request->asker, request_config(request))
                                            : (struct str){ 0 });
    case SELECT_OPERATION_NAME:
        return context_get(request, CONTEXT_OPERATION_NAME, scope->arena);
    case SELECT_OPERATION_KIND:
        return context_get(request, CONTEXT_OPERATION_KIND, scope->arena);
    case SELECT_CLIENT_IP:
    case SELECT_STATUS:
    case SELECT_OPERATION_NAME_HASH:
        return select_made(selector, scope);
    case SELECT_METHOD:
        return value_of_text(request->asker ? request->asker->method : (struct str){ 0 });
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
        return select_in_json(selector, scope, STR("data"));
    case SELECT_ERRORS:
        return select_in_json(selector, scope, STR("errors"));
    case SELECT_HAS_ERRORS:
    case SELECT_HAS_NO_ERRORS:
        return of_boolean(scope->has_errors == (selector->kind == SELECT_HAS_ERRORS));
    case SELECT_IS_FIRST:
        return of_boolean(scope->is_first);
    }
    return (struct value){ 0 };
}

struct value selector_evaluate(const struct selector *selector, const struct scope *scope)
{
    struct value value = find(selector, scope);
    return value.text.ptr ? value : value_of_text(selector->fallback);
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
