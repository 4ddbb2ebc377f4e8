#include "schema/supergraph/loader.h"

enum { MAX_QUOTED_TEXT = 200, MAX_WARNINGS = 100 };

_Noreturn void loader_fail(struct loader *loader, size_t offset, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(loader->diag, offset, format, arguments);
    va_end(arguments);
    guard_stop(GUARD_STOPPED);
}

void loader_warn(struct loader *loader, size_t offset, const char *format, ...)
{
    if (loader->schema->warnings.count == MAX_WARNINGS)
        return;
    struct diag diag;
    va_list arguments;
    va_start(arguments, format);
    diag_vfail(&diag, offset, format, arguments);
    va_end(arguments);
    VEC_PUSH(loader->arena, loader->schema->warnings,
             (struct schema_warning){ offset, loader_keep(loader, str_from(diag.message)) });
}

_Noreturn void loader_fail_within(struct loader *loader, const struct ast_value *string, const char *what)
{
    if (string->text.len > MAX_QUOTED_TEXT)
        loader_fail(loader, string->offset, "Invalid %s: %s", what, loader->diag->message);
    loader_fail(loader, string->offset, "Invalid %s \"%.*s\": %s", what, STR_ARG(string->text),
                loader->diag->message);
}

const struct schema_type *loader_type(struct loader *loader, struct str name, size_t offset)
{
    const struct schema_type *type = schema_find_type(loader->schema, name);
    if (!type)
        loader_fail(loader, offset, "Unknown type \"%.*s\".", STR_ARG(name));
    return type;
}

struct type_ref loader_type_ref(struct loader *loader, struct ast_type type)
{
    return (struct type_ref){ loader_type(loader, type.name.text, type.name.offset), type.list_depth,
                              type.non_null };
}

struct str loader_keep(struct loader *loader, struct str text)
{
    return text.ptr ? arena_copy(loader->arena, text) : text;
}

bool loader_add_type(struct loader *loader, schema_types *types, const struct schema_type *type)
{
    if (schema_types_contain(types, type))
        return false;
    LOADER_INSERT(loader, *types, type, index);
    return true;
}

bool loader_is_subtype(const struct schema_type *type, const struct schema_type *wider)
{
    return type == wider || schema_types_contain(&wider->possible_types, type) ||
           schema_types_contain(&type->interfaces, wider);
}

bool loader_is_root(const struct loader *loader, const struct schema_type *type)
{
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (loader->schema->roots[kind] == type)
            return true;
    return false;
}

const struct ast_value *argument_find(ast_arguments arguments, const char *name)
{
    const struct ast_value *value = ast_find(&arguments, str_from(name));
    return value && value->kind != AST_NULL ? value : NULL;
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

/* Composed supergraphs take a step or two for each byte. */
enum { BASE_STEPS = 20 * 1000 * 1000, STEPS_PER_BYTE = 50 };

static void load(void *context)
{
    struct loader *loader = context;
    definitions_read(loader);
    type_rules_check(loader);
    joins_read(loader);
    cost_directives_read(loader);
    cache_tags_read(loader);
    access_directives_read(loader);

    const struct schema_type **roots = loader->schema->roots;
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (roots[kind] && roots[kind]->element.hidden)
            roots[kind] = NULL;
}

struct schema *schema_load(struct str sdl, struct diag *diag)
{
    struct schema *schema = memory_alloc(sizeof *schema);
    if (!schema) {
        diag_out_of_memory(diag);
        return NULL;
    }
    struct loader loader = { .sdl = sdl, .schema = schema, .arena = &schema->arena, .diag = diag };
    enum guard_result result = guard_run(BASE_STEPS + STEPS_PER_BYTE * (int64_t)sdl.len, load, &loader);
    arena_free(&loader.scratch);
    if (result == GUARD_OUT_OF_MEMORY)
        diag_out_of_memory(diag);
    if (result == GUARD_OUT_OF_STEPS)
        diag_limit(diag, DIAG_NO_OFFSET,
                   "The supergraph takes far more work to load than its size accounts for.");
    if (result != GUARD_DONE) {
        schema_free(schema);
        schema = NULL;
    }
    /* The syntax tree is larger than the schema, and nothing will need its blocks again soon. */
    memory_release_spares();
    return schema;
}

void schema_free(struct schema *schema)
{
    if (!schema)
        return;
    arena_free(&schema->arena);
    memory_free(schema, sizeof *schema);
}
