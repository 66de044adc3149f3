/* Records which mentions have been processed: all up to a watermark time, and the latest 128
 * individually. A watermark alone is not enough, because the server sorts a post by when it was
 * written, however late it arrived. Times are Unix times in ms. */
#ifndef MENTION_HISTORY_H
#define MENTION_HISTORY_H

#include <stdbool.h>

#include "mention.h"

/* Loads the history of account `did`. If it is missing or corrupt, a new one starts at the current
 * time, and earlier mentions are ignored. Returns an error message, or NULL on success. */
const char *history_load_entries(const char *did);

int64_t history_get_watermark_ms(void);

/* Marks every mention up to `time_ms` as processed. To limit flash wear, this is saved only with
 * the next history_add_mention(). */
void history_advance_watermark(int64_t time_ms);

bool history_has_mention(const post_mention *mention);

/* Returns which reply limit the author has reached, or NULL. The limits end a reply loop with
 * another bot. */
const char *history_check_reply_limits(const post_mention *mention);

/* Replaces the oldest entry and saves the history. Returns an error message, or NULL on success. */
const char *history_add_mention(const post_mention *mention);

#endif
