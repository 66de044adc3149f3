/* The Seeed XIAO 0.96 inch IPS display, sold as an ST7789. -1 is not connected. */
#ifndef PINS_H
#define PINS_H

#include "../xiao_display.h"

#define BOARD_NAME "XIAO IPS 0.96"
#define HAS_TOUCH 0

#define PIN_MISO -1
#define PIN_CARD_SELECT -1

#define PIN_BUTTON_1 43 /* D6, USR1 */
#define PIN_BUTTON_2 44 /* D7, USR2 */

#define PANEL_WIDTH 80
#define PANEL_HEIGHT 160
#define PANEL_COLUMN_OFFSET 24
#define PANEL_ROW_OFFSET 0
#define PANEL_IS_ROTATED 1
#define PANEL_IS_MIRRORED 0
#define PANEL_IS_BGR 1
#define PANEL_IS_INVERTED 0
#define PANEL_BUS_MHZ 10 /* Seeed reports failures at 40 MHz */
#define PANEL_SETUP PANEL_SETUP_SEEED_096

#endif
