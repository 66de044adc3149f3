/* The bot's platform interface: Wi-Fi, the wall clock, HTTP and a persistent key-value store. This
 * component implements it for the ESP32-S3, and firmware/language/host for the host.
 *
 * Functions that return `const char *` return a static error message, or NULL on success. */
#ifndef NETWORK_H
#define NETWORK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Disconnects, and then keeps trying to connect to `ssid` (up to 32 bytes; "" for none).
 * `password` has up to 64 bytes, and is "" for an open network. */
const char *network_connect_wifi(const char *ssid, const char *password);

/* Returns why no request can be sent now, or NULL. Call it often, because it also reconnects. */
const char *network_poll_connection(void);

/* Returns Unix time in ms, which is correct while network_poll_connection() returns NULL. */
int64_t network_get_time_ms(void);

/* Checks that the bot may contact `url`, which starts with scheme://host or scheme://host:port. */
const char *network_validate_url(const char *url);

#define HTTP_TIMEOUT_MS 20000

typedef struct {
    const char *url;
    const char *authorization; /* the value of the Authorization header, or NULL */
    const char *proxy;         /* the value of the atproto-proxy header, or NULL */
    const char *body;          /* JSON or "" for POST; NULL for GET */
    void (*on_header)(const char *name, const char *value);
    bool (*on_body)(const char *bytes, size_t byte_count); /* per chunk; false aborts the request */
} http_request;

/* Blocks until the response is complete, and writes its HTTP status code to `*status`. It verifies
 * the server's certificate and does not follow redirects. */
const char *http_send_request(const http_request *request, int *status);

/* Call this before the other store functions. */
const char *store_open_backend(void);

/* Returns false unless `key` has a value of exactly `byte_count` bytes. */
bool store_read_value(const char *key, void *value, size_t byte_count);

/* The write is atomic: after a power loss, `key` has the old value or the new one. */
const char *store_write_value(const char *key, const void *value, size_t byte_count);

/* Erases every value, including superseded values that are still in flash. */
const char *store_erase_values(void);

#endif
