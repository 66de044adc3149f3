# idf.py -DTINYML_BOARD=ips147 -DTINYML_APP=record -DTINYML_TASK=kws+motion build
cmake_minimum_required(VERSION 3.16)

include(${CMAKE_CURRENT_LIST_DIR}/options.cmake)

set(COMPONENTS main) # and whatever it requires
if(tinyml_scans_wifi)
    list(APPEND COMPONENTS esp_wifi)
    list(APPEND SDKCONFIG_DEFAULTS "${CMAKE_CURRENT_LIST_DIR}/sdkconfig.wifi")
endif()
include($ENV{IDF_PATH}/tools/cmake/project.cmake)
project(tinyml VERSION 1) # otherwise ESP-IDF queries git, which fails without a commit
forbid_warnings(main board common tinyml ui)
