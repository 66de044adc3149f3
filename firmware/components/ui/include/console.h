/* A line-based console on the serial port. Use it from one task only. No function blocks. */
#ifndef CONSOLE_H
#define CONSOLE_H

/* An entry of a command table. The table ends with an entry whose name is NULL. */
typedef struct {
    const char *name;
    const char *(*handler)(const char *argument); /* returns an error message, or NULL */
} console_command;

/* Formats like printf, truncates to 398 bytes, and sends the text followed by a newline. */
void console_print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Calls `handle_line` for every complete line received, without its terminator. The handler may
 * modify the line, and returns an error message to print, or NULL. Input is not echoed. */
void console_poll_lines(const char *(*handle_line)(char *line));

/* Terminates `text` at its first space. Returns the remainder, without leading spaces. */
char *console_split_word(char *text);

/* Returns the entry of `table` called `name`, or NULL if there is none or `table` is NULL. */
const console_command *console_find_command(const console_command *table, const char *name);

#endif
