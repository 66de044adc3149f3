"""Converts a caller's NumPy array to a sensor's samples, as the readers convert a file."""

from numbers import Real
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from pipeline.common.errors import PipelineError
from pipeline.datasets.formats.audio import AUDIO_RATES_HZ, MAX_CHANNEL_COUNT, downmix_channels
from pipeline.datasets.formats.motion_units import has_gravity
from pipeline.datasets.formats.readers import Signal, sample_series, to_int16
from pipeline.datasets.formats.time_series import Series
from pipeline.datasets.formats.units import GRAVITY_M_S2
from pipeline.params.sensors import ChannelSensor, Imu, Microphone, Sensor

# Files have the same limits.
RATE_RANGES_HZ = {
    "microphone": (AUDIO_RATES_HZ[0], AUDIO_RATES_HZ[-1]),
    "imu": (2, 20_000),
    "channels": (0.001, 1_000_000),
}
MAX_FLOAT_AMPLITUDE = 8  # a larger peak indicates the wrong scale; a smaller one is clipped


def _convert_audio(array: NDArray[Any], rate_hz: float, microphone: Microphone) -> Signal:
    if array.ndim not in (1, 2) or array.size > MAX_CHANNEL_COUNT * len(array):
        raise PipelineError(
            f"the audio array has shape {array.shape}, expected (samples,) or (samples, channels) "
            f"with at most {MAX_CHANNEL_COUNT} channels"
        )
    is_float = array.dtype.kind == "f"
    if not is_float and array.dtype.type is not np.int16:
        raise PipelineError(f"the audio array has dtype {array.dtype}, expected int16 or float")
    if is_float and (peak := np.abs(array).max()) > MAX_FLOAT_AMPLITUDE:
        raise PipelineError(
            f"the audio array's peak is {peak:g}, expected floats in -1..1: "
            "divide 16-bit samples by 32768, or pass them as int16"
        )
    channels = array.reshape(len(array), -1).astype(np.float32)
    mono = downmix_channels(channels) * (32768 if is_float else 1)
    if rate_hz != microphone.rate_hz:
        mono = soxr.resample(mono, rate_hz, microphone.rate_hz)
    return to_int16(mono)[:, None]


def _sample_readings(values: NDArray[Any], rate_hz: float, sensor: Imu | ChannelSensor) -> Signal:
    segments = sample_series(Series.from_array(values, rate_hz), sensor)
    blocks = [block for _, blocks in segments for block in blocks]
    return np.concatenate([np.empty((0, sensor.channel_count), np.int16), *blocks])


def _convert_motion(array: NDArray[Any], rate_hz: float, imu: Imu) -> Signal:
    if array.shape[1:] != (6,) and (imu.gyro_range_dps or array.shape[1:] != (3,)):
        raise PipelineError(
            f"the IMU array has shape {array.shape}, expected (samples, 6)"
            + (", since this task uses a gyroscope" if imu.gyro_range_dps else " or (samples, 3)")
        )
    values = np.pad(array.astype(np.float64), [(0, 0), (0, 6 - array.shape[1])])
    if not has_gravity(values[:, :3], rate_hz, is_unit_certain=True):
        magnitude = np.linalg.norm(values[:, :3].mean(0))
        raise PipelineError(
            f"the IMU array's mean acceleration is {magnitude:.3g}, expected about "
            f"{GRAVITY_M_S2:.3g}: give it in m/s², including gravity"
        )
    return _sample_readings(values, rate_hz, imu)


def _convert_channels(array: NDArray[Any], rate_hz: float, sensor: ChannelSensor) -> Signal:
    if array.ndim > 2 or array.size != sensor.channel_count * len(array):
        raise PipelineError(
            f"the array has shape {array.shape}, expected (samples, {sensor.channel_count}) for "
            + ", ".join(channel.name for channel in sensor.channels)
        )
    return _sample_readings(array, rate_hz, sensor)


def convert_array(array: NDArray[Any], rate_hz: float | None, sensor: Sensor) -> Signal:
    """Return int16 samples [sample, channel] at the sensor's rate. `Detector` lists the formats.

    Args:
        rate_hz: The array's sample rate, or None if it is the sensor's.

    Raises:
        PipelineError: The array's shape, dtype, scale or values, or `rate_hz`, are invalid.
    """
    rate_hz = sensor.rate_hz if rate_hz is None else rate_hz
    min_hz, max_hz = RATE_RANGES_HZ[sensor.kind]
    if not isinstance(rate_hz, Real) or not min_hz <= rate_hz <= max_hz:
        raise PipelineError(f"rate_hz is {rate_hz!r}, expected a number from {min_hz} to {max_hz}")
    if array.dtype.kind not in "iuf":
        raise PipelineError(f"the array has dtype {array.dtype}, expected integers or floats")
    if not array.size or not array.ndim:
        raise PipelineError(f"the array has shape {array.shape}, expected at least one sample")
    if not (is_finite := np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0]
        raise PipelineError(
            f"the array has {array[*index]} at index {index.tolist()}, expected finite values"
        )
    if isinstance(sensor, Microphone):
        return _convert_audio(array, float(rate_hz), sensor)
    if isinstance(sensor, ChannelSensor):
        return _convert_channels(array, float(rate_hz), sensor)
    return _convert_motion(array, float(rate_hz), sensor)
