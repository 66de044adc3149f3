#include "protocol/serial_protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base64.h"
#include "crc32.h"
#include "sensors/sensor_input.h"

#define CRC_ERROR "damaged" /* a protocol token: the client resends on "refused: damaged" */

static uint32_t last_request_crc;
static unsigned long request_number;
static bool is_response_pending;
static char response[BOARD_LONGEST_LINE];

void protocol_send_response(const char *error, const void *payload, size_t payload_bytes) {
    size_t length = (size_t)(error ? sprintf(response, "@%lu error %.400s", request_number, error)
                                   : sprintf(response, "@%lu ok ", request_number));
    if (!error) length += base64_encode_bytes(payload, payload_bytes, response + length);
    sprintf(response + length, " %08lx\n", (unsigned long)crc32_add_bytes(0, response, length));
    board_send(response, strlen(response));
    is_response_pending = false;
}

const char *protocol_handle_hello(const char *unused) {
    char text[400];
    int length = sprintf(text, "%d\n", PROTOCOL_VERSION);
    (void)unused;
    FOR_EACH_TASK_INPUT(input) {
        const uint32_t *checksums = input->task->golden_checksums;
        length += sprintf(text + length, "%.100s %lu %lu %lu\n", input->task->name,
                          (unsigned long)checksums[0], (unsigned long)checksums[1],
                          (unsigned long)checksums[2]);
    }
    protocol_send_response(NULL, text, (size_t)length);
    return NULL;
}

const char *protocol_handle_request(char *line, const console_command *handlers) {
    char *suffix = strrchr(line, ' ');
    if (!suffix || strlen(suffix) != 9 || strspn(suffix + 1, "0123456789abcdef") != 8) {
        return CRC_ERROR;
    }
    uint32_t crc = crc32_add_bytes(0, line, (size_t)(suffix - line));
    if (crc != strtoul(suffix + 1, NULL, 16)) return CRC_ERROR;
    if (is_response_pending) return NULL;
    if (*response && crc == last_request_crc) {
        board_send(response, strlen(response));
        return NULL;
    }
    *suffix = '\0';
    char *name = console_split_word(line), *argument = console_split_word(name);
    const console_command *request = console_find_command(handlers, name);
    request_number = strtoul(line + 1, NULL, 10);
    last_request_crc = crc;
    is_response_pending = true;
    const char *error = request ? request->handler(argument) : "unknown request";
    if (error) protocol_send_response(error, NULL, 0);
    return NULL;
}
