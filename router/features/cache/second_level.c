/* Entries in Redis, which routers share. */
#include "base/clock.h"
#include "base/codec.h"
#include "router/features/cache/lookup.h"

enum { MAX_READS = 2048, MAX_VALUE_BYTES = 4 << 20, SLOW_PAUSE_MS = 1000 };

/* Raised whenever a value, a key or a tag comes to mean something else. */
enum { FORMAT = 1 };

static const char *const results[] = { "hit", "miss", "outdated", "failed" };
enum read_result { READ_HIT, READ_MISS, READ_OUTDATED, READ_FAILED };
static METRIC reads = { COUNTER("router_response_cache_redis_reads_total",
                                "Entries that memory lacked, and that were looked for in Redis."),
                        { SUBGRAPH_LABEL, WORD_LABEL("result", results) } };

/* How a value starts. Its tags follow, and then its JSON. */
struct head {
    struct stamp stamp;
    uint64_t stored_ms;                /* Unix time */
    uint64_t max_age_left_ms, left_ms; /* then */
    uint32_t stale_while_revalidate_s, stale_if_error_s, directives;
    uint32_t tag_count;
};

/* Servers and clients */

static const struct config_redis *redis_of(const struct config *config,
                                           const struct config_subgraph *settings)
{
    const struct config_redis *own = &cache_settings_for(settings)->redis.block;
    return own->server.url.ptr ? own : &config->redis;
}

/* One whose options are likely to be the same, and can then serve. */
static struct redis_server *find_server(const struct second_level *level, const struct config_redis *redis)
{
    for (uint32_t i = 0; level && i < level->count; i++)
        if (level->servers[i] && str_equal(level->servers[i]->options.url, redis->server.url))
            return level->servers[i];
    return NULL;
}

static bool open_server(struct second_level *level, const struct second_level *previous, uint32_t index,
                        const struct config_redis *redis, struct generation_build *build)
{
    struct redis_server *alike = find_server(level, redis);
    return generation_open_redis(&level->servers[index], redis, alike ? alike : find_server(previous, redis),
                                 build);
}

/* All invalidations go through one Redis: the first that the cache's own settings name, or else the shared
 * one. Its server has the place after the subgraphs'. */
bool second_level_create(struct second_level *level, const struct second_level *previous,
                         const struct generation *generation, struct generation_build *build)
{
    const struct config *config = generation->config;
    uint32_t count = generation->subgraphs->count;
    if (!config->caches_responses)
        return true;
    if (!(level->servers = memory_alloc((count + 1) * sizeof(struct redis_server *))))
        return diag_out_of_memory(&build->diag);
    level->count = count + 1;
    const struct config_subgraph *carrier = &config->all;
    for (uint32_t i = 0; i < count; i++) {
        const struct config_redis *redis = redis_of(config, generation->subgraph_settings[i]);
        if (!generation->subgraph_settings[i]->cache.enabled)
            continue;
        if (!open_server(level, previous, i, redis, build))
            return false;
        if (redis_of(config, carrier) == &config->redis)
            carrier = generation->subgraph_settings[i];
    }
    struct config_redis redis = *redis_of(config, carrier);
    redis.server.timeout_ms =
        MAX(cache_settings_for(carrier)->redis.invalidate_timeout_ms, CACHE_INVALIDATE_TIMEOUT_MS);
    struct redis_server *old = previous && previous->peers ? previous->servers[previous->count - 1] : NULL;
    if (!generation_open_redis(&level->servers[count], &redis, old, build))
        return false;
    return !level->servers[count] ||
           (level->peers = peers_join(level->servers[count], redis.namespace,
                                      previous ? previous->peers : NULL, &build->diag));
}

void second_level_destroy(struct second_level *level)
{
    peers_release(level->peers);
    for (uint32_t i = 0; i < level->count; i++)
        redis_server_release(level->servers[i]);
    memory_free((void *)level->servers, level->count * sizeof(struct redis_server *));
}

static struct redis_client *find_client(const struct second_level_clients *clients,
                                        const struct redis_server *server)
{
    for (uint32_t i = 0; clients && i < clients->count; i++)
        if (clients->items[i].server == server)
            return clients->items[i].client;
    return NULL;
}

bool second_level_connect(struct second_level_clients *clients, const struct second_level_clients *previous,
                          const struct second_level *level, struct loop *loop)
{
    if (!level->peers)
        return true;
    if (!(clients->items = memory_alloc(level->count * sizeof *clients->items)))
        return false;
    clients->count = level->count;
    for (uint32_t i = 0; i + 1 < level->count; i++) {
        struct redis_server *server = level->servers[i];
        if (!server)
            continue;
        struct redis_client *alike = find_client(clients, server);
        struct redis_client *client =
            redis_client_create(server, loop, alike ? alike : find_client(previous, server));
        if (!client)
            return false;
        clients->items[i] = (struct second_level_client){ server, client, 0 };
    }
    return true;
}

