/* Declarations shared by the implementation for the XIAO ESP32S3 Sense. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include "device.h"
#include "esp_err.h"
#include "web.h"

/* Returns false if there is no camera. device_capture() then reports the error. */
bool camera_start_driver(void);
void leds_configure_pins(void);

/* Sets `*jpeg` to a new frame, which the caller frees, and `*frame_id` to its ID. Returns its byte
 * count, or 0 on failure. */
size_t camera_capture_jpeg(uint8_t **jpeg, uint32_t *frame_id);

esp_err_t server_start_task(void);

/* Calls web_handle_request() between two steps of the application. */
void platform_handle_request(const web_request *request, web_response *response);

/* Calls app_cache_frame() between two steps of the application. */
uint32_t platform_cache_frame(const learner_frame *frame);

#endif
