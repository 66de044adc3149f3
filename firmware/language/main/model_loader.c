#include "model_loader.h"

#include <string.h>

#include "console.h"

typedef struct {
    const char *name;
    size_t byte_count;
    void *address; /* NULL until allocated */
    memory_region region;
} memory_block;

static const char *const REGION_NAMES[] = {
    [INTERNAL_RAM] = "internal RAM", [PSRAM] = "PSRAM", [FLASH] = "flash"};

language_generator *model_generator;
static memory_block weights = {.name = "model", .region = FLASH};
static memory_block state = {.name = "state"}, cache = {.name = "cache"};

/* Does nothing if `block` is empty, is already allocated or does not fit. */
static void try_allocate_block(memory_block *block, memory_region region, size_t reserved_bytes) {
    if (block->address || !block->byte_count) return;
    if (memory_get_free_bytes(region) < block->byte_count + reserved_bytes) return;
    if ((block->address = memory_allocate_block(region, block->byte_count))) block->region = region;
}

const char *model_load_file(const void *file, size_t max_file_bytes,
                            const size_t reserved_bytes[2]) {
    language_memory_requirements requirements;
    const char *error = language_validate_model(file, max_file_bytes, &requirements);
    if (error) return error;
    weights.byte_count = requirements.file_bytes;
    state.byte_count = requirements.state_bytes;
    cache.byte_count = requirements.cache_bytes;

    /* In internal RAM the weights go first, because only one free block is large enough. In PSRAM
     * they go last, because only they can stay in flash. */
    try_allocate_block(&weights, INTERNAL_RAM, reserved_bytes[INTERNAL_RAM] + state.byte_count);
    for (memory_region region = INTERNAL_RAM; region <= PSRAM; region++) {
        try_allocate_block(&state, region, reserved_bytes[region]);
        try_allocate_block(&cache, region, reserved_bytes[region]);
    }
    if (!state.address || (cache.byte_count && !cache.address)) {
        return "out of memory: the model's state and cache do not fit in internal RAM and PSRAM";
    }
    try_allocate_block(&weights, PSRAM, reserved_bytes[PSRAM]);

    if (weights.address) file = memcpy(weights.address, file, weights.byte_count);
    model_generator = language_init_generator(file, state.address, cache.address);
    return NULL;
}

static void print_block(const memory_block *block) {
    if (!block->byte_count) return;
    console_print_line("%s: %lu bytes in %s", block->name, (unsigned long)block->byte_count,
                       REGION_NAMES[block->region]);
}

void model_print_report(void) {
    print_block(&weights);
    print_block(&state);
    print_block(&cache);
    console_print_line(language_uses_simd(model_generator)
                           ? "scores match the PC's with the vector kernels"
                           : "warning: scores match the PC's only with the portable kernels");
}
