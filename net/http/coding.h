/* HTTP content codings. */
#ifndef NET_HTTP_CODING_H
#define NET_HTTP_CODING_H

#include "base/buffer.h"

/* The config lists its words in this order. */
enum coding { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE, CODING_ZSTD, CODING_BROTLI };

enum coding_result { CODING_DONE, CODING_CORRUPT, CODING_TOO_LARGE, CODING_OUT_OF_MEMORY };

struct str coding_name(enum coding coding);
/* Reads a Content-Encoding. False if it is none of the above. */
bool coding_parse(struct str name, enum coding *coding);

/* These two append to an empty buffer, and do not take CODING_IDENTITY. The first fails only for lack of
 * memory. Only the second takes CODING_BROTLI. */
bool coding_compress(enum coding coding, struct str input, struct buffer *output);
enum coding_result coding_decompress(enum coding coding, struct str input, size_t max_bytes,
                                     struct buffer *output);

/* Compresses one body, in as many pieces as it has. */
struct encoder;

enum encoder_flush {
    ENCODER_HOLD,  /* more follows, so some output may wait for it */
    ENCODER_FLUSH, /* all input so far can be read back */
    ENCODER_END,
};

/* Not for CODING_IDENTITY or CODING_BROTLI. NULL if memory ran out. */
struct encoder *encoder_take(enum coding coding);
/* Appends to the output. False if memory ran out; the body cannot then go on. */
bool encoder_write(struct encoder *encoder, struct str input, enum encoder_flush flush,
                   struct buffer *output);
void encoder_release(struct encoder *encoder); /* Accepts NULL. */

#endif
