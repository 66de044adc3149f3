#include "sensors/sample_ring_buffer.h"

#include <stdlib.h>
#include <string.h>

#include "common_macros.h"

bool sample_ring_allocate_buffer(sample_ring_buffer *buffer, const tinyml_sensor *sensor,
                                 uint32_t duration_ms) {
    if (buffer->samples) return true;
    uint32_t capacity = 1;
    while (capacity < sensor_count_samples(sensor, duration_ms)) capacity *= 2;
    int16_t *samples = calloc(capacity, sensor->channels * sizeof *samples);
    *buffer = (sample_ring_buffer){sensor, samples, capacity, 0 - 2 * capacity, 0};
    return samples;
}

/* Points `*span` at `position`, and returns how many of `max_count` samples precede the wrap. */
static uint32_t locate_span(const sample_ring_buffer *buffer, uint32_t position, uint32_t max_count,
                            int16_t **span) {
    uint32_t index = position % buffer->capacity;
    *span = buffer->samples + index * buffer->sensor->channels;
    return max_count < buffer->capacity - index ? max_count : buffer->capacity - index;
}

void sample_ring_write_block(sample_ring_buffer *buffer, const board_block *block) {
    if (!buffer->samples) return;
    uint32_t start = buffer->end, sample_count = (uint32_t)block->count;
    uint32_t channel_count = buffer->sensor->channels;
    /* `end` advances before the copy, so that a concurrent reader detects the overwrite. */
    STORE_RELEASE(buffer->end, start + sample_count);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (uint32_t offset = 0, length; offset < sample_count; offset += length) {
        int16_t *span;
        length = locate_span(buffer, start + offset, sample_count - offset, &span);
        const int16_t *source = block->samples + offset * channel_count;
        memcpy(span, source, length * channel_count * sizeof *span);
    }
    buffer->contiguous_count = (block->lost ? 0 : buffer->contiguous_count) + sample_count;
    if (buffer->contiguous_count > buffer->capacity) buffer->contiguous_count = buffer->capacity;
}

bool sample_ring_read_samples(const sample_ring_buffer *buffer, uint32_t start,
                              uint32_t sample_count, int16_t *samples) {
    uint32_t channel_count = buffer->sensor->channels;
    for (uint32_t offset = 0, length; offset < sample_count; offset += length) {
        int16_t *span;
        length = locate_span(buffer, start + offset, sample_count - offset, &span);
        memcpy(samples + offset * channel_count, span, length * channel_count * sizeof *span);
    }
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    return LOAD_ACQUIRE(buffer->end) - start <= buffer->capacity;
}
