/* A file in memory, with a path, that is gone once `fd` is closed. */
#ifndef TESTS_UNIT_BASE_TEMPORARY_FILE_H
#define TESTS_UNIT_BASE_TEMPORARY_FILE_H

#include "base/str.h"

struct temporary_file {
    int fd;
    char path[32];
};

struct temporary_file temporary_file_with(struct str content);

#endif
