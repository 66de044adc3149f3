/* Macros for arrays, and for variables that two tasks share. */
#ifndef COMMON_MACROS_H
#define COMMON_MACROS_H

#define ARRAY_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

/* Writes that precede a STORE_RELEASE are visible after the LOAD_ACQUIRE that reads its value. */
#define STORE_RELEASE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define LOAD_ACQUIRE(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)

#endif
