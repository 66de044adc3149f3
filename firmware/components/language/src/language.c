#include "language.h"

#include <string.h>

#include "model_validation.h"
#include "network.h"
#include "sampling.h"
#include "utf8.h"
#include "vocabulary.h"

#define MAX_PROMPT_TOKENS (LANGUAGE_MAX_PROMPT_BYTES + 2)
#define SELF_TEST_STEPS 4

#if defined(TINYML_ESP32S3) && !defined(LANGUAGE_USE_SIMD)
#define LANGUAGE_USE_SIMD 1
#elif !defined(LANGUAGE_USE_SIMD)
#define LANGUAGE_USE_SIMD 0 /* other chips only emulate the SIMD unit, slowly, for tests */
#endif

struct language_generator {
    const model_header *header;
    vocabulary_tables vocabulary;
    network_state network;
    float *logits;              /* [token_count] */
    uint16_t *prompt, *scratch; /* [MAX_PROMPT_TOKENS] */
    int prompt_length, prompt_index;
    int input_token; /* for the network's next step */
    bool has_ended;
    uint32_t generated_count;
    language_sampling_params sampling;
    detokenizer_state detokenizer;
};

static uint32_t compute_adler32(const void *bytes, size_t count) {
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < count; i++) {
        high += low += ((const uint8_t *)bytes)[i];
        if (i % 4096 == 0) low %= 65521, high %= 65521;
    }
    return high % 65521 << 16 | low % 65521;
}

/* Allocates by advancing `state` and `cache`. It writes to neither memory, so cursors that start at
 * 0 give the required sizes. */
static language_generator allocate_generator(const void *file, memory_cursor *state,
                                             memory_cursor *cache) {
    memory_cursor cursor = (memory_cursor)file;
    language_generator generator = {.header = CONSUME_ARRAY(&cursor, model_header, 1),
                                    .has_ended = true};
    consume_bytes(state, sizeof generator);
    generator.vocabulary = vocabulary_read_tables(generator.header, &cursor);
    generator.network = network_allocate_buffers(generator.header, cursor, state, cache);
    generator.network.context.use_simd = LANGUAGE_USE_SIMD;
    generator.logits = CONSUME_ARRAY(state, float, generator.header->token_count);
    generator.prompt = CONSUME_ARRAY(state, uint16_t, MAX_PROMPT_TOKENS);
    generator.scratch = CONSUME_ARRAY(state, uint16_t, MAX_PROMPT_TOKENS);
    return generator;
}

static const char *get_sampling_error(float temperature, float top_p) {
    if (!(temperature >= 0)) return "the temperature must be 0 or more";
    return top_p > 0 && top_p <= 1 ? NULL : "top-p must be above 0 and at most 1";
}

const char *language_validate_model(const void *file, size_t max_bytes,
                                    language_memory_requirements *requirements) {
    const model_header *header = file;
    size_t checksum_start = offsetof(model_header, fingerprint);
    if (max_bytes < sizeof *header || memcmp(header->magic, MODEL_MAGIC, sizeof header->magic)) {
        return "not a language model: expected a header that starts with TLM";
    }
    if (header->version != MODEL_VERSION) {
        return "unsupported model format version: expected 1; export the model again";
    }
    if (header->file_bytes < sizeof *header || header->file_bytes > max_bytes ||
        header->checksum != compute_adler32(&((const char *)file)[checksum_start],
                                            header->file_bytes - checksum_start)) {
        return "the model is corrupt or truncated: size or checksum mismatch";
    }
    if (!model_is_valid(header) || get_sampling_error(header->temperature, header->top_p)) {
        return "the model is corrupt: invalid sizes, offsets or weight magnitudes";
    }
    memory_cursor state = 0, cache = 0;
    allocate_generator(file, &state, &cache);
    *requirements = (language_memory_requirements){header->file_bytes, state, cache};
    return NULL;
}

