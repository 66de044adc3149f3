/* The Sense's camera, through Espressif's driver. */
#include "esp_camera.h"
#include "img_converters.h"
#include "platform.h"

#define JPEG_QUALITY 70

static const camera_config_t CONFIG = {
    .pin_pwdn = -1,
    .pin_reset = -1,
    .pin_xclk = 10,
    .pin_sccb_sda = 40,
    .pin_sccb_scl = 39,
    .pin_d0 = 15,
    .pin_d1 = 17,
    .pin_d2 = 18,
    .pin_d3 = 16,
    .pin_d4 = 14,
    .pin_d5 = 12,
    .pin_d6 = 11,
    .pin_d7 = 48,
    .pin_vsync = 38,
    .pin_href = 47,
    .pin_pclk = 13,
    .xclk_freq_hz = 20000000,
    .ledc_timer = LEDC_TIMER_0,
    .ledc_channel = LEDC_CHANNEL_0,
    .pixel_format = PIXFORMAT_RGB565,
    .frame_size = FRAMESIZE_QVGA,
    .fb_count = 3, /* one being captured, one for the learner and one for the page */
    .fb_location = CAMERA_FB_IN_PSRAM,
    .grab_mode = CAMERA_GRAB_LATEST,
};

static bool is_started;
static camera_fb_t *current_frame;

bool camera_start_driver(void) {
    is_started = esp_camera_init(&CONFIG) == ESP_OK;
    return is_started;
}

/* The driver queues two frames and returns the older. It drops a frame of the wrong size, and
 * times out after 4 s. */
static camera_fb_t *get_newest_frame(void) {
    camera_fb_t *frame = esp_camera_fb_get();
    if (!frame || !esp_camera_available_frames()) return frame;
    esp_camera_fb_return(frame);
    return esp_camera_fb_get();
}

const char *device_capture(learner_frame *frame) {
    if (!is_started) return "Camera not found. Unplug the board and reseat its expansion board.";
    if (!(current_frame = get_newest_frame())) return "Frame capture timed out.";
    *frame = (learner_frame){current_frame->buf, (int)current_frame->width,
                             (int)current_frame->height};
    return NULL;
}

void device_release(void) { esp_camera_fb_return(current_frame); }

size_t camera_capture_jpeg(uint8_t **jpeg, uint32_t *frame_id) {
    camera_fb_t *frame = is_started ? get_newest_frame() : NULL;
    if (!frame) return 0;
    *frame_id =
        platform_cache_frame(&(learner_frame){frame->buf, (int)frame->width, (int)frame->height});
    size_t jpeg_bytes;
    bool is_encoded = frame2jpg(frame, JPEG_QUALITY, jpeg, &jpeg_bytes);
    esp_camera_fb_return(frame);
    return is_encoded ? jpeg_bytes : 0;
}
