/* The scanner's checks of scalars, enum values and the names of types. */
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "executor/scanner.h"

const char *leaves_scan_invalid(struct scanner *s, const char *at, struct cell *cell)
{
    if (json_starts_null(at)) {
        *cell = cell_of_number(CELL_NULL, 0, s->store.scan.stamp);
        return at + 4;
    }
    *cell = cell_of_number(CELL_INVALID, FAULT_WRONG_VALUE, s->store.scan.stamp);
    s->found_invalid = true;
    return json_scan_value(at);
}

struct scanned_name leaves_scan_any_name(struct scanner *s, const char *at, const struct program_scan *scan)
{
    struct str text;
    if (*at != '"')
        return (struct scanned_name){ json_scan_value(at), NULL };
    const char *end = json_scan_text(at, &s->decoded, &text);
    return (struct scanned_name){ end, end ? scanner_find_name(s->store.program, scan->values, text) : NULL };
}

/* Perl puts __typename anywhere in an object. A search for it notes that of each object that it passes, so
 * that no byte is searched twice however deep they nest. */

struct passed_object {
    const char *start, *typename;
};

static const char *pass_value(struct scanner *s, const char *at, unsigned depth);

static struct passed_object *passed_objects(const struct scanner *s)
{
    return (struct passed_object *)(void *)s->typenames.data;
}

/* At depth 0 it stops at the value of __typename. */
static const char *pass_object(struct scanner *s, const char *at, unsigned depth)
{
    size_t index = s->typenames.len / sizeof(struct passed_object);
    buffer_append(&s->typenames, (struct str){ (const char *)&(struct passed_object){ at, NULL },
                                               sizeof(struct passed_object) });
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        if (!(at = json_scan_key(at, &s->decoded, &key)) || s->typenames.failed)
            return NULL;
        if (str_equal(key, STR("__typename")) && !passed_objects(s)[index].typename) {
            passed_objects(s)[index].typename = at;
            if (depth == 0)
                break;
        }
        at = *at == '"' ? json_scan_string(at) : pass_value(s, at, depth + 1);
    }
    return at;
}

static const char *pass_value(struct scanner *s, const char *at, unsigned depth)
{
    if (depth > JSON_SCAN_MAX_DEPTH)
        return NULL;
    if (*at != '[')
        return *at == '{' ? pass_object(s, at, depth) : json_scan_value(at);
    for (bool more = json_scan_enter(&at, ']'); more; more = json_scan_next(&at, ']'))
        at = pass_value(s, at, depth + 1);
    return at;
}

const char *leaves_find_typename(struct scanner *s, const char *at)
{
    size_t count = s->typenames.len / sizeof(struct passed_object);
    const struct passed_object *found = count > 0 ? passed_objects(s) : NULL;
    for (; count > 1; count -= count / 2)
        found += found[count / 2].start <= at ? count / 2 : 0;
    if (found && found->start == at)
        return found->typename;
    s->typenames.len = 0;
    pass_object(s, at, 0);
    return s->typenames.failed ? NULL : passed_objects(s)->typename;
}

static const char *keep_marked(struct scanner *s, enum cell_state state, const char *at, const char *end,
                               struct cell *cell)
{
    if (UNLIKELY(end - at > CELL_MAX_DETAIL))
        return rows_box_span(&s->store, state, (struct str){ at, (size_t)(end - at) }, cell) ? end : NULL;
    *cell = cell_of_address(state, (unsigned)(end - at), at);
    return end;
}

NEVER_INLINE static const char *scan_enum(struct scanner *s, const char *at, const struct program_scan *scan,
                                          struct cell *cell)
{
    struct scanned_name value = leaves_scan_name(s, at, scan);
    if (UNLIKELY(!value.name))
        return leaves_scan_invalid(s, at, cell);
    return value.name->hidden ? keep_marked(s, CELL_HIDDEN, at, value.end, cell)
                              : leaves_keep_span(s, at, value.end, cell);
}

/* `rewritten` is in the arena, and padded as every buffer is. */
static const char *keep_rewritten(struct scanner *s, const struct buffer *rewritten, const char *end,
                                  struct cell *cell)
{
    return !rewritten->failed && rows_box_span(&s->store, CELL_SPAN, buffer_str(rewritten), cell) ? end
                                                                                                  : NULL;
}

/* Perl and Ruby write 2 as 2.0 or 2e0 once it has been through a float. */
static const char *scan_fractional_int(struct scanner *s, const char *at, struct cell *cell)
{
    const char *end = json_scan_number(at);
    double value = end ? strtod(at, NULL) : NAN;
    if (!(value >= INT32_MIN && value <= INT32_MAX) || value != (double)(int32_t)value)
        return leaves_scan_invalid(s, at, cell);
    struct buffer digits = buffer_in(s->store.arena);
    if (value < 0)
        buffer_append_char(&digits, '-');
    buffer_append_decimal(&digits, (uint64_t)fabs(value));
    return keep_rewritten(s, &digits, end, cell);
}

/* The usual Ints that are not plain are those of ten digits, and those that end in ".0". */
NEVER_INLINE static const char *scan_int(struct scanner *s, const char *at, struct cell *cell)
{
    const char *whole = json_scan_integer(at);
    if (!whole)
        return leaves_scan_invalid(s, at, cell);
    const char *end = whole[0] == '.' && whole[1] == '0' ? whole + 2 : whole;
    const char *digits = at + (*at == '-');
    bool fits = whole - digits <= JSON_SCAN_SHORT_DIGITS ||
                (whole - digits == JSON_SCAN_SHORT_DIGITS + 1 && memcmp(digits, "2147483647", 10) <= 0);
    if (!fits || json_is_digit(*end) || *end == '.' || (*end | 0x20) == 'e')
        return scan_fractional_int(s, at, cell);
    *cell = cell_of_span(at, whole);
    return end;
}

