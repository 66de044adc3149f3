/* HTTPS with one connection per request, verified against ESP-IDF's root certificate bundle. */
#include <stdbool.h>
#include <string.h>

#include "esp_crt_bundle.h"
#include "esp_http_client.h"
#include "network.h"
#include "sdkconfig.h"

#if !CONFIG_MBEDTLS_HAVE_TIME_DATE
#error "Set CONFIG_MBEDTLS_HAVE_TIME_DATE to reject expired certificates; see sdkconfig.defaults."
#endif

#define MAX_HEADER_BYTES 2048 /* The longest header line holds a token. */

const char *network_validate_url(const char *url) {
    return strncmp(url, "https://", 8) ? "the server URL must start with https://" : NULL;
}

static esp_err_t on_event(esp_http_client_event_t *event) {
    const http_request *request = event->user_data;
    if (event->event_id == HTTP_EVENT_ON_HEADER) {
        request->on_header(event->header_key, event->header_value);
    }
    return ESP_OK;
}

static bool set_headers(esp_http_client_handle_t client, const http_request *request) {
    if (request->body && *request->body &&
        esp_http_client_set_header(client, "Content-Type", "application/json")) {
        return false;
    }
    if (request->proxy && esp_http_client_set_header(client, "atproto-proxy", request->proxy)) {
        return false;
    }
    return !request->authorization ||
           !esp_http_client_set_header(client, "Authorization", request->authorization);
}

/* Avoids esp_http_client_perform(), which would send the token to a redirect's target and treats
 * status 401 as a client error. */
static const char *perform_request(esp_http_client_handle_t client, const http_request *request) {
    char chunk[512];
    int body_bytes = request->body ? strlen(request->body) : 0, chunk_bytes;
    if (!set_headers(client, request)) return "out of memory for the request headers";
    if (esp_http_client_open(client, body_bytes)) {
        return "cannot connect: the server is unreachable or its certificate is not trusted";
    }
    if ((body_bytes && esp_http_client_write(client, request->body, body_bytes) != body_bytes) ||
        esp_http_client_fetch_headers(client) < 0) {
        return "no response from the server";
    }
    while ((chunk_bytes = esp_http_client_read(client, chunk, sizeof chunk)) > 0) {
        if (!request->on_body(chunk, chunk_bytes)) return "the response body is too large";
    }
    return chunk_bytes < 0 ? "the response body is truncated" : NULL;
}

const char *http_send_request(const http_request *request, int *status) {
    const char *error = network_validate_url(request->url);
    if (error) return error;
    esp_http_client_handle_t client = esp_http_client_init(&(esp_http_client_config_t){
        .url = request->url,
        .method = request->body ? HTTP_METHOD_POST : HTTP_METHOD_GET,
        .crt_bundle_attach = esp_crt_bundle_attach,
        .timeout_ms = HTTP_TIMEOUT_MS,
        .buffer_size_tx = MAX_HEADER_BYTES,
        .event_handler = on_event,
        .user_data = (void *)request,
    });
    if (!client) return "out of memory for the HTTP client";
    error = perform_request(client, request);
    *status = esp_http_client_get_status_code(client);
    esp_http_client_cleanup(client);
    return error;
}
