/* It knows that the roots bring every user and product, and that those are few enough for a linear search. */
#include "tests/bench/gateways/limit/gateway.h"

enum { USERS, TOP_PRODUCTS, REVIEWS, INVENTORY };
enum { MAX_ENTITIES = 16, MAX_REVIEWS = 1024 };

struct product {
    struct str upc, name, price, weight, in_stock, shipping_estimate;
    struct review *reviews;
};

struct user {
    struct str id, name, username;
    struct review *reviews;
};

/* With its product or its author, whose reviews are `below`. */
struct review {
    struct str id, body, username;
    union {
        const struct product *product;
        const struct user *author;
    };
    struct review *below, *next;
};

struct state {
    size_t user_count, top_count, review_count;
    struct user users[MAX_ENTITIES];
    struct product products[MAX_ENTITIES];
    struct review reviews[MAX_REVIEWS];
};

static void start(struct job *job)
{
    struct state *state = job->state;
    state->user_count = state->top_count = state->review_count = 0;
    char *out = gateway_begin(job, 0);
    gateway_fetch(job, USERS, STR("accounts"),
                  PUT(out, ROOT_FETCH("Heavy__accounts__1", "users{id name(tag:$tag) username}")));
    gateway_fetch(job, TOP_PRODUCTS, STR("products"),
                  PUT(out, ROOT_FETCH("Heavy__products__2", "topProducts{name(tag:$tag) price upc weight}")));
}

static const char *read_users(struct state *state, const char *at)
{
    at = EXPECT(at, "{\"users\":");
    FOR_EACH_ITEM (at) {
        struct user *user = &state->users[next_index(&state->user_count, MAX_ENTITIES)];
        at = READ_STRING(at, "{\"id\":", &user->id);
        at = READ_STRING(at, ",\"name\":", &user->name);
        at = EXPECT(READ_STRING(at, ",\"username\":", &user->username), "}");
    }
    return EXPECT(at, "}");
}

static const char *read_product(const char *at, struct product *product)
{
    at = READ_STRING(at, "{\"name\":", &product->name);
    at = READ(at, ",\"price\":", scan_number, &product->price);
    at = READ_STRING(at, ",\"upc\":", &product->upc);
    at = READ(at, ",\"weight\":", scan_number, &product->weight);
    return EXPECT(at, "}");
}

static const char *read_top_products(struct state *state, const char *at)
{
    at = EXPECT(at, "{\"topProducts\":");
    FOR_EACH_ITEM (at)
        at = read_product(at, &state->products[next_index(&state->top_count, MAX_ENTITIES)]);
    return EXPECT(at, "}");
}

static bool same(struct str a, struct str b)
{
    return a.len == b.len && simd_starts_with(a.ptr, b.ptr, a.len);
}

static const struct product *find_product(const struct state *state, struct str upc)
{
    for (size_t i = 0; i < state->top_count; i++)
        if (same(state->products[i].upc, upc))
            return &state->products[i];
    die("a product is not among the top ones");
}

static const struct user *find_author(const struct state *state, struct str id)
{
    for (size_t i = 0; i < state->user_count; i++)
        if (same(state->users[i].id, id))
            return &state->users[i];
    die("an author is not among the users");
}

static const char *read_product_reviews(struct state *state, const char *at, struct review **link);

static const char *read_user_reviews(struct state *state, const char *at, struct review **link, bool is_deep)
{
    FOR_EACH_ITEM (at) {
        struct review *review = *link = &state->reviews[next_index(&state->review_count, MAX_REVIEWS)];
        struct str upc;
        at = READ_STRING(at, "{\"body\":", &review->body);
        at = EXPECT(READ_STRING(at, ",\"id\":", &review->id), ",\"product\":{");
        if (is_deep)
            at = EXPECT(read_product_reviews(state, EXPECT(at, "\"reviews\":"), &review->below), ",");
        at = EXPECT(READ_STRING(at, "\"upc\":", &upc), "}}");
        review->product = find_product(state, upc);
        link = &review->next;
    }
    *link = NULL;
    return at;
}

static const char *read_product_reviews(struct state *state, const char *at, struct review **link)
{
    FOR_EACH_ITEM (at) {
        struct review *review = *link = &state->reviews[next_index(&state->review_count, MAX_REVIEWS)];
        struct str id;
        at = READ_STRING(at, "{\"author\":{\"id\":", &id);
        at = read_user_reviews(state, EXPECT(at, ",\"reviews\":"), &review->below, false);
        at = READ_STRING(at, ",\"username\":", &review->username);
        at = READ_STRING(at, "},\"body\":", &review->body);
        at = EXPECT(READ_STRING(at, ",\"id\":", &review->id), "}");
        review->author = find_author(state, id);
        link = &review->next;
    }
    *link = NULL;
    return at;
}

static const char *read_stock(const char *at, struct product *product)
{
    at = READ(at, "{\"inStock\":", scan_boolean, &product->in_stock);
    at = READ(at, ",\"shippingEstimate\":", scan_number, &product->shipping_estimate);
    return EXPECT(EXPECT_KEY(at, ",\"upc\":", product->upc), "}");
}

static const char *skip_comma(const char *at)
{
    return at[-1] == '[' ? at : EXPECT(at, ",");
}

