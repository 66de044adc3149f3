/* A value in flash that survives a power loss. It has two slots, and a save overwrites the one that
 * does not hold the newest valid copy. The header is written last, so a torn write is ignored. */
#ifndef FLASH_STORE_H
#define FLASH_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The stored format: little-endian, at the start of a slot, and followed by the content. */
typedef struct {
    uint32_t magic, version, sequence_number, content_bytes;
    uint32_t crc; /* CRC-32 of the four words above and then the content */
} store_header;

typedef struct {
    uint32_t offset, slot_bytes; /* multiples of DEVICE_SECTOR_BYTES */
    uint32_t version;            /* of the content's format */
} flash_store;

typedef enum {
    STORE_LOADED,
    STORE_EMPTY,
    STORE_RECOVERED,    /* loaded, but the other copy is corrupt and may have been newer */
    STORE_CORRUPT,      /* not loaded */
    STORE_INCOMPATIBLE, /* not loaded, because it has another version or is too large */
    STORE_UNREADABLE,   /* not loaded, because a read failed; the copies may be intact */
} store_result;

/* `*byte_count` is the capacity of `content` on entry, and the number of bytes loaded on return. */
store_result store_load_content(const flash_store *store, void *content, size_t *byte_count);

/* Returns true once the new copy has been read back and verified. The previous copy is always kept.
 * The header and `byte_count` bytes must fit in a slot. Nothing is erased if a read fails. */
bool store_save_content(const flash_store *store, const void *content, size_t byte_count);

#endif
