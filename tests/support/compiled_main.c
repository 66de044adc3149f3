/* Runs the compiled model `sample` on standard input: whole inputs, or columns if it is streaming.
 * Every buffer is on the heap and has its exact size, so that AddressSanitizer guards both ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sample.h"

#ifndef SAMPLE_COLUMN_SIZE
#define SAMPLE_COLUMN_SIZE SAMPLE_INPUT_SIZE
#endif

int main(int argc, char **argv) {
    /* The seed varies the alignment of each buffer, and the initial content of the state. */
    size_t seed = (size_t)atoi(argv[argc - 1]);
    size_t offset = seed % 16, state_offset = seed % 4 * 4;
    char *state_memory = malloc(state_offset + sizeof(sample_state));
    sample_state *state = (void *)(state_memory + state_offset);
    int8_t *input = malloc(offset + SAMPLE_COLUMN_SIZE);
    int8_t *output = malloc(offset + SAMPLE_OUTPUT_SIZE);
    memset(state, (int)seed * 37, sizeof *state);
#ifdef SAMPLE_STRIDE
    sample_start(state);
    while (fread(input + offset, SAMPLE_COLUMN_SIZE, 1, stdin)) {
        const int8_t *step_output = sample_push(state, input + offset);
        if (step_output) fwrite(step_output, 1, SAMPLE_OUTPUT_SIZE, stdout);
    }
#else
    while (fread(input + offset, SAMPLE_INPUT_SIZE, 1, stdin)) {
        sample_invoke(state, input + offset, output + offset);
        fwrite(output + offset, 1, SAMPLE_OUTPUT_SIZE, stdout);
    }
#endif
    free(state_memory), free(input), free(output);
    return 0;
}
