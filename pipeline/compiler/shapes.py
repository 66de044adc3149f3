"""Shape inference. These functions raise ValueError or LookupError for a malformed operator."""

import math

import numpy as np

from pipeline.compiler.graph import FILTER_KINDS, POOL_KINDS, RESHAPE_KINDS, Operator

Shape = tuple[int, ...]


def compute_padding(operator: Operator) -> list[tuple[int, int]]:
    """Return a filter's or a pad's padding before and after each of the last three axes."""
    if operator.kind.startswith("PAD"):
        pairs = [[0, 0]] * 3 + operator.inputs[1].values.tolist()
        return [(before, after) for before, after in pairs[-3:]]
    shapes = operator.inputs[0].hwc_shape, operator.output.hwc_shape
    axes = zip(*shapes, operator.strides, operator.receptive_field, strict=False)
    totals = [
        max((output_size - 1) * stride + receptive_field - input_size, 0)
        for input_size, output_size, stride, receptive_field in axes
    ]
    return [(total // 2, total - total // 2) for total in (*totals, 0)]


def compute_slice_ranges(operator: Operator) -> list[range]:
    """Return the indices that a slice selects on each axis."""
    shape = operator.inputs[0].shape
    bounds = [tensor.values.tolist() for tensor in operator.inputs[1:]]
    if operator.kind == "SLICE":
        return [
            range(axis_size)[begin : None if size == -1 else begin + size]
            for axis_size, begin, size in zip(shape, *bounds, strict=True)
        ]
    ranges = [range(axis_size) for axis_size in shape]
    for axis, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        ignores_begin, ignores_end, is_shrunk = (
            operator.options.get(f"{mask}Mask", 0) >> axis & 1
            for mask in ("begin", "end", "shrinkAxis")
        )
        start, stop = None if ignores_begin else begin, None if ignores_end or is_shrunk else end
        selected = ranges[axis][start:stop:stride]
        ranges[axis] = selected[:1] if is_shrunk else selected
    return ranges


def normalize_axes(operator: Operator) -> set[int]:
    """Return the axes of a reduction or concatenation as negative indices: -1 is the channels."""
    is_concatenation = operator.kind == "CONCATENATION"
    axes = [operator.options["axis"]] if is_concatenation else operator.inputs[1].values.ravel()
    return {range(-len(operator.inputs[0].shape), 0)[axis] for axis in axes}


def _infer_window_output_shape(operator: Operator) -> Shape:
    batch_size, *input_sizes, channel_count = operator.inputs[0].shape
    axes = zip(input_sizes, operator.receptive_field, operator.strides, strict=True)
    output_sizes = (
        -(-(size - (0 if operator.same_padding else receptive_field - 1)) // stride)
        for size, receptive_field, stride in axes
    )
    if operator.kind in POOL_KINDS:
        return batch_size, *output_sizes, channel_count
    filter_count, _, _, depth = operator.inputs[1].shape
    if operator.kind == "CONV_2D" and channel_count % depth == 0:
        return batch_size, *output_sizes, filter_count
    if filter_count == 1 and depth % channel_count == 0:
        return batch_size, *output_sizes, depth
    raise ValueError(f"weights of depth {depth} do not match {channel_count} input channels")


def infer_output_shape(operator: Operator) -> Shape:
    """Return the output shape, or (0,) if the declared one has the wrong number of values.

    Axes of size 1 may differ from the declared shape, because options that change no value,
    such as keepDims, add and remove them.
    """
    kind, source, declared = operator.kind, operator.inputs[0], operator.output.shape
    if kind == "FULLY_CONNECTED":
        unit_count, depth = operator.inputs[1].shape
        is_valid = source.size % depth == 0 and math.prod(declared[:-1]) * depth == source.size
        return (*declared[:-1], unit_count) if is_valid else (0,)
    if kind in FILTER_KINDS or kind in POOL_KINDS:
        return _infer_window_output_shape(operator)
    if kind in RESHAPE_KINDS:
        return declared if math.prod(declared) == source.size else (0,)
    match kind:
        case "ADD" | "MUL":
            return np.broadcast_shapes(source.shape, operator.inputs[1].shape)
        case "MEAN" | "REDUCE_MAX":
            reduced_axes = normalize_axes(operator)
            axes = enumerate(source.shape, -len(source.shape))
            return tuple(size for axis, size in axes if axis not in reduced_axes)
        case "PAD" | "PADV2":
            pairs = operator.inputs[1].values.tolist()
            return tuple(
                size + sum(pair) * (min(pair) >= 0)
                for size, pair in zip(source.shape, pairs, strict=True)
            )
        case "SLICE" | "STRIDED_SLICE":
            return tuple(map(len, compute_slice_ranges(operator)))
        case "CONCATENATION":
            parts = [np.empty(tensor.shape, "V0") for tensor in operator.inputs]
            return np.concatenate(parts, operator.options["axis"]).shape
    return source.shape
