/* A compiled operation: all that the executor needs, in one block whose parts refer to each other by index.
 *
 * A *table* is a position in the response. At run time it holds a *row* for each object there, and a row
 * holds a *cell* for each field that is fetched. *Shapes* say how to scan an answer into cells, *targets*
 * and *members* how to turn rows into representations, and *outputs* how to write rows as the response.
 *
 * The rows of a table fall into *branches* by their types. Fields that no branch has together may lie in the
 * same cell, as in a C union, so a row is as large as its own type needs.
 *
 * Several fetches may reach the same object field (a shareable one whose children live apart). They then
 * fill the same child rows. One table may lie below several cells.
 *
 * Lifetime: it points to nothing outside itself. Threads: immutable; any worker may run and release it. */
#ifndef PLANNER_PROGRAM_H
#define PLANNER_PROGRAM_H

#include <endian.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/str.h"
#include "schema/language/ast.h"

#define PROGRAM_NONE UINT32_MAX

enum {
    PROGRAM_ROOT_TABLE = 0,    /* has one row from the start */
    PROGRAM_TEXT_PADDING = 64, /* readable bytes after the last text */
    PROGRAM_MAX_SOURCE_PATH = 32,
    PROGRAM_KEYED_FIELDS = 32,
};

struct program_text {
    uint32_t offset, len;
};

struct program_range {
    uint32_t first, count;
};

/* A __typename or an enum value, without quotes. */
struct program_name {
    struct program_text text;
    uint32_t branch; /* for types: its index among the table's branches */
    bool hidden;     /* @inaccessible: it may go into a representation, but the client gets null */
    bool
        is_interface_object; /* it only stands in for a type; `branch` is the first that it may turn out as */
};

/* Rows of types that are fetched and written alike share a branch. A row's type may stay unknown for a
 * while or for good, when it came from an @interfaceObject. */
struct program_table {
    uint32_t cell_count;           /* of a row of unknown type */
    struct program_range types;    /* of `names` */
    struct program_range branches; /* of `branches` */
    uint32_t untyped_branch;       /* writes rows of unknown type; PROGRAM_NONE if those are errors */
};

enum program_output_kind {
    OUTPUT_LEAF,     /* `cell`, under `list_depth` lists */
    OUTPUT_OBJECT,   /* `cell`, under `list_depth` lists; its rows belong to `table` */
    OUTPUT_TYPENAME, /* the row's type */
    OUTPUT_CONSTANT, /* `text` is the JSON */
    OUTPUT_NULL,     /* a field that no subgraph is asked for: null, with an error only if it is non-null */
    OUTPUT_ERROR,    /* a field error whose message is `text` */
    OUTPUT_DEFERRED, /* writes nothing, and has no key: the object is owed `increment` */
    OUTPUT_DENIED,   /* the caller may not see it: null, with an error unless the options hide it */
};

/* One member of an object in the response. */
struct program_output {
    enum program_output_kind kind;
    struct program_text key; /* `,"key":`, with the comma */
    struct program_text text;
    struct program_text field; /* "Type.field", for messages */
    uint32_t cell;
    uint32_t table;
    uint32_t first_branch; /* of `branches`: as many as `table` has, which write its rows here */
    uint32_t list_depth;
    uint32_t non_null;  /* bit 0 is the outermost level, bit `list_depth` the item */
    uint32_t increment; /* always a later one than the one that writes this output */
    bool is_shared;     /* an object that several increments write */
};

struct program_branch {
    struct program_range outputs; /* in response order; empty in a table that only representations read */
    uint32_t cell_count;          /* only in a table's own branches */
};

enum program_scan_kind {
    SCAN_STRING,
    SCAN_ID,
    SCAN_INT,
    SCAN_FLOAT,
    SCAN_BOOLEAN,
    SCAN_ENUM,     /* one of `values` */
    SCAN_CUSTOM,   /* any JSON */
    SCAN_OBJECT,   /* scanned by `shape` */
    SCAN_TYPENAME, /* one of `values`, which sets the row's type; it has no cell */
    SCAN_IGNORE,   /* asked for only because a selection set cannot be empty; it has no cell */
    /* A field of an entity's key, asked back. These come last in their shape, and fill no cell. `client_key`
     * is its name in the representation, `cell` where a leaf was sent from, and `shape` what an object holds.
     */
    SCAN_KEY,
};

