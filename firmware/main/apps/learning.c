#include "apps/learning.h"

#include <stdio.h>
#include <stdlib.h>

#include "console.h"
#include "sensors/sensor_input.h"
#include "storage/work_queue.h"
#include "view.h"

#define DEFAULT_DURATION_S 600
#define MAX_DURATION_S (7 * 24 * 3600)
#define NO_LEARNER_ERROR "no task learns: only one that detects anomalies alone can"
#define BUSY_ERROR "the flash is busy: try again"

typedef struct {
    tinyml_detector *detector; /* NULL unless the input's task has a learner, and is running */
    char key[16];
    /* What is in flash, or zeros. The detector's own copy is overwritten while it learns. */
    tinyml_baseline *saved;
    bool is_saving;
    int64_t start_sample, end_sample;
} baseline_slot;

static baseline_slot slots[INPUT_COUNT];

#define FOR_EACH_SLOT(slot)                                                \
    for (baseline_slot *slot = slots; slot < slots + INPUT_COUNT; slot++) \
        if (slot->detector)

static bool is_learning(const baseline_slot *slot) {
    return slot->detector->learner->interval_steps;
}

static bool restore_baseline(baseline_slot *slot) {
    return tinyml_load_baseline(slot->detector, slot->saved, sizeof *slot->saved);
}

void learning_attach_detector(tinyml_detector *detector) {
    const tinyml_task *task = detector->task;
    baseline_slot *slot = &slots[task->sensor.kind];
    const char *error = NULL;
    if (!detector->learner) return;
    if (!slot->saved) {
        snprintf(slot->key, sizeof slot->key, "baseline%d", (int)task->sensor.kind);
        slot->saved = calloc(1, sizeof *slot->saved);
        error = slot->saved ? board_load_value(slot->key, slot->saved, sizeof *slot->saved)
                            : "out of memory";
    }
    if (error) console_print_line("warning: cannot load %s's baseline: %s", task->name, error);
    if (!slot->saved) return;
    slot->detector = detector;
    if (restore_baseline(slot)) {
        console_print_line("%s uses its saved baseline", task->name);
    } else if (slot->saved->format) {
        console_print_line("warning: %s's saved baseline is corrupt, or for another sensor, front "
                           "end or window, so it uses the trained model",
                           task->name);
    }
}

void learning_detach_detectors(void) { FOR_EACH_SLOT(slot) slot->detector = NULL; }

static const char *run_save_job(void *context) {
    baseline_slot *slot = context;
    return board_save_value(slot->key, slot->saved, sizeof *slot->saved);
}

static void complete_save_job(void *context, const char *error) {
    baseline_slot *slot = context;
    slot->is_saving = false;
    if (error) console_print_line("warning: the change lasts only until a restart: %s", error);
    if (!error) console_print_line("baseline %s", slot->saved->format ? "saved" : "deleted");
}

static bool can_save(const baseline_slot *slot) {
    return !slot->is_saving && work_queue_get_pending_count() < WORK_QUEUE_CAPACITY;
}

static void submit_save_job(baseline_slot *slot) {
    slot->is_saving = work_queue_submit_job(run_save_job, complete_save_job, slot);
}

static const char *finish_learning(baseline_slot *slot) {
    tinyml_learner *learner = slot->detector->learner;
    if (!can_save(slot)) return BUSY_ERROR;
    if (!tinyml_finish_learner(learner)) {
        restore_baseline(slot);
        return "learning was too short, so nothing changed: expected at least 9 windows";
    }
    *slot->saved = learner->baseline;
    submit_save_job(slot);
    return NULL;
}

void learning_run_step(void) {
    FOR_EACH_SLOT(slot) {
        bool has_enough = slot->detector->learner->baseline.exemplar_count >= TINYML_MIN_EXEMPLARS;
        if (is_learning(slot) && has_enough && slot->detector->sample_count >= slot->end_sample) {
            finish_learning(slot); /* if the flash is busy, the next step tries again */
        }
    }
}

const char *learning_handle_learn(const char *seconds) {
    int duration_s = DEFAULT_DURATION_S;
    char trailing;
    const char *error = NO_LEARNER_ERROR;
    if (*seconds && (sscanf(seconds, "%7d%c", &duration_s, &trailing) != 1 || duration_s < 1 ||
                     duration_s > MAX_DURATION_S)) {
        return "the duration must be an integer from 1 to 604800 s";
    }
    FOR_EACH_SLOT(slot) {
        const tinyml_task *task = slot->detector->task;
        tinyml_start_learning(slot->detector);
        slot->start_sample = slot->detector->sample_count;
        slot->end_sample = slot->start_sample + (int64_t)duration_s * task->sensor.rate_hz;
        console_print_line("%s is learning for at least %d s", task->name, duration_s);
        error = NULL;
    }
    return error;
}

const char *learning_handle_save(const char *unused) {
    const char *error = "nothing is being learned: send `learn` first";
    (void)unused;
    FOR_EACH_SLOT(slot) error = is_learning(slot) ? finish_learning(slot) : error;
    return error;
}

const char *learning_handle_forget(const char *unused) {
    const char *error = NO_LEARNER_ERROR;
    (void)unused;
    FOR_EACH_SLOT(slot) {
        if (!can_save(slot)) return BUSY_ERROR;
        slot->saved->format = 0;
        restore_baseline(slot);
        submit_save_job(slot);
        error = NULL;
    }
    return error;
}

void learning_toggle_state(void) {
    bool is_any_learning = false;
    FOR_EACH_SLOT(slot) is_any_learning |= is_learning(slot);
    if (!is_any_learning) learning_handle_learn("");
    const char *error = is_any_learning ? learning_handle_save("") : NULL;
    if (error) console_print_line("warning: %s", error);
}

void learning_draw_progress(const tinyml_detector *detector) {
    const baseline_slot *slot = &slots[detector->task->sensor.kind];
    if (!slot->detector || !is_learning(slot)) return;
    float learned_count = (float)(detector->sample_count - slot->start_sample);
    view_add_row(BAR, BLUE, "learning");
    view_set_bar_fill(learned_count / (float)(slot->end_sample - slot->start_sample), 0);
}
