/* UTF-8 validation through iconv, as a reference that is independent of the firmware's decoder. */
#ifndef UTF8_REFERENCE_H
#define UTF8_REFERENCE_H

#include <iconv.h>

#include "fuzz.h"

/* Returns whether `text` is UTF-8 with no control characters except `allowed_controls`. */
static bool is_valid_text(const char *text, const char *allowed_controls) {
    static iconv_t decoder;
    if (!decoder) decoder = iconv_open("UTF-32LE", "UTF-8");
    for (size_t remaining_bytes = strlen(text); remaining_bytes;) {
        uint32_t code_point;
        size_t capacity = sizeof code_point;
        iconv(decoder, (char **)&text, &remaining_bytes, &(char *){(char *)&code_point}, &capacity);
        if (capacity) return false;
        bool is_control = code_point < ' ' || (code_point >= 0x7F && code_point < 0xA0);
        if (is_control && !strchr(allowed_controls, (int)code_point)) return false;
    }
    return true;
}

#endif
