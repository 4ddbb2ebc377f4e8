#include "base/buffer.h"
#include "base/json.h"
#include "schema/coercion.h"

/* The defaults being written, innermost first. */
struct open_default {
    const struct schema_input *field;
    const struct open_default *outer;
};

struct literal_writer {
    const struct operation *operation;
    struct variable_values values;
    struct buffer *out;
    const struct open_default *open_defaults;
    bool is_invalid;
};

/* The type of whatever stands inside a custom scalar. */
static const struct type_ref UNTYPED = { 0 };

static void write_value(struct literal_writer *writer, const struct ast_value *value, struct type_ref type);

static void spend_on(struct str text)
{
    guard_spend(1 + (int64_t)(text.len / COERCION_BYTES_PER_STEP));
}

/* Appends `"name":` to the object that `out` ends in, after a comma unless it is the first. */
static void write_key(struct buffer *out, struct str name, bool is_default)
{
    if (!buffer_reserve(out, name.len + sizeof ", \"\":"))
        return;
    bool is_first = out->len == 0 || out->data[out->len - 1] == '{';
    if (is_default)
        out->data[out->len++] = COERCION_DEFAULT_MARK;
    if (!is_first)
        out->data[out->len++] = ',';
    out->data[out->len++] = '"';
    memcpy(out->data + out->len, name.ptr, name.len);
    out->len += name.len;
    out->data[out->len++] = '"';
    out->data[out->len++] = ':';
}

void coercion_write_brackets(struct buffer *out, char bracket, uint32_t count)
{
    while (count-- > 0)
        buffer_append_char(out, bracket);
}

static const struct operation_variable *variable_of(const struct literal_writer *writer,
                                                    const struct ast_value *value)
{
    spend_on(value->text);
    return writer->operation ? operation_find_variable(writer->operation, value->text) : NULL;
}

static bool is_absent(const struct literal_writer *writer, const struct ast_value *value)
{
    if (value->kind != AST_VARIABLE)
        return false;
    const struct operation_variable *variable = variable_of(writer, value);
    return !variable || writer->values.json[variable->index].len == 0;
}

static void write_hole(struct literal_writer *writer, const struct ast_value *value, struct type_ref type)
{
    uint32_t index = variable_of(writer, value)->index;
    if (type_ref_is_non_null(type) && str_equal(writer->values.json[index], STR("null")))
        writer->is_invalid = true;
    buffer_append_char(writer->out, COERCION_HOLE);
    buffer_append_decimal(writer->out, index);
    buffer_append_char(writer->out, COERCION_HOLE);
}

static void write_default(struct literal_writer *writer, const struct schema_input *field)
{
    /* A default that contains itself has no end. */
    for (const struct open_default *open = writer->open_defaults; open; open = open->outer)
        if (open->field == field)
            return;
    if (literal_is_changed_by_json(NULL, writer->values, field->default_value, field->type))
        return;
    struct open_default open = { field, writer->open_defaults };
    writer->open_defaults = &open;
    spend_on(field->element.name);
    write_key(writer->out, field->element.name, true);
    write_value(writer, field->default_value, field->type);
    writer->open_defaults = open.outer;
}

static bool has_field(const struct literal_writer *writer, const struct ast_value *object, struct str name)
{
    const struct ast_value *value = ast_find(&object->fields, name);
    return value && !is_absent(writer, value);
}

struct type_ref literal_field_type(const struct schema_type *object, struct str name)
{
    const struct schema_input *field = object ? schema_find_argument(&object->input_fields, name) : NULL;
    if (!field)
        return UNTYPED;
    guard_spend(object->input_fields.count / 4);
    struct type_ref type = field->type;
    type.non_null |= object->is_one_of;
    return type;
}

static void write_object(struct literal_writer *writer, const struct ast_value *object,
                         const struct schema_type *type)
{
    buffer_append_char(writer->out, '{');
    VEC_EACH (field, object->fields) {
        if (is_absent(writer, field.value))
            continue;
        spend_on(field.name.text);
        write_key(writer->out, field.name.text, writer->open_defaults != NULL);
        write_value(writer, field.value, literal_field_type(type, field.name.text));
    }
    if (type) {
        guard_spend(type->input_fields.count / 4);
        VEC_EACH (field, type->input_fields)
            if (input_has_visible_default(field) && !has_field(writer, object, field->element.name))
                write_default(writer, field);
    }
    buffer_append_char(writer->out, '}');
}

