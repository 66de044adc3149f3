/* WAV files of 16-bit mono PCM. The ESP32 and the host are little-endian, like the format. */
#include <stdbool.h>
#include <string.h>

#include "storage/recording.h"

enum { PCM = 1, EXTENSIBLE = 0xFFFE, BASIC_FORMAT_BYTES = 16 };

typedef struct {
    char tag[4];
    uint32_t body_bytes;
} chunk_header;

typedef struct {
    uint16_t format_tag, channel_count;
    uint32_t rate_hz, bytes_per_s;
    uint16_t sample_bytes, bit_depth;
    uint16_t extension[4], subformat_tag, guid_tail[7];
} format_chunk;

static bool matches_tag(const char *tag, const char *expected) { return !memcmp(tag, expected, 4); }

static const char *validate_format(recording_reader *reader, FILE *file, uint32_t body_bytes) {
    format_chunk format = {0};
    size_t byte_count = body_bytes < sizeof format ? body_bytes : sizeof format;
    if (fread(&format, 1, byte_count, file) < BASIC_FORMAT_BYTES) {
        return "the format chunk is truncated: expected at least 16 bytes";
    }
    int tag = format.format_tag == EXTENSIBLE ? format.subformat_tag : format.format_tag;
    if (tag != PCM) {
        return recording_format_error(reader, "format tag is %d, expected 1 (integer PCM)", tag);
    }
    if (format.bit_depth != 16) {
        return recording_format_error(reader, "bit depth is %d, expected 16", format.bit_depth);
    }
    if (format.channel_count != 1) {
        return recording_format_error(reader, "channel count is %d, expected 1",
                                      format.channel_count);
    }
    if (format.rate_hz == reader->sensor->rate_hz) return NULL;
    return recording_format_error(reader, "sample rate is %lu Hz, expected %d",
                                  (unsigned long)format.rate_hz, reader->sensor->rate_hz);
}

/* A recorder that lost power or wrote to a pipe leaves a size of 0 or UINT32_MAX. The data then
 * extends to the end of the file. */
static const char *resolve_data_size(recording_reader *reader, FILE *file, unsigned long data_bytes,
                                     unsigned long remaining_bytes) {
    char next_tag[4] = {0};
    fseek(file, -(long)fread(next_tag, 1, sizeof next_tag, file), SEEK_CUR);
    if ((data_bytes == 0 && !matches_tag(next_tag, "LIST")) || data_bytes == UINT32_MAX) {
        data_bytes = remaining_bytes;
    }
    if (data_bytes > remaining_bytes) {
        return recording_format_error(reader, "the data chunk is truncated to %lu of %lu bytes",
                                      remaining_bytes, data_bytes);
    }
    reader->total_sample_count = data_bytes / sizeof(int16_t);
    return reader->total_sample_count ? NULL : "the data chunk has no samples";
}

static const char *read_header(recording_reader *reader, FILE *file) {
    char riff[12];
    if (!fread(riff, sizeof riff, 1, file) || !matches_tag(riff, "RIFF") ||
        !matches_tag(riff + 8, "WAVE")) {
        return "not a WAV file";
    }
    const char *error = "no format chunk precedes the data chunk";
    long offset = sizeof riff, file_bytes = fseek(file, 0, SEEK_END) ? 0 : ftell(file);
    chunk_header chunk;
    while (!fseek(file, offset, SEEK_SET) && fread(&chunk, sizeof chunk, 1, file)) {
        offset += (long)sizeof chunk;
        unsigned long remaining_bytes = (unsigned long)(file_bytes - offset);
        if (matches_tag(chunk.tag, "data")) {
            if (error) return error;
            return resolve_data_size(reader, file, chunk.body_bytes, remaining_bytes);
        }
        if (chunk.body_bytes > remaining_bytes) break;
        if (matches_tag(chunk.tag, "fmt ")) error = validate_format(reader, file, chunk.body_bytes);
        offset += (long)(chunk.body_bytes + chunk.body_bytes % 2);
    }
    return "the file ends before its data chunk";
}

static const char *read_samples(recording_reader *reader, FILE *file, int16_t *samples,
                                size_t *sample_count) {
    unsigned long remaining = reader->total_sample_count - reader->sample_count;
    if (*sample_count > remaining) *sample_count = remaining;
    reader->sample_count += *sample_count;
    bool is_complete = fread(samples, sizeof *samples, *sample_count, file) == *sample_count;
    return is_complete ? NULL : "the data chunk is truncated";
}

static size_t format_header(const tinyml_sensor *sensor, uint32_t sample_count, char *output) {
    const uint32_t rate_hz = sensor->rate_hz, data_bytes = sample_count * sizeof(int16_t);
    const format_chunk format = {
        PCM, 1, rate_hz, rate_hz * sizeof(int16_t), sizeof(int16_t), 16, {0}, 0, {0}};
    memcpy(output, &(chunk_header){{'R', 'I', 'F', 'F'}, 36 + data_bytes}, 8);
    memcpy(output + 8, "WAVEfmt \x10\0\0", 12);
    memcpy(output + 20, &format, BASIC_FORMAT_BYTES);
    memcpy(output + 36, &(chunk_header){{'d', 'a', 't', 'a'}, data_bytes}, 8);
    return 44;
}

static size_t format_sample(const tinyml_sensor *sensor, const int16_t *sample, uint32_t index,
                            char *output) {
    (void)sensor, (void)index;
    memcpy(output, sample, sizeof *sample);
    return sizeof *sample;
}

const recording_codec WAV_CODEC = {read_header, read_samples, format_header, format_sample};
