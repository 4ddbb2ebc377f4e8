#include "router/features/usage/counts.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "router/features/usage/ranking.h"

enum {
    ID_BYTES = 16, /* of a digest */
    MAX_SIGNATURE_BYTES = 1024,
    MAX_NAME_BYTES = 128,
    MAX_COUNTERS = 8192, /* of a worker, so that a report has few to add up */
    /* That a report lists for one coordinate. */
    MAX_USERS = 10,
    MAX_USERS_IF_DEPRECATED = 1000,
    /* Beyond MAX_USERS, for all coordinates together, since one operation can use all that is deprecated. */
    MAX_FURTHER_USERS = 20000,
};

/* Of every schema that has served, and never dropped. No client can make one up. */
struct counted_coordinate {
    struct str text;
    struct usage_count count;
    uint64_t added_ms;
    bool is_deprecated;
};

/* Shared by all that count it. */
struct counted_operation {
    size_t size;
    struct digest id; /* of the whole signature */
    struct str name, signature;
    uint32_t coordinate_count;
    uint32_t coordinates[]; /* indexes; the texts follow */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    uint64_t instance, start_ms;
    uint64_t requests;
    _Atomic uint64_t uncounted;
    bool has_schema;
    struct arena arena;
    VEC(struct counted_coordinate) coordinates;
    struct map indexes;            /* by text */
    struct cache known_operations; /* by digest; it has no room, so only what is pinned stays */
    struct list counters;
    struct ranking operations, clients;
    /* Pairs of the two, by whether they use something deprecated, since those are often rare and matter most.
     */
    struct ranking pairs[2];
} totals;

void counts_start(void)
{
    totals.instance = random_number();
    totals.start_ms = clock_unix_ms();
    cache_init(&totals.known_operations, 0);
    list_init(&totals.counters);
    totals.clients = (struct ranking){ 2000, .max_bytes = 1 << 20 };
    totals.operations = (struct ranking){ 4000, 8 << 20, .details = &totals.known_operations };
    totals.pairs[false] = (struct ranking){ 8000, 16 << 20, .details = &totals.known_operations };
    totals.pairs[true] = totals.pairs[false];
}

void counts_stop(void)
{
    ranking_free(&totals.clients);
    ranking_free(&totals.operations);
    ranking_free(&totals.pairs[false]);
    ranking_free(&totals.pairs[true]);
    cache_free(&totals.known_operations);
    arena_free(&totals.arena);
}

static enum guard_result run_locked(void (*work)(void *context), void *context)
{
    pthread_mutex_lock(&lock);
    enum guard_result result = guard_run(GUARD_UNLIMITED, work, context);
    pthread_mutex_unlock(&lock);
    return result;
}

/* Under the lock and a guard. */
static uint32_t find_coordinate(struct str text)
{
    const uint32_t *known = map_get(&totals.indexes, NULL, text);
    if (known)
        return *known;
    uint32_t *index = ARENA_NEW(&totals.arena, uint32_t);
    struct counted_coordinate coordinate = { arena_copy(&totals.arena, text),
                                             .added_ms = totals.has_schema ? clock_unix_ms() : 0 };
    *index = totals.coordinates.count;
    VEC_PUSH(&totals.arena, totals.coordinates, coordinate);
    map_entry(&totals.indexes, &totals.arena, NULL, coordinate.text)->value = index;
    return *index;
}

struct schema_job {
    const struct schema *schema;
    struct arena scratch;
};

static void note_members(void *context)
{
    struct schema_job *job = context;
    const schema_members members = schema_list_members(job->schema, &job->scratch);
    VEC_EACH (member, members) {
        uint32_t index = find_coordinate(member.coordinate);
        totals.coordinates.items[index].is_deprecated = member.element->deprecation_reason.ptr != NULL;
    }
    totals.has_schema = true;
}

/* Without the memory, coordinates are added as they are used. */
void counts_note_schema(const struct schema *schema)
{
    struct schema_job job = { .schema = schema };
    (void)run_locked(note_members, &job);
    arena_free(&job.scratch);
}

