#include "web.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"
#include "common_macros.h"
#include "device.h"
#include "frame_cache.h"
#include "training_set.h"

#define STATUS_OK "200 OK"
#define STATUS_FORBIDDEN "403 Forbidden"
#define STATUS_NOT_FOUND "404 Not Found"
#define STATUS_CONFLICT "409 Conflict"
#define STATUS_UNPROCESSABLE "422 Unprocessable Content"

#define REQUEST_HISTORY_LENGTH 16

/* The NUL-terminated files of page/, under the symbol names that ESP-IDF gives them. */
extern const char _binary_page_html_start[], _binary_page_css_start[], _binary_page_js_start[];

static const struct {
    const char *path, *content_type, *body;
} FILES[] = {
    {"/", "text/html; charset=utf-8", _binary_page_html_start},
    {"/page.css", "text/css; charset=utf-8", _binary_page_css_start},
    {"/page.js", "text/javascript; charset=utf-8", _binary_page_js_start},
    {"/picture", NULL, NULL},
};

const char *const WEB_HEADERS[WEB_HEADER_COUNT][2] = {
    {"Cache-Control", "no-store"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Content-Security-Policy", "default-src 'self'; img-src blob: data:; frame-ancestors 'none'"},
};

/* These errors have their own status, and are compared by address. */
static const char UNKNOWN_ROUTE[] = "Unknown object ID or route.";
static const char STALE_KEY[] =
    "Nothing was changed: the object was removed, or the camera restarted.";
static const char STALE_FRAME[] = "No example was added: the image was too old. Tap again.";

typedef struct {
    char *end, *limit;
} string_builder;

/* Text that does not fit is truncated. */
__attribute__((format(printf, 2, 3)))
static void append_format(string_builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ptrdiff_t capacity = builder->limit - builder->end;
    int length = vsnprintf(builder->end, (size_t)capacity, format, arguments);
    builder->end += length < capacity ? length : capacity - 1;
    va_end(arguments);
}

/* `text` has no control characters. NULL is written as null. */
static void append_json_string(string_builder *json, const char *text) {
    append_format(json, text ? "\"" : "null");
    if (!text) return;
    for (; *text; text++) append_format(json, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    append_format(json, "\"");
}

static void append_prediction(string_builder *json, learner_prediction prediction) {
    if (prediction.object_index < 0) {
        append_format(json, "null");
        return;
    }
    append_format(json, "{\"nearest\":%d,\"sure\":%s,\"distance\":%lu,\"limit\":%lu}",
                  (int)prediction.object_index, learner_is_confident(prediction) ? "true" : "false",
                  (unsigned long)prediction.distance, (unsigned long)prediction.threshold);
}

static void set_response(web_response *response, const char *status, const char *content_type,
                         const char *body) {
    response->status = status;
    response->content_type = content_type;
    response->body = body;
}

static void set_error_response(web_response *response, const char *status, const char *message) {
    set_response(response, status, "text/plain; charset=utf-8", message);
}

static void set_state_response(web_response *response) {
    string_builder json = {response->buffer, response->buffer + sizeof response->buffer};
    append_format(&json, "{\"objects\":[");
    for (int i = 0, object_count = 0; i < MAX_OBJECTS; i++) {
        if (!*training_set_get_name(i)) continue;
        append_format(&json, "%s{\"id\":%d,\"key\":%lu,\"examples\":%d,\"name\":",
                      object_count++ ? "," : "", i, (unsigned long)training_set_get_key(i),
                      training_set_get_example_count(i));
        append_json_string(&json, training_set_get_name(i));
        append_format(&json, "}");
    }
    append_format(&json, "],\"answer\":");
    append_prediction(&json, app.prediction);
    append_format(&json, ",\"method\":\"%s\",\"saved\":%s,\"fault\":",
                  training_set_uses_grid() ? "grid" : "histograms",
                  app.has_unsaved_changes ? "false" : "true");
    const char *storage_error = app.flash_error ? app.flash_error : app.password_error;
    append_json_string(&json, app.camera_error ? app.camera_error : storage_error);
    append_format(&json, "}");
    set_response(response, STATUS_OK, "application/json", response->buffer);
}

static bool matches_route(const char *path, const char *route) {
    size_t length = strcspn(path, "?");
    return length == strlen(route) && !memcmp(path, route, length);
}

/* Returns the text after `prefix`, or NULL if `text` does not start with it. */
static const char *skip_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* `prefix` is a query parameter's name and "=". Returns whether `path` has that parameter, and sets
 * `*value` to its number, or to -1 if it is not a decimal uint32_t. */
static bool parse_query_number(const char *path, const char *prefix, int64_t *value) {
    for (const char *separator = strchr(path, '?'); separator;
         separator = strchr(separator + 1, '&')) {
        const char *text = skip_prefix(separator + 1, prefix);
        if (!text) continue;
        size_t digit_count = strspn(text, "0123456789");
        *value = digit_count && digit_count == strcspn(text, "&") ? strtoll(text, NULL, 10) : -1;
        if (*value > UINT32_MAX) *value = -1;
        return true;
    }
    return false;
}

static void handle_get(const char *path, web_response *response) {
    for (int i = 0; i < ARRAY_LENGTH(FILES); i++) {
        if (!matches_route(path, FILES[i].path)) continue;
        set_response(response, STATUS_OK, FILES[i].content_type, FILES[i].body);
        return;
    }
    if (matches_route(path, "/state")) {
        set_state_response(response);
    } else {
        set_error_response(response, STATUS_NOT_FOUND, "Page not found.");
    }
}

/* Adds the frame that the query of `path` identifies, or a new frame if it identifies none. */
static const char *add_example(int object_index, const char *path) {
    int64_t frame_id;
    if (!parse_query_number(path, "frame=", &frame_id)) return app_capture_example(object_index);
    const learner_example *example =
        frame_id < 0 ? NULL : frame_cache_find_example((uint32_t)frame_id);
    if (!example) return STALE_FRAME;
    training_set_add_example(object_index, example);
    return NULL;
}

/* `path` is the part after /objects/, such as 3/teach. */
static const char *update_object(const char *path, const char *body) {
    int index = *path - '0';
    if (index < 0 || index >= MAX_OBJECTS) return UNKNOWN_ROUTE;
    int64_t key;
    if (parse_query_number(path, "key=", &key) && key != training_set_get_key(index)) {
        return STALE_KEY;
    }
    if (!*training_set_get_name(index)) return UNKNOWN_ROUTE;
    const char *action = path + 1;
    if (matches_route(action, "/teach")) return add_example(index, path);
    if (matches_route(action, "/rename")) return training_set_rename_object(index, body);
    if (matches_route(action, "/undo")) return training_set_remove_last_example(index), NULL;
    if (matches_route(action, "/remove")) return training_set_remove_object(index), NULL;
    return UNKNOWN_ROUTE;
}

static const char *select_method(const char *name) {
    bool use_grid = !strcmp(name, "grid");
    if (!use_grid && strcmp(name, "histograms")) return "The method must be histograms or grid.";
    training_set_select_classifier(use_grid);
    return NULL;
}

/* Returns an error message, or NULL on success. */
static const char *apply_change(const web_request *request) {
    const char *path = request->path, *object_path = skip_prefix(path, "/objects/");
    if (strlen(request->body) != request->body_bytes) return "The body must not contain NUL bytes.";
    if (object_path) return update_object(object_path, request->body);
    if (matches_route(path, "/objects")) return training_set_add_object(request->body);
    if (matches_route(path, "/method")) return select_method(request->body);
    return UNKNOWN_ROUTE;
}

/* A browser resends a POST whose connection closes before the response begins. A request with the
 * ID of a recently applied one therefore succeeds, and changes nothing. */
static const char *apply_change_once(const web_request *request) {
    static uint32_t applied_ids[REQUEST_HISTORY_LENGTH], applied_count; /* a ring buffer */
    int64_t request_id = -1;
    parse_query_number(request->path, "request=", &request_id);
    for (uint32_t i = 0; i < applied_count && i < REQUEST_HISTORY_LENGTH; i++) {
        if (applied_ids[i] == request_id) return NULL;
    }
    const char *error = apply_change(request);
    if (!error && request_id >= 0) {
        applied_ids[applied_count++ % REQUEST_HISTORY_LENGTH] = (uint32_t)request_id;
    }
    return error;
}

static const char *get_error_status(const char *error) {
    if (error == STALE_KEY || error == STALE_FRAME) return STATUS_CONFLICT;
    return error == UNKNOWN_ROUTE ? STATUS_NOT_FOUND : STATUS_UNPROCESSABLE;
}

static void handle_post(const web_request *request, web_response *response) {
    const char *origin_host = skip_prefix(request->origin, "http://"), *error;
    if (!origin_host || strcmp(origin_host, device_address())) {
        set_error_response(response, STATUS_FORBIDDEN, "Origin must be the camera's URL.");
    } else if ((error = apply_change_once(request))) {
        set_error_response(response, get_error_status(error), error);
    } else {
        app_notify_change();
        set_state_response(response);
    }
}

void web_handle_request(const web_request *request, web_response *response) {
    /* Without this check, another site could read the camera's images through DNS rebinding. */
    if (strcmp(request->host, device_address())) {
        snprintf(response->buffer, sizeof response->buffer,
                 "Unexpected Host header. Open http://%s instead.", device_address());
        set_error_response(response, STATUS_FORBIDDEN, response->buffer);
    } else if (request->is_post) {
        handle_post(request, response);
    } else {
        handle_get(request->path, response);
    }
}
