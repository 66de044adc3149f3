#include "model_validation.h"

#include <math.h>
#include <string.h>

#include "matrix.h"
#include "utf8.h"
#include "vocabulary.h"

/* The same limits as in pipeline/params/language.py. */
enum { MAX_TOKEN_COUNT = 65535, MAX_LAYER_COUNT = 32, MAX_DIMENSION = 4096 };

#define MAX_WEIGHT 1e4f /* keeps the largest network's sums below 1e36 */

/* Each validate_*() function checks the section at `cursor`, and advances past it. */
typedef struct {
    const model_header *header;
    memory_cursor cursor;
} model_reader;

static bool is_in_range(int32_t value, int32_t min_value, int32_t max_value) {
    return min_value <= value && value <= max_value;
}

/* Returns whether everything before the cursor is inside the file, and so is safe to read. */
static bool is_in_bounds(const model_reader *reader) {
    return reader->cursor - (memory_cursor)reader->header <= reader->header->file_bytes;
}

static bool has_valid_dimensions(const model_header *header) {
    int min_token_count = header->tokenizer == PIECES ? FIRST_BYTE_TOKEN + 256 : START_TOKEN + 1;
    if (!is_in_range(header->tokenizer, CHARACTERS, PIECES) ||
        !is_in_range(header->architecture, LSTM, TRANSFORMER) ||
        !is_in_range(header->token_count, min_token_count, MAX_TOKEN_COUNT) ||
        !is_in_range(header->letter_count, 0, UTF8_MAX_CODE_POINT) ||
        !is_in_range(header->text_bytes, 1, 2 * MAX_TOKEN_COUNT * (MAX_KEY_BYTES + 1)) ||
        !is_in_range(header->layer_count, 1, MAX_LAYER_COUNT) ||
        !is_in_range(header->embedding_size, 1, MAX_DIMENSION) ||
        !is_in_range(header->hidden_size, 1, MAX_DIMENSION)) {
        return false;
    }
    if (header->architecture != TRANSFORMER) return !header->context_length;
    return is_in_range(header->context_length, 1, MAX_DIMENSION) &&
           is_in_range(header->head_count, 1, header->embedding_size) &&
           header->embedding_size % (2 * header->head_count) == 0 && header->kv_head_count > 0 &&
           header->head_count % header->kv_head_count == 0;
}

static bool is_valid_string(const vocabulary_tables *vocabulary, uint32_t offset) {
    return offset < (uint32_t)vocabulary->header->text_bytes &&
           strlen(vocabulary->text + offset) <= MAX_KEY_BYTES;
}

static bool validate_vocabulary(model_reader *reader) {
    vocabulary_tables vocabulary = vocabulary_read_tables(reader->header, &reader->cursor);
    bool is_valid = is_in_bounds(reader) && !vocabulary.text[reader->header->text_bytes - 1];
    for (int i = 0; is_valid && i < reader->header->token_count; i++) {
        is_valid = is_valid_string(&vocabulary, vocabulary.entries[i].key_offset) &&
                   is_valid_string(&vocabulary, vocabulary.entries[i].spelling_offset) &&
                   vocabulary.sorted_tokens[i] < reader->header->token_count;
    }
    for (int i = 0; is_valid && i < reader->header->letter_count; i++) {
        is_valid = vocabulary.letters[i].code_point != 0;
    }
    return is_valid;
}

/* Returns false for NaN too. */
static bool are_magnitudes_below(const float *values, int count, float limit) {
    while (count && fabsf(values[count - 1]) < limit) count--;
    return !count;
}

static bool validate_norm_gains(model_reader *reader) {
    const float *gains = CONSUME_ARRAY(&reader->cursor, float, reader->header->embedding_size);
    return is_in_bounds(reader) &&
           are_magnitudes_below(gains, reader->header->embedding_size, MAX_WEIGHT);
}

static bool validate_matrix(model_reader *reader, int row_count, int column_count) {
    model_reader lookahead = *reader;
    const matrix_header *header = CONSUME_ARRAY(&lookahead.cursor, matrix_header, 1);
    if (!is_in_bounds(&lookahead) || header->row_count != row_count ||
        header->column_count != column_count || (header->bits != 4 && header->bits != 8)) {
        return false;
    }
    quantized_matrix matrix = matrix_read_next(&reader->cursor);
    return is_in_bounds(reader) &&
           are_magnitudes_below(matrix.scales, row_count,
                                MAX_WEIGHT / (float)(1 << (matrix.bits - 1))) &&
           (!matrix.biases || are_magnitudes_below(matrix.biases, row_count, MAX_WEIGHT));
}

static bool validate_recurrent_layers(model_reader *reader) {
    const model_header *header = reader->header;
    int row_count = (header->architecture == LSTM ? 4 : 3) * header->hidden_size;
    bool is_valid = true;
    for (int layer = 0; is_valid && layer < header->layer_count; layer++) {
        is_valid = validate_matrix(reader, row_count,
                                   layer ? header->hidden_size : header->embedding_size) &&
                   validate_matrix(reader, row_count, header->hidden_size);
    }
    return is_valid &&
           validate_matrix(reader,
                           header->tie_embeddings ? header->embedding_size : header->token_count,
                           header->hidden_size);
}

static bool validate_transformer_layers(model_reader *reader) {
    const model_header *header = reader->header;
    int width = header->embedding_size, head_size = width / header->head_count;
    bool is_valid = true;
    CONSUME_ARRAY(&reader->cursor, uint32_t, head_size / 2); /* any rotary frequencies are safe */
    for (int layer = 0; is_valid && layer < header->layer_count; layer++) {
        is_valid = validate_norm_gains(reader) &&
                   validate_matrix(reader, width + 2 * header->kv_head_count * head_size, width) &&
                   validate_matrix(reader, width, width) && validate_norm_gains(reader) &&
                   validate_matrix(reader, 2 * header->hidden_size, width) &&
                   validate_matrix(reader, width, header->hidden_size);
    }
    return is_valid && validate_norm_gains(reader) &&
           (header->tie_embeddings || validate_matrix(reader, header->token_count, width));
}

bool model_is_valid(const model_header *header) {
    model_reader reader = {header, (memory_cursor)header};
    consume_bytes(&reader.cursor, sizeof *header);
    return has_valid_dimensions(header) && validate_vocabulary(&reader) &&
           validate_matrix(&reader, header->token_count, header->embedding_size) &&
           (header->architecture == TRANSFORMER ? validate_transformer_layers
                                                : validate_recurrent_layers)(&reader);
}
