#include "schema/language/ast.h"

#include "base/guard.h"

const struct ast_value *ast_find(const ast_arguments *members, struct str name)
{
    guard_spend(members->count / 4);
    VEC_EACH (member, *members)
        if (str_equal(member.name.text, name))
            return member.value;
    return NULL;
}

bool ast_has_variable(const struct ast_value *value)
{
    guard_spend(1);
    VEC_EACH (item, value->items)
        if (ast_has_variable(item))
            return true;
    VEC_EACH (field, value->fields)
        if (ast_has_variable(field.value))
            return true;
    return value->kind == AST_VARIABLE;
}

struct ast_argument ast_copy_argument(struct arena *arena, struct ast_argument argument)
{
    argument.name.text = arena_copy(arena, argument.name.text);
    return (struct ast_argument){ argument.name, ast_copy_value(arena, argument.value) };
}

struct ast_value *ast_copy_value(struct arena *arena, const struct ast_value *value)
{
    guard_spend(8 + (int64_t)value->text.len / 16);
    struct ast_value *copy = ARENA_NEW(arena, struct ast_value);
    *copy = (struct ast_value){ value->kind, value->offset, arena_copy(arena, value->text),
                                .is_block_string = value->is_block_string };
    VEC_EACH (item, value->items)
        VEC_PUSH(arena, copy->items, ast_copy_value(arena, item));
    VEC_EACH (field, value->fields)
        VEC_PUSH(arena, copy->fields, ast_copy_argument(arena, field));
    return copy;
}

struct str keyword_of_location(enum directive_location location)
{
    static const struct str names[LOCATION_COUNT] = {
        STR_INIT("QUERY"),
        STR_INIT("MUTATION"),
        STR_INIT("SUBSCRIPTION"),
        STR_INIT("FIELD"),
        STR_INIT("FRAGMENT_DEFINITION"),
        STR_INIT("FRAGMENT_SPREAD"),
        STR_INIT("INLINE_FRAGMENT"),
        STR_INIT("VARIABLE_DEFINITION"),
        STR_INIT("SCHEMA"),
        STR_INIT("SCALAR"),
        STR_INIT("OBJECT"),
        STR_INIT("FIELD_DEFINITION"),
        STR_INIT("ARGUMENT_DEFINITION"),
        STR_INIT("INTERFACE"),
        STR_INIT("UNION"),
        STR_INIT("ENUM"),
        STR_INIT("ENUM_VALUE"),
        STR_INIT("INPUT_OBJECT"),
        STR_INIT("INPUT_FIELD_DEFINITION"),
    };
    return names[location];
}

struct str keyword_of_operation(enum operation_kind kind)
{
    static const struct str names[OPERATION_KIND_COUNT] = { STR_INIT("query"), STR_INIT("mutation"),
                                                            STR_INIT("subscription") };
    return names[kind];
}
