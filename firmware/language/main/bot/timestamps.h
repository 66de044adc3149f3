/* Converts between Unix time in ms and the date formats of the AT Protocol and HTTP. */
#ifndef TIMESTAMPS_H
#define TIMESTAMPS_H

#include <stdint.h>

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* Both return 0 if `text` has another format. */
int64_t timestamp_parse_iso(const char *text);  /* 2026-01-31T23:59:59.123Z, or with an offset */
int64_t timestamp_parse_http(const char *text); /* Sat, 31 Jan 2026 23:59:59 GMT */

/* Returns a UTC date with milliseconds, in a buffer that is valid until the next call. */
const char *timestamp_format_iso(int64_t time_ms);

#endif
