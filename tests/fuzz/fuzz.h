/* What a fuzz target defines. libFuzzer calls it in `make fuzz`, and tests/tools/replay.c in `make test`. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* Aborts on a wrong result; returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Optional; runs once, before any input. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

#endif
