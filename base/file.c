#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/utf8.h"

enum { READ_SIZE = 16 * 1024 };

enum encoding { ENCODING_UTF8, ENCODING_UTF16_LITTLE, ENCODING_UTF16_BIG, ENCODING_UTF32 };

static bool fail_with_errno(struct diag *diag)
{
    char words[128];
    return diag_fail(diag, DIAG_NO_OFFSET, "Cannot read the file: %s.",
                     strerror_r(errno, words, sizeof words));
}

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
            return fail_with_errno(diag);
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
        return fail_with_errno(diag);
    bool ok = read_to_end(fd, max_bytes, out, diag);
    close(fd);
    return ok;
}

/* Without a byte order mark, an ASCII first character gives UTF-16 away. */
static enum encoding detect_encoding(struct str bytes)
{
    if (str_starts_with(bytes, STR("\xff\xfe\0\0")) || str_starts_with(bytes, STR("\0\0\xfe\xff")))
        return ENCODING_UTF32;
    if (bytes.len < 2)
        return ENCODING_UTF8;
    if (str_starts_with(bytes, STR("\xff\xfe")) || (bytes.ptr[0] != '\0' && bytes.ptr[1] == '\0'))
        return ENCODING_UTF16_LITTLE;
    if (str_starts_with(bytes, STR("\xfe\xff")) || (bytes.ptr[0] == '\0' && bytes.ptr[1] != '\0'))
        return ENCODING_UTF16_BIG;
    return ENCODING_UTF8;
}

static uint32_t unit_at(struct str bytes, size_t offset, bool is_big_endian)
{
    uint32_t first = (uint8_t)bytes.ptr[offset];
    uint32_t second = (uint8_t)bytes.ptr[offset + 1];
    return is_big_endian ? first << 8 | second : second << 8 | first;
}

static bool append_utf16(struct str bytes, bool is_big_endian, struct buffer *out)
{
    if (bytes.len % 2 != 0)
        return false;
    for (size_t i = 0; i < bytes.len; i += 2) {
        uint32_t code = unit_at(bytes, i, is_big_endian);
        if (code >= 0xd800 && code <= 0xdfff) {
            i += 2;
            uint32_t low = i < bytes.len ? unit_at(bytes, i, is_big_endian) : 0;
            if (code > 0xdbff || low < 0xdc00 || low > 0xdfff)
                return false;
            code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        }
        char encoded[4];
        buffer_append(out, (struct str){ encoded, utf8_encode(code, encoded) });
    }
    return true;
}

static bool convert_utf16(struct buffer *text, bool is_big_endian, struct diag *diag)
{
    struct buffer converted = { .arena = text->arena };
    bool is_valid = append_utf16(buffer_str(text), is_big_endian, &converted);
    buffer_free(text);
    *text = converted;
    if (!is_valid)
        return diag_fail(diag, DIAG_NO_OFFSET,
                         "The file looks like UTF-16, but is damaged. Save it as UTF-8.");
    return buffer_terminate(text) || diag_out_of_memory(diag);
}

bool file_decode_text(struct buffer *out, struct diag *diag)
{
    if (!buffer_terminate(out))
        return diag_out_of_memory(diag);
    enum encoding encoding = detect_encoding(buffer_str(out));
    if (encoding == ENCODING_UTF32)
        return diag_fail(diag, DIAG_NO_OFFSET, "The file is UTF-32. Save it as UTF-8.");
    if (encoding != ENCODING_UTF8 && !convert_utf16(out, encoding == ENCODING_UTF16_BIG, diag))
        return false;

    const struct str byte_order_mark = STR("\xef\xbb\xbf");
    if (str_starts_with(buffer_str(out), byte_order_mark))
        buffer_drop_front(out, byte_order_mark.len);
    const char *nul = memchr(out->data, '\0', out->len);
    if (nul)
        return diag_fail(diag, (size_t)(nul - out->data), "The file is not text: it holds a NUL byte.");
    return buffer_terminate(out) || diag_out_of_memory(diag);
}

bool file_read_text(const char *path, size_t max_bytes, struct buffer *out, struct diag *diag)
{
    return file_read(path, max_bytes, out, diag) && file_decode_text(out, diag);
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
