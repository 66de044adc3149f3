/* The AXS5106L touch controller. It is polled, so its interrupt line is not used. */
#include "board_config.h"
#include "i2c.h"

#define POLL_INTERVAL_MS 16 /* faster polling would only delay the IMU's access to the bus */

enum { REPORT_REGISTER = 0x01, REPORT_BYTES = 14 };
enum { FINGER_COUNT_OFFSET = 1, X_OFFSET = 2, Y_OFFSET = 4 }; /* in a report; of the first finger */

static i2c_master_dev_handle_t chip;

void touch_init_controller(void) { chip = i2c_attach_device(TOUCH_ADDRESS); }

static int decode_coordinate(const uint8_t *bytes, int size) {
    int value = (bytes[0] & 0x0F) << 8 | bytes[1];
    return value < size ? value : size - 1;
}

/* Uses two transfers with a stop condition between them, as in Seeed's driver. */
static bool read_finger(board_finger *finger) {
    uint8_t report[REPORT_BYTES];
    if (i2c_master_transmit(chip, &(uint8_t){REPORT_REGISTER}, 1, I2C_TIMEOUT_MS) ||
        i2c_master_receive(chip, report, sizeof report, I2C_TIMEOUT_MS)) {
        return false;
    }
    finger->down = report[FINGER_COUNT_OFFSET] > 0;
    int x = decode_coordinate(report + X_OFFSET, board.display_width);
    int y = decode_coordinate(report + Y_OFFSET, board.display_height);
    finger->x = FLIPS_COLUMNS ? board.display_width - 1 - x : x;
    finger->y = FLIPS_ROWS ? board.display_height - 1 - y : y;
    return true;
}

const char *board_touch(board_finger *finger) {
    static board_finger cached_finger;
    static uint32_t last_poll_ms = -POLL_INTERVAL_MS;
    static bool responded;
    *finger = (board_finger){0};
    if (!HAS_TOUCH) return "this board has no touch controller";
    if (board_ms() - last_poll_ms >= POLL_INTERVAL_MS) {
        responded = read_finger(&cached_finger);
        last_poll_ms = board_ms();
    }
    if (!responded) return "the touch controller does not respond";
    *finger = cached_finger;
    return NULL;
}
