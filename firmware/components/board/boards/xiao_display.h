/* What the three Seeed XIAO IPS display boards share. Each has a XIAO ESP32S3 Plus. */
#ifndef XIAO_DISPLAY_H
#define XIAO_DISPLAY_H

#define IMU_ADVICE "check anything else that is wired to the I2C bus"
#define HAS_IMU 1

#define PIN_MICROPHONE_CLOCK 1 /* D0 */
#define PIN_MICROPHONE_DATA 2  /* D1 */

#define PIN_SDA 5 /* D4 */
#define PIN_SCL 6 /* D5 */

#define PIN_SCK 7  /* D8 */
#define PIN_MOSI 9 /* D10 */

#define PIN_DISPLAY_SELECT 3 /* D2 */
#define PIN_DISPLAY_DC 4     /* D3 */
#define PIN_DISPLAY_RESET 13 /* D17, also any touch controller's */
#define PIN_BACKLIGHT 12     /* D18 */

#define PIN_BATTERY 10 /* D16 */
#define BATTERY_UPPER_KOHM 316
#define BATTERY_LOWER_KOHM 160

/* On the Sense, these two are outputs of the camera. */
#define CURRENT_LIMITED_PINS (1ULL << PIN_DISPLAY_RESET | 1ULL << PIN_BACKLIGHT)

#endif
