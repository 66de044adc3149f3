/* The IMU and the touch controller, on a simulated bus and clock. The capture task is a thread
 * that runs only while the test is blocked. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "board_config.h"
#include "capture.h"
#include "i2c.h"

#define SECOND_US 1000000LL
#define IMU_ADDRESS 0x6B

board_parts board = {.display_width = PANEL_WIDTH, .display_height = PANEL_HEIGHT};

struct queue {
    size_t capacity, bytes, count;
    char items[];
};

const capture_source microphone_source;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t context_switched = PTHREAD_COND_INITIALIZER;
static bool is_task_scheduled, is_disconnected;
static int64_t now_us, deadline_us, alarm_us, wakeup_delay_us;
static void (*task)(void *);
static tinyml_sensor imu = {TINYML_IMU, 6, 50, 8, 1000};
static uint8_t registers[128] = {[0x0F] = 0x6A}, report[14], register_address;

static void wait_until_scheduled(bool is_task) {
    while (is_task_scheduled != is_task) pthread_cond_wait(&context_switched, &mutex);
}

static void switch_context(void) {
    bool is_task = is_task_scheduled;
    is_task_scheduled = !is_task;
    pthread_cond_signal(&context_switched);
    wait_until_scheduled(is_task);
}

static void *run_task(void *argument) {
    pthread_mutex_lock(&mutex);
    wait_until_scheduled(true);
    task(argument);
    return NULL;
}

int xTaskCreatePinnedToCore(void run(void *), const char *name, int stack, void *argument,
                            int priority, TaskHandle_t *handle, int core) {
    static pthread_t thread;
    assert(core == 0 && !task);
    task = run;
    *handle = &thread;
    return !pthread_create(&thread, NULL, run_task, argument);
}

QueueHandle_t xQueueCreate(size_t capacity, size_t bytes) {
    struct queue *queue = malloc(sizeof *queue + capacity * bytes);
    *queue = (struct queue){capacity, bytes, 0};
    return queue;
}

bool xQueueSend(QueueHandle_t queue, const void *item, int ticks) {
    if (queue->count == queue->capacity) return false;
    memcpy(queue->items + queue->count++ * queue->bytes, item, queue->bytes);
    return true;
}

bool xQueueReceive(QueueHandle_t queue, void *item, int ticks) {
    while (ticks && !queue->count) switch_context();
    if (!queue->count) return false;
    memcpy(item, queue->items, queue->bytes);
    memmove(queue->items, queue->items + queue->bytes, --queue->count * queue->bytes);
    return true;
}

int64_t esp_timer_get_time(void) { return now_us; }
uint32_t board_ms(void) { return now_us / 1000; }
void vTaskDelay(int ticks) { now_us += 1000 * ticks; }

esp_err_t esp_timer_start_once(esp_timer_handle_t timer, int64_t us) {
    alarm_us = now_us + us;
    return ESP_OK;
}

void ulTaskNotifyTake(int clear, int ticks) {
    while (alarm_us > deadline_us) switch_context();
    now_us = alarm_us + rand() % 200 + wakeup_delay_us;
    wakeup_delay_us = 0;
}

i2c_master_dev_handle_t i2c_attach_device(uint8_t address) { return address; }

/* The FIFO of 2048 words, in continuous mode. Each sample's words hold its index modulo 100. */
static int64_t fifo_start_us, fifo_read_count;

static void read_fifo(uint8_t *bytes, size_t byte_count) {
    static const int RATES_HZ[16] = {[6] = 416, 833, 1666};
    int word_count = registers[0x08] == 0x09 ? 6 : 3, rate_hz = RATES_HZ[registers[0x0A] >> 3];
    int64_t first_index = fifo_start_us * rate_hz / SECOND_US;
    int64_t unread_count = (now_us * rate_hz / SECOND_US - first_index) * word_count - fifo_read_count;
    assert((registers[0x0A] & 7) == 6 && registers[0x0A] >> 3 == registers[0x10] >> 4);
    if (register_address == 0x3A) {
        int flags = unread_count >= 2048 ? 0x40 : unread_count >> 8;
        memcpy(bytes, (uint8_t[]){unread_count, flags, fifo_read_count % word_count, 0}, byte_count);
        return;
    }
    assert(byte_count / 2 <= unread_count);
    for (size_t i = 0; i < byte_count; i += 2) {
        int16_t word = (first_index + fifo_read_count++ / word_count) % 100 * 250; /* 61 mg each */
        memcpy(bytes + i, &word, 2);
    }
}

esp_err_t i2c_master_transmit(uintptr_t chip, const uint8_t *bytes, size_t count, int ms) {
    if (is_disconnected || (chip != IMU_ADDRESS && chip != 0x63)) return ESP_FAIL;
    register_address = bytes[0];
    if (count > 1) registers[register_address] = bytes[1];
    if (count > 1 && register_address == 0x0A) fifo_start_us = now_us, fifo_read_count = 0;
    return ESP_OK;
}

