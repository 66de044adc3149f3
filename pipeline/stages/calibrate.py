"""Fits temperature, thresholds, smoothing, hangover and the anomaly score, on validation."""

from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.anomalies.calibration import calibrate_anomaly_task
from pipeline.evaluation.calibration import calibrate_decision
from pipeline.evaluation.regression import calibrate_regression
from pipeline.params.task import ProjectParams
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.trace_cache import CachingRuntime
from pipeline.stages import run_stage


def main(params: ProjectParams, name: str) -> None:
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    bundle = Bundle.load(name, calibrated=False)
    directories = [paths.prepared_directory / split for split in ("train", "validation")]
    match bundle.interface.objective:
        case "classification":
            train, validation = map(Corpus.open, directories)
            runtime = CachingRuntime(bundle)
            decision = calibrate_decision(train, validation, bundle, task.calibrate, runtime)
        case "anomaly":
            normal, runtime = Corpus.open(*directories), CachingRuntime(bundle)
            decision = calibrate_anomaly_task(normal, bundle, task.calibrate, runtime)
        case "regression":
            decision = calibrate_regression(bundle)
    decision.save(paths.decision)


if __name__ == "__main__":
    run_stage(main)
