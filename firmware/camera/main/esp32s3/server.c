/* Connects ESP-IDF's HTTP server to web.c. The server has one task, so requests are sequential. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "esp_http_server.h"
#include "platform.h"

#define STACK_BYTES 12288 /* for a request, its response, and the JPEG encoder or the learner */

static void read_header(httpd_req_t *http, const char *name, char value[WEB_MAX_FIELD_BYTES + 1]) {
    if (httpd_req_get_hdr_value_str(http, name, value, WEB_MAX_FIELD_BYTES + 1)) *value = '\0';
}

/* Receives the whole body, so that a truncated request is never applied, and keeps its start. */
static bool read_body(httpd_req_t *http, web_request *request) {
    char chunk[64];
    for (size_t remaining_bytes = http->content_len; remaining_bytes;) {
        int received_bytes = httpd_req_recv(http, chunk, sizeof chunk);
        if (received_bytes <= 0) return false;
        size_t kept_bytes = MIN((size_t)received_bytes, WEB_MAX_FIELD_BYTES - request->body_bytes);
        memcpy(request->body + request->body_bytes, chunk, kept_bytes);
        request->body_bytes += kept_bytes;
        remaining_bytes -= (size_t)received_bytes;
    }
    return true;
}

static esp_err_t send_image(httpd_req_t *http) {
    uint8_t *jpeg = NULL;
    uint32_t frame_id = 0;
    size_t length = camera_capture_jpeg(&jpeg, &frame_id);
    char frame_id_text[sizeof "4294967295"]; /* must outlive httpd_resp_send() */
    snprintf(frame_id_text, sizeof frame_id_text, "%lu", (unsigned long)frame_id);
    if (length) httpd_resp_set_hdr(http, WEB_FRAME_ID_HEADER, frame_id_text);
    httpd_resp_set_status(http, length ? HTTPD_200 : "503 Service Unavailable");
    httpd_resp_set_type(http, "image/jpeg");
    esp_err_t error = httpd_resp_send(http, (const char *)jpeg, (ssize_t)length);
    free(jpeg);
    return error;
}

/* Returning an error closes the connection. */
static esp_err_t handle_request(httpd_req_t *http) {
    web_request request = {.is_post = http->method == HTTP_POST, .path = http->uri};
    read_header(http, "Host", request.host);
    read_header(http, "Origin", request.origin);
    if (!read_body(http, &request)) return ESP_FAIL;

    web_response response;
    platform_handle_request(&request, &response);
    for (int i = 0; i < WEB_HEADER_COUNT; i++) {
        httpd_resp_set_hdr(http, WEB_HEADERS[i][0], WEB_HEADERS[i][1]);
    }
    if (!response.body) return send_image(http);
    httpd_resp_set_status(http, response.status);
    httpd_resp_set_type(http, response.content_type);
    return httpd_resp_sendstr(http, response.body);
}

esp_err_t server_start_task(void) {
    httpd_config_t config = HTTPD_DEFAULT_CONFIG();
    config.stack_size = STACK_BYTES;
    config.core_id = 0;
    config.lru_purge_enable = true; /* Phones disconnect without closing their sockets. */
    config.uri_match_fn = httpd_uri_match_wildcard;

    const httpd_uri_t get = {.uri = "/*", .method = HTTP_GET, .handler = handle_request};
    const httpd_uri_t post = {.uri = "/*", .method = HTTP_POST, .handler = handle_request};
    httpd_handle_t server;
    esp_err_t error = httpd_start(&server, &config);
    if (!error) error = httpd_register_uri_handler(server, &get);
    return error ? error : httpd_register_uri_handler(server, &post);
}
