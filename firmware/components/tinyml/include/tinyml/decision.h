/* The decision rule, which converts a model's logits to events one step at a time.
 *
 * Logits are smoothed, and a softmax converts them to scores. An event opens when a target's score
 * reaches its threshold. It closes when another event opens, or after the score has stayed below
 * the threshold for `hangover_steps`, so that one utterance gives one event. */
#ifndef TINYML_DECISION_H
#define TINYML_DECISION_H

#include <stdbool.h>
#include <stdint.h>

#define TINYML_MAX_CLASSES 64
#define TINYML_MAX_VOTE_WINDOW 8
#define TINYML_SCORE_ONE 65535 /* a probability of 1 */

typedef struct {
    const int32_t *thresholds;   /* [target_count]; one above TINYML_SCORE_ONE disables a class */
    int32_t class_count;         /* 0 to TINYML_MAX_CLASSES */
    int32_t target_count;        /* only the first `target_count` classes give events */
    int32_t inverse_temperature; /* log2 of the odds per int8 logit unit, Q16 */
    int32_t smoothing_steps;     /* time constant of the logits' running mean, at least 1 */
    int32_t hangover_steps;
    int32_t warmup_steps;      /* initial steps that are ignored */
    int32_t anomaly_threshold; /* an anomaly distance; 0 disables anomaly events */
    int32_t anomaly_min_steps; /* debounce, since a window that spans two classes fits neither */
    /* A target must be the best in `min_votes` of the last `vote_window_steps` steps, which is 1 to
     * TINYML_MAX_VOTE_WINDOW. */
    int32_t min_votes, vote_window_steps;
} tinyml_rule;

/* An event, measured in steps. */
typedef struct {
    int32_t label;                  /* a target's index, or `class_count` for an anomaly */
    uint32_t first_step, last_step; /* inclusive, modulo 2^32 */
    int32_t score;                  /* the maximum so far */
    int32_t ended;                  /* 0 or 1 */
} tinyml_span;

/* Must be zero-initialized. */
typedef struct {
    int32_t smoothed_logits[TINYML_MAX_CLASSES];  /* Q8 */
    uint8_t vote_history[TINYML_MAX_VOTE_WINDOW]; /* each recent step's best target + 1, or 0 */
    int32_t smoothing_count;                      /* steps in the running mean */
    int32_t anomalous_step_count;                 /* consecutive */
    uint32_t step;
    bool is_warmed_up, is_event_open;
    tinyml_span span; /* the latest event */
    /* The caller may set these at any time. Unless zero, each overrides the rule's member. */
    uint32_t anomaly_threshold;
    const int32_t *thresholds;
} tinyml_decision_state;

/* Processes one step, given its `logits` [class_count] and its anomaly distance. Writes to
 * `changes` the event that ends at this step, if any, and then the event that opens, if any.
 * Returns the number written, 0 to 2. */
int tinyml_update_decision(const tinyml_rule *rule, tinyml_decision_state *state,
                           const int8_t *logits, uint32_t anomaly_distance, tinyml_span changes[2]);

/* Writes `scores` [class_count] for the latest step, each from 0 to TINYML_SCORE_ONE. */
void tinyml_compute_scores(const tinyml_rule *rule, const tinyml_decision_state *state,
                           int32_t *scores);

/* Returns a score that is half of TINYML_SCORE_ONE at the rule's `anomaly_threshold`, which must
 * not be 0, and approaches TINYML_SCORE_ONE as `distance` grows. */
int32_t tinyml_compute_anomaly_score(const tinyml_rule *rule, uint32_t distance);

/* Ends the open event and writes it to `change`. Returns 1, or 0 if no event is open. */
int tinyml_close_event(tinyml_decision_state *state, tinyml_span *change);

#endif
