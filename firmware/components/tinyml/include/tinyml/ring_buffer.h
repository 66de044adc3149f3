/* A ring buffer of the most recent columns of a streaming tensor. */
#ifndef TINYML_RING_BUFFER_H
#define TINYML_RING_BUFFER_H

#include <stdint.h>

typedef struct {
    int8_t *data; /* [column_count][column_bytes] */
    int32_t column_bytes;
    uint16_t column_count;
    uint16_t newest_index;
} tinyml_ring_buffer;

/* Returns the column that was pushed `age` columns ago. Requires 0 <= age < column_count. */
static inline const int8_t *tinyml_ring_get_column(const tinyml_ring_buffer *ring, int age) {
    int index = ring->newest_index - age;
    return ring->data + (index < 0 ? index + ring->column_count : index) * ring->column_bytes;
}

/* Makes the oldest column the newest, and returns it for the caller to overwrite. */
static inline int8_t *tinyml_ring_push_column(tinyml_ring_buffer *ring) {
    if (++ring->newest_index == ring->column_count) ring->newest_index = 0;
    return ring->data + ring->newest_index * ring->column_bytes;
}

#endif