static void write_list(struct literal_writer *writer, const struct ast_value *list, struct type_ref type)
{
    buffer_append_char(writer->out, '[');
    VEC_EACH (item, list->items) {
        if (item_index > 0)
            buffer_append_char(writer->out, ',');
        if (is_absent(writer, item))
            buffer_append(writer->out, STR("null"));
        else
            write_value(writer, item, type.list_depth > 0 ? type_ref_item(type) : UNTYPED);
    }
    buffer_append_char(writer->out, ']');
}

static void write_leaf(struct buffer *out, const struct ast_value *value, const struct schema_type *type)
{
    enum scalar_kind scalar = type && type->kind == TYPE_SCALAR ? type->scalar : SCALAR_CUSTOM;
    if (value->kind == AST_STRING || value->kind == AST_ENUM ||
        (value->kind == AST_INT && scalar == SCALAR_ID))
        json_write_string(out, value->text);
    else if (value->kind == AST_INT && scalar == SCALAR_INT)
        number_write_integer(out, value->text);
    else
        buffer_append(out, value->text);
}

static void write_value(struct literal_writer *writer, const struct ast_value *value, struct type_ref type)
{
    spend_on(value->text);
    if (value->kind == AST_VARIABLE) {
        write_hole(writer, value, type);
    } else if (value->kind == AST_NULL) {
        buffer_append(writer->out, STR("null"));
    } else if (value->kind == AST_LIST) {
        write_list(writer, value, type);
    } else {
        coercion_write_brackets(writer->out, '[', type.list_depth);
        if (value->kind == AST_OBJECT)
            write_object(writer, value, type.named);
        else
            write_leaf(writer->out, value, type.named);
        coercion_write_brackets(writer->out, ']', type.list_depth);
    }
}

const struct ast_value *coercion_taken_default(const struct operation *operation,
                                               struct variable_values values, uint32_t variable)
{
    const struct operation_variable *own = operation->variables.items[variable];
    if (!own->default_value || values.json[variable].ptr != own->default_json.ptr ||
        own->type.named->kind == TYPE_ENUM || own->type.named->is_built_in)
        return NULL;
    return own->default_value;
}

/* A double keeps 15 digits, but not how they were spelled. */
static bool number_survives(struct str text)
{
    enum { EXACT_DIGITS = 15 };
    bool has_fraction = memchr(text.ptr, '.', text.len) != NULL;
    return text.len <= EXACT_DIGITS && !memchr(text.ptr, 'e', text.len) && !memchr(text.ptr, 'E', text.len) &&
           !(has_fraction && text.ptr[text.len - 1] == '0') && !str_equal(text, STR("-0"));
}

bool literal_is_changed_by_json(const struct operation *operation, struct variable_values values,
                                const struct ast_value *literal, struct type_ref type)
{
    const struct schema_type *named = type.named;
    guard_spend(1);
    if (named && (named->kind == TYPE_ENUM || named->is_built_in))
        return false;
    if (literal->kind == AST_VARIABLE) {
        const struct operation_variable *variable =
            variable_of(&(struct literal_writer){ .operation = operation }, literal);
        const struct ast_value *taken =
            variable ? coercion_taken_default(operation, values, variable->index) : NULL;
        return taken && literal_is_changed_by_json(NULL, values, taken, variable->type);
    }
    VEC_EACH (item, literal->items)
        if (literal_is_changed_by_json(operation, values, item, type))
            return true;
    VEC_EACH (field, literal->fields)
        if (literal_is_changed_by_json(operation, values, field.value,
                                       literal_field_type(named, field.name.text)))
            return true;
    return literal->kind == AST_ENUM ||
           ((literal->kind == AST_INT || literal->kind == AST_FLOAT) && !number_survives(literal->text));
}

void coercion_write_default(struct buffer *out, const struct schema_input *field)
{
    write_default(&(struct literal_writer){ .out = out }, field);
}

enum literal_outcome coerce_literal(const struct operation *operation, struct variable_values values,
                                    const struct ast_value *literal, struct type_ref type, struct buffer *out)
{
    struct literal_writer writer = { .operation = operation, .values = values, .out = out };
    if (is_absent(&writer, literal))
        return LITERAL_ABSENT;
    write_value(&writer, literal, type);
    return writer.is_invalid ? LITERAL_INVALID : LITERAL_WRITTEN;
}
