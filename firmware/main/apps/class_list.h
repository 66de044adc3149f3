/* The classes that can be recorded: those in the settings or the tasks, and any typed later. */
#ifndef CLASS_LIST_H
#define CLASS_LIST_H

#include "sensors/sensor_input.h"

typedef struct {
    const char *label;
    sensor_input *input;
    bool is_background; /* it is recorded on a timer, without waiting for an onset */
    int saved_count;    /* recordings saved since boot */
} class_entry;

int class_list_get_length(void);

/* `index` is 0 or more, and wraps at the list's length. */
class_entry *class_list_get_entry(int index);

int class_list_get_index(const class_entry *entry);

/* Returns the class called `label`, ignoring case, preferably that of `preferred_input`. If none
 * exists, adds one for that input. Returns NULL if the list is full. */
class_entry *class_list_find_or_add_entry(const char *label, const sensor_input *preferred_input);

#endif
