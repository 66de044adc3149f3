#include "driver/gpio.h"
#include "platform.h"

static const gpio_num_t PINS[DEVICE_LEDS] = {1, 2, 3, 4, 5, 6, 43, 44}; /* D0 to D7 */

void device_light(int led_index) {
    for (int i = 0; i < DEVICE_LEDS; i++) gpio_set_level(PINS[i], i == led_index);
}

void leds_configure_pins(void) {
    gpio_config_t config = {.mode = GPIO_MODE_OUTPUT};
    for (int i = 0; i < DEVICE_LEDS; i++) config.pin_bit_mask |= 1ULL << PINS[i];
    device_light(-1);
    ESP_ERROR_CHECK(gpio_config(&config));
}
