/* esp_http_server, on the loopback interface. As in ESP-IDF, one task serves up to 7 persistent
 * connections, discards the unread part of a body after the handler, and closes a connection only
 * if the handler returns an error or a receive fails.
 *
 * A fault that is named after the last segment of a path, as in send_picture, makes each such
 * response fail after its number of bytes. */
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "device.h"
#include "simulation.h"

#define MAX_SESSION_COUNT 7
#define MAX_HEADER_COUNT 8
#define MAX_HEADER_BYTES 2048
#define SOCKET_TIMEOUT_S 1 /* 5 in ESP-IDF */

static httpd_config_t server_config;
static httpd_uri_t routes[HTTP_POST + 1]; /* by method */
static char address_text[sizeof "127.0.0.1:65535"];
static struct pollfd sockets[1 + MAX_SESSION_COUNT]; /* the listener, then least recently used */
static int session_count;

static struct {
    int socket;
    char head[MAX_HEADER_BYTES + 1]; /* the request line and headers */
    size_t unread_bytes, send_limit_bytes;
    const char *status, *content_type, *headers[MAX_HEADER_COUNT][2]; /* pointers, not copies */
    int header_count;
} exchange;

const char *device_address(void) { return address_text; }

bool httpd_uri_match_wildcard(const char *pattern, const char *uri, size_t length) {
    return !strncmp(pattern, uri, strcspn(pattern, "*"));
}

esp_err_t httpd_req_get_hdr_value_str(httpd_req_t *request, const char *name, char *value,
                                      size_t capacity) {
    for (const char *line = exchange.head; (line = strchr(line, '\n')) && *++line;) {
        if (strncasecmp(line, name, strlen(name)) || line[strlen(name)] != ':') continue;
        const char *text = line + strlen(name) + 1;
        text += strspn(text, " ");
        int length = snprintf(value, capacity, "%.*s", (int)strcspn(text, "\r"), text);
        return (size_t)length < capacity ? ESP_OK : ESP_FAIL;
    }
    return ESP_FAIL;
}

/* Returns 0 if the peer has closed the connection, and a negative number after a timeout. Reads are
 * short, as they can be on a network. */
int httpd_req_recv(httpd_req_t *request, char *bytes, size_t capacity) {
    size_t length = MIN(MIN(capacity, exchange.unread_bytes), 7);
    ssize_t received_bytes = length ? recv(exchange.socket, bytes, length, 0) : 0;
    if (received_bytes > 0) exchange.unread_bytes -= (size_t)received_bytes;
    return (int)received_bytes;
}

esp_err_t httpd_resp_set_hdr(httpd_req_t *request, const char *name, const char *value) {
    assert(exchange.header_count < MAX_HEADER_COUNT);
    exchange.headers[exchange.header_count][0] = name;
    exchange.headers[exchange.header_count++][1] = value;
    return ESP_OK;
}

esp_err_t httpd_resp_set_status(httpd_req_t *request, const char *status) {
    exchange.status = status;
    return ESP_OK;
}

esp_err_t httpd_resp_set_type(httpd_req_t *request, const char *content_type) {
    exchange.content_type = content_type;
    return ESP_OK;
}

esp_err_t httpd_resp_send(httpd_req_t *request, const char *body, ssize_t body_bytes) {
    char *response;
    size_t response_bytes;
    FILE *stream = open_memstream(&response, &response_bytes);
    fprintf(stream, "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zd\r\n", exchange.status,
            exchange.content_type, body_bytes);
    for (int i = 0; i < exchange.header_count; i++) {
        fprintf(stream, "%s: %s\r\n", exchange.headers[i][0], exchange.headers[i][1]);
    }
    fputs("\r\n", stream);
    if (body) fwrite(body, 1, (size_t)body_bytes, stream);
    fclose(stream);
    size_t length = MIN(response_bytes, exchange.send_limit_bytes);
    ssize_t sent_bytes = send(exchange.socket, response, length, 0);
    free(response);
    return sent_bytes == (ssize_t)response_bytes ? ESP_OK : ESP_FAIL;
}

static bool read_head(httpd_req_t *request) {
    for (int length = 0; !strstr(exchange.head, "\r\n\r\n"); length++) {
        if (length == MAX_HEADER_BYTES) return false;
        if (recv(exchange.socket, exchange.head + length, 1, 0) != 1) return false;
    }
    char method[8], length_text[16] = "0";
    assert(sscanf(exchange.head, "%7s %512s", method, request->uri) == 2);
    request->method = strcmp(method, "POST") ? HTTP_GET : HTTP_POST;
    httpd_req_get_hdr_value_str(request, "Content-Length", length_text, sizeof length_text);
    exchange.unread_bytes = request->content_len = strtoul(length_text, NULL, 10);
    return true;
}

/* Returns whether the connection stays open. */
static bool serve_request(int socket) {
    httpd_req_t request;
    memset(&exchange, 0, sizeof exchange);
    exchange.socket = socket;
    if (!read_head(&request)) return false;

    const char *segment = strrchr(request.uri, '/') + 1;
    char fault_name[64], discarded[32];
    snprintf(fault_name, sizeof fault_name, "send_%.*s", (int)strcspn(segment, "?"), segment);
    exchange.send_limit_bytes = (size_t)fault_read_limit(fault_name);

    const httpd_uri_t *route = &routes[request.method];
    assert(server_config.uri_match_fn(route->uri, request.uri, strlen(request.uri)));
    if (route->handler(&request)) return false;
    while (httpd_req_recv(&request, discarded, sizeof discarded) > 0) continue;
    return !exchange.unread_bytes;
}

static void add_session(int socket) {
    sockets[++session_count] = (struct pollfd){socket, POLLIN, 0};
}

static int remove_session(int index) {
    int socket = sockets[index].fd;
    memmove(sockets + index, sockets + index + 1, (session_count-- - index) * sizeof *sockets);
    return socket;
}

static void accept_session(void) {
    if (session_count == MAX_SESSION_COUNT && server_config.lru_purge_enable) {
        close(remove_session(1));
    }
    if (session_count == MAX_SESSION_COUNT) return;
    const struct timeval timeout = {.tv_sec = SOCKET_TIMEOUT_S};
    int socket = accept(sockets[0].fd, NULL, NULL);
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    add_session(socket);
}

static void run_server_task(void *unused) {
    while (poll(sockets, 1 + session_count, -1) > 0) {
        for (int i = session_count; i > 0; i--) {
            if (!sockets[i].revents) continue;
            int socket = remove_session(i);
            serve_request(socket) ? add_session(socket) : (void)close(socket);
        }
        if (sockets[0].revents) accept_session();
    }
}

void httpd_bind_loopback(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert(!bind(listener, (struct sockaddr *)&address, sizeof address));
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    snprintf(address_text, sizeof address_text, "127.0.0.1:%u", ntohs(address.sin_port));
    sockets[0] = (struct pollfd){listener, POLLIN, 0};
}

esp_err_t httpd_start(httpd_handle_t *server, const httpd_config_t *config) {
    server_config = *config;
    *server = &server_config;
    return fault_get_result(__func__);
}

/* The task starts with the last route, so that a test cannot send a request too early. */
esp_err_t httpd_register_uri_handler(httpd_handle_t server, const httpd_uri_t *route) {
    routes[route->method] = *route;
    if (routes[HTTP_GET].handler && routes[HTTP_POST].handler) {
        listen(sockets[0].fd, SOMAXCONN);
        xTaskCreatePinnedToCore(run_server_task, "httpd", 0, NULL, 0, NULL, 0);
    }
    return fault_get_result(__func__);
}
