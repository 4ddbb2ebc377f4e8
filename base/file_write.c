#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/diag.h"

/* These three return false with errno set. */
static bool write_all(int fd, struct str bytes)
{
    for (size_t done = 0; done < bytes.len;) {
        ssize_t count = write(fd, bytes.ptr + done, bytes.len - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool write_stream(const char *path, struct str bytes)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_written = write_all(fd, bytes);
    return close(fd) == 0 && is_written;
}

static bool replace(const char *path, struct str bytes)
{
    char resolved[PATH_MAX];
    char temporary[PATH_MAX + sizeof ".4294967295.new"];
    path = realpath(path, resolved) ? resolved : path; /* a link stays a link */
    errno = ENAMETOOLONG;
    if (snprintf(temporary, sizeof temporary, "%s.%u.new", path, (unsigned)getpid()) >= (int)sizeof temporary)
        return false;
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return false;
    struct stat old;
    bool is_written = (stat(path, &old) != 0 || fchmod(fd, old.st_mode & ACCESSPERMS) == 0) &&
                      write_all(fd, bytes) && fsync(fd) == 0;
    if (close(fd) == 0 && is_written && rename(temporary, path) == 0)
        return true;
    int error = errno;
    (void)unlink(temporary);
    errno = error;
    return false;
}

bool file_write(const char *path, struct str bytes, struct diag *diag)
{
    char words[128];
    return (file_is_stream(path) ? write_stream(path, bytes) : replace(path, bytes)) ||
           diag_fail(diag, DIAG_NO_OFFSET, "Cannot write the file: %s.",
                     strerror_r(errno, words, sizeof words));
}
