#include "planner/arguments.h"

#include "base/json.h"
#include "schema/language/printer.h"

/* Scopes among what the planner interns. */
static const char by_name, by_value;

struct subgraph_variable *arguments_find_variable(const struct planner *planner, struct str name)
{
    if (planner->variables.count > OPERATION_FEW_VARIABLES)
        return map_get(&planner->interned, &by_name, name);
    VEC_EACH (variable, planner->variables)
        if (str_equal(variable->name, name))
            return variable;
    return NULL;
}

static void name_variable(struct planner *planner, struct subgraph_variable *variable, struct str preferred)
{
    /* graphql-ruby cannot parse `$null`. */
    if (str_starts_with(preferred, STR(REPRESENTATIONS_VARIABLE)) ||
        str_starts_with(preferred, STR(CONTEXT_VARIABLE)) || str_equal(preferred, STR("null")))
        preferred = arena_format(planner->arena, "_%.*s", STR_ARG(preferred));

    struct map_entry *entry = map_entry(&planner->interned, planner->arena, &by_name, preferred);
    struct subgraph_variable *first = entry->value;
    while (entry->value) {
        guard_spend(20);
        struct str name = arena_format(planner->arena, "%.*s_%u", STR_ARG(preferred), ++first->namesakes);
        entry = map_entry(&planner->interned, planner->arena, &by_name, name);
    }
    entry->value = variable;
    variable->name = entry->key;
    VEC_PUSH(planner->arena, planner->variables, variable);
}

/* The identity is the type, then the template from `type_length` on. */
static struct subgraph_variable *intern_variable(struct planner *planner, size_t type_length,
                                                 struct str preferred)
{
    struct map_entry *entry = intern_finish(planner, &by_value);
    struct str typed = entry->key;
    if (!entry->value) {
        struct subgraph_variable *variable = ARENA_NEW(planner->arena, struct subgraph_variable);
        variable->type = (struct str){ typed.ptr, type_length - 1 };
        variable->template = (struct str){ typed.ptr + type_length, typed.len - type_length };
        name_variable(planner, variable, preferred);
        entry->value = variable;
    }
    return entry->value;
}

static bool is_safe_in_place(const struct ast_value *value, struct type_ref type)
{
    if (type.list_depth > 0)
        return false;
    if (type.named->kind == TYPE_SCALAR && type.named->scalar == SCALAR_CUSTOM)
        return value->kind == AST_INT || value->kind == AST_FLOAT;
    return (value->kind == AST_ENUM && type.named->kind == TYPE_ENUM) ||
           (value->kind == AST_INT && type.named->scalar == SCALAR_INT &&
            !str_equal(value->text, STR("-0"))) ||
           (value->kind == AST_BOOLEAN && type.named->scalar == SCALAR_BOOLEAN);
}

/* One variable is often passed to many fields. */
static struct subgraph_variable *find_origin(const struct planner *planner, struct str origin,
                                             struct type_ref type)
{
    for (uint32_t i = 0; i < planner->variables.count && i < OPERATION_FEW_VARIABLES; i++) {
        struct subgraph_variable *variable = planner->variables.items[i];
        if (str_equal(variable->origin, origin) && type_ref_equal(variable->origin_type, type))
            return variable;
    }
    return NULL;
}

static enum literal_outcome print_as_variable(struct planner *planner, const struct ast_value *value,
                                              struct type_ref type, struct str name, struct buffer *out)
{
    struct subgraph_variable *variable =
        value->kind == AST_VARIABLE ? find_origin(planner, value->text, type) : NULL;
    guard_spend(10);
    if (!variable) {
        struct buffer *typed = intern_begin(planner);
        type_ref_print(typed, type);
        buffer_append_char(typed, '=');
        size_t type_length = typed->len;
        const struct plan_request *request = planner->request;
        enum literal_outcome outcome =
            coerce_literal(request->operation, request->values, value, type, typed);
        if (outcome != LITERAL_WRITTEN)
            return outcome;
        bool has_name = value->kind == AST_VARIABLE && !variable_is_literal(value->text);
        variable = intern_variable(planner, type_length, has_name ? value->text : name);
        variable->origin = value->kind == AST_VARIABLE ? value->text : STR("");
        variable->origin_type = type;
    }
    buffer_append_char(out, '$');
    buffer_append(out, variable->name);
    return LITERAL_WRITTEN;
}

