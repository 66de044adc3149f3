/* CRC-32, compatible with zlib's crc32(). */
#ifndef CRC32_H
#define CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Returns `crc` extended over `byte_count` more bytes. Pass 0 as `crc` to start a checksum. */
uint32_t crc32_add_bytes(uint32_t crc, const void *bytes, size_t byte_count);

#endif
