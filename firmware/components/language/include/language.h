/* Generates text with a language model, in portable C99 with no heap and no global state.
 *
 * A model is one file, which `dvc repro` exports: tokenizer, architecture and weights. The caller
 * owns that file, the state and the cache, and aligns all three to 16 bytes. A function that can
 * fail returns a static error message for the user, or NULL on success. */
#ifndef LANGUAGE_H
#define LANGUAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LANGUAGE_MAX_PROMPT_BYTES 2048

typedef struct {
    size_t file_bytes;
    size_t state_bytes; /* accessed constantly, so best allocated in internal RAM */
    size_t cache_bytes; /* a Transformer's KV cache; 0 for other architectures */
} language_memory_requirements;

typedef struct {
    float temperature; /* at least 0, which selects greedy decoding */
    float top_p;       /* the nucleus's probability mass, above 0 and at most 1 */
    uint32_t seed;
} language_sampling_params;

typedef struct language_generator language_generator;

/* Validates the version, checksum and layout of `file`, reading at most `max_bytes`. Writes
 * `requirements` on success. */
const char *language_validate_model(const void *file, size_t max_bytes,
                                    language_memory_requirements *requirements);

/* Returns a generator, which is stored in `state` [state_bytes] and uses `cache` [cache_bytes].
 * `file` must have passed language_validate_model(). */
language_generator *language_init_generator(const void *file, void *state, void *cache);

/* Runs a few tokens, whose logits must equal the host's bit for bit. If the SIMD kernel's differ,
 * the generator falls back to the portable one. Call language_start_generation() afterwards. */
const char *language_run_self_test(language_generator *generator);
bool language_uses_simd(const language_generator *generator);

/* Returns the temperature and top-p that the model file recommends, with a seed of 0. */
language_sampling_params language_get_default_sampling(const language_generator *generator);

/* Starts a new text. `prompt` is UTF-8 of 0 to LANGUAGE_MAX_PROMPT_BYTES bytes, and is not accessed
 * after the call. */
const char *language_start_generation(language_generator *generator, const char *prompt,
                                      language_sampling_params sampling);

/* Runs the network on one token, which takes 2 to 100 ms on the ESP32-S3. Returns the text that
 * this appends to the prompt, valid until the next call: complete UTF-8 characters, and no control
 * character except \n. Returns "" while the prompt is being processed, and NULL once the model has
 * ended its text, which some models never do. */
const char *language_generate_text(language_generator *generator);

/* Returns the number of tokens generated after the prompt. */
uint32_t language_get_generated_token_count(const language_generator *generator);

/* ---- For evaluating a model. ---- */

/* Writes `tokens` [LANGUAGE_MAX_PROMPT_BYTES + 2], of which the first is the start token, 1.
 * Returns their count, or 0 if `text` is too long or is not valid UTF-8. */
int language_tokenize_text(language_generator *generator, const char *text, uint16_t *tokens);

/* Appends `token`, which is below the vocabulary's size, to the sequence since
 * language_start_generation(). Returns the next token's logits, [vocabulary size]. */
const float *language_compute_logits(language_generator *generator, int token);

/* Returns the checksum of logits that language_run_self_test() compares with the file's. */
uint32_t language_compute_fingerprint(language_generator *generator);

#endif
