/* A mock IMU that prints its configuration, and reads samples from standard input at 50 Hz. */
#pragma once
#include "Arduino.h"

enum { I2C_MODE, LSM6DS3_ACC_GYRO_CTRL3_C = 0x12 };
enum status_t { IMU_SUCCESS };

struct LSM6DS3 {
    struct {
        uint16_t accelRange, accelSampleRate, accelBandWidth, gyroRange, gyroSampleRate;
        uint8_t gyroEnabled = 1;
    } settings = {};
    int16_t sample[6] = {};
    uint32_t next_sample_us = 0;

    LSM6DS3(uint8_t, uint8_t) {}
    status_t begin() {
        printf("%d g at %d Hz, %d dps at %d Hz\n", settings.accelRange, settings.accelSampleRate,
               settings.gyroEnabled ? settings.gyroRange : -1, settings.gyroSampleRate);
        return IMU_SUCCESS;
    }
    status_t writeRegister(uint8_t, uint8_t) { return IMU_SUCCESS; }
    float read_channel(int index) {
        if (!next_sample_us) next_sample_us = now_us - 10000;
        for (; (int32_t)(now_us - next_sample_us) >= 0; next_sample_us += 20000) {
            if (!fread(sample, sizeof sample, 1, stdin)) exit(0);
        }
        return sample[index] / (index < 3 ? 1000.0f : 10.0f);
    }
    float readFloatAccelX() { return read_channel(0); }
    float readFloatAccelY() { return read_channel(1); }
    float readFloatAccelZ() { return read_channel(2); }
    float readFloatGyroX() { return read_channel(3); }
    float readFloatGyroY() { return read_channel(4); }
    float readFloatGyroZ() { return read_channel(5); }
};
