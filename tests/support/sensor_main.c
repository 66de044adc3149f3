/* Feeds float readings from standard input to the package of a task named sensor. With an argument,
 * it first learns from that many, and restarts with the stored baseline. A second is a threshold. */
#include <sensor_detector.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void on_event(const sensor_event *event) {
    if (event->ended) printf("%ld %ld\n", (long)event->start_ms, (long)event->end_ms);
}

static void feed_readings(long count) {
    float reading[SENSOR_CHANNELS];
    while (count-- && fread(reading, sizeof reading, 1, stdin)) {
#ifdef SENSOR_ACC_RANGE_G
        sensor_feed_reading(reading[0], reading[1], reading[2]);
#else
        sensor_feed_reading(reading);
#endif
    }
}

int main(int argc, char **argv) {
    if (!sensor_begin(on_event)) return 1;
#ifdef REGRESSION
    float value;
    if (argc > 1 || !argv || sensor_get_value(&value)) return 2;
    feed_readings(-1);
    if (sensor_get_value(&value)) printf("%f\n", value);
#else
    if (argc > 1) {
        static char stored[10000];
        const void *baseline;
        sensor_start_learning();
        if (sensor_finish_learning(&baseline)) return 3;
        sensor_start_learning();
        feed_readings(atol(argv[1]));
        size_t byte_count = sensor_finish_learning(&baseline);
        memcpy(stored + 1, baseline, byte_count);
        sensor_begin(on_event);
        if (sensor_load_baseline(stored + 1, byte_count - 1)) return 4;
        if (!sensor_load_baseline(stored + 1, byte_count)) return 5;
        sensor_detector *detector = sensor_get_default_detector();
        if (argc > 2) sensor_detector_set_threshold(detector, SENSOR_CLASS_ANOMALY, atof(argv[2]));
        sensor_detector_restart(detector); /* which keeps the baseline */
    }
    feed_readings(-1);
    sensor_finish();
#endif
    return 0;
}
