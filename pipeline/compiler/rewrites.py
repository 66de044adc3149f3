"""Evaluates operators of constants, and expresses some others by simpler ones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.compiler.graph import MAX_TENSOR_SIZE, RESHAPE_KINDS, Operator, Tensor
from pipeline.compiler.scalar.movement import OFFSET_FUNCTIONS

type Arrays = list[NDArray[Any]]
# These fold tensors of any type, since they only move values.
MOVEMENT_FOLDS: dict[str, Callable[[Operator, Arrays], Any]] = {
    **dict.fromkeys(RESHAPE_KINDS, lambda _, arrays: arrays[0]),
    **dict.fromkeys(
        OFFSET_FUNCTIONS.keys() - {"PAD", "PADV2"},
        lambda op, arrays: arrays[0].ravel()[
            sum(np.ix_(*map(np.asarray, OFFSET_FUNCTIONS[op.kind](op))))
        ],
    ),
    "CONCATENATION": lambda op, arrays: np.concatenate(arrays, op.options["axis"]),
    "FILL": lambda op, arrays: np.full(op.output.shape, arrays[1]),
}
ARITHMETIC_FOLDS: dict[str, Callable[..., Any]] = {  # of tensors that are not quantized
    "ADD": np.add,
    "CAST": np.asarray,
    "DEQUANTIZE": np.asarray,  # of float16 weights
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "LESS": np.less,
    "LOGICAL_AND": np.logical_and,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "REDUCE_PROD": lambda values, axes: np.prod(values, tuple(axes.ravel())),
    "SUB": np.subtract,
}


def create_index_tensor(values: ArrayLike) -> Tensor:
    return Tensor.from_array("indices", np.array(values, np.int32))


def fold_constants(operator: Operator) -> Tensor | None:
    """Return the output as a constant, or None if it depends on the model's input."""
    kind, output = operator.kind, operator.output
    arrays = [tensor.data for tensor in operator.inputs if tensor.data is not None]
    is_plain = operator.activation == "NONE" and not any(len(t.scales) for t in operator.inputs)
    if not 0 < output.size <= MAX_TENSOR_SIZE:
        return None
    if kind == "SHAPE":
        data: Any = operator.inputs[0].shape
    elif kind == "ZEROS_LIKE":
        data = np.zeros(output.shape)
    elif len(arrays) < len(operator.inputs):
        return None
    elif kind in MOVEMENT_FOLDS:
        data = MOVEMENT_FOLDS[kind](operator, arrays)
    elif kind in ARITHMETIC_FOLDS and is_plain:
        data = ARITHMETIC_FOLDS[kind](*arrays)
    else:
        return None
    return replace(output, data=np.asarray(data).astype(output.dtype).reshape(output.shape))


def _split_tensor(
    source: Tensor, axis: int, outputs: Sequence[Tensor], sizes: Sequence[int]
) -> list[Operator]:
    if sum(sizes) != source.shape[axis]:
        raise ValueError(sizes)
    operators = []
    for output, start, size in zip(outputs, accumulate([0, *sizes]), sizes, strict=False):
        starts, extents = [0] * len(source.shape), list(source.shape)
        starts[axis], extents[axis] = start, size
        bounds = create_index_tensor(starts), create_index_tensor(extents)
        operators.append(Operator("SLICE", (source, *bounds), output))
    return operators


def expand_operator(operator: Operator, outputs: Sequence[Tensor]) -> list[Operator]:
    """Return operators of one output each that compute `outputs`, which are all of `operator`'s."""
    inputs, output = operator.inputs, operator.output
    match operator.kind:
        case "SPLIT" | "SPLIT_V":
            source, axis = (inputs[1], inputs[0]) if operator.kind == "SPLIT" else inputs[::2]
            sizes = [tensor.shape[axis.values.item()] for tensor in outputs]
            return _split_tensor(source, axis.values.item(), outputs, sizes)
        case "UNPACK":
            return _split_tensor(inputs[0], operator.options["axis"], outputs, [1] * len(outputs))
        case "PACK":
            shape = list(output.shape)
            shape[operator.options["axis"]] = 1
            reshapes = [
                Operator("RESHAPE", (tensor,), replace(tensor, shape=tuple(shape), data=None))
                for tensor in inputs
            ]
            parts = tuple(reshape.output for reshape in reshapes)
            return [*reshapes, replace(operator, kind="CONCATENATION", inputs=parts)]
        case "ADD_N" if len(inputs) > 1:
            totals = [inputs[0], *(replace(output) for _ in inputs[2:]), output]
            terms = zip(totals, inputs[1:], totals[1:], strict=False)
            return [Operator("ADD", (total, term), result) for total, term, result in terms]
        case "TRANSPOSE" if inputs[1].data is not None:
            moved = [
                axis % len(output.shape) for axis in inputs[1].values if inputs[0].shape[axis] > 1
            ]
            if moved == sorted(moved):
                return [Operator("RESHAPE", inputs[:1], output)]
    return [replace(operator, output=tensor) for tensor in outputs]
