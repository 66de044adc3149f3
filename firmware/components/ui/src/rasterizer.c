/* Converts the rows of a frame to pixels. */
#include <string.h>

#include "frame.h"

enum { GLYPH_WIDTH = GLYPH_ADVANCE - 1, GLYPH_HEIGHT = 7, DIM = 8, WAVEFORM_MARGIN = 3 };

/* Index `color` is the view_color, and `DIM + color` a darker background for white text. */
const uint32_t RASTERIZER_PALETTE[16] = {
    0x000000, 0x20242A, 0x9098A0, 0xFFFFFF, 0x38D870, 0xFF5848, 0xFFD040, 0x50A8FF,
    0x000000, 0x20242A, 0x485058, 0x808080, 0x187838, 0xA02820, 0x886818, 0x205898,
};

/* The font, from ' ' to '~'. A base-32 digit holds the five pixels of one scanline, and an eighth
 * digit is a descender. */
static const char GLYPHS[][GLYPH_HEIGHT + 2] = {
    "0000000", "4444404", "AA00000", "0AVAVA0", "4FKE5U4", "PP248JJ", "8KK8LID", "4400000",
    "2488842", "8422248", "0LEVEL0", "044V440", "0000448", "000V000", "0000004", "11248GG",
    "EHHLHHE", "4C4444E", "EH168GV", "U11E11U", "26AIV22", "VGU11HE", "EGGUHHE", "V122444",
    "EHHEHHE", "EHHF11E", "0040040", "0040048", "0248420", "00V0V00", "0842480", "EH16404",
    "EHNLNGE", "EHHVHHH", "UHHUHHU", "FGGGGGF", "UHHHHHU", "VGGUGGV", "VGGUGGG", "FGGJHHF",
    "HHHVHHH", "E44444E", "1111HHE", "HIKOKIH", "GGGGGGV", "HRLLHHH", "HPLJHHH", "EHHHHHE",
    "UHHUGGG", "EHHHLID", "UHHUIHH", "FGGE11U", "V444444", "HHHHHHE", "HHHHAA4", "HHHLLRH",
    "HHA4AHH", "HHA4444", "V1248GV", "E88888E", "GG84211", "E22222E", "4AH0000", "000000V",
    "8400000", "00E1FHF", "GGUHHHU", "00FGGGF", "11FHHHF", "00EHVGE", "698S888", "00FHHF1E",
    "GGUHHHH", "40C444E", "206222IC", "GGIKOKI", "C44444E", "00QLLLL", "00UHHHH", "00EHHHE",
    "00UHHUGG", "00FHHF11", "00MPGGG", "00FGE1U", "88S8896", "00HHHHF", "00HHHA4", "00HHLLA",
    "00HA4AH", "00HHHF1E", "00V248V", "2448442", "4444444", "8442448", "008L200",
};

typedef struct {
    int x, y, width, height;
} rectangle;

typedef struct {
    int scale, color;
    bool is_centered;
} text_style;

static void fill_rectangle(uint8_t *pixels, rectangle area, int color) {
    int width = frame_get_width(), height = frame_get_height();
    for (int y = area.y; y < area.y + area.height && y < height; y++) {
        uint8_t *line = pixels + (size_t)y * frame_get_row_bytes();
        for (int x = area.x; x < area.x + area.width && x < width; x++) {
            uint8_t *pair = &line[x / 2];
            *pair = (uint8_t)(x % 2 ? (*pair & 0xF0) | color : (*pair & 0x0F) | color << 4);
        }
    }
}

/* Returns the x coordinate of left-aligned text. A full line is then centered. */
static int get_left_margin(void) {
    return (frame_get_width() - view_get_column_count() * GLYPH_ADVANCE) / 2 + 1;
}

