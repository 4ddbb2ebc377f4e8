#include "tests/unit/router/features/persisted/tampering.h"

#include <assert.h>

#include "base/blob.h"
#include "planner/explain/explain.h"
#include "planner/program_check.h"
#include "planner/program_layout.h"
#include "router/features/persisted/formats.h"

enum { MAX_RESPONSE_BYTES = 1 << 16, MAX_PARTS = 10000, MEMORY_BYTES = 64 << 20 };

struct program *tampering_copy(const struct program *program)
{
    struct buffer first = { 0 };
    struct buffer second = { 0 };
    struct arena arena = { 0 };
    struct diag diag;
    program_json_write(program, &first);
    struct program *copy = program_json_read(json_parse(&arena, buffer_str(&first), 8, &diag), &diag);
    assert(copy && copy->size == program->size);
    program_json_write(copy, &second);
    assert(str_equal(buffer_str(&first), buffer_str(&second)));
    buffer_free(&first);
    buffer_free(&second);
    arena_free(&arena);
    return copy;
}

static const char *items_of(const struct program *program)
{
    return (const char *)(program + 1);
}

uint32_t tampering_number_count(const struct program *program)
{
    return (uint32_t)((size_t)(program->text.ptr - items_of(program)) / sizeof(uint32_t));
}

static bool is_flag(const struct program *program, const char *place)
{
    for (enum program_array array = 0; array < PROGRAM_ARRAY_COUNT; array++) {
        const struct program_layout *layout = &program_layouts[array];
        struct program_items items = program_items(program, array);
        if (place < items.bytes || place >= items.bytes + items.count * layout->item_size)
            continue;
        for (uint32_t i = 0; i < layout->field_count; i++) {
            if (layout->fields[i].offset == (size_t)(place - items.bytes) % layout->item_size)
                return layout->fields[i].kind == PROGRAM_FIELD_FLAG;
        }
    }
    return false;
}

uint32_t tampering_get(const struct program *program, uint32_t index)
{
    uint32_t value;
    uint32_t count = tampering_number_count(program);
    if (index >= count)
        return (uint8_t)program->text.ptr[index - count];
    memcpy(&value, items_of(program) + index * sizeof value, sizeof value);
    return value;
}

void tampering_set(struct program *program, uint32_t index, uint32_t value)
{
    uint32_t count = tampering_number_count(program);
    if (index >= count) {
        ((char *)program->text.ptr)[index - count] = (char)value;
        return;
    }
    char *place = (char *)items_of(program) + index * sizeof value;
    if (is_flag(program, place))
        *(bool *)place = value & 1;
    else
        memcpy(place, &value, sizeof value);
}

static void answer(struct execution *execution, struct subgraph_request *request, struct str text)
{
    struct str body = execution_body(execution, request);
    for (uint32_t i = 0; body.len > 0 && i < request->entity_count; i++) {
        struct str representation = execution_entity(execution, request, i).representation;
        assert(memmem(body.ptr, body.len, representation.ptr, representation.len));
    }
    if (text.len == 0 || body.len == 0) {
        execution_fail(execution, request, (struct fetch_failure){ .code = "DOWN", .reason = STR("down") });
        return;
    }
    struct buffer bytes = { 0 };
    buffer_append(&bytes, text);
    struct blob *blob = blob_from(&bytes, 0);
    if (blob)
        execution_answer(execution, request, 200, blob);
    else
        execution_fail(execution, request, (struct fetch_failure){ .code = "DOWN", .reason = STR("down") });
    blob_release(blob);
}

static void run(struct execution *execution, struct str answers, struct splitter splitter)
{
    for (uint32_t parts = 0;;) {
        struct subgraph_request *request = test_next_request(execution, &splitter);
        if (request)
            answer(execution, request, str_cut(&answers, '~'));
        if (!execution_can_write(execution)) {
            assert(request);
            continue;
        }
        struct buffer out = { 0 };
        test_write(execution, &out);
        assert(out.len <= MAX_RESPONSE_BYTES && parts < MAX_PARTS);
        parts++;
        buffer_free(&out);
        if (!execution_has_next(execution))
            return;
    }
}

bool tampering_run(const struct program *program, const struct compiled *compiled, struct str answers,
                   bool splits_requests)
{
    struct diag diag;
    if (!program_check(program, &diag) || !program_check_against(program, compiled->operation, &diag))
        return false;
    struct error_policy policies[TEST_SUBGRAPH_COUNT];
    for (size_t i = 0; i < TEST_SUBGRAPH_COUNT; i++)
        policies[i] = (struct error_policy){ .shows_message = true };
    const struct execution_options options = { .error_policies = policies,
                                               .max_response_bytes = MAX_RESPONSE_BYTES,
                                               .max_errors = 100 };
    size_t budget = memory_budget();
    memory_set_budget(MEMORY_BYTES);
    struct arena arena = { 0 };
    struct execution *execution = execution_start(&arena, program, compiled->values, &options);
    if (execution)
        run(execution, answers, (struct splitter){ .max = splits_requests ? 2 : 0 });
    execution_end(execution);
    arena_free(&arena);
    memory_set_budget(budget);
    return true;
}

void tampering_list(const struct program *program, const struct compiled *compiled)
{
    struct buffer listing = { 0 };
    explain_plan(program, compiled->operation, EXPLAIN_JSON, &listing);
    explain_program(program, EXPLAIN_TEXT, &listing);
    buffer_free(&listing);
}