static void print_string_in_place(struct planner *planner, struct str text, struct buffer *out)
{
    struct buffer literal = buffer_in(planner->arena);
    struct buffer json = buffer_in(planner->arena);
    guard_spend((int64_t)text.len);
    print_string(&literal, text);
    json_write_escaped(&json, buffer_need(&literal));
    for (size_t i = 0; i < buffer_need(&json).len; i++) {
        if (json.data[i] == '$' || json.data[i] == ',')
            buffer_format(out, "\\u%04x", json.data[i]);
        else
            buffer_append_char(out, json.data[i]);
    }
}

static enum literal_outcome print_in_place(struct planner *planner, const struct ast_value *value,
                                           struct type_ref type, struct buffer *out);

/* `value` may be absent, and then nothing is written. */
static bool print_field_in_place(struct planner *planner, struct str name, const struct ast_value *value,
                                 struct type_ref type, struct buffer *out)
{
    size_t start = out->len;
    buffer_format(out, " %.*s:", STR_ARG(name));
    enum literal_outcome outcome = print_in_place(planner, value, type, out);
    out->len = outcome == LITERAL_ABSENT ? start : out->len;
    return outcome != LITERAL_INVALID;
}

static bool print_object_in_place(struct planner *planner, const struct ast_value *object,
                                  const struct schema_type *type, struct buffer *out)
{
    const struct plan_request *request = planner->request;
    bool is_valid = true;
    buffer_append_char(out, '{');
    VEC_EACH (field, object->fields)
        is_valid &= print_field_in_place(planner, field.name.text, field.value,
                                         literal_field_type(type, field.name.text), out);
    /* A default that is itself an object may contain this very type, and composers round one that JSON would
     * change. */
    for (uint32_t i = 0; type && i < type->input_fields.count; i++) {
        const struct schema_input *field = type->input_fields.items[i];
        if (input_has_visible_default(field) && field->type.named->kind != TYPE_INPUT_OBJECT &&
            !ast_find(&object->fields, field->element.name) &&
            !literal_is_changed_by_json(request->operation, request->values, field->default_value,
                                        field->type))
            print_field_in_place(planner, field->element.name, field->default_value, field->type, out);
    }
    buffer_append_char(out, '}');
    return is_valid;
}

/* `type` is zero within a custom scalar. */
static enum literal_outcome print_in_place(struct planner *planner, const struct ast_value *value,
                                           struct type_ref type, struct buffer *out)
{
    const struct plan_request *request = planner->request;
    bool is_valid = true;
    guard_spend(2 + (int64_t)value->text.len / 8);
    if (value->kind == AST_VARIABLE) {
        const struct operation_variable *variable = operation_find_variable(request->operation, value->text);
        if (!literal_is_changed_by_json(request->operation, request->values, value, variable->type))
            return print_as_variable(planner, value, type.named ? type : variable->type, STR("value"), out);
        return print_in_place(planner,
                              coercion_taken_default(request->operation, request->values, variable->index),
                              variable->type, out);
    }
    if (value->kind == AST_OBJECT) {
        is_valid = print_object_in_place(planner, value, type.named, out);
    } else if (value->kind == AST_LIST) {
        buffer_append_char(out, '[');
        VEC_EACH (item, value->items) {
            enum literal_outcome outcome = print_in_place(
                planner, item, type.list_depth > 0 ? type_ref_item(type) : (struct type_ref){ 0 }, out);
            buffer_append(out, outcome == LITERAL_ABSENT ? STR("null ") : STR(" "));
            is_valid &= outcome != LITERAL_INVALID;
        }
        buffer_append_char(out, ']');
    } else if (value->kind == AST_STRING) {
        print_string_in_place(planner, value->text, out);
    } else {
        buffer_append(out, value->text);
    }
    return is_valid ? LITERAL_WRITTEN : LITERAL_INVALID;
}

static bool print_argument(struct planner *planner, const struct schema_input *definition,
                           const struct ast_value *value, struct buffer *out)
{
    const struct plan_request *request = planner->request;
    struct type_ref type = definition->type;
    size_t start = out->len;
    if (start > 0)
        buffer_append_char(out, ',');
    buffer_append(out, definition->element.name);
    buffer_append_char(out, ':');
    enum literal_outcome outcome =
        is_safe_in_place(value, type) ||
                literal_is_changed_by_json(request->operation, request->values, value, type)
            ? print_in_place(planner, value, type, out)
            : print_as_variable(planner, value, type, definition->element.name, out);
    out->len = outcome == LITERAL_ABSENT ? start : out->len;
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
