#include "router/features/usage/growth.h"

#include <sys/param.h>

enum {
    /* What an entity may take without a query. graphql-ruby and graphql-perl take 20 to 35 µs for a value,
     * and twice that on a busy machine. */
    ALLOWED_US_PER_ENTITY = 200,
    ALLOWED_US_PER_VALUE = 60,
    MIN_DEVIATIONS = 3, /* by which the vote must differ from chance */
    MAX_AGE_MINUTES =
        60, /* before the latest sample, so that a subgraph is not judged by an earlier version */

    /* A sample is one word, so that it is read whole. */
    ENTITY_BITS = 16,
    TIME_BITS = 26,
    MINUTE_BITS = 22,
    MS_PER_MINUTE = 60 * 1000,
};

#define MASK(bits) ((UINT64_C(1) << (bits)) - 1)

bool growth_add(struct growth *growth, struct growth_sample sample)
{
    if (sample.entities > MASK(ENTITY_BITS) || sample.time_us > MASK(TIME_BITS))
        return false;
    int size = sample.entities == 1 ? 0 : MIN(32 - __builtin_clz(sample.entities - 1), GROWTH_SIZES - 1);
    unsigned count = growth->counts[size]++;
    growth->last_seen_ms = sample.unix_ms;
    growth->entities += sample.entities;
    growth->values += sample.values;
    growth->samples[size][count % GROWTH_SAMPLES_PER_SIZE] =
        (sample.unix_ms / MS_PER_MINUTE << TIME_BITS | sample.time_us) << ENTITY_BITS | sample.entities;
    return count < GROWTH_SAMPLES_PER_SIZE / 2;
}

struct points {
    struct {
        int64_t entities, time_us;
        int first_of_size;
    } items[GROWTH_SIZES * GROWTH_SAMPLES_PER_SIZE]; /* by size */
    int count;
};

/* The pairs whose slope is above that, less the others. */
static int64_t vote(const struct points *points, int64_t us_per_entity)
{
    int64_t balance = 0;
    for (int i = 0; i < points->count; i++) {
        for (int j = 0; j < points->items[i].first_of_size; j++) {
            int64_t more_entities = points->items[i].entities - points->items[j].entities;
            balance +=
                points->items[i].time_us - points->items[j].time_us > us_per_entity * more_entities ? 1 : -1;
        }
    }
    return balance;
}

/* 18 times the variance of the vote among that many, if their order is by chance. */
static int64_t spread(int64_t count)
{
    return count * count * (2 * count + 3);
}

struct growth_verdict growth_judge(const struct growth *growth)
{
    struct points points;
    uint64_t latest_minute = growth->last_seen_ms / MS_PER_MINUTE;
    int64_t spread_within_sizes = 0;
    points.count = 0;
    for (int size = 0; size < GROWTH_SIZES; size++) {
        int first = points.count;
        for (int i = 0; i < GROWTH_SAMPLES_PER_SIZE; i++) {
            uint64_t sample = growth->samples[size][i];
            uint64_t age = (latest_minute - (sample >> (ENTITY_BITS + TIME_BITS))) & MASK(MINUTE_BITS);
            if (sample == 0 || age > MAX_AGE_MINUTES)
                continue;
            points.items[points.count].entities = (int64_t)(sample & MASK(ENTITY_BITS));
            points.items[points.count].time_us = (int64_t)(sample >> ENTITY_BITS & MASK(TIME_BITS));
            points.items[points.count++].first_of_size = first;
        }
        spread_within_sizes += spread(points.count - first);
    }

    struct growth_verdict verdict = { .samples = (uint32_t)points.count };
    uint64_t entities = growth->entities;
    int64_t low = ALLOWED_US_PER_ENTITY + (int64_t)(ALLOWED_US_PER_VALUE * growth->values / MAX(entities, 1));
    int64_t balance = vote(&points, low);
    if (balance <= 0 || 18 * balance * balance <
                            (spread(points.count) - spread_within_sizes) * MIN_DEVIATIONS * MIN_DEVIATIONS)
        return verdict;
    for (int64_t high = MASK(TIME_BITS); high - low > 1;) {
        int64_t middle = (low + high) / 2;
        *(vote(&points, middle) > 0 ? &low : &high) = middle;
    }
    verdict.us_per_entity = (uint32_t)low + 1;
    return verdict;
}
