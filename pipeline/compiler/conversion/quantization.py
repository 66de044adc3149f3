"""Quantizes a float32 .tflite to int8 with TensorFlow's quantizer, and measures what that costs."""

from pathlib import Path

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert import mlir_quantize

from pipeline.common.errors import PipelineError
from pipeline.compiler.conversion.calibration_data import read_calibration_samples
from pipeline.compiler.conversion.measurement import (
    compare_outputs,
    compute_real_outputs,
    record_tensor_ranges,
)
from pipeline.compiler.graph import RECURRENT_KINDS, RESHAPE_KINDS, Graph
from pipeline.compiler.lookup_tables import LOOKUP_KINDS
from pipeline.compiler.scalar.elementwise import UNARY_FLOAT_FUNCTIONS
from pipeline.compiler.scalar.movement import OFFSET_FUNCTIONS
from pipeline.compiler.tflite_reader import read_tflite
from pipeline.schemas.conversion import InputRange, QuantizationReport

# The recurrent kinds would need the ranges of their gates. The others have no int8 kernel here.
FLOAT_KINDS = [*RECURRENT_KINDS, "DIV", *sorted(UNARY_FLOAT_FUNCTIONS.keys() - {*LOOKUP_KINDS})]
# Operators that may have a float32 output without computing in float32.
TRANSFER_KINDS = {
    *RESHAPE_KINDS,
    *OFFSET_FUNCTIONS,
    "DEQUANTIZE",
    "READ_VARIABLE",
    "ASSIGN_VARIABLE",
}


def _get_interface_names(content: bytes, graph: Graph) -> tuple[list[str], list[str]]:
    """Return the names of the inputs and of the outputs: the signature's, or else the tensors'."""
    model = schema.ModelT.InitFromPackedBuf(content)
    names = {
        item.tensorIndex: item.name.decode(errors="replace")
        for signature in model.signatureDefs or ()
        for item in (*signature.inputs, *signature.outputs)
        if signature.subgraphIndex == 0
    }
    encoded = model.subgraphs[0]
    inputs, outputs = (
        [names.get(index, tensor.name) for index, tensor in zip(*pair, strict=True)]
        for pair in ((encoded.inputs, graph.inputs), (encoded.outputs, graph.outputs))
    )
    if len(set(inputs)) < len(inputs):
        inputs = [f"input_{index}" for index in range(len(inputs))]
    return inputs, outputs


def _list_loop_tensors(content: bytes) -> list[str]:
    """Return the names that keep a loop in float32, where a tanh would be quantized even so."""
    subgraphs = schema.ModelT.InitFromPackedBuf(content).subgraphs[1:]
    return [tensor.name.decode() for item in subgraphs for tensor in item.tensors if tensor.name]


def quantize_tflite(content: bytes, calibration_path: Path) -> tuple[bytes, QuantizationReport]:
    """Return the model with int8 weights, activations, inputs and outputs, and their cost.

    Args:
        content: A float32 model that passes `validate_graph`.

    Raises:
        PipelineError: The calibration data is invalid, or TensorFlow cannot quantize the model.
    """
    graph = read_tflite(content)
    input_names, output_names = _get_interface_names(content, graph)
    shapes = {name: tensor.shape for name, tensor in zip(input_names, graph.inputs, strict=True)}
    samples = read_calibration_samples(calibration_path, shapes)
    try:
        quantized = mlir_quantize(
            record_tensor_ranges(content, samples),
            input_data_type=tf.int8,
            output_data_type=tf.int8,
            denylisted_ops=FLOAT_KINDS,
            denylisted_nodes=_list_loop_tensors(content),
        )
        outputs = [compute_real_outputs(model, samples) for model in (content, quantized)]
    except (RuntimeError, ValueError) as error:
        raise PipelineError(f"cannot quantize it: {' '.join(str(error).split())}") from None
    kinds = {op.kind for op in read_tflite(quantized).operators if op.output.dtype == "float32"}
    return quantized, QuantizationReport(
        sample_count=len(samples[0]),
        inputs=[
            InputRange(name=name, min=float(values.min()), max=float(values.max()))
            for name, values in zip(input_names, samples, strict=True)
        ],
        outputs=[compare_outputs(*items) for items in zip(output_names, *outputs, strict=True)],
        float_operators=sorted(kinds - TRANSFER_KINDS),
    )
