"""The gates of anomaly detection and of regression."""

from collections.abc import Iterator

from pipeline.evaluation.gates import (
    MIN_ADJUSTED_ACCURACY,
    check_alarm_limits,
    check_board_limits,
    check_limit,
    check_quantization,
    check_targets,
    create_default_gate,
)
from pipeline.params.task import TaskParams
from pipeline.schemas.quantization import QuantizationMetrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics, RegressionMetrics
from pipeline.schemas.verification import Gate


def check_anomaly_gates(task: TaskParams, metrics: AnomalyMetrics) -> Iterator[Gate]:
    """Yield each gate that applies. A limit on faults is missed if the test has none."""
    test, verify = metrics.test, task.verify
    yield from check_targets(verify, metrics)
    yield from check_limit("verify.min_auroc", "AUROC", test.auroc or 0, verify.min_auroc, ".3f")
    yield from check_alarm_limits(verify, test.recall or 0, test.false_alarms_per_hour)
    yield from check_board_limits(task.board, metrics.device)


def check_regression_gates(
    task: TaskParams, metrics: RegressionMetrics, quantization: QuantizationMetrics
) -> Iterator[Gate]:
    """Yield each gate that applies. By default, the model must clearly beat a constant."""
    test, limit = metrics.test, f"at least {MIN_ADJUSTED_ACCURACY:g}"
    cause = f"is not clearly better than predicting the mean, expected {limit}"
    failure = cause if test.r_squared < MIN_ADJUSTED_ACCURACY else None
    texts = "R squared", f"{test.r_squared:.3f}", limit
    yield create_default_gate(task.verify, "require_above_chance", *texts, failure)
    yield from check_limit("verify.max_rmse", "RMSE", test.rmse, task.verify.max_rmse, "g")
    yield from check_board_limits(task.board, metrics.device)
    yield from check_quantization(task.quantize, quantization)
