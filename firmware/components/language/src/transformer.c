/* The Llama architecture: RMSNorm, rotary position embeddings, grouped-query attention and SwiGLU.
 *
 * The dot product of a rotated query and key depends only on their relative position. So when the
 * context is full, the newest position overwrites the oldest, and nothing is recomputed. */
#include <math.h>

#include "network.h"
#include "portable_math.h"

/* One head's KV cache: two 8-bit matrices, each with a scale per position. */
typedef struct {
    uint8_t *keys;                    /* [context_length][head_size] */
    uint8_t *values;                  /* [head_size][context_length] */
    float *key_scales, *value_scales; /* [context_length] */
    int head_size, key_row_bytes, value_row_bytes;
} head_cache;

static head_cache consume_head_cache(const model_header *header, memory_cursor *cursor) {
    head_cache cache = {.head_size = header->embedding_size / header->head_count};
    cache.key_row_bytes = round_up(cache.head_size, BLOCK_BYTES);
    cache.value_row_bytes = round_up(header->context_length, BLOCK_BYTES);
    cache.keys = CONSUME_ARRAY(cursor, uint8_t, header->context_length * cache.key_row_bytes);
    cache.values = CONSUME_ARRAY(cursor, uint8_t, cache.head_size * cache.value_row_bytes);
    cache.key_scales = CONSUME_ARRAY(cursor, float, header->context_length);
    cache.value_scales = CONSUME_ARRAY(cursor, float, header->context_length);
    return cache;
}

void transformer_allocate_cache(const model_header *header, memory_cursor *cache) {
    for (int i = 0; i < header->layer_count * header->kv_head_count; i++) {
        consume_head_cache(header, cache);
    }
}

/* Quantizes `key` and `value` into `slot`. The key's scale includes attention's 1 / sqrt(d). */
static void store_key_value(const head_cache *cache, int slot, const float *key, const float *value,
                            int16_t *scratch) {
    cache->key_scales[slot] = matrix_quantize_vector(key, cache->head_size, 127, scratch) /
                              sqrtf((float)cache->head_size);
    for (int i = 0; i < cache->head_size; i++) {
        set_code(cache->keys + slot * cache->key_row_bytes, i, scratch[i]);
    }
    cache->value_scales[slot] = matrix_quantize_vector(value, cache->head_size, 127, scratch);
    for (int i = 0; i < cache->head_size; i++) {
        set_code(cache->values + i * cache->value_row_bytes, slot, scratch[i]);
    }
}

/* Writes `output` [head_size], the attention of `query` over the first `slot_count` slots. */
static void run_attention_head(network_state *network, const head_cache *cache, int slot_count,
                               const float *query, float *output) {
    quantized_matrix keys = {
        .row_count = slot_count,
        .column_count = cache->head_size,
        .bits = 8,
        .row_bytes = cache->key_row_bytes,
        .scales = cache->key_scales,
        .biases = NULL,
        .codes = (void *)cache->keys,
    };
    quantized_matrix values = {
        .row_count = cache->head_size,
        .column_count = slot_count,
        .bits = 8,
        .row_bytes = cache->value_row_bytes,
        .scales = NULL,
        .biases = NULL,
        .codes = (void *)cache->values,
    };
    float *weights = network->c, total = 0;
    matrix_multiply_vector(&network->context, &keys, query, weights);
    float max_score = find_maximum(weights, slot_count);
    for (int i = 0; i < slot_count; i++) {
        float weight = approximate_exp(weights[i] - max_score);
        total += weight;
        weights[i] = weight * cache->value_scales[i];
    }
    matrix_multiply_vector(&network->context, &values, weights, output);
    float inverse_total = 1 / total;
    for (int i = 0; i < cache->head_size; i++) output[i] *= inverse_total;
}

/* Rotates each pair of values in each head of `x` [count] by `position` times its frequency.
 * `frequencies` [head_size / 2] are in 2^-32 turns per position. */
static void apply_rotary_embedding(float *x, int count, int head_size, const uint32_t *frequencies,
                                   uint32_t position) {
    for (int pair = 0; pair < head_size / 2; pair++) {
        uint32_t angle = frequencies[pair] * position;
        float sin = approximate_sin(angle), cos = approximate_sin(angle + QUARTER_TURN);
        for (int i = 2 * pair; i < count; i += head_size) {
            float first = x[i];
            x[i] = first * cos - x[i + 1] * sin;
            x[i + 1] = first * sin + x[i + 1] * cos;
        }
    }
}

/* Reads the queries, keys and values from `network->b`, and writes the heads' outputs to
 * `network->a`. `cache_cursor` advances past this layer's KV cache. */
static void run_attention(network_state *network, const uint32_t *frequencies,
                          memory_cursor *cache_cursor) {
    const model_header *header = network->header;
    int head_size = header->embedding_size / header->head_count;
    int group_size = header->head_count / header->kv_head_count;
    float *keys = network->b + header->embedding_size;
    float *values = keys + header->kv_head_count * head_size;
    uint32_t context_length = (uint32_t)header->context_length;
    int slot = (int)(network->position % context_length);
    int slot_count = network->position < context_length ? slot + 1 : header->context_length;

    apply_rotary_embedding(network->b, (int)(values - network->b), head_size, frequencies,
                           network->position);
    for (int kv_head = 0; kv_head < header->kv_head_count; kv_head++) {
        head_cache cache = consume_head_cache(header, cache_cursor);
        store_key_value(&cache, slot, keys + kv_head * head_size, values + kv_head * head_size,
                        network->context.activations);
        for (int head = kv_head * group_size; head < (kv_head + 1) * group_size; head++) {
            run_attention_head(network, &cache, slot_count, network->b + head * head_size,
                               network->a + head * head_size);
        }
    }
}

static void apply_rms_norm(const float *x, int width, memory_cursor *weights, float *output) {
    const float *gains = CONSUME_ARRAY(weights, float, width);
    float sum_of_squares = 0;
    for (int i = 0; i < width; i++) sum_of_squares += x[i] * x[i];
    float scale = 1 / sqrtf(sum_of_squares / (float)width + 1e-5f);
    for (int i = 0; i < width; i++) output[i] = x[i] * scale * gains[i];
}

/* Projects `network->a` with the next matrix, and adds the result to the residual stream. */
static void add_projection(network_state *network, memory_cursor *weights) {
    apply_linear_layer(network, weights, network->a, network->b);
    for (int i = 0; i < network->header->embedding_size; i++) network->x[i] += network->b[i];
}

void transformer_run_layers(network_state *network, memory_cursor *weights) {
    int width = network->header->embedding_size, hidden_size = network->header->hidden_size;
    const uint32_t *frequencies =
        CONSUME_ARRAY(weights, uint32_t, width / network->header->head_count / 2);
    float *a = network->a, *b = network->b;
    memory_cursor cache_cursor = network->kv_cache;
    for (int layer = 0; layer < network->header->layer_count; layer++) {
        apply_rms_norm(network->x, width, weights, a);
        apply_linear_layer(network, weights, a, b);
        run_attention(network, frequencies, &cache_cursor);
        add_projection(network, weights);

        apply_rms_norm(network->x, width, weights, a);
        apply_linear_layer(network, weights, a, b);
        for (int i = 0; i < hidden_size; i++) {
            a[i] = b[i] * approximate_sigmoid(b[i]) * b[hidden_size + i];
        }
        add_projection(network, weights);
    }
    apply_rms_norm(network->x, width, weights, network->x);
}
