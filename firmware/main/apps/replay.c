/* The `replay` application: runs a task on samples from the host, or on files on the SD card. */
#include "apps/replay.h"

#include "apps/application.h"
#include "apps/detector_view.h"
#include "base64.h"
#include "protocol/result_stream.h"
#include "storage/recording_player.h"
#include "view.h"

#define NOT_STARTED_ERROR "no replay is in progress: send `begin` first"

static enum { IDLE, FROM_SERIAL, FROM_FILE, FROM_DIRECTORIES } source;
static sensor_input *current_input;
static tinyml_detector *detector;
static const char *displayed_label, *file_error;
static int next_file_index;        /* in replay/<task>/ */
static int64_t watch_start_sample; /* the input's sample count at the `watch` request */

static void handle_event(void *unused, const tinyml_event *event) {
    (void)unused;
    result_stream_add_event(detector->task, event);
    displayed_label = event->ended ? NULL : event->label;
    if (source == FROM_DIRECTORIES) detector_view_print_event(event);
}

static void restart_detector(bool should_buffer_results) {
    detector = current_input->start_detector(current_input->kernels);
    detector->on_event = handle_event;
    detector->on_frame = result_stream_add_step;
    displayed_label = file_error = NULL;
    result_stream_start_capture(current_input->task, should_buffer_results);
}

/* With `is_directory_finished`, continues with the first file of the next task. */
static void play_next_file(bool is_directory_finished) {
    if (is_directory_finished) {
        do current_input = current_input ? current_input + 1 : sensor_inputs;
        while (current_input < sensor_inputs + INPUT_COUNT && !current_input->task);
        next_file_index = 0;
    }
    if (current_input == sensor_inputs + INPUT_COUNT) {
        console_print_line("replay is done");
        current_input = NULL;
        source = IDLE;
    } else {
        restart_detector(false);
        player_select_file(current_input->task, NULL, next_file_index++);
    }
}

static const char *start_replay(void) {
    current_input = NULL;
    detector = NULL;
    source = board.card ? FROM_DIRECTORIES : IDLE;
    if (board.card) play_next_file(true);
    return NULL;
}

static bool is_playing_file(void) { return source == FROM_FILE || source == FROM_DIRECTORIES; }

static void run_step(void) {
    if (!is_playing_file() || result_stream_get_pending_bytes()) return;
    const player_chunk *chunk = player_poll_chunk();
    if (!chunk) return;
    if (source == FROM_DIRECTORIES && !detector->sample_count && *chunk->path) {
        console_print_line("replay %s", chunk->path);
    }
    if (chunk->sample_count) {
        tinyml_listen(detector, chunk->samples, chunk->sample_count);
        return;
    }
    if (!chunk->error) tinyml_finish(detector);
    if (source == FROM_FILE) {
        file_error = chunk->error;
        source = IDLE;
        return;
    }
    if (!chunk->error) {
        console_print_line("%.0f steps, checksum %08lx", (double)detector->step_count,
                           (unsigned long)result_stream_get_checksum());
    } else if (*chunk->path) {
        console_print_line("warning: %s: %s", chunk->path, chunk->error);
    }
    play_next_file(!*chunk->path);
}

static void draw_screen(void) {
    if (detector) detector_view_draw_scores(detector, displayed_label, 1);
    if (source != IDLE) return;
    if (board.card) view_add_paragraph(GRAY, "Put files in replay/TASK/ on the card, or");
    view_add_paragraph(GRAY, "run: tinyml board replay");
}

const application replay_app = {
    .name = "replay",
    .start = start_replay,
    .run_step = run_step,
    .draw = draw_screen,
    .is_busy = is_playing_file,
};

const char *replay_handle_poll(const char *unused) {
    (void)unused;
    if (!current_input) return NOT_STARTED_ERROR;
    if (running_app == &detect_app) {
        if (current_input->error) return current_input->error;
        int64_t sample_count = current_input->sample_count - watch_start_sample;
        uint32_t elapsed_ms = (uint32_t)(sample_count * 1000 / current_input->sensor->rate_hz);
        return result_stream_send_response(input_is_active(current_input), elapsed_ms);
    }
    if (running_app != &replay_app) return NOT_STARTED_ERROR;
    return file_error ? file_error : result_stream_send_response(is_playing_file(), 0);
}

static const char *select_task(const char *task_name, const application *app) {
    sensor_input *input = input_find_by_task(task_name);
    if (!input) return "the firmware has no such task";
    const char *error = app_switch_application(app);
    current_input = input;
    return error;
}

const char *replay_handle_begin(const char *task_name) {
    const char *error = select_task(task_name, &replay_app);
    if (error) return error;
    source = FROM_SERIAL;
    restart_detector(true);
    return replay_handle_poll("");
}

const char *replay_handle_watch(const char *task_name) {
    const char *error = select_task(task_name, &detect_app);
    if (error) return error;
    watch_start_sample = current_input->sample_count;
    result_stream_start_capture(current_input->task, true);
    return replay_handle_poll("");
}

static bool accepts_samples(void) { return running_app == &replay_app && source == FROM_SERIAL; }

const char *replay_handle_samples(const char *base64_samples) {
    static int16_t samples[BOARD_LONGEST_LINE / sizeof(int16_t)] TINYML_ALIGNED;
    if (!accepts_samples()) return NOT_STARTED_ERROR;
    int byte_count = base64_decode_text(base64_samples, (uint8_t *)samples);
    int sample_bytes = current_input->sensor->channels * (int)sizeof *samples;
    if (byte_count < 0 || byte_count % sample_bytes) {
        return "malformed payload: expected base64 of a whole number of samples";
    }
    tinyml_listen(detector, samples, (size_t)(byte_count / sample_bytes));
    return replay_handle_poll("");
}

const char *replay_handle_play(const char *path) {
    if (!accepts_samples()) return NOT_STARTED_ERROR;
    if (!sd_card_is_valid_path(path)) return SD_CARD_PATH_ERROR;
    source = FROM_FILE;
    player_select_file(current_input->task, path, 0);
    return replay_handle_poll("");
}

const char *replay_handle_end(const char *unused) {
    (void)unused;
    if (current_input && running_app == &detect_app) {
        app_switch_application(&detect_app); /* a restart ends open events, and detection goes on */
        result_stream_stop_capture();
        return result_stream_send_response(false, 0);
    }
    if (!accepts_samples()) return NOT_STARTED_ERROR;
    tinyml_finish(detector);
    source = IDLE;
    return replay_handle_poll("");
}
