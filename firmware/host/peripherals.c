/* Simulates buttons, touch, I2C, Wi-Fi and the battery, from the options and the script. */
#include "simulation.h"

enum { TOUCH_ADDRESS = 0x63, IMU_ADDRESS = 0x6A, WIFI_SCAN_MS = 2500 };

/* A button bounces once when it is released. */
static unsigned is_pressed(int button) {
    int64_t release_ms = simulation.button_release_ms[button];
    return host_clock_ms < release_ms || (release_ms && host_clock_ms == release_ms + HOST_TICK_MS);
}

unsigned board_buttons(void) { return is_pressed(0) | is_pressed(1) << 1 | is_pressed(2) << 2; }

const char *board_touch(board_finger *finger) {
    *finger = simulation.touch;
    finger->down = host_clock_ms < simulation.touch_release_ms;
    return NULL;
}

const char *board_scan_i2c(uint8_t addresses[128], int *address_count) {
    *address_count = 0;
    if (board.touch) addresses[(*address_count)++] = TOUCH_ADDRESS;
    if (board.imu) addresses[(*address_count)++] = IMU_ADDRESS;
    return NULL;
}

const char *board_scan_wifi(int *network_count, int *strongest_dbm) {
    host_advance_clock(WIFI_SCAN_MS);
    *network_count = host_options.network_count;
    *strongest_dbm = -50;
    return NULL;
}

const char *board_battery(int *millivolts) {
    *millivolts = host_options.battery_mv;
    return NULL;
}
