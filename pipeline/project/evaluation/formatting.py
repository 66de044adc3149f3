"""Formats an evaluation for the terminal."""

from collections import defaultdict
from collections.abc import Iterator

from pipeline.common.terminal import escape_unprintable
from pipeline.common.text import format_table
from pipeline.project.evaluation.results import (
    AnyEvaluation,
    ConfusionMatrix,
    Evaluation,
    SubsetMetrics,
    SubsetName,
)
from pipeline.schemas.metrics import Interval
from pipeline.schemas.sensor_metrics import AnomalySplitMetrics, RegressionSplitMetrics

SUBSET_TITLES: dict[SubsetName, str] = {
    "held_out": "Held out",
    "unverified": "Not known to be held out",
    "same_group": "Not held out, from groups that the model was trained or calibrated on",
    "seen": "Not held out, used to train or calibrate the model",
}
MAX_LISTED_COUNT = 6


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _format_list(items: list[str]) -> str:
    omitted_count = len(items) - MAX_LISTED_COUNT
    return ", ".join(items[:MAX_LISTED_COUNT]) + f" and {omitted_count} more" * (omitted_count > 0)


def _format_fraction(fraction: float, interval: Interval | None) -> str:
    return f"{fraction:.1%}" + (f" ({interval.low:.1%} to {interval.high:.1%})" if interval else "")


def _format_number(value: float, interval: Interval | None) -> str:
    return f"{value:.4g}" + (f" ({interval.low:.4g} to {interval.high:.4g})" if interval else "")


def _list_alarm_rows(metrics: SubsetMetrics | AnomalySplitMetrics) -> list[tuple[str, str]]:
    recall, false_alarms = "not measured: there are no targets", "not measured: no negatives"
    if metrics.recall is not None:
        recall = _format_fraction(metrics.recall, metrics.recall_ci95)
    if interval := metrics.false_alarms_per_hour_ci95:
        false_alarms = (
            f"{metrics.false_alarms_per_hour:.1f} ({interval.low:.1f} to {interval.high:.1f}): "
            f"{metrics.false_alarms} in {metrics.negative_hours:g} h"
        )
    return [("recall", recall), ("false alarms per hour", false_alarms)]


def _list_classifier_rows(metrics: SubsetMetrics) -> list[tuple[str, str]]:
    rows = _list_alarm_rows(metrics)
    rows[1:1] = [
        (f"  {escape_unprintable(name)}", _format_fraction(item.recall, item.recall_ci95))
        for name, item in metrics.recall_by_class.items()
    ]
    if metrics.clip_false_positive_rate is not None:
        rate = _format_fraction(
            metrics.clip_false_positive_rate, metrics.clip_false_positive_rate_ci95
        )
        rows.append(("short negative clips", f"{rate} give an event, and are not in that rate"))
    if metrics.others_firing is not None:
        rate = _format_fraction(metrics.others_firing, metrics.others_firing_ci95)
        rows.append(("false positive rate", f"{rate} of negative windows"))
    rows.append(("balanced accuracy", _format_fraction(metrics.accuracy, metrics.accuracy_ci95)))
    return rows


def _format_metrics(
    subset: SubsetName, metrics: SubsetMetrics | AnomalySplitMetrics | RegressionSplitMetrics
) -> Iterator[str]:
    if isinstance(metrics, SubsetMetrics):
        size = _format_count(metrics.recording_count, "recording")
        size += f" in {_format_count(metrics.group_count, 'group')}"
        rows = _list_classifier_rows(metrics)
    elif isinstance(metrics, AnomalySplitMetrics):
        size = _format_count(metrics.normal_count, "normal recording")
        size += f" and {_format_count(metrics.fault_count, 'fault')}"
        rows = _list_alarm_rows(metrics)
        if metrics.auroc is not None:
            rows.append(("AUROC", _format_number(metrics.auroc, metrics.auroc_ci95)))
    else:
        size = _format_count(metrics.recording_count, "recording")
        rows = [
            ("RMSE", _format_number(metrics.rmse, metrics.rmse_ci95)),
            ("RMSE at the last step", _format_number(metrics.final_rmse, metrics.final_rmse_ci95)),
            ("mean absolute error", _format_number(metrics.mae, metrics.mae_ci95)),
            ("R squared", _format_number(metrics.r_squared, None)),
        ]
    yield f"\n{SUBSET_TITLES[subset]}: {size}"
    yield from (f"  {line}" for line in format_table(rows, "<<"))


def _format_confusion(matrix: ConfusionMatrix) -> Iterator[str]:
    rows = [["actual \\ predicted", *matrix.predicted, "correct"]]
    for name, counts, intervals in zip(
        matrix.actual, matrix.counts, matrix.fractions_ci95, strict=True
    ):
        correct = ""
        if name in matrix.predicted:
            index = matrix.predicted.index(name)
            correct = _format_fraction(counts[index] / sum(counts), intervals[index])
        rows.append([name, *map(str, counts), correct])
    yield "\n  Confusion matrix of windows, before thresholds:"
    yield from (f"  {line}" for line in format_table(rows, f"<{'>' * len(matrix.predicted)}<"))


def _describe_data(evaluation: AnyEvaluation) -> Iterator[str]:
    yield from evaluation.layout
    labels_by_class = defaultdict(list)
    for label, classes in evaluation.classes_by_label.items():
        labels_by_class[" or ".join(classes) or "nothing, and is skipped"].append(label)
    if labels_by_class:
        yield "Classes:"
    for name, labels in labels_by_class.items():
        yield f"  {_format_list(labels)} -> {name}"
    for split, verb in (("train", "trained"), ("validation", "calibrated")):
        if files := [file for file, name in evaluation.seen_files.items() if name == split]:
            yield (
                f"The model was {verb} on {_format_count(len(files), 'file')}: "
                f"{_format_list(files)}"
            )
    if not evaluation.seen_files and evaluation.subset == "held_out":
        yield "No file is a copy of one that the model was trained or calibrated on."


def format_evaluation(evaluation: AnyEvaluation) -> Iterator[str]:
    """Yield the lines that `tinyml evaluate` prints."""
    yield from map(escape_unprintable, _describe_data(evaluation))
    yield from _format_metrics(evaluation.subset, evaluation)
    if isinstance(evaluation, Evaluation):
        yield from _format_confusion(evaluation.confusion)
    for subset, metrics in evaluation.other_subsets.items():
        yield from _format_metrics(subset, metrics)
    yield "\nParentheses give 95% intervals."
