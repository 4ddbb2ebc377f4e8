/* The cache's work on one request to a subgraph. It is in three parts:
 *
 *     keys.c     what each field of each entity is stored under
 *     lookup.c   reading entries, before the request is sent and if it has failed
 *     answer.c   writing them, from its answer
 *
 * Lifetime: a lookup and all that it makes lie in its arena, which is that of its execution.
 * Threads:  that of its worker state. */
#ifndef ROUTER_FEATURES_CACHE_LOOKUP_H
#define ROUTER_FEATURES_CACHE_LOOKUP_H

#include "net/redis/client.h"
#include "router/core/fetch.h"
#include "router/features/cache/flights.h"
#include "router/features/cache/peers.h"
#include "router/features/cache/settings.h"
#include "router/features/cache/store.h"
#include "router/features/cache/tags.h"

extern struct feature cache_feature;

/* Whether a subgraph labels entities by their position, which means nothing in a request with several lists.
 */
enum positional_tags { POSITIONAL_TAGS_UNKNOWN, POSITIONAL_TAGS_UNSEEN, POSITIONAL_TAGS_SEEN };

/* Where a generation's entries lie in Redis. The arrays are by subgraph index, with NULL for none. */
struct second_level {
    struct peers *peers; /* NULL if no subgraph has Redis */
    struct redis_server **servers;
    uint32_t count;
};

/* And a worker state's. */
struct second_level_clients {
    struct second_level_client {
        const struct redis_server *server;
        struct redis_client *client;
        uint64_t slow_until_ms; /* it is not read before then */
    } * items;
    uint32_t count;
};

/* The feature's state in a generation. */
struct cache_generation {
    uint32_t subgraph_count;
    _Atomic enum positional_tags *positional_tags; /* by subgraph index */
    struct second_level second_level;
};

enum { UNSTORED_SLOTS = 256, SERVED_LIST_SLOTS = 256 };

/* And in a worker state. */
struct cache_worker {
    struct worker_state *worker_state;
    struct cache identities; /* to what follows from each */
    /* Of fields whose last answer was not stored, and for which no fetch should wait for another. */
    uint64_t unstored[UNSTORED_SLOTS];
    uint64_t served_lists[SERVED_LIST_SLOTS]; /* hashes of long lists that were all hits, and of when */
    struct list refreshes;
    struct second_level_clients redis;
    struct timer advice_timer;
    bool is_advice_due;
};

/* What follows from the identity of a field, in a generation. */
struct field_facts {
    uint8_t digest[ENTRY_DIGEST_BYTES];
    struct sharing_policy policy;
    const struct schema_field *field; /* NULL if an entity's fields are one entry */
    const struct ast_selection_set *requires_fields;
    uint64_t name_hash; /* of the subgraph, the type and the field, whatever its arguments */
    uint16_t type_label;
};

/* Whom the entries of a field serve. Beyond the rules, that is learnt from answers. It is a part of their
 * keys, so a wrong guess can only miss. */
struct audience {
    bool is_private;
    struct str vary; /* names in lower case, each followed by a comma */
};

struct planned_field {
    struct asked_selection selection;
    struct field_facts facts;
    const char *call; /* of a root field, for `tags_of_call` */
    struct audience audience;
    bool has_key; /* false if it is never stored, or is private to a caller who has no ID */
    struct entry_name name;
    uint64_t name_hash;
};

/* What is asked of the entities that have one target and the same contexts. */
struct entity_plan {
    const struct program_target *target;
    const char *contexts;
    struct asked_selection selection;
    bool is_whole; /* its one entry is the entity's object */
    bool has_keys; /* for all fields */
    struct planned_field *fields;
    uint32_t field_count;
    struct entity_plan *next;
};

struct lookup {
    struct worker_state *worker_state;
    uint32_t subgraph;
    struct arena *arena;
    struct execution *execution;
    const struct program *program;
    struct http_headers headers; /* that are forwarded */
    const struct caller *caller;
    bool serves; /* and does not only advise */
    bool may_read, may_write;
    uint32_t route;
    bool asks_redis;               /* first, so its misses are not yet claimed or waited for */
    const struct request *request; /* NULL in a refresh */
    struct str salt;               /* what a coprocessor adds to every key; may be empty */

