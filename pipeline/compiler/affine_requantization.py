"""Fits affine functions that give exactly TFLite's rounded output, for the SIMD kernels.

Filters (affine_requantization_simd.c): both TFLite's requantization and an affine function are
monotonic in the accumulator, so they agree everywhere if they agree on both sides of each output
threshold. For a given slope, those conditions leave an interval of valid offsets.

Additions (elementwise_simd.c): an affine function of both inputs is evaluated on all 65,536 input
pairs, and the few pairs on which it differs from TFLite are stored as corrections.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import (
    INT8_VALUES,
    LANE_COUNT,
    BoolArray,
    IntArray,
    OutputRange,
    fits_int16,
    quantize_multiplier,
    requantize,
    split_halfwords,
)
from pipeline.compiler.graph import Operator

UNBOUNDED_OFFSET = 1 << 60  # larger than any valid offset
ACCUMULATOR_RADIUS = 1 << 19  # a pass saturates accumulators at this distance from their center
SLOPE_ADJUSTMENTS = sorted(range(-32, 33), key=abs)  # candidates around the exact slope
MAX_PASS_COUNT = 3  # per group
LOW_BITS_MASK, SPILL_UNIT = -4096, 256
INACTIVE_LANE_TERMS = (0, 0, 0, 0, 0, 2**15 - 1)  # these saturate a lane to -128

MAX_TABLE_SHIFT = 6
ADD_HEADROOM = 1 << 20
MAX_CORRECTION_COUNT = 8  # each correction costs a third as much as the addition
# TFLite rounds ties away from zero, and so does a fit whose slopes are slightly too large.
ADD_SLOPE_INCREASES = (0, 2**-24, 2**-21, 2**-19)
ADD_OFFSET_ADJUSTMENTS = sorted(range(-4, 5), key=abs)


class AffinePass(NamedTuple):
    """The affine functions of those lanes of a group that can share one shift."""

    shift: int
    terms: IntArray


def compute_accumulator_centers(channels: OutputChannels) -> IntArray:
    """Return the midpoint of each channel's reachable thresholds, in units of 4096."""
    outer_thresholds = channels.compute_thresholds()[:, [0, -1]].T
    return np.asarray(outer_thresholds.clip(*channels.accumulator_range).sum(0) >> 13)


