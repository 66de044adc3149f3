/* The input is a page of notifications, then a NUL byte and the stored mention history. Parsing in
 * chunks must match cJSON on the whole page, and each mention must be safe to send in a reply and
 * must be processed once. */
#include "fuzz.h"
#include "inbox.h"
#include "mention_history.h"
#include "model_loader.h"
#include "network.h"
#include "session.h"
#include "timestamps.h"

/* Within these limits, no item of a page is large enough or deep enough to be replaced by {}. */
#define MAX_COMPARED_BYTES 800
#define MAX_COMPARED_BRACKETS 20

char session_did[DID_BYTES] = "did:plc:bot";
xrpc_response last_response;
language_generator *model_generator;
static const char *page, *stored_history;
static size_t stored_bytes;

uint32_t board_random(void) { return 0; }

int64_t network_get_time_ms(void) { return timestamp_parse_iso("2026-01-01T00:00:00Z"); }

const char *store_write_value(const char *key, const void *value, size_t byte_count) {
    return (void)key, (void)value, (void)byte_count, NULL;
}

bool store_read_value(const char *key, void *value, size_t byte_count) {
    return (void)key, byte_count <= stored_bytes && memcpy(value, stored_history, byte_count);
}

const char *session_send_request(xrpc_request request) {
    (void)request;
    size_t page_bytes = strlen(page);
    for (size_t offset = 0, chunk_bytes; offset < page_bytes; offset += chunk_bytes) {
        chunk_bytes = page_bytes - offset < 7 ? page_bytes - offset : 7;
        if (!json_append_chunk(page + offset, chunk_bytes)) break;
    }
    last_response.output = json_parse_document();
    return NULL;
}

/* Compares serialized text, because cJSON_Compare() finds a document with an infinite number or a
 * duplicate key unequal to itself. */
static void compare_with_cjson(void) {
    int bracket_count = 0;
    for (const char *byte = page; *byte; byte++) bracket_count += *byte == '[' || *byte == '{';
    if (strlen(page) > MAX_COMPARED_BYTES || bracket_count > MAX_COMPARED_BRACKETS) return;
    cJSON *reference = cJSON_Parse(page);
    char *expected = cJSON_PrintUnformatted(reference);
    char *actual = cJSON_PrintUnformatted(last_response.output);
    assert(reference ? actual && !strcmp(actual, expected) : !actual);
    free(expected), free(actual), cJSON_Delete(reference);
}

static bool is_ascii_token(const char *text) {
    const char *end = text;
    while (*end > ' ' && *end <= '~') end++;
    return end != text && !*end;
}

static void process_mention(const post_mention *mention) {
    assert(is_ascii_token(mention->post.uri) && is_ascii_token(mention->post.cid));
    assert(is_ascii_token(mention->root.uri) && is_ascii_token(mention->root.cid));
    const char *prompt = mention->prompt;
    size_t length = strlen(prompt);
    assert(length < sizeof mention->prompt && *prompt != '@' && !strstr(prompt, " @"));
    assert(!length || strcspn(prompt, "\t\r\n") == length - 1);
    assert(mention->time_ms > 0);
    history_check_reply_limits(mention);
    history_add_mention(mention);
    assert(history_has_mention(mention));
}

bool fuzz_test_input(char *bytes, size_t byte_count) {
    page = bytes, stored_history = bytes + strlen(page) + 1;
    stored_bytes = strlen(page) < byte_count ? byte_count - strlen(page) - 1 : 0;
    timestamp_parse_http(page);
    history_load_entries(session_did);
    inbox_start_poll();
    inbox_fetch_page();
    compare_with_cjson();
    cJSON_Delete(last_response.output);
    bool is_accepted = inbox_peek_mention();
    for (; inbox_peek_mention(); inbox_pop_mention()) process_mention(inbox_peek_mention());
    return is_accepted;
}
