/* Tokenization, which matches pipeline/language/tokenization.py exactly, and detokenization. */
#ifndef LANGUAGE_VOCABULARY_H
#define LANGUAGE_VOCABULARY_H

#include "model_format.h"

#define MAX_KEY_BYTES 63

typedef struct {
    /* Offsets into the vocabulary's `text`: the string to match, and the string to output. */
    uint32_t key_offset, spelling_offset;
    float score; /* of a piece: the highest is merged first */
} vocabulary_entry;

typedef struct {
    uint32_t code_point;
    char lowercase[4]; /* UTF-8, with no terminator if it has four bytes */
} vocabulary_letter;

typedef struct {
    const model_header *header;
    const vocabulary_entry *entries;  /* [token_count] */
    const uint16_t *sorted_tokens;    /* [token_count], sorted by key */
    const vocabulary_letter *letters; /* [letter_count], sorted: the characters of words */
    const char *text;                 /* [text_bytes]: NUL-terminated strings */
} vocabulary_tables;

/* The part of the text so far that affects how the next token is written. */
typedef struct {
    char last_byte;        /* the last that was not a space, or \n at the start */
    char ends_with_space;  /* 0 or 1 */
    char pending_bytes[4]; /* the start of an incomplete UTF-8 character, NUL-terminated */
    char output[MAX_KEY_BYTES + 5];
} detokenizer_state;

/* Returns the vocabulary at `cursor` in the model file, and advances past it. */
vocabulary_tables vocabulary_read_tables(const model_header *header, memory_cursor *cursor);

/* Writes START_TOKEN and then the tokens of `text`, which must be valid UTF-8, and returns their
 * count. `tokens` and `scratch` are each [strlen(text) + 2]. */
int tokenizer_encode_text(const vocabulary_tables *vocabulary, const char *text, uint16_t *tokens,
                          uint16_t *scratch);

/* Prepares `state` to continue `prompt`. */
void detokenizer_reset_state(detokenizer_state *state, const char *prompt);

/* Returns the text that `token` adds, which is stored in `state->output`. */
const char *detokenizer_decode_token(const vocabulary_tables *vocabulary, detokenizer_state *state,
                                     int previous_token, int token);

#endif
