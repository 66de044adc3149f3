"""Operators that only move values. Most select an index of the input for each index of an axis."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.common.text import format_c_float
from pipeline.compiler.graph import Operator
from pipeline.compiler.scalar.kernel import (
    Kernel,
    compute_strides,
    format_output,
    require_output_shape,
    require_types,
)
from pipeline.compiler.shapes import compute_slice_ranges, normalize_axes

MOVABLE_TYPES = "float32", "int8", "uint8", "int16", "int32"
PADDING_OFFSET = -(1 << 26)  # any sum of offsets that includes it is negative
type Offsets = Sequence[ArrayLike]  # into the input, for each index of each axis of the output


def _scale_indices(operator: Operator, indices: Sequence[ArrayLike]) -> list[NDArray[np.int64]]:
    strides = compute_strides(operator.inputs[0].shape)
    return [np.asarray(items, int) * n for items, n in zip(indices, strides, strict=True)]


def _list_identity_offsets(shape: Sequence[int]) -> list[NDArray[np.int64]]:
    return [np.arange(size) * n for size, n in zip(shape, compute_strides(shape), strict=True)]


def _get_transpose_offsets(operator: Operator) -> Offsets:
    source, permutation = operator.inputs
    if sorted(axes := permutation.values % len(source.shape)) != [*range(len(source.shape))]:
        raise ValueError(axes)
    return [_list_identity_offsets(source.shape)[axis] for axis in axes]


def _get_pad_offsets(operator: Operator) -> Offsets:
    offsets, widths = _list_identity_offsets(operator.inputs[0].shape), operator.inputs[1].values
    require_output_shape(operator, (widths.sum(1) + operator.inputs[0].shape).tolist())
    pairs = zip(offsets, widths, strict=True)
    if operator.kind != "MIRROR_PAD":
        return [np.pad(items, width, constant_values=PADDING_OFFSET) for items, width in pairs]
    if operator.options["mode"]:
        return [np.pad(items, width, "symmetric") for items, width in pairs]
    return [np.pad(items, width, "reflect") for items, width in pairs]


def _get_nearest_neighbor_offsets(operator: Operator) -> Offsets:
    (source, size), options = operator.inputs, operator.options
    indices = [np.arange(count) for count in source.shape]
    require_output_shape(operator, (source.shape[0], *size.values.ravel(), source.shape[3]))
    for axis, count in enumerate(size.values.ravel().tolist(), 1):
        is_aligned = options["alignCorners"] and count > 1
        scale = np.float32(source.shape[axis] - is_aligned) / np.float32(count - is_aligned)
        centers = (np.arange(count) + options["halfPixelCenters"] / 2).astype(np.float32) * scale
        nearest = np.floor(centers.astype(float) + options["alignCorners"] / 2).astype(int)
        indices[axis] = nearest.clip(0, source.shape[axis] - 1)
    return _scale_indices(operator, indices)


def _get_gather_offsets(operator: Operator) -> Offsets:
    (source, indices), axis = operator.inputs, operator.options["axis"]
    offsets = _list_identity_offsets(source.shape)
    if operator.options["batchDims"] or indices.values.min() < 0:
        raise ValueError(indices)
    offsets[axis] = offsets[axis][indices.values.ravel()]
    return offsets


def _get_reverse_offsets(operator: Operator) -> Offsets:
    offsets, axes = _list_identity_offsets(operator.inputs[0].shape), normalize_axes(operator)
    return [items[:: -1 if i in axes else 1] for i, items in enumerate(offsets, -len(offsets))]


def _get_tile_offsets(operator: Operator) -> Offsets:
    """TILE and BROADCAST_TO both repeat each axis, up to the output's size."""
    shape = operator.output.shape
    sizes = (1,) * (len(shape) - len(operator.inputs[0].shape)) + operator.inputs[0].shape
    pairs = zip(_list_identity_offsets(sizes), shape, strict=True)
    return [np.tile(items, size // len(items)) for items, size in pairs]


def _get_block_offsets(operator: Operator) -> Offsets:
    (batch, height, width, depth), size = operator.inputs[0].shape, operator.options["blockSize"]
    if operator.kind == "DEPTH_TO_SPACE":
        shape = batch, height, width, size, size, depth // size**2
    else:
        shape = batch, height // size, size, width // size, size, depth
    if math.prod(shape) != operator.inputs[0].size:
        raise ValueError(shape)
    return [_list_identity_offsets(shape)[axis] for axis in (0, 1, 3, 2, 4, 5)]


OFFSET_FUNCTIONS: dict[str, Callable[[Operator], Offsets]] = {
    **dict.fromkeys(("BROADCAST_TO", "TILE"), _get_tile_offsets),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH"), _get_block_offsets),
    **dict.fromkeys(("MIRROR_PAD", "PAD", "PADV2"), _get_pad_offsets),
    **dict.fromkeys(
        ("SLICE", "STRIDED_SLICE"), lambda op: _scale_indices(op, compute_slice_ranges(op))
    ),
    "GATHER": _get_gather_offsets,
    "RESIZE_NEAREST_NEIGHBOR": _get_nearest_neighbor_offsets,
    "REVERSE_V2": _get_reverse_offsets,
    "TRANSPOSE": _get_transpose_offsets,
}


def build_selection(operator: Operator) -> Kernel:
    """An axis whose offsets are evenly spaced needs no table."""
    require_types(operator, *MOVABLE_TYPES)
    offsets = [np.asarray(items, np.int32) for items in OFFSET_FUNCTIONS[operator.kind](operator)]
    if math.prod(map(len, offsets)) != operator.output.size:
        raise ValueError(operator.output.shape)
    axes, arrays = [], {}
    for axis, items in enumerate(offsets):
        if len(steps := np.unique(np.diff(items))) > 1 or items.min() < 0:
            arrays[f"offsets{axis}"] = items
        start, step = int(items[0]), int(steps.sum())
        term = (
            f"offsets{axis}[i{axis}]"
            if f"offsets{axis}" in arrays
            else f"{start} + i{axis} * {step}"
        )
        axes.append((len(items), term))
    pad_value = None
    if operator.kind.startswith("PAD"):
        constant = operator.inputs[2].data if operator.inputs[2:] else operator.output.zero_point
        value = np.asarray(constant).item()
        pad_value = format_c_float(value) if operator.output.dtype == "float32" else str(int(value))
    return Kernel("select", operator.inputs[:1], {"axes": axes, "pad_value": pad_value}, 6, arrays)


def build_concatenation(operator: Operator) -> Kernel:
    require_types(operator, *MOVABLE_TYPES)
    if {tensor.dtype for tensor in operator.inputs} != {operator.output.dtype}:
        raise ValueError(operator.inputs)
    outer_count = math.prod(operator.output.shape[: operator.options["axis"]])
    values = {
        "outer_count": outer_count,
        "sizes": [tensor.size // outer_count for tensor in operator.inputs],
        "expression": "a",
    }
    if operator.output.dtype == "float32":
        values["expression"] = format_output("a", operator.output, operator.activation)
    return Kernel("concatenate", operator.inputs, values, 4)
