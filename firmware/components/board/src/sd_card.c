/* The microSD card, over SPI. There is no card-detect pin: a card is present if it responds. */
#include <string.h>
#include <unistd.h>

#include "board_config.h"
#include "driver/gpio.h"
#include "driver/sdspi_host.h"
#include "esp_attr.h"
#include "esp_vfs_fat.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "sdmmc_cmd.h"

#if !CONFIG_FATFS_API_ENCODING_UTF_8
#error "FATFS_API_ENCODING_UTF_8 must be set. If sdkconfig is older than its defaults, delete it."
#endif

#define MOUNT_POINT "/card"
#define MAX_OPEN_FILES 6
#define COMMAND_TIMEOUT_MS 2000 /* ESP-IDF's 5 s for a write would trip the idle task's watchdog */
#define YIELD_INTERVAL_MS 100
#define PROBE_BYTES 12 /* DMA receives whole words */

const char board_no_card[] = "no card is inserted";

static sdmmc_card_t *mounted_card;
static spi_device_handle_t probe_device; /* low-speed access to a card that is not mounted */

/* Until a card responds, chip select is open-drain, because a board with no slot may have a button
 * from that pin to ground. The pull-up takes microseconds to raise it, which suits the probe's
 * 400 kHz but not the 20 MHz of a mounted card, for which ESP-IDF makes the pin push-pull. */
static void release_chip_select(void) {
#if HAS_CARD
    gpio_set_level(PIN_CARD_SELECT, true);
    gpio_config(&(gpio_config_t){.pin_bit_mask = 1ULL << PIN_CARD_SELECT,
                                 .mode = GPIO_MODE_OUTPUT_OD,
                                 .pull_up_en = GPIO_PULLUP_ENABLE});
#endif
}

void sd_card_init_slot(void) {
    release_chip_select();
    gpio_pullup_en(PIN_MISO); /* otherwise an empty slot could appear to respond */
    const spi_device_interface_config_t device_config = {
        .clock_speed_hz = SDMMC_FREQ_PROBING * 1000, .spics_io_num = -1, .queue_size = 1};
    ESP_ERROR_CHECK(spi_bus_add_device(SPI_BUS, &device_config, &probe_device));
}

/* Sends at most PROBE_BYTES. Returns whether a received byte has its top bit clear, which marks a
 * card's response. */
static bool exchange_bytes(bool is_selected, const uint8_t *bytes, size_t byte_count) {
    WORD_ALIGNED_ATTR uint8_t received[PROBE_BYTES];
    spi_transaction_t transfer = {
        .length = 8 * byte_count, .tx_buffer = bytes, .rx_buffer = received};
    gpio_set_level(PIN_CARD_SELECT, !is_selected);
    if (spi_device_polling_transmit(probe_device, &transfer)) return false;
    for (size_t i = 0; i < byte_count; i++) {
        if (received[i] < 0x80) return true;
    }
    return false;
}

/* A card powers up in SD mode, where it ignores chip select and may interpret pixels as commands.
 * A card can be inserted at any time, so until one is mounted this sends the sequence for SPI mode:
 * at least 74 clocks, then CMD0 and idle bytes for the response. Some cards need it twice. */
bool sd_card_enter_spi_mode(void) {
    static const uint8_t CMD0[] = {0x40, 0x00, 0x00, 0x00, 0x00, 0x95};
    uint8_t idle[PROBE_BYTES];
    bool has_responded = false;
    if (!HAS_CARD || mounted_card) return mounted_card;
    memset(idle, 0xFF, sizeof idle);
    for (int attempt = 0; attempt < 2; attempt++) {
        exchange_bytes(false, idle, sizeof idle);
        exchange_bytes(true, CMD0, sizeof CMD0);
        has_responded |= exchange_bytes(true, idle, sizeof idle);
    }
    exchange_bytes(false, idle, 4); /* chip select rises, and the card then releases MISO */
    return has_responded;
}

/* The driver never yields, and counting a large card's free space can keep it busy for seconds. */
static esp_err_t run_yielding_transaction(int slot, sdmmc_command_t *command) {
    static uint32_t last_yield_ms;
    if (board_ms() - last_yield_ms >= YIELD_INTERVAL_MS) {
        vTaskDelay(2); /* a delay of 1 tick can end almost immediately */
        last_yield_ms = board_ms();
    }
    return sdspi_host_do_transaction(slot, command);
}

static const char *mount_volume(void) {
    if (!sd_card_enter_spi_mode()) return board_no_card;
    sdmmc_host_t host = SDSPI_HOST_DEFAULT();
    host.slot = SPI_BUS;
    host.command_timeout_ms = COMMAND_TIMEOUT_MS;
    host.do_transaction = run_yielding_transaction;
    sdspi_device_config_t slot = SDSPI_DEVICE_CONFIG_DEFAULT();
    slot.host_id = SPI_BUS;
    slot.gpio_cs = PIN_CARD_SELECT;
    const esp_vfs_fat_mount_config_t mount_config = {
        .format_if_mount_failed = false, .max_files = MAX_OPEN_FILES};

    sdmmc_card_t *card = NULL;
    esp_err_t error = esp_vfs_fat_sdspi_mount(MOUNT_POINT, &host, &slot, &mount_config, &card);
    if (!error) {
        mounted_card = card;
        return NULL;
    }
    board_unmount();
    if (error == ESP_ERR_TIMEOUT) return board_no_card;
    if (error == ESP_ERR_NO_MEM) return "out of memory while mounting the card";
    if (error == ESP_FAIL) return "the card has no FAT16 or FAT32 volume: format it on a computer";
    return "card initialization failed: reinsert the card, or try another";
}

const char *board_mount(board_card *card) {
    if (!HAS_CARD) return "this board has no card slot";
    if (mounted_card && sdmmc_get_status(mounted_card)) {
        board_unmount();
        return board_no_card; /* even if another card is present, since open files are invalid */
    }
    const char *error = mounted_card ? NULL : mount_volume();
    if (error) return error;

    uint64_t total_bytes;
    card->root = MOUNT_POINT;
    if (!esp_vfs_fat_info(MOUNT_POINT, &total_bytes, &card->free_bytes)) return NULL;
    board_unmount();
    return "cannot read the card's file system";
}

void board_unmount(void) {
    if (mounted_card) esp_vfs_fat_sdcard_unmount(MOUNT_POINT, mounted_card);
    mounted_card = NULL;
    release_chip_select(); /* an unmount or a failed mount leaves it floating */
}

bool board_write(int file, const void *bytes, size_t byte_count, bool should_sync) {
    return write(file, bytes, byte_count) == (ssize_t)byte_count && !(should_sync && fsync(file));
}
