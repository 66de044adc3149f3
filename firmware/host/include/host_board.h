/* Runs a program on a simulated board, whose peripherals are files and whose clock runs as fast as
 * the host allows. */
#ifndef HOST_BOARD_H
#define HOST_BOARD_H

#include "board.h"

#define HOST_TICK_MS 10

/* Set them before host_open_inputs(). A NULL path means that the peripheral is absent. */
typedef struct {
    const char *signal_paths[3]; /* indexed by tinyml_sensor_kind */
    const char *card_directory, *flash_directory, *display_path, *script_path;
    const char *board_name; /* limits the peripherals to that board's; NULL allows all */
    double duration_s; /* the signals repeat for this long; 0 plays them once */
    int battery_mv;    /* 0 for no battery */
    int network_count; /* -1 for no Wi-Fi */
    bool use_terminal; /* puts the serial port on a pseudo-terminal instead of standard output */
} host_board_options;

extern host_board_options host_options;
extern int64_t host_clock_ms; /* simulated time since the start */

typedef struct {
    void (*run_step)(void), (*run_background_step)(void);
    bool (*is_busy)(void);
} host_program;

/* Loads the script, and opens the pseudo-terminal and prints its path, as the options require.
 * Returns an error message, or NULL. */
const char *host_open_inputs(void);

/* Steps `program` until it is idle and the script has finished. With a pseudo-terminal, it also
 * continues until the parent process exits. */
void host_run_program(const host_program *program);

/* Prints `error` unless it is NULL, and returns the corresponding exit status. */
int host_report_exit_status(const char *error);

/* Simulates a blocked background task: the clock advances while the main task keeps running. */
void host_advance_clock(int64_t duration_ms);

/* Waits for input on the pseudo-terminal, for at most HOST_TICK_MS of real time. */
void serial_wait_for_input(void);

#endif
