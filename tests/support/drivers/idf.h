/* The ESP-IDF declarations that the tested drivers use. The test programs define them. */
#ifndef IDF_H
#define IDF_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int esp_err_t;
enum { ESP_OK, ESP_FAIL, ESP_ERR_TIMEOUT, ESP_ERR_NO_MEM };
#define ESP_ERROR_CHECK(call) assert((call) == ESP_OK)
#define IRAM_ATTR
#define WORD_ALIGNED_ATTR
#define CONFIG_FATFS_API_ENCODING_UTF_8 1

typedef struct queue *QueueHandle_t, *SemaphoreHandle_t;
typedef void *TaskHandle_t;
enum { pdTRUE = 1, pdPASS = 1, portMAX_DELAY = -1 };
QueueHandle_t xQueueCreate(size_t capacity, size_t bytes);
bool xQueueSend(QueueHandle_t queue, const void *item, int ticks);
bool xQueueReceive(QueueHandle_t queue, void *item, int ticks);
int xTaskCreatePinnedToCore(void run(void *), const char *name, int stack, void *argument,
                            int priority, TaskHandle_t *task, int core);
void vTaskDelay(int ticks);
void ulTaskNotifyTake(int clear, int ticks);
#define pdMS_TO_TICKS(ms) (ms)
#define xSemaphoreCreateBinary() xQueueCreate(1, 1)
#define xSemaphoreGive(semaphore) xQueueSend(semaphore, "", 0)
#define xSemaphoreTake(semaphore, ticks) xQueueReceive(semaphore, (char[1]){0}, ticks)
#define xTaskGetCurrentTaskHandle() NULL
#define xTaskNotifyGive(task) (void)(task)

typedef void *esp_timer_handle_t;
typedef struct {
    void (*callback)(void *), *arg;
    const char *name;
} esp_timer_create_args_t;
int64_t esp_timer_get_time(void);
esp_err_t esp_timer_start_once(esp_timer_handle_t timer, int64_t us);
#define esp_timer_create(settings, timer) (*(timer) = (void *)(settings)->name, ESP_OK)
#define esp_timer_delete(timer) (void)(timer)

typedef uintptr_t i2c_master_dev_handle_t;
esp_err_t i2c_master_transmit(uintptr_t chip, const uint8_t *bytes, size_t count, int ms);
esp_err_t i2c_master_receive(uintptr_t chip, uint8_t *bytes, size_t count, int ms);
#define i2c_master_transmit_receive(chip, sent, sent_count, bytes, count, ms) \
    (i2c_master_transmit(chip, sent, sent_count, ms) || i2c_master_receive(chip, bytes, count, ms))

typedef struct {
    uint64_t pin_bit_mask;
    enum { GPIO_MODE_INPUT, GPIO_MODE_OUTPUT, GPIO_MODE_OUTPUT_OD } mode;
    bool pull_up_en;
} gpio_config_t;
enum { GPIO_DRIVE_CAP_0, GPIO_PULLUP_ENABLE, GPIO_NUM_MAX = 49 };
void gpio_config(const gpio_config_t *config);
void gpio_set_level(int pin, bool high);
bool gpio_get_level(int pin);
void gpio_set_drive_capability(int pin, int strength);
#define gpio_pullup_en(pin) (void)(pin)
#define esp_log_level_set(tag, level) (void)(tag)
#define esp_cpu_get_cycle_count() 0
#define esp_random() 0

typedef struct {
    int sclk_io_num, mosi_io_num, miso_io_num, quadwp_io_num, quadhd_io_num;
} spi_bus_config_t;
typedef void *spi_device_handle_t, *esp_lcd_panel_io_handle_t;
typedef int esp_lcd_spi_bus_handle_t;
typedef struct {
    int clock_speed_hz, spics_io_num, queue_size;
} spi_device_interface_config_t;
typedef struct {
    size_t length;
    const uint8_t *tx_buffer;
    uint8_t *rx_buffer;
} spi_transaction_t;
typedef struct {
    int cs_gpio_num, dc_gpio_num, pclk_hz, trans_queue_depth, lcd_cmd_bits, lcd_param_bits;
} esp_lcd_panel_io_spi_config_t;
enum { SPI2_HOST = 1, SDMMC_FREQ_PROBING = 400, LCD_CMD_MX_BIT = 0x40, LCD_CMD_BGR_BIT = 0x08 };
enum { LCD_CMD_SLPOUT = 0x11, LCD_CMD_NORON = 0x13, LCD_CMD_INVOFF = 0x20, LCD_CMD_DISPON = 0x29 };
enum { LCD_CMD_CASET = 0x2A, LCD_CMD_RASET, LCD_CMD_RAMWR };
enum { LCD_CMD_SWRESET = 0x01, LCD_CMD_MADCTL = 0x36, LCD_CMD_COLMOD = 0x3A };
enum { LCD_CMD_MY_BIT = 0x80 };
esp_err_t spi_device_polling_transmit(void *device, spi_transaction_t *transfer);
esp_err_t esp_lcd_panel_io_tx_param(void *panel, int command, const uint8_t *values, size_t count);
esp_err_t esp_lcd_panel_io_tx_color(void *panel, int command, const void *pixels, size_t bytes);
#define spi_bus_initialize(bus, config, dma) ((void)(config), ESP_OK)
#define spi_bus_add_device(bus, settings, device) ((void)(settings), ESP_OK)
esp_err_t esp_lcd_new_panel_io_spi(int bus, const esp_lcd_panel_io_spi_config_t *config, void **io);

typedef void *esp_lcd_i80_bus_handle_t;
typedef struct {
    int dc_gpio_num, wr_gpio_num, clk_src, data_gpio_nums[16];
    size_t bus_width, max_transfer_bytes;
} esp_lcd_i80_bus_config_t;
typedef struct {
    int cs_gpio_num, pclk_hz, trans_queue_depth, lcd_cmd_bits, lcd_param_bits;
    struct {
        bool dc_data_level;
    } dc_levels;
} esp_lcd_panel_io_i80_config_t;
enum { LCD_CLK_SRC_PLL160M, LCD_CMD_INVON = 0x21 };
esp_err_t esp_lcd_new_i80_bus(const esp_lcd_i80_bus_config_t *config, void **bus);
esp_err_t esp_lcd_new_panel_io_i80(void *bus, const esp_lcd_panel_io_i80_config_t *config,
                                   void **io);

typedef int sdmmc_card_t, sdmmc_command_t;
typedef struct {
    int slot, command_timeout_ms;
    esp_err_t (*do_transaction)(int slot, sdmmc_command_t *command);
} sdmmc_host_t;
typedef struct {
    int host_id, gpio_cs;
} sdspi_device_config_t;
typedef struct {
    int format_if_mount_failed, max_files;
} esp_vfs_fat_mount_config_t;
esp_err_t esp_vfs_fat_sdspi_mount(const char *root, const sdmmc_host_t *host,
                                  const sdspi_device_config_t *slot,
                                  const esp_vfs_fat_mount_config_t *fat, sdmmc_card_t **card);
esp_err_t esp_vfs_fat_sdcard_unmount(const char *root, sdmmc_card_t *card);
esp_err_t sdmmc_get_status(sdmmc_card_t *card);
#define SDSPI_HOST_DEFAULT() {0}
#define SDSPI_DEVICE_CONFIG_DEFAULT() {0}
#define sdspi_host_do_transaction(slot, command) ESP_OK
#define esp_vfs_fat_info(root, total, free) (*(total) = *(free) = 1 << 30, ESP_OK)

#endif
