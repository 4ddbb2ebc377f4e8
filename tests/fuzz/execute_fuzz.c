/* Plans an operation and runs it on arbitrary answers. Whatever they hold, the requests and the response must
 * be JSON, and the data must have the operation's shape. With @defer, every part must fit what the earlier
 * ones gave.
 *
 * An input is a byte of options, then the operation and the answers, with ~ between them. An answer
 * may start with three digits, its status. Before that may come answers to single entities, each a letter
 * from A on, its JSON and a |. In place of the JSON, an F forks the entity. */
#include <assert.h>
#include <jansson.h>

#include "base/arena.h"
#include "base/json_scan.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/executor/graph.h"

enum { MAX_OPEN = 64, MAX_RESPONSE_BYTES = 1 << 16 };
enum { SPLITS = 1, SHOWS_ERRORS = 2, LIMITS_ERRORS = 4, ANSWERS_NEWEST_FIRST = 8, REMEMBERS_FAULTS = 64 };

/* NULL for valid JSON that is beyond jansson, as a custom scalar may be. */
static json_t *parse(struct str text)
{
    json_error_t error;
    json_t *value = json_loadb(text.ptr, text.len, JSON_ALLOW_NUL, &error);
    assert(value || json_error_code(&error) == json_error_numeric_overflow ||
           json_error_code(&error) == json_error_null_byte_in_key);
    assert(!memchr(text.ptr, '\n', text.len) && !memchr(text.ptr, '\0', text.len));
    return value;
}

static bool fits_table(const struct program *program, uint32_t table, json_t *object);

