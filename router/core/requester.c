#include "router/core/requester.h"

#include <ctype.h>

#include "base/codec.h"
#include "router/config/config.h"

struct str uuid_make(char room[UUID_BYTES])
{
    static const char pattern[] = "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx";
    uint64_t halves[] = { random_number(), random_number() };
    /* Unrolled, it reads the pattern only as it is compiled. Each line of the access log has an id. */
#pragma GCC unroll 36
    for (size_t i = 0; i < UUID_BYTES; i++) {
        uint64_t *bits = &halves[i >= UUID_BYTES / 2];
        room[i] = pattern[i];
        if (pattern[i] >= 'x') {
            room[i] = HEX_DIGITS[pattern[i] == 'x' ? *bits % 16 : 8 + *bits % 4];
            *bits >>= 4;
        }
    }
    return (struct str){ room, UUID_BYTES };
}

/* Subgraphs write it to their logs, and may put it into SQL comments, file names and pages. */
static bool is_sane(struct str id)
{
    for (size_t i = 0; i < id.len; i++)
        if (!isalnum((unsigned char)id.ptr[i]) && (id.ptr[i] == '\0' || !strchr("-_.:@+=/", id.ptr[i])))
            return false;
    return id.len > 0 && id.len <= REQUESTER_MAX_ID_BYTES;
}

struct str requester_given_id(const struct requester *requester)
{
    struct str id = { 0 };
    for (uint32_t i = 0; requester && i < requester->headers->count; i++) {
        const struct http_header *header = &requester->headers->items[i];
        if (!http_word_is(header->name, STR("x-request-id")))
            continue;
        if (id.ptr || !is_sane(header->value))
            return (struct str){ 0 };
        id = header->value;
    }
    return id;
}

struct str requester_new_id(struct requester *requester)
{
    if (!requester)
        return (struct str){ 0 };
    char *room = requester->new_id ? NULL : arena_alloc(requester->arena, UUID_BYTES);
    if (room)
        requester->new_id = uuid_make(room).ptr;
    return (struct str){ requester->new_id, requester->new_id ? UUID_BYTES : 0 };
}

struct str requester_id(struct requester *requester)
{
    if (requester)
        requester->is_id_used = true;
    struct str id = requester_given_id(requester);
    return id.ptr ? id : requester_new_id(requester);
}

static bool is_trusted(const struct remote *peer, const struct config *config)
{
    VEC_EACH (range, config->trusted_proxies)
        if (remote_range_has(&range, peer))
            return true;
    return false;
}

/* The items of a header, from the right, where the nearest proxy has put its own. Quotes mean nothing, or a
 * client could hide that one behind an open quote. */
struct hops {
    struct http_headers unread;
    struct str name, rest;
};

static bool next_hop(struct hops *hops, struct str *item)
{
    do {
        while (hops->rest.len == 0) {
            if (hops->unread.count == 0)
                return false;
            const struct http_header *header = &hops->unread.items[--hops->unread.count];
            hops->rest = http_word_is(header->name, hops->name) ? header->value : STR("");
        }
        const char *comma = memrchr(hops->rest.ptr, ',', hops->rest.len);
        size_t start = comma ? (size_t)(comma + 1 - hops->rest.ptr) : 0;
        *item = str_trim((struct str){ hops->rest.ptr + start, hops->rest.len - start });
        hops->rest.len = comma ? start - 1 : 0;
    } while (item->len == 0);
    return true;
}

struct remote requester_address(struct requester *requester, const struct config *config)
{
    if (!requester)
        return (struct remote){ .kind = REMOTE_UNKNOWN };
    requester->is_address_used = true;
    struct remote address = *requester->peer;
    struct hops hops = { *requester->headers, .name = STR("x-forwarded-for") };
    for (struct str item; is_trusted(&address, config) && next_hop(&hops, &item);) {
        struct remote hop = remote_parse(item);
        /* What stands to the left of that is the client's own word. */
        if (hop.kind != REMOTE_IP)
            break;
        address = hop;
    }
    return address;
}

static struct str forwarded(const struct requester *requester, const struct config *config, struct str name)
{
    struct str item;
    struct hops hops = { *requester->headers, .name = name };
    return is_trusted(requester->peer, config) && next_hop(&hops, &item) ? item : STR("");
}

struct str requester_scheme(const struct requester *requester, const struct config *config)
{
    if (!requester)
        return (struct str){ 0 };
    struct str scheme = forwarded(requester, config, STR("x-forwarded-proto"));
    if (http_word_is(scheme, STR("http")) || http_word_is(scheme, STR("ws")))
        return STR("http");
    return config->tls.key.ptr || http_word_is(scheme, STR("https")) || http_word_is(scheme, STR("wss"))
               ? STR("https")
               : STR("http");
}

struct str requester_host(const struct requester *requester, const struct config *config)
{
    if (!requester)
        return (struct str){ 0 };
    struct str host = forwarded(requester, config, STR("x-forwarded-host"));
    return host.len > 0 ? host : http_headers_value(*requester->headers, STR("host"));
}
