/* The functions that replace these allocate, take locks, and read OpenSSL's config at their first use. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "router/digest.h"

struct digest digest_of(struct str bytes)
{
    struct digester digester;
    digester_start(&digester);
    SHA256_Update(&digester.state, str_bytes(bytes), bytes.len);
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
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        hex[2 * i] = "0123456789abcdef"[digest->bytes[i] >> 4];
        hex[2 * i + 1] = "0123456789abcdef"[digest->bytes[i] & 15];
    }
    return (struct str){ hex, DIGEST_HEX_BYTES };
}

bool digest_from_hex(struct str hex, struct digest *digest)
{
    if (hex.len != DIGEST_HEX_BYTES)
        return false;
    for (size_t i = 0; i < sizeof digest->bytes; i++) {
        int high = str_hex_digit(hex.ptr[2 * i]);
        int low = str_hex_digit(hex.ptr[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        digest->bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}
