idf_component_register(
    SRC_DIRS . esp32s3
    PRIV_INCLUDE_DIRS .
    EMBED_TXTFILES page/page.html page/page.css page/page.js
    PRIV_REQUIRES board bootloader_support common esp32-camera esp_driver_gpio esp_event
                  esp_http_server esp_netif esp_partition esp_psram esp_wifi learner)
