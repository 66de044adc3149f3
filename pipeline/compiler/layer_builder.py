"""Tracks the buffer of each tensor, and inserts copies where a layer needs another layout."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.compiler.buffers import Buffer, RowView
from pipeline.compiler.fixed_point import INT8_VALUES, IntArray, OutputRange, round_up
from pipeline.compiler.graph import HwcShape, Operator, Tensor
from pipeline.compiler.layers import Copy, CopyPattern, Layer, Lookup


def round_up_position(channel_count: int) -> int:
    """Return the fewest bytes for a position that are whole vectors, or that divide a vector."""
    return 1 << (channel_count - 1).bit_length() if channel_count <= 8 else round_up(channel_count)


def transpose_shape(shape: HwcShape, condition: bool = True) -> HwcShape:
    """Swap rows and positions if `condition` holds. A 1-D sequence keeps its byte order."""
    return (shape[1], shape[0], shape[2]) if condition else shape


class LayerBuilder:
    """Collects the layers of a model in execution order."""

    def __init__(self, *, is_streaming: bool) -> None:
        self.is_streaming = is_streaming
        self.layers: list[Layer] = []
        # A buffer has its tensor's values in the same order, but possibly in another shape.
        self.buffers: dict[Tensor, Buffer] = {}
        self.variables: dict[Tensor, Buffer] = {}
        self._reshaped_buffers: dict[tuple[Buffer, HwcShape], Buffer] = {}
        self._repacked_buffers: dict[tuple[Buffer, int], Buffer] = {}

    def get_buffer(self, tensor: Tensor) -> Buffer:
        """Return the buffer of a tensor that is already computed, or of a constant."""
        if tensor not in self.buffers:
            assert tensor.data is not None
            shape, data = tensor.byte_shape, np.frombuffer(tensor.data.tobytes(), np.int8)
            self.buffers[tensor] = Buffer(tensor.name, shape, shape[2], "flash", data)
        return self.buffers[tensor]

    def get_variable(self, tensor: Tensor) -> Buffer:
        """Return the storage of a variable, which is one row. Its `data` is the initial value."""
        if tensor not in self.variables:
            zero_point = tensor.zero_point * (tensor.dtype == "int8")
            data = np.full(tensor.size_bytes, zero_point, np.int8)
            if tensor.data is not None:
                data = np.frombuffer(tensor.data.tobytes(), np.int8)
            offset = sum(round_up(item.channel_count, 4) for item in self.variables.values())
            buffer = Buffer(
                tensor.name, (1, 1, len(data)), len(data), "variables", data, offset=offset
            )
            self.variables[tensor] = buffer
        return self.variables[tensor]

    def flatten_tensor(self, tensor: Tensor) -> Buffer:
        """Return a buffer that holds all of `tensor` in one position."""
        return self.reshape_tensor(tensor, (1, 1, tensor.size_bytes))

    def create_buffer(
        self, tensor: Tensor, shape: HwcShape, position_bytes: int | None = None
    ) -> Buffer:
        """Create the buffer of `tensor`. By default, each position is padded to whole vectors."""
        self.buffers[tensor] = Buffer(tensor.name, shape, position_bytes or round_up(shape[2]))
        return self.buffers[tensor]

    def add_layer(
        self,
        layer_type: type[Layer],
        inputs: list[RowView],
        output: Tensor,
        shape: HwcShape,
        position_bytes: int | None = None,
        **fields: Any,
    ) -> None:
        """Append a layer that writes `output` to a new buffer. `fields` depend on its type."""
        view = RowView(self.create_buffer(output, shape, position_bytes))
        self.layers.append(
            layer_type(name=output.name, inputs=inputs, output=view, row_count=shape[0], **fields)
        )

    def is_transposed(self, tensor: Tensor, *output_shapes: HwcShape) -> bool:
        """Return whether `tensor` is a sequence stored transposed, as its outputs could be too."""
        row_count, position_count, _ = tensor.hwc_shape
        unit_axis = 0 if row_count == 1 else 1
        are_sequences = all(shape[unit_axis] == 1 for shape in (tensor.hwc_shape, *output_shapes))
        return are_sequences and self.get_buffer(tensor).row_count == position_count != row_count

    def _add_copy(
        self, source: RowView, target: RowView, row_count: int, pattern: CopyPattern
    ) -> None:
        name = target.buffer.name
        self.layers.append(
            Copy(name=name, inputs=[source], output=target, row_count=row_count, pattern=pattern)
        )

    def copy_block(self, source: RowView, target: RowView, shape: HwcShape, step: int = 1) -> None:
        """Copy a block of `shape`, advancing `step` source positions per target position."""
        row_count, position_count, channel_count = shape
        strides = step * source.buffer.position_bytes, target.buffer.position_bytes
        pattern = CopyPattern(position_count, channel_count, *strides)
        self._add_copy(source, target, row_count, pattern)

    def copy_positions(self, source: RowView, target: RowView, position_count: int) -> None:
        """Copy whole positions to each row of `target`, with padding channels if that is faster."""
        row_count, _, channel_count = target.buffer.shape
        common_bytes = min(source.buffer.position_bytes, target.buffer.position_bytes)
        run_bytes = min(common_bytes, round_up_position(channel_count))
        self.copy_block(source, target, (row_count, position_count, run_bytes))

    def copy_buffer(self, source: Buffer, position_bytes: int) -> Buffer:
        """Return a copy of `source` in the arena, with `position_bytes` per position."""
        target = Buffer(source.name, source.shape, position_bytes)
        self.copy_positions(RowView(source), RowView(target), source.position_count)
        return target

    def pack_rows(self, source: Buffer, target: Buffer) -> Buffer:
        """Concatenate consecutive rows of `source`, without padding, into each row of `target`."""
        tap_count, (_, width, depth) = source.row_count // target.row_count, source.shape
        view = RowView(source, stride=tap_count if target.row_count > 1 else 1, tap_count=tap_count)
        pattern = CopyPattern(width, depth, source.position_bytes, depth, width * depth)
        self._add_copy(view, RowView(target), target.row_count, pattern)
        return target

    def _reshape_buffer(self, source: Buffer, shape: HwcShape) -> Buffer:
        if source.shape == shape:
            return source
        if source.location != "arena":
            return replace(source, shape=shape, position_bytes=shape[2])
        if source.base and shape == source.base.shape:
            return source.base
        if source.row_count % shape[0] == 0:
            return self.pack_rows(source, Buffer(source.name, shape, shape[2]))
        size = math.prod(shape)
        flattened = self.pack_rows(source, Buffer(source.name, (1, 1, size), size))
        return Buffer(source.name, shape, shape[2], base=flattened)

    def reshape_tensor(self, tensor: Tensor, shape: HwcShape) -> Buffer:
        """Return a buffer that holds `tensor` in `shape`. It may be unaligned or in flash."""
        key = self.get_buffer(tensor), shape
        if key not in self._reshaped_buffers:
            self._reshaped_buffers[key] = self._reshape_buffer(*key)
        return self._reshaped_buffers[key]

    def repack_buffer(self, buffer: Buffer, position_bytes: int) -> Buffer:
        """Return `buffer` or a copy of it, in aligned rows with `position_bytes` per position."""
        if buffer.position_bytes == position_bytes and not buffer.is_packed:
            return buffer
        if (key := (buffer, position_bytes)) not in self._repacked_buffers:
            self._repacked_buffers[key] = self.copy_buffer(buffer, position_bytes)
        return self._repacked_buffers[key]

    def align_buffer(self, buffer: Buffer) -> Buffer:
        """Return `buffer` if it is aligned, and otherwise an aligned copy."""
        return self.repack_buffer(buffer, round_up(buffer.channel_count))

    def align_tensor(self, tensor: Tensor, shape: HwcShape) -> Buffer:
        """Return an aligned buffer that holds `tensor` in `shape`."""
        return self.align_buffer(self.reshape_tensor(tensor, shape))

    def pad_buffer(
        self, buffer: Buffer, fill_value: int, padding: tuple[int, int], needs_padding_row: bool
    ) -> Buffer:
        """Return `buffer` with at least `padding` positions on its left and right.

        It is copied first if it cannot be padded, or has padding of a different `fill_value`.
        """
        if not (needs_padding_row or any(padding)):
            return buffer
        is_unsuitable = buffer.is_persistent or (any(padding) and not buffer.allows_margins)
        if is_unsuitable or buffer.fill_value not in (None, fill_value):
            buffer = self.copy_buffer(buffer, buffer.position_bytes)
        buffer.fill_value = fill_value
        buffer.has_padding_row |= needs_padding_row
        buffer.left_padding = max(buffer.left_padding, padding[0])
        buffer.right_padding = max(buffer.right_padding, padding[1])
        return buffer

    def repeat_channels(self, source: Buffer, channel_count: int) -> Buffer:
        """Return an aligned copy with each channel repeated, to give `channel_count` in total."""
        row_count, width, depth = source.shape
        repeat_count = channel_count // depth
        packed = source if source.position_bytes == depth else self.copy_buffer(source, depth)
        target = Buffer(source.name, (row_count, width, channel_count), channel_count)
        view = RowView(packed, tap_count=repeat_count, dilation=0)
        pattern = CopyPattern(width * depth, 1, 1, repeat_count, 1)
        self._add_copy(view, RowView(target), row_count, pattern)
        return self.align_buffer(target)

    def add_halo(self, source: Buffer, output: Tensor, left: int, position_bytes: int) -> None:
        """Extend each row by `left` positions of the previous row, and some of the next row."""
        source = self.pad_buffer(source, output.zero_point, (0, 0), needs_padding_row=True)
        target = self.create_buffer(output, output.hwc_shape, position_bytes)
        width = source.position_count
        parts = (
            (-1, width - left, left),
            (0, 0, width),
            (1, 0, target.position_count - width - left),
        )
        for row, start, count in parts:
            if count:
                view = RowView(target, first_position=left + row * width + start)
                self.copy_positions(RowView(source, row, first_position=start), view, count)

    def add_shift_register(self, operator: Operator) -> None:
        """Append the copies that shift a persistent row, and append an input to it."""
        (source,), output, depth = operator.inputs, operator.output, operator.output.shape[-1]
        new_count, kept_count = source.size // depth, (output.size - source.size) // depth
        values = self.reshape_tensor(source, (1, new_count, depth))
        window = self.create_buffer(output, (1, new_count + kept_count, depth))
        if kept_count:
            history = operator.options["history"].reshape(kept_count, depth)
            padding = (new_count, 0), (0, window.position_bytes - depth)
            window.data = np.pad(history, padding, "edge").astype(np.int8).ravel()
            view = RowView(window, first_position=new_count)
            self.copy_positions(view, RowView(window), kept_count)
        self.copy_positions(RowView(values), RowView(window, first_position=kept_count), new_count)

    def add_lookup(
        self, source: Buffer, output: Tensor, table: IntArray, *, is_softmax: bool = False
    ) -> None:
        """Append a layer that maps the aligned `source` through a table of 256 entries."""
        inputs = [RowView(source)]
        self.add_layer(Lookup, inputs, output, source.shape, table=table, is_softmax=is_softmax)

    def apply_activation(self, operator: Operator) -> None:
        """Clamp the output of an operator whose kernel has no fused activation."""
        output = operator.output
        output_range = OutputRange.from_tensor(output, operator.activation)
        if output_range.needs_clamp:
            table = INT8_VALUES.clip(output_range.min, output_range.max)
            self.add_lookup(self.get_buffer(output), output, table)
