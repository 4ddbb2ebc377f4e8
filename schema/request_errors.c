#include "schema/request_errors.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/diag.h"
#include "base/json.h"
#include "base/utf8.h"
#include "base/vec.h"

int request_error_excerpt_length(struct str text)
{
    return (int)utf8_prefix(text, REQUEST_ERROR_MAX_EXCERPT).len;
}

__attribute__((format(printf, 2, 0))) static struct str
format_message(char message[REQUEST_ERROR_MAX_MESSAGE + 2], const char *format, va_list arguments)
{
    if (vsnprintf(message, REQUEST_ERROR_MAX_MESSAGE + 2, format, arguments) < 0)
        message[0] = '\0';
    return utf8_prefix(str_from(message), REQUEST_ERROR_MAX_MESSAGE);
}

void request_errors_vadd(struct request_errors *errors, const char *code, size_t offset, const char *format,
                         va_list arguments)
{
    char message[REQUEST_ERROR_MAX_MESSAGE + 2];
    size_t length = format_message(message, format, arguments).len;

    struct request_error *error = arena_alloc(errors->arena, sizeof *error + length + 1);
    if (!error) {
        errors->out_of_memory = true;
        return;
    }
    message[length] = '\0';
    *error = (struct request_error){ .code = code };
    error->message = (struct str){ memcpy(error + 1, message, length + 1), length };
    *(errors->last ? &errors->last->next : &errors->first) = error;
    errors->last = error;
    errors->count++;
    if (offset != DIAG_NO_OFFSET)
        request_error_locate(error, (uint32_t)offset);
}

void request_errors_add(struct request_errors *errors, const char *code, size_t offset, const char *format,
                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    request_errors_vadd(errors, code, offset, format, arguments);
    va_end(arguments);
}

void request_error_locate(struct request_error *error, uint32_t offset)
{
    if (error->offset_count < REQUEST_ERROR_MAX_LOCATIONS)
        error->offsets[error->offset_count++] = offset;
}

struct place {
    uint32_t offset;
    struct diag_position position;
};

struct places {
    struct place *items; /* ordered by offset */
    size_t count;
};

static int compare_places(const void *left, const void *right)
{
    return compare_numbers(((const struct place *)left)->offset, ((const struct place *)right)->offset);
}

static struct place advance(struct str document, struct place from, uint32_t offset)
{
    size_t start = from.offset;
    /* The line was counted at its CR. */
    if (start > 0 && start < offset && start < document.len && document.ptr[start - 1] == '\r' &&
        document.ptr[start] == '\n')
        start++;
    if (start >= document.len)
        return (struct place){ offset, from.position };

    struct str rest = { document.ptr + start, document.len - start };
    struct diag_position moved = diag_locate(rest, offset - start);
    uint32_t column = moved.line == 1 ? from.position.column + moved.column - 1 : moved.column;
    return (struct place){ offset, { from.position.line + moved.line - 1, column } };
}

/* Reads the document once, however many locations there are. */
static struct places find_places(const struct request_errors *errors, struct str document,
                                 struct arena *arena)
{
    size_t total = 0;
    for (const struct request_error *error = errors->first; error; error = error->next)
        total += error->offset_count;
    struct places places = { total ? arena_alloc(arena, total * sizeof(struct place)) : NULL, 0 };
    if (!places.items)
        return places;

    for (const struct request_error *error = errors->first; error; error = error->next)
        for (uint32_t i = 0; i < error->offset_count; i++)
            places.items[places.count++] = (struct place){ .offset = error->offsets[i] };
    qsort(places.items, places.count, sizeof(struct place), compare_places);
    struct place last = { 0, { 1, 1 } };
    for (size_t i = 0; i < places.count; i++)
        places.items[i] = last = advance(document, last, places.items[i].offset);
    return places;
}

static void write_locations(const struct request_error *error, struct places places, struct buffer *out)
{
    buffer_append(out, STR(",\"locations\":["));
    for (uint32_t i = 0; i < error->offset_count; i++) {
        struct place wanted = { .offset = error->offsets[i] };
        const struct place *place =
            bsearch(&wanted, places.items, places.count, sizeof wanted, compare_places);
        buffer_format(out, "%s{\"line\":%u,\"column\":%u}", i > 0 ? "," : "", place->position.line,
                      place->position.column);
    }
    buffer_append_char(out, ']');
}

static void write_error(const struct request_error *error, struct places places, const char *members,
                        struct buffer *out)
{
    buffer_append(out, STR("{\"message\":"));
    json_write_string(out, error->message);
    if (error->offset_count > 0 && places.items)
        write_locations(error, places, out);
    buffer_append(out, STR(",\"extensions\":{\"code\":"));
    json_write_string(out, str_from(error->code));
    buffer_append(out, str_from(members));
    buffer_append(out, error->next ? STR("}},") : STR("}}"));
}

void error_response_write(struct buffer *out, const char *code, const char *members, const char *format, ...)
{
    char room[REQUEST_ERROR_MAX_MESSAGE + 2];
    va_list arguments;
    va_start(arguments, format);
    const struct request_error error = { .code = code, .message = format_message(room, format, arguments) };
    va_end(arguments);
    buffer_append(out, STR("{\"errors\":["));
    write_error(&error, (struct places){ 0 }, members, out);
    buffer_append(out, STR("]}"));
}

void request_errors_write(const struct request_errors *errors, struct str document, struct buffer *out)
{
    struct arena scratch = { 0 };
    struct places places = find_places(errors, document, &scratch);
    out->failed |= scratch.failed;

    buffer_append(out, STR("{\"errors\":["));
    for (const struct request_error *error = errors->first; error; error = error->next)
        write_error(error, places, "", out);
    buffer_append(out, STR("]}"));
    arena_free(&scratch);
}
