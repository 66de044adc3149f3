/* The `selftest` application: checks every peripheral, and reports pass, fail or not fitted. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "apps/application.h"
#include "common_macros.h"
#include "sensors/onset_detector.h"
#include "storage/sd_card.h"
#include "storage/work_queue.h"
#include "view.h"

#define MEASUREMENT_MS 1200
#define TIMED_STEP_COUNT 8
#define TIMED_BLOCK_VALUES 320
#define USER_TIMEOUT_MS 30000 /* for the user to press the buttons and touch the display */

typedef enum { WAITING, PASS, FAIL, NOT_FITTED } check_status;
enum { GOLDEN, I2C, IMU, MICROPHONE, CARD, BUTTONS, TOUCH, BATTERY, WIFI, CHECK_COUNT };

typedef struct {
    check_status status;
    char detail[160];
} check_result;

static const char *const CHECK_NAMES[CHECK_COUNT] = {
    "golden", "I2C", "IMU", "microphone", "card", "buttons", "touch", "battery", "Wi-Fi"};
static const char *const STATUS_NAMES[] = {"waiting", "pass", "fail", "not fitted"};
static const view_color STATUS_COLORS[] = {YELLOW, GREEN, RED, GRAY};
static const check_result NOT_FITTED_RESULT = {NOT_FITTED, ""};

static check_result results[CHECK_COUNT];
static struct {
    uint32_t sample_count;
    float sum; /* over samples, of the level in dB or of the acceleration's magnitude in g */
} measurements[INPUT_COUNT];
static unsigned pressed_mask, initial_touch_count;
static uint32_t start_ms;
static bool is_finished;

__attribute__((format(printf, 2, 3))) static check_result make_result(check_status status,
                                                                      const char *format, ...) {
    check_result result = {status, ""};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.detail, sizeof result.detail, format, arguments);
    va_end(arguments);
    return result;
}

/* Stores and prints the first final result of check `index`, and ignores all others. */
static void record_result(int index, check_result result) {
    if (results[index].status != WAITING || result.status == WAITING) return;
    results[index] = result;
    console_print_line("%s: %s%s%s", CHECK_NAMES[index], STATUS_NAMES[result.status],
                       *result.detail ? ": " : "", result.detail);
}

/* ---- Blocking checks, which run in the background task ---- */

static check_result check_i2c(void) {
    uint8_t addresses[128];
    int address_count = 0;
    const char *error = board_scan_i2c(addresses, &address_count);
    if (error || !address_count) {
        if (!board.imu && !board.touch) return NOT_FITTED_RESULT;
        return make_result(FAIL, "%s", error ? error : "no device responds");
    }
    check_result result = {PASS, ""};
    for (int i = 0; i < address_count && i < 16; i++) {
        sprintf(result.detail + 5 * i, "0x%02X ", addresses[i]);
    }
    result.detail[strlen(result.detail) - 1] = '\0';
    return result;
}

static uint32_t compute_test_pattern(uint32_t word_index) { return word_index * 2654435761u; }

static check_result check_card(void) {
    enum { CHUNK_WORDS = 128, TOTAL_WORDS = 128 * CHUNK_WORDS };
    const char *path = "logs/.selftest", *error = sd_card_mount_volume();
    if (!board.card || error == board_no_card) return NOT_FITTED_RESULT;
    if (error) return make_result(FAIL, "%s", error);
    uint32_t words[CHUNK_WORDS];
    int file = sd_card_create_file(path);
    bool written = file >= 0, verified = true;
    for (uint32_t offset = 0; offset < TOTAL_WORDS && written; offset += CHUNK_WORDS) {
        for (uint32_t i = 0; i < CHUNK_WORDS; i++) words[i] = compute_test_pattern(offset + i);
        written = board_write(file, words, sizeof words, offset + CHUNK_WORDS == TOTAL_WORDS);
    }
    if (written) lseek(file, 0, SEEK_SET);
    for (uint32_t offset = 0; offset < TOTAL_WORDS && written && verified; offset += CHUNK_WORDS) {
        verified = read(file, words, sizeof words) == sizeof words;
        for (uint32_t i = 0; i < CHUNK_WORDS; i++) {
            verified &= words[i] == compute_test_pattern(offset + i);
        }
    }
    if (file >= 0) close(file);
    unlink(sd_card_resolve_path(path).text);
    if ((error = sd_card_finish_write(written))) return make_result(FAIL, "%s", error);
    if (!verified) return make_result(FAIL, "the data read back differs from the data written");
    return make_result(PASS, "%lu MB free", (unsigned long)(sd_card_get_free_bytes() >> 20));
}

