"""The committed results of anomaly detection and of regression, formatted as text."""

from dataclasses import dataclass

from pipeline.evaluation.targets import TITLES
from pipeline.report.base_results import Results, format_fraction, format_hourly_rate
from pipeline.schemas.metrics import Interval
from pipeline.schemas.sensor_metrics import (
    AnomalyDetails,
    AnomalyMetrics,
    AnomalySplitMetrics,
    RegressionDetails,
    RegressionMetrics,
    RegressionSplitMetrics,
)


def _format_number(value: float, interval: Interval | None, spec: str) -> str:
    bounds = f" ({interval.low:{spec}} to {interval.high:{spec}})" if interval else ""
    return f"{value:{spec}}{bounds}"


def format_anomaly_metrics(metrics: AnomalySplitMetrics) -> dict[str, str]:
    """Return the metrics that were measured as text, by title."""
    rows = {}
    if interval := metrics.false_alarms_per_hour_ci95:
        rows[TITLES["false_alarms_per_hour"]] = (
            f"{format_hourly_rate(metrics.false_alarms_per_hour, interval)}: "
            f"{metrics.false_alarms} in {metrics.negative_hours:.2f} h"
        )
        rows[TITLES["anomaly_rate"]] = format_fraction(
            metrics.anomaly_rate, metrics.anomaly_rate_ci95
        )
    if interval := metrics.recall_ci95:
        recall = format_fraction(metrics.recall, interval)
        rows["Recall"] = f"{recall} of {metrics.fault_count} faults"
    if metrics.auroc is not None:
        rows["AUROC of recordings"] = _format_number(metrics.auroc, metrics.auroc_ci95, ".3f")
        rows["AUROC of windows"] = f"{metrics.window_auroc:.3f}"
        rows["F1 of windows"] = f"{metrics.f1:.3f}"
    return rows


def format_regression_metrics(metrics: RegressionSplitMetrics) -> dict[str, str]:
    """Return the metrics as text, by title."""
    return {
        "RMSE": _format_number(metrics.rmse, metrics.rmse_ci95, ".4g"),
        "Mean absolute error": _format_number(metrics.mae, metrics.mae_ci95, ".4g"),
        "RMSE at the end of each recording": _format_number(
            metrics.final_rmse, metrics.final_rmse_ci95, ".4g"
        ),
        "95th percentile of the absolute error": f"{metrics.error_p95:.4g}",
        "R squared": f"{metrics.r_squared:.3f}",
    }


@dataclass(frozen=True)
class AnomalyResults(Results[AnomalyMetrics, AnomalyDetails]):
    record_types = AnomalyMetrics, AnomalyDetails

    @property
    def description(self) -> str:
        count = len(self.decision.anomaly.centres) if self.decision.anomaly else 0
        return f"An anomaly detector with {count} regime{'s' * (count != 1)}"

    def _format_test_metrics(self) -> dict[str, str]:
        return format_anomaly_metrics(self.metrics.test)

    @property
    def negative_hours(self) -> float | None:
        return self.metrics.test.negative_hours

    @property
    def quality_warnings(self) -> list[str]:
        is_blind = self.metrics.test.recall == 0
        return super().quality_warnings + ["No fault in the test gave an event."] * is_blind


@dataclass(frozen=True)
class RegressionResults(Results[RegressionMetrics, RegressionDetails]):
    record_types = RegressionMetrics, RegressionDetails

    @property
    def description(self) -> str:
        return "A streaming int8 regression"

    def _format_test_metrics(self) -> dict[str, str]:
        return format_regression_metrics(self.metrics.test)
