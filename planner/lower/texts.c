/* The program's text, and the pieces that join it with a request's values. */
#include <assert.h>

#include "planner/lower/builder.h"

void builder_grow_text(struct builder *builder, size_t extra)
{
    guard_spend((int64_t)(builder->text.len + extra) / 8);
    if (!buffer_reserve(&builder->text, extra + 1))
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (builder->text.capacity > INT32_MAX)
        guard_stop(GUARD_OUT_OF_STEPS);
}

struct program_text builder_text(struct builder *builder, struct str text)
{
    return builder_join(builder, STR(""), text, STR(""));
}

struct program_text builder_member_key(struct builder *builder, struct str name)
{
    return builder_join(builder, STR(",\""), name, STR("\":"));
}

struct str builder_numbered(struct builder *builder, struct str stem, uint32_t number)
{
    char digits[BUFFER_DECIMAL_BYTES];
    struct str suffix = buffer_decimal(digits, number);
    size_t length = stem.len + 1 + suffix.len;
    char *text = arena_take(builder->arena, length, 1);
    str_copy(str_copy(str_copy(text, stem), STR("_")), suffix);
    return (struct str){ text, length };
}

void pieces_append_hole(struct buffer *out, char mark, uint32_t index)
{
    buffer_append_char(out, mark);
    buffer_append_decimal(out, index);
    buffer_append_char(out, mark);
}

static inline void add_piece(struct builder *builder, enum program_piece_kind kind, struct str text,
                             uint32_t index)
{
    struct program_text added = text.len > 0 ? builder_text(builder, text) : (struct program_text){ 0 };
    BUILDER_PUSH(builder, pieces, (struct program_piece){ kind, added, index });
}

/* Eight bytes at a time: taking 8 from a mark sets its high bit. */
static struct str until_mark(struct str rest)
{
    static_assert(LIST_HOLE == 7, "the marks are the bytes below 8");
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t length = 0;
    for (uint64_t word; length + sizeof word <= rest.len; length += sizeof word) {
        memcpy(&word, rest.ptr + length, sizeof word);
        uint64_t marks = (le64toh(word) - 8 * ones) & ~le64toh(word) & 0x80 * ones;
        if (marks)
            return (struct str){ rest.ptr, length + (size_t)__builtin_ctzll(marks) / 8 };
    }
    while (length < rest.len && (uint8_t)rest.ptr[length] > LIST_HOLE)
        length++;
    return (struct str){ rest.ptr, length };
}

/* Moves past the number and the mark that closes it. */
static uint32_t take_number(struct str *rest, char mark)
{
    uint32_t number = 0;
    struct str digits = str_cut(rest, mark);
    for (size_t i = 0; i < digits.len; i++)
        number = 10 * number + (uint32_t)(digits.ptr[i] - '0');
    return number;
}

struct program_range pieces_add(struct builder *builder, struct str rest)
{
    uint32_t first = builder->pieces.count;
    uint32_t loop = 0;
    while (rest.len > 0) {
        struct str text = until_mark(rest);
        if (text.len > 0)
            add_piece(builder,
                      memchr(text.ptr, COERCION_DEFAULT_MARK, text.len) ? PIECE_DEFAULTS : PIECE_TEXT, text,
                      0);
        if (text.len == rest.len)
            break;

        char mark = rest.ptr[text.len];
        rest = (struct str){ rest.ptr + text.len + 1, rest.len - text.len - 1 };
        if (mark == BEGIN_MARK) {
            loop = builder->pieces.count;
            add_piece(builder, PIECE_EACH_INSTANCE, STR(","), 0);
        } else if (mark == END_MARK) {
            builder->pieces.items[loop].index = builder->pieces.count - loop - 1;
        } else if (mark == INSTANCE_MARK) {
            add_piece(builder, PIECE_INSTANCE, STR(""), 0);
        } else {
            enum program_piece_kind kind = mark == COERCION_HOLE ? PIECE_VARIABLE
                                           : mark == LIST_HOLE   ? PIECE_REPRESENTATIONS
                                                                 : PIECE_CONTEXT;
            add_piece(builder, kind, STR(""), take_number(&rest, mark));
        }
    }
    return BUILDER_RANGE(builder, pieces, first);
}
