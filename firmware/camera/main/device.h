/* The camera's platform interface, in addition to board.h. esp32s3/ implements it for the XIAO
 * ESP32S3 Sense, and ../host for the host. A port to another board implements these functions. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>
#include <stddef.h>

#include "learner/features.h"

/* Gets the newest frame, which is valid until device_release(). Returns NULL on success, or a
 * static error message, after which device_release() is not called. */
const char *device_capture(learner_frame *frame);
void device_release(void);

/* Turns on LED `led_index` (0 to DEVICE_LEDS - 1) and turns off the others. -1 turns off all. */
#define DEVICE_LEDS 8
void device_light(int led_index);

/* NOR flash: erasing sets whole sectors to 0xFF, and writing only clears bits. `offset` plus
 * `byte_count` is at most DEVICE_FLASH_BYTES. Each function returns whether it succeeded. */
#define DEVICE_SECTOR_BYTES 4096
#define DEVICE_FLASH_BYTES 0x70000 /* the size of `learned` in partitions.csv */
bool device_erase(uint32_t offset, size_t byte_count);
bool device_write(uint32_t offset, const void *bytes, size_t byte_count);
bool device_read(uint32_t offset, void *bytes, size_t byte_count);

/* Generates cryptographically secure random bytes, which board_random() does not. It is called only
 * before device_serve(). */
void device_secret(uint8_t *bytes, size_t byte_count);

/* Starts a Wi-Fi access point, and an HTTP server that passes each request to web_handle_request().
 * Returns an error message, or NULL on success. */
const char *device_serve(const char *ssid, const char *password);

/* Returns the server's host or host:port, as it appears in a URL. */
const char *device_address(void);

#endif
