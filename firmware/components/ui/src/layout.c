/* Fits the rows of a frame to the display's height. */
#include <string.h>

#include "common_macros.h"
#include "frame.h"

#define PAGE_INTERVAL_MS 4000

/* In the order in which they shrink. `preferred` is for a display of BOARD_HEIGHT. */
static const struct {
    view_row_kind kind;
    int preferred, minimum;
} ROW_HEIGHTS[] = {
    {WAVEFORM, 64, 16}, {BAR, 24, 10},            {HEADLINE, 36, 2 * LINE_HEIGHT},
    {BUTTON, 30, 12},   {LABEL, 18, LINE_HEIGHT}, {TEXT, 11, LINE_HEIGHT},
};

static int find_kind(view_row_kind kind) {
    int index = 0;
    while (ROW_HEIGHTS[index].kind != kind) index++;
    return index;
}

static int get_minimum_height(view_row_kind kind) { return ROW_HEIGHTS[find_kind(kind)].minimum; }

int layout_get_preferred_height(view_row_kind kind) {
    int height = ROW_HEIGHTS[find_kind(kind)].preferred * frame_get_height() / BOARD_HEIGHT;
    return height > get_minimum_height(kind) ? height : get_minimum_height(kind);
}

static void drop_optional_rows(view_frame *frame) {
    for (;;) {
        int total_height = 0;
        view_row *dropped = frame->rows;
        FOR_EACH_ROW(row, frame) {
            total_height += get_minimum_height(row->kind);
            if (row->drop_rank >= dropped->drop_rank) dropped = row;
        }
        if (total_height <= frame_get_height() || !dropped->drop_rank) return;
        view_row *end = frame->rows + --frame->row_count;
        memmove(dropped, dropped + 1, (size_t)(end - dropped) * sizeof *dropped);
    }
}

static void shrink_rows(view_frame *frame) {
    int excess_height = -frame_get_height();
    FOR_EACH_ROW(row, frame) {
        row->height = (int16_t)layout_get_preferred_height(row->kind);
        excess_height += row->height;
    }
    for (int i = 0; i < ARRAY_LENGTH(ROW_HEIGHTS); i++) {
        view_row_kind kind = ROW_HEIGHTS[i].kind;
        int slack = layout_get_preferred_height(kind) - ROW_HEIGHTS[i].minimum;
        for (; slack > 0 && excess_height > 0; slack--) {
            FOR_EACH_ROW(row, frame) {
                row->height -= row->kind == kind;
                excess_height -= row->kind == kind;
            }
        }
    }
}

/* Sets every row's top within its page, and its page in `page_indices`. Returns the page count. */
static int break_pages(view_frame *frame, uint8_t page_indices[VIEW_MAX_ROWS]) {
    int top = 0, page_index = 0;
    FOR_EACH_ROW(row, frame) {
        int index = (int)(row - frame->rows);
        bool keeps_next = row->kind == LABEL && index + 1 < frame->row_count;
        if (top + row->height + (keeps_next ? row[1].height : 0) > frame_get_height()) {
            top = frame->rows->height;
            page_index++;
        }
        page_indices[index] = (uint8_t)page_index;
        row->top = (int16_t)top;
        top += row->height;
    }
    return page_index + 1;
}

void layout_arrange_rows(view_frame *frame) {
    static uint32_t first_page_ms;
    uint8_t page_indices[VIEW_MAX_ROWS];
    drop_optional_rows(frame);
    shrink_rows(frame);
    int page_count = break_pages(frame, page_indices);
    if (page_count != frame->page_count) first_page_ms = board_ms();
    frame->page_count = page_count;
    frame->page_index = (int)((board_ms() - first_page_ms) / PAGE_INTERVAL_MS) % page_count;
    for (int i = 1; i < frame->row_count; i++) {
        if (page_indices[i] != frame->page_index) frame->rows[i].height = 0;
    }
}
