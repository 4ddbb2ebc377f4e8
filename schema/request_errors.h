/* Errors that refuse a request before it runs. */
#ifndef SCHEMA_REQUEST_ERRORS_H
#define SCHEMA_REQUEST_ERRORS_H

#include <stdint.h>

#include "base/str.h"

struct arena;
struct buffer;

struct request_error {
    const char *code; /* for `extensions.code` */
    struct str message;
    uint32_t *offsets; /* into the document */
    uint32_t offset_count;
    struct request_error *next;
};

/* Set `arena`, which is to hold the errors, and leave the rest zero. */
struct request_errors {
    struct arena *arena;
    struct request_error *first, *last;
    uint32_t count;
    bool out_of_memory; /* the request was not judged; the list may be empty */
};

/* Needs no guard. `offset` may be DIAG_NO_OFFSET. */
void request_errors_add(struct request_errors *errors, const char *code, size_t offset, const char *format,
                        ...) __attribute__((format(printf, 4, 5)));

/* Appends the response, `{"errors":[...]}`, with lines and columns found in `document`. */
void request_errors_write(const struct request_errors *errors, struct str document, struct buffer *out);

#endif
