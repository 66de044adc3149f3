/* Computes the next token's logits from a sequence, one token at a time. */
#ifndef LANGUAGE_NETWORK_H
#define LANGUAGE_NETWORK_H

#include "matrix.h"

typedef struct {
    const model_header *header;
    quantized_matrix embedding;
    memory_cursor weights; /* those after the embedding */

    matrix_context context;
    float *x;               /* the current activations */
    float *a, *b, *c;       /* scratch; like `x`, as long as any layer's input or output */
    float *recurrent_state; /* [layer_count][2][hidden_size]: hidden state, then cell state */
    memory_cursor kv_cache; /* [layer_count][kv_head_count], for a Transformer */
    uint32_t position;
} network_state;

/* Allocates the network's buffers by advancing `state` and `cache`, and writes to neither memory.
 * `weights` points to the embedding in the model file. */
network_state network_allocate_buffers(const model_header *header, memory_cursor weights,
                                       memory_cursor *state, memory_cursor *cache);
void network_reset_state(network_state *network);

/* Processes `token`, and writes `logits` [token_count]. Passing NULL skips the output matrix, which
 * is the largest matrix of a word model. */
void network_run_step(network_state *network, int token, float *logits);

/* Each takes the token's embedding in `network->x`, and leaves the output matrix's input there.
 * `weights` advances past the layers. */
void recurrent_run_layers(network_state *network, memory_cursor *weights);
void transformer_run_layers(network_state *network, memory_cursor *weights);

/* Advances `cache` by the size of the KV cache. */
void transformer_allocate_cache(const model_header *header, memory_cursor *cache);

/* Multiplies `input` by the matrix at `weights`, and advances past that matrix. */
static inline void apply_linear_layer(network_state *network, memory_cursor *weights,
                                      const float *input, float *output) {
    quantized_matrix matrix = matrix_read_next(weights);
    matrix_multiply_vector(&network->context, &matrix, input, output);
}

#endif
