/* Counts what rules would have saved. In place of a field's JSON it stores two hashes, of its value and of
 * its caller, which writes outdate as they would an entry. */
#include <pthread.h>

#include "base/json_scan.h"
#include "router/features/cache/lookup.h"

#define ADVISED_TTL "60s"

enum { ADVISED_TTL_MS = 60 * 1000, LOG_DELAY_MS = 1000, MAX_TALLIES = 10000, MAX_LOGGED_BYTES = 2000 };

enum advice { ADVICE_NONE, ADVICE_PRIVATE, ADVICE_PUBLIC };

/* For one field of one subgraph. */
struct tally {
    struct digest_entry entry;
    struct tally *next;
    uint64_t fetched, saved_if_public, saved_if_private;
    bool is_shared; /* two callers have got the same answer */
    bool differs;   /* two callers have not */
    enum advice logged;
    size_t size;
    struct str subgraph;
    char rule[]; /* its name, and after that the subgraph's */
};

struct observation {
    uint64_t value, caller;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hash_table tallies;
static struct tally *first_tally, **tallies_end = &first_tally;

static enum advice advice_of(const struct tally *tally)
{
    if (tally->is_shared && !tally->differs)
        return ADVICE_PUBLIC;
    return tally->saved_if_private > 0 ? ADVICE_PRIVATE : ADVICE_NONE;
}

/* Perl sends the members of an object in any order. */
static uint64_t hash_json(const char **at)
{
    const char *start = *at;
    if (*start != '{' && *start != '[') {
        *at = json_scan_value(start);
        return hash_bytes((struct str){ start, (size_t)(*at - start) }, 0);
    }
    char closing = *start == '{' ? '}' : ']';
    uint64_t hash = (uint64_t)closing;
    for (bool more = json_scan_enter(at, closing); more; more = json_scan_next(at, closing)) {
        uint64_t pair[2] = { closing == '}' ? hash_json(at) : hash };
        if (closing == '}')
            *at = json_scan_colon(*at);
        pair[1] = hash_json(at);
        hash += hash_bytes((struct str){ (const char *)pair, sizeof pair }, 0);
    }
    return hash;
}

/* Whether the entry would have been there, and then what it was. Otherwise it is stored. */
static bool observe(struct lookup *lookup, struct entry_key key, struct entry entry, struct observation now,
                    struct observation *earlier)
{
    struct buffer found = { 0 };
    struct freshness freshness;
    bool is_there = store_read(&key, &freshness, &found) && found.len == sizeof now &&
                    lookup_now_ms(lookup) < freshness.until_ms;
    if (is_there)
        memcpy(earlier, found.data, sizeof now);
    buffer_free(&found);
    entry.json = (struct str){ (const char *)&now, sizeof now };
    entry.freshness.until_ms = lookup_now_ms(lookup) + ADVISED_TTL_MS;
    entry.type_label = 0;
    if (!is_there || earlier->value != now.value)
        store_write(&key, &entry);
    return is_there;
}

/* Under the lock. NULL if there is no room. */
static struct tally *find_tally(struct str subgraph, const struct planned_field *field)
{
    struct buffer names = { 0 };
    buffer_append(&names, field->selection.type->element.name);
    if (field->facts.field)
        buffer_format(&names, ".%.*s", STR_ARG(field->facts.field->element.name));
    buffer_append_char(&names, '\0');
    buffer_append(&names, subgraph);
    const struct digest key = digest_of(buffer_str(&names));
    struct digest_entry *known = digest_table_find(&tallies, &key);
    struct tally *tally = known ? CONTAINER_OF(known, struct tally, entry) : NULL;
    size_t size = sizeof *tally + names.len;
    if (!tally && !names.failed && tallies.count < MAX_TALLIES && (tally = memory_alloc(size))) {
        *tally = (struct tally){ .entry.key = key, .size = size };
        memcpy(tally->rule, names.data, names.len);
        tally->subgraph = (struct str){ tally->rule + names.len - subgraph.len, subgraph.len };
        (void)digest_table_add(&tallies, &tally->entry);
        *tallies_end = tally;
        tallies_end = &tally->next;
    }
    buffer_free(&names);
    return tally;
}

static void log_advice(void);

static void on_timer(struct timer *timer)
{
    CONTAINER_OF(timer, struct cache_worker, advice_timer)->is_advice_due = false;
    log_advice();
}

void advice_observe(struct lookup *lookup, const struct planned_field *field, struct entry_key key,
                    struct entry entry)
{
    const struct digest *owner = lookup_owner(lookup);
    const struct observation now = { entry.json.len > 0 ? hash_json(&entry.json.ptr) : 0,
                                     sharing_hash_headers(lookup_settings(lookup), lookup->headers, 0) };
    struct observation any = { 0 }, own = { 0 };
    /* These audiences are no caller's, so no lookup meets an observation. */
    memset(key.name.audience, 0xff, sizeof key.name.audience);
    key.hash =
        hash_bytes(key.entity, hash_bytes((struct str){ (const char *)&key.name, sizeof key.name }, 0));
    bool was_seen = observe(lookup, key, entry, now, &any);
    if (owner) {
        memcpy(key.name.audience, owner->bytes + sizeof key.name.audience, sizeof key.name.audience);
        key.hash = hash_bytes(digest_str(owner), key.hash);
    }
    bool was_own = owner && observe(lookup, key, entry, now, &own);

