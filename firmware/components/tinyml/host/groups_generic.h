/* Arithmetic on a group of TINYML_LANES channels, as loops that compilers can vectorize. */

#define FOR_EACH_LANE for (int i = 0; i < TINYML_LANES; i++)
#define RETURN_GROUP(lane_value)                  \
    group result;                                 \
    FOR_EACH_LANE result.lanes[i] = (lane_value); \
    return result

typedef struct {
    int32_t lanes[TINYML_LANES];
} group;

ALWAYS_INLINE group broadcast_group(int32_t value) { RETURN_GROUP(value); }

ALWAYS_INLINE group load_words(const int32_t *values) { RETURN_GROUP(values[i]); }

ALWAYS_INLINE group load_bytes(const int8_t *values) { RETURN_GROUP(values[i]); }

/* Wraps at 32 bits. */
ALWAYS_INLINE group add_groups(group a, group b) {
    RETURN_GROUP((int32_t)((uint32_t)a.lanes[i] + (uint32_t)b.lanes[i]));
}

ALWAYS_INLINE group multiply_groups(group a, group b) { RETURN_GROUP(a.lanes[i] * b.lanes[i]); }

ALWAYS_INLINE group scale_group(group values, group multipliers, group shifts) {
    RETURN_GROUP(
        apply_scale(values.lanes[i], (tinyml_scale){multipliers.lanes[i], shifts.lanes[i]}));
}

ALWAYS_INLINE void store_group(group values, tinyml_output_range range, int8_t *output) {
    FOR_EACH_LANE output[i] = apply_output_range(values.lanes[i], range);
}

/* Four consecutive inputs of a convolution, in the form that accumulate_quads() needs. */
typedef struct {
    int8_t inputs[4];
} input_quad;

ALWAYS_INLINE input_quad load_quad(const int8_t *inputs) {
    return (input_quad){{inputs[0], inputs[1], inputs[2], inputs[3]}};
}

/* Returns the sums of products of the inputs with `weights` [4 * quad_count][TINYML_LANES]. */
ALWAYS_INLINE group accumulate_quads(const input_quad *quads, int32_t quad_count,
                                     const int8_t *weights) {
    group sums = broadcast_group(0);
    for (int32_t n = 0; n < quad_count; n++, weights += 4 * TINYML_LANES) {
        const int8_t *x = quads[n].inputs;
        FOR_EACH_LANE {
            sums.lanes[i] += x[0] * weights[i] + x[1] * weights[TINYML_LANES + i] +
                             x[2] * weights[2 * TINYML_LANES + i] +
                             x[3] * weights[3 * TINYML_LANES + i];
        }
    }
    return sums;
}
