#include "router/auth/credentials.h"

#include "router/config/auth_values.h"

/* In any letter case, and quickly for the usual spellings. `word` is not empty. */
static bool is_same_word(struct str text, struct str word)
{
    return text.len == word.len && str_lower_char(text.ptr[0]) == str_lower_char(word.ptr[0]) &&
           (memcmp(text.ptr + 1, word.ptr + 1, word.len - 1) == 0 || str_equal_ignoring_case(text, word));
}

static bool has_prefix(struct str value, struct str prefix)
{
    return value.len >= prefix.len && (value.len == prefix.len || value.ptr[prefix.len] == ' ') &&
           is_same_word((struct str){ value.ptr, prefix.len }, prefix);
}

/* With two such headers, a subgraph could read the one that was not verified. */
static enum jwt_verdict find_in_header(struct http_headers headers, struct str name, struct str prefix,
                                       struct str *text)
{
    const struct http_header *found = NULL;
    for (const struct http_header *header = headers.items; header < headers.items + headers.count; header++) {
        if (!is_same_word(header->name, name))
            continue;
        if (found)
            return JWT_AMBIGUOUS;
        found = header;
    }
    /* Clients often send an empty header for a user who is not signed in. */
    if (!found || found->value.len == 0)
        return JWT_VALID;
    if (prefix.len > 0 && !has_prefix(found->value, prefix))
        return JWT_WRONG_PREFIX;
    *text = str_trim((struct str){ found->value.ptr + prefix.len, found->value.len - prefix.len });
    return text->len > 0 ? JWT_VALID : JWT_MALFORMED;
}

/* Browsers send the cookie with the most specific path first. An empty one is what signing out leaves. */
static struct str find_in_cookies(struct http_headers headers, struct str name)
{
    VEC_EACH (header, headers) {
        if (!http_word_is(header.name, STR("cookie")))
            continue;
        while (header.value.len > 0) {
            struct str value = str_cut(&header.value, ';');
            if (!str_equal(str_trim(str_cut(&value, '=')), name))
                continue;
            value = str_trim(value);
            if (value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"')
                value = (struct str){ value.ptr + 1, value.len - 2 };
            if (value.len > 0)
                return value;
        }
    }
    return (struct str){ 0 };
}

enum jwt_verdict credentials_find(const struct config_jwt *settings, struct http_headers headers,
                                  struct str *text)
{
    *text = (struct str){ 0 };
    if (headers.count == 0)
        return JWT_VALID;
    const struct config_token_source first = { false, settings->header_name, settings->header_value_prefix };
    bool has_other_prefix = false;
    for (uint32_t i = 0; i <= settings->sources.count && !text->ptr; i++) {
        const struct config_token_source *source = i == 0 ? &first : &settings->sources.items[i - 1];
        enum jwt_verdict verdict = JWT_VALID;
        if (source->is_cookie)
            *text = find_in_cookies(headers, source->name);
        else
            verdict = find_in_header(headers, source->name, source->value_prefix, text);
        /* A later source may name the same header with another prefix. */
        if (verdict == JWT_WRONG_PREFIX)
            has_other_prefix = true;
        else if (verdict != JWT_VALID)
            return verdict;
    }
    return !text->ptr && has_other_prefix && !settings->ignore_other_prefixes ? JWT_WRONG_PREFIX : JWT_VALID;
}
