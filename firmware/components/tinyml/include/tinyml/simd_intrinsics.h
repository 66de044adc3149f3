/* The ESP32-S3's SIMD instructions, `ee.*`, as one macro each. On other chips simd_emulation.h
 * implements the macros in C, so that the same kernels run on the host under sanitizers.
 *
 * A function that uses them starts with DECLARE_SIMD_UNIT, or receives its caller's `unit`.
 * The eight registers are numbered by constants, 0 to 7. `type` is a lane type: s8, s16, u16, s32.
 * A memory access ignores the low bits of `pointer`, and then increments it: by a constant `step`,
 * by a variable `stride`, or else by 16 bytes. A fused load into register `next` takes effect after
 * the operation. A fused store writes register `stored` as it was before the operation.
 * The core stalls for a cycle if an instruction uses a register that the previous one loaded. */
#ifndef TINYML_SIMD_INTRINSICS_H
#define TINYML_SIMD_INTRINSICS_H

#include <stdint.h>

/* Unlike +=, this may leave the bounds of an array. */
#define EE_ADVANCE(pointer, step) \
    ((pointer) = (void *)((uintptr_t)(pointer) + (uintptr_t)(intptr_t)(step)))

#ifndef TINYML_ESP32S3
#include "tinyml/simd_emulation.h"
#else

typedef struct simd_unit simd_unit;
#define DECLARE_SIMD_UNIT simd_unit *const unit = 0

/* GCC does not model these registers, so only the order of volatile statements protects them. */
#define EE_ASM(text, ...) __extension__({ (void)unit; __asm__ volatile(text : : __VA_ARGS__); })
#define EE_ASM_MEMORY(text, pointer, ...) \
    __extension__({ (void)unit; __asm__ volatile(text : "+r"(pointer) : __VA_ARGS__ : "memory"); })

#define EE_LOAD(q, pointer, step) \
    EE_ASM_MEMORY("ee.vld.128.ip q%1, %0, %2", pointer, "i"(q), "i"(step))
#define EE_LOAD_STRIDED(q, pointer, stride) \
    EE_ASM_MEMORY("ee.vld.128.xp q%1, %0, %2", pointer, "i"(q), "r"(stride))
#define EE_STORE(q, pointer, step) \
    EE_ASM_MEMORY("ee.vst.128.ip q%1, %0, %2", pointer, "i"(q), "i"(step))
#define EE_STORE_STRIDED(q, pointer, stride) \
    EE_ASM_MEMORY("ee.vst.128.xp q%1, %0, %2", pointer, "i"(q), "r"(stride))
