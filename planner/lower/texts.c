/* The program's text, and the pieces that join it with a request's values. */
#include <stdlib.h>

#include "planner/lower/builder.h"

struct program_text builder_join(struct builder *builder, struct str prefix, struct str text,
                                 struct str suffix)
{
    struct buffer *pool = &builder->text;
    size_t length = prefix.len + text.len + suffix.len;
    guard_spend(2 + (int64_t)length / 16);
    if (pool->len + length > INT32_MAX)
        guard_stop(GUARD_OUT_OF_STEPS);
    struct program_text added = { (uint32_t)pool->len, (uint32_t)length };
    buffer_append(pool, prefix);
    buffer_append(pool, text);
    buffer_append(pool, suffix);
    return added;
}

void pieces_append_hole(struct buffer *out, char mark, uint32_t index)
{
    buffer_append_char(out, mark);
    buffer_append_decimal(out, index);
    buffer_append_char(out, mark);
}

static void add_piece(struct builder *builder, enum program_piece_kind kind, struct str text, uint32_t index)
{
    BUILDER_PUSH(builder, pieces, (struct program_piece){ kind, builder_text(builder, text), index });
}

struct program_range pieces_add(struct builder *builder, struct str rest)
{
    uint32_t first = builder->pieces.count;
    uint32_t loop = 0;
    while (rest.len > 0) {
        struct str text = { rest.ptr, 0 };
        while (text.len < rest.len && (uint8_t)rest.ptr[text.len] > LIST_HOLE)
            text.len++;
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
            add_piece(builder, kind, STR(""), (uint32_t)strtoul(str_cut(&rest, mark).ptr, NULL, 10));
        }
    }
    return BUILDER_RANGE(builder, pieces, first);
}
