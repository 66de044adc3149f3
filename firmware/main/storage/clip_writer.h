/* Saves clips to the SD card. A file gets its name only after it has been read back and verified,
 * and never replaces another file. */
#ifndef CLIP_WRITER_H
#define CLIP_WRITER_H

#include "storage/clip.h"

/* Both queue a copy of `clip`. If the queue is full, they call `on_complete` with an error
 * immediately. Saving assigns the number. To delete a clip, pass the request that saved it. */
void clip_save_file(clip_request *clip);
void clip_delete_file(const clip_request *clip);

#endif
