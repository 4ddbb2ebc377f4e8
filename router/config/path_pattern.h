/* The path of the GraphQL endpoint, in the forms of Apollo Router 1 and 2. A segment "{name}" or ":name"
 * stands for any one segment, and a last segment "*", "*name" or "{*name}" for the rest of the path. */
#ifndef ROUTER_CONFIG_PATH_PATTERN_H
#define ROUTER_CONFIG_PATH_PATTERN_H

#include "base/str.h"

/* A pattern starts with a slash. */
bool path_pattern_is_valid(struct str pattern);
bool path_pattern_matches(struct str pattern, struct str path);

#endif
