/* Implements the macros of simd_intrinsics.h in C, following chapter 1 of the ESP32-S3's Technical
 * Reference Manual. It assumes a little-endian machine, as the ESP32-S3 is. */
#ifndef TINYML_SIMD_EMULATION_H
#define TINYML_SIMD_EMULATION_H

#include <stdint.h>
#include <string.h>

typedef union {
    int8_t s8[16];
    int16_t s16[8];
    uint16_t u16[8];
    int32_t s32[4];
} ee_register;

typedef struct {
    ee_register q[8];
    int64_t accx;     /* 40 bits on the chip, which no kernel overflows */
    int64_t qacc[16]; /* no kernel accumulates lanes of one width and reads them as another */
    int shift, offset;
} simd_unit;

#define DECLARE_SIMD_UNIT simd_unit unit[1] = {{.shift = 0}}

/* A lane type's value is its width in bits, negated if it is unsigned. */
enum { ee_s8 = 8, ee_s16 = 16, ee_u16 = -16, ee_s32 = 32 };
enum { ee_half_l = 0, ee_half_h = 8 }; /* the first lane of each half of QACC */
enum ee_operation {
    EE_OP_AND,
    EE_OP_OR,
    EE_OP_ADD,
    EE_OP_SUBTRACT,
    EE_OP_MULTIPLY,
    EE_OP_MAX,
    EE_OP_MIN,
    EE_OP_LESS,
    EE_OP_EQUAL,
    EE_OP_SHIFT
};

#define EE_INLINE static inline __attribute__((always_inline))
#define EE_FOR_EACH_LANE(type) \
    for (int lane = 0; lane < 128 / ((type) < 0 ? -(type) : (type)); lane++)

EE_INLINE int32_t ee_get_lane(const ee_register *q, int type, int lane) {
    if (type == ee_s8) return q->s8[lane];
    return type == ee_s16 ? q->s16[lane] : type == ee_u16 ? q->u16[lane] : q->s32[lane];
}

EE_INLINE void ee_set_lane(ee_register *q, int type, int lane, int64_t value) {
    if (type == ee_s8) {
        q->s8[lane] = (int8_t)value;
    } else if (type == ee_s32) {
        q->s32[lane] = (int32_t)value;
    } else {
        q->u16[lane] = (uint16_t)value;
    }
}

EE_INLINE int64_t ee_saturate_value(int64_t value, int bits) {
    int64_t max_value = ((int64_t)1 << (bits - 1)) - 1;
    return value > max_value ? max_value : value < -max_value - 1 ? -max_value - 1 : value;
}

EE_INLINE void *ee_align_address(const void *address, uintptr_t alignment) {
    return (void *)((uintptr_t)address & ~(alignment - 1));
}

EE_INLINE int64_t ee_apply_operation(enum ee_operation operation, int type, int64_t x, int64_t y,
                                     int shift) {
    switch (operation) {
    case EE_OP_AND: return x & y;
    case EE_OP_OR: return x | y;
    case EE_OP_ADD: return ee_saturate_value(x + y, type);
    case EE_OP_SUBTRACT: return ee_saturate_value(x - y, type);
    case EE_OP_MULTIPLY: return x * y >> shift;
    case EE_OP_MAX: return x > y ? x : y;
    case EE_OP_MIN: return x < y ? x : y;
    case EE_OP_LESS: return -(x < y);
    case EE_OP_EQUAL: return -(x == y);
    default: return x >> shift;
    }
}

EE_INLINE void ee_map_lanes(simd_unit *unit, enum ee_operation operation, int type, int q, int x,
                            int y) {
    ee_register a = unit->q[x], b = unit->q[y], result;
    EE_FOR_EACH_LANE(type) {
        int64_t left = ee_get_lane(&a, type, lane), right = ee_get_lane(&b, type, lane);
        ee_set_lane(&result, type, lane,
                    ee_apply_operation(operation, type, left, right, unit->shift));
    }
    unit->q[q] = result;
}

