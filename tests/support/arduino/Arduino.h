/* A mock of the Arduino core, for the examples. Its clock advances only in micros() and delay(). */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

inline uint32_t now_us = UINT32_MAX - 3000000; /* wraps after 3 s */
inline unsigned long micros() { return now_us += 50; }
inline void delay(uint32_t duration_ms) { now_us += 1000 * duration_ms; }

struct Console {
    void begin(unsigned long) {}
    void println(const char *text) { puts(text); }
};
inline Console Serial;

void setup();
void loop();