static bool fits_output(const struct program *program, const struct program_output *output, uint32_t level,
                        json_t *value)
{
    if (json_is_null(value))
        return !(output->non_null >> level & 1);
    if (level == output->list_depth)
        return output->kind != OUTPUT_OBJECT || fits_table(program, output->table, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fits_output(program, output, level + 1, json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool fits_branch(const struct program *program, struct program_range outputs, json_t *object)
{
    if (!json_is_object(object) || json_object_size(object) != outputs.count)
        return false;
    void *member = json_object_iter(object);
    for (uint32_t i = 0; i < outputs.count; i++, member = json_object_iter_next(object, member)) {
        const struct program_output *output = &program->outputs.items[outputs.first + i];
        struct str key = program_str(program, output->key);
        if (!str_equal((struct str){ key.ptr + 2, key.len - 4 }, str_from(json_object_iter_key(member))) ||
            !fits_output(program, output, 0, json_object_iter_value(member)))
            return false;
    }
    return true;
}

static bool fits_table(const struct program *program, uint32_t table, json_t *object)
{
    struct program_range branches = program->tables.items[table].branches;
    for (uint32_t i = 0; i < branches.count; i++)
        if (fits_branch(program, program->branches.items[branches.first + i].outputs, object))
            return true;
    return false;
}

static void check_errors(const json_t *errors, uint32_t max_errors)
{
    assert(json_array_size(errors) > 0 && json_array_size(errors) <= max_errors + 1);
    for (size_t i = 0; i < json_array_size(errors); i++) {
        const json_t *error = json_array_get(errors, i);
        const json_t *path = json_object_get(error, "path");
        assert(json_is_string(json_object_get(error, "message")));
        assert(!path || json_is_string(json_array_get(path, 0)));
        for (size_t j = 0; j < json_array_size(path); j++)
            assert(json_is_string(json_array_get(path, j)) || json_is_integer(json_array_get(path, j)));
    }
}

static void check_response(struct execution *execution, const struct program *program, uint32_t max_errors)
{
    struct buffer out = { 0 };
    enum execution_outcome outcome = test_write(execution, &out);
    assert(outcome != EXECUTION_OUT_OF_MEMORY && out.len <= MAX_RESPONSE_BYTES);
    json_t *response = outcome == EXECUTION_TOO_LARGE ? NULL : parse(buffer_str(&out));
    if (response) {
        json_t *data = json_object_get(response, "data");
        const json_t *errors = json_object_get(response, "errors");
        assert(json_is_null(data) ? errors != NULL : fits_table(program, PROGRAM_ROOT_TABLE, data));
        assert(!errors == (outcome == EXECUTION_CLEAN));
        if (errors)
            check_errors(errors, max_errors);
    }
    json_decref(response);
    buffer_free(&out);
}

static bool is_container(const json_t *value)
{
    return json_is_object(value) || json_is_array(value);
}

static void merge(json_t *into, json_t *patch)
{
    for (size_t i = 0; i < json_array_size(patch); i++) {
        json_t *known = json_array_get(into, i);
        json_t *item = json_array_get(patch, i);
        if (is_container(known) && is_container(item))
            merge(known, item);
        else
            json_array_set(into, i, item);
    }
    for (void *at = json_object_iter(patch); at; at = json_object_iter_next(patch, at)) {
        json_t *known = json_object_get(into, json_object_iter_key(at));
        json_t *value = json_object_iter_value(at);
        if (is_container(known) && is_container(value))
            merge(known, value);
        else
            json_object_set(into, json_object_iter_key(at), value);
    }
}

static void apply_items(json_t *data, const json_t *items)
{
    assert(json_is_array(items));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const json_t *path = json_object_get(item, "path");
        json_t *object = data;
        for (size_t j = 0; j < json_array_size(path); j++) {
            const json_t *step = json_array_get(path, j);
            object = json_is_string(step) ? json_object_get(object, json_string_value(step))
                                          : json_array_get(object, (size_t)json_integer_value(step));
        }
        assert(json_is_array(path) && json_is_object(object));
        merge(object, json_object_get(item, "data"));
    }
}

struct parts {
    json_t *first; /* with the later ones merged in; NULL once one was beyond jansson */
    size_t count, bytes;
    bool have_ended;
};

static void take_parts(struct execution *execution, struct parts *parts)
{
    while (!parts->have_ended && execution_can_write(execution)) {
        struct buffer out = { 0 };
        enum execution_outcome outcome = test_write(execution, &out);
        parts->bytes += out.len;
        parts->have_ended = !execution_has_next(execution);
        assert(outcome != EXECUTION_OUT_OF_MEMORY && parts->bytes <= MAX_RESPONSE_BYTES);
        json_t *part = outcome == EXECUTION_TOO_LARGE ? NULL : parse(buffer_str(&out));
        assert(!part || json_object_get(part, "hasNext") == json_boolean(!parts->have_ended));
        if (parts->count++ == 0 || !part) {
            json_decref(parts->first);
            parts->first = json_incref(part);
        } else if (parts->first) {
            apply_items(json_object_get(parts->first, "data"), json_object_get(part, "incremental"));
        }
        json_decref(part);
        buffer_free(&out);
    }
}

static struct blob *blob_of(struct str text)
{
    struct buffer bytes = { 0 };
    buffer_append(&bytes, text);
    return blob_from(&bytes, 0);
}

static void answer(struct execution *execution, struct subgraph_request *request, struct str *answers);

static struct arena restored; /* holds the entities that are answered one by one */

/* Returns whether the request is still open. */
static bool answer_entities(struct execution *execution, struct subgraph_request *request, struct str *text,
                            struct str *answers)
{
    while (text->len > 1 && text->ptr[0] >= 'A' && (uint32_t)(text->ptr[0] - 'A') < request->entity_count &&
           text->ptr[0] <= 'Z') {
        uint32_t index = (uint32_t)(text->ptr[0] - 'A');
        struct str each = str_cut(text, '|');
        struct buffer json = buffer_in(&restored);
        buffer_append(&json, (struct str){ each.ptr + 1, each.len - 1 });
        bool is_left = execution_entity(execution, request, index).is_left;
        if (is_left && str_equal(buffer_str(&json), STR("F")))
            answer(execution, execution_fork(execution, request, &index, 1), answers);
        else if (is_left && buffer_terminate(&json))
            execution_restore_entity(execution, request, index, buffer_str(&json));
        if (request->entities_left == 0)
            return false;
    }
    return true;
}

static void answer(struct execution *execution, struct subgraph_request *request, struct str *answers)
{
    struct str text = str_cut(answers, '~');
    if (!answer_entities(execution, request, &text, answers))
        return;
    struct str body = execution_body(execution, request);
    if (body.len > 0)
        json_decref(parse(body));
    if (text.len == 0 || body.len == 0) {
        execution_fail(execution, request, (struct fetch_failure){ .code = "DOWN", .reason = STR("down") });
        return;
    }
    int status = text.ptr[0] == ' ' ? 500 : 200;
    if (text.len >= 3 && json_is_digit(text.ptr[0]) && json_is_digit(text.ptr[1]) &&
        json_is_digit(text.ptr[2])) {
        status = (text.ptr[0] - '0') * 100 + (text.ptr[1] - '0') * 10 + (text.ptr[2] - '0');
        text = (struct str){ text.ptr + 3, text.len - 3 };
    }
    struct blob *blob = blob_of(text);
    execution_answer(execution, request, status, blob);
    blob_release(blob);
}

static void run(struct arena *arena, const struct compiled *compiled, uint8_t flags, struct str answers,
                struct recent_faults *faults)
{
    struct error_policy policies[TEST_SUBGRAPH_COUNT];
    for (size_t i = 0; i < TEST_SUBGRAPH_COUNT; i++)
        policies[i] = (struct error_policy){ .shows_message = flags & SHOWS_ERRORS,
                                             .shows_extensions = flags & SHOWS_ERRORS };
    struct splitter splitter = { .max = flags & SPLITS ? 2 : 0 };
    struct execution_options options = { .error_policies = policies,
                                         .recent_faults = faults,
                                         .max_response_bytes = MAX_RESPONSE_BYTES,
                                         .max_errors = flags & LIMITS_ERRORS ? 2 : 100 };
    struct execution *execution = execution_start(arena, compiled->program, compiled->values, &options);
    struct subgraph_request *open[MAX_OPEN];
    struct parts parts = { 0 };
    bool is_in_parts = compiled->program->increments.count > 0;
    for (size_t first = 0, end = 0;;) {
        while (end - first < MAX_OPEN && (open[end % MAX_OPEN] = test_next_request(execution, &splitter)))
            end++;
        if (is_in_parts)
            take_parts(execution, &parts);
        if (first == end)
            break;
        answer(execution, open[(flags & ANSWERS_NEWEST_FIRST ? --end : first++) % MAX_OPEN], &answers);
    }
    assert(execution_is_done(execution) && parts.have_ended == is_in_parts);
    if (!is_in_parts)
        check_response(execution, compiled->program, options.max_errors);
    json_decref(parts.first);
    execution_end(execution);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    struct str rest = { (const char *)data + 1, size - 1 };
    struct arena arena = { 0 };
    struct compiled compiled = test_compile(&arena, str_cut(&rest, '~'), NULL);
    struct recent_faults faults = { 0 };
    for (int runs = data[0] & REMEMBERS_FAULTS ? 2 : 1; compiled.program && runs > 0; runs--)
        run(&arena, &compiled, data[0], rest, &faults);
    compiled_free(&compiled);
    arena_free(&restored);
    arena_free(&arena);
    return 0;
}
