#include "reply_generator.h"

#include <string.h>

#include "board.h"
#include "model_loader.h"
#include "utf8.h"

/* A post is limited to 300 graphemes and 3,000 bytes. 300 code points never exceed either. */
#define MAX_CODE_POINTS 300
#define MIN_CODE_POINTS 20 /* A newline or a truncation never leaves a shorter reply. */
#define MAX_TOKENS 1000    /* stops a model that generates only whitespace */
#define MAX_ATTEMPTS 3     /* for a model that generates no text */

static const char *reply_prompt;
static char text[4 * MAX_CODE_POINTS + 1];
static size_t length, word_end_offset, sentence_end_offset;
static int code_point_count, attempt_count;

/* Control characters and the NUL terminator count as whitespace. */
static bool is_whitespace(char byte) { return (unsigned char)byte <= ' '; }

void reply_build_prompt(const char *post_text, char *prompt, size_t capacity) {
    size_t offset = 0;
    for (size_t word_length; *post_text; post_text += word_length ? word_length : 1) {
        for (word_length = 0; !is_whitespace(post_text[word_length]);) word_length++;
        if (!word_length || *post_text == '@' || offset + word_length + 1 >= capacity) continue;
        memcpy(prompt + offset, post_text, word_length);
        offset += word_length;
        prompt[offset++] = ' ';
    }
    if (offset) prompt[offset - 1] = '\n';
    prompt[offset] = '\0';
}

static void start_attempt(void) {
    language_sampling_params sampling = language_get_default_sampling(model_generator);
    sampling.seed = board_random();
    if (language_start_generation(model_generator, reply_prompt, sampling)) {
        language_start_generation(model_generator, "", sampling);
    }
    length = word_end_offset = sentence_end_offset = code_point_count = 0;
    attempt_count++;
}

void reply_start_generation(const char *prompt) {
    reply_prompt = prompt;
    attempt_count = 0;
    start_attempt();
}

/* Returns false when the reply ends: at a newline after a sentence, or at MAX_CODE_POINTS, where
 * the text is truncated to the last complete sentence or word. */
static bool append_byte(char byte) {
    if (is_whitespace(byte)) {
        if (!length || text[length - 1] == ' ') return true;
        if (code_point_count >= MIN_CODE_POINTS) {
            word_end_offset = length;
            if (strchr(".!?", text[length - 1])) sentence_end_offset = length;
        }
        if (byte == '\n' && sentence_end_offset == length) return false;
        byte = ' ';
    }
    if (!utf8_is_continuation(byte) && code_point_count++ == MAX_CODE_POINTS) {
        size_t end_offset = sentence_end_offset ? sentence_end_offset : word_end_offset;
        if (end_offset) length = end_offset;
        return false;
    }
    text[length++] = byte;
    return true;
}

bool reply_generate_token(void) {
    const char *piece = language_generate_text(model_generator);
    while (piece && *piece && append_byte(*piece)) piece++;
    bool can_continue = piece && !*piece;
    if (can_continue && language_get_generated_token_count(model_generator) < MAX_TOKENS) {
        return true;
    }
    length -= length && text[length - 1] == ' ';
    text[length] = '\0';
    if (length || attempt_count == MAX_ATTEMPTS) return false;
    start_attempt();
    return true;
}

const char *reply_get_text(void) { return text; }
