/* Stands in for libFuzzer: feeds a fuzz target every file of one folder. */
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"

#pragma weak LLVMFuzzerInitialize

static bool replay(const char *path)
{
    struct stat info;
    FILE *file = stat(path, &info) == 0 ? fopen(path, "rb") : NULL;
    if (!file)
        return false;

    /* No spare byte, so that AddressSanitizer sees a read past the end. */
    size_t size = (size_t)info.st_size;
    uint8_t *data = malloc(size);
    bool complete = data && fread(data, 1, size, file) == size;
    fclose(file);
    if (complete)
        LLVMFuzzerTestOneInput(data, size);
    free(data);
    return complete;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s FOLDER\n", argv[0]);
        return 2;
    }
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*", argv[1]);
    glob_t seeds;
    if (glob(pattern, 0, NULL, &seeds) != 0) {
        fprintf(stderr, "no seeds in %s\n", argv[1]);
        return 1;
    }
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);

    size_t done = 0;
    for (; done < seeds.gl_pathc; done++) {
        fprintf(stderr, "%s\n", seeds.gl_pathv[done]);
        if (!replay(seeds.gl_pathv[done]))
            break;
    }
    bool complete = done == seeds.gl_pathc;
    if (complete)
        fprintf(stderr, "replayed %zu seeds\n", done);
    else
        perror("cannot read that seed");
    globfree(&seeds);
    return complete ? 0 : 1;
}
