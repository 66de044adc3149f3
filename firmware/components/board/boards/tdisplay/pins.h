/* The LilyGo T-Display-S3. -1 is not connected. */
#ifndef PINS_H
#define PINS_H

#define BOARD_NAME "LilyGo T-Display-S3"
#define IMU_ADVICE \
    "the T-Display-S3 has no built-in IMU. Wire an LSM6DS3TR-C: SDA to GPIO 18, " \
    "SCL to GPIO 17, power to 3V and ground to GND"
#define HAS_IMU 0
#define HAS_TOUCH 0 /* some variants have a touch controller, which has no driver here */

#define PIN_POWER 15 /* powers the display when running on battery */

#define PIN_MICROPHONE_CLOCK -1
#define PIN_MICROPHONE_DATA -1

#define PIN_SDA 18
#define PIN_SCL 17

#define PIN_SCK -1
#define PIN_MISO -1
#define PIN_MOSI -1
#define PIN_CARD_SELECT -1

#define PIN_DISPLAY_SELECT 6
#define PIN_DISPLAY_DC 7
#define PIN_DISPLAY_WRITE 8
#define PIN_DISPLAY_READ 9
#define PINS_DISPLAY_DATA {39, 40, 41, 42, 45, 46, 47, 48}
#define PIN_DISPLAY_RESET 5
#define PIN_BACKLIGHT 38

#define PANEL_WIDTH 170
#define PANEL_HEIGHT 320
#define PANEL_COLUMN_OFFSET 35
#define PANEL_ROW_OFFSET 0
#define PANEL_IS_ROTATED 0
#define PANEL_IS_MIRRORED 0
#define PANEL_IS_BGR 0
#define PANEL_IS_INVERTED 1
#define PANEL_BUS_MHZ 16
#define PANEL_SETUP PANEL_SETUP_LILYGO

#define PIN_BUTTON_1 0 /* BOOT */
#define PIN_BUTTON_2 14 /* KEY */
#define PIN_BATTERY 4
#define BATTERY_UPPER_KOHM 1 /* only the ratio matters */
#define BATTERY_LOWER_KOHM 1

#endif
