# The camera learner, for the XIAO ESP32S3 Sense: idf.py build flash monitor
cmake_minimum_required(VERSION 3.16)

# With no pins set, the board component provides only the serial port and the clock.
set(tinyml_board custom)
set(tinyml_scans_wifi 0)

list(APPEND EXTRA_COMPONENT_DIRS ${CMAKE_CURRENT_LIST_DIR}/../components)
set(COMPONENTS main) # and its dependencies
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(camera VERSION 1) # without VERSION, ESP-IDF runs git, which fails if there is no commit

foreach(component main learner)
    idf_component_get_property(library ${component} COMPONENT_LIB)
    target_compile_options(${library} PRIVATE -Werror -Werror=extra)
endforeach()
