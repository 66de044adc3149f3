# Functions that resolve the projects' build options. It also sets tinyml_board, which all need.
#
# It reads menuconfig's files itself, because ESP-IDF needs the list of components before it runs
# Kconfig. It never writes them, because any change there recompiles all of ESP-IDF.

function(reject_option option value choices)
    list(JOIN choices ", " choices)
    message(FATAL_ERROR "Invalid ${option} '${value}'. Set -D${option} to one of: ${choices}")
endfunction()

# Sets `result` to the last value of -D<option>, unless menuconfig's value `menu` has changed since.
# The value is saved in a file, because idf.py deletes CMake's cache after any error.
function(load_option result option menu)
    set(state_file "${CMAKE_BINARY_DIR}/${option}.cmake")
    include("${state_file}" OPTIONAL)
    if(DEFINED ${option})
        set(${result} "${${option}}" PARENT_SCOPE)
    elseif("${menu_then}" STREQUAL menu)
        set(${result} "${given_then}" PARENT_SCOPE)
    endif()
    unset(${option} CACHE)
endfunction()

function(save_option option override menu)
    file(WRITE "${CMAKE_BINARY_DIR}/${option}.cmake"
         "set(given_then \"${override}\")\nset(menu_then \"${menu}\")\n")
endfunction()

# Sets `result` to the Kconfig choice `option`, in lower case. As in ESP-IDF, later files win.
function(read_kconfig_choice result option default)
    set(${result} ${default} PARENT_SCOPE)
    foreach(file ${SDKCONFIG_DEFAULTS} ${SDKCONFIG})
        get_filename_component(file "${file}" ABSOLUTE)
        if(EXISTS "${file}")
            file(STRINGS "${file}" lines REGEX "^CONFIG_${option}_[A-Z0-9]+=y$")
            if(lines MATCHES "_([A-Z0-9]+)=y$")
                string(TOLOWER ${CMAKE_MATCH_1} value)
                set(${result} ${value} PARENT_SCOPE)
            endif()
        endif()
    endforeach()
endfunction()

# Sets `result` from -D<option> or menuconfig, whichever changed last. The further arguments are the
# valid choices, with Kconfig's default first.
function(resolve_option result option)
    read_kconfig_choice(menu ${option} ${ARGV2})
    load_option(override ${option} ${menu})
    if(override AND NOT override IN_LIST ARGN)
        reject_option(${option} "${override}" "${ARGN}")
    endif()
    save_option(${option} "${override}" ${menu})

    if(NOT override)
        set(override ${menu})
    elseif(NOT override STREQUAL menu)
        message(STATUS "-D${option}=${override} overrides menuconfig's ${menu}")
    endif()
    set(${result} ${override} PARENT_SCOPE)
endfunction()

# Sets `result` to the names of the subdirectories of `models` that contain `file`.
function(find_tasks result models file)
    file(GLOB tasks RELATIVE "${models}" "${models}/*/${file}")
    list(TRANSFORM tasks REPLACE "/${file}$" "")
    if(NOT tasks)
        message(FATAL_ERROR "No models in ${models}: run `dvc repro` first.")
    endif()
    set(${result} ${tasks} PARENT_SCOPE)
endfunction()

# Makes all warnings errors in the given components. ESP-IDF exempts some by default.
function(forbid_warnings)
    foreach(component ${ARGN})
        idf_component_get_property(library ${component} COMPONENT_LIB)
        target_compile_options(${library} PRIVATE -Werror -Werror=extra -Werror=unused-function
                               -Werror=deprecated-declarations -Werror=unused-variable)
    endforeach()
endfunction()

if(NOT SDKCONFIG)
    set(SDKCONFIG "${CMAKE_SOURCE_DIR}/sdkconfig")
endif()
if(NOT SDKCONFIG_DEFAULTS)
    set(SDKCONFIG_DEFAULTS "$ENV{SDKCONFIG_DEFAULTS}")
endif()
if(NOT SDKCONFIG_DEFAULTS)
    set(SDKCONFIG_DEFAULTS "${CMAKE_SOURCE_DIR}/sdkconfig.defaults")
endif()

resolve_option(tinyml_board TINYML_BOARD sense ips147 ips114 ips096 tdisplay custom)
