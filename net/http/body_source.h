/* A request's body that is too long for memory, and is read piece by piece as the connection takes it.
 *
 * Threads: any thread may read, retain and release. */
#ifndef NET_HTTP_BODY_SOURCE_H
#define NET_HTTP_BODY_SOURCE_H

#include <stdatomic.h>

#include "base/digest.h"

struct body_source {
    uint64_t length;
    /* Fills `to` with bytes that lie within the length. False, with errno set, on failure. */
    bool (*read)(struct body_source *source, uint64_t offset, char *to, size_t count);
    void (*destroy)(struct body_source *source);
    atomic_uint references;
    _Atomic uint64_t read_ms; /* when it was last read, on the loops' clock; 0 before that */
    struct digest digest;     /* of all its bytes, if it is to be signed */
};

/* Both accept NULL. */
static inline void body_source_retain(struct body_source *source)
{
    if (source)
        source->references++;
}

static inline void body_source_release(struct body_source *source)
{
    if (source && --source->references == 0)
        source->destroy(source);
}

/* For how long it has gone on being read after `since_ms`. Time-outs leave that out. */
static inline uint64_t body_source_progress_ms(const struct body_source *source, uint64_t since_ms)
{
    uint64_t read_ms = source ? source->read_ms : 0;
    return read_ms > since_ms ? read_ms - since_ms : 0;
}

#endif
