list(TRANSFORM tinyml_tasks PREPEND model/ OUTPUT_VARIABLE model_directories)
list(POP_FRONT tinyml_tasks first_task second_task)

if(CONFIG_TINYML_TFLITE_MICRO AND second_task)
    message(FATAL_ERROR "TensorFlow Lite Micro runs one task only. "
                        "Set -DTINYML_TASK=${first_task}, or choose the generated C in menuconfig.")
elseif(CONFIG_TINYML_TFLITE_MICRO)
    set(excluded_sources "model/${first_task}/model.c")
endif()

idf_component_register(
    SRC_DIRS . apps protocol sensors storage ${model_directories}
    EXCLUDE_SRCS ${excluded_sources}
    PRIV_INCLUDE_DIRS . model
    PRIV_REQUIRES board common tinyml ui)

set_property(SOURCE main.c PROPERTY COMPILE_DEFINITIONS TINYML_APP="${tinyml_app}")
target_compile_definitions(${COMPONENT_LIB} PRIVATE TINYML_TASK=${first_task})
if(second_task)
    target_compile_definitions(${COMPONENT_LIB} PRIVATE TINYML_SECOND_TASK=${second_task})
endif()
if(CONFIG_TINYML_CONSTANTS_IN_RAM)
    target_compile_definitions(${COMPONENT_LIB} PRIVATE TINYML_CONSTANTS_IN_RAM)
endif()

if(CONFIG_TINYML_TFLITE_MICRO)
    idf_build_get_property(components BUILD_COMPONENTS)
    if(NOT "espressif__esp-tflite-micro" IN_LIST components)
        message(FATAL_ERROR "Run: idf.py add-dependency espressif/esp-nn==1.2.3 && "
                            "idf.py add-dependency espressif/esp-tflite-micro==1.4.0")
    endif()
    idf_component_optional_requires(PRIVATE espressif__esp-tflite-micro)
    target_sources(${COMPONENT_LIB} PRIVATE tflite_micro.cc) # SRC_DIRS ignores .cc files
    target_include_directories(${COMPONENT_LIB} PRIVATE model/${first_task})
endif()
