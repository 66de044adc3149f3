"""What the committed results of every task have, formatted as text."""

from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pipeline.common.paths import TaskPaths
from pipeline.evaluation.intervals import compute_poisson_interval
from pipeline.evaluation.targets import TITLES, list_target_results
from pipeline.schemas.base import Record
from pipeline.schemas.decision import Decision
from pipeline.schemas.interface import Interface
from pipeline.schemas.manifest import DataSummary
from pipeline.schemas.metrics import Interval, TaskMetrics
from pipeline.schemas.verification import Verification


def format_fraction(fraction: float | None, interval: Interval | None) -> str:
    return f"{fraction:.1%}" + (f" ({interval.low:.1%} to {interval.high:.1%})" if interval else "")


def format_hourly_rate(rate: float | None, interval: Interval) -> str:
    return f"{rate:.1f} ({interval.low:.1f} to {interval.high:.1f})"


@dataclass(frozen=True)
class Results[MetricsType: TaskMetrics, DetailsType: Record](ABC):
    """The records that the stages stored for one task."""

    name: str
    data: DataSummary
    interface: Interface
    decision: Decision
    metrics: MetricsType
    details: DetailsType
    verification: Verification
    record_types: ClassVar[tuple[Any, Any]]  # of `metrics` and `details`

    @classmethod
    def load(cls, name: str) -> Self:
        paths, (metrics_type, details_type) = TaskPaths.from_task(name), cls.record_types
        return cls(
            name,
            DataSummary.load(paths.data_summary),
            Interface.load(paths.interface),
            Decision.load(paths.decision),
            metrics_type.load(paths.metrics),
            details_type.load(paths.details),
            Verification.load(paths.verification),
        )

    @property
    @abstractmethod
    def description(self) -> str:
        """What the model is, as the start of a sentence."""

    @abstractmethod
    def _format_test_metrics(self) -> dict[str, str]: ...

    def _add_context(self, rows: dict[str, str]) -> dict[str, str]:
        for result in list_target_results(self.metrics):
            if result.title in rows:
                rows[result.title] += f"; the target is {result.format_target()}"
        suffix = "; not held out" if self.data.not_held_out else ""
        return {title: text + suffix for title, text in rows.items()}

    @property
    def formatted_metrics(self) -> dict[str, str]:
        """The test metrics and the device cost as text, by title."""
        device = self.metrics.device
        return self._add_context(self._format_test_metrics()) | {
            "RAM": f"{device.ram_bytes:,} bytes",
            "Flash, excluding code": f"{device.flash_bytes:,} bytes",
            "ESP32-S3 instructions per second, modelled": f"{device.instructions_per_second:,}",
        }

    @property
    def formatted_fold_metrics(self) -> dict[str, str]:
        """The cross-validation metrics as text, by title. It is empty without folds."""
        return {}

    @property
    def leakage_warning(self) -> str | None:
        """Why the metrics are not held out, or None if they are."""
        labels_by_reason = defaultdict(list)
        for label, reason in self.data.not_held_out.items():
            labels_by_reason[reason].append(f"“{label}”")
        reasons = [f"for {', '.join(names)}, {text}" for text, names in labels_by_reason.items()]
        if not reasons:
            return None
        return (
            f"Not held out: {'; '.join(reasons)}. "
            "These metrics can overstate the performance on new people or sessions."
        )

    @property
    def quality_warnings(self) -> list[str]:
        """The test results that are poor, whether or not a gate stops the export for them."""
        warnings = [
            f"{result.title}: {result.format_value()} is above the target of "
            f"{result.format_target()}, "
            f"{'beyond' if result.is_significantly_exceeded else 'but within'} the 95% interval."
            for result in list_target_results(self.metrics)
            if result.value > result.target
        ]
        target_titles = TITLES.values()
        warnings += [
            f"{gate.title}: {gate.value}, expected {gate.limit}, but {gate.key} is false."
            for gate in self.verification.gates
            if gate.failure and not gate.is_enabled and gate.title not in target_titles
        ]
        return warnings

    @property
    def negative_hours(self) -> float | None:
        """The duration on which false alarms were counted."""
        return None

    @property
    def data_warnings(self) -> list[str]:
        """How many more negatives the false-alarm target requires, if there are too few."""
        target_rate, warnings = self.decision.false_alarms_per_hour, []
        min_rate = self.decision.least_false_alarms_per_hour
        hours = self.negative_hours
        if target_rate and min_rate and min_rate > target_rate:
            warnings.append(
                f"The validation split is too short to calibrate a threshold for fewer than about "
                f"{min_rate:g} false alarms per hour. The target of {target_rate:g} requires "
                f"{min_rate / target_rate:.1f} times as many hours of negatives."
            )
        remedy = ", or evaluate more of the existing data with split.folds" * bool(
            self.interface.targets
        )
        if target_rate and hours:
            required_hours = compute_poisson_interval(0, hours=1).high / target_rate
            if required_hours > hours:
                warnings.append(
                    f"Showing a rate below {target_rate:g} per hour requires "
                    f"{required_hours:.2g} h of negatives, even with no false alarm. "
                    f"Add {required_hours - hours:.2g} h to the test split{remedy}."
                )
        return warnings


type AnyResults = Results[Any, Any]
