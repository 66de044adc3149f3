#include "timestamps.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

typedef struct {
    int year, month, day, hour, minute, second;
} utc_date;

/* C99 has no timegm(). Years are counted from March, which puts the leap day last. */
static int64_t compute_unix_time_ms(utc_date date) {
    enum { DAYS_BEFORE_1970 = 719469 };
    int year = date.year - (date.month < 3), month = (date.month + 9) % 12;
    int days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + date.day;
    return (days - DAYS_BEFORE_1970) * DAY_MS + date.hour * HOUR_MS + date.minute * MINUTE_MS +
           date.second * SECOND_MS;
}

int64_t timestamp_parse_iso(const char *text) {
    utc_date date;
    int length, offset_hours, offset_minutes;
    char sign;
    if (sscanf(text, "%4d-%2d-%2dT%2d:%2d:%2d%n", &date.year, &date.month, &date.day, &date.hour,
               &date.minute, &date.second, &length) != 6) {
        return 0;
    }
    int64_t time_ms = compute_unix_time_ms(date);
    text += length + (text[length] == '.');
    for (int digit_ms = 100; *text >= '0' && *text <= '9'; digit_ms /= 10) {
        time_ms += digit_ms * (*text++ - '0');
    }
    if (*text == 'Z') return time_ms;
    if (sscanf(text, "%c%2d:%2d", &sign, &offset_hours, &offset_minutes) != 3) return 0;
    return time_ms + (sign == '-' ? 1 : -1) * (offset_hours * HOUR_MS + offset_minutes * MINUTE_MS);
}

int64_t timestamp_parse_http(const char *text) {
    static const char MONTHS[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    utc_date date;
    char month_name[4];
    if (sscanf(text, "%*3s, %2d %3s %4d %2d:%2d:%2d", &date.day, month_name, &date.year, &date.hour,
               &date.minute, &date.second) != 6) {
        return 0;
    }
    const char *month = strstr(MONTHS, month_name);
    if (!month) return 0;
    date.month = 1 + (int)(month - MONTHS) / 3;
    return compute_unix_time_ms(date);
}

const char *timestamp_format_iso(int64_t time_ms) {
    static char text[40];
    time_t time_s = (time_t)(time_ms / 1000);
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime(&time_s));
    snprintf(text + length, sizeof text - length, ".%03dZ", (int)(time_ms % 1000));
    return text;
}
