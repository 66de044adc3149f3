/* IMU tables in ms, m/s^2 and degrees/s. Units convert as in pipeline/datasets/formats/imu.py. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "storage/recording.h"

#define HEADER "timestamp,accX,accY,accZ"
#define GYRO_HEADER ",gyrX,gyrY,gyrZ"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define GRAVITY 9.80665
#define MAX_JITTER_MS 0.001 /* more would require resampling */
#define LINE_BYTES 256

enum { TIME_COLUMN, ACC_COLUMN, GYRO_COLUMN = ACC_COLUMN + 3, MAX_COLUMNS = GYRO_COLUMN + 3 };

static bool is_blank(const char *text) { return !text[strspn(text, " \t")]; }

/* The consume_ functions advance `*cursor` past their match, and return false on a mismatch. */
static bool consume_literal(const char **cursor, const char *literal) {
    if (strncmp(*cursor, literal, strlen(literal))) return false;
    *cursor += strlen(literal);
    return true;
}

static bool consume_number(const char **cursor, double *value) {
    const char *start = *cursor + strspn(*cursor, " \t");
    char *end;
    *cursor = start + strspn(start, "+-.0123456789eE");
    *value = strtod(start, &end);
    return end == *cursor && end != start && isfinite(*value);
}

static bool consume_row(const char **cursor, double *row, int column_count) {
    for (int column = 0; column < column_count; column++) {
        if (column && !consume_literal(cursor, ",")) return false;
        if (!consume_number(cursor, &row[column])) return false;
    }
    return is_blank(*cursor);
}

static int16_t clamp_and_round(double value, double limit) {
    return (int16_t)rint(fmax(-limit, fmin(value, limit)));
}

static void convert_row(const double *row, const tinyml_sensor *sensor, int16_t *sample) {
    const double *acc = row + ACC_COLUMN, *gyro = row + GYRO_COLUMN;
    for (int axis = 0; axis < 3; axis++) {
        sample[axis] = clamp_and_round(acc[axis] * (1000 / GRAVITY), sensor->acc_range_g * 1000);
        sample[3 + axis] = clamp_and_round(gyro[axis] * 10, sensor->gyro_range_dps * 10);
    }
}

static bool includes_gravity(const double *acc) {
    double magnitude = hypot(hypot(acc[0], acc[1]), acc[2]);
    return 3 < magnitude && magnitude < 100;
}

/* Reads a line without its terminator, which may be CR, LF or CRLF. */
static const char *read_line(recording_reader *reader, FILE *file, char line[LINE_BYTES]) {
    int length = 0, byte;
    reader->line_number++;
    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (!byte) return "not UTF-8 text: the file contains NUL bytes";
        if (length == LINE_BYTES - 1) {
            return recording_format_error(reader, "line %lu is longer than %d bytes",
                                          reader->line_number, length);
        }
        line[length++] = (char)byte;
    }
    if (byte == '\r' && (byte = getc(file)) != '\n') ungetc(byte, file);
    line[length] = '\0';
    return NULL;
}

static const char *get_gyro_header(const tinyml_sensor *sensor) {
    return sensor->gyro_range_dps ? GYRO_HEADER : "";
}

static const char *read_header(recording_reader *reader, FILE *file) {
    char line[LINE_BYTES];
    const char *cursor = line, *error = read_line(reader, file, line);
    if (error) return error;
    consume_literal(&cursor, BYTE_ORDER_MARK);
    if (consume_literal(&cursor, HEADER)) {
        reader->column_count = consume_literal(&cursor, GYRO_HEADER) ? MAX_COLUMNS : GYRO_COLUMN;
    }
    int min_column_count = reader->sensor->gyro_range_dps ? MAX_COLUMNS : GYRO_COLUMN;
    if (reader->column_count >= min_column_count && is_blank(cursor)) return NULL;
    return recording_format_error(reader, "line 1: expected the header " HEADER "%s",
                                  get_gyro_header(reader->sensor));
}

static const char *parse_row(recording_reader *reader, const char *line, int16_t *sample) {
    double row[MAX_COLUMNS] = {0};
    int rate_hz = reader->sensor->rate_hz;
    if (!consume_row(&line, row, reader->column_count)) {
        return recording_format_error(reader, "line %lu: expected %d comma-separated numbers",
                                      reader->line_number, reader->column_count);
    }
    if (!reader->sample_count) reader->first_timestamp_ms = row[TIME_COLUMN];
    double elapsed_ms = (double)reader->sample_count++ * 1000 / rate_hz;
    double expected_ms = reader->first_timestamp_ms + elapsed_ms;
    if (fabs(row[TIME_COLUMN] - expected_ms) > MAX_JITTER_MS) {
        return recording_format_error(reader,
                                      "line %lu: timestamp is %.15g ms, expected %.15g at %d Hz",
                                      reader->line_number, row[TIME_COLUMN], expected_ms, rate_hz);
    }
    convert_row(row, reader->sensor, sample);
    reader->gravity_row_count += includes_gravity(row + ACC_COLUMN);
    return NULL;
}

static const char *read_samples(recording_reader *reader, FILE *file, int16_t *samples,
                                size_t *sample_count) {
    size_t capacity = *sample_count, channel_count = reader->sensor->channels;
    for (*sample_count = 0; *sample_count < capacity && !feof(file) && !ferror(file);) {
        char line[LINE_BYTES];
        const char *error = read_line(reader, file, line);
        if (!error && is_blank(line)) continue;
        if (!error) error = parse_row(reader, line, samples + (*sample_count)++ * channel_count);
        if (error) return error;
    }
    if (*sample_count) return NULL;
    if (reader->sample_count < 2) {
        return recording_format_error(reader, "row count is %lu, expected at least 2",
                                      reader->sample_count);
    }
    if (2 * reader->gravity_row_count > reader->sample_count) return NULL;
    return "acceleration is not in m/s^2 with gravity: expected most magnitudes from 3 to 100";
}

static size_t format_header(const tinyml_sensor *sensor, uint32_t sample_count, char *output) {
    (void)sample_count;
    return (size_t)sprintf(output, HEADER "%s\n", get_gyro_header(sensor));
}

/* Prints enough digits that parsing the row gives the same sample. */
static size_t format_sample(const tinyml_sensor *sensor, const int16_t *sample, uint32_t index,
                            char *output) {
    char *end = output + sprintf(output, "%.10g", (double)index * 1000 / sensor->rate_hz);
    for (int axis = 0; axis < 3; axis++) {
        end += sprintf(end, ",%.3f", sample[axis] * GRAVITY / 1000);
    }
    for (int axis = 3; axis < 6 && sensor->gyro_range_dps; axis++) {
        end += sprintf(end, ",%.1f", sample[axis] / 10.0);
    }
    *end++ = '\n';
    return (size_t)(end - output);
}

const recording_codec CSV_CODEC = {read_header, read_samples, format_header, format_sample};
