#include "base/json.h"

#include "base/arena.h"
#include "base/buffer.h"
#include "base/codec.h"
#include "base/diag.h"
#include "base/hash.h"
#include "base/json_scan.h"
#include "base/utf8.h"

enum { MAX_PAIRWISE_KEYS = 8, MAX_QUOTED_KEY = 64 };

enum { MAX_FOLDED_KEYS = 96, VARIABLE_DEPTH = 2 };

struct parser {
    struct arena *arena;
    struct diag *diag;
    struct str text;
    const char *padded; /* the text, or a copy */
    struct buffer decoded;
    const char *at;
    uint32_t depth, max_depth;
    bool is_request, is_in_query, is_in_variables;
};

static size_t offset_of(const struct parser *p, const char *at)
{
    return (size_t)(at - p->padded);
}

static bool expected(const struct parser *p, const char *what)
{
    size_t offset = offset_of(p, p->at);
    return diag_fail(p->diag, offset, "Expected %s%s.", what,
                     offset == p->text.len ? ", but the JSON ends here" : " in the JSON");
}

static bool accept(struct parser *p, char c)
{
    p->at = json_scan_space(p->at);
    if (*p->at != c)
        return false;
    p->at++;
    return true;
}

static const char *string_fault(const struct parser *p, const char *fault)
{
    if (offset_of(p, fault) == p->text.len)
        return "is not closed";
    if (*fault == '\\')
        return "holds an invalid escape sequence or a lone surrogate";
    return (uint8_t)*fault < ' ' ? "holds a control character that is not escaped" : "is not valid UTF-8";
}

static bool parse_string(struct parser *p, struct str *text)
{
    const char *content = p->at + 1;
    p->at = json_scan_text(p->at, &p->decoded, text);
    if (p->decoded.failed)
        return diag_out_of_memory(p->diag);
    if (!p->at)
        return diag_fail(p->diag, offset_of(p, text->ptr), "A JSON string %s.", string_fault(p, text->ptr));
    if (text->ptr == content)
        return true;
    char *kept = arena_alloc(p->arena, text->len + SIMD_PADDING);
    text->ptr = kept ? memcpy(kept, text->ptr, text->len) : NULL;
    return kept || diag_out_of_memory(p->diag);
}

/* Up to and with the first quote that is not escaped. It checks nothing else. */
static bool span_string(struct parser *p, struct str *text)
{
    const char *end = p->padded + p->text.len;
    for (const char *quote = p->at; (quote = memchr(quote + 1, '"', (size_t)(end - quote - 1)));) {
        const char *escapes = quote;
        while (escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0) {
            *text = STR("");
            p->at = quote + 1;
            return true;
        }
    }
    return parse_string(p, text);
}

/* Checks a list or an object, and builds nothing. These return what follows it, or NULL if it takes the
 * parser to judge it: it is wrong, or has keys that are many, are not plain, or may be equal. */
static const char *skip_object(const char *at, uint32_t depth_left, uint32_t *count);
static const char *skip_list(const char *at, uint32_t depth_left, uint32_t *count);

static ALWAYS_INLINE const char *skip_value(const char *at, uint32_t depth_left, uint32_t *count)
{
    if (*at == '"')
        return json_scan_string(at);
    if (*at == '{' || *at == '[')
        return depth_left == 0 ? NULL : (*at == '{' ? skip_object : skip_list)(at, depth_left - 1, count);
    const char *end = json_scan_short_number(at, true);
    return end ? end : json_scan_value(at);
}

static const char *skip_list(const char *at, uint32_t depth_left, uint32_t *count)
{
    uint32_t items = 0, inner;
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'), items++)
        at = skip_value(at, depth_left, &inner);
    *count = items;
    return at;
}

/* Of its first and last eight bytes, and its length. Equal keys get equal prints. */
static uint32_t fingerprint(const char *key, size_t len)
{
    uint64_t first, last = len;
    memcpy(&first, key, sizeof first);
    if (len < sizeof first)
        first &= (UINT64_C(1) << 8 * len) - 1;
    else
        memcpy(&last, key + len - sizeof last, sizeof last);
    const uint64_t odd = 0x9e3779b97f4a7c15;
    return (uint32_t)((__builtin_bswap64(first * odd) + last + len) * odd >> 32);
}

static const char *skip_object(const char *at, uint32_t depth_left, uint32_t *count)
{
    uint32_t prints[MAX_FOLDED_KEYS], members = 0, inner;
    uint64_t filter = 0; /* a bit for the top of each print */
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        const char *end = *at == '"' ? simd_skip_plain(at + 1) : at;
        if (*end != '"' || members == MAX_FOLDED_KEYS)
            return NULL;
        uint32_t print = fingerprint(at + 1, (size_t)(end - at - 1));
        uint64_t bit = UINT64_C(1) << (print >> 26);
        for (uint32_t i = 0; filter & bit && i < members; i++)
            if (prints[i] == print)
                return NULL;
        filter |= bit;
        prints[members++] = print;
        at = json_scan_colon(end + 1);
        at = at ? skip_value(at, depth_left, &inner) : NULL;
    }
    *count = members;
    return at;
}

