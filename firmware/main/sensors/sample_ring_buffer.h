/* The most recent samples of a sensor. One task writes, and another may read concurrently. */
#ifndef SAMPLE_RING_BUFFER_H
#define SAMPLE_RING_BUFFER_H

#include "board.h"

/* Positions count samples, and wrap at 2^32. */
typedef struct {
    const tinyml_sensor *sensor;
    int16_t *samples;          /* [capacity][channels], or NULL until it is allocated */
    uint32_t capacity;         /* a power of two */
    uint32_t end;              /* the position after the newest sample */
    uint32_t contiguous_count; /* samples since the last gap, up to `capacity` */
} sample_ring_buffer;

/* Allocates a zero-initialized `buffer` for at least `duration_ms` of signal. Later calls keep the
 * first allocation. Returns false if out of memory. */
bool sample_ring_allocate_buffer(sample_ring_buffer *buffer, const tinyml_sensor *sensor,
                                 uint32_t duration_ms);

/* Appends the samples of `block`. Does nothing if `buffer` is not allocated. */
void sample_ring_write_block(sample_ring_buffer *buffer, const board_block *block);

/* Copies written samples, from position `start`, to `samples` [sample_count][channels].
 * Returns false if any of them has been overwritten. */
bool sample_ring_read_samples(const sample_ring_buffer *buffer, uint32_t start,
                              uint32_t sample_count, int16_t *samples);

/* Returns the number of whole samples in `duration_ms`. */
static inline uint32_t sensor_count_samples(const tinyml_sensor *sensor, uint32_t duration_ms) {
    return (uint32_t)((uint64_t)duration_ms * sensor->rate_hz / 1000);
}

#endif
