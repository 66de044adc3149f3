"""Reads a .tflite file as a graph without shape arithmetic, subgraphs or unused operators."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.compiler.convolution_rewrites import rewrite_convolutions
from pipeline.compiler.dynamic_shapes import resolve_output_shape
from pipeline.compiler.graph import (
    ABSENT,
    MALFORMED_ERRORS,
    RECURRENT_KINDS,
    RESHAPE_KINDS,
    Graph,
    Operator,
    Tensor,
)
from pipeline.compiler.loops import expand_loop
from pipeline.compiler.rewrites import expand_operator, fold_constants
from pipeline.compiler.scalar.vectors import EXTREME_COMPARISONS

MAX_MODEL_BYTES = 16 << 20  # the ESP32-S3 can map little more flash than this
READABLE_TYPES = {"float32", "float16", "int8", "uint8", "int16", "int32", "int64"}
PARSE_ERRORS = (*MALFORMED_ERRORS, struct.error, AttributeError, AssertionError)


def _get_enum_name(code: int, enum: type) -> str:
    names = (name for name, value in vars(enum).items() if name.isupper() and value == code)
    return next(names, f"code {code}")


def _list_indices(indices: Any) -> list[int]:
    return [] if indices is None else [*map(int, indices)]


def _decode_tensor(encoded: Any, buffers: list[Any]) -> Tensor:
    name, shape = (
        (encoded.name or b"").decode(errors="replace"),
        tuple(_list_indices(encoded.shape)),
    )
    dtype = (
        "sparse " * bool(encoded.sparsity) + _get_enum_name(encoded.type, schema.TensorType).lower()
    )
    raw_data, quantization, data = buffers[encoded.buffer].data, encoded.quantization, None
    if (
        raw_data is not None
        and len(raw_data)
        and dtype in READABLE_TYPES
        and not encoded.isVariable
    ):
        data = raw_data.view(dtype).reshape(shape)
    if data is not None and data.shape != shape:  # reshape() infers a size that is negative
        raise ValueError(shape)
    scales, zero_point = np.zeros(0, np.float32), 0
    is_quantized = quantization is not None and quantization.scale is not None
    if is_quantized and len(quantization.scale) and dtype != "float32":
        scales, zero_point = quantization.scale, max(map(int, quantization.zeroPoint), key=abs)
    return Tensor(name, shape, scales, zero_point, data, dtype, bool(encoded.isVariable))


def _decode_operator(
    kind: str, options: dict[str, Any], inputs: list[Tensor], output: Tensor
) -> Operator:
    activation = options.get("fusedActivationFunction", 0)
    kernel_size = options.get("filterHeight", 1), options.get("filterWidth", 1)
    if kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        kernel_size = inputs[1].shape[1], inputs[1].shape[2]
    if kind not in RECURRENT_KINDS:  # whose inputs are known by their position
        inputs = [tensor for tensor in inputs if tensor is not ABSENT]
    return Operator(
        kind,
        tuple(inputs),
        output,
        kernel_size=kernel_size,
        strides=(options.get("strideH", 1), options.get("strideW", 1)),
        same_padding=options.get("padding") == schema.Padding.SAME,
        activation=_get_enum_name(activation, schema.ActivationFunctionType),
        dilations=(options.get("dilationHFactor", 1), options.get("dilationWFactor", 1)),
        options=options,
    )


def _resolve_output(operator: Operator, encoded: Any) -> Tensor:
    """Return the output with a size for each dynamic axis. Indices become int32 of scale 1."""
    output = operator.output
    if -1 in (signature := _list_indices(encoded.shapeSignature)):
        output = replace(output, shape=resolve_output_shape(operator, signature))
    if operator.kind in EXTREME_COMPARISONS:
        output = replace(output, declared_type="int32", scales=np.ones(1, np.float32))
    return output


def _remove_unused_operators(
    operators: Sequence[Operator], outputs: Sequence[Tensor]
) -> list[Operator]:
    """An assignment is used only if an output depends on its variable, unlike a dropout's seed."""
    live_tensors, live_count = set(outputs), 0
    while live_count < len(live_tensors):
        live_count = len(live_tensors)
        for operator in reversed(operators):
            if operator.output in live_tensors:
                live_tensors.update(operator.inputs)
    return [operator for operator in operators if operator.output in live_tensors]


@dataclass
class _ResourceVariable:
    initial_data: NDArray[Any] | None = None
    storage: Tensor | None = None  # once a call reads what the previous one assigned
    value: Tensor | None = None  # the latest one in this call
    assignment_index: int = 0  # among the operators, of its last assignment