/* One member of an object in a subgraph's answer. */
struct program_scan {
    struct program_text key; /* `,"key":`, with the comma */
    enum program_scan_kind kind;
    uint32_t list_depth;
    uint32_t cell;
    uint32_t shape;
    struct program_range values;    /* a lookup of `names` */
    struct program_text client_key; /* bare; empty if the client did not ask for the cell */
    struct program_range branches;  /* the rows that have the cell; see `program_has_branch` */
    /* Of `pieces`: the field's name, arguments and directives, with values in place of variables. Empty if
     * the key says all that. See `execution_write_identity`. */
    struct program_range call;
    bool is_protected; /* the caller may not see it, nor its errors */
    bool is_custom;    /* a SCAN_KEY of a custom scalar, which may come back in any spelling */
};

/* An object in a subgraph's answer. A *lookup* is a range of `indexes`: a power-of-two table with linear
 * probing from `program_key_hash`, whose empty slots hold PROGRAM_NONE. */
struct program_shape {
    struct program_range scans;  /* in the order in which they were asked for */
    struct program_range fields; /* those among them that have cells */
    struct program_range lookup; /* of indexes among `scans`; empty if those are few */
    /* Of `indexes`, where the answer names each object's type: by branch, the shape with the scans for that
     * type, which is the one that scans. The first scan, here and there, is a SCAN_TYPENAME. */
    struct program_range cases;
    uint32_t table;
    uint32_t type;      /* of the rows that it makes, among `names`; PROGRAM_NONE if that stays unknown */
    uint32_t row_cells; /* of those rows */
    bool is_taken;      /* some target takes the table's rows */
    bool shares_rows;   /* objects with the same bytes may have one row, as their places make no difference */
    /* For the items of a list that several fetches fill, and that are joined by their SCAN_KEYs: the cell
     * that holds where each was first read. Else PROGRAM_NONE, and such lists are joined by position. */
    uint32_t origin_cell;
};

enum program_member_kind {
    MEMBER_LEAF,     /* `cell` as it is, lists included */
    MEMBER_OBJECT,   /* `cell`, with each row in it written by `projection` */
    MEMBER_TYPENAME, /* the row's type; `text`, a bare name, if that is unknown */
};

/* One member of a representation. A row is left out if a cell that it needs is absent or has failed. A null
 * is sent, unless an error caused it or the member is `non_null`. */
struct program_member {
    enum program_member_kind kind;
    struct program_text key; /* `,"key":`, with the comma */
    struct program_text text;
    uint32_t cell;
    uint32_t projection;
    bool non_null;
    bool is_key;
};

struct program_projection {
    uint32_t table;
    struct program_range
        cases;               /* of `cases`: one for each of the table's branches, each a range of `members` */
    uint32_t untyped_branch; /* the case for rows of unknown type; PROGRAM_NONE if those are failures */
};

/* Rows that one fetch adds cells to. */
struct program_target {
    uint32_t table;
    struct program_range branches; /* the rows to take; see `program_has_branch` */
    bool takes_untyped;            /* also take rows whose type is still unknown */
    uint32_t shape;                /* of each entity; for a root fetch, of `data`, which fills every row */
    struct program_text opening; /* `{"__typename":"T"`; a representation goes on with `members`, then `}` */
    struct program_text
        type_name; /* that T, or the root's; of rows with an interface, it takes only its own */
    struct program_range members;
    /* Rows with equal representations may share their child rows, rather than each get a copy. */
    bool shares_children;
    /* In a fallback fetch, the target of the primary fetch: take only the rows which that one left out. */
    uint32_t fallback_for;
};

/* Targets that ask the same of the same type. Equal representations within a group are sent once. */
struct program_group {
    struct program_range targets;
};

/* Objects in an earlier answer that may have fields which a group asks for; see executor/reuse.h. The last
 * three ranges are of `indexes`, and name scans. */