EE_INLINE void ee_invert_bits(simd_unit *unit, int q, int x) {
    EE_FOR_EACH_LANE(ee_s32) unit->q[q].s32[lane] = ~unit->q[x].s32[lane];
}

EE_INLINE void ee_broadcast_value(ee_register *q, int bits, const void *source) {
    EE_FOR_EACH_LANE(bits) {
        memcpy(q->s8 + lane * bits / 8, ee_align_address(source, (uintptr_t)bits / 8),
               (size_t)bits / 8);
    }
}

EE_INLINE ee_register ee_extract_bytes(ee_register low, ee_register high, int offset) {
    ee_register pair[2] = {low, high};
    memcpy(&low, (const char *)pair + offset, sizeof low);
    return low;
}

EE_INLINE void ee_shift_pair(ee_register *low, ee_register *high, int byte_count) {
    *low = ee_extract_bytes(*low, *high, byte_count);
    *high = ee_extract_bytes(*high, (ee_register){{0}}, byte_count);
}

EE_INLINE void ee_zip_lanes(ee_register *x, ee_register *y, int bits, int is_unzip) {
    ee_register inputs[2] = {*x, *y}, outputs[2];
    int lane_bytes = bits / 8;
    EE_FOR_EACH_LANE(bits) {
        for (int operand = 0; operand < 2; operand++) {
            int planar_offset = 16 * operand + lane * lane_bytes;
            int zipped_offset = (2 * lane + operand) * lane_bytes;
            memcpy((char *)outputs + (is_unzip ? planar_offset : zipped_offset),
                   (char *)inputs + (is_unzip ? zipped_offset : planar_offset), (size_t)lane_bytes);
        }
    }
    *x = outputs[0], *y = outputs[1];
}

/* Multiplies every lane of x by lane `y_lane` of y, or by the same lane of y if that is -1. */
EE_INLINE void ee_accumulate_qacc(simd_unit *unit, int type, int x, int y, int y_lane) {
    ee_register a = unit->q[x], b = unit->q[y];
    EE_FOR_EACH_LANE(type) {
        int64_t product = (int64_t)ee_get_lane(&a, type, lane) *
                          ee_get_lane(&b, type, y_lane < 0 ? lane : y_lane);
        unit->qacc[lane] = ee_saturate_value(unit->qacc[lane] + product, type == ee_s8 ? 20 : 40);
    }
}

EE_INLINE void ee_accumulate_accx(simd_unit *unit, int type, int x, int y) {
    EE_FOR_EACH_LANE(type) {
        unit->accx +=
            (int64_t)ee_get_lane(&unit->q[x], type, lane) * ee_get_lane(&unit->q[y], type, lane);
    }
}

EE_INLINE void ee_set_qacc(simd_unit *unit, int type, int x) {
    EE_FOR_EACH_LANE(type) unit->qacc[lane] = ee_get_lane(&unit->q[x], type, lane);
}

EE_INLINE void ee_load_qacc(simd_unit *unit, int type, const void *source) {
    ee_register loaded;
    memcpy(&loaded, ee_align_address(source, 16), 16);
    EE_FOR_EACH_LANE(type) unit->qacc[lane] = ee_get_lane(&loaded, type, lane);
}

EE_INLINE void ee_narrow_qacc(simd_unit *unit, int type, int q, int bits) {
    EE_FOR_EACH_LANE(type) {
        ee_set_lane(&unit->q[q], type, lane,
                    ee_saturate_value(unit->qacc[lane] >>= bits & (type == ee_s8 ? 31 : 63), type));
    }
}

/* Loads or stores `byte_count` bytes of one half of QACC, from byte `offset` of its packed form.
 * Its eight 20-bit `lanes` are packed from the lowest bit up, so that two fill five bytes. */
