#include "reply_record.h"

#include <string.h>

#include "crc32.h"
#include "network.h"
#include "session.h"
#include "timestamps.h"

#define POST_COLLECTION "app.bsky.feed.post"

/* A post's key is a TID: 13 base-32 digits, of which the first 9 give the time to about 1 ms. */
enum { TID_LENGTH = 13, TID_TIME_LENGTH = 9 };
static const char TID_ALPHABET[] = "234567abcdefghijklmnopqrstuvwxyz";

static bool is_tid(const char *key) {
    return strspn(key, TID_ALPHABET) == TID_LENGTH && !key[TID_LENGTH] && *key <= 'j';
}

/* The key is the time in the mention's key, so that replies sort by age, then a CRC of its URI. */
static const char *derive_record_key(const post_mention *mention) {
    static char key[TID_LENGTH + 1];
    const char *uri = mention->post.uri, *slash = strrchr(uri, '/');
    uint32_t crc = crc32_add_bytes(0, uri, strlen(uri));
    for (int i = TID_LENGTH - 1; i >= 0; i--, crc /= 32) key[i] = TID_ALPHABET[crc % 32];
    if (slash && is_tid(slash + 1)) memcpy(key, slash + 1, TID_TIME_LENGTH);
    return key;
}

const char *reply_find_record(const post_mention *mention, bool *exists) {
    const char *error =
        session_send_request((xrpc_request){.method = "com.atproto.repo.getRecord",
                                            .parameters = {{"repo", session_did},
                                                           {"collection", POST_COLLECTION},
                                                           {"rkey", derive_record_key(mention)}}});
    *exists = !error;
    return xrpc_has_error("RecordNotFound") ? NULL : error;
}

static bool add_string(cJSON *object, const char *name, const char *value) {
    return cJSON_AddStringToObject(object, name, value);
}

static bool add_reference(cJSON *reply, const char *name, const post_reference *reference) {
    cJSON *object = cJSON_AddObjectToObject(reply, name);
    return add_string(object, "uri", reference->uri) && add_string(object, "cid", reference->cid);
}

const char *reply_create_record(const post_mention *mention, const char *text) {
    cJSON *input = cJSON_CreateObject(), *record = cJSON_AddObjectToObject(input, "record");
    cJSON *reply = cJSON_AddObjectToObject(record, "reply");
    if (add_string(input, "repo", session_did) &&
        add_string(input, "collection", POST_COLLECTION) &&
        add_string(input, "rkey", derive_record_key(mention)) &&
        add_string(record, "$type", POST_COLLECTION) && add_string(record, "text", text) &&
        add_string(record, "createdAt", timestamp_format_iso(network_get_time_ms())) &&
        add_reference(reply, "root", &mention->root) &&
        add_reference(reply, "parent", &mention->post)) {
        return session_send_request((xrpc_request){
            .method = "com.atproto.repo.createRecord", .is_procedure = true, .input = input});
    }
    cJSON_Delete(input);
    return "out of memory for the reply's record";
}
