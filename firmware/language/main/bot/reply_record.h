/* A reply's record in the bot's repository. The record key is derived from the mention, and a
 * repository holds one record per key, so a power loss or a lost response cannot post twice.
 *
 * Both functions send one request, and return an error message or NULL on success. */
#ifndef REPLY_RECORD_H
#define REPLY_RECORD_H

#include <stdbool.h>

#include "mention.h"

/* On success, `*exists` is whether a reply to `mention` is in the repository. */
const char *reply_find_record(const post_mention *mention, bool *exists);

/* `text` is UTF-8, with at most 300 graphemes and 3,000 bytes. */
const char *reply_create_record(const post_mention *mention, const char *text);

#endif
