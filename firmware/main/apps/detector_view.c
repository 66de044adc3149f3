#include "apps/detector_view.h"

#include "console.h"
#include "view.h"

#define MAX_BAR_COUNT 20

static float normalize_score(int32_t score) { return (float)score / TINYML_SCORE_ONE; }

void detector_view_print_event(const tinyml_event *event) {
    double start_s = (double)event->start_ms / 1000, end_s = (double)event->end_ms / 1000;
    double score = (double)event->score / TINYML_SCORE_ONE;
    const char *label = event->label;
    if (event->ended) {
        console_print_line("end    %s  %.3f to %.3f s  score %.4f", label, start_s, end_s, score);
    } else {
        console_print_line("start  %s  %.3f s  score %.4f", label, start_s, score);
    }
}

void detector_view_draw_scores(const tinyml_detector *detector, const char *event_label,
                               int detector_count) {
    const tinyml_task *task = detector->task;
    const tinyml_rule *rule = &task->rule;
    int32_t scores[TINYML_MAX_CLASSES];
    float value;
    if (task->value_step) {
        view_add_paragraph(GRAY, task->labels[0]);
        if (tinyml_get_value(detector, &value)) view_add_row(HEADLINE, GREEN, "%.4g", (double)value);
        return;
    }
    tinyml_compute_scores(rule, &detector->decision, scores);
    bool is_anomaly = event_label == task->labels[rule->class_count];
    view_color color = !event_label ? GRAY : is_anomaly ? RED : GREEN;
    int event_index = 0;
    while (event_label && task->labels[event_index] != event_label) event_index++;
    view_add_row(HEADLINE, color, "%s",
                 event_label ? view_format_label(event_label, event_index).text : task->name);
    for (int i = 0; i < rule->class_count; i++) {
        int rank = 0;
        for (int j = 0; j < rule->class_count; j++) rank += scores[j] + (j < i) > scores[i];
        if (rank >= MAX_BAR_COUNT / detector_count) continue;
        bool is_target = i < rule->target_count;
        view_label label = view_format_label(task->labels[i], i);
        view_add_row(BAR, is_target ? GREEN : GRAY, "%s", label.text);
        view_set_drop_rank(rank);
        view_set_bar_fill(normalize_score(scores[i]),
                          is_target ? normalize_score(rule->thresholds[i]) : 0);
    }
    if (rule->anomaly_threshold) {
        float ratio = (float)detector->anomaly_distance / (float)rule->anomaly_threshold;
        view_add_row(BAR, RED, "anomaly %.2f", (double)(ratio / (1 + ratio)));
        view_set_bar_fill(ratio / (1 + ratio), 0.5f);
    }
}
