# Resolves the build options into tinyml_model_directory, tinyml_board and tinyml_app.
include(${CMAKE_CURRENT_LIST_DIR}/../choices.cmake)

find_tasks(tasks "${CMAKE_SOURCE_DIR}/model" model.bin)
load_option(task TINYML_TASK "")
if(task AND NOT task IN_LIST tasks)
    reject_option(TINYML_TASK "${task}" "${tasks}")
endif()
save_option(TINYML_TASK "${task}" "")
if(NOT task)
    list(GET tasks 0 task)
endif()
set(tinyml_model_directory "${CMAKE_SOURCE_DIR}/model/${task}")

resolve_option(tinyml_app TINYML_APP storyteller bot)
set(tinyml_scans_wifi 0)

message(STATUS "TinyML: board=${tinyml_board} app=${tinyml_app} task=${task}")
