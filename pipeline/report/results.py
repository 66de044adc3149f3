"""A task's committed results, formatted for the report, the terminal and the model card."""

from dataclasses import dataclass

from pipeline.common.paths import TaskPaths
from pipeline.common.text import render_document
from pipeline.evaluation.targets import TITLES
from pipeline.report.base_results import Results, format_fraction, format_hourly_rate
from pipeline.report.sensor_results import AnomalyResults, RegressionResults
from pipeline.schemas.interface import Interface
from pipeline.schemas.metrics import MetricDetails, Metrics, SplitMetrics


def _format_split_metrics(metrics: SplitMetrics) -> dict[str, str]:
    rows = {"Balanced accuracy": format_fraction(metrics.accuracy, metrics.accuracy_ci95)}
    if interval := metrics.recall_ci95:
        rows["Recall"] = format_fraction(metrics.recall, interval)
    if interval := metrics.false_alarms_per_hour_ci95:
        rows[TITLES["false_alarms_per_hour"]] = (
            f"{format_hourly_rate(metrics.false_alarms_per_hour, interval)}: "
            f"{metrics.false_alarms} in {metrics.negative_hours:.2f} h"
        )
    if interval := metrics.misclassified_events_per_hour_ci95:
        rows[TITLES["misclassified_events_per_hour"]] = format_hourly_rate(
            metrics.misclassified_events_per_hour, interval
        )
    if interval := metrics.others_firing_ci95:
        rows["False positive rate"] = format_fraction(metrics.others_firing, interval)
    if interval := metrics.clip_false_positive_rate_ci95:
        rows[TITLES["clip_false_positive_rate"]] = format_fraction(
            metrics.clip_false_positive_rate, interval
        )
    if latency := metrics.timing:
        rows["Detection latency"] = (
            f"median {latency.median_ms} ms after the sound ends; "
            f"{latency.within_400_ms:.1%} within 400 ms; {latency.one_event:.1%} as a single event"
        )
    if metrics.calibration_error is not None:
        rows["Calibration error"] = f"{metrics.calibration_error:.1%}"
    if metrics.anomaly_rate is not None:
        rows[TITLES["anomaly_rate"]] = format_fraction(
            metrics.anomaly_rate, metrics.anomaly_rate_ci95
        )
    return rows


@dataclass(frozen=True)
class TaskResults(Results[Metrics, MetricDetails]):
    """A classifier's results."""

    record_types = Metrics, MetricDetails

    @property
    def description(self) -> str:
        return f"A {'windowed' if self.interface.is_windowed else 'streaming'} int8 network"

    def _format_test_metrics(self) -> dict[str, str]:
        return _format_split_metrics(self.metrics.test)

    @property
    def formatted_fold_metrics(self) -> dict[str, str]:
        folds = self.metrics.folds
        return self._add_context(_format_split_metrics(folds)) if folds else {}

    @property
    def quality_warnings(self) -> list[str]:
        warnings = super().quality_warnings
        if labels := [f"“{label}”" for label, recall in self.details.found.items() if recall == 0]:
            warnings.append(f"Never detected in the test: {', '.join(labels)}.")
        return warnings

    @property
    def negative_hours(self) -> float | None:
        return (self.metrics.folds or self.metrics.test).negative_hours


def load_results(name: str) -> TaskResults | AnomalyResults | RegressionResults:
    """Return the results of task `name`, whatever its objective."""
    match Interface.load(TaskPaths.from_task(name).interface).objective:
        case "classification":
            return TaskResults.load(name)
        case "anomaly":
            return AnomalyResults.load(name)
        case "regression":
            return RegressionResults.load(name)


def render_model_card(name: str) -> str:
    """Return the Markdown model card that is exported with the C of task `name`."""
    return render_document("pipeline.report", "card.md", task=load_results(name))
