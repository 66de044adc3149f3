"""Lowers the operators that slide a window over their input: filters, pooling and reductions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pipeline.compiler.buffers import Buffer, RowView
from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.convolution import Conv
from pipeline.compiler.fixed_point import (
    LANE_COUNT,
    OutputRange,
    quantize_multiplier,
    requantize,
    round_up,
)
from pipeline.compiler.flash_reads import USABLE_CACHE_BYTES
from pipeline.compiler.graph import HwcShape, Operator, Tensor
from pipeline.compiler.layer_builder import LayerBuilder, round_up_position, transpose_shape
from pipeline.compiler.layers import Depthwise, Layer, Pool
from pipeline.compiler.shapes import compute_padding, normalize_axes

Pair = tuple[int, int]
MAX_DENSE_GROUP_COUNT = 10
MAX_SLICE_BYTES = USABLE_CACHE_BYTES * 7 // 8  # of weights, which leaves room for other constants


@dataclass(frozen=True)
class Window:
    """An operator's sliding window. Pairs are (rows, positions), in the buffers' orientation."""

    operator: Operator
    source: Tensor
    input_shape: HwcShape
    output_shape: HwcShape
    kernel_size: Pair
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))  # (top, bottom) and (left, right)
    is_transposed: bool = False

    @classmethod
    def from_operator(cls, operator: Operator, builder: LayerBuilder, pad: Operator | None) -> Self:
        """Create the window of a convolution or pooling, fused with the preceding `pad`, if any."""
        padding = np.add(compute_padding(operator), compute_padding(pad) if pad else 0).tolist()
        source = (pad or operator).inputs[0]
        is_transposed = builder.is_transposed(source, operator.output.hwc_shape)
        pairs = operator.kernel_size, operator.strides, operator.dilations, tuple(padding[:2])
        kernel_size, strides, dilations, padding = (
            pair[::-1] if is_transposed else pair for pair in pairs
        )
        return cls(
            operator,
            source,
            transpose_shape(source.hwc_shape, is_transposed),
            transpose_shape(operator.output.hwc_shape, is_transposed),
            kernel_size,
            strides,
            dilations,
            padding,
            is_transposed,
        )

    @classmethod
    def from_reduction(cls, operator: Operator, builder: LayerBuilder) -> Self:
        """Create the window of a reduction. Reduced channels are reshaped into positions."""
        source, reduced_axes = operator.inputs[0], normalize_axes(operator)
        row_count, position_count, channel_count = source.hwc_shape
        height, width, depth = (
            size if axis in reduced_axes else 1 for axis, size in enumerate(source.hwc_shape, -3)
        )
        if builder.is_transposed(source):
            row_count, position_count, height, width = position_count, row_count, width, height
        input_shape = row_count, position_count * depth, channel_count // depth
        output_shape = row_count // height, position_count // width, channel_count // depth
        return cls(operator, source, input_shape, output_shape, (height, width * depth), (1, depth))

    def create_view(self, buffer: Buffer) -> RowView:
        (top, _), (left, _) = self.padding
        return RowView(buffer, -top, self.strides[0], self.kernel_size[0], self.dilations[0], -left)

    def create_padded_view(self, builder: LayerBuilder, buffer: Buffer, fill_value: int) -> RowView:
        vertical, horizontal = self.padding
        return self.create_view(builder.pad_buffer(buffer, fill_value, horizontal, any(vertical)))

    def add_layer(
        self, builder: LayerBuilder, layer_type: type[Layer], view: RowView, **fields: Any
    ) -> None:
        """Append the layer that computes the operator. Its stride defaults to the window's."""
        fields = {"mac_count": self.operator.mac_count, "stride": self.strides[1]} | fields
        builder.add_layer(layer_type, [view], self.operator.output, self.output_shape, **fields)


def _load_into_arena(builder: LayerBuilder, window: Window) -> Buffer:
    buffer = builder.reshape_tensor(window.source, window.input_shape)
    return builder.repack_buffer(buffer, buffer.position_bytes)


