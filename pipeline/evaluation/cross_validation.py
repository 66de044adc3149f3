"""Calibrates each fold's model on its validation groups, and pools the test results."""

from dataclasses import replace
from statistics import mean, stdev

from pipeline.common.paths import FoldPaths, TaskPaths
from pipeline.datasets.corpus import open_fold
from pipeline.evaluation.calibration import calibrate_decision
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scoring import compute_metric_details, compute_split_metrics
from pipeline.params.task import TaskParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.interface import Interface
from pipeline.schemas.manifest import FoldAssignment
from pipeline.schemas.metrics import CrossValidationMetrics, MetricDetails
from pipeline.schemas.quantization import QuantizationMetrics


def _predict_fold(name: str, task: TaskParams, paths: FoldPaths) -> Predictions:
    prepared_directory = TaskPaths.from_task(name).prepared_directory
    train, validation, test = open_fold(FoldAssignment.load(paths.assignment), prepared_directory)
    interface = Interface.load(paths.interface)
    bundle = Bundle.create_uncalibrated(name, paths.tflite.read_bytes(), interface)
    runtime = Runtime(name, bundle.generate_sources())
    decision = calibrate_decision(train, validation, bundle, task.calibrate, runtime)
    return Predictions.from_corpus(test, replace(bundle, decision=decision), runtime)


def cross_validate(
    name: str, task: TaskParams
) -> tuple[CrossValidationMetrics, MetricDetails] | tuple[None, None]:
    """Evaluate the trained folds of task `name`. Return (None, None) if it has none."""
    folds = TaskPaths.from_task(name).list_folds()
    if not folds:
        return None, None
    fold_predictions = [_predict_fold(name, task, paths) for paths in folds]
    fold_metrics = [compute_split_metrics(predictions) for predictions in fold_predictions]
    recalls = [metrics.recall for metrics in fold_metrics if metrics.recall is not None]
    drops = [QuantizationMetrics.load(paths.quantization).accuracy_drop for paths in folds]
    pooled_predictions = Predictions.concatenate(fold_predictions)
    pooled_metrics = CrossValidationMetrics(
        **dict(compute_split_metrics(pooled_predictions)),
        count=len(folds),
        accuracy_spread=round(stdev(metrics.accuracy for metrics in fold_metrics), 4),
        recall_spread=round(stdev(recalls), 4) if recalls else None,
        int8_drop=round(mean(drops), 4),
    )
    return pooled_metrics, compute_metric_details(pooled_predictions)
