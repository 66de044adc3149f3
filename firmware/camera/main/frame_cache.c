#include "frame_cache.h"

#include <stdlib.h>

#include "board.h"

static learner_example *examples; /* a ring buffer on the heap, which includes PSRAM */
static uint32_t first_frame_id;   /* random, so that an ID from an earlier boot is not found */
static uint32_t frame_count;

bool frame_cache_allocate_entries(void) {
    first_frame_id = board_random();
    return (examples = malloc(FRAME_CACHE_CAPACITY * sizeof *examples));
}

uint32_t frame_cache_add_example(const learner_example *example) {
    examples[frame_count % FRAME_CACHE_CAPACITY] = *example;
    return first_frame_id + frame_count++;
}

const learner_example *frame_cache_find_example(uint32_t frame_id) {
    uint32_t index = frame_id - first_frame_id;
    bool is_cached = index < frame_count && frame_count - index <= FRAME_CACHE_CAPACITY;
    return is_cached ? &examples[index % FRAME_CACHE_CAPACITY] : NULL;
}
