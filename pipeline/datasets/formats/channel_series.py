"""Reads the channels that a task names, and a regression's target, from a table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.cells import parse_number
from pipeline.datasets.formats.channels import open_channels, select_channels
from pipeline.datasets.formats.columns import Column, format_headings, parse_heading
from pipeline.datasets.formats.row_labels import find_heading
from pipeline.datasets.formats.sensor_tables import open_sensor_table
from pipeline.datasets.formats.table_rows import WarningHandler
from pipeline.datasets.formats.tables import normalize_column_name, require_utf8
from pipeline.datasets.formats.time_series import Floats, Series, read_series
from pipeline.datasets.formats.units import parse_unit
from pipeline.params.sensors import Channel
from pipeline.params.sources import LayoutParams


def _find_channel(columns: Sequence[Column], channel: Channel) -> tuple[Column, float]:
    """Return the channel's column, and the size of that column's unit in the channel's."""
    name = parse_heading(channel.name).name
    matches = [column for column in columns if column.heading == channel.name]
    matches = matches or [column for column in columns if column.name == name]
    if len(matches) != 1:
        require_utf8(format_headings(columns))
        raise PipelineError(
            f"different channels: has {format_headings(columns) or 'none'}, "
            f"expected one column {channel.name}"
        )
    units = matches[0].unit, channel.unit
    actual, expected = map(parse_unit, units)
    if actual and expected and actual.quantity == expected.quantity:
        return matches[0], actual.size / expected.size
    if all(units) and len({*map(normalize_column_name, units)}) > 1:
        raise PipelineError(f"different units: has {matches[0].heading}, expected {channel.name}")
    return matches[0], 1


def read_channel_series(
    path: Path,
    channels: Sequence[Channel],
    layout: LayoutParams,
    on_warning: WarningHandler | None = None,
) -> Series:
    """Read `channels` lazily, in their units and at the file's rate.

    Raises:
        PipelineError: The file is malformed, or lacks a channel. The caller adds the file's name.
    """
    file = open_channels(path, layout)
    if not channels:
        raise PipelineError("different channels: expected a column of numbers besides the time")
    columns, sizes = zip(*(_find_channel(file.columns, item) for item in channels), strict=True)
    series, scales = file.read_series(columns, on_warning), np.array([1, 1, *sizes])
    if (scales == 1).all():
        return series
    return series._replace(blocks=(block * scales for block in series.blocks))


def convert_readings(readings: Floats, channels: Sequence[Channel]) -> NDArray[np.int16]:
    """Convert [time, channel] to int16 samples, as tinyml_convert_readings does in float32."""
    offsets, steps, limits = np.array([(c.offset, c.step, c.limit) for c in channels], np.float32).T
    with np.errstate(over="ignore"):
        values = ((readings.astype(np.float32) - offsets) / steps).clip(-limits, limits)
    return np.asarray(values + np.copysign(np.float32(0.5), values)).astype(np.int16)


def read_target_values(path: Path, heading: str, layout: LayoutParams) -> tuple[Floats, Floats]:
    """Return the time in seconds of each row that has a target, on the readers' axis, and that.

    Raises:
        PipelineError: The table is unreadable, or lacks the column or any value in it.
    """
    table, missing_value = open_sensor_table(path, layout), -1e18

    def parse_target(cell: str) -> float:
        try:
            value = parse_number(cell)
        except ValueError:
            return missing_value
        return value if abs(value) < -missing_value else missing_value

    # The signal is parsed too, so that the same rows count as damaged as when it is read.
    target = find_heading(table.columns, heading)
    signal = [(column, float) for column in select_channels(table, layout) if column != target]
    series = read_series(table, [(target, parse_target), *signal], layout)
    times_ms, values = np.concatenate([block[:, 1:3] for block in series.blocks]).T
    if not (has_value := values != missing_value).any():
        raise PipelineError(f"no target: expected numbers under {target.heading}")
    return times_ms[has_value] / 1000, values[has_value]
