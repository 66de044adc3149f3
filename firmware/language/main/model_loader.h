/* Loads the language model into the fastest memory that can hold it. */
#ifndef MODEL_LOADER_H
#define MODEL_LOADER_H

#include "language.h"

#define MEMORY_ALIGNMENT 16

typedef enum { INTERNAL_RAM, PSRAM, FLASH } memory_region;

/* The platform implements these for INTERNAL_RAM and PSRAM. A block is aligned to MEMORY_ALIGNMENT
 * and is never freed. A failed allocation returns NULL. */
size_t memory_get_free_bytes(memory_region region);
void *memory_allocate_block(memory_region region, size_t byte_count);

/* Valid after model_load_file() has succeeded. */
extern language_generator *model_generator;

/* Validates the model, allocates its memory and initializes `model_generator`.
 *
 * file            model.bin, aligned to MEMORY_ALIGNMENT. It must stay valid, because the weights
 *                 are read from it if no RAM can hold a copy.
 * max_file_bytes  the number of readable bytes at `file`
 * reserved_bytes  [INTERNAL_RAM], [PSRAM]: memory to leave free
 *
 * Returns an error message, or NULL on success. */
const char *model_load_file(const void *file, size_t max_file_bytes,
                            const size_t reserved_bytes[2]);

/* Prints the size and region of each allocation, and which kernels passed the self-test. */
void model_print_report(void);

#endif