static bool fail_duplicate(const struct parser *p, const struct json_value *member)
{
    struct str key = utf8_prefix(member->key, MAX_QUOTED_KEY);
    return diag_fail(p->diag, member->key_offset, "Duplicate key \"%.*s\" in a JSON object.", STR_ARG(key));
}

static bool check_keys_by_hash(const struct parser *p, const struct json_value *object)
{
    size_t size = 2;
    while (size < 2 * (size_t)object->count)
        size *= 2;
    const struct str **seen = arena_alloc(p->arena, size * sizeof(const struct str *));
    if (!seen)
        return diag_out_of_memory(p->diag);
    memset(seen, 0, size * sizeof(const struct str *));
    for (const struct json_value *member = object->first; member; member = member->next) {
        size_t slot = hash_bytes(member->key, 0) & (size - 1);
        for (; seen[slot]; slot = (slot + 1) & (size - 1))
            if (str_equal(*seen[slot], member->key))
                return fail_duplicate(p, member);
        seen[slot] = &member->key;
    }
    return true;
}

static bool check_keys(const struct parser *p, const struct json_value *object)
{
    if (object->count > MAX_PAIRWISE_KEYS)
        return check_keys_by_hash(p, object);
    for (const struct json_value *member = object->first; member; member = member->next)
        if (json_member(object, member->key) != member)
            return fail_duplicate(p, member);
    return true;
}

static bool parse_key(struct parser *p, struct str *key)
{
    if (*p->at != '"')
        return expected(p, "a key in double quotes");
    return parse_string(p, key) && (accept(p, ':') || expected(p, "\":\""));
}

static struct json_value *parse_value(struct parser *p);

static bool parse_children(struct parser *p, struct json_value *parent)
{
    bool is_object = parent->kind == JSON_KIND_OBJECT;
    char closing = is_object ? '}' : ']';
    if (accept(p, closing))
        return true;
    struct json_value **link = &parent->first;
    do {
        struct str key = { 0 };
        p->at = json_scan_space(p->at);
        size_t key_offset = offset_of(p, p->at);
        if (is_object && !parse_key(p, &key))
            return false;
        if (p->is_request && p->depth == 1) {
            p->is_in_query = str_equal(key, STR("query"));
            p->is_in_variables = str_equal(key, STR("variables"));
        }
        struct json_value *child = parse_value(p);
        if (!child)
            return false;
        child->key = key;
        child->key_offset = key_offset;
        *link = child;
        link = &child->next;
        parent->count++;
    } while (accept(p, ','));
    if (!accept(p, closing))
        return expected(p, is_object ? "\",\" or \"}\"" : "\",\" or \"]\"");
    return !is_object || check_keys(p, parent);
}

/* False if it is no variable, or needs to be parsed. */
static bool fold(struct parser *p, struct json_value *value)
{
    if (!p->is_in_variables || p->depth != VARIABLE_DEPTH || value->kind < JSON_KIND_STRING)
        return false;
    uint32_t count = 1;
    const char *end = skip_value(p->at, p->max_depth - p->depth, &count);
    if (!end)
        return false;
    struct str content = { p->at + 1, (size_t)(end - p->at - 2) };
    if (value->kind == JSON_KIND_STRING && !memchr(content.ptr, '\\', content.len))
        value->text = content;
    else
        value->count = count;
    p->at = end;
    return true;
}

static bool parse_container(struct parser *p, struct json_value *value)
{
    if (p->depth == p->max_depth)
        return diag_limit(p->diag, offset_of(p, p->at), "The JSON is nested more than %u levels deep.",
                          p->max_depth);
    p->at++;
    p->depth++;
    bool parsed = parse_children(p, value);
    p->depth--;
    return parsed;
}

static bool parse_literal(struct parser *p)
{
    const char *end = json_scan_value(p->at);
    if (!end)
        return expected(p, *p->at == '-' || json_is_digit(*p->at) ? "a well-formed number" : "a value");
    p->at = end;
    return true;
}

enum json_kind json_kind_at(const char *start)
{
    switch (*start) {
    case '"':
        return JSON_KIND_STRING;
    case '{':
        return JSON_KIND_OBJECT;
    case '[':
        return JSON_KIND_LIST;
    case 't':
    case 'f':
        return JSON_KIND_BOOLEAN;
    case 'n':
        return JSON_KIND_NULL;
    default:
        return JSON_KIND_NUMBER;
    }
}

