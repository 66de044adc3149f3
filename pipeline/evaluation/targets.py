"""Pairs each calibration target with its result on the test split."""

from typing import NamedTuple

from pipeline.params.task import CalibrateParams
from pipeline.schemas.metrics import CalibrationTargets, Interval, Metrics, TaskMetrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics

TITLES = {  # by field of SplitMetrics
    "false_alarms_per_hour": "False alarms per hour",
    "misclassified_events_per_hour": "Misclassified events per hour",
    "clip_false_positive_rate": "Clip false positive rate",
    "anomaly_rate": "Anomaly false positive rate",
}


class TargetResult(NamedTuple):
    """A test metric, and the maximum for which its threshold was calibrated."""

    metric_name: str  # a key of TITLES
    value: float
    interval: Interval
    target: float

    @property
    def title(self) -> str:
        return TITLES[self.metric_name]

    @property
    def is_significantly_exceeded(self) -> bool:
        """Whether the whole 95% interval is above the target."""
        return self.interval.low > self.target

    def format_rate(self, rate: float) -> str:
        """Format a number in the metric's unit."""
        return f"{rate:.1f}" if self.metric_name.endswith("per_hour") else f"{rate:.1%}"

    def format_value(self) -> str:
        """Format the result with its 95% interval."""
        value, low, high = map(self.format_rate, (self.value, *dict(self.interval).values()))
        return f"{value} ({low} to {high})"

    def format_target(self) -> str:
        """Format the target without rounding it."""
        is_hourly = self.metric_name.endswith("per_hour")
        return f"{self.target:g}" if is_hourly else f"{100 * self.target:g}%"


def get_calibration_targets(params: CalibrateParams) -> CalibrationTargets:
    """Return the targets that calibration used. A fixed `params.threshold` replaces two of them."""
    if params.threshold:
        return CalibrationTargets(anomaly_rate=params.anomaly_rate)
    return CalibrationTargets.model_validate(params, from_attributes=True)


def list_target_results(metrics: TaskMetrics) -> list[TargetResult]:
    """Return the test metrics that were measured and have a target."""
    if not isinstance(metrics, Metrics | AnomalyMetrics):
        return []
    targets = dict(metrics.targets)
    targets["misclassified_events_per_hour"] = metrics.targets.false_alarms_per_hour
    return [
        TargetResult(name, getattr(metrics.test, name), interval, targets[name])
        for name in TITLES
        if targets[name] and (interval := getattr(metrics.test, f"{name}_ci95", None))
    ]
