/* Scans for networks, to test the radio and its antenna. The stack is freed afterwards. */
#include "board_config.h"

#if HAS_WIFI
#include "esp_event.h"
#include "esp_wifi.h"

static bool scan_networks(int *network_count, int *strongest_dbm) {
    uint16_t access_point_count, record_count = 1;
    wifi_ap_record_t strongest = {0}; /* the records are sorted by RSSI */
    if (esp_wifi_scan_start(NULL, true) || esp_wifi_scan_get_ap_num(&access_point_count)) {
        return false;
    }
    if (access_point_count && esp_wifi_scan_get_ap_records(&record_count, &strongest)) return false;
    *network_count = access_point_count;
    *strongest_dbm = strongest.rssi;
    return true;
}

const char *board_scan_wifi(int *network_count, int *strongest_dbm) {
    esp_err_t error = esp_event_loop_create_default(); /* the driver posts to it */
    const wifi_init_config_t config = WIFI_INIT_CONFIG_DEFAULT();
    if ((error && error != ESP_ERR_INVALID_STATE) || esp_wifi_init(&config)) {
        return "Wi-Fi initialization failed, possibly for lack of RAM";
    }
    bool scanned = !esp_wifi_set_mode(WIFI_MODE_STA) && !esp_wifi_start() &&
                   scan_networks(network_count, strongest_dbm);
    esp_wifi_stop();
    esp_wifi_deinit();
    return scanned ? NULL : "the Wi-Fi scan failed";
}

#else
const char *board_scan_wifi(int *network_count, int *strongest_dbm) {
    return "the Wi-Fi scan is not in this image: build with -DTINYML_WIFI=always";
}
#endif
