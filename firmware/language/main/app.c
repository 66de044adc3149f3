/* Runs the model's self-test, and connects the console, buttons and display to the application. */
#include "app.h"

#include <string.h>

#include "controls.h"
#include "model_loader.h"
#include "view.h"

#define ERROR_INTERVAL_MS 5000 /* An error is repeated because a monitor may be opened later. */

static const char *fatal_error;
static uint32_t last_error_ms;

void app_set_fatal_error(const char *message) { fatal_error = message; }

const char *app_get_fatal_error(void) { return fatal_error; }

bool app_is_generating(void) { return !fatal_error && app.is_generating(); }

void app_start(app_settings settings) {
    last_error_ms = board_ms() - ERROR_INTERVAL_MS;
    if (fatal_error || (fatal_error = language_run_self_test(model_generator))) return;
    model_print_report();
    fatal_error = app.start(settings);
}

/* The argument is everything after the first space, because a password may start with a space. An
 * unknown command is not echoed, because it may be a password. */
static const char *handle_line(char *line) {
    char *name = line + strspn(line, " "), *argument = name + strcspn(name, " ");
    if (*argument) *argument++ = '\0';
    if (!*name) return NULL;
    if (!strcmp(name, "model")) return model_print_report(), NULL;
    const console_command *command = console_find_command(app.commands, name);
    return command ? command->handler(argument) : "unknown command; see docs/storyteller.md";
}

static void draw_fatal_error(void) { view_add_paragraph(RED, fatal_error); }

void app_run_step(void) {
    if (!fatal_error) {
        console_poll_lines(handle_line);
        controls_dispatch_events(app.on_button);
        app.run_step();
    } else if (board_ms() - last_error_ms >= ERROR_INTERVAL_MS) {
        console_print_line("error: %s", fatal_error);
        last_error_ms = board_ms();
    }
    view_build_frame(fatal_error ? draw_fatal_error : app.draw_view);
}

void app_run_background_step(void) {
    controls_poll_touch();
    view_render_frame();
}
