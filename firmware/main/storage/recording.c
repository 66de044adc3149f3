#include "storage/recording.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static const recording_codec *const CODECS[] = {
    [TINYML_MICROPHONE] = &WAV_CODEC, [TINYML_IMU] = &CSV_CODEC};

const char *recording_format_error(recording_reader *reader, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->error, sizeof reader->error, format, arguments);
    va_end(arguments);
    return reader->error;
}

const char *recording_read_header(recording_reader *reader, FILE *file,
                                  const tinyml_sensor *sensor) {
    *reader = (recording_reader){.sensor = sensor};
    if (sensor->kind == TINYML_CHANNELS) return "a custom sensor replays only over the serial port";
    if (ungetc(getc(file), file) != EOF) return CODECS[sensor->kind]->read_header(reader, file);
    return ferror(file) ? strerror(errno) : "the file is empty";
}

const char *recording_read_samples(recording_reader *reader, FILE *file, int16_t *samples,
                                   size_t *sample_count) {
    const recording_codec *codec = CODECS[reader->sensor->kind];
    const char *error = codec->read_samples(reader, file, samples, sample_count);
    return ferror(file) ? strerror(errno) : error;
}

size_t recording_format_header(const tinyml_sensor *sensor, uint32_t sample_count, char *output) {
    return CODECS[sensor->kind]->format_header(sensor, sample_count, output);
}

size_t recording_format_samples(const tinyml_sensor *sensor, const int16_t *samples,
                                uint32_t first_index, uint32_t sample_count, char *output) {
    const recording_codec *codec = CODECS[sensor->kind];
    size_t byte_count = 0;
    for (uint32_t i = 0; i < sample_count; i++, samples += sensor->channels) {
        byte_count += codec->format_sample(sensor, samples, first_index + i, output + byte_count);
    }
    return byte_count;
}
