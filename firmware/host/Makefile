# The detector's applications for the host: `make TASK=kws+motion` builds build/kws+motion.
include common.mk

MODELS ?= ../main/model
# The runtime's sources, or an object file that was compiled from them.
RUNTIME ?= $(call list_sources,tinyml)

TASKS := $(sort $(patsubst $(MODELS)/%/task.c,%,$(wildcard $(MODELS)/*/task.c)))
TASK ?= $(firstword $(filter kws,$(TASKS)) $(TASKS))
SELECTED := $(subst +, ,$(TASK))

SOURCES := $(filter-out binding.c ../main/main.c,$(wildcard *.c ../main/*.c ../main/*/*.c)) \
           $(RUNTIME) $(call list_sources,common ui) $(wildcard $(SELECTED:%=$(MODELS)/%/*.c))
INCLUDES += ../main $(MODELS)
DEFINES += TINYML_TASK=$(firstword $(SELECTED)) \
           $(addprefix TINYML_SECOND_TASK=,$(word 2,$(SELECTED)))

# Always recompiles, which takes seconds, so that a change of flags or models is never missed.
.PHONY: application
application:
	$(if $(TASKS),,$(error No models in $(MODELS): run `dvc repro` first))
	$(if $(filter-out $(TASKS),$(SELECTED))$(word 3,$(SELECTED)),$(error No task '$(TASK)'. \
	    Set TASK to one of: $(TASKS); or to two, joined by +))
	mkdir -p "$(BUILD)"
	$(COMPILE) $(SOURCES) -lm -o "$(BUILD)/$(TASK)"
