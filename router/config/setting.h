/* How settings are declared: as tables of rows, from which loading, defaults, bounds, hints for unknown keys,
 * the JSON Schema and the reference all follow. A row has a path and a type, and a type may have rows of its
 * own, over its own struct.
 *
 * In a table's paths, `{all}` stands for both `all` and `subgraphs.{name}`, and `{name}` for a subgraph's
 * name. A row with either fills the table's struct for a subgraph. A last `*` stands for each key there that
 * has no row of its own, and a key that has dots stands in double quotes. Other rows may add keys to a
 * mapping.
 *
 * Whatever takes a reader, as every hook does, runs under `config_run`. On bad input it notes a fault and
 * does not return, and reading goes on after the innermost `config_try`. */
#ifndef ROUTER_CONFIG_SETTING_H
#define ROUTER_CONFIG_SETTING_H

#include "router/config/config.h"

struct setting;

enum config_node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP };

struct config_entry {
    struct str key; /* empty in a list */
    size_t offset;
    const struct config_node *value;
    bool is_moved; /* the file has it elsewhere */
};

/* Aliases share nodes, and merge keys are already merged. */
struct config_node {
    enum config_node_kind kind;
    size_t offset;
    struct str text; /* of a scalar, before `${...}` is expanded */
    VEC(struct config_entry) entries;
    size_t weight;                    /* the nodes that it would hold with every alias written out */
    const struct config_node *parent; /* where it is written; NULL if it is not a value in the file */
    uint32_t index;                   /* among the parent's entries */
};

struct config_fault {
    struct diag diag;
    struct str path;                 /* that was being read */
    const struct config_fault *next; /* of the same optional part */
};

/* A key that the file has, and that a table has declared OPTIONAL. */
struct config_part {
    const struct config_fault *faults; /* of an earlier run */
    bool is_left_out, is_strict;
};

struct config_reader {
    struct config *config;
    struct arena *scratch;             /* lasts until the load ends */
    struct input_store *store;         /* may be NULL */
    struct str path;                   /* the dotted key being read, for messages */
    const struct config_node *root;    /* while loading */
    const struct config_node *node;    /* that a type's hook is called for */
    struct config_strings subgraphs;   /* of the supergraph, while cross-checking */
    VEC(struct config_fault *) faults; /* in the order of the file */
    struct map parts;                  /* `struct config_part`s, by path */
    int64_t steps_left;                /* carries the count out of a `config_try` */
};

typedef void config_work(struct config_reader *reader, const void *context);

/* Runs `work` under a guard, with a scratch arena. False if anything was wrong: the first fault is then in
 * `diag`, and the others are appended to `more_faults`, if that is set, as an array of `struct diag`. After a
 * fault in an optional part, `work` runs again, and must then start afresh. */
bool config_run(struct config_reader *reader, config_work *work, const void *context, struct diag *diag,
                struct buffer *more_faults);

/* Calls `work`, and returns even if that fails, with the reader's path as it was. False if it failed. */
bool config_try(struct config_reader *reader, config_work *work, const void *context);

