"""Selects an IMU's axes among a recording's channels, and converts them to m/s² and deg/s."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats import motion_units
from pipeline.datasets.formats.channels import ChannelFile, open_channels
from pipeline.datasets.formats.columns import (
    ACCELERATION_ROLES,
    Column,
    Role,
    find_axes,
    format_headings,
    get_stated_unit,
)
from pipeline.datasets.formats.resampling import join_series
from pipeline.datasets.formats.sensor_files import find_companion_file, find_primary_file
from pipeline.datasets.formats.sensor_tables import IMU_COLUMNS
from pipeline.datasets.formats.table_rows import WarningHandler
from pipeline.datasets.formats.tables import require_utf8
from pipeline.datasets.formats.time_series import MAX_GAP_MS, Floats, Series
from pipeline.datasets.formats.units import (
    GRAVITY_M_S2,
    UNITS,
    Quantity,
    parse_unit,
    parse_unit_option,
)
from pipeline.params.sensors import Imu
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams


class NotImuError(PipelineError):
    """The file may be a valid table of channels, but an IMU task cannot use it."""


class GyroUnitError(PipelineError):
    """The angular velocity has no stated unit, and its values do not determine one."""

    def __init__(self, headings: str) -> None:
        super().__init__(
            f"missing unit: {headings} state no unit of angular velocity, and the values do not "
            "determine it; add --units rad/s or --units deg/s"
        )
        self.headings = headings


class ImuSeries(NamedTuple):
    rate_hz: float
    axis_count: int  # 3 or 6; with 3, the angular velocity is zero
    inferred_acc_unit: str  # its name; "" if the unit is stated or given
    unitless_gyro_headings: str  # "" if the unit of angular velocity is stated or given
    blocks: Iterator[Floats]  # [row, (segment index, ms, 3 x m/s², 3 x deg/s)]


class Vector(NamedTuple):
    path: Path
    file: ChannelFile
    axes: list[Column]  # x, y and z


@contextmanager
def _name_companion(path: Path) -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        raise PipelineError(f"{error} (in {path.name})") from error


class _MotionFiles:
    """The vectors of one recording, from its file or from that file's companions."""

    def __init__(self, path: Path, layout: LayoutParams, on_warning: WarningHandler | None) -> None:
        self.path, self.layout, self.on_warning = path, layout, on_warning
        self.file = open_channels(path, layout)
        self.columns = self.file.columns

    def find_vector(self, role: Role) -> Vector | None:
        """Return the axes of `role`: in other columns, in other rows, or in a companion file."""
        if axes := find_axes(self.columns, role):
            return Vector(self.path, self.file, axes)
        path = self.path if role in self.file.row_roles else find_companion_file(self.path, role)
        if not path:
            return None
        with _name_companion(path):
            file = open_channels(path, self.layout, role)
            if not (axes := find_axes(file.columns, role)):
                raise PipelineError(f"unclear columns: expected x, y and z of the {role}")
        return Vector(path, file, axes)

    def get_unit(self, axes: Sequence[Column], quantity: Quantity) -> float | None:
        """Return the unit that the file states, or else that the options give."""
        return get_stated_unit(axes, quantity) or parse_unit_option(self.layout.units).get(quantity)

    def read_vectors(self, vectors: Sequence[Vector]) -> Series:
        """Return `vectors` in order, at the times of the primary file."""
        own_axes = [axis for _, file, axes in vectors if file is self.file for axis in axes]
        series = self.file.read_series(own_axes, self.on_warning)
        for index, vector in enumerate(vectors):
            if vector.file is not self.file:
                series = self._join_companion(series, vector, 3 * index)
        return series

    def _join_companion(self, series: Series, vector: Vector, index: int) -> Series:
        def report(warning: str) -> None:
            if self.on_warning:
                self.on_warning(f"{warning} (in {vector.path.name})")

        with _name_companion(vector.path):
            companion = vector.file.read_series(vector.axes, report)
        return join_series(series, companion, index, vector.path.name, self.on_warning)


def _find_acceleration(files: _MotionFiles) -> list[Column]:
    for role in ACCELERATION_ROLES:
        axes = [column for column in files.columns if column.role == role]
        units = [parse_unit(column.unit) for column in axes if column.unit]
        is_other_quantity = role == "vector" and any(
            not unit or unit.quantity != "acceleration" for unit in units
        )
        if len({column.axis for column in axes}) == 3 and not is_other_quantity:
            return find_axes(axes, role)
    require_utf8(format_headings(files.columns))
    if primary_path := find_primary_file(files.path):
        raise PipelineError(f"no acceleration: this file is read as part of {primary_path.name}")
    raise NotImuError(
        f"no acceleration: the channels are {format_headings(files.columns) or 'all text'}, "
        "expected its x, y and z; if they have other names, add --columns, as in "
        "--columns time,acc_x,acc_y,acc_z"
    )


def _add_gravity(series: Series, scale: float) -> Series:
    """Add the last three channels, multiplied by `scale`, to the first three."""

    def add_block(rows: Floats) -> Floats:
        rows[:, 2:5] += scale * rows[:, -3:]
        return rows[:, :-3]

    return series._replace(blocks=map(add_block, series.blocks))


