/* Describes each member of each part of a program, for code that treats them all alike: saving, loading and
 * checking bounds. It does not compile until it describes all that planner/program.h has. */
#ifndef PLANNER_PROGRAM_LAYOUT_H
#define PLANNER_PROGRAM_LAYOUT_H

#include "planner/program.h"

enum program_array {
#define PROGRAM_NAME_ARRAY(type, name) PROGRAM_ARRAY_##name,
    PROGRAM_ARRAYS(PROGRAM_NAME_ARRAY)
#undef PROGRAM_NAME_ARRAY
        PROGRAM_ARRAY_COUNT
};

enum program_field_kind {
    PROGRAM_FIELD_NUMBER, /* 32 bits: a count, an index or an enum */
    PROGRAM_FIELD_FLAG,
    PROGRAM_FIELD_TEXT,
    PROGRAM_FIELD_RANGE,
};

struct program_field {
    const char *name;
    size_t offset;
    enum program_field_kind kind;
    enum program_array of; /* for a range */
};

struct program_layout {
    const char *name;
    size_t item_size;
    const struct program_field *fields;
    uint32_t field_count;
};

extern const struct program_layout program_layouts[PROGRAM_ARRAY_COUNT];

struct program_items {
    const char *bytes;
    uint32_t count;
};

struct program_items program_items(const struct program *program, enum program_array array);

/* A program with room for so many items in each array, not yet set, and a copy of the text. Its maker may
 * write to the items until it is shared. Returns one reference, or NULL if memory ran out. */
struct program *program_allocate(const uint32_t counts[PROGRAM_ARRAY_COUNT], struct str text);

#endif
