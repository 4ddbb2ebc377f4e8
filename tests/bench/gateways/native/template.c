#include "tests/bench/gateways/native/template.h"

#include <string.h>

#define TAG_PREFIX "tag-"
enum { TAG_PREFIX_LENGTH = sizeof TAG_PREFIX - 1, TAG_DIGITS = 10, OPTIONAL_OPEN = 1, OPTIONAL_CLOSE = 2 };

/* Odd, so multiplying by it permutes the low n bits for every n; it spreads a short run of numbers
 * over small and large subsets alike. */
static const uint64_t SCRAMBLE = UINT64_C(0x9e3779b97f4a7c15);

bool template_has_optional_parts(const struct bytes *template)
{
    return memchr(template->data, OPTIONAL_OPEN, template->length) != NULL;
}

void template_expand(const struct bytes *template, uint64_t number, struct bytes *out)
{
    uint64_t choices = number * SCRAMBLE;
    bool keep = true;
    out->length = 0;
    bytes_reserve(out, template->length);
    for (size_t i = 0; i < template->length; i++) {
        char c = template->data[i];
        if (c == OPTIONAL_OPEN) {
            keep = choices & 1;
            choices >>= 1;
        } else if (c == OPTIONAL_CLOSE) {
            keep = true;
        } else if (keep) {
            out->data[out->length++] = c;
        }
    }
    template_set_tags(out->data, out->length, number);
}

void template_set_tags(char *text, size_t length, uint64_t number)
{
    char *end = text + length;
    while ((text = memmem(text, (size_t)(end - text), TAG_PREFIX, TAG_PREFIX_LENGTH))) {
        text += TAG_PREFIX_LENGTH;
        if (end - text < TAG_DIGITS)
            return;
        uint64_t rest = number;
        for (int digit = TAG_DIGITS - 1; digit >= 0; digit--, rest /= 10)
            text[digit] = (char)('0' + rest % 10);
    }
}
