/* What header rules know about names. All functions ignore letter case. */
#ifndef NET_HTTP_HEADER_NAMES_H
#define NET_HTTP_HEADER_NAMES_H

#include "base/str.h"

struct arena;
struct diag;

enum header_direction { HEADERS_TO_SUBGRAPH, HEADERS_TO_CLIENT };

/* Equal once `_` is read as `-`. CGI-style servers such as Starman and Puma cannot tell such names apart. */
bool header_names_are_twins(struct str a, struct str b);

/* Hop-by-hop, or written by the router to describe its own message. No rule can set one. */
bool header_is_reserved(struct str name);

/* Whether a pattern may pass it on, underscores aside. What is not reserved can still be propagated by name.
 */
bool header_may_pass_by_pattern(struct str name, enum header_direction direction);

/* Runs under a guard. */
struct str header_name_in_lower_case(struct arena *arena, struct str name);

/* Regular expressions over names and origins match anywhere unless anchored. A pattern is immutable, and any
 * thread may match it. */
struct header_pattern;

enum { HEADER_PATTERN_MAX_NAME_BYTES = 256 };

enum header_match {
    HEADER_NO_MATCH,
    HEADER_MATCH,
    HEADER_MATCH_UNDECIDED, /* the name is too long, or matching it too costly */
};

/* The pattern lives in `arena`, and needs no freeing. Returns NULL with `diag` filled. Needs no guard. */
const struct header_pattern *header_pattern_compile(struct arena *arena, struct str source,
                                                    struct diag *diag);

/* Takes bounded time, and no heap memory. */
enum header_match header_pattern_match(const struct header_pattern *pattern, struct str name);

/* The same, but true only if the pattern matches all of `text`, whatever anchors it has. */
bool header_pattern_matches_whole(const struct header_pattern *pattern, struct str text);

#endif
