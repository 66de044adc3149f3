/* Under a warm lamp, a bright object's red channel clips, and the object appears yellow. This gives
 * the clipped cells the same ratio of red to green as the object's other bright cells. */
#include "feature_stages.h"

#define MIN_BRIGHT_RED 200
#define MIN_CLIPPED_RED 248
#define MAX_CORRECTION (LOG_ONE / 3)

/* Returns log2(red / green) in Q8. */
static int32_t get_red_green_ratio(log_color cell) { return cell.warmth / 2 - cell.tint; }

void learner_recover_highlights(cell_image *image) {
    int32_t cell_count = image->width * image->height, total_weight = 0, ratio_sum = 0;
    for (int i = 0; i < cell_count; i++) {
        if (image->raw_reds[i] < MIN_BRIGHT_RED || image->raw_reds[i] >= MIN_CLIPPED_RED) continue;
        total_weight += image->weights[i];
        ratio_sum += image->weights[i] * get_red_green_ratio(image->cells[i]);
    }
    if (!total_weight) return;

    for (int i = 0; i < cell_count; i++) {
        if (image->raw_reds[i] < MIN_CLIPPED_RED) continue;
        log_color *cell = &image->cells[i];
        int32_t correction =
            clamp_int32(ratio_sum / total_weight - get_red_green_ratio(*cell), 0, MAX_CORRECTION);
        cell->luma = (int16_t)(cell->luma + correction / 3);
        cell->warmth = (int16_t)(cell->warmth + correction);
        cell->tint = (int16_t)(cell->tint - correction / 2);
    }
}
