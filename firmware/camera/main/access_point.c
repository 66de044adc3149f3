#include "access_point.h"

#include <stdio.h>

#include "device.h"
#include "flash_store.h"

#define SSID_SUFFIX_LENGTH 4
#define PASSWORD_LENGTH 12 /* characters of five random bits each */

static const char ALPHABET[] = "abcdefghijkmnpqrstuvwxyz23456789"; /* no l, o, 0 or 1 */
static const flash_store STORE = {.offset = 0, .slot_bytes = DEVICE_SECTOR_BYTES, .version = 1};

static uint8_t secret[SSID_SUFFIX_LENGTH + PASSWORD_LENGTH]; /* the stored format */
static char ssid[sizeof "camera-" + SSID_SUFFIX_LENGTH], password[PASSWORD_LENGTH + 1];
static bool is_saved;

bool access_point_load_credentials(void) {
    size_t byte_count = sizeof secret;
    store_result result = store_load_content(&STORE, secret, &byte_count);
    if (result == STORE_UNREADABLE) return false;
    is_saved = byte_count == sizeof secret;
    if (!is_saved) {
        if (result != STORE_EMPTY) puts("warning: replacing a corrupt Wi-Fi name and password");
        device_secret(secret, sizeof secret);
    }

    char encoded[sizeof secret];
    for (size_t i = 0; i < sizeof secret; i++) encoded[i] = ALPHABET[secret[i] % 32];
    snprintf(ssid, sizeof ssid, "camera-%.*s", SSID_SUFFIX_LENGTH, encoded);
    snprintf(password, sizeof password, "%.*s", PASSWORD_LENGTH, encoded + SSID_SUFFIX_LENGTH);
    return true;
}

bool access_point_save_credentials(void) {
    if (!is_saved) is_saved = store_save_content(&STORE, secret, sizeof secret);
    return is_saved;
}

const char *access_point_start_server(void) {
    const char *error = device_serve(ssid, password);
    if (!error) access_point_print_credentials();
    return error;
}

void access_point_print_credentials(void) {
    printf("join %s with the password %s, then open http://%s\n", ssid, password, device_address());
}
