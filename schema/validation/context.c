#include "schema/validation/context.h"

#include "base/buffer.h"
#include "schema/language/printer.h"

struct request_error *validation_error(struct validation *validation, uint32_t offset, const char *format,
                                       ...)
{
    if (validation->error_count++ == VALIDATION_MAX_ERRORS) {
        request_errors_add(validation->errors, CODE_GRAPHQL_VALIDATION_FAILED, DIAG_NO_OFFSET,
                           "Too many validation errors, error limit reached. Validation aborted.");
        guard_stop(GUARD_STOPPED);
    }
    va_list arguments;
    va_start(arguments, format);
    request_errors_vadd(validation->errors, CODE_GRAPHQL_VALIDATION_FAILED, offset, format, arguments);
    va_end(arguments);
    if (validation->errors->out_of_memory)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return validation->errors->last;
}

static const char *excerpt(struct validation *validation, const struct buffer *buffer)
{
    struct str text = buffer_need(buffer);
    guard_spend((int64_t)(text.len / 8));
    return arena_format(validation->scratch, "%.*s%s", EXCERPT_ARG(text),
                        text.len > REQUEST_ERROR_MAX_EXCERPT ? "..." : "")
        .ptr;
}

const char *validation_type_text(struct validation *validation, struct type_ref type)
{
    struct buffer text = buffer_in(validation->scratch);
    type_ref_print(&text, type);
    return excerpt(validation, &text);
}

const char *validation_value_text(struct validation *validation, const struct ast_value *value)
{
    struct buffer text = buffer_in(validation->scratch);
    print_value(&text, value);
    return excerpt(validation, &text);
}

field_groups validation_collect(struct validation *validation, const struct schema_type *type,
                                struct ast_selection_set *set)
{
    const struct ast_selection *holder = &(struct ast_selection){ .selection_set = set };
    return collect_subfields(&validation->collector, type, (field_nodes){ &holder, 1, 1 });
}

struct first_name *name_add(struct validation *validation, const void *scope, struct ast_name name)
{
    struct map_entry *entry = map_entry(&validation->names, validation->scratch, scope, name.text);
    if (entry->value)
        return entry->value;
    struct first_name *first = entry->value = ARENA_NEW(validation->scratch, struct first_name);
    first->name = name;
    return NULL;
}

void name_demand_new(struct validation *validation, const void *scope, struct ast_name name, const char *what,
                     const char *sigil)
{
    struct first_name *first = name_add(validation, scope, name);
    if (!first)
        return;
    if (!first->error)
        first->error =
            validation_error(validation, first->name.offset, "There can be only one %s named \"%s%.*s\".",
                             what, sigil, EXCERPT_ARG(name.text));
    request_error_locate(first->error, name.offset);
}
