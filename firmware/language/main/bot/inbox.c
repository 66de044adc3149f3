#include "inbox.h"

#include <string.h>

#include "crc32.h"
#include "mention_history.h"
#include "reply_generator.h"
#include "session.h"
#include "timestamps.h"

#define CAPACITY 16
#define NOTIFICATIONS_PER_PAGE "20"

static post_mention mentions[CAPACITY]; /* a ring buffer, written from newest to oldest */
static int received_count, pending_count;
static char cursor[256];
static bool is_polling;

void inbox_start_poll(void) {
    received_count = pending_count = 0;
    *cursor = '\0';
    is_polling = true;
}

bool inbox_is_polling(void) { return is_polling; }

static bool parse_reference(const cJSON *json, post_reference *reference) {
    return json_copy_token(json, "uri", reference->uri, sizeof reference->uri) &&
           json_copy_token(json, "cid", reference->cid, sizeof reference->cid);
}

/* Returns false for other kinds of notification, and for posts by the bot itself. */
static bool parse_mention(const cJSON *notification, post_mention *mention) {
    const cJSON *record = json_get_member(notification, "record");
    const char *author_did = json_get_string(json_get_member(notification, "author"), "did");
    if (strcmp(json_get_string(notification, "reason"), "mention") ||
        !strcmp(author_did, session_did) || !parse_reference(notification, &mention->post)) {
        return false;
    }
    const cJSON *root = json_get_member(json_get_member(record, "reply"), "root");
    if (!parse_reference(root, &mention->root)) mention->root = mention->post;
    mention->author_crc = crc32_add_bytes(0, author_did, strlen(author_did));
    reply_build_prompt(json_get_string(record, "text"), mention->prompt, sizeof mention->prompt);
    return true;
}

/* Requests every kind of notification and not only mentions, because only the timestamp of an item
 * shows that a page has reached the watermark. */
const char *inbox_fetch_page(void) {
    const char *error = session_send_request((xrpc_request){
        .method = "app.bsky.notification.listNotifications",
        .parameters = {{"limit", NOTIFICATIONS_PER_PAGE}, {"cursor", cursor}}});
    if (error) return error;
    const cJSON *page = last_response.output;
    const cJSON *notification, *notifications = json_get_member(page, "notifications");
    if (!cJSON_IsArray(notifications)) return "malformed response: expected a notifications array";
    cJSON_ArrayForEach(notification, notifications) {
        post_mention mention = {
            .time_ms = timestamp_parse_iso(json_get_string(notification, "indexedAt"))};
        if (mention.time_ms && mention.time_ms <= history_get_watermark_ms()) is_polling = false;
        if (!parse_mention(notification, &mention) || history_has_mention(&mention)) continue;
        mentions[received_count++ % CAPACITY] = mention;
        pending_count += pending_count < CAPACITY;
    }
    if (!strcmp(cursor, json_get_string(page, "cursor")) ||
        !json_copy_token(page, "cursor", cursor, sizeof cursor)) {
        is_polling = false;
    }
    return NULL;
}

bool inbox_has_overflowed(void) { return received_count > CAPACITY; }

const post_mention *inbox_peek_mention(void) {
    int popped_count = (inbox_has_overflowed() ? CAPACITY : received_count) - pending_count;
    return pending_count ? &mentions[(received_count - 1 - popped_count) % CAPACITY] : NULL;
}

void inbox_pop_mention(void) { pending_count--; }
