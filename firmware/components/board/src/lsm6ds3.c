/* Registers follow the datasheet, DocID030071, and the FIFO chapter 8 of the note AN5130. */
#include "lsm6ds3.h"

#include "board_config.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "i2c.h"

#define RESET_MS 20
#define OVERSAMPLING 4 /* the chip lacks the task's rate, so it samples faster than it is read */
#define SCALE_ONE 10000

enum { FIRST_ADDRESS = 0x6A, ADDRESS_COUNT = 2, CHIP_ID = 0x6A }; /* pin SA0 selects the address */
enum { WHO_AM_I = 0x0F, CTRL1_XL = 0x10, CTRL2_G = 0x11, CTRL3_C = 0x12, OUTX_L_G = 0x22 };
enum { SW_RESET = 0x01, IF_INC = 0x04, BDU = 0x40 }; /* bits of CTRL3_C */
enum { FIFO_CTRL3 = 0x08, FIFO_CTRL5 = 0x0A, FIFO_STATUS1 = 0x3A, FIFO_DATA_OUT_L = 0x3E };
enum { ACC_IN_FIFO = 0x01, GYRO_IN_FIFO = 0x08 }; /* bits of FIFO_CTRL3, without decimation */
enum { BYPASS_MODE = 0, CONTINUOUS_MODE = 6 };    /* of FIFO_CTRL5 */
enum { OVER_RUN = 0x40 };                         /* a bit of FIFO_STATUS2 */

typedef struct {
    uint16_t range; /* g, or degrees/s */
    uint8_t bits;   /* the register bits that select the range */
    int32_t scale;  /* sample units per LSB, times SCALE_ONE */
    int32_t limit;  /* in sample units; the gyroscope can exceed it, but training data cannot */
} full_scale;

static const full_scale ACC_SCALES[] = {
    {2, 0x00, 610, 2000},
    {4, 0x08, 1220, 4000},
    {8, 0x0C, 2440, 8000},
    {16, 0x04, 4880, 16000},
    {0},
};
static const full_scale GYRO_SCALES[] = {
    {250, 0x00, 875, 2500},
    {500, 0x04, 1750, 5000},
    {1000, 0x08, 3500, 10000},
    {2000, 0x0C, 7000, 20000},
    {0},
};
static const full_scale NO_GYRO = {0}; /* the gyroscope stays off, and reads as zeros */

static i2c_master_dev_handle_t chip;
static const full_scale *acc_scale, *gyro_scale;
static uint8_t rate_code;

static bool read_registers(uint8_t address, uint8_t *values, size_t length) {
    return i2c_master_transmit_receive(chip, &address, 1, values, length, I2C_TIMEOUT_MS) == ESP_OK;
}

static bool write_register(uint8_t address, uint8_t value) {
    return i2c_master_transmit(chip, (uint8_t[]){address, value}, 2, I2C_TIMEOUT_MS) == ESP_OK;
}

static const char *find_chip(void) {
    static i2c_master_dev_handle_t devices[ADDRESS_COUNT];
    const char *error = "no IMU responds: " IMU_ADVICE;
    for (int i = 0; i < ADDRESS_COUNT; i++) {
        uint8_t chip_id;
        if (!devices[i]) devices[i] = i2c_attach_device(FIRST_ADDRESS + i);
        chip = devices[i];
        if (!read_registers(WHO_AM_I, &chip_id, 1)) continue;
        if (chip_id == CHIP_ID) return NULL;
        error = "the chip at the IMU's I2C address is not an LSM6DS3TR-C";
    }
    return error;
}

static const full_scale *find_scale(const full_scale *scale, uint16_t range) {
    while (scale->range && scale->range != range) scale++;
    return scale->range ? scale : NULL;
}

/* Returns the code of the lowest output data rate of at least `min_rate_hz`, up to 1666 Hz. */
static uint8_t find_rate_code(uint32_t min_rate_hz) {
    static const uint16_t RATES_HZ[] = {[2] = 26, 52, 104, 208, 416, 833};
    uint8_t code = 2;
    while (code < sizeof RATES_HZ / sizeof *RATES_HZ && RATES_HZ[code] < min_rate_hz) code++;
    return code;
}

