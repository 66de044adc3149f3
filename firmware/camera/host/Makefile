# Host build of the camera learner: `make` creates build/camera.
include ../../host/common.mk

SOURCES := $(filter-out binding.c,$(wildcard *.c ../main/*.c)) $(call list_sources,common learner)
INCLUDES += ../main

# Always recompiles, which takes seconds. The page files become arrays with ESP-IDF's symbol names.
.PHONY: camera
camera:
	mkdir -p "$(BUILD)"
	for extension in html css js; do \
	    echo "const unsigned char _binary_page_$${extension}_start[] = {"; \
	    od -An -v -tx1 ../main/page/page.$$extension | sed 's/[0-9a-f][0-9a-f]/0x&,/g'; \
	    echo "0};"; \
	done >"$(BUILD)/page.c"
	$(COMPILE) $(SOURCES) "$(BUILD)/page.c" -pthread -o "$(BUILD)/camera"
