"""Expresses transposed convolutions, and those that are dilated through the batch, by plain ones.

The results are exact, since each output has the same products, bias and requantization.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipeline.compiler.graph import MAX_TENSOR_SIZE, RESHAPE_KINDS, Operator, Tensor
from pipeline.compiler.rewrites import create_index_tensor, expand_operator


@dataclass
class _Chain:
    """A sequence of operators, each of which reads the output of the previous one."""

    tensor: Tensor
    operators: list[Operator] = field(default_factory=list)

    def append(self, kind: str, shape: ArrayLike, *parameters: ArrayLike) -> None:
        output = replace(self.tensor, shape=tuple(np.ravel(shape).tolist()), data=None)
        operator = Operator(kind, (self.tensor, *map(create_index_tensor, parameters)), output)
        self.operators += expand_operator(operator, [output])
        self.tensor = output

    def pad(self, widths: ArrayLike) -> None:
        """`widths` has a pair for each axis between the batch and the channels."""
        if np.any(pairs := np.pad(widths, ((1, 1), (0, 0)))):
            self.append("PAD", pairs.sum(1) + self.tensor.shape, pairs)

    def transpose(self, shape: Sequence[int], axes: Sequence[int]) -> None:
        self.append("RESHAPE", shape)
        self.append("TRANSPOSE", [shape[axis] for axis in axes], axes)

    def crop(self, starts: ArrayLike, shape: Sequence[int]) -> None:
        if self.tensor.shape != shape:
            self.append("SLICE", shape, np.pad(starts, 1), shape)

    def convolve(self, operator: Operator, shape: Sequence[int], *parameters: Tensor) -> None:
        output = replace(operator.output, shape=tuple(shape))
        self.operators.append(replace(operator, inputs=(self.tensor, *parameters), output=output))
        self.tensor = output

    def finish(self, output: Tensor) -> list[Operator]:
        return [*self.operators, Operator("RESHAPE", (self.tensor,), output)]


def _replace_filters(tensor: Tensor, data: Any, repeat_count: int) -> Tensor:
    scales = np.tile(tensor.scales, repeat_count if len(tensor.scales) > 1 else 1)
    return replace(tensor, shape=data.shape, data=np.ascontiguousarray(data), scales=scales)


def _split_phases(weights: Tensor, strides: tuple[int, int]) -> Tensor:
    """Return filters [row phase, column phase, channel] of the taps that share an output."""
    assert weights.data is not None
    (channel_count, height, width, depth), (row_stride, column_stride) = weights.shape, strides
    if not 0 < weights.size * row_stride * column_stride <= 16 * MAX_TENSOR_SIZE:
        raise ValueError(strides)
    widths = (0, 0), (0, -height % row_stride), (0, -width % column_stride), (0, 0)
    height, width = -(-height // row_stride), -(-width // column_stride)
    data = np.pad(weights.data, widths)
    data = data.reshape(channel_count, height, row_stride, width, column_stride, depth)
    data = data[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5).reshape(-1, height, width, depth)
    return _replace_filters(weights, data, row_stride * column_stride)


def _expand_transposed_convolution(operator: Operator) -> list[Operator]:
    """One convolution computes every phase of the stride as channels, which are interleaved."""
    (_, weights, source, *biases), output = operator.inputs, operator.output
    strides, sizes = np.array(operator.strides), np.array(output.shape[1:3])
    filters = _split_phases(weights, operator.strides)
    kernel_size = filters.shape[1], filters.shape[2]
    overlaps = np.array(weights.shape[1:3]) - 1 - (sizes - 1) % strides
    starts = np.maximum(overlaps, 0) // 2 * operator.same_padding
    counts = np.maximum(-(-(starts + sizes) // strides), source.shape[1:3])
    (height, width), batch_size, phase_count = counts.tolist(), source.shape[0], strides.prod()

    chain = _Chain(source)
    chain.pad(np.column_stack([np.array(kernel_size) - 1, counts - source.shape[1:3]]))
    chain.convolve(
        Operator("CONV_2D", (), output, kernel_size, activation=operator.activation),
        (batch_size, height, width, filters.shape[0]),
        filters,
        *(
            _replace_filters(item, np.tile(np.asarray(item.data), phase_count), phase_count)
            for item in biases
        ),
    )
    shape = batch_size * height, width, strides[0], strides[1] * weights.shape[0]
    chain.transpose(shape, (0, 2, 1, 3))
    chain.append("RESHAPE", (batch_size, *counts * strides, weights.shape[0]))
    chain.crop(starts, output.shape)
    return chain.finish(output)


def _expand_space_to_batch(operator: Operator) -> list[Operator]:
    source, blocks, widths = operator.inputs
    chain, rank = _Chain(source), blocks.size
    chain.pad(widths.values)
    pairs = np.column_stack([operator.output.shape[1:-1], blocks.values])
    axes = *range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank + 2, 2)
    chain.transpose((source.shape[0], *pairs.flat, source.shape[-1]), axes)
    return chain.finish(operator.output)


def _expand_batch_to_space(operator: Operator) -> list[Operator]:
    (source, blocks, crops), output = operator.inputs, operator.output
    chain, rank = _Chain(source), blocks.size
    axes = rank, *(axis for i in range(rank) for axis in (rank + 1 + i, i)), 2 * rank + 1
    chain.transpose((*blocks.values, output.shape[0], *source.shape[1:]), axes)
    sizes = blocks.values * source.shape[1:-1]
    chain.append("RESHAPE", (output.shape[0], *sizes, source.shape[-1]))
    chain.crop(crops.values[:, 0], output.shape)
    return chain.finish(output)


def _fuse_dilation(last: Operator, producers: dict[Tensor, Operator]) -> list[Operator]:
    """Return a dilated convolution for the one that `last`, a BATCH_TO_SPACE_ND, ends, or [].

    Args:
        producers: The operator of each tensor that has only one reader.
    """

    def find_producer(operator: Operator | None) -> Operator | None:
        producer = producers.get(operator.inputs[0]) if operator and operator.inputs else None
        return find_producer(producer) if producer and producer.kind in RESHAPE_KINDS else producer

    first = find_producer(convolution := find_producer(last))
    if not (convolution and first and first.kind == "SPACE_TO_BATCH_ND" and _is_static(first)):
        return []
    blocks, widths = first.inputs[1].values.tolist(), first.inputs[2].values - last.inputs[2].values

    def lift_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        """A sequence is convolved as an image of one row."""
        return shape[0], *[1] * (4 - len(shape)), *shape[1:]

    if (
        convolution.kind not in ("CONV_2D", "DEPTHWISE_CONV_2D")
        or convolution.same_padding
        or {*convolution.strides, *convolution.dilations} != {1}
        or convolution.inputs[0].shape != lift_shape(first.output.shape)
        or convolution.output.shape != lift_shape(last.inputs[0].shape)
        or blocks != last.inputs[1].values.tolist()
        or widths.min() < 0
    ):
        return []
    chain = _Chain(first.inputs[0])
    chain.append("RESHAPE", lift_shape(chain.tensor.shape))
    chain.pad(np.pad(widths, ((2 - len(blocks), 0), (0, 0))))
    dilated = replace(convolution, dilations=([1, *blocks][-2], blocks[-1]), options={})
    chain.convolve(dilated, lift_shape(last.output.shape), *convolution.inputs[1:])
    return chain.finish(last.output)


EXPANSIONS: dict[str, Callable[[Operator], list[Operator]]] = {
    "BATCH_TO_SPACE_ND": _expand_batch_to_space,
    "SPACE_TO_BATCH_ND": _expand_space_to_batch,
    "TRANSPOSE_CONV": _expand_transposed_convolution,
}


def _is_static(operator: Operator) -> bool:
    """Return whether every input but the operand is a constant."""
    operand_index = 2 * (operator.kind == "TRANSPOSE_CONV")
    return all(t.data is not None for i, t in enumerate(operator.inputs) if i != operand_index)


def rewrite_convolutions(operators: Sequence[Operator]) -> list[Operator]:
    """Return `operators` without the kinds of EXPANSIONS. Some of the result may be unused."""
    reader_counts = Counter(tensor for operator in operators for tensor in operator.inputs)
    producers, rewritten = dict[Tensor, Operator](), list[Operator]()
    for operator in operators:
        if operator.kind in EXPANSIONS and _is_static(operator):
            fused = operator.kind == "BATCH_TO_SPACE_ND" and _fuse_dilation(operator, producers)
            rewritten += fused or EXPANSIONS[operator.kind](operator)
        else:
            rewritten.append(operator)
        if reader_counts[operator.output] == 1 and operator.output not in operator.inputs:
            producers[operator.output] = operator
    return rewritten
