"""Fits the decision rule to the int8 logits of the validation split."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit

from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.classifier import calibrate_anomaly_detection
from pipeline.evaluation.streaming_inference import DetectedEvents, StreamingOutputs
from pipeline.params.task import CalibrateParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.decision import SCORE_ONE, Decision, DecisionRule

TEMPERATURE_BOUNDS = (0.7, 5.0)  # a split with no errors would drive it to zero
# A target below one false alarm in the validation split is met by extrapolation, within limits.
TAIL_ALARM_COUNTS, MIN_EXTRAPOLATION_HOURS, MAX_EXTRAPOLATION_FACTOR = (0, 1, 2, 18), 0.5, 4
# The rise in log odds that divides false alarms by e. Real tails are no longer than this, although
# their first 18 false alarms can suggest so.
MAX_TAIL_SCALE = 1.5


def fit_temperature(outputs: StreamingOutputs, logit_scale: float) -> float:
    """Return the temperature that minimizes the class-balanced cross-entropy.

    Args:
        logit_scale: The real value of one int8 step of a logit.
    """
    logits, labels = outputs.window_logits * logit_scale, outputs.window_labels
    weights = 1 / np.bincount(labels)[labels]

    def compute_loss(temperature: float) -> float:
        log_likelihoods = log_softmax(logits / temperature, axis=1)[np.arange(len(labels)), labels]
        return -float(np.average(log_likelihoods, weights=weights))

    return round(float(minimize_scalar(compute_loss, bounds=TEMPERATURE_BOUNDS).x), 2)


def _sum_negative_hours(outputs: StreamingOutputs) -> float:
    return float(outputs.hours[outputs.is_hourly].sum())


def _compute_min_false_alarm_rate(outputs: StreamingOutputs) -> float:
    """Return the lowest hourly rate for which a threshold can be counted or extrapolated."""
    hours = _sum_negative_hours(outputs)
    return 1 / hours / (MAX_EXTRAPOLATION_FACTOR if hours >= MIN_EXTRAPOLATION_HOURS else 1)


def _count_allowed_errors(expected_count: float) -> int:
    """A threshold with k errors here has about k + 1 on the same amount of new data."""
    return max(math.floor(expected_count) - 1, 0)


def _extrapolate_threshold(thresholds: Sequence[int], expected_count: float) -> int:
    """Return the threshold with `expected_count` false alarms, from those of TAIL_ALARM_COUNTS.

    In the tail of the scores, the count falls exponentially with the threshold's log odds. The last
    two thresholds give that scale, and each but the last gives an estimate.
    """
    log_odds = logit((np.array(thresholds) + 0.5) / (SCORE_ONE + 2))
    log_ratios = np.log(np.add(TAIL_ALARM_COUNTS, 1) / expected_count)
    scale = min(-np.diff(log_odds)[-1] / np.diff(log_ratios)[-1], MAX_TAIL_SCALE)
    return round(float(expit(np.mean((log_odds + scale * log_ratios)[:-1]))) * SCORE_ONE)


def fit_threshold(
    outputs: StreamingOutputs, rule: DecisionRule, params: CalibrateParams, runtime: Runtime
) -> DecisionRule:
    """Return `rule` with `params.threshold`, or else with a threshold found by bisection.

    That is the lowest one above 0.5 that meets both `params.false_alarms_per_hour` and
    `params.clip_false_positive_rate`.
    """

    def replace_threshold(threshold: int) -> DecisionRule:
        return rule.model_copy(update={"thresholds": [threshold] * rule.targets})

    if params.threshold:
        return replace_threshold(round(params.threshold * SCORE_ONE))
    is_negative_clip = outputs.is_negative & ~outputs.is_hourly

    def find_threshold(lowest: int, max_alarm_count: float, max_clip_count: float) -> int:
        def meets_limits(threshold: int) -> bool:
            decision = Decision(rule=replace_threshold(threshold))
            events = DetectedEvents.from_outputs(outputs, decision, runtime)
            entry_indices = events.entry_indices[events.is_false_alarm]
            return bool(
                outputs.is_hourly[entry_indices].sum() <= max_alarm_count
                and is_negative_clip[np.unique(entry_indices)].sum() <= max_clip_count
            )

        return bisect_left(range(SCORE_ONE + 1), True, lowest, key=meets_limits)

    lowest, hours = SCORE_ONE // 2 + 1, _sum_negative_hours(outputs)
    expected_count = params.false_alarms_per_hour * hours
    max_alarm_count: float = _count_allowed_errors(expected_count)
    if expected_count < 1 and hours >= MIN_EXTRAPOLATION_HOURS:
        tail = [find_threshold(1, count, math.inf) for count in TAIL_ALARM_COUNTS]
        expected_count = max(expected_count, 1 / MAX_EXTRAPOLATION_FACTOR)
        lowest = max(lowest, _extrapolate_threshold(tail, expected_count))
        max_alarm_count = math.inf  # the highest score alone is a noisier estimate
    max_clip_count = _count_allowed_errors(params.clip_false_positive_rate * is_negative_clip.sum())
    return replace_threshold(find_threshold(lowest, max_alarm_count, max_clip_count))


def _fit_rule(
    outputs: StreamingOutputs, bundle: Bundle, params: CalibrateParams, runtime: Runtime
) -> Decision:
    """Search smoothing and hangover for the highest recall at the target false-alarm rates."""
    logit_scale = bundle.plan.graph.output.scale
    temperature = 1 if params.threshold else fit_temperature(outputs, logit_scale)
    fixed_fields = {
        "sharpness": round(logit_scale / temperature / math.log(2) * 2**16),
        # A task that always reports a class waits for a full window. Otherwise the initial padding
        # would make its first event "at rest".
        "settle": bundle.warmup_step_count if bundle.interface.is_continuous else 0,
        "votes": params.votes[0],
        "voters": params.votes[1],
    }

    def count_steps(duration_ms: int) -> int:
        return max(round(duration_ms / 1000 / bundle.step_s), 1)

    smoothings = np.geomspace(1, count_steps(params.max_smoothing_ms), 6).round().astype(int)
    hangovers, candidates = sorted(map(count_steps, params.hangover_ms)), []
    for smoothing, hangover in product(np.unique(smoothings).tolist(), hangovers):
        rule = bundle.decision.rule.model_copy(
            update={**fixed_fields, "smoothing": smoothing, "hold_off": hangover}
        )
        decision = Decision(
            temperature=temperature, rule=fit_threshold(outputs, rule, params, runtime)
        )
        if not params.threshold:
            decision.false_alarms_per_hour = params.false_alarms_per_hour
            decision.least_false_alarms_per_hour = round(_compute_min_false_alarm_rate(outputs), 1)
        candidates.append(decision)

    def score_candidate(decision: Decision) -> tuple[float, int, int]:
        """Break ties by fewer events, which means fewer fragmented ones, then by more smoothing."""
        events = DetectedEvents.from_outputs(outputs, decision, runtime)
        recall = float(np.mean(events.compute_recalls()))
        return recall, -len(events.labels), decision.rule.smoothing

    return max(candidates, key=score_candidate)


def calibrate_decision(
    train: Corpus, validation: Corpus, bundle: Bundle, params: CalibrateParams, runtime: Runtime
) -> Decision:
    """Fit the decision rule on `validation`, and any anomaly model on `train`."""
    outputs = StreamingOutputs.from_corpus(validation, bundle, runtime)
    decision = _fit_rule(outputs, bundle, params, runtime)
    return calibrate_anomaly_detection(decision, train, validation, bundle, params, runtime)