static void draw_line(uint8_t *pixels, const char *text, int length, int top, text_style style) {
    int scale = style.scale, text_width = (length * GLYPH_ADVANCE - 1) * scale;
    int left = style.is_centered ? (frame_get_width() - text_width) / 2 : get_left_margin();
    for (int i = 0; i < length; i++, left += GLYPH_ADVANCE * scale) {
        const char *glyph = GLYPHS[text[i] - ' '];
        for (int y = 0; glyph[y]; y++) {
            int scanline = glyph[y] <= '9' ? glyph[y] - '0' : glyph[y] - 'A' + 10;
            for (int x = 0; x < GLYPH_WIDTH; x++) {
                if (!(scanline << x & 1 << (GLYPH_WIDTH - 1))) continue;
                rectangle dot = {left + x * scale, top + y * scale, scale, scale};
                fill_rectangle(pixels, dot, style.color);
            }
        }
    }
}

/* `style.scale` is a maximum. Text that is too wide at a scale of 1 is wrapped or elided. */
static void draw_text(uint8_t *pixels, const view_row *row, text_style style) {
    char text[sizeof row->text];
    int column_count = view_get_column_count(), line_count = row->height < 2 * LINE_HEIGHT ? 1 : 2;
    text_elide_middle(strcpy(text, row->text), line_count * column_count);
    int length = (int)strlen(text), middle = row->top + row->height / 2;
    while (style.scale > 1 &&
           (length * style.scale > column_count || LINE_HEIGHT * style.scale > row->height)) {
        style.scale--;
    }
    if (length <= column_count) {
        int top = row->top + (row->height - GLYPH_HEIGHT * style.scale) / 2;
        draw_line(pixels, text, length, top, style);
        return;
    }
    int first_length;
    const char *second_line = view_wrap_line(text, &first_length);
    if ((int)strlen(second_line) > column_count) second_line = text + (first_length = column_count);
    draw_line(pixels, text, first_length, middle - LINE_HEIGHT + 1, style);
    draw_line(pixels, second_line, (int)strlen(second_line), middle + 1, style);
}

static void draw_waveform(uint8_t *pixels, const view_row *row, const int8_t *waveform) {
    for (int x = 0, width = frame_get_width(); x < width; x++) {
        int max_amplitude = row->height / 2 - WAVEFORM_MARGIN;
        int amplitude = waveform[x * VIEW_WAVEFORM_LENGTH / width] * max_amplitude / 127;
        rectangle line = {x, row->top + row->height / 2 - amplitude, 1, 2 * amplitude + 1};
        fill_rectangle(pixels, line, row->color);
    }
}

static void draw_row(uint8_t *pixels, const view_row *row, const int8_t *waveform) {
    int y = row->top + 1, width = frame_get_width(), height = row->height - 2;
    switch ((view_row_kind)row->kind) {
    case TEXT: draw_text(pixels, row, (text_style){1, row->color, false}); break;
    case LABEL: draw_text(pixels, row, (text_style){2, row->color, false}); break;
    case HEADLINE: draw_text(pixels, row, (text_style){4, row->color, true}); break;
    case WAVEFORM: draw_waveform(pixels, row, waveform); break;
    case BUTTON:
        fill_rectangle(pixels, (rectangle){0, y, width, height}, DIM + row->color);
        draw_text(pixels, row, (text_style){2, WHITE, true});
        break;
    case BAR:
        fill_rectangle(pixels, (rectangle){0, y, width, height}, DARK);
        fill_rectangle(pixels, (rectangle){0, y, row->fill_width, height}, DIM + row->color);
        if (row->marker_x) {
            fill_rectangle(pixels, (rectangle){row->marker_x - 1, y, 1, height}, YELLOW);
        }
        draw_text(pixels, row, (text_style){2, WHITE, false});
    }
}

void rasterizer_draw_frame(const view_frame *frame, uint8_t *pixels) {
    memset(pixels, BLACK, frame_get_row_bytes() * (size_t)frame_get_height());
    for (const view_row *row = frame->rows; row < frame->rows + frame->row_count; row++) {
        if (row->height) draw_row(pixels, row, frame->waveform);
    }
    if (frame->page_count == 1) return;
    int width = frame_get_width() / frame->page_count; /* of the page indicator, on the top edge */
    fill_rectangle(pixels, (rectangle){frame->page_index * width, 0, width, 1}, BLUE);
}
