/* The alignment that SIMD loads require, and the memory section that avoids stalls. */
#ifndef TINYML_PLACEMENT_H
#define TINYML_PLACEMENT_H

#define TINYML_LANES 16 /* bytes in a SIMD register */
#define TINYML_ALIGNED __attribute__((aligned(TINYML_LANES)))

/* Marks constants that are read at every step. Internal RAM has no flash cache misses. */
#ifdef TINYML_CONSTANTS_IN_RAM
#define TINYML_HOT __attribute__((section(".dram1.tinyml")))
#else
#define TINYML_HOT
#endif

#endif
