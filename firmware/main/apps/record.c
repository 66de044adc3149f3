/* The `record` application: saves training examples to the SD card or to the host. */
#include "apps/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/application.h"
#include "apps/class_list.h"
#include "common_macros.h"
#include "protocol/clip_transfer.h"
#include "protocol/serial_protocol.h"
#include "sensors/onset_detector.h"
#include "storage/clip_writer.h"
#include "view.h"

#define COUNTDOWN_MS 3000 /* before a motion recording */
#define PAUSE_MS 500      /* between two recordings of background audio */
#define PRE_ROLL_MS 300   /* audio kept before an onset */
#define VISIBLE_CLASS_COUNT 5
#define MIN_MARGIN_DB 3
#define MAX_MARGIN_DB 60
#define MARGIN_STEP_DB 3
#define MARGIN_ERROR "margin must be an integer from 3 to 60 dB"

typedef struct {
    clip_request clip;
    bool is_on_host;
} undo_entry;

static enum { IDLE, WAITING, CAPTURING } phase;
static class_entry *selected;
static uint32_t start_position; /* of the recording; in the future while a timer runs */
static undo_entry undo_stack[32];
static unsigned recording_count, undoable_count;
static onset_detector onset = {.margin_db = 15};
static int8_t envelope[VIEW_WAVEFORM_LENGTH];
static char status_text[128];
static view_color status_color;

static bool is_audio(void) { return selected->input->sensor->kind == TINYML_MICROPHONE; }
static bool waits_for_onset(void) { return is_audio() && !selected->is_background; }

static uint32_t count_samples(uint32_t duration_ms) {
    return sensor_count_samples(selected->input->sensor, duration_ms);
}

static uint32_t get_recording_length(void) {
    return count_samples(clip_get_recording_ms(selected->input));
}

/* The result is negative before the recording starts. */
static int32_t get_captured_length(void) {
    return (int32_t)(selected->input->history.end - start_position);
}

/* `action` is a past participle, such as "saved". */
static void report_result(const char *action, const char *path, const char *error) {
    if (error) console_print_line("warning: not %s: %s", action, error);
    if (!error) console_print_line("%s %s", action, path);
    snprintf(status_text, sizeof status_text, error ? "not %s: " : "%s", action);
    if (error) strncat(status_text, error, sizeof status_text - strlen(status_text) - 1);
    if (error) clip_transfer_set_warning(status_text);
    status_color = error ? RED : GREEN;
}

static void handle_clip_saved(const clip_request *clip, const char *path, const char *error) {
    class_list_find_or_add_entry(clip->label, clip->input)->saved_count += !error;
    report_result("saved", path, error);
}

static void handle_clip_deleted(const clip_request *clip, const char *path, const char *error) {
    class_list_find_or_add_entry(clip->label, clip->input)->saved_count -= !error;
    report_result("removed", path, error);
}

static bool saves_to_host(void) { return clip_transfer_is_attached() || !board.card; }

static void schedule_recording(void) {
    uint32_t delay_ms = is_audio() ? PAUSE_MS : COUNTDOWN_MS;
    phase = WAITING;
    start_position = selected->input->history.end + count_samples(delay_ms);
    onset.quiet_sample_count = 0;
}

static void finish_recording(void) {
    const sensor_input *input = selected->input;
    uint32_t length = get_recording_length();
    clip_request clip = {
        "recordings", selected->label, input, start_position, length, 0, handle_clip_saved};
    if (input->history.contiguous_count < input->history.end - start_position) {
        report_result("saved", "", "samples were lost");
    } else if (input->monitor.is_dead) {
        report_result("saved", "", "the sensor's signal is constant");
    } else {
        bool is_on_host = saves_to_host();
        (is_on_host ? clip_transfer_save_file : clip_save_file)(&clip);
        undo_stack[recording_count++ % ARRAY_LENGTH(undo_stack)] = (undo_entry){clip, is_on_host};
        undoable_count += undoable_count < ARRAY_LENGTH(undo_stack);
        if (is_audio()) {
            audio_compute_envelope(&input->history, start_position, length, envelope,
                                   VIEW_WAVEFORM_LENGTH);
        }
    }
    if (is_audio()) schedule_recording();
    if (!is_audio()) phase = IDLE;
}

static void process_block(sensor_input *input, const board_block *block) {
    if (input != selected->input) return;
    uint32_t onset_age = 0; /* in samples */
    if (is_audio()) onset_age = onset_detector_process_block(&onset, input->sensor, block);
    if (phase == WAITING && waits_for_onset() && onset_age) {
        start_position = input->history.end - onset_age - count_samples(PRE_ROLL_MS);
        phase = CAPTURING;
    }
    if (phase == WAITING && !waits_for_onset() && get_captured_length() >= 0) phase = CAPTURING;
    if (phase == CAPTURING && get_captured_length() >= (int32_t)get_recording_length()) {
        finish_recording();
    }
}

