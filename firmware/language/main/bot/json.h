/* Parses JSON responses with bounded memory. They are untrusted, since anyone can write a post. */
#ifndef JSON_H
#define JSON_H

#include <stdbool.h>
#include <stddef.h>

#include "cJSON.h"

/* Buffers the next chunk of a document. An array item that is too large for RAM, or too deeply
 * nested for the stack, is replaced by {}, so that one post cannot make a whole page unreadable.
 * Returns false if the document is still too large. */
bool json_append_chunk(const char *bytes, size_t byte_count);

/* Parses and clears the buffer. Returns a document for the caller to delete, or NULL if invalid. */
cJSON *json_parse_document(void);

/* In these functions `object` may be NULL or any JSON value. A missing member gives NULL, and a
 * missing string gives "". */
const cJSON *json_get_member(const cJSON *object, const char *name);
const char *json_get_string(const cJSON *object, const char *name);

/* Copies a string member that is safe to print or to put in a header: non-empty, printable ASCII
 * with no spaces. Returns false, with `token` unchanged, if it is not or if it exceeds `capacity`
 * bytes with its terminator. */
bool json_copy_token(const cJSON *object, const char *name, char *token, size_t capacity);

#endif
