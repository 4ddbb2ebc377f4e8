/* Basics shared by the load generator and the replay server. Running out of memory is fatal. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_UTIL_H
#define TESTS_BENCH_GATEWAYS_NATIVE_UTIL_H

#include <stddef.h>
#include <stdint.h>

struct bytes {
    char *data;
    size_t length;
    size_t capacity;
};

_Noreturn void die(const char *what);
void *allocate(size_t size);
int64_t now_ns(void);

void bytes_reserve(struct bytes *buffer, size_t extra);
void bytes_append(struct bytes *buffer, const void *data, size_t length);
void bytes_drop_front(struct bytes *buffer, size_t length);

#endif
