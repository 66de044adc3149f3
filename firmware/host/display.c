/* Simulates the display with a PNG file. Every frame replaces it, until a sensor's signal ends. */
#include <stdio.h>
#include <string.h>

#include "crc32.h"
#include "simulation.h"

/* A PNG scanline starts with its filter type, which is always 0 here. */
enum { MAX_IMAGE_BYTES = (1 + 240 / 2) * 320 };
enum { ZLIB_HEADER_BYTES = 7, ADLER_MODULUS = 65521 };

static const uint8_t *last_pixels;
static const uint32_t *last_palette;

static void store_big_endian(uint8_t *output, uint32_t value) {
    for (int i = 0; i < 4; i++) output[i] = (uint8_t)(value >> (24 - 8 * i));
}

static void write_chunk(FILE *file, const char *tag, const uint8_t *body, uint32_t body_bytes) {
    uint8_t length[4], crc[4];
    store_big_endian(length, body_bytes);
    store_big_endian(crc, crc32_add_bytes(crc32_add_bytes(0, tag, 4), body, body_bytes));
    fwrite(length, 4, 1, file);
    fwrite(tag, 4, 1, file);
    fwrite(body, 1, body_bytes, file);
    fwrite(crc, 4, 1, file);
}

/* Writes a zlib stream of one uncompressed block, followed by its Adler-32 checksum. */
static void write_pixels(FILE *file, const uint8_t *pixels) {
    int row_bytes = 1 + (board.display_width + 1) / 2;
    int image_bytes = row_bytes * board.display_height;
    uint8_t low = (uint8_t)image_bytes, high = (uint8_t)(image_bytes >> 8);
    uint8_t body[ZLIB_HEADER_BYTES + MAX_IMAGE_BYTES + 4] = {
        0x78, 1, 1, low, high, (uint8_t)~low, (uint8_t)~high};
    uint8_t *image = body + ZLIB_HEADER_BYTES;
    uint32_t adler_low = 1, adler_high = 0;
    for (int y = 0; y < board.display_height; y++) {
        memcpy(image + y * row_bytes + 1, pixels + y * (row_bytes - 1), (size_t)row_bytes - 1);
    }
    for (int i = 0; i < image_bytes; i++) {
        adler_low = (adler_low + image[i]) % ADLER_MODULUS;
        adler_high = (adler_high + adler_low) % ADLER_MODULUS;
    }
    store_big_endian(image + image_bytes, adler_high << 16 | adler_low);
    write_chunk(file, "IDAT", body, (uint32_t)(ZLIB_HEADER_BYTES + image_bytes + 4));
}

const char *display_save_frame(const char *path) {
    char temporary_path[FILENAME_MAX];
    uint8_t header[13] = {[8] = 4, [9] = 3}, colors[16 * 3 + 1]; /* 4-bit indexed color */
    if (!last_pixels) return "no frame has been displayed";
    snprintf(temporary_path, sizeof temporary_path, "%s.part", path);
    FILE *file = fopen(temporary_path, "wb");
    if (!file) return "cannot create the PNG file";
    store_big_endian(header, (uint32_t)board.display_width);
    store_big_endian(header + 4, (uint32_t)board.display_height);
    for (int i = 0; i < 16; i++) store_big_endian(colors + 3 * i, last_palette[i] << 8);
    fputs("\x89PNG\r\n\x1A\n", file);
    write_chunk(file, "IHDR", header, sizeof header);
    write_chunk(file, "PLTE", colors, 16 * 3);
    write_pixels(file, last_pixels);
    write_chunk(file, "IEND", header, 0);
    bool failed = fclose(file) || rename(temporary_path, path);
    return failed ? "cannot write the PNG file" : NULL;
}

const char *board_show(const uint8_t *pixels, const uint32_t palette[16]) {
    last_pixels = pixels;
    last_palette = palette;
    return simulation.has_signal_ended ? NULL : display_save_frame(host_options.display_path);
}
