/* Runs a script of simulated events. A line is a time in seconds, followed by an action. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common_macros.h"
#include "simulation.h"

#define PRESS_MS 100
#define LONG_PRESS_MS 1200
#define TAIL_MS 2000 /* the run continues this long, so that the last action takes effect */

static const char *const CARD_STATE_NAMES[] = {
    [CARD_WORKING] = "fine", [CARD_REMOVED] = "pulled",    [CARD_FULL] = "full",
    [CARD_SLOW] = "slow",    [CARD_UNFORMATTED] = "blank",
};

static FILE *script;
static char line[BOARD_LONGEST_LINE], *next_action; /* NULL after the last action */
static int64_t next_action_ms;
static int line_number;

/* Returns whether `action` is valid, and performs it if `should_apply` is set. */
static bool parse_action(const char *action, bool should_apply) {
    int button, x, y;
    long amount;
    char name[16];
    if (!strncmp(action, "type ", 5)) {
        if (should_apply) serial_inject_line(action + 5);
    } else if (sscanf(action, "press %9d", &button) == 1 && button >= 1 && button <= 3) {
        if (should_apply) simulation.button_release_ms[button - 1] = host_clock_ms + PRESS_MS;
    } else if (sscanf(action, "hold %9d", &button) == 1 && button >= 1 && button <= 3) {
        if (should_apply) simulation.button_release_ms[button - 1] = host_clock_ms + LONG_PRESS_MS;
    } else if (!strncmp(action, "screenshot ", 11)) {
        const char *error = should_apply ? display_save_frame(action + 11) : NULL;
        if (error) fprintf(stderr, "warning: %s: %s\n", action, error);
    } else if (sscanf(action, "touch %9d %9d", &x, &y) == 2) {
        if (should_apply) simulation.touch = (board_finger){true, x, y};
        if (should_apply) simulation.touch_release_ms = host_clock_ms + PRESS_MS;
    } else if (sscanf(action, "stall %9ld", &amount) == 1 && amount >= 0) {
        if (should_apply) host_clock_ms += amount;
    } else if (!strcmp(action, "imu pulled") || !strcmp(action, "imu fine")) {
        if (should_apply) simulation.is_imu_disconnected = !strcmp(action, "imu pulled");
    } else if (sscanf(action, "cut %9ld", &amount) == 1) {
        if (should_apply) simulation.bytes_until_power_loss = amount;
    } else {
        int state_count = ARRAY_LENGTH(CARD_STATE_NAMES);
        int state = sscanf(action, "card %15s", name) == 1 ? 0 : state_count;
        while (state < state_count && strcmp(name, CARD_STATE_NAMES[state])) state++;
        if (should_apply) simulation.card = (card_state)state;
        return state < state_count;
    }
    return true;
}

/* Skips blank lines. Returns false if the next line is malformed or earlier than the previous. */
static bool read_next_action(void) {
    for (next_action = NULL; fgets(line, sizeof line, script);) {
        double time_s;
        int action_offset;
        char *start = line + (strncmp(line, "\xEF\xBB\xBF", 3) ? 0 : 3);
        line_number++;
        line[strcspn(line, "\r\n")] = '\0';
        if (!start[strspn(start, " \t")]) continue;
        if (sscanf(start, "%lf %n", &time_s, &action_offset) != 1 || !(time_s < 1e9)) return false;
        if (time_s * 1000 < (double)next_action_ms) return false;
        next_action_ms = (int64_t)(time_s * 1000);
        next_action = start + action_offset;
        return parse_action(next_action, false);
    }
    return true;
}

const char *script_load_file(const char *path) {
    static char error[FILENAME_MAX + 100];
    if (!(script = fopen(path, "rb"))) {
        snprintf(error, sizeof error, "%s: %s", path, strerror(errno));
        return error;
    }
    bool is_valid;
    while ((is_valid = read_next_action()) && next_action) continue;
    snprintf(error, sizeof error, "%s, line %d: expected a non-decreasing time and an action", path,
             line_number);
    rewind(script);
    next_action_ms = 0;
    return is_valid && read_next_action() ? NULL : error;
}

void script_run_due_actions(void) {
    while (next_action && host_clock_ms >= next_action_ms) {
        parse_action(next_action, true);
        read_next_action();
    }
}

bool script_is_running(void) {
    return script && (next_action || host_clock_ms < next_action_ms + TAIL_MS);
}
