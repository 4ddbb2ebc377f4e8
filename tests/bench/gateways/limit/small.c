#include "tests/bench/gateways/limit/gateway.h"

enum { ACCOUNTS, REVIEWS };

struct state {
    struct str id, name, reviews;
};

static void start(struct job *job)
{
    char *out = PUT(gateway_begin(job, 0), ROOT_FETCH("Small__accounts__1", "me{id name(tag:$tag)}"));
    gateway_fetch(job, ACCOUNTS, STR("accounts"), out);
}

static const char *scan_reviews(const char *at)
{
    FOR_EACH_ITEM (at)
        at = EXPECT(scan_string(EXPECT(at, "{\"id\":")), "}");
    return at;
}

static const char *read_data(struct job *job, int number, const char *at)
{
    struct state *state = job->state;
    if (number == REVIEWS) {
        at = READ(at, "{\"_entities\":[{\"reviews\":", scan_reviews, &state->reviews);
        return EXPECT(EXPECT_KEY(at, ",\"id\":", state->id), "}]}");
    }
    at = READ_STRING(at, "{\"me\":{\"id\":", &state->id);
    return EXPECT(READ_STRING(at, ",\"name\":", &state->name), "}}");
}

static void proceed(struct job *job, int number)
{
    const struct state *state = job->state;
    char *out = gateway_begin(job, 0);
    if (number == ACCOUNTS) {
        out = PUT(out, ENTITY_FETCH("Small__reviews__2", "...on User{reviews(tag:$tag){id} id}", ""));
        out = PUT_VALUE(out, "{\"__typename\":\"User\",\"id\":", state->id);
        gateway_fetch_entities(job, REVIEWS, STR("reviews"), PUT(out, "}"));
        return;
    }
    out = PUT_VALUE(out, "{\"data\":{\"me\":{\"id\":", state->id);
    out = PUT_VALUE(out, ",\"name\":", state->name);
    out = PUT_VALUE(out, ",\"reviews\":", state->reviews);
    gateway_respond(job, PUT(out, "}}}"));
}

const struct workload small_workload = { "small", sizeof(struct state), start, read_data,
                                         .proceed = proceed };
