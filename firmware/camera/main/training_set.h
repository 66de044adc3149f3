/* The objects and their examples. An object keeps its index, and so its LED, until it is removed.
 *
 * `object_index` is from 0 to MAX_OBJECTS - 1. The functions that add or rename objects return
 * a message for the user, or NULL on success. */
#ifndef TRAINING_SET_H
#define TRAINING_SET_H

#include "learner/classifier.h"

#define MAX_OBJECTS 8
#define MAX_EXAMPLES 30   /* per object */
#define MAX_NAME_BYTES 48 /* of UTF-8 */

/* Call this once, first. Returns false if the flash cannot be read. Otherwise the set is usable,
 * and `*warning` says what could not be loaded, or is NULL. */
bool training_set_load_objects(const char **warning);
bool training_set_save_objects(void);

const char *training_set_get_name(int object_index); /* "" if the index is unused */
int training_set_get_example_count(int object_index);
learner_prediction training_set_classify_features(const learner_features *features);

/* Returns a number that distinguishes an object from the earlier ones at its index. It is not
 * saved, and differs after a restart. */
uint32_t training_set_get_key(int object_index);

/* The grid classifier is the baseline. The default is the histogram classifier. */
bool training_set_uses_grid(void);
void training_set_select_classifier(bool use_grid);

const char *training_set_add_object(const char *name);
const char *training_set_rename_object(int object_index, const char *name);
void training_set_remove_object(int object_index);

/* If the object already has MAX_EXAMPLES, its oldest example is removed. */
void training_set_add_example(int object_index, const learner_example *example);
void training_set_remove_last_example(int object_index);

#endif
