/* ESP-IDF entry point. Text generation has core 1 to itself; the display and Wi-Fi use core 0. */
#include "app.h"
#include "board.h"
#include "esp_heap_caps.h"
#include "esp_partition.h"
#include "model_loader.h"
#include "sdkconfig.h"
#include "tasks.h"

#define MODEL_PARTITION_TYPE 0x40
#define TIME_SLICE_MS 50 /* After generating for this long, yield one tick to the idle task. */

static const task_config GENERATION_TASK = {
    "generation", .core = 1, .priority = 5, .stack_bytes = 12288};
static const task_config BACKGROUND_TASK = {
    "background", .core = 0, .priority = 1, .stack_bytes = 4096};

/* MALLOC_CAP_DMA excludes RTC RAM, which is internal but slow. */
static const uint32_t CAPABILITIES[] = {
    [INTERNAL_RAM] = MALLOC_CAP_INTERNAL | MALLOC_CAP_DMA,
    [PSRAM] = MALLOC_CAP_SPIRAM,
};

size_t memory_get_free_bytes(memory_region region) {
    return heap_caps_get_free_size(CAPABILITIES[region]);
}

void *memory_allocate_block(memory_region region, size_t byte_count) {
    return heap_caps_aligned_alloc(MEMORY_ALIGNMENT, byte_count, CAPABILITIES[region]);
}

static const char *load_model(void) {
    const void *file;
    esp_partition_mmap_handle_t handle;
    const esp_partition_t *partition = esp_partition_find_first(MODEL_PARTITION_TYPE, 0, "model");
    if (!partition) return "partition 'model' not found; run idf.py flash";
    size_t byte_count = partition->size;
    if (esp_partition_mmap(partition, 0, byte_count, ESP_PARTITION_MMAP_DATA, &file, &handle)) {
        return "cannot memory-map partition 'model'";
    }
    return model_load_file(file, byte_count, app.reserved_bytes);
}

static void run_background_task(void *unused) {
    for (;;) {
        app_run_background_step();
        vTaskDelay(1);
    }
}

static void run_generation_task(void *unused) {
    app_start((app_settings){.cycle_rate_hz = CONFIG_ESP_DEFAULT_CPU_FREQ_MHZ * 1e6f,
                             .autostart = true});
    for (;;) {
        uint32_t start_ms = board_ms();
        do app_run_step();
        while (app_is_generating() && board_ms() - start_ms < TIME_SLICE_MS);
        vTaskDelay(1);
    }
}

void app_main(void) {
    app_set_fatal_error(load_model()); /* This comes first, before the heap is fragmented. */
    board_start();
    task_create_pinned(run_generation_task, GENERATION_TASK);
    task_create_pinned(run_background_task, BACKGROUND_TASK);
}
