/* Values in the NVS partition `values`. NVS erases an entry only after its replacement is written,
 * so a power loss leaves one or the other. */
#include "board.h"
#include "nvs_flash.h"

#define PARTITION "values"
#define OPEN_ERROR "cannot open the flash partition `values`: flash partitions.csv again"

static nvs_handle_t handle;

static bool open_partition(void) {
    return handle || (!nvs_flash_init_partition(PARTITION) &&
                      !nvs_open_from_partition(PARTITION, "tinyml", NVS_READWRITE, &handle));
}

const char *board_load_value(const char *key, void *bytes, size_t byte_count) {
    if (!open_partition()) return OPEN_ERROR;
    esp_err_t error = nvs_get_blob(handle, key, bytes, &byte_count);
    return error && error != ESP_ERR_NVS_NOT_FOUND ? "cannot read the flash" : NULL;
}

const char *board_save_value(const char *key, const void *bytes, size_t byte_count) {
    if (!open_partition()) return OPEN_ERROR;
    bool succeeded = !nvs_set_blob(handle, key, bytes, byte_count) && !nvs_commit(handle);
    return succeeded ? NULL : "cannot write the flash";
}
