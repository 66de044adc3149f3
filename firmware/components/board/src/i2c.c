#include "i2c.h"

#include "board_config.h"

#define BUS_HZ 400000

enum { FIRST_ADDRESS = 0x08, LAST_ADDRESS = 0x77 }; /* the others are reserved */

static i2c_master_bus_handle_t bus;

void i2c_init_bus(void) {
    const i2c_master_bus_config_t bus_config = {
        .i2c_port = I2C_NUM_0,
        .sda_io_num = PIN_SDA,
        .scl_io_num = PIN_SCL,
        .clk_source = I2C_CLK_SRC_DEFAULT,
        .glitch_ignore_cnt = 7,
        .flags.enable_internal_pullup = true,
    };
    ESP_ERROR_CHECK(i2c_new_master_bus(&bus_config, &bus));
}

i2c_master_dev_handle_t i2c_attach_device(uint8_t address) {
    i2c_master_dev_handle_t device;
    const i2c_device_config_t device_config = {.device_address = address, .scl_speed_hz = BUS_HZ};
    ESP_ERROR_CHECK(i2c_master_bus_add_device(bus, &device_config, &device));
    return device;
}

/* Some revisions of the touch controller ignore the empty write of an I2C probe. */
static bool probe_touch_controller(uint8_t address) {
    return address == TOUCH_ADDRESS && !board_touch(&(board_finger){0});
}

const char *board_scan_i2c(uint8_t addresses[128], int *address_count) {
    *address_count = 0;
    if (!HAS_I2C) return NO_I2C_ERROR;
    for (uint8_t address = FIRST_ADDRESS; address <= LAST_ADDRESS; address++) {
        esp_err_t error = i2c_master_probe(bus, address, I2C_TIMEOUT_MS);
        if (error == ESP_ERR_TIMEOUT) return "the I2C bus is held low: check wiring and pull-ups";
        if (!error || probe_touch_controller(address)) addresses[(*address_count)++] = address;
    }
    return NULL;
}
