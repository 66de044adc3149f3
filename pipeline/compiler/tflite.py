"""Writes graphs in the .tflite format."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pipeline.compiler.graph import ABSENT, Graph, Operator, Tensor

# For the operators that tasks use: the version that supports int8, and the options table.
OPERATOR_FORMATS = {
    "CONV_2D": (3, "Conv2D"),
    "DEPTHWISE_CONV_2D": (3, "DepthwiseConv2D"),
    "FULLY_CONNECTED": (4, "FullyConnected"),
    "ADD": (2, "Add"),
    "MUL": (2, "Mul"),
    "MAX_POOL_2D": (2, "Pool2D"),
    "AVERAGE_POOL_2D": (2, "Pool2D"),
    "MEAN": (2, "Reducer"),
    "REDUCE_MAX": (2, "Reducer"),
    "SOFTMAX": (2, "Softmax"),
    "LOGISTIC": (2, None),
    "RELU": (2, None),
    "RELU6": (2, None),
    "QUANTIZE": (1, "Quantize"),
    "PAD": (2, "Pad"),
    "PADV2": (2, "PadV2"),
    "RESHAPE": (1, None),
    "SQUEEZE": (1, "Squeeze"),
    "EXPAND_DIMS": (1, "ExpandDims"),
    "SLICE": (2, "Slice"),
    "STRIDED_SLICE": (2, "StridedSlice"),
    "CONCATENATION": (2, "Concatenation"),
}
IRREGULAR_TABLE_NAMES = {
    "BATCH_MATMUL": "BatchMatMul",
    "L2_NORMALIZATION": "L2Norm",
    "SVDF": "SVDF",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


class _AlignedBuffer(schema.BufferT):
    """A buffer with the 16-byte alignment that the schema requires but its Python code omits."""

    def __init__(self, content: bytes) -> None:
        schema.BufferT.__init__(self, np.frombuffer(content, np.uint8))
        self.size_bytes = len(content)

    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, self.size_bytes)
        return schema.BufferT.Pack(self, builder)


def _encode_options(operator: Operator) -> Any:
    usual_name = IRREGULAR_TABLE_NAMES.get(operator.kind, operator.kind.title().replace("_", ""))
    _, table_name = OPERATOR_FORMATS.get(operator.kind, (1, usual_name))
    if not hasattr(schema, f"{table_name}OptionsT"):
        return None
    options = getattr(schema, f"{table_name}OptionsT")()
    values = {
        "fusedActivationFunction": getattr(schema.ActivationFunctionType, operator.activation),
        "padding": schema.Padding.SAME if operator.same_padding else schema.Padding.VALID,
        **dict(zip(("filterHeight", "filterWidth"), operator.kernel_size, strict=True)),
        **dict(zip(("strideH", "strideW"), operator.strides, strict=True)),
        **dict(zip(("dilationHFactor", "dilationWFactor"), operator.dilations, strict=True)),
        "depthMultiplier": operator.output.hwc_shape[2] // operator.inputs[0].hwc_shape[2],
        **operator.options,
    }
    vars(options).update({key: values[key] for key in vars(options).keys() & values})
    return options


def write_tflite(graph: Graph) -> bytes:
    """Return the content of a .tflite file. Equal graphs give identical bytes."""
    tensors = (
        tensor
        for op in graph.operators
        for tensor in (*op.inputs, op.output)
        if tensor is not ABSENT
    )
    tensor_indices = {tensor: index for index, tensor in enumerate(dict.fromkeys(tensors))}
    kinds = list(dict.fromkeys(operator.kind for operator in graph.operators))
    buffers = [schema.BufferT()]  # by convention, buffer 0 is empty

    def encode_tensor(tensor: Tensor) -> Any:
        tensor_type = getattr(schema.TensorType, tensor.dtype.upper())
        encoded = schema.TensorT(list(tensor.shape), tensor_type, name=tensor.name)
        encoded.isVariable = tensor.is_variable
        if tensor.data is not None:
            encoded.buffer = len(buffers)
            buffers.append(schema.BufferT(tensor.data.tobytes()))
        if scale_count := len(tensor.scales):
            encoded.quantization = schema.QuantizationParametersT(
                scale=tensor.scales,
                zeroPoint=[tensor.zero_point] * scale_count,
                quantizedDimension=0 if scale_count in (1, *tensor.shape[:1]) else 3,
            )
        return encoded

    def encode_operator(operator: Operator) -> Any:
        options = _encode_options(operator)
        return schema.OperatorT(
            kinds.index(operator.kind),
            [tensor_indices.get(tensor, -1) for tensor in operator.inputs],
            [tensor_indices[operator.output]],
            getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"), 0),
            options,
        )

    def encode_opcode(kind: str) -> Any:
        code, version = getattr(schema.BuiltinOperator, kind), OPERATOR_FORMATS.get(kind, (1,))[0]
        return schema.OperatorCodeT(min(code, 127), version=version, builtinCode=code)

    subgraph = schema.SubGraphT(
        tensors=[encode_tensor(tensor) for tensor in tensor_indices],
        inputs=[tensor_indices[tensor] for tensor in graph.inputs],
        outputs=[tensor_indices[tensor] for tensor in graph.outputs],
        operators=[encode_operator(operator) for operator in graph.operators],
    )
    model = schema.ModelT(3, [*map(encode_opcode, kinds)], [subgraph], "tinyml-pipeline", buffers)
    return serialize_model(model)


def serialize_model(model: Any) -> bytes:
    """Return the content of a .tflite file for a `schema.ModelT`."""
    for index, buffer in enumerate(model.buffers):
        if buffer.data is not None:
            model.buffers[index] = _AlignedBuffer(bytes(buffer.data))
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
