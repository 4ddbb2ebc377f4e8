#include "schema/supergraph/arguments.h"

const struct ast_value *argument_find(ast_arguments arguments, const char *name)
{
    struct str wanted = str_from(name);
    guard_spend(arguments.count);
    VEC_EACH (argument, arguments)
        if (str_equal(argument.name.text, wanted))
            return argument.value->kind == AST_NULL ? NULL : argument.value;
    return NULL;
}

const struct ast_value *argument_optional(struct loader *loader, ast_arguments arguments, const char *name,
                                          enum ast_value_kind kind)
{
    const struct ast_value *value = argument_find(arguments, name);
    if (value && value->kind != kind)
        loader_fail(loader, value->offset, "\"%s\" must be %s.", name,
                    kind == AST_STRING    ? "a string"
                    : kind == AST_BOOLEAN ? "true or false"
                                          : "an enum value");
    return value;
}

const struct ast_value *argument_required(struct loader *loader, ast_arguments arguments, const char *name,
                                          enum ast_value_kind kind, uint32_t offset)
{
    const struct ast_value *value = argument_optional(loader, arguments, name, kind);
    if (!value)
        loader_fail(loader, offset, "\"%s\" is required here, but is missing.", name);
    return value;
}

const struct ast_value *argument_string(struct loader *loader, const struct ast_directive *directive,
                                        const char *name)
{
    return argument_required(loader, directive->arguments, name, AST_STRING, directive->offset);
}

bool argument_flag(struct loader *loader, const struct ast_directive *directive, const char *name,
                   bool fallback)
{
    const struct ast_value *value = argument_optional(loader, directive->arguments, name, AST_BOOLEAN);
    return value ? str_equal(value->text, STR("true")) : fallback;
}

argument_items argument_list(struct loader *loader, const struct ast_directive *directive, const char *name)
{
    argument_items items = { 0 };
    const struct ast_value *value = argument_find(directive->arguments, name);
    if (value && value->kind != AST_LIST)
        VEC_PUSH(&loader->scratch, items, value);
    else if (value)
        VEC_EACH (item, value->items)
            VEC_PUSH(&loader->scratch, items, item);
    return items;
}