/* Only one of 200 characters, or with an exponent from 100 up, can be too large for a double. */
NEVER_INLINE static const char *scan_float(struct scanner *s, const char *at, struct cell *cell)
{
    enum { FINITE_LENGTH = 200 };
    const char *end = json_scan_number(at);
    if (!end)
        return leaves_scan_invalid(s, at, cell);
    bool is_huge = end - at >= FINITE_LENGTH ||
                   (end - at > 4 && json_is_digit(end[-2]) && json_is_digit(end[-3]) &&
                    (memchr(at, 'e', (size_t)(end - at)) || memchr(at, 'E', (size_t)(end - at))));
    return is_huge && !isfinite(strtod(at, NULL)) ? leaves_scan_invalid(s, at, cell)
                                                  : leaves_keep_span(s, at, end, cell);
}

NEVER_INLINE static const char *scan_integer_id(struct scanner *s, const char *at, struct cell *cell)
{
    const char *end = json_scan_integer(at);
    if (!end || *end == '.' || (*end | 0x20) == 'e')
        return leaves_scan_invalid(s, at, cell);
    return keep_marked(s, CELL_INTEGER_ID, at, end, cell);
}

/* A response holds no line ends, which would break the framing of streams. */
NEVER_INLINE static const char *scan_custom(struct scanner *s, const char *at, struct cell *cell)
{
    const char *end = json_scan_value(at);
    if (!end || json_starts_null(at))
        return leaves_scan_invalid(s, at, cell);
    if (*at != '{' && *at != '[')
        return leaves_keep_span(s, at, end, cell);
    struct str json = json_drop_repeats(s->store.arena, (struct str){ at, (size_t)(end - at) });
    if (!json.ptr)
        return NULL;
    if (memchr(json.ptr, '\n', json.len) || memchr(json.ptr, '\r', json.len)) {
        struct buffer compact = buffer_in(s->store.arena);
        json_write_compact(&compact, json);
        return keep_rewritten(s, &compact, end, cell);
    }
    if (json.ptr == at)
        return leaves_keep_span(s, at, end, cell);
    return rows_box_span(&s->store, CELL_SPAN, json, cell) ? end : NULL;
}

NEVER_INLINE static const char *scan_string(struct scanner *s, const char *at, struct cell *cell)
{
    const char *end = json_scan_string(at);
    return end ? leaves_keep_span(s, at, end, cell) : NULL;
}

const char *leaves_scan(struct scanner *s, const char *at, const struct program_scan *scan, struct cell *cell)
{
    const char *end;
    switch (scan->kind) {
    case SCAN_STRING:
        return *at == '"' ? scan_string(s, at, cell) : leaves_scan_invalid(s, at, cell);
    case SCAN_ID:
        return *at == '"' ? scan_string(s, at, cell) : scan_integer_id(s, at, cell);
    case SCAN_INT:
        return scan_int(s, at, cell);
    case SCAN_FLOAT:
        return scan_float(s, at, cell);
    case SCAN_BOOLEAN:
        if (!(end = json_scan_boolean(at)))
            break;
        *cell = cell_of_span(at, end);
        return end;
    case SCAN_ENUM:
        return scan_enum(s, at, scan, cell);
    case SCAN_CUSTOM:
        return *at == '"' ? scan_string(s, at, cell) : scan_custom(s, at, cell);
    case SCAN_OBJECT:
    case SCAN_TYPENAME:
    case SCAN_IGNORE:
    case SCAN_KEY:
        break;
    }
    return leaves_scan_invalid(s, at, cell);
}

/* The end of the run of plain items, with commas between them, that follows `at`; `at` if there is none. */
static ALWAYS_INLINE const char *skip_plain_items(const char *at, enum program_scan_kind kind)
{
    for (;;) {
        const char *end = kind != SCAN_STRING ? json_scan_short_number(at + 1, kind == SCAN_FLOAT)
                          : at[1] == '"'      ? json_scan_string(at + 1)
                                              : NULL;
        if (UNLIKELY(!end))
            return at;
        if (*(at = end) != ',')
            return at;
    }
}

/* Each kind that is common in lists gets a loop of its own. */
static const char *skip_plain_items_of_kind(const char *at, enum program_scan_kind kind)
{
    if (kind == SCAN_STRING || kind == SCAN_ID)
        return skip_plain_items(at, SCAN_STRING);
    if (kind == SCAN_INT)
        return skip_plain_items(at, SCAN_INT);
    return kind == SCAN_FLOAT ? skip_plain_items(at, SCAN_FLOAT) : at;
}

const char *leaves_scan_compact_items(struct scanner *s, const char *at, const struct program_scan *scan,
                                      struct cell *cell)
{
    const char *opening = at;
    at = at[1] == ']' ? at + 1 : skip_plain_items_of_kind(at, scan->kind);
    while (at == opening || *at == ',') {
        const char *start = at + 1;
        if (json_is_space(*start) || !(at = leaves_scan(s, start, scan, cell)) ||
            cell->bits != cell_of_span(start, at).bits)
            return NULL;
    }
    return *at == ']' ? leaves_keep_span(s, opening, at + 1, cell) : NULL;
}
