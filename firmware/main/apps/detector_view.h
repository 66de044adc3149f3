/* Shows a detector's output on the console and on the display. */
#ifndef DETECTOR_VIEW_H
#define DETECTOR_VIEW_H

#include "tinyml/detector.h"

/* Prints the `start` or `end` line for `event`. */
void detector_view_print_event(const tinyml_event *event);

/* Adds a headline, and a bar for each of the highest scores. `event_label` is one of the task's
 * label pointers, or NULL. `detector_count`, 1 or 2, is the number of detectors on the display. */
void detector_view_draw_scores(const tinyml_detector *detector, const char *event_label,
                               int detector_count);

#endif
