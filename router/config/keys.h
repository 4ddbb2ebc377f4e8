/* The tables of settings as one tree of keys, and what else the loader's files share. All of it runs under a
 * guard. */
#ifndef ROUTER_CONFIG_KEYS_H
#define ROUTER_CONFIG_KEYS_H

#include "router/config/setting.h"

/* Only the core's rows fill these two. */
#define IN_CONFIG(member) IN(struct config, member)
#define IN_SUBGRAPH(member) IN(struct config_subgraph, member)

extern const struct settings_table serving_table, limits_and_time_outs_table, traffic_table, tls_table;
extern const struct settings_table errors_table, cache_rules_table, redis_table, logs_and_metrics_table;

struct setting_key {
    struct str name;
    const struct setting *row;       /* NULL for a key that only holds others; of an item, an empty one */
    const struct setting_type *type; /* the row's, or that of the item or the form */

    /* The value lies at `offset` in a struct of the table; without a table, in the item that is being read.
     */
    const struct settings_table *table;
    bool is_per_subgraph;
    size_t offset;

    VEC(struct setting_key *) children;
    struct setting_key *any_subgraph; /* if set, the keys below are the names of subgraphs */
    struct setting_key *any_other;    /* if set, it takes the keys that are not among the children */
    struct setting_key *item, *forms[2];
};

/* The core's tables, and then the features', which end with NULL. */
struct settings_tables setting_tables(struct arena *arena, const struct settings_table *const *features);
const struct setting_key *setting_tree(struct arena *arena, struct settings_tables tables);
struct setting_key *setting_child(const struct setting_key *key, struct str name); /* may give NULL */

/* Visits each row and the rows of its type, with the path as people read it, such as a.all.b[].c */
typedef void setting_visitor(struct str path, const struct setting *row, void *context);
void setting_each(struct arena *arena, const struct setting *rows, struct str prefix, setting_visitor *visit,
                  void *context);

/* Notes a key that `parent` lacks, and says what was probably meant. */
void config_note_unknown_key(struct config_reader *reader, const struct setting_key *parent,
                             struct config_entry entry);

/* For the kinds up to SETTING_CHOICE. `size` is that of `value`. */
void config_read_scalar(struct config_reader *reader, const struct setting *row,
                        const struct setting_type *type, const struct config_node *node, void *value,
                        size_t size);

/* Gives the tree with each table's moved keys in their present places, and without the optional parts that
 * have a fault. Warns of both. */
const struct config_node *config_apply_moves(struct config_reader *reader, const struct config_node *root);

#endif
