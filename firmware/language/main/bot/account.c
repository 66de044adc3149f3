#include "account.h"

#include <string.h>

#include "console.h"
#include "network.h"

#define STORE_KEY "account"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

account_record account;

static const char *connect_wifi(void) {
    return network_connect_wifi(account.wifi_ssid, account.wifi_password);
}

const char *account_load_record(void) {
    const char *error = store_open_backend();
    if (error) return error;
    if (!store_read_value(STORE_KEY, &account, sizeof account)) memset(&account, 0, sizeof account);
    /* A Wi-Fi error is not fatal, so that the user can correct the settings. */
    if ((error = connect_wifi())) console_print_line("warning: %s", error);
    return NULL;
}

const char *account_save_record(void) {
    return store_write_value(STORE_KEY, &account, sizeof account);
}

const char *account_get_setup_prompt(void) {
    return !*account.server_url ? "type: server https://HOST"
           : !*account.handle   ? "type: handle NAME"
           : !*account.password ? "type: password APP-PASSWORD"
                                : NULL;
}

/* Replaces `account` only if `record` could be saved. */
static const char *commit_record(const account_record *record) {
    const char *error = store_write_value(STORE_KEY, record, sizeof *record);
    if (error) return error;
    account = *record;
    console_print_line("saved");
    return NULL;
}

/* Returns a copy of `account` with no session, whose next login is not delayed. */
static account_record copy_without_session(void) {
    account_record record = account;
    memset(record.refresh_token, 0, sizeof record.refresh_token);
    record.last_login_ms = 0;
    return record;
}

/* Copies `text` if it is one word of `allowed` characters that fits in `capacity` bytes. The rest
 * of `word` is zeroed, so that nothing remains of a longer previous value. */
static bool copy_word(char *word, size_t capacity, const char *text, const char *allowed) {
    text += strspn(text, " ");
    size_t length = strspn(text, allowed);
    if (!length || length >= capacity || text[length + strspn(text + length, " ")]) return false;
    memcpy(memset(word, 0, capacity), text, length);
    return true;
}

const char *account_set_wifi_ssid(const char *ssid) {
    account_record record = account;
    if (!*ssid || strlen(ssid) >= sizeof record.wifi_ssid) {
        return "the Wi-Fi SSID must have 1 to 32 bytes";
    }
    strncpy(record.wifi_ssid, ssid, sizeof record.wifi_ssid - 1);
    const char *error = commit_record(&record);
    return error ? error : connect_wifi();
}

const char *account_set_wifi_password(const char *password) {
    account_record record = account;
    if (*password && (strlen(password) < 8 || strlen(password) >= sizeof record.wifi_password)) {
        return "wifi-password must have 8 to 64 bytes, or be empty for an open network";
    }
    strncpy(record.wifi_password, password, sizeof record.wifi_password - 1);
    const char *error = commit_record(&record);
    return error ? error : connect_wifi();
}

bool account_parse_origin(char origin[ORIGIN_BYTES], const char *url) {
    if (!copy_word(origin, ORIGIN_BYTES, url, ALPHANUMERIC ".-:/")) return false;
    char *host = strstr(origin, "://"), *slash = host ? strchr(host += 3, '/') : NULL;
    if (slash && !slash[1]) *slash = '\0';
    return host && *host && !strchr(host, '/');
}

const char *account_set_server(const char *url) {
    account_record record = copy_without_session();
    if (!account_parse_origin(record.server_url, url)) {
        return "server must be https://HOST or https://HOST:PORT";
    }
    const char *error = network_validate_url(record.server_url);
    if (error) return error;
    if (*account.server_url && strcmp(account.server_url, record.server_url)) {
        /* The password and the rate limit belong to the previous server. */
        memset(record.password, 0, sizeof record.password);
        record.retry_time_ms = 0;
    }
    return commit_record(&record);
}

const char *account_set_handle(const char *handle) {
    account_record record = copy_without_session();
    handle += strspn(handle, " @");
    if (!copy_word(record.handle, sizeof record.handle, handle, ALPHANUMERIC ".-") ||
        !strchr(record.handle, '.')) {
        return "handle must be a domain name, such as name.example.com";
    }
    return commit_record(&record);
}

const char *account_set_password(const char *password) {
    account_record record = copy_without_session();
    const char *word = record.password;
    if (!copy_word(record.password, sizeof record.password, password, ALPHANUMERIC "-") ||
        word[4] != '-' || word[9] != '-' || word[14] != '-' || !word[18]) {
        return "password must be an app password, in the format xxxx-xxxx-xxxx-xxxx";
    }
    return commit_record(&record);
}

const char *account_erase_store(void) {
    const char *error = store_erase_values();
    if (error) return error;
    memset(&account, 0, sizeof account);
    console_print_line("erased");
    return connect_wifi();
}
