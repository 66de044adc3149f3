/* Tests the camera's flash store with a power loss at every byte of a save, and with every
 * single-bit error in a saved copy. Prints the number of power losses. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "device.h"
#include "flash_store.h"

#define SLOT_BYTES DEVICE_SECTOR_BYTES
#define UNLIMITED (-1)

static const flash_store STORE = {.offset = 0, .slot_bytes = SLOT_BYTES, .version = 1};
static uint8_t flash[2 * SLOT_BYTES];
static long bytes_until_power_loss = UNLIMITED;
static bool ignores_writes; /* Simulates worn flash: a write reports success and changes nothing. */

/* The byte at which the power fails is only partly changed. */
static bool set_byte(uint32_t offset, uint8_t value) {
    if (bytes_until_power_loss == 0) return false;
    bool is_torn = bytes_until_power_loss > 0 && --bytes_until_power_loss == 0;
    flash[offset] = is_torn ? (flash[offset] & 0x5A) | (value & 0xA5) : value;
    return !is_torn;
}

/* Erases the bytes in a scrambled order. */
bool device_erase(uint32_t offset, size_t byte_count) {
    assert(offset % SLOT_BYTES == 0 && byte_count % SLOT_BYTES == 0);
    for (size_t i = 0; i < byte_count; i++) {
        if (!set_byte(offset + (uint32_t)(i * 1237 % byte_count), 0xFF)) return false;
    }
    return true;
}

bool device_write(uint32_t offset, const void *bytes, size_t byte_count) {
    for (uint32_t i = 0; i < byte_count && !ignores_writes; i++) {
        if (!set_byte(offset + i, flash[offset + i] & ((const uint8_t *)bytes)[i])) return false;
    }
    return true;
}

bool device_read(uint32_t offset, void *bytes, size_t byte_count) {
    return memcpy(bytes, flash + offset, byte_count);
}

/* Revision n is 300 + n bytes of value n. Revision 0 is the empty store. */
static bool save_revision(int revision) {
    uint8_t content[SLOT_BYTES];
    memset(content, revision, sizeof content);
    return store_save_content(&STORE, content, 300 + (size_t)revision);
}

static bool save_with_power_loss(int revision, long byte_count) {
    bytes_until_power_loss = byte_count;
    bool is_saved = save_revision(revision);
    bytes_until_power_loss = UNLIMITED;
    return is_saved;
}

static int load_revision(store_result *result) {
    uint8_t content[SLOT_BYTES];
    size_t byte_count = sizeof content;
    *result = store_load_content(&STORE, content, &byte_count);
    for (size_t i = 0; i < byte_count; i++) assert(content[i] == byte_count - 300);
    return byte_count ? content[0] : 0;
}

static void reset_to_revision(int revision) {
    memset(flash, 0xFF, sizeof flash);
    for (int i = 1; i <= revision; i++) assert(save_revision(i));
}

int main(void) {
    store_result result;
    long power_loss_count = 0;
    for (int previous = 0; previous <= 3; previous++) {
        bool is_saved = false;
        for (long byte_count = 1; !is_saved; byte_count++, power_loss_count++) {
            reset_to_revision(previous);
            is_saved = save_with_power_loss(previous + 1, byte_count);
            int loaded = load_revision(&result);
            assert(loaded == previous + 1 || (loaded == previous && !is_saved));
            save_with_power_loss(8, byte_count / 2); /* again, before a save repairs the slot */
            assert(load_revision(&result) == loaded);
            assert(save_revision(9) && load_revision(&result) == 9);
        }
    }

    for (size_t bit = 0; bit < 8 * (sizeof(store_header) + 302); bit++) {
        reset_to_revision(2);
        flash[SLOT_BYTES + bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert(load_revision(&result) == 1 && result == STORE_RECOVERED);
    }

    reset_to_revision(0);
    assert(load_revision(&result) == 0 && result == STORE_EMPTY);
    reset_to_revision(2);
    ignores_writes = true;
    assert(!save_revision(3) && load_revision(&result) == 2 && result == STORE_LOADED);
    printf("%ld power losses\n", power_loss_count);
}
