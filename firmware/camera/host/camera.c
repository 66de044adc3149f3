/* The simulated camera is a PPM file that is reread for each frame. Replace it for a new image. */
#include <stdio.h>
#include <string.h>

#include "app.h"
#include "platform.h"

enum { WIDTH = LEARNER_LONG_SIDE, HEIGHT = LEARNER_SHORT_SIDE };

static uint8_t pixels[LEARNER_FRAME_BYTES];

/* Skips comments, and returns whether the next number in the PPM header equals `expected`. */
static bool match_header_field(FILE *file, int expected) {
    char comment[2];
    int value;
    while (fscanf(file, " %1[#]%*[^\n]", comment) == 1) continue;
    return fscanf(file, "%9d", &value) == 1 && value == expected;
}

static bool read_ppm(FILE *file) {
    static uint8_t rgb[WIDTH * HEIGHT][3];
    bool is_valid = getc(file) == 'P' && getc(file) == '6' && match_header_field(file, WIDTH) &&
                    match_header_field(file, HEIGHT) && match_header_field(file, 255) &&
                    getc(file) != EOF && fread(rgb, sizeof rgb, 1, file);
    for (int i = 0; is_valid && i < WIDTH * HEIGHT; i++) {
        pixels[2 * i] = (uint8_t)((rgb[i][0] & 0xF8) | rgb[i][1] >> 5);
        pixels[2 * i + 1] = (uint8_t)((rgb[i][1] & 0x1C) << 3 | rgb[i][2] >> 3);
    }
    return is_valid;
}

const char *device_capture(learner_frame *frame) {
    FILE *file = fopen(options.image_path, "rb");
    if (!file) return "Cannot open the --picture file.";
    bool is_valid = read_ppm(file);
    fclose(file);
    *frame = (learner_frame){pixels, WIDTH, HEIGHT};
    return is_valid ? NULL : "The --picture file must be a binary 8-bit PPM image of 320 x 240.";
}

void device_release(void) {}

/* Browsers display RGB565 directly, once its bytes are swapped to little-endian. */
bool camera_capture_bmp(uint8_t bmp[BMP_BYTES], uint32_t *frame_id) {
    static const int32_t HEADER[(BMP_HEADER_BYTES - 2) / 4] = {
        BMP_BYTES, 0, BMP_HEADER_BYTES,                   /* file header */
        40, WIDTH, -HEIGHT,                               /* top row first */
        16 << 16 | 1, 3, LEARNER_FRAME_BYTES, 0, 0, 0, 0, /* 16 bits, one plane, with masks */
        0xF800, 0x07E0, 0x001F,
    };
    learner_frame frame;
    if (device_capture(&frame)) return false;
    *frame_id = app_cache_frame(&frame);
    memcpy(bmp, "BM", 2);
    memcpy(bmp + 2, HEADER, sizeof HEADER);
    for (int i = 0; i < LEARNER_FRAME_BYTES; i++) bmp[BMP_HEADER_BYTES + i] = frame.pixels[i ^ 1];
    return true;
}
