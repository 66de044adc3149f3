"""Converts and quantizes a model in a worker process, the only one that imports TensorFlow.

That keeps its log, its libraries and its crashes out of the caller's process.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from ai_edge_litert import schema_py_generated as schema
from loky import BrokenProcessPool, ProcessPoolExecutor

from pipeline.common.errors import PipelineError
from pipeline.common.processes import exit_with_parent
from pipeline.compiler.tflite import serialize_model
from pipeline.compiler.tflite_reader import read_tflite, read_tflite_bytes
from pipeline.compiler.validation import validate_graph
from pipeline.schemas.conversion import QuantizationReport

KERAS_SUFFIXES = ".keras", ".h5", ".hdf5"
CONVERTED_MARKER = "Converted by `tinyml compile`"  # the description in the .tflite file
WORKER_ENVIRONMENT = {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": "-1"}


def is_tensorflow_model(path: Path) -> bool:
    """Return whether `path` is a Keras file or a directory, rather than a .tflite file."""
    return path.suffix.lower() in KERAS_SUFFIXES or path.is_dir()


def _require_float_model(content: bytes) -> None:
    graph = read_tflite(content)
    tensors = (tensor for op in graph.operators for tensor in (*op.inputs, op.output))
    if any(len(tensor.scales) and tensor.dtype != "int32" for tensor in tensors):
        raise PipelineError(
            "it is already quantized: compile it without --calibration, "
            "or pass the float32 .tflite or the Keras model"
        )
    validate_graph(graph)


def convert_in_this_process(
    model_path: Path, calibration_path: Path | None
) -> tuple[bytes, QuantizationReport | None]:
    """Do the work of `convert_model`, which imports TensorFlow."""
    from pipeline.compiler.conversion.quantization import quantize_tflite
    from pipeline.compiler.conversion.tensorflow_models import convert_to_float_tflite

    read_model = convert_to_float_tflite if is_tensorflow_model(model_path) else read_tflite_bytes
    content, report = read_model(model_path), None
    if calibration_path:
        _require_float_model(content)
        content, report = quantize_tflite(content, calibration_path)
    model = schema.ModelT.InitFromPackedBuf(content)
    model.description = CONVERTED_MARKER
    return serialize_model(model), report


def _initialize_worker(parent_pid: int) -> None:
    exit_with_parent(parent_pid)
    with Path(os.devnull).open("w") as sink:
        for descriptor in (1, 2):
            os.dup2(sink.fileno(), descriptor)


def convert_model(
    model_path: Path, calibration_path: Path | None
) -> tuple[bytes, QuantizationReport | None]:
    """Return a .tflite model: in int8 with a report if there is calibration data, or in float32.

    Raises:
        PipelineError: TensorFlow is not installed, or the model or the data is not valid.
        OSError: A file cannot be read.
    """
    for path in filter(None, (model_path, calibration_path)):
        path.stat()
    if model_path.is_dir() and not (model_path / "saved_model.pb").exists():
        raise PipelineError("it is a directory with no saved_model.pb, expected a SavedModel")
    if not is_tensorflow_model(model_path):
        _require_float_model(read_tflite_bytes(model_path))
    if find_spec("tensorflow") is None:
        raise PipelineError(
            "converting or quantizing it needs TensorFlow: "
            'run `pip install ".[keras]"` in the checkout of tinyml-pipeline'
        )
    with ProcessPoolExecutor(
        1, initializer=_initialize_worker, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
    ) as executor:
        try:
            future = executor.submit(convert_in_this_process, model_path, calibration_path)
            content, report = future.result()
        except BrokenProcessPool as error:
            raise PipelineError("TensorFlow crashed or ran out of memory on this model") from error
    return content, report
