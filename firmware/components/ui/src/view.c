#include "view.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common_macros.h"
#include "crc32.h"
#include "frame.h"

#define FRAME_INTERVAL_MS 100
#define MAX_FORMATTED_BYTES 288 /* a view_label and a number */

static view_frame frame;
static bool is_frame_pending; /* while it is set, `frame` is read-only */

static view_row *get_last_row(void) { return &frame.rows[frame.row_count - 1]; }

void view_add_row(view_row_kind kind, view_color color, const char *format, ...) {
    char text[MAX_FORMATTED_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    frame.row_count += frame.row_count < VIEW_MAX_ROWS;
    view_row *row = memset(get_last_row(), 0, sizeof *row);
    row->kind = (uint8_t)kind;
    row->color = (uint8_t)color;
    char *end = text; /* decodes in place, since a glyph is never longer than its character */
    for (const char *cursor = text; *cursor;) *end++ = view_decode_glyph(&cursor);
    *end = '\0';
    text_elide_middle(text, VIEW_MAX_TEXT_LENGTH);
    strcpy(row->text, text);
}

static int16_t convert_to_pixels(float fraction) {
    return (int16_t)((fraction >= 1 ? 1 : fraction > 0 ? fraction : 0) * (float)frame_get_width());
}

void view_set_bar_fill(float fill_fraction, float marker_fraction) {
    get_last_row()->fill_width = convert_to_pixels(fill_fraction);
    get_last_row()->marker_x = convert_to_pixels(marker_fraction);
}

void view_set_drop_rank(int rank) { get_last_row()->drop_rank = (uint8_t)rank; }

int view_count_free_rows(void) {
    int free_height = frame_get_height();
    FOR_EACH_ROW(row, &frame) free_height -= layout_get_preferred_height(row->kind);
    return free_height > 0 ? free_height / layout_get_preferred_height(TEXT) : 0;
}

void view_set_touch_handler(view_touch_handler *handler, int argument) {
    get_last_row()->on_touch = handler;
    get_last_row()->touch_argument = (int16_t)argument;
}

void view_add_paragraph(view_color color, const char *text) {
    for (const char *next_line; *text; text = next_line) {
        int line_bytes;
        next_line = view_wrap_line(text, &line_bytes);
        view_add_row(TEXT, color, "%.*s", line_bytes, text);
    }
}

void view_add_level_meter(float level_db, float marker_db, float min_db) {
    view_add_row(BAR, BLUE, "%.0f dB", (double)level_db);
    view_set_bar_fill(1 - level_db / min_db, 1 - marker_db / min_db);
}

void view_add_waveform(const int8_t envelope[VIEW_WAVEFORM_LENGTH]) {
    view_add_row(WAVEFORM, GREEN, "%s", "");
    memcpy(frame.waveform, envelope, VIEW_WAVEFORM_LENGTH);
}

void view_build_frame(void (*draw)(void)) {
    static uint32_t last_build_ms, last_crc;
    if (!board.display || view_is_frame_pending()) return;
    if (board_ms() - last_build_ms < FRAME_INTERVAL_MS) return;
    last_build_ms = board_ms();
    frame.row_count = 0;
    draw();
    layout_arrange_rows(&frame);
    uint32_t crc = crc32_add_bytes(0, frame.waveform, VIEW_WAVEFORM_LENGTH);
    crc = crc32_add_bytes(crc, frame.rows, (size_t)frame.row_count * sizeof *frame.rows);
    if (crc != last_crc) STORE_RELEASE(is_frame_pending, true);
    last_crc = crc;
}

void view_dispatch_touch(int x, int y) {
    FOR_EACH_ROW(row, &frame) {
        if (row->on_touch && row->top <= y && y < row->top + row->height) {
            row->on_touch(row->touch_argument, x >= frame_get_width() / 2);
        }
    }
}

bool view_is_frame_pending(void) { return LOAD_ACQUIRE(is_frame_pending); }

void view_render_frame(void) {
    static uint8_t *pixels;
    if (!view_is_frame_pending()) return;
    if (!pixels) pixels = malloc(frame_get_row_bytes() * (size_t)frame_get_height());
    if (pixels) rasterizer_draw_frame(&frame, pixels);
    STORE_RELEASE(is_frame_pending, false);
    if (pixels) board_show(pixels, RASTERIZER_PALETTE);
}
