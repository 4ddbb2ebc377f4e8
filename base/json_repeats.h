/* Rids JSON of repeated keys, which strict parsers refuse and others read in different ways. */
#ifndef BASE_JSON_REPEATS_H
#define BASE_JSON_REPEATS_H

#include "base/str.h"

struct arena;

/* `json` is valid and padded. Of an object's members with equal keys, the last stays. The result is `json`
 * itself if nothing repeats, and otherwise padded text in the arena. `ptr` is NULL, and the arena has failed,
 * if memory ran out. */
struct str json_drop_repeats(struct arena *arena, struct str json);

#endif
