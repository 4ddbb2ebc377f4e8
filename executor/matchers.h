/* A matcher is a shape made ready for the scanner's loop: a flat list of steps, with addresses in place of
 * indexes. An execution makes one when it first meets such an object, which keeps cached programs small. */
#ifndef EXECUTOR_MATCHERS_H
#define EXECUTOR_MATCHERS_H

#include "base/json_scan.h"
#include "executor/rows.h"

/* Below these are the kinds of scans, for single values. */
enum step_kind {
    STEP_ROWS = SCAN_OBJECT + 1, /* a list of objects */
    STEP_LEAVES,                 /* a list of leaves */
    STEP_KEY,
    STEP_OTHER,
    STEP_LONG_KEY, /* its `lead` is only the start of it */
    STEP_END,
};

struct step {
    /* All that lies between the last value and its own: `,"key":`, or `}`. A quote follows, if there is room.
     */
    char lead[SIMD_WIDTH];
    simd_mask places;        /* of the lead */
    simd_mask string_places; /* the same with that quote, if a string may follow; else SIMD_NEVER */
    uint8_t kind, value_kind;
    struct json_usual_length length; /* of its strings */
    uint32_t lead_len;
    size_t offset; /* of its cell in the row */
    const struct program_scan *scan;
    struct matcher *inner; /* NULL until it is needed */
};

enum { MATCHER_GUESS_BITS = 6 };

/* How many objects in a row may differ from the one before until the scanner stops comparing them: at first,
 * and after one that was the same. */
enum { FIRST_TRIES = 4, TRIES_AFTER_REPEAT = 32 };

struct scanned_object {
    struct str text;
    struct row *row;  /* NULL until there has been one */
    uint32_t changes; /* the store's */
};

struct matcher {
    struct row_pattern row;
    const struct program_shape *shape;
    bool has_cases, has_guesses;
    uint8_t tries; /* that are left */
    struct scanned_object last;
    uint8_t guesses[1 << MATCHER_GUESS_BITS]; /* the step that a key most likely belongs to */
    struct step steps[];                      /* one for each scan, and the end */
};

/* For the shape of that index. NULL if memory ran out. */
struct matcher *matcher_make(const struct row_store *store, uint32_t index);
void matcher_make_guesses(struct matcher *matcher);

/* By four bytes of what follows the key's opening quote, so without waiting for its length. */
static ALWAYS_INLINE size_t matcher_guess_place(const char *key)
{
    uint32_t start;
    memcpy(&start, key, sizeof start);
    return start * 0x9e3779b1U >> (32 - MATCHER_GUESS_BITS);
}

#endif
