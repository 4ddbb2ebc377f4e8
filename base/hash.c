#include "base/hash.h"

#include <sys/random.h>
#include <time.h>
#include <unistd.h>

static uint64_t key[3] = { 0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f, 0xd6e8feb86659fd93 };

__attribute__((constructor)) static void draw_key(void)
{
    uint64_t drawn[COUNT_OF(key)] = { (uint64_t)time(NULL), (uint64_t)getpid(), (uintptr_t)&drawn };
    /* Where the call is filtered out, the values above still differ from run to run. */
    (void)!getrandom(drawn, sizeof drawn, GRND_NONBLOCK);
    for (size_t i = 0; i < COUNT_OF(key); i++)
        key[i] ^= drawn[i];
}

static uint64_t fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t load64(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint64_t load32(const char *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

uint64_t hash_bytes(struct str bytes, uint64_t seed)
{
    const char *at = bytes.ptr;
    size_t left = bytes.len;
    uint64_t state = fold(seed ^ key[0], bytes.len ^ key[2]);
    for (; left > 16; at += 16, left -= 16)
        state = fold(load64(at) ^ key[1], load64(at + 8) ^ state);

    uint64_t first = 0;
    uint64_t last = 0;
    if (left >= 8) {
        first = load64(at);
        last = load64(at + left - 8);
    } else if (left >= 4) {
        first = load32(at);
        last = load32(at + left - 4);
    } else if (left > 0) {
        first = (uint8_t)at[0] | (uint64_t)(uint8_t)at[left / 2] << 8;
        last = (uint8_t)at[left - 1];
    }
    return fold(fold(first ^ key[1], last ^ state), key[2]);
}