    struct freshness freshness; /* of all that it has served or been answered */
    struct buffer vary;         /* likewise; names may repeat */
    struct buffer labels;       /* likewise, for a CDN */
    struct cache_note note;

    /* keys.c */
    struct entity_plan *plans;  /* the newest first */
    size_t identity_bytes_left; /* fragments may multiply a selection */
    enum { OWNER_UNKNOWN, OWNER_KNOWN, OWNER_NONE } owner_state;
    struct digest owner;
    struct buffer spelling, required, scratch;
};

static inline const struct config_subgraph *lookup_settings(const struct lookup *lookup)
{
    return lookup->worker_state->generation->subgraph_settings[lookup->subgraph];
}

static inline struct cache_worker *lookup_worker(const struct lookup *lookup)
{
    return lookup->worker_state->states[cache_feature.index];
}

static inline uint64_t lookup_now_ms(const struct lookup *lookup)
{
    return loop_now_ms(lookup->worker_state->host->loop);
}

static inline uint16_t lookup_subgraph_label(const struct lookup *lookup)
{
    return lookup->worker_state->client->items[lookup->subgraph].endpoint->label;
}

/* Then an entry starts with the lines of its labels, and a NUL. */
static inline bool lookup_keeps_labels(const struct lookup *lookup)
{
    return lookup->serves && cache_settings(lookup->worker_state->generation->config)->cdn.enabled;
}

/* A root counts as one. */
static inline uint32_t asked_count(const struct subgraph_request *asked)
{
    return asked->entity_count > 0 ? asked->entity_count : 1;
}

/* keys.c */

/* Set the members up to `may_write` first. */
void lookup_init(struct lookup *lookup);

/* Appends what the request's context adds to the keys of the subgraph's entries. */
void keys_write_context(const struct request *request, uint32_t subgraph, struct buffer *out);

/* One entity of the request, as keys are made for it. It is valid until the next is taken. */
struct keyed_entity {
    struct requested_entity requested;
    struct entity_plan *plan; /* NULL if memory ran out, or its selection is too large */
    struct str spelling;      /* of its representation */
    size_t key_len;           /* of that */
    uint64_t key_hash;
    uint64_t reused_fields; /* of its plan, which the execution has already */
};

struct keyed_entity lookup_entity(struct lookup *lookup, const struct subgraph_request *asked,
                                  uint32_t index);

/* Valid until the next is made. */
struct entry_key lookup_key(struct lookup *lookup, const struct keyed_entity *entity,
                            const struct planned_field *field);

/* What tells the caller from others, or NULL if it is to share nothing. */
const struct digest *lookup_owner(struct lookup *lookup);

/* Narrows the field's audience to what an answer allows, also for later lookups. */
void lookup_narrow_audience(struct lookup *lookup, struct planned_field *field, struct audience audience);

bool vary_has(struct str vary, struct str name);

/* lookup.c */

/* What came of looking for a request's entities. Both lists have rising indexes. */
struct findings {
    uint32_t *to_send, *to_refresh;
    uint32_t send_count, refresh_count;
    bool waits;            /* for another's flight, with the entities that are left besides */
    struct flight *flight; /* has claimed those to send; may be NULL */
};

/* Gives the execution each entity that the store has, and claims the others. It waits only for a flight whose
 * number is below `*horizon`, which it sets if that is 0. False if memory ran out. */
bool lookup_read(struct lookup *lookup, struct subgraph_request *asked, struct flight_waiter *waiter,
                 uint64_t *horizon, struct findings *findings);

/* Whether the answer for such an entity is likely to be stored whole. */
bool lookup_is_worth_sharing(const struct lookup *lookup, const struct entity_plan *plan);

/* For a request that has failed: gives the execution the entities that `stale_if_error` allows. Returns how
 * many. */
uint32_t lookup_read_stale(struct lookup *lookup, struct subgraph_request *asked);

