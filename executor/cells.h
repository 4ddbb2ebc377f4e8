/* A cell is one value of an answer in eight bytes: a tag in the low 16 bits, and above it a number or an
 * address, of which Linux gives a process no more than 48 bits. A zeroed cell is absent.
 *
 * A tag below CELL_TAGGED is the length of a span. Any other holds a state and a detail. */
#ifndef EXECUTOR_CELLS_H
#define EXECUTOR_CELLS_H

#include "base/simd.h"
#include "planner/program.h"

enum cell_state {
    CELL_ABSENT,      /* nothing has arrived */
    CELL_SPAN,        /* checked, padded JSON: a leaf, or leaves without a null */
    CELL_INTEGER_ID,  /* a span that the client gets in quotes */
    CELL_HIDDEN,      /* a span that the client may not see */
    CELL_ORIGIN,      /* a span from the row's own object in an answer; its `len` is the shape that read it */
    CELL_ROW,         /* a struct row */
    CELL_LIST,        /* a struct cell_list */
    CELL_NULL,        /* the subgraph's own; its number is a stamp */
    CELL_INVALID,     /* what arrived breaks the schema; a stamp likewise, and the detail is a cell_fault */
    CELL_FAILED,      /* null because of a struct field_error; the detail is a cell_blame */
    CELL_TYPE,        /* a row's type, as a struct program_name */
    CELL_HIDDEN_TYPE, /* the same, but the client may not see the row */
    CELL_INTERFACE_OBJECT, /* the same for the interface of a row whose type is yet unknown */
    CELL_NOTED,            /* a subgraph's errors point here: a struct noted_cell */
};

enum cell_fault { FAULT_WRONG_VALUE, FAULT_MISSING, FAULT_UNKNOWN_TYPE, FAULT_DISAGREEMENT };

enum cell_blame {
    BLAME_ELSEWHERE, /* a note already explains this null */
    BLAME_HERE,      /* the error is to be reported at this cell */
};

enum { CELL_TAG_BITS = 16, CELL_TAGGED = 0x8000, CELL_MAX_DETAIL = 0xff };

struct cell {
    uint64_t bits;
};

/* Absent because its subgraph did not find the entity. */
#define CELL_NOT_FOUND cell_of_number(CELL_ABSENT, 1, 0)

/* The detail of a span's cell is its length. With 0 there, the cell points to one of these. */
struct boxed_span {
    struct str span;
    uint32_t stamp;
};

struct cell_list {
    uint32_t count;
    uint32_t stamp;
    struct cell items[];
};

struct note {
    struct field_error *error;
    struct str rest; /* of the client's path, as JSON: each segment after a comma */
    bool yields;     /* left out if the error is reported at the fields that it has cost */
    struct note *next;
};

struct noted_cell {
    struct cell value;
    struct note *first, *last;
};

static ALWAYS_INLINE struct cell cell_of_number(enum cell_state state, unsigned detail, uint64_t number)
{
    return (struct cell){ number << CELL_TAG_BITS | CELL_TAGGED | (unsigned)state << 8 | detail };
}

static ALWAYS_INLINE struct cell cell_of_address(enum cell_state state, unsigned detail, const void *address)
{
    return cell_of_number(state, detail, (uintptr_t)address);
}

/* For fewer than CELL_TAGGED bytes of the text that is being scanned. */
static ALWAYS_INLINE struct cell cell_of_span(const char *at, const char *end)
{
    return (struct cell){ ((uint64_t)(uintptr_t)at << CELL_TAG_BITS) + (uint64_t)(end - at) };
}

static inline struct cell cell_of_type(const struct program_name *name)
{
    return cell_of_address(name->hidden ? CELL_HIDDEN_TYPE : CELL_TYPE, 0, name);
}

static inline struct cell cell_of_error(struct field_error *error, enum cell_blame blame)
{
    return cell_of_address(CELL_FAILED, blame, error);
}

static ALWAYS_INLINE unsigned cell_tag(struct cell cell)
{
    return (uint16_t)cell.bits;
}

static ALWAYS_INLINE unsigned cell_detail(struct cell cell)
{
    return (uint8_t)cell.bits;
}

static ALWAYS_INLINE uint64_t cell_number(struct cell cell)
{
    return cell.bits >> CELL_TAG_BITS;
}

static ALWAYS_INLINE void *cell_address(struct cell cell)
{
    return (void *)(uintptr_t)cell_number(cell);
}

static ALWAYS_INLINE enum cell_state cell_state(struct cell cell)
{
    if (cell_tag(cell) < CELL_TAGGED)
        return cell_tag(cell) > 0 ? CELL_SPAN : CELL_ABSENT;
    return (enum cell_state)((cell_tag(cell) - CELL_TAGGED) >> 8);
}

/* Quicker than `cell_state`, for the states from CELL_ROW on that have no detail. */
static ALWAYS_INLINE bool cell_is(struct cell cell, enum cell_state state)
{
    return cell_tag(cell) == cell_tag(cell_of_number(state, 0, 0));
}

/* Whether it is a CELL_SPAN whose tag is its length. */
static ALWAYS_INLINE bool cell_is_plain(struct cell cell)
{
    return (int16_t)cell.bits > 0;
}

/* Whether it is a CELL_INTEGER_ID whose detail is its length. */
static ALWAYS_INLINE bool cell_is_short_id(struct cell cell)
{
    return cell_tag(cell) - cell_tag(cell_of_number(CELL_INTEGER_ID, 1, 0)) < CELL_MAX_DETAIL;
}

static inline bool cell_is_boxed(struct cell cell)
{
    return !cell_is_plain(cell) && cell_detail(cell) == 0;
}

/* Of any state that is a span. */
static ALWAYS_INLINE struct str cell_span(struct cell cell)
{
    if (cell_is_boxed(cell))
        return ((const struct boxed_span *)cell_address(cell))->span;
    return (struct str){ cell_address(cell), cell_is_plain(cell) ? cell_tag(cell) : cell_detail(cell) };
}

/* NULL if it holds none. */
static ALWAYS_INLINE struct cell_list *cell_list(struct cell cell)
{
    return cell_is(cell, CELL_LIST) ? cell_address(cell) : NULL;
}

static ALWAYS_INLINE struct noted_cell *cell_notes(struct cell cell)
{
    return cell_is(cell, CELL_NOTED) ? cell_address(cell) : NULL;
}

static ALWAYS_INLINE const struct program_name *cell_name(struct cell cell)
{
    return cell_address(cell);
}

/* The cell without its notes. */
static inline struct cell *cell_value(struct cell *cell)
{
    return cell_is(*cell, CELL_NOTED) ? &cell_notes(*cell)->value : cell;
}

static inline bool cell_is_absent(struct cell value)
{
    return value.bits == 0 || value.bits == CELL_NOT_FOUND.bits;
}

static inline bool cell_is_null(struct cell value)
{
    enum cell_state state = cell_state(value);
    return state == CELL_ABSENT || state == CELL_NULL || state == CELL_INVALID || state == CELL_FAILED;
}

static inline bool cell_is_type(struct cell value)
{
    return cell_is(value, CELL_TYPE) || cell_is(value, CELL_HIDDEN_TYPE);
}

static inline bool cell_awaits_type(struct cell value)
{
    return value.bits == 0 || cell_is(value, CELL_INTERFACE_OBJECT);
}

#endif
