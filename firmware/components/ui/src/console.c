#include "console.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "board.h"

/* Errors are rate-limited, so that garbage input does not cause a flood of output. */
#define MIN_ERROR_INTERVAL_MS 200

static char line[BOARD_LONGEST_LINE];
static size_t line_length;
static bool is_line_invalid; /* it is too long, or contains a control character */

void console_print_line(const char *format, ...) {
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text - 1, format, arguments);
    va_end(arguments);
    strcat(text, "\n");
    board_send(text, strlen(text));
}

char *console_split_word(char *text) {
    char *remainder = text + strcspn(text, " ");
    if (*remainder) *remainder++ = '\0';
    return remainder + strspn(remainder, " ");
}

const console_command *console_find_command(const console_command *table, const char *name) {
    while (table && table->name && strcmp(table->name, name)) table++;
    return table && table->name ? table : NULL;
}

static void dispatch_line(const char *(*handle_line)(char *line)) {
    static uint32_t last_error_ms;
    line[line_length] = '\0';
    const char *error =
        is_line_invalid ? "the line is too long or has a control character" : handle_line(line);
    if (error && board_ms() - last_error_ms >= MIN_ERROR_INTERVAL_MS) {
        console_print_line("refused: %s", error);
        last_error_ms = board_ms();
    }
    line_length = 0;
    is_line_invalid = false;
}

void console_poll_lines(const char *(*handle_line)(char *line)) {
    static char bytes[BOARD_LONGEST_LINE];
    size_t byte_count = board_receive(bytes, sizeof bytes);
    for (size_t i = 0; i < byte_count; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte == '\n' || byte == '\r') {
            dispatch_line(handle_line);
        } else if (byte == '\b' || byte == 0x7F) {
            line_length -= line_length > 0;
        } else if (byte < ' ' || line_length == sizeof line - 1) {
            is_line_invalid = true;
        } else {
            line[line_length++] = (char)byte;
        }
    }
}
