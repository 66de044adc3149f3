#include "apps/class_list.h"

#include <string.h>
#include <strings.h>

#include "apps/application.h"
#include "common_macros.h"

static const char *const BACKGROUND_LABELS[] = {"background", "noise", "silence"};

static class_entry entries[2 * TINYML_MAX_CLASSES];
static int entry_count;

static class_entry *add_entry(const char *label, const sensor_input *input) {
    if (entry_count == ARRAY_LENGTH(entries)) return NULL;
    class_entry *entry = &entries[entry_count++];
    *entry = (class_entry){label, &sensor_inputs[input - sensor_inputs], false, 0};
    for (int i = 0; i < ARRAY_LENGTH(BACKGROUND_LABELS); i++) {
        entry->is_background |= !strcasecmp(label, BACKGROUND_LABELS[i]);
    }
    return entry;
}

static class_entry *add_copied_label(const char *label, size_t length, const sensor_input *input) {
    static char label_pool[1024];
    static size_t used_bytes;
    if (used_bytes + length >= sizeof label_pool) return NULL;
    char *copy = memcpy(label_pool + used_bytes, label, length);
    used_bytes += length + 1;
    return add_entry(copy, input);
}

/* The class names in the settings, if any, replace the labels of the first task. */
static void add_initial_entries(void) {
    FOR_EACH_TASK_INPUT(input) {
        int previous_count = entry_count;
        if (input->sensor->kind == TINYML_CHANNELS) continue;
        const char *cursor = active_settings.class_names;
        while (!previous_count && *(cursor += strspn(cursor, ", "))) {
            size_t length = strcspn(cursor, ",");
            while (cursor[length - 1] == ' ') length--;
            add_copied_label(cursor, length, input);
            cursor += length;
        }
        if (entry_count > previous_count) continue;
        const tinyml_task *task = input->task;
        for (int i = 0; i < task->rule.class_count; i++) add_entry(task->labels[i], input);
        if (!task->rule.class_count) add_entry("normal", input);
    }
}

int class_list_get_length(void) {
    if (!entry_count) add_initial_entries();
    return entry_count;
}

class_entry *class_list_get_entry(int index) { return &entries[index % class_list_get_length()]; }

int class_list_get_index(const class_entry *entry) { return (int)(entry - entries); }

class_entry *class_list_find_or_add_entry(const char *label, const sensor_input *preferred_input) {
    class_entry *match = NULL;
    for (class_entry *entry = entries; entry < entries + class_list_get_length(); entry++) {
        if (strcasecmp(entry->label, label)) continue;
        if (!match || entry->input == preferred_input) match = entry;
    }
    return match ? match : add_copied_label(label, strlen(label), preferred_input);
}