/* USB power also holds the pin at about 4 V, so a pass does not prove that a battery is present. */
static check_result check_battery(void) {
    int millivolts;
    if (!board.battery) return NOT_FITTED_RESULT;
    const char *error = board_battery(&millivolts);
    if (error) return make_result(FAIL, "%s", error);
    bool in_range = 3200 <= millivolts && millivolts <= 4400;
    check_status status = millivolts < 1000 ? NOT_FITTED : in_range ? PASS : FAIL;
    return make_result(status, "%.2f V", millivolts / 1000.0);
}

static check_result check_wifi(void) {
    int network_count, strongest_dbm;
    if (!board.wifi) return make_result(NOT_FITTED, "in this build");
    const char *error = board_scan_wifi(&network_count, &strongest_dbm);
    if (error) return make_result(FAIL, "%s", error);
    if (!network_count) return make_result(FAIL, "no network: check the antenna");
    return make_result(PASS, "%d networks, the strongest at %d dBm", network_count, strongest_dbm);
}

typedef struct {
    int index;
    check_result (*run)(void);
    check_result result;
    bool is_submitted;
} blocking_check;

static blocking_check blocking_checks[] = {
    {.index = I2C, .run = check_i2c},
    {.index = CARD, .run = check_card},
    {.index = BATTERY, .run = check_battery},
    {.index = WIFI, .run = check_wifi},
};

static const char *run_blocking_check(void *context) {
    blocking_check *check = context;
    check->result = check->run();
    return NULL;
}

static void complete_blocking_check(void *context, const char *unused) {
    blocking_check *check = context;
    (void)unused;
    check->is_submitted = false;
    if (running_app == &selftest_app) record_result(check->index, check->result);
}

/* ---- Checks that run in the main task ---- */

static check_result check_golden_vectors(void) {
    const tinyml_kernels *expected =
        active_settings.portable_only ? &tinyml_portable : &tinyml_vector;
    FOR_EACH_TASK_INPUT(input) {
        if (input->kernels == expected) continue;
        return make_result(FAIL, "%s differs with %s kernels", input->task->name,
                           input->kernels ? "the vector" : "all");
    }
    return (check_result){PASS, ""};
}

/* Times the detector on noise, so that a board can be compared with the cost model. */
static void print_step_cost(const sensor_input *input) {
    const tinyml_task *task = input->task;
    tinyml_detector *detector = input->start_detector(input->kernels);
    int16_t samples[TIMED_BLOCK_VALUES] TINYML_ALIGNED;
    size_t sample_count = TIMED_BLOCK_VALUES / task->sensor.channels;
    double total_cycles = 0;
    for (int i = 0; i < TIMED_BLOCK_VALUES; i++) samples[i] = (int16_t)(i * i * 7919 % 2001 - 1000);
    /* The first step is not timed, because it also fills the first frame. */
    while (!detector->step_count) tinyml_listen(detector, samples, sample_count);
    int64_t first_step = detector->step_count;
    while (detector->step_count < first_step + TIMED_STEP_COUNT) {
        uint32_t start_cycles = board_cycles();
        tinyml_listen(detector, samples, sample_count);
        total_cycles += board_cycles() - start_cycles;
    }
    console_print_line("%s: measured %.0f %s a step with the %s kernels", task->name,
                       total_cycles / (double)(detector->step_count - first_step), board.cycles,
                       input->kernels->name);
    console_print_line("%s: predicted %lu vector instructions and %lu cycles of flash stalls",
                       task->name, (unsigned long)task->predicted_instructions,
                       (unsigned long)task->predicted_stall_cycles);
}

static void process_block(sensor_input *input, const board_block *block) {
    const int16_t *samples = block->samples;
    if (input->sensor->kind == TINYML_CHANNELS) return;
    float value = input->sensor->kind == TINYML_IMU
                      ? hypotf(hypotf(samples[0], samples[1]), samples[2]) / 1000
                      : audio_compute_level_db(samples, block->count);
    measurements[input - sensor_inputs].sample_count += (uint32_t)block->count;
    measurements[input - sensor_inputs].sum += value * (float)block->count;
}