static struct json_value *parse_value(struct parser *p)
{
    struct json_value *value = arena_alloc(p->arena, sizeof *value);
    if (!value) {
        diag_out_of_memory(p->diag);
        return NULL;
    }
    p->at = json_scan_space(p->at);
    size_t start = offset_of(p, p->at);
    *value = (struct json_value){ .kind = json_kind_at(p->at), .padded = p->at };
    bool parsed;
    if (fold(p, value))
        parsed = true;
    else if (value->kind == JSON_KIND_STRING)
        parsed = (p->is_in_query && p->depth == 1 ? span_string : parse_string)(p, &value->text);
    else if (value->kind == JSON_KIND_OBJECT || value->kind == JSON_KIND_LIST)
        parsed = parse_container(p, value);
    else
        parsed = parse_literal(p);
    if (!parsed)
        return NULL;
    value->raw = (struct str){ p->text.ptr + start, offset_of(p, p->at) - start };
    return value;
}

static const struct json_value *parse_text(struct parser *p)
{
    p->at = p->padded;
    const struct json_value *value = parse_value(p);
    buffer_free(&p->decoded);
    if (!value)
        return NULL;
    size_t end = offset_of(p, json_scan_space(p->at));
    if (end == p->text.len)
        return value;
    diag_fail(p->diag, end, "Unexpected text after the JSON value.");
    return NULL;
}

const struct json_value *json_parse(struct arena *arena, struct str text, uint32_t max_depth,
                                    struct diag *diag)
{
    char *copy = arena_alloc(arena, text.len + 1 + SIMD_PADDING);
    if (!copy) {
        diag_out_of_memory(diag);
        return NULL;
    }
    memcpy(copy, str_bytes(text), text.len);
    memset(copy + text.len, 0, 1 + SIMD_PADDING);
    return parse_text(&(struct parser){ arena, diag, text, copy, .max_depth = max_depth });
}

const struct json_value *json_parse_request(struct arena *arena, struct str text, uint32_t max_depth,
                                            struct diag *diag)
{
    return parse_text(
        &(struct parser){ arena, diag, text, text.ptr, .max_depth = max_depth, .is_request = true });
}

const struct json_value *json_unfold(struct arena *arena, const struct json_value *value)
{
    struct diag diag;
    return value && value->count > 0 && !value->first
               ? json_parse(arena, value->raw, JSON_SCAN_MAX_DEPTH, &diag)
               : value;
}

const struct json_value *json_member(const struct json_value *object, struct str key)
{
    if (!object || object->kind != JSON_KIND_OBJECT)
        return NULL;
    const struct json_value *member = object->first;
    while (member && !str_equal(member->key, key))
        member = member->next;
    return member;
}

struct str json_member_text(const struct json_value *object, const char *key)
{
    const struct json_value *member = json_member(object, str_from(key));
    return member && member->kind == JSON_KIND_STRING ? member->text : (struct str){ 0 };
}

static void write_escape(struct buffer *out, char c)
{
    static const char letters[] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
    };
    char letter = letters[(uint8_t)c];
    char escape[] = { '\\', letter ? letter : 'u', '0', '0', HEX_DIGITS[c >> 4], HEX_DIGITS[c & 0xf] };
    buffer_append(out, (struct str){ escape, letter ? 2 : sizeof escape });
}

void json_write_escaped(struct buffer *out, struct str text)
{
    while (text.len > 0) {
        uint32_t code;
        size_t length = simd_plain_length(text);
        if (length == 0 && (uint8_t)text.ptr[0] >= 0x80)
            length = utf8_decode(text, &code);
        if (length > 0)
            buffer_append(out, (struct str){ text.ptr, length });
        else if ((uint8_t)text.ptr[0] >= 0x80)
            buffer_append(out, STR("\xef\xbf\xbd"));
        else
            write_escape(out, text.ptr[0]);
        length += length == 0;
        text = (struct str){ text.ptr + length, text.len - length };
    }
}

void json_write_string(struct buffer *out, struct str text)
{
    buffer_append_char(out, '"');
    json_write_escaped(out, text);
    buffer_append_char(out, '"');
}

void json_write_compact(struct buffer *out, struct str json)
{
    if (!buffer_reserve(out, json.len))
        return;
    char *to = out->data + out->len;
    bool in_string = false;
    for (size_t i = 0; i < json.len; i++) {
        char c = json.ptr[i];
        if (in_string || !json_is_space(c))
            *to++ = c;
        if (c == '\\')
            *to++ = json.ptr[++i];
        else if (c == '"')
            in_string = !in_string;
    }
    out->len = (size_t)(to - out->data);
}

void json_write_value(struct buffer *out, const struct json_value *value)
{
    if (value->kind == JSON_KIND_LIST || value->kind == JSON_KIND_OBJECT)
        json_write_compact(out, value->raw);
    else
        buffer_append(out, value->raw);
}
