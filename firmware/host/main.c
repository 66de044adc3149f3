/* The entry point of the detector's applications on the host. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "apps/app.h"
#include "host_board.h"
#include "tinyml/detector.h"

#define USAGE                                                                                   \
    "usage: %s [FILE] [--microphone WAV] [--imu CSV] [--seconds N] [--card DIRECTORY]\n"        \
    "    [--display PNG] [--battery MILLIVOLTS] [--networks N] [--script FILE] [--serial]\n"    \
    "    [--app detect|record|replay|selftest] [--classes A,B] [--clips] [--near-misses]\n"     \
    "    [--flash DIRECTORY] [--portable] [--board NAME]\n"

extern const tinyml_task TINYML_TASK_SYMBOL(TINYML_TASK, task);

static bool parse_arguments(int argc, char **argv, app_settings *settings) {
    static const struct option OPTIONS[] = {
        {"microphone", 1, 0, 'm'}, {"imu", 1, 0, 'i'},     {"seconds", 1, 0, 't'},
        {"card", 1, 0, 'c'},       {"display", 1, 0, 'd'}, {"battery", 1, 0, 'b'},
        {"networks", 1, 0, 'w'},   {"script", 1, 0, 'x'},  {"serial", 0, 0, 's'},
        {"app", 1, 0, 'a'},        {"classes", 1, 0, 'l'}, {"clips", 0, 0, 'e'},
        {"near-misses", 0, 0, 'n'}, {"portable", 0, 0, 'p'}, {"flash", 1, 0, 'f'},
        {"board", 1, 0, 'B'},       {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        switch (option) {
        case 'm': host_options.signal_paths[TINYML_MICROPHONE] = optarg; break;
        case 'i': host_options.signal_paths[TINYML_IMU] = optarg; break;
        case 't': host_options.duration_s = atof(optarg); break;
        case 'c': host_options.card_directory = optarg; break;
        case 'f': host_options.flash_directory = optarg; break;
        case 'B': host_options.board_name = optarg; break;
        case 'd': host_options.display_path = optarg; break;
        case 'b': host_options.battery_mv = atoi(optarg); break;
        case 'w': host_options.network_count = atoi(optarg); break;
        case 'x': host_options.script_path = optarg; break;
        case 's': host_options.use_terminal = true; break;
        case 'a': settings->initial_app = optarg; break;
        case 'l': settings->class_names = optarg; break;
        case 'e': settings->clip_mode = CLIPS_EVENTS; break;
        case 'n': settings->clip_mode = CLIPS_EVENTS_AND_NEAR_MISSES; break;
        case 'p': settings->portable_only = true; break;
        default: return false;
        }
    }
    tinyml_sensor_kind first_sensor = TINYML_TASK_SYMBOL(TINYML_TASK, task).sensor.kind;
    if (optind < argc) host_options.signal_paths[first_sensor] = argv[optind++];
    return argc > 1 && optind == argc;
}

int main(int argc, char **argv) {
    app_settings settings = {.initial_app = "detect", .class_names = ""};
    if (!parse_arguments(argc, argv, &settings)) {
        fprintf(stderr, USAGE, argv[0]);
        return 2;
    }
    const char *error = host_open_inputs();
    if (error) return host_report_exit_status(error);
    board_start();
    app_start(&settings);
    host_run_program(&(host_program){app_run_step, app_run_background_step, app_is_busy});
    return host_report_exit_status(app_get_error());
}
