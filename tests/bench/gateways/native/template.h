/* Request templates (written by ../template.js).
 *
 * A tag is "tag-" and ten digits; it carries the request's number. Text between the bytes 0x01 and
 * 0x02 is an optional part; with n parts, any 2^n consecutive numbers keep 2^n different subsets. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_TEMPLATE_H
#define TESTS_BENCH_GATEWAYS_NATIVE_TEMPLATE_H

#include <stdbool.h>

#include "tests/bench/gateways/native/util.h"

bool template_has_optional_parts(const struct bytes *template);

/* Replaces the content of `out` with request number `number`. */
void template_expand(const struct bytes *template, uint64_t number, struct bytes *out);

/* Sets every tag in the text to the number. */
void template_set_tags(char *text, size_t length, uint64_t number);

#endif