void second_level_activate(struct second_level_clients *clients)
{
    for (uint32_t i = 0; i < clients->count; i++)
        redis_client_connect(clients->items[i].client);
}

void second_level_disconnect(struct second_level_clients *clients)
{
    for (uint32_t i = 0; i < clients->count; i++)
        redis_client_release(clients->items[i].client);
    memory_free(clients->items, clients->count * sizeof *clients->items);
}

/* NULL if the subgraph has no Redis. */
static struct second_level_client *client_of(const struct lookup *lookup)
{
    const struct second_level_clients *clients = &lookup_worker(lookup)->redis;
    return clients->count > 0 && clients->items[lookup->subgraph].client ? &clients->items[lookup->subgraph]
                                                                         : NULL;
}

static struct peers *peers_of(const struct lookup *lookup)
{
    const struct cache_generation *state = lookup->worker_state->generation->states[cache_feature.index];
    return state->second_level.peers;
}

static void write_name(const struct lookup *lookup, const struct entry_key *key, struct buffer *out)
{
    struct str namespace =
        redis_of(lookup->worker_state->generation->config, lookup_settings(lookup))->namespace;
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, FORMAT);
    digester_add(&digester, (struct str){ (const char *)&key->name, sizeof key->name });
    digester_add(&digester, key->entity);
    const struct digest digest = digester_finish(&digester);
    buffer_append(out, namespace);
    buffer_append(out, namespace.len > 0 ? STR(":cache:") : STR("cache:"));
    hex_append(out, digest_str(&digest));
}

/* Writing */

static uint64_t time_left_ms(uint64_t until_ms, uint64_t now_ms)
{
    return until_ms - MIN(until_ms, now_ms);
}

static void send_entry(struct lookup *lookup, struct stamp stamp, const struct entry_key *key,
                       const struct entry *entry)
{
    const struct subgraph_cache_settings *settings = cache_settings_for(lookup_settings(lookup));
    const struct freshness *freshness = &entry->freshness;
    const struct head head = { stamp,
                               clock_unix_ms(),
                               time_left_ms(freshness->max_age_until_ms, lookup_now_ms(lookup)),
                               time_left_ms(freshness->until_ms, lookup_now_ms(lookup)),
                               freshness->stale_while_revalidate_s,
                               freshness->stale_if_error_s,
                               freshness->directives,
                               entry->tags.count };
    struct buffer name = { 0 }, value = { 0 }, lifetime = { 0 };
    write_name(lookup, key, &name);
    buffer_append(&value, (struct str){ (const char *)&head, sizeof head });
    buffer_append(&value, (struct str){ (const char *)entry->tags.items, head.tag_count * sizeof(uint64_t) });
    buffer_append(&value, entry->json);
    buffer_append_decimal(
        &lifetime, 1 + head.left_ms + MAX(settings->stale_while_revalidate_ms, settings->stale_if_error_ms));
    const struct str words[] = { STR("SET"), buffer_str(&name), buffer_str(&value), STR("PX"),
                                 buffer_str(&lifetime) };
    if (!name.failed && !value.failed && !lifetime.failed && value.len <= MAX_VALUE_BYTES)
        (void)redis_send(client_of(lookup)->client, words, COUNT_OF(words), NULL);
    buffer_free(&name);
    buffer_free(&value);
    buffer_free(&lifetime);
}

const char *second_level_write(struct lookup *lookup, const struct entry_key *key, const struct entry *entry)
{
    struct stamp stamp;
    bool is_sent = client_of(lookup) && peers_stamp(peers_of(lookup), &stamp);
    const char *why_not_stored = store_write(key, entry);
    if (is_sent && !why_not_stored)
        send_entry(lookup, stamp, key, entry);
    return why_not_stored;
}

/* Reading */

struct wanted {
    struct redis_call call;
    struct second_level_read *read;
    struct entry_key key;
    uint16_t type_label;
    struct wanted *next;
};

struct second_level_read {
    struct lookup *lookup;
    struct fetch *fetch;
    struct wanted *all;
    uint32_t due;
    struct timer timer;
};

bool second_level_is_readable(const struct lookup *lookup)
{
    const struct second_level_client *client = client_of(lookup);
    return client && lookup->may_read && client->slow_until_ms <= lookup_now_ms(lookup);
}

