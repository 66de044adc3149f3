#include "crc32.h"

uint32_t crc32_add_bytes(uint32_t crc, const void *bytes, size_t byte_count) {
    crc = ~crc;
    for (size_t i = 0; i < byte_count; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    return ~crc;
}
