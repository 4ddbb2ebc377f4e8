#include "net/remote.h"

#include <arpa/inet.h>

#include "base/buffer.h"
#include "net/socket.h"

enum { IP_BITS = 128, V4_OFFSET = 12, V4_BYTES = 4, NETWORK_BYTES = 8, MAX_PORT = 65535 };

static struct remote of_v4(struct in_addr address)
{
    struct remote remote = { .ip.s6_addr = { [10] = 0xff, 0xff }, .kind = REMOTE_IP };
    memcpy(remote.ip.s6_addr + V4_OFFSET, &address, V4_BYTES);
    return remote;
}

struct remote remote_of_socket(int fd)
{
    struct address address = { .length = sizeof address.local };
    if (getpeername(fd, &address.any, &address.length) != 0)
        return (struct remote){ .kind = REMOTE_UNKNOWN };
    if (address.any.sa_family == AF_INET)
        return of_v4(address.v4.sin_addr);
    return address.any.sa_family == AF_INET6 ? (struct remote){ address.v6.sin6_addr, REMOTE_IP }
                                             : (struct remote){ .kind = REMOTE_UNIX };
}

static struct remote parse_bare(struct str text)
{
    char copy[INET6_ADDRSTRLEN] = "";
    struct remote remote = { .kind = REMOTE_UNKNOWN };
    if (text.len == 0 || text.len >= sizeof copy || memchr(text.ptr, '\0', text.len))
        return remote;
    memcpy(copy, text.ptr, text.len);
    struct in_addr v4;
    if (inet_pton(AF_INET, copy, &v4) == 1)
        return of_v4(v4);
    remote.kind = inet_pton(AF_INET6, copy, &remote.ip) == 1 ? REMOTE_IP : REMOTE_UNKNOWN;
    return remote;
}

struct remote remote_parse(struct str text)
{
    struct remote remote = parse_bare(text);
    if (remote.kind == REMOTE_IP || text.len == 0)
        return remote;
    const char *colon = memrchr(text.ptr, ':', text.len);
    uint64_t port;
    if (colon && str_parse_decimal((struct str){ colon + 1, (size_t)(text.ptr + text.len - colon - 1) },
                                   MAX_PORT, &port))
        text.len = (size_t)(colon - text.ptr);
    if (str_starts_with(text, STR("[")) && str_ends_with(text, STR("]")))
        text = (struct str){ text.ptr + 1, text.len - 2 };
    return parse_bare(text);
}

struct str remote_format(const struct remote *remote, char room[INET6_ADDRSTRLEN])
{
    if (remote->kind != REMOTE_IP)
        return (struct str){ 0 };
    if (!IN6_IS_ADDR_V4MAPPED(&remote->ip))
        return str_from(inet_ntop(AF_INET6, &remote->ip, room, INET6_ADDRSTRLEN));
    /* `inet_ntop` goes through `sprintf`, which is slow for something that each line of the access log has.
     */
    char *end = room, digits[BUFFER_DECIMAL_BYTES];
    for (size_t i = V4_OFFSET; i < V4_OFFSET + V4_BYTES; i++) {
        end = str_copy(end, buffer_decimal(digits, remote->ip.s6_addr[i]));
        *end++ = '.';
    }
    *--end = '\0';
    return (struct str){ room, (size_t)(end - room) };
}

struct str remote_network(const struct remote *remote)
{
    const char *bytes = (const char *)remote->ip.s6_addr;
    if (remote->kind != REMOTE_IP)
        return STR("");
    return IN6_IS_ADDR_V4MAPPED(&remote->ip) ? (struct str){ bytes + V4_OFFSET, V4_BYTES }
                                             : (struct str){ bytes, NETWORK_BYTES };
}

bool remote_range_parse(struct str text, struct remote_range *range)
{
    *range = (struct remote_range){ .first.kind = REMOTE_UNIX };
    if (str_equal(text, STR("unix")))
        return true;
    struct str length = text;
    struct str address = str_cut(&length, '/');
    range->first = parse_bare(address);
    if (range->first.kind != REMOTE_IP)
        return false;
    unsigned most = memchr(address.ptr, ':', address.len) ? IP_BITS : 8 * V4_BYTES;
    uint64_t bits = most;
    if (address.len < text.len && !str_parse_decimal(length, most, &bits))
        return false;
    range->bits = (uint8_t)(IP_BITS - most + bits);
    return true;
}

bool remote_range_has(const struct remote_range *range, const struct remote *remote)
{
    const uint8_t *first = range->first.ip.s6_addr;
    unsigned whole = range->bits / 8;
    unsigned rest = range->bits % 8;
    return remote->kind == range->first.kind && memcmp(first, remote->ip.s6_addr, whole) == 0 &&
           (rest == 0 || (first[whole] ^ remote->ip.s6_addr[whole]) >> (8 - rest) == 0);
}
