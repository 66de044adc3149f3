/* The hardware abstraction layer. src/ implements it for the ESP32-S3, and firmware/host for the
 * host. Ports to other boards implement it too, so its names are a stable interface.
 *
 * A function that can fail returns an error message for the user, or NULL on success.
 * Counters wrap, so only the difference between two readings is meaningful. */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stddef.h>

#include "tinyml/sensor.h"

/* The size of a frame in pixels, for a port that leaves `display_width` at 0. */
#define BOARD_WIDTH 172
#define BOARD_HEIGHT 320

/* The built-in peripherals. An external IMU may be present even if `imu` is false. */
typedef struct {
    const char *name;
    const char *cycles; /* the unit of board_cycles(), in the plural */
    int buttons;        /* the button count, 0 to 3 */
    bool microphone, imu, card, display, touch, battery, wifi;
    int display_width, display_height; /* in pixels, from 80 x 160 to 240 x 320 */
} board_parts;

extern board_parts board;

/* Initializes the buses and the serial port. Call it once, before any other function. */
void board_start(void);

/* ---- For the main task. Only board_open() and board_load_value() block, briefly. ---- */

/* Returns the cycle counter, in the unit that `board.cycles` names. */
uint32_t board_cycles(void);

/* Starts capture at the rate and ranges of `sensor`. The first 500 ms are discarded while the
 * sensor warms up. Call it once for each sensor kind, and again after an error. */
const char *board_open(const tinyml_sensor *sensor);

typedef struct {
    const int16_t *samples; /* [count][channels], valid until the sensor's next read */
    size_t count;           /* 0 if no samples are buffered */
    uint32_t lost;          /* samples dropped since the previous read */
    bool ended;             /* the signal has ended, which happens only with a file */
} board_block;

/* Fills `block` with the oldest buffered samples. Samples older than 300 ms may be dropped. */
const char *board_read(const tinyml_sensor *sensor, board_block *block);

#define BOARD_LONGEST_LINE 2048 /* bytes */

/* Reads up to `capacity` raw bytes from the serial port, and returns their count. */
size_t board_receive(char *bytes, size_t capacity);

/* Sends `byte_count` raw bytes. If nothing reads the port, all of them are dropped. */
void board_send(const char *bytes, size_t byte_count);

/* Reads up to `byte_count` bytes of the value that board_save_value() stored under `key`. If there
 * is none, `bytes` is unchanged. */
const char *board_load_value(const char *key, void *bytes, size_t byte_count);

/* Returns a mask in which bit N is set while button N is down. It is not debounced. */
unsigned board_buttons(void);

/* ---- For any task ---- */

/* Returns a monotonic clock in milliseconds. */
uint32_t board_ms(void);

/* Returns a random number. The sequence differs from boot to boot. */
uint32_t board_random(void);

/* ---- For the background task. These may block for seconds. ---- */

typedef struct {
    const char *root; /* the mount point, for the C library's file functions */
    uint64_t free_bytes;
} board_card;

/* Mounts the SD card and fills `card`. It is fast if the card is mounted and still responds, and
 * never formats a card. For an empty slot it returns the pointer `board_no_card`. */
const char *board_mount(board_card *card);
extern const char board_no_card[];

/* Makes the next mount reinitialize the card, as a failed write requires. No file may be open. */
void board_unmount(void);

/* Writes `byte_count` bytes to a file descriptor, and returns whether that succeeded. If
 * `should_sync` is set, everything written to the file so far then survives a power loss. */
bool board_write(int file, const void *bytes, size_t byte_count, bool should_sync);

/* Stores a value in flash, under a `key` of at most 15 characters. After a power loss, the key has
 * either its previous value or this one. */
const char *board_save_value(const char *key, const void *bytes, size_t byte_count);

/* Displays a frame. `pixels` is [height][(width + 1) / 2], with two palette indices in a byte
 * and the left pixel in the high nibble. Palette entries are 0xRRGGBB. */
const char *board_show(const uint8_t *pixels, const uint32_t palette[16]);

typedef struct {
    bool down;
    int x, y; /* in pixels from the top left of the frame */
} board_finger;

/* Reads the current state of the touch screen into `finger`. */
const char *board_touch(board_finger *finger);

/* Writes the 7-bit addresses that acknowledge, and their count. */
const char *board_scan_i2c(uint8_t addresses[128], int *address_count);

/* Writes the number of access points in range, and the RSSI of the strongest. */
const char *board_scan_wifi(int *network_count, int *strongest_dbm);

/* Measures the battery voltage. */
const char *board_battery(int *millivolts);

#endif
