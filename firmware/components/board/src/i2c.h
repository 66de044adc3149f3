/* The I2C bus of the IMU and the touch controller. ESP-IDF locks it for each transfer. */
#ifndef I2C_H
#define I2C_H

#include "driver/i2c_master.h"

#define I2C_TIMEOUT_MS 50

void i2c_init_bus(void);

/* Permanently adds a device at the 7-bit `address`, whether or not a chip responds there. */
i2c_master_dev_handle_t i2c_attach_device(uint8_t address);

#endif
