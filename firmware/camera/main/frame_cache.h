/* The examples of the frames that were last sent as images, so that a request can teach the frame
 * that its user saw. An example is 1/250 the size of its frame. */
#ifndef FRAME_CACHE_H
#define FRAME_CACHE_H

#include <stdbool.h>

#include "learner/features.h"

#define FRAME_CACHE_CAPACITY 32 /* 6 s of one page's images */

/* Call this first. Returns false if memory is exhausted. */
bool frame_cache_allocate_entries(void);

/* Returns the frame's ID. The oldest entry is evicted if the cache is full. */
uint32_t frame_cache_add_example(const learner_example *example);

/* Returns NULL if the frame was evicted, or `frame_id` was not issued since this boot. */
const learner_example *frame_cache_find_example(uint32_t frame_id);

#endif
