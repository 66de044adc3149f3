"""metrics.json and details.json of anomaly detection and regression. See docs/sensors.md."""

from typing import Literal

from pipeline.schemas.base import Record
from pipeline.schemas.metrics import CalibrationTargets, Interval, TaskMetrics


class AnomalySplitMetrics(Record):
    """A metric is None if it needs normal recordings or faults, and there are none."""

    normal_count: int  # of recordings
    fault_count: int
    false_alarms_per_hour: float | None = None
    false_alarms_per_hour_ci95: Interval | None = None
    false_alarms: int | None = None
    negative_hours: float | None = None
    anomaly_rate: float | None = None  # the fraction of normal windows above the threshold
    anomaly_rate_ci95: Interval | None = None
    recall: float | None = None  # the fraction of faults with an event
    recall_ci95: Interval | None = None
    auroc: float | None = None  # of each recording's mean score
    auroc_ci95: Interval | None = None
    window_auroc: float | None = None
    f1: float | None = None  # of the windows that events cover


class AnomalyMetrics(TaskMetrics):
    """The model is fitted to the validation split too, so that has no metrics."""

    objective: Literal["anomaly"] = "anomaly"
    targets: CalibrationTargets
    test: AnomalySplitMetrics


class RegressionSplitMetrics(Record):
    """Errors are in the target's unit. An interval is None if there is only one group."""

    recording_count: int
    rmse: float
    rmse_ci95: Interval | None = None
    mae: float
    mae_ci95: Interval | None = None
    final_rmse: float  # at the last step of each recording
    final_rmse_ci95: Interval | None = None
    error_p95: float  # 95% of the absolute errors are smaller
    r_squared: float


class RegressionMetrics(TaskMetrics):
    objective: Literal["regression"] = "regression"
    test: RegressionSplitMetrics
    validation: RegressionSplitMetrics

    def _summarize_validation(self) -> dict[str, float]:
        return self.validation.model_dump(include={"rmse", "mae", "r_squared"})


class Timeline(Record):
    """One test recording over time."""

    recording: str
    label: str
    times_s: list[float]
    series: dict[str, list[float]]  # by name, [time]
    # These describe an anomaly score.
    is_fault: bool | None = None
    event_count: int | None = None
    shares: list[float] | None = None  # [feature], of the score; negative if the feature is low


class AnomalyDetails(Record):
    timelines: list[Timeline]


class RegressionDetails(Record):
    points: list[tuple[float, float]]  # actual and predicted
    timelines: list[Timeline]