bool lsm6ds3_restart_fifo(void) {
    return write_register(FIFO_CTRL5, BYPASS_MODE) &&
           write_register(FIFO_CTRL3, ACC_IN_FIFO | (gyro_scale->range ? GYRO_IN_FIFO : 0)) &&
           write_register(FIFO_CTRL5, rate_code << 3 | CONTINUOUS_MODE);
}

const char *lsm6ds3_start_measurement(const tinyml_sensor *sensor, bool uses_fifo) {
    rate_code = find_rate_code((uses_fifo ? 1 : OVERSAMPLING) * sensor->rate_hz);
    uint8_t rate_bits = rate_code << 4;
    uint16_t gyro_range_dps = sensor->gyro_range_dps;
    acc_scale = find_scale(ACC_SCALES, sensor->acc_range_g);
    gyro_scale = gyro_range_dps ? find_scale(GYRO_SCALES, gyro_range_dps) : &NO_GYRO;
    if (!acc_scale || !gyro_scale) {
        return "the LSM6DS3TR-C does not support the task's acc_range_g or gyro_range_dps";
    }
    const char *error = HAS_I2C ? find_chip() : NO_I2C_ERROR;
    if (error) return error;

    /* The chip keeps its settings when only the ESP32 restarts. */
    bool was_reset = write_register(CTRL3_C, SW_RESET);
    vTaskDelay(pdMS_TO_TICKS(RESET_MS));
    bool is_ready = was_reset && write_register(CTRL3_C, BDU | IF_INC) &&
                    write_register(CTRL1_XL, rate_bits | acc_scale->bits) &&
                    write_register(CTRL2_G, gyro_scale->range ? rate_bits | gyro_scale->bits : 0) &&
                    (!uses_fifo || lsm6ds3_restart_fifo());
    return is_ready ? NULL : "cannot write the IMU's configuration: check its wiring";
}

static int16_t convert_reading(const uint8_t *bytes, const full_scale *scale) {
    int32_t scaled = (int16_t)(bytes[0] | bytes[1] << 8) * scale->scale;
    int32_t value = (scaled + (scaled < 0 ? -SCALE_ONE : SCALE_ONE) / 2) / SCALE_ONE;
    return value < -scale->limit ? -scale->limit : value > scale->limit ? scale->limit : value;
}

static void convert_sample(const uint8_t *gyro_bytes, const uint8_t *acc_bytes, int16_t *sample) {
    for (int axis = 0; axis < 3; axis++) {
        sample[axis] = convert_reading(acc_bytes + 2 * axis, acc_scale);
        sample[3 + axis] = convert_reading(gyro_bytes + 2 * axis, gyro_scale);
    }
}

bool lsm6ds3_read_sample(int16_t sample[6]) {
    uint8_t bytes[12];
    if (!read_registers(OUTX_L_G, bytes, sizeof bytes)) return false;
    convert_sample(bytes, bytes + 6, sample);
    return true;
}

/* A sample in the FIFO is the gyroscope's three words, if it is on, then the accelerometer's. */
static int count_sample_words(void) { return gyro_scale->range ? 6 : 3; }

int lsm6ds3_count_fifo_samples(void) {
    uint8_t status[4]; /* 11 bits of unread words, flags, and 10 bits of the next word's index */
    if (!read_registers(FIFO_STATUS1, status, sizeof status) || status[1] & OVER_RUN) return -1;
    int sample_count = (status[0] | (status[1] & 7) << 8) / count_sample_words();
    return sample_count && (status[2] || status[3] & 3) ? -1 : sample_count;
}

/* The register address returns to FIFO_DATA_OUT_L after each word, so one read gives a block. */
bool lsm6ds3_read_fifo_block(int16_t *samples) {
    uint8_t bytes[LSM6DS3_BLOCK_LENGTH * 12];
    int sample_bytes = 2 * count_sample_words();
    if (!read_registers(FIFO_DATA_OUT_L, bytes, LSM6DS3_BLOCK_LENGTH * sample_bytes)) return false;
    for (int i = 0; i < LSM6DS3_BLOCK_LENGTH; i++) {
        const uint8_t *first = bytes + i * sample_bytes;
        convert_sample(first, first + sample_bytes - 6, samples + i * TINYML_IMU_CHANNELS);
    }
    return true;
}
