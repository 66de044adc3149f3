# idf.py -DTINYML_BOARD=tdisplay -DTINYML_APP=bot -DTINYML_TASK=dogberry build
cmake_minimum_required(VERSION 3.16)

include(${CMAKE_CURRENT_LIST_DIR}/options.cmake)

set(COMPONENTS main) # and its dependencies
set(EXTRA_COMPONENT_DIRS "${CMAKE_CURRENT_LIST_DIR}/../components")
list(PREPEND SDKCONFIG_DEFAULTS "${CMAKE_CURRENT_LIST_DIR}/../sdkconfig.defaults")
if(tinyml_app STREQUAL "bot")
    set(network_component network)
    list(APPEND COMPONENTS network)
    list(APPEND EXTRA_COMPONENT_DIRS "${CMAKE_CURRENT_LIST_DIR}/network")
endif()
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(tinyml VERSION 1) # without VERSION, ESP-IDF runs git, which fails if there is no commit
forbid_warnings(main board common language ui ${network_component})
