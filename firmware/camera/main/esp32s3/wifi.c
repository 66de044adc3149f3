/* The Wi-Fi access point. */
#include <stdio.h>
#include <string.h>

#include "bootloader_random.h"
#include "esp_event.h"
#include "esp_netif.h"
#include "esp_random.h"
#include "esp_wifi.h"
#include "platform.h"

/* While the radio is off, the RNG needs the ADC as its entropy source. That source must be disabled
 * before the radio starts. */
void device_secret(uint8_t *bytes, size_t byte_count) {
    bootloader_random_enable();
    esp_fill_random(bytes, byte_count);
    bootloader_random_disable();
}

/* This is esp_netif's default address for an access point. */
const char *device_address(void) { return "192.168.4.1"; }

static esp_err_t start_access_point(const char *ssid, const char *password) {
    wifi_config_t config = {
        .ap = {.channel = 6, .authmode = WIFI_AUTH_WPA2_PSK, .max_connection = 4},
    };
    strlcpy((char *)config.ap.ssid, ssid, sizeof config.ap.ssid);
    strlcpy((char *)config.ap.password, password, sizeof config.ap.password);

    esp_err_t error;
    if ((error = esp_netif_init()) || (error = esp_event_loop_create_default())) return error;
    esp_netif_create_default_wifi_ap(); /* It aborts on failure. */
    const wifi_init_config_t driver_config = WIFI_INIT_CONFIG_DEFAULT();
    if ((error = esp_wifi_init(&driver_config)) || (error = esp_wifi_set_mode(WIFI_MODE_AP)) ||
        (error = esp_wifi_set_config(WIFI_IF_AP, &config))) {
        return error;
    }
    return esp_wifi_start();
}

static const char *format_error(const char *component, esp_err_t error) {
    static char message[96];
    snprintf(message, sizeof message, "cannot start %s: %s", component, esp_err_to_name(error));
    return message;
}

const char *device_serve(const char *ssid, const char *password) {
    esp_err_t error;
    if ((error = start_access_point(ssid, password))) return format_error("Wi-Fi", error);
    if ((error = server_start_task())) return format_error("the HTTP server", error);
    return NULL;
}
