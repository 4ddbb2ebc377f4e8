/* Puts a placeholder where the client's map has a file, and finds them again in the body of a fetch. */
#include <stdlib.h>

#include "base/diag.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "base/utf8.h"
#include "router/features/uploads/upload.h"

/* A path is followed one member at a time, and both the paths and the members are the client's. */
enum { MAX_PATH_STEPS = 4 << 20 };

/* A value of the operations that a file replaces. */
struct place {
    struct str raw;
    uint32_t file;
};

struct insertion {
    struct upload *upload;
    struct arena scratch;
    const struct json_value *operations;
    struct buffer places;
    size_t steps;
};

static const struct json_value *parse(struct insertion *insertion, const struct buffer *text,
                                      const char *part, int status, uint32_t max_depth)
{
    struct diag diag;
    const struct json_value *value =
        json_parse(&insertion->scratch, utf8_skip_mark(buffer_str(text)), max_depth, &diag);
    if (!value && diag.kind == DIAG_OUT_OF_MEMORY)
        upload_fail_for_memory(insertion->upload);
    else if (!value)
        upload_fail(insertion->upload, status, CODE_CANNOT_STREAM,
                    "Cannot read the part \"%s\" at byte %zu: %s", part, diag.offset, diag.message);
    return value;
}

/* The member or item that one key of a path names, or NULL. */
static const struct json_value *descend(struct insertion *insertion, const struct json_value *parent,
                                        struct str key)
{
    char digits[BUFFER_DECIMAL_BYTES];
    uint32_t index = 0;
    for (const struct json_value *child = parent->first; child && insertion->steps++ < MAX_PATH_STEPS;
         child = child->next)
        if (str_equal(key, parent->kind == JSON_KIND_LIST ? buffer_decimal(digits, index++) : child->key))
            return child;
    return NULL;
}

/* path = [ index "." ] "variables" 1*( "." key ), with the index in a batch */
static bool add_place(struct insertion *insertion, struct str path, uint32_t file)
{
    struct str rest = path;
    const struct json_value *value = insertion->operations;
    if (value->kind == JSON_KIND_LIST)
        value = descend(insertion, value, str_cut(&rest, '.'));
    if (!str_starts_with(rest, STR("variables.")) || str_ends_with(rest, STR(".")))
        value = NULL;
    while (value && rest.len > 0)
        value = descend(insertion, value, str_cut(&rest, '.'));
    if (!value)
        return upload_fail(insertion->upload, 0, CODE_CANNOT_STREAM, "The map's path \"%.*s\" %s.",
                           EXCERPT_ARG(path),
                           insertion->steps > MAX_PATH_STEPS
                               ? "takes too many steps to follow"
                               : "leads to no value within the variables; send null where a file belongs");
    const struct place place = { value->raw, file };
    buffer_append(&insertion->places, (struct str){ (const char *)&place, sizeof place });
    return true;
}

static bool read_map(struct insertion *insertion, const struct json_value *map)
{
    static const char wrong_shape[] =
        "The part \"map\" must be an object that has a list of paths for each file.";
    struct upload *upload = insertion->upload;
    struct arena *arena = upload->response->arena;
    if (map->kind != JSON_KIND_OBJECT)
        return upload_fail(upload, 0, CODE_CANNOT_STREAM, wrong_shape);
    if (map->count > upload->limits.max_files)
        return upload_fail(upload, 0, CODE_TOO_MANY_FILES,
                           "The map has %u files, and the limit is %u (" MULTIPART_KEY "limits.max_files).",
                           map->count, upload->limits.max_files);
    upload->files = arena_alloc(arena, (map->count + 1) * sizeof *upload->files);
    for (const struct json_value *paths = map->first; paths && upload->files; paths = paths->next) {
        if (paths->kind != JSON_KIND_LIST || paths->count == 0)
            return upload_fail(upload, 0, CODE_CANNOT_STREAM, wrong_shape);
        for (const struct json_value *path = paths->first; path; path = path->next)
            if (path->kind == JSON_KIND_STRING ? !add_place(insertion, path->text, upload->file_count)
                                               : !upload_fail(upload, 0, CODE_CANNOT_STREAM, wrong_shape))
                return false;
        upload->files[upload->file_count++] =
            (struct upload_file){ .name = arena_try_copy(arena, paths->key) };
    }
    return (!arena->failed && !insertion->places.failed) || upload_fail_for_memory(upload);
}

static int compare_places(const void *a, const void *b)
{
    const char *first = ((const struct place *)a)->raw.ptr;
    const char *second = ((const struct place *)b)->raw.ptr;
    return (first > second) - (first < second);
}

