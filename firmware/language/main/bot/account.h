/* The bot's settings and session state. They are one value in the store, so that a power loss
 * cannot pair a token with another server. None of it is ever printed, not even in an error.
 *
 * Functions that return `const char *` return an error message, or NULL on success. */
#ifndef ACCOUNT_H
#define ACCOUNT_H

#include <stdbool.h>
#include <stdint.h>

#define DID_BYTES 280
#define ORIGIN_BYTES 280
#define TOKEN_BYTES 1024

/* This layout is the stored format: a change discards the settings of existing boards. */
typedef struct {
    char wifi_ssid[33], wifi_password[65];
    char server_url[ORIGIN_BYTES], handle[256], password[20];
    char refresh_token[TOKEN_BYTES];
    int64_t last_login_ms; /* Unix time of the last login attempt */
    int64_t retry_time_ms; /* Unix time before which the server asked for no requests */
} account_record;

extern account_record account;

/* Opens the store, reads `account` and connects to its Wi-Fi network. */
const char *account_load_record(void);
const char *account_save_record(void);

/* Returns a prompt for the first setting that is missing, or NULL if all are set. */
const char *account_get_setup_prompt(void);

/* Copies `url` without a trailing slash. Returns whether it has a scheme, a host and no path. */
bool account_parse_origin(char origin[ORIGIN_BYTES], const char *url);

/* Console command handlers. Each validates its argument and then saves the record. */
const char *account_set_wifi_ssid(const char *ssid);
const char *account_set_wifi_password(const char *password);
const char *account_set_server(const char *url);
const char *account_set_handle(const char *handle);
const char *account_set_password(const char *password);

/* Erases the whole store and disconnects from Wi-Fi. */
const char *account_erase_store(void);

#endif
