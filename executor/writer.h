/* Writes rows as JSON, in the operation's order and with null propagation. */
#ifndef EXECUTOR_WRITER_H
#define EXECUTOR_WRITER_H

#include "executor/reporter.h"

/* With @defer, the writer notes two things for later parts. Each knows the offset in the output at which it
 * was made, so null propagation takes it back. */

/* An object that is owed an increment. */
struct deferred_object {
    struct row *row;
    uint32_t branch;
    uint32_t increment;
    uint32_t id;     /* once it has been announced */
    struct str path; /* as JSON: each segment after a comma */
    size_t offset;
    struct deferred_object *next;
};

/* An object or list that the client was given null for, and that another increment also writes. */
struct sent_null {
    struct cell *cell; /* the list or the row's `self`, if null propagation did it; else NULL */
    struct cell saved;
    struct str path;
    size_t offset;
    struct sent_null *next;
};

struct writer {
    struct execution *e;
    const struct program *program;
    struct row_layout **layouts; /* the execution's */
    struct buffer *out;
    char *data;     /* of `out` */
    char *end;      /* of the room that is there and allowed */
    size_t max_len; /* of `out`; rewound bytes are taken off, so that it bounds the work too */
    size_t violations;
    struct reporter reporter;
    bool has_parts;
    struct deferred_object *deferred; /* of the increment that is being written, the newest first */
    struct sent_null *sent_nulls;     /* the same */
    struct cell *rewound;             /* for the null that follows */
    struct buffer pending, completed; /* items of the part's lists of those names, each after a comma */
};

/* A writer that may add what is left of the response's size to `out`, and what is left of its errors. */
struct writer writer_start(struct execution *e, struct buffer *out);

/* Appends the row as the branch has it, or else with just those `outputs`; or null. False if it is too large,
 * or memory ran out. */
bool writer_write(struct writer *w, struct row *row, uint32_t branch, const struct program_range *outputs);

/* Unless there are none, appends `opening`, the items, which each follow a comma, and `]`, and forgets them.
 * Returns whether there were any. */
bool writer_flush_list(struct buffer *out, struct str opening, struct buffer *items);

/* Appends `,"errors":[…]` if any were reported, and forgets them. Returns whether there were. */
bool writer_flush_errors(struct writer *w);

#endif
