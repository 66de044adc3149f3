"""Infers from a motion signal whether it includes gravity, and the units that it can be in."""

import numpy as np

from pipeline.datasets.formats.time_series import Floats
from pipeline.datasets.formats.units import GRAVITY_M_S2, UNITS

# 35 rad/s is the full scale of common gyroscopes, and 12 rad/s is two sustained turns a second.
MAX_PEAK_RAD_S, MAX_MEDIAN_RAD_S = 35, 12
MAX_PEAK_DPS = 5000
MIN_TILT_DEG, MIN_TILT_RATIO = 45, 10


def _compute_means(values: Floats, window_length: float) -> Floats:
    windows = np.array_split(values, int(np.clip(len(values) / window_length, 1, len(values))))
    return np.array([window.mean(0) for window in windows])


def has_gravity(acc_m_s2: Floats, rate_hz: float, *, is_unit_certain: bool) -> bool:
    """Return whether acceleration [time, 3] has a component of 1 g that motion cannot explain.

    Without gravity, the mean over seconds is near 0, since velocity is bounded. It is also small
    if the sensor swings or tumbles, but then the magnitude is 1 g or more. An unknown unit needs
    stronger evidence, because motion without gravity in m/s² can resemble gravity in g.
    """
    acc_g = acc_m_s2 / GRAVITY_M_S2
    short_mean, long_mean = (
        np.median(np.linalg.norm(_compute_means(acc_g, duration_s * rate_hz), axis=1))
        for duration_s in (1, 4)
    )
    low, median, high = np.quantile(np.linalg.norm(acc_g, axis=1), [0.1, 0.5, 0.9])
    is_tumbling = low > 0.7 and high < 1.4
    if is_unit_certain:
        is_swinging = 0.2 < short_mean < 3 and median > 0.8
        return bool(0.35 < long_mean < 3 or is_swinging or is_tumbling)
    is_steady = 0.7 < short_mean < 1.5 and long_mean > 0.5 and median < 3
    return bool(is_steady or (is_tumbling and short_mean > 0.4))


def infer_acceleration_unit(acc: Floats, rate_hz: float, *, is_named: bool) -> str:
    """Return the name of the unit in which `acc` includes gravity, or "" if there is none.

    Args:
        is_named: The file states that this is acceleration. Then a mean of several units can
            only be gravity in m/s², whereas a mean near 1 may also be motion in m/s².
    """
    for name in ("m/s^2", "g", "mg"):
        is_certain = is_named and name == "m/s^2"
        if has_gravity(acc * UNITS[name].size, rate_hz, is_unit_certain=is_certain):
            return name
    return ""


def is_too_fast_for_radians(gyro: Floats) -> bool:
    """Return whether angular velocity [time, 3] is implausible in rad/s."""
    median = np.median(np.linalg.norm(gyro, axis=1))
    return bool(np.abs(gyro).max() > MAX_PEAK_RAD_S or median > MAX_MEDIAN_RAD_S)


def is_too_slow_for_degrees(rows: Floats, rate_hz: float) -> bool:
    """Return whether gravity turns much further than the gyroscope would report in deg/s.

    Args:
        rows: [time, 6] of one segment: acceleration in m/s², and angular velocity.
    """
    speeds = np.linalg.norm(rows[:, 3:], axis=1)
    means = _compute_means(np.column_stack([rows[:, :3] / GRAVITY_M_S2, speeds]), rate_hz)
    norms, angles_deg = np.linalg.norm(means[:, :3], axis=1), means[:-1, 3] + means[1:, 3]
    cosines = (means[:-1, :3] * means[1:, :3]).sum(1) / (norms[:-1] * norms[1:] + 1e-9)
    tilts_deg, is_gravity = np.degrees(np.arccos(cosines.clip(-1, 1))), np.abs(norms - 1) < 0.2
    is_turning = is_gravity[:-1] & is_gravity[1:] & (tilts_deg > MIN_TILT_DEG)
    fits_radians = (MIN_TILT_RATIO * angles_deg < tilts_deg) & (np.degrees(angles_deg) > tilts_deg)
    return bool((is_turning & fits_radians).any())
