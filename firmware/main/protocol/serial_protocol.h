/* Requests from a program on the host. The client is pipeline/device/serial_protocol.py.
 *
 *     @NUMBER NAME ARGUMENT CRC       the request
 *     @NUMBER ok BASE64 CRC           its response on success
 *     @NUMBER error MESSAGE CRC       its response on failure
 *
 * CRC is the CRC-32 of the line up to its last space, in 8 hex digits. A repeated request gets the
 * cached response and is not executed again, so the host may resend any request after a timeout.
 *
 * Adding a request does not change the version: older firmware responds "unknown request". */
#ifndef SERIAL_PROTOCOL_H
#define SERIAL_PROTOCOL_H

#include <stddef.h>

#include "console.h"

#define PROTOCOL_VERSION 1
#define PROTOCOL_MAX_PAYLOAD_BYTES 1440 /* in one line, before base64 encoding */

/* Validates `line`, which starts with '@', and calls the matching entry of `handlers`. Returns an
 * error message if the CRC is missing or wrong, and otherwise NULL.
 *
 * A handler returns an error message, which is sent as the response, or NULL if it has called
 * protocol_send_response() or will do so later. Requests that arrive meanwhile are ignored. */
const char *protocol_handle_request(char *line, const console_command *handlers);

/* Responds to the pending request with `error`, or if that is NULL with `payload`, of at most
 * PROTOCOL_MAX_PAYLOAD_BYTES. */
void protocol_send_response(const char *error, const void *payload, size_t payload_bytes);

/* Responds with the protocol version, then a line for every task: its name, and the three golden
 * checksums that identify its model. */
const char *protocol_handle_hello(const char *unused);

#endif
