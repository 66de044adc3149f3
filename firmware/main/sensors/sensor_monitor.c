#include "sensors/sensor_monitor.h"

#include <string.h>

#include "console.h"

/* Prints at most one line a second, because printing delays an overloaded reader further. */
static void report_losses(sensor_monitor *monitor, uint32_t rate_hz, const board_block *block) {
    monitor->lost_count += block->lost;
    if (monitor->cooldown_samples > block->count) {
        monitor->cooldown_samples -= (uint32_t)block->count;
    } else if (monitor->lost_count != monitor->reported_lost_count) {
        console_print_line("warning: overrun: %.0f samples lost, %.0f in all",
                           (double)(monitor->lost_count - monitor->reported_lost_count),
                           (double)monitor->lost_count);
        monitor->reported_lost_count = monitor->lost_count;
        monitor->cooldown_samples = rate_hz;
    }
}

/* A working microphone or IMU has noise, even in silence or at rest. Another sensor need not. */
void sensor_monitor_check_block(sensor_monitor *monitor, const tinyml_sensor *sensor,
                                const board_block *block) {
    const char *name = sensor_get_name(sensor);
    const int16_t *first = block->samples;
    size_t sample_bytes = sensor->channels * sizeof *first;
    bool is_constant = !memcmp(first, first + sensor->channels, (block->count - 1) * sample_bytes);
    report_losses(monitor, sensor->rate_hz, block);
    if (sensor->kind == TINYML_CHANNELS) return;
    if (!is_constant || memcmp(first, monitor->last_sample, sample_bytes)) {
        if (monitor->is_dead) console_print_line("the %s signal has recovered", name);
        memcpy(monitor->last_sample, first, sample_bytes);
        monitor->is_dead = false;
        monitor->constant_count = 0;
    }
    if (!is_constant || monitor->is_dead) return;
    monitor->constant_count += (uint32_t)block->count;
    if (monitor->constant_count >= sensor->rate_hz) {
        console_print_line("warning: dead %s: the signal was constant for 1 s", name);
        monitor->is_dead = true;
    }
}
