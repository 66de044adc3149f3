/* Access to the partition `learned` of partitions.csv. */
#include "device.h"
#include "esp_partition.h"

static const esp_partition_t *partition;

static bool find_partition(void) {
    if (!partition) {
        partition =
            esp_partition_find_first(ESP_PARTITION_TYPE_DATA, ESP_PARTITION_SUBTYPE_ANY, "learned");
    }
    return partition;
}

bool device_erase(uint32_t offset, size_t byte_count) {
    return find_partition() && esp_partition_erase_range(partition, offset, byte_count) == ESP_OK;
}

bool device_write(uint32_t offset, const void *bytes, size_t byte_count) {
    return find_partition() && esp_partition_write(partition, offset, bytes, byte_count) == ESP_OK;
}

bool device_read(uint32_t offset, void *bytes, size_t byte_count) {
    return find_partition() && esp_partition_read(partition, offset, bytes, byte_count) == ESP_OK;
}
