/* The LSM6DS3TR-C accelerometer and gyroscope, over I2C. */
#ifndef LSM6DS3_H
#define LSM6DS3_H

#include <stdbool.h>

#include "tinyml/sensor.h"

#define LSM6DS3_BLOCK_LENGTH 16 /* samples in a read of the FIFO, which takes up to 4.4 ms */

/* Finds the chip and configures the rate and ranges of `sensor`. With `uses_fifo`, the rate must be
 * one of the chip's. Returns an error, or NULL. */
const char *lsm6ds3_start_measurement(const tinyml_sensor *sensor, bool uses_fifo);

/* Reads the latest sample, in the order and units of TINYML_IMU. Returns false on a bus error. */
bool lsm6ds3_read_sample(int16_t sample[6]);

/* Empties the FIFO, which then fills continuously. Returns false on a bus error. */
bool lsm6ds3_restart_fifo(void);

/* Returns the number of samples in the FIFO, or -1 if it needs a restart: after a bus error or an
 * overrun, or if its next word does not begin a sample. */
int lsm6ds3_count_fifo_samples(void);

/* Reads `samples` [LSM6DS3_BLOCK_LENGTH][6], which the FIFO must hold. False is a bus error. */
bool lsm6ds3_read_fifo_block(int16_t *samples);

#endif
