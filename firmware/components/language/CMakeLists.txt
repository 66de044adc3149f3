idf_component_register(SRC_DIRS src INCLUDE_DIRS include PRIV_REQUIRES common tinyml)

# A fused multiply-add rounds only once, so its logits would differ from the host's.
target_compile_options(${COMPONENT_LIB} PRIVATE -O2 -ffp-contract=off)
if(CONFIG_IDF_TARGET_ESP32S3)
    target_compile_definitions(${COMPONENT_LIB} PRIVATE TINYML_ESP32S3)
endif()
