/* Any bytes either give an error with a place, or a schema that keeps the promises of its headers and can be
 * introspected. */
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "schema/introspection.h"
#include "schema/schema.h"
#include "tests/fuzz/fuzz.h"

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_bound(const struct ast_selection_set *set)
{
    if (!set)
        return;
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FIELD)
            require(selection->type &&
                    type_is_composite(selection->field->type.named) == !!selection->selection_set);
        else
            require(selection->kind == AST_INLINE_FRAGMENT &&
                    !!selection->type == !!selection->name.text.len);
        check_bound(selection->selection_set);
    }
}

static void check_field(const struct schema *schema, const struct schema_field *field)
{
    VEC_EACH (object, field->parent->possible_types)
        require(schema_find_field(schema, object, field->element.name));
    VEC_EACH (join, field->joins) {
        require(schema_field_join(field, join->subgraph) == join);
        require(schema_type_join(field->parent, join->subgraph));
        require(!type_is_composite(join->type.named) || schema_type_join(join->type.named, join->subgraph));
        check_bound(join->requires_fields);
        check_bound(join->provides_fields);
    }
}

static void check_type(const struct schema *schema, const struct schema_type *type)
{
    require(schema->types.items[type->index] == type && schema_find_type(schema, type->element.name) == type);
    VEC_EACH (join, type->joins) {
        require(join->subgraph < schema->subgraphs.count && schema_type_join(type, join->subgraph) == join);
        VEC_EACH (key, join->keys)
            check_bound(key.fields);
        VEC_EACH (object, join->possible_types)
            require(object->kind == TYPE_OBJECT && schema_types_contain(&type->possible_types, object));
    }
    VEC_EACH (field, type->fields)
        check_field(schema, field);
}

static void check_introspection(void *context)
{
    struct collector *collector = context;
    struct buffer out = buffer_in(collector->arena);
    field_groups roots = collect_root_fields(collector);
    introspect(collector, roots.items[0], &out);
    struct diag diag;
    require(json_parse(collector->arena, buffer_need(&out), 20, &diag));
    require(!memmem(out.data, out.len, "\"type\":null", strlen("\"type\":null")));
}

static void introspect_all(const struct schema *schema)
{
    const struct str query =
        STR("{ __schema { directives { args { ...I } } types { description possibleTypes { name }"
            " inputFields { ...I } fields { type { kind } args { ...I } } } } }"
            " fragment I on __InputValue { defaultValue type { kind } }");
    const struct operation_options options = { .parse = { 100, 10 },
                                               .max_steps = GUARD_UNLIMITED,
                                               .allows_introspection = true };
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation *operation = operation_prepare(schema, query, (struct str){ 0 }, &options, &errors);
    require(operation);
    (void)guard_run(1000000, check_introspection,
                    &(struct collector){ .arena = &arena, .operation = operation });
    operation_free(operation);
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct diag diag;
    struct schema *schema = schema_load((struct str){ (const char *)data, size }, &diag);
    if (!schema) {
        require(diag.offset <= size || diag.kind == DIAG_LIMIT);
        return 0;
    }
    VEC_EACH (type, schema->types)
        check_type(schema, type);
    introspect_all(schema);
    schema_free(schema);
    return 0;
}
