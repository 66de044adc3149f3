/* Reads the IMU at the task's rate, by polling or through its FIFO.
 *
 * With polling, every sample time is computed from the start time, so neither a late wakeup nor a
 * period of fractional microseconds accumulates as drift. The FIFO follows the chip's own clock. */
#include "capture.h"
#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "lsm6ds3.h"

#define SECOND_US 1000000
#define TIMEOUT_ERROR "the IMU stopped responding: check its wiring"

static esp_timer_handle_t timer;
static int64_t start_us, next_index;
static int64_t next_sample_us; /* when the oldest unread sample entered the FIFO */
static uint32_t rate_hz;

static void wake_task(void *task) { xTaskNotifyGive(task); }

static void sleep_us(int64_t duration_us) {
    ESP_ERROR_CHECK(esp_timer_start_once(timer, duration_us));
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
}

static const char *start_capture(const tinyml_sensor *sensor) {
    const char *error = lsm6ds3_start_measurement(sensor, sensor->rate_hz > MAX_POLLED_RATE_HZ);
    if (error) return error;
    const esp_timer_create_args_t timer_config = {
        .callback = wake_task, .arg = xTaskGetCurrentTaskHandle(), .name = "imu"};
    if (esp_timer_create(&timer_config, &timer)) return "out of memory for the IMU's timer";
    rate_hz = sensor->rate_hz;
    start_us = next_sample_us = esp_timer_get_time();
    next_index = 0;
    return NULL;
}

static bool read_block(int16_t *sample, uint32_t *position) {
    int64_t deadline_us = start_us + (next_index * SECOND_US + rate_hz - 1) / rate_hz;
    int64_t wait_us = deadline_us - esp_timer_get_time();
    if (wait_us > 0) sleep_us(wait_us);
    int64_t current_index = (esp_timer_get_time() - start_us) * rate_hz / SECOND_US;
    bool succeeded = lsm6ds3_read_sample(sample);
    *position += current_index - next_index + !succeeded;
    next_index = current_index + 1;
    return succeeded;
}

/* After an overrun or a failed read, the FIFO restarts, and the clock counts the lost samples. */
static bool read_fifo_block(int16_t *samples, uint32_t *position) {
    static bool needs_restart;
    int count = needs_restart ? -1 : lsm6ds3_count_fifo_samples();
    int64_t now_us = esp_timer_get_time();
    if (count >= LSM6DS3_BLOCK_LENGTH && lsm6ds3_read_fifo_block(samples)) {
        next_sample_us = now_us - (int64_t)(count - LSM6DS3_BLOCK_LENGTH) * SECOND_US / rate_hz;
        return true;
    }
    if (count < 0 || count >= LSM6DS3_BLOCK_LENGTH) {
        needs_restart = !lsm6ds3_restart_fifo();
        int64_t lost_count = (esp_timer_get_time() - next_sample_us) * rate_hz / SECOND_US;
        *position += lost_count;
        next_sample_us += lost_count * SECOND_US / rate_hz;
        count = 0;
    }
    sleep_us((LSM6DS3_BLOCK_LENGTH - count) * SECOND_US / rate_hz);
    return false;
}

static void stop_capture(void) {
    if (timer) esp_timer_delete(timer);
    timer = NULL;
}

const capture_source imu_source = {
    .name = "imu",
    .block_length = 1,
    .start_capture = start_capture,
    .read_block = read_block,
    .stop_capture = stop_capture,
    .timeout_error = TIMEOUT_ERROR,
};

const capture_source imu_fifo_source = {
    .name = "imu",
    .block_length = LSM6DS3_BLOCK_LENGTH,
    .start_capture = start_capture,
    .read_block = read_fifo_block,
    .stop_capture = stop_capture,
    .timeout_error = TIMEOUT_ERROR,
};
