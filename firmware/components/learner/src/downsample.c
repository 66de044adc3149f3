/* Averages a frame's pixels into cells, and converts them to logarithmic colors. */
#include "feature_stages.h"

/* Half of each channel's RGB565 quantization step. Without it, dim light would appear greener. */
static const int32_t TRUNCATION_BIAS[3] = {4, 2, 4};

/* Each channel's mean divided by this is added before the logarithm, to limit dark cells' noise. */
#define OFFSET_DIVISOR 32

static inline void add_cell_row(pixel_sums *sums, const uint8_t *row) {
    add_pixel(sums, row), add_pixel(sums, row + 2), add_pixel(sums, row + 4);
}

static void sum_cell(const learner_frame *frame, int x, int y, int32_t sums[3]) {
    int row_bytes = 2 * frame->width;
    const uint8_t *top_left = frame->pixels + CELL_SIZE * (y * row_bytes + 2 * x);
    pixel_sums pixels = {0};
    for (int row = 0; row < CELL_SIZE; row++) add_cell_row(&pixels, top_left + row * row_bytes);
    get_channel_sums(pixels, sums);
    for (int c = 0; c < 3; c++) sums[c] += CELL_SIZE * CELL_SIZE * TRUNCATION_BIAS[c];
}

static int32_t log2_q8(int32_t value) { return log2_q12((uint32_t)value) >> 4; }

void learner_downsample_frame(const learner_frame *frame, cell_image *image) {
    image->width = frame->width / CELL_SIZE;
    image->height = frame->height / CELL_SIZE;
    int cell_count = image->width * image->height;

    int32_t offsets[3] = {0};
    log_color *cell = image->cells; /* these hold red, green and blue until the means are known */
    for (int y = 0; y < image->height; y++) {
        for (int x = 0; x < image->width; x++) {
            int32_t sums[3];
            sum_cell(frame, x, y, sums);
            for (int c = 0; c < 3; c++) offsets[c] += sums[c];
            image->raw_reds[cell - image->cells] = (uint8_t)(sums[0] / (CELL_SIZE * CELL_SIZE));
            *cell++ = (log_color){(int16_t)sums[0], (int16_t)sums[1], (int16_t)sums[2]};
        }
    }
    for (int c = 0; c < 3; c++) offsets[c] /= OFFSET_DIVISOR * cell_count;

    for (cell = image->cells; cell < image->cells + cell_count; cell++) {
        int32_t red = log2_q8(cell->luma + offsets[0]);
        int32_t green = log2_q8(cell->warmth + offsets[1]);
        int32_t blue = log2_q8(cell->tint + offsets[2]);
        cell->luma = (int16_t)((red + green + blue) / 3);
        cell->warmth = (int16_t)(red - blue);
        cell->tint = (int16_t)(green - (red + blue) / 2);
    }
}
