/* Math functions built from operations that IEEE 754 defines exactly, so that every machine
 * computes the same bits. C libraries differ in the last bit of expf() and sinf(). */
#ifndef LANGUAGE_PORTABLE_MATH_H
#define LANGUAGE_PORTABLE_MATH_H

#include <stdint.h>

/* Rounds to the nearest integer. Requires |x| <= 4096. */
static inline int round_to_int(float x) { return (int)(x + 4096.5f) - 4096; }

/* Returns e^x within 0.01%, after clamping x to the range -60 to 60. */
static inline float approximate_exp(float x) {
    float log2_result = (x > -60 ? x < 60 ? x : 60 : -60) * 1.44269504f;
    int exponent = round_to_int(log2_result);
    float f = log2_result - (float)exponent;
    union {
        float value;
        uint32_t bits;
    } power = {1 + f * (0.69314718f + f * (0.24022651f + f * (0.05550411f + f * 0.00961813f)))};
    power.bits += (uint32_t)exponent << 23;
    return power.value;
}

static inline float approximate_sigmoid(float x) { return 1 / (1 + approximate_exp(-x)); }
static inline float approximate_tanh(float x) { return 2 * approximate_sigmoid(2 * x) - 1; }

#define QUARTER_TURN 0x40000000u

/* `angle` is in units of 2^-32 turns, so it wraps around and never loses precision. */
static inline float approximate_sin(uint32_t angle) {
    if ((angle + QUARTER_TURN) >> 31) angle = 2 * QUARTER_TURN - angle;
    float x = (float)(int32_t)angle * 1.46291808e-9f, s = x * x;
    return x * (1 + s * (-0.16666667f + s * (8.3333333e-3f + s * (-1.984127e-4f + s * 2.7e-6f))));
}

/* Requires count >= 1. */
static inline float find_maximum(const float *values, int count) {
    float maximum = values[0];
    for (int i = 1; i < count; i++) maximum = values[i] > maximum ? values[i] : maximum;
    return maximum;
}

#endif
