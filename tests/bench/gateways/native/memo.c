#include "tests/bench/gateways/native/memo.h"

#include <stdbool.h>
#include <string.h>

enum { BUCKET_BITS = 16 };

static struct memo_entry *buckets[1 << BUCKET_BITS];

/* Leaves out up to seven trailing bytes; memo_get compares the whole key anyway. */
static uint64_t hash_words(const char *data, size_t length)
{
    uint64_t hash = length;
    for (uint64_t word; length >= sizeof word; data += sizeof word, length -= sizeof word) {
        memcpy(&word, data, sizeof word);
        hash = ((hash << 5 | hash >> 59) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static bool holds(const struct bytes *buffer, const char *data, size_t length)
{
    return buffer->length == length && (length == 0 || memcmp(buffer->data, data, length) == 0);
}

struct memo_entry *memo_get(const char *path, size_t path_length, const char *body, size_t body_length)
{
    uint64_t hash = hash_words(body, body_length);
    struct memo_entry **bucket = &buckets[hash >> (64 - BUCKET_BITS)];
    for (struct memo_entry *entry = *bucket; entry; entry = entry->next)
        if (entry->hash == hash && holds(&entry->path, path, path_length) &&
            holds(&entry->body, body, body_length))
            return entry;

    struct memo_entry *entry = allocate(sizeof *entry);
    entry->hash = hash;
    bytes_append(&entry->path, path, path_length);
    bytes_append(&entry->body, body, body_length);
    entry->next = *bucket;
    return *bucket = entry;
}
