/* HTTP through libcurl. It contacts only the configured server: no proxy and no redirects. */
#include "network.h"

#include <curl/curl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "bot_options.h"
#include "host_board.h"

const char *network_connect_wifi(const char *ssid, const char *password) {
    (void)ssid, (void)password;
    return NULL;
}

const char *network_poll_connection(void) { return NULL; }

int64_t network_get_time_ms(void) {
    struct timespec now;
    if (bot_options.epoch_s) return (int64_t)(1000 * bot_options.epoch_s) + host_clock_ms;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static bool has_prefix(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}

const char *network_validate_url(const char *url) {
    if (has_prefix(url, "http://127.0.0.1:") || has_prefix(url, "https://127.0.0.1:")) return NULL;
    if (bot_options.epoch_s) {
        return "with --epoch the server must be 127.0.0.1:PORT: a simulated clock floods a server";
    }
    return has_prefix(url, "https://") ? NULL : "the server URL must start with https://";
}

static size_t on_header(char *bytes, size_t item_size, size_t item_count, void *request) {
    char line[200], name[sizeof line], value[sizeof line];
    snprintf(line, sizeof line, "%.*s", (int)(item_size * item_count), bytes);
    if (sscanf(line, "%[^:]: %[^\r\n]", name, value) == 2) {
        ((const http_request *)request)->on_header(name, value);
    }
    return item_count;
}

static size_t on_body(char *bytes, size_t item_size, size_t item_count, void *request) {
    return ((const http_request *)request)->on_body(bytes, item_size * item_count) ? item_count : 0;
}

static struct curl_slist *build_headers(const http_request *request) {
    char line[2048];
    bool has_json = request->body && *request->body;
    struct curl_slist *headers =
        curl_slist_append(NULL, has_json ? "Content-Type: application/json" : "Content-Type:");
    if (request->authorization) {
        snprintf(line, sizeof line, "Authorization: %s", request->authorization);
        headers = curl_slist_append(headers, line);
    }
    if (request->proxy) {
        snprintf(line, sizeof line, "atproto-proxy: %s", request->proxy);
        headers = curl_slist_append(headers, line);
    }
    if (bot_options.epoch_s) { /* A mock server synchronizes its clock with this header. */
        snprintf(line, sizeof line, "Simulated-Time: %lld", (long long)network_get_time_ms());
        headers = curl_slist_append(headers, line);
    }
    return headers;
}

const char *http_send_request(const http_request *request, int *status) {
    const char *error = network_validate_url(request->url);
    CURL *curl = error ? NULL : curl_easy_init();
    if (!curl) return error ? error : "cannot initialize libcurl";
    struct curl_slist *headers = build_headers(request);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)HTTP_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, request);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, request);
    if (request->body) curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    if (bot_options.ca_bundle_path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, bot_options.ca_bundle_path);
    }

    long response_code = 0;
    CURLcode result = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response_code);
    *status = (int)response_code;
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    if (result == CURLE_WRITE_ERROR) return "the response body is too large";
    return result == CURLE_OK ? NULL : curl_easy_strerror(result);
}
