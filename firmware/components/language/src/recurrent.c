/* LSTM and GRU layers, with their gates in PyTorch's order. */
#include <string.h>

#include "network.h"
#include "portable_math.h"

/* In both cells, `x` and `h` are [gates][size]: the projections of the input and of the previous
 * hidden state. */
static void run_lstm_cell(const float *x, const float *h, int size, float *hidden, float *cell) {
    for (int i = 0; i < size; i++, x++, h++) {
        float input_gate = approximate_sigmoid(x[0] + h[0]);
        float forget_gate = approximate_sigmoid(x[size] + h[size]);
        cell[i] = forget_gate * cell[i] + input_gate * approximate_tanh(x[2 * size] + h[2 * size]);
        hidden[i] = approximate_sigmoid(x[3 * size] + h[3 * size]) * approximate_tanh(cell[i]);
    }
}

static void run_gru_cell(const float *x, const float *h, int size, float *hidden) {
    for (int i = 0; i < size; i++, x++, h++) {
        float reset_gate = approximate_sigmoid(x[0] + h[0]);
        float update_gate = approximate_sigmoid(x[size] + h[size]);
        float candidate = approximate_tanh(x[2 * size] + reset_gate * h[2 * size]);
        hidden[i] = candidate + update_gate * (hidden[i] - candidate);
    }
}

void recurrent_run_layers(network_state *network, memory_cursor *weights) {
    int hidden_size = network->header->hidden_size;
    for (int layer = 0; layer < network->header->layer_count; layer++) {
        float *hidden = network->recurrent_state + 2 * layer * hidden_size;
        apply_linear_layer(network, weights, network->x, network->a);
        apply_linear_layer(network, weights, hidden, network->b);
        if (network->header->architecture == LSTM) {
            run_lstm_cell(network->a, network->b, hidden_size, hidden, hidden + hidden_size);
        } else {
            run_gru_cell(network->a, network->b, hidden_size, hidden);
        }
        memcpy(network->x, hidden, sizeof(float) * (size_t)hidden_size);
    }
    if (network->header->tie_embeddings) {
        apply_linear_layer(network, weights, network->x, network->x); /* to embedding_size */
    }
}
