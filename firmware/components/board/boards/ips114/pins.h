/* The Seeed XIAO 1.14 inch IPS display, whose controller is an ST7789. -1 is not connected. */
#ifndef PINS_H
#define PINS_H

#include "../xiao_display.h"

#define BOARD_NAME "XIAO IPS 1.14"
#define HAS_TOUCH 0

#define PIN_MISO -1
#define PIN_CARD_SELECT -1

#define PIN_BUTTON_1 43 /* D6, USR1 */
#define PIN_BUTTON_2 44 /* D7, USR2 */
#define PIN_BUTTON_3 11 /* D19, on the side */

#define PANEL_WIDTH 135
#define PANEL_HEIGHT 240
#define PANEL_COLUMN_OFFSET 52 /* 53 if rotated */
#define PANEL_ROW_OFFSET 40
#define PANEL_IS_ROTATED 0
#define PANEL_IS_MIRRORED 0
#define PANEL_IS_BGR 0
#define PANEL_IS_INVERTED 1
#define PANEL_BUS_MHZ 40
#define PANEL_SETUP PANEL_SETUP_SEEED

#endif
