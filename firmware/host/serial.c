/* Simulates the serial port with standard output, or with a pseudo-terminal. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "simulation.h"

static int terminal = -1;
static char injected_input[BOARD_LONGEST_LINE];

const char *serial_open_terminal(void) {
    struct termios attributes;
    terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0 || grantpt(terminal) || unlockpt(terminal)) return NULL;
    const char *path = ptsname(terminal);
    int client_end = open(path, O_RDWR | O_NOCTTY); /* stays open, so that clients can reconnect */
    if (client_end < 0 || tcgetattr(client_end, &attributes)) return NULL;
    cfmakeraw(&attributes);
    tcsetattr(client_end, TCSANOW, &attributes);
    fcntl(terminal, F_SETFL, O_NONBLOCK);
    return path;
}

void serial_wait_for_input(void) { poll(&(struct pollfd){terminal, POLLIN, 0}, 1, HOST_TICK_MS); }

void serial_inject_line(const char *line) {
    size_t length = strlen(injected_input);
    snprintf(injected_input + length, sizeof injected_input - length, "%s\n", line);
}

size_t board_receive(char *bytes, size_t capacity) {
    size_t length = strlen(injected_input);
    if (length && length <= capacity) {
        memcpy(bytes, injected_input, length);
        *injected_input = '\0';
        return length;
    }
    ssize_t byte_count = terminal < 0 ? 0 : read(terminal, bytes, capacity);
    return byte_count < 0 ? 0 : (size_t)byte_count;
}

void board_send(const char *bytes, size_t byte_count) {
    if (terminal < 0) {
        fwrite(bytes, 1, byte_count, stdout);
    } else if (write(terminal, bytes, byte_count) < 0) {
        return; /* no client is reading, so the output is dropped */
    }
}
