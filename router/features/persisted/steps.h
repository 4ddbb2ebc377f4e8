/* What the steps of persisted operations share: their states, and the ways in which they end. */
#ifndef ROUTER_FEATURES_PERSISTED_STEPS_H
#define ROUTER_FEATURES_PERSISTED_STEPS_H

#include "base/digest.h"
#include "net/redis/client.h"
#include "router/core/request.h"
#include "router/metrics/metrics.h"

extern struct feature persisted_feature;

enum persisted_result {
    PERSISTED_RESULT_APQ_HIT,
    PERSISTED_RESULT_APQ_MISS,
    PERSISTED_RESULT_APQ_REGISTERED,
    PERSISTED_RESULT_LISTED_ID,
    PERSISTED_RESULT_LISTED_TEXT,
    PERSISTED_RESULT_UNKNOWN_ID,
    PERSISTED_RESULT_UNKNOWN_TEXT,
    PERSISTED_RESULT_REFUSED,
};

extern struct metric persisted_requests;

struct persisted_generation {
    struct operation_list *list; /* of manifests, or NULL */
    struct redis_server *redis;  /* NULL if there is none; often the generation's own */
};

/* The forms of keys in `cache`. */
enum { FORM_HASH, FORM_VERDICT, FORM_JSON_VERDICT };

struct persisted_worker {
    struct cache cache; /* registered hashes, and what the safelist says of texts */
    struct redis_client *redis;
};

/* Only for one that has an ID or a hash. */
struct persisted_request {
    bool query_is_borrowed; /* `params.query` is what that stood for, until the step ends */
    struct str listed_id;   /* by which it has found an operation of a manifest or a registry */

    /* For an automatic persisted query. */
    bool is_automatic, brings_text;
    struct str hash; /* as the client spelled it */
    struct digest digest;
    struct cache_entry *entry; /* pinned, or NULL */
    struct request *request;   /* set once Redis has been asked */
    struct redis_call call;
    struct str shared_text; /* Redis's answer, in the arena; `ptr` is NULL if it had none */
};

static inline const struct persisted_generation *persisted_generation(const struct request *request)
{
    return request->worker_state->generation->states[persisted_feature.index];
}

static inline struct persisted_worker *persisted_worker(const struct request *request)
{
    return request->worker_state->states[persisted_feature.index];
}

static inline struct persisted_request *persisted_request(const struct request *request)
{
    return request->states[persisted_feature.index];
}

/* Clients know these by their codes, and the two that ask for the text also by their exact messages. */
enum persisted_refusal {
    PERSISTED_MALFORMED,
    PERSISTED_NOT_FOUND,
    PERSISTED_NOT_SUPPORTED,
    PERSISTED_HASH_MISMATCH,
    PERSISTED_NOT_IN_LIST,
    PERSISTED_ID_AND_BODY,
    PERSISTED_ID_REQUIRED,
    PERSISTED_NOT_IN_SAFELIST,
    PERSISTED_NOT_IN_REGISTRY,
    PERSISTED_DOCUMENT_REQUIRED,
    PERSISTED_REGISTRY_UNAVAILABLE,
};

/* `id` is quoted by PERSISTED_NOT_IN_LIST and PERSISTED_NOT_IN_REGISTRY. */
enum step_result persisted_refuse(struct request *request, enum persisted_refusal refusal, struct str id);

/* Goes on with the text that an ID or a hash stands for, which lasts until the step ends. */
enum step_result persisted_serve(struct request *request, struct str text, enum persisted_result result);

/* For an ID or a hash that this feature does not know: serves a registry's document, or else refuses. */
enum step_result persisted_ask_registry(struct request *request, struct str id,
                                        enum persisted_refusal refusal);

/* One has come (1) or gone (-1). What clients have registered goes with the last. */
void apq_count_generation(int change);

/* Without a query, finds it. With one, checks that it has this hash. */
enum step_result apq_resolve(struct request *request, struct str hash, bool has_text);
enum step_result apq_register(struct request *request);

#endif
