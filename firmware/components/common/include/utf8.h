/* Strict UTF-8 decoding. Header-only, so that a user needs nothing but the include path. */
#ifndef UTF8_H
#define UTF8_H

#include <stdbool.h>
#include <stdint.h>

enum { UTF8_TRUNCATED = -1, UTF8_INVALID = 0, UTF8_MAX_CODE_POINT = 0x10FFFF };

static inline bool utf8_is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/* Returns whether `code_point` is a C0 control (newline included), DEL or a C1 control. */
static inline bool utf8_is_control(uint32_t code_point) {
    return code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
}

/* Decodes the first character of `text`, a non-empty NUL-terminated string, into `*code_point`.
 *
 * Returns the character's length in bytes (1 to 4), UTF8_TRUNCATED if the string ends inside it,
 * or UTF8_INVALID for a malformed or overlong sequence, a surrogate, or a value above
 * UTF8_MAX_CODE_POINT. `*code_point` is meaningful only if the result is positive. */
static inline int utf8_decode_character(const char *text, uint32_t *code_point) {
    static const uint32_t MIN_CODE_POINTS[] = {0, 0, 0x80, 0x800, 0x10000}; /* by length */
    unsigned char lead = (unsigned char)*text;
    int length = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    *code_point = length > 1 ? lead & 0xFFu >> length : lead;
    for (int i = 1; i < length; i++) {
        if (!utf8_is_continuation(text[i])) return text[i] ? UTF8_INVALID : UTF8_TRUNCATED;
        *code_point = *code_point << 6 | (text[i] & 0x3F);
    }
    bool is_surrogate = *code_point >> 11 == 0x1B;
    bool in_range = *code_point >= MIN_CODE_POINTS[length] && *code_point <= UTF8_MAX_CODE_POINT;
    return in_range && !is_surrogate ? length : UTF8_INVALID;
}

#endif
