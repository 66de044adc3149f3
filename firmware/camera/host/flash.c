/* The simulated flash is a memory-mapped file, so that writes persist if the process is killed. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform.h"

static uint8_t *flash;

const char *flash_map_file(void) {
    int file = open(options.flash_path, O_RDWR | O_CREAT, 0600); /* It holds the Wi-Fi password. */
    if (file < 0) return "cannot open the --flash file";
    if (lockf(file, F_TLOCK, 0)) return "the --flash file is locked by another camera process";
    off_t file_bytes = lseek(file, 0, SEEK_END);
    if (file_bytes && file_bytes != DEVICE_FLASH_BYTES) {
        return "the --flash file is not a flash image: expected an empty file or one of 448 KiB";
    }
    if (ftruncate(file, DEVICE_FLASH_BYTES)) return "cannot write the --flash file";
    flash = mmap(NULL, DEVICE_FLASH_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (flash == MAP_FAILED) return "cannot memory-map the --flash file";
    if (!file_bytes) device_erase(0, DEVICE_FLASH_BYTES);
    return NULL;
}

bool device_erase(uint32_t offset, size_t byte_count) {
    return memset(flash + offset, 0xFF, byte_count);
}

bool device_write(uint32_t offset, const void *bytes, size_t byte_count) {
    for (size_t i = 0; i < byte_count; i++) flash[offset + i] &= ((const uint8_t *)bytes)[i];
    return true;
}

bool device_read(uint32_t offset, void *bytes, size_t byte_count) {
    return memcpy(bytes, flash + offset, byte_count);
}
