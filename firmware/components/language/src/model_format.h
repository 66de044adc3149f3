/* The model file, as pipeline/language/model_file.py writes it: a header, the vocabulary, the
 * embedding, and then the weights in the order that a step uses them. Each section starts at a
 * multiple of 16 bytes. */
#ifndef LANGUAGE_MODEL_FORMAT_H
#define LANGUAGE_MODEL_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define MODEL_MAGIC "TLM\n"
#define MODEL_VERSION 1

enum { LSTM, GRU, TRANSFORMER };    /* architectures */
enum { CHARACTERS, WORDS, PIECES }; /* tokenizers */
/* Special tokens. Only PIECES has byte tokens, 256 of them. */
enum { UNKNOWN_TOKEN, START_TOKEN, FIRST_BYTE_TOKEN = 3 };

typedef struct {
    char magic[4];
    uint32_t version, file_bytes;
    uint32_t checksum;    /* Adler-32 of the rest of the file */
    uint32_t fingerprint; /* the host's language_compute_fingerprint() */
    float temperature, top_p;
    int32_t tokenizer, token_count, letter_count, text_bytes;
    int32_t architecture, layer_count;
    int32_t embedding_size;
    int32_t hidden_size; /* of a recurrent layer, or of a Transformer's feed-forward layer */
    int32_t head_count, kv_head_count, context_length;
    int32_t tie_embeddings; /* whether the embedding is also the output matrix */
} model_header;

/* An address that advances through the model file, or through memory as it is allocated. */
typedef uintptr_t memory_cursor;

static inline int round_up(int count, int multiple) {
    return (count + multiple - 1) / multiple * multiple;
}

/* Returns the address at `cursor`, and advances it by `byte_count` rounded up to 16. */
static inline void *consume_bytes(memory_cursor *cursor, size_t byte_count) {
    void *address = (void *)*cursor;
    *cursor += (byte_count + 15) & ~(size_t)15;
    return address;
}

#define CONSUME_ARRAY(cursor, type, count) \
    ((type *)consume_bytes(cursor, sizeof(type) * (size_t)(count)))

#endif
