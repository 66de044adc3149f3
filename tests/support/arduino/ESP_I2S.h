/* A mock microphone that prints its configuration, and reads samples from standard input. */
#pragma once
#include "Arduino.h"

enum i2s_mode_t { I2S_MODE_PDM_RX };
enum i2s_data_bit_width_t { I2S_DATA_BIT_WIDTH_16BIT };
enum i2s_slot_mode_t { I2S_SLOT_MODE_MONO };

struct I2SClass {
    int clock = -1, data = -1;

    void setPinsPdmRx(int8_t clock_pin, int8_t data_pin) { clock = clock_pin, data = data_pin; }
    bool begin(i2s_mode_t, uint32_t rate_hz, i2s_data_bit_width_t, i2s_slot_mode_t) {
        return printf("clock %d, data %d, %d Hz\n", clock, data, (int)rate_hz) > 0;
    }
    size_t readBytes(char *buffer, size_t byte_count) {
        if (feof(stdin)) exit(0);
        return fread(buffer, 1, byte_count, stdin);
    }
};
