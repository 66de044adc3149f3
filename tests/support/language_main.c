/* Usage: language_main MODEL MAX_TOKEN_COUNT
 * Continues each line of standard input, and ends each output with a NUL byte. Buffers have exactly
 * the required sizes and are not zeroed, so that the sanitizers detect any access outside them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "language.h"

static void *allocate_poisoned(size_t bytes) {
    return memset(aligned_alloc(16, bytes), 0xFF, bytes);
}

int main(int argc, char **argv) {
    static char prompt[4 * LANGUAGE_MAX_PROMPT_BYTES];
    FILE *file = fopen(argv[1], "rb");
    if (argc != 3 || !file || fseek(file, 0, SEEK_END)) return 2;
    size_t model_bytes = (size_t)ftell(file);
    uint32_t max_token_count = (uint32_t)atoi(argv[2]);
    void *model = allocate_poisoned(model_bytes);
    rewind(file);
    language_memory_requirements memory;
    if (language_validate_model(model, fread(model, 1, model_bytes, file), &memory)) return 3;
    void *state = allocate_poisoned(memory.state_bytes);
    void *cache = allocate_poisoned(memory.cache_bytes);
    language_generator *generator = language_init_generator(model, state, cache);
    if (language_run_self_test(generator) || !language_uses_simd(generator)) return 4;

    while (fgets(prompt, sizeof prompt, stdin)) {
        prompt[strcspn(prompt, "\n")] = '\0';
        const char *error =
            language_start_generation(generator, prompt, language_get_default_sampling(generator));
        if (error) fputs(error, stdout);
        while (!error && language_get_generated_token_count(generator) < max_token_count) {
            const char *piece = language_generate_text(generator);
            if (!piece) break;
            fputs(piece, stdout);
        }
        putchar('\0');
    }
    free(model), free(state), free(cache), fclose(file);
    return 0;
}
