/* The entry points of the applications. They are C99 on top of board.h, so the host runs them too.
 *
 * They use two tasks. The main task processes samples and never blocks. The background task does
 * the blocking I/O: the SD card, the display and the touch controller. */
#ifndef APP_H
#define APP_H

#include <stdbool.h>

/* Which audio `detect` saves to the card. */
typedef enum { CLIPS_NONE, CLIPS_EVENTS, CLIPS_EVENTS_AND_NEAR_MISSES } app_clip_mode;

typedef struct {
    const char *initial_app; /* detect, record, replay or selftest */
    const char *class_names; /* comma-separated, for `record`; "" selects the model's classes */
    app_clip_mode clip_mode;
    bool portable_only; /* disables the SIMD kernels */
} app_settings;

/* Checks the golden vectors and starts the initial application. Call it from the main task, which
 * must be pinned to a core. The strings in `settings` must stay valid. */
void app_start(const app_settings *settings);

/* Call it from the main task, at least every 10 ms. */
void app_run_step(void);

/* Call it from the background task, about as often. */
void app_run_background_step(void);

/* Returns whether work remains that needs no further user input. */
bool app_is_busy(void);

/* Returns the error of the application or of a sensor that it needs, or NULL. */
const char *app_get_error(void);

#endif
