#include "base64.h"

#include <string.h>

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t base64_encode_bytes(const uint8_t *bytes, size_t byte_count, char *text) {
    size_t length = 0;
    for (size_t bit = 0; bit < 8 * byte_count; bit += 6) {
        unsigned pair = bytes[bit / 8] << 8 | (bit / 8 + 1 < byte_count ? bytes[bit / 8 + 1] : 0);
        text[length++] = ALPHABET[pair >> (10 - bit % 8) & 63];
    }
    return length;
}

int base64_decode_text(const char *text, uint8_t *bytes) {
    int byte_count = 0, bit_count = 0;
    for (uint32_t bits = 0; *text && *text != '='; text++) {
        const char *digit = strchr(ALPHABET, *text);
        if (!digit) return -1;
        bits = bits << 6 | (uint32_t)(digit - ALPHABET);
        if ((bit_count += 6) >= 8) bytes[byte_count++] = (uint8_t)(bits >> (bit_count -= 8));
    }
    return byte_count;
}
