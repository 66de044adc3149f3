/* The state that the files of the simulated board share, and that a script modifies. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include "host_board.h"

typedef enum { CARD_WORKING, CARD_REMOVED, CARD_FULL, CARD_SLOW, CARD_UNFORMATTED } card_state;

typedef struct {
    card_state card;
    bool is_imu_disconnected, has_signal_ended;
    long bytes_until_power_loss; /* written to the card; negative for never */
    int64_t button_release_ms[3], touch_release_ms;
    board_finger touch;
} simulation_state;

extern simulation_state simulation;

/* Opens the script at `path` and validates all its lines. Returns an error message, or NULL. */
const char *script_load_file(const char *path);

/* Performs the actions that are due at host_clock_ms. */
void script_run_due_actions(void);

bool script_is_running(void);

/* Writes the last displayed frame, if any, as a PNG. Returns an error message, or NULL. */
const char *display_save_frame(const char *path);

/* Moves the serial port to a new pseudo-terminal. Returns its path, or NULL on failure. */
const char *serial_open_terminal(void);

/* Queues `line` and a newline as input on the serial port. */
void serial_inject_line(const char *line);

#endif
