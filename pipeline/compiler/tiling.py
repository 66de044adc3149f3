"""Folds a long signal into rows, so that each kernel call computes many of its positions.

A signal in one row would need RAM for all of every tensor, and one position per row would spend
most instructions on kernel calls.
"""

import math
from dataclasses import replace

import numpy as np

from pipeline.compiler.graph import POOL_KINDS, RESHAPE_KINDS, Graph, Operator, Tensor
from pipeline.compiler.lookup_tables import LOOKUP_KINDS
from pipeline.compiler.rewrites import create_index_tensor
from pipeline.compiler.shapes import compute_padding
from pipeline.compiler.validation import has_simd_kernel

# Extends each row with `left` positions of the previous row, and then those of the next one.
HALO_KIND = "HALO"
MAX_ROW_SIZE = 1 << 14  # in values; a longer sequence is not stored in one row
TILE_LENGTH = 128  # in input positions; a tile is the shortest valid one that is no shorter
MAX_TILE_LENGTH, MAX_CHANNEL_COUNT = 2048, 8  # the latter of the input
WINDOW_KINDS = ("CONV_2D", "DEPTHWISE_CONV_2D", *POOL_KINDS)


def _get_length(tensor: Tensor) -> int:
    return tensor.size // tensor.shape[-1]


def _get_padding(operator: Operator) -> tuple[int, int]:
    """Return the padding along time, provided that the other axis has none."""
    before, after = np.sum(compute_padding(operator), 0).tolist()
    return before, after


def _can_tile(operator: Operator, channel_count: int) -> bool:
    source, output = operator.inputs[0], operator.output
    if operator.kind in (*RESHAPE_KINDS, *LOOKUP_KINDS):
        is_supported = operator.kind in (*RESHAPE_KINDS, "QUANTIZE") or has_simd_kernel(operator)
        return is_supported and output.shape[-1:] == (channel_count,)
    if operator.kind not in WINDOW_KINDS or not has_simd_kernel(operator):
        return False
    other_axis = int(source.hwc_shape[0] > 1)
    other_sizes = source.hwc_shape, operator.kernel_size, operator.strides
    is_padded_pool = operator.kind in POOL_KINDS and any(_get_padding(operator))
    is_sequence = all(sizes[other_axis] == 1 for sizes in other_sizes)
    return is_sequence and operator.dilations == (1, 1) and not is_padded_pool


def _find_chain(graph: Graph) -> list[Operator]:
    """Return the operators from the input on that can be tiled, and that have no branches."""
    chain, tensor = list[Operator](), graph.input
    while tensor not in graph.outputs:
        readers = [operator for operator in graph.operators if tensor in operator.inputs]
        if len(readers) != 1 or not _can_tile(readers[0], tensor.shape[-1]):
            break
        chain.append(readers[0])
        tensor = readers[0].output
    return chain


def _resize_tensor(tensor: Tensor, row_count: int, position_count: int, depth: int) -> Tensor:
    return replace(tensor, shape=(1, row_count, position_count, depth))


def _resize_sequence(source: Tensor, output: Tensor) -> list[Operator]:
    """Return operators that cut `source`, or pad it with its zero point, and reshape it."""
    if source.size != output.size:
        flat, resized = (_resize_tensor(source, 1, 1, item.size) for item in (source, output))
        if output.size < source.size:
            bounds = create_index_tensor([0] * 4), create_index_tensor(resized.shape)
            resize = Operator("SLICE", (flat, *bounds), resized)
        else:
            widths = np.array([[0, 0]] * 3 + [[0, output.size - source.size]], np.int32)
            resize = Operator("PAD", (flat, Tensor.from_array("padding", widths)), resized)
        return [Operator("RESHAPE", (source,), flat), resize, *_resize_sequence(resized, output)]
    return [Operator("RESHAPE", (source,), output)]


def _tile_chain(chain: list[Operator], tile_length: int) -> list[Operator] | None:
    """Return equivalent operators, or None if `tile_length` does not suit a window.

    Positions past a tensor's end hold arbitrary values, on which no other position depends.
    """
    source = chain[0].inputs[0]
    if _get_length(source) % tile_length and chain[0].kind in (*RESHAPE_KINDS, *LOOKUP_KINDS):
        rest = _tile_chain(chain[1:], tile_length)  # so that the padded tensor is int8
        return rest and [chain[0], *rest]
    row_count = -(-_get_length(source) // tile_length)
    tensor = _resize_tensor(source, row_count, tile_length, source.shape[-1])
    operators = _resize_sequence(source, tensor)
    for operator in chain:
        if operator.kind in RESHAPE_KINDS:
            continue
        length, stride, size = tensor.shape[2], max(operator.strides), max(operator.kernel_size)
        if operator.kind in WINDOW_KINDS:
            left, right_padding = _get_padding(operator)
            right = max(size - stride - left, 0)
            has_excess = row_count * length > _get_length(operator.inputs[0])
            if max(left, right) > length or (right_padding and has_excess):
                return None
            if left or right:
                extended = _resize_tensor(tensor, row_count, left + length + right, tensor.shape[3])
                operators.append(Operator(HALO_KIND, (tensor,), extended, options={"left": left}))
                tensor = extended
        constants = list(operator.inputs[1:])
        if "CONV" in operator.kind and (weights := constants[0]).data is not None:
            shape = weights.shape[0], 1, size, weights.shape[3]
            constants[0] = replace(weights, shape=shape, data=weights.data.reshape(shape))
        inputs = tensor, *constants
        tensor = _resize_tensor(
            operator.output, row_count, length // stride, operator.output.shape[-1]
        )
        operators.append(
            Operator(
                operator.kind,
                inputs,
                tensor,
                (1, size),
                (1, stride),
                activation=operator.activation,
                options=operator.options,
            )
        )
    return operators + _resize_sequence(tensor, chain[-1].output)


def tile_sequence(graph: Graph) -> Graph:
    """Tile the longest suitable chain of operators on the first input, if it is a long signal."""
    is_signal = len(graph.input.shape) > 1 and graph.input.shape[-1] <= MAX_CHANNEL_COUNT
    chain = _find_chain(graph) if is_signal else []
    while any(op.kind in WINDOW_KINDS and op.output.size > MAX_ROW_SIZE for op in chain):
        stride = math.prod(max(operator.strides) for operator in chain)
        lengths = range(-(-TILE_LENGTH // stride) * stride, MAX_TILE_LENGTH + 1, stride)
        if chain[-1].output.size <= 2 * MAX_ROW_SIZE:
            # A length that divides the signal needs no padded copy of it.
            for length in sorted(lengths, key=lambda n: _get_length(graph.input) % n > 0):
                if tiled := _tile_chain(chain, length):
                    outputs = {operator.output for operator in chain}
                    others = [op for op in graph.operators if op.output not in outputs]
                    return replace(graph, operators=tiled + others)
        chain.pop()
    return graph
