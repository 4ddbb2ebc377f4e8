#include "schema/coercion.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"

enum {
    INT_DIGITS = 10,
    DOUBLE_DIGITS = DBL_MAX_10_EXP + 1,
};

/* Beyond the length of any text, so that an exponent cut off here still gives the same verdict. */
#define MAX_EXPONENT ((int64_t)1 << 48)

/* The value is the `count` digits from `first` on, a point among them aside, times ten to the `scale`. They
 * neither start nor end with a zero, so zero has none. */
struct decimal {
    bool is_negative;
    const char *first;
    int64_t count, scale;
};

static int64_t read_exponent(const char *at, const char *end)
{
    bool is_negative = *at == '-';
    int64_t exponent = 0;
    for (at += *at == '-' || *at == '+'; at < end && exponent < MAX_EXPONENT; at++)
        exponent = exponent * 10 + (*at - '0');
    return is_negative ? -exponent : exponent;
}

static struct decimal read_decimal(struct str number)
{
    struct decimal decimal = { .is_negative = number.ptr[0] == '-' };
    const char *at = number.ptr + decimal.is_negative, *end = number.ptr + number.len;
    int64_t digits = 0;
    bool is_fraction = false;
    for (; at < end && *at != 'e' && *at != 'E'; at++) {
        if (*at == '.') {
            is_fraction = true;
            continue;
        }
        decimal.scale -= is_fraction;
        if (!decimal.first && *at != '0')
            decimal.first = at;
        digits += decimal.first != NULL;
        if (*at != '0')
            decimal.count = digits;
    }
    if (decimal.count == 0)
        return (struct decimal){ 0 };
    decimal.scale += digits - decimal.count + (at < end ? read_exponent(at + 1, end) : 0);
    return decimal;
}

static char next_digit(const char **at)
{
    *at += **at == '.';
    return *(*at)++;
}

bool number_is_plain_integer(struct str number)
{
    for (size_t i = 1; i < number.len; i++)
        if (number.ptr[i] < '0' || number.ptr[i] > '9')
            return false;
    return !str_equal(number, STR("-0"));
}

bool number_is_integer(struct str number)
{
    if (number_is_plain_integer(number))
        return true;
    int64_t scale = read_decimal(number).scale;
    return scale >= 0 && scale < DOUBLE_DIGITS;
}

bool number_is_int(struct str number)
{
    if (number.len < INT_DIGITS && number_is_plain_integer(number))
        return true;
    struct decimal decimal = read_decimal(number);
    if (decimal.scale < 0 || decimal.count + decimal.scale > INT_DIGITS)
        return false;
    int64_t magnitude = 0;
    for (int64_t i = 0; i < decimal.count + decimal.scale; i++)
        magnitude = magnitude * 10 + (i < decimal.count ? next_digit(&decimal.first) - '0' : 0);
    return magnitude <= (int64_t)INT32_MAX + decimal.is_negative;
}

bool number_is_finite(struct str number)
{
    struct decimal decimal = read_decimal(number);
    int64_t whole_digits = decimal.count + decimal.scale;
    if (whole_digits != DOUBLE_DIGITS)
        return whole_digits < DOUBLE_DIGITS;

    /* Overflow starts at an integer, so the whole part decides. */
    char whole[DOUBLE_DIGITS + 1] = "";
    memset(whole, '0', DOUBLE_DIGITS);
    for (int64_t i = 0; i < decimal.count && i < DOUBLE_DIGITS; i++)
        whole[i] = next_digit(&decimal.first);
    return isfinite(strtod(whole, NULL));
}

void number_write_integer(struct buffer *out, struct str number)
{
    if (number_is_plain_integer(number)) {
        buffer_append(out, number);
        return;
    }
    struct decimal decimal = read_decimal(number);
    if (decimal.count == 0 || decimal.is_negative)
        buffer_append_char(out, decimal.count == 0 ? '0' : '-');
    for (int64_t i = 0; i < decimal.count; i++)
        buffer_append_char(out, next_digit(&decimal.first));
    for (int64_t i = 0; i < decimal.scale; i++)
        buffer_append_char(out, '0');
}

bool scalar_accepts_literal(enum scalar_kind scalar, const struct ast_value *value)
{
    switch (scalar) {
    case SCALAR_INT:
        return value->kind == AST_INT && number_is_int(value->text);
    case SCALAR_FLOAT:
        return (value->kind == AST_INT || value->kind == AST_FLOAT) && number_is_finite(value->text);
    case SCALAR_STRING:
        return value->kind == AST_STRING;
    case SCALAR_BOOLEAN:
        return value->kind == AST_BOOLEAN;
    case SCALAR_ID:
        return value->kind == AST_STRING || value->kind == AST_INT;
    case SCALAR_CUSTOM:
        break;
    }
    return true;
}

const char *scalar_refusal(enum scalar_kind scalar, bool is_integer)
{
    static const char *const refusals[] = {
        [SCALAR_INT] = "Int cannot represent non-integer value",
        [SCALAR_FLOAT] = "Float cannot represent non numeric value",
        [SCALAR_STRING] = "String cannot represent a non string value",
        [SCALAR_BOOLEAN] = "Boolean cannot represent a non boolean value",
        [SCALAR_ID] = "ID cannot represent a non-string and non-integer value",
    };
    if (scalar == SCALAR_INT && is_integer)
        return "Int cannot represent non 32-bit signed integer value";
    return refusals[scalar];
}
