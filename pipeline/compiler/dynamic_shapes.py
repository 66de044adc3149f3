"""Infers the sizes that a .tflite file leaves open, which it stores as 1.

A model with a variable batch size has them wherever the batch is merged with another axis.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.compiler.graph import MALFORMED_ERRORS, Operator
from pipeline.compiler.scalar.elementwise import BINARY_FLOAT_FUNCTIONS
from pipeline.compiler.shapes import Shape, infer_output_shape


def _create_placeholder(operator: Operator) -> NDArray[np.void]:
    """Return an array that has the first input's shape and takes no memory."""
    return np.empty(operator.inputs[0].shape, "V0")


def _get_parameter(operator: Operator, index: int = 1) -> list[int]:
    return [*map(int, operator.inputs[index].values.ravel())]


def _infer_dense_shape(operator: Operator) -> Shape:
    source, (unit_count, depth) = operator.inputs[0], operator.inputs[1].shape
    keeps_axes = operator.options.get("keepNumDims")
    return (*source.shape[:-1], unit_count) if keeps_axes else (source.size // depth, unit_count)


def _infer_batch_size(operator: Operator) -> Shape:
    source, block_size = operator.inputs[0], int(operator.inputs[1].values.prod())
    is_split = operator.kind == "SPACE_TO_BATCH_ND"
    batch_size = source.shape[0] * block_size if is_split else source.shape[0] // block_size
    return batch_size, *operator.output.shape[1:]


# For the kinds that `infer_output_shape` lacks, or for which it relies on the declared shape.
SHAPE_FUNCTIONS: dict[str, Callable[[Operator], Sequence[int]]] = {
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), _infer_batch_size),
    **dict.fromkeys(
        BINARY_FLOAT_FUNCTIONS, lambda op: np.broadcast_shapes(*(t.shape for t in op.inputs))
    ),
    **dict.fromkeys(("FILL", "TRANSPOSE_CONV"), lambda op: _get_parameter(op, 0)),
    **dict.fromkeys(
        ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
        lambda op: (op.inputs[0].shape[0], *_get_parameter(op), op.inputs[0].shape[3]),
    ),
    "BROADCAST_TO": _get_parameter,
    "EXPAND_DIMS": lambda op: np.expand_dims(_create_placeholder(op), _get_parameter(op)[0]).shape,
    "FULLY_CONNECTED": _infer_dense_shape,
    "RESHAPE": lambda op: _create_placeholder(op).reshape(_get_parameter(op)).shape,
    "SQUEEZE": lambda op: _create_placeholder(op).squeeze(tuple(op.options["squeezeDims"])).shape,
    "TILE": lambda op: np.multiply(op.inputs[0].shape, _get_parameter(op)).tolist(),
    "TRANSPOSE": lambda op: _create_placeholder(op).transpose(_get_parameter(op)).shape,
}


def resolve_output_shape(operator: Operator, signature: Sequence[int]) -> Shape:
    """Return the output's shape, with an inferred size wherever `signature` has -1.

    If inference fails, the declared shape is returned, for validation to accept or reject.
    """
    declared = operator.output.shape
    try:
        inferred = SHAPE_FUNCTIONS.get(operator.kind, infer_output_shape)(operator)
        axes = zip(signature, inferred, declared, strict=True)
        return tuple(size if mark < 0 else default for mark, size, default in axes)
    except (*MALFORMED_ERRORS, AssertionError):  # the latter if a parameter is not a constant
        return declared
