/* A fast hash under a key drawn as the process starts, so that input cannot be made to collide.
 * Values differ between runs: never store one, nor let output depend on their order. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <stdint.h>

#include "base/str.h"

/* `seed` chains hashes, or tells apart equal bytes of different meaning. */
uint64_t hash_bytes(struct str bytes, uint64_t seed);

#endif
