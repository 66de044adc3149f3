/* Converts a sensor's readings, in its channels' units, to samples. */
#include "tinyml/detector.h"

void tinyml_convert_readings(const tinyml_task *task, const float *readings, int16_t *sample) {
    for (int i = 0; i < task->sensor.channels; i++) sample[i] = 0;
    for (int i = 0; i < task->channel_count; i++) {
        const tinyml_channel *channel = &task->channels[i];
        float value = (readings[i] - channel->offset) / channel->step, limit = channel->limit;
        /* NaN fails both comparisons. */
        if (value > 0) sample[i] = (int16_t)(value < limit ? value + 0.5f : limit);
        if (value < 0) sample[i] = (int16_t)(value > -limit ? value - 0.5f : -limit);
    }
}
