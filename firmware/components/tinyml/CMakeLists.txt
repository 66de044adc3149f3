idf_component_register(SRC_DIRS src/detector src/frontend src/kernels INCLUDE_DIRS include)

target_compile_options(${COMPONENT_LIB} PRIVATE -O2)
if(CONFIG_IDF_TARGET_ESP32S3)
    target_compile_definitions(${COMPONENT_LIB} PRIVATE TINYML_ESP32S3)
endif()
