/* The program's text, and the pieces that join it with a request's values. */
#include <assert.h>

#include "base/simd.h"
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

/* The place of the next mark from `at` on, or the text's length. The text is padded. */
static size_t find_mark(struct str text, size_t at)
{
    static_assert(LIST_HOLE < COERCION_DEFAULT_MARK, "that is the highest mark");
    while (at < text.len && (uint8_t)text.ptr[at] > COERCION_DEFAULT_MARK) {
        size_t run = simd_count_printable(text.ptr + at);
        at += run > 0 ? run : 1;
    }
    return at < text.len ? at : text.len;
}

/* Moves past the number and the mark that closes it. */
static uint32_t take_number(struct str text, size_t *at)
{
    uint32_t number = 0;
    for (char digit; (digit = text.ptr[(*at)++]) >= '0';)
        number = 10 * number + (uint32_t)(digit - '0');
    return number;
}

/* The text is copied whole, and the pieces lie between its marks. */
struct program_range pieces_add(struct builder *builder, struct str text)
{
    uint32_t offset = builder_text(builder, text).offset;
    uint32_t first = builder->pieces.count;
    uint32_t loop = 0;
    for (size_t at = 0; at < text.len;) {
        struct program_piece piece = { PIECE_TEXT, .text.offset = offset + (uint32_t)at };
        size_t start = at;
        while ((at = find_mark(text, at)) < text.len && text.ptr[at] == COERCION_DEFAULT_MARK) {
            piece.kind = PIECE_DEFAULTS;
            at++;
        }
        if ((piece.text.len = (uint32_t)(at - start)) > 0)
            BUILDER_PUSH(builder, pieces, piece);
        if (at == text.len)
            break;

        char mark = text.ptr[at++];
        if (mark == END_MARK) {
            builder->pieces.items[loop].index = builder->pieces.count - loop - 1;
            continue;
        }
        piece = (struct program_piece){ .kind = PIECE_INSTANCE };
        if (mark == BEGIN_MARK) {
            loop = builder->pieces.count;
            piece = (struct program_piece){ PIECE_EACH_INSTANCE, .text = builder_text(builder, STR(",")) };
        } else if (mark != INSTANCE_MARK) {
            piece.kind = mark == COERCION_HOLE ? PIECE_VARIABLE
                         : mark == LIST_HOLE   ? PIECE_REPRESENTATIONS
                                               : PIECE_CONTEXT;
            piece.index = take_number(text, &at);
        }
        BUILDER_PUSH(builder, pieces, piece);
    }
    return BUILDER_RANGE(builder, pieces, first);
}
