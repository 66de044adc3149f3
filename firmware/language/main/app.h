/* The main loop of the storyteller and the bot, in C99 on board.h, so that it also runs on a host.
 *
 * The generation task runs the model, the console and the network. The background task updates the
 * display. */
#ifndef APP_H
#define APP_H

#include <stdbool.h>
#include <stddef.h>

#include "console.h"
#include "controls.h"

typedef struct {
    float cycle_rate_hz; /* of board_cycles() */
    bool autostart;      /* whether the storyteller starts a story at boot */
} app_settings;

typedef struct {
    size_t reserved_bytes[2]; /* [INTERNAL_RAM], [PSRAM]: memory that the model must leave free */
    const char *(*start)(app_settings settings); /* returns a fatal error, or NULL */
    const console_command *commands;
    void (*on_button)(button_event event); /* 0 or 1 */
    void (*run_step)(void);        /* at most one forward pass or one HTTP request */
    bool (*is_generating)(void);
    void (*draw_view)(void);
} application;

/* Defined by storyteller/ or by bot/. An image contains one of them. */
extern const application app;

/* Call app_start() after model_load_file(), from a task that is pinned to a core. Then call
 * app_run_step() in a loop from that task, and app_run_background_step() from the other. */
void app_start(app_settings settings);
void app_run_step(void);
void app_run_background_step(void);
bool app_is_generating(void);

/* A fatal error stops the application, and is displayed and printed periodically. `message` must
 * stay valid. NULL means no error. */
void app_set_fatal_error(const char *message);
const char *app_get_fatal_error(void);

#endif
