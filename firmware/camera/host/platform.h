/* Declarations shared by the camera's host implementation. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include <pthread.h>

#include "device.h"

typedef struct {
    const char *image_path, *flash_path;
    int port; /* 0 selects any free port */
} camera_host_options;

extern camera_host_options options;

/* Held during each application step and each request. */
extern pthread_mutex_t app_mutex;

/* Maps the --flash file, creating it if necessary. Returns an error message, or NULL on success. */
const char *flash_map_file(void);

#define BMP_HEADER_BYTES 66
#define BMP_BYTES (BMP_HEADER_BYTES + LEARNER_FRAME_BYTES)

/* Writes a new frame to `bmp` as an RGB565 BMP file, and sets `*frame_id` by app_cache_frame().
 * Returns false if the capture fails. */
bool camera_capture_bmp(uint8_t bmp[BMP_BYTES], uint32_t *frame_id);

#endif