def _list_candidates(
    files: _MotionFiles, vectors: list[Vector], unit: float | None
) -> Iterator[Series]:
    """Yield the series that may include gravity: `vectors`, and then with a gravity sensor's."""
    if vectors[0].axes[0].role != "linear":
        yield files.read_vectors(vectors)
    if gravity := files.find_vector("gravity"):
        gravity_unit = files.get_unit(gravity.axes, "acceleration")
        scale = gravity_unit / unit if gravity_unit and unit else 1
        yield _add_gravity(files.read_vectors([*vectors, gravity]), scale)


def _read_with_gravity(files: _MotionFiles, vectors: list[Vector]) -> tuple[Series, float, str]:
    """Return `vectors` with gravity, the unit of acceleration, and its name if it is inferred."""
    axes = vectors[0].axes
    role, unit = axes[0].role, files.get_unit(axes, "acceleration")
    for candidate in _list_candidates(files, vectors, unit):
        if (rate_hz := candidate.rate_hz) < 1000 / MAX_GAP_MS:
            raise NotImuError(
                f"bad timestamps: rows are {1000 / rate_hz:g} ms apart, "
                f"expected at most {MAX_GAP_MS} ms for an IMU"
            )
        block, series = candidate.peek_block()
        acc = block[:, 2:5]
        if unit:
            if motion_units.has_gravity(acc * unit, rate_hz, is_unit_certain=True):
                return series, unit, ""
        elif name := motion_units.infer_acceleration_unit(acc, rate_hz, is_named=role != "vector"):
            return series, UNITS[name].size, name
    if role == "linear":
        cause, remedy = "are linear acceleration", "export the gravity sensor too"
    elif unit:
        cause, remedy = "do not average 1 g in their unit", "correct the unit"
    else:
        cause, remedy = "do not average 1 g in m/s², g or mg", "give their unit with --units"
    raise NotImuError(
        f"no gravity: {format_headings(axes)} {cause}; "
        f"record acceleration with gravity, or {remedy}"
    )


def _require_degrees(series: Series, axes: Sequence[Column]) -> Iterator[Floats]:
    """Pass the blocks on, and then raise GyroUnitError unless their values imply deg/s.

    The documented header is in deg/s, unless the values contradict that.
    """
    is_documented = [c.heading.casefold() for c in axes] == [n.casefold() for n in IMU_COLUMNS[4:]]
    peak, is_fast, is_slow = 0.0, False, False
    for rows in series.blocks:
        peak = max(peak, np.abs(rows[:, 5:]).max())
        is_fast = is_fast or motion_units.is_too_fast_for_radians(rows[:, 5:])
        if is_documented and not (is_fast or is_slow) and rows[0, 0] == rows[-1, 0]:
            is_slow = motion_units.is_too_slow_for_degrees(rows[:, 2:], series.rate_hz)
        yield rows
    if is_documented:
        is_degrees = is_fast or not is_slow
    else:
        is_degrees = peak == 0 or (is_fast and peak <= motion_units.MAX_PEAK_DPS)
    if not is_degrees:
        raise GyroUnitError(format_headings(axes))


def read_imu_series(
    path: Path,
    layout: LayoutParams = DEFAULT_LAYOUT,
    on_warning: WarningHandler | None = None,
    *,
    requires_gyro_unit: bool = True,
) -> ImuSeries:
    """Read a recording lazily at its native rate, with the files of its other sensors.

    Raises:
        PipelineError: The file is malformed or ambiguous. Iterating over blocks can also raise
            it. The caller adds the file's name.
    """
    files = _MotionFiles(path, layout, on_warning)
    acc, gyro = Vector(path, files.file, _find_acceleration(files)), files.find_vector("gyroscope")
    gyro_unit = files.get_unit(gyro.axes, "angular velocity") if gyro else None
    series, acc_unit, inferred_unit = _read_with_gravity(files, [acc, gyro] if gyro else [acc])
    scales = np.repeat([1, acc_unit, gyro_unit or 1], [2, 3, 3])
    blocks: Iterator[Floats] = (
        np.pad(rows, [(0, 0), (0, 8 - rows.shape[1])]) * scales for rows in series.blocks
    )
    unitless_axes = gyro.axes if gyro and not gyro_unit else []
    if unitless_axes and requires_gyro_unit:
        blocks = _require_degrees(series._replace(blocks=blocks), unitless_axes)
    headings = format_headings(unitless_axes)
    return ImuSeries(series.rate_hz, 6 if gyro else 3, inferred_unit, headings, blocks)


def scale_to_sensor(values: Floats, imu: Imu) -> Floats:
    """Convert [time, 6] from m/s² and deg/s to mg and 0.1 deg/s, within the ranges of `imu`."""
    limits = np.repeat([imu.acc_range_g * 1000, imu.gyro_range_dps * 10], 3)
    return np.asarray(np.clip(values * np.repeat([1000 / GRAVITY_M_S2, 10], 3), -limits, limits))