static const char *handle_start_command(const char *unused) {
    (void)unused;
    if (!board.card && !clip_transfer_is_attached()) return CLIP_TRANSFER_DETACHED_ERROR;
    if (!input_open_sensor(selected->input)) return selected->input->error;
    if (!clip_allocate_history(selected->input)) return "out of memory for the recording buffer";
    console_print_line("recording %s", selected->label);
    *status_text = '\0';
    schedule_recording();
    return NULL;
}

static void stop_recording(void) {
    if (phase != IDLE) console_print_line("stopped");
    phase = IDLE;
}

static const char *handle_stop_command(const char *unused) {
    (void)unused;
    stop_recording();
    return NULL;
}

static const char *handle_undo_command(const char *unused) {
    (void)unused;
    if (!undoable_count) return "there is no recording to undo";
    undo_entry *entry = &undo_stack[(recording_count - 1) % ARRAY_LENGTH(undo_stack)];
    if (entry->is_on_host && !clip_transfer_is_attached()) return CLIP_TRANSFER_DETACHED_ERROR;
    undoable_count--;
    recording_count--;
    entry->clip.on_complete = handle_clip_deleted;
    (entry->is_on_host ? clip_transfer_delete_file : clip_delete_file)(&entry->clip);
    return NULL;
}

static const char *select_class(class_entry *entry) {
    if (!entry) return "the class list is full";
    stop_recording();
    selected = entry;
    console_print_line("class %s of %s", selected->label, selected->input->task->name);
    return NULL;
}

static const char *handle_class_command(const char *label) {
    if (!*label) return "missing class name: expected `class NAME`";
    return select_class(class_list_find_or_add_entry(label, selected->input));
}

static bool set_margin(int margin_db) {
    bool is_valid = MIN_MARGIN_DB <= margin_db && margin_db <= MAX_MARGIN_DB;
    if (is_valid) onset.margin_db = margin_db;
    return is_valid;
}

static const char *handle_margin_command(const char *text) {
    int margin_db;
    char trailing;
    if (sscanf(text, "%3d%c", &margin_db, &trailing) == 1 && set_margin(margin_db)) return NULL;
    return MARGIN_ERROR;
}

static const char *start_recorder(void) {
    if (!class_list_get_length()) return "the recorder needs a task for the microphone or the IMU";
    FOR_EACH_TASK_INPUT(input) input_open_sensor(input);
    return select_class(selected ? selected : class_list_get_entry(0));
}

static bool handle_button(button_event event) {
    const char *error = NULL;
    if (event == PRESS_1) {
        error = phase == IDLE ? handle_start_command("") : handle_stop_command("");
    } else if (event == PRESS_2 && phase == IDLE) {
        error = select_class(class_list_get_entry(class_list_get_index(selected) + 1));
    } else if (event == PRESS_2) {
        error = handle_undo_command("");
    } else if (event == HOLD_1) {
        if (!set_margin(onset.margin_db + MARGIN_STEP_DB)) set_margin(MIN_MARGIN_DB);
    } else {
        return false;
    }
    if (error) report_result("done", "", error);
    return true;
}

static void handle_class_touch(int index, bool is_right_half) {
    (void)is_right_half;
    select_class(class_list_get_entry(index));
}

static void handle_action_touch(int unused, bool is_right_half) {
    (void)unused;
    if (is_right_half) handle_undo_command("");
    if (!is_right_half) handle_button(PRESS_1);
}

static void handle_margin_touch(int unused, bool is_right_half) {
    (void)unused;
    set_margin(onset.margin_db + (is_right_half ? MARGIN_STEP_DB : -MARGIN_STEP_DB));
}

static void draw_class_list(void) {
    int class_count = class_list_get_length();
    int first = class_list_get_index(selected) - VISIBLE_CLASS_COUNT / 2;
    if (first > class_count - VISIBLE_CLASS_COUNT) first = class_count - VISIBLE_CLASS_COUNT;
    if (first < 0) first = 0;
    for (int i = first; i < class_count && i < first + VISIBLE_CLASS_COUNT; i++) {
        const class_entry *entry = class_list_get_entry(i);
        view_color color = entry == selected ? BLUE : DARK;
        view_add_row(BUTTON, color, "%s %d", view_format_label(entry->label, i).text,
                     entry->saved_count);
        view_set_drop_rank(abs(i - class_list_get_index(selected)));
        view_set_touch_handler(handle_class_touch, i);
    }
}

