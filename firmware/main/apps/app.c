/* Dispatches samples, commands, buttons and drawing to the running application. */
#include <string.h>

#include "apps/application.h"
#include "apps/record.h"
#include "apps/replay.h"
#include "common_macros.h"
#include "protocol/clip_transfer.h"
#include "protocol/file_transfer.h"
#include "protocol/serial_protocol.h"
#include "storage/event_log.h"
#include "storage/sd_card.h"
#include "storage/work_queue.h"
#include "view.h"

#define ERROR_REPEAT_MS 5000   /* so that a serial monitor opened later still shows the error */
#define MAX_BLOCKS_PER_STEP 32 /* per sensor, so that a backlog cannot starve the other work */

static const application *const APPLICATIONS[] = {&detect_app, &record_app, &replay_app,
                                                  &selftest_app};

static const console_command REQUEST_HANDLERS[] = {
    {"hello", protocol_handle_hello},
    {"begin", replay_handle_begin},
    {"hear", replay_handle_samples},
    {"play", replay_handle_play},
    {"watch", replay_handle_watch},
    {"end", replay_handle_end},
    {"more", replay_handle_poll},
    {"list", file_transfer_handle_list},
    {"read", file_transfer_handle_read},
    {"record", record_handle_attach},
    {"job", record_handle_job},
    {"chunk", clip_transfer_handle_chunk},
    {"done", clip_transfer_handle_done},
    {"detach", record_handle_detach},
    {NULL, NULL},
};

const application *running_app;
app_settings active_settings;

static const application *selected_app; /* even if it failed to start */
static const char *model_error;         /* if set, no application that runs a model may start */
static const char *app_error;
static uint32_t last_error_print_ms;

void app_set_error(const char *message) { app_error = message; }

const char *app_get_error(void) {
    if (app_error || !running_app || !running_app->needs_sensors) return app_error;
    FOR_EACH_TASK_INPUT(input) {
        if (input->error) return input->error;
    }
    return NULL;
}

bool app_has_active_input(void) {
    FOR_EACH_TASK_INPUT(input) {
        if (input_is_active(input)) return true;
    }
    return false;
}

bool app_is_busy(void) {
    return (running_app && running_app->is_busy()) || work_queue_get_pending_count() ||
           event_log_is_busy() || view_is_frame_pending();
}

const char *app_switch_application(const application *app) {
    if (running_app && running_app->stop) running_app->stop();
    bool needs_models = app == &detect_app || app == &replay_app;
    selected_app = running_app = app;
    app_error = model_error && needs_models ? model_error : app->start();
    if (app_error) running_app = NULL;
    last_error_print_ms = board_ms() - ERROR_REPEAT_MS;
    return app_error;
}

static const char *run_command(const char *name, const char *argument) {
    for (int i = 0; i < ARRAY_LENGTH(APPLICATIONS); i++) {
        if (!strcmp(name, APPLICATIONS[i]->name)) return app_switch_application(APPLICATIONS[i]);
    }
    const console_command *command =
        console_find_command(running_app ? running_app->commands : NULL, name);
    if (!command) return "unknown command for this application: see docs/firmware.md";
    return command->handler(argument);
}

/* A line is either a protocol request or a console command. */
static const char *handle_line(char *line) {
    if (*line == '@') return protocol_handle_request(line, REQUEST_HANDLERS);
    for (char *end = line + strlen(line); end > line && end[-1] == ' ';) *--end = '\0';
    line += strspn(line, " ");
    return *line ? run_command(line, console_split_word(line)) : NULL;
}

static void select_adjacent_application(bool is_next) {
    int index = 0, app_count = ARRAY_LENGTH(APPLICATIONS);
    while (index < app_count - 1 && APPLICATIONS[index] != selected_app) index++;
    app_switch_application(APPLICATIONS[(index + (is_next ? 1 : app_count - 1)) % app_count]);
}

static void handle_button(button_event event) {
    if (running_app && running_app->handle_button && running_app->handle_button(event)) return;
    if (event == PRESS_3 || event == HOLD_2) select_adjacent_application(true);
}

void app_start(const app_settings *settings) {
    active_settings = *settings;
    model_error = input_init_tasks(settings->portable_only);
    app_set_error(run_command(settings->initial_app, ""));
}

static void handle_title_touch(int unused, bool is_right_half) {
    (void)unused;
    select_adjacent_application(is_right_half);
}

static void draw_screen(void) {
    const char *title = selected_app ? selected_app->name : "stopped";
    view_add_row(BUTTON, GRAY, board.touch ? "< %s >" : "%s", title);
    view_set_touch_handler(handle_title_touch, 0);
    if (app_get_error()) view_add_paragraph(RED, app_get_error());
    if (running_app) running_app->draw();
    const char *card_error = sd_card_get_last_error();
    if (card_error) view_add_paragraph(YELLOW, card_error);
}

void app_run_step(void) {
    if (app_get_error() && board_ms() - last_error_print_ms >= ERROR_REPEAT_MS) {
        console_print_line("error: %s", app_get_error());
        last_error_print_ms = board_ms();
    }
    for (sensor_input *input = sensor_inputs; input < sensor_inputs + INPUT_COUNT; input++) {
        board_block block;
        for (int i = 0; i < MAX_BLOCKS_PER_STEP && input_read_block(input, &block); i++) {
            if (!running_app || !running_app->process_block) continue;
            running_app->process_block(input, &block);
        }
    }
    console_poll_lines(handle_line);
    controls_dispatch_events(handle_button);
    work_queue_dispatch_callbacks();
    clip_transfer_check_timeout();
    sd_card_report_status();
    if (running_app && running_app->run_step) running_app->run_step();
    view_build_frame(draw_screen);
}

void app_run_background_step(void) {
    event_log_flush_rows();
    work_queue_run_job();
    controls_poll_touch();
    view_render_frame();
}
