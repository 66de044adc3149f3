"""Converts the trained network to a full-int8 .tflite, and describes its input."""

from pipeline.common.files import write_file
from pipeline.common.paths import TaskPaths
from pipeline.datasets.corpus import Corpus
from pipeline.evaluation.quantization_accuracy import measure_quantization
from pipeline.networks.classifier import Classifier, limit_threads
from pipeline.params.task import ProjectParams
from pipeline.quantization.tflite_export import quantize_classifier
from pipeline.runtime.bundle import Bundle
from pipeline.runtime.trace_cache import CachingRuntime
from pipeline.schemas.base import Record
from pipeline.stages import raise_unless_experiment, run_stage


def main(params: ProjectParams, name: str) -> None:
    limit_threads()
    task, paths = params.get_task(name), TaskPaths.from_task(name)
    train, validation = (
        Corpus.open(paths.prepared_directory / split) for split in ("train", "validation")
    )
    model = Classifier.from_params(task, train.index).load_weights(paths.weights)
    tflite, interface = quantize_classifier(model, task.frontend, train)
    write_file(paths.tflite, tflite)
    interface.save(paths.interface)
    if task.data.objective == "anomaly":  # it has no accuracy to lose
        Record().save(paths.quantization)
        return

    bundle = Bundle.load(name, calibrated=False)
    runtime = CachingRuntime(bundle)
    metrics = measure_quantization(model, validation, bundle, runtime)
    metrics.save(paths.quantization)
    metric = "R squared" if task.data.target_column else "accuracy"
    print(
        f"validation {metric}: {metrics.float_accuracy:.1%} in float, "
        f"{metrics.int8_accuracy:.1%} in int8"
    )
    if failure := metrics.get_gate_failure(task.quantize):
        raise_unless_experiment(f"{name}: {failure}")


if __name__ == "__main__":
    run_stage(main)
