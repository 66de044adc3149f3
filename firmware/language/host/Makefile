# Host build of the storyteller or the bot: `make APP=bot` creates build/bot.
include ../../host/common.mk

APP ?= storyteller

SOURCES := main.c $(filter-out ../main/main.c,$(wildcard ../main/*.c ../main/$(APP)/*.c)) \
           $(call list_sources,common language ui) $(BOARD_SOURCES)
INCLUDES += ../main ../network/include
DEFINES += LANGUAGE_USE_SIMD=1

ifeq ($(APP),bot)
SOURCES += network.c store.c
LIBRARIES := $(shell pkg-config --cflags --libs libcjson libcurl)
endif

# Always recompiles, which takes seconds, so that a change of flags is never missed.
.PHONY: application
application:
	$(if $(filter storyteller bot,$(APP)),,$(error APP is '$(APP)'; expected storyteller or bot))
	$(if $(filter bot,$(APP)),$(if $(LIBRARIES),,$(error The bot needs pkg-config, cJSON and \
	    libcurl. On Debian: apt-get install pkg-config libcjson-dev libcurl4-openssl-dev)))
	mkdir -p "$(BUILD)"
	$(COMPILE) -ffp-contract=off $(SOURCES) $(LIBRARIES) -lm -o "$(BUILD)/$(APP)"
