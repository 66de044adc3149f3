"""Checks the C against torchaudio, librosa and TFLite Micro, and the metrics against the gates."""

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.gates import check_gates
from pipeline.evaluation.parity import compare_windows, measure_front_end_errors
from pipeline.evaluation.sensor_gates import check_anomaly_gates, check_regression_gates
from pipeline.evaluation.streaming_inference import build_stream
from pipeline.evaluation.verification import compute_artifact_digest
from pipeline.features.extraction import select_entries_per_class
from pipeline.networks.classifier import limit_threads
from pipeline.params.task import ProjectParams, TaskParams
from pipeline.runtime.bindings import Runtime
from pipeline.runtime.bundle import Bundle
from pipeline.schemas.metrics import MetricDetails
from pipeline.schemas.metrics_file import load_metrics
from pipeline.schemas.quantization import QuantizationMetrics
from pipeline.schemas.sensor_metrics import AnomalyMetrics, RegressionMetrics
from pipeline.schemas.verification import Gate, Verification
from pipeline.stages import raise_unless_experiment, run_stage

FRONT_END_RECORDING_COUNT = 25  # of each class
MODEL_RECORDING_COUNT = 24  # of all classes together, but at least one of each
SAMPLE_DURATION_S = 10  # from the start of each recording
MIN_SAMPLE_LENGTH = 500  # for a slow sensor


def _sample_signals(corpus: Corpus, count_per_class: int) -> list[NDArray[np.int16]]:
    duration_s = max(SAMPLE_DURATION_S, corpus.index.window_s)
    max_length = max(round(duration_s * corpus.index.sensor.rate_hz), MIN_SAMPLE_LENGTH)
    entries = select_entries_per_class(corpus, count_per_class)
    return [corpus.read_signal(entry)[:max_length] for entry in entries]


def _check_task_gates(task: TaskParams, name: str, test: Corpus) -> list[Gate]:
    paths, metrics = TaskPaths.from_task(name), load_metrics(name)
    if isinstance(metrics, AnomalyMetrics):
        return list(check_anomaly_gates(task, metrics))
    quantization = QuantizationMetrics.load(paths.quantization)
    if isinstance(metrics, RegressionMetrics):
        return list(check_regression_gates(task, metrics, quantization))
    labels = [entry.label for entry in test.scored_entries]
    counts = [labels.count(label) for label in range(len(test.index.classes))]
    return check_gates(task, metrics, MetricDetails.load(paths.details), quantization, counts)


def main(params: ProjectParams, name: str) -> None:
    limit_threads()
    task, paths, bundle = params.get_task(name), TaskPaths.from_task(name), Bundle.load(name)
    runtime, test = (
        Runtime(name, bundle.generate_sources()),
        Corpus.open(paths.prepared_directory / "test"),
    )
    if (window_count := task.verify.parity_windows) == "all":
        streams = [build_stream(test, entry)[0] for entry in test.index.entries]
        parity = compare_windows(streams, bundle, runtime, None)
    else:
        count_per_class = max(1, MODEL_RECORDING_COUNT // len(test.index.classes))
        streams = _sample_signals(test, count_per_class)
        parity = compare_windows(streams, bundle, runtime, window_count)
    signals = _sample_signals(test, FRONT_END_RECORDING_COUNT)

    gates = _check_task_gates(task, name, test)
    failures = [gate.failure for gate in gates if gate.is_enabled and gate.failure]
    verification = Verification(
        subject=compute_artifact_digest(paths),
        model=parity,
        front_end_errors=measure_front_end_errors(signals, bundle.interface, runtime),
        missed_gates=failures,
        gates=gates,
    )
    verification.save(paths.verification)
    if verification.parity_errors:
        raise PipelineError(f"{name}: {'; '.join(verification.parity_errors)}")
    if failures:
        raise_unless_experiment(
            f"{name} missed a gate. {'; '.join(failures)}. "
            "`dvc exp run` continues past a missed gate to write the report, without exporting"
        )


if __name__ == "__main__":
    run_stage(main)