struct program_source {
    uint32_t group;
    uint32_t fetch;
    struct program_range targets; /* of that fetch, whose entities or root the path starts from */
    struct program_range path;
    struct program_range keys;   /* by member of the first target's key; if empty, representations tell */
    struct program_range fields; /* by field of that target's shape; PROGRAM_NONE for one that they lack */
    uint32_t keyed_fields;       /* a bit for each first field that has no @requires, where others have */
    bool may_add_lists;          /* entities that lack different fields may go in different lists */
};

/* The key of a fetch's first list. Each other has `_` and its index after that. A request may have more lists
 * than its fetch: each asks for less than the one whose index it has, modulo their number. */
#define PROGRAM_LIST_KEY "_entities"
/* Likewise, of its variable. */
#define REPRESENTATIONS_VARIABLE "representations"

/* One `_entities` field. Its representations go group by group. */
struct program_list {
    struct program_text key; /* in `data`, bare; with contexts, each instance's number follows it */
    struct program_range groups;
};

/* A @fromContext value: go `levels_up` rows from the entity's, then follow `projection`, whose every case has
 * at most one member, down to a leaf. Objects on the way are dropped and lists kept; no member gives null. */
struct program_context {
    uint32_t levels_up;
    uint32_t projection;
};

enum program_piece_kind {
    PIECE_TEXT,            /* `text` */
    PIECE_VARIABLE,        /* the JSON of the client's variable `index` */
    PIECE_REPRESENTATIONS, /* those of the fetch's list `index`, with commas between them and no brackets */
    /* Only in a fetch with contexts. It has one list with one target, whose rows fall into *instances*, one
     * for each distinct tuple of context values, numbered from 0. */
    PIECE_EACH_INSTANCE, /* repeats the next `index` pieces for each instance, with `text` between */
    PIECE_INSTANCE,      /* the instance's number */
    PIECE_CONTEXT,       /* the JSON of the instance's value for the fetch's context `index` */

    PIECE_DEFAULTS, /* `text`, which has COERCION_DEFAULT_MARKs, as a variable may */
};

struct program_piece {
    enum program_piece_kind kind;
    struct program_text text;
    uint32_t index;
};

/* One subgraph request. It may start when its prerequisites have ended, well or not, and is not sent if it
 * has no rows. In a subscription the first one opens the stream, and each event is an answer to it. */
struct program_fetch {
    uint32_t subgraph;
    struct program_text subgraph_name;
    uint32_t step; /* from 1; for people, since only the dependencies order fetches */
    bool is_mutation;
    enum operation_kind operation; /* the client's */
    struct program_range body;     /* of `pieces` */
    uint32_t root_target;          /* PROGRAM_NONE for an entity fetch */
    struct program_range lists;    /* empty for a root fetch */
    struct program_range contexts; /* usually empty */
    uint32_t prerequisite_count;
    struct program_range dependents; /* of `indexes`; they come later in `fetches` */
    /* A mutation is not sent if this many first outputs of the root have already made `data` null. */
    uint32_t earlier_outputs;
    /* A fallback fetch takes the rows that the fetch `fallback_for` left out: for the fields whose own inputs
     * are intact, or by another key. It has the same prerequisites and comes later in `fetches`. */
    uint32_t fallback_for;
    struct program_range sources; /* group by group; usually empty */
};

/* With @defer: the first is the response's first part, and each other a deferred fragment at one position.
 * They have branches of their own, and the tables' are then never written. Without, there are none. */
struct program_increment {
    struct program_text label; /* JSON; empty if it has none */
    uint32_t table;
    uint32_t first_branch;        /* as an output's */
    struct program_range fetches; /* of `indexes`, rising: what must have ended, beside the first's */
};

/* Each of `denials` is the path, in JSON, of a field that the caller may not see. */
#define PROGRAM_ARRAYS(X)                                                                                    \
    X(struct program_fetch, fetches)                                                                         \
    X(struct program_piece, pieces)                                                                          \
    X(struct program_list, lists)                                                                            \
    X(struct program_group, groups)                                                                          \
    X(struct program_source, sources)                                                                        \
    X(struct program_target, targets)                                                                        \
    X(struct program_context, contexts)                                                                      \
    X(struct program_projection, projections)                                                                \
    X(struct program_range, cases)                                                                           \
    X(struct program_member, members)                                                                        \
    X(struct program_shape, shapes)                                                                          \
    X(struct program_scan, scans)                                                                            \
    X(struct program_table, tables)                                                                          \
    X(struct program_branch, branches)                                                                       \
    X(struct program_output, outputs)                                                                        \
    X(struct program_increment, increments)                                                                  \
    X(struct program_name, names)                                                                            \
    X(struct program_text, denials)                                                                          \
    X(uint32_t, indexes)