static const char *read_entities(struct state *state, int number, const char *at)
{
    struct product *products = state->products;
    for (size_t i = 0; number == REVIEWS && i < state->user_count; i++) {
        at = EXPECT(skip_comma(at), "{\"reviews_1\":");
        at = read_user_reviews(state, at, &state->users[i].reviews, true);
        at = EXPECT(EXPECT_KEY(at, ",\"id\":", state->users[i].id), ",\"__typename\":\"User\"}");
    }
    for (size_t i = 0; number == REVIEWS && i < state->top_count; i++) {
        at = read_product_reviews(state, EXPECT(skip_comma(at), "{\"reviews\":"), &products[i].reviews);
        at = EXPECT(EXPECT_KEY(at, ",\"upc\":", products[i].upc), ",\"__typename\":\"Product\"}");
    }
    for (size_t i = 0; number == INVENTORY && i < state->top_count; i++)
        at = read_stock(skip_comma(at), &products[i]);
    return at;
}

static const char *read_data(struct job *job, int number, const char *at)
{
    if (number == USERS)
        return read_users(job->state, at);
    if (number == TOP_PRODUCTS)
        return read_top_products(job->state, at);
    return EXPECT(read_entities(job->state, number, EXPECT(at, "{\"_entities\":[")), "]}");
}

static char *put_user_keys(char *out, const struct user *users, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out = PUT(PUT_VALUE(out, "{\"__typename\":\"User\",\"id\":", users[i].id), "},");
    return out;
}

static char *put_product_keys(char *out, const struct product *products, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out = PUT(PUT_VALUE(out, "{\"__typename\":\"Product\",\"upc\":", products[i].upc), "},");
    return out;
}

static void fetch_reviews(struct job *job, const struct state *state)
{
    char *out = PUT(gateway_begin(job, 0),
                    ENTITY_FETCH("Heavy__reviews__3",
                                 "...on User{reviews_1:reviews(tag:$tag){body id product{reviews(tag:$tag)"
                                 "{...f1} upc}} id __typename} "
                                 "...on Product{reviews(tag:$tag){...f1} upc __typename}",
                                 " fragment f1 on Review{author{id reviews(tag:$tag){body id product{upc}} "
                                 "username} body id}"));
    out = put_user_keys(out, state->users, state->user_count);
    out = put_product_keys(out, state->products, state->top_count);
    gateway_fetch_entities(job, REVIEWS, STR("reviews"), out);
}

static void fetch_inventory(struct job *job, const struct state *state)
{
    char *out = gateway_begin(job, 0);
    out = PUT(out, ENTITY_FETCH("Heavy__inventory__6",
                                "...on Product{inStock(tag:$tag) shippingEstimate upc}", ""));
    for (const struct product *product = state->products; product < state->products + state->top_count;
         product++) {
        out = PUT_VALUE(out, "{\"__typename\":\"Product\",\"upc\":", product->upc);
        out = PUT_VALUE(out, ",\"price\":", product->price);
        out = PUT(PUT_VALUE(out, ",\"weight\":", product->weight), "},");
    }
    gateway_fetch_entities(job, INVENTORY, STR("inventory"), out);
}

static char *put_item(char *out, const struct product *product)
{
    out = PUT_VALUE(out, "{\"inStock\":", product->in_stock);
    out = PUT_VALUE(out, ",\"name\":", product->name);
    out = PUT_VALUE(out, ",\"price\":", product->price);
    out = PUT_VALUE(out, ",\"shippingEstimate\":", product->shipping_estimate);
    out = PUT_VALUE(out, ",\"upc\":", product->upc);
    return PUT_VALUE(out, ",\"weight\":", product->weight);
}

static char *put_person(char *out, const struct user *user, struct str username)
{
    out = PUT_VALUE(out, "{\"id\":", user->id);
    out = PUT_VALUE(out, ",\"username\":", username);
    return PUT_VALUE(out, ",\"name\":", user->name);
}

static char *put_opinion(char *out, const struct review *review)
{
    return PUT_VALUE(PUT_VALUE(out, "{\"id\":", review->id), ",\"body\":", review->body);
}

static char *put_product_reviews(char *out, const struct review *review);

static char *put_user_reviews(char *out, const struct review *review, bool is_deep)
{
    for (out = PUT(out, ",\"reviews\":["); review; review = review->next) {
        out = put_item(PUT(put_opinion(out, review), ",\"product\":"), review->product);
        out = PUT(is_deep ? put_product_reviews(out, review->below) : out, "}},");
    }
    return close_list(out);
}

static char *put_product_reviews(char *out, const struct review *review)
{
    for (out = PUT(out, ",\"reviews\":["); review; review = review->next) {
        out = put_person(PUT(put_opinion(out, review), ",\"author\":"), review->author, review->username);
        out = PUT(put_user_reviews(out, review->below, false), "}},");
    }
    return close_list(out);
}

static void respond(struct job *job, const struct state *state)
{
    /* A review gains a product or a user, which can be no longer than the answers that they came in. */
    size_t entity_bytes =
        job->answers[USERS].length + job->answers[TOP_PRODUCTS].length + job->answers[INVENTORY].length;
    char *out = PUT(gateway_begin(job, state->review_count * entity_bytes), "{\"data\":{\"users\":[");
    for (const struct user *user = state->users; user < state->users + state->user_count; user++)
        out = PUT(put_user_reviews(put_person(out, user, user->username), user->reviews, true), "},");
    out = PUT(close_list(out), ",\"topProducts\":[");
    for (const struct product *product = state->products; product < state->products + state->top_count;
         product++)
        out = PUT(put_product_reviews(put_item(out, product), product->reviews), "},");
    gateway_respond(job, PUT(close_list(out), "}}"));
}

static void proceed(struct job *job, int number)
{
    if (number == USERS || number == TOP_PRODUCTS)
        fetch_reviews(job, job->state);
    else if (number == REVIEWS)
        fetch_inventory(job, job->state);
    else
        respond(job, job->state);
}

const struct workload heavy_workload = { "heavy", sizeof(struct state), start, read_data,
                                         .proceed = proceed };
