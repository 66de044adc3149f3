idf_component_register(
    SRC_DIRS src
    INCLUDE_DIRS include
    PRIV_INCLUDE_DIRS boards/${tinyml_board}
    REQUIRES tinyml
    PRIV_REQUIRES esp_adc esp_driver_gpio esp_driver_i2c esp_driver_i2s esp_driver_sdspi
                  esp_driver_spi esp_driver_usb_serial_jtag esp_lcd esp_timer fatfs nvs_flash
                  sdmmc vfs)

target_compile_definitions(${COMPONENT_LIB} PRIVATE HAS_WIFI=${tinyml_scans_wifi})
if(tinyml_scans_wifi)
    idf_component_optional_requires(PRIVATE esp_event esp_wifi)
endif()
