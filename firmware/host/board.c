/* The simulated board's clock, and a scheduler that alternates the main and background tasks. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common_macros.h"
#include "simulation.h"

#define FINAL_FRAME_TICKS 20 /* run after the program is idle, to display its final state */
#define PANEL(width, height) .display = true, .display_width = width, .display_height = height

board_parts board = {.name = "the host", .cycles = "ns on the host"};
host_board_options host_options = {.network_count = -1};
simulation_state simulation = {.bytes_until_power_loss = -1};
int64_t host_clock_ms;

/* Any board can have an external IMU, so that is not listed. */
static const board_parts KNOWN_BOARDS[] = {
    {"sense", .buttons = 1, .microphone = true, .card = true},
    {"ips147", .buttons = 2, .microphone = true, .card = true, .touch = true, PANEL(172, 320)},
    {"ips114", .buttons = 3, .microphone = true, PANEL(135, 240)},
    {"ips096", .buttons = 2, .microphone = true, PANEL(80, 160)},
    {"tdisplay", .buttons = 2, PANEL(170, 320)},
};

static const board_parts *selected_board; /* NULL without --board */
static const host_program *running_program;

/* The offset makes the counter wrap in every run. */
uint32_t board_ms(void) { return (uint32_t)host_clock_ms - 1500; }

uint32_t board_cycles(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000000000u + (uint32_t)now.tv_nsec;
}

uint32_t board_random(void) { return board_cycles() / 1000 * 2654435761u + (uint32_t)getpid(); }

static void run_tick(void) {
    host_clock_ms += HOST_TICK_MS;
    script_run_due_actions();
    running_program->run_step();
}

void host_advance_clock(int64_t duration_ms) {
    int64_t deadline_ms = host_clock_ms + duration_ms;
    while (host_clock_ms < deadline_ms) run_tick();
}

void board_start(void) {
    board.microphone = host_options.signal_paths[TINYML_MICROPHONE];
    board.imu = host_options.signal_paths[TINYML_IMU];
    board.card = host_options.card_directory;
    board.display = board.touch = host_options.display_path;
    board.buttons = host_options.display_path ? 2 : host_options.script_path ? 1 : 0;
    board.battery = host_options.battery_mv;
    board.wifi = host_options.network_count >= 0;
    board.display_width = selected_board ? selected_board->display_width : BOARD_WIDTH;
    board.display_height = selected_board ? selected_board->display_height : BOARD_HEIGHT;
    if (!selected_board) return;
    board.buttons = selected_board->buttons;
    board.touch &= selected_board->touch;
}

static const char *select_board(const char *name) {
    for (int i = 0; i < ARRAY_LENGTH(KNOWN_BOARDS); i++) {
        if (!strcmp(name, KNOWN_BOARDS[i].name)) selected_board = &KNOWN_BOARDS[i];
    }
    if (!selected_board) return "--board must be sense, ips147, ips114, ips096 or tdisplay";
    if (host_options.card_directory && !selected_board->card) return "this --board has no --card";
    if (host_options.display_path && !selected_board->display) {
        return "this --board has no --display";
    }
    bool lacks_microphone =
        host_options.signal_paths[TINYML_MICROPHONE] && !selected_board->microphone;
    return lacks_microphone ? "this --board has no --microphone" : NULL;
}

const char *host_open_inputs(void) {
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ); /* keeps stdout and stderr in order in a pipe */
    const char *script_path = host_options.script_path;
    const char *error = host_options.board_name ? select_board(host_options.board_name) : NULL;
    if (!error && script_path) error = script_load_file(script_path);
    if (error || !host_options.use_terminal) return error;
    const char *terminal_path = serial_open_terminal();
    if (terminal_path) puts(terminal_path);
    return terminal_path ? NULL : "cannot open a pseudo-terminal for --serial";
}

void host_run_program(const host_program *program) {
    pid_t parent = getppid();
    running_program = program;
    while (program->is_busy() || script_is_running() ||
           (host_options.use_terminal && parent == getppid())) {
        if (host_options.use_terminal && !program->is_busy()) serial_wait_for_input();
        run_tick();
        program->run_background_step();
    }
    for (int i = 0; i < FINAL_FRAME_TICKS && board.display; i++) {
        run_tick();
        program->run_background_step();
    }
}

int host_report_exit_status(const char *error) {
    if (error) fprintf(stderr, "error: %s\n", error);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
