#include "net/client/coding.h"

#include <limits.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    ZLIB_WINDOW = 15,
    GZIP_WINDOW = 16 + ZLIB_WINDOW,
    ZLIB_MEMORY_LEVEL = 8,
    FASTEST_LEVEL = 1,
    ZSTD_MAX_WINDOW_BITS = 23, /* RFC 9659 */
    MIN_STEP = 8 * 1024,
    MAX_STEP = 1024 * 1024,
};

static const struct str names[] = {
    [CODING_IDENTITY] = STR_INIT("identity"),
    [CODING_GZIP] = STR_INIT("gzip"),
    [CODING_DEFLATE] = STR_INIT("deflate"),
    [CODING_ZSTD] = STR_INIT("zstd"),
};

struct str coding_name(enum coding coding)
{
    return names[coding];
}

bool coding_parse(struct str name, enum coding *coding)
{
    if (name.len == 0)
        name = names[CODING_IDENTITY];
    else if (str_equal_ignoring_case(name, STR("x-gzip")))
        name = names[CODING_GZIP];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (str_equal_ignoring_case(name, names[i])) {
            *coding = (enum coding)i;
            return true;
        }
    }
    return false;
}

static bool compress_zlib(int window, struct str input, struct buffer *output)
{
    z_stream stream = { .next_in = (const Bytef *)input.ptr, .avail_in = (uInt)input.len };
    if (input.len > INT_MAX || deflateInit2(&stream, FASTEST_LEVEL, Z_DEFLATED, window, ZLIB_MEMORY_LEVEL,
                                            Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    stream.avail_out = (uInt)deflateBound(&stream, input.len);
    bool is_done = buffer_reserve(output, stream.avail_out);
    stream.next_out = (Bytef *)output->data;
    is_done = is_done && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    output->len = stream.total_out;
    deflateEnd(&stream);
    return is_done;
}

static bool compress_zstd(struct str input, struct buffer *output)
{
    if (!buffer_reserve(output, ZSTD_compressBound(input.len)))
        return false;
    size_t length = ZSTD_compress(output->data, output->capacity, input.ptr, input.len, FASTEST_LEVEL);
    output->len = ZSTD_isError(length) ? 0 : length;
    return !ZSTD_isError(length);
}

bool coding_compress(enum coding coding, struct str input, struct buffer *output)
{
    if (coding == CODING_ZSTD)
        return compress_zstd(input, output);
    return compress_zlib(coding == CODING_GZIP ? GZIP_WINDOW : ZLIB_WINDOW, input, output);
}

/* Room for the next step, which may pass the limit by one byte; 0 if memory ran out. */
static size_t make_room(struct buffer *output, size_t max_bytes)
{
    size_t allowed = max_bytes - output->len + 1;
    if (!buffer_reserve(output, allowed < MIN_STEP ? allowed : MIN_STEP))
        return 0;
    size_t room = output->capacity - output->len;
    room = room < MAX_STEP ? room : MAX_STEP;
    return room < allowed ? room : allowed;
}

static enum coding_result run_inflate(z_stream *stream, size_t max_bytes, struct buffer *output)
{
    for (;;) {
        size_t room = make_room(output, max_bytes);
        if (room == 0)
            return CODING_OUT_OF_MEMORY;
        stream->next_out = (Bytef *)output->data + output->len;
        stream->avail_out = (uInt)room;
        int status = inflate(stream, Z_NO_FLUSH);
        output->len += room - stream->avail_out;
        if (output->len > max_bytes)
            return CODING_TOO_LARGE;
        if (status == Z_STREAM_END && stream->avail_in == 0)
            return CODING_DONE;
        /* Several gzip members make one body. */
        if (status == Z_STREAM_END)
            status = inflateReset(stream);
        if (status != Z_OK)
            return status == Z_MEM_ERROR ? CODING_OUT_OF_MEMORY : CODING_CORRUPT;
    }
}

/* Some servers send "deflate" without the zlib wrapper that RFC 9110 asks for. */
static bool has_zlib_wrapper(struct str input)
{
    const unsigned char *bytes = (const unsigned char *)input.ptr;
    return input.len >= 2 && (bytes[0] & 15) == Z_DEFLATED && (bytes[0] << 8 | bytes[1]) % 31 == 0;
}

static enum coding_result decompress_zlib(enum coding coding, struct str input, size_t max_bytes,
                                          struct buffer *output)
{
    if (input.len > UINT_MAX)
        return CODING_TOO_LARGE;
    int window = coding == CODING_GZIP ? GZIP_WINDOW : has_zlib_wrapper(input) ? ZLIB_WINDOW : -ZLIB_WINDOW;
    z_stream stream = { .next_in = (const Bytef *)input.ptr, .avail_in = (uInt)input.len };
    if (inflateInit2(&stream, window) != Z_OK)
        return CODING_OUT_OF_MEMORY;
    enum coding_result result = run_inflate(&stream, max_bytes, output);
    inflateEnd(&stream);
    return result;
}

static enum coding_result run_zstd(ZSTD_DCtx *context, struct str input, size_t max_bytes,
                                   struct buffer *output)
{
    ZSTD_inBuffer from = { input.ptr, input.len, 0 };
    for (;;) {
        size_t room = make_room(output, max_bytes);
        if (room == 0)
            return CODING_OUT_OF_MEMORY;
        ZSTD_outBuffer to = { output->data + output->len, room, 0 };
        size_t pending = ZSTD_decompressStream(context, &to, &from);
        output->len += to.pos;
        if (ZSTD_isError(pending))
            return CODING_CORRUPT;
        if (output->len > max_bytes)
            return CODING_TOO_LARGE;
        if (from.pos == from.size && pending == 0)
            return CODING_DONE;
        if (from.pos == from.size && to.pos < to.size)
            return CODING_CORRUPT;
    }
}

enum coding_result coding_decompress(enum coding coding, struct str input, size_t max_bytes,
                                     struct buffer *output)
{
    if (coding != CODING_ZSTD)
        return decompress_zlib(coding, input, max_bytes, output);
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return CODING_OUT_OF_MEMORY;
    (void)ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_BITS);
    enum coding_result result = run_zstd(context, input, max_bytes, output);
    ZSTD_freeDCtx(context);
    return result;
}
