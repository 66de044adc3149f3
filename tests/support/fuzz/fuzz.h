/* The interface of a fuzz target, which asserts invariants that must hold for any input. */
#ifndef FUZZ_H
#define FUZZ_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns whether the parser accepted the input. `bytes[byte_count]` is 0. */
bool fuzz_test_input(char *bytes, size_t byte_count);

#endif
