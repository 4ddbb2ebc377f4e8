#include "router/inbound/media.h"

enum { FULL_WEIGHT = 1000 };

enum match { MATCH_NONE, MATCH_ANY, MATCH_ANY_APPLICATION, MATCH_EXACT };

/* What the most specific range that covers a type says of it. */
struct preference {
    enum match match;
    unsigned weight;
    unsigned position;
};

struct preferences {
    struct preference json, graphql, deferred_parts, pending_parts, event_parts, sent_events;
};

static const struct str json_type = STR_INIT("application/json");
static const struct str graphql_response_type = STR_INIT("application/graphql-response+json");

static struct str cut_type(struct str *rest)
{
    return str_trim(str_cut(rest, ';'));
}

/* Without its quotes; `ptr` is NULL if there is no such parameter. */
static struct str find_parameter(struct str parameters, struct str name)
{
    for (struct str value; http_list_next(&parameters, ';', &value);) {
        if (!http_word_is(str_trim(str_cut(&value, '=')), name))
            continue;
        value = str_trim(value);
        bool is_quoted = value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"';
        return is_quoted ? (struct str){ value.ptr + 1, value.len - 2 } : value;
    }
    return (struct str){ 0 };
}

/* Java's own client writes ".2" for "0.2". */
unsigned media_weight(struct str parameters)
{
    struct str fraction = parameters.len > 0 ? find_parameter(parameters, STR("q")) : parameters;
    if (fraction.len == 0)
        return FULL_WEIGHT;
    struct str whole = str_cut(&fraction, '.');
    if (whole.len > 0 && !str_equal(whole, STR("0")))
        return FULL_WEIGHT;
    unsigned weight = 0;
    for (size_t i = 0; i < 3; i++) {
        bool is_digit = i < fraction.len && fraction.ptr[i] >= '0' && fraction.ptr[i] <= '9';
        weight = weight * 10 + (is_digit ? (unsigned)(fraction.ptr[i] - '0') : 0);
    }
    return weight;
}

static void consider(struct preference *best, struct preference range)
{
    if (range.match > best->match)
        *best = range;
}

/* A client that names no format, as urql and GraphiQL do, reads that of @defer. */
static void read_multipart(struct str parameters, struct preference said, struct preferences *all)
{
    struct str defer = find_parameter(parameters, STR("deferspec"));
    struct str subscription = find_parameter(parameters, STR("subscriptionspec"));
    struct str incremental = find_parameter(parameters, STR("incrementalspec"));
    if (str_equal(subscription, STR("1.0")))
        consider(&all->event_parts, said);
    if (str_equal(incremental, STR("v0.2")))
        consider(&all->pending_parts, said);
    if (defer.ptr ? str_equal(defer, STR("20220824")) : !subscription.ptr && !incremental.ptr)
        consider(&all->deferred_parts, said);
}

static void read_range(struct str range, unsigned position, struct preferences *all)
{
    struct str type = cut_type(&range);
    struct preference said = { MATCH_EXACT, media_weight(range), position };
    if (http_word_is(type, json_type)) {
        consider(&all->json, said);
    } else if (http_word_is(type, graphql_response_type)) {
        consider(&all->graphql, said);
    } else if (str_equal(type, STR("*/*")) || str_equal_ignoring_case(type, STR("application/*"))) {
        said.match = type.ptr[0] == '*' ? MATCH_ANY : MATCH_ANY_APPLICATION;
        consider(&all->json, said);
        consider(&all->graphql, said);
    } else if (http_word_is(type, STR("text/event-stream"))) {
        consider(&all->sent_events, said);
    } else if (http_word_is(type, STR("multipart/mixed"))) {
        read_multipart(range, said, all);
    }
}

static bool is_preferred(struct preference a, struct preference b)
{
    if (a.weight != b.weight)
        return a.weight > b.weight;
    return a.match != b.match ? a.match > b.match : a.position < b.position;
}

static struct acceptance choose(const struct preferences *all)
{
    bool is_graphql = is_preferred(all->graphql, all->json);
    struct preference plain = is_graphql ? all->graphql : all->json;
    struct acceptance chosen = { .media = is_graphql ? MEDIA_GRAPHQL_RESPONSE : MEDIA_JSON };
    if (all->deferred_parts.weight > 0 || all->pending_parts.weight > 0)
        chosen.for_parts = is_preferred(all->pending_parts, all->deferred_parts) ? STREAM_PENDING_PARTS
                                                                                 : STREAM_DEFERRED_PARTS;
    if (all->event_parts.weight > 0 || all->sent_events.weight > 0)
        chosen.for_events =
            is_preferred(all->sent_events, all->event_parts) ? STREAM_SERVER_SENT_EVENTS : STREAM_EVENT_PARTS;
    if (plain.weight == 0) {
        chosen.media = MEDIA_UNACCEPTABLE;
        chosen.for_result = chosen.for_parts != STREAM_NONE ? chosen.for_parts : chosen.for_events;
    } else if (all->sent_events.weight > plain.weight) {
        chosen.for_result = STREAM_SERVER_SENT_EVENTS;
    }
    return chosen;
}

/* Whether no Accept header says more than what most clients do. */
static bool asks_only_json(struct http_headers headers)
{
    for (uint32_t i = 0; i < headers.count; i++) {
        struct str value = headers.items[i].value;
        if (http_word_is(headers.items[i].name, STR("accept")) && !str_equal(value, json_type) &&
            !str_equal(value, STR("*/*")))
            return false;
    }
    return true;
}

struct acceptance media_accept(struct http_headers headers)
{
    if (asks_only_json(headers))
        return (struct acceptance){ .media = MEDIA_JSON };
    struct preferences all = { 0 };
    unsigned range_count = 0;
    struct http_items ranges = { headers, .name = STR("accept") };
    for (struct str range; http_items_next(&ranges, &range);)
        read_range(range, range_count++, &all);
    return range_count > 0 ? choose(&all) : (struct acceptance){ .media = MEDIA_JSON };
}

struct str media_content_type(enum response_media media)
{
    return media == MEDIA_GRAPHQL_RESPONSE ? STR("application/graphql-response+json; charset=utf-8")
                                           : STR("application/json; charset=utf-8");
}

bool media_is_json(struct str content_type)
{
    if (str_equal(content_type, json_type))
        return true;
    struct str type = cut_type(&content_type);
    return http_word_is(type, json_type) || http_word_is(type, graphql_response_type);
}

bool media_reads_as_utf8(struct str content_type, struct str body)
{
    if (str_equal(content_type, json_type))
        return true;
    (void)cut_type(&content_type);
    struct str charset = find_parameter(content_type, STR("charset"));
    if (!charset.ptr || http_word_is(charset, STR("utf-8")) || http_word_is(charset, STR("utf8")))
        return true;
    /* In UTF-7, -16 and -32, the bytes of ASCII stand for other text. */
    if (charset.len >= 3 && http_word_is((struct str){ charset.ptr, 3 }, STR("utf")))
        return false;
    for (size_t i = 0; i < body.len; i++)
        if ((uint8_t)body.ptr[i] >= 0x80)
            return false;
    return true;
}

bool media_is_safelisted(struct str content_type)
{
    struct str type = cut_type(&content_type);
    return type.len == 0 || http_word_is(type, STR("text/plain")) ||
           http_word_is(type, STR("multipart/form-data")) ||
           http_word_is(type, STR("application/x-www-form-urlencoded"));
}
