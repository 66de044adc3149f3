"""The convolution layer: chooses an im2col layout, and arranges the weights to match it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import LANE_COUNT, IntArray, requantize, round_up
from pipeline.compiler.layers import MAX_WEIGHT_SUM, Filter, pad_weights

MAX_DOT_CHANNEL_COUNT = 8  # up to this count, one dot product per channel is faster
QACC_LIMITS = -(2**19), 2**19 - 1
MAX_SPILL_COUNT = 250  # with more, the spilled sum overflows 16 bits
CHUNK_COPY_COSTS = {16: 3, 8: 7, 4: 4, 2: 4, 1: 4}  # instructions per chunk, by its size in bytes


class Im2colLayout(NamedTuple):
    """How input rows are interleaved in chunks, so that each patch is contiguous."""

    chunk_bytes: int  # 0 if the kernel reads its input in place
    chunk_count: int  # per input row
    interleave_count: int  # the tap count, plus any unused rows
    use_zip: bool  # whether zip instructions interleave four rows at a time
    input_stride_bytes: int  # between consecutive patches
    patch_offsets: IntArray  # [tap, byte of a row]: that byte's offset in a patch


def _compute_spill_intervals(weights: IntArray) -> list[int]:
    """Return the vector count before each spill, 0, and the whole vectors after the last spill.

    `weights` is [byte, lane].
    """
    weight_sums = np.add.reduceat(np.abs(weights), range(0, len(weights), LANE_COUNT))
    intervals, vector_count, total = [], 0, np.zeros(LANE_COUNT, np.int64)
    for weight_sum in weight_sums:
        if (total + weight_sum).max() > MAX_WEIGHT_SUM or vector_count == 255:
            intervals.append(vector_count)
            vector_count, total = 0, np.zeros_like(total)
        vector_count, total = vector_count + 1, total + weight_sum
    return [*intervals, 0, len(weights) // LANE_COUNT - sum(intervals)]


def _is_saturation_harmless(group: OutputChannels, weights: IntArray) -> bool:
    """Return whether the output saturates whenever an accumulator does. `weights` is [byte, lane].

    That is so if the products that remain after a saturation cannot undo enough of it.
    """
    extremes = np.sort([-128 * weights, 127 * weights], 0)
    output_limits = group.output_range.min, group.output_range.max
    for side, (limit, output_limit) in enumerate(zip(QACC_LIMITS, output_limits, strict=True)):
        can_saturate = np.abs(extremes[side].cumsum(0)) > abs(limit)
        is_after = np.roll(can_saturate, 1, 0) & can_saturate
        sums = limit + (extremes[1 - side] * is_after).sum(0) + group.bias
        outputs = group.output_range.offset_and_clamp(
            requantize(sums, group.multiplier, group.shift)
        )
        if (can_saturate[-1] & ((outputs != output_limit) | (group.shift > 0))).any():
            return False
    return True


@dataclass(eq=False, kw_only=True)
class Conv(Filter):
    """A convolution or dense layer, with weights [channel, tap, position, input channel]."""

    struct_name = "conv"

    @property
    def uses_dot_product(self) -> bool:
        is_small = self.position_count == 1 and self.channels.count <= MAX_DOT_CHANNEL_COUNT
        start_offset = self.inputs[0].start_offset
        return is_small and (self.im2col.chunk_bytes > 0 or start_offset % LANE_COUNT == 0)

    @cached_property
    def row_weights(self) -> IntArray:
        """The weights as [channel, tap, byte of a row], with zeros for padding channels."""
        weights, position_bytes = self.padded_channels.weights, self.inputs[0].buffer.position_bytes
        channel_count, tap_count, width, depth = weights.shape
        padded = np.pad(weights, [(0, 0), (0, 0), (0, 0), (0, position_bytes - depth)])
        span_bytes = (width - 1) * position_bytes + depth
        return padded.reshape(channel_count, tap_count, -1)[:, :, :span_bytes]

    @cached_property
    def im2col(self) -> Im2colLayout:
        """The valid layout with the lowest estimated instruction count."""
        view, (_, tap_count, span_bytes) = self.inputs[0], self.row_weights.shape
        buffer, stride_bytes = view.buffer, super().input_stride_bytes
        patch_count = self.vectors_per_group
        tap, byte = np.ogrid[:tap_count, :span_bytes]
        row_selection = view.first_row, view.tap_count, view.dilation
        reads_all_rows = self.row_count == 1 and row_selection == (0, buffer.row_count, 1)
        is_nearly_contiguous = not buffer.is_streaming and buffer.row_bytes <= 1.25 * span_bytes
        if tap_count == 1 or (reads_all_rows and is_nearly_contiguous):
            return Im2colLayout(0, 0, 0, False, stride_bytes, tap * buffer.row_bytes + byte)

        def create_layout(chunk_bytes: int, *, use_zip: bool) -> Im2colLayout:
            chunk_count = -(-((patch_count - 1) * stride_bytes + span_bytes) // chunk_bytes)
            row_count = round_up(tap_count, 4 if use_zip else 1)
            offsets = (byte // chunk_bytes * row_count + tap) * chunk_bytes + byte % chunk_bytes
            return Im2colLayout(
                chunk_bytes, chunk_count, row_count, use_zip, stride_bytes * row_count, offsets
            )

        def estimate_cost(layout: Im2colLayout) -> float:
            chunk_bytes = layout.chunk_bytes
            chunk_cost = chunk_bytes / 4 if layout.use_zip else CHUNK_COPY_COSTS[chunk_bytes]
            byte_cost = 1.25 if layout.input_stride_bytes % LANE_COUNT else 1.125
            patch_cost = round_up(int(layout.patch_offsets.max()) + 1, 4) * byte_cost
            copy_cost = chunk_cost * layout.chunk_count * layout.interleave_count
            return copy_cost + self.vector_count * patch_cost

        chunk_sizes = [
            size
            for size in CHUNK_COPY_COSTS
            if view.start_offset % size == 0 and (patch_count == 1 or stride_bytes % size == 0)
        ]
        layouts = [create_layout(size, use_zip=False) for size in chunk_sizes]
        if view.start_offset % LANE_COUNT == 0:
            zip_sizes = [size for size in chunk_sizes if size == 4 or (size < 4 and tap_count <= 4)]
            layouts += [create_layout(size, use_zip=True) for size in zip_sizes]
        return min(layouts, key=estimate_cost)

    @property
    def input_stride_bytes(self) -> int:
        return self.im2col.input_stride_bytes if self.vector_count > self.group_count else 0

    @cached_property
    def patch_weights(self) -> IntArray:
        """The weights as [channel, byte of a patch]."""
        offsets = self.im2col.patch_offsets
        patch_bytes = round_up(int(offsets.max()) + 1, LANE_COUNT if self.uses_dot_product else 4)
        weights = np.zeros((len(self.row_weights), patch_bytes), np.int64)
        weights[:, offsets] = self.row_weights
        return weights

    @property
    def patch_bytes(self) -> int:
        return len(self.patch_weights[0])

    @property
    def group_weights(self) -> IntArray:
        """The weights as [group, byte of a patch, lane]."""
        return self.patch_weights.reshape(self.group_count, LANE_COUNT, -1).swapaxes(1, 2)

    @cached_property
    def spill_intervals(self) -> list[list[int]]:
        groups = zip(self.padded_channels.split_groups(), self.group_weights, strict=True)
        return [
            [0, len(weights) // LANE_COUNT]
            if _is_saturation_harmless(group, weights)
            else _compute_spill_intervals(weights)
            for group, weights in groups
        ]

    @property
    def is_wide(self) -> bool:
        return not self.uses_dot_product and any(intervals[0] for intervals in self.spill_intervals)

    @property
    def kernel_function(self) -> str:
        if self.uses_dot_product:
            return "kernels->dot"
        fits_accumulator = max(map(len, self.spill_intervals)) <= MAX_SPILL_COUNT
        return "kernels->conv" if fits_accumulator else "tinyml_portable.conv"

    @property
    def input_scratch_bytes(self) -> int:
        layout = self.im2col
        return round_up(layout.chunk_bytes * layout.chunk_count) * layout.interleave_count

    def build_fields(self) -> dict[str, Any]:
        dot_weights = self.patch_weights[: self.channels.count]
        fields = super().build_fields() | {
            "weights": pad_weights(dot_weights if self.uses_dot_product else self.group_weights),
            "patch_bytes": self.patch_bytes,
            "chunk_bytes": self.im2col.chunk_bytes,
            "chunk_count": self.im2col.chunk_count,
            "interleave_count": self.im2col.interleave_count,
            "use_zip": self.im2col.use_zip,
        }
        if self.is_wide:
            fields["spill_intervals"] = np.concatenate(self.spill_intervals).astype(np.uint8)
            fields["initial_spills"] = self.requantization.initial_spills.astype(np.int16)
        return fields
