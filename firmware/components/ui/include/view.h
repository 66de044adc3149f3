/* The display, as a list of rows from top to bottom. The main task builds the rows of a frame.
 * The background task rasterizes them into a frame buffer, and sends it in one call.
 *
 * Rows adapt to the panel. If they are too tall for it they shrink, then optional rows are dropped,
 * and what still does not fit is shown as pages, which alternate below the first row. */
#ifndef VIEW_H
#define VIEW_H

#include "board.h"

#define VIEW_MAX_ROWS 64        /* further rows overwrite the last */
#define VIEW_MAX_TEXT_LENGTH 56 /* characters in a row; longer text loses its middle */
#define VIEW_WAVEFORM_LENGTH 84

typedef enum { BLACK, DARK, GRAY, WHITE, GREEN, RED, YELLOW, BLUE } view_color;
typedef enum { TEXT, LABEL, HEADLINE, BUTTON, BAR, WAVEFORM } view_row_kind;
typedef void view_touch_handler(int argument, bool is_right_half);

/* ---- For the `draw` callback of view_build_frame(). All text is UTF-8. ---- */

/* Adds a row whose text is formatted like printf. Text that is too wide gets a smaller font, then a
 * second line if the row is tall enough, and then has its middle replaced by '~'. */
void view_add_row(view_row_kind kind, view_color color, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds `text` as word-wrapped TEXT rows. */
void view_add_paragraph(view_color color, const char *text);

/* Adds a bar filled to `level_db`, with a marker at `marker_db`, on a scale from `min_db` to 0. */
void view_add_level_meter(float level_db, float marker_db, float min_db);

/* Adds a waveform row, of which a frame has at most one. Amplitudes are 0 to 127. */
void view_add_waveform(const int8_t envelope[VIEW_WAVEFORM_LENGTH]);

/* Sets the fill and the marker of the last row, a BAR. Both are clamped to [0, 1], and a marker
 * at 0 is hidden. */
void view_set_bar_fill(float fill_fraction, float marker_fraction);

/* Makes a touch on the last row call `handler` with `argument`. */
void view_set_touch_handler(view_touch_handler *handler, int argument);

/* Makes the last row optional, unless `rank` is 0. Rows of the highest rank are dropped first. */
void view_set_drop_rank(int rank);

/* Returns how many more TEXT rows fit without shrinking any row. */
int view_count_free_rows(void);

/* ---- Text layout ---- */

typedef struct {
    char text[256];
} view_label;

/* Returns a class's `label`, followed by '#' and `index` + 1 if it is longer than a line, or if the
 * font lacks any character of it. Such labels could otherwise look the same. */
view_label view_format_label(const char *label, int index);

/* Returns the number of characters in a line, at the smallest font size. */
int view_get_column_count(void);

/* Advances `*text`, which must not be empty, past one UTF-8 character or one invalid sequence.
 * Returns the closest printable ASCII character, or '?'. */
char view_decode_glyph(const char **text);

/* Sets `*line_bytes` to the length of the first word-wrapped line of `text`. Returns the start of
 * the next line. */
const char *view_wrap_line(const char *text, int *line_bytes);

/* ---- For the main task ---- */

/* Calls `draw` at most every 100 ms, and submits the frame if it differs from the previous one. */
void view_build_frame(void (*draw)(void));

/* Calls the touch handler of the row at pixel (`x`, `y`), if it has one. */
void view_dispatch_touch(int x, int y);

/* Returns whether a submitted frame has yet to be rasterized. */
bool view_is_frame_pending(void);

/* ---- For the background task ---- */

/* Rasterizes the pending frame, if any, and sends it to the display. */
void view_render_frame(void);

#endif
