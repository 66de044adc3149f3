#include <string.h>

#include "utf8.h"
#include "vocabulary.h"

static void track_last_byte(detokenizer_state *state, const char *text) {
    for (; *text; text++) {
        state->ends_with_space = *text == ' ';
        if (!state->ends_with_space) state->last_byte = *text;
    }
}

void detokenizer_reset_state(detokenizer_state *state, const char *prompt) {
    *state = (detokenizer_state){.last_byte = '\n'};
    track_last_byte(state, prompt);
}

/* Removes invalid UTF-8 and control characters other than \n from `output`, and moves an incomplete
 * final character to `pending_bytes`. */
static void sanitize_output(detokenizer_state *state) {
    char *destination = state->output, *source = state->output;
    uint32_t code_point;
    for (int length;
         *source && (length = utf8_decode_character(source, &code_point)) != UTF8_TRUNCATED;) {
        if (length && (code_point == '\n' || !utf8_is_control(code_point))) {
            memmove(destination, source, (size_t)length);
            destination += length;
        }
        source += length ? length : 1;
    }
    strcpy(state->pending_bytes, source);
    *destination = '\0';
}

/* A token's spelling includes its usual leading space, and has its mid-sentence capitalization. */
const char *detokenizer_decode_token(const vocabulary_tables *vocabulary, detokenizer_state *state,
                                     int previous_token, int token) {
    const char *spelling = vocabulary->text + vocabulary->entries[token].spelling_offset;
    int is_word = vocabulary->header->tokenizer == WORDS;
    int is_first_piece = vocabulary->header->tokenizer == PIECES && previous_token == START_TOKEN;
    spelling +=
        *spelling == ' ' &&
        (is_word ? state->ends_with_space || strchr("\n-([", state->last_byte) : is_first_piece);
    strcat(strcpy(state->output, state->pending_bytes), spelling);
    char *initial = state->output + (*state->output == ' ');
    if (is_word && strchr("\n.!?", state->last_byte) && 'a' <= *initial && *initial <= 'z') {
        *initial += 'A' - 'a';
    }
    sanitize_output(state);
    track_last_byte(state, state->output);
    return state->output;
}
