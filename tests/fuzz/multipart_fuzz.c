/* The input's first line is a Content-Type, and the rest a form. It must read the same however it is split,
 * and each head must survive being written again. Its first two parts must take placeholders, and give them
 * back. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/diag.h"
#include "base/json.h"
#include "router/features/uploads/upload.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_DEPTH = 32, MAX_FILES = 8 };

static void require(bool is_true)
{
    if (!is_true)
        abort();
}

static void check_head(struct multipart_head head)
{
    struct multipart reader;
    struct buffer text = { 0 };
    head.name = STR("0");
    buffer_append(&text, STR("--b\r\n"));
    multipart_write_head(&text, head);
    buffer_terminate(&text);
    struct str rest = buffer_str(&text);
    require(multipart_start(&reader, STR("multipart/form-data; boundary=b")));
    require(text.len > MULTIPART_MAX_HEAD_BYTES ||
            (multipart_next(&reader, &rest) == MULTIPART_HEAD && rest.len == 0 &&
             str_equal(reader.head.name, head.name) && reader.head.filename.len > 0));
    /* Nor may a server that searches the whole head find another name. */
    unsigned names = 0;
    for (const char *at = text.data; (at = strcasestr(at, "name=")); at++)
        names++;
    require(names == 2);
    buffer_free(&text);
}

/* Notes all that the reader finds when it gets `step` bytes at a time. `fields` takes the first two parts. */
static void read_form(struct multipart reader, struct str form, size_t step, struct buffer *notes,
                      struct buffer *fields[2])
{
    struct buffer input = { 0 };
    unsigned part = 0;
    enum multipart_event event = MULTIPART_NEEDS_INPUT;
    for (size_t at = 0; at < form.len && event != MULTIPART_FAULT; at += step) {
        buffer_append(&input, (struct str){ form.ptr + at, MIN(step, form.len - at) });
        struct str rest = buffer_str(&input);
        while ((event = multipart_next(&reader, &rest)) != MULTIPART_NEEDS_INPUT &&
               event != MULTIPART_FAULT) {
            if (event == MULTIPART_HEAD) {
                check_head(reader.head);
                buffer_format(notes, "<%.*s|%.*s|%.*s>", STR_ARG(reader.head.name),
                              STR_ARG(reader.head.filename), STR_ARG(reader.head.content_type));
            }
            if (event == MULTIPART_CONTENT)
                buffer_append(notes, reader.content);
            if (event == MULTIPART_CONTENT && fields && part < 2)
                buffer_append(fields[part], reader.content);
            part += event == MULTIPART_PART_END;
        }
        require(event == MULTIPART_FAULT || rest.len <= MULTIPART_MAX_HEAD_BYTES);
        buffer_drop_front(&input, input.len - rest.len);
    }
    buffer_format(notes, "%u %d %s", part, reader.state, event == MULTIPART_FAULT ? reader.fault : "");
    buffer_free(&input);
}

static void check_placeholders(struct upload *upload)
{
    struct arena *arena = upload->response->arena;
    struct buffer json = buffer_in(arena);
    if (!placeholders_insert(upload, MAX_DEPTH, &json)) {
        require(upload->failure.code != NULL);
        return;
    }
    struct diag diag;
    struct form_plan plan;
    const struct json_value *operations = json_parse(arena, buffer_str(&json), MAX_DEPTH + 1, &diag);
    require(operations && placeholders_extract(upload, buffer_str(&json), arena, &plan));
    if (operations->kind == JSON_KIND_OBJECT && upload->file_count > 0)
        require(plan.uses.count >= upload->file_count &&
                json_parse(arena, plan.operations, MAX_DEPTH + 1, &diag) != NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str form = { (const char *)data, size };
    struct multipart reader;
    if (!multipart_start(&reader, str_cut(&form, '\n')))
        return 0;
    struct arena arena = { 0 };
    struct response response = { .arena = &arena };
    struct upload upload = { .response = &response, .limits.max_files = MAX_FILES };
    memset(upload.marker, 'm', sizeof upload.marker);
    upload.operations = upload.map = buffer_in(&arena);

    struct buffer whole = buffer_in(&arena);
    read_form(reader, form, form.len, &whole, (struct buffer *[]){ &upload.operations, &upload.map });
    for (size_t step = 1; step < 100; step *= 7) {
        struct buffer split = buffer_in(&arena);
        read_form(reader, form, step, &split, NULL);
        require(str_equal(buffer_str(&whole), buffer_str(&split)));
    }
    check_placeholders(&upload);
    arena_free(&arena);
    return 0;
}