static bool write_operations(struct insertion *insertion, struct buffer *json)
{
    struct upload *upload = insertion->upload;
    struct place *places = (void *)insertion->places.data;
    size_t count = insertion->places.len / sizeof *places;
    struct str whole = insertion->operations->raw;
    const char *at = whole.ptr;
    if (count > 1)
        qsort(places, count, sizeof *places, compare_places);
    buffer_reserve(json, whole.len + count * 2 * UPLOAD_TOKEN_LENGTH);
    for (size_t i = 0; i < count; i++) {
        if (places[i].raw.ptr < at)
            return upload_fail(upload, 0, CODE_CANNOT_STREAM, "Two paths of the map lead to the same value.");
        buffer_append(json, (struct str){ at, (size_t)(places[i].raw.ptr - at) });
        buffer_format(json, "\"%.*s%u\"", UPLOAD_TOKEN_LENGTH, upload->marker, places[i].file);
        at = places[i].raw.ptr + places[i].raw.len;
    }
    buffer_append(json, (struct str){ at, (size_t)(whole.ptr + whole.len - at) });
    return buffer_terminate(json) || upload_fail_for_memory(upload);
}

bool placeholders_insert(struct upload *upload, uint32_t max_depth, struct buffer *json)
{
    struct insertion insertion = { .upload = upload };
    insertion.places = buffer_in(&insertion.scratch);
    /* One level more, for a batch. The request is parsed again, with the exact limit. */
    insertion.operations = parse(&insertion, &upload->operations, "operations", 400, max_depth + 1);
    const struct json_value *map =
        insertion.operations ? parse(&insertion, &upload->map, "map", 0, max_depth + 2) : NULL;
    bool is_done = map && read_map(&insertion, map) && write_operations(&insertion, json);
    arena_free(&insertion.scratch);
    return is_done;
}

struct extraction {
    const struct upload *upload;
    struct str body;
    struct arena *arena;
    struct form_plan *plan;
    struct buffer operations, path;
    const char *copied; /* how far `operations` has come in the body */
};

/* Whether the text is a placeholder, and whose. */
static bool is_placeholder(const struct upload *upload, struct str text, uint32_t *file)
{
    uint64_t index;
    if (text.len <= UPLOAD_TOKEN_LENGTH ||
        memcmp(str_take(&text, UPLOAD_TOKEN_LENGTH).ptr, upload->marker, UPLOAD_TOKEN_LENGTH) != 0 ||
        !str_parse_decimal(text, UINT32_MAX, &index) || index >= upload->file_count)
        return false;
    *file = (uint32_t)index;
    return true;
}

/* Its depth is bounded by the parser's. */
static void extract_from(struct extraction *extraction, const struct json_value *value)
{
    struct buffer *path = &extraction->path;
    uint32_t file;
    if (value->kind == JSON_KIND_STRING && is_placeholder(extraction->upload, value->text, &file)) {
        VEC_PUSH(extraction->arena, extraction->plan->uses,
                 ((struct file_use){ file, arena_copy(extraction->arena, buffer_need(path)) }));
        buffer_append(&extraction->operations,
                      (struct str){ extraction->copied, (size_t)(value->raw.ptr - extraction->copied) });
        buffer_append(&extraction->operations, STR("null"));
        extraction->copied = value->raw.ptr + value->raw.len;
    }
    size_t length = path->len;
    uint32_t index = 0;
    char digits[BUFFER_DECIMAL_BYTES];
    for (const struct json_value *child = value->first; child; child = child->next) {
        buffer_append_char(path, '.');
        buffer_append(path, value->kind == JSON_KIND_LIST ? buffer_decimal(digits, index++) : child->key);
        extract_from(extraction, child);
        path->len = length;
    }
}

static void extract(void *context)
{
    struct extraction *extraction = context;
    struct diag diag;
    /* The executor wrote it, so only memory can be lacking. */
    const struct json_value *root =
        json_parse(extraction->arena, extraction->body, JSON_SCAN_MAX_DEPTH, &diag);
    if (!root)
        guard_stop(GUARD_OUT_OF_MEMORY);
    const struct json_value *variables = json_member(root, STR("variables"));
    extraction->copied = root->raw.ptr;
    buffer_append(&extraction->path, STR("variables"));
    if (variables)
        extract_from(extraction, variables);
    buffer_append(
        &extraction->operations,
        (struct str){ extraction->copied, (size_t)(root->raw.ptr + root->raw.len - extraction->copied) });
    extraction->plan->operations = buffer_need(&extraction->operations);
}

bool placeholders_extract(const struct upload *upload, struct str body, struct arena *arena,
                          struct form_plan *plan)
{
    *plan = (struct form_plan){ 0 };
    if (!memmem(body.ptr, body.len, upload->marker, UPLOAD_TOKEN_LENGTH))
        return true;
    struct extraction extraction = { upload, body, arena, plan, buffer_in(arena), .path = buffer_in(arena) };
    return guard_run(GUARD_UNLIMITED, extract, &extraction) == GUARD_DONE;
}