static inline void ee_transfer_qacc(int64_t *lanes, int offset, uintptr_t byte_count,
                                    const void *memory, int is_load) {
    uint8_t packed[20];
    for (int pair = 0; pair < 4; pair++) {
        uint64_t bits = ((uint64_t)lanes[2 * pair] & 0xfffff) | (uint64_t)lanes[2 * pair + 1] << 20;
        memcpy(packed + 5 * pair, &bits, 5);
    }
    if (!is_load) {
        memcpy(ee_align_address(memory, byte_count), packed + offset, byte_count);
        return;
    }
    memcpy(packed + offset, ee_align_address(memory, byte_count), byte_count);
    for (int pair = 0; pair < 4; pair++) {
        uint64_t bits = 0;
        memcpy(&bits, packed + 5 * pair, 5);
        lanes[2 * pair] = (int64_t)(bits << 44) >> 44;
        lanes[2 * pair + 1] = (int64_t)(bits << 24) >> 44;
    }
}

#define EE_LOAD(r, pointer, step) \
    (memcpy(&unit->q[r], ee_align_address(pointer, 16), 16), EE_ADVANCE(pointer, step))
#define EE_STORE(r, pointer, step) \
    (memcpy(ee_align_address(pointer, 16), &unit->q[r], 16), EE_ADVANCE(pointer, step))
#define EE_LOAD_STRIDED EE_LOAD
#define EE_STORE_STRIDED EE_STORE
#define EE_BROADCAST(bits, r, pointer, step) \
    (ee_broadcast_value(&unit->q[r], bits, pointer), EE_ADVANCE(pointer, step))
#define EE_ZERO(r) memset(&unit->q[r], 0, 16)

#define EE_SET_OFFSET(bytes) (unit->offset = (bytes) & 15)
#define EE_LOAD_UNALIGNED(r, pointer, step) \
    (EE_SET_OFFSET((uintptr_t)(pointer)), EE_LOAD(r, pointer, step))
#define EE_EXTRACT(r, low, high) \
    (unit->q[r] = ee_extract_bytes(unit->q[low], unit->q[high], unit->offset))
#define EE_EXTRACT_LOAD(low, high, next, pointer, step) \
    (EE_EXTRACT(low, low, high), EE_LOAD(next, pointer, step))
#define EE_SHIFT_PAIR(low, high, bytes) ee_shift_pair(&unit->q[low], &unit->q[high], bytes)
#define EE_ZIP(bits, x, y) ee_zip_lanes(&unit->q[x], &unit->q[y], bits, 0)
#define EE_UNZIP(bits, x, y) ee_zip_lanes(&unit->q[x], &unit->q[y], bits, 1)

#define EE_SET_SHIFT(bits) (unit->shift = (bits))
#define EE_NOT(r, x) ee_invert_bits(unit, r, x)
#define EE_AND(r, x, y) ee_map_lanes(unit, EE_OP_AND, ee_s32, r, x, y)
#define EE_OR(r, x, y) ee_map_lanes(unit, EE_OP_OR, ee_s32, r, x, y)
#define EE_ADD(type, r, x, y) ee_map_lanes(unit, EE_OP_ADD, ee_##type, r, x, y)
#define EE_SUBTRACT(type, r, x, y) ee_map_lanes(unit, EE_OP_SUBTRACT, ee_##type, r, x, y)
#define EE_MULTIPLY(type, r, x, y) ee_map_lanes(unit, EE_OP_MULTIPLY, ee_##type, r, x, y)
#define EE_MAX(type, r, x, y) ee_map_lanes(unit, EE_OP_MAX, ee_##type, r, x, y)
#define EE_MIN(type, r, x, y) ee_map_lanes(unit, EE_OP_MIN, ee_##type, r, x, y)
#define EE_LESS(type, r, x, y) ee_map_lanes(unit, EE_OP_LESS, ee_##type, r, x, y)
#define EE_EQUAL(type, r, x, y) ee_map_lanes(unit, EE_OP_EQUAL, ee_##type, r, x, y)
#define EE_ADD_LOAD(type, r, x, y, next, pointer) \
    (EE_ADD(type, r, x, y), EE_LOAD(next, pointer, 16))
