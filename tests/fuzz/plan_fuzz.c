/* Plans an operation on an arbitrary supergraph. Whatever the loader accepts must be planned or refused, and
 * a program must be in order and send only JSON.
 *
 * An input is a supergraph, a ~ and an operation. */
#include <assert.h>

#include "base/buffer.h"
#include "base/json.h"
#include "planner/explain/explain.h"
#include "planner/plan.h"
#include "planner/program_check.h"
#include "schema/schema.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_STEPS = 200 * 1000, MAX_DEPTH = 100, MAX_FETCHES_COUNTED = 256 };

static void check_body(const struct program *program, const struct program_fetch *fetch)
{
    struct buffer body = { 0 };
    for (uint32_t i = 0; i < fetch->body.count; i++) {
        const struct program_piece *piece = &program->pieces.items[fetch->body.first + i];
        if (piece->kind == PIECE_TEXT)
            buffer_append(&body, program_str(program, piece->text));
        else if (piece->kind != PIECE_EACH_INSTANCE)
            buffer_append_char(&body, '0');
    }
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *json = json_parse(&arena, buffer_str(&body), 1000, &diag);
    assert(json && json_member(json, STR("query")));
    arena_free(&arena);
    buffer_free(&body);
}

static void check_program(const struct program *program, const struct operation *operation)
{
    struct diag diag;
    assert((program_check(program, &diag) && program_check_against(program, operation, &diag)) ||
           strstr(diag.message, "bad depth"));
    uint32_t waits[MAX_FETCHES_COUNTED] = { 0 };
    for (uint32_t i = 0; i < program->fetches.count; i++) {
        const struct program_fetch *fetch = &program->fetches.items[i];
        assert(i >= MAX_FETCHES_COUNTED || waits[i] == fetch->prerequisite_count);
        assert(fetch->prerequisite_count > 0 || fetch->root_target != PROGRAM_NONE);
        for (uint32_t j = 0; j < fetch->dependents.count; j++) {
            uint32_t dependent = program->indexes.items[fetch->dependents.first + j];
            assert(dependent > i && program->fetches.items[dependent].step > fetch->step);
            if (dependent < MAX_FETCHES_COUNTED)
                waits[dependent]++;
        }
        check_body(program, fetch);
    }
    VEC_EACH (shape, program->shapes) {
        const struct program_table *table = &program->tables.items[shape.table];
        assert(shape.type == PROGRAM_NONE || shape.type - table->types.first < table->types.count);
        for (uint32_t i = 0; i < shape.scans.count; i++) {
            uint32_t cell = program->scans.items[shape.scans.first + i].cell;
            assert(cell == PROGRAM_NONE || cell < table->cell_count);
        }
    }
    VEC_EACH (increment, program->increments)
        assert(increment.first_branch + program->tables.items[increment.table].branches.count <=
               program->branches.count);
    struct buffer listing = { 0 };
    explain_plan(program, operation, EXPLAIN_TEXT, &listing);
    explain_plan(program, operation, EXPLAIN_JSON, &listing);
    explain_plan(program, operation, EXPLAIN_MERMAID, &listing);
    explain_program(program, EXPLAIN_TEXT, &listing);
    buffer_free(&listing);
}

static void plan(const struct schema *schema, struct str query)
{
    static const struct operation_options checks = { .parse = { 2000, MAX_DEPTH }, .max_steps = MAX_STEPS };
    static const struct plan_options options = { .max_steps = MAX_STEPS };
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation *operation = operation_prepare(schema, query, (struct str){ 0 }, &checks, &errors);
    struct plan_request request = { .operation = operation, .options = &options, .allows_defer = true };
    if (operation && coerce_variables(operation, NULL, &arena, &request.values, &errors)) {
        struct diag diag = { 0 };
        struct program *program = plan_compile(&request, &diag);
        if (program)
            check_program(program, operation);
        else
            assert(diag.message[0] != '\0');
        program_release(program);
    }
    operation_free(operation);
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str query = { (const char *)data, size };
    struct diag diag;
    struct schema *schema = schema_load(str_cut(&query, '~'), &diag);
    if (schema)
        plan(schema, query);
    schema_free(schema);
    return 0;
}
