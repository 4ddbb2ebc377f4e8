#include "schema/introspection_default.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "schema/language/printer.h"

/* JavaScript writes numbers from 1e-6 to just under 1e21 without an exponent. */
enum { MAX_DIGITS = 17, MIN_PLAIN_EXPONENT = -6, MAX_PLAIN_EXPONENT = 20, FLOAT_STEPS = 200 };

/* In the fewest digits that keep the value, as graphql-js does. */
static void print_float(struct arena *arena, struct str literal, struct buffer *out)
{
    guard_spend(FLOAT_STEPS);
    double number = strtod(arena_copy(arena, literal).ptr, NULL);
    char text[32];
    int decimals = -1;
    do
        (void)snprintf(text, sizeof text, "%.*e", ++decimals, number);
    while (decimals + 1 < MAX_DIGITS && strtod(text, NULL) != number);

    struct str rest = str_from(text), mantissa = str_cut(&rest, 'e');
    int exponent = (int)strtol(rest.ptr, NULL, 10);
    if (number == 0) {
        buffer_append_char(out, '0');
    } else if (exponent < MIN_PLAIN_EXPONENT || exponent > MAX_PLAIN_EXPONENT) {
        buffer_format(out, "%.*se%+d", STR_ARG(mantissa), exponent);
    } else if (exponent < decimals) {
        buffer_format(out, "%.*f", decimals - exponent, number);
    } else {
        buffer_append(out, str_cut(&mantissa, '.'));
        buffer_append(out, mantissa);
        for (int zeros = exponent - decimals; zeros > 0; zeros--)
            buffer_append_char(out, '0');
    }
}

static bool is_int_literal(struct str text)
{
    size_t start = str_starts_with(text, STR("-"));
    for (size_t i = start; i < text.len; i++)
        if (text.ptr[i] < '0' || text.ptr[i] > '9')
            return false;
    return text.len == start + 1 || (text.len > start && text.ptr[start] != '0');
}

static void print_coerced(struct arena *arena, const struct ast_value *value, struct type_ref type,
                          struct buffer *out);

static void print_object(struct arena *arena, const struct ast_value *object, const struct schema_type *type,
                         struct buffer *out)
{
    const char *separator = "";
    buffer_append_char(out, '{');
    VEC_EACH (field, type->input_fields) {
        const struct ast_value *value = field->default_value;
        guard_spend(1 + object->fields.count);
        VEC_EACH (given, object->fields)
            if (str_equal(given.name.text, field->element.name))
                value = given.value;
        if (!value || field->element.hidden)
            continue;
        buffer_format(out, "%s%.*s: ", separator, STR_ARG(field->element.name));
        print_coerced(arena, value, field->type, out);
        separator = ", ";
    }
    buffer_append_char(out, '}');
}

static void print_list(struct arena *arena, const struct ast_value *value, struct type_ref item_type,
                       struct buffer *out)
{
    buffer_append_char(out, '[');
    if (value->kind != AST_LIST)
        print_coerced(arena, value, item_type, out);
    VEC_EACH (item, value->items) {
        if (item_index > 0)
            buffer_append(out, STR(", "));
        print_coerced(arena, item, item_type, out);
    }
    buffer_append_char(out, ']');
}

/* The loader has bounded the depth and the size of the result. */
static void print_coerced(struct arena *arena, const struct ast_value *value, struct type_ref type,
                          struct buffer *out)
{
    guard_spend(2 + (int64_t)value->text.len / 4);
    if (value->kind == AST_NULL)
        buffer_append(out, STR("null"));
    else if (type.list_depth > 0)
        print_list(arena, value, type_ref_item(type), out);
    else if (type.named->kind == TYPE_INPUT_OBJECT)
        print_object(arena, value, type.named, out);
    else if (type.named->scalar == SCALAR_FLOAT)
        print_float(arena, value->text, out);
    else if (type.named->scalar == SCALAR_ID && is_int_literal(value->text))
        buffer_append(out, value->text);
    else
        print_value(out, value);
}

void introspection_print_default(struct arena *arena, const struct schema_input *input, struct buffer *out)
{
    print_coerced(arena, input->default_value, input->type, out);
}