#define EE_SUBTRACT_LOAD(type, r, x, y, next, pointer) \
    (EE_SUBTRACT(type, r, x, y), EE_LOAD(next, pointer, 16))
#define EE_MULTIPLY_LOAD(type, r, x, y, next, pointer) \
    (EE_MULTIPLY(type, r, x, y), EE_LOAD(next, pointer, 16))
#define EE_ADD_STORE(type, r, x, y, stored, pointer) \
    (EE_STORE(stored, pointer, 16), EE_ADD(type, r, x, y))
#define EE_SUBTRACT_STORE(type, r, x, y, stored, pointer) \
    (EE_STORE(stored, pointer, 16), EE_SUBTRACT(type, r, x, y))
#define EE_SHIFT_32(r, x) ee_map_lanes(unit, EE_OP_SHIFT, ee_s32, r, x, x)

#define EE_ZERO_ACCX() (unit->accx = 0)
#define EE_DOT(type, x, y) ee_accumulate_accx(unit, ee_##type, x, y)
#define EE_DOT_LOAD(type, x, y, next, pointer, step) \
    (EE_DOT(type, x, y), EE_LOAD(next, pointer, step))
#define EE_SHIFT_ACCX(result, bits) \
    ((result) = (int32_t)ee_saturate_value(unit->accx >>= (bits), 32))
#define EE_READ_ACCX(result) ((result) = (int32_t)unit->accx)
#define EE_WRITE_ACCX(value) (unit->accx = (unit->accx & ~(int64_t)UINT32_MAX) | (uint32_t)(value))

#define EE_ZERO_QACC() memset(unit->qacc, 0, sizeof unit->qacc)
#define EE_SET_QACC(type, x) ee_set_qacc(unit, ee_##type, x)
#define EE_LOAD_QACC(type, pointer, step) \
    (ee_load_qacc(unit, ee_##type, pointer), EE_ADVANCE(pointer, step))
#define EE_MAC(type, x, y) ee_accumulate_qacc(unit, ee_##type, x, y, -1)
#define EE_MAC_LOAD(type, x, y, next, pointer, step) \
    (EE_MAC(type, x, y), EE_LOAD(next, pointer, step))
#define EE_MAC_LOAD_STRIDED EE_MAC_LOAD
#define EE_MAC_LANE_LOAD(type, x, y, lane, next, pointer) \
    (ee_accumulate_qacc(unit, ee_##type, x, y, lane), EE_LOAD(next, pointer, 16))
#define EE_MAC_VECTORS(is_aligned, x, spare, even, odd, inputs, weights, count) \
    for (int32_t iteration = count; iteration > 0; iteration--) {               \
        EE_LOAD_UNALIGNED(x, inputs, 16);                                       \
        if (!(is_aligned)) EE_LOAD(spare, inputs, 0), EE_EXTRACT(x, x, spare);  \
        for (int index = 0; index < 16; index++) {                              \
            int r = index % 2 ? odd : even;                                     \
            EE_MAC_LANE_LOAD(s8, r, x, index, r, weights);                      \
        }                                                                       \
    }
#define EE_NARROW(type, r, bits) ee_narrow_qacc(unit, ee_##type, r, bits)

#define EE_TRANSFER_QACC(half, offset, byte_count, pointer, step, is_load)                \
    (ee_transfer_qacc(unit->qacc + ee_half_##half, offset, byte_count, pointer, is_load), \
     EE_ADVANCE(pointer, step))
#define EE_STORE_HEAD(half, pointer, step) EE_TRANSFER_QACC(half, 0, 16, pointer, step, 0)
#define EE_STORE_TAIL(half, pointer, step) EE_TRANSFER_QACC(half, 16, 4, pointer, step, 0)
#define EE_LOAD_HEAD(half, pointer, step) EE_TRANSFER_QACC(half, 0, 16, pointer, step, 1)
#define EE_LOAD_TAIL(half, pointer, step) EE_TRANSFER_QACC(half, 16, 4, pointer, step, 1)

#endif
