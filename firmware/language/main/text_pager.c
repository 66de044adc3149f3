#include "text_pager.h"

#include <string.h>

#include "view.h"

#define FOLLOW_END (-1)

static char glyphs[4096];
static size_t glyph_count;
static int page_index = FOLLOW_END;

void pager_clear_text(void) {
    glyphs[glyph_count = 0] = '\0';
    page_index = FOLLOW_END;
}

/* Discards whole rows, so that the remaining rows keep their line breaks. */
static void discard_first_half(void) {
    const char *row = glyphs;
    for (int unused; row < glyphs + sizeof glyphs / 2;) row = view_wrap_line(row, &unused);
    glyph_count -= (size_t)(row - glyphs);
    memmove(glyphs, row, glyph_count + 1);
}

void pager_append_text(const char *text) {
    while (*text) {
        if (glyph_count == sizeof glyphs - 1) discard_first_half();
        glyphs[glyph_count++] = *text == '\n' ? *text++ : view_decode_glyph(&text);
        glyphs[glyph_count] = '\0';
    }
}

void pager_advance_page(void) { page_index++; }

static int count_rows(void) {
    int row_count = 0, unused;
    for (const char *row = glyphs; *row; row_count++) row = view_wrap_line(row, &unused);
    return row_count;
}

void pager_draw_page(int reserved_row_count) {
    int row_count = view_count_free_rows() - reserved_row_count;
    if (row_count < 1) return;
    int max_first_row = count_rows() - row_count, first_row = page_index * row_count, length;
    if (page_index == FOLLOW_END || first_row >= max_first_row) {
        page_index = FOLLOW_END;
        first_row = max_first_row;
    }
    const char *row = glyphs;
    for (int i = 0; i < first_row; i++) row = view_wrap_line(row, &length);
    for (int i = 0; i < row_count; i++) {
        const char *next_row = view_wrap_line(row, &length);
        view_add_row(TEXT, WHITE, "%.*s", length, row);
        row = next_row;
    }
}
