/* Base64 with the standard alphabet. */
#ifndef BASE64_H
#define BASE64_H

#include <stddef.h>
#include <stdint.h>

/* Writes (4 * byte_count + 2) / 3 characters to `text`, with no padding and no terminator.
 * Returns that length. */
size_t base64_encode_bytes(const uint8_t *bytes, size_t byte_count, char *text);

/* Decodes `text` up to its NUL or its padding. `bytes` must hold 3 bytes for every 4 characters.
 * Returns the number of bytes written, or -1 if a character is not in the alphabet. */
int base64_decode_text(const char *text, uint8_t *bytes);

#endif
