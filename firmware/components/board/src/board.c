/* Board initialization, GPIO, buttons, clocks and random numbers. */
#include "board_config.h"
#include "driver/gpio.h"
#include "driver/spi_master.h"
#include "esp_cpu.h"
#include "esp_log.h"
#include "esp_random.h"
#include "esp_timer.h"
#include "i2c.h"
#include "sdkconfig.h"

#define PIN_UART0_TX 43

board_parts board = {
    .name = BOARD_NAME,
    .cycles = "cycles",
    .buttons = (PIN_BUTTON_1 >= 0) + (PIN_BUTTON_2 >= 0) + (PIN_BUTTON_3 >= 0),
    .microphone = HAS_MICROPHONE,
    .imu = HAS_IMU,
    .card = HAS_CARD,
    .display = HAS_DISPLAY,
    .touch = HAS_TOUCH,
    .battery = PIN_BATTERY >= 0,
    .wifi = HAS_WIFI,
#if HAS_DISPLAY
    .display_width = PANEL_WIDTH,
    .display_height = PANEL_HEIGHT,
#endif
};

/* These drivers log every retry of a missing card or chip. The applications report it once. */
static const char *const MUTED_LOG_TAGS[] = {
    "diskio_sdmmc", "gpio",     "i2c.master", "sdmmc_cmd",         "sdmmc_common",  "sdmmc_init",
    "sdmmc_io",     "sdmmc_sd", "sdspi_host", "sdspi_transaction", "vfs_fat_sdmmc",
};

void pin_set_output(int pin, bool is_high) {
    if (pin < 0) return;
    gpio_set_level(pin, is_high); /* before the output is enabled, to avoid a glitch */
    gpio_config(&(gpio_config_t){.pin_bit_mask = 1ULL << pin, .mode = GPIO_MODE_OUTPUT});
}

static void configure_input(int pin) {
    if (pin < 0) return;
    gpio_config(&(gpio_config_t){
        .pin_bit_mask = 1ULL << pin, .mode = GPIO_MODE_INPUT, .pull_up_en = GPIO_PULLUP_ENABLE});
}

/* Runs first, so that an image on the wrong board does no damage. */
static void protect_pins(void) {
#ifndef CONFIG_ESP_CONSOLE_UART
    /* The ROM drives this pin high, and older bootloaders leave it so. Some boards have a button
     * from it to ground. */
    configure_input(PIN_UART0_TX);
#endif
    for (int pin = 0; pin < GPIO_NUM_MAX; pin++) {
        if (CURRENT_LIMITED_PINS >> pin & 1) gpio_set_drive_capability(pin, GPIO_DRIVE_CAP_0);
    }
}

static void init_spi_bus(void) {
    const spi_bus_config_t bus_config = {
        .sclk_io_num = PIN_SCK,
        .mosi_io_num = PIN_MOSI,
        .miso_io_num = PIN_MISO,
        .quadwp_io_num = -1,
        .quadhd_io_num = -1,
    };
    ESP_ERROR_CHECK(spi_bus_initialize(SPI_BUS, &bus_config, SPI_DMA_CH_AUTO));
}

void board_start(void) {
    protect_pins();
    pin_set_output(PIN_POWER, true);
    serial_init_driver();
    for (size_t i = 0; i < sizeof MUTED_LOG_TAGS / sizeof *MUTED_LOG_TAGS; i++) {
        esp_log_level_set(MUTED_LOG_TAGS[i], ESP_LOG_NONE);
    }
    configure_input(PIN_BUTTON_1);
    configure_input(PIN_BUTTON_2);
    configure_input(PIN_BUTTON_3);
    if (HAS_I2C) i2c_init_bus();
    if (HAS_TOUCH) touch_init_controller();
    if (HAS_CARD || HAS_SPI_PANEL) init_spi_bus();
    if (HAS_CARD) sd_card_init_slot();
    if (HAS_DISPLAY) display_init_panel();
}

static bool is_pressed(int pin) { return pin >= 0 && !gpio_get_level(pin); }

unsigned board_buttons(void) {
    return is_pressed(PIN_BUTTON_1) | is_pressed(PIN_BUTTON_2) << 1 | is_pressed(PIN_BUTTON_3) << 2;
}

uint32_t board_cycles(void) { return esp_cpu_get_cycle_count(); }

uint32_t board_ms(void) { return esp_timer_get_time() / 1000; }

/* The bootloader seeds the generator from noise, so it needs no radio to differ between boots. */
uint32_t board_random(void) { return esp_random(); }
