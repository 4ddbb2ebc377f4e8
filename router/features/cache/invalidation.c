/* Lists of invalidations in Apollo Router's format: at its endpoint, and in the `extensions` of an answer. */
#include <openssl/crypto.h>

#include "base/json.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "router/features/cache/lookup.h"
#include "router/inbound/http.h"
#include "router/inbound/reply.h"

enum { MAX_DEPTH = 32, MAX_QUOTED = 100 };

enum invalidation_kind { BY_SUBGRAPH, BY_TYPE, BY_ENTITY, BY_CACHE_TAG };

static const struct {
    struct str name;
    struct str members[3];
} kinds[] = {
    [BY_SUBGRAPH] = { STR_INIT("subgraph"), { STR_INIT("subgraph") } },
    [BY_TYPE] = { STR_INIT("type"), { STR_INIT("subgraph"), STR_INIT("type") } },
    [BY_ENTITY] = { STR_INIT("entity"), { STR_INIT("subgraph"), STR_INIT("type"), STR_INIT("key") } },
    [BY_CACHE_TAG] = { STR_INIT("cache_tag"), { STR_INIT("subgraphs"), STR_INIT("cache_tag") } },
};

struct parser {
    const struct config *config;
    const struct str *key;
    struct tagger tagger;
    struct diag *diag;
    bool has_wrong_key;
};

#define QUOTED(text) (int)MIN((text).len, MAX_QUOTED), str_bytes(text)

static bool is_key_of(const struct config_subgraph *settings, struct str key)
{
    struct str own = cache_settings_for(settings)->invalidation.shared_key;
    const struct digest wanted = digest_of(own), given = digest_of(key);
    return own.len > 0 && CRYPTO_memcmp(wanted.bytes, given.bytes, sizeof given.bytes) == 0;
}

/* A name that the supergraph lacks has no entries. */
static bool add_for_subgraph(struct parser *p, enum invalidation_kind kind, const struct json_value *item,
                             const struct json_value *name)
{
    if (name->kind != JSON_KIND_STRING)
        return diag_fail(p->diag, DIAG_NO_OFFSET, "Each of \"subgraphs\" must be a string.");
    const struct config_subgraph *settings = config_subgraph(p->config, name->text);
    const struct invalidation_settings *own = &cache_settings_for(settings)->invalidation;
    if (p->key && (kind == BY_SUBGRAPH ? own->refuses_subgraph
                   : kind == BY_TYPE   ? own->refuses_type
                                       : kind == BY_CACHE_TAG && own->refuses_cache_tag))
        return diag_fail(p->diag, DIAG_NO_OFFSET, "The config switches off invalidation by %s for \"%.*s\".",
                         kinds[kind].name.ptr, QUOTED(name->text));
    p->has_wrong_key |= p->key && !is_key_of(settings, *p->key) && !is_key_of(&p->config->all, *p->key);

    struct tagger *t = &p->tagger;
    const struct json_value *type_name = json_member(item, STR("type"));
    const struct schema_type *type = type_name ? schema_find_type(t->schema, type_name->text) : NULL;
    VEC_EACH (subgraph, t->schema->subgraphs) {
        if (!str_equal(subgraph->name, name->text))
            continue;
        t->subgraph = subgraph->index;
        if (kind == BY_SUBGRAPH)
            tags_add_subgraph(t);
        else if (kind == BY_CACHE_TAG)
            tags_add_text(t, json_member(item, STR("cache_tag"))->text);
        else if (type)
            tags_of_invalidated(t, type, kind == BY_ENTITY ? json_member(item, STR("key"))->raw.ptr : NULL);
    }
    return true;
}

static bool check_members(struct parser *p, enum invalidation_kind kind, const struct json_value *item)
{
    uint32_t count = 0;
    for (; count < COUNT_OF(kinds->members) && kinds[kind].members[count].ptr; count++) {
        struct str name = kinds[kind].members[count];
        const struct json_value *member = json_member(item, name);
        enum json_kind wanted = str_equal(name, STR("subgraphs")) ? JSON_KIND_LIST
                                : str_equal(name, STR("key"))     ? JSON_KIND_OBJECT
                                                                  : JSON_KIND_STRING;
        if (!member || member->kind != wanted)
            return diag_fail(p->diag, DIAG_NO_OFFSET, "The kind \"%s\" needs \"%s\", which is %s.",
                             kinds[kind].name.ptr, name.ptr,
                             wanted == JSON_KIND_LIST     ? "a list"
                             : wanted == JSON_KIND_OBJECT ? "an object"
                                                          : "a string");
    }
    for (const struct json_value *member = item->first; member; member = member->next)
        if (!str_equal(member->key, STR("kind")) &&
            !config_strings_contain((struct config_strings){ kinds[kind].members, count }, member->key))
            return diag_fail(p->diag, DIAG_NO_OFFSET, "The kind \"%s\" has no member \"%.*s\".",
                             kinds[kind].name.ptr, QUOTED(member->key));
    return true;
}

