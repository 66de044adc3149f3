"""Infers from recordings how the board's sensor must be configured to match them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.audio import read_native_rate_hz
from pipeline.datasets.formats.file_discovery import SensorKind
from pipeline.datasets.formats.imu import GyroUnitError, NotImuError, read_imu_series
from pipeline.datasets.formats.motion_units import MAX_PEAK_DPS, MAX_PEAK_RAD_S
from pipeline.datasets.formats.time_series import Floats
from pipeline.datasets.formats.units import GRAVITY_M_S2, parse_unit_option
from pipeline.params.sensors import (
    FIFO_IMU_RATES_HZ,
    MAX_CHANNEL_COUNT,
    MAX_CHANNEL_RATE_HZ,
    POLLED_IMU_RATES_HZ,
    ChannelSensor,
    Imu,
    Microphone,
    Sensor,
)
from pipeline.params.sources import DEFAULT_LAYOUT, LayoutParams
from pipeline.project.audit.channel_detection import detect_channels
from pipeline.schemas.manifest import Recording

MAX_AUDIO_FILE_COUNT = 300  # per class, whose sample rates are read
MAX_TABLE_COUNT = 64  # from which the channels of other sensors are scaled
AUDIO_RATE_HZ, DEFAULT_IMU_RATE_HZ = 16000, 50
RATE_TOLERANCE = 1.05  # the nearest rate of many IMUs to 200 Hz is 208 Hz
ACC_RANGES_G, GYRO_RANGES_DPS = (2, 4, 8, 16), (250, 500, 1000, 2000)
# Motion whose acceleration has this standard deviation rotates faster than this, in degrees/s.
VIGOROUS_MOTION_G, MIN_VIGOROUS_ROTATION_DPS = 0.25, 20


class SensorProfile(NamedTuple):
    """The sensor settings for a dataset, and the properties of its files that justify them."""

    sensor: Sensor
    median_rates_hz: dict[str, float]  # as recorded, by class
    min_rate_hz: float
    max_rate_hz: float
    has_mixed_axes: bool = False  # only some of the files have a gyroscope
    may_be_radians: bool = False  # rotation has no stated unit, and is too slow for degrees/s
    units: Sequence[str] = ()  # the layout's, and any that some files prove for all
    imu_error: str = ""  # why tables that were read as an IMU's are plain channels
    skipped_columns: Mapping[str, str] = {}  # the reason, by heading

    def change_rate(self, rate_hz: float) -> SensorProfile:
        """Return the profile with another rate of its sensor, which is not validated."""
        return self._replace(sensor=self.sensor.model_copy(update={"rate_hz": rate_hz}))

    def require_board_sensor(self) -> Sensor:
        """Return the sensor, or raise PipelineError if no task can train on it."""
        if self.imu_error:
            raise PipelineError(
                f"a motion task needs acceleration with gravity, but {self.imu_error}. "
                "--sensor takes any channels"
            )
        if not isinstance(self.sensor, ChannelSensor):
            return self.sensor
        if self.sensor.channel_count > MAX_CHANNEL_COUNT:
            raise PipelineError(
                f"the tables have {self.sensor.channel_count} channels, expected at most "
                f"{MAX_CHANNEL_COUNT}: skip some with `-` in --columns"
            )
        if names := [item.name for item in self.sensor.channels if "${" in item.name]:
            # `dvc exp run -S` would expand it.
            raise PipelineError(f"rename the column {names[0]}: a channel cannot contain '${{'")
        if not 1 <= self.sensor.rate_hz <= MAX_CHANNEL_RATE_HZ:
            raise PipelineError(
                f"the tables have a rate of {self.sensor.rate_hz:g} Hz, expected 1 to "
                f"{MAX_CHANNEL_RATE_HZ}: resample them with --sensor-rate-hz"
            )
        return self.sensor

    def describe(self) -> str:
        """Return sentences that name the channels, their recorded rate, and the skipped columns."""
        if isinstance(self.sensor, ChannelSensor):
            channels = ", ".join(channel.name for channel in self.sensor.channels)
        elif isinstance(self.sensor, Imu):
            channels = "acceleration" + " and angular velocity" * bool(self.sensor.gyro_range_dps)
        else:
            channels = "audio"
        rates = " to ".join(dict.fromkeys(f"{hz:g}" for hz in (self.min_rate_hz, self.max_rate_hz)))
        rates = f", recorded at {rates} Hz" * bool(self.median_rates_hz)
        skipped = ", ".join(f"{name} ({reason})" for name, reason in self.skipped_columns.items())
        return f"Channels: {channels}{rates}." + f" Skipped: {skipped}." * bool(skipped)


class _ImuStatistics(NamedTuple):
    rate_hz: float
    axis_count: int
    inferred_acc_unit: str
    unitless_gyro_headings: str
    peaks: Floats  # [2], of acceleration in m/s² and of angular velocity in degrees/s
    deviation_g: float


def _select_range(ranges: Sequence[int], peak: float) -> Any:
    """Return the smallest range that covers `peak`, so that saturation matches the recordings'."""
    return next((limit for limit in ranges if limit >= peak / 1.03), ranges[-1])


