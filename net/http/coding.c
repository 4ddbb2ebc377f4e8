#include "net/http/coding.h"

#include <brotli/decode.h>
#include <isa-l/igzip_lib.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
    ZLIB_WINDOW = 15,
    GZIP_WINDOW = 16 + ZLIB_WINDOW,
    LEVEL = 1, /* ISA-L's level 0 has fixed codes: it saves a tenth of the time on JSON, and adds a sixth to
                  the size */
    ZSTD_MAX_WINDOW_BITS = 23, /* RFC 9659 */
    DEFLATE_ENCODER_BYTES = 256 * 1024,
    ZSTD_ENCODER_BYTES = 1344 * 1024, /* about what the library holds for a large body */
    BROTLI_MAX_TABLE_BYTES = 2 * 1024 * 1024,
    MIN_STEP = 8 * 1024,
    MAX_STEP = 1024 * 1024,
};

/* ISA-L deflates four to six times as fast as zlib's fastest level, and to the same size. */
struct encoder {
    ZSTD_CCtx *zstd; /* if it is set, there is nothing else */
    size_t size;
    struct isal_zstream deflate[]; /* one, and the rest of the block is its working memory */
};

static const struct str names[] = {
    [CODING_IDENTITY] = STR_INIT("identity"), [CODING_GZIP] = STR_INIT("gzip"),
    [CODING_DEFLATE] = STR_INIT("deflate"),   [CODING_ZSTD] = STR_INIT("zstd"),
    [CODING_BROTLI] = STR_INIT("br"),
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

/* Each thread keeps one of zstd's contexts, since making one costs more than compressing a usual body. A key,
 * and not a thread-local variable, so that it is freed when the thread ends. */
static pthread_key_t spare_zstd;

static void free_zstd(void *context)
{
    ZSTD_freeCCtx(context);
}

__attribute__((constructor)) static void make_spare_key(void)
{
    (void)pthread_key_create(&spare_zstd, free_zstd);
}

/* NULL if memory ran out. */
static ZSTD_CCtx *take_zstd(void)
{
    if (!memory_charge(ZSTD_ENCODER_BYTES))
        return NULL;
    ZSTD_CCtx *context = pthread_getspecific(spare_zstd);
    (void)pthread_setspecific(spare_zstd, NULL);
    if (!context && !(context = ZSTD_createCCtx())) {
        memory_refund(ZSTD_ENCODER_BYTES);
        return NULL;
    }
    (void)ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
    (void)ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    return context;
}

struct encoder *encoder_take(enum coding coding)
{
    size_t size = coding == CODING_ZSTD ? sizeof(struct encoder) : DEFLATE_ENCODER_BYTES;
    struct encoder *encoder = memory_take_block(&size);
    if (!encoder)
        return NULL;
    *encoder = (struct encoder){ coding == CODING_ZSTD ? take_zstd() : NULL, size };
    if (coding == CODING_ZSTD && !encoder->zstd) {
        encoder_release(encoder);
        return NULL;
    }
    if (coding != CODING_ZSTD) {
        struct isal_zstream *stream = encoder->deflate;
        isal_deflate_init(stream);
        stream->gzip_flag = coding == CODING_GZIP ? IGZIP_GZIP : IGZIP_ZLIB;
        stream->level = LEVEL;
        stream->level_buf = (uint8_t *)(stream + 1);
        stream->level_buf_size = (uint32_t)(size - sizeof *encoder - sizeof *stream);
    }
    return encoder;
}

void encoder_release(struct encoder *encoder)
{
    if (!encoder)
        return;
    if (encoder->zstd) {
        memory_refund(ZSTD_ENCODER_BYTES);
        if (pthread_getspecific(spare_zstd) || pthread_setspecific(spare_zstd, encoder->zstd) != 0)
            ZSTD_freeCCtx(encoder->zstd);
    }
    memory_give_block(encoder, encoder->size);
}

static bool write_deflate(struct isal_zstream *stream, struct str input, enum encoder_flush flush,
                          struct buffer *output)
{
    stream->next_in = (uint8_t *)str_bytes(input);
    stream->avail_in = (uint32_t)input.len;
    stream->flush = flush == ENCODER_FLUSH ? SYNC_FLUSH : NO_FLUSH;
    stream->end_of_stream = flush == ENCODER_END;
    while (input.len <= UINT32_MAX && buffer_reserve(output, MIN_STEP)) {
        uint32_t room = (uint32_t)MIN(output->capacity - output->len, MAX_STEP);
        stream->next_out = (uint8_t *)output->data + output->len;
        stream->avail_out = room;
        if (isal_deflate(stream) != COMP_OK)
            return false;
        output->len += room - stream->avail_out;
        if (flush == ENCODER_END ? stream->internal_state.state == ZSTATE_END
                                 : stream->avail_in == 0 && stream->avail_out > 0)
            return true;
    }
    return false;
}

static bool write_zstd(ZSTD_CCtx *context, struct str input, enum encoder_flush flush, struct buffer *output)
{
    static const ZSTD_EndDirective directives[] = { ZSTD_e_continue, ZSTD_e_flush, ZSTD_e_end };
    ZSTD_inBuffer from = { str_bytes(input), input.len, 0 };
    /* With room for the worst case, zstd compresses a whole body in place, and not through its buffers. */
    size_t room = input.len < MAX_STEP ? ZSTD_compressBound(input.len) : MAX_STEP;
    while (buffer_reserve(output, room)) {
        ZSTD_outBuffer to = { output->data, output->capacity, output->len };
        size_t pending = ZSTD_compressStream2(context, &to, &from, directives[flush]);
        output->len = to.pos;
        if (ZSTD_isError(pending) || (flush == ENCODER_HOLD ? from.pos == from.size : pending == 0))
            return !ZSTD_isError(pending);
    }
    return false;
}

bool encoder_write(struct encoder *encoder, struct str input, enum encoder_flush flush, struct buffer *output)
{
    return encoder->zstd ? write_zstd(encoder->zstd, input, flush, output)
                         : write_deflate(encoder->deflate, input, flush, output);
}

bool coding_compress(enum coding coding, struct str input, struct buffer *output)
{
    struct encoder *encoder = encoder_take(coding);
    bool is_done = encoder && encoder_write(encoder, input, ENCODER_END, output);
    encoder_release(encoder);
    return is_done;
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

/* Brotli fills its window, of up to 16 MiB, before it gives any output. It sizes that at less than twice the
 * output that is announced, so a request for more shows a body that is too large before the work is done. */
struct brotli_bound {
    size_t max_bytes;
    bool is_passed;
};

static void *allocate_within(void *context, size_t size)
{
    struct brotli_bound *bound = context;
    bound->is_passed |=
        size > BROTLI_MAX_TABLE_BYTES && (size - BROTLI_MAX_TABLE_BYTES) / 2 > bound->max_bytes;
    return bound->is_passed ? NULL : malloc(size);
}

static void release_within(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static enum coding_result run_brotli(BrotliDecoderState *state, struct str input, size_t max_bytes,
                                     struct buffer *output)
{
    const uint8_t *from = (const uint8_t *)input.ptr;
    BrotliDecoderResult status;
    do {
        size_t room = make_room(output, max_bytes);
        if (room == 0)
            return CODING_OUT_OF_MEMORY;
        uint8_t *to = (uint8_t *)output->data + output->len;
        status = BrotliDecoderDecompressStream(state, &input.len, &from, &room, &to, NULL);
        output->len = (size_t)((char *)to - output->data);
        if (output->len > max_bytes)
            return CODING_TOO_LARGE;
    } while (status == BROTLI_DECODER_RESULT_NEEDS_MORE_OUTPUT);
    return status == BROTLI_DECODER_RESULT_SUCCESS && input.len == 0 ? CODING_DONE : CODING_CORRUPT;
}

static enum coding_result decompress_brotli(struct str input, size_t max_bytes, struct buffer *output)
{
    struct brotli_bound bound = { .max_bytes = max_bytes };
    BrotliDecoderState *state = BrotliDecoderCreateInstance(allocate_within, release_within, &bound);
    if (!state)
        return CODING_OUT_OF_MEMORY;
    enum coding_result result = run_brotli(state, input, max_bytes, output);
    BrotliDecoderDestroyInstance(state);
    return bound.is_passed ? CODING_TOO_LARGE : result;
}

enum coding_result coding_decompress(enum coding coding, struct str input, size_t max_bytes,
                                     struct buffer *output)
{
    if (coding == CODING_BROTLI)
        return decompress_brotli(input, max_bytes, output);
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
