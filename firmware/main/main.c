/* The ESP-IDF entry point. The main task has core 1 to itself, and the background task shares
 * core 0 with sensor capture. Both sleep for a tick after every step, so the idle tasks run. */
#include "apps/app.h"
#include "board.h"
#include "sdkconfig.h"
#include "tasks.h"

#if CONFIG_FREERTOS_HZ < 1000
#error "CONFIG_FREERTOS_HZ must be 1000. If sdkconfig is older than sdkconfig.defaults, delete it."
#endif

static const task_config MAIN_TASK = {"detector", .core = 1, .priority = 5, .stack_bytes = 10240};
static const task_config BACKGROUND_TASK = {
    "background", .core = 0, .priority = 1, .stack_bytes = 10240};

static const app_settings SETTINGS = {
    .initial_app = TINYML_APP,
    .class_names = CONFIG_TINYML_CLASSES,
#if CONFIG_TINYML_CLIPS_EVENTS
    .clip_mode = CLIPS_EVENTS,
#elif CONFIG_TINYML_CLIPS_NEAR_MISSES
    .clip_mode = CLIPS_EVENTS_AND_NEAR_MISSES,
#endif
};

static void run_background_task(void *unused) {
    for (;;) {
        app_run_background_step();
        vTaskDelay(1);
    }
}

static void run_main_task(void *unused) {
    app_start(&SETTINGS);
    task_create_pinned(run_background_task, BACKGROUND_TASK);
    for (;;) {
        app_run_step();
        vTaskDelay(1);
    }
}

void app_main(void) {
    board_start();
    task_create_pinned(run_main_task, MAIN_TASK);
}