def _build_profile(
    sensor: Sensor, rates_hz: dict[Path, float], labels: dict[Path, str]
) -> SensorProfile:
    rates_by_label = defaultdict(list)
    for path, rate_hz in rates_hz.items():
        rates_by_label[labels[path]].append(rate_hz)
    medians = {label: float(np.median(rates)) for label, rates in rates_by_label.items()}
    # One audio file at a low rate does not limit the bandwidth of its class.
    rates = [*(medians if isinstance(sensor, Microphone) else rates_hz).values()] or [
        sensor.rate_hz
    ]
    return SensorProfile(sensor, medians, min(rates), max(rates))


def _measure_imu(path: Path, layout: LayoutParams) -> _ImuStatistics:
    series = read_imu_series(path, layout)
    values = np.concatenate(list(series.blocks))[:, 2:]
    return _ImuStatistics(
        series.rate_hz,
        series.axis_count,
        series.inferred_acc_unit,
        series.unitless_gyro_headings,
        np.abs(values).reshape(-1, 2, 3).max((0, 2)),
        values[:, :3].std(0).max() / GRAVITY_M_S2,
    )


def _select_imu_rate_hz(recorded_hz: float) -> int:
    """Return the fastest rate of the firmware that the recordings support."""
    polled_hz = int(np.clip(round(recorded_hz), POLLED_IMU_RATES_HZ[0], POLLED_IMU_RATES_HZ[-1]))
    return max([polled_hz, *(hz for hz in FIFO_IMU_RATES_HZ if hz <= RATE_TOLERANCE * recorded_hz)])


