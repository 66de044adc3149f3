"""Bilinear resizing, with a table of neighbors and weights for each axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.compiler.graph import Operator
from pipeline.compiler.scalar.kernel import Kernel, require_types

Q10_ONE = 1 << 10  # in int8, TFLite's coordinates have 10 fractional bits


def _compute_coordinates(operator: Operator, axis: int) -> NDArray[Any]:
    """Return the input coordinate of each output index, with TFLite's rounding."""
    size, count = operator.inputs[0].shape[axis], operator.output.shape[axis]
    is_aligned = operator.options["alignCorners"] and count > 1
    is_centered, span = operator.options["halfPixelCenters"], count - is_aligned
    if operator.output.dtype == "float32":
        scale, half = np.float32(size - is_aligned) / np.float32(span), np.float32(is_centered / 2)
        return (np.arange(count, dtype=np.float32) + half) * scale - half
    step = (Q10_ONE * (size - is_aligned) + span // 2) // span
    return np.asarray(np.arange(count) * step + is_centered * (step // 2 - Q10_ONE // 2)) / Q10_ONE


def build_bilinear_resize(operator: Operator) -> Kernel:
    require_types(operator, "float32", "int8")
    (source, size), output = operator.inputs, operator.output
    batch_size, _, width, depth = source.shape
    if output.shape != (batch_size, *size.values.ravel(), depth):
        raise ValueError(output.shape)
    arrays, is_float = dict[str, NDArray[Any]](), output.dtype == "float32"
    for axis, name, stride in ((1, "row", width * depth), (2, "column", depth)):
        coordinates = _compute_coordinates(operator, axis)
        neighbors = np.column_stack([np.floor(coordinates), np.ceil(coordinates)])
        neighbors = neighbors.clip(0, source.shape[axis] - 1)
        weights = (coordinates - neighbors[:, 0]) * (neighbors[:, 0] < neighbors[:, 1])
        arrays[f"{name}_offsets"] = neighbors.astype(np.int32) * stride
        arrays[f"{name}_weights"] = weights if is_float else (weights * Q10_ONE).astype(np.int16)
    values = {"shape": output.shape, "image_size": source.size // batch_size}
    return Kernel("bilinear", [source], values | {"one": 1 if is_float else Q10_ONE}, 25, arrays)