/* Loads one value of 8, 16 or 32 bits into every lane. */
#define EE_BROADCAST(bits, q, pointer, step) \
    EE_ASM_MEMORY("ee.vldbc." #bits ".ip q%1, %0, %2", pointer, "i"(q), "i"(step))
#define EE_ZERO(q) EE_ASM("ee.zero.q q%0", "i"(q))

/* EE_EXTRACT takes 16 bytes from the concatenation of two registers, at a byte offset. The offset
 * comes from EE_SET_OFFSET, or is the low address bits that EE_LOAD_UNALIGNED ignored.
 * EE_EXTRACT_LOAD extracts into `low`. EE_SHIFT_PAIR shifts both registers right by a constant. */
#define EE_SET_OFFSET(bytes) EE_ASM("wur.sar_byte %0", "r"(bytes))
#define EE_LOAD_UNALIGNED(q, pointer, step) \
    EE_ASM_MEMORY("ee.ld.128.usar.ip q%1, %0, %2", pointer, "i"(q), "i"(step))
#define EE_EXTRACT(q, low, high) EE_ASM("ee.src.q q%0, q%1, q%2", "i"(q), "i"(low), "i"(high))
#define EE_EXTRACT_LOAD(low, high, next, pointer, step)                                  \
    EE_ASM_MEMORY("ee.src.q.ld.ip q%1, %0, %2, q%3, q%4", pointer, "i"(next), "i"(step), \
                  "i"(low), "i"(high))
#define EE_SHIFT_PAIR(low, high, bytes) \
    EE_ASM("ee.srci.2q q%1, q%0, %2", "i"(low), "i"(high), "i"((bytes) - 1))

/* EE_ZIP interleaves the lanes of x and y in place, and EE_UNZIP is its inverse. */
#define EE_ZIP(bits, x, y) EE_ASM("ee.vzip." #bits " q%0, q%1", "i"(x), "i"(y))
#define EE_UNZIP(bits, x, y) EE_ASM("ee.vunzip." #bits " q%0, q%1", "i"(x), "i"(y))

/* Lane-wise operations. Sums saturate, and a true comparison gives -1. A product is shifted right
 * by the shift register and then truncated to its lane. GCC also writes that register, for a shift
 * by a variable, for any 64-bit shift, and possibly in a call: set it again after any of these. */
#define EE_SET_SHIFT(bits) EE_ASM("wsr.sar %0", "r"(bits))
#define EE_LANEWISE(op, q, x, y) EE_ASM("ee." op " q%0, q%1, q%2", "i"(q), "i"(x), "i"(y))
#define EE_LANEWISE_LOAD(op, q, x, y, next, pointer)                                      \
    EE_ASM_MEMORY("ee." op ".ld.incp q%1, %0, q%2, q%3, q%4", pointer, "i"(next), "i"(q), \
                  "i"(x), "i"(y))
#define EE_LANEWISE_STORE(op, q, x, y, stored, pointer)                                     \
    EE_ASM_MEMORY("ee." op ".st.incp q%1, %0, q%2, q%3, q%4", pointer, "i"(stored), "i"(q), \
                  "i"(x), "i"(y))
#define EE_NOT(q, x) EE_ASM("ee.notq q%0, q%1", "i"(q), "i"(x))
#define EE_AND(q, x, y) EE_LANEWISE("andq", q, x, y)
#define EE_OR(q, x, y) EE_LANEWISE("orq", q, x, y)
#define EE_ADD(type, q, x, y) EE_LANEWISE("vadds." #type, q, x, y)
#define EE_SUBTRACT(type, q, x, y) EE_LANEWISE("vsubs." #type, q, x, y)
#define EE_MULTIPLY(type, q, x, y) EE_LANEWISE("vmul." #type, q, x, y)
#define EE_MAX(type, q, x, y) EE_LANEWISE("vmax." #type, q, x, y)
#define EE_MIN(type, q, x, y) EE_LANEWISE("vmin." #type, q, x, y)
#define EE_LESS(type, q, x, y) EE_LANEWISE("vcmp.lt." #type, q, x, y)
#define EE_EQUAL(type, q, x, y) EE_LANEWISE("vcmp.eq." #type, q, x, y)
#define EE_ADD_LOAD(type, ...) EE_LANEWISE_LOAD("vadds." #type, __VA_ARGS__)
#define EE_SUBTRACT_LOAD(type, ...) EE_LANEWISE_LOAD("vsubs." #type, __VA_ARGS__)
#define EE_MULTIPLY_LOAD(type, ...) EE_LANEWISE_LOAD("vmul." #type, __VA_ARGS__)
#define EE_ADD_STORE(type, ...) EE_LANEWISE_STORE("vadds." #type, __VA_ARGS__)
#define EE_SUBTRACT_STORE(type, ...) EE_LANEWISE_STORE("vsubs." #type, __VA_ARGS__)
#define EE_SHIFT_32(q, x) EE_ASM("ee.vsr.32 q%0, q%1", "i"(q), "i"(x))

/* The ACCX register accumulates the products of all lanes. Reads and writes access 32 bits. */
#define EE_ZERO_ACCX() EE_ASM("ee.zero.accx", )
#define EE_DOT(type, x, y) EE_ASM("ee.vmulas." #type ".accx q%0, q%1", "i"(x), "i"(y))
#define EE_DOT_LOAD(type, x, y, next, pointer, step)                                          \
    EE_ASM_MEMORY("ee.vmulas." #type ".accx.ld.ip q%1, %0, %2, q%3, q%4", pointer, "i"(next), \
                  "i"(step), "i"(x), "i"(y))
#define EE_SHIFT_ACCX(result, bits) \
    __asm__ volatile("ee.srs.accx %0, %1, 0" : "=r"(result) : "r"(bits))
#define EE_READ_ACCX(result) __asm__ volatile("rur.accx_0 %0" : "=r"(result))
#define EE_WRITE_ACCX(value) EE_ASM("wur.accx_0 %0", "r"(value))

/* The QACC register has a saturating accumulator per lane: 16 of 20 bits, or 8 of 40 bits. */
#define EE_ZERO_QACC() EE_ASM("ee.zero.qacc", )
#define EE_SET_QACC(type, x) EE_ASM("ee.mov." #type ".qacc q%0", "i"(x))
#define EE_LOAD_QACC(type, pointer, step) \
    EE_ASM_MEMORY("ee.ldqa." #type ".128.ip %0, %1", pointer, "i"(step))
#define EE_MAC(type, x, y) EE_ASM("ee.vmulas." #type ".qacc q%0, q%1", "i"(x), "i"(y))
#define EE_MAC_LOAD(type, x, y, next, pointer, step)                                          \
    EE_ASM_MEMORY("ee.vmulas." #type ".qacc.ld.ip q%1, %0, %2, q%3, q%4", pointer, "i"(next), \
                  "i"(step), "i"(x), "i"(y))
#define EE_MAC_LOAD_STRIDED(type, x, y, next, pointer, stride)                                \
    EE_ASM_MEMORY("ee.vmulas." #type ".qacc.ld.xp q%1, %0, %2, q%3, q%4", pointer, "i"(next), \
                  "r"(stride), "i"(x), "i"(y))
/* Multiplies every lane of x by one lane of y. */
#define EE_MAC_LANE_LOAD(type, x, y, lane, next, pointer)                                        \
    EE_ASM_MEMORY("ee.vsmulas." #type ".qacc.ld.incp q%1, %0, q%2, q%3, %4", pointer, "i"(next), \
                  "i"(x), "i"(y), "i"(lane))
/* Runs `count` times, which may be 0, in a loop without overhead. Each iteration loads a vector of
 * `inputs` into x, and multiplies each of its lanes by a vector of `weights`. Those are loaded two
 * ahead, into `even` and `odd`. If the inputs are not aligned, `spare` is overwritten. */
#define EE_MAC_VECTORS(is_aligned, x, spare, even, odd, inputs, weights, count)                 \
    __extension__({                                                                             \
        (void)unit;                                                                             \
        __asm__ volatile("loopnez %2, 1f\n"                                                     \
                         ".if %3\n ee.vld.128.ip q%4, %0, 16\n .else\n"                         \
                         "ee.ld.128.usar.ip q%4, %0, 16\n ee.ld.128.usar.ip q%5, %0, 0\n"       \
                         "ee.src.q q%4, q%4, q%5\n .endif\n"                                    \
                         ".irp lane, 0, 2, 4, 6, 8, 10, 12, 14\n"                               \
                         "ee.vsmulas.s8.qacc.ld.incp q%6, %1, q%6, q%4, \\lane\n"               \
                         "ee.vsmulas.s8.qacc.ld.incp q%7, %1, q%7, q%4, \\lane + 1\n .endr\n1:" \
                         : "+&r"(inputs), "+&r"(weights)                                        \
                         : "r"(count), "i"(is_aligned), "i"(x), "i"(spare), "i"(even), "i"(odd) \
                         : "memory");                                                           \
    })
/* Shifts the accumulators right in place, rounding down, and saturates them into q. */
#define EE_NARROW(type, q, bits) EE_ASM("ee.srcmb." #type ".qacc q%0, %1, 0", "i"(q), "r"(bits))

/* In memory each `half` of QACC, l or h, is 160 bits: a head of 128 and a tail of 32. */
#define EE_STORE_HEAD(half, pointer, step) \
    EE_ASM_MEMORY("ee.st.qacc_" #half ".l.128.ip %0, %1", pointer, "i"(step))
#define EE_STORE_TAIL(half, pointer, step) \
    EE_ASM_MEMORY("ee.st.qacc_" #half ".h.32.ip %0, %1", pointer, "i"(step))
#define EE_LOAD_HEAD(half, pointer, step) \
    EE_ASM_MEMORY("ee.ld.qacc_" #half ".l.128.ip %0, %1", pointer, "i"(step))
#define EE_LOAD_TAIL(half, pointer, step) \
    EE_ASM_MEMORY("ee.ld.qacc_" #half ".h.32.ip %0, %1", pointer, "i"(step))

#endif
#endif
