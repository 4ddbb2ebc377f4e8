#include "net/server/http2_session.h"

#include <stdalign.h>

#include "net/server/http2_input.h"
#include "net/server/http2_output.h"

enum {
    /* A body is read whole in any case, so small windows would only slow it down. */
    STREAM_WINDOW_BYTES = 1024 * 1024,
    CONNECTION_WINDOW_BYTES = 4 * STREAM_WINDOW_BYTES,
    FRAME_BYTES = 16 * 1024,
    SPARE_CONTINUATIONS = 8,
    MAX_RESPONSE_HEAD_BYTES = 1024 * 1024,
    /* What a request needs is smaller, and is recycled. The larger parts last as long as the connection. */
    MAX_RECYCLED_BYTES = 2048,
};

/* nghttp2 frees without a size. */
struct allocation {
    alignas(max_align_t) size_t size; /* with this header */
};

static void *allocate(size_t size, void *unused)
{
    (void)unused;
    if (size > SIZE_MAX / 2)
        return NULL;
    size += sizeof(struct allocation);
    memory_begin_overdraft();
    struct allocation *allocation =
        size <= MAX_RECYCLED_BYTES ? memory_take_block(&size) : memory_alloc(size);
    memory_end_overdraft();
    if (!allocation)
        return NULL;
    allocation->size = size;
    return allocation + 1;
}

static void release(void *memory, void *unused)
{
    (void)unused;
    if (!memory)
        return;
    struct allocation *allocation = (struct allocation *)memory - 1;
    if (allocation->size <= MAX_RECYCLED_BYTES)
        memory_give_block(allocation, allocation->size);
    else
        memory_free(allocation, allocation->size);
}

static void *allocate_zeroed(size_t count, size_t item_size, void *unused)
{
    size_t size;
    void *memory = __builtin_mul_overflow(count, item_size, &size) ? NULL : allocate(size, unused);
    return memory ? memset(memory, 0, size) : NULL;
}

static void *reallocate(void *old, size_t size, void *unused)
{
    void *memory = allocate(size, unused);
    if (memory && old) {
        size_t old_size = ((struct allocation *)old - 1)->size - sizeof(struct allocation);
        memcpy(memory, old, old_size < size ? old_size : size);
        release(old, unused);
    }
    return memory;
}

static bool make_session(struct http2_connection *connection)
{
    nghttp2_mem allocator = { NULL, allocate, release, allocate_zeroed, reallocate };
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        http2_set_input_callbacks(callbacks);
        http2_set_output_callbacks(callbacks);
        nghttp2_option_set_no_closed_streams(options, 1);
        nghttp2_option_set_max_send_header_block_length(options, MAX_RESPONSE_HEAD_BYTES);
        nghttp2_option_set_max_continuations(options, SPARE_CONTINUATIONS +
                                                          connection->max_header_bytes / FRAME_BYTES);
        if (nghttp2_session_server_new3(&session, callbacks, connection, options, &allocator) == 0)
            connection->session = session;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return connection->session != NULL;
}

bool http2_start_session(struct http2_connection *connection, const struct http_server_limits *limits)
{
    connection->max_streams = limits->max_streams;
    connection->max_header_bytes = limits->max_header_list_bytes;
    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, connection->max_streams },
        { NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)connection->max_header_bytes },
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW_BYTES },
    };
    return make_session(connection) &&
           nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) ==
               0 &&
           nghttp2_session_set_local_window_size(connection->session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW_BYTES) == 0;
}
