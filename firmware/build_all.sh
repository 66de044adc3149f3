#!/bin/sh
# Builds every project that has a model or needs none, and prints tables of sizes.
# Arguments go to idf.py. BUILD names the output directory.
set -eu
: "${IDF_PATH:?set up ESP-IDF in this shell first}"

firmware=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${BUILD:=$firmware/build/all}"
BUILD=$(cd "$BUILD" && pwd)

HEAP_END=0x3FCE9710 # of the ESP32-S3's largest heap region, where the ROM's stacks begin

build_project() { # a project and a directory of $BUILD, then arguments for idf.py
    project=$firmware/$1 directory=$BUILD/$2
    shift 2
    if ! python "$IDF_PATH/tools/idf.py" -C "$project" -B "$directory" \
        -DSDKCONFIG="$directory/sdkconfig" "$@" build >"$BUILD/log" 2>&1; then
        tail -n 40 "$BUILD/log" >&2
        echo "the build of $project failed with arguments $*: see $BUILD/log" >&2
        exit 1
    fi
}

format_kib() { echo $((($1 + 512) / 1024)); }

print_heading() {
    printf '\n| Board | %s | %s | Flash, KiB | Static RAM, KiB | Longest heap, KiB |\n' "$1" "$2"
    echo "|---|---|---|--:|--:|--:|"
}

print_sizes() { # prints a table row for the last build; the arguments are its first three cells
    image=$(ls "$directory"/*.elf)
    flash=$(wc -c <"${image%.elf}.bin")
    ram=$(xtensa-esp32s3-elf-size -A "$image" |
        awk '/^\.(iram0|dram0|noinit)/ && !/dummy/ { sum += $2 } END { print sum }')
    heap=$(xtensa-esp32s3-elf-nm "$image" | awk '$3 == "_heap_start" { print "0x" $1 }')
    echo "| $1 | $2 | $3 | $(format_kib "$flash") | $(format_kib "$ram") |" \
        "$(format_kib $((HEAP_END - heap))) |"
}

report_image() { # project, directory, board, application and tasks, then arguments for idf.py
    project_name=$1 directory_name=$2 board=$3 app=$4 task=$5
    shift 5
    build_project "$project_name" "$directory_name" \
        -DTINYML_BOARD="$board" -DTINYML_APP="$app" -DTINYML_TASK="$task" "$@"
    print_sizes "$board" "$app" "$task"
}

report_detector() { # board, application and tasks, then arguments for idf.py
    # Only Wi-Fi changes ESP-IDF's own configuration, so two directories compile it twice in all.
    case "$2 $*" in
    *TINYML_WIFI=never*) report_image . plain "$@" ;;
    *TINYML_WIFI=always*) report_image . wifi "$@" ;;
    selftest*) report_image . wifi "$@" -DTINYML_WIFI=selftest ;;
    *) report_image . plain "$@" -DTINYML_WIFI=selftest ;;
    esac
}

list_tasks() { # prints the tasks whose sensor is $1
    for file in "$firmware"/main/model/*/model_meta.h; do
        if grep -qs "TINYML_$1" "$file"; then basename "$(dirname "$file")"; fi
    done
}

audio_tasks=$(list_tasks MICROPHONE)
motion_tasks=$(list_tasks IMU)
choices="$audio_tasks $motion_tasks"
for audio_task in $audio_tasks; do
    for motion_task in $motion_tasks; do choices="$choices $audio_task+$motion_task"; done
done
default_task=
for choice in $choices; do
    if [ -z "$default_task" ] || [ "$choice" = kws ]; then default_task=$choice; fi
done

if [ -n "$default_task" ]; then
    print_heading "First application" Tasks
    for board_name in sense ips147 custom; do
        for app_name in detect record replay selftest; do
            report_detector "$board_name" "$app_name" "$default_task" "$@"
        done
    done
    for board_name in ips114 ips096; do
        report_detector "$board_name" detect "$default_task" "$@"
    done
    for choice in $choices; do # on the board with the most drivers
        if [ "$choice" != "$default_task" ]; then report_detector ips147 detect "$choice" "$@"; fi
    done
    for motion_task in $motion_tasks; do report_detector tdisplay detect "$motion_task" "$@"; done
fi

for model in "$firmware"/language/model/*/model.bin; do
    [ -f "$model" ] || continue
    language=$(basename "$(dirname "$model")")
    print_heading Application Task
    for app_name in storyteller bot; do
        for board_name in sense ips147 ips114 ips096 tdisplay; do
            report_image language "$app_name" "$board_name" "$app_name" "$language" "$@"
        done
    done
done

if [ -d "$firmware/camera" ]; then
    print_heading Application Task
    build_project camera camera "$@"
    print_sizes sense camera ""
fi

if [ -z "${directory-}" ]; then
    echo "There are no models to build with: run \`dvc repro\` first." >&2
    exit 1
fi
