/* The functions of groups_generic.h, in AVX2. */
#include <immintrin.h>

typedef struct {
    __m256i low, high;
} group;

ALWAYS_INLINE group broadcast_group(int32_t value) {
    return (group){_mm256_set1_epi32(value), _mm256_set1_epi32(value)};
}

ALWAYS_INLINE group load_words(const int32_t *values) {
    return (group){_mm256_loadu_si256((const void *)values),
                   _mm256_loadu_si256((const void *)(values + 8))};
}

ALWAYS_INLINE group load_bytes(const int8_t *values) {
    return (group){_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)values)),
                   _mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)(values + 8)))};
}

ALWAYS_INLINE group add_groups(group a, group b) {
    return (group){_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)};
}

ALWAYS_INLINE group multiply_groups(group a, group b) {
    return (group){_mm256_mullo_epi32(a.low, b.low), _mm256_mullo_epi32(a.high, b.high)};
}

/* Only even lanes have a 64-bit product, so the odd lanes are moved there and back. */
ALWAYS_INLINE __m256i multiply_q31_lanes(__m256i a, __m256i b) {
    __m256i half = _mm256_set1_epi64x(1 << 30);
    __m256i even = _mm256_add_epi64(_mm256_mul_epi32(a, b), half);
    __m256i odd = _mm256_add_epi64(
        _mm256_mul_epi32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32)), half);
    return _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}

/* Rounds the magnitude, so that ties round away from zero. With `right_bits` 0, `half` is 0. */
ALWAYS_INLINE __m256i scale_lanes(__m256i values, __m256i multipliers, __m256i shifts) {
    __m256i left_bits = _mm256_max_epi32(shifts, _mm256_setzero_si256());
    __m256i right_bits = _mm256_sub_epi32(left_bits, shifts);
    __m256i half = _mm256_srli_epi32(_mm256_sllv_epi32(_mm256_set1_epi32(1), right_bits), 1);
    __m256i product = multiply_q31_lanes(_mm256_sllv_epi32(values, left_bits), multipliers);
    __m256i magnitude = _mm256_add_epi32(_mm256_abs_epi32(product), half);
    return _mm256_sign_epi32(_mm256_srlv_epi32(magnitude, right_bits), product);
}

ALWAYS_INLINE group scale_group(group values, group multipliers, group shifts) {
    return (group){scale_lanes(values.low, multipliers.low, shifts.low),
                   scale_lanes(values.high, multipliers.high, shifts.high)};
}

ALWAYS_INLINE void store_group(group values, tinyml_output_range range, int8_t *output) {
    values = add_groups(values, broadcast_group(range.zero_point));
    __m256i packed = _mm256_permute4x64_epi64(_mm256_packs_epi32(values.low, values.high), 0xd8);
    __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(packed), _mm256_extracti128_si256(packed, 1));
    bytes = _mm_min_epi8(_mm_max_epi8(bytes, _mm_set1_epi8(range.min)), _mm_set1_epi8(range.max));
    _mm_storeu_si128((void *)output, bytes);
}

/* Four inputs as int16 pairs: (0, 2) repeated in the lower half, and (1, 3) in the upper half. */
typedef __m256i input_quad;

ALWAYS_INLINE input_quad load_quad(const int8_t *inputs) {
    const __m256i to_high_bytes = _mm256_setr_epi64x(0x0200000002000000, 0x0200000002000000,
                                                     0x0300010003000100, 0x0300010003000100);
    int32_t word;
    memcpy(&word, inputs, sizeof word);
    return _mm256_srai_epi16(_mm256_shuffle_epi8(_mm256_set1_epi32(word), to_high_bytes), 8);
}

/* `pairs` interleaves two rows of weights in units of two channels, one even and one odd. */
ALWAYS_INLINE void accumulate_pairs(__m256i pairs, input_quad quad, __m256i *even, __m256i *odd) {
    __m256i even_weights = _mm256_maddubs_epi16(_mm256_set1_epi16(1), pairs);
    *even = _mm256_add_epi32(*even, _mm256_madd_epi16(even_weights, quad));
    *odd = _mm256_add_epi32(*odd, _mm256_madd_epi16(_mm256_srai_epi16(pairs, 8), quad));
}

/* Adds the halves of each register, and returns the eight sums in the order of their channels. */
ALWAYS_INLINE __m256i merge_sums(__m256i even, __m256i odd) {
    __m256i low = _mm256_unpacklo_epi32(even, odd), high = _mm256_unpackhi_epi32(even, odd);
    return _mm256_add_epi32(_mm256_permute2x128_si256(low, high, 0x20),
                            _mm256_permute2x128_si256(low, high, 0x31));
}

ALWAYS_INLINE group accumulate_quads(const input_quad *quads, int32_t quad_count,
                                     const int8_t *weights) {
    group even = broadcast_group(0), odd = even;
    for (int32_t n = 0; n < quad_count; n++, weights += 4 * TINYML_LANES) {
        __m256i rows_0_1 = _mm256_loadu_si256((const void *)weights);
        __m256i rows_2_3 = _mm256_loadu_si256((const void *)(weights + 2 * TINYML_LANES));
        accumulate_pairs(_mm256_unpacklo_epi16(rows_0_1, rows_2_3), quads[n], &even.low, &odd.low);
        accumulate_pairs(_mm256_unpackhi_epi16(rows_0_1, rows_2_3), quads[n], &even.high,
                         &odd.high);
    }
    return (group){merge_sums(even.low, odd.low), merge_sums(even.high, odd.high)};
}