/* As `config_fail`, but it returns. */
void config_note_fault(struct config_reader *reader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

_Noreturn void config_fail(struct config_reader *reader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
struct config_warning *config_warn(struct config_reader *reader, size_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Fails with "PATH must be EXPECTED, but is ...", where PATH is the node's own. `found` is the scalar's text,
 * unset if it may be secret. */
_Noreturn void config_fail_expecting(struct config_reader *reader, const struct config_node *node,
                                     const char *expected, struct str found);

/* Notes "PATH needs KEY" unless the mapping has it. */
void config_require(struct config_reader *reader, const struct config_node *map, const char *key);

/* Whether a fault has been noted at or below a path. A check of several keys would then report its effects.
 */
bool config_has_fault(const struct config_reader *reader, const char *path);

/* Whether the optional part at this path has been left out for a fault. */
bool config_is_left_out(const struct config_reader *reader, const char *path);

/* Returns `text`, or fails at `node` with the message of `check`. */
struct str config_checked(struct config_reader *reader, const struct config_node *node, struct str text,
                          bool (*check)(struct str text, struct diag *diag));

/* Reads YAML into the scratch arena, and refuses duplicate keys. Text without a document gives a null node.
 */
const struct config_node *config_parse_document(struct config_reader *reader, struct str yaml);

/* A scalar's text, with `${env.NAME}`, `${file.PATH}`, their `:-default` forms and `$$` expanded. What a
 * variable or a file holds is not expanded again. The result lives in the scratch arena. */
struct str config_expand(struct config_reader *reader, const struct config_node *node);

/* NULL unless `map`, which may be NULL, is a mapping with that key. */
const struct config_entry *config_find_entry(const struct config_node *map, struct str key);

/* What stands at a dotted path below `node`, which may be NULL. NULL if it is absent or has no value. */
const struct config_node *config_find(const struct config_node *node, const char *path);

/* Of the last part of the dotted path that the file has. */
size_t config_offset(const struct config_node *node, const char *path);

static inline bool config_is_empty(const struct config_node *node)
{
    return !node || (node->kind != NODE_SCALAR && node->entries.count == 0);
}

/* Takes the first key off a dotted path, in which a key that has dots stands in double quotes. */
struct str config_cut_key(struct str *path);

/* For messages: the path of an entry of `node`, which is at `path`; and where the file has a node. */
struct str config_path_below(struct config_reader *reader, struct str path, const struct config_node *node,
                             uint32_t index);
struct str config_path_of(struct config_reader *reader, const struct config_node *node);

/* The text in quotes, escaped and cut to length, for a message. */
const char *config_quote(struct arena *arena, struct str text);

/* The candidate that is most like `name`. There must be one. */
struct str config_nearest(struct str name, struct config_strings candidates);

enum setting_kind {
    SETTING_TEXT,     /* struct str */
    SETTING_BOOLEAN,  /* bool */
    SETTING_COUNT,    /* an integer of 32 or 64 bits */
    SETTING_SIZE,     /* the same, in bytes */
    SETTING_DURATION, /* the same, in milliseconds */
    SETTING_NUMBER,   /* a double from 0 to `max` */
    SETTING_CHOICE,   /* an enum or a bool: the place of the word among the row's choices */
    SETTING_MAPPING,  /* the struct that `rows` fill */
    SETTING_LIST,     /* a struct of `items` and `count`, as `struct config_strings` is */
    SETTING_BY_NAME,  /* a mapping with keys of the user's, as a list whose items start with their key */
    SETTING_FORMS,    /* the first of `forms` that fits, or else the last */
    SETTING_ANY,      /* whatever the type's `after` makes of the reader's node */
};

struct setting_type {
    enum setting_kind kind;
    const char *name;     /* for the reference, if the kind says too little */
    const char *expected; /* "... must be EXPECTED", likewise */
    size_t size;          /* of an item that is no text, and of a mapping that is converted */

    bool (*is_valid)(struct str text);
    bool (*check)(struct str text, struct diag *diag); /* the same, with a message that repeats no secret */
    const char *json_pattern;                          /* as much of that as the JSON Schema can tell */
    const char *words; /* "on=5s|off=0": words that stand for numbers, whatever the bounds */
    double max;

    const struct setting *rows;            /* ends with a zeroed one */
    const struct setting_type *item, *key; /* without a `key`, keys are taken as they stand */
    uint32_t max_items;
    bool takes_one; /* a single value counts as a list of one */
    bool extends;   /* the items follow those that `all` gave */

    const struct setting_type *forms[2];
    const char *when; /* "member=value", if a form does not fit by its kind alone */

    /* What is particular, in this order. `before` gives the node to read. With `convert`, that is read into
     * a value of the kind, from which the destination is filled. A member at fault is left as it was; after
     * an unknown key or an item at fault, the last two are skipped. */
    const struct config_node *(*before)(struct config_reader *reader, const struct config_node *node);
    void (*convert)(struct config_reader *reader, const void *from, void *to);
    void (*after)(struct config_reader *reader, void *value);
};

extern const struct setting_type setting_boolean, setting_count, setting_size, setting_duration,
    setting_choice;
extern const struct setting_type setting_bound;                         /* struct config_bound */
extern const struct setting_type setting_pattern;                       /* struct header_pattern * */
extern const struct setting_type setting_strings, setting_header_names; /* struct config_strings */
extern const struct setting_type setting_redis; /* struct config_redis, but for its URL and its time-out */
extern const struct setting_type setting_redis_urls; /* a list, as the `url` of `struct redis_options` */

/* These fill a `struct str`. Header names come in lower case; an own one is for the router to send. */
extern const struct setting_type setting_string, setting_listen_address, setting_http_path;
extern const struct setting_type setting_url, setting_proxy_url;
extern const struct setting_type setting_certificates, setting_intermediates, setting_private_key;
extern const struct setting_type setting_header_name, setting_own_header_name, setting_header_value;

enum setting_support {
    SETTING_ENFORCED,
    SETTING_IGNORED, /* not implemented; it only tunes or reports, so it gets a warning */
    SETTING_REFUSED, /* not implemented; it could guard access, so the router does not start */
};

/* What a reload does about a new value. Only a table's own row that is not per subgraph may have one but the
 * first. */
enum setting_change {
    SETTING_CHANGE_APPLIES,
    SETTING_CHANGE_WAITS,   /* for a restart, while the rest of the config applies; not for text */
    SETTING_CHANGE_REFUSES, /* the whole config, whose other settings may be safe only with this one */
};

struct setting {
    const char *path;
    const struct setting_type *type;
    size_t offset, size;     /* of the destination: see IN. Without one, the value is only checked */
    const char *description; /* one line of Markdown; for a key that is not implemented, the consequence */

    /* Values are written as in the file. */
    const char *default_value;
    const char *kubernetes_default;
    const char *dev_value;  /* what --dev forces */
    const char *null_value; /* what a key without a value means, if not the default */
    const char *min, *max;  /* of a count, a size or a duration; it is also bounded by its destination */
    bool lowers_to_max;     /* with a warning, as Apollo Router takes more */
    const char *choices;    /* "a|b|c", in the order of the destination's enum */
    const char *needs;      /* a key that must stand beside it */
    bool is_required;       /* in its mapping */
    bool may_be_bare;       /* a move lets the value stand in place of the mapping that holds it */
    enum setting_change change;

    enum setting_support support;
    /* When a key that is not implemented asks for nothing: "=false", or "member=false" for a mapping. */
    const char *off_when;
    bool is_on_when_empty; /* Apollo Router has defaults for all that `{}` leaves out */
};

#define IN(type, member) offsetof(type, member), .size = sizeof(((type *)0)->member)

/* Keys that a config may well hold, nearly all of them Apollo Router's, but that do nothing here. What is
 * below one is not checked. */
#define REFUSED(key, consequence) .path = key, .support = SETTING_REFUSED, .description = consequence
#define IGNORED(key, consequence) .path = key, .support = SETTING_IGNORED, .description = consequence

/* A key that Apollo Router has moved or dropped. Rows know only the present ones. */
struct config_move {
    const char *at;   /* the block; `*` is any key or item, and `{all}` as in a row's path */
    const char *from; /* within it; if NULL, the block's whole value, when that is of `kind` */
    const char *to;   /* within it; NULL if nothing has taken the key's place */
    enum config_node_kind kind;
    enum {
        MOVE_PLACED,
        MOVE_APPENDED,            /* to the list at `to` */
        MOVE_APPENDED_AS_MAPPING, /* that holds just this key */
        MOVE_DROPPED,             /* since `to` takes another kind of value */
    } way;
    bool is_shorthand; /* and so gets no warning */
    /* By Apollo Router 2 as well. It is moved all the same, so that one run finds the faults below it. */
    bool is_refused;
    const char *consequence; /* see OPTIONAL */
};

#define MOVED(block, key, place) .at = block, .from = key, .to = place
#define RETIRED(block, key, place) MOVED(block, key, place), .is_refused = true
#define GONE(block, key) RETIRED(block, key, NULL)

/* A part of the config that the router can safely serve without. If it has a fault, it is left out whole,
 * with a warning. Of parts that hold one another, the innermost is, and it is listed first. A key that was
 * ignored in some release must lie in such a part, since a config may have anything there. */
#define OPTIONAL(path, without_it) .at = path, .consequence = without_it
#define HAS_DEFAULT "its default applies"
/* A key within an optional part that is newer than any release that ignored the part. Its faults are errors.
 */
#define STRICT(path) OPTIONAL(path, "")

/* All that one feature, or one part of the core, has to say about the config file. Only the title and the
 * rows are needed. */
struct settings_table {
    const char *title;               /* of its section in the reference, which tables may share */
    const struct setting *rows;      /* ends with a zeroed one; with the keys that are not supported */
    const struct config_move *moves; /* ends likewise */

    /* Of its own struct, and of its struct for one subgraph. With 0, its rows fill `struct config` or
     * `struct config_subgraph`. */
    size_t size, subgraph_size;
    unsigned index; /* of those in `structs`: the feature's, set before main */

    /* Checks and completes what follows from several keys, before the blocks of named subgraphs are read. */
    void (*finish)(struct config_reader *reader);
    /* The same for `all`, and for each named subgraph once it has been read. */
    void (*finish_subgraph)(struct config_reader *reader, struct config_subgraph *subgraph);
    /* Warns of what does not fit the supergraph. */
    void (*cross_check)(struct config_reader *reader, const struct schema *schema);
    /* For a block that names no subgraph of the supergraph: calls `config_refuse_restriction` for each way in
     * which it restricts `all`. */
    void (*refuse_restrictions)(struct config_reader *reader, const struct config_subgraph *unknown);
    bool is_switch; /* see TRAFFIC_SWITCH */
};

/* The table of a feature that has only a boolean for each subgraph, under `traffic_shaping`. It is off by
 * default, and to switch it off for one subgraph is a restriction. */
#define TRAFFIC_SWITCH(key, description)                                                                     \
    {                                                                                                        \
        "Subgraph traffic",                                                                                  \
            (const struct setting[]){ { "traffic_shaping.{all}." key, &setting_boolean,                      \
                                        .size = sizeof(bool), description, .default_value = "false" },       \
                                      { 0 } },                                                               \
            .subgraph_size = sizeof(bool), .is_switch = true                                                 \
    }

/* The struct that a table's rows fill. Only its hooks may change it. */
static inline void *config_settings(const struct config *config, const struct settings_table *table)
{
    return table->size > 0 ? config->structs[table->index] : (void *)config;
}

static inline void *config_settings_for(const struct config_subgraph *subgraph,
                                        const struct settings_table *table)
{
    return table->subgraph_size > 0 ? subgraph->structs[table->index] : (void *)subgraph;
}

static inline bool config_switch_is_on(const struct config_subgraph *subgraph,
                                       const struct settings_table *table)
{
    return *(const bool *)config_settings_for(subgraph, table);
}

bool config_is_visible_ascii(struct str text, const char *excluded);

/* The keys and indexes of a path into JSON, such as "$.ids[0]", in the config's arena. */
struct config_strings config_json_path_steps(struct config_reader *reader, const char *path);

/* For `finish`: the block at `path` must be usable, and each of `dependent_keys` ("a|b") needs its `url_key`.
 */
void config_check_redis(struct config_reader *reader, const char *path, const char *url_key,
                        const char *dependent_keys, struct config_redis *redis);

/* For `cross_check`: warns unless the name is among those that the supergraph has. */
bool config_check_name(struct config_reader *reader, const char *kind, struct str name, size_t offset,
                       struct config_strings known);

/* For `refuse_restrictions`. The subgraph's block is at BLOCK.subgraphs.NAME, and `key` is "" or ".KEY". */
void config_refuse_restriction(struct config_reader *reader, const struct config_subgraph *unknown,
                               const char *block, const char *key);
uint32_t config_count_shared(struct config_strings strings, struct config_strings others);

/* Of limits for which 0 is none. */
static inline bool config_is_lower(uint64_t limit, uint64_t than)
{
    return limit > 0 && (than == 0 || limit < than);
}

#endif