/* Counters. A key is the start of the operation's digest, and then the client's key: the length of its name
 * in one byte, its name and its version. */

static struct str cut(struct str text, size_t max_bytes)
{
    return (struct str){ text.ptr, MIN(text.len, max_bytes) };
}

/* Under the lock. */
static void collect(struct counter *counter)
{
    uint64_t requests = counter->requests;
    if (requests == counter->collected)
        return;
    uint64_t age_ns = clock_now_ns() - counter->last_seen_us * NS_PER_US;
    const struct usage_count count = { requests - counter->collected,
                                       (clock_read_ns(CLOCK_REALTIME) - age_ns) / NS_PER_MS };
    const struct counted_operation *operation = cache_entry_value(counter->operation);
    bool uses_deprecated = false;
    counter->collected = requests;
    totals.requests += count.requests;
    for (uint32_t i = 0; i < operation->coordinate_count; i++) {
        struct counted_coordinate *coordinate = &totals.coordinates.items[operation->coordinates[i]];
        usage_count_add(&coordinate->count, count);
        uses_deprecated |= coordinate->is_deprecated;
    }
    ranking_add(&totals.operations, digest_str(&operation->id), counter->operation, count);
    ranking_add(&totals.clients, (struct str){ counter->key + ID_BYTES, counter->key_len - ID_BYTES }, NULL,
                count);
    ranking_add(&totals.pairs[uses_deprecated], (struct str){ counter->key, counter->key_len },
                counter->operation, count);
}

static void destroy_counter(struct counter *counter)
{
    pthread_mutex_lock(&lock);
    collect(counter);
    list_remove(&counter->in_totals);
    cache_unpin(&totals.known_operations, counter->operation);
    pthread_mutex_unlock(&lock);
    memory_free(counter, sizeof *counter + counter->key_len);
}

static void destroy_operation(void *operation)
{
    memory_free(operation, ((struct counted_operation *)operation)->size);
}

struct counter_job {
    const struct operation_usage *usage;
    struct counter *counter;
    struct arena *scratch;
};

/* Of introspection, or `__typename`. */
static bool is_meta(struct str coordinate)
{
    return str_starts_with(coordinate, STR("__")) || memmem(coordinate.ptr, coordinate.len, ".__", 3);
}

static void enter_counter(void *context)
{
    const struct counter_job *job = context;
    const struct operation_usage *usage = job->usage;
    const struct cache_key key = cache_key(NULL, 0, digest_str(&usage->digest), STR(""));
    list_push_back(&totals.counters, &job->counter->in_totals);
    job->counter->operation = cache_find(&totals.known_operations, &key);
    if (job->counter->operation)
        return;
    uint32_t *indexes = arena_take(job->scratch, usage->coordinates.count, sizeof *indexes), count = 0;
    VEC_EACH (coordinate, usage->coordinates)
        if (!is_meta(coordinate->text))
            indexes[count++] = find_coordinate(coordinate->text);

    struct str name = cut(usage->name, MAX_NAME_BYTES),
               signature = cut(usage->signature, MAX_SIGNATURE_BYTES);
    size_t size = sizeof(struct counted_operation) + count * sizeof *indexes + name.len + signature.len;
    struct counted_operation *operation = memory_alloc(size);
    if (!operation)
        return;
    char *texts = mempcpy(operation->coordinates, indexes, count * sizeof *indexes);
    operation->size = size;
    operation->id = digest_of(usage->signature);
    operation->name = (struct str){ texts, name.len };
    operation->signature = (struct str){ texts + name.len, signature.len };
    operation->coordinate_count = count;
    str_copy(str_copy(texts, name), signature);
    job->counter->operation =
        cache_add(&totals.known_operations, &key, (struct cache_value){ operation, size, destroy_operation });
}

