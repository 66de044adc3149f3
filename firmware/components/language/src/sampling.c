#include "sampling.h"

#include "portable_math.h"

#define MIN_TEMPERATURE 1e-3f /* a lower temperature selects greedy decoding */

/* Returns a value in [0, 1), by hashing a counter with MurmurHash3's finalizer. */
static float sample_uniform(uint32_t *seed) {
    uint32_t x = *seed += 0x9E3779B9u;
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return (float)((x ^ x >> 16) >> 8) / 16777216;
}

/* Returns the first index at which the cumulative sum of `weights` exceeds `threshold`, or
 * `fallback_index` if rounding errors leave none. */
static int search_cumulative(const float *weights, int count, float threshold, int fallback_index) {
    for (int i = 0; i < count; i++) {
        if ((threshold -= weights[i]) < 0) return i;
    }
    return fallback_index;
}

int sampling_select_token(float *logits, int count, language_sampling_params *params) {
    int argmax = 0;
    for (int i = 1; i < count; i++) argmax = logits[i] > logits[argmax] ? i : argmax;
    if (params->temperature < MIN_TEMPERATURE) return argmax;

    float *weights = logits, max_logit = logits[argmax];
    float inverse_temperature = 1 / params->temperature, total = 0;
    for (int i = 0; i < count; i++) {
        total += weights[i] = approximate_exp((logits[i] - max_logit) * inverse_temperature);
    }

    /* Top-p by rejection sampling, which needs no sort. A token is accepted if the more likely
     * tokens sum to less than the nucleus. Otherwise only they can be in the nucleus, so the next
     * sample is drawn from them. */
    for (float nucleus_mass = params->top_p * total;;) {
        int token =
            search_cumulative(weights, count, sample_uniform(&params->seed) * total, argmax);
        float weight = weights[token];
        total = 0;
        for (int i = 0; i < count; i++) total += weights[i] = weights[i] > weight ? weights[i] : 0;
        if (total < nucleus_mass) return token;
    }
}
