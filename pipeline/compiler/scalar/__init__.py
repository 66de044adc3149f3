"""Operators that have no SIMD kernel, for which the compiler generates a C function."""
