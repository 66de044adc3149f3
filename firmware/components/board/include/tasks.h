/* Creates FreeRTOS tasks, for the main.c of every ESP-IDF project. The host does not use it. */
#ifndef TASKS_H
#define TASKS_H

#include "esp_err.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

typedef struct {
    const char *name;
    int core, priority, stack_bytes;
} task_config;

/* Starts `entry_point` with a NULL argument on `config.core`, 0 or 1. Aborts if out of memory. */
static inline void task_create_pinned(TaskFunction_t entry_point, task_config config) {
    BaseType_t result = xTaskCreatePinnedToCore(entry_point, config.name, config.stack_bytes, NULL,
                                                config.priority, NULL, config.core);
    ESP_ERROR_CHECK(result == pdPASS ? ESP_OK : ESP_ERR_NO_MEM);
}

#endif
