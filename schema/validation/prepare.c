/* Makes an operation from a request's text: parses, validates, picks and measures. */
#include "schema/operation.h"

#include "base/buffer.h"
#include "schema/validation/context.h"

struct preparation {
    struct operation *operation;
    struct str source, name;
    const struct operation_options *options;
    struct request_errors *errors;
    struct arena scratch;
};

static struct ast_document *parse(struct preparation *preparation)
{
    struct operation *operation = preparation->operation;
    struct diag diag;
    operation->source = arena_copy(&operation->arena, preparation->source);
    struct ast_document *document =
        parse_document(&operation->arena, operation->source, preparation->options->parse, &diag);
    if (document)
        return document;
    if (diag.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    request_errors_add(preparation->errors,
                       diag.kind == DIAG_LIMIT ? CODE_OPERATION_TOO_COMPLEX : CODE_PARSING_FAILED,
                       diag.offset, "%s", diag.message);
    guard_stop(GUARD_STOPPED);
}

/* A valid document has an operation, or else its fragments would be unused. */
static uint32_t choose(const struct preparation *preparation, const struct ast_document *document)
{
    struct str name = preparation->name;
    if (name.ptr) {
        VEC_EACH (definition, document->operations)
            if (name.len > 0 && str_equal(definition->name.text, name))
                return definition_index;
        request_errors_add(preparation->errors, CODE_UNKNOWN_OPERATION_NAME, DIAG_NO_OFFSET,
                           "Unknown operation named \"%.*s\".", EXCERPT_ARG(name));
    } else if (document->operations.count == 1) {
        return 0;
    } else {
        request_errors_add(preparation->errors, CODE_GRAPHQL_VALIDATION_FAILED, DIAG_NO_OFFSET,
                           "Must provide operation name if query contains multiple operations.");
    }
    guard_stop(GUARD_STOPPED);
}

static struct str coerce_default(struct preparation *preparation, const struct defined_variable *variable)
{
    if (!variable->node->default_value)
        return (struct str){ 0 };
    struct buffer json = buffer_in(&preparation->scratch);
    coerce_literal(NULL, (struct variable_values){ 0 }, variable->node->default_value, variable->type, &json);
    return arena_copy(&preparation->operation->arena, buffer_need(&json));
}

const struct operation_variable *operation_find_variable(const struct operation *operation, struct str name)
{
    if (operation->variables.count > OPERATION_FEW_VARIABLES)
        return map_get(&operation->variables_by_name, NULL, name);
    VEC_EACH (variable, operation->variables)
        if (str_equal(variable->name, name))
            return variable;
    return NULL;
}

void operation_add_variable(struct operation *operation, struct operation_variable variable)
{
    struct arena *arena = &operation->arena;
    variable.index = operation->variables.count;
    VEC_PUSH(arena, operation->variables, ARENA_COPY(arena, variable));
    while (variable.index >= OPERATION_FEW_VARIABLES &&
           map_count(&operation->variables_by_name) <= variable.index) {
        const struct operation_variable *next =
            operation->variables.items[map_count(&operation->variables_by_name)];
        map_entry(&operation->variables_by_name, arena, NULL, next->name)->value = (void *)next;
    }
}

static void keep_variables(struct preparation *preparation, const struct outline *outline)
{
    VEC_EACH (defined, outline->variables) {
        const struct operation_variable variable = {
            .name = defined->node->name.text,
            .offset = defined->node->offset,
            .type = defined->type,
            .default_value = defined->node->default_value,
            .default_json = coerce_default(preparation, defined),
            .decides_shape = defined->decides_shape,
            .null_is_error = defined->null_is_error,
            .is_condition = defined->is_condition,
        };
        operation_add_variable(preparation->operation, variable);
    }
}

static void limit_selections(struct preparation *preparation, const struct outline *outline)
{
    uint32_t max = preparation->options->max_selections;
    if (max == 0 || outline->selections <= max)
        return;
    request_errors_add(preparation->errors, CODE_GRAPHQL_VALIDATION_FAILED, DIAG_NO_OFFSET,
                       "With its fragments expanded, the operation has more than %u selections "
                       "(limits.max_recursive_selections).",
                       max);
    guard_stop(GUARD_STOPPED);
}

static void prepare(void *context)
{
    struct preparation *preparation = context;
    struct operation *operation = preparation->operation;
    struct ast_document *document = parse(preparation);
    if (preparation->options->edit)
        preparation->options->edit(operation->schema, document, &operation->arena);
    operation->document = document;
    operation->extent = (struct parse_limits){ document->token_count, document->depth };
    if (preparation->options->literals) {
        operation->slot_count = preparation->options->literals->spans.count;
        operation->slots = ARENA_ARRAY(&operation->arena, struct literal_slot, operation->slot_count);
    }
    struct validation *validation = validate_document(operation, document, preparation->options,
                                                      &preparation->scratch, preparation->errors);
    if (!validation)
        guard_stop(GUARD_STOPPED);

    uint32_t chosen = choose(preparation, document);
    const struct outline *outline = &validation->operations[chosen];
    if (outline->introspection && !preparation->options->allows_introspection) {
        request_errors_add(
            preparation->errors, CODE_INTROSPECTION_DISABLED, outline->introspection->offset,
            "Introspection has been disabled. To turn it on, set `supergraph.introspection: true` "
            "in the router's config, or start the router with `--dev`.");
        guard_stop(GUARD_STOPPED);
    }
    operation->definition = document->operations.items[chosen];
    limit_selections(preparation, outline);
    operation->may_defer = outline->reaches_defer && operation->definition->kind != OPERATION_SUBSCRIPTION;
    operation->needs_equal_literals = validation->needs_equal_literals;
    keep_variables(preparation, outline);
    access_rules_merge(&operation->arena, &operation->access_rules, &outline->access_rules);
    operation->measures = outline->measures;
    if (preparation->options->is_measured)
        operation->measures.root_fields =
            validation_collect(validation, NULL, operation->definition->selection_set).count;
}

struct operation *operation_prepare(const struct schema *schema, struct str source, struct str name,
                                    const struct operation_options *options, struct request_errors *errors)
{
    struct arena arena = { 0 };
    struct operation *operation = arena_alloc(&arena, sizeof *operation);
    if (!operation) {
        errors->out_of_memory = true;
        return NULL;
    }
    *operation =
        (struct operation){ .arena = arena, .schema = schema, .allows_hints = options->allows_introspection };

    struct preparation preparation = { operation, source, name, options, errors, { 0 } };
    enum guard_result result = guard_run(options->max_steps, prepare, &preparation);
    arena_free(&preparation.scratch);
    if (result == GUARD_DONE)
        return operation;

    if (result == GUARD_OUT_OF_MEMORY)
        errors->out_of_memory = true;
    else if (result == GUARD_OUT_OF_STEPS)
        request_errors_add(errors, CODE_OPERATION_TOO_COMPLEX, DIAG_NO_OFFSET,
                           "The document is too complex to validate. Select fewer fields, or split it.");
    operation_free(operation);
    return NULL;
}

void operation_free(struct operation *operation)
{
    if (operation)
        arena_free(&operation->arena);
}

struct trial {
    struct str text;
    struct arena arena;
    bool is_graphql;
};

/* Its start is enough to tell it from a proxy's page or an error's JSON. */
static void parse_start(void *context)
{
    struct trial *trial = context;
    struct diag diag;
    const struct parse_limits limits = { .max_tokens = 256, .max_depth = 256 };
    trial->is_graphql = parse_document(&trial->arena, trial->text, limits, &diag) || diag.kind == DIAG_LIMIT;
}

bool text_may_be_graphql(struct str text)
{
    struct trial trial = { .text = text };
    enum guard_result ending = guard_run(GUARD_UNLIMITED, parse_start, &trial);
    arena_free(&trial.arena);
    return ending == GUARD_DONE && trial.is_graphql;
}
