# Settings shared by the host builds of the detector, the language applications and the camera.
# Include this file first. Paths are relative, so the checkout's own path may contain spaces.
BUILD ?= build
CFLAGS ?= -O2 -Wall -Wextra -Wpedantic -Werror

HOST := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
COMPONENTS := $(HOST)/../components

# $(call list_sources,common ui) lists the C files of those components.
list_sources = $(wildcard $(1:%=$(COMPONENTS)/%/src/*.c) $(1:%=$(COMPONENTS)/%/src/*/*.c))

# The simulated board, less the sensors and the SD card, which only the detector uses.
BOARD_SOURCES := $(patsubst %,$(HOST)/%.c,board display peripherals script serial)

# The including Makefile appends to both.
INCLUDES := $(HOST)/include $(wildcard $(COMPONENTS)/*/include)
DEFINES := _DEFAULT_SOURCE _DARWIN_C_SOURCE _XOPEN_SOURCE=700

COMPILE = $(CC) -std=c99 $(CFLAGS) $(DEFINES:%=-D%) $(INCLUDES:%=-I%)
