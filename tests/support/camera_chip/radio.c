/* Wi-Fi and the random number generator. A fault that has a function's name makes it fail. */
#include <stdio.h>
#include <sys/random.h>

#include "simulation.h"

/* The firmware's wifi.c is included here, so that httpd.c can define a loopback address. */
#define device_address get_access_point_address
#include "esp32s3/wifi.c"

static int completed_step_count;
static bool is_entropy_source_enabled;
static wifi_config_t access_point;

/* Asserts that the start-up calls come in ESP-IDF's order, each after the previous succeeded. */
static esp_err_t run_step(int index, const char *function) {
    assert(index == completed_step_count && !is_entropy_source_enabled);
    esp_err_t error = fault_get_result(function);
    completed_step_count += !error;
    return error;
}

esp_err_t esp_netif_init(void) { return run_step(0, __func__); }

esp_err_t esp_event_loop_create_default(void) { return run_step(1, __func__); }

/* ESP-IDF aborts if this fails, so it never returns NULL. */
void *esp_netif_create_default_wifi_ap(void) {
    ESP_ERROR_CHECK(run_step(2, __func__));
    return &access_point;
}

esp_err_t esp_wifi_init(const wifi_init_config_t *config) { return run_step(3, __func__); }

esp_err_t esp_wifi_set_mode(int mode) {
    assert(mode == WIFI_MODE_AP);
    return run_step(4, __func__);
}

esp_err_t esp_wifi_set_config(int interface, wifi_config_t *config) {
    assert(interface == WIFI_IF_AP && config->ap.authmode == WIFI_AUTH_WPA2_PSK);
    access_point = *config;
    return run_step(5, __func__);
}

esp_err_t esp_wifi_start(void) {
    esp_err_t error = run_step(6, __func__);
    if (!error) printf("access point %s %s\n", access_point.ap.ssid, access_point.ap.password);
    return error;
}

void bootloader_random_enable(void) {
    assert(!completed_step_count);
    is_entropy_source_enabled = true;
}

void bootloader_random_disable(void) { is_entropy_source_enabled = false; }

void esp_fill_random(void *bytes, size_t byte_count) {
    assert(is_entropy_source_enabled && !getentropy(bytes, byte_count));
}
