/* The camera learner's main loop. These functions and web_handle_request() must not run
 * concurrently. */
#ifndef APP_H
#define APP_H

#include "learner/classifier.h"

#define APP_STEP_MS 200

typedef struct {
    learner_prediction prediction; /* for the latest frame */
    bool has_unsaved_changes;
    const char *camera_error, *flash_error, *password_error; /* NULL if there is none */
} app_state;

extern app_state app;

/* Loads the training set and the Wi-Fi credentials, after which access_point_start_server() may be
 * called. Returns an error message, or NULL on success. */
const char *app_start(void);

/* Call every APP_STEP_MS. Classifies a new frame, and saves the training set if that is due. */
void app_run_step(void);

/* Adds a new frame as an example of an existing object. Returns an error message, or NULL. */
const char *app_capture_example(int object_index);

/* Call with each frame that is sent as an image. Returns the frame's ID in the frame cache. */
uint32_t app_cache_frame(const learner_frame *frame);

/* Call after any change to the training set. Schedules a save and updates the prediction. */
void app_notify_change(void);

#endif
