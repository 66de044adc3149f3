#ifndef ON_EVENT_H
#define ON_EVENT_H

#include "tinyml/detector.h"

/* Called when an event of `task` starts, and again with `event->ended` set when it ends. It runs
 * in the detector's task, so it must not block. `event` is valid only during the call. */
void on_event(const tinyml_task *task, const tinyml_event *event);

#endif