/* NULL if memory ran out. */
static struct counter *create_counter(const struct operation_usage *usage, struct str client,
                                      struct str version)
{
    size_t key_len = ID_BYTES + 1 + client.len + version.len;
    struct counter *counter = memory_alloc(sizeof *counter + key_len);
    if (!counter)
        return NULL;
    counter->key_len = key_len;
    memcpy(counter->key, usage->digest.bytes, ID_BYTES);
    counter->key[ID_BYTES] = (char)client.len;
    str_copy(str_copy(counter->key + ID_BYTES + 1, client), version);
    struct arena scratch = { 0 };
    (void)run_locked(enter_counter, &(struct counter_job){ usage, counter, &scratch });
    arena_free(&scratch);
    if (counter->operation)
        return counter;
    destroy_counter(counter);
    return NULL;
}

static size_t size_of(const struct counter *counter)
{
    return sizeof *counter + counter->key_len + counter->operation->value.size;
}

static void drop_oldest(struct counters *counters)
{
    struct counter *counter = CONTAINER_OF(list_first(&counters->by_age), struct counter, age);
    counters->bytes -= size_of(counter);
    list_remove(&counter->age);
    hash_table_remove(&counters->table, &counter->link);
    destroy_counter(counter);
}

struct counter *counters_add(struct counters *counters, uint64_t hash, const struct operation_usage *usage,
                             struct str client, struct str version)
{
    while (counters->table.count >= MAX_COUNTERS || counters->bytes > counters->max_bytes)
        drop_oldest(counters);
    struct counter *counter =
        usage && hash_table_reserve(&counters->table, counters->table.count + 1)
            ? create_counter(usage, cut(client, MAX_NAME_BYTES), cut(version, MAX_NAME_BYTES))
            : NULL;
    if (!counter) {
        totals.uncounted++;
        return NULL;
    }
    counter->link.hash = hash;
    (void)hash_table_add(&counters->table, &counter->link);
    list_push_back(&counters->by_age, &counter->age);
    counters->bytes += size_of(counter);
    return counter;
}

void counters_init(struct counters *counters, size_t max_bytes)
{
    *counters = (struct counters){ .max_bytes = max_bytes };
    list_init(&counters->by_age);
}

void counters_free(struct counters *counters)
{
    while (counters->table.count > 0)
        drop_oldest(counters);
    hash_table_free(&counters->table);
}

/* Reporting. Workers may wait for the lock, so under it the totals are only copied. */

struct copied_pair {
    struct usage_row user;
    uint32_t coordinate_count;
    const uint32_t *coordinates;
};

struct totals_copy {
    struct usage_report *report;
    struct usage_source source;
    VEC(struct counted_coordinate) coordinates;
    VEC(struct usage_row) operations, clients;
    VEC(struct copied_pair) pairs;
};

static void *copy_bytes(struct arena *arena, const void *bytes, size_t size)
{
    return (void *)arena_copy(arena, (struct str){ bytes, size }).ptr;
}

static void copy_client(struct arena *arena, struct str key, struct str texts[2])
{
    size_t length = (uint8_t)key.ptr[0];
    key = arena_copy(arena, key);
    texts[0] = (struct str){ key.ptr + 1, length };
    texts[1] = (struct str){ key.ptr + 1 + length, key.len - 1 - length };
}

static void copy_pairs(struct totals_copy *copy, struct ranking *pairs)
{
    struct arena *arena = copy->report->arena;
    copy->source.has_overflowed |= pairs->has_overflowed;
    VEC_EACH (item, *pairs) {
        const struct counted_operation *operation = cache_entry_value(item->detail);
        struct str name = operation->name.len > 0 ? operation->name : operation->signature;
        struct copied_pair pair = {
            { { arena_copy(arena, cut(name, MAX_NAME_BYTES)) }, .count = item->count },
            operation->coordinate_count,
            copy_bytes(arena, operation->coordinates, operation->coordinate_count * sizeof(uint32_t)),
        };
        copy_client(arena, (struct str){ item->key.ptr + ID_BYTES, item->key.len - ID_BYTES },
                    &pair.user.texts[USER_CLIENT]);
        VEC_PUSH(arena, copy->pairs, pair);
    }
}

