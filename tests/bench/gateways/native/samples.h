/* Judges responses cheaply during the load and keeps some for the full comparison afterwards. */
#ifndef TESTS_BENCH_GATEWAYS_NATIVE_SAMPLES_H
#define TESTS_BENCH_GATEWAYS_NATIVE_SAMPLES_H

#include <stdbool.h>

#include "tests/bench/gateways/native/http.h"

/* False when the status is not 200 or the body holds errors. With `one_answer`, all requests
 * expect the same body, and a copy of a kept body needs no sample of its own. */
bool samples_judge(const struct bytes *request_body, const struct http_message *response, bool one_answer);

/* Writes N.request and N.response for each sample and returns how many there are. */
size_t samples_save(const char *directory);

#endif
