/* The Seeed XIAO 1.47 inch IPS touch display, with a JD9853A controller. -1 is not connected. */
#ifndef PINS_H
#define PINS_H

#include "../xiao_display.h"

#define BOARD_NAME "XIAO IPS 1.47"
#define HAS_TOUCH 1

#define PIN_MISO 8         /* D9 */
#define PIN_CARD_SELECT 43 /* D6 */

#define PIN_BUTTON_1 11 /* D19, USR1 */
#define PIN_BUTTON_2 42 /* D15, USR2 */

#define PANEL_WIDTH 172
#define PANEL_HEIGHT 320
#define PANEL_COLUMN_OFFSET 34
#define PANEL_ROW_OFFSET 0
#define PANEL_IS_ROTATED 0
#define PANEL_IS_MIRRORED 1
#define PANEL_IS_BGR 1
#define PANEL_IS_INVERTED 0
#define PANEL_BUS_MHZ 40
#define PANEL_SETUP PANEL_SETUP_SEEED

#endif
