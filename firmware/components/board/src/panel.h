/* The bus-specific interface. The board's pins select panel_spi.c or panel_parallel.c. */
#ifndef PANEL_H
#define PANEL_H

#include "board_config.h"
#include "esp_lcd_panel_commands.h"
#include "esp_lcd_panel_io.h"

#define STRIP_ROWS 8 /* pixel rows per DMA transfer */
#define STRIP_PIXELS (STRIP_ROWS * PANEL_WIDTH)

typedef struct {
    uint8_t opcode, delay_ms, parameter_count, parameters[14];
} panel_command;

/* The commands to send after a reset. An opcode of 0 ends the list. */
extern const panel_command PANEL_INIT_COMMANDS[];

/* Attaches the panel to its bus, and aborts on failure. */
esp_lcd_panel_io_handle_t panel_create_io(void);

#endif
