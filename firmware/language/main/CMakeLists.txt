idf_component_register(
    SRC_DIRS . ${tinyml_app}
    PRIV_INCLUDE_DIRS .
    LDFRAGMENTS linker.lf
    PRIV_REQUIRES board common esp_partition esp_psram esptool_py language partition_table ui)
idf_component_optional_requires(PRIVATE network)

esptool_py_flash_to_partition(flash model "${tinyml_model_directory}/model.bin")
