/* Buttons and touch input. */
#ifndef CONTROLS_H
#define CONTROLS_H

/* A short press is reported on release, and a hold after a second. On a board with only one button,
 * a hold is reported as PRESS_2. */
typedef enum {
    PRESS_1, /* a press equals the button's index */
    PRESS_2,
    PRESS_3,
    HOLD_1, /* repeats twice a second until release */
    HOLD_2,
} button_event;

/* Calls `on_button` for every debounced event, and passes queued touches to the view. Call it from
 * the main task. */
void controls_dispatch_events(void (*on_button)(button_event event));

/* Returns the number of touches dispatched since boot. Call it from the main task. */
unsigned controls_get_touch_count(void);

/* Reads the touch controller and queues a new touch. Call it from the background task. */
void controls_poll_touch(void);

#endif
