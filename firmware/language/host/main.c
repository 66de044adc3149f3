/* Host entry point of the storyteller and the bot. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"
#include "bot_options.h"
#include "host_board.h"
#include "model_loader.h"

#define USAGE                                                                                    \
    "usage: %s MODEL [--display PNG] [--script FILE] [--serial] [--ram BYTES] [--psram BYTES]\n" \
    "    [--board NAME]\n"                                                                       \
    "    and for the bot: --store DIRECTORY [--seconds N] [--trust PEM] [--epoch SECONDS]\n"

#define FLASH_BYTES (16 << 20)

bot_host_options bot_options;
static size_t free_bytes[] = {[INTERNAL_RAM] = 384 << 10, [PSRAM] = 8 << 20};

size_t memory_get_free_bytes(memory_region region) { return free_bytes[region]; }

void *memory_allocate_block(memory_region region, size_t byte_count) {
    void *block;
    free_bytes[region] -= byte_count;
    return posix_memalign(&block, MEMORY_ALIGNMENT, byte_count) ? NULL : block;
}

static const char *load_model(const char *path) {
    static char flash[FLASH_BYTES] __attribute__((aligned(MEMORY_ALIGNMENT)));
    FILE *file = fopen(path, "rb");
    if (!file) return snprintf(flash, sizeof flash, "%s: %s", path, strerror(errno)), flash;
    size_t file_bytes = fread(flash, 1, sizeof flash, file);
    fclose(file);
    return model_load_file(flash, file_bytes, app.reserved_bytes);
}

static bool parse_number(const char *text, double *number) {
    char *end;
    *number = strtod(text, &end);
    return end != text && !*end && *number >= 0 && *number < 1e12;
}

/* Returns the model's path, or NULL if the arguments are invalid. */
static const char *parse_arguments(int argc, char **argv) {
    static const struct option OPTIONS[] = {
        {"display", 1, 0, 'd'}, {"script", 1, 0, 'x'}, {"serial", 0, 0, 's'},
        {"ram", 1, 0, 'R'},     {"psram", 1, 0, 'P'},  {"store", 1, 0, 'n'},
        {"seconds", 1, 0, 'S'}, {"trust", 1, 0, 't'},  {"epoch", 1, 0, 'E'},
        {"board", 1, 0, 'B'},   {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        double number = 0;
        if (strchr("RPSE", option) && !parse_number(optarg, &number)) return NULL;
        switch (option) {
        case 'B': host_options.board_name = optarg; break;
        case 'd': host_options.display_path = optarg; break;
        case 'x': host_options.script_path = optarg; break;
        case 's': host_options.use_terminal = true; break;
        case 'R': free_bytes[INTERNAL_RAM] = (size_t)number; break;
        case 'P': free_bytes[PSRAM] = (size_t)number; break;
        case 'n': bot_options.store_directory = optarg; break;
        case 'S': host_options.duration_s = number; break;
        case 't': bot_options.ca_bundle_path = optarg; break;
        case 'E': bot_options.epoch_s = number; break;
        default: return NULL;
        }
    }
    return optind == argc - 1 ? argv[optind] : NULL;
}

/* The bot runs until --seconds has elapsed. On the real clock it sleeps while it is idle. */
static bool is_busy(void) {
    if (app_get_fatal_error() || !bot_options.store_directory) return app_is_generating();
    if (!bot_options.epoch_s && !app_is_generating()) serial_wait_for_input();
    return !host_options.duration_s || (double)host_clock_ms < 1000 * host_options.duration_s;
}

int main(int argc, char **argv) {
    const char *model_path = parse_arguments(argc, argv);
    if (!model_path) {
        fprintf(stderr, USAGE, argv[0]);
        return 2;
    }
    const char *error = host_open_inputs();
    if (error) return host_report_exit_status(error);
    app_set_fatal_error(load_model(model_path));
    board_start();
    bool autostart = !host_options.script_path && !host_options.use_terminal;
    app_start((app_settings){.cycle_rate_hz = 1e9f, .autostart = autostart});
    host_run_program(&(host_program){app_run_step, app_run_background_step, is_busy});
    return host_report_exit_status(app_get_fatal_error());
}
