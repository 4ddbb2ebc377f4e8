/* For `router check --against`: what has changed between two API schemas, and whose operations that touches.
 * Parts of a schema are named by their coordinates, as in schema/usage.h.
 * Everything runs under a guard, and lives in the arena. */
#ifndef ROUTER_CLI_CHANGES_H
#define ROUTER_CLI_CHANGES_H

#include "router/config/inputs.h"
#include "schema/schema.h"

struct json_value;
struct usage_report;

enum change_severity {
    CHANGE_BREAKING,   /* an operation that was valid may not be, or may get what it does not expect */
    CHANGE_DANGEROUS,  /* it stays valid, but may behave differently */
    CHANGE_DEPRECATED, /* no change; it counts only if it is in use */
};

struct change {
    enum change_severity severity;
    struct str coordinate, message;
    struct str touches; /* the part that an operation must use to notice it */
    bool is_removal;    /* so `offset` is in the old supergraph */
    uint32_t offset;
};

/* Set the first three, and leave the rest zero. */
struct comparison {
    struct arena *arena;
    const struct schema *old, *new;
    VEC(struct change) changes;
    struct map users; /* by schema and part, to `change_users` */
    bool has_operations;
};

typedef VEC(struct str) change_users;

static inline struct str change_coordinate(struct comparison *comparison, struct str parent, struct str name)
{
    return arena_format(comparison->arena, "%.*s.%.*s", STR_ARG(parent), STR_ARG(name));
}

void changes_find(struct comparison *comparison);

/* Notes what a document uses, of each schema for which it is valid. `user` is kept. */
void changes_note_document(struct comparison *comparison, const struct config *config, struct str text,
                           struct str user);

/* The same for a report in the format of Hive's usage API. False if it is not one. */
bool changes_note_hive_report(struct comparison *comparison, const struct config *config,
                              const struct json_value *report);

/* The same for routers' reports. What none of them has had in its schema counts as used. */
void changes_note_counts(struct comparison *comparison, const struct usage_report *report);

/* Without an old schema, in place of `changes_find`: finds what the reports use, and the new one lacks. */
void changes_find_missing(struct comparison *comparison, const struct usage_report *report);

/* Returns whether the new schema passes: nothing breaks, or with operations, nothing that they use. */
bool changes_write(struct comparison *comparison, const struct input_file *old, const struct input_file *new,
                   bool is_json, struct buffer *out);

#endif
