/* The input is a WAV or CSV file. It must decode to the same samples for any chunk size, and IMU
 * samples must stay in the sensor's range. */
#include "storage/recording.h"

#include "fuzz.h"

#define MAX_VALUE_COUNT 100000

static const tinyml_sensor SENSORS[] = {
    {TINYML_MICROPHONE, 1, 16000, 0, 0}, {TINYML_IMU, 6, 50, 2, 250}, {TINYML_IMU, 6, 50, 16, 0}};

/* Returns the number of samples, or 0 if the file is rejected. */
static size_t decode_samples(char *bytes, size_t byte_count, const tinyml_sensor *sensor,
                             size_t chunk_size, int16_t *samples) {
    FILE *file = fmemopen(bytes, byte_count, "rb");
    recording_reader reader;
    size_t sample_count = 0;
    const char *error = recording_read_header(&reader, file, sensor);
    for (size_t read_count = 1; !error && read_count; sample_count += read_count) {
        int16_t *chunk = samples + sample_count * sensor->channels;
        read_count = chunk_size;
        error = recording_read_samples(&reader, file, chunk, &read_count);
        assert(read_count <= chunk_size);
    }
    fclose(file);
    assert(error ? *error && !strchr(error, '\n') : sample_count > 0);
    return error ? 0 : sample_count;
}

static void check_samples(char *bytes, size_t byte_count, const tinyml_sensor *sensor,
                          const int16_t *expected, size_t expected_count) {
    static int16_t samples[MAX_VALUE_COUNT];
    assert(decode_samples(bytes, byte_count, sensor, 7, samples) == expected_count);
    assert(!memcmp(samples, expected, expected_count * sensor->channels * sizeof *samples));
}

/* Audio must also survive a round trip through the encoder. */
static bool test_with_sensor(char *bytes, size_t byte_count, const tinyml_sensor *sensor) {
    static int16_t samples[MAX_VALUE_COUNT];
    static char encoded[2 * MAX_VALUE_COUNT];
    size_t sample_count = decode_samples(bytes, byte_count, sensor, 1000, samples);
    check_samples(bytes, byte_count, sensor, samples, sample_count);
    if (sensor->kind == TINYML_IMU) {
        for (size_t i = 0; i < 6 * sample_count; i++) {
            int max_value = i % 6 < 3 ? 1000 * sensor->acc_range_g : 10 * sensor->gyro_range_dps;
            assert(abs(samples[i]) <= max_value);
        }
    } else if (sample_count) {
        size_t size = recording_format_header(sensor, (uint32_t)sample_count, encoded);
        size +=
            recording_format_samples(sensor, samples, 0, (uint32_t)sample_count, encoded + size);
        assert(size <= byte_count);
        check_samples(encoded, size, sensor, samples, sample_count);
    }
    return sample_count;
}

bool fuzz_test_input(char *bytes, size_t byte_count) {
    bool is_accepted = false;
    for (int i = 0; i < 3 && byte_count; i++) {
        is_accepted |= test_with_sensor(bytes, byte_count, &SENSORS[i]);
    }
    return is_accepted;
}
