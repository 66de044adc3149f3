/* The display and the card on one simulated bus. With no argument, it displays the frame from
 * standard input while a card is inserted and removed, and writes the controller's state to
 * standard output. `pins` prints the GPIOs that are driven at full strength with no card, and
 * `buttons` the GPIO of each button. */
#include <stdlib.h>

#include "controller.h"

static enum { EMPTY, SD_MODE, SPI_MODE } slot = HAS_CARD ? SD_MODE : EMPTY;
static bool formatted = true;
static int mount_count;

/* A pin that is not driven and has no pull-up may read as low. */
static bool is_low(int pin) {
    if (pin < 0) return false;
    const gpio_config_t *config = &pin_configs[pin];
    return !pin_levels[pin] || !(config->mode == GPIO_MODE_OUTPUT || config->pull_up_en);
}

esp_err_t spi_device_polling_transmit(void *device, spi_transaction_t *transfer) {
    static bool is_response_due;
    assert(!is_low(PIN_DISPLAY_SELECT));
    memset(transfer->rx_buffer, 0xFF, transfer->length / 8);
    if (is_response_due && is_low(PIN_CARD_SELECT)) transfer->rx_buffer[7] = 0x01; /* the latest */
    bool cmd0 = transfer->length == 48 && !memcmp(transfer->tx_buffer, "\x40\0\0\0\0\x95", 6);
    is_response_due = slot != EMPTY && cmd0 && is_low(PIN_CARD_SELECT);
    if (is_response_due) slot = SPI_MODE;
    return ESP_OK;
}

esp_err_t esp_lcd_new_panel_io_spi(int bus, const esp_lcd_panel_io_spi_config_t *config,
                                   void **io) {
    pin_set_output(config->cs_gpio_num, true);
    bus_hz = config->pclk_hz;
    return ESP_OK;
}

esp_err_t esp_lcd_panel_io_tx_param(void *panel, int command, const uint8_t *values, size_t count) {
    assert(slot != SD_MODE && !is_low(PIN_CARD_SELECT));
    execute_command(command, values);
    return ESP_OK;
}

esp_err_t esp_lcd_panel_io_tx_color(void *panel, int command, const void *pixels, size_t bytes) {
    assert(bytes <= 4092); /* the bus's limit for one transfer */
    start_transfer(command, pixels, bytes);
    return ESP_OK;
}

/* ESP-IDF leaves chip select floating after an unmount or a failed mount. */
static void reset_chip_select(void) { pin_configs[PIN_CARD_SELECT] = (gpio_config_t){0}; }

esp_err_t esp_vfs_fat_sdspi_mount(const char *root, const sdmmc_host_t *host,
                                  const sdspi_device_config_t *config,
                                  const esp_vfs_fat_mount_config_t *fat, sdmmc_card_t **card) {
    assert(!mount_count && !fat->format_if_mount_failed);
    pin_set_output(config->gpio_cs, true);
    if (!slot || !formatted) reset_chip_select();
    if (!slot) return ESP_ERR_TIMEOUT;
    slot = SPI_MODE;
    if (!formatted) return ESP_FAIL;
    *card = malloc(sizeof **card);
    mount_count++;
    return ESP_OK;
}

esp_err_t esp_vfs_fat_sdcard_unmount(const char *root, sdmmc_card_t *card) {
    reset_chip_select();
    free(card);
    mount_count--;
    return ESP_OK;
}

esp_err_t sdmmc_get_status(sdmmc_card_t *card) { return slot == SPI_MODE ? 0 : ESP_ERR_TIMEOUT; }

static const char *mount_and_show(void) {
    const char *error = board_mount(&(board_card){0});
    assert(mount_count == !error && !board_show(frame, palette));
    return error;
}

static void swap_cards(void) {
    assert(!mount_and_show() && !mount_and_show());

    slot = SD_MODE; /* the card is swapped between two mounts */
    assert(mount_and_show() == board_no_card && !mount_and_show());

    slot = EMPTY;
    assert(mount_and_show() == board_no_card && mount_and_show() == board_no_card);

    slot = SD_MODE;
    formatted = false;
    assert(!board_show(frame, palette) && strstr(mount_and_show(), "FAT"));

    formatted = true;
    assert(!mount_and_show());
    board_unmount();
    board_unmount();
    assert(!mount_count && !mount_and_show());
}

static void print_driven_pins(void) {
    assert(board_mount(&(board_card){0}));
    board_show(frame, palette);
    board_unmount();
    pin_set_output(PIN_SCK, false); /* as the SPI and I2S drivers do */
    pin_set_output(PIN_MOSI, false);
    pin_set_output(PIN_MICROPHONE_CLOCK, false);
    for (int pin = 0; pin < GPIO_NUM_MAX; pin++) {
        bool is_driven = pin_configs[pin].mode == GPIO_MODE_OUTPUT && !is_current_limited[pin];
        if (is_driven || driven_pins >> pin & 1) printf("%d\n", pin);
    }
}

static void print_button_pins(void) {
    for (int button = 0; button < board.buttons; button++) {
        for (int pin = 0; pin < GPIO_NUM_MAX; pin++) {
            memset(pin_levels, true, sizeof pin_levels);
            pin_levels[pin] = false;
            if (board_buttons() != 1u << button) continue;
            assert(pin_configs[pin].mode == GPIO_MODE_INPUT && pin_configs[pin].pull_up_en);
            printf("%d\n", pin);
        }
    }
}

int main(int argc, char **argv) {
    if (argc > 1) slot = EMPTY;
    board_start();
    if (argc > 1) {
        (strcmp(argv[1], "pins") ? print_button_pins : print_driven_pins)();
        return 0;
    }
    read_frame();
    assert(is_low(PIN_BACKLIGHT) && !board_show(frame, palette) && !is_low(PIN_BACKLIGHT));
    if (HAS_CARD) swap_cards();
    write_controller_state();
}
