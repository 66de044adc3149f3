/* The capabilities that follow from pins.h, and the functions that the drivers share. */
#ifndef BOARD_CONFIG_H
#define BOARD_CONFIG_H

#include "board.h"
#include "pins.h"

/* These pins are optional in pins.h. */
#ifndef PIN_POWER
#define PIN_POWER -1
#endif
#ifndef PIN_DISPLAY_WRITE
#define PIN_DISPLAY_WRITE -1
#endif
#ifndef PIN_BUTTON_3
#define PIN_BUTTON_3 -1
#endif

/* A mask of outputs that another board connects to a button or to another chip's output. They get
 * the lowest drive strength, which limits the current if this image is flashed to that board. */
#ifndef CURRENT_LIMITED_PINS
#define CURRENT_LIMITED_PINS 0ULL
#endif

/* A board with a display also defines these.
 *
 *     PANEL_WIDTH, PANEL_HEIGHT                in pixels, in portrait
 *     PANEL_COLUMN_OFFSET, PANEL_ROW_OFFSET    the top left pixel's address, after any rotation
 *     PANEL_IS_ROTATED                         by 180 degrees
 *     PANEL_IS_MIRRORED                        horizontally
 *     PANEL_IS_BGR, PANEL_IS_INVERTED          the color order and polarity
 *     PANEL_BUS_MHZ
 *     PANEL_SETUP                              one of the following; Kconfig has the number */
#define PANEL_SETUP_NONE 0
#define PANEL_SETUP_SEEED 1
#define PANEL_SETUP_SEEED_096 2
#define PANEL_SETUP_LILYGO 3

#define HAS_MICROPHONE (PIN_MICROPHONE_CLOCK >= 0 && PIN_MICROPHONE_DATA >= 0)
#define HAS_I2C (PIN_SDA >= 0 && PIN_SCL >= 0)
#define HAS_CARD (PIN_CARD_SELECT >= 0)
#define HAS_DISPLAY (PIN_DISPLAY_SELECT >= 0)
#define HAS_PARALLEL_PANEL (PIN_DISPLAY_WRITE >= 0)
#define HAS_SPI_PANEL (HAS_DISPLAY && !HAS_PARALLEL_PANEL)

#if (HAS_IMU || HAS_TOUCH) && !HAS_I2C
#error "The IMU and the touch controller need the pins SDA and SCL."
#elif HAS_CARD && (PIN_SCK < 0 || PIN_MOSI < 0 || PIN_MISO < 0)
#error "The card needs the pins SCK, MOSI and MISO."
#elif HAS_SPI_PANEL && (PIN_SCK < 0 || PIN_MOSI < 0 || PIN_DISPLAY_DC < 0)
#error "The display needs the pins SCK, MOSI, and data or command."
#elif (PIN_BUTTON_1 < 0 && PIN_BUTTON_2 >= 0) || (PIN_BUTTON_2 < 0 && PIN_BUTTON_3 >= 0)
#error "Buttons must be assigned in order: PIN_BUTTON_1, PIN_BUTTON_2, then PIN_BUTTON_3."
#elif PANEL_COLUMN_OFFSET + PANEL_WIDTH > 240 || PANEL_ROW_OFFSET + PANEL_HEIGHT > 320
#error "The panel's offset plus its size exceeds the controller's memory of 240 x 320."
#endif

/* The direction of the panel's addresses, and of the touch controller's coordinates. */
#if HAS_DISPLAY
#define FLIPS_COLUMNS (PANEL_IS_ROTATED != PANEL_IS_MIRRORED)
#define FLIPS_ROWS PANEL_IS_ROTATED
#else
#define FLIPS_COLUMNS 0
#define FLIPS_ROWS 0
#endif

#define SPI_BUS SPI2_HOST /* shared by the SD card and the display */
#define NO_I2C_ERROR "this board has no I2C pins"

/* Makes GPIO `pin` an output at the given level. Does nothing if `pin` is negative. */
void pin_set_output(int pin, bool is_high);

void serial_init_driver(void);
void sd_card_init_slot(void);
void display_init_panel(void);
void touch_init_controller(void);

/* Call it before another device uses the SPI bus, so that an unmounted card ignores the traffic.
 * Returns whether a card is mounted or has responded. */
bool sd_card_enter_spi_mode(void);

#define TOUCH_ADDRESS 0x63

#endif
