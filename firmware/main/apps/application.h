/* The interface between app.c and the four applications, of which one runs at a time. */
#ifndef APPLICATION_H
#define APPLICATION_H

#include "apps/app.h"
#include "console.h"
#include "controls.h"
#include "sensors/sensor_input.h"

/* All callbacks run in the main task. `start`, `draw` and `is_busy` are required. */
typedef struct {
    const char *name;
    const char *(*start)(void); /* returns an error message, or NULL */
    void (*stop)(void);
    void (*process_block)(sensor_input *input, const board_block *block);
    void (*run_step)(void);
    bool (*handle_button)(button_event event); /* returns whether it consumed the event */
    void (*draw)(void);
    bool (*is_busy)(void);
    const console_command *commands; /* or NULL */
    bool needs_sensors;              /* a sensor's error is then the application's error */
} application;

extern const application detect_app, record_app, replay_app, selftest_app;
extern const application *running_app; /* NULL if the selected application failed to start */
extern app_settings active_settings;

/* Stops the running application and starts `app`, even if they are the same.
 * Returns an error message, or NULL. */
const char *app_switch_application(const application *app);

/* Sets an error that is displayed, and printed every 5 s, until an application starts. */
void app_set_error(const char *message);

/* Returns whether the sensor of any task still delivers samples. */
bool app_has_active_input(void);

#endif
