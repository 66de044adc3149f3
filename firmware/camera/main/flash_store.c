#include "flash_store.h"

#include "crc32.h"
#include "device.h"

#define MAGIC 0x4D41434Cu /* "LCAM" */
#define ERASED_WORD 0xFFFFFFFFu

typedef struct {
    uint32_t offset;
    store_header header;
    bool is_valid;
} store_slot;

static uint32_t compute_header_crc(const store_header *header) {
    return crc32_add_bytes(0, header, offsetof(store_header, crc));
}

/* Reads `slot->header`, and sets `slot->is_valid` to whether its magic number, size and CRC are
 * valid. Returns false if a read fails. */
static bool read_slot(const flash_store *store, store_slot *slot) {
    store_header *header = &slot->header;
    slot->is_valid = false;
    if (!device_read(slot->offset, header, sizeof *header)) return false;
    if (header->magic != MAGIC || header->content_bytes > store->slot_bytes - sizeof *header) {
        return true;
    }
    uint32_t crc = compute_header_crc(header);
    uint8_t chunk[256];
    for (uint32_t offset = 0; offset < header->content_bytes; offset += sizeof chunk) {
        size_t chunk_bytes = header->content_bytes - offset;
        if (chunk_bytes > sizeof chunk) chunk_bytes = sizeof chunk;
        if (!device_read(slot->offset + sizeof *header + offset, chunk, chunk_bytes)) return false;
        crc = crc32_add_bytes(crc, chunk, chunk_bytes);
    }
    slot->is_valid = crc == header->crc;
    return true;
}

/* If neither slot is valid, `spare` is the first, so that it is written first. Returns false
 * if a read fails, since the unread slot may be the newest. */
static bool scan_slots(const flash_store *store, store_slot *newest, store_slot *spare) {
    store_slot first = {.offset = store->offset};
    store_slot second = {.offset = store->offset + store->slot_bytes};
    if (!read_slot(store, &first) || !read_slot(store, &second)) return false;
    bool is_second_newer =
        second.is_valid && second.header.sequence_number > first.header.sequence_number;
    bool is_first_newest = first.is_valid && !is_second_newer;
    *newest = is_first_newest ? first : second;
    *spare = is_first_newest ? second : first;
    return true;
}

static bool is_corrupt(const store_slot *slot) {
    return !slot->is_valid && slot->header.crc != ERASED_WORD;
}

store_result store_load_content(const flash_store *store, void *content, size_t *byte_count) {
    store_slot newest, spare;
    size_t capacity = *byte_count;
    *byte_count = 0;
    if (!scan_slots(store, &newest, &spare)) return STORE_UNREADABLE;
    size_t content_bytes = newest.header.content_bytes;
    bool has_corrupt_slot = is_corrupt(&newest) || is_corrupt(&spare);
    if (!newest.is_valid) return has_corrupt_slot ? STORE_CORRUPT : STORE_EMPTY;
    if (newest.header.version != store->version || content_bytes > capacity) {
        return STORE_INCOMPATIBLE;
    }
    if (!device_read(newest.offset + sizeof newest.header, content, content_bytes)) {
        return STORE_UNREADABLE;
    }
    *byte_count = content_bytes;
    return has_corrupt_slot ? STORE_RECOVERED : STORE_LOADED;
}

bool store_save_content(const flash_store *store, const void *content, size_t byte_count) {
    store_slot newest, spare;
    if (!scan_slots(store, &newest, &spare)) return false;
    uint32_t sequence_number = newest.is_valid ? newest.header.sequence_number + 1 : 0;
    store_header header = {MAGIC, store->version, sequence_number, (uint32_t)byte_count, 0};
    header.crc = crc32_add_bytes(compute_header_crc(&header), content, byte_count);

    size_t total_bytes = sizeof header + byte_count;
    size_t sector_count = (total_bytes + DEVICE_SECTOR_BYTES - 1) / DEVICE_SECTOR_BYTES;
    return total_bytes <= store->slot_bytes &&
           device_erase(spare.offset, sector_count * DEVICE_SECTOR_BYTES) &&
           device_write(spare.offset + sizeof header, content, byte_count) &&
           device_write(spare.offset, &header, sizeof header) && read_slot(store, &spare) &&
           spare.is_valid && spare.header.crc == header.crc;
}
