#include "tests/bench/gateways/native/util.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void die(const char *what)
{
    fprintf(stderr, "%s: %s (%s)\n", program_invocation_short_name, what, strerror(errno));
    exit(1);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void bytes_reserve(struct bytes *buffer, size_t extra)
{
    if (buffer->capacity - buffer->length >= extra)
        return;
    buffer->capacity = 2 * (buffer->length + extra);
    buffer->data = realloc(buffer->data, buffer->capacity);
    if (!buffer->data)
        die("out of memory");
}

void bytes_append(struct bytes *buffer, const void *data, size_t length)
{
    if (length == 0)
        return;
    bytes_reserve(buffer, length);
    memcpy(buffer->data + buffer->length, data, length);
    buffer->length += length;
}

void bytes_drop_front(struct bytes *buffer, size_t length)
{
    buffer->length -= length;
    memmove(buffer->data, buffer->data + length, buffer->length);
}
