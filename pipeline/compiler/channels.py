"""The weights and requantization parameters of a filter's output channels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pipeline.compiler.fixed_point import (
    LANE_COUNT,
    IntArray,
    OutputRange,
    quantize_multiplier,
    requantize,
    round_up,
)
from pipeline.compiler.graph import Operator


@dataclass(frozen=True)
class OutputChannels:
    """Per-channel parameters. The first axis of each array is the output channel."""

    weights: IntArray
    bias: IntArray  # minus the input's zero point times the sum of the weights
    multiplier: IntArray
    shift: IntArray
    output_range: OutputRange

    @classmethod
    def from_operator(cls, operator: Operator, weights: IntArray) -> Self:
        """Create the channels of a filter, whose `weights` have its output channels first."""
        source, weight_tensor, *bias = operator.inputs
        scales = [
            quantize_multiplier(source.scale * float(weight_scale) / operator.output.scale)
            for weight_scale in np.broadcast_to(weight_tensor.scales, len(weights))
        ]
        multipliers, shifts = np.array(scales).T
        weight_sums = weights.reshape(len(weights), -1).sum(1)
        folded_bias = (bias[0].values.ravel() if bias else 0) - source.zero_point * weight_sums
        output_range = OutputRange.from_tensor(operator.output, operator.activation)
        return cls(weights, folded_bias, multipliers, shifts, output_range)

    @classmethod
    def create_uniform(
        cls, weights: IntArray, bias: int, scale: tuple[int, int], output_range: OutputRange
    ) -> Self:
        """Create channels that all have one `bias` and one `scale`, a multiplier and a shift."""
        biases, multipliers, shifts = (np.full(len(weights), value) for value in (bias, *scale))
        return cls(weights, biases, multipliers, shifts, output_range)

    @property
    def count(self) -> int:
        return len(self.bias)

    @property
    def accumulator_range(self) -> tuple[IntArray, IntArray]:
        """Each channel's minimum and maximum sum of products over all inputs, without the bias."""
        weights = self.weights.reshape(len(self.weights), -1)
        positive, negative = weights.clip(min=0).sum(1), weights.clip(max=0).sum(1)
        return 127 * negative - 128 * positive, 127 * positive - 128 * negative

    def select_channels(self, indices: Any) -> Self:
        names = ("weights", "bias", "multiplier", "shift")
        return replace(self, **{name: getattr(self, name)[indices] for name in names})

    def split_groups(self) -> list[Self]:
        """Return the channels in groups of LANE_COUNT."""
        starts = range(0, self.count, LANE_COUNT)
        return [self.select_channels(slice(start, start + LANE_COUNT)) for start in starts]

    def pad_to_groups(self) -> Self:
        """Return the channels padded to a multiple of LANE_COUNT.

        A channel whose output is constant, which is common in trained models, gets zero weights
        and a shift that is compatible with the rest of its group. So does each padding channel.
        """
        indices = np.arange(round_up(self.count))
        padded = self.select_channels(indices.clip(max=self.count - 1))
        bounds = np.array(padded.accumulator_range) + padded.bias
        min_output, max_output = self.output_range.offset_and_clamp(
            requantize(bounds, padded.multiplier, padded.shift)
        )
        fits_int32 = (np.abs(bounds).max(0) << padded.shift.clip(min=0)) < 2**31
        is_constant = ((min_output == max_output) & fits_int32) | (indices >= self.count)
        group_shifts = np.where(is_constant, -20, padded.shift).reshape(-1, LANE_COUNT).max(1)
        shifts = group_shifts.clip(-20, -1).repeat(LANE_COUNT)
        constant_bias = (min_output - self.output_range.zero_point) << (1 - shifts)
        return replace(
            padded,
            weights=(padded.weights.T * ~is_constant).T,
            bias=np.where(is_constant, constant_bias, padded.bias),
            multiplier=np.where(is_constant, 2**30, padded.multiplier),
            shift=np.where(is_constant, shifts, padded.shift),
        )

    def compute_thresholds(self) -> IntArray:
        """Return [channel, level]: the smallest sum of products for each output above the min."""
        output_range = self.output_range
        levels = np.arange(output_range.min + 1, output_range.max + 1) - output_range.zero_point
        right_shift = -self.shift[:, None]
        rounding = (1 << right_shift >> 1) - ((levels <= 0) & (right_shift > 0))
        scaled_sums = (levels << right_shift) - rounding
        min_products = (scaled_sums.clip(-(2**31), 2**31) << 31) - 2**30
        min_sums = -(-min_products // self.multiplier.clip(min=1)[:, None])
        return np.asarray(min_sums - self.bias[:, None])
