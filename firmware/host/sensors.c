/* Simulates every sensor with a file, whose samples become available as the clock advances. */
#include <errno.h>
#include <string.h>

#include "simulation.h"
#include "storage/recording.h"

#define BLOCK_MS 20
#define BUFFER_MS 300
#define MAX_BLOCK_SAMPLES 960

typedef struct {
    FILE *file;
    recording_reader reader;
    int64_t start_ms;
    int64_t position; /* samples consumed, including lost ones */
    int16_t samples[MAX_BLOCK_SAMPLES * TINYML_IMU_CHANNELS];
    char error[FILENAME_MAX + 300];
} file_sensor;

static file_sensor file_sensors[2]; /* indexed by tinyml_sensor_kind */

static const char *check_connection(const tinyml_sensor *sensor) {
    bool is_disconnected = simulation.is_imu_disconnected && sensor->kind == TINYML_IMU;
    return is_disconnected ? "the IMU does not respond" : NULL;
}

/* Adds the file's path and a remedy to `error`. Returns NULL if `error` is NULL. */
static const char *format_file_error(const tinyml_sensor *sensor, const char *error) {
    file_sensor *source = &file_sensors[sensor->kind];
    if (!error) return NULL;
    snprintf(source->error, sizeof source->error,
             "%s: %s. `tinyml detect` reads other formats and rates",
             host_options.signal_paths[sensor->kind], error);
    return source->error;
}

static const char *rewind_file(file_sensor *source, const tinyml_sensor *sensor) {
    rewind(source->file);
    return recording_read_header(&source->reader, source->file, sensor);
}

static const char *read_samples(file_sensor *source, size_t *sample_count) {
    return recording_read_samples(&source->reader, source->file, source->samples, sample_count);
}

/* The whole file is validated first, so that a malformed one produces no events. */
const char *board_open(const tinyml_sensor *sensor) {
    file_sensor *source = &file_sensors[sensor->kind];
    const char *path = host_options.signal_paths[sensor->kind], *error = check_connection(sensor);
    if (!path) return sensor->kind == TINYML_IMU ? "missing --imu CSV" : "missing --microphone WAV";
    if (error) return error;
    if (!source->file && !(source->file = fopen(path, "rb"))) {
        return format_file_error(sensor, strerror(errno));
    }
    error = rewind_file(source, sensor);
    for (size_t sample_count = 1; !error && sample_count;) {
        sample_count = MAX_BLOCK_SAMPLES;
        error = read_samples(source, &sample_count);
    }
    source->start_ms = host_clock_ms - source->position * 1000 / sensor->rate_hz;
    return format_file_error(sensor, error ? error : rewind_file(source, sensor));
}

/* Reads up to `*sample_count` samples. With --seconds, the file restarts at its end. */
static const char *read_block(file_sensor *source, const tinyml_sensor *sensor,
                              size_t *sample_count) {
    size_t requested_count = *sample_count;
    const char *error = read_samples(source, sample_count);
    bool should_repeat = !error && !*sample_count && host_options.duration_s;
    if (should_repeat && !(error = rewind_file(source, sensor))) {
        *sample_count = requested_count;
        error = read_samples(source, sample_count);
    }
    source->position += (int64_t)*sample_count;
    return format_file_error(sensor, error);
}

const char *board_read(const tinyml_sensor *sensor, board_block *block) {
    file_sensor *source = &file_sensors[sensor->kind];
    int64_t rate_hz = sensor->rate_hz, block_length = (BLOCK_MS * rate_hz + 999) / 1000;
    int64_t available_end = (host_clock_ms - source->start_ms) * rate_hz / 1000;
    double duration_s = host_options.duration_s;
    const char *error = check_connection(sensor);
    if (error) return error;
    *block = (board_block){.samples = source->samples};
    block->ended = duration_s && (double)source->position >= duration_s * (double)rate_hz;
    while (!block->ended && available_end - source->position >= block_length) {
        bool is_overrun = available_end - source->position > BUFFER_MS * rate_hz / 1000;
        size_t length = block_length < MAX_BLOCK_SAMPLES ? (size_t)block_length : MAX_BLOCK_SAMPLES;
        if ((error = read_block(source, sensor, &length))) return error;
        block->ended = !length;
        block->count = is_overrun ? 0 : length;
        if (!is_overrun) break;
        block->lost += (uint32_t)length;
    }
    simulation.has_signal_ended |= block->ended;
    return NULL;
}
