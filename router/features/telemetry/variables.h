/* Reads OpenTelemetry's OTEL_* variables while a config loads. As the specification asks, an empty one is not
 * set, words are in any letter case, and a value that makes no sense gets a warning and is ignored. */
#ifndef ROUTER_FEATURES_TELEMETRY_VARIABLES_H
#define ROUTER_FEATURES_TELEMETRY_VARIABLES_H

#include "router/config/setting.h"

enum { CONFIG_MAX_PAIRS = 128 };

struct config_pair {
    struct str key, value;
};

struct config_pairs {
    struct config_pair *items;
    uint32_t count;
};

/* Trimmed, and in the config's arena. `ptr` is NULL if it is not set. */
struct str variable_text(struct config_reader *reader, const char *name);

/* Warns "NAME is ignored: WHY.", but only once. */
void variable_ignore(struct config_reader *reader, const char *name, const char *why);

/* The place of its word among "a|b|c", or else -1. */
int variable_word(struct config_reader *reader, const char *name, const char *words);
/* For a list with commas: a bit for each such place. */
unsigned variable_words(struct config_reader *reader, const char *name, const char *words);

static inline bool variable_is_true(struct config_reader *reader, const char *name)
{
    return variable_word(reader, name, "false|true") == 1;
}

/* Fills in `number` if the variable is set, and the config lacks the key at `path`, which may be NULL. */
void variable_number(struct config_reader *reader, const char *name, const char *path, uint32_t least,
                     uint32_t *number);

/* Reads "a=1,b=2", with percent escapes. If any is malformed it gives none, and the warning repeats nothing.
 */
struct config_pairs variable_pairs(struct config_reader *reader, const char *name);

#endif
