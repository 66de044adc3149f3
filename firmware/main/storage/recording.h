/* Reads and writes files of sensor samples: WAV for audio, and CSV for an IMU.
 *
 * Only files that need no resampling are read. A function that can fail returns an error message,
 * valid until the next call with the same reader, or NULL on success. */
#ifndef RECORDING_H
#define RECORDING_H

#include <stdio.h>

#include "tinyml/sensor.h"

#define RECORDING_MAX_ROW_BYTES 96 /* the limit for a formatted header, and for one sample */

/* The parser's state, apart from the file position. */
typedef struct {
    const tinyml_sensor *sensor;
    unsigned long sample_count;       /* read so far */
    unsigned long total_sample_count; /* WAV only */
    unsigned long line_number;        /* CSV only, like the next three */
    unsigned long gravity_row_count;  /* rows whose magnitude is plausible for m/s^2 */
    int column_count;
    double first_timestamp_ms;
    char error[120];
} recording_reader;

/* Initializes `reader`, and validates the header of `file` against `sensor`. */
const char *recording_read_header(recording_reader *reader, FILE *file,
                                  const tinyml_sensor *sensor);

/* Reads into `samples` [*sample_count][channels], and sets `*sample_count` to the number of samples
 * read, which is 0 at the end of the file. */
const char *recording_read_samples(recording_reader *reader, FILE *file, int16_t *samples,
                                   size_t *sample_count);

/* Writes the header for a file of `sample_count` samples to `output`. Returns its size in bytes. */
size_t recording_format_header(const tinyml_sensor *sensor, uint32_t sample_count, char *output);

/* Writes `samples` [sample_count][channels], which start at sample `first_index` of the file, to
 * `output`. Returns their size in bytes: 2 for an audio sample, and one CSV row for an IMU's. */
size_t recording_format_samples(const tinyml_sensor *sensor, const int16_t *samples,
                                uint32_t first_index, uint32_t sample_count, char *output);

/* ---- For wav.c and csv.c ---- */

typedef struct {
    const char *(*read_header)(recording_reader *reader, FILE *file);
    const char *(*read_samples)(recording_reader *reader, FILE *file, int16_t *samples,
                                size_t *sample_count);
    size_t (*format_header)(const tinyml_sensor *sensor, uint32_t sample_count, char *output);
    size_t (*format_sample)(const tinyml_sensor *sensor, const int16_t *sample, uint32_t index,
                            char *output);
} recording_codec;

extern const recording_codec WAV_CODEC, CSV_CODEC;

/* Formats a message like printf into `reader->error`, and returns it. */
const char *recording_format_error(recording_reader *reader, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
