#include "json.h"

#include <stdlib.h>
#include <string.h>

#define ITEM_DEPTH 2 /* as in {"notifications": [ITEM, ITEM]} */
#define MAX_DEPTH 20

/* A cost estimates cJSON's RAM use in bytes: 1 per input byte, and VALUE_COST per value. */
#define VALUE_COST 48
#define MAX_ITEM_COST (40 << 10)
#define MAX_DOCUMENT_COST (25 * MAX_ITEM_COST)

static struct {
    char *text;
    size_t length, capacity, cost;
    size_t item_offset, item_cost;
    int depth;
    bool in_string, is_escaped, is_skipping_item;
} document;

static bool append_byte(char byte) {
    if (document.length == document.capacity) {
        char *resized = realloc(document.text, document.capacity + MAX_ITEM_COST);
        if (!resized) return false;
        document.text = resized;
        document.capacity += MAX_ITEM_COST;
    }
    document.text[document.length++] = byte;
    return true;
}

/* Tracks strings and nesting depth, and returns the cost of `byte`. */
static size_t scan_byte(char byte) {
    if (document.in_string) {
        document.in_string = document.is_escaped || byte != '"';
        document.is_escaped = !document.is_escaped && byte == '\\';
        return 1;
    }
    bool is_opening = byte == '{' || byte == '[';
    document.in_string = byte == '"';
    document.depth += is_opening - (byte == '}' || byte == ']');
    return is_opening || byte == ',' ? VALUE_COST : 1;
}

static bool consume_byte(char byte) {
    if (document.depth <= ITEM_DEPTH) {
        document.cost += document.item_cost;
        document.item_offset = document.length;
        document.item_cost = 0;
    }
    size_t cost = scan_byte(byte);
    if (!document.is_skipping_item) {
        document.item_cost += cost;
        document.is_skipping_item =
            document.item_cost > MAX_ITEM_COST || document.depth > MAX_DEPTH;
    }
    if (!document.is_skipping_item) return document.cost <= MAX_DOCUMENT_COST && append_byte(byte);
    if (document.depth > ITEM_DEPTH) return true;
    document.is_skipping_item = false;
    document.length = document.item_offset;
    document.item_cost = VALUE_COST;
    return append_byte('{') && append_byte('}');
}

bool json_append_chunk(const char *bytes, size_t byte_count) {
    while (byte_count && consume_byte(*bytes++)) byte_count--;
    return !byte_count;
}

cJSON *json_parse_document(void) {
    cJSON *json = append_byte('\0') ? cJSON_Parse(document.text) : NULL;
    free(document.text);
    memset(&document, 0, sizeof document);
    return json;
}

const cJSON *json_get_member(const cJSON *object, const char *name) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const char *json_get_string(const cJSON *object, const char *name) {
    const cJSON *member = json_get_member(object, name);
    return cJSON_IsString(member) ? member->valuestring : "";
}

bool json_copy_token(const cJSON *object, const char *name, char *token, size_t capacity) {
    const char *text = json_get_string(object, name), *end = text;
    while (*end > ' ' && *end <= '~') end++;
    if (*end || end == text || (size_t)(end - text) >= capacity) return false;
    strcpy(token, text);
    return true;
}
