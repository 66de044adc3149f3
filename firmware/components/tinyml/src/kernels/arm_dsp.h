/* The DSP instructions of the Cortex-M4, M7 and M33. A "pair" is two int16 values in a word.
 * These are inline assembly because GCC's <arm_acle.h> lacks several, and cannot fold a rotation or
 * a shift into the others. None needs more than four registers, so they also build at -O0. */
#ifndef TINYML_ARM_DSP_H
#define TINYML_ARM_DSP_H

#include "row_access.h"

#if defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)
#define TINYML_ARM_DSP

/* Defines a function that is one instruction, with its result in %0. `volatile` keeps the order of
 * the source, which needs fewer registers than the compiler's schedule. */
#define DSP_FUNCTION(signature, instruction, ...)                   \
    ALWAYS_INLINE int32_t signature {                               \
        int32_t result;                                             \
        __asm__ volatile(instruction : "=r"(result) : __VA_ARGS__); \
        return result;                                              \
    }

/* These return the pair of bytes 0 and 2, and of bytes 1 and 3. */
DSP_FUNCTION(dsp_extend_even_bytes(int32_t a), "sxtb16 %0, %1", "r"(a))
DSP_FUNCTION(dsp_extend_odd_bytes(int32_t a), "sxtb16 %0, %1, ror #8", "r"(a))

/* These return the pair of the low halves of a and b, and of their high halves. */
DSP_FUNCTION(dsp_pack_low_halves(int32_t a, int32_t b), "pkhbt %0, %1, %2, lsl #16", "r"(a), "r"(b))
DSP_FUNCTION(dsp_pack_high_halves(int32_t a, int32_t b), "pkhtb %0, %2, %1, asr #16", "r"(a),
             "r"(b))

/* Returns sum plus the dot product of the pairs a and b, in the register of `sum`. */
ALWAYS_INLINE int32_t dsp_accumulate_pairs(int32_t sum, int32_t a, int32_t b) {
    __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

/* Returns sum plus the product of the low halves of a and b. */
DSP_FUNCTION(dsp_accumulate_low_halves(int32_t sum, int32_t a, int32_t b), "smlabb %0, %2, %3, %1",
             "r"(sum), "r"(a), "r"(b))

/* Returns sum + a * b / 2^32. Ties round up. */
DSP_FUNCTION(dsp_accumulate_high_word(int32_t sum, int32_t a, int32_t b), "smmlar %0, %2, %3, %1",
             "r"(sum), "r"(a), "r"(b))

DSP_FUNCTION(dsp_add_saturating(int32_t a, int32_t b), "qadd %0, %1, %2", "r"(a), "r"(b))

/* Returns a / 2, rounded down and saturated to int8. */
DSP_FUNCTION(dsp_halve_to_int8(int32_t a), "ssat %0, #8, %1, asr #1", "r"(a))

/* These compare each of the four signed bytes. */
DSP_FUNCTION(dsp_max_bytes(int32_t a, int32_t b), "ssub8 ip, %1, %2\n\tsel %0, %1, %2", "r"(a),
             "r"(b) : "ip", "cc")
DSP_FUNCTION(dsp_min_bytes(int32_t a, int32_t b), "ssub8 ip, %1, %2\n\tsel %0, %2, %1", "r"(a),
             "r"(b) : "ip", "cc")

/* These three accept any address. */
ALWAYS_INLINE int32_t dsp_load_word(const int8_t *source) {
    int32_t word;
    __builtin_memcpy(&word, source, sizeof word);
    return word;
}

ALWAYS_INLINE int32_t dsp_load_half(const int8_t *source) {
    uint16_t half;
    __builtin_memcpy(&half, source, sizeof half);
    return half;
}

ALWAYS_INLINE void dsp_store_word(int8_t *destination, int32_t word) {
    __builtin_memcpy(destination, &word, sizeof word);
}

/* Loads two aligned, consecutive words with one instruction. */
ALWAYS_INLINE void dsp_load_two_words(const int32_t *source, int32_t *first, int32_t *second) {
    typedef struct {
        int32_t words[2];
    } two_words;
    const two_words *words = (const two_words *)source;
    __asm__ volatile("ldrd %0, %1, %2" : "=r"(*first), "=r"(*second) : "m"(*words));
}

#endif
#endif
