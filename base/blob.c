#include "base/blob.h"

static _Thread_local char this_thread;

struct blob *blob_from(struct buffer *buffer, size_t offset)
{
    size_t size = sizeof(struct blob);
    struct blob *blob = buffer_terminate(buffer) ? memory_take_block(&size) : NULL;
    if (!blob) {
        buffer_free(buffer);
        return NULL;
    }
    blob->bytes = (struct str){ buffer->data + offset, buffer->len - offset };
    blob->storage = *buffer;
    blob->home = &this_thread;
    atomic_init(&blob->references, 1);
    *buffer = (struct buffer){ 0 };
    return blob;
}

void blob_retain(struct blob *blob)
{
    atomic_fetch_add_explicit(&blob->references, 1, memory_order_relaxed);
}

void blob_release(struct blob *blob)
{
    /* The last holder has no one to race with. */
    if (!blob || (atomic_load_explicit(&blob->references, memory_order_acquire) > 1 &&
                  atomic_fetch_sub_explicit(&blob->references, 1, memory_order_acq_rel) > 1))
        return;
    /* Recycled on another thread than the one that takes them, blocks would only pile up. */
    if (blob->home != &this_thread) {
        memory_free_block(blob->storage.data, blob->storage.capacity + BUFFER_PADDING);
        memory_free_block(blob, sizeof *blob);
        return;
    }
    buffer_free(&blob->storage);
    memory_give_block(blob, sizeof *blob);
}
