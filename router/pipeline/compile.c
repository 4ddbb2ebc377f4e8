#include "router/pipeline/compile.h"

#include "base/hash.h"
#include "schema/schema.h"

static void destroy_operation(void *operation)
{
    operation_free(operation);
}

static void destroy_program(void *program)
{
    program_release(program);
}

static struct cache_entry *add_operation(struct request *request, struct cache_key key,
                                         struct request_errors *errors)
{
    const struct generation *generation = request->lane->generation;
    struct operation *operation =
        operation_prepare(generation->schema, key.text, key.name, &generation->operation_options, errors);
    if (!operation)
        return NULL;
    key.text = operation->source;
    struct cache_value value = { operation, operation->arena.size, destroy_operation };
    struct cache_entry *entry = cache_add(&request->lane->cache, &key, value, true);
    errors->out_of_memory = !entry;
    return entry;
}

enum stage_result stage_find_operation(struct request *request)
{
    struct cache_key key = cache_key(NULL, request->params.query, request->params.operation_name);
    request->operation_entry = cache_find(&request->lane->cache, &key);
    if (!request->operation_entry) {
        struct request_errors errors = { .arena = request->arena };
        request->operation_entry = add_operation(request, key, &errors);
        if (!request->operation_entry)
            return request_refuse(request, OUTCOME_INVALID, &errors);
    }
    request->operation = cache_entry_value(request->operation_entry);
    return STAGE_CONTINUE;
}

void stage_find_operation_end(struct request *request)
{
    cache_unpin(&request->lane->cache, request->operation_entry);
}

enum stage_result stage_coerce_variables(struct request *request)
{
    struct request_errors errors = { .arena = request->arena };
    if (coerce_variables(request->operation, request->params.variables, request->arena, &request->values,
                         &errors))
        return STAGE_CONTINUE;
    return request_refuse(request, OUTCOME_INVALID, &errors);
}

static uint64_t roll_dice(const struct request *request)
{
    if (request->lane->generation->schema->labels.count == 0)
        return 0;
    /* The hash is keyed, so that of a count, seeded apart for each worker, cannot be foreseen. */
    uint64_t roll = request->host->dice_rolled++;
    return hash_bytes((struct str){ (const char *)&roll, sizeof roll }, (uintptr_t)request->host);
}

static enum stage_result refuse_plan(struct request *request, const struct diag *diag)
{
    if (diag->kind == DIAG_OUT_OF_MEMORY)
        return request_refuse_for_memory(request);
    const char *code = diag->kind == DIAG_LIMIT ? CODE_OPERATION_TOO_COMPLEX : "QUERY_PLANNING_FAILED";
    return request_refuse_with(request, OUTCOME_INVALID, code, diag->offset, diag->message);
}

static enum stage_result add_program(struct request *request, const struct plan_request *plan,
                                     const struct cache_key *key)
{
    struct diag diag;
    struct program *program = plan_compile(plan, &diag);
    if (!program)
        return refuse_plan(request, &diag);
    struct cache_value value = { program, program->size, destroy_program };
    request->program = program;
    request->program_entry = cache_add(&request->lane->cache, key, value, false);
    return request->program_entry ? STAGE_CONTINUE : request_refuse_for_memory(request);
}

enum stage_result stage_find_program(struct request *request)
{
    const struct plan_request plan = {
        .operation = request->operation,
        .values = request->values,
        .dice = roll_dice(request),
        .options = &request->lane->generation->plan_options,
    };
    struct buffer variant = buffer_in(request->arena);
    plan_variant_key(&plan, &variant);
    if (variant.failed)
        return request_refuse_for_memory(request);

    struct cache_key key = cache_key(request->operation_entry, buffer_str(&variant), STR(""));
    request->program_entry = cache_find(&request->lane->cache, &key);
    if (!request->program_entry)
        return add_program(request, &plan, &key);
    request->program = cache_entry_value(request->program_entry);
    return STAGE_CONTINUE;
}

void stage_find_program_end(struct request *request)
{
    cache_unpin(&request->lane->cache, request->program_entry);
}