language_generator *language_init_generator(const void *file, void *state, void *cache) {
    memory_cursor state_cursor = (memory_cursor)state, cache_cursor = (memory_cursor)cache;
    language_generator *generator = state;
    *generator = allocate_generator(file, &state_cursor, &cache_cursor);
    return generator;
}

const float *language_compute_logits(language_generator *generator, int token) {
    network_run_step(&generator->network, token, generator->logits);
    return generator->logits;
}

uint32_t language_compute_fingerprint(language_generator *generator) {
    network_reset_state(&generator->network);
    for (int i = 0; i < SELF_TEST_STEPS; i++) {
        language_compute_logits(generator, (START_TOKEN + 37 * i) % generator->header->token_count);
    }
    generator->has_ended = true;
    return compute_adler32(generator->logits,
                           sizeof(float) * (size_t)generator->header->token_count);
}

const char *language_run_self_test(language_generator *generator) {
    while (language_compute_fingerprint(generator) != generator->header->fingerprint) {
        if (!generator->network.context.use_simd) {
            return "self-test failed: the model's logits differ from the host's";
        }
        generator->network.context.use_simd = false;
    }
    return NULL;
}

bool language_uses_simd(const language_generator *generator) {
    return generator->network.context.use_simd;
}

language_sampling_params language_get_default_sampling(const language_generator *generator) {
    return (language_sampling_params){generator->header->temperature, generator->header->top_p, 0};
}

static const char *get_prompt_error(const char *prompt) {
    uint32_t code_point;
    if (strlen(prompt) > LANGUAGE_MAX_PROMPT_BYTES) {
        return "the prompt is too long: expected at most 2048 bytes";
    }
    for (int length; *prompt; prompt += length) {
        length = utf8_decode_character(prompt, &code_point);
        if (length < 1) return "the prompt is not valid UTF-8";
    }
    return NULL;
}

int language_tokenize_text(language_generator *generator, const char *text, uint16_t *tokens) {
    return get_prompt_error(text)
               ? 0
               : tokenizer_encode_text(&generator->vocabulary, text, tokens, generator->scratch);
}

const char *language_start_generation(language_generator *generator, const char *prompt,
                                      language_sampling_params sampling) {
    const char *error = get_sampling_error(sampling.temperature, sampling.top_p);
    if (error) return error;
    int length = language_tokenize_text(generator, prompt, generator->prompt);
    if (!length) return get_prompt_error(prompt);
    generator->prompt_length = length;
    generator->sampling = sampling;
    generator->prompt_index = generator->generated_count = generator->has_ended = 0;
    network_reset_state(&generator->network);
    detokenizer_reset_state(&generator->detokenizer, prompt);
    return NULL;
}

const char *language_generate_text(language_generator *generator) {
    if (generator->has_ended) return NULL;
    if (generator->prompt_index < generator->prompt_length) {
        generator->input_token = generator->prompt[generator->prompt_index++];
    }
    bool is_prefill = generator->prompt_index < generator->prompt_length;
    network_run_step(&generator->network, generator->input_token,
                     is_prefill ? NULL : generator->logits);
    if (is_prefill) return "";

    int previous_token = generator->input_token, first_known = UNKNOWN_TOKEN + 1;
    generator->input_token =
        first_known + sampling_select_token(generator->logits + first_known,
                                            generator->header->token_count - first_known,
                                            &generator->sampling);
    /* With PIECES, a special token ends the text. Other tokenizers' START_TOKEN is a newline. */
    generator->has_ended =
        generator->header->tokenizer == PIECES && generator->input_token < FIRST_BYTE_TOKEN;
    if (generator->has_ended) return NULL;
    generator->generated_count++;
    return detokenizer_decode_token(&generator->vocabulary, &generator->detokenizer, previous_token,
                                    generator->input_token);
}

uint32_t language_get_generated_token_count(const language_generator *generator) {
    return generator->generated_count;
}
