"""Runs a model on calibration samples, for its tensors' ranges and for its quantization error."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.conversion.calibration_data import Samples
from pipeline.compiler.fixed_point import round_away_from_zero
from pipeline.compiler.tflite import serialize_model
from pipeline.schemas.conversion import OutputError

SELECTING_CODES = schema.BuiltinOperator.MAXIMUM, schema.BuiltinOperator.MINIMUM


def _run_samples(content: bytes, samples: Samples, *, keeps_tensors: bool = False) -> Iterator[Any]:
    """Yield the interpreter after each sample. A model's state persists between samples."""
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=keeps_tensors,
    )
    interpreter.allocate_tensors()
    inputs = interpreter.get_input_details()
    for sample in zip(*samples, strict=True):
        for details, values in zip(inputs, sample, strict=True):
            if details["dtype"] == np.int8:
                scale, zero_point = details["quantization"]
                stored = round_away_from_zero(values / scale) + zero_point
                interpreter.set_tensor(details["index"], stored.clip(-128, 127).astype(np.int8))
            else:
                interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        yield interpreter


def record_tensor_ranges(content: bytes, samples: Samples) -> bytes:
    """Return the float32 model with the extremes of each activation, which the quantizer needs.

    TensorFlow's own calibrator crashes on WHILE. A loop's body gets no ranges, so stays float32.

    Raises:
        PipelineError: An activation is not finite.
    """
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    used = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
    computed = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    extremes: dict[int, list[float]] = {
        index: []
        for index in used & computed
        if graph.tensors[index].type == schema.TensorType.FLOAT32
    }
    for interpreter in _run_samples(content, samples, keeps_tensors=True):
        for index, values in extremes.items():
            activations = interpreter.get_tensor(index)
            values += activations.min(), activations.max()
    # The quantizer gives their inputs the scale of their output, which must not clip them.
    for operator in graph.operators:
        if model.operatorCodes[operator.opcodeIndex].builtinCode in SELECTING_CODES:
            for index in operator.inputs:
                extremes.get(operator.outputs[0], []).extend(extremes.get(index, ()))
    for index, values in extremes.items():
        tensor = graph.tensors[index]
        if not np.isfinite(values).all():
            name = (tensor.name or b"").decode(errors="replace")[-60:]
            raise PipelineError(f"the calibration data makes {name!r} NaN or infinite")
        tensor.quantization = schema.QuantizationParametersT(min=[min(values)], max=[max(values)])
    return serialize_model(model)


def compute_real_outputs(content: bytes, samples: Samples) -> list[NDArray[np.float32]]:
    """Return each output's dequantized values [sample, *its shape]."""
    rows = []
    for interpreter in _run_samples(content, samples):
        row = []
        for details in interpreter.get_output_details():
            scale, zero_point = details["quantization"]
            values = interpreter.get_tensor(details["index"]).astype(np.float32)
            row.append((values - zero_point) * (scale or 1))
        rows.append(row)
    return [np.stack(column) for column in zip(*rows, strict=True)]


def compare_outputs(name: str, expected: NDArray[Any], actual: NDArray[Any]) -> OutputError:
    """Return the error of `actual`. Both arrays are [sample, *the output's shape]."""
    is_vector = sum(size > 1 for size in expected.shape[1:]) == 1
    expected, actual = (array.reshape(len(array), -1).astype(float) for array in (expected, actual))
    return OutputError(
        name=name,
        top1_agreement=np.mean(expected.argmax(1) == actual.argmax(1)) if is_vector else None,
        rms_error=np.sqrt(np.mean((actual - expected) ** 2)),
        max_error=np.abs(actual - expected).max(),
        float_rms=np.sqrt(np.mean(expected**2)),
    )
