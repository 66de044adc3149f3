#include "training_set.h"

#include <stdlib.h>
#include <string.h>

#include "board.h"
#include "device.h"
#include "flash_store.h"
#include "utf8.h"

#define FORMAT_VERSION 1 /* Increment this with any change to `training_set`. */
#define SLOT_BYTES 0x30000

/* The stored format. All members are bytes, so it is saved as it is, up to its last example. */
typedef struct {
    uint8_t use_grid;
    uint8_t example_counts[MAX_OBJECTS];
    char names[MAX_OBJECTS][MAX_NAME_BYTES + 1];
    learner_example examples[MAX_OBJECTS * MAX_EXAMPLES]; /* packed by object, oldest first */
} training_set;

typedef char assert_fits_slot[sizeof(store_header) + sizeof(training_set) <= SLOT_BYTES ? 1 : -1];
typedef char assert_one_led_per_object[MAX_OBJECTS <= DEVICE_LEDS ? 1 : -1];

static const flash_store STORE = {
    .offset = DEVICE_FLASH_BYTES - 2 * SLOT_BYTES,
    .slot_bytes = SLOT_BYTES,
    .version = FORMAT_VERSION << 16 | LEARNER_VERSION,
};

static training_set *set; /* on the heap, which includes PSRAM */
static learner_spread spreads[MAX_OBJECTS];
static uint32_t keys[MAX_OBJECTS];

static learner_example *get_first_example(int object_index) {
    learner_example *example = set->examples;
    for (int i = 0; i < object_index; i++) example += set->example_counts[i];
    return example;
}

/* Returns the number of bytes from `start` to the end of the last example. */
static size_t count_bytes_to_end(const void *start) {
    return (size_t)((const char *)get_first_example(MAX_OBJECTS) - (const char *)start);
}

static void update_spread(int object_index) {
    spreads[object_index] =
        learner_compute_spread(get_first_example(object_index), set->example_counts[object_index]);
}

/* Control characters are excluded because they could break a line or command a terminal. */
static bool is_printable_utf8(const char *text) {
    uint32_t code_point;
    for (int length; *text; text += length) {
        length = utf8_decode_character(text, &code_point);
        if (length <= 0 || utf8_is_control(code_point)) return false;
    }
    return true;
}

static bool is_valid_set(size_t byte_count) {
    for (int i = 0; i < MAX_OBJECTS; i++) {
        const char *name = set->names[i];
        if (name[MAX_NAME_BYTES] || !is_printable_utf8(name)) return false;
        if (set->example_counts[i] > (*name ? MAX_EXAMPLES : 0)) return false;
    }
    return byte_count == count_bytes_to_end(set);
}

bool training_set_load_objects(const char **warning) {
    static const char *const MESSAGES[] = {
        [STORE_RECOVERED] = "One saved copy was corrupt. The latest changes may be missing.",
        [STORE_CORRUPT] = "The saved data is corrupt. Teach the objects again.",
        [STORE_INCOMPATIBLE] = "The saved data is from another version. Any change overwrites it.",
    };
    if (!(set = calloc(1, sizeof *set))) abort();
    size_t byte_count = sizeof *set;
    store_result result = store_load_content(&STORE, set, &byte_count);
    if (result == STORE_UNREADABLE) return false;
    if (!is_valid_set(byte_count)) {
        memset(set, 0, sizeof *set);
        if (byte_count) result = STORE_CORRUPT;
    }
    for (int i = 0; i < MAX_OBJECTS; i++) {
        update_spread(i);
        keys[i] = board_random();
    }
    *warning = MESSAGES[result];
    return true;
}

bool training_set_save_objects(void) {
    return store_save_content(&STORE, set, count_bytes_to_end(set));
}

const char *training_set_get_name(int object_index) { return set->names[object_index]; }

int training_set_get_example_count(int object_index) { return set->example_counts[object_index]; }

uint32_t training_set_get_key(int object_index) { return keys[object_index]; }

bool training_set_uses_grid(void) { return set->use_grid; }

void training_set_select_classifier(bool use_grid) { set->use_grid = use_grid; }

learner_prediction training_set_classify_features(const learner_features *features) {
    learner_object objects[MAX_OBJECTS];
    for (int i = 0; i < MAX_OBJECTS; i++) {
        objects[i] = (learner_object){get_first_example(i), set->example_counts[i], spreads[i]};
    }
    learner_classifier *classify =
        set->use_grid ? learner_classify_by_grid : learner_classify_by_histograms;
    return classify(objects, MAX_OBJECTS, features);
}

const char *training_set_rename_object(int object_index, const char *name) {
    if (!name[strspn(name, " ")]) return "The name must not be empty.";
    if (strlen(name) > MAX_NAME_BYTES) return "The name is too long: the limit is 48 bytes.";
    if (!is_printable_utf8(name)) return "The name must be UTF-8 with no control characters.";
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (i != object_index && !strcmp(set->names[i], name)) {
            return "Another object has that name.";
        }
    }
    memset(set->names[object_index], 0, sizeof set->names[object_index]);
    strcpy(set->names[object_index], name);
    return NULL;
}

const char *training_set_add_object(const char *name) {
    for (int i = 0; i < MAX_OBJECTS; i++) {
        if (!*set->names[i]) return training_set_rename_object(i, name);
    }
    return "The limit is 8 objects. Remove one first.";
}

static void remove_examples(int object_index, int first_index, int example_count) {
    learner_example *first = get_first_example(object_index) + first_index;
    memmove(first, first + example_count, count_bytes_to_end(first + example_count));
    set->example_counts[object_index] -= (uint8_t)example_count;
}

void training_set_remove_object(int object_index) {
    remove_examples(object_index, 0, set->example_counts[object_index]);
    memset(set->names[object_index], 0, sizeof set->names[object_index]);
    keys[object_index]++;
}

void training_set_add_example(int object_index, const learner_example *example) {
    if (set->example_counts[object_index] == MAX_EXAMPLES) remove_examples(object_index, 0, 1);
    learner_example *end = get_first_example(object_index + 1);
    memmove(end + 1, end, count_bytes_to_end(end));
    *end = *example;
    set->example_counts[object_index]++;
    update_spread(object_index);
}

void training_set_remove_last_example(int object_index) {
    int example_count = set->example_counts[object_index];
    if (example_count) remove_examples(object_index, example_count - 1, 1);
    update_spread(object_index);
}