static bool add_item(struct parser *p, const struct json_value *item)
{
    const struct json_value *name = json_member(item, STR("kind"));
    enum invalidation_kind kind = 0;
    while (kind < COUNT_OF(kinds) && !(name && str_equal(name->text, kinds[kind].name)))
        kind++;
    if (kind == COUNT_OF(kinds))
        return diag_fail(p->diag, DIAG_NO_OFFSET,
                         "Each item needs a \"kind\": subgraph, type, entity or cache_tag.");
    if (!check_members(p, kind, item))
        return false;
    if (kind != BY_CACHE_TAG)
        return add_for_subgraph(p, kind, item, json_member(item, STR("subgraph")));
    for (const struct json_value *each = json_member(item, STR("subgraphs"))->first; each; each = each->next)
        if (!add_for_subgraph(p, kind, item, each))
            return false;
    return true;
}

/* An answer's other items count even if one is wrong, since nobody will send them again. */
int invalidation_parse(const struct schema *schema, const struct config *config, struct str json,
                       const struct str *key, struct buffer *tags, struct diag *diag)
{
    struct arena arena = { 0 };
    struct parser p = { config, key, { .schema = schema, .tags = tags }, diag, false };
    const struct json_value *list = json_parse(&arena, json, MAX_DEPTH, diag);
    bool is_list = list && (list->kind == JSON_KIND_LIST ||
                            diag_fail(diag, DIAG_NO_OFFSET, "Invalidations must come as a list."));
    bool is_sound = is_list;
    for (const struct json_value *item = is_list ? list->first : NULL; item && (is_sound || !key);
         item = item->next)
        is_sound &= add_item(&p, item);
    tags->failed |= arena.failed;
    arena_free(&arena);
    buffer_free(&p.tagger.scratch);
    if (is_sound && p.has_wrong_key)
        diag_fail(diag, DIAG_NO_OFFSET,
                  "Authorization is not the shared_key of each subgraph that is named.");
    return !is_sound ? 400 : p.has_wrong_key ? 401 : 0;
}

const char *find_extension(struct str answer, struct str name)
{
    if (answer.len == 0 || !memmem(answer.ptr, answer.len, name.ptr, name.len))
        return NULL;
    struct buffer scratch = { 0 };
    const char *extensions =
        find_json_member(json_scan_space(utf8_skip_mark(answer).ptr), STR("extensions"), &scratch);
    const char *found = find_json_member(extensions, name, &scratch);
    buffer_free(&scratch);
    return found;
}

void invalidation_obey(const struct generation *generation, struct str answer)
{
    const char *list = find_extension(answer, STR("invalidation"));
    if (!list || json_starts_null(list))
        return;
    struct buffer tags = { 0 };
    struct diag diag;
    const struct str json = { list, (size_t)(json_scan_value(list) - list) };
    if (invalidation_parse(generation->schema, generation->config, json, NULL, &tags, &diag) != 0)
        log_limited(LOG_LEVEL_WARN, "A subgraph's extensions.invalidation is wrong",
                    LOG_TEXT("reason", diag.message));
    if (tags.failed)
        peers_invalidate_all();
    peers_invalidate(tag_list_from(&tags), 0);
    buffer_free(&tags);
}

static void take_invalidations(struct response *response, const struct generation *generation, struct str key)
{
    struct buffer tags = { 0 }, body = { 0 };
    struct diag diag;
    int status = invalidation_parse(generation->schema, generation->config, response->exchange->body, &key,
                                    &tags, &diag);
    if (tags.failed) {
        reply_for_memory(response);
    } else if (status != 0) {
        reply_with_error(response, status, status == 401 ? "UNAUTHORIZED" : "BAD_REQUEST", "%s",
                         diag.message);
    } else {
        const struct tag_list list = tag_list_from(&tags);
        buffer_format(&body, "{\"count\":%llu}", (unsigned long long)store_count(list));
        peers_invalidate(list, 0);
        reply_with_body(response,
                        (struct http_response){ .status = 202, .content_type = STR("application/json") },
                        &body);
    }
    buffer_free(&tags);
}

bool invalidation_serve(struct response *response, const struct site *site)
{
    const struct config *config = site->generation->config;
    if (!site_has(site, &cache_feature) || !path_equal(response->path, cache_settings(config)->path))
        return false;
    struct str key = http_headers_value(response->request_headers, STR("authorization"));
    if (!key.ptr)
        reply_with_error(response, 401, "UNAUTHORIZED", "Send the shared_key as Authorization.");
    else if (reply_require_method(response, STR("POST")) &&
             (response->exchange->content_encoding.len == 0 ||
              reply_decode_body(response, config->limits.max_request_bytes)))
        take_invalidations(response, site->generation, key);
    return true;
}
