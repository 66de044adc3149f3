/* The `detect` application: runs every task at once, and prints, logs and displays the events. */
#include <stdio.h>

#include "apps/application.h"
#include "apps/detector_view.h"
#include "apps/learning.h"
#include "on_event.h"
#include "protocol/result_stream.h"
#include "sensors/onset_detector.h"
#include "storage/clip_writer.h"
#include "storage/event_log.h"
#include "view.h"

#define STATUS_INTERVAL_MS 60000
#define LABEL_HOLD_MS 1000 /* a label stays on the display this long after its event ends */
#define CLIP_LEAD_MS 250   /* audio saved before the window, because smoothing delays an event */

typedef struct {
    sensor_input *input;
    tinyml_detector *detector; /* NULL while it is stopped */
    int64_t start_offset_ms;   /* on the sensor's clock, which also runs in other applications */
    uint64_t event_count, total_cycles, unsaved_clip_count;
    uint32_t step_cycles, peak_cycles;
    uint32_t clip_number;   /* of the open event */
    int32_t near_miss_peak; /* the peak score above half the threshold; -1 after an event or clip */
    const char *displayed_label;
    int64_t display_end_sample, next_value_sample;
    float level_db;
} task_runner;

static task_runner runners[INPUT_COUNT];
static uint32_t last_status_ms;

static task_runner *get_runner(const sensor_input *input) { return runners + input->sensor->kind; }

static bool is_microphone(const sensor_input *input) {
    return input->sensor->kind == TINYML_MICROPHONE;
}

static void count_unsaved_clip(const clip_request *clip, const char *path, const char *error) {
    (void)path;
    get_runner(clip->input)->unsaved_clip_count += error != NULL;
}

/* Saves the most recent window, if clips are enabled. Returns the clip's number, or 0. */
static uint32_t save_audio(const sensor_input *input, const char *directory, const char *label) {
    const sample_ring_buffer *history = &input->history;
    if (!active_settings.clip_mode || !is_microphone(input) || !history->samples) return 0;
    uint32_t duration_ms = input_get_window_ms(input) + CLIP_LEAD_MS;
    uint32_t length = sensor_count_samples(input->sensor, duration_ms);
    if (length > history->contiguous_count) length = history->contiguous_count;
    clip_request clip = {
        directory, label, input, history->end - length, length, 0, count_unsaved_clip};
    if (length) clip_save_file(&clip);
    return clip.number;
}

static void handle_event(void *context, const tinyml_event *event) {
    task_runner *runner = context;
    const tinyml_task *task = runner->input->task;
    tinyml_event shifted_event = *event;
    result_stream_add_event(task, event);
    shifted_event.start_ms += runner->start_offset_ms;
    shifted_event.end_ms += runner->start_offset_ms;
    detector_view_print_event(&shifted_event);
    on_event(task, &shifted_event);
    runner->displayed_label = event->label;
    if (event->ended) {
        runner->display_end_sample =
            runner->detector->sample_count + sensor_count_samples(&task->sensor, LABEL_HOLD_MS);
        runner->event_count++;
        event_log_add_event(task, &shifted_event, runner->clip_number);
    } else {
        runner->display_end_sample = INT64_MAX;
        runner->clip_number = save_audio(runner->input, "heard", event->label);
    }
}

/* A near miss is a score that exceeds half its threshold, and then falls without an event. */
static void track_near_miss(task_runner *runner) {
    const tinyml_detector *detector = runner->detector;
    const tinyml_rule *rule = &detector->task->rule;
    int32_t scores[TINYML_MAX_CLASSES], best = 0, peak = runner->near_miss_peak;
    tinyml_compute_scores(rule, &detector->decision, scores);
    for (int i = 1; i < rule->target_count; i++) best = scores[i] > scores[best] ? i : best;
    if (detector->decision.is_event_open || !detector->decision.is_warmed_up) {
        runner->near_miss_peak = -1;
    } else if (peak > 0 && scores[best] < peak - peak / 16) {
        save_audio(runner->input, "near", detector->task->labels[best]);
        runner->near_miss_peak = -1;
    } else if (scores[best] < rule->thresholds[best] / 2) {
        runner->near_miss_peak = 0;
    } else if (peak >= 0 && scores[best] > peak) {
        runner->near_miss_peak = scores[best];
    }
}

/* Prints a regression's value, at most once a second. */
static void print_value(task_runner *runner) {
    const tinyml_detector *detector = runner->detector;
    int rate_hz = detector->task->sensor.rate_hz;
    float value;
    if (detector->sample_count < runner->next_value_sample) return;
    if (!tinyml_get_value(detector, &value)) return;
    double time_s = (double)runner->start_offset_ms / 1000 + (double)detector->sample_count / rate_hz;
    console_print_line("value  %s  %.3f s  %.6g", detector->task->labels[0], time_s, (double)value);
    runner->next_value_sample = detector->sample_count + rate_hz;
}

