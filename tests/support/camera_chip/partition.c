/* esp_partition, on NOR flash that is the memory-mapped file `flash`.
 *
 * Each of these faults takes effect after its number of bytes has been erased or written:
 *   flash_error       The operation stops there and returns an error, as all later ones do.
 *   flash_worn        The same, but the operations report success.
 *   flash_power_loss  The process exits.
 * With flash_read_error, one read fails after that number of reads. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"
#include "simulation.h"

struct esp_partition {
    uint8_t *bytes;
};

const esp_partition_t *esp_partition_find_first(int type, int subtype, const char *label) {
    static esp_partition_t partition;
    if (strcmp(label, "learned") || fault_get_result(__func__)) return NULL;
    int file = open("flash", O_RDWR);
    partition.bytes = mmap(NULL, DEVICE_FLASH_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert(partition.bytes != MAP_FAILED);
    return &partition;
}

/* ESP-IDF returns an error for a range outside the partition, which here is always a bug. */
static uint8_t *get_range(const esp_partition_t *partition, size_t offset, size_t size) {
    assert(offset <= DEVICE_FLASH_BYTES && size <= DEVICE_FLASH_BYTES - offset);
    return partition->bytes + offset;
}

/* Erases `range` if `bytes` is NULL. */
static esp_err_t modify_range(uint8_t *range, const uint8_t *bytes, size_t size) {
    bool has_power = fault_consume_limit("flash_power_loss", &size);
    bool is_complete = fault_consume_limit("flash_error", &size);
    fault_consume_limit("flash_worn", &size);
    for (size_t i = 0; i < size; i++) range[i] = bytes ? range[i] & bytes[i] : 0xFF;
    if (!has_power) _exit(0);
    return is_complete ? ESP_OK : ESP_ERR_TIMEOUT;
}

esp_err_t esp_partition_erase_range(const esp_partition_t *partition, size_t offset, size_t size) {
    assert(offset % DEVICE_SECTOR_BYTES == 0 && size % DEVICE_SECTOR_BYTES == 0);
    return modify_range(get_range(partition, offset, size), NULL, size);
}

esp_err_t esp_partition_write(const esp_partition_t *partition, size_t offset, const void *bytes,
                              size_t size) {
    return modify_range(get_range(partition, offset, size), bytes, size);
}

esp_err_t esp_partition_read(const esp_partition_t *partition, size_t offset, void *bytes,
                             size_t size) {
    if (!fault_consume_limit("flash_read_error", &(size_t){1})) {
        remove("faults/flash_read_error");
        return ESP_ERR_TIMEOUT;
    }
    memcpy(bytes, get_range(partition, offset, size), size);
    return ESP_OK;
}
