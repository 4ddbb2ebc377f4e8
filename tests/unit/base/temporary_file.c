#include "tests/unit/base/temporary_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct temporary_file temporary_file_with(struct str content)
{
    struct temporary_file file = { .fd = memfd_create("test", MFD_CLOEXEC) };
    if (write(file.fd, content.ptr, content.len) != (ssize_t)content.len)
        abort();
    (void)snprintf(file.path, sizeof file.path, "/dev/fd/%d", file.fd);
    return file;
}
