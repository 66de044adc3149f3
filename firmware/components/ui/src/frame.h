/* The rows of a frame, and the steps that turn them into pixels. */
#ifndef FRAME_H
#define FRAME_H

#include "view.h"

enum { GLYPH_ADVANCE = 6, LINE_HEIGHT = 9 }; /* in pixels, at the smallest font size */

typedef struct {
    view_touch_handler *on_touch;
    int16_t touch_argument;
    int16_t fill_width, marker_x; /* of a bar, in pixels */
    int16_t top, height;          /* in pixels; a hidden row has a height of 0 */
    uint8_t kind, color;          /* a view_row_kind and a view_color */
    uint8_t drop_rank;
    char text[VIEW_MAX_TEXT_LENGTH + 1]; /* printable ASCII */
} view_row;

typedef struct {
    view_row rows[VIEW_MAX_ROWS];
    int row_count, page_count, page_index;
    int8_t waveform[VIEW_WAVEFORM_LENGTH];
} view_frame;

#define FOR_EACH_ROW(row, frame) \
    for (view_row *row = (frame)->rows; row < (frame)->rows + (frame)->row_count; row++)

static inline int frame_get_width(void) {
    return board.display_width ? board.display_width : BOARD_WIDTH;
}

static inline int frame_get_height(void) {
    return board.display_width ? board.display_height : BOARD_HEIGHT;
}

static inline size_t frame_get_row_bytes(void) { return (size_t)(frame_get_width() + 1) / 2; }

/* Shortens ASCII `text` to at most `max_length` characters, by replacing its middle with '~'. */
void text_elide_middle(char *text, int max_length);

/* Returns the height of a row of `kind` on this display, if no row has to shrink. */
int layout_get_preferred_height(view_row_kind kind);

/* Sets every row's top and height, and the page that is due. It may remove optional rows. */
void layout_arrange_rows(view_frame *frame);

extern const uint32_t RASTERIZER_PALETTE[16]; /* 0xRRGGBB */

/* Fills `pixels` with palette indices, in the layout of board_show(). */
void rasterizer_draw_frame(const view_frame *frame, uint8_t *pixels);

#endif
