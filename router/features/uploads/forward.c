/* The form that a subgraph gets: text that is written here, with pieces of the spool between. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "router/features/uploads/upload.h"

/* Some of the text, and then a file. The last piece has no file. */
struct piece {
    uint64_t start; /* in the body */
    size_t text_start, text_end;
    uint64_t file_offset, file_length;
};

/* It has no part in its request's memory, since a queue goes on sending after the client has gone. */
struct form {
    struct body_source source;
    struct spool *spool;
    struct buffer text;
    size_t size;
    uint32_t count;
    struct piece pieces[];
};

static const struct piece *piece_at(const struct form *form, uint64_t offset)
{
    uint32_t low = 0;
    for (uint32_t high = form->count; high - low > 1;) {
        uint32_t middle = (low + high) / 2;
        *(form->pieces[middle].start <= offset ? &low : &high) = middle;
    }
    return &form->pieces[low];
}

static bool read_form(struct body_source *source, uint64_t offset, char *to, size_t count)
{
    const struct form *form = CONTAINER_OF(source, struct form, source);
    source->read_ms = clock_monotonic_ms();
    for (size_t length; count > 0; offset += length, to += length, count -= length) {
        const struct piece *piece = piece_at(form, offset);
        uint64_t within = offset - piece->start;
        size_t text_length = piece->text_end - piece->text_start;
        if (within < text_length) {
            length = MIN(count, text_length - within);
            memcpy(to, form->text.data + piece->text_start + within, length);
            continue;
        }
        length = MIN(count, text_length + piece->file_length - within);
        if (!spool_read(form->spool, piece->file_offset + within - text_length, to, length))
            return false;
    }
    return true;
}

static void destroy_form(struct body_source *source)
{
    struct form *form = CONTAINER_OF(source, struct form, source);
    spool_release(form->spool);
    buffer_free(&form->text);
    memory_free(form, form->size);
}

static void end_piece(struct form *form, const struct upload_file *file)
{
    size_t text_start = form->count > 0 ? form->pieces[form->count - 1].text_end : 0;
    form->pieces[form->count++] =
        (struct piece){ form->source.length, text_start, form->text.len, file->offset, file->length };
    form->source.length += form->text.len - text_start + file->length;
}

static int compare_uses(const void *a, const void *b)
{
    const struct file_use *first = a;
    const struct file_use *second = b;
    return first->file != second->file ? compare_numbers(first->file, second->file)
                                       : str_compare(first->path, second->path);
}

static bool starts_file(const struct form_plan *plan, uint32_t index)
{
    return index == 0 || plan->uses.items[index].file != plan->uses.items[index - 1].file;
}

/* Parts are named by their index, since Rack finds a meaning in some names. */
static void write_map(struct buffer *out, const struct form_plan *plan)
{
    VEC_EACH (use, plan->uses) {
        if (starts_file(plan, use_index))
            buffer_format(out, "%s\"%u\":[", use_index == 0 ? "{" : "],", use.file);
        else
            buffer_append_char(out, ',');
        json_write_string(out, use.path);
    }
    buffer_append(out, STR("]}"));
}

#define FIELD_HEAD(name) "--%.*s\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n"

static void write_form(struct form *form, const struct upload *upload, const struct form_plan *plan)
{
    const struct str boundary = { upload->boundary, sizeof upload->boundary };
    struct buffer *text = &form->text;
    buffer_format(text, FIELD_HEAD("operations"), STR_ARG(boundary));
    buffer_append(text, plan->operations);
    buffer_format(text, "\r\n" FIELD_HEAD("map"), STR_ARG(boundary));
    write_map(text, plan);
    VEC_EACH (use, plan->uses) {
        if (!starts_file(plan, use_index))
            continue;
        buffer_format(text, "\r\n--%.*s\r\n%.*s", STR_ARG(boundary), STR_ARG(upload->files[use.file].head));
        end_piece(form, &upload->files[use.file]);
    }
    buffer_format(text, "\r\n--%.*s--\r\n", STR_ARG(boundary));
    end_piece(form, &(struct upload_file){ 0 });
}

static bool set_headers(const struct upload *upload, struct http_headers *headers, struct arena *arena)
{
    const struct str preflight = STR("apollo-require-preflight");
    struct buffer type = buffer_in(arena);
    buffer_format(&type, "multipart/form-data; boundary=%.*s", UPLOAD_TOKEN_LENGTH, upload->boundary);
    /* The first append makes the list this fetch's own. Apollo Server wants that header with any form. */
    if (!http_headers_append(headers, arena, preflight, STR("")))
        return false;
    http_headers_remove(headers, preflight);
    http_headers_remove(headers, STR("content-type"));
    return !type.failed && http_headers_append(headers, arena, preflight, STR("true")) &&
           http_headers_append(headers, arena, STR("content-type"), buffer_str(&type));
}

static struct form *create_form(const struct upload *upload, struct form_plan *plan)
{
    size_t size = sizeof(struct form) + (plan->uses.count + 1) * sizeof(struct piece);
    struct form *form = memory_alloc(size);
    if (!form)
        return NULL;
    *form = (struct form){ { .read = read_form, .destroy = destroy_form, .references = 1 },
                           spool_retain(upload->spool),
                           .size = size };
    qsort(plan->uses.items, plan->uses.count, sizeof *plan->uses.items, compare_uses);
    write_form(form, upload, plan);
    return form;
}

bool upload_forward(const struct upload *upload, struct outgoing *outgoing, struct arena *arena)
{
    struct arena scratch = { 0 };
    struct form_plan plan;
    bool is_done = placeholders_extract(upload, outgoing->body, &scratch, &plan);
    if (is_done && plan.uses.count > 0) {
        struct form *form = create_form(upload, &plan);
        outgoing->source = form ? &form->source : NULL;
        /* So it is not shared, merged or sent twice. */
        outgoing->is_mutation = true;
        is_done = form && !form->text.failed && set_headers(upload, &outgoing->headers, arena);
    }
    arena_free(&scratch);
    return is_done;
}