    struct str subgraph = lookup->worker_state->client->items[lookup->subgraph].endpoint->name;
    pthread_mutex_lock(&lock);
    struct tally *tally = find_tally(subgraph, field);
    bool is_of_two = was_seen && any.caller != now.caller;
    if (tally && is_of_two && any.value != now.value && !tally->differs) {
        tally->differs = true;
        log_warn("Different callers got different answers for the same entity, so its cache rule must not be "
                 "public",
                 LOG_STR("subgraph", subgraph), LOG_TEXT("field", tally->rule));
    }
    if (tally) {
        tally->fetched++;
        tally->saved_if_public += was_seen && any.value == now.value;
        tally->saved_if_private += was_own && own.value == now.value;
        tally->is_shared |= is_of_two && any.value == now.value;
    }
    bool has_news = tally && advice_of(tally) != tally->logged;
    pthread_mutex_unlock(&lock);

    struct cache_worker *worker = lookup_worker(lookup);
    if (has_news && !worker->is_advice_due) {
        worker->is_advice_due = true;
        worker->advice_timer.on_expiry = on_timer;
        loop_arm_timer(lookup->worker_state->host->loop, &worker->advice_timer, LOG_DELAY_MS);
    }
}

/* Logs the rules for the subgraph of `first`, from there on, as many as fit in a line. */
static void log_subgraph(struct tally *first)
{
    struct buffer rules = { 0 };
    uint64_t fetched = 0, saved = 0;
    for (struct tally *tally = first; tally && rules.len < MAX_LOGGED_BYTES; tally = tally->next) {
        if (!str_equal(tally->subgraph, first->subgraph))
            continue;
        if ((tally->logged = advice_of(tally)) == ADVICE_NONE)
            continue;
        bool is_public = tally->logged == ADVICE_PUBLIC;
        fetched += tally->fetched;
        saved += is_public ? tally->saved_if_public : tally->saved_if_private;
        buffer_format(&rules, "%s%s: {ttl: " ADVISED_TTL "%s}", rules.len > 0 ? ", " : "{", tally->rule,
                      is_public ? ", scope: public" : "");
    }
    buffer_append_char(&rules, '}');
    if (fetched > 0 && !rules.failed)
        log_info("These response_cache rules would have saved fetches", LOG_STR("subgraph", first->subgraph),
                 LOG_STR("rules", buffer_str(&rules)), LOG_INT("fields_fetched", fetched),
                 LOG_INT("fields_saved", saved));
    buffer_free(&rules);
}

/* Logs the rules that are worth adding, if they have changed. */
static void log_advice(void)
{
    pthread_mutex_lock(&lock);
    for (struct tally *tally = first_tally; tally; tally = tally->next) {
        if (advice_of(tally) == tally->logged)
            continue;
        struct tally *first = first_tally;
        while (!str_equal(first->subgraph, tally->subgraph))
            first = first->next;
        log_subgraph(first);
        if (advice_of(tally) != tally->logged)
            log_subgraph(tally);
    }
    pthread_mutex_unlock(&lock);
}

void advice_finish(void)
{
    for (struct tally *tally = first_tally; tally; tally = tally->next)
        tally->logged = ADVICE_NONE;
    log_advice();
    hash_table_free(&tallies);
    for (struct tally *tally; (tally = first_tally); memory_free(tally, tally->size))
        first_tally = tally->next;
    tallies_end = &first_tally;
}
