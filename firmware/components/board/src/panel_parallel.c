/* A panel on a dedicated 8-bit parallel bus. */
#include "panel.h"

#if HAS_PARALLEL_PANEL
esp_lcd_panel_io_handle_t panel_create_io(void) {
    pin_set_output(PIN_DISPLAY_READ, true); /* otherwise the panel would drive the data lines */
    esp_lcd_i80_bus_handle_t bus;
    const esp_lcd_i80_bus_config_t bus_config = {
        .dc_gpio_num = PIN_DISPLAY_DC,
        .wr_gpio_num = PIN_DISPLAY_WRITE,
        .clk_src = LCD_CLK_SRC_PLL160M,
        .data_gpio_nums = PINS_DISPLAY_DATA,
        .bus_width = 8,
        .max_transfer_bytes = STRIP_PIXELS * sizeof(uint16_t),
    };
    ESP_ERROR_CHECK(esp_lcd_new_i80_bus(&bus_config, &bus));

    esp_lcd_panel_io_handle_t panel;
    const esp_lcd_panel_io_i80_config_t io_config = {
        .cs_gpio_num = PIN_DISPLAY_SELECT,
        .pclk_hz = PANEL_BUS_MHZ * 1000000,
        .trans_queue_depth = 1,
        .lcd_cmd_bits = 8,
        .lcd_param_bits = 8,
        .dc_levels.dc_data_level = 1,
    };
    ESP_ERROR_CHECK(esp_lcd_new_panel_io_i80(bus, &io_config, &panel));
    return panel;
}
#endif
