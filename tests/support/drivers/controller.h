/* Simulated GPIOs, a panel controller for either bus, and the test frame from standard input. */
#include <stdio.h>
#include <string.h>

#include "board_config.h"
#include "idf.h"

static bool pin_levels[GPIO_NUM_MAX], is_current_limited[GPIO_NUM_MAX];
static gpio_config_t pin_configs[GPIO_NUM_MAX] = {[43].mode = GPIO_MODE_OUTPUT}; /* by the ROM */
static uint64_t driven_pins; /* those that were ever configured as push-pull at full strength */

static int address_ranges[2][2];
static uint8_t memory[320][240][2], registers[256];
static bool was_sent[256];
static const uint8_t *in_flight; /* the simulated DMA reads it as late as possible */
static int now_ms, wakeup_ms = -1, bus_hz;

static uint32_t palette[16];
static uint8_t frame[320 * 240 / 2];

void serial_init_driver(void) {}
void i2c_init_bus(void) {}
void touch_init_controller(void) {}
void vTaskDelay(int ticks) { now_ms += ticks; }
int64_t esp_timer_get_time(void) { return 1000LL * now_ms; }

void gpio_config(const gpio_config_t *config) {
    int pin = __builtin_ctzll(config->pin_bit_mask);
    pin_configs[pin] = *config;
    if (config->mode == GPIO_MODE_OUTPUT && !is_current_limited[pin]) driven_pins |= 1ULL << pin;
}

void gpio_set_drive_capability(int pin, int strength) {
    is_current_limited[pin] = strength == GPIO_DRIVE_CAP_0;
}

void gpio_set_level(int pin, bool level) {
    assert(!in_flight || !HAS_SPI_PANEL);
    pin_levels[pin] = level;
}

bool gpio_get_level(int pin) { return pin_levels[pin]; }

static void read_frame(void) {
    assert(fread(palette, sizeof palette, 1, stdin) && fread(frame, 1, sizeof frame, stdin));
}

static void execute_command(int command, const uint8_t *values) {
    const int *columns = address_ranges[0], *rows = address_ranges[1];
    for (int y = rows[0]; in_flight && y <= rows[1]; y++) {
        for (int x = columns[0]; x <= columns[1]; x++, in_flight += 2) {
            memcpy(memory[y][x], in_flight, 2);
        }
    }
    in_flight = NULL;
    if (command < 0) return;
    assert(pin_levels[PIN_DISPLAY_RESET] && (wakeup_ms < 0 || now_ms - wakeup_ms >= 120));
    if (command == LCD_CMD_SLPOUT) wakeup_ms = now_ms;
    was_sent[command] = true;
    if (values) registers[command] = *values;
    for (int end = 0; end < 2 && (command == 0x2A || command == 0x2B); end++) {
        address_ranges[command - 0x2A][end] = values[2 * end] << 8 | values[2 * end + 1];
    }
}

static void start_transfer(int command, const void *pixels, size_t byte_count) {
    const int *columns = address_ranges[0], *rows = address_ranges[1];
    assert(command == 0x2C && wakeup_ms >= 0 && was_sent[0x29]); /* awake and on */
    assert((registers[0x3A] & 7) == 5);                          /* RGB565 */
    assert(byte_count == 2 * (columns[1] - columns[0] + 1) * (rows[1] - rows[0] + 1));
    in_flight = pixels;
}

/* Writes the controller's memory, then MADCTL, the inversion and the bus clock in MHz. */
static void write_controller_state(void) {
    execute_command(-1, NULL);
    assert(was_sent[0x20] != was_sent[0x21]);
    fwrite(memory, sizeof memory, 1, stdout);
    fwrite((uint8_t[]){registers[0x36], was_sent[0x21], bus_hz / 1000000}, 3, 1, stdout);
}
