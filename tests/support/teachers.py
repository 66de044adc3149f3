"""A tiny .tflite model of audio, in place of BirdNET."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from pipeline.common.files import hash_bytes

RATE_HZ, INPUT_LENGTH = 8000, 1600
FREQUENCIES_HZ = np.arange(1, 17) * 200
CREDIT = {"by": "A. Teacher", "licence": "CC0"}


def build_teacher(input_shape=(1, INPUT_LENGTH)):
    """Its tensor "amplitudes" is the input's correlation with each of FREQUENCIES_HZ.

    Its output is their sum.
    """
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers = 3, [graph], [schema.BufferT()]
    graph.tensors, graph.operators, model.operatorCodes = [], [], []

    def add_tensor(name, shape, values=None):
        tensor = schema.TensorT(name=name, shape=list(shape), type=schema.TensorType.FLOAT32)
        if values is not None:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT(data=values.astype("<f4").ravel().view("u1")))
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def add_operator(code, inputs, name, size):
        output, index = add_tensor(name, (1, size)), len(model.operatorCodes)
        model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        graph.operators.append(schema.OperatorT(index, inputs, [output]))
        return output

    def add_dense(source, name, weights):
        inputs = [source, add_tensor(f"{name}.weights", weights.shape, weights), -1]
        return add_operator(schema.BuiltinOperator.FULLY_CONNECTED, inputs, name, len(weights))

    graph.inputs, count = [add_tensor("samples", input_shape)], len(FREQUENCIES_HZ)
    times_s = np.arange(input_shape[-1]) / RATE_HZ
    sines = np.sin(2 * np.pi * np.outer(FREQUENCIES_HZ, times_s)) * 2 / len(times_s)
    correlations = add_dense(graph.inputs[0], "correlations", sines)
    amplitudes = add_operator(schema.BuiltinOperator.ABS, [correlations], "amplitudes", count)
    graph.outputs = [add_dense(amplitudes, "sum", np.ones((1, count)))]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def write_teacher(path, content=None):
    """Return the parameters of the teacher that this writes."""
    path.write_bytes(content := build_teacher() if content is None else content)
    location = {"path": str(path), "sha256": hash_bytes(content)}
    return location | {"rate_hz": RATE_HZ, "tensor": "amplitudes", "credit": CREDIT}
