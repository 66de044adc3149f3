/* Sends frames to the panel. One strip is converted to RGB565 while DMA sends the previous. */
#include "esp_attr.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "panel.h"

#if HAS_DISPLAY
#define RESET_LOW_MS 200 /* both times are for the touch controller, which shares the reset pin */
#define RESET_HIGH_MS 300
#define NO_COMMAND -1
#define ROW_BYTES ((PANEL_WIDTH + 1) / 2) /* of a frame */

static esp_lcd_panel_io_handle_t panel;

void display_init_panel(void) {
    pin_set_output(PIN_BACKLIGHT, false); /* until the first frame */
    panel = panel_create_io();

    pin_set_output(PIN_DISPLAY_RESET, false);
    vTaskDelay(pdMS_TO_TICKS(RESET_LOW_MS));
    pin_set_output(PIN_DISPLAY_RESET, true);
    vTaskDelay(pdMS_TO_TICKS(RESET_HIGH_MS));

    sd_card_enter_spi_mode(); /* the panel's chip select is only now guaranteed to be high */
    for (const panel_command *command = PANEL_INIT_COMMANDS; command->opcode; command++) {
        ESP_ERROR_CHECK(esp_lcd_panel_io_tx_param(panel, command->opcode, command->parameters,
                                                  command->parameter_count));
        vTaskDelay(pdMS_TO_TICKS(command->delay_ms));
    }
}

/* The result is big-endian. */
static uint16_t convert_to_rgb565(uint32_t rgb) {
    return __builtin_bswap16((rgb >> 8 & 0xF800) | (rgb >> 5 & 0x07E0) | (rgb >> 3 & 0x001F));
}

/* Like every command, this first waits for the pixel transfer in progress. */
static esp_err_t set_address_range(int opcode, int first, int length) {
    int last = first + length - 1;
    const uint8_t bounds[] = {first >> 8, first, last >> 8, last};
    return esp_lcd_panel_io_tx_param(panel, opcode, bounds, sizeof bounds);
}

const char *board_show(const uint8_t *pixels, const uint32_t palette[16]) {
    static WORD_ALIGNED_ATTR uint16_t strips[2][STRIP_PIXELS];
    uint16_t colors[16];
    for (int i = 0; i < 16; i++) colors[i] = convert_to_rgb565(palette[i]);

    sd_card_enter_spi_mode();
    bool failed = false;
    for (int top = 0; top < PANEL_HEIGHT && !failed; top += STRIP_ROWS) {
        int row_count = PANEL_HEIGHT - top < STRIP_ROWS ? PANEL_HEIGHT - top : STRIP_ROWS;
        uint16_t *strip = strips[top / STRIP_ROWS % 2], *output = strip;
        for (int y = 0; y < row_count; y++, pixels += ROW_BYTES) {
            for (int x = 0; x < PANEL_WIDTH; x++) {
                *output++ = colors[x % 2 ? pixels[x / 2] & 0x0F : pixels[x / 2] >> 4];
            }
        }
        size_t byte_count = (size_t)(output - strip) * sizeof *strip;
        failed = set_address_range(LCD_CMD_CASET, PANEL_COLUMN_OFFSET, PANEL_WIDTH) ||
                 set_address_range(LCD_CMD_RASET, PANEL_ROW_OFFSET + top, row_count) ||
                 esp_lcd_panel_io_tx_color(panel, LCD_CMD_RAMWR, strip, byte_count);
    }
    /* The last strip's transfer must finish before the SD card is selected. */
    if (HAS_SPI_PANEL && esp_lcd_panel_io_tx_param(panel, NO_COMMAND, NULL, 0)) failed = true;
    if (failed) return "the frame transfer to the display failed";
    pin_set_output(PIN_BACKLIGHT, true);
    return NULL;
}
#else
void display_init_panel(void) {}

const char *board_show(const uint8_t *pixels, const uint32_t palette[16]) {
    return "this board has no display";
}
#endif
