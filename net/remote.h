/* IP addresses and their ranges, and the other end of a connection. */
#ifndef NET_REMOTE_H
#define NET_REMOTE_H

#include <netinet/in.h>
#include <stdint.h>

#include "base/str.h"

enum remote_kind { REMOTE_UNKNOWN, REMOTE_IP, REMOTE_UNIX };

struct remote {
    struct in6_addr ip; /* an IPv4 address is mapped */
    uint8_t kind;       /* an enum remote_kind */
};

struct remote_range {
    struct remote first;
    uint8_t bits;
};

struct remote remote_of_socket(int fd);

/* Takes an IP address as proxies write one: perhaps in brackets, and perhaps with a port. REMOTE_UNKNOWN for
 * any other text. */
struct remote remote_parse(struct str text);

/* `ptr` is NULL unless it has an IP address. */
struct str remote_format(const struct remote *remote, char room[INET6_ADDRSTRLEN]);

/* The bytes that one subscriber cannot choose: an IPv4 address, or the first half of an IPv6 address. Empty
 * unless it has one. */
struct str remote_network(const struct remote *remote);

/* Takes "10.0.0.0/8", "::1" or "unix". */
bool remote_range_parse(struct str text, struct remote_range *range);
bool remote_range_has(const struct remote_range *range, const struct remote *remote);

#endif
