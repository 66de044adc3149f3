/* A panel on the SPI bus, which an SD card may share. */
#include "driver/spi_master.h"
#include "panel.h"

#if HAS_SPI_PANEL
esp_lcd_panel_io_handle_t panel_create_io(void) {
    esp_lcd_panel_io_handle_t panel;
    pin_set_output(PIN_DISPLAY_DC, false);
    const esp_lcd_panel_io_spi_config_t io_config = {
        .cs_gpio_num = PIN_DISPLAY_SELECT,
        .dc_gpio_num = PIN_DISPLAY_DC,
        .pclk_hz = PANEL_BUS_MHZ * 1000000,
        .trans_queue_depth = 1,
        .lcd_cmd_bits = 8,
        .lcd_param_bits = 8,
    };
    ESP_ERROR_CHECK(
        esp_lcd_new_panel_io_spi((esp_lcd_spi_bus_handle_t)SPI_BUS, &io_config, &panel));
    return panel;
}
#endif
