/* The Seeed XIAO ESP32S3 Sense. -1 is not connected. */
#ifndef PINS_H
#define PINS_H

#define BOARD_NAME "XIAO ESP32S3 Sense"
#define IMU_ADVICE \
    "the Sense has no built-in IMU. Wire an LSM6DS3TR-C: SDA to D4 (GPIO 5), " \
    "SCL to D5 (GPIO 6), power to 3V3 and ground to GND"
#define HAS_IMU 0
#define HAS_TOUCH 0

#define PIN_MICROPHONE_CLOCK 42
#define PIN_MICROPHONE_DATA 41
/* On the 1.47 inch display board, USR2 connects this pin to ground. */
#define CURRENT_LIMITED_PINS (1ULL << PIN_MICROPHONE_CLOCK)

#define PIN_SDA 5 /* D4 */
#define PIN_SCL 6 /* D5 */

#define PIN_SCK 7 /* D8 */
#define PIN_MISO 8 /* D9 */
#define PIN_MOSI 9 /* D10 */
#define PIN_CARD_SELECT 21 /* also the LED */

#define PIN_DISPLAY_SELECT -1
#define PIN_DISPLAY_DC -1
#define PIN_DISPLAY_RESET -1
#define PIN_BACKLIGHT -1

#define PIN_BUTTON_1 0 /* BOOT */
#define PIN_BUTTON_2 -1
#define PIN_BATTERY -1
#define BATTERY_UPPER_KOHM 0
#define BATTERY_LOWER_KOHM 1

#endif
