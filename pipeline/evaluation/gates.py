"""Compares a model's metrics with the default gates, and with the limits in params.yaml."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.datasets.splits.limitations import MIN_TEST_RECORDING_COUNT
from pipeline.evaluation.targets import list_target_results
from pipeline.params.task import BoardParams, QuantizeParams, TaskParams, VerifyParams
from pipeline.schemas.metrics import DeviceCost, MetricDetails, Metrics, TaskMetrics
from pipeline.schemas.quantization import QuantizationMetrics
from pipeline.schemas.verification import Gate

MIN_ADJUSTED_ACCURACY = 0.25  # on a scale on which chance is 0 and a perfect model is 1
CHANCE_Z_SCORE = 1.645  # one-sided 95%
MAX_REQUIRED_ACCURACY = 0.8  # on the smallest test splits, not even 100% would be significant
MIN_EVENT_RECALL = 0.1
TARGET_SWITCHES = {  # the key in `verify`, by metric
    "false_alarms_per_hour": "require_false_alarm_target",
    "clip_false_positive_rate": "require_clip_target",
    "anomaly_rate": "require_anomaly_target",
}
BOARD_TITLES = {
    "ram_bytes": "RAM, bytes",
    "flash_bytes": "Flash excluding code, bytes",
    "instructions_per_second": "Instructions per second",
}


def compute_required_accuracy(recording_counts: NDArray[np.int64]) -> float:
    """Return the lowest balanced accuracy that is clearly better than chance.

    It exceeds chance by a fixed margin, or by the sampling error of guessing if that is larger.

    Args:
        recording_counts: [class]. Each recording is one trial, since its windows are correlated.
    """
    class_count = len(recording_counts)
    chance = 1 / max(class_count, 2)
    standard_error = np.sqrt(chance * (1 - chance) * np.sum(1 / recording_counts)) / class_count
    margin = max(MIN_ADJUSTED_ACCURACY * (1 - chance), CHANCE_Z_SCORE * float(standard_error))
    return min(chance + margin, MAX_REQUIRED_ACCURACY)


def create_default_gate(
    params: VerifyParams, switch: str, title: str, value: str, limit: str, cause: str | None
) -> Gate:
    """`cause` is None if the model meets the limit."""
    key = f"verify.{switch}"
    return Gate(
        key=key,
        title=title,
        value=value,
        limit=limit,
        is_enabled=getattr(params, switch),
        failure=cause and f"{title.lower()}: {value} {cause} (`{key}: false` disables this gate)",
    )


def _format_results(test_value: float, validation_value: float | None) -> str:
    suffix = "" if validation_value is None else f" ({validation_value:.1%} on validation)"
    return f"{test_value:.1%}{suffix}"


def _check_chance(
    params: VerifyParams,
    title: str,
    confusion: NDArray[np.int64],
    counts: NDArray[np.int64],
    validation_accuracy: float | None,
) -> Gate:
    """`counts` are the test recordings of each class of `confusion` [actual, predicted].

    Args:
        validation_accuracy: If it is given, it can meet the limit instead.
    """
    recalls = confusion.diagonal() / np.maximum(confusion.sum(axis=1), 1)
    accuracy, limit = recalls[counts > 0].mean(), compute_required_accuracy(counts[counts > 0])
    cause = (
        f"is not clearly better than chance, expected at least {limit:.1%} "
        f"on {counts.sum()} test recordings"
    )
    texts = title, _format_results(accuracy, validation_accuracy), f"at least {limit:.1%}"
    failure = cause if max(accuracy, validation_accuracy or 0) < limit else None
    return create_default_gate(params, "require_above_chance", *texts, failure)


def _check_default_gates(
    params: VerifyParams, metrics: Metrics, details: MetricDetails, counts: NDArray[np.int64]
) -> Iterator[Gate]:
    confusion = np.array(details.confusion)
    is_target = np.array([name in details.found for name in details.classes])
    # One error in so small a test does not show that a model is useless, unless validation agrees.
    is_small = counts[is_target].sum() < MIN_TEST_RECORDING_COUNT
    validation_accuracy = metrics.validation.accuracy if is_small else None
    validation_recall = metrics.validation.recall if is_small else None
    yield _check_chance(params, "Accuracy against chance", confusion, counts, validation_accuracy)
    # An easy negative class would hide a model that guesses among its targets.
    if np.count_nonzero(counts[is_target]) > 1 and counts[~is_target].any():
        target_results = confusion[np.ix_(is_target, is_target)], counts[is_target]
        yield _check_chance(params, "Accuracy among targets", *target_results, validation_accuracy)

    recall = float(np.mean([*details.found.values()]))
    cause = f"is below {MIN_EVENT_RECALL:.0%}, so the detector almost never gives a correct event"
    value = _format_results(recall, validation_recall)
    texts = "Targets detected", value, f"at least {MIN_EVENT_RECALL:.0%}"
    failure = None if max(recall, validation_recall or 0) >= MIN_EVENT_RECALL else cause
    yield create_default_gate(params, "require_detections", *texts, failure)
    yield from check_targets(params, metrics)


def check_targets(params: VerifyParams, metrics: TaskMetrics) -> Iterator[Gate]:
    """Yield a gate for each rate that a threshold was calibrated to."""
    for result in list_target_results(metrics):
        if switch := TARGET_SWITCHES.get(result.metric_name):
            target = result.format_target()
            cause = (
                f"exceeds the target of {target} in calibrate.{result.metric_name} "
                "beyond its 95% interval; add data to calibrate on, or raise the target"
            )
            texts = result.title, result.format_value(), f"not significantly above {target}"
            failure = cause if result.is_significantly_exceeded else None
            yield create_default_gate(params, switch, *texts, failure)


def check_limit(
    key: str, title: str, value: float | None, limit: float | None, number_format: str
) -> Iterator[Gate]:
    """Yield the gate of a limit in params.yaml, if it is set and its metric applies."""
    if value is not None and limit is not None:
        is_minimum = key.startswith("verify.min_")
        side, direction = ("below", "at least") if is_minimum else ("above", "at most")
        failure = f"{title.lower()}: {value} is {side} the limit of {limit} in {key}"
        yield Gate(
            key=key,
            title=title,
            value=f"{value:{number_format}}",
            limit=f"{direction} {limit:{number_format}}",
            failure=failure if (value < limit if is_minimum else value > limit) else None,
        )


def check_alarm_limits(
    params: VerifyParams, recall: float | None, alarm_rate: float | None
) -> Iterator[Gate]:
    """Yield the gates of the limits on events."""
    yield from check_limit("verify.min_recall", "Recall", recall, params.min_recall, ".1%")
    key, title = "verify.max_false_alarms_per_hour", "False alarms per hour"
    yield from check_limit(key, title, alarm_rate, params.max_false_alarms_per_hour, "g")


def check_board_limits(board: BoardParams, cost: DeviceCost) -> Iterator[Gate]:
    for name, limit in board:
        yield from check_limit(f"board.{name}", BOARD_TITLES[name], getattr(cost, name), limit, ",")


def check_quantization(params: QuantizeParams, metrics: QuantizationMetrics) -> Iterator[Gate]:
    if (max_drop := params.max_accuracy_drop) is not None:
        yield Gate(
            key="quantize.max_accuracy_drop",
            title="Int8 accuracy drop",
            value=f"{metrics.accuracy_drop:.1%}",
            limit=f"at most {max_drop:.1%}",
            failure=metrics.get_gate_failure(params),
        )


def check_gates(
    task: TaskParams,
    metrics: Metrics,
    details: MetricDetails,
    quantization: QuantizationMetrics,
    recording_counts: Sequence[int],
) -> list[Gate]:
    """Return the result of each gate that applies to the task, including disabled default gates.

    Args:
        recording_counts: [class]: the test recordings that count toward accuracy.
    """
    test, verify = metrics.test, task.verify
    accuracy_limit = "verify.min_accuracy", "Balanced accuracy", test.accuracy, verify.min_accuracy
    return [
        *_check_default_gates(verify, metrics, details, np.array(recording_counts)),
        *check_limit(*accuracy_limit, ".1%"),
        *check_alarm_limits(verify, test.recall, test.false_alarms_per_hour),
        *check_board_limits(task.board, metrics.device),
        *check_quantization(task.quantize, quantization),
    ]
