/* The key-value store in NVS, which writes a new value completely before it discards the old. */
#include "network.h"
#include "nvs_flash.h"

static nvs_handle_t handle;

static bool open_namespace(void) {
    return !nvs_flash_init() && !nvs_open("bot", NVS_READWRITE, &handle);
}

const char *store_open_backend(void) {
    return open_namespace() ? NULL : "the NVS partition is invalid; run idf.py erase-flash flash";
}

bool store_read_value(const char *key, void *value, size_t byte_count) {
    size_t stored_bytes;
    return !nvs_get_blob(handle, key, NULL, &stored_bytes) && stored_bytes == byte_count &&
           !nvs_get_blob(handle, key, value, &stored_bytes);
}

const char *store_write_value(const char *key, const void *value, size_t byte_count) {
    bool failed = nvs_set_blob(handle, key, value, byte_count) || nvs_commit(handle);
    return failed ? "cannot write to NVS" : NULL;
}

/* Erasing a key would only mark it as deleted, and leave its bytes in flash. */
const char *store_erase_values(void) {
    nvs_close(handle);
    return nvs_flash_erase() || !open_namespace() ? "cannot erase NVS" : NULL;
}
