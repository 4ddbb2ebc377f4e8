/* Validates and plans the operation in a file, and lists the result for `router plan`. */
#include "base/json.h"
#include "base/list.h"
#include "router/cli/commands.h"
#include "router/core/generation.h"

static void report(const struct operation_file *file, struct diag *diag)
{
    if (file->on_fault)
        file->on_fault(file, diag);
    else
        inputs_report(&file->source, diag);
}

static void operation_file_report(const struct operation_file *file, const struct request_errors *errors)
{
    struct diag diag;
    for (const struct request_error *error = errors->first; error; error = error->next) {
        diag_fail(&diag, error->offset_count > 0 ? error->offsets[0] : DIAG_NO_OFFSET, "%.*s",
                  STR_ARG(error->message));
        report(file, &diag);
    }
    if (errors->out_of_memory) {
        diag_out_of_memory(&diag);
        inputs_report(&file->source, &diag);
    }
}

bool operation_file_run(struct operation_file *file, void (*work)(void *file))
{
    enum guard_result result = guard_run(GUARD_UNLIMITED, work, file);
    if (result == GUARD_OUT_OF_MEMORY)
        operation_file_report(file, &(struct request_errors){ .out_of_memory = true });
    operation_free(file->operation);
    buffer_free(&file->source.text);
    arena_free(&file->arena);
    return result == GUARD_DONE;
}

bool operation_file_prepare(struct operation_file *file, struct str name)
{
    struct operation_options options = config_operation_options(file->inputs->config);
    options.edit = file->on_fault ? client_document_strip : NULL;
    struct request_errors errors = { .arena = &file->arena };
    file->operation =
        operation_prepare(file->inputs->schema, buffer_str(&file->source.text), name, &options, &errors);
    if (!file->operation)
        operation_file_report(file, &errors);
    return file->operation;
}

struct program *operation_file_plan(struct operation_file *file, struct variable_values values)
{
    struct plan_options options =
        config_plan_options(file->inputs->config, file->inputs->schema, &file->arena);
    options.rounds_percent_labels = true; /* so that every run gives the same plan */
    struct plan_request request = { .operation = file->operation,
                                    .values = values,
                                    .options = &options,
                                    .allows_defer = file->inputs->config->defer_support };
    struct diag diag;
    struct program *program = plan_compile(&request, &diag);
    if (!program) {
        if (diag.offset == DIAG_NO_OFFSET)
            diag.offset = file->operation->definition->offset;
        report(file, &diag);
    }
    return program;
}

/* `router plan` */

struct binding {
    struct operation_file file;
    const struct arguments *arguments;
    struct buffer *out;
};

static const struct json_value *parse_variables(struct binding *binding)
{
    if (!binding->arguments->variables)
        return NULL;
    struct arena *arena = &binding->file.arena;
    struct input_file flag = { .name = "--variables", .text = buffer_in(arena) };
    buffer_append(&flag.text, str_from(binding->arguments->variables));
    struct diag diag;
    const struct json_value *given = json_parse(arena, buffer_need(&flag.text),
                                                binding->file.inputs->config->limits.json_max_depth, &diag);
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
    struct arena *arena = &binding->file.arena;
    struct operation relaxed = *binding->file.operation;
    relaxed.variables.items = ARENA_ARRAY(arena, const struct operation_variable *, relaxed.variables.count);
    VEC_EACH (variable, binding->file.operation->variables) {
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
    struct arena *arena = &binding->file.arena;
    const struct json_value *given = parse_variables(binding);
    struct operation relaxed = with_missing_variables_optional(binding, given);
    struct request_errors errors = { .arena = arena };
    struct variable_values coerced;
    if (coerce_variables(&relaxed, given, arena, &coerced, &errors)) {
        struct str *json = ARENA_ARRAY(arena, struct str, relaxed.variables.count);
        VEC_EACH (variable, binding->file.operation->variables) {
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
        operation_file_report(&binding->file, &errors);
        guard_stop(GUARD_STOPPED);
    }
    return coerced;
}

static void plan_operation(void *context)
{
    struct operation_file *file = context;
    struct binding *binding = CONTAINER_OF(file, struct binding, file);
    const char *name = binding->arguments->operation_name;
    struct diag diag;
    const struct ast_document *document = NULL;
    if (input_file_read(&file->source, &diag))
        document = parse_document(&file->arena, buffer_str(&file->source.text),
                                  config_operation_options(file->inputs->config).parse, &diag);
    struct program *program = NULL;
    if (document && !name && document->operations.count > 1) {
        diag_fail(&diag, document->operations.items[1]->offset,
                  "The file has several operations. Choose one with --operation-name NAME.");
        document = NULL;
    }
    if (!document)
        inputs_report(&file->source, &diag);
    else if (operation_file_prepare(file, name ? str_from(name) : (struct str){ 0 }))
        program = operation_file_plan(file, bind_variables(binding));
    if (!program)
        guard_stop(GUARD_STOPPED);
    if (binding->arguments->wants_program)
        explain_program(program, binding->arguments->format, binding->out);
    else
        explain_plan(program, file->operation, binding->arguments->format, binding->out);
    if (!str_ends_with(buffer_str(binding->out), STR("\n")))
        buffer_append_char(binding->out, '\n');
    program_release(program);
}

bool plan_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out)
{
    struct binding binding = { { .inputs = inputs, .source.path = arguments->files[0] }, arguments, out };
    return operation_file_run(&binding.file, plan_operation);
}
