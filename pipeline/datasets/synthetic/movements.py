"""A hand-held board. One simulated motion gives both the accelerometer and gyroscope samples."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from pipeline.datasets.synthetic.signals import Recordings, Signal, generate_drift, scale_count

CSV_HEADER = "timestamp,accX,accY,accZ,gyrX,gyrY,gyrZ"  # ms, m/s² with gravity, degrees/s
RATE_HZ = 50
DURATION_S = 10
RECORDINGS_PER_CLASS = 16
GRAVITY_VECTOR_M_S2 = (0, 0, 9.80665)


@dataclass(frozen=True)
class Movement:
    """Typical amplitudes along and about the world axes: forward, sideways and up."""

    acceleration_m_s2: tuple[float, float, float]
    rotation_deg: tuple[float, float, float]
    vibration_m_s2: float


MOVEMENTS = {
    "idle": Movement((0, 0, 0), (0, 0, 0), 0),
    "lift": Movement((0.4, 0.4, 4.2), (4, 2, 1.5), 0.08),
    "maritime": Movement((1.6, 1.3, 3.0), (22, 8, 5), 0.1),
    "terrestrial": Movement((3.4, 0.5, 0.25), (1.5, 1.5, 3), 0.45),
}


def generate_movements(rng: Generator, scale: float) -> Recordings:
    """Yield tables [time, 7] with the columns of CSV_HEADER, as <label>/<label>.<n>.csv."""
    times_s = np.arange(DURATION_S * RATE_HZ + 1, dtype=np.float64) / RATE_HZ
    for label, movement in MOVEMENTS.items():
        for index in range(scale_count(RECORDINGS_PER_CLASS, scale)):
            acc, gyro = _simulate_imu(rng, *_simulate_motion(rng, movement, times_s))
            table = np.column_stack([1000 * times_s[:-1], acc, gyro])
            yield f"{label}/{label}.{index:03}.csv", table


def _simulate_motion(
    rng: Generator, movement: Movement, times_s: Signal
) -> tuple[Signal, Rotation]:
    """Return the acceleration [time, 3] in world axes, and the board-to-world rotations."""
    frequency_hz = rng.uniform(0.6, 1.6) * np.exp(0.1 * generate_drift(rng, times_s, 0.4))
    base_phase = 2 * np.pi * np.cumsum(np.clip(frequency_hz, 0.5, 1.8)) / RATE_HZ
    intensity = rng.uniform(0.6, 1.4)

    def generate_oscillation(amplitude: float) -> Signal:
        phase = base_phase + rng.uniform(0, 2 * np.pi) + 0.2 * generate_drift(rng, times_s, 0.5)
        overtone = rng.uniform(0, 0.25) * np.sin(2 * phase + rng.uniform(0, 2 * np.pi))
        gain = amplitude * intensity * rng.uniform(0.75, 1.25)
        envelope = gain * np.exp(0.18 * generate_drift(rng, times_s, 0.4))
        return np.asarray(envelope * (np.sin(phase) + overtone))

    acceleration = np.column_stack([*map(generate_oscillation, movement.acceleration_m_s2)])
    acceleration += rng.normal(0, movement.vibration_m_s2 * intensity, acceleration.shape)
    angles_deg = [
        generate_oscillation(amplitude) + amplitude * generate_drift(rng, times_s, 0.15) / 2
        for amplitude in movement.rotation_deg
    ]
    mounting = Rotation.from_quat(rng.normal(size=4))  # uniform over all orientations
    return acceleration, Rotation.from_rotvec(np.column_stack(angles_deg), degrees=True) * mounting


def _simulate_imu(
    rng: Generator, acceleration: Signal, attitude: Rotation
) -> tuple[Signal, Signal]:
    """Return samples in board axes. Angular rates are differences, so the last time is dropped."""
    acc = attitude.inv().apply(acceleration + GRAVITY_VECTOR_M_S2)[:-1]
    gyro = (attitude[:-1].inv() * attitude[1:]).as_rotvec(degrees=True) * RATE_HZ
    gyro_bias = rng.normal(0, 0.4, 3)
    return rng.normal(acc, 0.012), rng.normal(gyro + gyro_bias, 0.06)
