/* Reads whole files, pipes and devices, up to a bound, and writes them. These calls block. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/str.h"

struct buffer;
struct diag;

/* Fills the empty buffer `out` with the file's bytes, and terminates it. The path "-" is standard input.
 * Returns false with `diag` filled; its message gives the cause, and leaves naming the file to the caller.
 * The caller frees `out` either way. */
bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct diag *diag);

/* The same for text as editors and shells save it: a byte order mark is dropped, and UTF-16 becomes UTF-8.
 * Line ends stay as they are. UTF-32 and files with a NUL are refused. */
bool file_read_text(const char *path, size_t max_bytes, struct buffer *out, struct diag *diag);

/* What `file_read_text` does to the bytes that it has read. */
bool file_decode_text(struct buffer *out, struct diag *diag);

/* Replaces the file in one step, so that a reader, or a failure, leaves the old content or the new. The path
 * "-" is standard output. Fails as `file_read` does. */
bool file_write(const char *path, struct str bytes, struct diag *diag);

/* Waits for room, even on a non-blocking descriptor. False with errno set. */
bool file_write_all(int fd, struct str bytes);

/* Whether both paths lead to one regular file. `a` may be NULL. */
bool file_is_same(const char *a, const char *b);

/* True for standard input, pipes and devices, which may block, and cannot be read again. */
bool file_is_stream(const char *path);

/* True if nothing has that name, as opposed to something that cannot be read. */
bool file_is_missing(const char *path);

#endif