def _count_slices(builder: LayerBuilder, window: Window, channels: OutputChannels) -> int:
    """Return the number of layers among which to divide a convolution's output channels.

    Each slice's weights stay in the cache for all positions. With one position that gains nothing,
    but slices bound the RAM for accumulators.
    """
    group_count, weight_bytes = round_up(channels.count) // LANE_COUNT, channels.weights.size
    if builder.is_streaming:
        return 1
    if window.output_shape[:2] == (1, 1):
        return -(-group_count // MAX_DENSE_GROUP_COUNT)
    groups_per_slice = max(MAX_SLICE_BYTES * group_count // weight_bytes, 1)
    return -(-group_count // groups_per_slice) if weight_bytes > USABLE_CACHE_BYTES else 1


def _add_convolution(
    builder: LayerBuilder, window: Window, view: RowView, channels: OutputChannels
) -> None:
    if (slice_count := _count_slices(builder, window, channels)) == 1:
        window.add_layer(builder, Conv, view, channels=channels)
        return
    operator, size = window.operator, round_up(-(-channels.count // slice_count))
    target = builder.create_buffer(operator.output, window.output_shape)
    for start in range(0, channels.count, size):
        part = channels.select_channels(slice(start, start + size))
        tensor = replace(operator.output)
        shape = (*window.output_shape[:2], part.count)
        replace(window, operator=replace(operator, output=tensor), output_shape=shape).add_layer(
            builder,
            Conv,
            view,
            channels=part,
            mac_count=operator.mac_count * part.count // channels.count,
        )
        source, block = RowView(builder.get_buffer(tensor)), (*shape[:2], round_up(part.count))
        builder.copy_block(source, RowView(target, first_channel=start), block)


def _unroll_positions(channels: OutputChannels, stride: int, position_bytes: int) -> OutputChannels:
    """Return a wider filter that computes several adjacent positions at once, to fill a vector."""
    count, indices = LANE_COUNT // position_bytes, np.arange(position_bytes)
    padded = channels.select_channels(indices.clip(max=channels.count - 1))
    paddings = [(index * stride, (count - 1 - index) * stride) for index in range(count)]
    weights = [np.pad(padded.weights, [(0, 0), (0, 0), padding, (0, 0)]) for padding in paddings]
    return replace(padded.select_channels(np.tile(indices, count)), weights=np.concatenate(weights))


def lower_convolution(builder: LayerBuilder, window: Window) -> None:
    """Lower a CONV_2D, or a DEPTHWISE_CONV_2D with one input channel.

    A narrow input or output is stored with several positions in a vector.
    """
    operator = window.operator
    weights = operator.inputs[1].values
    if operator.kind == "DEPTHWISE_CONV_2D":
        weights = weights.swapaxes(0, 3)
    weights = weights.swapaxes(1, 2) if window.is_transposed else weights

    # Expand groups and horizontal dilation with zero weights.
    filter_count, height, width, depth = weights.shape
    dilation, input_depth = window.dilations[1], window.input_shape[2]
    expanded = np.zeros((filter_count, height, (width - 1) * dilation + 1, input_depth), np.int64)
    for group, filters in enumerate(np.split(np.arange(filter_count), input_depth // depth)):
        expanded[filters, :, ::dilation, group * depth : (group + 1) * depth] = weights[filters]

    channels, stride = OutputChannels.from_operator(operator, expanded), window.strides[1]
    position_count, position_bytes = window.output_shape[1], round_up_position(filter_count)
    while position_bytes * position_count < LANE_COUNT:
        position_bytes *= 2
    unroll_count = max(LANE_COUNT // position_bytes, 1)
    buffer = _load_into_arena(builder, window)
    if position_count > 1 and width * unroll_count * height > 1:
        input_bytes = min(buffer.position_bytes, round_up_position(input_depth))
        buffer = builder.repack_buffer(buffer, input_bytes)
    view = window.create_padded_view(builder, buffer, operator.inputs[0].zero_point)
    if unroll_count == 1:
        _add_convolution(builder, window, view, channels)
        return
    # The last vector's surplus positions read, and then discard, bytes after the row.
    overread_count = window.padding[1][1] + -position_count % unroll_count * stride
    view.buffer.right_padding = max(view.buffer.right_padding, overread_count)
    channels = _unroll_positions(channels, stride, position_bytes)
    fields = {"channels": channels, "stride": stride * unroll_count}
    window.add_layer(builder, Conv, view, position_bytes=position_bytes, **fields)
    builder.get_buffer(operator.output).allows_margins = False


def lower_dense(builder: LayerBuilder, operator: Operator) -> None:
    """Lower a FULLY_CONNECTED to a convolution that covers its whole input, or else to a 1x1."""
    source, weights = operator.inputs[0], operator.inputs[1].values
    (unit_count, depth), shape = weights.shape, builder.get_buffer(source).shape
    if source.size == depth:
        window = Window(operator, source, shape, (1, 1, unit_count), shape[:2])
    else:
        height = shape[0] if source.size // depth % shape[0] == 0 else 1
        size = height, source.size // depth // height
        window = Window(operator, source, (*size, depth), (*size, unit_count), (1, 1))
    view = window.create_view(_load_into_arena(builder, window))
    channels = OutputChannels.from_operator(
        operator, weights.reshape(unit_count, *window.kernel_size, -1)
    )
    _add_convolution(builder, window, view, channels)


def lower_depthwise(builder: LayerBuilder, window: Window) -> None:
    """Lower a DEPTHWISE_CONV_2D. A depth multiplier repeats the input channels first."""
    source, weight_tensor, *_ = window.operator.inputs
    weights = weight_tensor.values[0].transpose((2, 1, 0) if window.is_transposed else (2, 0, 1))
    buffer = builder.reshape_tensor(window.source, window.input_shape)
    if len(weights) > buffer.channel_count:
        buffer = builder.repeat_channels(buffer, len(weights))
    view = window.create_padded_view(builder, builder.align_buffer(buffer), source.zero_point)
    channels = OutputChannels.from_operator(window.operator, weights)
    window.add_layer(builder, Depthwise, view, channels=channels, dilation=window.dilations[1])


def lower_max_pool(builder: LayerBuilder, window: Window) -> None:
    """Lower a MAX_POOL_2D or a REDUCE_MAX."""
    buffer = builder.align_tensor(window.source, window.input_shape)
    view = window.create_padded_view(builder, buffer, -128)
    window.add_layer(builder, Pool, view, kernel_width=window.kernel_size[1])
    builder.apply_activation(window.operator)


def _add_window_sum(
    builder: LayerBuilder,
    window: Window,
    weight: int,
    bias: int,
    scale: tuple[int, int],
    output_range: OutputRange,
) -> None:
    weights = np.broadcast_to(weight, (window.input_shape[2], *window.kernel_size))
    channels = OutputChannels.create_uniform(weights, bias, scale, output_range)
    view = window.create_view(builder.align_tensor(window.source, window.input_shape))
    window.add_layer(builder, Depthwise, view, channels=channels, is_uniform=True)


def lower_mean(builder: LayerBuilder, window: Window) -> None:
    """Lower a MEAN. As in TFLite, the multiplier is divided by the count, and the sum is not."""
    source, output = window.source, window.operator.output
    count = window.kernel_size[0] * window.kernel_size[1]
    multiplier, shift = quantize_multiplier(source.scale / output.scale)
    extra_shift = min(count.bit_length() - 1, 31 + shift)
    scale = (multiplier << extra_shift) // count, shift - extra_shift
    bias = -source.zero_point * count
    _add_window_sum(builder, window, 1, bias, scale, OutputRange.from_tensor(output))


def lower_average_pool(builder: LayerBuilder, window: Window) -> None:
    """Lower an AVERAGE_POOL_2D to a depthwise sum where that is exact, or else to a scalar kernel.

    TFLite divides and rounds once, and requantization rounds twice. They agree if the sum is first
    multiplied by a suitable weight, which is tested on the sums around every rounding boundary.
    """
    operator, count = window.operator, window.kernel_size[0] * window.kernel_size[1]
    boundaries = (np.arange(128) * 2 + 1) * count // 2
    sums = np.concatenate([boundaries - 1, boundaries, boundaries + 1]).clip(max=128 * count)
    sums = np.concatenate([sums, -sums])
    expected = np.sign(sums) * ((np.abs(sums) + count // 2) // count)
    for weight in () if np.any(window.padding) else range(1, 5):
        scale = quantize_multiplier(1 / (weight * count))
        if np.array_equal(requantize(weight * sums, *scale), expected):
            output_range = OutputRange.from_tensor(operator.output, operator.activation)
            _add_window_sum(builder, window, weight, 0, scale, output_range._replace(zero_point=0))
            return
    buffer = builder.align_tensor(window.source, window.input_shape)
    view = replace(window.create_view(buffer), first_position=0)
    kernel_width, (left_padding, _) = window.kernel_size[1], window.padding[1]
    window.add_layer(builder, Pool, view, kernel_width=kernel_width, left_padding=left_padding)
    builder.apply_activation(operator)