esp_err_t i2c_master_receive(uintptr_t chip, uint8_t *bytes, size_t count, int ms) {
    assert(chip == IMU_ADDRESS || (register_address == 1 && count == sizeof report));
    if (register_address == 0x3A || register_address == 0x3E) {
        read_fifo(bytes, count);
        now_us += 100 + 23 * count; /* 9 clocks a byte, at 400 kHz */
        return ESP_OK;
    }
    memcpy(bytes, chip == IMU_ADDRESS ? registers + register_address : report, count);
    now_us += 400;
    return ESP_OK;
}

typedef struct {
    int64_t count, lost, jump_count; /* of samples that do not follow the previous one */
    const char *error;
} read_totals;

/* Drains the sensor's buffer `read_count` times, once every `interval_ms`. */
static read_totals read_blocks(int64_t read_count, int interval_ms) {
    read_totals totals = {0};
    while (read_count--) {
        deadline_us += 1000 * interval_ms;
        switch_context();
        for (board_block block; !(totals.error = board_read(&imu, &block)) && block.count;) {
            assert((uintptr_t)block.samples % 16 == 0);
            totals.count += block.count;
            totals.lost += block.lost;
            for (size_t i = 0; i < block.count; i++) {
                static int previous_mg;
                totals.jump_count += block.samples[6 * i + 2] != (previous_mg + 61) % 6100;
                previous_mg = block.samples[6 * i + 2];
            }
        }
    }
    return totals;
}

static void open_and_warm_up(void) {
    deadline_us = now_us;
    assert(!board_open(&imu) && !board_open(&imu));
    deadline_us = now_us;
    assert(read_blocks(1, 499).count == 0 && read_blocks(1, 501).count > 0);
}

static void test_drift(void) {
    now_us = 1000LL * UINT32_MAX - 60 * SECOND_US; /* board_ms() wraps in a minute */
    open_and_warm_up();
    read_totals totals = read_blocks(4 * 3600 * 10 / 3, 300);
    assert(totals.count == 4 * 3600 * imu.rate_hz && !totals.lost);
}

static void test_losses(void) {
    open_and_warm_up();
    read_totals stalled = read_blocks(1, 5000);
    assert(stalled.count >= imu.rate_hz * 3 / 10);
    assert(stalled.count + stalled.lost == 5 * imu.rate_hz);
    wakeup_delay_us = SECOND_US / 2;
    read_totals late = read_blocks(10, 100);
    assert(late.lost == imu.rate_hz / 2 && late.count + late.lost == imu.rate_hz);
    is_disconnected = true;
    assert(!read_blocks(5, 100).error);
    is_disconnected = false;
    read_totals recovered = read_blocks(5, 100);
    assert(recovered.lost == imu.rate_hz / 2 && recovered.count == imu.rate_hz / 2);
}

static void test_fifo(void) {
    imu.gyro_range_dps = imu.rate_hz == 833 ? 0 : 1000;
    assert(!board_open(&imu));
    deadline_us = now_us;
    read_blocks(10, 100);
    read_totals steady = read_blocks(600, 100);
    assert(llabs(steady.count - 60 * imu.rate_hz) <= 32 && !steady.lost && !steady.jump_count);
    wakeup_delay_us = 900000; /* the FIFO overruns */
    read_totals late = read_blocks(30, 100);
    assert(llabs(late.count + late.lost - 3 * imu.rate_hz) <= 32 && late.jump_count == 1);
    is_disconnected = true;
    read_totals silent = read_blocks(5, 100);
    is_disconnected = false;
    read_totals recovered = read_blocks(5, 100);
    assert(!silent.error && recovered.lost > imu.rate_hz / 3 && recovered.jump_count == 1);
    assert(llabs(silent.count + recovered.count + recovered.lost - imu.rate_hz) <= 32);
}

static void test_reopening(void) {
    assert(board_read(&imu, &(board_block){0}));
    for (int attempt = 0; attempt < 3; attempt++) {
        is_disconnected = true;
        if (attempt) assert(strstr(read_blocks(11, 100).error, "stopped responding"));
        assert(strstr(board_open(&imu), "no IMU responds"));
        is_disconnected = false;
        open_and_warm_up();
    }
}

static void test_touch(void) {
    board_finger finger;
    touch_init_controller();
    assert(!board_touch(&finger) && !finger.down);
    memcpy(report, (uint8_t[]){0, 1, 0x80, 20, 0x11, 0x38}, 6);
    vTaskDelay(20);
    assert(!board_touch(&finger) && finger.down && finger.x == 151 && finger.y == 312);
    memset(report + 2, 0xFF, 4);
    vTaskDelay(20);
    assert(!board_touch(&finger) && finger.x == 0 && finger.y == 319);
    is_disconnected = true;
    vTaskDelay(20);
    assert(board_touch(&finger) && !finger.down);
}

int main(int argc, char **argv) {
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"drift", test_drift},
                 {"losses", test_losses},
                 {"fifo", test_fifo},
                 {"reopen", test_reopening},
                 {"touch", test_touch}};
    size_t i = 0;
    while (strcmp(cases[i].name, argv[1])) i++;
    imu.rate_hz = atoi(argv[2]);
    pthread_mutex_lock(&mutex);
    cases[i].run();
}