static void copy_totals(void *context)
{
    struct totals_copy *copy = context;
    struct arena *arena = copy->report->arena;
    for (struct list_link *link = list_first(&totals.counters); link;
         link = list_next(&totals.counters, link))
        collect(CONTAINER_OF(link, struct counter, in_totals));
    copy->source.requests = totals.requests;
    copy->source.has_overflowed = totals.operations.has_overflowed || totals.clients.has_overflowed;
    VEC_EACH (coordinate, totals.coordinates)
        VEC_PUSH(arena, copy->coordinates, coordinate);
    VEC_EACH (item, totals.operations) {
        const struct counted_operation *operation = cache_entry_value(item->detail);
        struct str id = digest_to_hex(&operation->id, (char[DIGEST_HEX_BYTES]){ 0 });
        VEC_PUSH(
            arena, copy->operations,
            (struct usage_row){ { arena_copy(arena, cut(id, ID_BYTES)), arena_copy(arena, operation->name),
                                  arena_copy(arena, operation->signature) },
                                .count = item->count });
    }
    VEC_EACH (item, totals.clients) {
        struct usage_row client = { .count = item->count };
        copy_client(arena, item->key, &client.texts[CLIENT_NAME]);
        VEC_PUSH(arena, copy->clients, client);
    }
    copy_pairs(copy, &totals.pairs[false]);
    copy_pairs(copy, &totals.pairs[true]);
}

static int compare_pairs(const void *a, const void *b)
{
    const struct copied_pair *left = a, *right = b;
    return compare_numbers(right->user.count.requests, left->user.count.requests);
}

/* Each takes the busiest. */
static void add_users(struct totals_copy *copy, struct usage_coordinate *const *by_index)
{
    if (copy->pairs.count > 1)
        qsort(copy->pairs.items, copy->pairs.count, sizeof *copy->pairs.items, compare_pairs);
    uint32_t further = 0;
    VEC_EACH (pair, copy->pairs) {
        for (uint32_t i = 0; i < pair.coordinate_count; i++) {
            struct usage_coordinate *coordinate = by_index[pair.coordinates[i]];
            bool lists_more = coordinate->deprecation_reason.ptr && further < MAX_FURTHER_USERS;
            if (coordinate->users.count >= (lists_more ? MAX_USERS_IF_DEPRECATED : MAX_USERS))
                continue;
            further += coordinate->users.count >= MAX_USERS;
            usage_report_add_row(copy->report, &coordinate->users, pair.user);
        }
    }
}

void counts_report(struct usage_report *report, const struct schema *schema, struct str schema_id)
{
    struct totals_copy copy = { report, .source = { .instance = arena_format(report->arena, "%016" PRIx64,
                                                                             totals.instance),
                                                    .schema = schema_id,
                                                    .start_ms = totals.start_ms } };
    if (run_locked(copy_totals, &copy) != GUARD_DONE)
        guard_stop(GUARD_OUT_OF_MEMORY);
    copy.source.uncounted = totals.uncounted;
    copy.source.end_ms = MAX(clock_unix_ms(), totals.start_ms);
    VEC_PUSH(report->arena, report->sources, copy.source);

    const schema_members members = schema_list_members(schema, report->arena);
    VEC_EACH (member, members) {
        struct usage_coordinate *coordinate = usage_report_coordinate(report, member.coordinate);
        coordinate->source_count = 1;
        coordinate->deprecation_reason = member.element->deprecation_reason;
    }
    struct usage_coordinate **by_index =
        ARENA_ARRAY(report->arena, struct usage_coordinate *, copy.coordinates.count);
    VEC_EACH (counted, copy.coordinates) {
        /* What has left the schema unused is of no interest. */
        if (counted.count.requests == 0 && !usage_report_find(report, counted.text))
            continue;
        struct usage_coordinate *coordinate = by_index[counted_index] =
            usage_report_coordinate(report, counted.text);
        coordinate->count = counted.count;
        coordinate->added_ms = coordinate->source_count > 0 ? counted.added_ms : 0;
    }
    add_users(&copy, by_index);
    VEC_EACH (row, copy.operations)
        usage_report_add_row(report, &report->operations, row);
    VEC_EACH (row, copy.clients)
        usage_report_add_row(report, &report->clients, row);
}
