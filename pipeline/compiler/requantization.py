"""Chooses how the SIMD unit requantizes a filter's accumulators, and builds the constants."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.compiler.affine_requantization import (
    AffinePass,
    compute_accumulator_centers,
    fit_affine_passes,
)
from pipeline.compiler.channels import OutputChannels
from pipeline.compiler.fixed_point import LANE_COUNT, IntArray, split_halfwords

MAX_SHIFT_SPREAD = 6  # within a group, for requantization_simd.c
HAS_NEXT_PASS = 64  # as in affine_requantization_simd.c


def _find_common_shift(group: OutputChannels) -> int:
    """Return the right shift that all lanes share, or 0 if the group needs the scalar code."""
    high, low = split_halfwords(group.multiplier)
    max_accumulator = np.abs(np.array(group.accumulator_range) + group.bias).max()
    fits_lanes = high.max() < 2**15 and low.min() > -(2**15) and max_accumulator < 2**30
    has_similar_shifts = group.shift.max() < 0 and np.ptp(group.shift) <= MAX_SHIFT_SPREAD
    return int(-group.shift.max()) if fits_lanes and has_similar_shifts else 0


@dataclass(frozen=True)
class Requantization:
    """Affine passes if every group has an exact fit, and otherwise TFLite's own arithmetic."""

    channels: OutputChannels  # padded to whole groups
    is_wide: bool  # whether the accumulators may exceed 20 bits
    affine_passes: list[list[AffinePass]]  # per group, or empty

    @classmethod
    def from_channels(cls, channels: OutputChannels, *, is_wide: bool, try_affine: bool) -> Self:
        groups = channels.split_groups() if try_affine else []
        passes = [fit_affine_passes(group, is_wide) for group in groups]
        return cls(channels, is_wide, passes if all(passes) else [])

    @property
    def is_two_sided(self) -> bool:
        """Whether outputs can be below the zero point, where TFLite rounds the other way."""
        return self.channels.output_range.min < self.channels.output_range.zero_point

    @property
    def common_shifts(self) -> list[int]:
        return [_find_common_shift(group) for group in self.channels.split_groups()]

    @property
    def initial_spills(self) -> IntArray:
        """The initial values of wide accumulators, which center them for the affine passes."""
        if self.affine_passes:
            return -compute_accumulator_centers(self.channels)
        return np.zeros_like(self.channels.bias)

    def build_fields(self) -> dict[str, Any]:
        """Return the members of a tinyml_requantization."""
        channels = self.channels
        fields = {
            "bias": channels.bias.astype(np.int32),
            "multiplier": channels.multiplier.astype(np.int32),
            "shift": channels.shift.astype(np.int8),
            "output_range": channels.output_range,
            "is_wide": self.is_wide,
            "needs_clamp": channels.output_range.needs_clamp,
        }
        if not self.affine_passes:
            max_shifts = channels.shift.reshape(-1, LANE_COUNT).max(1).repeat(LANE_COUNT)
            return fields | {
                "simd_shifts": np.array(self.common_shifts, np.int8) - 1,
                "lane_factors": (128 >> (max_shifts - channels.shift)).astype(np.uint8),
            }
        shifts = [
            affine_pass.shift + HAS_NEXT_PASS * (affine_pass is not passes[-1])
            for passes in self.affine_passes
            for affine_pass in passes
        ]
        terms = [affine_pass.terms for passes in self.affine_passes for affine_pass in passes]
        return fields | {
            "simd_method": 1 + 2 * self.is_wide + self.is_two_sided,
            "simd_shifts": np.array(shifts, np.int8),
            "affine_terms": np.concatenate([*terms, np.zeros(8)]).astype(np.int16),
        }
