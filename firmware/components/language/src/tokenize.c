#include <string.h>

#include "utf8.h"
#include "vocabulary.h"

vocabulary_tables vocabulary_read_tables(const model_header *header, memory_cursor *cursor) {
    vocabulary_tables vocabulary = {
        .header = header, .entries = CONSUME_ARRAY(cursor, vocabulary_entry, header->token_count)};
    vocabulary.sorted_tokens = CONSUME_ARRAY(cursor, uint16_t, header->token_count);
    vocabulary.letters = CONSUME_ARRAY(cursor, vocabulary_letter, header->letter_count);
    vocabulary.text = CONSUME_ARRAY(cursor, char, header->text_bytes);
    return vocabulary;
}

static const char *get_key(const vocabulary_tables *vocabulary, int token) {
    return vocabulary->text + vocabulary->entries[token].key_offset;
}

/* Returns the first token that has `key`, or UNKNOWN_TOKEN. */
static uint16_t find_token(const vocabulary_tables *vocabulary, const char *key) {
    int low = 0, high = vocabulary->header->token_count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strcmp(get_key(vocabulary, vocabulary->sorted_tokens[middle]), key) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return strcmp(get_key(vocabulary, vocabulary->sorted_tokens[low]), key)
               ? UNKNOWN_TOKEN
               : vocabulary->sorted_tokens[low];
}

/* Advances `*text` past one character, and returns its token. */
static uint16_t read_character(const vocabulary_tables *vocabulary, const char **text) {
    char key[5] = "";
    uint32_t code_point;
    size_t length = (size_t)utf8_decode_character(*text, &code_point);
    memcpy(key, *text, length);
    *text += length;
    return find_token(vocabulary, key);
}

static int encode_characters(const vocabulary_tables *vocabulary, const char *text,
                             uint16_t *tokens) {
    int count = 0;
    while (*text) tokens[count++] = read_character(vocabulary, &text);
    return count;
}

/* If `*text` starts with a letter or an apostrophe, advances past it and returns it. Otherwise
 * returns NULL. */
static const vocabulary_letter *read_letter(const vocabulary_tables *vocabulary,
                                            const char **text) {
    uint32_t code_point = 0;
    int length = **text ? utf8_decode_character(*text, &code_point) : 0;
    for (const vocabulary_letter *letter = vocabulary->letters;
         letter < vocabulary->letters + vocabulary->header->letter_count; letter++) {
        if (letter->code_point == code_point) return *text += length, letter;
    }
    return NULL;
}

/* An apostrophe is part of a word only if a letter follows it. */
static int starts_with_word(const vocabulary_tables *vocabulary, const char *text) {
    const vocabulary_letter *letter = read_letter(vocabulary, &text);
    if (letter && letter->lowercase[0] == '\'') letter = read_letter(vocabulary, &text);
    return letter && letter->lowercase[0] != '\'';
}

static uint16_t read_word(const vocabulary_tables *vocabulary, const char **text) {
    char key[MAX_KEY_BYTES + 9] = "";
    while (starts_with_word(vocabulary, *text)) {
        const vocabulary_letter *letter = read_letter(vocabulary, text);
        size_t length = strlen(key);
        if (length <= MAX_KEY_BYTES) {
            memcpy(key + length, letter->lowercase, sizeof letter->lowercase);
        }
    }
    return find_token(vocabulary, key);
}

static int encode_words(const vocabulary_tables *vocabulary, const char *text, uint16_t *tokens) {
    int count = 0;
    while (*(text += strspn(text, " \t\r"))) {
        tokens[count++] = starts_with_word(vocabulary, text) ? read_word(vocabulary, &text)
                                                             : read_character(vocabulary, &text);
    }
    return count;
}

/* Returns the token for the concatenation of pair[0] and pair[1], or UNKNOWN_TOKEN. */
static uint16_t find_merged_token(const vocabulary_tables *vocabulary, const uint16_t *pair) {
    char key[2 * MAX_KEY_BYTES + 1];
    return find_token(vocabulary, strcat(strcpy(key, get_key(vocabulary, pair[0])),
                                         get_key(vocabulary, pair[1])));
}

/* Byte-pair encoding as in SentencePiece: merges the highest-scoring adjacent pair, the leftmost on
 * a tie, until no pair forms a piece. Returns the new count. `merges` is scratch of [count]. */
static int merge_pieces(const vocabulary_tables *vocabulary, uint16_t *tokens, int count,
                        uint16_t *merges) {
    for (int i = 0; i + 1 < count; i++) merges[i] = find_merged_token(vocabulary, tokens + i);
    for (;;) {
        int best = -1;
        for (int i = 0; i + 1 < count; i++) {
            if (merges[i] == UNKNOWN_TOKEN) continue;
            if (best < 0 ||
                vocabulary->entries[merges[i]].score > vocabulary->entries[merges[best]].score) {
                best = i;
            }
        }
        if (best < 0) return count;
        tokens[best] = merges[best];
        size_t trailing_bytes = sizeof *tokens * (size_t)(--count - best - 1);
        memmove(tokens + best + 1, tokens + best + 2, trailing_bytes);
        memmove(merges + best + 1, merges + best + 2, trailing_bytes);
        if (best > 0) merges[best - 1] = find_merged_token(vocabulary, tokens + best - 1);
        if (best + 1 < count) merges[best] = find_merged_token(vocabulary, tokens + best);
    }
}

/* A character that is not in the vocabulary falls back to byte tokens. */
static int encode_pieces(const vocabulary_tables *vocabulary, const char *text, uint16_t *tokens,
                         uint16_t *scratch) {
    int count = 0;
    if (*text) tokens[count++] = find_token(vocabulary, " ");
    while (*text) {
        const char *byte = text;
        uint16_t token = read_character(vocabulary, &text);
        if (token != UNKNOWN_TOKEN) tokens[count++] = token;
        while (token == UNKNOWN_TOKEN && byte < text) {
            tokens[count++] = FIRST_BYTE_TOKEN + (uint8_t)*byte++;
        }
    }
    return merge_pieces(vocabulary, tokens, count, scratch);
}

int tokenizer_encode_text(const vocabulary_tables *vocabulary, const char *text, uint16_t *tokens,
                          uint16_t *scratch) {
    *tokens++ = START_TOKEN;
    switch (vocabulary->header->tokenizer) {
    case CHARACTERS: return 1 + encode_characters(vocabulary, text, tokens);
    case WORDS: return 1 + encode_words(vocabulary, text, tokens);
    default: return 1 + encode_pieces(vocabulary, text, tokens, scratch);
    }
}
