#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/hash.h"
#include "base/utf8.h"

enum { READ_SIZE = 16 * 1024 };

static bool read_to_end(int fd, size_t max_bytes, struct buffer *out, struct diag *diag)
{
    while (out->len <= max_bytes) {
        if (!buffer_reserve(out, READ_SIZE))
            return diag_out_of_memory(diag);
        ssize_t count = read(fd, out->data + out->len, READ_SIZE);
        if (count == 0)
            return buffer_terminate(out) || diag_out_of_memory(diag);
        if (count > 0)
            out->len += (size_t)count;
        else if (errno != EINTR)
            return diag_fail(diag, DIAG_NO_OFFSET, "Cannot read the file: %m.");
    }
    return diag_limit(diag, DIAG_NO_OFFSET, "The file is larger than the limit of %zu bytes.", max_bytes);
}

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
}

bool file_read(const char *path, size_t max_bytes, struct buffer *out, struct diag *diag)
{
    /* Opening /dev/stdin fails when it is a socket, or a pipe that another user made. */
    if (is_standard_input(path))
        return read_to_end(STDIN_FILENO, max_bytes, out, diag);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return diag_fail(diag, DIAG_NO_OFFSET, "Cannot read the file: %m.");
    bool ok = read_to_end(fd, max_bytes, out, diag);
    close(fd);
    return ok;
}

/* No text in UTF-8 starts like this. */
static bool is_utf16(struct str bytes)
{
    return bytes.len >= 2 && (memchr(bytes.ptr, '\0', 2) || str_starts_with(bytes, STR("\xff\xfe")) ||
                              str_starts_with(bytes, STR("\xfe\xff")));
}

static bool convert_utf16(struct buffer *text, struct diag *diag)
{
    struct buffer converted = { .arena = text->arena };
    size_t left = text->len, room = 2 * left;
    if (!buffer_reserve(&converted, room))
        return diag_out_of_memory(diag);
    iconv_t converter = iconv_open("UTF-8", text->data[0] == '\0' ? "UTF-16BE" : "UTF-16");
    char *from = text->data, *to = converted.data;
    bool is_valid = (intptr_t)converter != -1 && iconv(converter, &from, &left, &to, &room) == 0;
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    converted.len = (size_t)(to - converted.data);
    buffer_free(text);
    *text = converted;
    return is_valid ||
           diag_fail(diag, DIAG_NO_OFFSET, "The file looks like UTF-16, but is damaged. Save it as UTF-8.");
}

bool file_decode_text(struct buffer *out, struct diag *diag)
{
    if (!buffer_terminate(out))
        return diag_out_of_memory(diag);
    if (is_utf16(buffer_str(out)) && !convert_utf16(out, diag))
        return false;
    buffer_drop_front(out, out->len - utf8_skip_mark(buffer_str(out)).len);
    const char *nul = memchr(out->data, '\0', out->len);
    if (nul)
        return diag_fail(diag, (size_t)(nul - out->data),
                         "The file is not text: it holds a NUL byte, as UTF-32 does. Save it as UTF-8.");
    return buffer_terminate(out) || diag_out_of_memory(diag);
}

bool file_read_text(const char *path, size_t max_bytes, struct buffer *out, struct diag *diag)
{
    return file_read(path, max_bytes, out, diag) && file_decode_text(out, diag);
}

bool file_is_same(const char *a, const char *b)
{
    struct stat first, second;
    return a && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool file_is_stream(const char *path)
{
    struct stat status;
    return is_standard_input(path) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

bool file_is_missing(const char *path)
{
    return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

bool file_write_all(int fd, struct str bytes)
{
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.ptr, bytes.len);
        if (written > 0)
            bytes = (struct str){ bytes.ptr + written, bytes.len - (size_t)written };
        else if (written < 0 && errno == EAGAIN)
            (void)poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (written == 0 || errno != EINTR)
            return false;
    }
    return true;
}

/* These two return false with errno set. */
static bool write_stream(const char *path, struct str bytes)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_written = file_write_all(fd, bytes);
    return close(fd) == 0 && is_written;
}

static bool replace(const char *path, struct str bytes)
{
    char resolved[PATH_MAX];
    char temporary[PATH_MAX + sizeof ".0123456789abcdef.new"];
    path = realpath(path, resolved) ? resolved : path; /* a link stays a link */
    errno = ENAMETOOLONG;
    if (snprintf(temporary, sizeof temporary, "%s.%" PRIx64 ".new", path, random_number()) >=
        (int)sizeof temporary)
        return false;
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return false;
    struct stat old;
    bool is_written = (stat(path, &old) != 0 || fchmod(fd, old.st_mode & ACCESSPERMS) == 0) &&
                      file_write_all(fd, bytes) && fsync(fd) == 0;
    if (close(fd) == 0 && is_written && rename(temporary, path) == 0)
        return true;
    int error = errno;
    (void)unlink(temporary);
    errno = error;
    return false;
}

bool file_write(const char *path, struct str bytes, struct diag *diag)
{
    return (file_is_stream(path) ? write_stream(path, bytes) : replace(path, bytes)) ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot write the file: %m.");
}
