#include "base/codec.h"
#include "router/features/auth/jwt.h"

bool credentials_have_prefix(struct str value, struct str prefix)
{
    if (prefix.len == 0)
        return true;
    return value.len >= prefix.len &&
           credentials_is_same_word((struct str){ value.ptr, prefix.len }, prefix) &&
           (value.len == prefix.len || value.ptr[prefix.len] == ' ' || value.ptr[prefix.len] == '\t');
}

static bool add(struct credentials *found, struct credential credential)
{
    if (found->count == MAX_CREDENTIALS)
        return false;
    found->items[found->count++] = credential;
    return true;
}

static bool is_repeated(struct http_headers headers, uint32_t index)
{
    for (uint32_t i = 0; i < headers.count; i++)
        if (i != index && credentials_is_same_word(headers.items[i].name, headers.items[index].name))
            return true;
    return false;
}

/* Several sources may name one header, with different prefixes. */
static bool find_in_header(const struct config_jwt *settings, struct http_headers headers, uint32_t index,
                           struct credentials *found)
{
    const struct http_header *header = &headers.items[index];
    struct credential credential = { .verdict = JWT_VALID, .header = index };
    const struct config_token_source first = { false, settings->header_name, settings->header_value_prefix };
    for (uint32_t i = 0; i <= settings->sources.count; i++) {
        const struct config_token_source *source = i == 0 ? &first : &settings->sources.items[i - 1];
        if (source->is_cookie || !credentials_is_same_word(header->name, source->name))
            continue;
        /* Servers join such headers, or pick either. */
        if (is_repeated(headers, index))
            return add(found, (struct credential){ .verdict = JWT_AMBIGUOUS, .source = i, .header = index });
        credential.source = i;
        credential.verdict = JWT_WRONG_PREFIX;
        if (!credentials_have_prefix(header->value, source->value_prefix))
            continue;
        size_t skipped = source->value_prefix.len;
        credential.token = str_trim((struct str){ header->value.ptr + skipped, header->value.len - skipped });
        credential.verdict = JWT_VALID;
        /* Clients often send an empty header for a user who is not signed in. */
        return header->value.len == 0 || add(found, credential);
    }
    return credential.verdict == JWT_VALID || header->value.len == 0 || settings->ignore_other_prefixes ||
           add(found, credential);
}

static bool decodes_to(struct str text, struct str name)
{
    size_t length = 0;
    while (text.len > 0)
        if (length == name.len || name.ptr[length++] != percent_take(&text))
            return false;
    return length == name.len;
}

/* Some of Perl's and Ruby's parsers also part cookies at commas, and decode their names. */
static bool could_be_read_as(struct str cookie, struct str name)
{
    while (cookie.len > 0) {
        struct str part = str_cut(&cookie, ',');
        if (decodes_to(str_trim(str_cut(&part, '=')), name) && part.len > 0)
            return true;
    }
    return false;
}

static bool find_in_cookie(struct config_token_sources sources, struct str cookie, uint32_t index,
                           struct credentials *found)
{
    struct str value = cookie;
    struct str name = str_trim(str_cut(&value, '='));
    value = str_trim(value);
    if (value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"')
        value = (struct str){ value.ptr + 1, value.len - 2 };
    VEC_EACH (source, sources) {
        if (!source.is_cookie)
            continue;
        bool is_named = str_equal(name, source.name);
        /* An empty one is what signing out leaves. */
        if (is_named ? value.len > 0 : could_be_read_as(cookie, source.name))
            return add(found, (struct credential){ is_named ? JWT_VALID : JWT_AMBIGUOUS, source_index + 1,
                                                   index, value, cookie });
    }
    return true;
}

bool credentials_find(const struct config_jwt *settings, struct http_headers headers,
                      struct credentials *found)
{
    found->count = 0;
    for (uint32_t i = 0; i < headers.count; i++) {
        const struct http_header *header = &headers.items[i];
        if (settings->sources.count == 0 && header->name.len != settings->header_name.len)
            continue;
        if (!find_in_header(settings, headers, i, found))
            return false;
        if (settings->sources.count == 0 || !http_word_is(header->name, STR("cookie")))
            continue;
        for (struct str rest = header->value; rest.len > 0;)
            if (!find_in_cookie(settings->sources, str_cut(&rest, ';'), i, found))
                return false;
    }
    return true;
}

/* Three parts, of which the first starts as a JSON object does in base64url. */
static bool looks_like_jwt(struct str token)
{
    static const struct str starts[] = { STR_INIT("eyJ"), STR_INIT("eyA"), STR_INIT("ewo"), STR_INIT("ew0") };
    struct str rest = token;
    str_cut(&rest, '.');
    bool has_parts = memchr(str_bytes(rest), '.', rest.len);
    for (size_t i = 0; has_parts && i < COUNT_OF(starts); i++)
        if (str_starts_with(token, starts[i]))
            return true;
    return false;
}

void credentials_mark_opaque(struct credentials *credentials, struct http_headers headers,
                             struct config_strings names)
{
    for (uint32_t i = 0; i < credentials->count; i++) {
        struct credential *credential = &credentials->items[i];
        struct str token = credential->token;
        /* A JWT under another prefix, or under none, is still one. */
        if (credential->verdict == JWT_WRONG_PREFIX)
            for (struct str rest = headers.items[credential->header].value; rest.len > 0;)
                token = str_cut(&rest, ' ');
        if (credential->verdict == JWT_AMBIGUOUS || looks_like_jwt(token))
            continue;
        VEC_EACH (name, names)
            if (credentials_is_same_word(headers.items[credential->header].name, name))
                credential->verdict = JWT_OPAQUE;
    }
}

/* `cookie` is where one starts, or NULL for the whole header. */
static bool is_bad(const struct credentials *credentials, bool drops_opaque, uint32_t header,
                   const char *cookie)
{
    VEC_EACH (credential, *credentials)
        if (credential.header == header && credential.cookie.ptr == cookie)
            return credential.verdict == JWT_OPAQUE ? drops_opaque : credential.verdict != JWT_VALID;
    return false;
}

bool credentials_drop_bad(const struct credentials *credentials, bool drops_opaque,
                          struct http_headers *headers, struct arena *arena)
{
    struct http_headers kept = { arena_alloc(arena, headers->count * sizeof *kept.items), 0 };
    if (!kept.items)
        return false;
    VEC_EACH (header, *headers) {
        if (is_bad(credentials, drops_opaque, header_index, NULL))
            continue;
        if (http_word_is(header.name, STR("cookie"))) {
            char *start = arena_alloc(arena, header.value.len + 1), *end = start;
            if (!start)
                return false;
            for (struct str rest = header.value; rest.len > 0;) {
                struct str cookie = str_cut(&rest, ';');
                if (!is_bad(credentials, drops_opaque, header_index, cookie.ptr))
                    end = mempcpy(mempcpy(end, cookie.ptr, cookie.len), ";", 1);
            }
            if (end == start)
                continue;
            header.value = str_trim((struct str){ start, (size_t)(end - start) - 1 });
        }
        kept.items[kept.count++] = header;
    }
    *headers = kept;
    return true;
}
