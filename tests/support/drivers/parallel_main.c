/* The T-Display-S3's panel. It shows the frame on standard input, and writes the controller's
 * state to standard output. */
#include "controller.h"

static size_t max_transfer_bytes;

bool sd_card_enter_spi_mode(void) { return false; }

esp_err_t esp_lcd_new_i80_bus(const esp_lcd_i80_bus_config_t *config, void **bus) {
    assert(pin_levels[PIN_DISPLAY_READ] && config->bus_width == 8);
    max_transfer_bytes = config->max_transfer_bytes;
    return ESP_OK;
}

esp_err_t esp_lcd_new_panel_io_i80(void *bus, const esp_lcd_panel_io_i80_config_t *config,
                                   void **io) {
    assert(config->dc_levels.dc_data_level);
    bus_hz = config->pclk_hz;
    return ESP_OK;
}

esp_err_t esp_lcd_panel_io_tx_param(void *panel, int command, const uint8_t *values, size_t count) {
    assert(command >= 0);
    execute_command(command, values);
    return ESP_OK;
}

esp_err_t esp_lcd_panel_io_tx_color(void *panel, int command, const void *pixels, size_t bytes) {
    assert(bytes <= max_transfer_bytes);
    start_transfer(command, pixels, bytes);
    return ESP_OK;
}

int main(void) {
    read_frame();
    board_start();
    assert(!pin_levels[PIN_BACKLIGHT] && !board_show(frame, palette) && pin_levels[PIN_BACKLIGHT]);
    write_controller_state();
}
