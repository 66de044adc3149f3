/* The baseline's features: the mean colors of 8 x 6 tiles, divided by the frame's brightness. */
#include "feature_stages.h"

enum { COLUMN_COUNT = 8, ROW_COUNT = 6 };

void learner_compute_color_grid(const learner_frame *frame, uint8_t grid[LEARNER_GRID_BYTES]) {
    int tile_width = frame->width / COLUMN_COUNT, tile_height = frame->height / ROW_COUNT;
    int32_t pixel_count = ((tile_width + 1) / 2) * ((tile_height + 1) / 2), total = 0;
    for (int tile = 0; tile < COLUMN_COUNT * ROW_COUNT; tile++) {
        int left = tile % COLUMN_COUNT * tile_width, top = tile / COLUMN_COUNT * tile_height;
        pixel_sums pixels = {0};
        for (int y = top; y < top + tile_height; y += 2) {
            const uint8_t *row = frame->pixels + 2 * (y * frame->width + left);
            for (int x = 0; x < tile_width; x += 2) add_pixel(&pixels, row + 2 * x);
        }
        int32_t sums[3];
        get_channel_sums(pixels, sums);
        for (int c = 0; c < 3; c++) total += grid[3 * tile + c] = (uint8_t)(sums[c] / pixel_count);
    }
    int32_t brightness = total / LEARNER_GRID_BYTES + 1;
    for (int i = 0; i < LEARNER_GRID_BYTES; i++) {
        grid[i] = (uint8_t)clamp_int32(grid[i] * 128 / brightness, 0, 255);
    }
}