/* Fetches the entities again, with no client waiting. Does nothing if another does so, or memory runs out. */
void lookup_refresh(struct lookup *lookup, const struct subgraph_request *asked, const uint32_t *indexes,
                    uint32_t entity_count);
void refreshes_cancel(struct cache_worker *worker);

/* Counts entities that are sent. */
void lookup_count_misses(struct lookup *lookup, const struct subgraph_request *asked, const uint32_t *indexes,
                         uint32_t entity_count);

/* answer.c */

/* Stores what it may of a result that the execution has. `asked_ns` is from before the fetch began. */
void lookup_write(struct lookup *lookup, const struct subgraph_request *asked,
                  const struct fetch_result *result, enum answer_verdict verdict, uint64_t asked_ns);

/* Appends the names of an answer's Vary, as `struct audience` has them. False if that cannot be honoured. */
bool vary_read(struct http_headers headers, struct buffer *vary);

/* second_level.c */

/* Each starts zeroed, and is ended even after a failure. `previous` may be NULL. */
bool second_level_create(struct second_level *level, const struct second_level *previous,
                         const struct generation *generation, struct generation_build *build);
void second_level_destroy(struct second_level *level);
bool second_level_connect(struct second_level_clients *clients, const struct second_level_clients *previous,
                          const struct second_level *level, struct loop *loop);
void second_level_activate(struct second_level_clients *clients);
void second_level_disconnect(struct second_level_clients *clients);

/* Whether the lookup's misses are worth asking Redis for. */
bool second_level_is_readable(const struct lookup *lookup);

/* Brings what Redis has of these entities into memory, and then resumes the fetch. NULL if it asks nothing.
 */
struct second_level_read *second_level_read(struct lookup *lookup, struct fetch *fetch,
                                            const uint32_t *indexes, uint32_t entity_count);
/* Accepts NULL, and one that has ended. */
void second_level_cancel(struct second_level_read *read);

/* As `store_write`. What that accepts also goes to Redis, and nothing waits for it. */
const char *second_level_write(struct lookup *lookup, const struct entry_key *key, const struct entry *entry);

/* invalidation.c */

/* Obeys `extensions.invalidation` in an answer that is valid JSON. */
void invalidation_obey(const struct generation *generation, struct str answer);
bool invalidation_serve(struct response *response, const struct site *site);

/* Appends the tags that a list of invalidations outdates. With `key` set, it is the endpoint's, and that must
 * be the key of each subgraph named. Returns the status to refuse it with, and fills `diag`; or 0. */
int invalidation_parse(const struct schema *schema, const struct config *config, struct str json,
                       const struct str *key, struct buffer *tags, struct diag *diag);

/* Where a member of the `extensions` of such an answer starts, or NULL. */
const char *find_extension(struct str answer, struct str name);

/* client.c */

/* What a request's fetches have gathered, besides its lookups. */
struct cache_request {
    struct freshness freshness;
    struct buffer vary;
    bool hides_vary;       /* it varies on a header that is not the client's own */
    struct str labels;     /* of the execution that it has followed */
    struct buffer written; /* the tags that its mutations have outdated so far */
    struct cache_note **notes_end;
};

/* NULL if memory ran out. */
struct cache_request *client_need_state(struct request *request);
/* For a fetch that has come back, and that the cache leaves alone. */
void client_note_answer(const struct fetch *fetch);
/* The steps that give a response its Cache-Control, and its labels for a CDN. Each label is a line, which
 * starts with a digit for its group. */
enum step_result client_tell_freshness(struct request *request, struct payload *payload);
enum step_result client_tell_labels(struct request *request, struct payload *payload);
/* For shared executions; see router/core/feature.h. */
void client_distinguish(const struct request *request, uint32_t subgraph, struct http_headers sent,
                        struct buffer *key);
void client_write_notes(struct request *request, struct buffer *notes);
bool client_read_notes(struct request *request, struct str notes);

/* advice.c */

/* Notes a field that was fetched, and that the cache does not keep. */
void advice_observe(struct lookup *lookup, const struct planned_field *field, struct entry_key key,
                    struct entry entry);
/* Once the workers have ended: logs them with the final counts, and forgets all. */
void advice_finish(void);

#endif
