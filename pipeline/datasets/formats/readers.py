"""Reads any recording as the int16 samples [time, channel] that the sensor would produce.

Error messages give the cause, and the caller adds the file's name.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import audio
from pipeline.datasets.formats.channel_series import convert_readings, read_channel_series
from pipeline.datasets.formats.imu import read_imu_series, scale_to_sensor
from pipeline.datasets.formats.resampling import resample_series
from pipeline.datasets.formats.table_rows import WarningHandler
from pipeline.datasets.formats.time_series import Series
from pipeline.params.sensors import ChannelSensor, Imu, Microphone, Sensor
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams
from pipeline.schemas.manifest import Recording

Signal = NDArray[np.int16]
Span = tuple[float, float]  # a start and an end, in seconds
LoadedSegments = list[tuple[int, Signal]]  # each segment's first sample index, and its samples

MAX_DURATION_HOURS = 24  # of a recording that is held in memory
MAX_VALUE_COUNT = 500_000_000  # likewise, for a sensor of any channels, whose rate may be low


class Segment(NamedTuple):
    """A contiguous signal. Audio has one, and a sensor table has more for takes and long gaps."""

    start: int  # in samples
    blocks: Iterator[Signal]  # must be consumed before the next segment


def to_int16(values: NDArray[np.floating]) -> Signal:
    """Round to the nearest integer, and saturate."""
    return np.asarray(np.clip(np.rint(values), -32768, 32767), np.int16)


def read_table_series(
    path: Path,
    sensor: Imu | ChannelSensor,
    layout: LayoutParams,
    on_warning: WarningHandler | None = None,
) -> Series:
    """Read a table lazily at its own rate: in m/s² and deg/s for an IMU, else in its units."""
    if isinstance(sensor, ChannelSensor):
        return read_channel_series(path, sensor.channels, layout, on_warning)
    series = read_imu_series(
        path, layout, on_warning, requires_gyro_unit=bool(sensor.gyro_range_dps)
    )
    if sensor.gyro_range_dps and series.axis_count < 6:
        raise PipelineError(
            "no gyroscope: has no columns gyrX, gyrY and gyrZ, which "
            f"data.sensor.gyro_range_dps ({sensor.gyro_range_dps}) requires"
        )
    return Series(series.rate_hz, series.blocks)


def sample_series(series: Series, sensor: Imu | ChannelSensor) -> Iterator[Segment]:
    """Convert what `read_table_series` gives to the sensor's rate and samples."""

    def convert_block(values: NDArray[np.float64]) -> Signal:
        if isinstance(sensor, Imu):
            return to_int16(scale_to_sensor(values, sensor))
        return convert_readings(values, sensor.channels)

    for start, blocks in groupby(resample_series(series, sensor.rate_hz), itemgetter(0)):
        yield Segment(start, (convert_block(values) for _, values in blocks))


def stream_segments(
    path: Path,
    sensor: Sensor,
    layout: LayoutParams = DEFAULT_LAYOUT,
    on_warning: WarningHandler | None = None,
) -> Iterator[Segment]:
    """Decode a recording of any length in constant memory, at the sensor's rate.

    Args:
        layout: Its `rate_hz`, `columns` and `units` give what a table does not state.
        on_warning: Called with one line for each part of the file that is skipped.

    Raises:
        PipelineError: The file is empty or malformed. Iterating over blocks can also raise it.
    """
    if not path.stat().st_size:
        raise PipelineError("the file is empty")
    if isinstance(sensor, Microphone):
        mono_blocks = audio.stream_audio(path, sensor.rate_hz, on_warning)
        yield Segment(0, (to_int16(block)[:, None] for block in mono_blocks))
        return
    yield from sample_series(read_table_series(path, sensor, layout, on_warning), sensor)


def _require_duration_limit(duration_s: float, sensor: Sensor) -> None:
    max_hours: float = MAX_DURATION_HOURS
    if isinstance(sensor, ChannelSensor):
        max_hours = MAX_VALUE_COUNT / sensor.channel_count / sensor.rate_hz / 3600
    if duration_s > max_hours * 3600:
        raise PipelineError(
            f"is longer than the limit of {max_hours:.3g} hours: split it into shorter files"
        )


def read_segments(
    path: Path,
    sensor: Sensor,
    layout: LayoutParams = DEFAULT_LAYOUT,
    on_warning: WarningHandler | None = None,
) -> LoadedSegments:
    """Load all of a recording into memory.

    Raises:
        PipelineError: As `stream_segments`, or the recording is too long.
    """
    duration_s = 0.0

    def count_duration(block: Signal) -> Signal:
        nonlocal duration_s
        _require_duration_limit(duration_s := duration_s + len(block) / sensor.rate_hz, sensor)
        return block

    if isinstance(sensor, Microphone):
        _require_duration_limit(audio.estimate_duration_s(path), sensor)
    return [
        (start, np.concatenate([*map(count_duration, blocks)]))
        for start, blocks in stream_segments(path, sensor, layout, on_warning)
    ]


def crop_segments(
    segments: list[tuple[int, NDArray[Any]]], span_s: Span | None, rate_hz: float
) -> list[tuple[int, NDArray[Any]]]:
    """Return the parts of `segments` that lie within `span_s`, or all of them if it is None."""
    if span_s is None:
        return segments
    span_start, span_end = (round(min(time_s * rate_hz, 2**62)) for time_s in span_s)
    cropped = (
        (max(start, span_start), signal[max(span_start - start, 0) : max(span_end - start, 0)])
        for start, signal in segments
    )
    return [(start, signal) for start, signal in cropped if len(signal)]


def read_signal(
    path: Path,
    sensor: Sensor,
    span_s: Span | None = None,
    layout: LayoutParams = DEFAULT_LAYOUT,
) -> Signal:
    """Return the samples [time, channel] of a recording, or of a span of it.

    Raises:
        PipelineError: As `read_segments`, or the span has a gap or starts after the end.
    """
    segments = crop_segments(read_segments(path, sensor, layout), span_s, sensor.rate_hz)
    if not segments:
        raise PipelineError(f"ends before the labeled span, which is {span_s} s")
    if len(segments) > 1:
        raise PipelineError(f"has {len(segments) - 1} gap(s), expected a contiguous signal")
    return segments[0][1]


def group_by_file(recordings: list[Recording]) -> list[list[Recording]]:
    """Group consecutive recordings of one file, so that it is decoded once for all its spans."""
    groups = groupby(recordings, lambda recording: recording.relative_path)
    return [list(file_recordings) for _, file_recordings in groups]
