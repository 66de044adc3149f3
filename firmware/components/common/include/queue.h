/* A lock-free FIFO queue for one producer task and one consumer task. No function blocks. */
#ifndef QUEUE_H
#define QUEUE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common_macros.h"

typedef struct {
    void *items; /* [capacity][item_bytes] */
    uint32_t item_bytes;
    uint32_t capacity;              /* a power of two */
    uint32_t push_count, pop_count; /* both wrap */
} queue;

/* Initializes a queue that stores its items in `array`, whose length must be a power of two.
 * The counters start just below UINT32_MAX, so that every run exercises their wraparound. */
#define QUEUE_INITIALIZER(array) \
    {array, sizeof *(array), ARRAY_LENGTH(array), UINT32_MAX - 2, UINT32_MAX - 2}

static inline uint32_t queue_get_length(queue *fifo) {
    return LOAD_ACQUIRE(fifo->push_count) - LOAD_ACQUIRE(fifo->pop_count);
}

static inline void *queue_get_slot(queue *fifo, uint32_t counter) {
    return (char *)fifo->items + counter % fifo->capacity * fifo->item_bytes;
}

/* Appends a copy of `item`. Returns false if the queue is full. */
static inline bool queue_push_item(queue *fifo, const void *item) {
    if (queue_get_length(fifo) == fifo->capacity) return false;
    memcpy(queue_get_slot(fifo, fifo->push_count), item, fifo->item_bytes);
    STORE_RELEASE(fifo->push_count, fifo->push_count + 1);
    return true;
}

/* Returns the oldest item, which is valid until it is popped, or NULL if the queue is empty. */
static inline void *queue_peek_item(queue *fifo) {
    return queue_get_length(fifo) ? queue_get_slot(fifo, fifo->pop_count) : NULL;
}

/* Removes the oldest item. The queue must not be empty. */
static inline void queue_pop_item(queue *fifo) {
    STORE_RELEASE(fifo->pop_count, fifo->pop_count + 1);
}

#endif
