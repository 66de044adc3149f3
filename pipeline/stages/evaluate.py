"""Measures the calibrated int8 model through the firmware's C, and the folds' models with it."""

from typing import NamedTuple

from pipeline.common.errors import PipelineError
from pipeline.common.files import write_csv, write_file
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.classifier import compute_anomaly_auroc
from pipeline.evaluation.anomalies.scoring import AnomalyPredictions
from pipeline.evaluation.cross_validation import cross_validate
from pipeline.evaluation.group_counts import count_by_group
from pipeline.evaluation.leakage_estimate import estimate_leakage
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.regression import RegressionPredictions
from pipeline.evaluation.robustness import evaluate_robustness
from pipeline.evaluation.scoring import compute_metric_details, compute_split_metrics
from pipeline.evaluation.targets import get_calibration_targets
from pipeline.params.task import ProjectParams, TaskParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.cost import estimate_device_cost
from pipeline.runtime.trace_cache import CachingRuntime
from pipeline.schemas.base import Record
from pipeline.schemas.manifest import SPLITS, DataSummary
from pipeline.schemas.metrics import DeviceCost, Metrics, TaskMetrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics, RegressionMetrics
from pipeline.stages import run_stage


class Outputs(NamedTuple):
    metrics: TaskMetrics
    details: Record
    confusion_rows: list[tuple[str, str]]
    counts: Record = Record()  # `tinyml compare` tests only classifiers


def _evaluate_classifier(
    task: TaskParams, corpora: list[Corpus], bundle: Bundle, runtime: Runtime, device: DeviceCost
) -> Outputs:
    (train, validation, test), classes = corpora, bundle.interface.classes
    folds, fold_details = cross_validate(bundle.name, task)
    test_predictions = Predictions.from_corpus(test, bundle, runtime)
    validation_predictions = Predictions.from_corpus(validation, bundle, runtime)
    metrics = Metrics(
        targets=get_calibration_targets(task.calibrate),
        test=compute_split_metrics(test_predictions),
        validation=compute_split_metrics(validation_predictions),
        folds=folds,
        anomaly_auroc=compute_anomaly_auroc(train, test, bundle, task.calibrate, runtime),
        robustness=evaluate_robustness(test, bundle, runtime),
        leak=estimate_leakage(train, test),
        device=device,
    )
    pairs = test_predictions.windows[["label", "predicted"]].tolist()
    return Outputs(
        metrics,
        compute_metric_details(test_predictions).model_copy(update={"folds": fold_details}),
        [(classes[actual], classes[predicted]) for actual, predicted in pairs],
        count_by_group(validation_predictions, train, validation),
    )


def _evaluate_anomaly_task(
    task: TaskParams, corpora: list[Corpus], bundle: Bundle, runtime: Runtime, device: DeviceCost
) -> Outputs:
    test = AnomalyPredictions.from_corpus(corpora[-1], bundle, runtime)
    targets = get_calibration_targets(task.calibrate)
    metrics = AnomalyMetrics(targets=targets, test=test.compute_metrics(), device=device)
    if not metrics.test.normal_count:
        raise PipelineError("no normal test recording is as long as prepare.window_s: lower it")
    return Outputs(metrics, test.build_details(), test.list_confusion_rows())


def _evaluate_regression(
    _: TaskParams, corpora: list[Corpus], bundle: Bundle, runtime: Runtime, device: DeviceCost
) -> Outputs:
    validation, test = (RegressionPredictions.from_corpus(c, bundle, runtime) for c in corpora[1:])
    metrics = RegressionMetrics(
        test=test.compute_metrics(), validation=validation.compute_metrics(), device=device
    )
    return Outputs(metrics, test.build_details(), test.list_confusion_rows())


def main(params: ProjectParams, name: str) -> None:
    task, paths, bundle = params.get_task(name), TaskPaths.from_task(name), Bundle.load(name)
    corpora = [Corpus.open(paths.prepared_directory / split) for split in SPLITS]
    runtime = CachingRuntime(bundle)
    evaluate_task = {
        "classification": _evaluate_classifier,
        "anomaly": _evaluate_anomaly_task,
        "regression": _evaluate_regression,
    }[bundle.interface.objective]
    outputs = evaluate_task(task, corpora, bundle, runtime, estimate_device_cost(bundle, runtime))
    outputs.metrics.not_held_out = DataSummary.load(paths.data_summary).not_held_out or None
    outputs.metrics.save(paths.metrics)
    write_file(paths.summary, outputs.metrics.format_summary(name))
    outputs.counts.save(paths.counts)
    outputs.details.save(paths.details)
    write_csv(paths.confusion, ("actual", "predicted"), outputs.confusion_rows)


if __name__ == "__main__":
    run_stage(main)
