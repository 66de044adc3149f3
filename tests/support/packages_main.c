/* Links two packages into one C or C++ program, and feeds them alternately from two raw files. */
#include <kws_detector.h>
#include <motion_detector.h>
#include <stdio.h>

#define PRINT_EVENT(task, event)                                                   \
    if (event->ended) {                                                            \
        printf(task "\t%s\t%ld\t%ld\t%.4f\n", event->label, (long)event->start_ms, \
               (long)event->end_ms, event->score);                                 \
    }

int kws_task, motion_start, tinyml_listen; /* symbols that the packages must not define */

static void on_kws_event(const kws_event *event) { PRINT_EVENT("kws", event); }
static void on_motion_event(const motion_event *event) { PRINT_EVENT("motion", event); }

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    FILE *audio_file = fopen(argv[1], "rb"), *motion_file = fopen(argv[2], "rb");
    int started_count = kws_begin(on_kws_event);
    started_count += motion_begin(on_motion_event);
    printf("%d started: %s, %s\n", started_count, kws_kernels(), motion_kernels());
    while (!feof(audio_file) || !feof(motion_file)) {
        int16_t samples[333];
        kws_feed(samples, fread(samples, sizeof *samples, 333, audio_file));
        motion_feed(samples, fread(samples, MOTION_CHANNELS * sizeof *samples, 7, motion_file));
    }
    kws_finish();
    motion_finish();
    return 0;
}
