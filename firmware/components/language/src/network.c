#include "network.h"

#include <string.h>

static int max_int(int a, int b) { return a > b ? a : b; }

/* Returns the number of floats in `recurrent_state`. */
static size_t get_state_length(const model_header *header) {
    return header->architecture == TRANSFORMER
               ? 0
               : 2 * (size_t)header->layer_count * (size_t)header->hidden_size;
}

network_state network_allocate_buffers(const model_header *header, memory_cursor weights,
                                       memory_cursor *state, memory_cursor *cache) {
    network_state network = {
        .header = header, .embedding = matrix_read_next(&weights), .kv_cache = *cache};
    network.weights = weights;

    int gate_count = header->architecture == TRANSFORMER ? 2 : 4;
    int max_length = max_int(max_int(gate_count * header->hidden_size, 3 * header->embedding_size),
                             header->context_length);
    float **buffers[] = {&network.x, &network.a, &network.b, &network.c};
    for (int i = 0; i < 4; i++) *buffers[i] = CONSUME_ARRAY(state, float, max_length);
    network.context.activations =
        CONSUME_ARRAY(state, int16_t, round_up(max_length, get_columns_per_block(4)) + LANE_COUNT);
    network.recurrent_state = CONSUME_ARRAY(state, float, get_state_length(header));
    if (header->architecture == TRANSFORMER) transformer_allocate_cache(header, cache);
    return network;
}

void network_reset_state(network_state *network) {
    memset(network->recurrent_state, 0, sizeof(float) * get_state_length(network->header));
    network->position = 0;
}

void network_run_step(network_state *network, int token, float *logits) {
    memory_cursor weights = network->weights;
    matrix_dequantize_row(&network->embedding, token, network->x);
    (network->header->architecture == TRANSFORMER ? transformer_run_layers
                                                  : recurrent_run_layers)(network, &weights);
    network->position++;
    if (!logits) return;
    quantized_matrix output_matrix =
        network->header->tie_embeddings ? network->embedding : matrix_read_next(&weights);
    matrix_multiply_vector(&network->context, &output_matrix, network->x, logits);
}
