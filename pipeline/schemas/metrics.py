"""metrics.json, summary.json, details.json and counts.json. docs/results.md defines each metric.

Every field called `accuracy` is balanced accuracy: the mean of the classes' recalls.
"""

import json
from pathlib import Path
from typing import Literal, get_args

from pydantic import Field

from pipeline.common.files import write_file
from pipeline.schemas.base import Record

MetricName = Literal["accuracy", "recall", "false_alarms_per_hour"]  # on which runs are compared
METRIC_NAMES: tuple[MetricName, ...] = get_args(MetricName)


class Interval(Record):
    """A 95% interval."""

    low: float
    high: float


class DetectionLatency(Record):
    """The time from the end of the sound to the event, over the clips that were detected."""

    median_ms: int
    p95_ms: int
    within_400_ms: float  # a fraction of those clips
    one_event: float  # the fraction that trigger exactly one event


class SplitMetrics(Record):
    """One split's metrics. If every class is a target, recall and false alarms are None."""

    accuracy: float
    accuracy_ci95: Interval
    calibration_error: float | None = None
    recall: float | None = None
    recall_ci95: Interval | None = None
    false_alarms_per_hour: float | None = None
    false_alarms_per_hour_ci95: Interval | None = None
    false_alarms: int | None = None
    negative_hours: float | None = None
    others_firing: float | None = None  # false positive rate: negative windows with an event
    others_firing_ci95: Interval | None = None
    # The fraction of whole negative clips with an event, unless they count in the hourly rate.
    clip_false_positive_rate: float | None = None
    clip_false_positive_rate_ci95: Interval | None = None
    misclassified_events_per_hour: float | None = None  # only if every class is a target
    misclassified_events_per_hour_ci95: Interval | None = None
    timing: DetectionLatency | None = None
    anomaly_rate: float | None = None  # the fraction of normal windows above the anomaly threshold
    anomaly_rate_ci95: Interval | None = None


class CrossValidationMetrics(SplitMetrics):
    """Pooled over all folds' test groups. A spread is a standard deviation across folds."""

    count: int  # of folds
    accuracy_spread: float
    recall_spread: float | None = None
    int8_drop: float  # mean accuracy drop from float to int8


class RobustnessMetrics(Record):
    """Test metrics under one perturbation."""

    accuracy: float
    recall: float | None = None


class LeakageEstimate(Record):
    """A baseline classifier's accuracy with the same windows split by group, and at random."""

    by_group: float
    at_random: float


class AnomalyAuroc(Record):
    """How well the anomaly score separates a class that it was not fitted on from the others."""

    mean: float
    left_out: dict[str, float]  # by the class that was left out


class DeviceCost(Record):
    """A detector's cost on the ESP32-S3. Flash excludes code, and the rates are modelled."""

    ram_bytes: int
    flash_bytes: int
    instructions_per_second: int
    flash_read_bytes_per_second: int | None = None  # 0 if the weights are in RAM


class CalibrationTargets(Record):
    """The values in `calibrate` to which thresholds were fitted."""

    false_alarms_per_hour: float | None = None
    clip_false_positive_rate: float | None = None
    anomaly_rate: float | None = None


class TaskMetrics(Record):
    """What the metrics of every objective have."""

    # By class, why its test recordings are not from groups that training never saw. If it is set,
    # no metric of `test`, `validation` or `folds` estimates the performance on new groups.
    not_held_out: dict[str, str] | None = None
    device: DeviceCost

    def _summarize_validation(self) -> dict[str, float]:
        return {}

    def format_summary(self, task: str) -> str:
        """Return summary.json, which DVC reads as the metrics of a run.

        The values are nested under `task`, because DVC prefixes a key that two files share with
        the file's whole path.
        """
        validation, device = self._summarize_validation(), self.device.model_dump(exclude_none=True)
        summary = {"validation": validation} if validation else {}
        return json.dumps({task: summary | {"device": device}}, indent=1) + "\n"


class Metrics(TaskMetrics):
    """All metrics of a classifier."""

    targets: CalibrationTargets = CalibrationTargets()
    test: SplitMetrics
    validation: SplitMetrics
    folds: CrossValidationMetrics | None = None
    anomaly_auroc: AnomalyAuroc | None = None
    robustness: dict[str, RobustnessMetrics] = Field(default_factory=dict)  # by perturbation
    leak: LeakageEstimate | None = None

    def _summarize_validation(self) -> dict[str, float]:
        return self.validation.model_dump(include=set[str](METRIC_NAMES), exclude_none=True)


class FalseAlarmStatistics(Record):
    """The false alarms in some negative recordings."""

    count: int
    hours: float
    per_hour_ci95: Interval | None = None


class NegativeStatistics(Record):
    """Counts for one kind of negative recording. `*_firing` counts those with a false alarm."""

    windows: int
    misclassified: int
    windows_firing: int
    recordings: int
    recordings_firing: int


class MetricDetails(Record):
    """Test results by class and by source, for the report."""

    classes: list[str]
    confusion: list[list[int]]  # [actual][predicted]
    found: dict[str, float]  # recall, by target
    false_alarms: dict[str, FalseAlarmStatistics]  # by source
    others: dict[str, NegativeStatistics] = Field(default_factory=dict)  # by source/original label
    folds: MetricDetails | None = None  # the same, pooled over all folds' test groups


class GroupCounts(Record):
    """Validation counts by group, for paired tests. Groups are numbered in order of name."""

    train_digest: str
    validation_digest: str
    targets: int  # the first classes
    windows: list[tuple[int, int, int, int, int]]  # group, class, total, correct, detected
    false_alarms: list[tuple[int, float, int]]  # group, hours, count

    def save(self, path: Path) -> None:
        """Write one line, since indentation would put each of thousands of numbers on a line."""
        write_file(path, self.model_dump_json() + "\n")

    def is_comparable_to(self, other: GroupCounts) -> bool:
        """Return whether both models were scored on the same windows.

        Equal digests are not sufficient, because a model skips recordings that are too short.
        """
        totals, other_totals = ([row[:3] for row in counts.windows] for counts in (self, other))
        return self.validation_digest == other.validation_digest and totals == other_totals
