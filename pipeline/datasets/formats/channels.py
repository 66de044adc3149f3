"""Opens a sensor recording of any format as named channels with units."""

import re
from collections.abc import Callable, Sequence, Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import edge_impulse, hapt
from pipeline.datasets.formats.columns import (
    Column,
    Role,
    apply_column_option,
    assign_vector_role,
    parse_headings,
)
from pipeline.datasets.formats.sensor_files import get_named_role
from pipeline.datasets.formats.sensor_tables import SensorTable, open_sensor_table
from pipeline.datasets.formats.table_rows import MAX_MAGNITUDE, WarningHandler
from pipeline.datasets.formats.tables import normalize_column_name
from pipeline.datasets.formats.time_series import Floats, Series, read_series
from pipeline.datasets.formats.units import omit_overridden_units
from pipeline.params.sources import LayoutParams


class ChannelFile(NamedTuple):
    """A recording's numeric columns, other than its time, labels and groups."""

    columns: list[Column]
    read_series: Callable[[Sequence[Column], WarningHandler | None], Series]  # in the file's units
    row_roles: Set[Role] = frozenset()  # the sensors that its rows name, if they do


def _apply_conventions(path: Path, columns: list[Column], layout: LayoutParams) -> list[Column]:
    """Add what a file states by its name, or by the header of an app with documented units."""
    names, role = [column.name for column in columns], get_named_role(path)
    units: dict[Role, str] = {}
    if "gfx" in names:  # Physics Toolbox
        units = {"total": "g", "gyroscope": "rad/s"}
    elif names[-4:] == ["secondselapsed", "z", "y", "x"]:  # Sensor Logger
        role = "linear" if path.stem == "Accelerometer" else role
        units = {"total": "m/s^2", "linear": "m/s^2", "gravity": "m/s^2", "gyroscope": "rad/s"}
    elif "secondselapsed" in names and not {"rotationratex", "gyroscopex"}.isdisjoint(names):
        units = {"gyroscope": "rad/s"}  # its combined file, and those of a watch or headphones
    units = {
        key: unit for key, unit in units.items() if omit_overridden_units([unit], layout.units)
    }
    columns = assign_vector_role(columns, role)
    return [column._replace(unit=column.unit or units.get(column.role, "")) for column in columns]


def select_channels(table: SensorTable, layout: LayoutParams) -> list[Column]:
    """Return the columns of a table that hold a signal."""
    label_names = {
        normalize_column_name(name) for name in (layout.label_column, layout.group_column) if name
    }
    return [
        column
        for column in _apply_conventions(table.path, table.columns, layout)
        if column.axis
        or (
            column.role == "channel"
            and normalize_column_name(column.heading) not in label_names
            and table.is_numeric(column)
        )
    ]


def _wrap_array(columns: list[Column], interval_ms: float, values: Floats) -> ChannelFile:
    if len(values) < 2:
        raise PipelineError(f"too few rows: {len(values)}, expected at least 2")
    if not (np.abs(values) < MAX_MAGNITUDE).all():
        raise PipelineError(f"damaged table: a value is not a number below {MAX_MAGNITUDE:g}")

    def read_columns(selected: Sequence[Column], _: WarningHandler | None) -> Series:
        times_ms = np.arange(len(values), dtype=float) * interval_ms
        channels = values[:, [column.position for column in selected]]
        block = np.column_stack([np.zeros(len(values)), times_ms, channels])
        return Series(1000 / interval_ms, iter([block]))

    return ChannelFile([c for c in columns if c.role not in ("time", "skipped")], read_columns)


def open_channels(path: Path, layout: LayoutParams, role: Role | None = None) -> ChannelFile:
    """Read the header of a table, an Edge Impulse recording or a HAPT session.

    Args:
        role: As in `open_sensor_table`.

    Raises:
        PipelineError: The file is malformed. The caller adds the file's name.
    """
    if hapt.SESSION_FILE_NAME.fullmatch(path.name):
        return _wrap_array(
            parse_headings(hapt.HEADINGS), 1000 / hapt.RATE_HZ, hapt.read_session(path)
        )
    if path.suffix.lower() in edge_impulse.SUFFIXES:
        headings, interval_ms, values = edge_impulse.read_payload(path)
        # Edge Impulse's data forwarder labels acceleration in any unit as m/s2.
        names = [re.sub(r" \((m/s2|N/A|)\)$", "", heading) for heading in headings]
        columns = apply_column_option(parse_headings(names), layout.columns)
        return _wrap_array(columns, interval_ms, values)
    table = open_sensor_table(path, layout, role)
    return ChannelFile(
        select_channels(table, layout),
        lambda columns, on_warning: read_series(
            table, [(column, float) for column in columns], layout, on_warning
        ),
        table.sensor_rows.all_roles if table.sensor_rows else frozenset(),
    )
