/* How unlike two names are, for "Did you mean" hints. */
#ifndef BASE_EDIT_DISTANCE_H
#define BASE_EDIT_DISTANCE_H

#include "base/str.h"

enum { EDIT_DISTANCE_MAX_LENGTH = 128 };

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other,
 * ignoring letter case. Bytes past EDIT_DISTANCE_MAX_LENGTH are not looked at. */
size_t edit_distance(struct str a, struct str b);

#endif
