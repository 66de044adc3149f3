/* ESP-IDF entry point. Inference runs on core 1; Wi-Fi and the HTTP server run on core 0. */
#include <stdio.h>

#include "access_point.h"
#include "app.h"
#include "board.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "platform.h"

#define STACK_BYTES 8192
#define ERROR_INTERVAL_MS 5000 /* An error is repeated because a monitor may be opened later. */

enum { INFERENCE_CORE = 1, INFERENCE_PRIORITY = 4 };

static SemaphoreHandle_t app_mutex;

void platform_handle_request(const web_request *request, web_response *response) {
    xSemaphoreTake(app_mutex, portMAX_DELAY);
    web_handle_request(request, response);
    xSemaphoreGive(app_mutex);
}

uint32_t platform_cache_frame(const learner_frame *frame) {
    xSemaphoreTake(app_mutex, portMAX_DELAY);
    uint32_t frame_id = app_cache_frame(frame);
    xSemaphoreGive(app_mutex);
    return frame_id;
}

static void run_inference_task(void *unused) {
    for (TickType_t last_wake_ticks = xTaskGetTickCount();;) {
        xSemaphoreTake(app_mutex, portMAX_DELAY);
        app_run_step();
        xSemaphoreGive(app_mutex);
        if (xTaskDelayUntil(&last_wake_ticks, pdMS_TO_TICKS(APP_STEP_MS))) continue;
        vTaskDelay(1); /* The step overran, but the server and the idle task must still run. */
        last_wake_ticks = xTaskGetTickCount();
    }
}

/* Unless `error` is NULL, the calling task prints it forever. */
static void halt_on_error(const char *error) {
    for (; error; vTaskDelay(pdMS_TO_TICKS(ERROR_INTERVAL_MS))) printf("error: %s\n", error);
}

void app_main(void) {
    static StaticSemaphore_t mutex_storage;
    app_mutex = xSemaphoreCreateMutexStatic(&mutex_storage);
    board_start();
    /* A XIAO with no camera may be a display board, where those pins are buttons or outputs. */
    if (camera_start_driver()) leds_configure_pins();
    halt_on_error(app_start());
    BaseType_t result = xTaskCreatePinnedToCore(run_inference_task, "inference", STACK_BYTES, NULL,
                                                INFERENCE_PRIORITY, NULL, INFERENCE_CORE);
    ESP_ERROR_CHECK(result == pdPASS ? ESP_OK : ESP_ERR_NO_MEM);
    halt_on_error(access_point_start_server()); /* Recognition and the LEDs need no network. */
}