static void draw_progress(void) {
    int rate_hz = selected->input->sensor->rate_hz;
    view_label label = view_format_label(selected->label, class_list_get_index(selected));
    view_add_row(HEADLINE, phase == CAPTURING ? RED : WHITE, "%s", label.text);
    if (phase == WAITING && !is_audio()) {
        view_add_row(HEADLINE, YELLOW, "%d", (int)(rate_hz - 1 - get_captured_length()) / rate_hz);
    }
    view_add_row(BAR, RED, "%d saved", selected->saved_count);
    if (phase == CAPTURING) {
        view_set_bar_fill((float)get_captured_length() / (float)get_recording_length(), 0);
    }
    if (!is_audio()) return;
    view_add_waveform(envelope);
    view_set_drop_rank(1);
}

static void draw_screen(void) {
    bool is_idle = phase == IDLE;
    if (is_idle) draw_class_list();
    if (!is_idle) draw_progress();
    if (is_audio()) {
        float threshold_db = onset.noise_floor_db + (float)onset.margin_db;
        view_add_level_meter(onset.level_db, threshold_db, SILENCE_DB);
        view_add_row(BUTTON, DARK, board.touch ? "-   %d dB   +" : "+%d dB", onset.margin_db);
        view_set_touch_handler(handle_margin_touch, 0);
    }
    const char *idle_actions = board.touch ? "start | undo " : "start/next";
    const char *actions = is_idle ? idle_actions : board.touch ? "stop  | undo " : "stop/undo";
    view_add_row(BUTTON, is_idle ? GREEN : RED, "%s", actions);
    view_set_touch_handler(handle_action_touch, 0);
    view_add_paragraph(status_color, status_text);
    if (!board.card && !clip_transfer_is_attached() && !*status_text) {
        view_add_paragraph(YELLOW, "run: tinyml board record");
    }
}

static bool is_busy(void) { return app_has_active_input() && !clip_transfer_is_request_due(); }

static const console_command COMMANDS[] = {
    {"class", handle_class_command}, {"start", handle_start_command},
    {"stop", handle_stop_command},   {"undo", handle_undo_command},
    {"margin", handle_margin_command}, {NULL, NULL},
};

const application record_app = {
    .name = "record",
    .start = start_recorder,
    .stop = stop_recording,
    .process_block = process_block,
    .handle_button = handle_button,
    .draw = draw_screen,
    .is_busy = is_busy,
    .commands = COMMANDS,
    .needs_sensors = true,
};

static class_entry *find_first_class(const sensor_input *input) {
    for (int i = 0; i < class_list_get_length(); i++) {
        if (class_list_get_entry(i)->input == input) return class_list_get_entry(i);
    }
    return NULL;
}

const char *record_handle_attach(const char *argument) {
    char task_name[101];
    int margin_db, label_offset;
    if (sscanf(argument, "%100s %3d %n", task_name, &margin_db, &label_offset) != 2) {
        return "malformed argument: expected TASK MARGIN CLASS";
    }
    const sensor_input *input = input_find_by_task(task_name);
    if (!input) return "the firmware has no such task";
    if (margin_db && !set_margin(margin_db)) return MARGIN_ERROR;
    class_entry *entry = find_first_class(input);
    if (!entry) return "the recorder needs a task for the microphone or the IMU";
    const char *label = argument + label_offset;
    if (*label) entry = class_list_find_or_add_entry(label, input);
    if (entry && entry->input != input) return "that class belongs to the other task";
    const char *error = running_app == &record_app ? NULL : app_switch_application(&record_app);
    if (error || (error = select_class(entry)) || (error = input->error)) return error;
    clip_transfer_attach_host();
    *status_text = '\0';
    if (*label && (error = handle_start_command(""))) return error;
    protocol_send_response(NULL, NULL, 0);
    return NULL;
}

const char *record_handle_job(const char *unused) {
    (void)unused;
    bool is_running = running_app == &record_app;
    const char *state = phase == IDLE ? "idle" : "recording";
    if (is_running && selected->input->has_ended) state = "ended";
    if (is_running && selected->input->error && !clip_transfer_has_jobs()) {
        return selected->input->error;
    }
    clip_transfer_send_job(state);
    return NULL;
}

const char *record_handle_detach(const char *unused) {
    (void)unused;
    stop_recording();
    clip_transfer_detach_host();
    protocol_send_response(NULL, NULL, 0);
    return NULL;
}
