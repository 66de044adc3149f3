#include "mention_history.h"

#include <stdlib.h>
#include <string.h>

#include "common_macros.h"
#include "crc32.h"
#include "network.h"
#include "timestamps.h"

#define STORE_KEY "ledger"
#define MAX_REPLIES_PER_THREAD 5 /* Both limits are per author. */
#define MAX_REPLIES_PER_DAY 20
#define MAX_TIME_MS (INT64_C(1) << 48) /* later than any date with a four-digit year */

/* The layout of these two structs is the stored format. */
typedef struct {
    int64_t time_ms; /* 0 in an unused entry */
    uint32_t post_crc, author_crc, thread_crc;
} history_entry;

static struct {
    int64_t watermark_ms;
    uint32_t account_crc;
    history_entry entries[128];
} history;

#define FOR_EACH_ENTRY(entry)                    \
    for (history_entry *entry = history.entries; \
         entry < history.entries + ARRAY_LENGTH(history.entries); entry++)

static uint32_t hash_string(const char *text) { return crc32_add_bytes(0, text, strlen(text)); }

static history_entry create_entry(const post_mention *mention) {
    return (history_entry){mention->time_ms, hash_string(mention->post.uri), mention->author_crc,
                           hash_string(mention->root.uri)};
}

static bool is_valid_time(int64_t time_ms) { return 0 <= time_ms && time_ms < MAX_TIME_MS; }

static bool is_valid_history(const char *did) {
    FOR_EACH_ENTRY(entry) {
        if (!is_valid_time(entry->time_ms)) return false;
    }
    return is_valid_time(history.watermark_ms) && history.account_crc == hash_string(did);
}

const char *history_load_entries(const char *did) {
    if (store_read_value(STORE_KEY, &history, sizeof history) && is_valid_history(did)) return NULL;
    memset(&history, 0, sizeof history);
    history.account_crc = hash_string(did);
    history.watermark_ms = network_get_time_ms();
    return store_write_value(STORE_KEY, &history, sizeof history);
}

int64_t history_get_watermark_ms(void) { return history.watermark_ms; }

void history_advance_watermark(int64_t time_ms) {
    if (time_ms > history.watermark_ms) history.watermark_ms = time_ms;
}

bool history_has_mention(const post_mention *mention) {
    history_entry query = create_entry(mention);
    FOR_EACH_ENTRY(entry) {
        if (entry->post_crc == query.post_crc && entry->time_ms == query.time_ms) return true;
    }
    return mention->time_ms <= history.watermark_ms;
}

/* Skipped mentions count too, so that an author cannot reset a limit by evicting older entries. */
const char *history_check_reply_limits(const post_mention *mention) {
    history_entry query = create_entry(mention);
    int thread_reply_count = 0, day_reply_count = 0;
    FOR_EACH_ENTRY(entry) {
        if (!entry->time_ms || entry->author_crc != query.author_crc) continue;
        thread_reply_count += entry->thread_crc == query.thread_crc;
        day_reply_count += llabs(entry->time_ms - query.time_ms) < DAY_MS;
    }
    if (thread_reply_count >= MAX_REPLIES_PER_THREAD) {
        return "the author reached the reply limit of 5 per thread";
    }
    return day_reply_count >= MAX_REPLIES_PER_DAY
               ? "the author reached the reply limit of 20 per day"
               : NULL;
}

const char *history_add_mention(const post_mention *mention) {
    history_entry *oldest = history.entries;
    FOR_EACH_ENTRY(entry) {
        if (entry->time_ms < oldest->time_ms) oldest = entry;
    }
    history_advance_watermark(oldest->time_ms);
    *oldest = create_entry(mention);
    return store_write_value(STORE_KEY, &history, sizeof history);
}