static check_result check_sensor(tinyml_sensor_kind kind, bool is_built_in) {
    const sensor_input *input = &sensor_inputs[kind];
    uint32_t sample_count = measurements[kind].sample_count;
    if (input->error) {
        bool is_expected = input->sample_count || is_built_in;
        return is_expected ? make_result(FAIL, "%s", input->error) : NOT_FITTED_RESULT;
    }
    if (sample_count < sensor_count_samples(input->sensor, MEASUREMENT_MS)) {
        return make_result(input->has_ended ? FAIL : WAITING, "the signal ended early");
    }
    if (input->monitor.is_dead) return make_result(FAIL, "the signal is constant");
    double mean = measurements[kind].sum / (float)sample_count;
    if (kind == TINYML_MICROPHONE) return make_result(PASS, "%.0f dB", mean);
    return make_result(fabs(mean - 1) < 0.3 ? PASS : FAIL, "%.2f g", mean);
}

static check_result check_user_input(bool is_fitted, bool was_received, const char *timeout_error) {
    if (!is_fitted || was_received) return (check_result){is_fitted ? PASS : NOT_FITTED, ""};
    bool timed_out = board_ms() - start_ms > USER_TIMEOUT_MS;
    return make_result(timed_out ? FAIL : WAITING, "%s", timeout_error);
}

static const char *start_selftest(void) {
    memset(results, 0, sizeof results);
    memset(measurements, 0, sizeof measurements);
    pressed_mask = 0;
    is_finished = false;
    initial_touch_count = controls_get_touch_count();
    start_ms = board_ms();
    console_print_line("self-test of %s", board.name);
    if (board.buttons) {
        console_print_line("press each button%s", board.touch ? ", and touch the display" : "");
    }
    record_result(GOLDEN, check_golden_vectors());
    FOR_EACH_TASK_INPUT(input) {
        if (input->kernels) print_step_cost(input);
    }
    input_open_sensor(&sensor_inputs[TINYML_MICROPHONE]);
    input_open_sensor(&sensor_inputs[TINYML_IMU]);
    return NULL;
}

static int count_results(check_status status) {
    int result_count = 0;
    for (int i = 0; i < CHECK_COUNT; i++) result_count += results[i].status == status;
    return result_count;
}

static bool is_busy(void) { return !is_finished; }

/* Consumes each button's first press, so that button 3 can be tested without leaving. */
static bool handle_button(button_event event) {
    if (event > PRESS_3 || pressed_mask >> event & 1) return false;
    pressed_mask |= 1u << event;
    return true;
}

static void run_step(void) {
    if (is_finished) return;
    for (int i = 0; i < ARRAY_LENGTH(blocking_checks); i++) {
        blocking_check *check = &blocking_checks[i];
        if (check->is_submitted || results[check->index].status != WAITING) continue;
        check->is_submitted =
            work_queue_submit_job(run_blocking_check, complete_blocking_check, check);
    }
    unsigned button_mask = (1u << board.buttons) - 1;
    bool all_pressed = (pressed_mask & button_mask) == button_mask;
    bool was_touched = controls_get_touch_count() != initial_touch_count;
    record_result(IMU, check_sensor(TINYML_IMU, board.imu));
    record_result(MICROPHONE, check_sensor(TINYML_MICROPHONE, board.microphone));
    record_result(BUTTONS, check_user_input(board.buttons, all_pressed, "not all were pressed"));
    record_result(TOUCH, check_user_input(board.touch, was_touched, "no touch detected"));
    if (count_results(WAITING)) return;
    console_print_line("self-test: %d pass, %d fail, %d not fitted", count_results(PASS),
                       count_results(FAIL), count_results(NOT_FITTED));
    if (count_results(FAIL)) app_set_error("the self-test failed");
    is_finished = true;
}

static void draw_screen(void) {
    for (int i = 0; i < CHECK_COUNT; i++) {
        view_add_row(LABEL, STATUS_COLORS[results[i].status], "%s", CHECK_NAMES[i]);
        char text[sizeof results->detail + 16];
        const char *status = STATUS_NAMES[results[i].status];
        snprintf(text, sizeof text, "%s %.159s", status, results[i].detail);
        view_add_paragraph(WHITE, text);
    }
}

const application selftest_app = {
    .name = "selftest",
    .start = start_selftest,
    .process_block = process_block,
    .run_step = run_step,
    .handle_button = handle_button,
    .draw = draw_screen,
    .is_busy = is_busy,
};
