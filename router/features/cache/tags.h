/* Which tags an entry depends on, and which ones a write outdates. Each tag belongs to one subgraph, and
 * stands for one of these:
 *
 *     the subgraph      all of its entries
 *     a type            those that hold any object of it
 *     a type's writes   those that any write to it outdates: lists, nulls, and entities without a known key
 *     an entity         those that hold it, by one of the subgraph's keys
 *     a text            those that @cacheTag or the subgraph's `extensions` have labelled so
 *
 * All JSON is checked and padded. Tags are appended to a buffer, which fails if they cannot all be had. */
#ifndef ROUTER_FEATURES_CACHE_TAGS_H
#define ROUTER_FEATURES_CACHE_TAGS_H

#include "router/core/sharing.h"

struct tagger {
    const struct schema *schema;
    struct execution *execution; /* that has the answer; NULL if there is none */
    uint32_t subgraph;
    struct buffer *tags;
    struct buffer *labels; /* if set, it gets each text as a line for `client_tell_labels` */
    struct buffer scratch; /* its maker frees it */
    bool has_met_entity;
};

void tags_add_subgraph(struct tagger *t);
void tags_add_text(struct tagger *t, struct str text);

/* For an entry: those of the entity or root that it is a field of. `representation` is NULL for a root, and
 * `answer` an object or a null. */
void tags_of_owner(struct tagger *t, struct asked_selection selection, const char *representation,
                   const char *answer);
/* Those of the value of the selection's one field, or of an object with all of them. */
void tags_of_value(struct tagger *t, struct asked_selection selection, const char *json);
/* Those that @cacheTag gives a root field. `call` is terminated, and has its name and arguments as its
 * identity does. */
void tags_of_call(struct tagger *t, const struct schema_field *field, const char *call);

/* For a write: those that a mutation outdates, at every subgraph. `answer` is the object of its root, or of
 * an entity below that; or NULL if the outcome is unknown. */
void tags_of_write(struct tagger *t, struct asked_selection selection, const char *answer);
/* Those that `evicts` names in the rules of the selection's fields. */
void tags_of_evicted(struct tagger *t, struct asked_selection selection,
                     const struct config_subgraph *settings);
/* Those of one entity, or with `key` NULL of the whole type, at the tagger's subgraph alone. */
void tags_of_invalidated(struct tagger *t, const struct schema_type *type, const char *key);

/* Where the object's member starts, or NULL. */
const char *find_json_member(const char *object, struct str name, struct buffer *scratch);

#endif
