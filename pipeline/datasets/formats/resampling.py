"""Resamples a series to a constant rate, or interpolates it to the times of another series."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, groupby

import numpy as np
import soxr

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.table_rows import WarningHandler
from pipeline.datasets.formats.time_series import MAX_GAP_MS, Floats, Series

BLOCK_SAMPLE_COUNT = 1 << 18
MAX_POLLED_RATE_HZ = 200  # a faster sensor has its own clock, and filters before it samples
RATE_TOLERANCE = 0.001


def _interpolate_blocks(blocks: Iterator[Floats], rate_hz: float) -> Iterator[tuple[int, Floats]]:
    """Interpolate a series. Yield blocks [time, channel], each with its segment's first index."""
    step_ms, end = 1000 / rate_hz, 0
    previous_row, segment_index, segment_start = None, None, 0
    for block in blocks:
        joined = block if previous_row is None else np.concatenate([previous_row, block])
        previous_row = block[-1:]
        for rows in np.split(joined, np.flatnonzero(np.diff(joined[:, 0])) + 1):
            # The tolerance is for timestamps, such as dates, that a float only approximates.
            start = max(end, int(np.ceil(rows[0, 1] / step_ms - 1e-4)))
            end = max(start, int(rows[-1, 1] / step_ms + 1e-4) + 1)
            if rows[0, 0] != segment_index:
                segment_index, segment_start = rows[0, 0], start
            for offset in range(start, end, BLOCK_SAMPLE_COUNT):
                grid_ms = np.arange(offset, min(offset + BLOCK_SAMPLE_COUNT, end)) * step_ms
                channels = [np.interp(grid_ms, rows[:, 1], channel) for channel in rows.T[2:]]
                yield segment_start, np.column_stack(channels)


def _split_segments(blocks: Iterator[Floats]) -> Iterator[Floats]:
    for block in blocks:
        yield from np.split(block, np.flatnonzero(np.diff(block[:, 0])) + 1)


def _filter_blocks(series: Series, rate_hz: float) -> Iterator[tuple[int, Floats]]:
    """Take the rows as evenly spaced. Interpolating at rounded times would add noise."""
    end = 0
    for _, parts in groupby(_split_segments(series.blocks), lambda rows: rows[0, 0]):
        first = next(parts)
        end = start = max(end, round(first[0, 1] * rate_hz / 1000))
        blocks: Iterator[Floats] = (rows[:, 2:] for rows in chain([first], parts))
        if abs(series.rate_hz / rate_hz - 1) > RATE_TOLERANCE:
            blocks = _convert_rate(blocks, first[:, 2:].mean(0), series.rate_hz, rate_hz)
        for block in filter(len, blocks):
            end += len(block)
            yield start, block


def _convert_rate(
    blocks: Iterator[Floats], offsets: Floats, input_rate_hz: float, output_rate_hz: float
) -> Iterator[Floats]:
    """The resampler pads with zeros, so an offset such as gravity is removed meanwhile."""
    stream = soxr.ResampleStream(input_rate_hz, output_rate_hz, len(offsets), "float64")
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block - offsets)) + offsets
    yield stream.resample_chunk(np.empty((0, len(offsets))), last=True) + offsets


def resample_series(series: Series, rate_hz: float) -> Iterator[tuple[int, Floats]]:
    """Yield blocks [time, channel] at `rate_hz`, each with its segment's first index."""
    if min(series.rate_hz, rate_hz) > MAX_POLLED_RATE_HZ:
        return _filter_blocks(series, rate_hz)
    return _interpolate_blocks(series.blocks, rate_hz)


def join_series(
    series: Series, other: Series, index: int, other_name: str, on_warning: WarningHandler | None
) -> Series:
    """Insert the channels of `other` at channel `index`, interpolated to the times of `series`.

    Rows of `series` that have no row of `other` within half of MAX_GAP_MS are dropped.

    Raises:
        PipelineError: During iteration, if that applies to most rows.
    """
    offset_ms = other.origin_ms - series.origin_ms

    def join_blocks() -> Iterator[Floats]:
        window, paired_count, unpaired_count = next(other.blocks), 0, 0
        for rows in series.blocks:
            times_ms = rows[:, 1] - offset_ms
            while window[-1, 1] < times_ms[-1] and (block := next(other.blocks, None)) is not None:
                first_index = max(np.searchsorted(window[:, 1], times_ms[0]) - 1, 0)
                window = np.concatenate([window[first_index:], block])
            bounds_ms = np.r_[-np.inf, window[:, 1], np.inf]
            after = np.searchsorted(bounds_ms, times_ms)
            distances_ms = np.minimum(bounds_ms[after] - times_ms, times_ms - bounds_ms[after - 1])
            is_paired = distances_ms <= MAX_GAP_MS / 2
            channels = [np.interp(times_ms, window[:, 1], channel) for channel in window.T[2:]]
            rows = np.column_stack([rows[:, : 2 + index], *channels, rows[:, 2 + index :]])
            rows[:, 0] += unpaired_count + np.cumsum(~is_paired)  # a dropped row ends a segment
            paired_count += is_paired.sum()
            unpaired_count += (~is_paired).sum()
            if is_paired.any():
                yield rows[is_paired]
        deque(other.blocks, 0)  # its warnings follow its last block
        cause = (
            f"{unpaired_count} of {paired_count + unpaired_count} rows have no row of "
            f"{other_name} at their time"
        )
        if unpaired_count > paired_count:
            raise PipelineError(f"bad timestamps: {cause}; expected files with one clock")
        if unpaired_count and on_warning:
            on_warning(f"unpaired rows: {cause}")

    return series._replace(blocks=join_blocks())
