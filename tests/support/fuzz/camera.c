/* The input is a sequence of HTTP requests, or a saved training set. The state must always be JSON
 * with valid names, a rejected request must change nothing, and the training set must always pass
 * the validation that loading applies. */
#include <cJSON.h>

#include "utf8_reference.h"

/* These sources are included for access to their static functions and variables. */
#include "frame_cache.c"
#include "server.c"
#include "training_set.c"

#include "app.h"
#include "board.h"

camera_host_options options;
pthread_mutex_t app_mutex;
app_state app;
const char _binary_page_html_start[] = "", _binary_page_css_start[] = "",
           _binary_page_js_start[] = "";
static uint8_t flash[DEVICE_FLASH_BYTES];
static learner_features features;

bool device_erase(uint32_t offset, size_t byte_count) {
    return memset(flash + offset, 0xFF, byte_count);
}

bool device_write(uint32_t offset, const void *bytes, size_t byte_count) {
    return memcpy(flash + offset, bytes, byte_count);
}

bool device_read(uint32_t offset, void *bytes, size_t byte_count) {
    return memcpy(bytes, flash + offset, byte_count);
}

uint32_t board_random(void) { return 0; }

bool camera_capture_bmp(uint8_t bmp[BMP_BYTES], uint32_t *frame_id) { return !bmp && !frame_id; }

const char *app_capture_example(int object_index) {
    int fill_value = 97 * training_set_get_example_count(object_index);
    memset(&features.example, fill_value, sizeof features.example);
    return training_set_add_example(object_index, &features.example), NULL;
}

void app_notify_change(void) { app.prediction = training_set_classify_features(&features); }

static void check_state(void) {
    web_response response;
    web_handle_request(&(web_request){.path = "/state", .host = "camera"}, &response);
    assert(is_valid_text(response.body, ""));
    cJSON *state = cJSON_Parse(response.body), *object;
    assert(state && is_valid_set(count_bytes_to_end(set)));
    cJSON_ArrayForEach(object, cJSON_GetObjectItem(state, "objects")) {
        const char *name = training_set_get_name(cJSON_GetObjectItem(object, "id")->valueint);
        assert(!strcmp(cJSON_GetObjectItem(object, "name")->valuestring, name));
    }
    cJSON_Delete(state);
}

/* Returns whether every request succeeded. */
static bool run_requests(FILE *stream) {
    static training_set previous_set;
    for (int byte; (byte = getc(stream)) != EOF;) {
        char path[WEB_MAX_FIELD_BYTES + 1];
        web_request request = {.path = path};
        web_response response;
        ungetc(byte, stream);
        if (!read_request(stream, &request, path)) return false;
        previous_set = *set;
        web_handle_request(&request, &response);
        bool is_ok = !strcmp(response.status, "200 OK");
        bool is_same_origin =
            !strcmp(request.host, "camera") && !strcmp(request.origin, "http://camera");
        bool may_change = is_ok && request.is_post && is_same_origin;
        assert(may_change || !memcmp(&previous_set, set, sizeof previous_set));
        check_state();
        if (!is_ok) return false;
    }
    return true;
}

bool fuzz_test_input(char *bytes, size_t byte_count) {
    bool is_training_set = (uint8_t)*bytes <= 1; /* Its first byte is `use_grid`. */
    strcpy(server_address, "camera");
    for (int i = 0; i < 2; i++) device_erase(STORE.offset + i * SLOT_BYTES, sizeof(store_header));
    if (is_training_set) assert(store_save_content(&STORE, bytes, byte_count));
    if (!examples) assert(frame_cache_allocate_entries());
    frame_cache_add_example(&features.example);
    free(set);
    const char *warning;
    assert(training_set_load_objects(&warning));
    bool is_accepted = !warning;
    app_notify_change();
    check_state();
    if (is_training_set) return is_accepted;
    FILE *stream = fmemopen(bytes, byte_count, "r");
    is_accepted = run_requests(stream);
    fclose(stream);
    return is_accepted;
}
