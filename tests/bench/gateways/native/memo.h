/* The replay server's memory: path and request body to response. Entries live until exit. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_MEMO_H
#define TESTS_BENCH_GATEWAYS_NATIVE_MEMO_H

#include "tests/bench/gateways/native/util.h"

struct memo_entry {
    struct memo_entry *next;
    uint64_t hash;
    struct bytes path;
    struct bytes body;
    struct bytes response; /* head and body, ready to send; empty in a new entry */
    size_t response_body_length;
    size_t representations;
};

/* Finds the entry, or adds a new one. */
struct memo_entry *memo_get(const char *path, size_t path_length, const char *body, size_t body_length);

#endif
