/* The functions that replace these allocate, take locks, and read OpenSSL's config at their first use. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/digest.h"

#include "base/codec.h"

struct digest digest_of(struct str bytes)
{
    struct digester digester;
    digester_start(&digester);
    digester_add_raw(&digester, bytes);
    return digester_finish(&digester);
}

void digester_start(struct digester *digester)
{
    SHA256_Init(&digester->state);
}

void digester_add_number(struct digester *digester, uint64_t number)
{
    uint8_t bytes[sizeof number];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(number >> (8 * i));
    SHA256_Update(&digester->state, bytes, sizeof bytes);
}

void digester_add_raw(struct digester *digester, struct str bytes)
{
    SHA256_Update(&digester->state, str_bytes(bytes), bytes.len);
}

void digester_add(struct digester *digester, struct str part)
{
    digester_add_number(digester, part.len);
    SHA256_Update(&digester->state, str_bytes(part), part.len);
}

struct digest digester_finish(struct digester *digester)
{
    struct digest digest;
    SHA256_Final(digest.bytes, &digester->state);
    return digest;
}

struct str digest_to_hex(const struct digest *digest, char hex[DIGEST_HEX_BYTES])
{
    return hex_encode(digest_str(digest), hex);
}

bool digest_from_hex(struct str hex, struct digest *digest)
{
    return hex.len == DIGEST_HEX_BYTES && hex_decode(hex, digest->bytes);
}

/* Clients can search for digests that begin alike, so the bucket depends on a secret. */
static uint64_t hash_of(const struct digest *key)
{
    return hash_bytes(digest_str(key), 0);
}

struct digest_entry *digest_table_find(const struct hash_table *table, const struct digest *key)
{
    uint64_t hash = hash_of(key);
    HASH_TABLE_EACH (entry, table, hash, struct digest_entry, link)
        if (digest_equal(&entry->key, key))
            return entry;
    return NULL;
}

bool digest_table_add(struct hash_table *table, struct digest_entry *entry)
{
    entry->link.hash = hash_of(&entry->key);
    return hash_table_add(table, &entry->link);
}

void digest_table_remove(struct hash_table *table, struct digest_entry *entry)
{
    hash_table_remove(table, &entry->link);
    if (table->count == 0)
        hash_table_free(table);
}