def _find_multiple(low: IntArray, high: IntArray, unit: Any) -> tuple[IntArray, BoolArray]:
    """Return the n nearest to 0 with low <= n * unit <= high, and whether such an n exists."""
    min_factor, max_factor = -(-low // unit), high // unit
    return np.minimum(np.maximum(min_factor, 0), max_factor), min_factor <= max_factor


class _ThresholdConstraints:
    """The conditions on the affine function of each lane. Accumulators are relative to centers."""

    def __init__(self, group: OutputChannels, is_wide: bool) -> None:
        self.output_range = output_range = group.output_range
        centers = compute_accumulator_centers(group) * 4096 * is_wide
        self.scales = group.multiplier * 2.0 ** (group.shift - 31)
        self.is_two_sided = output_range.min < output_range.zero_point
        min_sums, max_sums = (np.array(group.accumulator_range) - centers)[..., None]
        thresholds = group.compute_thresholds() - centers[:, None]
        is_reachable = (thresholds > min_sums) & (thresholds <= max_sums)
        is_too_far = abs(thresholds) > ACCUMULATOR_RADIUS - 16
        self.is_within_radius = not (is_reachable & is_too_far).any()

        # The output must reach each level at its threshold, and must not reach it one below.
        sums = np.stack([thresholds, thresholds - 1]).clip(min_sums, max_sums)
        self.sums = sums.clip(-ACCUMULATOR_RADIUS, ACCUMULATOR_RADIUS - 1)
        self.is_binding = np.stack([thresholds <= max_sums, thresholds > min_sums])
        self.zero_crossings = ((8 - group.bias - centers) >> 4).clip(-(2**15), 2**15 - 1)
        self.is_negative = (self.sums >> 4 < self.zero_crossings[:, None]) & self.is_two_sided

        # The largest shift at which each lane's slope and offset fit in two halfwords.
        max_offsets = np.abs((group.bias + centers) * self.scales + output_range.zero_point) + 2
        max_factors = np.minimum(7.999 / self.scales, 2**22 / max_offsets)
        self.max_shifts = np.floor(np.log2(max_factors)).astype(int)

    def _solve_offsets(self, slopes: IntArray, shift: int) -> tuple[IntArray, BoolArray]:
        """Return the terms [term, lane] for `slopes`, and the lanes in which they are exact."""
        slope_high, slope_low = split_halfwords(slopes)
        products = (self.sums >> 4) * slopes[:, None]
        products += ((self.sums & 15) << 12) * slope_high[:, None]
        levels = np.arange(self.output_range.min + 1, self.output_range.max + 1)
        residuals = (levels << (24 + shift)) - products
        (min_positive, max_positive), (min_negative, max_negative) = (
            (
                np.where(mask[0], residuals[0], -UNBOUNDED_OFFSET).max(1),
                np.where(mask[1], residuals[1] - 1, UNBOUNDED_OFFSET).min(1),
            )
            for mask in (self.is_binding & ~self.is_negative, self.is_binding & self.is_negative)
        )
        # Below zero the offset may only decrease, and by an amount that fits in 16 bits.
        min_offset = np.maximum(min_positive, min_negative)
        max_offset = np.minimum(max_positive, max_negative + 2**30)
        offset, has_offset = _find_multiple(min_offset, max_offset, 2**15)
        delta, has_delta = _find_multiple(
            min_negative - (offset << 15), max_negative - (offset << 15), 2**16
        )
        offset_high, offset_low = split_halfwords(-offset)
        is_monotonic = (slope_high >= 0) & (slope_high * 4096 + slope_low >= 0)
        is_monotonic &= delta <= 0
        terms = np.stack(
            [slope_high, slope_low, offset_low, self.zero_crossings, -delta, offset_high]
        )
        return terms, has_offset & has_delta & is_monotonic & fits_int16(terms).all(0)

    def fit_lanes(self, pending: BoolArray, shift: int) -> tuple[IntArray, BoolArray]:
        """Return terms for the `pending` lanes that have an exact fit, and the remaining lanes."""
        exact_slopes = self.scales * pending * 2.0 ** (28 + shift)
        slope_steps = np.maximum(exact_slopes * self.scales / 2**19, 1)
        terms = np.tile(np.array(INACTIVE_LANE_TERMS)[:, None], LANE_COUNT)
        for adjustment in SLOPE_ADJUSTMENTS:
            slopes = np.rint(exact_slopes + adjustment * slope_steps).astype(np.int64)
            candidate, is_exact = self._solve_offsets(slopes, shift)
            terms, pending = np.where(is_exact & pending, candidate, terms), pending & ~is_exact
            if not pending.any():
                break
        return terms if self.is_two_sided else terms[[0, 1, 2, 5]], pending


def fit_affine_passes(group: OutputChannels, is_wide: bool) -> list[AffinePass]:
    """Return passes that together cover all lanes of `group`, or [] if there is no exact fit.

    Args:
        group: Exactly LANE_COUNT channels.
        is_wide: Whether the accumulators may exceed 20 bits, and so are spilled.
    """
    is_constant = group.output_range.min == group.output_range.max
    if group.shift.max() > 0 or group.multiplier.min() == 0 or is_constant:
        return []
    constraints, pending = _ThresholdConstraints(group, is_wide), np.ones(LANE_COUNT, bool)
    passes: list[AffinePass] = []
    while pending.any():
        # INACTIVE_LANE_TERMS saturate only at shifts up to 14.
        shift = min(int(constraints.max_shifts[pending].min()), 14)
        if shift < 0 or len(passes) == MAX_PASS_COUNT or not constraints.is_within_radius:
            return []
        terms, pending = constraints.fit_lanes(pending, shift)
        # The lanes are interleaved in the same order as in accumulator_unpacking.h.
        halves = terms.reshape(-1, 2, 2, 4).transpose(2, 0, 3, 1)
        constants = np.repeat([LOW_BITS_MASK, *[SPILL_UNIT] * is_wide], 8)
        passes.append(AffinePass(shift, np.concatenate([constants, halves.ravel()])))
    return passes


def fit_table(table: IntArray) -> dict[str, Any]:
    """Return the members of a tinyml_lookup for an affine function equal to `table`, or {}."""
    low, high = table[0], table[-1]
    (inner,) = np.nonzero((table > low) & (table < high))
    if len(inner) < 3 or (np.diff(table) < 0).any():
        return {}
    gain = np.polyfit(inner, table[inner], 1)[0]
    shift = min(int(np.log2(120 / gain)), MAX_TABLE_SHIFT) if 0 < gain <= 120 else -1
    unit = 1 << 14 + shift
    radius = unit // len(inner)
    slopes = round(gain * unit) + np.arange(-radius, radius + 1, 1 + radius // 2048)
    residuals = table * unit - slopes[:, None] * INT8_VALUES
    bounds = residuals[:, table > low].max(1), residuals[:, table < high].min(1) + unit - 1
    offsets, is_exact = _find_multiple(*bounds, 128)
    index = is_exact.argmax()
    values = np.array([slopes[index], -offsets[index]])
    digits = np.concatenate([values & 127, values >> 7 & 127, values >> 14])
    if shift < 0 or not is_exact[index] or abs(digits).max() > 127:
        return {}
    return {"affine_terms": digits.repeat(LANE_COUNT).astype(np.int8), "affine_shift": shift}


def _fit_addition(
    operator: Operator, expected: IntArray, output_range: OutputRange
) -> dict[str, Any]:
    """Return the fields that reproduce expected[x + 128, y + 128], or {} if no fit is close."""
    gains = np.array([tensor.scale / operator.output.scale for tensor in operator.inputs])
    zero_points = np.array([tensor.zero_point for tensor in operator.inputs])
    max_offset = abs(output_range.zero_point - gains @ zero_points) + 2
    shift = int(min(np.log2(32000 / gains.max()), np.log2(2**22 / max_offset), 14))
    if shift < 0:
        return {}
    best: dict[str, Any] = {}
    for increase, adjustment in product(ADD_SLOPE_INCREASES, ADD_OFFSET_ADJUSTMENTS):
        slopes = np.rint(gains * (1 + increase) * 2 ** (16 + shift)).astype(np.int64)
        rounded_zero_point = 2 * output_range.zero_point + 1 << 23 + shift
        offset = (rounded_zero_point - 256 * int(slopes @ zero_points) >> 15) + adjustment
        sums = 256 * (slopes[0] * INT8_VALUES[:, None] + slopes[1] * INT8_VALUES) + (offset << 15)
        actual = (sums >> (24 + shift)).clip(-128, 127)
        x, y = np.nonzero(actual.clip(output_range.min, output_range.max) != expected)
        high, low = split_halfwords(np.array([*slopes, -offset]))
        is_better = len(x) < best.get("correction_count", MAX_CORRECTION_COUNT + 1)
        if is_better and fits_int16(high).all():
            best = {
                "affine_shift": shift,
                "correction_count": len(x),
                "affine_terms": np.concatenate([low, high]).repeat(8).astype(np.int16),
            }
            if not len(x):
                break
            corrections = [INT8_VALUES[x], INT8_VALUES[y], (expected - actual)[x, y]]
            best["corrections"] = np.stack(corrections, 1).astype(np.int8)
    return best


def tabulate_addition(operator: Operator) -> tuple[IntArray, list[tuple[int, int]]]:
    """Return the outputs [x + 128, y + 128], and the scales of each input and of the sum."""
    inputs = operator.inputs
    output_range = OutputRange.from_tensor(operator.output, operator.activation)
    common_scale = 2 * max(tensor.scale for tensor in inputs)
    scales = [quantize_multiplier(tensor.scale / common_scale) for tensor in inputs]
    scales.append(quantize_multiplier(common_scale / (ADD_HEADROOM * operator.output.scale)))
    x, y = (
        requantize((INT8_VALUES - tensor.zero_point) * ADD_HEADROOM, *scale)
        for tensor, scale in zip(inputs, scales, strict=False)
    )
    return output_range.offset_and_clamp(requantize(x[:, None] + y, *scales[2])), scales


def build_addition_fields(operator: Operator) -> dict[str, Any]:
    """Return the members of a tinyml_add that do not depend on the memory layout."""
    expected, scales = tabulate_addition(operator)
    output_range = OutputRange.from_tensor(operator.output, operator.activation)
    return {
        "scales": scales,
        "zero_points": [tensor.zero_point for tensor in operator.inputs],
        "output_range": output_range,
        **_fit_addition(operator, expected, output_range),
    }
