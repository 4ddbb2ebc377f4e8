/* A request's context, as Apollo Router has it: JSON values by key. The built-in ones are worked out from the
 * request when they are read. What a coprocessor has set comes first.
 *
 * Threads: that of the request. Nothing here needs a guard. */
#ifndef ROUTER_CORE_CONTEXT_H
#define ROUTER_CORE_CONTEXT_H

#include "base/json.h"
#include "router/core/request.h"

enum context_key {
    CONTEXT_CLAIMS,
    CONTEXT_OPERATION_NAME,
    CONTEXT_OPERATION_KIND,
    CONTEXT_CLIENT_NAME,
    CONTEXT_CLIENT_VERSION,
    CONTEXT_AUTHENTICATION_REQUIRED,
    CONTEXT_REQUIRED_SCOPES,
    CONTEXT_REQUIRED_POLICIES,
    CONTEXT_UNRESOLVED_LABELS,
    CONTEXT_LABELS_TO_OVERRIDE,
    CONTEXT_ESTIMATED_COST,
    CONTEXT_ACTUAL_COST,
    CONTEXT_COST_RESULT,
    CONTEXT_PERSISTED_QUERY_ID,
    CONTEXT_OTHER, /* any key that is not built in */
};

struct context {
    /* An object, with built-in keys under their present names; or NULL. Once a subscription is open it may be
     * replaced at any turn of the loop, and otherwise its values last as long as the request. */
    const struct json_value *entries;
};

struct value {
    /* A string's content, or any other value as JSON; `ptr` is NULL if it is absent or null. */
    struct str text;
    enum json_kind kind;
};

static inline struct value value_of_text(struct str text)
{
    return (struct value){ text, JSON_KIND_STRING };
}

/* Accepts NULL. The value must not be folded. */
struct value value_of_json(const struct json_value *json);

/* Takes the present name, or that of Apollo Router 1. */
enum context_key context_key_named(struct str name);
struct str context_key_name(enum context_key key, bool is_former);

/* What a coprocessor has set under a present name, or NULL. */
const struct json_value *context_find_entry(const struct request *request, struct str name);

/* The value borrows from the request, or lies in `arena`, which shows if memory ran out. The first takes any
 * name, and the second a built-in key. */
struct value context_find(const struct request *request, struct str name, struct arena *arena);
struct value context_get(const struct request *request, enum context_key key, struct arena *arena);

#endif