static enum read_result admit(const struct wanted *wanted, struct str value)
{
    struct lookup *lookup = wanted->read->lookup;
    struct head head;
    if (value.len < sizeof head)
        return READ_FAILED;
    memcpy(&head, value.ptr, sizeof head);
    size_t tags_len = head.tag_count * sizeof(uint64_t);
    if (tags_len > value.len - sizeof head)
        return READ_FAILED;
    struct buffer tags = { 0 }; /* for their alignment */
    buffer_append(&tags, (struct str){ value.ptr + sizeof head, tags_len });
    uint64_t now_ms = lookup_now_ms(lookup), age_ms = time_left_ms(clock_unix_ms(), head.stored_ms);
    const struct entry entry = {
        .json = { value.ptr + sizeof head + tags_len, value.len - sizeof head - tags_len },
        .tags = tag_list_from(&tags),
        .freshness = { time_left_ms(now_ms + head.max_age_left_ms, age_ms),
                       time_left_ms(now_ms + head.left_ms, age_ms), head.stale_while_revalidate_s,
                       head.stale_if_error_s, head.directives },
        .subgraph_label = lookup_subgraph_label(lookup),
        .type_label = wanted->type_label,
    };
    /* An expired one must not count as newer than the answer of a fetch that is renewing it. An expiry of 0
     * stands for any from before this machine's clock began. */
    bool is_of_use =
        entry.freshness.until_ms > now_ms ||
        (entry.freshness.until_ms > 0 && !store_read(&wanted->key, &(struct freshness){ 0 }, NULL));
    bool is_admitted =
        !tags.failed && is_of_use && peers_admit(peers_of(lookup), head.stamp, &wanted->key, entry);
    buffer_free(&tags);
    return is_admitted ? READ_HIT : READ_OUTDATED;
}

static void count(const struct lookup *lookup, enum read_result result, uint32_t amount)
{
    if (metrics_are_on)
        series_add(series_of(&reads, lookup_subgraph_label(lookup), result, 0), amount);
}

void second_level_cancel(struct second_level_read *read)
{
    if (!read)
        return;
    for (struct wanted *wanted = read->all; wanted; wanted = wanted->next)
        redis_cancel(&wanted->call);
    loop_cancel_timer(read->lookup->worker_state->host->loop, &read->timer);
}

static void on_value(struct redis_call *call, const struct redis_reply *reply)
{
    const struct wanted *wanted = CONTAINER_OF(call, struct wanted, call);
    struct second_level_read *read = wanted->read;
    count(read->lookup,
          reply->kind == REDIS_TEXT  ? admit(wanted, reply->text)
          : reply->kind == REDIS_NIL ? READ_MISS
                                     : READ_FAILED,
          1);
    if (--read->due > 0)
        return;
    second_level_cancel(read);
    fetch_resume(read->fetch);
}

static void on_late(struct timer *timer)
{
    struct second_level_read *read = CONTAINER_OF(timer, struct second_level_read, timer);
    client_of(read->lookup)->slow_until_ms = lookup_now_ms(read->lookup) + SLOW_PAUSE_MS;
    count(read->lookup, READ_FAILED, read->due);
    second_level_cancel(read);
    fetch_resume(read->fetch);
}

/* False if no more is to be asked. */
static bool ask(struct second_level_read *read, const struct keyed_entity *entity,
                const struct planned_field *field)
{
    struct lookup *lookup = read->lookup;
    struct entry_key key = lookup_key(lookup, entity, field);
    struct freshness freshness;
    if (store_read(&key, &freshness, NULL) && lookup_now_ms(lookup) < freshness.until_ms)
        return true;
    struct wanted *wanted = arena_alloc(lookup->arena, sizeof *wanted + key.entity.len);
    if (!wanted)
        return false;
    key.entity.ptr = memcpy(wanted + 1, str_bytes(key.entity), key.entity.len);
    *wanted = (struct wanted){ { .done = on_value }, read, key, field->facts.type_label, read->all };
    struct buffer name = { 0 };
    write_name(lookup, &key, &name);
    bool is_sent =
        !name.failed && redis_send(client_of(lookup)->client, (struct str[]){ STR("GET"), buffer_str(&name) },
                                   2, &wanted->call);
    buffer_free(&name);
    read->all = wanted;
    read->due += is_sent;
    return is_sent && read->due < MAX_READS;
}

struct second_level_read *second_level_read(struct lookup *lookup, struct fetch *fetch,
                                            const uint32_t *indexes, uint32_t entity_count)
{
    struct second_level_read *read = arena_alloc(lookup->arena, sizeof *read);
    if (!read || !peers_stamp(peers_of(lookup), &(struct stamp){ 0 }))
        return NULL;
    *read = (struct second_level_read){ lookup, fetch, .timer.on_expiry = on_late };
    bool goes_on = true;
    for (uint32_t i = 0; goes_on && i < entity_count; i++) {
        const struct keyed_entity entity = lookup_entity(lookup, fetch->asked, indexes[i]);
        uint32_t field_count = lookup_is_worth_sharing(lookup, entity.plan) ? entity.plan->field_count : 0;
        for (uint32_t field = 0; goes_on && field < field_count; field++)
            goes_on =
                field_set_has(entity.reused_fields, field) || ask(read, &entity, &entity.plan->fields[field]);
    }
    if (read->due == 0)
        return NULL;
    uint32_t timeout_ms = cache_settings_for(lookup_settings(lookup))->redis.fetch_timeout_ms;
    loop_arm_timer(lookup->worker_state->host->loop, &read->timer,
                   timeout_ms > 0 ? timeout_ms : CACHE_FETCH_TIMEOUT_MS);
    return read;
}
