/* Immutable, reference-counted bytes: a subgraph's answer, which several requests may share and which may
 * outlive the one that asked for it.
 *
 * Threads: any thread may retain and release. */
#ifndef BASE_BLOB_H
#define BASE_BLOB_H

#include <stdatomic.h>

#include "base/buffer.h"

struct blob {
    struct str bytes; /* followed by BUFFER_PADDING zero bytes */
    struct buffer storage;
    atomic_uint references;
    const void *home; /* tells the thread that made it */
};

/* Takes over the memory of `buffer`, which is not an arena's, and leaves it empty. The blob's bytes are
 * those from `offset` on. Returns one reference, or NULL if memory ran out, now or earlier. */
struct blob *blob_from(struct buffer *buffer, size_t offset);

void blob_retain(struct blob *blob);
void blob_release(struct blob *blob); /* Accepts NULL. */

#endif
