/* SHA-256. It allocates nothing, reads no file and does not start OpenSSL, so a worker may use it. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include <openssl/sha.h>
#include <stdint.h>

#include "base/hash.h"

struct digest {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
};

enum { DIGEST_HEX_BYTES = 2 * SHA256_DIGEST_LENGTH };

struct digest digest_of(struct str bytes);

/* For a sequence of parts. Each is added with its length, so no two sequences run together. */
struct digester {
    SHA256_CTX state;
};

void digester_start(struct digester *digester);
void digester_add(struct digester *digester, struct str part);
void digester_add_number(struct digester *digester, uint64_t number);
void digester_add_raw(struct digester *digester, struct str bytes); /* with no length */
struct digest digester_finish(struct digester *digester);

static inline struct str digest_str(const struct digest *digest)
{
    return (struct str){ (const char *)digest->bytes, sizeof digest->bytes };
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

/* In lower case, without a terminator. */
struct str digest_to_hex(const struct digest *digest, char hex[DIGEST_HEX_BYTES]);
/* Takes either case. False if the text is anything but 64 digits. */
bool digest_from_hex(struct str hex, struct digest *digest);

/* For a table whose keys are digests. It holds no memory while it is empty. */
struct digest_entry {
    struct digest key;
    struct hash_entry link;
};

struct digest_entry *digest_table_find(const struct hash_table *table, const struct digest *key);
/* Its key must be absent. False if memory ran out. */
bool digest_table_add(struct hash_table *table, struct digest_entry *entry);
/* Accepts an entry that is not in the table. */
void digest_table_remove(struct hash_table *table, struct digest_entry *entry);

#endif
