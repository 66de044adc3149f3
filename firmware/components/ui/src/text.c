/* Reduces UTF-8 text to the ASCII font, and fits it to the display's width. */
#include <stdio.h>
#include <string.h>

#include "frame.h"
#include "utf8.h"

/* ASCII substitutes for two ranges of code points: accented letters, and dashes and quotes. */
enum { FIRST_ACCENTED = 0xC0, FIRST_DASH = 0x2010 };
static const char UNACCENTED[] = "AAAAAAACEEEEIIIIDNOOOOOxOUUUUY?saaaaaaaceeeeiiiidnooooo/ouuuuy?y"
                                 "AaAaAaCcCcCcCcDdDdEeEeEeEeEeGgGgGgGgHhHhIiIiIiIiIiIiJjKkkLlLlLlL"
                                 "lLlNnNnNnnNnOoOoOoOoRrRrRrSsSsSsSsTtTtTtUuUuUuUuUuUuWwYyYZzZzZzs";
static const char PUNCTUATION[] = "------|_'','\"\"\"\"";

char view_decode_glyph(const char **text) {
    uint32_t code;
    int length = utf8_decode_character(*text, &code);
    if (length < 1) {
        while (utf8_is_continuation(*++*text)) continue;
        return '?';
    }
    *text += length;
    if (code >= ' ' && code <= '~') return (char)code;
    if (code - FIRST_ACCENTED < sizeof UNACCENTED - 1) return UNACCENTED[code - FIRST_ACCENTED];
    if (code - FIRST_DASH < sizeof PUNCTUATION - 1) return PUNCTUATION[code - FIRST_DASH];
    return '?';
}

view_label view_format_label(const char *label, int index) {
    view_label result;
    bool has_missing_glyph = false;
    int length = 0;
    for (const char *cursor = label; *cursor; length++) {
        bool is_question_mark = *cursor == '?';
        has_missing_glyph |= view_decode_glyph(&cursor) == '?' && !is_question_mark;
    }
    bool is_ambiguous = has_missing_glyph || length > view_get_column_count();
    snprintf(result.text, sizeof result.text, is_ambiguous ? "%.240s #%d" : "%.240s", label,
             index + 1);
    return result;
}

int view_get_column_count(void) { return (frame_get_width() - 2) / GLYPH_ADVANCE; }

const char *view_wrap_line(const char *text, int *line_bytes) {
    const char *end = text, *last_space = NULL;
    int column_count = view_get_column_count();
    for (int column = 0; *end && *end != '\n' && column < column_count; column++) {
        view_decode_glyph(&end);
        if (*end == ' ') last_space = end;
    }
    if (*end && *end != '\n' && last_space) end = last_space;
    *line_bytes = (int)(end - text);
    end += strspn(end, " ");
    return end + (*end == '\n');
}

void text_elide_middle(char *text, int max_length) {
    int length = (int)strlen(text), head_length = max_length / 2;
    if (length <= max_length) return;
    text[head_length] = '~';
    memmove(text + head_length + 1, text + length - (max_length - head_length - 1),
            (size_t)(max_length - head_length));
}
