/* The input is a model file followed by a prompt. The checksum is recomputed, so that mutations
 * reach the later checks. A model that passes validation must stay within the memory that it
 * requested, and must generate only valid text. */
#include "language.h"

#include <math.h>

#include "model_format.h"
#include "utf8_reference.h"

#define MAX_MEMORY_BYTES (64 << 20)
#define STEP_COUNT 12

/* Sets the size and the Adler-32 checksum. */
static void repair_header(model_header *model, size_t file_bytes) {
    uint32_t low = 1, high = 0;
    for (size_t i = offsetof(model_header, fingerprint); i < file_bytes; i++) {
        high = (high + (low = (low + ((uint8_t *)model)[i]) % 65521)) % 65521;
    }
    model->file_bytes = (uint32_t)file_bytes;
    model->checksum = high << 16 | low;
}

static void check_generation(language_generator *generator, const char *prompt,
                             int vocabulary_size) {
    static uint16_t tokens[LANGUAGE_MAX_PROMPT_BYTES + 2];
    int token_count = language_tokenize_text(generator, prompt, tokens);
    assert((size_t)token_count <= strlen(prompt) + 2);
    for (int i = 0; i < token_count; i++) assert(tokens[i] < vocabulary_size);
    language_sampling_params sampling = language_get_default_sampling(generator);
    assert(!language_start_generation(generator, prompt, sampling) == (token_count > 0));
    if (token_count > STEP_COUNT / 2) language_start_generation(generator, "", sampling);
    const char *text;
    for (int i = 0; i < STEP_COUNT && (text = language_generate_text(generator)); i++) {
        assert(is_valid_text(text, "\n"));
    }
    const float *logits = language_compute_logits(generator, vocabulary_size - 1);
    for (int i = 0; i < vocabulary_size; i++) assert(isfinite(logits[i]));
}

bool fuzz_test_input(char *bytes, size_t byte_count) {
    uint32_t declared_bytes = 0;
    if (byte_count >= sizeof(model_header)) {
        memcpy(&declared_bytes, bytes + offsetof(model_header, file_bytes), 4);
    }
    bool has_prompt = declared_bytes >= sizeof(model_header) && declared_bytes < byte_count;
    size_t file_bytes = has_prompt ? declared_bytes : byte_count;
    model_header *model = memcpy(malloc(file_bytes), bytes, file_bytes);
    if (file_bytes >= sizeof *model) repair_header(model, file_bytes);

    language_memory_requirements memory;
    bool is_accepted = !language_validate_model(model, file_bytes, &memory);
    if (is_accepted) {
        assert(memory.file_bytes == file_bytes);
        assert(memory.state_bytes + memory.cache_bytes < MAX_MEMORY_BYTES);
        void *state = malloc(memory.state_bytes), *cache = malloc(memory.cache_bytes);
        language_generator *generator = language_init_generator(model, state, cache);
        language_compute_fingerprint(generator);
        check_generation(generator, bytes + file_bytes, model->token_count);
        free(state), free(cache);
    }
    free(model);
    return is_accepted;
}
