/* What is wrong with an input, and where. Positions are byte offsets until they are reported. */
#ifndef BASE_DIAG_H
#define BASE_DIAG_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/str.h"

struct buffer;

#define DIAG_NO_OFFSET SIZE_MAX

enum diag_kind {
    DIAG_INVALID,       /* the input breaks a rule */
    DIAG_LIMIT,         /* the input may be right, but is too large, deep or costly */
    DIAG_OUT_OF_MEMORY, /* not the input's fault */
};

struct diag {
    enum diag_kind kind;
    size_t offset;
    char message[768]; /* cut at a character boundary if it is longer */
};

struct diag_position {
    uint32_t line, column; /* from 1 */
};

/* Each fills `diag` and returns false. */
bool diag_fail(struct diag *diag, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool diag_vfail(struct diag *diag, size_t offset, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
bool diag_limit(struct diag *diag, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool diag_out_of_memory(struct diag *diag);

/* Lines end at LF, CR or CRLF. Columns count UTF-16 units, as editors and graphql-js do. */
struct diag_position diag_locate(struct str source, size_t offset);

/* Appends "file:line:column: message", then the line with a caret under the place. It is safe for a terminal.
 */
void diag_render(const struct diag *diag, const char *file, struct str source, struct buffer *out);

#endif
