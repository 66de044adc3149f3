/* Learns an anomaly detector's baseline on request, and keeps it in flash. For the main task. */
#ifndef LEARNING_H
#define LEARNING_H

#include "tinyml/detector.h"

/* Gives a newly started `detector` its saved baseline, if it has a learner and there is one. The
 * other functions then apply to it. */
void learning_attach_detector(tinyml_detector *detector);

/* Abandons any learning, and forgets the detectors. */
void learning_detach_detectors(void);

/* Saves each baseline whose duration has passed. Call it after the detectors get samples. */
void learning_run_step(void);

/* Starts to learn or, during learning, saves early. */
void learning_toggle_state(void);

/* Adds a row with the progress of `detector`, if it is learning. */
void learning_draw_progress(const tinyml_detector *detector);

/* The console commands `learn [SECONDS]`, `save` and `forget`. Each returns an error, or NULL. */
const char *learning_handle_learn(const char *seconds);
const char *learning_handle_save(const char *unused);
const char *learning_handle_forget(const char *unused);

#endif
