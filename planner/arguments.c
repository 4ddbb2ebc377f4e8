#include "planner/arguments.h"

#include "planner/intern.h"

/* Scopes among what the planner interns. */
static const char by_name, by_value;

struct subgraph_variable *arguments_find_variable(const struct planner *planner, struct str name)
{
    return map_get(&planner->interned, &by_name, name);
}

static void name_variable(struct planner *planner, struct subgraph_variable *variable, struct str wish)
{
    /* graphql-ruby cannot parse `$null`. */
    if (str_starts_with(wish, STR(REPRESENTATIONS_VARIABLE)) ||
        str_starts_with(wish, STR(CONTEXT_VARIABLE)) || str_equal(wish, STR("null")))
        wish = arena_format(planner->arena, "_%.*s", STR_ARG(wish));

    struct map_entry *entry = map_entry(&planner->interned, planner->arena, &by_name, wish);
    struct subgraph_variable *first = entry->value;
    while (entry->value) {
        guard_spend(20);
        struct str name = arena_format(planner->arena, "%.*s_%u", STR_ARG(wish), ++first->namesakes);
        entry = map_entry(&planner->interned, planner->arena, &by_name, name);
    }
    entry->value = variable;
    variable->name = entry->key;
}

/* The identity is the type, then the template from `type_length` on. */
static struct str intern_variable(struct planner *planner, size_t type_length, struct str wish)
{
    struct map_entry *entry = intern_finish(planner, &by_value);
    struct str typed = entry->key;
    if (!entry->value) {
        struct subgraph_variable *variable = ARENA_NEW(planner->arena, struct subgraph_variable);
        variable->type = (struct str){ typed.ptr, type_length - 1 };
        variable->template = (struct str){ typed.ptr + type_length, typed.len - type_length };
        name_variable(planner, variable, wish);
        entry->value = variable;
    }
    return ((struct subgraph_variable *)entry->value)->name;
}

static bool is_safe_in_place(const struct ast_value *value, struct type_ref type)
{
    if (type.list_depth > 0)
        return false;
    return (value->kind == AST_ENUM && type.named->kind == TYPE_ENUM) ||
           (value->kind == AST_INT && type.named->scalar == SCALAR_INT &&
            !str_equal(value->text, STR("-0"))) ||
           (value->kind == AST_BOOLEAN && type.named->scalar == SCALAR_BOOLEAN);
}

static void append_name(struct buffer *out, struct str name)
{
    if (out->len > 0)
        buffer_append_char(out, ',');
    buffer_append(out, name);
    buffer_append_char(out, ':');
}

static bool print_argument(struct planner *planner, const struct schema_input *definition,
                           const struct ast_value *value, struct buffer *out)
{
    struct str name = definition->element.name;
    if (is_safe_in_place(value, definition->type)) {
        append_name(out, name);
        buffer_append(out, value->text);
        return true;
    }

    struct buffer *typed = intern_begin(planner);
    type_ref_print(typed, definition->type);
    buffer_append_char(typed, '=');
    size_t type_length = typed->len;
    const struct plan_request *request = planner->request;
    enum literal_outcome outcome =
        coerce_literal(request->operation, request->values, value, definition->type, typed);
    guard_spend(10);
    if (outcome == LITERAL_WRITTEN) {
        append_name(out, name);
        buffer_append_char(out, '$');
        struct str wish = value->kind == AST_VARIABLE ? value->text : name;
        buffer_append(out, intern_variable(planner, type_length, wish));
    }
    return outcome != LITERAL_INVALID;
}

const struct schema_input *arguments_print(struct planner *planner, const schema_inputs *definitions,
                                           const ast_arguments *given, struct str *text)
{
    *text = STR("");
    if (given->count == 0)
        return NULL;

    struct buffer out = buffer_in(planner->arena);
    guard_spend((int64_t)definitions->count * given->count);
    VEC_EACH (definition, *definitions)
        VEC_EACH (argument, *given)
            if (str_equal(argument.name.text, definition->element.name) &&
                !print_argument(planner, definition, argument.value, &out))
                return definition;
    *text = buffer_need(&out);
    return NULL;
}

bool arguments_fit(struct str text, const struct schema_field *field)
{
    while (text.len > 0) {
        guard_spend(1 + field->arguments.count);
        struct str argument = str_cut(&text, ',');
        if (!schema_find_argument(&field->arguments, str_cut(&argument, ':')))
            return false;
    }
    return true;
}

const struct schema_input *arguments_print_directive(struct planner *planner,
                                                     const struct ast_directive *directive,
                                                     enum directive_location location, struct buffer *out)
{
    /* Composition keeps an executable directive only if every subgraph declares it. */
    const struct schema_directive *definition = directive->definition;
    guard_spend(2 + (int64_t)definition->element.name.len / 16);
    if (definition->is_built_in || !(definition->locations & 1U << location))
        return NULL;

    struct str arguments;
    const struct schema_input *wrong =
        arguments_print(planner, &definition->arguments, &directive->arguments, &arguments);
    if (wrong)
        return wrong;
    buffer_append(out, STR(" @"));
    buffer_append(out, definition->element.name);
    if (arguments.len > 0)
        buffer_format(out, "(%.*s)", STR_ARG(arguments));
    return NULL;
}
