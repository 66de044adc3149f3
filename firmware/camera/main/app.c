#include "app.h"

#include <stdio.h>
#include <stdlib.h>

#include "access_point.h"
#include "board.h"
#include "device.h"
#include "frame_cache.h"
#include "training_set.h"

/* A flash write stalls the chip, so a save waits until there has been no change for this long. */
#define SAVE_DELAY_MS 2000
#define SAVE_RETRY_MS 30000

#define NO_OBJECT (-1)

app_state app = {.prediction.object_index = NO_OBJECT};

static learner_scratch *scratch;
static learner_features features;
static uint32_t save_deadline_ms, password_deadline_ms;

/* Prints `message` only if it differs from the current error. */
static void set_error(const char **error, const char *message) {
    if (message && message != *error) printf("error: %s\n", message);
    *error = message;
}

static void capture_features(void) {
    learner_frame frame;
    set_error(&app.camera_error, device_capture(&frame));
    if (app.camera_error) return;
    learner_extract_features(&frame, scratch, &features);
    device_release();
}

static void update_prediction(void) {
    static int reported_index = NO_OBJECT;
    app.prediction = app.camera_error ? (learner_prediction){.object_index = NO_OBJECT}
                                      : training_set_classify_features(&features);
    int index = learner_is_confident(app.prediction) ? (int)app.prediction.object_index : NO_OBJECT;
    if (index == reported_index) return;
    device_light(reported_index = index);
    if (index == NO_OBJECT) {
        puts("not sure");
    } else {
        printf("sees %s\n", training_set_get_name(index));
    }
}

static void save_changes(void) {
    app.has_unsaved_changes = !training_set_save_objects();
    set_error(&app.flash_error,
              app.has_unsaved_changes ? "Saving to flash failed; retrying in 30 s." : NULL);
    save_deadline_ms = board_ms() + SAVE_RETRY_MS;
}

static void save_password(void) {
    static const char MESSAGE[] = "The Wi-Fi password is not saved, and a restart would change it.";
    set_error(&app.password_error, access_point_save_credentials() ? NULL : MESSAGE);
    password_deadline_ms = board_ms() + SAVE_RETRY_MS;
}

static bool is_due(uint32_t deadline_ms) { return (int32_t)(board_ms() - deadline_ms) >= 0; }

const char *app_start(void) {
    if (!(scratch = malloc(learner_scratch_bytes))) return "out of memory for the scratch buffer";
    if (!frame_cache_allocate_entries()) return "out of memory for the frame cache";
    /* Starting without the stored data would let the next save replace it. */
    const char *warning;
    if (!training_set_load_objects(&warning) || !access_point_load_credentials()) {
        return "cannot read the flash partition `learned`; restart the board, or flash it again";
    }
    set_error(&app.flash_error, warning);
    save_password();
    capture_features();
    return NULL;
}

void app_run_step(void) {
    capture_features();
    update_prediction();
    if (app.has_unsaved_changes && is_due(save_deadline_ms)) save_changes();
    if (app.password_error && is_due(password_deadline_ms)) save_password();
    char input[64];
    if (board_receive(input, sizeof input)) access_point_print_credentials();
}

const char *app_capture_example(int object_index) {
    capture_features();
    if (!app.camera_error) training_set_add_example(object_index, &features.example);
    return app.camera_error;
}

uint32_t app_cache_frame(const learner_frame *frame) {
    learner_extract_features(frame, scratch, &features);
    return frame_cache_add_example(&features.example);
}

void app_notify_change(void) {
    app.has_unsaved_changes = true;
    save_deadline_ms = board_ms() + SAVE_DELAY_MS;
    update_prediction();
}