@dataclass
class _GraphDecoder:
    """Each resource variable is read at most once, and assigned at most once after that."""

    model: Any
    operators: list[Operator] = field(default_factory=list)
    variables: dict[Any, _ResourceVariable] = field(default_factory=dict)

    def _read_variable(self, variable: _ResourceVariable, output: Tensor) -> None:
        if variable.value:
            self.operators.append(Operator("RESHAPE", (variable.value,), output))
            return
        variable.storage, variable.value = replace(output, is_variable=True), output
        if (data := variable.initial_data) is not None:
            data = data.view(output.dtype).reshape(output.shape)
            variable.storage = replace(variable.storage, data=data)
        self.operators.append(Operator("READ_VARIABLE", (variable.storage,), output))

    def _initialize_variables(self, subgraph_index: int) -> None:
        decoder = _GraphDecoder(self.model)
        decoder.decode_subgraph(subgraph_index)
        for key, variable in decoder.variables.items():
            if variable.value:
                if variable.value.data is None:
                    raise PipelineError(f"the initial value {variable.value.name!r} is no constant")
                self.variables.setdefault(
                    key, _ResourceVariable()
                ).initial_data = variable.value.data

    def _append_operator(self, operator: Operator, outputs: list[Tensor]) -> list[Tensor]:
        """Return `outputs`, each as a constant if it is one."""
        constants = dict[Tensor, Tensor]()
        if operator.kind in RESHAPE_KINDS:  # its output's shape is known by now
            operator = replace(operator, inputs=operator.inputs[:1])
        for part in expand_operator(operator, outputs):
            part = replace(part, inputs=tuple(constants.get(item, item) for item in part.inputs))
            if constant := fold_constants(part):
                constants[part.output] = constant
            else:
                self.operators.append(part)
        return [constants.get(tensor, tensor) for tensor in outputs]

    def _append_loop(
        self, options: dict[str, Any], inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        indices = options["condSubgraphIndex"], options["bodySubgraphIndex"]
        body = self.model.subgraphs[indices[1]]
        constants = {
            position: tensor
            for position, tensor in enumerate(inputs)
            if tensor.data is not None and body.inputs[position] == body.outputs[position]
        }
        graphs = []
        for index in indices:
            decoder = _GraphDecoder(self.model)
            parameters, results = decoder.decode_subgraph(
                index or len(self.model.subgraphs), constants
            )
            operators = _remove_unused_operators(decoder.operators, results)
            graphs.append(Graph(parameters, operators, results))
        self.operators += expand_loop(inputs, outputs, *graphs)

    def decode_subgraph(
        self, index: int, constants: Mapping[int, Tensor] | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Append a subgraph's operators, and return its inputs and outputs.

        Args:
            constants: The values of some of its inputs, by their positions.
        """
        subgraph, handles = self.model.subgraphs[index], dict[int, _ResourceVariable]()
        tensors = [*(_decode_tensor(item, self.model.buffers) for item in subgraph.tensors), ABSENT]
        for position, tensor in (constants or {}).items():
            tensors[subgraph.inputs[position]] = tensor
        for encoded in subgraph.operators or ():
            opcode = self.model.operatorCodes[encoded.opcodeIndex]
            code = max(opcode.builtinCode, opcode.deprecatedBuiltinCode)
            kind = _get_enum_name(code, schema.BuiltinOperator)
            kind = repr(opcode.customCode.decode()) if opcode.customCode else kind
            options = vars(encoded.builtinOptions) if encoded.builtinOptions else {}
            inputs, outputs = _list_indices(encoded.inputs), _list_indices(encoded.outputs)
            if kind == "CALL_ONCE" and not index:
                self._initialize_variables(
                    options["initSubgraphIndex"] or len(self.model.subgraphs)
                )
            elif kind == "VAR_HANDLE":
                key = options["container"] or b"", options["sharedName"]
                handles[outputs[0]] = self.variables.setdefault(key, _ResourceVariable())
            elif kind == "READ_VARIABLE":
                self._read_variable(handles[inputs[0]], tensors[outputs[0]])
            elif kind == "ASSIGN_VARIABLE":
                handles[inputs[0]].value = tensors[inputs[1]]
                handles[inputs[0]].assignment_index = len(self.operators)
            elif kind == "WHILE" and not index:
                self._append_loop(
                    options, *([tensors[i] for i in items] for items in (inputs, outputs))
                )
            else:
                operands = [tensors[i] for i in inputs]
                operator = _decode_operator(kind, options, operands, tensors[outputs[0]])
                results = [
                    _resolve_output(replace(operator, output=tensors[i]), subgraph.tensors[i])
                    for i in outputs
                ]
                operator = replace(operator, output=results[0])
                for i, tensor in zip(
                    outputs, self._append_operator(operator, results), strict=True
                ):
                    tensors[i] = tensor
        inputs, outputs = _list_indices(subgraph.inputs), _list_indices(subgraph.outputs)
        return [tensors[i] for i in inputs], [tensors[i] for i in outputs]


def _decode_graph(model: Any) -> Graph:
    decoder = _GraphDecoder(model)
    inputs, outputs = decoder.decode_subgraph(0)
    operators = decoder.operators
    # From the last to the first, so that the earlier indices stay valid.
    for variable in sorted(decoder.variables.values(), key=lambda item: -item.assignment_index):
        if variable.storage and variable.value and variable.assignment_index:
            assignment = Operator("ASSIGN_VARIABLE", (variable.value,), variable.storage)
            operators.insert(variable.assignment_index, assignment)
    operators = rewrite_convolutions(_remove_unused_operators(operators, outputs))
    return Graph(inputs, _remove_unused_operators(operators, outputs), outputs)


def read_tflite_bytes(path: Path) -> bytes:
    """Return a file's content, or as much as `read_tflite` needs to reject it as too large."""
    with path.open("rb") as file:
        return file.read(MAX_MODEL_BYTES + 1)


def read_tflite(content: bytes) -> Graph:
    """Parse the content of a .tflite file. `validate_graph` lists what cannot be compiled.

    Raises:
        PipelineError: The file is corrupt or too large.
    """
    if not content:
        raise PipelineError("the file is empty")
    if content[4:8] != b"TFL3":
        raise PipelineError(f"not a .tflite file: its identifier is {content[4:8]!r}, not b'TFL3'")
    if len(content) > MAX_MODEL_BYTES:
        raise PipelineError(f"the file exceeds the limit of {MAX_MODEL_BYTES >> 20} MB")
    try:
        model = schema.ModelT.InitFromPackedBuf(content)
        for buffer in model.buffers:
            if buffer.offset > 1:  # its data is stored after the flatbuffer
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        return _decode_graph(model)
    except PARSE_ERRORS as error:
        raise PipelineError("the .tflite file is corrupt or truncated") from error
