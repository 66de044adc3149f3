/* Reads inputs from standard input, each prefixed by its size as a uint32_t. Prints 1 for an
 * accepted input and 0 for a rejected one, so the output's length is the index of any crash. */
#include "fuzz.h"

int main(void) {
    for (uint32_t byte_count; fread(&byte_count, sizeof byte_count, 1, stdin);) {
        char *bytes = calloc(byte_count + 1, 1);
        assert(fread(bytes, 1, byte_count, stdin) == byte_count);
        putchar('0' + fuzz_test_input(bytes, byte_count));
        fflush(stdout);
        free(bytes);
    }
}