struct program {
    atomic_uint references;
    size_t size; /* of the block */
#define PROGRAM_DECLARE_ARRAY(type, name)                                                                    \
    struct {                                                                                                 \
        const type *items;                                                                                   \
        uint32_t count;                                                                                      \
    } name;
    PROGRAM_ARRAYS(PROGRAM_DECLARE_ARRAY)
#undef PROGRAM_DECLARE_ARRAY
    struct str text;
};

/* Declares `item` as a pointer to each item of the range in turn. Evaluates `range` twice. */
#define PROGRAM_EACH(item, program, array, range)                                                            \
    for (__typeof__((program)->array.items[0]) *item = (program)->array.items + (range).first,               \
                                               *item##_end = item + (range).count;                           \
         item < item##_end; item++)

void program_retain(struct program *program);
void program_release(struct program *program); /* Accepts NULL. */

/* Whether the first part of the response leaves without the fetch. */
bool program_fetch_is_deferred(const struct program *program, uint32_t fetch);

/* The shape, or its case, that scans objects of that type. NULL if there are none here. */
const struct program_shape *program_shape_of_type(const struct program *program,
                                                  const struct program_shape *shape, struct str type_name);

static inline struct str program_str(const struct program *program, struct program_text text)
{
    return (struct str){ program->text.ptr + text.offset, text.len };
}

/* Those of the response's first part. */
static inline struct program_range program_root_outputs(const struct program *program)
{
    uint32_t branch = program->increments.count > 0
                          ? program->increments.items[0].first_branch
                          : program->tables.items[PROGRAM_ROOT_TABLE].branches.first;
    return program->branches.items[branch].outputs;
}

static inline bool scan_has_cell(const struct program_scan *scan)
{
    return scan->kind < SCAN_TYPENAME;
}

static inline bool source_is_keyed(const struct program_source *source, uint32_t field)
{
    return field < PROGRAM_KEYED_FIELDS && source->keyed_fields >> field & 1;
}

/* Of `,"name":`. */
static inline struct str program_bare_key(const struct program *program, struct program_text key)
{
    return (struct str){ program->text.ptr + key.offset + 2, key.len - (sizeof ",\"\":" - 1) };
}

/* `branches` is a range of `indexes`, in rising order, and empty for all. */
static inline bool program_has_branch(const struct program *program, struct program_range branches,
                                      uint32_t branch)
{
    const uint32_t *first = program->indexes.items + branches.first;
    for (uint32_t count = branches.count; count > 1; count -= count / 2)
        first += first[count / 2] <= branch ? count / 2 : 0;
    return branches.count == 0 || *first == branch;
}

/* The shape's case for the branch, which may be PROGRAM_NONE, or else the shape itself. */
static inline const struct program_shape *
program_shape_for(const struct program *program, const struct program_shape *shape, uint32_t branch)
{
    return branch < shape->cases.count
               ? &program->shapes.items[program->indexes.items[shape->cases.first + branch]]
               : shape;
}

/* `key` is bare and padded. Keys come from the schema, not from clients, so the hash needs no secret, and can
 * do with the first and last eight bytes. */
static inline uint32_t program_key_hash(struct str key)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15U;
    uint64_t first, last;
    size_t width = key.len < sizeof first ? key.len : sizeof first;
    unsigned unused_bits = -8 * width & 63;
    memcpy(&first, key.ptr, sizeof first);
    memcpy(&last, key.ptr + key.len - width, sizeof last);
    uint64_t mixed =
        (le64toh(first) << unused_bits) * multiplier + __builtin_bswap64(le64toh(last) << unused_bits);
    return (uint32_t)__builtin_bswap64(mixed * multiplier);
}

#endif