def _detect_channels(
    labels: dict[Path, str], layout: LayoutParams, keeps_constants: bool
) -> SensorProfile:
    """Only evenly spaced files are read, and one of each class."""
    paths, paths_by_label = list(labels), {label: path for path, label in labels.items()}
    paths = paths[:: 1 + len(paths) // MAX_TABLE_COUNT]
    paths = list(dict.fromkeys([*paths, *paths_by_label.values()]))
    channels, skipped, rates_hz = detect_channels(paths, layout, keeps_constants=keeps_constants)
    rate_hz = float(np.median([*rates_hz.values()] or DEFAULT_IMU_RATE_HZ))
    sensor = ChannelSensor(kind="channels", rate_hz=1, channels=channels)
    profile = _build_profile(sensor, rates_hz, labels)
    profile = profile._replace(units=layout.units, skipped_columns=skipped)
    return profile.change_rate(rate_hz if RATE_TOLERANCE * rate_hz < 1 else round(rate_hz))


def detect_channel_sensor(
    raw_directory: Path,
    recordings: Sequence[Recording],
    layout: LayoutParams,
    *,
    keeps_constants: bool,
) -> SensorProfile:
    """As `detect_sensor`, for tables of any channels. It reads no file that is only for testing."""
    parse_unit_option(layout.units)
    recordings = [item for item in recordings if item.allowed != ("test",)] or recordings
    labels = {recording.get_path(raw_directory): recording.label for recording in recordings}
    return _detect_channels(labels, layout, keeps_constants)


def _infer_shared_units(
    files: Sequence[_ImuStatistics], unclear_headings: Sequence[str], is_gravity_unclear: bool
) -> list[str]:
    """Return the units that some files prove, and that the others' values leave open.

    A swinging sensor hides gravity, and a still one hides the unit of angular velocity.
    """
    acc_units = {file.inferred_acc_unit for file in files}
    units = [*filter(None, acc_units)] if is_gravity_unclear and len(acc_units) == 1 else []
    headings_in_degrees = {
        file.unitless_gyro_headings
        for file in files
        if MAX_PEAK_RAD_S < file.peaks[1] <= MAX_PEAK_DPS
    }
    if unclear_headings and headings_in_degrees.issuperset(unclear_headings):
        units.append("deg/s")
    return units


def _detect_table_sensor(labels: dict[Path, str], layout: LayoutParams) -> SensorProfile:
    files, other_errors = dict[Path, _ImuStatistics](), dict[Path, NotImuError]()
    unclear_headings = list[str]()  # of each file whose angular velocity needs a unit
    for path in labels:
        try:
            files[path] = _measure_imu(path, layout)
        except GyroUnitError as error:
            unclear_headings.append(error.headings)
        except NotImuError as error:
            other_errors[path] = error
        except PipelineError, OSError:
            continue  # the audit reports the files that cannot be read
    if len(other_errors) > len(files) + len(unclear_headings):
        path, first_error = next(iter(other_errors.items()))
        profile = _detect_channels({path: labels[path] for path in other_errors}, layout, True)
        return profile._replace(imu_error=f"{path.name} has {first_error}")
    if units := _infer_shared_units([*files.values()], unclear_headings, bool(other_errors)):
        layout = layout.model_copy(update={"units": [*layout.units, *units]})
        return _detect_table_sensor(labels, layout)

    axis_counts = {file.axis_count for file in files.values()} | {6 for _ in unclear_headings}
    acc_peak, gyro_peak = np.max([np.zeros(2), *(file.peaks for file in files.values())], axis=0)
    has_gyro = axis_counts == {6} and bool(gyro_peak > 0 or unclear_headings)
    rates_hz = {path: file.rate_hz for path, file in files.items()}
    min_rate_hz = min(rates_hz.values(), default=DEFAULT_IMU_RATE_HZ)
    sensor = Imu(
        kind="imu",
        rate_hz=_select_imu_rate_hz(min_rate_hz),
        acc_range_g=_select_range(ACC_RANGES_G, acc_peak / GRAVITY_M_S2),
        gyro_range_dps=_select_range(GYRO_RANGES_DPS, gyro_peak) if has_gyro else 0,
    )
    unitless = [file for file in files.values() if file.unitless_gyro_headings]
    may_be_radians = (
        has_gyro
        and any(file.deviation_g > VIGOROUS_MOTION_G for file in unitless)
        and all(file.peaks[1] < MIN_VIGOROUS_ROTATION_DPS for file in unitless)
    )
    return _build_profile(sensor, rates_hz, labels)._replace(
        has_mixed_axes=len(axis_counts) > 1, may_be_radians=may_be_radians, units=layout.units
    )


def detect_sensor(
    raw_directory: Path,
    recordings: Sequence[Recording],
    kind: SensorKind,
    layout: LayoutParams = DEFAULT_LAYOUT,
) -> SensorProfile:
    """Return the profile of `recordings`, whose paths are relative to `raw_directory`.

    Raises:
        PipelineError: `layout.units` is invalid.
    """
    parse_unit_option(layout.units)
    labels = {recording.get_path(raw_directory): recording.label for recording in recordings}
    if kind == "imu":
        return _detect_table_sensor(labels, layout)
    paths_by_label, rates_hz = defaultdict(list), {}
    for path, label in labels.items():
        paths_by_label[label].append(path)
    for paths in paths_by_label.values():
        for path in paths[:: 1 + len(paths) // MAX_AUDIO_FILE_COUNT]:
            with suppress(PipelineError, OSError):
                rates_hz[path] = read_native_rate_hz(path)
    return _build_profile(Microphone(kind="microphone", rate_hz=AUDIO_RATE_HZ), rates_hz, labels)
