"""Converts a front end's stored tables to the layout that tinyml/frontend.h specifies."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.schemas.interface import (
    ChannelTables,
    FilterbankTables,
    FrontendTables,
    SpectralTables,
    SpectrogramTables,
    VibrationTables,
)

LANE_COUNT = 8  # TINYML_INT16_LANES
MIN_SIMD_FFT_SIZE = 256
Q13_ONE = 1 << 13  # the scale of gains, and the radix of a twiddle factor's two int16 digits
SINE_ONE, WINDOW_ONE, WEIGHT_ONE = 1 << 31, 1 << 30, 1 << 15  # the scales in interface.json
# The member of a front end's config struct for each scalar key of interface.json's tables.
C_MEMBER_NAMES = {
    "peak_fall": "peak_decay",
    "acc_knee": "acc_knee",
    "gyro_knee": "gyro_knee",
    "memory": "time_constant_frames",
    "posture": "include_orientation",
    "samples": "sample_count",
    "range": "dynamic_range",
    "frames": "frame_count",
    "hop": "hop_length",
    "width": "feature_count",
    "overhang": "reflect_padding",
}
IntegerArray = NDArray[np.integer]


class CArray(NamedTuple):
    c_type: str
    values: IntegerArray


@dataclass
class TableLayout:
    """A config struct's values, by member path, and the arrays that it points to, by name."""

    arrays: dict[str, CArray] = field(default_factory=dict)
    members: dict[str, int | str] = field(default_factory=dict)

    def add_array(self, member_path: str, c_type: str, values: IntegerArray) -> None:
        """Members with the same last name share an array if their values are equal."""
        name = member_path.rpartition(".")[2]
        if name in self.arrays and not np.array_equal(self.arrays[name].values, values):
            name = member_path.replace(".", "_")
        self.members[member_path], self.arrays[name] = name, CArray(c_type, values)


def _expand_sine_table(sine: list[int]) -> NDArray[np.float64]:
    """Return the cosine and sine [2, angle] over one period, from three quarters of a sine."""
    half_period = np.array(sine[: len(sine) * 2 // 3]) / SINE_ONE
    period = np.concatenate([half_period, -half_period])
    return np.stack([np.roll(period, -len(period) // 4), period])


def _pack_twiddles(unit_circle: NDArray[np.float64], angle_indices: IntegerArray) -> IntegerArray:
    """Return an array of tinyml_twiddles, [group, 4, lane]."""
    padded_indices = np.pad(angle_indices, (0, -len(angle_indices) % LANE_COUNT))
    values = np.rint(unit_circle[:, padded_indices] * Q13_ONE**2)
    high_digits = np.rint(values / Q13_ONE)
    digits = np.concatenate([values - high_digits * Q13_ONE, high_digits]).astype(np.int16)
    return digits.reshape(4, -1, LANE_COUNT).swapaxes(0, 1)


def _add_fft(layout: TableLayout, member_path: str, unit_circle: NDArray[np.float64]) -> None:
    """A stage has separate twiddles if they fill a group. The others use the first stage's."""
    size = unit_circle.shape[1]
    strides = [1] + [stride for stride in (4, 16) if size // 8 // stride >= LANE_COUNT]
    stage_indices = np.concatenate(
        [2 * branch * np.arange(0, size // 8, stride) for stride in strides for branch in (1, 2, 3)]
    )
    twiddles = [
        _pack_twiddles(unit_circle, indices) for indices in (np.arange(size // 4), stage_indices)
    ]
    layout.add_array(f"{member_path}.twiddles", "tinyml_twiddles", np.concatenate(twiddles))
    layout.members[f"{member_path}.size"] = size


def _add_filterbank(layout: TableLayout, member: str, tables: FilterbankTables) -> None:
    unit_circle, bin_count = _expand_sine_table(tables.sine), len(tables.window) // 2
    if not np.allclose(np.array(tables.window) / WINDOW_ONE, (1 - unit_circle[0]) / 2, atol=1e-6):
        raise PipelineError(
            "tables.window in interface.json is not a Hann window, which the C runtime requires"
        )
    # This is the bin at each index of the spectrum in memory: see tinyml_bin_range.
    bin_order = np.arange(bin_count).reshape(-1, LANE_COUNT)
    half = len(bin_order) // 2
    bin_order[:half] = bin_order[:half, ::-1] + 1
    filters = np.split(np.array(tables.weights) / WEIGHT_ONE, np.cumsum(tables.bin_count)[:-1])
    bin_ranges, band_gains = [], []
    for first_bin, weights in zip(tables.first_bin, filters, strict=True):
        amplitudes = np.sqrt(np.pad(weights, (first_bin, bin_count)))
        gains = np.rint(amplitudes * Q13_ONE).astype(np.int16)[bin_order]
        gains[half - 1, 0] = 0  # the middle bin is in both halves
        nonzero_groups = np.flatnonzero(gains.any(axis=1))
        start, end = (nonzero_groups[0], nonzero_groups[-1] + 1) if len(nonzero_groups) else (0, 1)
        bin_ranges.append((start * LANE_COUNT, (end - start) * LANE_COUNT))
        band_gains.append(gains[start:end])
    _add_fft(layout, f"{member}.fft", unit_circle)
    layout.add_array(f"{member}.bin_ranges", "tinyml_bin_range", np.array(bin_ranges, np.uint16))
    all_gains = np.pad(np.concatenate(band_gains).ravel(), (0, LANE_COUNT))
    layout.add_array(f"{member}.gains", "int16_t", all_gains)
    norms = [math.ceil(np.linalg.norm(gains)) for gains in band_gains]
    layout.members[f"{member}.gain_norm_bound"] = max(2 * Q13_ONE, *norms)
    layout.members[f"{member}.band_count"] = len(bin_ranges)
    layout.members[f"{member}.power_floor"] = tables.floor


def _add_levels(layout: TableLayout, prefix: str, tables: ChannelTables) -> None:
    if tables.knees:
        layout.add_array(f"{prefix}knees", "int32_t", np.array(tables.knees, np.int32))
    for key in ("channel_count", "sample_stride", "frame_length"):
        layout.members[prefix + key] = getattr(tables, key)


def build_table_layout(tables: FrontendTables | FilterbankTables) -> TableLayout:
    """Return the contents of frontend_tables.h.

    Raises:
        PipelineError: The FFT window is not a Hann window.
    """
    layout = TableLayout()
    if isinstance(tables, FilterbankTables):
        _add_filterbank(layout, "filterbank", tables)
    if isinstance(tables, VibrationTables):
        _add_levels(layout, "levels.", tables)
        _add_filterbank(layout, "filterbank", tables.filterbank)
        _add_filterbank(layout, "envelope", tables.envelope)
    elif isinstance(tables, ChannelTables):
        _add_levels(layout, "", tables)
    if isinstance(tables, SpectralTables):
        _add_fft(layout, "fft", _expand_sine_table(tables.sine))
    if isinstance(tables, SpectrogramTables) and tables.cosines:
        layout.add_array("dct_matrix", "int16_t", np.array(tables.cosines, np.int16))
    layout.members |= {C_MEMBER_NAMES[key]: value for key, value in tables if key in C_MEMBER_NAMES}
    return layout
