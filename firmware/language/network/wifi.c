/* A Wi-Fi station that reconnects automatically and sets the clock through SNTP. */
#include <stdatomic.h>
#include <string.h>
#include <sys/time.h>

#include "esp_log.h"
#include "esp_netif_sntp.h"
#include "esp_timer.h"
#include "esp_wifi.h"
#include "network.h"

#define TIME_SERVER "pool.ntp.org"
#define RETRY_INTERVAL_US 15000000

static atomic_bool has_ip_address, is_clock_set;
static bool is_configured;
static int64_t last_attempt_us;

static void on_got_ip(void *unused, esp_event_base_t base, int32_t event, void *data) {
    has_ip_address = true;
    esp_netif_sntp_start();
}

static void on_disconnect(void *unused, esp_event_base_t base, int32_t event, void *data) {
    has_ip_address = false;
}

static void on_time_sync(struct timeval *now) { is_clock_set = true; }

static bool start_network_stack(void) {
    wifi_init_config_t wifi_config = WIFI_INIT_CONFIG_DEFAULT();
    wifi_config.nvs_enable = false; /* Otherwise the driver stores a copy of the password. */
    esp_sntp_config_t sntp_config = ESP_NETIF_SNTP_DEFAULT_CONFIG(TIME_SERVER);
    sntp_config.start = false;
    sntp_config.sync_cb = on_time_sync;
    esp_log_level_set("wifi", ESP_LOG_ERROR); /* Otherwise the driver logs the SSID. */
    return !esp_netif_init() && !esp_event_loop_create_default() &&
           esp_netif_create_default_wifi_sta() && !esp_netif_sntp_init(&sntp_config) &&
           !esp_event_handler_register(IP_EVENT, IP_EVENT_STA_GOT_IP, on_got_ip, NULL) &&
           !esp_event_handler_register(WIFI_EVENT, WIFI_EVENT_STA_DISCONNECTED, on_disconnect,
                                       NULL) &&
           !esp_wifi_init(&wifi_config) && !esp_wifi_set_mode(WIFI_MODE_STA);
}

const char *network_connect_wifi(const char *ssid, const char *password) {
    static bool is_started;
    if (!is_started && !(is_started = start_network_stack())) return "cannot start Wi-Fi";
    esp_wifi_stop();
    is_configured = has_ip_address = false;
    if (!*ssid) return NULL;

    /* Neither field needs a NUL terminator when it is full. */
    wifi_config_t config = {
        .sta.threshold.authmode = *password ? WIFI_AUTH_WPA2_PSK : WIFI_AUTH_OPEN};
    memcpy(config.sta.ssid, ssid, strnlen(ssid, sizeof config.sta.ssid));
    memcpy(config.sta.password, password, strnlen(password, sizeof config.sta.password));
    is_configured = !esp_wifi_set_config(WIFI_IF_STA, &config) && !esp_wifi_start();
    last_attempt_us = esp_timer_get_time() - RETRY_INTERVAL_US;
    return is_configured ? NULL : "the Wi-Fi driver rejected the SSID or the password";
}

const char *network_poll_connection(void) {
    if (!is_configured) return "type: wifi NAME, and wifi-password PASSWORD";
    if (has_ip_address) return is_clock_set ? NULL : "waiting for the time from " TIME_SERVER;
    if (esp_timer_get_time() - last_attempt_us >= RETRY_INTERVAL_US) {
        last_attempt_us = esp_timer_get_time();
        esp_wifi_connect();
    }
    return "connecting to Wi-Fi; if this persists, check the SSID, password and band (2.4 GHz)";
}

int64_t network_get_time_ms(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec * INT64_C(1000) + now.tv_usec / 1000;
}
