/* A minimal HTTP server on the loopback interface, with one thread per request. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "platform.h"
#include "web.h"

#define SOCKET_TIMEOUT_S 5
#define MAX_LINE_BYTES 1024
#define FIELD "%255" /* the scanf() width for WEB_MAX_FIELD_BYTES */

static int listener;
static char server_address[sizeof "127.0.0.1:65535"];

const char *device_address(void) { return server_address; }

/* The rest of a longer line is discarded, so that it cannot be parsed as another header. */
static bool read_line(FILE *stream, char line[MAX_LINE_BYTES + 1]) {
    int length = 0, byte;
    while ((byte = getc(stream)) != EOF && byte != '\n') {
        if (length < MAX_LINE_BYTES) line[length++] = (char)byte;
    }
    line[length] = '\0';
    return byte != EOF;
}

static bool read_request(FILE *stream, web_request *request, char path[WEB_MAX_FIELD_BYTES + 1]) {
    char line[MAX_LINE_BYTES + 1], method[WEB_MAX_FIELD_BYTES + 1];
    if (!read_line(stream, line) || sscanf(line, FIELD "s " FIELD "s", method, path) != 2) {
        return false;
    }
    request->is_post = !strcmp(method, "POST");
    if (!request->is_post && strcmp(method, "GET")) return false;

    unsigned long remaining_bytes = 0;
    while (read_line(stream, line) && strcmp(line, "\r")) {
        char name[WEB_MAX_FIELD_BYTES + 1], value[WEB_MAX_FIELD_BYTES + 1];
        if (sscanf(line, FIELD "[^:]: " FIELD "[^\r]", name, value) != 2) continue;
        if (!strcasecmp(name, "Host")) strcpy(request->host, value);
        if (!strcasecmp(name, "Origin")) strcpy(request->origin, value);
        if (!strcasecmp(name, "Content-Length")) remaining_bytes = strtoul(value, NULL, 10);
    }
    for (int byte; remaining_bytes && (byte = getc(stream)) != EOF; remaining_bytes--) {
        if (request->body_bytes == WEB_MAX_FIELD_BYTES) continue;
        request->body[request->body_bytes++] = (char)byte;
    }
    return !feof(stream) && !ferror(stream);
}

/* `frame_id` is NULL unless `body` is an image. */
static void send_response(int connection, const char *status, const char *content_type,
                          const void *body, size_t body_bytes, const uint32_t *frame_id) {
    dprintf(connection, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n", status,
            content_type, body_bytes);
    for (int i = 0; i < WEB_HEADER_COUNT; i++) {
        dprintf(connection, "%s: %s\r\n", WEB_HEADERS[i][0], WEB_HEADERS[i][1]);
    }
    if (frame_id) dprintf(connection, WEB_FRAME_ID_HEADER ": %lu\r\n", (unsigned long)*frame_id);
    dprintf(connection, "Connection: close\r\n\r\n");
    send(connection, body, body_bytes, 0);
}

static void handle_request(int connection, const web_request *request) {
    web_response response;
    uint8_t bmp[BMP_BYTES];
    uint32_t frame_id;
    pthread_mutex_lock(&app_mutex);
    web_handle_request(request, &response);
    bool has_image = !response.body && camera_capture_bmp(bmp, &frame_id);
    pthread_mutex_unlock(&app_mutex);

    if (response.body) {
        send_response(connection, response.status, response.content_type, response.body,
                      strlen(response.body), NULL);
    } else if (has_image) {
        send_response(connection, response.status, "image/bmp", bmp, sizeof bmp, &frame_id);
    } else {
        send_response(connection, "503 Service Unavailable", "image/bmp", "", 0, NULL);
    }
}

static void *serve_connection(void *stream) {
    char path[WEB_MAX_FIELD_BYTES + 1];
    web_request request = {.path = path};
    if (read_request(stream, &request, path)) handle_request(fileno(stream), &request);
    fclose(stream);
    return NULL;
}

static bool start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    return !pthread_create(&thread, NULL, function, argument) && !pthread_detach(thread);
}

static void *accept_connections(void *unused) {
    const struct timeval timeout = {.tv_sec = SOCKET_TIMEOUT_S};
    for (;;) {
        int connection = accept(listener, NULL, NULL);
        if (connection < 0) continue;
        setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
        FILE *stream = fdopen(connection, "r");
        if (!stream) close(connection);
        if (stream && !start_thread(serve_connection, stream)) fclose(stream);
    }
    return unused;
}

/* The host creates no access point. */
const char *device_serve(const char *ssid, const char *password) {
    (void)ssid, (void)password;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)options.port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t address_bytes = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, address_bytes) || listen(listener, SOMAXCONN) ||
        getsockname(listener, (struct sockaddr *)&address, &address_bytes)) {
        return "--port is in use or not permitted; choose another port, or omit the option";
    }
    snprintf(server_address, sizeof server_address, "127.0.0.1:%u", ntohs(address.sin_port));
    return start_thread(accept_connections, NULL) ? NULL : "cannot start the HTTP server";
}
