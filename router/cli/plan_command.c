#include "base/json.h"
#include "planner/explain/explain.h"
#include "router/cli/commands.h"
#include "router/cli/operation_file.h"
#include "router/core/generation.h"

struct binding {
    struct operation_file *file;
    const struct arguments *arguments;
    struct operation *operation;
    struct program *program;
};

static const struct json_value *parse_variables(struct binding *binding)
{
    if (!binding->arguments->variables)
        return NULL;
    struct arena *arena = &binding->file->arena;
    struct input_file flag = { .name = "--variables", .text = buffer_in(arena) };
    buffer_append(&flag.text, str_from(binding->arguments->variables));
    struct diag diag;
    const struct json_value *given = json_parse(arena, buffer_need(&flag.text),
                                                binding->file->inputs->config->limits.json_max_depth, &diag);
    if (given && (given->kind == JSON_KIND_OBJECT || given->kind == JSON_KIND_NULL))
        return given->kind == JSON_KIND_OBJECT ? given : NULL;
    if (given)
        diag_fail(&diag, 0, "The variables must be a JSON object.");
    inputs_report(&flag, &diag);
    guard_stop(GUARD_STOPPED);
}

/* A copy in which no variable is required, so that coercion judges only the values that were given. */
static struct operation with_missing_variables_optional(struct binding *binding,
                                                        const struct json_value *given)
{
    struct arena *arena = &binding->file->arena;
    struct operation relaxed = *binding->operation;
    relaxed.variables.items = ARENA_ARRAY(arena, const struct operation_variable *, relaxed.variables.count);
    VEC_EACH (variable, binding->operation->variables) {
        struct operation_variable *copy = ARENA_NEW(arena, struct operation_variable);
        *copy = *variable;
        if (!json_member(given, variable->name))
            copy->type.non_null &= ~1U;
        relaxed.variables.items[variable_index] = copy;
    }
    return relaxed;
}

static struct variable_values bind_variables(struct binding *binding)
{
    struct arena *arena = &binding->file->arena;
    const struct json_value *given = parse_variables(binding);
    struct operation relaxed = with_missing_variables_optional(binding, given);
    struct request_errors errors = { .arena = arena };
    struct variable_values coerced;
    if (coerce_variables(&relaxed, given, arena, &coerced, &errors)) {
        struct str *json = ARENA_ARRAY(arena, struct str, relaxed.variables.count);
        VEC_EACH (variable, binding->operation->variables) {
            bool is_missing = coerced.json[variable->index].len == 0 && type_ref_is_non_null(variable->type);
            json[variable->index] = is_missing ? PLAN_ANY_VALUE : coerced.json[variable->index];
            if (is_missing && variable->decides_shape)
                request_errors_add(
                    &errors, "", variable->offset,
                    "The plan depends on \"$%.*s\". Give its value: --variables '{\"%.*s\": ...}'.",
                    STR_ARG(variable->name), STR_ARG(variable->name));
        }
        coerced.json = json;
    }
    if (errors.count > 0 || errors.out_of_memory) {
        operation_file_report(binding->file, &errors);
        guard_stop(GUARD_STOPPED);
    }
    return coerced;
}

static void plan_operation(void *context)
{
    struct binding *binding = context;
    struct operation_file *file = binding->file;
    const char *name = binding->arguments->operation_name;
    struct diag diag;
    const struct ast_document *document = NULL;
    if (input_file_read(&file->source, &diag))
        document = parse_document(&file->arena, buffer_str(&file->source.text),
                                  config_operation_options(file->inputs->config).parse, &diag);
    if (document && (name || document->operations.count <= 1)) {
        binding->operation = operation_file_prepare(file, name ? str_from(name) : (struct str){ 0 });
        if (binding->operation)
            binding->program = operation_file_plan(file, binding->operation, bind_variables(binding));
        return;
    }
    if (document)
        diag_fail(&diag, document->operations.items[1]->offset,
                  "The file has several operations. Choose one with --operation-name NAME.");
    inputs_report(&file->source, &diag);
}

bool plan_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out)
{
    struct operation_file file = { .inputs = inputs, .source.path = arguments->files[0] };
    struct binding binding = { .file = &file, .arguments = arguments };
    operation_file_run(&file, plan_operation, &binding);
    struct program *program = binding.program;
    if (program) {
        if (arguments->wants_program)
            explain_program(program, arguments->format, out);
        else
            explain_plan(program, binding.operation, arguments->format, out);
        if (!str_ends_with(buffer_str(out), STR("\n")))
            buffer_append_char(out, '\n');
        program_release(program);
    }
    operation_free(binding.operation);
    operation_file_close(&file);
    return program != NULL;
}
