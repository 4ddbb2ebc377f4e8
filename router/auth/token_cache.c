#include "router/auth/token_cache.h"

#include <time.h>

#include "base/hash.h"
#include "router/auth/keyring.h"
#include "router/pipeline/lane.h"

/* These are 192 bits of the signature. Hashing no more is quick, and the comparison of whole tokens, whose
 * time could betray one, is then reached only by whoever knows that much of it. */
enum { HASHED_BYTES = 32 };

struct token_cache {
    struct cache entries;
};

struct known_token {
    struct caller caller;
    struct arena arena; /* holds this too */
    struct cache_entry *entry;
};

static void destroy_token(void *pointer)
{
    struct arena arena = ((struct known_token *)pointer)->arena;
    arena_free(&arena);
}

static bool create_cache(struct lane *lane)
{
    lane->tokens = memory_alloc(sizeof *lane->tokens);
    if (lane->tokens)
        cache_init(&lane->tokens->entries, lane->cache.max_bytes / 2);
    return lane->tokens != NULL;
}

static enum jwt_verdict add_token(struct lane *lane, const struct cache_key *key, struct cache_entry **entry)
{
    struct arena arena = { 0 };
    struct known_token *token = arena_alloc(&arena, sizeof *token);
    enum jwt_verdict verdict =
        token ? keyring_verify(lane->generation->keyring, key->text, &arena, &token->caller)
              : JWT_OUT_OF_MEMORY;
    if (verdict != JWT_VALID) {
        arena_free(&arena);
        return verdict;
    }
    token->arena = arena;
    *entry = cache_add(&lane->tokens->entries, key, (struct cache_value){ token, arena.size, destroy_token });
    if (!*entry)
        return JWT_OUT_OF_MEMORY;
    token->entry = *entry;
    return JWT_VALID;
}

enum jwt_verdict token_cache_verify(struct lane *lane, struct str text, const struct caller **caller)
{
    if (!lane->tokens && !create_cache(lane))
        return JWT_OUT_OF_MEMORY;
    struct str tail = text;
    if (text.len > HASHED_BYTES)
        tail = (struct str){ text.ptr + text.len - HASHED_BYTES, HASHED_BYTES };
    /* Entries of earlier versions are never found again, and so are the first to go. */
    int version = atomic_load(&lane->generation->keyring->version);
    const struct cache_key key = { .form = version,
                                   .text = text,
                                   .hash = hash_bytes(tail, (unsigned)version) };

    struct cache_entry *entry = cache_find(&lane->tokens->entries, &key);
    enum jwt_verdict verdict = entry ? JWT_VALID : add_token(lane, &key, &entry);
    if (verdict != JWT_VALID)
        return verdict;
    const struct known_token *token = cache_entry_value(entry);
    verdict = jwt_check_time(&token->caller, time(NULL));
    if (verdict == JWT_VALID)
        *caller = &token->caller;
    else
        cache_unpin(&lane->tokens->entries, entry);
    return verdict;
}

void token_cache_release(struct token_cache *cache, const struct caller *caller)
{
    cache_unpin(&cache->entries, ((const struct known_token *)caller)->entry);
}

void token_cache_free(struct token_cache *cache)
{
    if (!cache)
        return;
    cache_free(&cache->entries);
    memory_free(cache, sizeof *cache);
}
