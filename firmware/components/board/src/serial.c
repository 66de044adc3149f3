/* The serial port, on USB Serial/JTAG. The output of printf() is merged in line by line. */
#include <stdio.h>

#include "board_config.h"
#include "driver/usb_serial_jtag.h"
#include "esp_vfs.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"

#define BUFFER_BYTES (3 * BOARD_LONGEST_LINE) /* in each direction */
#define STDIO_LINE_BYTES 256
#define DEVICE_PATH "/dev/lines"

/* With a timeout of 0, the driver drops a write that collides with another task's. The mutex is
 * held only while bytes are copied. */
static SemaphoreHandle_t send_mutex;

size_t board_receive(char *bytes, size_t capacity) {
    return usb_serial_jtag_read_bytes(bytes, capacity, 0);
}

void board_send(const char *bytes, size_t byte_count) {
    if (!byte_count) return;
    xSemaphoreTake(send_mutex, portMAX_DELAY);
    usb_serial_jtag_write_bytes(bytes, byte_count, 0);
    xSemaphoreGive(send_mutex);
}

static int open_device(void *context, const char *path, int flags, int mode) { return 0; }

static int close_device(void *context, int file) { return 0; }

static ssize_t write_device(void *context, int file, const void *bytes, size_t byte_count) {
    board_send(bytes, byte_count);
    return byte_count;
}

/* ESP-IDF's console sends a byte at a time, which interleaves lines, and it can block. */
static void redirect_stream(FILE *stream) {
    if (freopen(DEVICE_PATH, "w", stream)) setvbuf(stream, NULL, _IOLBF, STDIO_LINE_BYTES);
}

void serial_init_driver(void) {
    static StaticSemaphore_t mutex_storage;
    send_mutex = xSemaphoreCreateMutexStatic(&mutex_storage);
    usb_serial_jtag_driver_config_t driver_config = {
        .tx_buffer_size = BUFFER_BYTES,
        .rx_buffer_size = BUFFER_BYTES,
    };
    ESP_ERROR_CHECK(usb_serial_jtag_driver_install(&driver_config));

    static const esp_vfs_t device = {
        .flags = ESP_VFS_FLAG_CONTEXT_PTR,
        .open_p = open_device,
        .close_p = close_device,
        .write_p = write_device,
    };
    ESP_ERROR_CHECK(esp_vfs_register(DEVICE_PATH, &device, NULL));
    redirect_stream(stdout);
    if (stderr != stdout) redirect_stream(stderr);
}