static void process_block(sensor_input *input, const board_block *block) {
    task_runner *runner = get_runner(input);
    if (!runner->detector) return;
    int64_t previous_step_count = runner->detector->step_count;
    uint32_t start_cycles = board_cycles();
    tinyml_listen(runner->detector, block->samples, block->count);
    runner->step_cycles += board_cycles() - start_cycles;
    if (board.display && is_microphone(input)) {
        runner->level_db = audio_compute_level_db(block->samples, block->count);
    }
    if (previous_step_count == runner->detector->step_count) return;
    if (runner->step_cycles > runner->peak_cycles) runner->peak_cycles = runner->step_cycles;
    runner->total_cycles += runner->step_cycles;
    runner->step_cycles = 0;
    bool has_targets = input->task->rule.target_count;
    if (active_settings.clip_mode == CLIPS_EVENTS_AND_NEAR_MISSES && has_targets) {
        track_near_miss(runner);
    }
    print_value(runner);
}

static void print_task_status(const task_runner *runner) {
    int64_t step_count = runner->detector->step_count;
    double mean_cycles = (double)runner->total_cycles / (double)(step_count + !step_count);
    console_print_line("status %s: %.0f events; %.0f %s a step, at most %lu; %.0f samples lost; "
                       "%.0f clips not saved",
                       runner->input->task->name, (double)runner->event_count, mean_cycles,
                       board.cycles, (unsigned long)runner->peak_cycles,
                       (double)runner->input->monitor.lost_count,
                       (double)runner->unsaved_clip_count);
}

static const char *print_status(const char *unused) {
    (void)unused;
    for (task_runner *runner = runners; runner < runners + INPUT_COUNT; runner++) {
        if (runner->detector) print_task_status(runner);
    }
    if (board.card) {
        console_print_line("status card: %lu events waiting, %.0f not logged",
                           (unsigned long)event_log_get_pending_count(),
                           (double)event_log_get_lost_count());
    }
    last_status_ms = board_ms();
    return NULL;
}

static const char *start_detection(void) {
    FOR_EACH_TASK_INPUT(input) {
        task_runner *runner = get_runner(input);
        int rate_hz = input->sensor->rate_hz;
        *runner = (task_runner){
            .input = input,
            .detector = input->start_detector(input->kernels),
            .start_offset_ms = input->sample_count * 1000 / rate_hz,
            .level_db = SILENCE_DB,
        };
        runner->detector->on_event = handle_event;
        runner->detector->context = runner;
        learning_attach_detector(runner->detector);
        if (input_open_sensor(input)) {
            console_print_line("listening for %s at %d Hz", input->task->name, rate_hz);
        }
        bool saves_clips = active_settings.clip_mode && board.card && is_microphone(input);
        if (saves_clips && !clip_allocate_history(input)) {
            console_print_line("warning: out of memory for audio clips");
        }
    }
    last_status_ms = board_ms();
    return NULL;
}

static void stop_runner(task_runner *runner) {
    if (runner->detector) tinyml_finish(runner->detector);
    runner->detector = NULL;
}

static void stop_detection(void) {
    for (int i = 0; i < INPUT_COUNT; i++) stop_runner(&runners[i]);
    learning_detach_detectors();
}

static void run_step(void) {
    if (board_ms() - last_status_ms >= STATUS_INTERVAL_MS) print_status("");
    learning_run_step();
    FOR_EACH_TASK_INPUT(input) {
        if (input->has_ended) stop_runner(get_runner(input));
    }
}

static bool handle_button(button_event event) {
    if (event == PRESS_2) learning_toggle_state();
    return event == PRESS_2;
}

static void draw_screen(void) {
    int detector_count = 0;
    for (int i = 0; i < INPUT_COUNT; i++) detector_count += runners[i].detector != NULL;
    for (task_runner *runner = runners; runner < runners + INPUT_COUNT; runner++) {
        const sensor_input *input = runner->input;
        if (!runner->detector || !input->is_open) continue;
        bool shows_label = runner->detector->sample_count < runner->display_end_sample;
        const char *label = shows_label ? runner->displayed_label : NULL;
        detector_view_draw_scores(runner->detector, label, detector_count);
        learning_draw_progress(runner->detector);
        if (input->monitor.is_dead) {
            char warning[32];
            snprintf(warning, sizeof warning, "dead %s", sensor_get_name(input->sensor));
            view_add_paragraph(RED, warning);
        }
        if (is_microphone(input)) view_add_level_meter(runner->level_db, SILENCE_DB, SILENCE_DB);
    }
}

static const console_command COMMANDS[] = {
    {"status", print_status},       {"learn", learning_handle_learn},
    {"save", learning_handle_save}, {"forget", learning_handle_forget},
    {NULL, NULL},
};

const application detect_app = {
    .name = "detect",
    .start = start_detection,
    .stop = stop_detection,
    .process_block = process_block,
    .run_step = run_step,
    .handle_button = handle_button,
    .draw = draw_screen,
    .is_busy = app_has_active_input,
    .commands = COMMANDS,
    .needs_sensors = true,
};
