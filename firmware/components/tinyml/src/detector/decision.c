#include "tinyml/decision.h"

#include "tinyml/fixed_point.h"

typedef struct {
    int32_t label, score;
} candidate;

static const candidate NO_CANDIDATE = {-1, 0};

void tinyml_compute_scores(const tinyml_rule *rule, const tinyml_decision_state *state,
                           int32_t *scores) {
    const int32_t *logits = state->smoothed_logits;
    int32_t max_logit = INT32_MIN, *odds = scores;
    uint32_t total = 0;
    for (int i = 0; i < rule->class_count; i++) {
        max_logit = clamp_int32(max_logit, logits[i], INT32_MAX);
    }
    for (int i = 0; i < rule->class_count; i++) {
        odds[i] = exp2_negative(
            (int32_t)((int64_t)(max_logit - logits[i]) * rule->inverse_temperature >> 12));
        total += (uint32_t)odds[i];
    }
    for (int i = 0; i < rule->class_count; i++) {
        scores[i] = (int32_t)((uint32_t)odds[i] * TINYML_SCORE_ONE / total);
    }
}

/* Returns the highest-scoring target among those that reach their threshold. */
static candidate find_best_target(const tinyml_rule *rule, const tinyml_decision_state *state) {
    int32_t scores[TINYML_MAX_CLASSES];
    const int32_t *thresholds = state->thresholds ? state->thresholds : rule->thresholds;
    candidate best = NO_CANDIDATE;
    tinyml_compute_scores(rule, state, scores);
    for (int i = 0; i < rule->target_count; i++) {
        int32_t score = scores[i];
        if (score >= thresholds[i] && score > best.score) best = (candidate){i, score};
    }
    return best;
}

/* Records `best` in `history`, and returns it if it has at least `min_votes` there. */
static candidate apply_voting(const tinyml_rule *rule, uint8_t *history, uint32_t step,
                              candidate best) {
    int vote_count = 0;
    history[step % (uint32_t)rule->vote_window_steps] = (uint8_t)(best.label + 1);
    for (int i = 0; i < rule->vote_window_steps; i++) vote_count += history[i] == best.label + 1;
    return vote_count >= rule->min_votes ? best : NO_CANDIDATE;
}

int32_t tinyml_compute_anomaly_score(const tinyml_rule *rule, uint32_t distance) {
    uint64_t total = (uint64_t)distance + (uint32_t)rule->anomaly_threshold;
    return (int32_t)((uint64_t)distance * TINYML_SCORE_ONE / total);
}

static candidate detect_anomaly(const tinyml_rule *rule, tinyml_decision_state *state,
                                uint32_t distance) {
    uint32_t threshold =
        state->anomaly_threshold ? state->anomaly_threshold : (uint32_t)rule->anomaly_threshold;
    if (!rule->anomaly_threshold || distance < threshold) {
        state->anomalous_step_count = 0;
    } else if (increment_saturating(&state->anomalous_step_count, rule->anomaly_min_steps) ==
               rule->anomaly_min_steps) {
        return (candidate){rule->class_count, tinyml_compute_anomaly_score(rule, distance)};
    }
    return NO_CANDIDATE;
}

int tinyml_update_decision(const tinyml_rule *rule, tinyml_decision_state *state,
                           const int8_t *logits, uint32_t anomaly_distance,
                           tinyml_span changes[2]) {
    uint32_t step = state->step++;
    if (!state->is_warmed_up) {
        if (step < (uint32_t)rule->warmup_steps) return 0;
        state->is_warmed_up = true;
        /* The first window cannot span two classes, so it needs no debounce. */
        state->anomalous_step_count = rule->anomaly_min_steps;
    }
    int32_t count = increment_saturating(&state->smoothing_count, rule->smoothing_steps);
    for (int i = 0; i < rule->class_count; i++) {
        update_running_mean(&state->smoothed_logits[i], logits[i] * 256, count);
    }
    candidate current = detect_anomaly(rule, state, anomaly_distance);
    if (current.label < 0) {
        current = apply_voting(rule, state->vote_history, step, find_best_target(rule, state));
    }

    tinyml_span *span = &state->span;
    if (current.label < 0) {
        return step - span->last_step >= (uint32_t)rule->hangover_steps
                   ? tinyml_close_event(state, changes)
                   : 0;
    }
    if (state->is_event_open && current.label == span->label) {
        span->last_step = step;
        span->score = clamp_int32(span->score, current.score, TINYML_SCORE_ONE);
        return 0;
    }
    int closed_count = tinyml_close_event(state, changes);
    changes[closed_count] = *span = (tinyml_span){current.label, step, step, current.score, false};
    state->is_event_open = true;
    return closed_count + 1;
}

int tinyml_close_event(tinyml_decision_state *state, tinyml_span *change) {
    if (!state->is_event_open) return 0;
    state->is_event_open = false;
    *change = state->span;
    change->ended = true;
    return 1;
}
