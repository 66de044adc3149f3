/* The queue of mentions that await a reply, oldest first.
 *
 * The server lists the newest notifications first. A poll therefore reads every page back to the
 * history's watermark, and keeps the oldest mentions that fit. The next poll finds the others. */
#ifndef INBOX_H
#define INBOX_H

#include <stdbool.h>

#include "mention.h"

/* Empties the queue. Then call inbox_fetch_page() for as long as inbox_is_polling(). */
void inbox_start_poll(void);
bool inbox_is_polling(void);

/* Sends one request. Returns an error message, or NULL on success. */
const char *inbox_fetch_page(void);

/* Call these after the poll has ended. inbox_peek_mention() returns NULL if the queue is empty. */
const post_mention *inbox_peek_mention(void);
void inbox_pop_mention(void);
bool inbox_has_overflowed(void);

#endif
