/* The entry point, fault injection, FreeRTOS, the board and the camera. Usage: PROGRAM PORT */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "board.h"
#include "learner/features.h"
#include "simulation.h"

#define CLOCK_SPEEDUP 20 /* of board_ms(), which times only the saves */

void app_main(void);

static FILE *open_fault(const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "faults/%s", name);
    return fopen(path, "r+");
}

long fault_read_limit(const char *name) {
    long limit = LONG_MAX;
    FILE *file = open_fault(name);
    if (file) assert(fscanf(file, "%ld", &limit) == 1 && !fclose(file));
    return limit;
}

bool fault_consume_limit(const char *name, size_t *count) {
    size_t limit = (size_t)fault_read_limit(name), requested_count = *count;
    if (*count > limit) *count = limit;
    FILE *file = limit == LONG_MAX ? NULL : open_fault(name);
    if (file) assert(fprintf(file, "%zu ", limit - *count) > 0 && !fclose(file));
    return *count == requested_count;
}

esp_err_t fault_get_result(const char *function) {
    return fault_read_limit(function) == LONG_MAX ? ESP_OK : ESP_ERR_NO_MEM;
}

const char *esp_err_to_name(esp_err_t error) {
    return error == ESP_ERR_NO_MEM ? "ESP_ERR_NO_MEM" : "ERROR";
}

size_t copy_string(char *destination, const char *source, size_t capacity) {
    return (size_t)snprintf(destination, capacity, "%s", source);
}

TickType_t xTaskGetTickCount(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (TickType_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

void vTaskDelay(TickType_t ticks) { poll(NULL, 0, (int)ticks); }

BaseType_t xTaskDelayUntil(TickType_t *last_wake_ticks, TickType_t period_ticks) {
    int32_t remaining_ticks = (int32_t)((*last_wake_ticks += period_ticks) - xTaskGetTickCount());
    if (remaining_ticks > 0) vTaskDelay((TickType_t)remaining_ticks);
    return remaining_ticks > 0;
}

typedef struct {
    void (*run)(void *), *argument;
} task_entry;

static void *run_task(void *entry) {
    ((task_entry *)entry)->run(((task_entry *)entry)->argument);
    abort(); /* A FreeRTOS task must not return. */
}

BaseType_t xTaskCreatePinnedToCore(void run(void *), const char *name, int stack_bytes,
                                   void *argument, int priority, void *handle, int core) {
    task_entry *entry = malloc(sizeof *entry);
    *entry = (task_entry){run, argument};
    pthread_t thread;
    return !pthread_create(&thread, NULL, run_task, entry);
}

void board_start(void) {}

uint32_t board_ms(void) { return CLOCK_SPEEDUP * xTaskGetTickCount(); }

uint32_t board_random(void) { return (uint32_t)random(); }

size_t board_receive(char *bytes, size_t capacity) {
    bool has_input = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
    return has_input && read(STDIN_FILENO, bytes, capacity) > 0;
}

esp_err_t gpio_config(const gpio_config_t *config) {
    fclose(fopen("gpio_outputs_enabled", "w"));
    return ESP_OK;
}

esp_err_t gpio_set_level(gpio_num_t pin, uint32_t level) {
    if (level) printf("GPIO %d high\n", pin);
    return ESP_OK;
}

esp_err_t esp_camera_init(const camera_config_t *config) { return fault_get_result(__func__); }

bool esp_camera_available_frames(void) { return false; }

/* The file `frame` holds the RGB565 pixels, and then the same image as a JPEG. */
camera_fb_t *esp_camera_fb_get(void) {
    camera_fb_t *frame = malloc(sizeof *frame + 2 * LEARNER_FRAME_BYTES);
    *frame = (camera_fb_t){(uint8_t *)(frame + 1), 0, LEARNER_LONG_SIDE, LEARNER_SHORT_SIDE};
    FILE *file = fopen("frame", "rb");
    frame->len = fread(frame->buf, 1, 2 * LEARNER_FRAME_BYTES, file);
    fclose(file);
    return frame;
}

void esp_camera_fb_return(camera_fb_t *frame) { free(frame); }

bool frame2jpg(camera_fb_t *frame, uint8_t quality, uint8_t **jpeg, size_t *jpeg_bytes) {
    if (fault_get_result(__func__)) return false;
    *jpeg_bytes = frame->len - LEARNER_FRAME_BYTES;
    *jpeg = memcpy(malloc(*jpeg_bytes), frame->buf + LEARNER_FRAME_BYTES, *jpeg_bytes);
    return true;
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    signal(SIGPIPE, SIG_IGN);
    srandom((unsigned)getpid());
    httpd_bind_loopback(atoi(argv[1]));
    app_main();
    for (;;) pause();
}
